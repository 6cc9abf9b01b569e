//! A thread that this process runs: what it may do, its log, and how it ends.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use lilux::{Call, Code, Error, Library, Result};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    budget::{Budget, reached},
    record::{Charter, Entry, Event, Record, State, THREADS},
    turns,
};
use crate::{
    directive,
    journal::{self, Journal},
};

const MAX_RUNNING: usize = 500;
const WATCH_EVERY: Duration = Duration::from_millis(100);

static RUNNING: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Thread {
    pub(super) id: String,
    pub(super) record: Mutex<Record>,
    /// Taken when it has ended, which frees it for whoever resumes it.
    journal: Mutex<Option<Journal>>,
    pub(super) budget: Budget,
    /// Of whoever made the topmost thread. Requests to a provider are made with its authority.
    pub(super) root_call: Call,
    /// Its children that run in the background.
    pub(super) background: Mutex<Vec<JoinHandle<()>>>,
    /// The limit that a call of its own has hit.
    pub(super) stop: Mutex<Option<Error>>,
    /// The files that cancel it: its own, and those of the threads above it, wherever those run.
    marks: Vec<std::path::PathBuf>,
}

/// Another process cancels a thread by making this file.
pub(super) fn cancel_mark(id: &str, library: &Library) -> Result<std::path::PathBuf> {
    Ok(THREADS.path(id, library)?.with_extension("cancel"))
}

impl Thread {
    pub(super) fn open(id: &str, journal: Journal, parent: Option<&Self>, call: &Call) -> Result<Arc<Self>> {
        let record = Record::read(id, call.library())?;
        let (used, spawns, _) = record.family(call.library())?;
        let line = [id].into_iter().chain(record.charter.ancestors.iter().map(String::as_str));
        let marks = line.map(|id| cancel_mark(id, call.library())).collect::<Result<_>>()?;
        Ok(Arc::new(Self {
            id: id.into(),
            marks,
            budget: Budget::open(parent.map(|thread| &thread.budget), record.charter.limits, used, spawns),
            record: Mutex::new(record),
            journal: Mutex::new(Some(journal)),
            root_call: parent.map_or(call, |thread| &thread.root_call).clone(),
            background: Mutex::default(),
            stop: Mutex::default(),
        }))
    }

    /// Stores an event, and only then lets it count.
    pub(super) fn log(&self, event: Event) -> Result<()> {
        let (mut record, entry) = (self.record.lock(), Entry { time: journal::now(), event });
        self.journal.lock().as_ref().ok_or_else(|| self.over())?.append(&entry)?;
        record.apply(entry);
        Ok(())
    }

    pub(super) fn flush(&self) -> Result<()> {
        self.journal.lock().as_ref().ok_or_else(|| self.over())?.flush()
    }

    fn over(&self) -> Error {
        Error::new(Code::Failed, format!("The thread {} has ended.", self.id), "Resume it.")
    }

    /// `call`, with no more authority than this thread's directive declares.
    pub(super) fn confine(&self, call: &Call) -> Call {
        let Charter { directive, mut permissions, .. } = self.record.lock().charter.clone();
        if !permissions.calls.is_empty() {
            permissions.calls.insert("execute:tool:core/output".into());
        }
        directive::confine(&directive, &permissions, call)
    }

    /// Runs it to its end. `call` is a branch that is this thread's alone.
    pub(super) fn run(self: &Arc<Self>, call: &Call) {
        let (limit, elapsed) = (self.budget.limits().duration, self.record.lock().elapsed as f64 / 1e3);
        let started = Instant::now();
        let asked = call.time_asking();
        let is_late =
            || elapsed + (started.elapsed() + asked).saturating_sub(call.time_asking()).as_secs_f64() >= limit;
        let (done, waiting) = mpsc::channel::<()>();
        let (outcome, was_stopped) = std::thread::scope(|scope| {
            scope.spawn(|| {
                let waiting = waiting;
                while !is_late()
                    && !self.marks.iter().any(|mark| mark.exists())
                    && waiting.recv_timeout(WATCH_EVERY).is_err_and(|why| why == mpsc::RecvTimeoutError::Timeout)
                {
                }
                call.cancel();
            });
            let outcome = match RUNNING.fetch_add(1, Ordering::Relaxed) {
                MAX_RUNNING.. => {
                    Err(Error::new(Code::Limit, format!("{MAX_RUNNING} threads run here already."), "Resume it later."))
                }
                _ => turns::work(
                    self,
                    &is_late,
                    &call.clone().with_inherited(self.clone()).with_inherited(Arc::new(crate::llm::Metered::No)),
                ),
            };
            RUNNING.fetch_sub(1, Ordering::Relaxed);
            let was_stopped = call.check_cancelled().is_err();
            if outcome.is_err() {
                call.cancel();
            }
            // Its children spend from its budget, so it is not over before they are.
            let children = std::mem::take(&mut *self.background.lock());
            if children.into_iter().map(JoinHandle::join).filter(Result::is_err).count() > 0 {
                call.warn("A child thread hit a bug of the server, and is interrupted.");
            }
            drop(done);
            (outcome, was_stopped)
        });
        let (state, result, mut error) = match outcome {
            Ok(result) => (State::Completed, result, Value::Null),
            Err(_) if is_late() => (
                State::Limit,
                Value::Null,
                reached("duration", format!("The limit on duration, {limit} s, is reached.")).to_json(),
            ),
            Err(_) if was_stopped => (State::Cancelled, Value::Null, Value::Null),
            Err(error) => match error.code() {
                Code::Limit => (State::Limit, Value::Null, error.to_json()),
                Code::NeedsApproval => (State::Interrupted, Value::Null, error.to_json()),
                _ => (State::Failed, Value::Null, error.to_json()),
            },
        };
        call.exit().redact(&mut error);
        let logged = self.log(Event::Ended { state, result, error }).and_then(|()| self.flush());
        if let Err(error) = logged.and_then(|()| call.library().disk().remove(&self.marks[0])) {
            call.warn(format!(
                "The end of the thread {} could not be recorded, so it shows as interrupted. {error}",
                self.id
            ));
        }
        self.journal.lock().take();
    }
}
