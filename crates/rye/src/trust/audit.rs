//! The audit log: an entry for each execution, refusal and approval, without parameters.

use std::{fs::File, io::Write, path::PathBuf, time::SystemTime};

use lilux::{Call, Library, Log, Permissions, Record, Result, Space};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approvals::{Approval, Subject};
use crate::signature;

const FORMAT_VERSION: u32 = 1;
/// Routine entries are dropped once this many have come after them. That is looked into at every `TRIM_EVERY`th.
const MAX_ROUTINE: i64 = 20_000;
const TRIM_EVERY: i64 = 1000;
/// The actions that a model can repeat without end. All others are kept for good.
const ROUTINE: [&str; 7] = ["execute", STEP, "dry_run", "sign", "save", "move", "delete"];
/// The action of a directive's command or request. A step that calls a tool has that tool's entry.
pub(crate) const STEP: &str = "step";
/// What a request to a model adds to its span.
pub(crate) const TOKENS: &str = "tokens";
pub(crate) const NANODOLLARS: &str = "nanodollars";
/// The action of an entry that stands for missing ones.
pub(crate) const GAP: &str = "gap";

/// The time of each entry that this process could neither write nor count in the cache.
static UNCOUNTED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// What happened. Who did it, where and when is added as it is written.
#[derive(Default, Serialize)]
pub(crate) struct Event<'a> {
    pub(crate) action: &'a str,
    pub(crate) id: &'a str,
    pub(crate) outcome: &'a str,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub(crate) kind: Option<&'a str>,
    /// A space, or `draft`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) digest: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) permissions: Option<&'a Option<Permissions>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) duration_ms: Option<u64>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    event: Event<'a>,
    v: u32,
    time: String,
    who: &'a str,
    project: Option<std::borrow::Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    within: Vec<Caller>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nanodollars: Option<u64>,
}

/// An execution that an entry lies within.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Caller {
    /// The `call` of its own entry, which is written when it ends.
    pub call: String,
    /// The id of its item.
    pub id: String,
}

/// What entries are chosen by when they are read.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Facts {
    pub(crate) action: String,
    pub(crate) id: String,
    pub(crate) outcome: String,
    pub(crate) project: Option<String>,
}

/// Stands for entries that are not there.
#[derive(Serialize)]
struct Gap {
    action: &'static str,
    outcome: &'static str,
    #[serde(flatten)]
    missed: Option<Missed>,
}

#[derive(Serialize)]
struct Missed {
    since: String,
    time: String,
    missing: usize,
}

impl<'a> Event<'a> {
    /// Something that was done to an item or an extension with this digest.
    pub(crate) fn done(
        action: &'a str,
        kind: &'a str,
        id: &'a str,
        space: Option<Space>,
        digest: Option<&'a str>,
    ) -> Self {
        let source = space.map(|space| space.to_string());
        Self { action, id, outcome: "success", kind: Some(kind), source, digest, ..Self::default() }
    }
}

/// Has a line for each entry that could not be written. The cache may be on another disk than the state.
fn missed_file(library: &Library) -> PathBuf {
    library.places().cache.join("audit-missed-v1")
}

pub(crate) fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

pub(super) fn attempt(record: &Record<'_>, call: &Call) {
    let (library, item, code) = (call.library(), record.item, json!(record.failure.map(lilux::Error::code)));
    let digest = item.map(|item| signature::digest(item, library));
    let event = Event {
        action: record.action,
        id: item.map_or(record.asked, |item| item.id().as_str()),
        outcome: code.as_str().unwrap_or("success"),
        kind: item.map(|item| item.kind()),
        source: item.map(|item| if library.is_draft(item) { "draft".into() } else { item.space().to_string() }),
        digest: digest.as_deref(),
        permissions: None,
        duration_ms: Some(record.duration.as_millis() as u64),
    };
    append(event, call);
}

pub(super) fn decision(approval: &Approval, outcome: &str, call: &Call) {
    let (action, digest) = match &approval.subject {
        Subject::Extension { .. } | Subject::Access { .. } | Subject::Sample { .. } => ("approval", None),
        Subject::Run { .. } | Subject::Try => {
            ("approval", approval.chain.first().and_then(|pin| pin.digest.as_deref()))
        }
        Subject::Grant { .. } => ("grant", approval.chain.first().and_then(|pin| pin.digest.as_deref())),
        Subject::EnterFolder => ("folder_approval", None),
        Subject::ActOnce { digest } => ("one_time_approval", Some(digest.as_str())),
    };
    if matches!(approval.subject, Subject::Run { .. } | Subject::Extension { .. }) && outcome != "declined" {
        call.library().disk().note_library_change();
    }
    let permissions = Some(&approval.permissions);
    append(Event { action, id: &approval.id, digest, permissions, outcome, ..Event::default() }, call);
}

pub(super) fn held_changes(held: &lilux::held::Held, outcome: &str, call: &Call) {
    append(Event { action: "held_changes", id: held.asked(), outcome, ..Event::default() }, call);
}

