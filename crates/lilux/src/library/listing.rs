//! Folder listings, remembered for as long as the folder is unchanged.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::stamp::Stamp;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    File,
    Folder,
    Link,
}

/// Sorted by name.
pub(super) type Listing = Arc<[(Box<str>, Shape)]>;

pub(crate) struct Listings {
    bundled: HashMap<PathBuf, Listing>,
    disk: Mutex<HashMap<PathBuf, (Stamp, Listing)>>,
}

/// The listing of each folder above `files`.
pub(super) fn of_files(files: impl Iterator<Item = impl AsRef<Path>>) -> HashMap<PathBuf, Listing> {
    let mut folders: HashMap<PathBuf, BTreeSet<_>> = HashMap::new();
    for file in files {
        let (mut path, mut shape) = (file.as_ref(), Shape::File);
        while let Some((folder, name)) = path.parent().zip(path.file_name()) {
            folders.entry(folder.into()).or_default().insert((name.to_string_lossy().into(), shape));
            (path, shape) = (folder, Shape::Folder);
        }
    }
    folders.into_iter().map(|(folder, entries)| (folder, entries.into_iter().collect())).collect()
}

impl Listings {
    pub(crate) fn new<T>(bundle: &BTreeMap<String, T>) -> Self {
        Self { bundled: of_files(bundle.keys()), disk: Mutex::default() }
    }

    /// A relative path is in the bundle.
    pub(super) fn of(&self, folder: &Path) -> io::Result<Listing> {
        if folder.is_relative() {
            return self.bundled.get(folder).cloned().ok_or_else(|| io::ErrorKind::NotFound.into());
        }
        let stamp = Stamp::of(&folder.metadata()?);
        if let Some((_, listing)) = self.disk.lock().get(folder).filter(|(known, _)| Some(*known) == stamp) {
            return Ok(listing.clone());
        }
        let mut entries = Vec::new();
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let Ok(kind) = entry.file_type() else { continue };
            let shape = match (kind.is_symlink(), kind.is_dir()) {
                (true, _) => Shape::Link,
                (_, true) => Shape::Folder,
                _ => Shape::File,
            };
            entries.push((entry.file_name().to_string_lossy().into(), shape));
        }
        entries.sort_unstable();
        let listing: Listing = entries.into();
        if let Some(stamp) = stamp {
            self.disk.lock().insert(folder.into(), (stamp, listing.clone()));
        }
        Ok(listing)
    }
}
