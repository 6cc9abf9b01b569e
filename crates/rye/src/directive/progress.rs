//! How far a directive's run has come. It is kept on disk, so that any server can go on with it.

use std::{path::PathBuf, sync::Once};

use lilux::{Call, Chain, Code, Digest, Error, Library, Object, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    journal::{self, Journal, Journals},
    signature,
};

const RUNS: Journals = Journals { folder: "runs", noun: "run" };
const KEPT_MILLISECONDS: u64 = 30 * 24 * 3600 * 1000;

#[derive(Clone, Serialize, Deserialize)]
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
        /// What a command printed, if `data` is the JSON that this spelled.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        printed: Option<String>,
    },
    /// The step did not finish, and may be tried again.
    Stopped,
}

impl Event {
    /// With `edit` applied to the data that it carries. On the disk, that has references in place of secrets.
    fn edited(mut self, edit: impl Fn(Value) -> Value) -> Self {
        match &mut self {
            Self::Created { inputs, .. } => inputs.values_mut().for_each(|value| *value = edit(value.take())),
            Self::Finished { data, printed, .. } => {
                *data = edit(data.take());
                *printed = printed.take().and_then(|text| edit(text.into()).as_str().map(String::from));
            }
            Self::Started | Self::Stopped => {}
        }
        self
    }
}

pub(super) struct Progress {
    pub(super) id: String,
    pub(super) journal: Journal,
    pub(super) inputs: Object,
    pub(super) results: Object,
    pub(super) printed: Object,
    /// The index of the first step that has not finished.
    pub(super) next: usize,
    /// Whether that step was started, and nothing more is known of it.
    pub(super) is_open: bool,
}

fn digest(chain: &Chain, library: &Library) -> String {
    Digest::of(chain.links().iter().map(|link| signature::digest(&link.item, library))).to_string()
}

/// Stores a run in which nothing has happened yet. Its token starts it, and never twice.
pub(crate) fn prepare(chain: &Chain, inputs: &Object, call: &Call) -> Result<String> {
    Progress::create(journal::new_id()?, chain, inputs, call).map(|progress| progress.id)
}

impl Progress {
    pub(super) fn create(id: String, chain: &Chain, inputs: &Object, call: &Call) -> Result<Self> {
        static SWEEP: Once = Once::new();
        let library = call.library();
        SWEEP.call_once(|| {
            let oldest = format!("{:011x}", journal::now() - KEPT_MILLISECONDS);
            let old = RUNS.ids(library).into_iter().filter(|id| *id < oldest);
            old.filter_map(|id| RUNS.open(&id, library).ok()).for_each(Journal::discard);
            let is_old = |claim: &std::fs::DirEntry| {
                let age =
                    claim.metadata().and_then(|found| found.modified()).map(|time| time.elapsed().unwrap_or_default());
                age.is_ok_and(|age| age.as_millis() > KEPT_MILLISECONDS.into())
            };
            let claims = std::fs::read_dir(super::claim::folder(library)).into_iter().flatten().flatten();
            claims.filter(is_old).for_each(|claim| drop(std::fs::remove_file(claim.path())));
        });
        let (directive, project) = (chain.head().item.id().to_string(), library.project().map(PathBuf::from));
        let first = Event::Created { directive, digest: digest(chain, library), project, inputs: inputs.clone() };
        let journal = RUNS.create(&id, &first.edited(|value| call.exit().seal(value)), library)?;
        Ok(Self::new(id, journal, inputs.clone()))
    }

    fn new(id: String, journal: Journal, inputs: Object) -> Self {
        Self { id, journal, inputs, results: Object::new(), printed: Object::new(), next: 0, is_open: false }
    }

    fn events(id: &str, call: &Call) -> Result<impl Iterator<Item = Result<Event>>> {
        let unseal = |mut value| {
            call.exit().unseal(&mut value);
            value
        };
        Ok(RUNS.read(id, call.library())?.map(move |event| event.map(|event: Event| event.edited(unseal))))
    }

    pub(super) fn inputs_of(id: &str, call: &Call) -> Result<Object> {
        match Self::events(id, call)?.next().transpose()? {
            Some(Event::Created { inputs, .. }) => Ok(inputs),
            _ => Err(RUNS.absent(id)),
        }
    }

    pub(super) fn open(id: &str, chain: &Chain, call: &Call) -> Result<Self> {
        let library = call.library();
        let (journal, mut events) = (RUNS.open(id, library)?, Self::events(id, call)?);
        let Some(Event::Created { directive, digest: was, project, inputs }) = events.next().transpose()? else {
            return Err(RUNS.absent(id));
        };
        if directive != chain.head().item.id().as_str() || project.as_deref() != library.project() {
            return Err(RUNS.absent(id));
        } else if was != digest(chain, library) {
            let message = format!("`{directive}` has been changed since this run began.");
            return Err(Error::new(Code::Modified, message, "Restore it, or start afresh without `resume`."));
        }
        let mut progress = Self::new(id.into(), journal, inputs);
        events.try_for_each(|event| event.map(|event| progress.apply(event)))?;
        Ok(progress)
    }

    fn apply(&mut self, event: Event) {
        self.is_open = matches!(event, Event::Started);
        if let Event::Finished { step, data, printed } = event {
            self.printed.extend(printed.map(|text| (step.clone(), text.into())));
            self.results.insert(step, data);
            self.next += 1;
        }
    }

    pub(super) fn record(&mut self, event: Event, call: &Call) -> Result<()> {
        self.journal.append(&event.clone().edited(|value| call.exit().seal(value)))?;
        self.apply(event);
        if self.is_open { self.journal.flush() } else { Ok(()) }
    }
}
