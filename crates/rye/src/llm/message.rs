//! What is said to a model and by it, in no provider's spelling.

use lilux::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Prose and JSON have more, so the estimate is on the safe side.
const BYTES_A_TOKEN: usize = 3;

pub(crate) fn estimate(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_A_TOKEN) as u64
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub(crate) enum Message {
    User {
        text: String,
    },
    Assistant {
        text: String,
        #[serde(default)]
        calls: Vec<ToolCall>,
        #[serde(default, skip_serializing)]
        carried: Option<Carried>,
    },
    Tool {
        id: String,
        text: String,
        #[serde(default)]
        is_error: bool,
    },
}

impl Message {
    /// Providers refuse a reply that says nothing, though they give one at times.
    pub(super) fn is_empty_reply(&self) -> bool {
        matches!(self, Self::Assistant { text, calls, .. } if text.trim().is_empty() && calls.is_empty())
    }
}

/// What came with a reply and must go back as it is, such as signed reasoning. Only its own wire can read it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Carried {
    /// Fields of the message, and of each of its calls.
    Chat { fields: Object, of_calls: Vec<Object> },
    /// The whole output.
    Responses(Vec<Value>),
    /// The whole content.
    Anthropic(Vec<Value>),
    /// The thinking.
    Ollama(String),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    /// As the model wrote them, which may not be JSON.
    pub(crate) arguments: String,
}

impl ToolCall {
    pub(crate) fn parsed(&self) -> serde_json::Result<Object> {
        if self.arguments.trim().is_empty() { Ok(Object::new()) } else { serde_json::from_str(&self.arguments) }
    }

    /// Servers parse the arguments of earlier calls, and refuse a request in which they cannot.
    pub(super) fn valid_arguments(&self) -> Value {
        self.parsed().unwrap_or_default().into()
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tokens {
    /// With those that were read from a cache or written to one.
    pub(crate) input: u64,
    /// With those of reasoning.
    pub(crate) output: u64,
    pub(crate) cached: u64,
    pub(crate) cache_written: u64,
    /// The part of `cache_written` that is kept for an hour, at a higher price.
    pub(crate) kept_an_hour: u64,
    /// What the provider says that they cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) nanodollars: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) calls: Vec<ToolCall>,
    /// Whether it stopped at `max_tokens`.
    pub(crate) is_cut: bool,
    /// The provider's reason, if it stopped for any other than that the model was done or out of room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refusal: Option<String>,
    pub(crate) tokens: Tokens,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) carried: Option<Carried>,
    /// The most tokens that this server is sure to read of a request, if it drops the rest in silence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) context: Option<u64>,
}

impl Reply {
    /// In bytes.
    pub(super) fn length(&self) -> usize {
        self.text.len() + self.calls.iter().map(|call| call.name.len() + call.arguments.len()).sum::<usize>()
    }

    /// No call of a reply that was cut off is made: what is left of one can be valid, and mean something else.
    pub(super) fn drop_cut_calls(&mut self, max_tokens: u64) {
        // Some servers say `tool_calls` whenever there is one, whole or not.
        let is_broken = |call: &ToolCall| call.arguments.is_empty() || call.parsed().is_err();
        self.is_cut |= self.tokens.output >= max_tokens && self.calls.last().is_some_and(is_broken);
        if self.is_cut {
            self.calls.clear();
            self.carried.take_if(|carried| !matches!(carried, Carried::Chat { .. }));
        }
    }
}
