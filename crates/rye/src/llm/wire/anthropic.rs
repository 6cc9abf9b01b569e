//! Anthropic's Messages.

use serde_json::{Value, json};

use super::{Broken, Head, append, text};
use crate::llm::message::{Carried, Message, Reply, Tokens, ToolCall};

fn cached(block: &mut Value) {
    block["cache_control"] = json!({"type": "ephemeral"});
}

/// An empty one is refused.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn call_block(call: &ToolCall) -> Value {
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.valid_arguments()})
}

pub(super) fn head(head: &Head<'_>) -> Vec<(&'static str, Value)> {
    // This mark covers the tools too, which all threads share.
    let mut system = text_block(head.system);
    system.iter_mut().for_each(cached);
    vec![("max_tokens", head.max_tokens.into()), ("system", system.into_iter().collect()), ("tools", head.tools.into())]
}

pub(super) fn spell<'a>(messages: impl Iterator<Item = &'a Message>, are_last: bool) -> Vec<Value> {
    // All results of one turn go in one message.
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in messages {
        let (role, content) = match message {
            Message::User { text } => ("user", Vec::from_iter(text_block(text))),
            Message::Assistant { carried: Some(Carried::Anthropic(blocks)), .. } => ("assistant", blocks.clone()),
            Message::Assistant { text, calls, .. } => {
                ("assistant", text_block(text).into_iter().chain(calls.iter().map(call_block)).collect())
            }
            Message::Tool { id, text, is_error } => {
                ("user", vec![json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error})])
            }
        };
        match turns.last_mut().filter(|(last, _)| *last == role) {
            Some((_, last)) => last.extend(content),
            None if content.is_empty() => {}
            None => turns.push((role, content)),
        }
    }
    // The cache looks only 20 blocks back from a mark, so where the previous request ended is marked too.
    let marked = turns.iter_mut().rev().filter(|(role, _)| are_last && *role == "user").take(2);
    marked.filter_map(|(_, content)| content.last_mut()).for_each(cached);
    turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect()
}

/// The counts are running totals, and a later event may leave some out.
fn update(tokens: &mut Tokens, usage: &Value) {
    let or = |count: &Value, earlier| count.as_u64().unwrap_or(earlier);
    let fresh =
        or(&usage["input_tokens"], tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_written));
    tokens.cached = or(&usage["cache_read_input_tokens"], tokens.cached);
    tokens.cache_written = or(&usage["cache_creation_input_tokens"], tokens.cache_written);
    tokens.kept_an_hour = or(&usage["cache_creation"]["ephemeral_1h_input_tokens"], tokens.kept_an_hour);
    tokens.output = or(&usage["output_tokens"], tokens.output);
    tokens.input = fresh.saturating_add(tokens.cached).saturating_add(tokens.cache_written);
}

pub(super) fn read(events: &[Value], reply: &mut Reply) -> Result<(), Broken> {
    let (mut blocks, mut end) = (Vec::<(&Value, Value)>::new(), Err(Broken::Cut));
    for event in events {
        let delta = &event["delta"];
        update(&mut reply.tokens, event.get("usage").unwrap_or(&event["message"]["usage"]));
        match text(&event["type"]) {
            "error" => end = Err(Broken::Said(event["error"].clone())),
            "content_block_start" if event["content_block"].is_object() => {
                blocks.push((&event["index"], event["content_block"].clone()))
            }
            "content_block_delta" => {
                let Some((_, block)) = blocks.iter_mut().rfind(|(index, _)| **index == event["index"]) else {
                    continue;
                };
                let given = ["text", "partial_json", "thinking", "signature"]
                    .into_iter()
                    .filter(|name| delta[name].is_string());
                given.for_each(|name| append(&mut block[name], &delta[name]));
            }
            "message_delta" => match text(&delta["stop_reason"]) {
                "" | "end_turn" | "tool_use" | "stop_sequence" => {}
                "max_tokens" | "model_context_window_exceeded" => reply.is_cut = true,
                other => reply.refusal = Some(other.into()),
            },
            "message_stop" if matches!(end, Err(Broken::Cut)) => end = Ok(()),
            _ => {}
        }
    }
    let (mut content, mut has_thought) = (Vec::new(), false);
    for (_, block) in blocks {
        match text(&block["type"]) {
            "text" => {
                reply.text += text(&block["text"]);
                content.extend(text_block(text(&block["text"])));
            }
            "tool_use" => {
                let [id, name, arguments] = ["id", "name", "partial_json"].map(|name| text(&block[name]).to_owned());
                reply.calls.push(ToolCall { id, name, arguments });
                content.extend(reply.calls.last().map(call_block));
            }
            "thinking" | "redacted_thinking" => {
                has_thought = true;
                content.push(block);
            }
            _ => {}
        }
    }
    // Thinking must go back unchanged and in its place.
    reply.carried = has_thought.then_some(Carried::Anthropic(content));
    end
}
