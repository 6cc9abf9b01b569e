//! A function of this program, run in a confined copy of it that can be killed.

use std::{io, path::PathBuf, time::Duration};

use lilux_sandbox::{Job, Running, Streams};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    process::ChildStdout,
};

use super::{confinement, launch};
use crate::{Call, Code, Context, Error, Result, runtime::RUNTIME};

const FLAG: &str = "--lilux-worker";

/// A process with no file, network or environment, spoken to in lines. Dropping it ends it.
pub struct Worker {
    running: Running,
    input: Box<dyn AsyncWrite + Send + Unpin>,
    output: BufReader<ChildStdout>,
}

impl Context {
    /// Names `work` as something that [`Call::start_worker`] can run. It talks over standard input
    /// and output. In a worker's own process this runs it, and never returns.
    pub fn worker(&mut self, name: &'static str, work: fn()) {
        if std::env::args_os().skip(1).eq([FLAG, name].map(std::ffi::OsString::from)) {
            work();
            std::process::exit(0);
        }
    }
}

impl Call {
    /// Starts a worker. Where the system has no sandbox it is not confined, so a primitive that uses
    /// one must then say that it is [`unconfined`](crate::Permissions::unconfined).
    pub fn start_worker(&self, name: &str, memory_mb: u64) -> Result<Worker> {
        let lost = |error: io::Error| {
            Error::new(Code::Failed, format!("A worker could not be started: {error}"), "Try again.")
        };
        let (library, is_confined) = (&self.library, lilux_sandbox::abilities().confines);
        let program = PathBuf::from(crate::places::program().map_err(lost)?);
        let (warden, scratch) = launch::warden(is_confined, library)?;
        let limits = lilux_sandbox::Limits { memory: memory_mb << 20, processes: 1, file_size: 0, is_lasting: false };
        let confinement = is_confined.then(|| confinement::bare(&program, &scratch, library));
        let args = vec![FLAG.into(), name.into()];
        let job = Job { program, args, env: Vec::new(), cwd: scratch, limits, confinement, is_call: false };
        let (running, Streams { stdin, stdout, .. }) = self.wait(async { warden.run(&job).await.map_err(lost) })?;
        Ok(Worker { running, input: stdin, output: BufReader::new(stdout) })
    }
}

impl Worker {
    /// Sends `line`, if there is one, and waits for the next line of at most `limit` bytes. The
    /// codes `Timeout`, `TooLarge` and `Limit` (its memory) say what else happened.
    pub fn exchange(&mut self, line: Option<&str>, patience: Duration, limit: usize, call: &Call) -> Result<String> {
        let stopped = |code, why: &str| Error::new(code, why, "Make it do less.");
        let talk = async {
            if let Some(line) = line {
                // If the worker has died, the read that follows reports how.
                let _ = self.input.write_all(format!("{line}\n").as_bytes()).await;
            }
            let mut answer = String::new();
            match (&mut self.output).take(limit as u64).read_line(&mut answer).await {
                Ok(_) if answer.ends_with('\n') => Ok(answer),
                Ok(length) if length == limit => Err(stopped(Code::TooLarge, "It wrote too much.")),
                _ => Err(match self.running.wait().await {
                    Ok(lilux_sandbox::Outcome::OutOfMemory) => stopped(Code::Limit, "It used too much memory."),
                    outcome => stopped(Code::Failed, &format!("Its process ended: {outcome:?}")),
                }),
            }
        };
        call.wait(async {
            tokio::time::timeout(patience, talk)
                .await
                .unwrap_or_else(|_| Err(stopped(Code::Timeout, "It ran too long.")))
        })
    }

    /// Ends it, and waits until it is gone.
    pub fn stop(mut self) {
        RUNTIME.block_on(self.running.stop());
    }
}
