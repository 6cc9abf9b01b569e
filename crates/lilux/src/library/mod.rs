//! The items and files that one call sees.

mod disk;
mod draft;
mod journal;
mod listing;
mod parsed;
mod resolve;
mod snapshot;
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

pub use self::{draft::Draft, walk::Listed, write::Overwrite};
pub(crate) use self::{
    listing::{Listings, Stamp, inode},
    parsed::Parsed,
    resolve::protected_error,
    walk::{Survey, is_litter},
};
use crate::{
    Definition, Error, Item, Kernel, Kind, Layout, Places, Result, Secrets, Signature, Space, error::shorten,
    kernel::Parts, memo::Memo,
};

/// The three spaces as one call sees them: one project, the user's, and the bundle.
#[derive(Clone)]
pub struct Library {
    pub(crate) kernel: Kernel,
    project: Option<PathBuf>,
    overlay: Option<Arc<draft::Overlay>>,
    memos: Memo,
}

impl Library {
    pub(crate) fn new(kernel: Kernel, project: Option<PathBuf>) -> Self {
        Self { kernel, project, overlay: None, memos: Memo::default() }
    }

    /// The same, with nothing remembered.
    pub(crate) fn afresh(&self) -> Self {
        Self { memos: Memo::default(), ..self.clone() }
    }

    pub(crate) fn parts(&self) -> &Parts {
        &self.kernel.0
    }

    /// The project's folder, if there is a project.
    pub fn project(&self) -> Option<&Path> {
        self.project.as_deref()
    }

    /// Whether a model chose the project: it is neither the launch folder nor one that a person named.
    pub fn is_foreign(&self) -> bool {
        !self.is_scratch()
            && self.project.as_ref().is_some_and(|project| !self.parts().named_projects.contains(project))
    }

    /// Whether the model may have read a project's files: this call has one, or the server has.
    pub fn serves_project(&self) -> bool {
        self.project.is_some() || !self.parts().named_projects.is_empty()
    }

    /// Whether this process serves clients, and so outlives the call.
    pub fn is_server(&self) -> bool {
        self.parts().is_server.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// The user's folders.
    pub fn places(&self) -> &Places {
        &self.parts().places
    }

    /// The auth store.
    pub fn secrets(&self) -> &Secrets {
        &self.parts().secrets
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
    pub fn kinds(&self) -> impl Iterator<Item = &dyn Kind> {
        self.parts().context.kinds.iter().map(AsRef::as_ref)
    }

    /// The path and content of each bundled file, in order.
    pub fn bundled(&self) -> impl Iterator<Item = (&str, &'static [u8])> {
        self.parts().context.bundle.iter().map(|(path, content)| (path.as_str(), *content))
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
        let definition = self.kind(item.kind())?.read(item, self);
        let mut definition = definition.map_err(|problem| Error::invalid(item.path(), &[problem]))?;
        if definition.name.is_empty() {
            definition.name = item.id().name().into();
        }
        Ok(definition)
    }

    /// An item's standing with the policy.
    pub fn signature(&self, item: &Item) -> Signature {
        match (item.space(), &self.parts().policy) {
            (Space::Bundled, _) => Signature::Bundled,
            (_, Some(policy)) => policy.signature(item, self),
            (_, None) => Signature::Unsigned,
        }
    }

    /// A call of one of the five tools as a hint spells it, with the project unless it is the default.
    pub fn spell_call(&self, tool: &str, mut arguments: Value) -> String {
        if self.project != self.parts().default_project {
            arguments["project_path"] = self.project().unwrap_or(&self.places().home).to_string_lossy().into();
        }
        format!("{tool} {arguments}")
    }

    /// A command of this program that a person can paste as it is.
    pub fn spell_command(&self, arguments: &[&str]) -> String {
        let program = std::env::current_exe().unwrap_or_else(|_| self.parts().name.into());
        let program = program.to_string_lossy();
        // Linux marks the path once an upgrade has replaced the file.
        let program = program.strip_suffix(" (deleted)").unwrap_or(&program);
        let project = self.callers_project().unwrap_or(&self.places().home).to_string_lossy();
        let words = [program].into_iter().chain(arguments.iter().copied()).chain(["--project", &project]);
        shlex::try_join(words.chain(self.places().flags.iter().map(String::as_str))).unwrap_or_default()
    }

    pub(crate) fn kind(&self, name: &str) -> Result<&dyn Kind> {
        let named = |kind: &&dyn Kind| [kind.name(), kind.folder()].iter().any(|own| own.eq_ignore_ascii_case(name));
        self.kinds().find(named).ok_or_else(|| {
            let names: Vec<_> = self.kinds().map(Kind::name).collect();
            let message = format!("There is no item_type `{}`.", shorten(name, 60));
            Error::parameters(message, format!("Use one of: {}.", names.join(", ")))
        })
    }

    /// The kind of this name, or all of them.
    pub(crate) fn kinds_named(&self, name: Option<&str>) -> Result<Vec<&dyn Kind>> {
        name.map_or_else(|| Ok(self.kinds().collect()), |name| Ok(vec![self.kind(name)?]))
    }

    pub(crate) fn layout(&self, kind: &dyn Kind) -> Arc<Layout> {
        #[derive(Default)]
        struct Layouts(Mutex<HashMap<&'static str, Arc<Layout>>>);
        let layouts = self.memo(Layouts::default);
        let known = layouts.0.lock().get(kind.name()).cloned();
        known.unwrap_or_else(|| {
            let layout = Arc::new(kind.layout(self));
            layouts.0.lock().insert(kind.name(), layout.clone());
            layout
        })
    }
}
