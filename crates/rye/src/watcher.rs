//! How a person's command follows the directive that it runs.

use std::sync::atomic::{AtomicBool, Ordering};

use lilux::Call;

/// What a run has come to.
#[derive(Debug, Clone, Copy)]
pub enum Happening<'a> {
    /// It can be resumed by this id. A thread's children and a run's inner runs come later.
    Started(&'a str),
    /// A typed step begins.
    Step {
        /// Its name.
        name: &'a str,
        /// Its place, from 1.
        number: usize,
        /// How many the directive has.
        of: usize,
    },
    /// A model is asked.
    Turn {
        /// The thread's directive.
        directive: &'a str,
        /// The model's name.
        model: &'a str,
        /// From 1.
        number: u64,
    },
    /// A model calls one of the five tools.
    Call {
        /// Which one.
        tool: &'a str,
        /// The item or the query.
        about: &'a str,
    },
}

/// Handed down to all that the run calls.
pub(crate) struct Watcher {
    pub(crate) tell: Box<dyn Fn(Happening<'_>) + Send + Sync>,
    /// Whether the person has asked to go on, and so to try again the step that was under way.
    pub(crate) repeats_open_step: AtomicBool,
}

pub(crate) fn tell(happening: Happening<'_>, call: &Call) {
    call.inherited::<Watcher>().inspect(|watcher| (watcher.tell)(happening));
}

pub(crate) fn is_watched(call: &Call) -> bool {
    call.inherited::<Watcher>().is_some()
}

/// True once at most.
pub(crate) fn may_repeat_open_step(call: &Call) -> bool {
    call.inherited::<Watcher>().is_some_and(|watcher| watcher.repeats_open_step.swap(false, Ordering::Relaxed))
}
