//! Work that a page has started and that may take long or ask a question: trying an item, signing one, an update.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use lilux::{Client, Code, Error, Kernel, Library, Result};
use parking_lot::Mutex;
use serde_json::Value;
use smith::operator::{Person, Report, Wanted};

use crate::wording;

const MAX_KEPT: usize = 50;
const MAX_RUNNING: usize = 16;
/// The person is at the page, and may read a long diff.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

#[derive(Default)]
pub(super) struct Progress {
    /// What it has reported.
    pub(super) lines: Vec<String>,
    /// A page at which the person is to sign in.
    pub(super) sign_in: Option<String>,
    /// As a client would get it. `None` while it runs.
    pub(super) result: Option<Value>,
}

pub(super) struct Job {
    pub(super) id: String,
    /// The form that started it, with which that is filled again.
    pub(super) fields: Vec<(String, String)>,
    pub(super) progress: Mutex<Progress>,
    changes: Arc<AtomicU64>,
    library: Library,
}

impl Job {
    fn change(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress.lock());
        self.changes.fetch_add(1, Ordering::Relaxed);
    }
}

impl Client for Job {
    fn name(&self) -> String {
        super::NAME.into()
    }

    fn patience(&self) -> Duration {
        PATIENCE
    }

    fn browse(&self, url: &str) {
        self.change(|progress| progress.sign_in = Some(url.into()));
    }
}

impl Person for Job {
    fn report(&self, report: Report<'_>) {
        self.change(|progress| progress.lines.extend(wording::report(report, &self.library)));
    }

    fn value(&self, _: Wanted<'_>) -> Option<String> {
        None
    }
}

#[derive(Default)]
pub(super) struct Jobs {
    all: Mutex<VecDeque<Arc<Job>>>,
    /// Rises whenever one of them has something new to show.
    pub(super) changes: Arc<AtomicU64>,
}

impl Jobs {
    /// Returns the job's id.
    pub(super) fn start(
        &self,
        fields: &[(String, String)],
        kernel: &Kernel,
        work: impl FnOnce(&Kernel, Arc<Job>) -> Value + Send + 'static,
    ) -> Result<String> {
        let (mut all, is_over) = (self.all.lock(), |job: &Arc<Job>| job.progress.lock().result.is_some());
        let busy = |cause: String| Error::new(Code::Limit, cause, "Answer what waits, or try again in a moment.");
        if all.iter().filter(|job| !is_over(job)).count() == MAX_RUNNING {
            return Err(busy(format!("{MAX_RUNNING} jobs are under way already.")));
        } else if let Some(oldest) = all.iter().position(is_over).filter(|_| all.len() == MAX_KEPT) {
            all.remove(oldest);
        }
        let (id, changes) = (lilux::random_token(), self.changes.clone());
        let job = Arc::new(Job {
            id: id.clone(),
            fields: fields.into(),
            progress: Mutex::default(),
            changes,
            library: kernel.library(),
        });
        let (kernel, own) = (kernel.clone(), job.clone());
        let run = move || {
            let result = work(&kernel, own.clone());
            kernel.begin(own.clone()).index().update_map();
            own.change(|progress| progress.result = Some(result));
        };
        std::thread::Builder::new().stack_size(8 << 20).spawn(run).map_err(|error| busy(error.to_string()))?;
        all.push_back(job);
        Ok(id)
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Job>> {
        self.all.lock().iter().find(|job| job.id == id).cloned()
    }
}
