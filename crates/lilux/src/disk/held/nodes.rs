//! Files, links and folders, as the project has them and as a layer does.

use std::{
    fs::Metadata,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// What a path would become.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Node {
    /// Its content is in the file of this number.
    File {
        number: u32,
        mode: u32,
        length: u64,
        digest: String,
    },
    Link(PathBuf),
    Folder {
        mode: u32,
    },
}

/// Enough of what the project has at a path to tell whether it has changed since.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Found {
    pub(super) mode: u32,
    /// The inode, the length, and the time of the last change in nanoseconds. A folder has none.
    pub(super) stamp: Option<(u64, u64, i64)>,
}

impl Found {
    /// Never equal to what is found at a path.
    pub(super) const OVERTAKEN: Option<(u64, u64, i64)> = Some((0, 0, 0));

    pub(super) fn of(found: &Metadata) -> Self {
        let (mode, inode, changed) = system::facts(found);
        Self { mode, stamp: (!found.is_dir()).then_some((inode, found.len(), changed)) }
    }

    pub(super) fn is_folder(&self) -> bool {
        self.stamp.is_none()
    }
}

pub(super) use self::system::{is_opaque, is_whiteout, make_link, make_whiteout, set_mode};

/// Follows no link.
pub(in crate::disk) fn set_folder_mode(path: &Path, mode: u32) -> io::Result<()> {
    // The handle that pins a name in the folder is one to the folder itself.
    let pinned = crate::disk::pinned::Pinned::new(&path.join("any"))?;
    set_mode(pinned.parent().unwrap_or(path), mode)
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};

    use super::{Metadata, Path, io};

    const OPAQUE: &str = "user.overlay.opaque";

    /// The mode, the inode, and the time of the last change. The set-id bits are never carried over.
    pub(super) fn facts(found: &Metadata) -> (u32, u64, i64) {
        (
            found.mode() & 0o777,
            found.ino(),
            found.ctime().saturating_mul(1_000_000_000).saturating_add(found.ctime_nsec()),
        )
    }

    /// A layer marks a deletion with a character device.
    pub(in super::super) fn is_whiteout(found: &Metadata) -> bool {
        found.file_type().is_char_device()
    }

    pub(in super::super) fn make_whiteout(path: &Path) -> io::Result<()> {
        use rustix::fs::{CWD, FileType, Mode, mknodat};
        Ok(mknodat(CWD, path, FileType::CharacterDevice, Mode::empty(), 0)?)
    }

    /// Whether a layer's folder hides all that the project has in its place.
    pub(in super::super) fn is_opaque(folder: &Path) -> bool {
        let mut value = [0];
        rustix::fs::lgetxattr(folder, OPAQUE, &mut value).is_ok() && value == *b"y"
    }

    pub(in super::super) fn make_link(target: &Path, path: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, path)
    }

    /// A folder keeps the bit that passes its group on.
    pub(in super::super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        let found = path.metadata()?;
        let kept = if found.is_dir() { found.mode() & 0o2000 } else { 0 };
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode | kept))
    }
}

/// Only Linux has layers, so nothing is ever held elsewhere.
#[cfg(not(target_os = "linux"))]
mod system {
    use super::{Metadata, Path, io};

    pub(super) fn facts(_: &Metadata) -> (u32, u64, i64) {
        (0, 0, 0)
    }

    pub(in super::super) fn is_whiteout(_: &Metadata) -> bool {
        false
    }

    pub(in super::super) fn make_whiteout(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(in super::super) fn is_opaque(_: &Path) -> bool {
        false
    }

    pub(in super::super) fn make_link(_: &Path, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(in super::super) fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
