//! The Chat Completions wire format. Its servers cache a repeated prefix by themselves.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Broken, Message, Reply, Request, Tokens, ToolCall, encode};

/// Parts of the reasons with which servers give up on a reply. Their words for a whole one vary too much to list.
const FAILURES: [&str; 10] =
    ["filter", "refus", "error", "safety", "recitation", "prohibited", "block", "malformed", "insufficient", "abort"];

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Turn<'a> {
    System {
        content: &'a str,
    },
    User {
        content: &'a str,
    },
    Assistant {
        content: &'a str,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Called<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: &'a str,
    },
}

#[derive(Serialize)]
struct Called<'a> {
    id: &'a str,
    r#type: &'static str,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: String,
}

impl<'a> From<&'a Message> for Turn<'a> {
    fn from(message: &'a Message) -> Self {
        let call = |tool_call: &'a ToolCall| {
            // Some servers parse the arguments of earlier calls, and refuse a request in which they cannot.
            let arguments = Value::from(tool_call.parsed().unwrap_or_default()).to_string();
            Called { id: &tool_call.id, r#type: "function", function: Function { name: &tool_call.name, arguments } }
        };
        match message {
            Message::User { text } => Self::User { content: text },
            Message::Assistant { text, calls } => {
                Self::Assistant { content: text, tool_calls: calls.iter().map(call).collect() }
            }
            Message::Tool { id, text, .. } => Self::Tool { tool_call_id: id, content: text },
        }
    }
}

/// OpenAI's newer models refuse `max_tokens`, and some other servers know nothing else.
pub(super) fn body(request: &Request, is_elsewhere: bool) -> String {
    let mut head = json!({"model": request.model, "stream": true, "stream_options": {"include_usage": true}});
    head[if is_elsewhere { "max_tokens" } else { "max_completion_tokens" }] = request.max_tokens.into();
    if !request.tools.is_empty() {
        let tool = |tool: &Value| {
            let function =
                json!({"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]});
            json!({"type": "function", "function": function})
        };
        head["tools"] = request.tools.iter().map(tool).collect();
    }
    let system = (!request.system.is_empty()).then_some(Turn::System { content: &request.system });
    encode(head, system.into_iter().chain(request.messages.iter().map(Turn::from)).collect())
}

pub(super) fn reply(chunks: &[Value]) -> Result<Reply, Broken> {
    let (mut reply, mut is_whole, mut indexes) = (Reply::default(), false, Vec::new());
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for chunk in chunks {
        let (choice, usage) = (&chunk["choices"][0], &chunk["usage"]);
        if !chunk["error"].is_null() {
            return Err(Broken::Said(chunk["error"].clone()));
        }
        reply.text += &(text(&choice["delta"]["content"]) + &text(&choice["delta"]["refusal"]));
        for part in choice["delta"]["tool_calls"].as_array().into_iter().flatten() {
            // Some servers give every call the index 0, and tell them apart by id alone.
            let (index, id) = (part["index"].as_u64(), text(&part["id"]));
            let known =
                indexes.iter().rposition(|seen| *seen == index).filter(|&at| id.is_empty() || reply.calls[at].id == id);
            let at = known.unwrap_or_else(|| {
                indexes.push(index);
                reply.calls.push(ToolCall { id, ..ToolCall::default() });
                indexes.len() - 1
            });
            if reply.calls[at].name.is_empty() {
                reply.calls[at].name = text(&part["function"]["name"]);
            }
            reply.calls[at].arguments += &text(&part["function"]["arguments"]);
        }
        is_whole |= choice["finish_reason"].is_string();
        reply.is_cut |= choice["finish_reason"] == "length";
        let reason = text(&choice["finish_reason"]).to_lowercase();
        if FAILURES.iter().any(|failure| reason.contains(failure)) {
            reply.refusal = Some(reason);
        } else if !text(&choice["delta"]["refusal"]).is_empty() {
            reply.refusal.get_or_insert_with(|| "refusal".into());
        }
        if let Some(input) = usage["prompt_tokens"].as_u64() {
            let [output, cached] = [&usage["completion_tokens"], &usage["prompt_tokens_details"]["cached_tokens"]]
                .map(|count| count.as_u64().unwrap_or(0));
            reply.tokens = Tokens { input, output, cached, cache_written: 0 };
        }
    }
    if is_whole { Ok(reply) } else { Err(Broken::Cut) }
}
