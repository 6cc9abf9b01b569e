//! Puts a question to the person: in their client's dialog, and meanwhile in any other view.

use std::time::{Duration, Instant};

use crate::{Answer, Call, ConsolePort, Prompt};

/// Nobody reads a question and refuses it in less. Some clients decline every dialog by themselves.
const TOO_QUICK: Duration = Duration::from_secs(1);
pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(100);

impl Call {
    /// Returns the answer from the client's dialog, which gets `prompt` if there is one. Without an answer from there,
    /// it waits for as long as a console is open and the client has patience. Both end once the question `is_settled`
    /// elsewhere.
    pub fn consult(&self, prompt: Option<&Prompt>, is_settled: &dyn Fn() -> bool) -> Option<Answer> {
        let (client, has_console) = (self.client(), || ConsolePort::is_any_open(self.library.places()));
        let asked = Instant::now();
        let answer = prompt.and_then(|prompt| client.ask(prompt, is_settled));
        let is_automatic = answer == Some(Answer::Deny) && asked.elapsed() < TOO_QUICK;
        if answer.is_some() && !(is_automatic && has_console()) {
            return answer;
        }
        self.while_asking(|| {
            while self.time_asking() < client.patience() && has_console() && !is_settled() {
                client.printed("waiting for the person's answer in the console");
                if self.sleep(LOOK_EVERY).is_err() {
                    break;
                }
            }
        });
        None
    }
}
