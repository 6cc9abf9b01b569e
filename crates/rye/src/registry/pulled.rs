//! The lockfile of a pulled item, and how the item on disk stands to it.

use std::{collections::BTreeMap, path::PathBuf};

use lilux::{Code, Digest, Error, Item, ItemId, Library, Overwrite, Result, Space};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    EXTENSION, KINDS, TOOL,
    release::{Name, Release},
};
use crate::{
    extension::{Files, Installed},
    formats::lockfile,
    signature,
};

const FOLDER: &str = "lockfiles/registry";

/// A digest for each file, of its text without signature, BOM or CRLF.
pub(super) type Prints = BTreeMap<String, String>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Lock {
    lockfile_version: u64,
    pub(super) registry: String,
    #[serde(flatten)]
    pub(super) name: Name,
    pub(super) version: String,
    pub(super) digest: String,
    pub(super) key: String,
    pub(super) files: Prints,
}

/// Relative to a space.
pub(crate) fn lock_path(kind: &str, id: &str) -> String {
    format!("{FOLDER}/{kind}/{id}.json")
}

impl Lock {
    pub(super) fn new(registry: &str, release: &Release, files: Prints) -> Self {
        let Release { name, version, digest, key, .. } = release.clone();
        Self { lockfile_version: lockfile::VERSION, registry: registry.into(), name, version, digest, key, files }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        format!("{:#}\n", json!(self)).into()
    }

    pub(super) fn read(kind: &str, id: &str, space: Space, library: &Library) -> Result<Option<Self>> {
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
    pub(super) fn all(space: Space, library: &Library) -> Vec<(&'static str, String)> {
        let of_kind = |kind: &'static str| {
            let folder = library.root(space).unwrap_or_default().join(FOLDER).join(kind);
            let walk = ignore::WalkBuilder::new(&folder).standard_filters(false).sort_by_file_name(Ord::cmp).build();
            walk.flatten().filter_map(move |entry| {
                let path = entry.path().strip_prefix(&folder).ok()?.to_str()?.replace('\\', "/");
                Some((kind, ItemId::new(path.strip_suffix(".json")?).ok()?.to_string()))
            })
        };
        KINDS.into_iter().flat_map(of_kind).collect()
    }
}

pub(super) fn prints(files: &Files, library: &Library) -> Prints {
    let print = |(path, bytes): (&String, &Vec<u8>)| {
        let bytes = match String::from_utf8(signature::strip(path, bytes.clone(), library)) {
            Ok(text) => text.trim_start_matches('\u{feff}').replace("\r\n", "\n").into_bytes(),
            Err(binary) => binary.into_bytes(),
        };
        (path.clone(), Digest::of([bytes]).to_string()[..32].into())
    };
    files.iter().map(print).collect()
}

/// An item's files by their paths from the folder that it lies in, with `text` as its entry.
pub(super) fn files_of(item: &Item, text: &str) -> Files {
    let folder = if item.is_folder() { format!("{}/", item.id().name()) } else { String::new() };
    let entry = item.path().file_name().unwrap_or_default().to_string_lossy();
    let all = item.helpers().chain([(&*entry, text.as_bytes().into())]);
    all.map(|(name, bytes)| (format!("{folder}{name}"), bytes.into_owned())).collect()
}

/// What a space has under a name now.
#[derive(Default)]
pub(super) struct Local {
    pub(super) files: Files,
    /// A single item's file or folder.
    pub(super) path: Option<PathBuf>,
}

/// The file, or the folder, that an item is.
pub(super) fn extent(item: &Item) -> PathBuf {
    item.path().parent().filter(|_| item.is_folder()).unwrap_or(item.path()).into()
}

impl Local {
    pub(super) fn of(name: &Name, space: Space, library: &Library) -> Result<Self> {
        if name.kind == EXTENSION {
            let files = Installed::at(&name.id, space, library)?.map(|own| own.own_files(library)).transpose()?;
            return Ok(Self { files: files.unwrap_or_default(), path: None });
        }
        let item = match library.find(Some(&name.kind), &name.id, Some(space)) {
            Ok(item) if item.id().as_str() == name.id => item,
            // It is there, and cannot be read.
            Err(error) if library.list(&name.kind, space)?.iter().any(|own| own.id.as_str() == name.id) => {
                return Err(error);
            }
            _ => return Ok(Self::default()),
        };
        Ok(Self { files: files_of(&item, item.text()), path: Some(extent(&item)) })
    }

    /// Whether replacing it would lose anything. A teammate may have moved the lockfile on, so any
    /// version that was pulled on this machine counts as unedited.
    pub(super) fn is_edited(&self, name: &Name, lock: Option<&Lock>, library: &Library) -> bool {
        let own = prints(&self.files, library);
        let is_within = |lock: &Lock| own.iter().all(|(path, print)| lock.files.get(path) == Some(print));
        !own.is_empty() && lock.is_none_or(|lock| !is_within(lock) && !mark(name, &own, library).exists())
    }
}

fn mark(name: &Name, prints: &Prints, library: &Library) -> PathBuf {
    library.places().state.join("pulled-v1").join(Digest::of([json!([name, prints]).to_string()]).to_string())
}

pub(super) fn remember(lock: &Lock, library: &Library) -> Result<()> {
    library.write(&mark(&lock.name, &lock.files, library), b"", Overwrite::Yes)
}

/// For an item that bears an unknown key's sound signature: if it was pulled, signing must not accept it.
pub(crate) fn refuse_signing(item: &Item, library: &Library) -> Result<()> {
    let places = [Some((item.kind(), item.id().as_str())), item.id().folder().map(|name| (EXTENSION, name))];
    for (kind, id) in places.into_iter().flatten() {
        if let Some(Lock { name, .. }) = Lock::read(kind, id, item.space(), library)? {
            let message = format!("`{}` was pulled from `{name}`, whose author is not trusted here.", item.id());
            let sync = json!({"item_id": TOOL, "parameters": {"action": "sync", "destination": item.space()}});
            let hint = format!("This asks the person about the author: {}", library.spell_call("execute", sync));
            return Err(Error::new(Code::Untrusted, message, hint));
        }
    }
    Ok(())
}

pub(crate) fn origin(extension: &str, space: Space, library: &Library) -> Option<String> {
    let Lock { name, version, registry, .. } = Lock::read(EXTENSION, extension, space, library).ok()??;
    Some(format!("{name} {version} at {registry}"))
}
