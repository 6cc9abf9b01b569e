//! The secrets that one folder of items sees: its own first, then everyone's.

use std::path::PathBuf;

use crate::{
    Canonical, Code, Digest, Error, Item, Library, Result, Space,
    secrets::{SCOPED, in_environment, in_file, keyring, names},
};

/// The secrets of the items whose ids start with one folder, such as an extension's.
pub struct Vault<'a> {
    library: &'a Library,
    space: Space,
    folder: Option<&'a str>,
}

impl Library {
    /// The secrets of the items below `folder` in `space`.
    pub fn vault<'a>(&'a self, space: Space, folder: &'a str) -> Vault<'a> {
        Vault { library: self, space, folder: Some(folder) }
    }

    /// The secrets that `item` sees.
    pub fn vault_of<'a>(&'a self, item: &'a Item) -> Vault<'a> {
        let folder = item.id().folder().filter(|_| item.space() != Space::Bundled);
        Vault { library: self, space: item.space(), folder }
    }

    /// The error for a secret that is not set, with the command that stores it.
    pub fn missing_secret(&self, name: &str) -> Error {
        let hint =
            format!("Ask the person to store it, in a terminal: {}", self.spell_command(&["secret", "set", name]));
        Error::new(Code::Failed, format!("The secret {name} is not set."), hint)
    }
}

impl Vault<'_> {
    /// What tells this folder's stored secrets from those of any other.
    pub fn scope(&self) -> Option<String> {
        let (root, folder) = (self.library.root(self.space)?, self.folder?);
        Some(Digest::of([root.as_os_str().as_encoded_bytes(), folder.as_bytes()]).to_string()[..16].into())
    }

    fn stored_name(&self, name: &str) -> Option<String> {
        Some(format!("{SCOPED}{}_{name}", self.scope()?))
    }

    /// Whether a value can be found, wherever it is kept.
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Whether the value that is found is this one.
    pub fn holds(&self, name: &str, value: &str) -> bool {
        self.get(name).as_deref() == Some(value)
    }

    /// Whether this folder has a value of its own, which hides everyone's.
    pub fn has_own(&self, name: &str) -> bool {
        self.stored_name(name).is_some_and(|name| self.library.secrets().stored(&name).is_some())
    }

    /// Keeps a secret for this folder alone, as [`AuthStore::store`](crate::AuthStore::store) does for all.
    pub fn store(&self, name: &str, value: &str) -> Result<Option<PathBuf>> {
        self.library.auth_store().store(&self.stored_name(name).unwrap_or_default(), value)
    }

    /// Removes what [`store`](Self::store) kept.
    pub fn forget(&self, name: &str) -> Result<()> {
        self.stored_name(name).map_or(Ok(()), |name| self.library.auth_store().forget(&name))
    }

    /// The value, wherever it is kept. If it looks like a secret, it is redacted from then on.
    pub fn get(&self, name: &str) -> Option<String> {
        let found = self.of_person(name, || self.in_project_env(name));
        // A variable that is passed to a tool is not redacted for that reason alone.
        let is_secret = |value: &&String| match in_environment(name).as_ref() == Some(*value) {
            true => names::is_secret(name, value),
            false => names::is_stored_secret(name, value),
        };
        found.iter().filter(is_secret).for_each(|value| self.library.secrets().note(name, value));
        found
    }

    /// Whether the value is the word of a repository rather than of the person.
    pub(crate) fn is_from_project(&self, name: &str) -> bool {
        self.in_project_env(name).is_some() && self.get(name) != self.of_person(name, || None)
    }

    /// Whether the value came with a draft, and so from a source or a model.
    pub(crate) fn is_from_draft(&self, name: &str) -> bool {
        self.folder.and_then(|folder| self.library.draft_secret(folder, name)).is_some()
    }

    fn of_person(&self, name: &str, in_project: impl FnOnce() -> Option<String>) -> Option<String> {
        let secrets = self.library.secrets();
        self.folder
            .and_then(|folder| self.library.draft_secret(folder, name))
            .or_else(|| secrets.stored(&self.stored_name(name)?))
            .or_else(|| in_environment(name))
            .or_else(|| keyring::get(name))
            .or_else(in_project)
            .or_else(|| in_file(&secrets.user_env, name))
    }

    /// Only a project's own tools take values from its `.env`.
    fn in_project_env(&self, name: &str) -> Option<String> {
        (self.space == Space::Project).then(|| in_file(&self.library.project_env_file()?, name))?
    }
}

impl Library {
    /// The project's `.ai/.env`. It may be a link, but only to a file of the project.
    pub(super) fn project_env_file(&self) -> Option<PathBuf> {
        // Every call asks, and most projects have none. That takes one system call to tell, and resolving takes many.
        let file = Some(self.root(Space::Project)?.join(".env")).filter(|file| file.exists())?.canonical().ok()?;
        let is_ours = self.disk().guarded().iter().any(|guarded| file.starts_with(guarded));
        (!is_ours && file.starts_with(self.project()?)).then_some(file)
    }
}
