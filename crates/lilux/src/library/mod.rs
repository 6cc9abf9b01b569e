//! The items and files that one call sees.

mod disk;
mod draft;
mod grants;
mod journal;
mod listing;
mod parsed;
mod resolve;
mod secret_files;
mod secrets;
mod settings;
mod shared;
mod snapshot;
mod vault;
mod walk;
mod write;

use std::{
    any::Any,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::Value;

pub use self::{draft::Draft, shared::Format, vault::Vault, write::Overwrite};
pub(crate) use self::{
    resolve::protected_error,
    settings::Limits,
    shared::{Bundled, Contents, Projects, Shared},
    walk::{Survey, is_litter},
};
use crate::{Definition, Error, Item, Layout, Places, Result, Secrets, Signature, Space, error::shorten, memo::Memo};

/// The three spaces as one call sees them: one project, the user's, and the bundle.
#[derive(Clone)]
pub struct Library {
    shared: Arc<Shared>,
    project: Option<PathBuf>,
    overlay: Option<Arc<draft::Overlay>>,
    memos: Memo,
}

impl Library {
    /// The library in the default project.
    pub(crate) fn new(shared: Shared) -> Self {
        Self { project: shared.projects.default.clone(), shared: shared.into(), overlay: None, memos: Memo::default() }
    }

    /// The same server's library in `project`, with no draft and nothing remembered.
    pub(crate) fn in_project(&self, project: Option<PathBuf>) -> Self {
        Self { shared: self.shared.clone(), project, overlay: None, memos: Memo::default() }
    }

    /// The same, with nothing remembered.
    pub(crate) fn afresh(&self) -> Self {
        Self { memos: Memo::default(), ..self.clone() }
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    /// The project's folder, if there is a project.
    pub fn project(&self) -> Option<&Path> {
        self.project.as_deref()
    }

    /// Whether a model chose the project: it is neither the launch folder nor one that a person named.
    pub fn is_foreign(&self) -> bool {
        !self.is_scratch()
            && self.project.as_ref().is_some_and(|project| !self.shared().projects.named.contains(project))
    }

    /// Whether the model may have read a project's files: this call has one, or the server has.
    pub fn serves_project(&self) -> bool {
        self.project.is_some() || !self.shared().projects.named.is_empty()
    }

    /// Whether this process serves clients, and so outlives the call.
    pub fn is_server(&self) -> bool {
        self.shared().is_server.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// The user's folders.
    pub fn places(&self) -> &Places {
        &self.shared().places
    }

    /// What is kept besides items.
    pub fn state(&self) -> &crate::State {
        &self.shared.state
    }

    /// The auth store.
    pub fn secrets(&self) -> &Secrets {
        &self.shared().secrets
    }

    /// The folder of a space on disk. `None` for the bundle, and for the project if there is none.
    pub fn root(&self, space: Space) -> Option<PathBuf> {
        match space {
            Space::Project => {
                self.project().map(|project| project.join(".ai")).filter(|root| *root != self.places().user)
            }
            Space::User => Some(self.places().user.clone()),
            Space::Bundled => None,
        }
    }

    /// The registered kinds.
    pub fn kinds(&self) -> impl Iterator<Item = &Format> {
        self.shared.contents.formats.iter()
    }

    /// The path of each bundled file, in order.
    pub fn bundled(&self) -> impl Iterator<Item = &str> {
        self.shared().contents.bundle.keys().map(String::as_str)
    }

    /// The content of one of those.
    pub fn bundled_file(&self, path: &str) -> Option<&[u8]> {
        self.shared().contents.bundle.get(path).map(|file| match file {
            Bundled::Fixed(content) => *content,
            Bundled::Generated(content) => content.as_slice(),
        })
    }

    /// What the sandbox can enforce on this system, as a self-test showed.
    pub fn sandbox(&self) -> Value {
        let system = lilux_sandbox::abilities();
        serde_json::json!({
            "confines": system.confines,
            "landlock_abi": system.landlock,
            "namespaces": system.namespaces,
            "host_lists": system.namespaces, "guards_names": system.guards,
        })
    }

    /// Computes a value of this type once for the whole call.
    pub fn memo<T: Any + Send + Sync>(&self, compute: impl FnOnce() -> T) -> Arc<T> {
        self.memos.get(compute)
    }

    /// What an item says about itself.
    pub fn define(&self, item: &Item) -> Result<Definition> {
        let definition = (self.kind(item.kind())?.read)(item, self);
        let mut definition = definition.map_err(|problem| Error::invalid(item.path(), &[problem]))?;
        if definition.name.is_empty() {
            definition.name = item.id().name().into();
        }
        Ok(definition)
    }

    /// An item's standing with the policy.
    pub fn signature(&self, item: &Item) -> Signature {
        match (item.space(), &self.shared.contents.verifier) {
            (Space::Bundled, _) => Signature::Bundled,
            (_, Some(verify)) => verify(item, self),
            (_, None) => Signature::Unsigned,
        }
    }

    /// A call of one of the five tools as a hint spells it, with the project unless it is the default.
    pub fn spell_call(&self, tool: &str, mut arguments: Value) -> String {
        if self.project != self.shared().projects.default {
            arguments["project_path"] = self.project().unwrap_or(&self.places().home).to_string_lossy().into();
        }
        format!("{tool} {arguments}")
    }

    /// A command of this program that a person can paste as it is.
    pub fn spell_command(&self, arguments: &[&str]) -> String {
        let program = std::env::current_exe().unwrap_or_else(|_| self.shared().name.into());
        let program = program.to_string_lossy();
        // Linux marks the path once an upgrade has replaced the file.
        let program = program.strip_suffix(" (deleted)").unwrap_or(&program);
        let project = self.callers_project().unwrap_or(&self.places().home).to_string_lossy();
        let words = [program].into_iter().chain(arguments.iter().copied()).chain(["--project", &project]);
        shlex::try_join(words.chain(self.places().flags.iter().map(String::as_str))).unwrap_or_default()
    }

    pub(crate) fn kind(&self, name: &str) -> Result<&Format> {
        let named = |kind: &&Format| [kind.name(), kind.folder()].iter().any(|known| known.eq_ignore_ascii_case(name));
        self.kinds().find(named).ok_or_else(|| {
            let names: Vec<_> = self.kinds().map(Format::name).collect();
            let message = format!("There is no item_type `{}`.", shorten(name, 60));
            Error::parameters(message, format!("Use one of: {}.", names.join(", ")))
        })
    }

    /// The kind of this name, or all of them.
    pub(crate) fn kinds_named(&self, name: Option<&str>) -> Result<Vec<&Format>> {
        name.map_or_else(|| Ok(self.kinds().collect()), |name| Ok(vec![self.kind(name)?]))
    }

    pub(crate) fn layout(&self, kind: &Format) -> Arc<Layout> {
        #[derive(Default)]
        struct Layouts(Mutex<HashMap<&'static str, Arc<Layout>>>);
        let layouts = self.memo(Layouts::default);
        let known = layouts.0.lock().get(kind.name()).cloned();
        known.unwrap_or_else(|| {
            let layout = Arc::new((kind.layout)(self));
            layouts.0.lock().insert(kind.name(), layout.clone());
            layout
        })
    }
}
