//! Ed25519 signatures. One means "validated here, and unchanged since". It grants nothing.

pub(crate) mod keys;
mod line;

use std::{
    borrow::Cow,
    collections::HashSet,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use ed25519_dalek::{Signer, VerifyingKey};
use lilux::{Code, Digest, Error, Item, Library, Result, Signature, Table};
use parking_lot::Mutex;

use self::line::{Found, Seal};
use crate::formats::file_types::FileTypes;

/// Signatures that this process has found sound. Search checks ten for each query.
#[derive(Default)]
pub(crate) struct Proofs(Mutex<HashSet<Digest>>);

const MAX_PROOFS: usize = 50_000;

/// The item's text with its signature lines emptied, so that line numbers still hold.
pub(crate) fn blanked<'a>(item: &'a Item, library: &Library) -> Cow<'a, str> {
    let types = FileTypes::of(library);
    let spans = types.get(&item.extension()).map(|file_type| line::spans(item.text(), file_type)).unwrap_or_default();
    let mut text = Cow::from(item.text());
    spans.into_iter().rev().for_each(|(span, _)| text.to_mut().replace_range(span, "\n"));
    text
}

/// The entry file without its signature, and what that said.
fn split(item: &Item, library: &Library) -> (String, Found) {
    let types = FileTypes::of(library);
    types
        .get(&item.extension())
        .map_or_else(|| (item.text().into(), Found::Nothing), |file_type| line::split(item.text(), file_type))
}

pub(crate) fn unsigned_text(item: &Item, library: &Library) -> String {
    split(item, library).0
}

/// The file at `path` without its signature, if it has one.
pub(crate) fn strip(path: &str, bytes: Vec<u8>, library: &Library) -> Vec<u8> {
    let (types, extension) = (FileTypes::of(library), path.rsplit('.').next().unwrap_or_default().to_lowercase());
    match std::str::from_utf8(&bytes).ok().zip(types.get(&extension)) {
        Some((text, file_type)) => line::split(text, file_type).0.into_bytes(),
        None => bytes,
    }
}

/// The digest of all of an item's content, less the signature line.
pub(crate) fn digest(item: &Item, library: &Library) -> String {
    Reading::of(item, library).digest.clone()
}

/// What an item's bytes say, before any key is trusted.
struct Reading {
    digest: String,
    found: Found,
    is_sound: OnceLock<bool>,
}

impl Reading {
    fn of(item: &Item, library: &Library) -> Arc<Self> {
        item.memo(|| {
            let (content, found) = split(item, library);
            Self { digest: digest_of(item, &content), found, is_sound: OnceLock::new() }
        })
    }
}

fn digest_of(item: &Item, content: &str) -> String {
    let entry = [item.extension().into_bytes().into(), Cow::from(content.as_bytes())];
    let helpers = item.helpers().flat_map(|(name, bytes)| [name.as_bytes().into(), bytes]);
    Digest::of(entry.into_iter().chain(helpers)).to_string()
}

fn message(item: &Item, time: &str, digest: &str) -> String {
    [line::PREFIX, time, item.kind(), item.id().as_str(), digest].join("\n")
}

/// The content, signed by a key that is not trusted, that was validated on this machine.
const ACCEPTED: Table<()> = Table::new("accepted_content");

fn acceptance(item: &Item, digest: &str) -> String {
    Digest::of([item.kind(), item.id().as_str(), digest]).to_string()
}

impl Proofs {
    pub(crate) fn status(&self, item: &Item, library: &Library) -> Signature {
        let reading = Reading::of(item, library);
        let seal = match &reading.found {
            Found::Nothing => return Signature::Unsigned,
            Found::Legacy => return Signature::Legacy,
            Found::Broken => return Signature::Modified,
            Found::Sealed(seal) => seal,
        };
        let is_sound = || self.is_sound(seal, &message(item, &seal.time, &seal.digest));
        if reading.digest != seal.digest || !reading.is_sound.get_or_init(is_sound) {
            Signature::Modified
        } else if keys::is_trusted(&seal.key, library)
            || ACCEPTED.has(&acceptance(item, &seal.digest), library.state()).is_ok_and(|is_accepted| is_accepted)
        {
            Signature::Valid
        } else {
            Signature::Untrusted
        }
    }

    fn is_sound(&self, seal: &Seal, message: &str) -> bool {
        let proof = Digest::of([message.as_bytes(), &seal.signature, &seal.key]);
        if self.0.lock().contains(&proof) {
            return true;
        }
        let signature = ed25519_dalek::Signature::from_bytes(&seal.signature);
        let is_sound = VerifyingKey::from_bytes(&seal.key)
            .is_ok_and(|key| key.verify_strict(message.as_bytes(), &signature).is_ok());
        let mut proofs = self.0.lock();
        if proofs.len() == MAX_PROOFS {
            proofs.clear();
        }
        proofs.extend(is_sound.then_some(proof));
        is_sound
    }

    /// The entry file, signed; or `None` if it already bears a sound signature. A teammate's is
    /// kept, so that two people never rewrite each other's lines.
    pub(crate) fn sign(&self, item: &Item, library: &Library) -> Result<Option<String>> {
        let digest = digest(item, library);
        match self.status(item, library) {
            Signature::Valid => return Ok(None),
            Signature::Untrusted => {
                crate::origin::refuse_signing(item, library)?;
                return ACCEPTED.set(&acceptance(item, &digest), &(), library.state()).map(|()| None);
            }
            _ => {}
        }
        seal(item, item.stored(), digest, library).map(Some)
    }
}

/// `text`, which is the item's entry, with a fresh signature in place of any other.
fn seal(item: &Item, text: &str, digest: String, library: &Library) -> Result<String> {
    let types = FileTypes::of(library);
    let file_type = types.get(&item.extension()).ok_or_else(|| {
        let message = format!("No extractor says how a .{} file carries a signature.", item.extension());
        Error::new(Code::InvalidItem, message, r#"Add one; see help {"topic":"runtimes"}."#)
    })?;
    let (key, time) = (keys::signing_key(library)?, humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
    let signature = key.sign(message(item, &time, &digest).as_bytes()).to_bytes();
    let seal = Seal { time, digest, signature, key: key.verifying_key().to_bytes() };
    Ok(line::insert(&line::split(text, file_type).0, &seal, file_type))
}

/// The key whose signature holds for the item as it is, trusted or not.
pub(crate) fn signer(item: &Item, library: &Library) -> Option<keys::PublicKey> {
    let reading = Reading::of(item, library);
    let Found::Sealed(seal) = &reading.found else { return None };
    let is_sound = || Proofs::default().is_sound(seal, &message(item, &seal.time, &seal.digest));
    (reading.digest == seal.digest && *reading.is_sound.get_or_init(is_sound)).then_some(seal.key)
}

/// The item's text as this machine's key signs it.
pub(crate) fn as_own(item: &Item, library: &Library) -> Result<String> {
    match signer(item, library) == Some(keys::signing_key(library)?.verifying_key().to_bytes()) {
        true => Ok(item.text().into()),
        false => seal(item, item.text(), digest(item, library), library),
    }
}
