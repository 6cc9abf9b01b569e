//! The sandbox can grant only what exists, so a missing path is made first, empty and dated 1970.
//! What still has that date afterwards was never used, and is removed again.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use crate::{Error, Permissions, Result, places::missing_folders};

/// Each is locked, shared, so that a call which ends does not take it from one that still runs.
#[derive(Default)]
pub(super) struct Placeholders {
    held: Vec<(PathBuf, File)>,
    /// The folders that were made to hold them, innermost first.
    folders: Vec<PathBuf>,
}

/// Only a first guess: the sandbox makes a placeholder whichever the tool creates.
fn is_file_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_settings = name.starts_with('.')
        && ["rc", "ignore", "attributes", "env", "-version"].iter().any(|end| name.ends_with(end));
    let is_document =
        ["README", "LICENSE", "CHANGELOG", "NOTICE", "AUTHORS", "VERSION", "CODEOWNERS"].contains(&&*name);
    path.extension().is_some()
        || is_settings
        || path.ends_with(".git/config")
        || is_document
        || (name.ends_with("file") && name.starts_with(char::is_uppercase))
}

fn is_unused(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| {
        found.modified().is_ok_and(|time| time == UNIX_EPOCH) && (found.is_dir() || found.len() == 0)
    }) && std::fs::read_dir(path).map_or(true, |mut entries| entries.next().is_none())
}

impl Placeholders {
    pub(super) fn create(permissions: &Permissions) -> Result<Self> {
        let mut made = Self::default();
        for path in permissions.write.iter().map(Path::new) {
            made.add(path).map_err(|error| Error::io("create", path, &error))?;
        }
        Ok(made)
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        loop {
            if !path.exists() {
                self.folders.splice(..0, missing_folders(path));
                std::fs::create_dir_all(path.parent().unwrap_or(path))?;
                match if is_file_name(path) { File::create_new(path).map(drop) } else { std::fs::create_dir(path) } {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {}
                    made => made.and_then(|()| File::open(path)?.set_modified(UNIX_EPOCH))?,
                }
            }
            match is_unused(path).then(|| File::open(path)) {
                Some(Ok(file)) => {
                    file.lock_shared()?;
                    self.held.push((path.into(), file));
                }
                Some(Err(error)) if path.exists() => return Err(error),
                _ => {}
            }
            // Another call may have removed it meanwhile.
            if path.exists() {
                return Ok(());
            }
        }
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.held.iter().map(|(path, _)| path.clone()).collect()
    }
}

impl Drop for Placeholders {
    /// What cannot be removed now keeps its date, and goes after a later call.
    fn drop(&mut self) {
        for (path, _) in self.held.iter().rev().filter(|(path, file)| file.try_lock().is_ok() && is_unused(path)) {
            let _ = std::fs::remove_file(path).or_else(|_| std::fs::remove_dir(path));
        }
        self.folders.iter().for_each(|folder| drop(std::fs::remove_dir(folder)));
    }
}
