//! Another server's result as ours.

use serde_json::{Value, json};

use crate::{Call, Result};

/// The structured content, or else the text; as an `Err` if the tool reported a failure. Media
/// are attached to the call. A resource that is text, or only a link, joins the text.
pub(super) fn data(mut reply: Value, call: &Call) -> Result<Result<Value, (String, Value)>> {
    let mut texts = Vec::new();
    let blocks = if let Value::Array(blocks) = reply["content"].take() { blocks } else { Vec::new() };
    for mut block in blocks {
        match (block.get_mut("text").map(Value::take), block["type"].as_str()) {
            (Some(Value::String(text)), _) => texts.push(text),
            (_, Some("resource")) if block["resource"]["text"].is_string() => texts.push(block["resource"].to_string()),
            (_, Some("resource_link")) => {
                let (uri, name, description) = (&block["uri"], &block["name"], &block["description"]);
                texts.push(json!({"uri": uri, "name": name, "description": description}).to_string());
            }
            _ => call.attach(block)?,
        }
    }
    let (text, structured) = (texts.join("\n"), reply["structuredContent"].take());
    Ok(match reply["isError"] == true {
        true => Err((text, structured)),
        false if structured.is_null() => Ok(text.into()),
        false => Ok(structured),
    })
}
