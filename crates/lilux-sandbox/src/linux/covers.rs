//! Hides single files by mounting an empty, unreadable one over each.
//!
//! A mount costs tens of microseconds, so a warden that waits for its job makes the ones that it
//! expects, and then only checks them.

use std::{
    collections::HashSet,
    fs::File,
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::mount::UnmountFlags;

use super::namespaces;
use crate::Cover;

pub(super) struct Covers {
    blank: PathBuf,
    /// The device and inode of the blank file, once it is there.
    identity: Option<(u64, u64)>,
    mounted: Vec<PathBuf>,
}

impl Covers {
    pub(super) fn new(folder: &Path) -> Self {
        Self { blank: folder.join("blank"), identity: None, mounted: Vec::new() }
    }

    /// Covers exactly those of `covers` that have no stand-in.
    pub(super) fn set(&mut self, covers: &[Cover]) -> io::Result<()> {
        let wanted: Vec<_> = covers.iter().filter(|cover| cover.stand_in.is_none()).map(|cover| &cover.path).collect();
        let is_wanted: HashSet<_> = wanted.iter().map(|path| path.as_os_str()).collect();
        for path in self.mounted.extract_if(.., |path| !is_wanted.contains(path.as_os_str())) {
            // This fails only if the file has gone, and its mount with it.
            let _ = rustix::mount::unmount(&path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        }
        wanted.into_iter().try_for_each(|path| self.cover(path))
    }

    /// For when the mount that held them has been taken away.
    pub(super) fn forget_below(&mut self, root: &Path) {
        self.mounted.retain(|path| !path.starts_with(root));
    }

    fn cover(&mut self, path: &Path) -> io::Result<()> {
        let blank = self.blank()?;
        let covered =
            path.symlink_metadata().and_then(|found| match found.is_file() && (found.dev(), found.ino()) != blank {
                true => namespaces::bind(&self.blank, path, 0).map(|()| self.mounted.push(path.into())),
                false => Ok(()),
            });
        match covered {
            Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Err(io::Error::other(format!("hiding {}: {error}", path.display())))
            }
            _ => Ok(()),
        }
    }

    /// Each cover is a copy of one read-only mount, so that no tool can change the file's mode.
    fn blank(&mut self) -> io::Result<(u64, u64)> {
        if let Some(identity) = self.identity {
            return Ok(identity);
        }
        let made = File::options().write(true).create_new(true).mode(0o000).open(&self.blank)?.metadata()?;
        namespaces::bind(&self.blank, &self.blank, libc::MOUNT_ATTR_RDONLY)?;
        Ok(*self.identity.insert((made.dev(), made.ino())))
    }
}
