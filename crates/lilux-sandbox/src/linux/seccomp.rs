//! The seccomp filter: closes what Landlock leaves open at the ABI in use.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp as Op, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::landlock::{GOVERNS_TRUNCATION, GOVERNS_UNIX_SOCKETS};
use crate::{Abilities, Network};

/// Ways into other processes, the kernel's keyring, or out of the namespaces.
const ALWAYS_DENIED: [i64; 21] = [
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    libc::SYS_fsopen,
    libc::SYS_pivot_root,
    libc::SYS_open_by_handle_at,
];

/// Shared with the whole machine unless there is an IPC namespace.
const SHARED_IPC: [i64; 13] = [
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

/// These keep their arguments where a filter cannot look. "Not implemented" makes programs fall
/// back to older calls.
const OPAQUE: [i64; 3] = [libc::SYS_clone3, libc::SYS_openat2, libc::SYS_io_uring_setup];

pub(super) fn filter(network: &Network, abilities: Abilities) -> Result<BpfProgram, BackendError> {
    let rule = |conditions: &[(u8, Op, i32)]| {
        let condition = |(index, op, value): &(u8, Op, i32)| {
            SeccompCondition::new(*index, SeccompCmpArgLen::Dword, op.clone(), *value as u64)
        };
        SeccompRule::new(conditions.iter().map(condition).collect::<Result<_, _>>()?)
    };
    let masked = |mask: i32| Op::MaskedEq(mask as u64);
    let mut denied: BTreeMap<i64, Vec<SeccompRule>> = ALWAYS_DENIED.map(|call| (call, Vec::new())).into();
    denied.insert(libc::SYS_clone, vec![rule(&[(0, masked(libc::CLONE_NEWUSER), libc::CLONE_NEWUSER)])?]);

    let mut families = Vec::new();
    if !matches!(network, Network::Closed) {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    let mut pairs = vec![rule(&[(0, Op::Ne, libc::AF_UNIX)])?];
    if abilities.landlock >= GOVERNS_UNIX_SOCKETS {
        families.push(libc::AF_UNIX);
    } else {
        // One end of a datagram pair can be pointed at any socket. Linux reads "raw" as "datagram".
        pairs.extend([rule(&[(1, masked(0xf), libc::SOCK_DGRAM)])?, rule(&[(1, masked(0xf), libc::SOCK_RAW)])?]);
    }
    denied.insert(libc::SYS_socketpair, pairs);
    let other_family: Vec<_> = families.into_iter().map(|family| (0, Op::Ne, family)).collect();
    let not_routing = rule(&[(0, Op::Eq, libc::AF_NETLINK), (2, Op::Ne, libc::NETLINK_ROUTE)])?;
    let sockets = if other_family.is_empty() { Vec::new() } else { vec![rule(&other_family)?, not_routing] };
    denied.insert(libc::SYS_socket, sockets);

    if matches!(network, Network::Open) && abilities.guards {
        let sets = |(level, option)| rule(&[(1, Op::Eq, level), (2, Op::Eq, option)]);
        denied.insert(libc::SYS_setsockopt, crate::hops::LIMITS.into_iter().map(sets).collect::<Result<_, _>>()?);
    }
    if !abilities.namespaces {
        denied.extend(SHARED_IPC.map(|call| (call, Vec::new())));
        denied.insert(libc::SYS_prlimit64, vec![rule(&[(0, Op::Ne, 0)])?]);
    }
    if !abilities.namespaces && abilities.landlock < GOVERNS_TRUNCATION {
        // Opening for reading, or in the no-access mode 3, truncates without Landlock's write right.
        let truncating = |flags: u8| {
            let mode = |mode| rule(&[(flags, masked(libc::O_ACCMODE | libc::O_TRUNC), mode | libc::O_TRUNC)]);
            [libc::O_RDONLY, libc::O_ACCMODE].into_iter().map(mode).collect::<Result<Vec<_>, _>>()
        };
        denied.insert(libc::SYS_truncate, Vec::new());
        denied.insert(libc::SYS_openat, truncating(2)?);
        #[cfg(target_arch = "x86_64")]
        denied.insert(libc::SYS_open, truncating(1)?);
    }

    let refuse = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(denied, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?;
    Ok([not_implemented(), filter.try_into()?].concat())
}

/// Answers `ENOSYS` to the opaque calls, and to the x32 numbering, which would bypass every rule.
/// `seccompiler` has only one answer for each filter, and a second filter costs as much again.
fn not_implemented() -> BpfProgram {
    const X32: u32 = 0x4000_0000;
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (test, number) in OPAQUE.map(|call| (libc::BPF_JEQ, call as u32)).into_iter().chain([(libc::BPF_JGE, X32)]) {
        program.push(step(libc::BPF_JMP | test | libc::BPF_K, 1, number));
        program.push(step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32));
    }
    program
}
