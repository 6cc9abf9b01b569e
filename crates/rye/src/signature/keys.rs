//! The signing key, and the keys that this machine trusts. None of them comes from a project.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{
    SigningKey, VerifyingKey,
    pkcs8::{
        DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes, PublicKeyBytes,
        spki::der::pem::LineEnding,
    },
};
use lilux::{Code, Error, Library, Overwrite, Result};
use rye_format::signature::{PublicKey, key_id, parse_key, spell_key};

const MAX_KEY_FILE: u64 = 16 << 10;

struct Trusted(Vec<PublicKey>);
struct Existing(Result<Option<SigningKey>>);

fn own_folder(library: &Library) -> PathBuf {
    library.places().state.join("signing-keys")
}

pub(crate) fn trusted_folder(library: &Library) -> PathBuf {
    library.places().user.join("keys/trusted")
}

pub(crate) fn trusted_file(key: &PublicKey, library: &Library) -> PathBuf {
    trusted_folder(library).join(format!("{}.pub", key_id(key)))
}

/// A PEM block, or a line as [`spell_key`] gives it, with any notes around it.
pub(crate) fn parse_public(text: &str) -> Option<PublicKey> {
    let from_pem = || PublicKeyBytes::from_public_key_pem(&pem_block(text)?).ok().map(|key| key.to_bytes());
    let mut words = text.split(|c: char| c.is_whitespace() || c == '\u{feff}');
    from_pem().or_else(|| words.find_map(parse_key))
}

fn pem_block(text: &str) -> Option<String> {
    let lines: Vec<_> =
        text[text.find("-----BEGIN")?..].lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    Some(lines[..=lines.iter().position(|line| line.starts_with("-----END"))?].join("\n"))
}

fn read_text(path: &Path, library: &Library) -> Result<String> {
    Ok(String::from_utf8_lossy(&library.disk().read(path, MAX_KEY_FILE)?).into())
}

/// The keys in a folder's files whose names end in `ending`.
pub(crate) fn keys_in(folder: &Path, ending: &str, library: &Library) -> Vec<(PathBuf, PublicKey)> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|path| path.to_string_lossy().to_lowercase().ends_with(ending));
    files
        .filter_map(|path| Some((parse_public(&read_text(&path, library).ok()?)?, path)))
        .map(|(key, path)| (path, key))
        .collect()
}

pub(crate) fn is_trusted(key: &PublicKey, library: &Library) -> bool {
    // Most keys are under their usual name: this machine's own, or one that this very call may have trusted.
    let holds = |file: PathBuf| {
        library
            .disk()
            .parsed(&file, |bytes| parse_public(&String::from_utf8_lossy(bytes)))
            .is_ok_and(|parsed| *parsed == Some(*key))
    };
    if holds(own_folder(library).join(format!("{}.public.pem", key_id(key)))) || holds(trusted_file(key, library)) {
        return true;
    }
    let trusted = library.memo(|| {
        let all =
            [keys_in(&own_folder(library), ".public.pem", library), keys_in(&trusted_folder(library), ".pub", library)];
        Trusted(all.into_iter().flatten().map(|(_, key)| key).collect())
    });
    trusted.0.contains(key) || matches!(&existing(library).0, Ok(Some(own)) if own.verifying_key().as_bytes() == key)
}

/// This machine's public key, as [`spell_key`] gives it. One is made if need be.
pub(crate) fn own(library: &Library) -> Result<String> {
    Ok(spell_key(signing_key(library)?.verifying_key().as_bytes()))
}

/// The signing key, if there is one anywhere.
pub(crate) fn public_key(library: &Library) -> Result<Option<PublicKey>> {
    Ok(existing(library).0.clone()?.map(|key| key.verifying_key().to_bytes()))
}

fn existing(library: &Library) -> Arc<Existing> {
    /// Asked once, since a locked keyring opens a dialog.
    static IN_KEYRING: OnceLock<Option<String>> = OnceLock::new();
    library.memo(|| {
        let secrets = library.secrets();
        let in_file = |path: &Path| {
            read_text(path, library).and_then(|text| parse_private(&text, &path.to_string_lossy(), library))
        };
        let primary = own_folder(library).join("primary.pem");
        let key = secrets.variable("SIGNING_KEY").map(|text| parse_private(&text, "SIGNING_KEY", library));
        let key = key.or_else(|| Some(in_file(secrets.variable("SIGNING_KEY_FILE")?.as_ref())));
        let key = key.or_else(|| {
            let text = IN_KEYRING.get_or_init(|| secrets.in_keyring("signing-key")).as_ref()?;
            Some(parse_private(text, "the keyring's signing-key", library))
        });
        Existing(key.or_else(|| primary.exists().then(|| in_file(&primary))).transpose())
    })
}

/// PKCS #8 PEM, or the base64 of that.
fn parse_private(text: &str, source: &str, library: &Library) -> Result<SigningKey> {
    let decoded = || String::from_utf8(BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()?).ok();
    let pem = pem_block(text).or_else(|| pem_block(&decoded()?)).unwrap_or_default();
    library.secrets().conceal("SIGNING_KEY", &pem);
    SigningKey::from_pkcs8_pem(&pem).map_err(|_| {
        let hint = "A person must mend or remove it. `openssl genpkey -algorithm ed25519` makes such a key.";
        Error::new(Code::Failed, format!("{source} is not an Ed25519 private key in PEM."), hint)
    })
}

/// The signing key. With none anywhere, one is made in the state folder.
pub(crate) fn signing_key(library: &Library) -> Result<SigningKey> {
    if let Some(key) = existing(library).0.clone()? {
        return Ok(key);
    }
    let (folder, failed) =
        (own_folder(library), || Error::new(Code::Failed, "A signing key could not be made.", "Try again."));
    let primary = folder.join("primary.pem");
    if !primary.exists() {
        let mut secret_key = [0; 32];
        getrandom::fill(&mut secret_key).map_err(|_| failed())?;
        let public: VerifyingKey = SigningKey::from_bytes(&secret_key).verifying_key();
        // The PEM leaves the public key out, since OpenSSL and others cannot read one that has it.
        let private_pem =
            KeypairBytes { secret_key, public_key: None }.to_pkcs8_pem(LineEnding::LF).map_err(|_| failed())?;
        let public_pem = public.to_public_key_pem(LineEnding::LF).map_err(|_| failed())?;
        let id = key_id(public.as_bytes());
        library.disk().write(&folder.join(format!("{id}.private.pem")), private_pem.as_bytes(), Overwrite::No)?;
        library.disk().write(&folder.join(format!("{id}.public.pem")), public_pem.as_bytes(), Overwrite::No)?;
        // If another server got there first, its key is the primary.
        library
            .disk()
            .write(&primary, private_pem.as_bytes(), Overwrite::No)
            .or_else(|error| primary.exists().then_some(()).ok_or(error))?;
    }
    parse_private(&read_text(&primary, library)?, &primary.to_string_lossy(), library)
}
