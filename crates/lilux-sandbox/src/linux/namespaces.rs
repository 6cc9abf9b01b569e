//! Private user, process, mount and network namespaces.

use std::{
    io,
    net::TcpListener,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::{Path, PathBuf},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    fs::{CWD, Mode, OFlags, ResolveFlags},
    io::Errno,
    mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags},
    process::{Pid, WaitOptions},
    thread::{CapabilitySet, UnshareFlags},
};

use super::layout::Mount;
use crate::{Abilities, channel, process};

const INERT: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

/// Runs `work` as the process that inherits a job's orphans: with namespaces, as process 1 of a
/// new one, whose end takes every other process with it.
pub(crate) fn isolated(abilities: Abilities, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    if !abilities.namespaces {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        return work();
    }
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWPID | UnshareFlags::NEWIPC)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;

    // SAFETY: the warden has one thread here, so the child may do anything.
    let child = match unsafe { libc::fork() } {
        ..0 => return Err(io::Error::last_os_error()),
        0 => std::process::exit(i32::from(work().is_err())),
        child => Pid::from_raw(child),
    };
    process::release_streams()?;
    match rustix::process::waitpid(child, WaitOptions::empty())? {
        Some((_, status)) if status.exit_status() == Some(0) => Ok(()),
        _ => Err(io::Error::other("the isolated process failed")),
    }
}

pub(super) fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// In a user namespace the warden has every capability, which would override files' modes. This sets whether the
/// calling thread uses them, and returns whether it did before.
pub(super) fn set_privileged(is_privileged: bool) -> Result<bool, Errno> {
    let mut sets = rustix::thread::capabilities(None)?;
    let before =
        std::mem::replace(&mut sets.effective, if is_privileged { sets.permitted } else { CapabilitySet::empty() });
    rustix::thread::set_capabilities(None, sets).map(|()| !before.is_empty())
}

/// Does `work` with the capabilities that mounting takes.
pub(super) fn privileged<T>(work: impl FnOnce() -> io::Result<T>) -> Result<T, Errno> {
    let before = set_privileged(true)?;
    let done = work().map_err(errno);
    set_privileged(before).and(done)
}

pub(super) fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: only `UnshareFlags::FILES` is unsound, and no caller passes it.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

/// Tells whether anything has been mounted or unmounted since it was made.
pub(crate) struct MountWatch(std::fs::File);

impl MountWatch {
    pub(crate) fn new() -> io::Result<Self> {
        std::fs::File::open("/proc/self/mountinfo").map(Self)
    }

    pub(crate) fn is_quiet(&self) -> bool {
        let mut table = [PollFd::new(&self.0, PollFlags::PRI)];
        rustix::event::poll(&mut table, Some(&Timespec::default())) == Ok(0)
    }
}

/// Copies the mounts as they are now. A [`MountWatch`] says when the copy is out of date.
pub(super) fn private_mounts() -> io::Result<()> {
    unshare(UnshareFlags::NEWNS)?;
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    Ok(rustix::mount::mount("proc", "/proc", "proc", INERT, None)?)
}

/// Makes every mount read-only, which also stops `chmod` and its like, then applies `mounts`.
/// `source` opens what a writable mount is to show.
pub(super) fn arrange(mounts: &[(PathBuf, Mount)], source: impl Fn(&Path) -> io::Result<OwnedFd>) -> io::Result<()> {
    // The writable mounts are copied before the rest is made read-only, so that the copies stay writable.
    let copy =
        |(path, how): &(PathBuf, Mount)| (*how == Mount::Writable).then(|| copy_tree(&source(path)?)).transpose();
    let writable = mounts.iter().map(copy).collect::<io::Result<Vec<_>>>()?;
    restrict(&locate(Path::new("/"))?, libc::MOUNT_ATTR_RDONLY)?;
    for ((path, how), writable) in mounts.iter().zip(writable) {
        apply(path, how, writable)
            .map_err(|error| io::Error::other(format!("mounting {}: {error}", path.display())))?;
    }
    Ok(())
}

fn apply(path: &Path, how: &Mount, writable: Option<OwnedFd>) -> io::Result<()> {
    let tmpfs = |flags, options| Ok(rustix::mount::mount("tmpfs", path, "tmpfs", flags, options)?);
    let (tree, attributes) = match how {
        Mount::Private => return tmpfs(INERT, c"size=256m"),
        Mount::Covered if path.is_dir() => return tmpfs(INERT | MountFlags::RDONLY, c"mode=0"),
        // A device on a "no devices" mount cannot be opened.
        Mount::Covered => (copy_of(Path::new("/dev/null"))?, libc::MOUNT_ATTR_NODEV),
        Mount::Writable => (writable.ok_or(io::ErrorKind::NotFound)?, 0),
        Mount::Pinned => (copy_of(path)?, 0),
        Mount::ReadOnly => (copy_of(path)?, libc::MOUNT_ATTR_RDONLY),
        Mount::Replaced(file) => (copy_of(file)?, 0),
    };
    attach(tree, path, attributes)
}

/// Mounts a copy of `source` on `target`.
pub(super) fn bind(source: &Path, target: &Path, attributes: u64) -> io::Result<()> {
    attach(copy_of(source)?, target, attributes)
}

/// A copy of the mounts at `place` that can be written although [`arrange`] made them read-only.
pub(super) fn writable_copy(place: &OwnedFd) -> io::Result<OwnedFd> {
    let tree = copy_tree(place)?;
    let request = libc::mount_attr { attr_set: 0, attr_clr: libc::MOUNT_ATTR_RDONLY, propagation: 0, userns_fd: 0 };
    set_attributes(&tree, &request, 0).map(|()| tree)
}

pub(super) fn attach(tree: OwnedFd, path: &Path, attributes: u64) -> io::Result<()> {
    if attributes != 0 {
        restrict(&tree, attributes)?;
    }
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(tree, "", locate(path)?, "", flags)?)
}

/// A handle to `path`, which must have no link in it.
pub(super) fn locate(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn copy_of(path: &Path) -> io::Result<OwnedFd> {
    copy_tree(&locate(path)?)
}

fn copy_tree(place: &OwnedFd) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    Ok(rustix::mount::open_tree(place, "", flags)?)
}

/// Sets `attributes` on a mount and on all below it.
fn restrict(tree: &OwnedFd, attributes: u64) -> io::Result<()> {
    let request = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    set_attributes(tree, &request, libc::AT_RECURSIVE)
}

fn set_attributes(tree: &OwnedFd, request: &libc::mount_attr, flags: i32) -> io::Result<()> {
    let flags = libc::AT_EMPTY_PATH | flags;
    // SAFETY: the path and the request outlive the call, and the size is the request's.
    let result = unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, request, size_of_val(request))
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Gives the listeners to the server, which stays in the real network.
pub(super) fn hand_over(listeners: &[TcpListener], control: &UnixStream) -> io::Result<()> {
    channel::send_files(control, &listeners.iter().map(AsFd::as_fd).collect::<Vec<_>>())
}
