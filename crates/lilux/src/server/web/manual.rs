//! How a tool's arguments travel in a UTCP call, and the manual that says so.
//!
//! UTCP sends one argument as the body, some as headers, and the rest in the query, where all is
//! text and its client refuses booleans. So a tool with several mappings takes them all in `body`.

use http::HeaderMap;
use serde_json::{Value, json};

use super::TOKEN;
use crate::Object;

/// In a call's query, names the argument that the body is. Without it, the body has them all.
pub(super) const BODY: &str = "_body";

/// Headers that mean something already.
const TAKEN: [&str; 9] =
    ["accept", "authorization", "connection", "cookie", "expect", "host", "origin", "range", "upgrade"];

fn is_scalar(schema: &Value) -> bool {
    schema["type"].as_str().is_some_and(|kind| ["string", "integer", "number"].contains(&kind))
}

fn fits_header(name: &str, schema: &Value) -> bool {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    schema["type"] == "boolean" && is_plain && !name.is_empty() && !TAKEN.contains(&name.to_lowercase().as_str())
}

pub(super) fn tool(name: &str, description: &str, schema: &Value, url: &str) -> Value {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let (in_headers, others): (Vec<_>, Vec<_>) = properties.partition(|(name, property)| fits_header(name, property));
    let complex: Vec<_> =
        others.iter().filter(|(_, property)| !is_scalar(property)).map(|(name, _)| name.as_str()).collect();
    let is_described = schema["properties"].is_object();
    // A `$` in a template would be taken for a variable.
    let is_flat = is_described
        && complex.len() <= 1
        && !complex.concat().contains('$')
        && schema["properties"].get(BODY).is_none();
    let mut template = json!({"call_template_type": "http", "http_method": "POST", "url": url, "body_field": "body"});
    let mut inputs = json!({"type": "object", "properties": {"body": schema}, "required": ["body"]});
    if is_flat {
        inputs = schema.clone();
        template["header_fields"] = in_headers.iter().map(|(name, _)| name.as_str()).collect();
        if let Some(field) = complex.first().copied().or(schema["properties"].get("body").map(|_| "body")) {
            template["url"] = format!("{url}?{BODY}={}", crate::http_client::percent_encode(field)).into();
            template["body_field"] = field.into();
        }
    }
    template["auth"] = json!({"auth_type": "api_key", "api_key": format!("Bearer ${{{TOKEN}}}"), "var_name": "Authorization", "location": "header"});
    json!({"name": name, "description": description, "inputs": inputs, "outputs": {}, "tags": [], "tool_call_template": template})
}

/// A call's arguments, from wherever they came. The error says what is wrong with the body.
pub(super) fn arguments(schema: &Value, query: &str, headers: &HeaderMap, body: &[u8]) -> Result<Object, String> {
    let (mut arguments, mut field) = (Object::new(), None);
    for (name, text) in url::form_urlencoded::parse(query.as_bytes()) {
        let own = &schema["properties"][&*name];
        let is_text = own["type"].is_null() || own["type"].to_string().contains("string");
        let parsed = || serde_json::from_str(&text).ok().filter(|_| !is_text);
        match &*name {
            BODY => field = Some(text.to_string()),
            _ => drop(arguments.insert(name.to_string(), parsed().unwrap_or_else(|| text.as_ref().into()))),
        }
    }
    for (name, _) in
        schema["properties"].as_object().into_iter().flatten().filter(|(name, property)| fits_header(name, property))
    {
        let text = headers.get(name.as_str()).and_then(|value| value.to_str().ok()).map(str::to_lowercase);
        arguments.extend(text.map(|text| (name.clone(), text.parse().map_or(Value::String(text), Value::Bool))));
    }
    if !body.trim_ascii().is_empty() {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        match (serde_json::from_slice(body).map_err(|error| format!("The body is not JSON: {error}"))?, field) {
            (value, Some(field)) => drop(arguments.insert(field, value)),
            (Value::Object(all), None) => arguments.extend(all),
            _ => return Err("The body is not a JSON object.".into()),
        }
    }
    Ok(arguments)
}
