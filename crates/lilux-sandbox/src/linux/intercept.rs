//! Stops a job at each system call that would change a file by its name or make a socket, and reads what it asks for.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{
            ffi::{OsStrExt, OsStringExt},
            fs::FileExt,
        },
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{Mode, OFlags, RenameFlags},
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType},
};

const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) as u32;
/// As in Linux.
const MAX_LINKS: usize = 40;

/// What runtimes read of their own process, to measure its memory or find its stack.
const OWN_FACTS: [&str; 7] = ["stat", "statm", "status", "maps", "cgroup", "cmdline", "limits"];

/// Each call that opens a file, with the position of its flags.
const OPENING: &[(i64, u32)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];
const CHANGING: &[i64] = &[
    libc::SYS_mkdirat,
    libc::SYS_unlinkat,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_symlinkat,
    libc::SYS_truncate,
];
/// The forms without a starting folder, which newer processors do not have.
#[cfg(target_arch = "x86_64")]
const OLDER: &[i64] = &[
    libc::SYS_creat,
    libc::SYS_mkdir,
    libc::SYS_rmdir,
    libc::SYS_unlink,
    libc::SYS_rename,
    libc::SYS_link,
    libc::SYS_symlink,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[i64] = &[];

const RENAMING: &[i64] = &[
    libc::SYS_renameat,
    libc::SYS_renameat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
];

/// Which calls are stopped. Each stop costs the job some tens of microseconds.
#[derive(Clone, Copy)]
pub(super) struct Stops {
    pub(super) files: FileStops,
    /// Whether the making of a socket is.
    pub(super) sockets: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileStops {
    Renames,
    /// All changes but the opening of a file.
    Names,
    Changes,
    Reads,
    ChangesAndReads,
}

/// What a job asks for. Each path is absolute, and has no link before its last part.
pub(super) enum Request {
    Open(PathBuf, OFlags, Mode),
    Truncate(PathBuf, u64),
    MakeFolder(PathBuf, Mode),
    Remove { path: PathBuf, is_folder: bool },
    Rename(PathBuf, PathBuf, RenameFlags),
    Link(PathBuf, PathBuf),
    Symlink { target: OsString, path: PathBuf },
}

pub(super) enum Reply {
    /// The kernel makes the call as it was asked, and Landlock judges it. So a job gains nothing
    /// by changing its request once it has been read.
    Proceed,
    Done,
    Opened {
        file: OwnedFd,
        closes_on_exec: bool,
    },
}

fn step(code: u32, k: u32, jt: u8, jf: u8) -> libc::sock_filter {
    libc::sock_filter { code: code as u16, jt, jf, k }
}

/// Filters the calling process, and returns the handle on which its stopped calls arrive. `denials` is a filter
/// whose last step allows all calls that it does not know. The stops take that step's place, because each filter
/// costs the kernel a fifth of a millisecond to take in.
pub(super) fn install(
    Stops { files: stops, sockets }: Stops,
    denials: &[seccompiler::sock_filter],
) -> io::Result<OwnedFd> {
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0, 0);
    let unless = |call: i64, skipped| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, 0, skipped);
    let [stop, allow] = [libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_RET_ALLOW].map(|k| step(libc::BPF_RET, k, 0, 0));
    let denials = denials.split_last().into_iter().flat_map(|(_, steps)| steps);
    let mut program = Vec::from_iter(denials.map(|denial| step(denial.code.into(), denial.k, denial.jt, denial.jf)));
    program.push(load(std::mem::offset_of!(libc::seccomp_data, nr)));
    program.extend([unless(libc::SYS_socket, 1), stop].into_iter().filter(|_| sockets));
    if stops == FileStops::Renames {
        program.extend(RENAMING.iter().flat_map(|&call| [unless(call, 1), stop]).chain([allow]));
        return listen(&mut program);
    }
    for &(call, position) in OPENING.iter().filter(|_| stops != FileStops::Names) {
        let flags = load(std::mem::offset_of!(libc::seccomp_data, args) + 8 * position as usize);
        let if_writing =
            step(libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K, WRITING, 0, u8::from(stops == FileStops::Changes));
        program.extend([unless(call, 4), flags, if_writing, stop, allow]);
    }
    program.extend(
        CHANGING
            .iter()
            .chain(OLDER)
            .filter(|_| stops != FileStops::Reads)
            .flat_map(|&call| [unless(call, 1), stop])
            .chain([allow]),
    );
    listen(&mut program)
}

