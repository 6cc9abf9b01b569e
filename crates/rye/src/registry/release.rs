//! A release: an archive of signed items, and its author's signature over what and whose it is.
//!
//! An item's own signature covers neither its owner nor its version, nor an extension's other
//! files. Without this one a registry could pass an old version off as a new.

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use lilux::{Call, Code, Error, Item, ItemId, Library, Result, Space};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{EXTENSION, KINDS, Name};
use crate::{
    archive::{Files, check_files, unpack},
    bundle::Bundle,
    signature::{self, keys},
};

const STATEMENT: &str = "rye-release:v1";
pub(super) const MAX_ARCHIVE: usize = 16 << 20;

/// A semantic version as people write one: `v2` is 2.0.0.
pub(super) fn version(text: &str) -> Result<Version> {
    let text = text.trim().trim_start_matches(['v', 'V']);
    let parsed = ["", ".0", ".0.0"].iter().find_map(|end| Version::parse(&format!("{text}{end}")).ok());
    parsed.filter(|version| version.build.is_empty()).ok_or_else(|| {
        let message = format!("{:?} is not a version.", text.chars().take(60).collect::<String>());
        Error::new(Code::InvalidParameters, message, "Give a `version` such as 1.2.0 or 2.0.0-beta.1.")
    })
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Release {
    #[serde(flatten)]
    pub(super) name: Name,
    pub(super) version: String,
    /// The SHA-256 of the archive.
    pub(super) digest: String,
    pub(super) key: String,
    signature: String,
}

/// What a sound release holds.
pub(super) struct Contents {
    pub(super) files: Files,
    pub(super) items: Vec<Item>,
    pub(super) bundle: Option<Bundle>,
    /// As [`inspect`] gives it, less the files.
    pub(super) summary: Value,
}

impl Release {
    pub(super) fn sign(name: Name, version: &Version, archive: &[u8], key: &SigningKey) -> Self {
        let (digest, public) = (hex::encode(Sha256::digest(archive)), keys::spell(key.verifying_key().as_bytes()));
        let own = Self { name, version: version.to_string(), digest, key: public, signature: String::new() };
        Self { signature: BASE64_STANDARD.encode(key.sign(own.statement().as_bytes()).to_bytes()), ..own }
    }

    fn statement(&self) -> String {
        let Self { name: Name { owner, kind, id }, version, digest, .. } = self;
        [STATEMENT, owner, kind, id, version, digest].join("\n")
    }

    /// The signer, if the signature holds for these fields and this archive.
    fn signer(&self, archive: &[u8]) -> Option<keys::PublicKey> {
        let key = BASE64_STANDARD.decode(&self.key).ok()?.try_into().ok()?;
        let signature = ed25519_dalek::Signature::from_slice(&BASE64_STANDARD.decode(&self.signature).ok()?).ok()?;
        VerifyingKey::from_bytes(&key).ok()?.verify_strict(self.statement().as_bytes(), &signature).ok()?;
        (hex::encode(Sha256::digest(archive)) == self.digest).then_some(key)
    }

    /// Checks all but whether the key is to be trusted. Items are placed as they would be in `space`.
    pub(super) fn open(&self, archive: &[u8], space: Space, call: &Call) -> Result<Contents> {
        let (library, Name { kind, id, .. }) = (call.library(), &self.name);
        let refused = |code, why: &str| {
            let hint = "Do not use it. Tell its author and the registry's operator.";
            Error::new(code, format!("`{}` {} {why}.", self.name, self.version), hint)
        };
        let key = self.signer(archive).ok_or_else(|| refused(Code::Modified, "is not what its author signed"))?;
        let files = unpack(archive).map_err(|_| refused(Code::InvalidItem, "is not a tar file of plain files"))?;
        check_files(&files)?;
        if !KINDS.contains(&kind.as_str()) {
            return Err(refused(Code::InvalidItem, "is of no known type"));
        }
        let bundle = (kind == EXTENSION).then(|| Bundle::new(files.clone(), library)).transpose()?;
        let (items, call) = match &bundle {
            None => (vec![call.compose(kind, &ItemId::new(id)?, space, files.clone())?], call.clone()),
            Some(bundle) if bundle.manifest().name != *id => {
                return Err(refused(Code::InvalidItem, "has another name"));
            }
            Some(bundle) => {
                let preview = call.preview(bundle.draft(space, library))?;
                (items_below(id, space, preview.library())?, preview)
            }
        };
        let describe = |item: &Item| match signature::signer(item, call.library()) == Some(key) {
            true => describe(item, &call),
            false => Err(refused(Code::Modified, &format!("holds `{}`, which its author has not signed", item.id()))),
        };
        let listed = items.iter().map(describe).collect::<Result<Vec<_>>>()?;
        let description = match &bundle {
            Some(bundle) => bundle.manifest().description.as_str().into(),
            None => listed[0]["description"].clone(),
        };
        Ok(Contents { files, items, bundle, summary: json!({"description": description, "items": listed}) })
    }
}

/// The items whose ids start with `folder`.
pub(super) fn items_below(folder: &str, space: Space, library: &Library) -> Result<Vec<Item>> {
    let lists = library.kinds().map(|kind| library.list(kind.name(), space)).collect::<Result<Vec<_>>>()?;
    let is_own = |listed: &&lilux::Listed| listed.id.folder() == Some(folder);
    lists.iter().flatten().filter(is_own).map(|listed| library.open(listed)).collect()
}

/// An item whose executor or parent is not here is validated as far as it can be alone.
fn describe(item: &Item, call: &Call) -> Result<Value> {
    let own = call.library().define(item)?;
    let is_alone = own.executor.as_ref().is_some_and(|executor| !call.library().has(item.kind(), executor));
    let chain = (!is_alone || !own.problems.is_empty() || own.description.trim().is_empty())
        .then(|| call.validate(item))
        .transpose()?;
    let (permissions, more) = match chain.map(|chain| chain.requests(call.library())).transpose()? {
        Some(requests) => (requests.permissions, requests.extras),
        None => (
            own.permissions,
            vec![format!(
                "do all that {:?} asks for, which is not published with it",
                own.executor.unwrap_or_default()
            )],
        ),
    };
    Ok(json!({
        "type": item.kind(),
        "id": item.id(),
        "description": own.description,
        "keywords": own.keywords,
        "permissions": permissions,
        "abilities": more,
    }))
}

/// Checks a release as a client will, for a registry's server.
///
/// `release` has `owner`, `type`, `id`, `version`, `digest`, `key` and `signature`. The result has
/// `description`; `items`, each with `type`, `id`, `description`, `keywords`, `permissions`
/// and `abilities` (what else an approval will ask for); and `files`, with each one's text by its path, or null if it is not text.
pub fn inspect(release: &Value, archive: &[u8], call: &Call) -> Result<Value> {
    let release = Release::deserialize(release)
        .map_err(|error| Error::new(Code::InvalidParameters, format!("The release is wrong: {error}."), "Mend it."))?;
    let Contents { files, mut summary, .. } = release.open(archive, Space::User, call)?;
    summary["files"] = files.into_iter().map(|(path, bytes)| (path, String::from_utf8(bytes).ok())).collect();
    Ok(summary)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_change_to_any_field_voids_the_signature(field in "(owner|type|id|version|digest|key|signature)", more in "[a-z/.0-9]{1,3}") {
            let (name, key) = (Name::new("a", "tool", "b/c").unwrap(), SigningKey::from_bytes(&[1; 32]));
            let mut fields = json!(Release::sign(name, &version("v1").unwrap(), b"x", &key));
            prop_assert!(Release::deserialize(&fields).unwrap().signer(b"x").is_some());
            prop_assert!(Release::deserialize(&fields).unwrap().signer(more.repeat(2).as_bytes()).is_none());
            fields[&field] = (fields[&field].as_str().unwrap().to_owned() + &more).into();
            prop_assert!(Release::deserialize(&fields).unwrap().signer(b"x").is_none());
        }
    }
}
