//! The warden as a process: how it is started, and what it sets and keeps for itself.

use std::{fs::File, io, os::unix::process::CommandExt, path::PathBuf, process::Command};

use rustix::process::{Resource, Rlimit};

use crate::Abilities;

pub(crate) const FLAG: &str = "--lilux-warden";
/// In the folder of a warden that starts ahead of its job: the files that the job will probably want covered.
pub(crate) const EXPECTED_COVERS: &str = "expected-covers.json";

/// A warden runs one job, so these are that job's.
pub(crate) static REFUSED_WRITES: parking_lot::Mutex<Vec<PathBuf>> = parking_lot::Mutex::new(Vec::new());
#[cfg(target_os = "linux")]
const MAX_REFUSED_WRITES: usize = 16;

#[cfg(target_os = "linux")]
pub(crate) fn note_refused_write(path: &std::path::Path) {
    let (path, mut all) = (PathBuf::from(&*path.to_string_lossy()), REFUSED_WRITES.lock());
    if all.len() < MAX_REFUSED_WRITES && !all.contains(&path) {
        all.push(path);
    }
}

/// The command that starts a warden. With no further argument it runs the self-test.
pub(crate) fn command(abilities: Abilities) -> io::Result<Command> {
    let mut command = Command::new(own_executable()?);
    command.arg0("lilux").arg(FLAG).arg(serde_json::to_string(&abilities)?).env_clear().current_dir("/");
    Ok(command)
}

/// On Linux the path stays valid when an upgrade replaces the file on disk.
fn own_executable() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Lets go of the inherited streams, so that they close when the job's processes are gone.
pub(crate) fn release_streams() -> io::Result<()> {
    let null = File::open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}

/// Lowers a resource limit for good, unless it is lower already.
pub(crate) fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(rustix::process::getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
    Ok(rustix::process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}
