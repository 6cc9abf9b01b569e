//! The auth store: where secrets are kept, and how they are kept out of results.

mod dotenv;
mod keyring;
mod leaks;
mod redact;
mod vault;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub(crate) use self::vault::SCOPED;
pub use self::vault::Vault;
use crate::{Error, Library, Overwrite, Result, permissions::is_variable_name};

const MAX_ENV_FILE_BYTES: u64 = 1 << 20;

/// Secrets and the server's own variables. Whatever secret it hands out is redacted from then on.
pub struct Secrets {
    user_env: PathBuf,
    /// The project's `.ai/.env`, under `--project-env`.
    project_env: Option<PathBuf>,
    redactor: redact::Redactor,
}

fn in_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn in_file(path: &Path, name: &str) -> Option<String> {
    let small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_ENV_FILE_BYTES);
    dotenv::get(&small.then(|| std::fs::read_to_string(path).ok())??, name)
}

impl Secrets {
    pub(crate) fn new(user_env: PathBuf, project_env: Option<PathBuf>) -> Self {
        Self { user_env, project_env, redactor: redact::Redactor::default() }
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

    /// Has `value` replaced by `[redacted NAME]` in every later result.
    pub fn conceal(&self, name: &str, value: &str) {
        self.redactor.add(name, value);
    }

    /// `text` without any secret that this process has handed out.
    pub fn redact(&self, text: &str) -> String {
        self.redactor.text(text).into_owned()
    }

    /// The same for each key and value.
    pub fn redact_json(&self, value: &mut Value) {
        self.redactor.json(value);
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

    /// It has an empty file for each secret that was stored in the keyring, which cannot be listed.
    fn keyring_names(&self) -> PathBuf {
        self.places().state.join("keyring-names-v1")
    }

    pub(crate) fn forget_secret(&self, name: &str) -> Result<()> {
        let _ = std::fs::remove_file(self.keyring_names().join(name));
        keyring::delete(name);
        let (path, _held) = (&self.secrets().user_env, self.lock("secrets")?);
        match std::fs::read_to_string(path) {
            Ok(text) if dotenv::get(&text, name).is_some() => {
                self.write(path, dotenv::without(&text, name).as_bytes(), Overwrite::Yes)
            }
            _ => Ok(()),
        }
    }
}
