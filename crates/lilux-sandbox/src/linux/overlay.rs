//! A [`Layer`] as an overlay mount over its tree.

use std::{
    collections::BTreeSet,
    ffi::{CString, OsStr, OsString},
    fs::{self, File},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Dir, Mode, OFlags, ResolveFlags},
    io::Errno,
    mount::{MountFlags, UnmountFlags},
};

use super::namespaces::locate;
use crate::{Cover, Layer, process::NO_LAYER};

/// A folder that is deeper than this is not moved.
const MAX_DEPTH: usize = 128;

pub(super) struct Overlay {
    pub(super) layer: Layer,
    /// The tree as it is below the mount.
    real: OwnedFd,
    device: u64,
    /// What was looked up through the mount before its job came, each with its inode then.
    seen: Vec<(PathBuf, Option<u64>)>,
}

fn open_at(folder: &OwnedFd, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
    rustix::fs::openat2(folder, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

impl Overlay {
    /// Linux refuses a tree that has another mount in it, and some file systems for either side.
    pub(super) fn mount(layer: &Layer, folder: &Path) -> io::Result<Self> {
        let mount = || {
            let real = locate(&layer.root)?;
            fs::create_dir_all(&layer.changes)?;
            // The mount's top has the mode of this folder.
            fs::set_permissions(&layer.changes, layer.root.metadata()?.permissions())?;
            let work = tempfile::Builder::new().prefix("work").tempdir_in(folder)?.keep();
            let (changes, work) = (File::open(&layer.changes)?, File::open(work)?);
            let earlier = layer.earlier.as_ref().map(File::open).transpose()?;
            // Handles stand for the paths, whose commas and colons would be read as options.
            let name = |handle: &dyn AsRawFd| format!("/proc/self/fd/{}", handle.as_raw_fd());
            let lower = Vec::from_iter(earlier.iter().map(|earlier| name(earlier)).chain([name(&real)])).join(":");
            let options =
                format!("lowerdir={lower},upperdir={},workdir={},userxattr,volatile", name(&changes), name(&work));
            let flags = MountFlags::NOSUID | MountFlags::NODEV;
            rustix::mount::mount("overlay", &layer.root, "overlay", flags, CString::new(options)?.as_c_str())?;
            io::Result::Ok(Self { layer: layer.clone(), real, device: layer.root.metadata()?.dev(), seen: Vec::new() })
        };
        mount().map_err(|error| io::Error::new(NO_LAYER, error.to_string()))
    }

    /// A handle to what lies at `path` in the tree itself. `None` if the path is outside it.
    pub(super) fn below(&self, path: &Path) -> Option<io::Result<OwnedFd>> {
        let within = Path::new(".").join(path.strip_prefix(&self.layer.root).ok()?);
        Some(open_at(&self.real, &within, OFlags::PATH).map_err(Into::into))
    }

    fn inode(&self, path: &Path) -> Option<u64> {
        let within = path.strip_prefix(&self.layer.root).ok()?;
        rustix::fs::statat(&self.real, within, AtFlags::SYMLINK_NOFOLLOW).ok().map(|found| found.st_ino)
    }

    /// The mount remembers each name that it has looked up, so it must be made anew if one of them is replaced.
    pub(super) fn remember(&mut self, covered: &[Cover]) {
        let root = &self.layer.root;
        let paths = covered.iter().flat_map(|cover| cover.path.ancestors());
        let paths = BTreeSet::from_iter(paths.filter(|path| path.starts_with(root) && path != root));
        self.seen = paths.into_iter().map(|path| (path.to_owned(), self.inode(path))).collect();
    }

    pub(super) fn is_current(&self, layer: Option<&Layer>) -> bool {
        // If the tree was moved or removed, this mount went with it.
        layer == Some(&self.layer)
            && self.layer.root.metadata().is_ok_and(|top| top.dev() == self.device)
            && self.seen.iter().all(|(path, inode)| self.inode(path) == *inode)
    }

    pub(super) fn is_used(&self) -> bool {
        fs::read_dir(&self.layer.changes).is_ok_and(|mut entries| entries.next().is_some())
    }

    /// Takes the mount away, with all that was mounted on it.
    pub(super) fn unmount(&self) -> io::Result<()> {
        let is_ours = |path: &&PathBuf| path.metadata().is_ok_and(|top| top.dev() == self.device);
        let Ok(root) = fs::read_link(format!("/proc/self/fd/{}", self.real.as_raw_fd())) else { return Ok(()) };
        while Some(&root).filter(is_ours).is_some() {
            rustix::mount::unmount(&root, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
        }
        Ok(())
    }

    /// Whether the folder at `path` is in the layer, and not under a grant.
    pub(super) fn has_folder(&self, path: &Path) -> bool {
        locate(path).and_then(|folder| File::from(folder).metadata()).is_ok_and(|found| found.dev() == self.device)
    }

    /// An overlay answers "another device" to the rename of a folder that it did not make, which few programs
    /// expect. This makes the folder anew under the same name, after which it can be renamed.
    pub(super) fn make_movable(&self, path: &Path) -> io::Result<()> {
        let (Some(parent), Some(name), Ok(within)) =
            (path.parent(), path.file_name(), path.strip_prefix(&self.layer.root))
        else {
            return Ok(());
        };
        let is_old = self.below(path).is_some_and(|found| found.is_ok())
            || self.layer.earlier.as_ref().is_some_and(|earlier| earlier.join(within).is_dir());
        if !is_old || !path.symlink_metadata()?.is_dir() {
            return Ok(());
        }
        let (parent, aside) = (locate(parent)?, OsStr::new(".lilux-moving"));
        if rustix::fs::fstat(&parent)?.st_dev == self.device {
            move_entries((&parent, name), (&parent, aside), MAX_DEPTH).inspect_err(|error| {
                if *error != Errno::EXIST {
                    let _ = move_back((&parent, aside), (&parent, name));
                }
            })?;
            rustix::fs::renameat(&parent, aside, &parent, name)?;
        }
        Ok(())
    }
}

/// A folder, by its parent and its name.
type Named<'a> = (&'a OwnedFd, &'a OsStr);

fn open_folder((parent, name): Named<'_>) -> Result<OwnedFd, Errno> {
    open_at(parent, name.as_ref(), OFlags::DIRECTORY | OFlags::RDONLY)
}

fn names_in(folder: &OwnedFd) -> Result<Vec<OsString>, Errno> {
    let all = Dir::read_from(folder)?.map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()));
    all.filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == "..")).collect()
}

