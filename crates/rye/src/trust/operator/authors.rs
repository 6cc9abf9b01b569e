//! This machine's key, and the keys of the authors that it trusts.

use std::path::{Path, PathBuf};

use lilux::{Call, Canonical, Code, Error, Result};
use rye_format::signature::spell_key;

use crate::signature::keys;

/// An author's key that this machine trusts.
#[derive(Debug, Clone)]
pub struct TrustedKey {
    /// In base64.
    pub key: String,
    /// Deleting this withdraws the trust.
    pub file: PathBuf,
}

/// This machine's public key, in base64. One is made if need be.
pub fn own_key(call: &Call) -> Result<String> {
    keys::own(call.library())
}

/// The same without making one. Fails if there is a key that cannot be used.
pub fn existing_key(call: &Call) -> Result<Option<String>> {
    Ok(keys::public_key(call.library())?.as_ref().map(spell_key))
}

/// The keys of other authors that this machine trusts.
pub fn trusted_keys(call: &Call) -> Vec<TrustedKey> {
    let all = keys::keys_in(&keys::trusted_folder(call.library()), ".pub", call.library());
    all.into_iter().map(|(file, key)| TrustedKey { key: spell_key(&key), file }).collect()
}

/// Trusts an author's key, `given` as text or as a file.
pub fn trust(given: &str, call: &Call) -> Result<TrustedKey> {
    let library = call.library();
    let in_file = || {
        keys::parse_public(&String::from_utf8_lossy(
            &library.disk().read(&Path::new(given).canonical().ok()?, 16 << 10).ok()?,
        ))
    };
    let key =
        keys::parse_public(given).or_else(in_file).filter(|key| ed25519_dalek::VerifyingKey::from_bytes(key).is_ok());
    let key = key.ok_or_else(|| {
        let hint = "Give the line that `rye-lilux trust` prints on the author's machine, or a file that holds it.";
        Error::new(Code::InvalidParameters, "That is neither an Ed25519 public key nor a file with one.", hint)
    })?;
    Ok(TrustedKey { key: spell_key(&key), file: crate::trust::trust_key(&key, call)? })
}
