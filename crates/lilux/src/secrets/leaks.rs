//! Looks for this machine's secrets in text that is about to leave it.

use super::{MAX_ENV_FILE_BYTES, SCOPED, dotenv, keyring, redact::Redactor};
use crate::{Library, Space};

/// A shorter value is more likely a setting, and would match ordinary text.
const MIN_LENGTH: usize = 8;

impl Library {
    /// The first of `texts` that holds a secret, and the secret's name. Known are those that were stored or
    /// handed out, the values in `.env` files but for addresses and models, and variables named like secrets.
    pub fn find_secret(&self, texts: &[impl AsRef<str>]) -> Option<(usize, String)> {
        let has = |name: &str, words: &[&str]| name.split('_').any(|word| words.contains(&&*word.to_uppercase()));
        let files = [Space::User, Space::Project].into_iter().filter_map(|space| self.root(space));
        let files = files.filter_map(|root| self.read(&root.join(".env"), MAX_ENV_FILE_BYTES).ok());
        let in_files = files.flat_map(|bytes| dotenv::all(&String::from_utf8_lossy(&bytes)));
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables =
            variables.filter(|(name, _)| has(name, &["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PAT"]));
        let is_setting = |(name, value): &(String, String)| {
            value.len() < MIN_LENGTH || (has(name, &["URL", "MODEL", "FILE", "PATH", "HEADER"]) && !value.contains('@'))
        };
        let names = std::fs::read_dir(self.keyring_names()).into_iter().flatten().flatten();
        let names = names.filter_map(|entry| entry.file_name().into_string().ok());
        let stored = names.filter_map(|name| keyring::get(&name).map(|value| (name, value)));

        let known = Redactor::default();
        for (name, value) in in_files.chain(variables).filter(|own| !is_setting(own)).chain(stored) {
            let unscoped = name.strip_prefix(SCOPED).and_then(|rest| Some(rest.split_once('_')?.1));
            known.add(unscoped.unwrap_or(&name), &value);
        }
        let find = |text: &str| known.find(text).or_else(|| self.secrets().redactor.find(text));
        texts.iter().enumerate().find_map(|(at, text)| Some((at, find(text.as_ref())?)))
    }
}
