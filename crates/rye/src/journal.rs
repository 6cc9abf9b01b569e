//! The events of one run or thread: a file of JSON lines in the state folder, only ever appended to.
//! Whoever works on it holds its lock, so a log that can be locked has no live owner.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use lilux::{Code, Error, Library, Overwrite, Result};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

const HEADER: &str = "{\"version\":1}";
/// A reader holds the lock for an instant, to see whether anyone else does.
const LOCK_TRIES: u32 = 20;

pub(crate) struct Journal {
    file: File,
    path: PathBuf,
    _lock: File,
}

/// What is locked for the file at `path`. Windows lets nobody read a locked file, so there it is one beside it.
fn lock_path(path: &Path) -> PathBuf {
    if cfg!(windows) { path.with_extension("lock") } else { path.into() }
}

/// Opens that, without locking it yet.
pub(crate) fn lock_of(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(cfg!(windows)).truncate(false).open(lock_path(path))
}

/// Where the logs of one sort are kept.
#[derive(Clone, Copy)]
pub(crate) struct Journals {
    pub(crate) folder: &'static str,
    /// What one of them is called.
    pub(crate) noun: &'static str,
}

impl Journals {
    pub(crate) fn absent(self, id: &str) -> Error {
        let id: String = id.chars().take(60).collect();
        Error::new(Code::NotFound, format!("There is no {} {id:?} here.", self.noun), "Check it, and `project_path`.")
    }

    fn unopened(self, id: &str, path: &Path, error: &std::io::Error) -> Error {
        if error.kind() == std::io::ErrorKind::NotFound { self.absent(id) } else { Error::io("open", path, error) }
    }

    pub(crate) fn path(self, id: &str, library: &Library) -> Result<PathBuf> {
        let is_id = id.len() == 24 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let path = is_id.then(|| library.places().state.join(self.folder).join(format!("{id}.jsonl")));
        path.ok_or_else(|| self.absent(id))
    }

    /// Newest first: an id starts with its time.
    pub(crate) fn ids(self, library: &Library) -> Vec<String> {
        let files = std::fs::read_dir(library.places().state.join(self.folder)).into_iter().flatten().flatten();
        let mut ids: Vec<String> =
            files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".jsonl")?.into())).collect();
        ids.sort_by(|a, b| b.cmp(a));
        ids
    }

    pub(crate) fn create(self, id: &str, first: &impl Serialize, library: &Library) -> Result<Journal> {
        let text = format!("{HEADER}\n{}\n", json!(first));
        library.disk().write(&self.path(id, library)?, text.as_bytes(), Overwrite::No)?;
        self.open(id, library)
    }

    /// Takes the log over. A last line that a crash cut short is dropped: nothing has acted on it.
    pub(crate) fn open(self, id: &str, library: &Library) -> Result<Journal> {
        let path = self.path(id, library)?;
        // Windows cannot shorten a file that is open for appending alone.
        let opened = File::options().write(true).open(&path).and_then(|file| Ok((file, lock_of(&path)?)));
        let (file, lock) = opened.map_err(|error| self.unopened(id, &path, &error))?;
        let mut tries = (0..LOCK_TRIES).map(|wait| std::thread::sleep(Duration::from_millis(wait.into())));
        if !tries.any(|()| lock.try_lock().is_ok()) {
            return Err(Error::new(Code::Denied, format!("The {} is running.", self.noun), "Wait for it to stop."));
        }
        let failed = |error| Error::io("read", &path, &error);
        let whole = std::fs::read(&path).map_err(failed)?.iter().rposition(|&byte| byte == b'\n');
        file.set_len(whole.map_or(0, |at| at as u64 + 1)).map_err(failed)?;
        Ok(Journal { file, path, _lock: lock })
    }

    pub(crate) fn is_held(self, id: &str, library: &Library) -> bool {
        let file = self.path(id, library).ok().and_then(|path| File::open(lock_path(&path)).ok());
        file.is_some_and(|file| file.try_lock_shared().is_err())
    }

    pub(crate) fn read<T: DeserializeOwned>(
        self,
        id: &str,
        library: &Library,
    ) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
        let path = self.path(id, library)?;
        let mut file = BufReader::new(File::open(&path).map_err(|error| self.unopened(id, &path, &error))?);
        let mut lines = std::iter::from_fn(move || {
            let mut line = Vec::new();
            file.read_until(b'\n', &mut line).map(|_| (line.pop() == Some(b'\n')).then_some(line)).transpose()
        });
        let unreadable = move |cause: &dyn std::fmt::Display| {
            Error::new(Code::Failed, format!("{} cannot be read: {cause}", path.display()), "Upgrade this program.")
        };
        if lines.next().transpose().map_err(|error| unreadable(&error))?.is_none_or(|first| first != HEADER.as_bytes())
        {
            return Err(unreadable(&"it is of another format"));
        }
        Ok(lines.map(move |line| {
            serde_json::from_slice(&line.map_err(|error| unreadable(&error))?).map_err(|error| unreadable(&error))
        }))
    }
}

pub(crate) fn new_id() -> Result<String> {
    let random = getrandom::u64().map_err(|error| Error::new(Code::Failed, error.to_string(), "Try again."))?;
    Ok(format!("{:011x}{:013x}", now(), random >> 12))
}

/// Milliseconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

impl Journal {
    pub(crate) fn append(&self, event: &impl Serialize) -> Result<()> {
        let text = format!("{}\n", json!(event));
        let failed = |error| Error::io("write", &self.path, &error);
        let length = (&self.file).seek(SeekFrom::End(0)).map_err(failed)?;
        // Half a line, on a full disk, would spoil the next one.
        (&self.file).write_all(text.as_bytes()).inspect_err(|_| drop(self.file.set_len(length))).map_err(failed)
    }

    /// Before anything with effects starts, so that not even a power cut has it done twice.
    pub(crate) fn flush(&self) -> Result<()> {
        self.file.sync_data().map_err(|error| Error::io("write", &self.path, &error))
    }

    /// A log that will not go now is swept when it is old.
    pub(crate) fn discard(self) {
        let _ = std::fs::remove_file(&self.path).and_then(|()| std::fs::remove_file(lock_path(&self.path)));
    }
}
