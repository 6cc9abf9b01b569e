//! Folder listings, remembered for as long as the folder is unchanged.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::Metadata,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;

/// What `stat` says of a file's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stamp([u64; 4]);

/// What tells a file from another that took its name. It is 0 where the system has no such number.
#[cfg(unix)]
pub(crate) fn inode(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(metadata)
}

#[cfg(not(unix))]
pub(crate) fn inode(_: &Metadata) -> u64 {
    0
}

impl Stamp {
    /// `None` while the file is so fresh that another edit could get the same timestamp.
    pub(crate) fn of(metadata: &Metadata) -> Option<Self> {
        let stamp = Self::unsettled(metadata);
        let changed = Duration::from_nanos(stamp.0[1]);
        let tick = Duration::from_millis(if changed.subsec_nanos() == 0 { 2000 } else { 20 });
        (SystemTime::now().duration_since(UNIX_EPOCH).ok()?.abs_diff(changed) > tick).then_some(stamp)
    }

    /// However fresh the file is.
    pub(crate) fn unsettled(metadata: &Metadata) -> Self {
        let modified =
            metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32)
        };
        #[cfg(not(unix))]
        let changed = modified;
        Self([modified.as_nanos() as u64, changed.as_nanos() as u64, metadata.len(), inode(metadata)])
    }
}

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
    pub(crate) fn new(bundle: &BTreeMap<String, &'static [u8]>) -> Self {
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
