//! Which keys this machine accepts for which author. The registry's word on that counts for nothing.

use std::path::PathBuf;

use lilux::{Code, Digest, Error, Overwrite, Result};
use serde_json::json;

use super::{Registry, release::Release, spell};
use crate::signature::keys;

/// It holds an empty file for each of the author's keys.
fn folder(owner: &str, registry: &Registry<'_>) -> PathBuf {
    registry.library().places().state.join("authors-v1").join(Digest::of([&registry.url, owner]).to_string())
}

/// Whether the key is trusted, and as this author's: one that is trusted as another's does not pass for it.
pub(super) fn is_known(owner: &str, key: &str, registry: &Registry<'_>) -> bool {
    keys::parse_public(key).is_some_and(|key| {
        folder(owner, registry).join(keys::id(&key)).exists() && keys::is_trusted(&key, registry.library())
    })
}

/// `pinned` is the key in the lockfile, and `accepted` the one that the caller says the author has confirmed.
pub(super) fn admit(
    release: &Release,
    pinned: Option<&str>,
    accepted: Option<&str>,
    registry: &Registry<'_>,
) -> Result<()> {
    let (Release { name, key: spelt, .. }, call) = (release, registry.call);
    let Some(key) = keys::parse_public(spelt).filter(|_| !is_known(&name.owner, spelt, registry)) else {
        return Ok(());
    };
    let (folder, author) = (folder(&name.owner, registry), format!("{:?} at {}", name.owner, registry.url));
    let (mark, is_trusted) = (folder.join(keys::id(&key)), keys::is_trusted(&key, call.library()));
    let is_change = (folder.exists() && !mark.exists()) || pinned.is_some_and(|pinned| pinned != spelt);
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
    call.library().write(&mark, b"", Overwrite::Yes)
}
