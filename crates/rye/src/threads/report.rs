//! What is told of a thread. All of it comes from the log, so every server tells the same.

use lilux::{Library, Result, request::Execute};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::{Entry, Event, Record, State, THREADS};

#[derive(Serialize)]
pub(super) struct Report {
    pub(super) thread_id: String,
    pub(super) directive: String,
    pub(super) state: State,
    result: Value,
    pub(super) usage: Usage,
    provider: String,
    model: String,
    #[serde(flatten)]
    fault: Fault,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) parent: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

/// What a thread has used. Tokens, spend and spawns count the threads below it too.
#[derive(Serialize, Deserialize)]
pub struct Usage {
    /// Its model's replies.
    pub turns: u64,
    /// Input and output.
    pub tokens: u64,
    /// In dollars. A model of unknown price counts at an assumed one.
    pub spend: Option<f64>,
    /// The threads below it.
    pub spawns: u64,
    /// For how long it has run.
    pub seconds: f64,
}

/// What is told of the error with which a thread ended.
#[derive(Default, Serialize, Deserialize)]
struct Fault {
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<lilux::Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes_not_applied: Option<String>,
}

pub(super) fn state(id: &str, library: &Library) -> Result<Report> {
    // The lock is checked before the log is read, so that a thread that ends in between does not count as interrupted.
    let (is_held, record) = (THREADS.is_held(id, library), Record::read(id, library)?);
    let ((used, spawns, is_priced), charter) = (record.family(library)?, &record.charter);
    let open = if is_held { State::Running } else { State::Interrupted };
    let (state, result, error) = record.end.clone().unwrap_or((open, Value::Null, Value::Null));
    let spend = (is_priced || used.nanodollars > 0).then(|| used.dollars());
    let fault = Fault::deserialize(error).unwrap_or_default();
    let call = |tool: &str, parameters: Value| library.spell_call(Execute::bundled(tool, parameters));
    let next = match state {
        State::Running => Some(call("threads/get", json!({"thread_id": id, "wait": 30}))),
        State::Completed => None,
        _ => fault.limit.is_none().then(|| call("threads/resume", json!({"thread_id": id}))),
    };

    Ok(Report {
        thread_id: id.into(),
        directive: charter.directive.clone(),
        state,
        result,
        usage: Usage { turns: record.turns, tokens: used.tokens, spend, spawns, seconds: record.elapsed as f64 / 1e3 },
        provider: charter.provider.clone(),
        model: charter.model.clone(),
        fault,
        parent: charter.ancestors.last().cloned(),
        children: record.children.clone(),
        warning: (!is_priced).then(|| crate::llm::assumption((!charter.is_priced).then_some(&charter.model))),
        next,
    })
}

/// All that was said, summarized or not.
pub(super) fn transcript(id: &str, library: &Library) -> Result<String> {
    let spell = |Entry { event, .. }| match event {
        Event::Briefed { text, .. } | Event::Corrected { text } => format!("[to the model] {text}\n"),
        Event::Replied { reply, .. } => {
            let calls = reply
                .calls
                .iter()
                .enumerate()
                .map(|(index, tool_call)| format!("[call {index}] {} {}\n", tool_call.name, tool_call.arguments));
            format!("[model] {}\n{}", reply.text, calls.collect::<String>())
        }
        Event::Returned { index, text, .. } => format!("[result {index}] {text}\n"),
        Event::Summarized { text, .. } => format!("[summary] {text}\n"),
        Event::Resumed => "[resumed]\n".into(),
        Event::Ended { state, error, .. } => {
            format!(
                "[ended] {} {}\n",
                json!(state),
                Fault::deserialize(error).unwrap_or_default().error.unwrap_or_default()
            )
        }
        _ => String::new(),
    };
    THREADS.read(id, library)?.map(|entry| entry.map(spell)).collect()
}
