//! The state store: one SQLite file for what is not an item, which all of a person's servers share.

mod log;
mod migrate;
mod table;

use std::{
    any::Any,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, Transaction, TransactionBehavior, config::DbConfig};

pub(crate) use self::table::to_json;
pub use self::{
    log::Log,
    table::{Edit, Table},
};
use crate::{
    Code, Error, Result,
    stamp::{Stamp, inode},
};

const FILE: &str = "state.db";
/// How long a write waits for those of other processes.
const PATIENCE: Duration = Duration::from_secs(30);

/// A record's revision, and its value as it was parsed.
type Parsed = (i64, Arc<dyn Any + Send + Sync>);

/// The store. It is read and written through a [`Table`] or a [`Log`].
pub struct State {
    folder: PathBuf,
    open: Mutex<Option<Open>>,
}

struct Open {
    connection: Connection,
    /// The state folder as it was when it was last looked into, and the file's identity.
    seen: (Option<Stamp>, u64),
    /// Whether a commit waits for the disk.
    flushes: bool,
    parsed: HashMap<(&'static str, String), Parsed>,
}

fn stamp(folder: &Path) -> Option<Stamp> {
    Stamp::of(&folder.metadata().ok()?)
}

impl State {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, open: Mutex::default() }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(FILE)
    }

    fn identity(&self) -> u64 {
        self.path().metadata().map_or(0, |found| inode(&found))
    }

    fn fault(&self, error: rusqlite::Error) -> Error {
        let hint = match error.sqlite_error_code() {
            Some(rusqlite::ErrorCode::DiskFull) => "Free some disk space.",
            Some(rusqlite::ErrorCode::DatabaseCorrupt | rusqlite::ErrorCode::NotADatabase) => {
                "A person can restore the file, or move it away. Approvals are then asked for again."
            }
            _ => "Check the disk's free space and the folder's permissions, then try again.",
        };
        Error::new(Code::Failed, format!("The state store, {}, cannot be used: {error}", self.path().display()), hint)
            .caused_by(error)
    }

    /// Opens the file anew at its next use if it has been replaced, or an earlier version of the program
    /// has written files of its own. Each call starts with this.
    pub(crate) fn refresh(&self) {
        let (mut open, now) = (self.open.lock(), stamp(&self.folder));
        if let Some(Open { seen: (then, file), .. }) = open.as_mut().filter(|open| now.is_none() || open.seen.0 != now)
        {
            *then = now;
            if *file != self.identity() || migrate::has_earlier_files(&self.folder) {
                *open = None;
            }
        }
    }

    fn connect(&self) -> Result<Open> {
        let seen = stamp(&self.folder);
        let connect = || {
            let connection = Connection::open(self.path())?;
            connection.busy_timeout(PATIENCE)?;
            // The write-ahead log's files then stay, and the store can be read on a full or read-only disk.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            Ok(connection)
        };
        let connection = migrate::open(self, connect)?;
        // A process that finds nobody else there reads the whole of that log, so it is kept short.
        // The cache is small too, since it would fill with pages of the audit log that are never read again.
        let settings = "PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 256; \
            PRAGMA journal_size_limit = 2097152; PRAGMA cache_size = -256";
        connection.execute_batch(settings).map_err(|error| self.fault(error))?;
        Ok(Open { connection, seen: (seen, self.identity()), flushes: true, parsed: HashMap::new() })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Open) -> rusqlite::Result<T>) -> Result<T> {
        let mut slot = self.open.lock();
        // After a fault the connection is dropped: one that was opened on a read-only disk would stay read-only.
        let mut open = slot.take().map_or_else(|| self.connect(), Ok)?;
        let done = work(&mut open).map_err(|error| self.fault(error))?;
        *slot = Some(open);
        Ok(done)
    }

    /// Reading creates no store. Without one, the answer is the default.
    fn read<T: Default>(&self, work: impl FnOnce(&mut Open) -> rusqlite::Result<T>) -> Result<T> {
        let exists = self.open.lock().is_some() || self.path().exists() || migrate::has_earlier_files(&self.folder);
        if exists { self.with(work) } else { Ok(T::default()) }
    }

    /// All of `work` or none of it. With `flushes`, it is on the disk when this returns.
    fn write<T>(&self, flushes: bool, work: impl FnOnce(&Transaction<'_>) -> rusqlite::Result<T>) -> Result<T> {
        self.with(|open| {
            if std::mem::replace(&mut open.flushes, flushes) != flushes {
                open.connection.pragma_update(None, "synchronous", if flushes { "FULL" } else { "NORMAL" })?;
            }
            let transaction = open.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let done = work(&transaction)?;
            transaction.commit().map(|()| done)
        })
    }

    /// Makes all of `edits` or none, and flushes them. Returns how many records they changed.
    pub fn apply(&self, edits: impl IntoIterator<Item = Edit>) -> Result<usize> {
        self.write(true, |transaction| edits.into_iter().map(|edit| edit.make(transaction)).sum())
    }

    /// As [`apply`](Self::apply), for what may be lost in a power cut.
    pub fn note(&self, edit: Edit) -> Result<()> {
        self.write(false, |transaction| edit.make(transaction).map(drop))
    }

    /// Fails if the store, should there be one, cannot be read and written.
    pub fn check(&self) -> Result<()> {
        if self.read(|_| Ok(true))? { self.write(false, |_| Ok(())) } else { Ok(()) }
    }
}
