//! Ed25519 signatures. One means "validated here, and unchanged since". It grants nothing.

mod line;

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::SystemTime,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use lilux_core::{Code, Digest, Error, Item, Result, Signature};

use self::line::{Found, Seal};
use crate::FileTypes;

/// An Ed25519 public key.
pub type PublicKey = [u8; 32];

/// The signatures that this process has found sound. Search checks ten for each query.
static PROOFS: Mutex<BTreeSet<[u8; 32]>> = Mutex::new(BTreeSet::new());
const MAX_PROOFS: usize = 50_000;

/// The short name of a key.
pub fn key_id(key: &PublicKey) -> String {
    Digest::of([key]).to_string()[..16].into()
}

/// A key as it stands at the end of a signature line.
pub fn spell_key(key: &PublicKey) -> String {
    BASE64_STANDARD.encode(key)
}

/// The reverse of [`spell_key`].
pub fn parse_key(text: &str) -> Option<PublicKey> {
    BASE64_STANDARD.decode(text).ok()?.try_into().ok()
}

pub(crate) fn verify(key: &PublicKey, message: &str, signature: &[u8; 64]) -> bool {
    let signature = ed25519_dalek::Signature::from_bytes(signature);
    VerifyingKey::from_bytes(key).is_ok_and(|key| key.verify_strict(message.as_bytes(), &signature).is_ok())
}

/// The item's text with its signature lines emptied, so that line numbers still hold.
pub(crate) fn blanked<'a>(item: &'a Item, types: &FileTypes) -> Cow<'a, str> {
    let spans = types.get(&item.extension()).map(|file_type| line::spans(item.text(), file_type)).unwrap_or_default();
    let mut text = Cow::from(item.text());
    spans.into_iter().rev().for_each(|(span, _)| text.to_mut().replace_range(span, "\n"));
    text
}

/// The entry file without its signature, and what that said.
fn split(item: &Item, types: &FileTypes) -> (String, Found) {
    let file_type = types.get(&item.extension());
    file_type.map_or_else(|| (item.text().into(), Found::Nothing), |file_type| line::split(item.text(), file_type))
}

/// The entry file without its signature.
pub fn unsigned_text(item: &Item, types: &FileTypes) -> String {
    split(item, types).0
}

/// The file at `path` without its signature, if it has one.
pub fn strip(path: &str, bytes: Vec<u8>, types: &FileTypes) -> Vec<u8> {
    let extension = path.rsplit('.').next().unwrap_or_default().to_lowercase();
    match std::str::from_utf8(&bytes).ok().zip(types.get(&extension)) {
        Some((text, file_type)) => line::split(text, file_type).0.into_bytes(),
        None => bytes,
    }
}

/// What an item's bytes say, before any key is trusted.
struct Reading {
    digest: String,
    found: Found,
    is_sound: OnceLock<bool>,
}

impl Reading {
    fn of(item: &Item, types: &FileTypes) -> Arc<Self> {
        item.memo(|| {
            let (content, found) = split(item, types);
            let entry = [item.extension().into_bytes().into(), Cow::from(content.as_bytes())];
            let helpers = item.helpers().flat_map(|(name, bytes)| [name.as_bytes().into(), bytes]);
            Self { digest: Digest::of(entry.into_iter().chain(helpers)).to_string(), found, is_sound: OnceLock::new() }
        })
    }
}

/// The digest of all of an item's content, less the signature line.
pub fn digest(item: &Item, types: &FileTypes) -> String {
    Reading::of(item, types).digest.clone()
}

fn message(item: &Item, time: &str, digest: &str) -> String {
    [line::PREFIX, time, item.kind(), item.id().as_str(), digest].join("\n")
}

fn is_sound(seal: &Seal, item: &Item) -> bool {
    let (message, proofs) =
        (message(item, &seal.time, &seal.digest), || PROOFS.lock().unwrap_or_else(PoisonError::into_inner));
    let Digest(proof) = Digest::of([message.as_bytes(), &seal.signature, &seal.key]);
    if proofs().contains(&proof) {
        return true;
    }
    let (is_sound, mut proofs) = (verify(&seal.key, &message, &seal.signature), proofs());
    if proofs.len() == MAX_PROOFS {
        proofs.clear();
    }
    proofs.extend(is_sound.then_some(proof));
    is_sound
}

/// The key whose signature holds for the item as it is, trusted or not. The error says why there is none.
pub fn signer(item: &Item, types: &FileTypes) -> Result<PublicKey, Signature> {
    let reading = Reading::of(item, types);
    match &reading.found {
        Found::Nothing => Err(Signature::Unsigned),
        Found::Legacy => Err(Signature::Legacy),
        Found::Sealed(seal)
            if reading.digest == seal.digest && *reading.is_sound.get_or_init(|| is_sound(seal, item)) =>
        {
            Ok(seal.key)
        }
        Found::Sealed(_) | Found::Broken => Err(Signature::Modified),
    }
}

/// `text`, which is the item's entry, with a fresh signature in place of any other.
pub fn sign(item: &Item, text: &str, key: &SigningKey, types: &FileTypes) -> Result<String> {
    let file_type = types.get(&item.extension()).ok_or_else(|| {
        let message = format!("No extractor says how a .{} file carries a signature.", item.extension());
        Error::new(Code::InvalidItem, message, r#"Add one; see help {"topic":"runtimes"}."#)
    })?;
    let (digest, time) = (digest(item, types), humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
    let signature = key.sign(message(item, &time, &digest).as_bytes()).to_bytes();
    let seal = Seal { time, digest, signature, key: key.verifying_key().to_bytes() };
    Ok(line::insert(&line::split(text, file_type).0, &seal, file_type))
}
