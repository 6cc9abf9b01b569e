//! Records of one type, by key.

use std::{marker::PhantomData, sync::Arc};

use rusqlite::{Connection, OptionalExtension};
use serde::{Serialize, de::DeserializeOwned};

use super::State;
use crate::{Code, Error, Result};

const MAX_PARSED: usize = 256;

/// The records of one name in the [`State`]. A table of `()` is a set of keys.
pub struct Table<T>(&'static str, PhantomData<fn() -> T>);

/// A change of one record, for [`State::apply`].
#[derive(Debug, Clone)]
pub struct Edit {
    table: &'static str,
    key: String,
    /// As JSON. `None` removes the record.
    value: Option<String>,
}

impl Edit {
    pub(super) fn raw(table: &'static str, key: String, value: String) -> Self {
        Self { table, key, value: Some(value) }
    }

    pub(super) fn make(self, connection: &Connection) -> rusqlite::Result<usize> {
        let Self { table, key, value } = self;
        match value {
            Some(value) => connection
                .prepare_cached("INSERT OR REPLACE INTO records (name, key, value) VALUES (?, ?, ?)")?
                .execute((table, key, value)),
            None => connection.prepare_cached("DELETE FROM records WHERE name = ? AND key = ?")?.execute((table, key)),
        }
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| {
        Error::new(Code::Failed, format!("This cannot be stored: {error}"), "Use folders whose paths are UTF-8.")
            .caused_by(error)
    })
}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Table<T> {
    /// `name` must be no other table's.
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    /// A record that cannot be read counts as absent, so that it can be written anew.
    fn parse(&self, key: &str, text: &str) -> Option<T> {
        let unreadable = |error: &_| tracing::warn!("The record {key:?} of `{}` cannot be read: {error}", self.0);
        serde_json::from_str(text).inspect_err(unreadable).ok()
    }

    /// The record under `key`. It is parsed again only once it has changed.
    pub fn get(&self, key: &str, state: &State) -> Result<Option<Arc<T>>> {
        state.read(|open| {
            let name = (self.0, key.to_owned());
            let known =
                open.parsed.get(&name).and_then(|(revision, value)| Some((*revision, value.clone().downcast().ok()?)));
            let select = "SELECT revision, iif(revision IS ?, NULL, value) FROM records WHERE name = ? AND key = ?";
            let (mut select, known_revision) =
                (open.connection.prepare_cached(select)?, known.as_ref().map(|known| known.0));
            let row = select.query_row((known_revision, self.0, key), |row| <(i64, Option<String>)>::try_from(row));
            let Some((revision, text)) = row.optional()? else { return Ok(None) };
            let Some(text) = text else { return Ok(known.map(|(_, value)| value)) };
            let value = self.parse(key, &text).map(Arc::new);
            if open.parsed.len() == MAX_PARSED {
                open.parsed.clear();
            }
            open.parsed.extend(value.clone().map(|value| (name, (revision, value as _))));
            Ok(value)
        })
    }

    /// Whether there is a record under `key`.
    pub fn has(&self, key: &str, state: &State) -> Result<bool> {
        self.get(key, state).map(|record| record.is_some())
    }

    /// Each key with its record, in the order in which they were last written.
    pub fn all(&self, state: &State) -> Result<Vec<(String, T)>> {
        let rows: Vec<(String, String)> = state.read(|open| {
            let mut select =
                open.connection.prepare_cached("SELECT key, value FROM records WHERE name = ? ORDER BY revision")?;
            select.query_map([self.0], |row| row.try_into())?.collect()
        })?;
        Ok(rows.into_iter().filter_map(|(key, text)| self.parse(&key, &text).map(|record| (key, record))).collect())
    }

    /// A number that rises whenever a record is written.
    pub(crate) fn revision(&self, state: &State) -> Result<Option<i64>> {
        state.read(|open| {
            let mut select = open.connection.prepare_cached("SELECT max(revision) FROM records WHERE name = ?")?;
            select.query_row([self.0], |row| row.get(0))
        })
    }

    /// The edit that puts `record` under `key`.
    pub fn put(&self, key: &str, record: &T) -> Result<Edit> {
        Ok(Edit::raw(self.0, key.into(), to_json(record)?))
    }

    /// The edit that removes the record under `key`.
    pub fn remove(&self, key: &str) -> Edit {
        Edit { table: self.0, key: key.into(), value: None }
    }

    /// Puts `record` under `key` now.
    pub fn set(&self, key: &str, record: &T, state: &State) -> Result<()> {
        state.apply([self.put(key, record)?]).map(drop)
    }

    /// Replaces a record by what `change` makes of it, while no other process can write. `change` must not use the store.
    pub fn update(&self, key: &str, state: &State, change: impl FnOnce(Option<T>) -> Result<T>) -> Result<T> {
        state.write(true, |transaction| {
            let select = "SELECT value FROM records WHERE name = ? AND key = ?";
            let old: Option<String> = transaction.query_row(select, (self.0, key), |row| row.get(0)).optional()?;
            let new =
                change(old.and_then(|text| self.parse(key, &text))).and_then(|new| Ok((self.put(key, &new)?, new)));
            match new {
                Ok((edit, new)) => edit.make(transaction).map(|_| Ok(new)),
                Err(refusal) => Ok(Err(refusal)),
            }
        })?
    }
}
