//! The formats in which providers take a request and stream a reply.

mod anthropic;
mod chat;
mod ollama;
mod responses;

use lilux::Object;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Message, Reply};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Wire {
    /// Chat Completions.
    Openai,
    Responses,
    Anthropic,
    Ollama,
}

/// Chat Completions has two names for the limit on a reply. Some servers refuse one, and some ignore the other.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LengthField {
    MaxTokens,
    MaxCompletionTokens,
}

impl LengthField {
    pub(super) fn name(self) -> &'static str {
        if self == Self::MaxTokens { "max_tokens" } else { "max_completion_tokens" }
    }

    pub(super) fn other(self) -> Self {
        if self == Self::MaxTokens { Self::MaxCompletionTokens } else { Self::MaxTokens }
    }
}

/// All of a request but its messages.
pub(super) struct Head<'a> {
    pub(super) model: &'a str,
    pub(super) system: &'a str,
    /// As MCP lists them, but with `input_schema`.
    pub(super) tools: &'a [Value],
    pub(super) max_tokens: u64,
    pub(super) context: u64,
    pub(super) length_field: LengthField,
}

/// Why a stream gave no reply.
pub(super) enum Broken {
    /// It ended before the reply did.
    Cut,
    /// The provider's own error, sent within it.
    Said(Value),
}

impl Wire {
    /// The field that holds the messages.
    pub(super) fn list(self) -> &'static str {
        if self == Self::Responses { "input" } else { "messages" }
    }

    pub(super) fn head(self, head: &Head<'_>) -> Object {
        let mut fields = Object::from_iter([("model".into(), head.model.into()), ("stream".into(), true.into())]);
        let own = match self {
            Self::Openai => chat::head(head),
            Self::Responses => responses::head(head),
            Self::Anthropic => anthropic::head(head),
            Self::Ollama => ollama::head(head),
        };
        fields.extend(
            own.into_iter()
                .filter(|(_, value)| *value != json!([]) && value != "")
                .map(|(name, value)| (name.into(), value)),
        );
        fields
    }

    /// `messages` start the transcript or an exchange, and end it if `are_last`.
    pub(super) fn spell(self, messages: &[Message], are_last: bool) -> Vec<Value> {
        let said = messages.iter().filter(|message| !message.is_empty_reply());
        match self {
            Self::Openai => said.map(chat::spell).collect(),
            Self::Responses => said.flat_map(responses::spell).collect(),
            Self::Anthropic => anthropic::spell(said, are_last),
            Self::Ollama => ollama::spell(said),
        }
    }

    /// Leaves in `reply` as much as had come, if the stream is broken.
    pub(super) fn read(self, events: &[Value], reply: &mut Reply) -> Result<(), Broken> {
        match self {
            Self::Openai => chat::read(events, reply),
            Self::Responses => responses::read(events, reply),
            Self::Anthropic => anthropic::read(events, reply),
            Self::Ollama => ollama::read(events, reply),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn each(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn append(to: &mut Value, more: &Value) {
    match to {
        Value::String(to) => *to += text(more),
        _ => *to = text(more).into(),
    }
}

fn function(tool: &Value) -> Value {
    json!({"name": tool["name"], "description": text(&tool["description"]), "parameters": tool["input_schema"]})
}

/// The fields that Ollama took over from Chat Completions.
fn system_and_tools(head: &Head<'_>) -> Vec<(&'static str, Value)> {
    let system = (!head.system.is_empty()).then(|| json!({"role": "system", "content": head.system}));
    let tools = head.tools.iter().map(|tool| json!({"type": "function", "function": function(tool)}));
    vec![("tools", tools.collect()), ("messages", system.into_iter().collect())]
}
