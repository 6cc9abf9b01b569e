//! Where a pulled item came from: its name in a registry, and the lockfile that pins it.

use std::collections::BTreeMap;

use lilux::{Code, Error, Item, ItemId, Library, Result, Space, request::Execute};
use rye_format::release::{EXTENSION, Name, TYPES};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::lockfile;

pub(crate) const TOOL: &str = "core/registry";

const FOLDER: &str = "lockfiles/registry";

/// A digest for each file, of its text without signature, BOM or CRLF.
pub(crate) type Prints = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lock {
    pub(crate) lockfile_version: u64,
    pub(crate) registry: String,
    #[serde(flatten)]
    pub(crate) name: Name,
    pub(crate) version: String,
    pub(crate) digest: String,
    pub(crate) key: String,
    pub(crate) files: Prints,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) requires: Vec<rye_format::requirements::Requirement>,
}

/// Relative to a space.
pub(crate) fn lock_path(kind: &str, id: &str) -> String {
    format!("{FOLDER}/{kind}/{id}.json")
}

impl Lock {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        format!("{:#}\n", json!(self)).into()
    }

    pub(crate) fn read(kind: &str, id: &str, space: Space, library: &Library) -> Result<Option<Self>> {
        let Some(path) = library.root(space).map(|root| root.join(lock_path(kind, id))) else { return Ok(None) };
        let remedy = || String::from("Restore the file. Deleting it makes the item your own.");
        match lockfile::read::<Self>(&path, 16 << 20, remedy, library)? {
            Some(lock) if (&*lock.name.kind, &*lock.name.id) != (kind, id) => {
                Err(Error::new(Code::InvalidItem, format!("{} is another item's.", path.display()), remedy()))
            }
            lock => Ok(lock),
        }
    }

    /// The type and id of each in a space.
    pub(crate) fn all(space: Space, library: &Library) -> Vec<(&'static str, String)> {
        let of_kind = |kind: &'static str| {
            let folder = library.root(space).unwrap_or_default().join(FOLDER).join(kind);
            let walk = ignore::WalkBuilder::new(&folder).standard_filters(false).sort_by_file_name(Ord::cmp).build();
            walk.flatten().filter_map(move |entry| {
                let path = entry.path().strip_prefix(&folder).ok()?.to_str()?.replace('\\', "/");
                Some((kind, ItemId::new(path.strip_suffix(".json")?).ok()?.to_string()))
            })
        };
        TYPES.into_iter().flat_map(of_kind).collect()
    }
}

/// For an item that bears an unknown key's sound signature: if it was pulled, signing must not accept it.
pub(crate) fn refuse_signing(item: &Item, library: &Library) -> Result<()> {
    let places = [Some((item.kind(), item.id().as_str())), item.id().folder().map(|name| (EXTENSION, name))];
    for (kind, id) in places.into_iter().flatten() {
        if let Some(Lock { name, .. }) = Lock::read(kind, id, item.space(), library)? {
            let message = format!("`{}` was pulled from `{name}`, whose author is not trusted here.", item.id());
            let sync = Execute::bundled(TOOL, json!({"action": "sync", "destination": item.space()}));
            let hint = format!("This asks the person about the author: {}", library.spell_call(sync));
            return Err(Error::new(Code::Untrusted, message, hint));
        }
    }
    Ok(())
}

pub(crate) fn of_extension(extension: &str, space: Space, library: &Library) -> Option<String> {
    let Lock { name, version, registry, .. } = Lock::read(EXTENSION, extension, space, library).ok()??;
    Some(format!("{name} {version} at {registry}"))
}
