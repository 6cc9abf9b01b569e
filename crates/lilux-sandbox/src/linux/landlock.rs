//! The Landlock ruleset.

use std::{io, os::fd::OwnedFd, path::PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetStatus, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use super::layout::Access;
use crate::Abilities;

/// From this ABI on, Landlock governs connections to Unix sockets.
pub(super) const GOVERNS_UNIX_SOCKETS: u8 = 9;
/// From this ABI on, Landlock governs truncation.
pub(super) const GOVERNS_TRUNCATION: u8 = 3;

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Facts about the machine that runtimes look up, and that say nothing of other processes.
const MACHINE_FACTS: [&str; 10] = [
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/loadavg",
    "/proc/uptime",
    "/proc/filesystems",
    "/proc/sys/vm",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
];

/// The kernel's Landlock ABI, or 0.
pub(super) fn kernel_abi() -> u8 {
    const VERSION: u32 = 1;
    // SAFETY: with a null attribute and this flag, the call only returns a number.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, std::ptr::null::<u8>(), 0usize, VERSION) };
    u8::try_from(abi).unwrap_or(0)
}

/// Rights of later ABIs are left alone until they are understood.
fn known(abi: u8) -> ABI {
    ABI::from(i32::from(abi.min(GOVERNS_UNIX_SOCKETS)))
}

pub(super) fn ruleset(rules: &[(PathBuf, Access)], abi: u8) -> io::Result<RulesetCreated> {
    let abi = known(abi);
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi)).map_err(io::Error::other)?;
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi)).map_err(io::Error::other)?;
    }
    let mut ruleset = ruleset.create().map_err(io::Error::other)?;
    for (path, access) in rules {
        // A link here was put in place after the path was checked, so it grants nothing.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        if let Ok(file) = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            allow(&mut ruleset, file, rights(*access, abi), abi)?;
        }
    }
    allow_fixed(&mut ruleset, &DEVICES, AccessFs::ReadFile | AccessFs::WriteFile, abi)?;
    allow_fixed(&mut ruleset, &MACHINE_FACTS, rights(Access::Read, abi), abi)?;
    Ok(ruleset)
}

/// Restricts the calling process.
pub(super) fn enforce(mut ruleset: RulesetCreated, abilities: Abilities) -> io::Result<()> {
    let abi = known(abilities.landlock);
    // In a PID namespace `/proc` shows only the job; outside one it shows everyone's command lines.
    let processes = if abilities.namespaces { "/proc" } else { "/proc/self" };
    allow_fixed(&mut ruleset, &[processes], rights(Access::Read, abi), abi)?;
    match ruleset.restrict_self().map_err(io::Error::other)?.ruleset {
        RulesetStatus::FullyEnforced => Ok(()),
        _ => Err(io::Error::other("Landlock is not enforced")),
    }
}

fn rights(access: Access, abi: ABI) -> BitFlags<AccessFs> {
    let never = AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev | AccessFs::ResolveUnix;
    match access {
        Access::List => AccessFs::ReadDir.into(),
        Access::Read => AccessFs::from_read(abi) & !never,
        Access::Write => AccessFs::from_write(abi) & !never,
        Access::Sockets => AccessFs::from_all(abi) & AccessFs::ResolveUnix,
    }
}

fn allow_fixed(ruleset: &mut RulesetCreated, paths: &[&str], rights: BitFlags<AccessFs>, abi: ABI) -> io::Result<()> {
    let open = |path: &&str| rustix::fs::open(*path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
    paths.iter().filter_map(open).try_for_each(|file| allow(ruleset, file, rights, abi))
}

fn allow(ruleset: &mut RulesetCreated, file: OwnedFd, mut rights: BitFlags<AccessFs>, abi: ABI) -> io::Result<()> {
    if FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) != FileType::Directory {
        rights &= AccessFs::from_file(abi);
    }
    if !rights.is_empty() {
        ruleset.add_rule(PathBeneath::new(file, rights)).map_err(io::Error::other)?;
    }
    Ok(())
}
