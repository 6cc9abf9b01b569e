//! The person at the terminal.

use std::io::IsTerminal;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lilux::{Answer, Client, Library, Prompt};
use smith::operator::{Person, Report, Wanted};

#[derive(Clone, Copy)]
pub(crate) enum Answering {
    /// A script's call is treated like a client's that cannot ask.
    Never,
    Interactively,
    /// Without asking, in the way that these flags choose.
    Yes {
        any_version: bool,
        read_only: bool,
    },
}

pub(crate) struct Terminal {
    answering: Answering,
    bar: ProgressBar,
    library: Library,
    /// Whether standard output is kept for a result.
    pub(crate) asks_on_stderr: bool,
    /// False for a command that tells its progress in lines of its own.
    pub(crate) shows_progress: bool,
    /// Whether a question is shown whole at once.
    pub(crate) shows_all: bool,
    /// Whether a yes to held changes also grants their folders.
    pub(crate) always: bool,
}

impl Terminal {
    pub(crate) fn new(answering: Answering, library: Library) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {eta}").expect("the template is valid");
        Self {
            answering,
            library,
            asks_on_stderr: false,
            shows_progress: true,
            shows_all: false,
            always: false,
            bar: ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear),
        }
    }

    /// Whether a question would get an answer.
    pub(crate) fn can_answer(&self) -> bool {
        let is_unattended = || std::env::var_os("RYE_UNATTENDED").is_some_and(|value| value == "1");
        match self.answering {
            Answering::Never => false,
            Answering::Interactively => std::io::stdin().is_terminal(),
            Answering::Yes { .. } => std::io::stdin().is_terminal() || is_unattended(),
        }
    }

    /// Whether a person is there to wait for.
    pub(crate) fn is_at_hand(&self) -> bool {
        std::io::stdin().is_terminal() && !matches!(self.answering, Answering::Never)
    }

    pub(crate) fn tell(&self, line: &str) {
        // A remark that is lost must not stop the work that it is about.
        let _ = self.print(line);
    }

    /// For a command's result.
    pub(crate) fn print(&self, line: &str) -> lilux::Result<()> {
        self.bar.finish_and_clear();
        crate::screen::print(&format!("{line}\n")).map(drop)
    }
}

impl Person for Terminal {
    fn report(&self, report: Report<'_>) {
        crate::wording::report(report, &self.library).iter().for_each(|line| self.tell(line));
    }

    fn value(&self, Wanted { name, about, is_secret }: Wanted<'_>) -> Option<String> {
        self.bar.finish_and_clear();
        std::io::stdin().is_terminal().then_some(())?;
        let about = if about.is_empty() { String::new() } else { format!(", {about:?}") };
        let value = match is_secret {
            true => {
                rpassword::prompt_password(format!("Value of the secret {name}{about} (Enter to store it later): "))
            }
            false => {
                eprint!("Value of {name}{about}: ");
                std::io::stdin().lines().next()?
            }
        };
        value.ok().map(|value| value.trim_end_matches('\r').to_owned()).filter(|value| !value.is_empty())
    }
}

impl Client for Terminal {
    fn name(&self) -> String {
        "command line".into()
    }

    fn ask(&self, question: &Prompt, _: &dyn Fn() -> bool) -> Option<Answer> {
        if !self.is_terminal() {
            return None;
        }
        let show = |text: &String| match self.asks_on_stderr {
            true => eprintln!("{text}\n"),
            false => self.tell(&format!("{text}\n")),
        };
        show(question.in_full.as_ref().filter(|_| self.shows_all).unwrap_or(&question.message));
        self.can_answer().then_some(())?;
        let (yes, other) = match question.approvals.contains(&Answer::Always) && self.always {
            true => (Answer::Always, None),
            false => (*question.approvals.first()?, question.approvals.get(1).copied()),
        };
        if let Answering::Yes { any_version, read_only } = self.answering {
            let is_offered = |answer| question.approvals.contains(&answer);
            return Some(if read_only && is_offered(Answer::ReadOnly) {
                Answer::ReadOnly
            } else if read_only && !question.only_reads {
                eprintln!("This could change something, so --read-only does not approve it.");
                Answer::Deny
            } else if any_version && is_offered(Answer::AnyVersion) {
                Answer::AnyVersion
            } else {
                yes
            });
        }
        let key = |answer: Answer| if answer == Answer::ReadOnly { "r" } else { "a" };
        let words =
            |answer: Answer, plain: &str| if answer == Answer::Approve { plain.to_owned() } else { answer.to_string() };
        let more =
            other.map(|answer| format!(", {} = {}", key(answer), words(answer, "approve all"))).unwrap_or_default();
        let diff = if question.in_full.is_some() { ", d = show all" } else { "" };
        loop {
            eprint!("Approve? [y = {}, N = no{more}{diff}] ", words(yes, "yes"));
            match std::io::stdin().lines().next()?.ok()?.trim().to_lowercase().as_str() {
                "" | "n" | "no" => return Some(Answer::Deny),
                "y" | "yes" => return Some(yes),
                "d" => question.in_full.iter().for_each(show),
                typed if other.is_some_and(|answer| typed == key(answer)) => return other,
                _ => {}
            }
        }
    }

    fn is_terminal(&self) -> bool {
        !matches!(self.answering, Answering::Never)
    }

    fn browse(&self, url: &str) {
        self.tell(&format!("The server asks you to sign in. If no browser opens, go to:\n{url}"));
        // A browser that runs in the terminal would hold this thread, which must take the answer.
        let url = url.to_owned();
        std::thread::spawn(move || webbrowser::open(&url));
    }

    fn progress(&self, task: &str, done: usize, total: usize) {
        if !self.shows_progress {
            return;
        } else if self.bar.message() != task {
            self.bar.reset();
            self.bar.set_message(task.to_owned());
            // In a log, a bar is invisible; say at least what is under way.
            if self.bar.is_hidden() && total > 100 {
                eprintln!("{task}: {total} in all");
            }
        }
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
    }
}
