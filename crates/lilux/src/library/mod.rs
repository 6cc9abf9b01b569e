//! The items that one call sees: their spaces, their ids and their snapshots.

mod auth_store;
mod disabled;
mod draft;
mod listing;
mod resolve;
mod rules;
mod shared;
mod snapshot;
mod vault;
mod walk;

use std::{
    any::Any,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

pub use self::{
    auth_store::{AuthStore, StoredSecret},
    draft::Draft,
    rules::Rule,
    shared::Format,
    vault::Vault,
    walk::Walked,
};
pub(crate) use self::{
    resolve::protected_error,
    rules::Rules,
    shared::{Bundled, Contents, Shared},
    walk::Survey,
};
use crate::{
    Definition, Disk, Error, Item, Layout, Places, Result, Secrets, Settings, Signature, Space,
    disk::Projects,
    error::shorten,
    places,
    request::ToolCall,
    settings::{Limits, SandboxSettings},
};

/// The three spaces as one call sees them: one project, the user's, and the bundle.
#[derive(Clone)]
pub struct Library {
    shared: Arc<Shared>,
    disk: Disk,
    overlay: Option<Arc<draft::Overlay>>,
}

impl Library {
    pub(crate) fn new(shared: Shared, disk: Disk) -> Self {
        Self { shared: shared.into(), disk, overlay: None }
    }

    /// The same server's library in `project`, with no draft and nothing remembered.
    pub fn in_project(&self, project: Option<PathBuf>) -> Self {
        Self { shared: self.shared.clone(), disk: self.disk.in_project(project), overlay: None }
    }

    /// The same, with nothing remembered.
    pub(crate) fn afresh(&self) -> Self {
        let mut library = self.clone();
        library.disk.memos = Default::default();
        library
    }

    /// The files that this call may read and write.
    pub fn disk(&self) -> &Disk {
        &self.disk
    }

    /// The user's `config.yaml`, as it is at this call.
    pub fn settings(&self) -> Arc<Settings> {
        self.memo(|| Settings::read(self.shared.contents.settings.keys().copied().collect(), &self.disk))
    }

    pub(crate) fn limits(&self) -> Result<Limits> {
        self.settings().section("limits")
    }

    pub(crate) fn sandbox_settings(&self) -> Result<SandboxSettings> {
        self.settings().section("sandbox")
    }

    /// The same project in its repository's main work tree, if this one is in a linked work tree.
    pub fn in_main_work_tree(&self) -> Option<Self> {
        let main = crate::repository::main_project(self.project()?, self.places())?;
        Some(self.in_project(Some(main))).filter(|_| !self.is_scratch())
    }

    /// Every fault of the settings: what a section's reader refuses, and what nothing reads.
    pub fn check_settings(&self) -> Vec<Error> {
        let known = &self.shared.contents.settings;
        let refused = known.values().filter_map(|check| check(self).err()).collect();
        let faults = self.settings().faults(refused);
        self.project()
            .into_iter()
            .fold(faults, |faults, project| Settings::of_project(project, &self.disk).faults(faults))
    }

    pub(crate) fn projects(&self) -> &Projects {
        &self.disk.machine.projects
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }

    /// The project's folder, if there is a project.
    pub fn project(&self) -> Option<&Path> {
        self.disk.project()
    }

    /// Whether a model chose the project: it is neither the launch folder nor one that a person named.
    pub fn is_foreign(&self) -> bool {
        !self.is_scratch()
            && self.project().is_some_and(|project| self.projects().named.iter().all(|named| named != project))
    }

    /// Whether the model may have read a project's files: this call has one, or the server has.
    pub fn serves_project(&self) -> bool {
        self.project().is_some() || !self.projects().named.is_empty()
    }

    /// Whether this process serves clients, and so outlives the call.
    pub fn is_server(&self) -> bool {
        self.disk.is_server()
    }

    /// The user's folders.
    pub fn places(&self) -> &Places {
        &self.disk.machine.places
    }

    /// What is kept besides items.
    pub fn state(&self) -> &crate::State {
        &self.disk.machine.state
    }

    /// The server's own variables, and the secrets that are redacted.
    pub fn secrets(&self) -> &Secrets {
        &self.disk.machine.secrets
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

    /// Computes a value of this type once for the whole call.
    pub fn memo<T: Any + Send + Sync>(&self, compute: impl FnOnce() -> T) -> Arc<T> {
        self.disk.memos.get(compute)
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
    pub fn spell_call(&self, call: impl Into<ToolCall>) -> String {
        let call = call.into();
        let mut arguments = call.arguments();
        if self.project() != self.projects().default.as_deref() {
            let project = self.project().unwrap_or(&self.places().home);
            arguments.insert("project_path".into(), project.to_string_lossy().into());
        }
        format!("{} {}", call.tool(), serde_json::Value::from(arguments))
    }

    /// A command of this program that a person can paste as it is.
    pub fn spell_command(&self, arguments: &[&str]) -> String {
        let program = places::program().unwrap_or_else(|_| self.shared().name.into());
        let project = self.callers_project().unwrap_or(&self.places().home).to_string_lossy();
        let words = [program.as_str()].into_iter().chain(arguments.iter().copied()).chain(["--project", &project]);
        shlex::try_join(words.chain(self.places().flags.iter().map(String::as_str))).unwrap_or_default()
    }

    /// Whether git tracks this file.
    pub fn is_tracked(&self, file: &Path) -> bool {
        crate::repository::is_tracked(file, self.places())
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

    /// Which files are items of this kind.
    pub fn layout(&self, kind: &Format) -> Arc<Layout> {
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
