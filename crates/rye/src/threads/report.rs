//! What is told of a thread. All of it comes from the log, so every server tells the same.

use lilux::{Library, Result};
use serde_json::{Value, json};

use super::record::{Entry, Event, Record, State, THREADS};

pub(super) fn state(id: &str, library: &Library) -> Result<Value> {
    // The lock is checked before the log is read, so that a thread that ends in between does not count as interrupted.
    let (is_held, record) = (THREADS.is_held(id, library), Record::read(id, library)?);
    let ((used, spawns, is_priced), charter) = (record.family(library)?, &record.charter);
    let open = if is_held { State::Running } else { State::Interrupted };
    let (state, result, error) = record.end.clone().unwrap_or((open, Value::Null, Value::Null));
    let spend = (is_priced || used.nanodollars > 0).then(|| used.dollars());
    let mut report = json!({
        "thread_id": id,
        "directive": charter.directive,
        "state": state,
        "result": result,
        "usage": {"turns": record.turns, "tokens": used.tokens, "spend": spend, "spawns": spawns, "seconds": record.elapsed as f64 / 1e3},
        "provider": charter.provider,
        "model": charter.model,
    });
    let call = |tool: &str, parameters: Value| {
        library.spell_call("execute", json!({"item_id": tool, "parameters": parameters}))
    };
    let next = match state {
        State::Running => Some(call("threads/get", json!({"thread_id": id, "wait": 30}))),
        State::Completed => None,
        _ => error["limit"].is_null().then(|| call("threads/resume", json!({"thread_id": id}))),
    };
    let unpriced =
        "A model without a price in config.yaml is not counted in `spend`: only the limit on tokens holds it.";
    let more = [
        ("parent", json!(charter.ancestors.last())),
        ("children", json!(Some(&record.children).filter(|all| !all.is_empty()))),
        ("warning", json!((!is_priced).then_some(unpriced))),
        ("next", json!(next)),
    ];
    let faults = ["error", "code", "limit", "step", "command", "hint"].map(|key| (key, error[key].clone()));
    faults.into_iter().chain(more).filter(|(_, value)| !value.is_null()).for_each(|(key, value)| report[key] = value);
    Ok(report)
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
            format!("[ended] {} {}\n", json!(state), error["error"].as_str().unwrap_or_default())
        }
        _ => String::new(),
    };
    THREADS.read(id, library)?.map(|entry| entry.map(spell)).collect()
}
