//! Learns this machine's secrets ahead of their use, so that they are known wherever they turn up.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{MAX_ENV_FILE_BYTES, SCOPED, Secrets, dotenv, keyring, names};
use crate::{Library, Space, library::Stamp};

/// A shorter value is more likely a setting, and would match ordinary text.
const MIN_PUBLISHED_LENGTH: usize = 8;

impl Secrets {
    /// Whether `path` has changed since this was last asked of it.
    fn is_new(&self, path: &Path) -> bool {
        let Ok(stamp) = path.metadata().map(|found| Stamp::of(&found)) else { return false };
        let earlier = self.learned.lock().insert(path.into(), stamp);
        stamp.is_none() || earlier != Some(stamp)
    }

    /// `name` is the one that it is stored under.
    pub(super) fn learn_stored(&self, name: &str, value: &str) {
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
            .for_each(|token| self.conceal("OAuth token", token));
    }
}

impl Library {
    /// Reads the places that secrets are kept in, as far as they have changed.
    pub(crate) fn learn_secrets(&self) {
        let secrets = self.secrets();
        secrets.environment.call_once(|| {
            let variables =
                std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
            let variables =
                variables.filter(|(name, value)| names::is_secret_name(name) && names::is_secret(name, value));
            variables.for_each(|(name, value)| secrets.redactor.add(&name, &value, false));
        });
        let files = [Space::User, Space::Project].into_iter().filter_map(|space| Some(self.root(space)?.join(".env")));
        // One call must not pass another that is still learning, and answer with a secret in its result.
        let _alone = secrets.learning.lock();
        for file in files.filter(|file| secrets.is_new(file)) {
            let text = self.read(&file, MAX_ENV_FILE_BYTES).unwrap_or_default();
            dotenv::all(&String::from_utf8_lossy(&text))
                .iter()
                .for_each(|(name, value)| secrets.learn_stored(name, value));
        }
        let folder = self.keyring_names();
        if secrets.is_new(&folder) {
            let names = std::fs::read_dir(&folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(|entry| entry.file_name().into_string().ok());
            names
                .for_each(|name| keyring::get(&name).into_iter().for_each(|value| secrets.learn_stored(&name, &value)));
            if keyring::is_stuck() {
                secrets.learned.lock().remove(&folder);
            }
        }
    }

    /// It has an empty file for each secret that was stored in the keyring, which cannot be listed.
    pub(super) fn keyring_names(&self) -> PathBuf {
        self.places().state.join("keyring-names-v1")
    }

    /// The first of `texts` that holds a secret that this machine knows, and the secret's name.
    pub fn find_secret(&self, texts: &[impl AsRef<str>]) -> Option<(usize, String)> {
        self.learn_secrets();
        let find = |text: &str| self.secrets().redactor.find(text, MIN_PUBLISHED_LENGTH);
        texts.iter().enumerate().find_map(|(at, text)| Some((at, find(text.as_ref())?)))
    }
}
