//! The Messages wire format.

use serde_json::{Value, json};

use super::{Broken, Message, Reply, Request, Tokens, ToolCall};

pub(super) fn body(request: &Request) -> Value {
    // An empty text block is refused.
    let text = |text: &str| (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    let call = |own: &ToolCall| json!({"type": "tool_use", "id": own.id, "name": own.name, "input": own.parsed().unwrap_or_default()});
    // All results of one turn go in one message.
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in &request.messages {
        let (role, blocks): (_, Vec<_>) = match message {
            Message::User { text: own } => ("user", text(own).into_iter().collect()),
            Message::Assistant { text: own, calls } => {
                ("assistant", text(own).into_iter().chain(calls.iter().map(call)).collect())
            }
            Message::Tool { id, text, is_error } => {
                ("user", vec![json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error})])
            }
        };
        match turns.last_mut().filter(|(last, _)| *last == role) {
            Some((_, earlier)) => earlier.extend(blocks),
            None if blocks.is_empty() => {}
            None => turns.push((role, blocks)),
        }
    }
    // The first mark caches what all threads share, and the second this one's transcript so far.
    let mut system = text(&request.system);
    for block in system.iter_mut().chain(turns.last_mut().and_then(|(_, blocks)| blocks.last_mut())) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
    let mut body = json!({"model": request.model, "max_tokens": request.max_tokens, "stream": true});
    system.into_iter().for_each(|system| body["system"] = json!([system]));
    if !request.tools.is_empty() {
        body["tools"] = request.tools.clone().into();
    }
    let turn = |(role, blocks): (&str, Vec<Value>)| {
        Value::from_iter([("role", Value::from(role)), ("content", blocks.into())])
    };
    body["messages"] = turns.into_iter().map(turn).collect();
    body
}

pub(super) fn reply(events: &[Value]) -> Result<Reply, Broken> {
    let (mut reply, mut indexes, mut counts) = (Reply::default(), Vec::new(), [0_u64; 4]);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for event in events {
        let (block, delta) = (&event["content_block"], &event["delta"]);
        // The counts are running totals.
        let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
        let names = ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        counts.iter_mut().zip(names).for_each(|(count, name)| *count = usage[name].as_u64().unwrap_or(*count));
        match event["type"].as_str().unwrap_or_default() {
            "error" => return Err(Broken::Said(event["error"].clone())),
            "content_block_start" if block["type"] == "tool_use" => {
                indexes.push(&event["index"]);
                reply.calls.push(ToolCall {
                    id: text(&block["id"]),
                    name: text(&block["name"]),
                    ..ToolCall::default()
                });
            }
            "content_block_start" => reply.text += &text(&block["text"]),
            "content_block_delta" => match indexes.iter().position(|own| **own == event["index"]) {
                Some(at) => reply.calls[at].arguments += &text(&delta["partial_json"]),
                None => reply.text += &text(&delta["text"]),
            },
            "message_delta" => {
                reply.is_cut =
                    matches!(delta["stop_reason"].as_str(), Some("max_tokens" | "model_context_window_exceeded"));
            }
            "message_stop" => {
                let [fresh, output, cached, cache_written] = counts;
                let input = fresh.saturating_add(cached).saturating_add(cache_written);
                return Ok(Reply { tokens: Tokens { input, output, cached, cache_written }, ..reply });
            }
            _ => {}
        }
    }
    Err(Broken::Cut)
}
