//! The auth store: where secrets are kept, and how they are kept out of results.

mod dotenv;
mod keyring;
mod names;
mod redact;
mod stored;
mod vault;

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Once,
};

use parking_lot::Mutex;
use serde_json::Value;

pub use self::{
    names::{is_secret_name, looks_secret},
    vault::Vault,
};
pub(crate) use self::{redact::Hiding, vault::SCOPED};
use crate::{Code, Error, Library, Overwrite, Result, library::Stamp, permissions::is_variable_name};

const MAX_ENV_FILE_BYTES: u64 = 1 << 20;

/// Secrets and the server's own variables. Whatever secret it holds or hands out is redacted at the exit.
pub struct Secrets {
    user_env: PathBuf,
    /// The project's `.ai/.env`, under `--project-env`.
    project_env: Option<PathBuf>,
    pub(crate) redactor: redact::Redactor,
    /// The files and folders whose secrets are in `redactor`, as they were then.
    learned: Mutex<HashMap<PathBuf, Option<Stamp>>>,
    learning: Mutex<()>,
    environment: Once,
}

fn in_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn in_file(path: &Path, name: &str) -> Option<String> {
    let small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_ENV_FILE_BYTES);
    dotenv::get(&String::from_utf8_lossy(&small.then(|| std::fs::read(path).ok())??), name)
}

impl Secrets {
    pub(crate) fn new(user_env: PathBuf, project_env: Option<PathBuf>) -> Self {
        let (redactor, learned, learning) = Default::default();
        Self { user_env, project_env, redactor, learned, learning, environment: Once::new() }
    }

    /// One of the server's own variables: from the environment, else from `.env`.
    pub fn variable(&self, name: &str) -> Option<String> {
        in_environment(name)
            .or_else(|| self.project_env.iter().chain([&self.user_env]).find_map(|file| in_file(file, name)))
    }

    /// An entry of the OS keyring, if there is a keyring and it answers.
    pub fn in_keyring(&self, name: &str) -> Option<String> {
        keyring::get(name).inspect(|value| self.conceal(name, value))
    }

    /// Whether there is an OS keyring that answers.
    pub fn has_keyring(&self) -> bool {
        keyring::answers()
    }

    /// Sets or removes an entry of the OS keyring. Returns whether there is a keyring that did so.
    pub fn put_in_keyring(&self, name: &str, value: Option<&str>) -> bool {
        value.map_or_else(|| keyring::delete(name), |value| keyring::set(name, value))
    }

    /// What [`Library::store_secret`] kept under this very name.
    pub(crate) fn stored(&self, name: &str) -> Option<String> {
        keyring::get(name).or_else(|| in_file(&self.user_env, name))
    }

    /// Has `value`, a credential that the server itself uses, replaced by `[redacted NAME]` in every later result.
    pub fn conceal(&self, name: &str, value: &str) {
        self.redactor.add(name, value, true);
    }

    /// The same for a secret of items. A short or common one is replaced only in the results of those that get it.
    pub fn note(&self, name: &str, value: &str) {
        self.redactor.add(name, value, false);
    }

    /// `text` without any distinctive secret. It is for text on its way to a model or a log, before it is cut.
    pub fn redact(&self, text: &str) -> String {
        self.redactor.text(text, Hiding::All(&BTreeSet::new())).into_owned()
    }

    /// The same for each key and value.
    pub fn redact_json(&self, value: &mut Value) {
        self.redactor.json(value, Hiding::All(&BTreeSet::new()));
    }

    pub(crate) fn marker_in(&self, text: &str) -> Option<String> {
        self.redactor.marker_in(text, |name| is_variable_name(name) && in_environment(name).is_some())
    }

    pub(crate) fn unseal(&self, value: &mut Value) -> BTreeSet<String> {
        let in_use = |name: &str| is_variable_name(name).then(|| self.variable(name)).flatten();
        self.redactor.restore(value, |name| in_use(name).into_iter().for_each(|value| self.note(name, &value)))
    }
}

impl Library {
    /// Keeps a secret in the OS keyring or, without one, in the user's `.env`. Returns the file
    /// in that case.
    pub fn store_secret(&self, name: &str, value: &str) -> Result<Option<PathBuf>> {
        if !is_variable_name(name) || value.is_empty() || value.contains('\0') {
            let hint = "Use a name such as GITHUB_TOKEN, and give the value on standard input.";
            return Err(Error::parameters("A secret needs a variable's name and a text value.", hint));
        }
        self.secrets().learn_stored(name, value);
        if keyring::set(name, value) {
            return self.write(&self.keyring_names().join(name), b"", Overwrite::Yes).map(|()| None);
        }
        let (path, _held) = (&self.secrets().user_env, self.lock("secrets")?);
        let failed = |error| Error::io("update", path, &error);
        std::fs::create_dir_all(&self.places().user).map_err(failed)?;
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path).map_err(failed)?;
        #[cfg(unix)]
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).map_err(failed)?;
        let text = dotenv::set(&std::fs::read_to_string(path).map_err(failed)?, name, value);
        self.write(path, text.as_bytes(), Overwrite::Yes)?;
        Ok(Some(path.clone()))
    }

    pub(crate) fn forget_secret(&self, name: &str) -> Result<()> {
        let listed = self.keyring_names().join(name);
        if !keyring::delete(name) && listed.exists() && !keyring::answers() {
            let message = format!("{name} is still in the keyring, which does not answer.");
            return Err(Error::new(
                Code::Failed,
                message,
                "Unlock the keyring, and delete that entry of the service `rye`.",
            ));
        }
        self.remove(&listed)?;
        let (path, _held) = (&self.secrets().user_env, self.lock("secrets")?);
        match std::fs::read_to_string(path) {
            Ok(text) if dotenv::get(&text, name).is_some() => {
                self.write(path, dotenv::without(&text, name).as_bytes(), Overwrite::Yes)
            }
            _ => Ok(()),
        }
    }
}
