//! Writing one file, so that a reader or a crash finds the old content or the new, and nothing else.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{
    Code, Disk, Error, Places, Result,
    places::{missing_folders, real_path},
};

const TEMPORARY: &str = ".lilux-";
/// Whoever has a temporary file in the state or the cache holds this file's lock, shared.
const WRITERS: &str = "writers.lock";

/// Whether a write may replace what is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    /// Fail if the file exists.
    No,
    /// Replace it.
    Yes,
}

/// Puts a file's content, or a folder's names, on the disk itself.
pub(super) fn flush(path: &Path) -> io::Result<()> {
    match File::options().read(true).write(cfg!(windows)).open(path).and_then(|file| file.sync_all()) {
        // Windows and some network file systems cannot flush a folder, and keep its names safe by themselves.
        Err(error) if path.is_dir() && (cfg!(windows) || error.kind() == io::ErrorKind::InvalidInput) => Ok(()),
        flushed => flushed,
    }
}

fn writers(root: &Path) -> io::Result<File> {
    crate::places::lock_file(&root.join(WRITERS))
}

impl Disk {
    /// Writes a file all at once, and flushes it unless it is in the cache. Folders are made as
    /// needed, and an existing file keeps its mode. New state is private to the user.
    /// In the project, nothing is written outside `.ai/`, wherever its links lead.
    pub fn write(&self, path: &Path, content: &[u8], overwrite: Overwrite) -> Result<()> {
        self.check_writable(path)?;
        self.write_anywhere(&self.through_links(path)?, content, overwrite)
    }

    pub(crate) fn check_writable(&self, path: &Path) -> Result<()> {
        if self.is_in_project(path)
            && self.project().is_some_and(|project| !real_path(path).starts_with(project.join(".ai")))
        {
            let message = format!("{} leads out of the project's .ai/ folder.", path.display());
            return Err(Error::new(Code::Denied, message, "Edit the file where it really is, then sign it."));
        }
        Ok(())
    }

    /// Where `path` really is. A project's link may lead only to what is [`readable`](Self::readable).
    pub(crate) fn through_links(&self, path: &Path) -> Result<PathBuf> {
        let real = real_path(path);
        if self.is_in_project(path) && (real != path || path.is_symlink()) { self.readable(path) } else { Ok(real) }
    }

    /// As [`write`](Self::write), without its bounds: for a file that a person named. `path` has no link in it.
    pub fn write_anywhere(&self, path: &Path, content: &[u8], overwrite: Overwrite) -> Result<()> {
        let Places { state, cache, .. } = &self.machine.places;
        if let Some(root) = [state, cache].into_iter().find(|root| path.starts_with(root)) {
            let made = missing_folders(path);
            Places::private_folder(path.parent().unwrap_or(root).into())?;
            let written = write_private(root, path, content, overwrite, root != cache).and_then(|()| {
                made.iter().filter(|_| root != cache).filter_map(|folder| folder.parent()).try_for_each(flush)
            });
            // A folder of the state can be a mount of its own.
            if !written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices) {
                return written.map_err(|error| Error::io("write", path, &error));
            }
        }
        self.change(&[path.into()], &[(path.into(), content.into())].into(), overwrite)
    }

    /// Removes a file of the state, if it is there.
    pub fn remove(&self, path: &Path) -> Result<()> {
        match std::fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed
                .and_then(|()| flush(path.parent().unwrap_or(path)))
                .map_err(|error| Error::io("remove", path, &error)),
        }
    }

    /// Removes the temporary files of processes that died while they wrote to the state or the cache.
    pub(super) fn remove_temporary_files(&self) {
        for root in [&self.machine.places.state, &self.machine.places.cache] {
            let entries = std::fs::read_dir(root).into_iter().flatten().flatten();
            let litter: Vec<_> =
                entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(TEMPORARY)).collect();
            // What cannot be removed now, a later start removes.
            if let Some(_alone) = litter.first().and_then(|_| writers(root).ok()).filter(|lock| lock.try_lock().is_ok())
            {
                litter.iter().for_each(|entry| drop(std::fs::remove_file(entry.path())));
            }
        }
    }
}

/// The temporary file is made in `root`, where a later start looks for it.
fn write_private(root: &Path, path: &Path, content: &[u8], overwrite: Overwrite, is_kept: bool) -> io::Result<()> {
    let writing = writers(root)?;
    writing.lock_shared()?;
    let mut file = tempfile::Builder::new().prefix(TEMPORARY).suffix(".tmp").tempfile_in(root)?;
    file.write_all(content)?;
    if is_kept && !content.is_empty() {
        file.as_file().sync_data()?;
    }
    match overwrite {
        Overwrite::Yes => file.persist(path)?,
        Overwrite::No => file.persist_noclobber(path)?,
    };
    path.parent().filter(|_| is_kept).map_or(Ok(()), flush)
}
