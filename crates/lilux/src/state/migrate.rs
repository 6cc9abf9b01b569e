//! The one place where the store is made and upgraded, and takes in the files of earlier versions.
//!
//! Those files are first moved into a folder with a new name. One transaction then imports them and
//! records that name, and the folder is removed. So whenever the process is killed, the next one
//! imports each file exactly once.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use rusqlite::Connection;

use super::{Edit, Log, State};
use crate::{Code, Error, Places, Result, digest::random_token};

/// The store's version is the number of these that have run. The list is only ever appended to.
const MIGRATIONS: [&str; 1] = ["
    CREATE TABLE records (
        revision INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
        UNIQUE (name, key)
    );
    CREATE TABLE events (number INTEGER PRIMARY KEY, entry TEXT NOT NULL);
    CREATE TABLE learned (number INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL);
"];
const IMPORTING: &str = "importing-";

/// How an earlier version kept what now goes into a table or a log.
#[derive(Clone, Copy)]
enum Earlier {
    /// A JSON file, or a folder of them named for their keys.
    Json(&'static str),
    /// A folder of text files, named for their keys.
    Texts(&'static str),
    /// A folder of empty files, whose paths are the keys.
    Keys(&'static str),
    Lines(Log),
}

/// By path within the state folder. Of two files for one log, the older comes first.
const EARLIER: [(&str, Earlier); 14] = [
    ("approvals", Earlier::Json("approvals")),
    ("waiting", Earlier::Json("questions")),
    ("spending.json", Earlier::Json("spending")),
    ("runes.json", Earlier::Json("runes")),
    ("lab/recordings", Earlier::Json("recordings")),
    ("lab/verified", Earlier::Texts("verified_drafts")),
    ("lab/typed", Earlier::Keys("typed_recipes")),
    ("accepted-v1", Earlier::Keys("accepted_content")),
    ("authors-v1", Earlier::Keys("authors_keys")),
    ("pulled-v1", Earlier::Keys("pulled_content")),
    ("keyring-names-v1", Earlier::Keys("keyring_names")),
    ("audit.1.jsonl", Earlier::Lines(Log::EVENTS)),
    ("audit.jsonl", Earlier::Lines(Log::EVENTS)),
    ("learned.jsonl", Earlier::Lines(Log::LEARNED)),
];

fn interrupted(folder: &Path) -> Option<PathBuf> {
    let mut entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.find(|entry| entry.file_name().to_string_lossy().starts_with(IMPORTING)).map(|entry| entry.path())
}

pub(super) fn has_earlier_files(folder: &Path) -> bool {
    EARLIER.iter().any(|(path, _)| folder.join(path).exists()) || interrupted(folder).is_some()
}

/// A connection to a store of the current version, with no file of an earlier one left beside it.
pub(super) fn open(state: &State, connect: impl Fn() -> rusqlite::Result<Connection>) -> Result<Connection> {
    let (folder, path, fault) = (&state.folder, state.path(), |error| state.fault(error));
    let version = |connection: &Connection| {
        let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0)).map_err(fault)?;
        let message = format!("The state store, {}, is of a later version of this program.", path.display());
        Some(version as usize)
            .filter(|version| *version <= MIGRATIONS.len())
            .ok_or_else(|| Error::new(Code::Failed, message, "Upgrade this program."))
    };
    if let Some(connection) = path.exists().then(&connect).transpose().map_err(fault)?
        && version(&connection)? == MIGRATIONS.len()
        && !has_earlier_files(folder)
    {
        return Ok(connection);
    }
    let _alone = Places::lock(folder, "state")?;
    let mut options = File::options();
    // SQLite gives its other files the same mode.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    if !path.exists() {
        options.write(true).create_new(true).open(&path).map_err(|error| Error::io("create", &path, &error))?;
    }
    let mut connection = connect().map_err(fault)?;
    let done = version(&connection)?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").map_err(fault)?;
    for (script, version) in MIGRATIONS.iter().zip(1..).skip(done) {
        connection
            .execute_batch(&format!("BEGIN; {script}; PRAGMA user_version = {version}; COMMIT"))
            .map_err(fault)?;
    }
    while has_earlier_files(folder) {
        let batch = interrupted(folder).map_or_else(|| gather(folder), Ok)?;
        import(&batch, &mut connection, state)?;
        std::fs::remove_dir_all(&batch).map_err(|error| Error::io("remove", &batch, &error))?;
    }
    Ok(connection)
}

fn in_batch(batch: &Path, path: &str) -> PathBuf {
    batch.join(path.replace('/', "-"))
}

fn gather(folder: &Path) -> Result<PathBuf> {
    let batch = Places::private_folder(folder.join(format!("{IMPORTING}{}", random_token())))?;
    for (path, _) in EARLIER.iter().filter(|(path, _)| folder.join(path).exists()) {
        let from = folder.join(path);
        std::fs::rename(&from, in_batch(&batch, path)).map_err(|error| Error::io("move", &from, &error))?;
    }
    Ok(batch)
}

/// Each file at or below `root`, oldest first, with its path from there. Hidden ones were only ever temporary.
fn files(root: &Path) -> io::Result<Vec<(String, Vec<u8>)>> {
    let (mut pending, mut found) = (Vec::from_iter(root.exists().then(|| root.to_owned())), Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                std::fs::read_dir(path)?
                    .map(|entry| entry.map(|entry| entry.path()))
                    .collect::<io::Result<Vec<_>>>()?,
            );
        } else if !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
            let key = path.strip_prefix(root).unwrap_or(&path).to_string_lossy().replace('\\', "/");
            found.push((path.metadata()?.modified()?, key, std::fs::read(&path)?));
        }
    }
    found.sort();
    Ok(found.into_iter().map(|(_, key, content)| (key, content)).collect())
}

fn import(batch: &Path, connection: &mut Connection, state: &State) -> Result<()> {
    let (name, fault) = (batch.file_name().unwrap_or_default().to_string_lossy(), |error| state.fault(error));
    let transaction = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate).map_err(fault)?;
    let select = "SELECT count(*) FROM records WHERE name = 'imports' AND key = ?";
    if transaction.query_row(select, [&name], |row| row.get(0)).map_err(fault)? {
        return Ok(());
    }
    for (path, earlier) in EARLIER {
        let root = in_batch(batch, path);
        for (key, content) in files(&root).map_err(|error| Error::io("read", &root, &error))? {
            let text = String::from_utf8_lossy(&content);
            let edit = match earlier {
                Earlier::Json(table) => Edit::raw(table, key.trim_end_matches(".json").into(), text.into()),
                Earlier::Texts(table) => Edit::raw(table, key, serde_json::Value::from(text).to_string()),
                Earlier::Keys(table) => Edit::raw(table, key, "null".into()),
                Earlier::Lines(Log(log)) => {
                    let mut insert =
                        transaction.prepare(&format!("INSERT INTO {log} (entry) VALUES (?)")).map_err(fault)?;
                    text.lines()
                        .filter(|line| !line.is_empty())
                        .try_for_each(|line| insert.execute([line]).map(drop))
                        .map_err(fault)?;
                    continue;
                }
            };
            edit.make(&transaction).map_err(fault)?;
        }
    }
    Edit::raw("imports", name.into(), "null".into()).make(&transaction).map_err(fault)?;
    transaction.commit().map_err(fault)
}
