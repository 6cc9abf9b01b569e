//! The headers that repeat parts of a request from revision 2026-07-28 on, so that a proxy can route it.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

/// The parameters that a tool wants repeated: the path of each in its arguments, and its header.
pub(super) type Repeated = Vec<(Vec<String>, HeaderName)>;

/// Finds each `x-mcp-header` in a tool's input schema.
pub(super) fn repeated(schema: &Value) -> Repeated {
    let of_property = |(name, property): (&String, &Value)| {
        let header = property["x-mcp-header"].as_str().and_then(|header| format!("mcp-param-{header}").parse().ok());
        let mut found = Vec::from_iter(header.map(|header| (Vec::new(), header)).into_iter().chain(repeated(property)));
        found.iter_mut().for_each(|(path, _)| path.insert(0, name.clone()));
        found
    };
    schema["properties"].as_object().into_iter().flatten().flat_map(of_property).collect()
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
    let named = [("mcp-method", &method), ("mcp-name", &params["name"])]
        .map(|(name, value)| (HeaderName::from_static(name), value));
    let argument = |path: &[String]| path.iter().fold(&params["arguments"], |value, key| &value[key]);
    let all = named.into_iter().chain(repeated.iter().map(|(path, header)| (header.clone(), argument(path))));
    all.filter_map(|(name, value)| Some((name, encode(value)?))).collect()
}
