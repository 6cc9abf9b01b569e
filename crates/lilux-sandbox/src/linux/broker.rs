//! Makes a job's changes to its guarded trees.
//!
//! Neither Landlock nor a mount can refuse one name that does not exist yet, such as a new `.envrc`.
//! So the job has no right to write these trees, and the warden does for it what the names allow.
//! The warden acts on its own copy of each path and follows no link, so a job cannot race it.

use std::{
    cell::Cell,
    ffi::OsStr,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, RenameFlags},
    io::Errno,
    mount::UnmountFlags,
    thread::CapabilitySet,
};

use super::{
    intercept::{Listener, Reply, Request, Stopped},
    namespaces,
};
use crate::{Abilities, Confinement, PACKAGE_FOLDERS, process};

type Result<T> = std::result::Result<T, Errno>;

pub(super) struct Broker {
    confinement: Confinement,
    has_mounts: bool,
    /// The grant that the request under way lacks.
    missing: Cell<Option<PathBuf>>,
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// The folder that holds `path`, and the name in it.
fn place(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((namespaces::locate(folder).map_err(errno)?, name))
}

fn lies_in(path: &Path, names: &[&str]) -> bool {
    path.iter().any(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

/// In a user namespace the warden has every capability, which would override files' modes.
fn set_privileged(is_privileged: bool) -> Result<()> {
    let mut sets = rustix::thread::capabilities(None)?;
    sets.effective = if is_privileged { sets.permitted } else { CapabilitySet::empty() };
    rustix::thread::set_capabilities(None, sets)
}

impl Broker {
    pub(super) fn new(confinement: &Confinement, abilities: Abilities) -> Self {
        Self { confinement: confinement.clone(), has_mounts: abilities.namespaces, missing: Cell::default() }
    }

    /// Landlock knows files by their inodes, so it cannot let a job read what it makes in place of a
    /// placeholder, or beside a file that only Landlock hides.
    pub(super) fn opens_for_reading(&self) -> bool {
        let is_split = !self.has_mounts && self.hidden().any(|path| self.is_guarded(path));
        is_split || !self.confinement.guard.placeholders.is_empty()
    }

    /// Returns when the job has ended. If it fails to start, the listener closes and the job's calls fail.
    pub(super) fn serve(self, listener: &Listener) {
        if set_privileged(false).is_err() {
            return;
        }
        while let Some(stopped) = listener.next() {
            let request = stopped.request().filter(|request| self.is_ours(request) && listener.is_waiting(&stopped));
            let reply = request.map_or(Ok(Reply::Proceed), |request| self.perform(request, &stopped));
            if let (Some(path), Err(Errno::ACCESS | Errno::ROFS)) = (self.missing.take(), &reply) {
                process::note_refused_write(&path);
            }
            listener.reply(&stopped, reply);
        }
    }

    fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.confinement.hidden.iter().chain(self.confinement.covered.iter().map(|cover| &cover.path))
    }

    fn is_guarded(&self, path: &Path) -> bool {
        let guard = &self.confinement.guard;
        guard.holds(path) || guard.placeholders.iter().any(|placeholder| path.starts_with(placeholder))
    }

    fn is_ours(&self, request: &Request) -> bool {
        match request {
            Request::Rename(from, to, _) | Request::Link(from, to) => self.is_guarded(from) || self.is_guarded(to),
            Request::Open(path, ..)
            | Request::Truncate(path, _)
            | Request::MakeFolder(path, _)
            | Request::Remove { path, .. }
            | Request::Symlink { path, .. } => self.is_guarded(path),
        }
    }

    /// The writable trees that reach `path`.
    fn trees<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a PathBuf> {
        let Confinement { write, scratch, .. } = &self.confinement;
        let cuts = |hidden: &PathBuf, tree: &Path| path.starts_with(hidden) && !tree.starts_with(hidden);
        let trees = write.iter().chain([scratch]).filter(move |tree| path.starts_with(tree));
        trees.filter(move |tree| !self.hidden().any(|hidden| cuts(hidden, tree)))
    }

    /// Refuses a change that a grant to write `missing` would allow.
    fn refuse(&self, missing: &Path, error: Errno) -> Errno {
        self.missing.set(self.missing.take().or_else(|| Some(missing.into())));
        error
    }

    fn may_write(&self, path: &Path) -> Result<()> {
        self.trees(path).next().ok_or_else(|| self.refuse(path, Errno::ACCESS))?;
        let guard = &self.confinement.guard;
        let is_open = self.trees(path).any(|tree| !guard.holds(tree) || !guard.protects(path, tree));
        is_open.then_some(()).ok_or_else(|| self.refuse(path, Errno::ROFS))
    }

    /// Whether the entry itself may come or go, which changes the folder that holds it.
    fn may_replace(&self, path: &Path) -> Result<()> {
        self.may_write(path)?;
        self.trees(path)
            .any(|tree| tree != path)
            .then_some(())
            .ok_or_else(|| self.refuse(path.parent().unwrap_or(path), Errno::ROFS))
    }

    /// A folder or a link brings names along that were never checked where they land. Programs
    /// answer "another device" by copying, in which each name is checked.
    fn may_move(&self, from: &Path, to: &Path) -> Result<()> {
        self.may_replace(from).and(self.may_replace(to))?;
        if from.symlink_metadata().map_err(errno)?.is_file() {
            return Ok(());
        }
        self.may_lead_elsewhere(from).and(self.may_lead_elsewhere(to))?;
        let is_checked = |path: &Path| self.confinement.guard.holds(path) && !lies_in(path, &PACKAGE_FOLDERS);
        (is_checked(from) || !is_checked(to)).then_some(()).ok_or(Errno::XDEV)
    }

    /// What is hidden or protected is known by its path, so the folders above it must stay what they are.
    fn may_lead_elsewhere(&self, path: &Path) -> Result<()> {
        match self.hidden().chain(&self.confinement.guard.paths).find(|fixed| fixed.starts_with(path)) {
            Some(fixed) if self.hidden().any(|hidden| hidden == fixed) => Err(self.refuse(fixed, Errno::ROFS)),
            Some(_) => Err(Errno::ROFS),
            None if self.confinement.guard.holds(path) && lies_in(path, &[".git"]) => Err(Errno::ROFS),
            None => Ok(()),
        }
    }

    fn perform(&self, request: Request, stopped: &Stopped) -> Result<Reply> {
        let adopt_umask = || stopped.umask().map(rustix::process::umask).ok_or(Errno::SRCH);
        match request {
            Request::Open(path, flags, mode) => {
                flags.contains(OFlags::CREATE).then(adopt_umask).transpose()?;
                return self.open(&path, flags, mode);
            }
            Request::Truncate(path, length) => match self.open(&path, OFlags::WRONLY, Mode::empty())? {
                Reply::Opened { file, .. } => rustix::fs::ftruncate(file, length)?,
                other => return Ok(other),
            },
            Request::MakeFolder(path, mode) => {
                adopt_umask()?;
                if !self.decide(&path, true)? {
                    path.symlink_metadata().map_or_else(|_| self.may_replace(&path), |_| Err(Errno::EXIST))?;
                    place(&path).and_then(|(folder, name)| rustix::fs::mkdirat(folder, name, mode))?;
                }
            }
            Request::Remove { path, is_folder } => {
                path.symlink_metadata().map_err(errno).and(self.may_replace(&path))?;
                let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
                place(&path).and_then(|(folder, name)| rustix::fs::unlinkat(folder, name, flags))?;
            }
            Request::Rename(from, to, flags) => {
                self.may_move(&from, &to)?;
                flags.contains(RenameFlags::EXCHANGE).then(|| self.may_move(&to, &from)).transpose()?;
                let ((old_folder, old), (new_folder, new)) = (place(&from)?, place(&to)?);
                rustix::fs::renameat_with(old_folder, old, new_folder, new, flags - RenameFlags::WHITEOUT)?;
            }
            Request::Link(from, to) => {
                // A hard link would give a protected file a name that can be written. Programs that are refused one
                // copy the file.
                self.may_replace(&to)?;
                self.may_move(&from, &to).map_err(|error| if error == Errno::NOENT { error } else { Errno::XDEV })?;
                let ((old_folder, old), (new_folder, new)) = (place(&from)?, place(&to)?);
                rustix::fs::linkat(old_folder, old, new_folder, new, AtFlags::empty())?;
            }
            Request::Symlink { target, path } => {
                self.may_replace(&path).and(self.may_lead_elsewhere(&path))?;
                place(&path).and_then(|(folder, name)| rustix::fs::symlinkat(&target, folder, name))?;
            }
        }
        Ok(Reply::Done)
    }

    fn open(&self, path: &Path, mut flags: OFlags, mode: Mode) -> Result<Reply> {
        let is_writing = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC);
        if flags.contains(OFlags::TMPFILE) {
            // An `O_TMPFILE` file has no name to check. Programs that are refused one make a named file.
            return Err(Errno::OPNOTSUPP);
        } else if flags.contains(OFlags::PATH) || (!is_writing && self.trees(path).next().is_none()) {
            return Ok(Reply::Proceed);
        }
        if is_writing {
            self.may_write(path)?;
            if flags.contains(OFlags::CREATE) && self.decide(path, false)? {
                flags -= OFlags::EXCL;
            }
        }
        // Opening a pipe or a device could keep the warden waiting.
        if path.symlink_metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Ok(Reply::Proceed);
        }
        let (folder, name) = place(path)?;
        let file =
            rustix::fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, mode)?;
        rustix::fs::fcntl_setfl(&file, flags)?;
        Ok(Reply::Opened { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) })
    }

    /// Makes an unused placeholder what the job, in creating `path`, takes it for. Returns whether `path` is that placeholder.
    fn decide(&self, path: &Path, is_folder: bool) -> Result<bool> {
        let unused = |placeholder: &&PathBuf| {
            path.starts_with(placeholder)
                && placeholder
                    .symlink_metadata()
                    .and_then(|found| found.modified())
                    .is_ok_and(|time| time == std::time::UNIX_EPOCH)
        };
        let Some(placeholder) = self.confinement.guard.placeholders.iter().find(unused) else { return Ok(false) };
        let wants_folder = is_folder || path != placeholder;
        if wants_folder == placeholder.is_dir() {
            let now = rustix::fs::Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
            let times = rustix::fs::Timestamps { last_access: now, last_modification: now };
            rustix::fs::utimensat(rustix::fs::CWD, placeholder, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        } else {
            set_privileged(self.has_mounts)?;
            self.exchange(placeholder, wants_folder).and(set_privileged(false))?;
        }
        Ok(path == placeholder)
    }

    /// Puts a folder in place of an empty file, or the reverse.
    fn exchange(&self, placeholder: &Path, wants_folder: bool) -> Result<()> {
        let (mut folder, name) = place(placeholder)?;
        let is_mounted = self.has_mounts && !self.confinement.is_writable_from_above(placeholder);
        if is_mounted {
            rustix::mount::unmount(placeholder, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
            folder = namespaces::writable_copy(placeholder.parent().unwrap_or(placeholder)).map_err(errno)?;
        }
        if wants_folder {
            rustix::fs::unlinkat(&folder, name, AtFlags::empty())?;
            rustix::fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777))?;
        } else {
            rustix::fs::unlinkat(&folder, name, AtFlags::REMOVEDIR)?;
            rustix::fs::openat(
                &folder,
                name,
                OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
                Mode::from_raw_mode(0o666),
            )?;
        }
        let mount = || namespaces::attach(namespaces::writable_copy(placeholder)?, placeholder, 0);
        is_mounted.then(mount).transpose().map(drop).map_err(errno)
    }
}