/// Fails where a job's calls cannot be stopped or read: below another supervisor, or under a strict Yama.
pub(super) fn prove() -> io::Result<()> {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    if scope.is_ok_and(|scope| !["0", "1"].contains(&scope.trim())) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    rustix::thread::set_no_new_privs(true)?;
    listen(&mut [step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0)]).map(drop)
}

fn listen(program: &mut [libc::sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // With the first flag, of Linux 5.19, a signal cannot restart a call that has been carried out.
    for flags in [libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0] {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the program outlives the call, which copies it.
        let handle = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
        if handle >= 0 {
            // SAFETY: the kernel has just made this handle, and nothing else owns it.
            return Ok(unsafe { OwnedFd::from_raw_fd(handle as i32) });
        }
    }
    Err(io::Error::last_os_error())
}

pub(super) struct Listener(OwnedFd);

/// A thread of the job that waits in a system call.
pub(super) struct Stopped(libc::seccomp_notif);

impl Listener {
    pub(super) fn new(handle: OwnedFd) -> Self {
        // From Linux 6.6 this hands the processor straight between the job and the warden, which makes a stop much cheaper.
        const SYNC_WAKE_UP: u64 = 1;
        // SAFETY: this request takes a number.
        unsafe { libc::ioctl(handle.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
        Self(handle)
    }

    /// `argument` must be of the type that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        // SAFETY: the caller vouches for the type, and the argument outlives the call.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
            ..0 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
            result => Ok(result),
        }
    }

    /// `None` once the job has no process left.
    pub(super) fn next(&self) -> Option<Stopped> {
        use rustix::event::{PollFd, PollFlags, poll};
        loop {
            let mut waiting = [PollFd::new(&self.0, PollFlags::IN)];
            if poll(&mut waiting, None).is_ok() && !waiting[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: all zeros is a valid notification, and the kernel requires it of this request.
            let mut stopped: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request takes a notification. It fails if the thread has died meanwhile.
            if unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut stopped) }.is_ok() {
                return Some(Stopped(stopped));
            }
        }
    }

    /// Whether the thread still waits, and so its number has not passed to another.
    pub(super) fn is_waiting(&self, stopped: &Stopped) -> bool {
        // SAFETY: this request takes a notification's id.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { stopped.0.id }) }.is_ok()
    }

    pub(super) fn reply(&self, stopped: &Stopped, reply: Result<Reply, Errno>) {
        let id = stopped.0.id;
        let outcome = reply.and_then(|reply| match reply {
            Reply::Proceed => Ok((0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32)),
            Reply::Done => Ok((0, 0)),
            Reply::Opened { file, closes_on_exec } => {
                let newfd_flags = if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 };
                let mut gift =
                    libc::seccomp_notif_addfd { id, flags: 0, srcfd: file.as_raw_fd() as u32, newfd: 0, newfd_flags };
                // SAFETY: this request takes that structure.
                Ok((unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift) }?, 0))
            }
        });
        let ((value, flags), error) = outcome.map_or_else(|error| ((0, 0), -error.raw_os_error()), |done| (done, 0));
        let mut response = libc::seccomp_notif_resp { id, val: value.into(), error, flags };
        // SAFETY: this request takes a response. It fails only if nobody waits for one any more.
        let _ = unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }
}

impl Stopped {
    fn own(&self, entry: &str) -> PathBuf {
        format!("/proc/{}/{entry}", self.0.pid).into()
    }

