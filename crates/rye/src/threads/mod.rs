//! Threads: a directive in a model loop of its own, within the permissions and limits that it declares.

mod budget;
pub(crate) mod outputs;
mod record;
mod report;
mod start;
mod thread;
mod turns;

use std::time::{Duration, Instant};

use lilux::{Call, Context, Library, Overwrite, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::record::State;
pub use self::report::Usage;
use self::{
    record::{Charter, Entry, Event, Record, THREADS},
    report::Report,
    thread::Thread,
};

use crate::native::{READS, Traits, WRITES, add, number};

const CANCEL_SECONDS: f64 = 10.0;

pub(crate) fn register(context: &mut Context) {
    add(context, "threads/create", Traits { takes_redacted_text: true, ..WRITES }, start::create);
    add(context, "threads/resume", WRITES, start::resume);
    add(context, "threads/get", READS, get);
    add(context, "threads/list", READS, list);
    add(context, "threads/cancel", WRITES, cancel);
}

/// A client sees the threads of its project, and a thread those below it.
fn visible(id: &str, call: &Call) -> Result<Charter> {
    let charter = Charter::read(id, call.library())?;
    let is_below = call.inherited::<Thread>().is_none_or(|caller| charter.ancestors.contains(&caller.id));
    let is_here = charter.project.as_deref() == call.library().project();
    if is_below && is_here { Ok(charter) } else { Err(THREADS.absent(id)) }
}

fn wait_for(id: &str, seconds: f64, call: &Call) -> Result<()> {
    let started = Instant::now();
    while started.elapsed().as_secs_f64() < seconds && THREADS.is_held(id, call.library()) {
        call.sleep(Duration::from_millis(20))?;
    }
    Ok(())
}

/// Get a thread's state, result and cost, or a page of its transcript.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Get {
    thread_id: String,
    /// Seconds to wait for it to end
    #[schemars(range(min = 0, max = 3600))]
    wait: Option<f64>,
    /// Give the transcript instead
    #[serde(default)]
    transcript: bool,
    /// The next_offset of the transcript's last page
    offset: Option<usize>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Got {
    Report(Box<Report>),
    Transcript {
        thread_id: String,
        state: State,
        transcript: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        next_offset: Option<usize>,
    },
}

fn get(parameters: &Get, call: &Call) -> Result<Got> {
    let id = parameters.thread_id.as_str();
    visible(id, call)?;
    wait_for(id, parameters.wait.unwrap_or(0.0), call)?;
    let report = report::state(id, call.library())?;
    if parameters.offset.is_none() && !parameters.transcript {
        return Ok(Got::Report(report.into()));
    }
    let page = call.exit().page(&report::transcript(id, call.library())?, parameters.offset.unwrap_or(0))?;
    Ok(Got::Transcript {
        thread_id: id.into(),
        state: report.state,
        transcript: page.content,
        next_offset: page.next_offset,
    })
}

/// List this project's threads with their states and costs, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct List {
    state: Option<State>,
    #[serde(default = "number::<50>")]
    #[schemars(range(min = 1, max = 1000))]
    limit: usize,
}

#[derive(Serialize)]
struct Listing {
    threads: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    thread_id: String,
    directive: String,
    state: State,
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
}

fn list(&List { state, limit }: &List, call: &Call) -> Result<Listing> {
    let library = call.library();
    let ids = THREADS.ids(library).into_iter().filter(|id| visible(id, call).is_ok());
    let reports = ids
        .filter_map(|id| report::state(&id, library).inspect_err(|error| call.warn(error)).ok())
        .filter(|summary| state.is_none_or(|state| summary.state == state));
    let row =
        |Report { thread_id, directive, state, usage, parent, .. }| Row { thread_id, directive, state, usage, parent };
    Ok(Listing { threads: reports.take(limit).map(row).collect() })
}

/// Cancel a thread and the threads below it, whichever server runs them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cancel {
    thread_id: String,
}

fn cancel(parameters: &Cancel, call: &Call) -> Result<Report> {
    let (library, id) = (call.library(), parameters.thread_id.as_str());
    visible(id, call)?;
    // Each running thread watches the marks of all above it, so one mark stops the whole family.
    let mark = thread::cancel_mark(id, library)?;
    library.disk().write(&mark, b"", Overwrite::Yes)?;
    wait_for(id, CANCEL_SECONDS, call)?;
    let is_below = |other: &String| {
        Charter::read(other, library).is_ok_and(|charter| charter.ancestors.iter().any(|above| above == id))
    };
    // An id starts with its time, and no thread is older than those above it.
    let younger = THREADS.ids(library).into_iter().take_while(|other| other.get(..11) >= id.get(..11));
    for member in younger.filter(is_below).chain([id.into()]) {
        wait_for(&member, CANCEL_SECONDS, call)?;
        end_if_interrupted(&member, library)
            .map_err(|error| error.clone().saying(format!("The thread {member} has not stopped yet. {error}")))?;
    }
    library.disk().remove(&mark)?;
    report::state(id, library)
}

fn end_if_interrupted(id: &str, library: &Library) -> Result<()> {
    let journal = THREADS.open(id, library)?;
    if Record::read(id, library)?.end.is_none_or(|(state, ..)| state == State::Interrupted) {
        // An interrupted thread's clock stopped when its server did.
        let events =
            [Event::Resumed, Event::Ended { state: State::Cancelled, result: Value::Null, error: Value::Null }];
        events.into_iter().try_for_each(|event| journal.append(&Entry { time: crate::journal::now(), event }))?;
        journal.flush()?;
    }
    Ok(())
}
