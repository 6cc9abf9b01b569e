//! The warden as a process: how it is started, and what it sets and keeps for itself.

use std::{fs::File, io, os::unix::process::CommandExt, path::PathBuf, process::Command};

use rustix::process::{Resource, Rlimit};

use crate::{Abilities, Cover, Refused};

pub(crate) const FLAG: &str = "--lilux-warden";
/// In the folder of a warden that starts ahead of its job: an [`Expected`].
pub(crate) const EXPECTED: &str = "expected.json";

/// What the next job will probably want: what the last one did.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Expected {
    pub(crate) covered: Vec<Cover>,
    /// The tree that gets an empty layer.
    pub(crate) layered: Option<PathBuf>,
    pub(crate) has_own_network: bool,
}

/// The cause of a failure to start that becomes [`Outcome::NoLayer`](crate::Outcome::NoLayer).
pub(crate) const NO_LAYER: io::ErrorKind = io::ErrorKind::CrossesDevices;

/// A warden runs one job, so this is that job's.
pub(crate) static REFUSED: parking_lot::Mutex<Refused> =
    parking_lot::Mutex::new(Refused { writes: Vec::new(), hosts: Vec::new() });

/// Adds to one of the lists of [`REFUSED`], which a job must not be able to grow without end.
#[cfg(target_os = "linux")]
pub(crate) fn note<T: PartialEq>(list: &mut Vec<T>, entry: T) {
    if list.len() < 16 && !list.contains(&entry) {
        list.push(entry);
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn note_refused_write(path: &std::path::Path) {
    note(&mut REFUSED.lock().writes, PathBuf::from(&*path.to_string_lossy()));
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
