//! The Messages wire format.

use lilux::Object;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Broken, Message, Reply, Request, Tokens, ToolCall, encode};

#[derive(Serialize)]
struct Turn<'a> {
    role: &'static str,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
struct Block<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text { text: &'a str },
    ToolUse { id: &'a str, name: &'a str, input: Object },
    ToolResult { tool_use_id: &'a str, content: &'a str, is_error: bool },
}

impl<'a> Block<'a> {
    fn new(content: Content<'a>) -> Self {
        Self { content, cache_control: None }
    }

    /// An empty text block is refused.
    fn text(text: &'a str) -> Option<Self> {
        (!text.trim().is_empty()).then(|| Self::new(Content::Text { text }))
    }

    fn call(call: &'a ToolCall) -> Self {
        Self::new(Content::ToolUse { id: &call.id, name: &call.name, input: call.parsed().unwrap_or_default() })
    }
}

pub(super) fn body(request: &Request) -> String {
    // All results of one turn go in one message.
    let mut turns: Vec<Turn<'_>> = Vec::new();
    for message in &request.messages {
        let (role, content): (_, Vec<_>) = match message {
            Message::User { text } => ("user", Block::text(text).into_iter().collect()),
            Message::Assistant { text, calls } => {
                ("assistant", Block::text(text).into_iter().chain(calls.iter().map(Block::call)).collect())
            }
            Message::Tool { id, text, is_error } => {
                ("user", vec![Block::new(Content::ToolResult { tool_use_id: id, content: text, is_error: *is_error })])
            }
        };
        match turns.last_mut().filter(|last| last.role == role) {
            Some(last) => last.content.extend(content),
            None if content.is_empty() => {}
            None => turns.push(Turn { role, content }),
        }
    }
    // The first cache mark covers what all threads share, and the second this thread's transcript so far.
    let mut system = Block::text(&request.system);
    for block in system.iter_mut().chain(turns.last_mut().and_then(|last| last.content.last_mut())) {
        block.cache_control = Some(json!({"type": "ephemeral"}));
    }
    let mut head = json!({"model": request.model, "max_tokens": request.max_tokens, "stream": true});
    system.into_iter().for_each(|system| head["system"] = json!([system]));
    if !request.tools.is_empty() {
        head["tools"] = request.tools.clone().into();
    }
    encode(head, turns)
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
            "content_block_delta" => match indexes.iter().position(|index| **index == event["index"]) {
                Some(at) => reply.calls[at].arguments += &text(&delta["partial_json"]),
                None => reply.text += &text(&delta["text"]),
            },
            "message_delta" => {
                reply.is_cut =
                    matches!(delta["stop_reason"].as_str(), Some("max_tokens" | "model_context_window_exceeded"));
                let is_refusal =
                    |reason: &&str| !reply.is_cut && !["end_turn", "tool_use", "stop_sequence"].contains(reason);
                reply.refusal =
                    reply.refusal.take().or(delta["stop_reason"].as_str().filter(is_refusal).map(String::from));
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
