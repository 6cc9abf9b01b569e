//! Counts and weighs the warden's descendants.

use std::fs;

use rustix::process::{Pid, Signal};

use crate::{Limits, Outcome};

/// The limit that the process tree has passed, if any.
pub(crate) fn breach(_leader: Pid, limits: Limits) -> Option<Outcome> {
    let processes = descendants(limits.processes);
    if processes.len() > limits.processes {
        return Some(Outcome::TooManyProcesses);
    }
    let exceeds = |file, fields| processes.iter().map(|&pid| bytes(pid, file, fields)).sum::<u64>() > limits.memory;
    // The first sum is cheap, but counts a page once for each process that shares it.
    (exceeds("status", ["RssAnon:", "RssShmem:"]) && exceeds("smaps_rollup", ["Pss_Anon:", "Pss_Shmem:"]))
        .then_some(Outcome::OutOfMemory)
}

pub(crate) fn kill_descendants() {
    if rustix::process::getpid().is_init() {
        // SAFETY: no memory is involved. As process 1 of the job's namespace, "all" is the job.
        unsafe { libc::kill(-1, libc::SIGKILL) };
        return;
    }
    for pid in descendants(usize::MAX).into_iter().filter_map(Pid::from_raw) {
        let _ = rustix::process::kill_process(pid, Signal::KILL);
    }
}

/// Stops looking once there are more than `enough`.
fn descendants(enough: usize) -> Vec<i32> {
    let mut found = vec![rustix::process::getpid().as_raw_pid()];
    let mut next = 0;
    while let Some(&pid) = found.get(next).filter(|_| found.len() - 1 <= enough) {
        for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().filter_map(|child| child.parse::<i32>().ok()));
        }
        next += 1;
    }
    found.split_off(1)
}

fn bytes(pid: i32, file: &str, fields: [&str; 2]) -> u64 {
    let text = match fs::read(format!("/proc/{pid}/{file}")) {
        Ok(text) => text,
        // A process can hide its maps, but not its status.
        Err(_) if file != "status" => return bytes(pid, "status", ["RssAnon:", "RssShmem:"]),
        Err(_) => return 0,
    };
    let kibibytes = |line: &str| {
        let value = fields.iter().find_map(|field| line.strip_prefix(field))?;
        value.split_whitespace().next()?.parse::<u64>().ok()
    };
    String::from_utf8_lossy(&text).lines().filter_map(kibibytes).sum::<u64>() * 1024
}
