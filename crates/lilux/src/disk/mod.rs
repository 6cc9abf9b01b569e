//! Reading and writing files within a project's bounds. It knows nothing of items.

mod grants;
pub mod held;
mod journal;
mod parsed;
mod pinned;
mod read;
mod secret_files;
mod write;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Once, atomic::AtomicBool},
};

pub use self::write::Overwrite;
use crate::{Places, Secrets, State, memo::Memo};

/// The folders that a person named, or in which the server was started.
pub(crate) struct Projects {
    pub(crate) default: Option<PathBuf>,
    pub(crate) named: Vec<PathBuf>,
    /// Those that a call over HTTP may name.
    pub(crate) remote: Vec<PathBuf>,
}

/// What all calls of one server have in common on this machine.
pub(crate) struct Machine {
    pub(crate) places: Places,
    pub(crate) projects: Projects,
    pub(crate) secrets: Secrets,
    pub(crate) state: State,
    pub(crate) is_server: AtomicBool,
    /// Whether this process has changed the library since that was last asked.
    has_changed: AtomicBool,
    /// Variables that no item may ask for.
    reserved: Vec<&'static str>,
    parsed: parsed::Parsed,
    secret_files: crate::secret_files::Projects,
    /// Whether this process has removed what crashed ones left behind.
    swept: Once,
}

/// The files that one call may read and write.
#[derive(Clone)]
pub struct Disk {
    pub(crate) machine: Arc<Machine>,
    project: Option<PathBuf>,
    /// Whether the project is a draft's throwaway one.
    pub(crate) is_scratch: bool,
    /// What has been worked out for this call.
    pub(crate) memos: Memo,
}

impl Disk {
    /// The files as they are seen from the default project.
    pub(crate) fn new(places: Places, projects: Projects, secrets: Secrets, reserved: Vec<&'static str>) -> Self {
        let (is_server, has_changed, parsed, secret_files) = Default::default();
        let (state, project, swept) = (State::new(places.state.clone()), projects.default.clone(), Once::new());
        let machine =
            Machine { places, projects, secrets, state, is_server, has_changed, reserved, parsed, secret_files, swept };
        Self { machine: machine.into(), project, is_scratch: false, memos: Memo::default() }
    }

    /// The files as they are seen from `project`, with nothing remembered.
    pub(crate) fn in_project(&self, project: Option<PathBuf>) -> Self {
        Self { machine: self.machine.clone(), project, is_scratch: false, memos: Memo::default() }
    }

    pub(crate) fn project(&self) -> Option<&Path> {
        self.project.as_deref()
    }

    fn note_change(&self, targets: &[PathBuf]) {
        let roots = [Some(self.machine.places.user.clone()), self.project().map(|project| project.join(".ai"))];
        if roots.iter().flatten().any(|root| targets.iter().any(|target| target.starts_with(root))) {
            self.note_library_change();
        }
    }

    /// Says that other items may run now than before, as after an approval. A write to a space says so by itself.
    pub fn note_library_change(&self) {
        self.machine.has_changed.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    pub(crate) fn take_change(&self) -> bool {
        self.machine.has_changed.swap(false, std::sync::atomic::Ordering::Relaxed)
    }

    pub(crate) fn is_server(&self) -> bool {
        self.machine.is_server.load(std::sync::atomic::Ordering::Relaxed)
    }
}
