//! Systems without a warden (Windows): the program is a plain child, and nothing is confined.

use std::{io, path::Path, process::Stdio};

use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{Abilities, Job, Outcome, Streams};

/// Does nothing here.
pub fn take_over_if_warden() {}

/// There is nothing to prepare here.
pub async fn stand_by(_: std::path::PathBuf) {}

/// Nothing can be enforced here.
pub fn abilities() -> Abilities {
    Abilities::default()
}

/// A private folder that waits for its job.
pub struct Warden(TempDir);

impl Warden {
    /// Makes the folder below `root`.
    pub fn new(root: &Path, _confined: bool) -> io::Result<Self> {
        let folder = tempfile::tempdir_in(root)?;
        crate::OWN_FOLDERS
            .iter()
            .try_for_each(|name| std::fs::create_dir(folder.path().join(name)))
            .map(|()| Self(folder))
    }

    /// A folder for the job's files, removed when the job ends.
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Starts the job.
    pub async fn run(self, job: &Job) -> io::Result<(Running, Streams)> {
        if job.confinement.is_some() {
            return Err(io::Error::other("this system cannot confine a program"));
        }
        let mut command = Command::new(&job.program);
        command.args(&job.args).env_clear().envs(job.env.iter().cloned()).current_dir(&job.cwd);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("the program has no standard streams"));
        };
        let streams = Streams { stdin: Box::new(stdin), stdout, stderr, listeners: Vec::new() };
        Ok((Running { refused: crate::Refused::default(), child, _folder: self.0 }, streams))
    }
}

/// A job under way. Dropping it ends the job's process tree.
pub struct Running {
    /// Nothing is refused here.
    pub refused: crate::Refused,
    child: Child,
    _folder: TempDir,
}

impl Running {
    /// Waits for the job to end. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<Outcome> {
        Ok(Outcome::Exited(self.child.wait().await?.code().unwrap_or(-1)))
    }

    /// Ends the job.
    pub async fn stop(&mut self) {
        self.kill();
    }

    fn kill(&self) {
        if let Some(pid) = self.child.id() {
            let _ = std::process::Command::new("taskkill").args(["/T", "/F", "/PID", &pid.to_string()]).output();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}
