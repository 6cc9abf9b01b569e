//! Paths that stay in their folder, whatever a tool that runs meanwhile puts in that folder's place.

use std::{
    io,
    path::{Path, PathBuf},
};

pub(super) struct Pinned {
    path: PathBuf,
    _folder: Option<std::fs::File>,
}

impl Pinned {
    /// Fails if a link leads to the folder of `path`.
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let folder = openat2(CWD, folder, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
            let path = Path::new("/proc/self/fd").join(std::os::fd::AsRawFd::as_raw_fd(&folder).to_string()).join(name);
            Ok(Self { path, _folder: Some(folder.into()) })
        }
        #[cfg(not(target_os = "linux"))]
        match crate::Canonical::canonical(folder)? == folder {
            true => Ok(Self::as_it_is(&folder.join(name))),
            false => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    /// For a path on which links are to be followed.
    pub(super) fn as_it_is(path: &Path) -> Self {
        Self { path: path.into(), _folder: None }
    }
}

impl std::ops::Deref for Pinned {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}