pub(crate) fn append(event: Event<'_>, call: &Call) {
    fn start(text: &str, bytes: usize) -> &str {
        &text[..text.floor_char_boundary(bytes)]
    }
    let (library, who) = (call.library(), call.client().name());
    // Any other entry tells of something that happened within the execution under way.
    let own = call.span().filter(|_| ["execute", "dry_run", STEP].contains(&event.action));
    let above = std::iter::successors(own.map_or(call.span(), |own| own.parent.as_ref()), |span| span.parent.as_ref());
    let mut within =
        Vec::from_iter(above.map(|span| Caller { call: span.id.clone(), id: start(&span.item, 512).into() }));
    within.reverse();
    let entry = Entry {
        call: own.map(|span| span.id.as_str()),
        within,
        tokens: own.and_then(|span| span.count(TOKENS)),
        nanodollars: own.and_then(|span| span.count(NANODOLLARS)),
        event: Event { id: start(event.id, 512), ..event },
        v: FORMAT_VERSION,
        time: now(),
        who: start(&who, 100),
        project: library.callers_project().map(|project| project.to_string_lossy()),
    };
    match write(&entry, library) {
        Ok(number) if number % TRIM_EVERY == 0 => trim(number, library).unwrap_or_else(|error| call.warn(error)),
        Ok(_) => {}
        Err(error) => {
            call.warn(format!("This is missing from the audit log. {error}"));
            let count = || {
                std::fs::create_dir_all(&library.places().cache)?;
                writeln!(File::options().create(true).append(true).open(missed_file(library))?, "{}", now())
            };
            UNCOUNTED.lock().extend(count().is_err().then(now));
        }
    }
}

/// How many entries could not be written since the last one that was.
pub(crate) fn unwritten(library: &Library) -> usize {
    missed(library).and_then(|gap| gap.missed).map_or(0, |missed| missed.missing)
}

/// The entry for all that has been missed since the last one that was written.
fn missed(library: &Library) -> Option<Gap> {
    let (counted, uncounted) = (std::fs::read_to_string(missed_file(library)).unwrap_or_default(), UNCOUNTED.lock());
    let times: Vec<_> = counted.lines().chain(uncounted.iter().map(String::as_str)).collect();
    let missed =
        Missed { since: times.iter().min()?.to_string(), time: times.iter().max()?.to_string(), missing: times.len() };
    Some(Gap { action: GAP, outcome: "not_written", missed: Some(missed) })
}

fn write(entry: &Entry<'_>, library: &Library) -> Result<i64> {
    if missed(library).is_some() {
        let _alone = library.disk().lock("audit")?;
        if let Some(gap) = missed(library) {
            Log::EVENTS.append(&gap, true, library.state())?;
            UNCOUNTED.lock().clear();
            library.disk().remove(&missed_file(library))?;
        }
    }
    Log::EVENTS.append(entry, !ROUTINE.contains(&entry.event.action), library.state())
}

fn trim(newest: i64, library: &Library) -> Result<()> {
    let routine = |number, entry: &str| {
        serde_json::from_str(entry)
            .map_or(true, |Facts { action, .. }| ROUTINE.contains(&&*action))
            .then_some(number..=number)
    };
    let old = Log::EVENTS.newest(0..=newest - MAX_ROUTINE, usize::MAX, library.state(), routine)?;
    if old.is_empty() { Ok(()) } else { Log::EVENTS.remove(old, library.state()) }
}

/// The newest entries that `keep` accepts, newest first. Where entries are missing or unreadable, a gap says so.
pub(crate) fn read(library: &Library, limit: usize, keep: impl Fn(&Facts) -> bool) -> Result<Vec<Value>> {
    let gap = |outcome| json!(Gap { action: GAP, outcome, missed: None });
    // The numbers run on without a break, until the first entry that was dropped.
    let (mut expected, mut has_dropped) = (None, false);
    let found = Log::EVENTS.newest(0..=i64::MAX, limit, library.state(), |number, entry| {
        let is_break = expected.replace(number - 1).is_some_and(|expected| expected != number);
        let dropped = (is_break && !std::mem::replace(&mut has_dropped, true)).then(|| gap("older_calls_dropped"));
        // A gap passes every filter, since the missing entries could have been any.
        let entry = match serde_json::from_str::<Facts>(entry) {
            Ok(facts) => (facts.action == GAP || keep(&facts)).then(|| serde_json::from_str(entry).ok()).flatten(),
            Err(_) => Some(gap("damaged")),
        };
        Some(Vec::from_iter(dropped.into_iter().chain(entry))).filter(|entries| !entries.is_empty())
    })?;
    let last = (!has_dropped && expected.is_some_and(|next| next > 0)).then(|| gap("older_calls_dropped"));
    let first = missed(library).map(|gap| json!(gap));
    Ok(first.into_iter().chain(found.into_iter().flatten()).chain(last).take(limit).collect())
}
