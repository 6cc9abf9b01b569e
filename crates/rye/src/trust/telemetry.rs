//! Opt-in counts for each item. They stay in the state folder; nothing here uses the network.

use std::collections::BTreeMap;

use lilux::{Code, Error, Library, Overwrite, Record, Result};
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Telemetry {
    version: u32,
    pub(crate) enabled: bool,
    /// By `type:id`.
    pub(crate) items: BTreeMap<String, Counts>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Counts {
    pub(crate) runs: u64,
    failures: u64,
    total_ms: u64,
    max_ms: u64,
}

fn path(library: &Library) -> std::path::PathBuf {
    library.places().state.join("telemetry.yaml")
}

pub(crate) fn read(library: &Library) -> Result<Telemetry> {
    let path = path(library);
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(Code::Failed, format!("{}: {cause}", path.display()), "A person can delete the file.")
    };
    if !path.exists() {
        return Ok(Telemetry::default());
    }
    let telemetry: Telemetry = serde_saphyr::from_slice(&library.disk().read(&path, 64 << 20)?)
        .map_err(|error| unreadable(error.without_snippet()))?;
    if telemetry.version > FORMAT_VERSION { Err(unreadable(&"it is of a newer format")) } else { Ok(telemetry) }
}

pub(crate) fn update(library: &Library, change: impl FnOnce(&mut Telemetry)) -> Result<()> {
    let _held = library.disk().lock("telemetry")?;
    let mut telemetry = Telemetry { version: FORMAT_VERSION, ..read(library)? };
    change(&mut telemetry);
    let text = serde_saphyr::to_string(&telemetry)
        .map_err(|error| Error::new(Code::Failed, error.to_string(), "Clear the counts."))?;
    library.disk().write(&path(library), text.as_bytes(), Overwrite::Yes)
}

pub(super) fn count(record: &Record<'_>, library: &Library) -> Result<()> {
    let is_counted = record.action == "execute" && read(library)?.enabled;
    let Some(item) = record.item.filter(|item| is_counted && !library.is_draft(item)) else { return Ok(()) };
    update(library, |telemetry| {
        let counts = telemetry.items.entry(format!("{}:{}", item.kind(), item.id())).or_default();
        let milliseconds = record.duration.as_millis() as u64;
        counts.runs += 1;
        counts.failures += u64::from(record.failure.is_some());
        counts.total_ms += milliseconds;
        counts.max_ms = counts.max_ms.max(milliseconds);
    })
}
