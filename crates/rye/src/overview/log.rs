//! The audit log, as values.

use std::path::PathBuf;

use lilux::{Library, Log, Permissions, Result};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::Caller;
use crate::trust::audit;

/// One entry of the audit log. It never holds a parameter or a result.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// Later entries have higher ones.
    pub number: i64,
    /// When it ended, as in RFC 3339.
    pub time: String,
    /// `execute`, `step`, `sign`, `approval` and so on.
    pub action: String,
    /// The item, extension or step.
    pub id: String,
    /// `success`, an error's code, or a person's answer.
    pub outcome: String,
    /// The client.
    pub who: String,
    /// The project.
    pub project: Option<PathBuf>,
    /// The item's kind.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The item's space, or `draft`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// How long it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// What was approved or revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permissions: Option<Permissions>,
    /// What tells this execution from all others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// The executions above it, the outermost first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub within: Vec<Caller>,
    /// What a request to a model used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// What that cost, in billionths of a dollar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nanodollars: Option<u64>,
    /// For a `gap`: how many entries could not be written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<usize>,
}

impl Entry {
    /// Whether it is a call that did not succeed. One that waits for a person has not failed.
    pub fn is_failure(&self) -> bool {
        self.duration_ms.is_some() && !["success", "needs_approval"].contains(&&*self.outcome)
    }
}

/// Which entries are wanted. The default takes all.
#[derive(Debug, Default)]
pub struct Filter {
    /// Only those of this project, and those of clients that have none.
    pub project: Option<PathBuf>,
    /// Only those whose client's name has this in it.
    pub client: String,
    /// Only failures.
    pub failed: bool,
    id: Option<WildMatch>,
}

impl Filter {
    /// Only the entries whose ids have `part` in them. With a `*` in it, it must match the whole id.
    pub fn of_id(part: &str) -> Self {
        let pattern = if part.contains('*') { part.trim().into() } else { format!("*{}*", part.trim()) };
        Self { id: (!part.trim().is_empty()).then(|| WildMatch::new_case_insensitive(&pattern)), ..Self::default() }
    }

    /// A gap passes every filter, since the missing entries could have been any.
    pub(super) fn takes(&self, entry: &Entry) -> bool {
        let is_named = |pattern: &WildMatch| {
            pattern.matches(&entry.id) || entry.within.iter().any(|caller| pattern.matches(&caller.id))
        };
        entry.action == audit::GAP
            || ((!self.failed || entry.is_failure())
                && (self.project.is_none() || entry.project.is_none() || entry.project == self.project)
                && (self.client.is_empty() || entry.who.to_lowercase().contains(&self.client.to_lowercase()))
                && self.id.as_ref().is_none_or(is_named))
    }
}

/// The newest `limit` entries that pass `filter` and have a number above `after`, oldest first. With them comes the
/// number from which to go on.
pub fn log(filter: &Filter, after: i64, limit: usize, library: &Library) -> Result<(Vec<Entry>, i64)> {
    library.disk().recover()?;
    let newest = Log::EVENTS.span(library.state())?.map_or(0, |numbers| *numbers.end());
    // Numbers only fall when the store has been replaced.
    let after = if newest < after { 0 } else { after };
    let damaged = |_| Entry { action: audit::GAP.into(), outcome: "damaged".into(), ..Entry::default() };
    let read = |number, text: &str| {
        Some(Entry { number, ..serde_json::from_str(text).unwrap_or_else(damaged) }).filter(|entry| filter.takes(entry))
    };
    let mut entries = Log::EVENTS.newest(after + 1..=newest, limit, library.state(), read)?;
    entries.reverse();
    Ok((entries, newest))
}

/// How many entries could not be written since the last one that was.
pub fn unwritten_entries(library: &Library) -> usize {
    audit::unwritten(library)
}
