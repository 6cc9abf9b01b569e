//! Another server's result as ours.

use serde_json::Value;

use crate::{Call, Result};

/// The structured content, or else the text; as an `Err` if the tool reported a failure. Media are
/// attached to the call. Text, links and text resources join the text or, where there is structured
/// content, come beside it.
pub(super) fn data(mut reply: Value, call: &Call) -> Result<Result<Value, (String, Value)>> {
    let blocks = if let Value::Array(blocks) = reply["content"].take() { blocks } else { Vec::new() };
    let is_text = |block: &Value| {
        block["text"].is_string() || block["resource"]["text"].is_string() || block["type"] == "resource_link"
    };
    let (mut texts, media): (Vec<_>, Vec<_>) = blocks.into_iter().partition(is_text);
    media.into_iter().try_for_each(|block| call.exit().attach(block))?;
    let structured = reply["structuredContent"].take();
    if reply["isError"] == true {
        return Ok(Err((joined(texts), structured)));
    } else if structured.is_null() {
        return Ok(Ok(joined(texts).into()));
    }
    let copies = copies(&structured);
    texts.retain(|block| block["text"].as_str().is_none_or(|text| !is_among(text, &copies)));
    if !texts.is_empty() {
        call.exit().add_beside("content", texts.into());
    }
    Ok(Ok(structured))
}

fn joined(blocks: Vec<Value>) -> String {
    let text = |mut block: Value| match (block.get_mut("text").map(Value::take), block.get("resource")) {
        (Some(Value::String(text)), _) => text,
        (_, Some(resource)) => resource.to_string(),
        _ => {
            block.as_object_mut().into_iter().for_each(|link| link.retain(|key, _| key != "type"));
            block.to_string()
        }
    };
    blocks.into_iter().map(text).collect::<Vec<_>>().join("\n")
}

/// What a server repeats as text for older clients: the whole, or the one value or list that the whole only wraps.
fn copies(structured: &Value) -> Vec<&Value> {
    let wrapped = structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    [structured].into_iter().chain(wrapped).chain(wrapped.and_then(Value::as_array).into_iter().flatten()).collect()
}

fn is_among(text: &str, copies: &[&Value]) -> bool {
    let parsed = serde_json::from_str::<Value>(text).ok();
    copies.iter().any(|copy| *copy == text || Some(*copy) == parsed.as_ref())
}
