//! Grants on single files. Programs replace a file by renaming another over it, and keep a journal beside it,
//! and both change its folder. The job has no right to that folder, so the warden makes these changes for it.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    fs::File,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, RenameFlags},
    io::Errno,
    mount::UnmountFlags,
};

use super::{
    namespaces::{self, errno, privileged},
    overlay::Overlay,
};
use crate::{Guard, job::COMPANIONS, process};

type Result<T> = std::result::Result<T, Errno>;

pub(super) struct SingleFiles {
    guard: Guard,
    /// A handle through which each file's real folder can be changed.
    folders: BTreeMap<PathBuf, OwnedFd>,
    has_mounts: bool,
    overlay: Option<Arc<Overlay>>,
    /// The temporary files that the job has made.
    temporary: RefCell<BTreeSet<PathBuf>>,
}

/// The names under which libraries, editors and `sed -i` write a file before they rename it to `file`.
fn looks_temporary(name: &OsStr, file: &OsStr) -> bool {
    let (name, file) = (name.to_string_lossy(), file.to_string_lossy());
    let bare = name.trim_start_matches('.');
    bare.starts_with(file.trim_start_matches('.'))
        || ["tmp", "temp", "sed"].iter().any(|start| bare.starts_with(start))
        || [".tmp", ".temp"].iter().any(|end| name.ends_with(end))
}

impl SingleFiles {
    /// Call it once the job's mounts are in place.
    pub(super) fn new(guard: &Guard, has_mounts: bool, overlay: Option<Arc<Overlay>>) -> io::Result<Self> {
        let (guard, folders, temporary) = (guard.clone(), BTreeMap::new(), RefCell::default());
        let mut files = Self { guard, folders, has_mounts, overlay, temporary };
        for folder in BTreeSet::from_iter(files.guard.files.iter().filter_map(|file| file.parent().map(Path::to_owned)))
        {
            let real = files.real(&folder)?;
            files.folders.insert(folder, if has_mounts { namespaces::writable_copy(&real)? } else { real });
        }
        let companions = files.guard.files.iter().flat_map(|file| {
            COMPANIONS.map(|end| PathBuf::from([file.as_os_str(), end.as_ref()].join(OsStr::new(""))))
        });
        for path in companions.filter(|path| path.symlink_metadata().is_ok_and(|found| found.is_file())) {
            files.show(&path)?;
        }
        Ok(files)
    }

    fn real(&self, path: &Path) -> io::Result<OwnedFd> {
        self.overlay.as_ref().and_then(|overlay| overlay.below(path)).unwrap_or_else(|| namespaces::locate(path))
    }

    fn is_in_layer(&self, path: &Path) -> bool {
        self.overlay.as_ref().is_some_and(|overlay| path.starts_with(&overlay.layer.root))
    }

    /// Whether the job may make, change and remove the file at `path` by virtue of a grant on one file.
    pub(super) fn has(&self, path: &Path) -> bool {
        let found = || path.symlink_metadata().ok();
        let is_beside = |file: &PathBuf| {
            file.parent() == path.parent()
                && path.file_name().zip(file.file_name()).is_some_and(|(name, file)| looks_temporary(name, file))
        };
        match self.guard.has_file(path) || self.temporary.borrow().contains(path) {
            true => found().is_none_or(|found| found.is_file() || super::broker::is_unused(&found)),
            // In a layer, a temporary file needs no help.
            false => {
                self.guard.files.iter().any(is_beside)
                    && !self.is_in_layer(path)
                    && !path.parent().is_some_and(|folder| self.guard.protects(path, folder))
                    && found().is_none()
            }
        }
    }

