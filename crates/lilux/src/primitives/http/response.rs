//! A response's body as a result's `data`.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::header;
use serde_json::{Value, json};

use super::{Reply, events::events};
use crate::{Call, Result};

fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// A stream of events or of JSON lines becomes a list. Of events, only those named `event` count,
/// if one is named.
pub(super) fn data(reply: Reply, event: Option<&str>, call: &Call) -> Result<Value> {
    let declared = reply.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let declared = declared.to_lowercase();
    let kind = declared.split(';').next().unwrap_or("");
    let media = ["image", "audio"].into_iter().find(|media| kind.starts_with(media) && !kind.ends_with("xml"));
    let bytes =
        || json!({"content_type": kind, "bytes": reply.body.len(), "base64": BASE64_STANDARD.encode(&reply.body)});
    if let Some(media) = media.filter(|_| !reply.body.is_empty()) {
        call.exit().attach(json!({"type": media, "mimeType": kind, "data": BASE64_STANDARD.encode(&reply.body)}))?;
        return Ok(if call.is_for_model() {
            json!({"content_type": kind, "bytes": reply.body.len()})
        } else {
            bytes()
        });
    }
    let label = declared
        .split_once("charset=")
        .and_then(|(_, label)| label.split(';').next())
        .unwrap_or("")
        .trim_matches(['"', ' ']);
    let (text, _, is_altered) =
        encoding_rs::Encoding::for_label(label.as_bytes()).unwrap_or(encoding_rs::UTF_8).decode(&reply.body);
    if is_altered && (!call.is_for_model() || (label.is_empty() && !kind.starts_with("text/"))) {
        return Ok(bytes());
    } else if is_altered {
        call.warn("The response has bytes that are not text in its encoding. Each is shown as U+FFFD.");
    }
    Ok(match kind.trim() {
        "text/event-stream" => {
            let wanted = events(&text).into_iter().filter(|(name, _)| event.is_none_or(|event| event == name));
            wanted.map(|(_, data)| json_or_text(&data)).collect()
        }
        "application/x-ndjson" | "application/jsonl" => {
            text.lines().filter(|line| !line.trim().is_empty()).map(json_or_text).collect()
        }
        kind if kind.contains("json") => json_or_text(&text),
        _ => crate::json::of_output(&text).unwrap_or_else(|| text.as_ref().into()),
    })
}
