//! The audit log: one line of JSON for each execution, refusal and approval, without parameters.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
    time::SystemTime,
};

use lilux::{Call, Library, Record};
use serde_json::{Value, json};

use super::approvals::{Approval, Subject};
use crate::signature;

const FORMAT_VERSION: u32 = 1;

/// When the log passes this size it becomes the older of two files, and the one before is dropped.
const MAX_BYTES: u64 = 4_000_000;

/// The current file, then the older one.
fn files(library: &Library) -> [PathBuf; 2] {
    ["audit.jsonl", "audit.1.jsonl"].map(|name| library.places().state.join(name))
}

pub(super) fn attempt(record: &Record<'_>, call: &Call) {
    let mut entry = json!({"action": record.action, "id": record.asked, "outcome": record.failure.map_or(json!("success"), |code| json!(code))});
    if let Some(item) = record.item {
        (entry["id"], entry["type"], entry["source"]) = (json!(item.id()), item.kind().into(), json!(item.space()));
        if call.library().is_draft(item) {
            entry["source"] = "draft".into();
        }
        entry["digest"] = signature::digest(item, call.library()).into();
    }
    entry["duration_ms"] = (record.duration.as_millis() as u64).into();
    append(entry, call);
}

pub(super) fn decision(approval: &Approval, outcome: &str, call: &Call) {
    let (action, digest) = match &approval.subject {
        Subject::Extension { .. } | Subject::Access { .. } => ("approval", None),
        Subject::Run { .. } | Subject::Try => ("approval", approval.chain.first().and_then(|pin| pin.digest.as_ref())),
        Subject::EnterFolder => ("folder_approval", None),
        Subject::ActOnce { digest } => ("one_time_approval", Some(digest)),
    };
    append(
        json!({"action": action, "id": approval.id, "digest": digest, "permissions": approval.permissions, "outcome": outcome}),
        call,
    );
}

pub(crate) fn append(mut entry: Value, call: &Call) {
    let library = call.library();
    entry["v"] = FORMAT_VERSION.into();
    entry["time"] = humantime::format_rfc3339_millis(SystemTime::now()).to_string().into();
    entry["who"] = call.client().name().chars().take(100).collect::<String>().into();
    entry["id"] = entry["id"].as_str().map(|id| id.chars().take(512).collect::<String>()).into();
    entry["project"] = library.callers_project().map(|project| project.to_string_lossy()).into();
    let line = format!("{entry}\n");
    let [current, older] = files(library);
    let write = || {
        // One write appends one whole line, so only the changing of files needs a lock.
        let open = || File::options().create(true).append(true).open(&current);
        let is_full = |file: &File| file.metadata().is_ok_and(|file| file.len() > MAX_BYTES);
        let file = open().ok().filter(|file| !is_full(file)).map(Ok);
        let mut file = file.unwrap_or_else(|| {
            let _held = library.lock("audit").map_err(io::Error::other)?;
            if is_full(&open()?) {
                std::fs::rename(&current, older)?;
            }
            open()
        })?;
        file.write_all(line.as_bytes())
    };
    if let Err(error) = write() {
        tracing::warn!("The audit log {} cannot be written: {error}", current.display());
    }
}

/// The newest entries that `keep` accepts, newest first.
pub(crate) fn read(library: &Library, limit: usize, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
    let mut found = Vec::new();
    for file in files(library) {
        let bytes = std::fs::read(file).unwrap_or_default();
        let entries = bytes.rsplit(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        found.extend(entries.filter(&keep).take(limit - found.len()));
    }
    found
}
