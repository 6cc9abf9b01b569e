//! Threads: a directive in a model loop of its own, within the permissions and limits that it declares.

mod budget;
mod outputs;
mod record;
mod report;
mod start;
mod thread;
mod turns;

use std::time::{Duration, Instant};

use lilux::{Call, Context, Library, Object, Overwrite, Result};
use serde_json::{Value, json};

use self::{
    record::{Charter, Entry, Event, Record, State, THREADS},
    thread::Thread,
};

use crate::parameters::text;

const CANCEL_SECONDS: f64 = 10.0;

pub(crate) fn register(context: &mut Context) {
    context.native("tool", "threads/create", start::create);
    context.native("tool", "threads/resume", start::resume);
    context.native("tool", "threads/get", get);
    context.native("tool", "threads/list", list);
    context.native("tool", "threads/cancel", cancel);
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

fn get(parameters: &Object, call: &Call) -> Result<Value> {
    let id = text(parameters, "thread_id").unwrap_or_default();
    visible(id, call)?;
    wait_for(id, parameters.get("wait").and_then(Value::as_f64).unwrap_or(0.0), call)?;
    let (mut report, offset) = (report::state(id, call.library())?, parameters.get("offset").and_then(Value::as_f64));
    if offset.is_some() || parameters.get("transcript").is_some_and(|wanted| wanted == true) {
        let mut page = call.page(&report::transcript(id, call.library())?, offset.unwrap_or(0.0) as usize)?;
        report = json!({"thread_id": id, "state": report["state"], "transcript": page["content"].take()});
        page.get("next_offset").into_iter().for_each(|next| report["next_offset"] = next.clone());
    }
    Ok(report)
}

fn list(parameters: &Object, call: &Call) -> Result<Value> {
    let (library, state) = (call.library(), text(parameters, "state"));
    let limit = parameters.get("limit").and_then(Value::as_f64).unwrap_or_default() as usize;
    let ids = THREADS.ids(library).into_iter().filter(|id| visible(id, call).is_ok());
    let reports = ids
        .filter_map(|id| report::state(&id, library).inspect_err(|error| call.warn(error)).ok())
        .filter(|summary| state.is_none_or(|state| summary["state"] == state));
    let row = |report: Value| {
        let keys = ["thread_id", "directive", "state", "usage", "parent"].into_iter();
        keys.filter_map(|key| Some((key, report.get(key)?.clone()))).collect::<Value>()
    };
    Ok(json!({"threads": reports.take(limit).map(row).collect::<Value>()}))
}

fn cancel(parameters: &Object, call: &Call) -> Result<Value> {
    let (library, id) = (call.library(), text(parameters, "thread_id").unwrap_or_default());
    visible(id, call)?;
    // Each running thread watches the marks of all above it, so one mark stops the whole family.
    let mark = thread::cancel_mark(id, library)?;
    library.write(&mark, b"", Overwrite::Yes)?;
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
    library.remove(&mark)?;
    report::state(id, library)
}

fn end_if_interrupted(id: &str, library: &Library) -> Result<()> {
    let journal = THREADS.open(id, library)?;
    if Record::read(id, library)?.end.is_none_or(|(state, ..)| state == State::Interrupted) {
        // Its time stopped with its server.
        let events =
            [Event::Resumed, Event::Ended { state: State::Cancelled, result: Value::Null, error: Value::Null }];
        events.into_iter().try_for_each(|event| journal.append(&Entry { time: crate::journal::now(), event }))?;
        journal.flush()?;
    }
    Ok(())
}