    pub(super) fn place<'a>(&self, path: &'a Path) -> Result<(&OwnedFd, &'a OsStr)> {
        path.parent().and_then(|folder| self.folders.get(folder)).zip(path.file_name()).ok_or(Errno::INVAL)
    }

    /// Takes `path` out of the job's view, before it is changed in the real folder. A mount point can be neither
    /// replaced nor removed, and a layer does not notice changes below it.
    pub(super) fn hide(&self, path: &Path) -> Result<()> {
        if self.has_mounts {
            // It fails where nothing is mounted.
            privileged(|| Ok(rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW).ok()))?;
        }
        if self.is_in_layer(path) {
            let (layer, name) =
                (namespaces::locate(path.parent().unwrap_or(path)).map_err(errno)?, self.place(path)?.1);
            let remove = |flags| rustix::fs::unlinkat(&layer, name, flags);
            // It fails where there is nothing.
            let _ = remove(AtFlags::empty()).or_else(|_| remove(AtFlags::REMOVEDIR));
        }
        Ok(())
    }

    /// Lets the job see what is now at `path` in the real folder, and change its mode.
    pub(super) fn show(&self, path: &Path) -> Result<()> {
        let (folder, name) = self.place(path)?;
        let kind = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
            .map(|found| FileType::from_raw_mode(found.st_mode));
        if self.is_in_layer(path) && path.symlink_metadata().is_err() {
            // The layer gets an entry of its own to mount on.
            let layer = namespaces::locate(path.parent().unwrap_or(path)).map_err(errno)?;
            match kind {
                Ok(FileType::Directory) => rustix::fs::mkdirat(&layer, name, Mode::RWXU)?,
                Ok(_) => rustix::fs::mknodat(&layer, name, FileType::RegularFile, Mode::RUSR, 0)?,
                Err(_) => {}
            }
        }
        if self.has_mounts && kind.is_ok() {
            privileged(|| namespaces::attach(namespaces::writable_copy(&self.real(path)?)?, path, 0))?;
        }
        Ok(())
    }

    /// Does `change` to the real folder, and brings the job's view of `paths` up to date.
    fn change<T>(&self, paths: &[&Path], change: impl FnOnce() -> Result<T>) -> Result<T> {
        paths.iter().try_for_each(|path| self.hide(path))?;
        let changed = change();
        for path in paths {
            if !self.guard.has_file(path) {
                self.temporary.borrow_mut().insert(path.into());
            }
            self.show(path)?;
        }
        changed
    }

    pub(super) fn open(&self, path: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd> {
        let (folder, name) = self.place(path)?;
        let open = |flags| {
            rustix::fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, mode)
        };
        match path.symlink_metadata() {
            Ok(_) => open(flags),
            Err(_) if !flags.contains(OFlags::CREATE) => Err(Errno::NOENT),
            // A temporary file that someone else has just made is not the job's.
            Err(_) if !self.guard.has_file(path) => {
                let file = open(flags | OFlags::EXCL)?;
                self.change(&[path], || Ok(file))
            }
            Err(_) => self.change(&[path], || open(flags)),
        }
    }

    pub(super) fn remove(&self, path: &Path) -> Result<()> {
        let ((folder, name), _) = (self.place(path)?, path.symlink_metadata().map_err(errno)?);
        self.change(&[path], || rustix::fs::unlinkat(folder, name, AtFlags::empty()))
    }

    /// Both are among these files.
    pub(super) fn rename(&self, from: &Path, to: &Path, flags: RenameFlags) -> Result<()> {
        let ((old_folder, old), (new_folder, new)) = (self.place(from)?, self.place(to)?);
        from.symlink_metadata().map_err(errno)?;
        self.change(&[from, to], || rustix::fs::renameat_with(old_folder, old, new_folder, new, flags))
    }

    /// Replaces `to` in one step by a copy of `source`, which lies on another mount.
    pub(super) fn replace(&self, mut source: File, to: &Path, flags: RenameFlags) -> Result<()> {
        let ((folder, name), staged) = (self.place(to)?, format!(".lilux-new-{}", rustix::fs::fstat(&source)?.st_ino));
        let copy = || {
            let creating = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut copy = File::from(rustix::fs::openat(folder, &staged, creating, Mode::RUSR)?);
            io::copy(&mut source, &mut copy)?;
            rustix::fs::fchmod(&copy, Mode::from_raw_mode(rustix::fs::fstat(&source)?.st_mode & 0o777))?;
            copy.sync_all()
        };
        let rename = || rustix::fs::renameat_with(folder, &staged, folder, name, flags);
        let replaced = { copy }().map_err(errno).and_then(|()| self.change(&[to], rename));
        replaced.inspect_err(|_| _ = rustix::fs::unlinkat(folder, &staged, AtFlags::empty()))
    }

    /// Removes the temporary files that the job has left, for which it had no grant. They stay if a granted
    /// file is missing, since one of them may then be its only copy.
    pub(super) fn clear(&self) {
        let has_all = self.guard.files.iter().all(|file| file.exists());
        for path in self.temporary.take().iter().filter(|_| has_all) {
            if self.remove(path).is_ok() {
                process::note_refused_write(path);
            }
        }
    }
}
