//! An item's signature as this machine judges it: by the types of file that it knows, and the keys that it trusts.

pub(crate) mod keys;

use lilux::{Digest, Item, Library, Result, Signature, Table};
use rye_format::signature::{self, signer};

use crate::file_types;

/// The content, signed by a key that is not trusted, that was validated on this machine.
const ACCEPTED: Table<()> = Table::new("accepted_content");

pub(crate) fn unsigned_text(item: &Item, library: &Library) -> String {
    signature::unsigned_text(item, &file_types::of(library))
}

/// The file at `path` without its signature, if it has one.
pub(crate) fn strip(path: &str, bytes: Vec<u8>, library: &Library) -> Vec<u8> {
    signature::strip(path, bytes, &file_types::of(library))
}

/// The digest of all of an item's content, less the signature line.
pub(crate) fn digest(item: &Item, library: &Library) -> String {
    signature::digest(item, &file_types::of(library))
}

fn acceptance(item: &Item, library: &Library) -> String {
    Digest::of([item.kind(), item.id().as_str(), &digest(item, library)]).to_string()
}

pub(crate) fn status(item: &Item, library: &Library) -> Signature {
    let is_accepted = || ACCEPTED.has(&acceptance(item, library), library.state()).is_ok_and(|is_accepted| is_accepted);
    match signer(item, &file_types::of(library)) {
        Ok(key) if keys::is_trusted(&key, library) || is_accepted() => Signature::Valid,
        Ok(_) => Signature::Untrusted,
        Err(fault) => fault,
    }
}

/// The entry file, signed; or `None` if it already bears a sound signature. A teammate's is
/// kept, so that two people never rewrite each other's lines.
pub(crate) fn sign(item: &Item, library: &Library) -> Result<Option<String>> {
    match status(item, library) {
        Signature::Valid => Ok(None),
        Signature::Untrusted => {
            crate::origin::refuse_signing(item, library)?;
            ACCEPTED.set(&acceptance(item, library), &(), library.state()).map(|()| None)
        }
        _ => signature::sign(item, item.stored(), &keys::signing_key(library)?, &file_types::of(library)).map(Some),
    }
}

/// The item's text as this machine's key signs it.
pub(crate) fn as_own(item: &Item, library: &Library) -> Result<String> {
    let (key, types) = (keys::signing_key(library)?, file_types::of(library));
    match signer(item, &types) == Ok(key.verifying_key().to_bytes()) {
        true => Ok(item.text().into()),
        false => signature::sign(item, item.text(), &key, &types),
    }
}
