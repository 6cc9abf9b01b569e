//! How far a directive's run has come. It is kept on disk, so that any server can go on with it.

use std::{path::PathBuf, sync::Once};

use lilux::{Chain, Code, Digest, Error, Library, Object, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    journal::{self, Journal, Shelf},
    signature,
};

const RUNS: Shelf = Shelf { folder: "runs", noun: "run" };
const KEPT_MILLISECONDS: u64 = 30 * 24 * 3600 * 1000;

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Event {
    Created {
        directive: String,
        digest: String,
        project: Option<PathBuf>,
        inputs: Object,
    },
    Started,
    Finished {
        step: String,
        data: Value,
    },
    /// The step did not finish, and may be tried again.
    Stopped,
}

pub(super) struct Progress {
    pub(super) id: String,
    pub(super) journal: Journal,
    pub(super) inputs: Object,
    pub(super) results: Object,
    /// The index of the first step that has not finished.
    pub(super) next: usize,
    /// Whether that step was started, and nothing more is known of it.
    pub(super) is_open: bool,
}

fn digest(chain: &Chain, library: &Library) -> String {
    Digest::of(chain.links().iter().map(|link| signature::digest(&link.item, library))).to_string()
}

/// Stores a run in which nothing has happened yet. Its token starts it, and never twice.
pub(crate) fn prepare(chain: &Chain, inputs: &Object, library: &Library) -> Result<String> {
    Progress::create(chain, inputs, library).map(|progress| progress.id)
}

impl Progress {
    pub(super) fn create(chain: &Chain, inputs: &Object, library: &Library) -> Result<Self> {
        static SWEEP: Once = Once::new();
        SWEEP.call_once(|| {
            let oldest = format!("{:011x}", journal::now() - KEPT_MILLISECONDS);
            let old = RUNS.ids(library).into_iter().filter(|id| *id < oldest);
            old.filter_map(|id| RUNS.open(&id, library).ok()).for_each(Journal::discard);
        });
        let (directive, project) = (chain.head().item.id().to_string(), library.project().map(PathBuf::from));
        let first = Event::Created { directive, digest: digest(chain, library), project, inputs: inputs.clone() };
        let mut first = serde_json::json!(first);
        library.secrets().redact_json(&mut first["inputs"]);
        let (id, journal) = RUNS.create(&first, library)?;
        Ok(Self { id, journal, inputs: inputs.clone(), results: Object::new(), next: 0, is_open: false })
    }

    pub(super) fn open(id: &str, chain: &Chain, library: &Library) -> Result<Self> {
        let (journal, mut events) = (RUNS.open(id, library)?, RUNS.read(id, library)?);
        let Some(Event::Created { directive, digest: was, project, inputs }) = events.next().transpose()? else {
            return Err(RUNS.absent(id));
        };
        if directive != chain.head().item.id().as_str() || project.as_deref() != library.project() {
            return Err(RUNS.absent(id));
        } else if was != digest(chain, library) {
            let message = format!("`{directive}` has been changed since this run began.");
            return Err(Error::new(Code::Modified, message, "Restore it, or start afresh without `resume`."));
        }
        let mut progress = Self { id: id.into(), journal, inputs, results: Object::new(), next: 0, is_open: false };
        events.try_for_each(|event| event.map(|event| progress.apply(event)))?;
        Ok(progress)
    }

    fn apply(&mut self, event: Event) {
        self.is_open = matches!(event, Event::Started);
        if let Event::Finished { step, data } = event {
            self.results.insert(step, data);
            self.next += 1;
        }
    }

    pub(super) fn record(&mut self, event: Event) -> Result<()> {
        self.journal.append(&event)?;
        self.apply(event);
        if self.is_open { self.journal.flush() } else { Ok(()) }
    }
}
