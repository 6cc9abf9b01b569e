//! The headers that repeat parts of a request from revision 2026-07-28 on, so that a proxy can route it.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

/// The parameters that a tool wants repeated: the path of each in its arguments, and its header.
pub(super) type Repeated = Vec<(Vec<String>, HeaderName)>;

const MARK: &str = "x-mcp-header";

/// Finds each `x-mcp-header` in a tool's input schema. `None` if one is not valid, which rules the tool out.
pub(super) fn repeated(schema: &Value) -> Option<Repeated> {
    let mut found = Repeated::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(header) = property.get(MARK) {
            let types = crate::json::one_or_many(&property["type"]);
            let mut types = types.iter().filter(|kind| *kind != "null").peekable();
            let is_plain = types.peek().is_some()
                && types.all(|kind| ["string", "integer", "number", "boolean"].iter().any(|plain| kind == plain));
            let header = header.as_str().filter(|header| is_plain && !header.is_empty())?;
            found.push((vec![name.clone()], format!("mcp-param-{header}").parse().ok()?));
        }
        let inner = repeated(property)?.into_iter();
        found.extend(inner.map(|(path, header)| ([vec![name.clone()], path].concat(), header)));
    }
    let distinct: std::collections::HashSet<_> = found.iter().map(|(_, header)| header).collect();
    (distinct.len() == found.len()).then_some(found)
}

/// Text that a header cannot carry as it is goes in base64.
fn encode(value: &Value) -> Option<HeaderValue> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => return None,
    };
    let is_plain =
        text.trim() == text && text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !text.starts_with("=?base64?");
    (if is_plain { text } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }).try_into().ok()
}

pub(super) fn headers(method: &str, params: &Value, repeated: &Repeated) -> HeaderMap {
    let method = Value::from(method);
    let name = ["name", "uri", "taskId"].iter().find_map(|key| params.get(key)).unwrap_or(&Value::Null);
    let named =
        [("mcp-method", &method), ("mcp-name", name)].map(|(name, value)| (HeaderName::from_static(name), value));
    let argument = |path: &[String]| path.iter().fold(&params["arguments"], |value, key| &value[key]);
    let all = named.into_iter().chain(repeated.iter().map(|(path, header)| (header.clone(), argument(path))));
    all.filter_map(|(name, value)| Some((name, encode(value)?))).collect()
}
