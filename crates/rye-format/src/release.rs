//! A release: an archive of signed items, and its author's signature over what and whose it is.
//!
//! An item's own signature covers neither its owner nor its version, nor an extension's other
//! files. Without this one a registry could pass an old version off as a new.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use ed25519_dalek::{Signer, SigningKey};
use lilux_core::{Code, Error, Item, ItemId, Layout, Link, Listed, Needs, Result, Space, item::is_litter};
use semver::Version;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use crate::name::{EXTENSION, Name, TYPES};
use crate::{
    FileTypes, Manifest,
    archive::{Files, check_files, unpack},
    check_name, directive, kinds, knowledge, requests,
    requirements::{self, Requirement},
    signature::{self, PublicKey},
    tool,
};

const STATEMENT: &str = "rye-release:v1";
/// The largest archive.
pub const MAX_ARCHIVE: usize = 16 << 20;

/// A semantic version as people write one: `v2` is 2.0.0.
pub fn version(text: &str) -> Result<Version> {
    let text = text.trim().trim_start_matches(['v', 'V']);
    let parsed = ["", ".0", ".0.0"].iter().find_map(|end| Version::parse(&format!("{text}{end}")).ok());
    parsed.filter(|version| version.build.is_empty()).ok_or_else(|| {
        let message = format!("{:?} is not a version.", text.chars().take(60).collect::<String>());
        Error::new(Code::InvalidParameters, message, "Give a `version` such as 1.2.0 or 2.0.0-beta.1.")
    })
}

/// One version of an item or an extension, as its author signed it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Release {
    /// What and whose it is.
    #[serde(flatten)]
    pub name: Name,
    /// A semantic version.
    pub version: String,
    /// The SHA-256 of the archive.
    pub digest: String,
    /// The author's public key, in base64.
    pub key: String,
    /// In base64, over all of the above but the key.
    pub signature: String,
}

/// What a sound release holds.
pub struct Contents {
    /// Its files, by path.
    pub files: Files,
    /// What it is for.
    pub description: String,
    /// Its items, each with what it asks for wherever it runs.
    pub items: Vec<(Link, Needs)>,
    /// The releases that it was published with.
    pub requires: Vec<Requirement>,
    /// The type and id of each other item that its own name.
    pub references: BTreeSet<(&'static str, String)>,
}

impl Release {
    /// The release of `archive` under this name and version.
    pub fn sign(name: Name, version: &Version, archive: &[u8], key: &SigningKey) -> Self {
        let (digest, public) =
            (hex::encode(Sha256::digest(archive)), signature::spell_key(key.verifying_key().as_bytes()));
        let release = Self { name, version: version.to_string(), digest, key: public, signature: String::new() };
        Self { signature: BASE64_STANDARD.encode(key.sign(release.statement().as_bytes()).to_bytes()), ..release }
    }

    fn statement(&self) -> String {
        let Self { name: Name { owner, kind, id }, version, digest, .. } = self;
        [STATEMENT, owner, kind, id, version, digest].join("\n")
    }

    /// The signer, if the signature holds for these fields and this archive.
    fn signer(&self, archive: &[u8]) -> Option<PublicKey> {
        let (key, signed) =
            (signature::parse_key(&self.key)?, BASE64_STANDARD.decode(&self.signature).ok()?.try_into().ok()?);
        (signature::verify(&key, &self.statement(), &signed) && hex::encode(Sha256::digest(archive)) == self.digest)
            .then_some(key)
    }

    fn refusal(&self, code: Code, why: &str) -> Error {
        let hint = "Do not use it. Tell its author and the registry's operator.";
        Error::new(code, format!("`{}` {} {why}.", self.name, self.version), hint)
    }