    pub(super) fn umask(&self) -> Option<Mode> {
        let status = std::fs::read(self.own("status")).ok()?;
        let digits = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"Umask:"))?;
        u32::from_str_radix(std::str::from_utf8(digits).ok()?.trim(), 8).ok().map(Mode::from_raw_mode)
    }

    /// The address of the path, and the flags, if the call opens a file only to read it.
    pub(super) fn reading(&self) -> Option<(u64, OFlags)> {
        let (_, position) = OPENING.iter().find(|(call, _)| *call == i64::from(self.0.data.nr))?;
        let [address, flags] = [position - 1, *position].map(|position| self.0.data.args[position as usize]);
        (flags as u32 & WRITING == 0).then(|| (address, OFlags::from_bits_retain(flags as u32)))
    }

    /// If the call makes a socket that could carry TCP, makes it with the [hop limit](crate::hops) of tools. Its
    /// arguments are plain numbers, which the job cannot change once they have been read.
    pub(super) fn make_socket(&self) -> Option<Result<Reply, Errno>> {
        let [family, kind, protocol, ..] = self.0.data.args.map(|argument| argument as i32);
        if i64::from(self.0.data.nr) != libc::SYS_socket {
            return None;
        } else if ![libc::AF_INET, libc::AF_INET6].contains(&family) || kind & 0xf != libc::SOCK_STREAM {
            return Some(Ok(Reply::Proceed));
        } else if ![0, libc::IPPROTO_TCP].contains(&protocol) {
            // Multipath TCP makes sockets of its own. Programs that are refused it use plain TCP.
            return Some(Err(Errno::PROTONOSUPPORT));
        }
        let (family, flags) = (AddressFamily::from_raw(family as _), SocketFlags::from_bits_retain((kind & !0xf) as _));
        let made = rustix::net::socket_with(family, SocketType::STREAM, flags | SocketFlags::CLOEXEC, None);
        Some(made.and_then(|file| {
            crate::hops::mark(&file, family == AddressFamily::INET6).map_err(super::namespaces::errno)?;
            Ok(Reply::Opened { file, closes_on_exec: flags.contains(SocketFlags::CLOEXEC) })
        }))
    }

    /// Opens the path at `address`, if that is one of the caller's own facts in `/proc/self`.
    pub(super) fn open_own_fact(&self, address: u64) -> Option<OwnedFd> {
        let mut start = [0u8; 32];
        let local = libc::iovec { iov_base: start.as_mut_ptr().cast(), iov_len: start.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: start.len() };
        // SAFETY: the kernel writes at most the buffer's length to it, and checks the other process's address.
        unsafe { libc::process_vm_readv(self.0.pid as i32, &local, 1, &remote, 1, 0) };
        let name = std::ffi::CStr::from_bytes_until_nul(&start).ok()?.to_str().ok()?.strip_prefix("/proc/self/")?;
        OWN_FACTS.contains(&name).then(|| File::open(self.own(name)).ok())?.map(Into::into)
    }

    /// `None` for a request that is malformed or leads nowhere, to which the kernel has the right answer.
    pub(super) fn request(&self) -> Option<Request> {
        const HERE: u64 = libc::AT_FDCWD as u64;
        let [a, b, c, d, e, _] = self.0.data.args;
        let name = |folder, address| self.resolve(folder, address, false);
        let mode = |bits: u64| Mode::from_raw_mode(bits as u32 & 0o7777);
        let open = |folder, address, flags: u64, bits| {
            let flags = OFlags::from_bits_retain(flags as u32);
            let follows = !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL);
            Some(Request::Open(self.resolve(folder, address, follows)?, flags, mode(bits)))
        };
        let has = |flags: u64, flag: i32| flags as i32 & flag != 0;
        Some(match i64::from(self.0.data.nr) {
            libc::SYS_openat => open(a, b, c, d)?,
            libc::SYS_truncate => Request::Truncate(self.resolve(HERE, a, true)?, b),
            libc::SYS_mkdirat => Request::MakeFolder(name(a, b)?, mode(c)),
            libc::SYS_unlinkat => Request::Remove { path: name(a, b)?, is_folder: has(c, libc::AT_REMOVEDIR) },
            libc::SYS_renameat => Request::Rename(name(a, b)?, name(c, d)?, RenameFlags::empty()),
            libc::SYS_renameat2 => Request::Rename(name(a, b)?, name(c, d)?, RenameFlags::from_bits_retain(e as u32)),
            libc::SYS_linkat => Request::Link(self.resolve(a, b, has(e, libc::AT_SYMLINK_FOLLOW))?, name(c, d)?),
            libc::SYS_symlinkat => Request::Symlink { target: self.text(a)?, path: name(b, c)? },
            #[cfg(target_arch = "x86_64")]
            older => match older {
                libc::SYS_open => open(HERE, a, b, c)?,
                libc::SYS_creat => open(HERE, a, (libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC) as u64, b)?,
                libc::SYS_mkdir => Request::MakeFolder(name(HERE, a)?, mode(b)),
                libc::SYS_rmdir => Request::Remove { path: name(HERE, a)?, is_folder: true },
                libc::SYS_unlink => Request::Remove { path: name(HERE, a)?, is_folder: false },
                libc::SYS_rename => Request::Rename(name(HERE, a)?, name(HERE, b)?, RenameFlags::empty()),
                libc::SYS_link => Request::Link(name(HERE, a)?, name(HERE, b)?),
                libc::SYS_symlink => Request::Symlink { target: self.text(a)?, path: name(HERE, b)? },
                _ => return None,
            },
            #[cfg(not(target_arch = "x86_64"))]
            _ => return None,
        })
    }

    fn text(&self, address: u64) -> Option<OsString> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let length = File::open(self.own("mem")).ok()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(bytes[..length].iter().position(|&byte| byte == 0).filter(|&end| end > 0)?);
        Some(OsString::from_vec(bytes))
    }

    /// Walks a path as the kernel would for this thread.
    fn resolve(&self, folder: u64, address: u64, follows_last: bool) -> Option<PathBuf> {
        let parts = |path: &OsStr| {
            let parts = path.as_bytes().rsplit(|&byte| byte == b'/').filter(|part| !part.is_empty());
            parts.map(|part| OsStr::from_bytes(part).to_owned()).collect::<Vec<_>>()
        };
        let written = self.text(address)?;
        let mut path = match folder as i32 {
            _ if Path::new(&written).is_absolute() => "/".into(),
            libc::AT_FDCWD => self.own("cwd").read_link().ok()?,
            handle => self.own(&format!("fd/{handle}")).read_link().ok()?,
        };
        let (mut pending, mut links) = (parts(&written), 0);
        while let Some(part) = pending.pop() {
            match part.as_bytes() {
                b"." | b".." if pending.is_empty() && !follows_last => return None,
                b"." => {}
                b".." => drop(path.pop()),
                b"self" | b"thread-self" if path == Path::new("/proc") => path = self.own(""),
                _ if pending.is_empty() && !follows_last => path.push(part),
                _ => match path.join(&part).read_link() {
                    Ok(_) if links == MAX_LINKS => return None,
                    Ok(target) => {
                        links += 1;
                        pending.extend(parts(target.as_os_str()));
                        path = if target.is_absolute() { "/".into() } else { path };
                    }
                    Err(error) if pending.is_empty() || error.raw_os_error() == Some(libc::EINVAL) => path.push(part),
                    Err(_) => return None,
                },
            }
        }
        // A path that ends in a slash must be a folder.
        let is_plain = !written.as_bytes().ends_with(b"/")
            || path.symlink_metadata().map_or(!follows_last, |found| found.is_dir());
        is_plain.then_some(path)
    }
}
