//! The person at the terminal.

use std::io::{IsTerminal, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lilux::{Client, Question};

#[derive(Clone, Copy)]
pub(crate) enum Answering {
    /// A script's call is treated like a client's that cannot ask.
    Never,
    Interactively,
    Yes {
        any_version: bool,
    },
}

pub(crate) struct Terminal {
    answering: Answering,
    bar: ProgressBar,
}

impl Terminal {
    pub(crate) fn new(answering: Answering) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {eta}").expect("the template is valid");
        Self { answering, bar: ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear) }
    }

    pub(crate) fn print(&self, line: &str) {
        self.bar.finish_and_clear();
        // A reader such as `head` may have left.
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}

impl Client for Terminal {
    fn name(&self) -> String {
        "command line".into()
    }

    fn ask(&self, question: &Question) -> Option<usize> {
        let has_person = std::io::stdin().is_terminal();
        let offers_any_version = question.answers.len() > 2;
        if matches!(self.answering, Answering::Never) {
            return None;
        }
        self.print(&format!("{}\n", question.message));
        if let Answering::Yes { any_version } = self.answering {
            let may = has_person || std::env::var_os("RYE_UNATTENDED").is_some_and(|value| value == "1");
            return may.then_some(1 + usize::from(any_version && offers_any_version));
        }
        has_person.then_some(())?;
        let more = if offers_any_version { format!(", a = {}", question.answers[2]) } else { String::new() };
        loop {
            eprint!("Approve? [y = yes, N = no{more}] ");
            match std::io::stdin().lines().next()?.ok()?.trim().to_lowercase().as_str() {
                "" | "n" | "no" => return Some(0),
                "y" | "yes" => return Some(1),
                "a" | "any" if offers_any_version => return Some(2),
                _ => {}
            }
        }
    }

    fn progress(&self, task: &str, done: usize, total: usize) {
        if self.bar.message() != task {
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