    /// Checks the signatures, the paths, and that each item can be read. Whether the key is to be trusted,
    /// and whether an item's executor takes its configuration, is for the machine that installs it to say.
    pub fn open(&self, archive: &[u8], types: &FileTypes) -> Result<Contents> {
        let key = self.signer(archive).ok_or_else(|| self.refusal(Code::Modified, "is not what its author signed"))?;
        let files = unpack(archive).map_err(|_| self.refusal(Code::InvalidItem, "is not a tar file of plain files"))?;
        check_files(&files)?;
        let (manifest, items) = self.items(&files, types)?;
        let read = |item: &Item| {
            let label = (item.kind(), item.id().as_str());
            if signature::signer(item, types) != Ok(key) {
                return Err(
                    self.refusal(Code::Modified, &format!("holds `{}`, which its author has not signed", item.id()))
                );
            } else if kinds::protected().any(|taken| taken == label) {
                let message = format!("The {} `{}` is bundled and protected.", item.kind(), item.id());
                return Err(Error::new(Code::Protected, message, "Give yours another id."));
            }
            read(item, &items, types)
        };
        let links = items.iter().map(read).collect::<Result<Vec<_>>>()?;
        let with_needs = |link: &Link| {
            let needs =
                requests::of(link, &links, types).map_err(|problem| Error::invalid(link.item.path(), &[problem]))?;
            Ok((link.clone(), needs))
        };
        let description =
            manifest.map_or_else(|| links[0].definition.description.clone(), |manifest| manifest.description);
        let items = links.iter().map(with_needs).collect::<Result<Vec<_>>>()?;
        Ok(Contents {
            references: requirements::of_items(&items),
            requires: requirements::read(archive)?,
            items,
            files,
            description,
        })
    }

    /// An extension's manifest and items, or else the one item.
    fn items(&self, files: &Files, types: &FileTypes) -> Result<(Option<Manifest>, Vec<Item>)> {
        let compose = |kind, folder: &str, id: &str, files| {
            let id = ItemId::new(id)?;
            let path = std::path::Path::new(folder).join(id.as_str()).with_file_name("");
            Listed { kind, id, space: Space::User, path, is_folder: false }.compose(files, &kinds::layout(kind, types))
        };
        if let Some((kind, folder)) = kinds::KINDS.into_iter().find(|(kind, _)| *kind == self.name.kind) {
            return Ok((None, vec![compose(kind, folder, &self.name.id, files.clone())?]));
        } else if self.name.kind != EXTENSION {
            return Err(self.refusal(Code::InvalidItem, "is of no known type"));
        }
        let manifest = Manifest::of_files(files)?;
        check_name(&manifest.name, [])?;
        if manifest.name != self.name.id {
            return Err(self.refusal(Code::InvalidItem, "has another name"));
        }
        let mut items = Vec::new();
        for (kind, folder) in kinds::KINDS {
            for (id, files) in by_item(files, folder, &manifest.name, &kinds::layout(kind, types)) {
                items.push(compose(kind, folder, &id, files)?);
            }
        }
        Ok((Some(manifest), items))
    }
}

/// The files below an extension's `folder` by the id of their item, each by its path from the folder that the item lies in.
fn by_item(files: &Files, folder: &str, extension: &str, layout: &Layout) -> BTreeMap<String, Files> {
    let below = |(path, bytes): (&String, _)| {
        Some((format!("{extension}/{}", path.strip_prefix(folder)?.strip_prefix('/')?), bytes))
    };
    let files: Vec<_> = files.iter().filter_map(below).filter(|(path, _)| !path.split('/').any(is_litter)).collect();
    let entries = files.iter().filter_map(|(path, _)| path.rsplit_once('/')).filter(|(_, name)| layout.is_entry(name));
    let (folders, mut items) =
        (std::collections::HashSet::<_>::from_iter(entries.map(|(folder, _)| folder)), BTreeMap::<_, Files>::new());
    for (path, bytes) in &files {
        let outermost = path.match_indices('/').map(|(at, _)| &path[..at]).find(|above| folders.contains(above));
        if let Some(id) = outermost.or_else(|| layout.stem(path)).filter(|id| !id.contains("/.")) {
            let name = &path[id.rfind('/').map_or(0, |at| at + 1)..];
            items.entry(id.to_owned()).or_default().insert(name.into(), Vec::clone(bytes));
        }
    }
    items
}

/// A directive's parent is looked for among `all`.
fn read(item: &Item, all: &[Item], types: &FileTypes) -> Result<Link> {
    let find =
        |id: &str, _: &Item| all.iter().find(|other| (other.kind(), other.id().as_str()) == ("directive", id)).cloned();
    let definition = match item.kind() {
        "tool" => tool::define(item, types),
        "directive" => directive::define(item, types, find),
        _ => knowledge::define(item, types),
    };
    let definition = definition.map_err(|problem| Error::invalid(item.path(), &[problem]))?;
    let problems = Vec::from_iter(definition.missing_description().into_iter().chain(definition.problems.clone()));
    if problems.is_empty() {
        Ok(Link { item: item.clone(), definition })
    } else {
        Err(Error::invalid(item.path(), &problems))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use serde_json::json;

    use super::*;

    proptest! {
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
