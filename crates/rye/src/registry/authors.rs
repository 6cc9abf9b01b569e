//! Which keys this machine accepts for which author. The registry's word on that counts for nothing.

use lilux::{Call, Digest, Library, Result, Table};
use rye_format::{
    release::Release,
    signature::{PublicKey, key_id},
};

use super::Registry;
use crate::{extension::Change, signature::keys, trust};

/// Each as the [`prefix`] of its author, and the key's id.
const AUTHORS_KEYS: Table<()> = Table::new("authors_keys");

fn prefix(owner: &str, registry: &Registry<'_>) -> String {
    format!("{}/", Digest::of([&registry.url, owner]))
}

/// Whether the key is trusted, and as this author's: one that is trusted as another's does not pass for it.
pub(super) fn is_known(owner: &str, key: &str, registry: &Registry<'_>) -> Result<bool> {
    let Some(key) = keys::parse_public(key).filter(|key| keys::is_trusted(key, registry.library())) else {
        return Ok(false);
    };
    AUTHORS_KEYS.has(&(prefix(owner, registry) + &key_id(&key)), registry.library().state())
}

/// A key that this machine does not know as its author's.
#[derive(PartialEq)]
pub(super) struct NewKey {
    key: PublicKey,
    pub(super) spelt: String,
    pub(super) author: String,
    entry: String,
    /// Whether the author or the lockfile had another.
    pub(super) is_change: bool,
    is_trusted: bool,
}

/// `pinned` is the key in the lockfile.
pub(super) fn new_key(release: &Release, pinned: Option<&str>, registry: &Registry<'_>) -> Result<Option<NewKey>> {
    let (Release { name, key: spelt, .. }, library) = (release, registry.library());
    let is_known = is_known(&name.owner, spelt, registry)?;
    let Some(key) = keys::parse_public(spelt).filter(|_| !is_known) else { return Ok(None) };
    let (prefix, author) = (prefix(&name.owner, registry), format!("{:?} at {}", name.owner, registry.url));
    let (entry, mut earlier) = (format!("{prefix}{}", key_id(&key)), AUTHORS_KEYS.all(library.state())?);
    earlier.retain(|(other, ())| other.starts_with(&prefix));
    let is_change = (!earlier.is_empty() && earlier.iter().all(|(other, ())| *other != entry))
        || pinned.is_some_and(|pinned| pinned != spelt);
    Ok(Some(NewKey {
        key,
        spelt: spelt.clone(),
        author,
        entry,
        is_change,
        is_trusted: keys::is_trusted(&key, library),
    }))
}

impl NewKey {
    /// What the person is asked to do, unless they trust it already.
    pub(super) fn action(&self) -> Option<String> {
        let which = if self.is_change { "a new" } else { "the" };
        (self.is_change || !self.is_trusted).then(|| format!("trust {} as {which} key of {}", self.spelt, self.author))
    }

    pub(super) fn warning(&self) -> Option<String> {
        let advice = match self.is_change {
            true => "Their key has CHANGED. Agree only if they have told you so themselves.",
            false => "`rye-lilux trust` shows it on their machine.",
        };
        let effect = "What it signs can then run here, confined. Whatever asks for more still needs your approval.";
        self.action().map(|action| format!("You {action}. {advice} {effect}"))
    }

    pub(super) fn add_to(&self, change: &mut Change, library: &Library) -> Result<()> {
        if !self.is_trusted {
            change.put(keys::trusted_file(&self.key, library), Some(trust::trusted_line(&self.key)));
        }
        AUTHORS_KEYS.put(&self.entry, &()).map(|edit| change.edits.push(edit))
    }

    pub(super) fn record(&self, call: &Call) {
        if !self.is_trusted {
            trust::record_trust(&self.key, call);
        }
    }
}
