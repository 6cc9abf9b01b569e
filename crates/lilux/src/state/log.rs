//! Entries that are only ever added, and dropped when they are old.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::{State, table::to_json};
use crate::Result;

/// A log in the [`State`]. Its entries are numbered upward. Each is JSON, unless a crash cut it short
/// when an earlier version of the program kept it in a file.
#[derive(Clone, Copy)]
pub struct Log(pub(super) &'static str);

impl Log {
    /// What was executed, refused and approved.
    pub const EVENTS: Self = Self("events");
    /// The searches that led to an execution.
    pub(crate) const LEARNED: Self = Self("learned");

    /// Adds an entry, and returns its number. Without `flushes` it outlasts a crash, but perhaps not a power cut.
    pub fn append(self, entry: &impl Serialize, flushes: bool, state: &State) -> Result<i64> {
        let (insert, entry) = (format!("INSERT INTO {} (entry) VALUES (?)", self.0), to_json(entry)?);
        state.write(flushes, |transaction| transaction.prepare_cached(&insert)?.insert([entry]))
    }

    /// The numbers of the oldest entry and of the newest.
    pub fn span(self, state: &State) -> Result<Option<RangeInclusive<i64>>> {
        let select = format!("SELECT (SELECT min(number) FROM {0}), (SELECT max(number) FROM {0})", self.0);
        let ends = state.read(|open| open.connection.prepare_cached(&select)?.query_row([], |row| row.try_into()));
        ends.map(|(first, last): (Option<i64>, Option<i64>)| Some(first?..=last?))
    }

    /// What `choose` makes of the entries with these numbers, newest first, until it has made `limit`.
    pub fn newest<T>(
        self,
        numbers: RangeInclusive<i64>,
        limit: usize,
        state: &State,
        mut choose: impl FnMut(i64, &str) -> Option<T>,
    ) -> Result<Vec<T>> {
        let select = format!("SELECT number, entry FROM {} WHERE number BETWEEN ? AND ? ORDER BY number DESC", self.0);
        state.read(|open| {
            let mut select = open.connection.prepare_cached(&select)?;
            let rows =
                select.query_map(numbers.into_inner(), |row| Ok(choose(row.get(0)?, row.get_ref(1)?.as_str()?)))?;
            rows.filter_map(Result::transpose).take(limit).collect()
        })
    }

    /// Drops the entries whose numbers lie in any of `ranges`.
    pub fn remove(self, ranges: impl IntoIterator<Item = RangeInclusive<i64>>, state: &State) -> Result<()> {
        let delete = format!("DELETE FROM {} WHERE number BETWEEN ? AND ?", self.0);
        state.write(false, |transaction| {
            let mut delete = transaction.prepare_cached(&delete)?;
            ranges.into_iter().try_for_each(|range| delete.execute(range.into_inner()).map(drop))
        })
    }
}
