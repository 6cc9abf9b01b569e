//! The index on disk: cards and vectors in SQLite, which several servers share.
//!
//! It is only a cache. A file that is damaged, or has a row that fails its checksum, is made anew, and
//! one that cannot be written costs only time. A connection lasts for one operation, so the files
//! can be deleted at any moment.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use lilux_search::Words;
use rusqlite::{Connection, ErrorCode, Transaction, TransactionBehavior, types::FromSqlError};

use super::card::{Card, Key};
use crate::{Library, Places};

pub(super) struct Store {
    path: PathBuf,
    schema: &'static str,
    emptied: AtomicBool,
}

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn unsealed(bytes: &[u8]) -> Result<&[u8], FromSqlError> {
    let sound =
        bytes.split_last_chunk().filter(|(content, checksum)| crc32fast::hash(content).to_le_bytes() == **checksum);
    sound.map(|(content, _)| content).ok_or(FromSqlError::InvalidType)
}

impl Store {
    pub(super) fn of_cards(library: &Library) -> Self {
        let schema = "CREATE TABLE IF NOT EXISTS cards (shelf TEXT, id TEXT, card BLOB, PRIMARY KEY (shelf, id))";
        Self { path: library.places().cache.join("index/v1.sqlite"), schema, emptied: false.into() }
    }

    pub(super) fn of_vectors(library: &Library) -> Self {
        let schema =
            "CREATE TABLE IF NOT EXISTS vectors (model TEXT, content BLOB, vector BLOB, PRIMARY KEY (model, content))";
        Self { path: library.places().cache.join("vectors/v1.sqlite"), schema, emptied: false.into() }
    }

    /// Whether an operation found the file damaged, and all its rows went with it.
    pub(super) fn was_emptied(&self) -> bool {
        self.emptied.load(Ordering::Relaxed)
    }

    fn attempt(
        &self,
        behavior: TransactionBehavior,
        work: &mut impl FnMut(&Transaction<'_>) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        self.path.parent().into_iter().for_each(|folder| drop(Places::private_folder(folder.into())));
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(Duration::from_secs(5))?;
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA page_size = 16384")?;
        // Two servers that make the file at once can collide here. One's success sets the mode for both.
        let _ = connection.pragma_update(None, "journal_mode", "WAL");
        connection.execute_batch(self.schema)?;
        let transaction = connection.transaction_with_behavior(behavior)?;
        work(&transaction)?;
        transaction.commit()
    }

    fn run(&self, behavior: TransactionBehavior, mut work: impl FnMut(&Transaction<'_>) -> rusqlite::Result<()>) {
        let mut outcome = self.attempt(behavior, &mut work);
        let is_damage = |error: &rusqlite::Error| {
            matches!(
                error.sqlite_error_code(),
                None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
            )
        };
        if outcome.as_ref().is_err_and(is_damage) {
            tracing::warn!("{} is damaged, and is being rebuilt.", self.path.display());
            ["sqlite-wal", "sqlite-shm", "sqlite"]
                .iter()
                .for_each(|ending| drop(std::fs::remove_file(self.path.with_extension(ending))));
            self.emptied.store(true, Ordering::Relaxed);
            outcome = self.attempt(behavior, &mut work);
        }
        outcome.unwrap_or_else(|error| tracing::warn!("{} cannot be used: {error}", self.path.display()));
    }

    pub(super) fn each_card(&self, folder: &str, mut visit: impl FnMut(&str, Card, Words)) {
        self.run(TransactionBehavior::Deferred, |database| {
            let mut statement = database.prepare("SELECT id, card FROM cards WHERE shelf = ?")?;
            let mut rows = statement.query([folder])?;
            while let Some(row) = rows.next()? {
                // A card that another version wrote may not parse. It is only a miss.
                if let Ok((card, words)) = postcard::from_bytes(unsealed(row.get_ref(1)?.as_blob()?)?) {
                    visit(row.get_ref(0)?.as_str()?, card, words);
                }
            }
            Ok(())
        });
    }

    pub(super) fn put_cards<'a>(
        &self,
        folder: &str,
        cards: impl Iterator<Item = (&'a str, &'a (Card, Words))> + Clone,
    ) {
        self.run(TransactionBehavior::Immediate, |database| {
            let mut statement = database.prepare("INSERT OR REPLACE INTO cards VALUES (?, ?, ?)")?;
            cards.clone().try_for_each(|(id, card)| {
                statement.execute((folder, id, sealed(postcard::to_stdvec(card).unwrap_or_default()))).map(drop)
            })
        });
    }

    pub(super) fn drop_cards(&self, folder: &str, ids: &[String]) {
        if !ids.is_empty() {
            self.run(TransactionBehavior::Immediate, |database| {
                let mut statement = database.prepare("DELETE FROM cards WHERE shelf = ? AND id = ?")?;
                ids.iter().try_for_each(|id| statement.execute((folder, id)).map(drop))
            });
        }
    }

    /// Calls `found` for each of `keys` that has a vector.
    pub(super) fn vectors(&self, model: &str, keys: &[Key], mut found: impl FnMut(Key, Vec<f32>)) {
        self.run(TransactionBehavior::Deferred, |database| {
            let mut statement = database.prepare("SELECT vector FROM vectors WHERE model = ? AND content = ?")?;
            for key in keys {
                let mut rows = statement.query((model, key))?;
                if let Some(row) = rows.next()? {
                    let bytes = unsealed(row.get_ref(0)?.as_blob()?)?;
                    found(*key, bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect());
                }
            }
            Ok(())
        });
    }

    pub(super) fn put_vectors(&self, model: &str, vectors: &[(Key, Vec<f32>)]) {
        self.run(TransactionBehavior::Immediate, |database| {
            let mut statement = database.prepare("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)")?;
            let bytes = |vector: &[f32]| sealed(vector.iter().flat_map(|number| number.to_le_bytes()).collect());
            vectors.iter().try_for_each(|(key, vector)| statement.execute((model, key, bytes(vector))).map(drop))
        });
    }
}
