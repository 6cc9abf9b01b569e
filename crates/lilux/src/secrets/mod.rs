//! The auth store: where secrets are kept, and how they are kept out of results.

pub(crate) mod dotenv;
pub(crate) mod keyring;
pub(crate) mod names;
mod redact;

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Once,
};

use parking_lot::Mutex;
use serde_json::Value;

pub use self::names::{is_secret_name, looks_secret};
pub(crate) use self::redact::{CONSOLE_LINK, Hiding};
use crate::{permissions::is_variable_name, stamp::Stamp};

pub(crate) const MAX_ENV_FILE_BYTES: u64 = 1 << 20;
/// Starts the stored name of a secret that belongs to one folder. No item can ask for such a name.
pub(crate) const SCOPED: &str = "RYE_SCOPED_";

/// Secrets and the server's own variables. Whatever secret it holds or hands out is redacted at the exit.
pub struct Secrets {
    pub(crate) user_env: PathBuf,
    /// The project's `.ai/.env`, under `--project-env`.
    project_env: Option<PathBuf>,
    pub(crate) redactor: redact::Redactor,
    /// The `.env` files whose secrets are in `redactor`, as they were then.
    pub(crate) learned: Mutex<HashMap<PathBuf, Option<Stamp>>>,
    /// How far the list of the keyring's names has been learned. It is held for as long as a call learns.
    pub(crate) keyring_revision: Mutex<Option<i64>>,
    pub(crate) environment: Once,
}

pub(crate) fn in_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(crate) fn env_text(path: &Path) -> Option<String> {
    let small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_ENV_FILE_BYTES);
    Some(String::from_utf8_lossy(&small.then(|| std::fs::read(path).ok())??).into())
}

pub(crate) fn in_file(path: &Path, name: &str) -> Option<String> {
    dotenv::get(&env_text(path)?, name)
}

impl Secrets {
    pub(crate) fn new(user_env: PathBuf, project_env: Option<PathBuf>) -> Self {
        let (redactor, learned, keyring_revision) = Default::default();
        Self { user_env, project_env, redactor, learned, keyring_revision, environment: Once::new() }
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

    /// What [`AuthStore::store`](crate::AuthStore::store) kept under this very name.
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

    /// Whether `path` has changed since this was last asked of it.
    pub(crate) fn is_new(&self, path: &Path) -> bool {
        let Ok(stamp) = path.metadata().map(|found| Stamp::of(&found)) else { return false };
        let earlier = self.learned.lock().insert(path.into(), stamp);
        stamp.is_none() || earlier != Some(stamp)
    }

    /// `name` is the one that it is stored under.
    pub(crate) fn learn_stored(&self, name: &str, value: &str) {
        match name.strip_prefix(SCOPED).and_then(|scoped| scoped.split_once('_')) {
            Some(("OAUTH", _)) => self.conceal_oauth_tokens(&serde_json::from_str(value).unwrap_or(Value::Null)),
            scoped => {
                let name = scoped.map_or(name, |(_, name)| name);
                if names::is_stored_secret(name, value) {
                    self.redactor.add(name, value, false);
                }
            }
        }
    }

    pub(crate) fn conceal_oauth_tokens(&self, stored: &Value) {
        let tokens = &stored["credentials"]["token_response"];
        ["access_token", "refresh_token"]
            .iter()
            .filter_map(|name| tokens[name].as_str())
            .chain(stored["client_secret"].as_str())
            .for_each(|token| self.conceal("OAuth token", token));
    }
}
