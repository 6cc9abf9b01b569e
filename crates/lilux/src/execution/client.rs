//! Whoever made a call, and what the person behind them can be asked.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::Value;

use crate::Object;

/// Whoever made a call, and the way to the person behind them.
pub trait Client: Send + Sync {
    /// A name for the audit log.
    fn name(&self) -> String;

    /// Puts a question to the person, until it `is_settled` in another view. Returns `None` if nobody could be asked.
    fn ask(&self, _question: &Prompt, _is_settled: &dyn Fn() -> bool) -> Option<Answer> {
        None
    }

    /// How long one of its calls may wait for answers from a console.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether it can [`show`](Self::show) a form with fields.
    fn has_dialog(&self) -> bool {
        false
    }

    /// Shows the person a form that is no approval. Returns `None` if it cannot be shown.
    fn show(&self, _form: &Form) -> Option<Filled> {
        None
    }

    /// Whether the person is at this program's own terminal. They are then shown a question whole,
    /// and can be sent to a web page to sign in.
    fn is_terminal(&self) -> bool {
        false
    }

    /// Sends the person at the terminal to a web page.
    fn browse(&self, _url: &str) {}

    /// Reports on long work.
    fn progress(&self, _task: &str, _done: usize, _total: usize) {}

    /// Reports the latest line that a running tool has printed.
    fn printed(&self, _line: &str) {}

    /// Passes on a wrapped server's progress. `None` comes first, and says that such a server has the whole call.
    fn relay(&self, _progress: Option<Progress>) {}
}

/// How far a wrapped server has come, in its own units.
#[derive(Debug, Clone)]
pub struct Progress {
    /// So far.
    pub done: f64,
    /// In all, if it knows.
    pub total: Option<f64>,
    /// Its words.
    pub message: Option<String>,
}

/// What a wrapped server asks of the person.
#[derive(Debug, Clone)]
pub struct Form {
    /// Plain text, which says who asks.
    pub message: String,
    /// What they are to do.
    pub wants: Wants,
}

/// What a [`Form`] asks for.
#[derive(Debug, Clone)]
pub enum Wants {
    /// The values that this flat JSON Schema describes.
    Fields(Value),
    /// A visit to this web page.
    Visit(String),
}

impl Wants {
    /// Only a yes or a no.
    pub(crate) fn nothing() -> Self {
        Self::Fields(serde_json::json!({"type": "object", "properties": {}}))
    }
}

/// What a person has done with a [`Form`].
#[derive(Debug, Clone)]
pub enum Filled {
    /// They agreed, and gave these values.
    Accepted(Object),
    /// They said no.
    Declined,
    /// They closed it, or never answered.
    Dismissed,
}

/// What a person can say to a [`Prompt`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// No. It is always possible.
    Deny,
    /// Yes, to all that is asked.
    Approve,
    /// Yes, also for later versions with the same permissions.
    AnyVersion,
    /// Yes for the tools that only read. The others ask at each call.
    ReadOnly,
    /// Yes to held changes, and to later ones in the same folders.
    Always,
}

impl std::fmt::Display for Answer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Deny => "deny",
            Self::Approve => "approve",
            Self::AnyVersion => "approve any version with these permissions",
            Self::ReadOnly => "approve the tools that only read, and ask before each write",
            Self::Always => "approve, and always allow these folders",
        })
    }
}

/// A question as a dialog or a terminal shows it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Prompt {
    /// Plain text.
    pub message: String,
    /// The same with all that `message` only sums up, for a view that can show it on request.
    pub in_full: Option<String>,
    /// The ways to agree. The first is the plain "yes".
    pub approvals: Vec<Answer>,
    /// Whether a plain "yes" lets nothing be changed.
    pub only_reads: bool,
}

impl Prompt {
    /// A question that can be refused, or answered in one of the ways given.
    pub fn new(message: String, approvals: &[Answer]) -> Self {
        Self { message, in_full: None, approvals: approvals.into(), only_reads: false }
    }
}

/// A client that has had its answer, and may be gone.
pub(super) struct Absent(pub(super) String);

impl Client for Absent {
    fn name(&self) -> String {
        self.0.clone()
    }
}

/// Times a client's questions, and puts them one at a time.
pub(super) struct Timed {
    client: Arc<dyn Client>,
    turn: Mutex<()>,
    /// The time that answered questions took, and when the open one was put.
    clock: Mutex<(Duration, Option<Instant>)>,
}

impl Timed {
    pub(super) fn new(client: Arc<dyn Client>) -> Self {
        Self { client, turn: Mutex::default(), clock: Mutex::default() }
    }

    pub(super) fn time_asking(&self) -> Duration {
        let (answered, open) = *self.clock.lock();
        answered + open.map_or(Duration::ZERO, |asked| asked.elapsed())
    }

    pub(super) fn in_turn<T>(&self, ask: impl FnOnce() -> T) -> T {
        let (_turn, asked) = (self.turn.lock(), Instant::now());
        self.clock.lock().1 = Some(asked);
        let answer = ask();
        let mut clock = self.clock.lock();
        *clock = (clock.0 + asked.elapsed(), None);
        answer
    }
}

impl Client for Timed {
    fn name(&self) -> String {
        self.client.name()
    }

    fn ask(&self, question: &Prompt, is_settled: &dyn Fn() -> bool) -> Option<Answer> {
        let answer = self.in_turn(|| if is_settled() { None } else { self.client.ask(question, is_settled) });
        answer.filter(|answer| *answer == Answer::Deny || question.approvals.contains(answer))
    }

    fn patience(&self) -> Duration {
        self.client.patience()
    }

    fn has_dialog(&self) -> bool {
        self.client.has_dialog()
    }

    fn show(&self, form: &Form) -> Option<Filled> {
        self.in_turn(|| self.client.show(form))
    }

    fn relay(&self, progress: Option<Progress>) {
        self.client.relay(progress);
    }

    fn is_terminal(&self) -> bool {
        self.client.is_terminal()
    }

    fn browse(&self, url: &str) {
        self.client.browse(url);
    }

    fn progress(&self, task: &str, done: usize, total: usize) {
        self.client.progress(task, done, total);
    }

    fn printed(&self, line: &str) {
        self.client.printed(line);
    }
}
