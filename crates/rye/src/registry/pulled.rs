//! How a pulled item on disk stands to its lockfile.

use std::path::PathBuf;

use lilux::{Digest, Library, Result, Space, Table};
use rye_format::{
    archive::{Files, files_of},
    release::{EXTENSION, Name, Release},
    requirements::Requirement,
};
use serde_json::json;

use crate::{
    bundle::Installed,
    lockfile,
    origin::{Lock, Prints},
    signature,
};

/// A digest of each name and content that was pulled on this machine.
const PULLED: Table<()> = Table::new("pulled_content");

impl Lock {
    pub(super) fn new(registry: &str, release: &Release, files: Prints, requires: Vec<Requirement>) -> Self {
        let Release { name, version, digest, key, .. } = release.clone();
        Self {
            lockfile_version: lockfile::VERSION,
            registry: registry.into(),
            name,
            version,
            digest,
            key,
            files,
            requires,
        }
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

/// What a space has under a name now.
#[derive(Default)]
pub(super) struct Local {
    pub(super) files: Files,
    /// A single item's file or folder.
    pub(super) path: Option<PathBuf>,
}

impl Local {
    pub(super) fn of(name: &Name, space: Space, library: &Library) -> Result<Self> {
        if name.kind == EXTENSION {
            let files =
                Installed::at(&name.id, space, library)?.map(|extension| extension.own_files(library)).transpose()?;
            return Ok(Self { files: files.unwrap_or_default(), path: None });
        }
        let item = match library.find(Some(&name.kind), &name.id, Some(space)) {
            Ok(item) if item.id().as_str() == name.id => item,
            // The item exists but cannot be read.
            Err(error) if library.list(&name.kind, space)?.iter().any(|listed| listed.id.as_str() == name.id) => {
                return Err(error);
            }
            _ => return Ok(Self::default()),
        };
        Ok(Self { files: files_of(&item, item.text()), path: Some(item.extent().into()) })
    }

    /// Whether replacing it would lose anything. A teammate may have moved the lockfile on, so any
    /// version that was pulled on this machine counts as unedited.
    pub(super) fn is_edited(&self, name: &Name, lock: Option<&Lock>, library: &Library) -> Result<bool> {
        let present = prints(&self.files, library);
        let is_within = |lock: &Lock| present.iter().all(|(path, print)| lock.files.get(path) == Some(print));
        let was_pulled = PULLED.has(&key(name, &present), library.state())?;
        Ok(!present.is_empty() && lock.is_none_or(|lock| !is_within(lock) && !was_pulled))
    }
}

fn key(name: &Name, prints: &Prints) -> String {
    Digest::of([json!([name, prints]).to_string()]).to_string()
}

pub(super) fn remember(lock: &Lock) -> Result<lilux::Edit> {
    PULLED.put(&key(&lock.name, &lock.files), &())
}
