//! A file or folder of ours that nothing needs any more.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Serialize;

use crate::{Error, Result};

/// What it was for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum UnusedKind {
    /// Installed packages that no item names.
    Packages,
    /// A server's bundle that no item names.
    Archive,
    /// An embedding model that is neither chosen here nor was loaded lately.
    Model,
    /// A tool's caches, a long result or an HTTP response that is past its time.
    Expired,
    /// What a crash left.
    Unfinished,
}

/// Something that can be freed.
#[derive(Debug, Serialize)]
pub struct Unused {
    /// What it was for.
    pub kind: UnusedKind,
    /// Where it is.
    pub path: PathBuf,
    /// The size of its files.
    pub bytes: u64,
    /// Whoever uses it holds this file's lock, shared.
    #[serde(skip)]
    pub(crate) lock: Option<PathBuf>,
}

pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Visits `path` and all below it, each folder before it is opened. No link is followed.
fn visit(path: &Path, mut each: impl FnMut(&Path, &std::fs::Metadata)) {
    let mut pending = vec![path.to_owned()];
    while let Some((path, found)) = pending.pop().map(|path| (path.clone(), path.symlink_metadata())) {
        found.iter().for_each(|found| each(&path, found));
        pending.extend(found.is_ok_and(|found| found.is_dir()).then(|| entries(&path)).into_iter().flatten());
    }
}

impl Unused {
    pub(crate) fn new(kind: UnusedKind, path: PathBuf) -> Self {
        let mut bytes = 0;
        visit(&path, |_, found| bytes += if found.is_file() { found.len() } else { 0 });
        Self { kind, path, bytes, lock: None }
    }

    /// The entries of `folder` that have not changed for `age`.
    pub(crate) fn older_than(age: Duration, kind: UnusedKind, folder: &Path) -> impl Iterator<Item = Self> + use<> {
        let is_old = move |path: &PathBuf| {
            path.symlink_metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|since| since > age))
        };
        entries(folder).filter(is_old).map(move |path| Self::new(kind, path))
    }

    /// `Err` while it is in use.
    pub(crate) fn claim(&self) -> Result<Option<File>, ()> {
        let file = self.lock.as_ref().and_then(|lock| File::create(lock).ok());
        file.map(|file| file.try_lock().map(|()| file).map_err(drop)).transpose()
    }

    /// Removes it, unless something has begun to use it. Returns whether it did.
    pub fn remove(&self) -> Result<bool> {
        let Ok(_alone) = self.claim() else { return Ok(false) };
        // A folder counts as whole for as long as it has its name, so it loses that first.
        let doomed = self.path.with_file_name(format!(".removed-{}", crate::digest::random_token()));
        let remove = || {
            std::fs::rename(&self.path, &doomed)?;
            // Some package managers make their folders read-only.
            #[cfg(unix)]
            visit(&doomed, |path, found| {
                _ = found
                    .is_dir()
                    .then(|| std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o700)))
            });
            std::fs::remove_file(&doomed).or_else(|_| std::fs::remove_dir_all(&doomed))
        };
        match remove() {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(|error| Error::io("remove", &self.path, &error)),
        }
    }
}
