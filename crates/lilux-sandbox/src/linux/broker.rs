//! Makes a job's changes to its guarded trees.
//!
//! Neither Landlock nor a mount can refuse one name that does not exist yet, such as a new `.envrc`.
//! So the job has no right to write these trees, and the warden does for it what the names allow.
//! The warden acts on its own copy of each path and follows no link, so a job cannot race it.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    ffi::OsStr,
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, RenameFlags},
    io::Errno,
};

use super::{
    intercept::{FileStops, Listener, Reply, Request, Stopped, Stops},
    namespaces::{self, errno, set_privileged},
    overlay::Overlay,
    single_files::SingleFiles,
};
use crate::{Abilities, Confinement, Network, PACKAGE_FOLDERS, process};

type Result<T> = std::result::Result<T, Errno>;

pub(super) struct Broker {
    confinement: Confinement,
    has_mounts: bool,
    overlay: Option<Arc<Overlay>>,
    files: SingleFiles,
    /// The granted folders that the job believes it has removed.
    removed: RefCell<BTreeSet<PathBuf>>,
    /// The grant that the request under way lacks.
    missing: Cell<Option<PathBuf>>,
}

/// Whether a placeholder still has the date that it was made with.
pub(super) fn is_unused(found: &std::fs::Metadata) -> bool {
    found.modified().is_ok_and(|time| time == std::time::UNIX_EPOCH)
}

/// The folder that holds `path`, and the name in it.
fn place(path: &Path) -> Result<(OwnedFd, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((namespaces::locate(folder).map_err(errno)?, name))
}

fn lies_in(path: &Path, names: &[&str]) -> bool {
    path.iter().any(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)))
}

impl Broker {
    /// `None` if the job needs none. Call it once the job's mounts are in place.
    pub(super) fn new(
        confinement: &Confinement,
        abilities: Abilities,
        overlay: Option<Arc<Overlay>>,
    ) -> io::Result<Option<Self>> {
        let guard = &confinement.guard;
        let lists = [&guard.roots, &guard.files, &guard.folders, &guard.placeholders];
        let is_online = matches!(confinement.network, Network::Open);
        let has_work = is_online || overlay.is_some() || lists.iter().any(|paths| !paths.is_empty());
        if !abilities.guards || (abilities.namespaces && !has_work) {
            return Ok(None);
        }
        let (has_mounts, missing) = (abilities.namespaces, Cell::default());
        let files = SingleFiles::new(guard, has_mounts, overlay.clone())?;
        Ok(Some(Self {
            confinement: confinement.clone(),
            has_mounts,
            overlay,
            files,
            removed: RefCell::default(),
            missing,
        }))
    }

    /// Landlock knows files by their inodes, so it cannot let a job read what it makes in place of a granted
    /// file or a placeholder, or beside a file that only Landlock hides.
    fn opens_for_reading(&self) -> bool {
        let guard = &self.confinement.guard;
        let is_split = !self.has_mounts && self.hidden().any(|path| self.is_guarded(path));
        is_split || !guard.placeholders.is_empty() || !guard.files.is_empty()
    }

    /// Without namespaces `/proc` shows everyone, so Landlock opens only the first process's own entry. The warden
    /// then opens those of the others, for which it must look at each read.
    pub(super) fn stops(&self) -> Stops {
        let guard = &self.confinement.guard;
        let files = match (guard.roots.is_empty(), guard.folders.is_empty(), self.has_mounts) {
            _ if self.opens_for_reading() => FileStops::ChangesAndReads,
            (true, true, true) => FileStops::Renames,
            (true, false, true) => FileStops::Names,
            (false, _, true) => FileStops::Changes,
            (true, true, false) => FileStops::Reads,
            (_, _, false) => FileStops::ChangesAndReads,
        };
        Stops { files, sockets: matches!(self.confinement.network, Network::Open) }
    }

    /// Whether it may have files to remove once the job has ended.
    pub(super) fn tidies_up(&self) -> bool {
        !self.confinement.guard.files.is_empty()
    }

