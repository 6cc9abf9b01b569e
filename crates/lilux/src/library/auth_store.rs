//! Storing secrets, and learning this machine's ahead of their use, so that they are redacted wherever they turn up.

use std::{collections::BTreeMap, path::PathBuf};

use crate::{
    Code, Error, Library, Overwrite, Result,
    permissions::is_variable_name,
    secrets::{MAX_ENV_FILE_BYTES, SCOPED, dotenv, env_text, keyring, names},
};

/// The secrets that were stored in the keyring, which cannot be listed.
const KEYRING_NAMES: crate::Table<()> = crate::Table::new("keyring_names");
/// A shorter value is more likely a setting, and would match ordinary text.
const MIN_PUBLISHED_LENGTH: usize = 8;

/// Where the secrets that every item sees are kept: the OS keyring, or else the user's `.env`.
pub struct AuthStore<'a> {
    pub(crate) library: &'a Library,
}

/// A secret that is kept on this machine. Its value is never told.
#[derive(Debug, Clone)]
pub struct StoredSecret {
    /// The name by which tools ask for it.
    pub name: String,
    /// The [scope](crate::Vault::scope) of the folder whose own it is. `None` is everyone's.
    pub scope: Option<String>,
    /// The file that has it. `None` is the OS keyring.
    pub file: Option<PathBuf>,
}

impl Library {
    /// The secrets that every item sees.
    pub fn auth_store(&self) -> AuthStore<'_> {
        AuthStore { library: self }
    }
}

impl AuthStore<'_> {
    /// Reads the places that secrets are kept in, as far as they have changed.
    pub fn learn(&self) {
        let secrets = self.library.secrets();
        secrets.environment.call_once(|| {
            let variables =
                std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
            let variables =
                variables.filter(|(name, value)| names::is_secret_name(name) && names::is_secret(name, value));
            variables.for_each(|(name, value)| secrets.redactor.add(&name, &value, false));
        });
        let files = [secrets.user_env.clone()].into_iter().chain(self.library.project_env_file());
        // The lock is held while the keyring is read, or a second call could answer before its secrets are known for
        // redaction.
        let mut learned = secrets.keyring_revision.lock();
        for file in files.filter(|file| secrets.is_new(file)) {
            dotenv::all(&env_text(&file).unwrap_or_default())
                .iter()
                .for_each(|(name, value)| secrets.learn_stored(name, value));
        }
        // A store that cannot be read fails the calls that need it, and says why there.
        let revision = KEYRING_NAMES.revision(self.library.state()).unwrap_or(*learned);
        if revision != *learned {
            for (name, ()) in KEYRING_NAMES.all(self.library.state()).unwrap_or_default() {
                keyring::get(&name).into_iter().for_each(|value| secrets.learn_stored(&name, &value));
            }
            *learned = revision.filter(|_| !keyring::is_stuck());
        }
    }

    /// The first of `texts` that holds a secret that this machine knows, and the secret's name.
    pub fn find(&self, texts: &[impl AsRef<str>]) -> Option<(usize, String)> {
        self.learn();
        let find = |text: &str| self.library.secrets().redactor.find(text, MIN_PUBLISHED_LENGTH);
        texts.iter().enumerate().find_map(|(at, text)| Some((at, find(text.as_ref())?)))
    }

    /// Keeps a secret in the OS keyring or, without one, in the user's `.env`. Returns the file
    /// in that case.
    pub fn store(&self, name: &str, value: &str) -> Result<Option<PathBuf>> {
        if !is_variable_name(name) || value.is_empty() || value.contains('\0') {
            let hint = "Use a name such as GITHUB_TOKEN, and give the value on standard input.";
            return Err(Error::parameters("A secret needs a variable's name and a text value.", hint));
        }
        self.library.secrets().learn_stored(name, value);
        if keyring::set(name, value) {
            return KEYRING_NAMES.set(name, &(), self.library.state()).map(|()| None);
        }
        let (path, _held) = (&self.library.secrets().user_env, self.library.disk.lock("secrets")?);
        let failed = |error| Error::io("update", path, &error);
        std::fs::create_dir_all(&self.library.places().user).map_err(failed)?;
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path).map_err(failed)?;
        #[cfg(unix)]
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).map_err(failed)?;
        let text = dotenv::set(&std::fs::read_to_string(path).map_err(failed)?, name, value);
        if dotenv::get(&text, name).as_deref() != Some(value) {
            let message = format!("{name} was not stored, since a quote in {} is never closed.", path.display());
            return Err(Error::new(Code::Failed, message, "Close that quote, and store it again."));
        }
        self.library.disk.write(path, text.as_bytes(), Overwrite::Yes)?;
        Ok(Some(path.clone()))
    }

    /// All that is in the keyring and in the user's `.env`, less the tokens of sign-ins.
    pub fn list(&self) -> Result<Vec<StoredSecret>> {
        let path = &self.library.secrets().user_env;
        let text = if path.exists() { self.library.disk.read(path, MAX_ENV_FILE_BYTES)? } else { Vec::new() };
        let in_file = dotenv::all(&String::from_utf8_lossy(&text)).into_iter().filter(|(_, value)| !value.is_empty());
        let in_keyring = KEYRING_NAMES.all(self.library.state())?.into_iter().map(|(name, ())| (name, None));
        // The keyring is asked first, so its entry is the one that counts.
        let all = BTreeMap::from_iter(in_file.map(|(name, _)| (name, Some(path.clone()))).chain(in_keyring));
        let describe = |(name, file): (String, _)| match name.strip_prefix(SCOPED).and_then(|rest| rest.split_once('_'))
        {
            Some(("OAUTH", _)) => None,
            Some((scope, name)) => Some(StoredSecret { name: name.into(), scope: Some(scope.into()), file }),
            None => is_variable_name(&name).then_some(StoredSecret { name, scope: None, file }),
        };
        Ok(all.into_iter().filter_map(describe).collect())
    }

    /// Removes one of those, from both places.
    pub fn remove(&self, StoredSecret { name, scope, .. }: &StoredSecret) -> Result<()> {
        self.forget(&scope.as_ref().map_or_else(|| name.clone(), |scope| format!("{SCOPED}{scope}_{name}")))
    }

    pub(crate) fn forget(&self, name: &str) -> Result<()> {
        let is_listed = KEYRING_NAMES.has(name, self.library.state())?;
        if !keyring::delete(name) && is_listed && !keyring::answers() {
            let message = format!("{name} is still in the keyring, which does not answer.");
            return Err(Error::new(
                Code::Failed,
                message,
                "Unlock the keyring, and delete that entry of the service `rye`.",
            ));
        }
        if is_listed {
            self.library.state().apply([KEYRING_NAMES.remove(name)])?;
        }
        let (path, _held) = (&self.library.secrets().user_env, self.library.disk.lock("secrets")?);
        match std::fs::read_to_string(path) {
            Ok(text) if dotenv::get(&text, name).is_some() => {
                self.library.disk.write(path, dotenv::without(&text, name).as_bytes(), Overwrite::Yes)
            }
            _ => Ok(()),
        }
    }
}
