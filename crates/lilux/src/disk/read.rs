//! Reading files, within the bounds that a project's links may not cross.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{Code, Disk, Error, Places, Result, item::too_large, places::real_path};

struct Paths {
    sealed: Arc<[PathBuf]>,
    guarded: Arc<[PathBuf]>,
}

fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

impl Disk {
    fn paths(&self) -> Arc<Paths> {
        self.memos.get(|| {
            let Places { user, state, cache, .. } = &self.machine.places;
            let mut sealed = vec![state.clone(), cache.clone(), real_path(&user.join(".env"))];
            let files = self.machine.reserved.iter().filter(|name| name.ends_with("_FILE"));
            sealed.extend(
                files.filter_map(|name| self.machine.secrets.variable(name)).map(|file| real_path(file.as_ref())),
            );
            // People keep parts of the user space in a dotfiles repository, behind links.
            let links = entries(user).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            let mut guarded: Vec<_> = links.map(|link| real_path(&link.path())).collect();
            guarded.extend(sealed.iter().chain([user]).cloned());
            Paths { sealed: sealed.into(), guarded: guarded.into() }
        })
    }

    /// What no permission lets a tool read.
    pub(crate) fn sealed(&self) -> Arc<[PathBuf]> {
        self.paths().sealed.clone()
    }

    /// What no permission lets a tool write.
    pub(crate) fn guarded(&self) -> Arc<[PathBuf]> {
        self.paths().guarded.clone()
    }

    /// The real path of something in the project that a confined tool could read. A relative
    /// `path` starts at the project.
    pub fn readable(&self, path: &Path) -> Result<PathBuf> {
        let project = self.project().ok_or_else(|| {
            Error::parameters("There is no project here.", "Call again with `project_path`, the project's folder.")
        })?;
        let real = real_path(&project.join(path));
        let denied = |why: &str, hint| Err(Error::new(Code::Denied, format!("{} {why}.", path.display()), hint));
        if !real.starts_with(project) {
            return denied("leads out of the project", "Links are followed only within the project: copy it in.");
        }
        if real.is_symlink() {
            return denied("is a link that leads to no file", "Mend or remove the link.");
        }
        if self.guarded().iter().any(|hidden| real.starts_with(hidden)) {
            return denied("is one of the server's own files", "No tool can be granted it.");
        } else if self.secret_files().contains(&real) {
            let hint = "A tool that needs it must name it in its `read` permission, which a person approves.";
            return denied("may hold secrets, and is hidden from tools", hint);
        }
        Ok(real)
    }

    /// Whether a file belongs to the project, and so may have been put there by anyone.
    pub(super) fn is_in_project(&self, path: &Path) -> bool {
        let Places { user, state, cache, .. } = &self.machine.places;
        self.project().is_some_and(|project| path.starts_with(project))
            && ![user, state, cache].iter().any(|place| path.starts_with(place))
    }

    /// Opens a regular file. In the project, links are followed only to what is [`readable`](Self::readable).
    pub fn open_file(&self, path: &Path) -> Result<File> {
        self.open_sized(path).map(|(file, _)| file)
    }

    fn open_sized(&self, path: &Path) -> Result<(File, u64)> {
        let failed = |error| Error::io("read", path, &error);
        let file = if self.is_in_project(path) {
            let direct = cfg!(target_os = "linux").then(|| open(path, false).ok()).flatten();
            direct.map_or_else(|| open(&self.readable(path)?, false).map_err(failed), Ok)?
        } else {
            open(path, true).map_err(failed)?
        };
        let metadata = file.metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Err(failed(io::Error::other("not a regular file")));
        }
        Ok((file, metadata.len()))
    }

    /// Reads a file of at most `limit` bytes, which is [opened](Self::open_file) within the project's bounds.
    pub fn read(&self, path: &Path, limit: u64) -> Result<Vec<u8>> {
        let ((file, length), failed) = (self.open_sized(path)?, |error| Error::io("read", path, &error));
        if length > limit {
            return Err(too_large(path, limit));
        }
        let mut bytes = Vec::with_capacity(length as usize + 1);
        file.take(limit + 1).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() as u64 > limit { Err(too_large(path, limit)) } else { Ok(bytes) }
    }
}

/// Never waits on a named pipe. On Linux the kernel itself refuses links, so none can be swapped
/// in after a check.
fn open(path: &Path, follow_links: bool) -> io::Result<File> {
    #[cfg(unix)]
    {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        #[cfg(target_os = "linux")]
        if !follow_links {
            match rustix::fs::openat2(
                rustix::fs::CWD,
                path,
                flags,
                Mode::empty(),
                rustix::fs::ResolveFlags::NO_SYMLINKS,
            ) {
                Err(rustix::io::Errno::NOSYS) if real_path(path) == path => {}
                file => return Ok(file?.into()),
            }
        }
        let flags = if follow_links { flags } else { flags | OFlags::NOFOLLOW };
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }
    #[cfg(not(unix))]
    {
        let _ = follow_links;
        File::open(path)
    }
}