/// Undoes a [`move_entries`] that failed half way, so that the program finds the folder whole.
fn move_back(from: Named<'_>, to: Named<'_>) -> Result<(), Errno> {
    let (aside, home) = (open_folder(from)?, open_folder(to)?);
    for name in &names_in(&aside)? {
        match rustix::fs::renameat_with(&aside, name, &home, name, rustix::fs::RenameFlags::NOREPLACE) {
            Err(Errno::EXIST) => move_back((&aside, name), (&home, name))?,
            moved => moved?,
        }
    }
    rustix::fs::unlinkat(from.0, from.1, AtFlags::REMOVEDIR)
}

/// Moves a folder one entry at a time. It follows no link, and the kernel lets no rename leave the mount.
fn move_entries(from: Named<'_>, to: Named<'_>, depth: usize) -> Result<(), Errno> {
    let (old, depth) = (open_folder(from)?, depth.checked_sub(1).ok_or(Errno::XDEV)?);
    rustix::fs::mkdirat(to.0, to.1, Mode::RWXU)?;
    let (new, mode) = (open_folder(to)?, Mode::from_raw_mode(rustix::fs::fstat(&old)?.st_mode));
    rustix::fs::fchmod(&old, mode | Mode::RWXU)?;
    for name in &names_in(&old)? {
        match rustix::fs::renameat(&old, name, &new, name) {
            Err(Errno::XDEV) => move_entries((&old, name), (&new, name), depth)?,
            moved => moved?,
        }
    }
    rustix::fs::fchmod(&new, mode)?;
    rustix::fs::unlinkat(from.0, from.1, AtFlags::REMOVEDIR)
}
