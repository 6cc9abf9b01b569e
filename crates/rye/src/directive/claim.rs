//! Ties a call to its run, so that the same call, sent again after a crash or a cancellation, finds
//! that run instead of repeating its steps.
//!
//! A claim is a file named for the directive, the project and the inputs. It holds the run's id
//! until the caller has been told how the run ended.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
    time::Duration,
};

use lilux::{Call, Chain, Digest, Error, Library, Object, Result};
use serde_json::json;

const WAIT: Duration = Duration::from_millis(10);

pub(super) struct Claim {
    path: PathBuf,
    file: File,
    /// Makes equal calls take turns.
    _lock: File,
}

pub(super) fn folder(library: &Library) -> PathBuf {
    library.places().state.join("run-claims-v1")
}

pub(super) fn path(chain: &Chain, inputs: &Object, library: &Library) -> PathBuf {
    let (item, project) = (&chain.head().item, library.project().map(|project| project.to_string_lossy()));
    let mut call = json!([item.space(), item.id(), project, inputs]);
    call.sort_all_objects();
    folder(library).join(Digest::of([call.to_string()]).to_string())
}

impl Claim {
    /// Waits for an equal call that is still under way, or still stopping.
    pub(super) fn take(path: PathBuf, call: &Call) -> Result<Self> {
        let failed = |error| Error::io("use", &path, &error);
        loop {
            // Another call may make the claim's file, and even remove it again, at the same time.
            let make = || {
                call.library()
                    .disk()
                    .write(&path, b"", lilux::Overwrite::No)
                    .or_else(|error| path.exists().then_some(()).ok_or(error))
            };
            make().or_else(|_| make())?;
            let lock = match crate::journal::lock_of(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened.map_err(failed)?,
            };
            while let Err(refusal) = lock.try_lock() {
                match refusal {
                    std::fs::TryLockError::WouldBlock => call.sleep(WAIT)?,
                    std::fs::TryLockError::Error(error) => return Err(failed(error)),
                }
            }
            // The call that held the lock may have removed the file meanwhile.
            match File::options().write(true).open(&path).and_then(|file| Ok((is_linked(&lock)?, file))) {
                Ok((true, file)) => return Ok(Self { path, file, _lock: lock }),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error)),
                _ => {}
            }
        }
    }

    /// The run of an earlier call that was never answered, and how long ago that began.
    pub(super) fn run(&self) -> Result<Option<(String, Duration)>> {
        let read = || {
            Ok((std::fs::read_to_string(&self.path)?, self.file.metadata()?.modified()?.elapsed().unwrap_or_default()))
        };
        let found = read().map_err(|error| Error::io("read", &self.path, &error))?;
        Ok(Some(found).filter(|(id, _)| !id.is_empty()))
    }

    /// All ids have one length, so a new one covers the old.
    pub(super) fn set(&mut self, run: &str) -> Result<()> {
        self.file
            .write_all(run.as_bytes())
            .and_then(|()| self.file.sync_data())
            .map_err(|error| Error::io("write", &self.path, &error))
    }
}

#[cfg(unix)]
fn is_linked(file: &File) -> io::Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) > 0)
}

#[cfg(not(unix))]
fn is_linked(file: &File) -> io::Result<bool> {
    file.metadata().map(|_| true)
}

/// Frees the call at `path` for a new run, if it is still tied to `run`.
pub(super) fn release(path: &std::path::Path, run: &str, call: &Call) {
    if std::fs::read_to_string(path).is_ok_and(|tied| tied == run) {
        call.library().disk().remove(path).unwrap_or_else(|error| call.warn(error));
    }
}
