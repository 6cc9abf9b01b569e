//! What a server sends, read the same way whichever transport it came by.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{Failure, Reply};
use crate::{Object, json::mend};

const METHOD_NOT_FOUND: i32 = -32601;

/// One message of JSON-RPC.
pub(super) enum Incoming {
    /// The answer to a request of ours. An error may have no id.
    Reply(Option<u64>, Reply),
    /// A request of the server's, as the answer that it gets.
    Request(Value),
    ToolsChanged,
    /// Another notification, or JSON that is no message.
    Other,
}

pub(super) fn request_id(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

impl Incoming {
    /// The error says why the bytes are not a JSON object.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let mended = |_| {
            let text = str::from_utf8(bytes).map_err(|error| error.to_string())?;
            serde_json::from_str(&mend(text)).map_err(|error| error.to_string())
        };
        let mut message = serde_json::from_slice::<Object>(bytes).or_else(mended)?;
        let [id, method, result, error] =
            ["id", "method", "result", "error"].map(|key| message.remove(key).filter(|value| !value.is_null()));
        let ours = id.as_ref().map(request_id);
        Ok(match (method, id, error) {
            (Some(method), None, _) if method == "notifications/tools/list_changed" => Self::ToolsChanged,
            (Some(method), Some(id), _) if method == "ping" => Self::Request(json!({"id": id, "result": {}})),
            (Some(_), Some(id), _) => {
                Self::Request(json!({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}}))
            }
            (Some(_), None, _) => Self::Other,
            _ if !message.contains_key("jsonrpc") || ours == Some(None) => Self::Other,
            (None, _, Some(error)) => {
                let words = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
                Self::Reply(ours.flatten(), Err(Failure::Refused(words)))
            }
            (None, Some(_), None) => Self::Reply(ours.flatten(), Ok(result.unwrap_or_default())),
            (None, None, None) => Self::Other,
        })
    }
}

const MAX_OUTLINE: usize = 4 << 10;

/// A message's own keys and values without what is nested in them: enough to tell whose reply it
/// is when it is too large or too deep to read.
#[derive(Default)]
pub(super) struct Outline(Vec<u8>, crate::json::Nesting);

impl Outline {
    pub(super) fn extend(&mut self, bytes: &[u8]) {
        let room = MAX_OUTLINE.saturating_sub(self.0.len());
        self.0.extend(bytes.iter().filter(|&&byte| self.1.depth_of(byte) <= 1).take(room));
    }

    pub(super) fn reply_to(&self) -> Option<u64> {
        #[derive(Deserialize)]
        struct Envelope {
            id: Value,
            method: Option<IgnoredAny>,
        }
        let text = String::from_utf8_lossy(&self.0);
        let envelope: Envelope = serde_json::from_str(&mend(text.trim_start_matches('\u{feff}'))).ok()?;
        request_id(&envelope.id).filter(|_| envelope.method.is_none())
    }
}
