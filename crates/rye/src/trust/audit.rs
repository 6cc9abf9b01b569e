//! The audit log: one line of JSON for each execution, refusal and approval, without parameters.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use lilux::{Call, Error, Library, Overwrite, Record, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::approvals::{Approval, Subject};
use crate::signature;

const FORMAT_VERSION: u32 = 1;

/// When the log passes this size it becomes the older of two files, and the calls in the one before are dropped.
const MAX_BYTES: u64 = 4_000_000;
/// The actions that a model can repeat without end. All others are kept for good.
const ROUTINE: [&str; 4] = ["execute", "dry_run", "sign", "save"];
/// The action of an entry that stands for missing ones.
pub(crate) const GAP: &str = "gap";

/// The time of each entry that this process could neither write nor count in the cache.
static UNCOUNTED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The current file, the older one, and the one with what outlasts them.
fn files(library: &Library) -> [PathBuf; 3] {
    ["audit.jsonl", "audit.1.jsonl", "audit-kept.jsonl"].map(|name| library.places().state.join(name))
}

/// Has a line for each entry that could not be written. The cache may be on another disk than the state.
fn missed_file(library: &Library) -> PathBuf {
    library.places().cache.join("audit-missed-v1")
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

fn gap(outcome: &str) -> Value {
    json!({"action": GAP, "outcome": outcome, "v": FORMAT_VERSION})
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
    entry["time"] = now().into();
    entry["who"] = call.client().name().chars().take(100).collect::<String>().into();
    entry["id"] = entry["id"].as_str().map(|id| id.chars().take(512).collect::<String>()).into();
    entry["project"] = library.callers_project().map(|project| project.to_string_lossy()).into();
    if let Err(error) = write(&entry, library) {
        call.warn(format!("This is missing from the audit log, {}: {error}", files(library)[0].display()));
        let count = || {
            std::fs::create_dir_all(&library.places().cache)?;
            writeln!(File::options().create(true).append(true).open(missed_file(library))?, "{}", now())
        };
        UNCOUNTED.lock().extend(count().is_err().then(now));
    }
}

/// The entry for all that has been missed since the last one that was written.
fn missed(library: &Library) -> Option<Value> {
    let (counted, uncounted) = (std::fs::read_to_string(missed_file(library)).unwrap_or_default(), UNCOUNTED.lock());
    let times: Vec<_> = counted.lines().chain(uncounted.iter().map(String::as_str)).collect();
    let mut entry = gap("not_written");
    (entry["since"], entry["time"], entry["missing"]) =
        (json!(times.iter().min()?), json!(times.iter().max()), times.len().into());
    Some(entry)
}

fn write(entry: &Value, library: &Library) -> io::Result<()> {
    let [current, older, kept] = files(library);
    // One write appends one whole line, so only the changing of files needs a lock.
    let open = || File::options().create(true).append(true).open(&current);
    let is_full = |file: &File| file.metadata().is_ok_and(|file| file.len() > MAX_BYTES);
    let file = open().ok().filter(|file| !is_full(file) && missed(library).is_none()).map(Ok);
    let mut file = file.unwrap_or_else(|| {
        let _held = library.lock("audit").map_err(io::Error::other)?;
        if is_full(&open()?) {
            keep_lasting(&older, &kept, library).map_err(io::Error::other)?;
            std::fs::rename(&current, older)?;
        }
        let mut file = open()?;
        if let Some(gap) = missed(library) {
            // A full disk may have left half a line.
            file.write_all(format!("\n{gap}\n").as_bytes())?;
            UNCOUNTED.lock().clear();
            library.remove(&missed_file(library)).map_err(io::Error::other)?;
        }
        Ok::<_, io::Error>(file)
    })?;
    file.write_all(format!("{entry}\n").as_bytes())?;
    if is_routine(entry) { Ok(()) } else { file.sync_data() }
}

fn is_routine(entry: &Value) -> bool {
    entry["action"].as_str().is_none_or(|action| ROUTINE.contains(&action))
}

/// Moves what is not routine out of the file that is about to be dropped.
fn keep_lasting(older: &Path, kept: &Path, library: &Library) -> Result<()> {
    let (leaving, mut lasting) = (entries(older)?, entries(kept)?);
    let Some(last) = leaving.last() else { return Ok(()) };
    let mut dropped = gap("older_calls_dropped");
    dropped["time"] = last["time"].clone();
    lasting.retain(|entry| entry["outcome"] != dropped["outcome"]);
    // After a crash at this point, the same file is dropped again.
    let known: std::collections::HashSet<_> = lasting.iter().map(Value::to_string).collect();
    lasting.extend(
        leaving.into_iter().filter(|entry| !is_routine(entry) && !known.contains(&entry.to_string())).chain([dropped]),
    );
    library.write(kept, lasting.iter().map(|entry| format!("{entry}\n")).collect::<String>().as_bytes(), Overwrite::Yes)
}

/// Oldest first. A line that cannot be read shows as a gap.
fn entries(file: &Path) -> Result<Vec<Value>> {
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.map_err(|error| Error::io("read", file, &error))?,
    };
    // The last line may still be on its way.
    let lines = bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.len() > 1 && line.ends_with(b"\n"));
    Ok(lines.map(|line| serde_json::from_slice(line).unwrap_or_else(|_| gap("damaged"))).collect())
}

/// The newest entries that `keep` accepts, newest first.
pub(crate) fn read(library: &Library, limit: usize, keep: impl Fn(&Value) -> bool) -> Result<Vec<Value>> {
    let mut found = Vec::from_iter(missed(library));
    for file in files(library) {
        if found.len() < limit {
            found.extend(entries(&file)?.into_iter().rev().filter(&keep).take(limit - found.len()));
        }
    }
    Ok(found)
}