    /// Returns when the job has ended. If it fails to start, the listener closes and the job's calls fail.
    pub(super) fn serve(self, listener: &Listener) {
        if set_privileged(false).is_err() {
            return;
        }
        let opens_for_reading = self.opens_for_reading();
        while let Some(stopped) = listener.next() {
            if let Some(reply) = stopped.make_socket() {
                listener.reply(&stopped, reply);
                continue;
            } else if let Some((address, flags)) = stopped.reading() {
                let own = (!self.has_mounts).then(|| stopped.open_own_fact(address)).flatten();
                let opened = |file| Reply::Opened { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) };
                if own.is_some() || !opens_for_reading {
                    listener.reply(&stopped, Ok(own.map_or(Reply::Proceed, opened)));
                    continue;
                }
            }
            let request = stopped.request().filter(|_| listener.is_waiting(&stopped));
            if let Some(Request::Rename(from, to, _)) = &request {
                self.prepare_move(from, to);
            }
            if request.as_ref().is_some_and(|request| self.lets_pass(request)) {
                listener.reply(&stopped, Ok(Reply::Done));
                continue;
            }
            let request = request.filter(|request| self.is_ours(request));
            let reply = request.map_or(Ok(Reply::Proceed), |request| self.perform(request, &stopped));
            if let (Some(path), Err(Errno::ACCESS | Errno::ROFS)) = (self.missing.take(), &reply) {
                process::note_refused_write(&path);
            }
            listener.reply(&stopped, reply);
        }
        self.files.clear();
    }

    /// Whether the request removes one of [`Guard::folders`](crate::Guard::folders), or makes it again.
    fn lets_pass(&self, request: &Request) -> bool {
        match request {
            Request::Remove { path, is_folder: true } if self.confinement.guard.folders.contains(path) => {
                let is_empty = path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
                self.removed.borrow_mut().extend(is_empty.then(|| path.clone()));
                is_empty
            }
            Request::MakeFolder(path, _) => self.removed.borrow_mut().remove(path),
            _ => false,
        }
    }

    /// If this fails, so does the rename, with "another device".
    fn prepare_move(&self, from: &Path, to: &Path) {
        let Some(overlay) = self.overlay.as_ref().filter(|_| from.is_dir()) else { return };
        let holds_mount = self.hidden().chain(&self.confinement.write).any(|path| path.starts_with(from));
        if !holds_mount && to.parent().is_some_and(|folder| overlay.has_folder(folder)) {
            let _ = overlay.make_movable(from);
        }
    }

    fn is_single(&self, path: &Path) -> bool {
        self.files.has(path) && self.hidden().all(|hidden| hidden != path)
    }

    fn hidden(&self) -> impl Iterator<Item = &PathBuf> {
        self.confinement.hidden.iter().chain(self.confinement.covered.iter().map(|cover| &cover.path))
    }

    fn is_guarded(&self, path: &Path) -> bool {
        let guard = &self.confinement.guard;
        guard.holds(path)
            || self.is_single(path)
            || guard.placeholders.iter().any(|placeholder| path.starts_with(placeholder))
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
        let Confinement { write, scratch, layer, .. } = &self.confinement;
        let cuts = |hidden: &PathBuf, tree: &Path| path.starts_with(hidden) && !tree.starts_with(hidden);
        let trees = write
            .iter()
            .chain([scratch])
            .chain(layer.iter().map(|layer| &layer.root))
            .filter(move |tree| path.starts_with(tree));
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
            Request::Remove { path, is_folder: false } if self.is_single(&path) => self.files.remove(&path)?,
            Request::Rename(from, to, flags) if self.is_single(&to) && !from.is_dir() => {
                self.rename_to_single(&from, &to, flags & RenameFlags::NOREPLACE)?;
            }
            // Programs answer this by copying the file and removing it.
            Request::Rename(from, ..) if self.is_single(&from) => return Err(Errno::XDEV),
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

    fn rename_to_single(&self, from: &Path, to: &Path, mut flags: RenameFlags) -> Result<()> {
        if !from.symlink_metadata().map_err(errno)?.is_file() {
            return Err(Errno::XDEV);
        } else if self.decide(to, false)? {
            flags -= RenameFlags::NOREPLACE;
        }
        if self.is_single(from) {
            return self.files.rename(from, to, flags);
        }
        self.may_replace(from)?;
        let (folder, name) = place(from)?;
        let reading = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        self.files.replace(rustix::fs::openat(&folder, name, reading, Mode::empty())?.into(), to, flags)?;
        rustix::fs::unlinkat(folder, name, AtFlags::empty())
    }

    fn open(&self, path: &Path, mut flags: OFlags, mode: Mode) -> Result<Reply> {
        let is_writing = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE | OFlags::TRUNC);
        let is_single = self.is_single(path);
        if flags.contains(OFlags::TMPFILE) {
            // An `O_TMPFILE` file has no name to check. Programs that are refused one make a named file.
            return Err(Errno::OPNOTSUPP);
        } else if flags.contains(OFlags::PATH) || (!is_writing && !is_single && self.trees(path).next().is_none()) {
            return Ok(Reply::Proceed);
        }
        if is_writing {
            (!is_single).then(|| self.may_write(path)).transpose()?;
            if flags.contains(OFlags::CREATE) && self.decide(path, false)? {
                flags -= OFlags::EXCL;
            }
        }
        // Opening a pipe or a device could keep the warden waiting.
        if path.symlink_metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Ok(Reply::Proceed);
        }
        let open = |(folder, name)| {
            rustix::fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, mode)
        };
        let file = if is_single { self.files.open(path, flags, mode) } else { place(path).and_then(open) }?;
        rustix::fs::fcntl_setfl(&file, flags)?;
        Ok(Reply::Opened { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) })
    }

    /// Makes an unused placeholder what the job, in creating `path`, takes it for. Returns whether `path` is that placeholder.
    fn decide(&self, path: &Path, is_folder: bool) -> Result<bool> {
        let unused = |placeholder: &&PathBuf| {
            path.starts_with(placeholder) && placeholder.symlink_metadata().is_ok_and(|found| is_unused(&found))
        };
        let Some(placeholder) = self.confinement.guard.placeholders.iter().find(unused) else { return Ok(false) };
        let wants_folder = is_folder || path != placeholder;
        if wants_folder == placeholder.is_dir() {
            let now = rustix::fs::Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
            let times = rustix::fs::Timestamps { last_access: now, last_modification: now };
            rustix::fs::utimensat(rustix::fs::CWD, placeholder, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        } else {
            self.exchange(placeholder, wants_folder)?;
        }
        Ok(path == placeholder)
    }

    /// Puts a folder in place of an empty file, or the reverse.
    fn exchange(&self, placeholder: &Path, wants_folder: bool) -> Result<()> {
        let is_single = self.confinement.guard.files.iter().any(|file| file == placeholder);
        let (mut folder, name) = place(placeholder)?;
        if is_single {
            self.files.hide(placeholder)?;
            folder = self.files.place(placeholder)?.0.try_clone().map_err(errno)?;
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
        if is_single { self.files.show(placeholder) } else { Ok(()) }
    }
}
