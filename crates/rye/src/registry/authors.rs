//! Which keys this machine accepts for which author. The registry's word on that counts for nothing.

use lilux::{Code, Digest, Error, Result, Table};
use rye_format::{release::Release, signature::key_id};
use serde_json::json;

use super::{Registry, spell};
use crate::signature::keys;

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

/// `pinned` is the key in the lockfile, and `accepted` the one that the caller says the author has confirmed.
pub(super) fn admit(
    release: &Release,
    pinned: Option<&str>,
    accepted: Option<&str>,
    registry: &Registry<'_>,
) -> Result<()> {
    let (Release { name, key: spelt, .. }, call) = (release, registry.call);
    let is_known = is_known(&name.owner, spelt, registry)?;
    let Some(key) = keys::parse_public(spelt).filter(|_| !is_known) else { return Ok(()) };
    let (prefix, author) = (prefix(&name.owner, registry), format!("{:?} at {}", name.owner, registry.url));
    let (entry, is_trusted) = (format!("{prefix}{}", key_id(&key)), keys::is_trusted(&key, call.library()));
    let mut earlier = AUTHORS_KEYS.all(call.library().state())?;
    earlier.retain(|(other, ())| other.starts_with(&prefix));
    let is_change = (!earlier.is_empty() && earlier.iter().all(|(other, ())| *other != entry))
        || pinned.is_some_and(|pinned| pinned != spelt);
    let effect = "What it signs can then run here, confined. Whatever asks for more still needs your approval.";
    if is_change && accepted.map(str::trim) != Some(spelt) {
        let again = json!({"action": "pull", "item_type": name.kind, "item_id": name.to_string(), "version": release.version, "accept_key": spelt});
        let hint = format!("Only if the author confirms the new key by another channel: {}", spell(again, call));
        let message = format!("`{name}` {} is signed by another key than {author} used before.", release.version);
        return Err(Error::new(Code::Untrusted, message, hint));
    } else if is_change {
        let warning = format!("Their key has CHANGED. Agree only if they have told you so themselves.\n{effect}");
        super::consent(&format!("trust {spelt} as a new key of {author}"), &warning, registry.call)?;
    } else if !is_trusted {
        let advice = format!("`rye-lilux trust` shows the key on their machine.\n{effect}");
        super::consent(&format!("trust {spelt} as the key of {author}"), &advice, registry.call)?;
    }
    if !is_trusted {
        crate::trust::trust_key(&key, call)?;
    }
    AUTHORS_KEYS.set(&entry, &(), call.library().state())
}
