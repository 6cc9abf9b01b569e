//! Tools' signatures in TypeScript.

use lilux::{Call, Result, reply::Reply, request::Load};
use serde_json::{Value, json};

use super::names;

const MAX_DEPTH: usize = 6;
const MAX_COMMENT: usize = 300;

/// Each is read by `load`, with the caller's authority.
pub(super) fn declarations<'a>(ids: impl Iterator<Item = &'a str>, call: &Call) -> Result<String> {
    let declare = |id: &str| {
        let id =
            if id.contains('/') { id.into() } else { names::resolve(&Vec::from_iter(id.split('.')), call.library()) };
        let Reply::Loaded(loaded) = call.send(Load::new("tool", &id))? else {
            unreachable!("each tool has its own reply")
        };
        let (id, schema) = (loaded.identity.id, loaded.metadata.more.get("input_schema").unwrap_or(&Value::Null));
        let about = comment(&Value::from_iter([("description", loaded.metadata.description)]), "");
        let mark = if schema["required"].as_array().is_none_or(Vec::is_empty) { "?" } else { "" };
        let params = format!("params{mark}: {}", type_of(schema, 0));
        Ok(match names::spell(&id) {
            Some((folder, name)) => format!(
                "// call({}, params)\ndeclare namespace {folder} {{\n{about}function {name}({params}): any;\n}}\n",
                json!(id)
            ),
            None => format!("{about}declare function call(id: {}, {params}): any;\n", json!(id)),
        })
    };
    Ok(ids.take(100).map(declare).collect::<Result<Vec<_>>>()?.join("\n"))
}

fn comment(described: &Value, indent: &str) -> String {
    let words: Vec<_> = described["description"].as_str().unwrap_or_default().split_whitespace().collect();
    let mut text: String = words.join(" ").chars().take(MAX_COMMENT).collect();
    text.extend(described.get("default").map(|value| format!(" @default {value}")));
    if text.is_empty() { text } else { format!("{indent}/** {} */\n", text.trim().replace("*/", "* /")) }
}

fn type_of(schema: &Value, depth: usize) -> String {
    let union = |members: Vec<String>| if members.is_empty() { "any".into() } else { members.join(" | ") };
    if depth > MAX_DEPTH {
        return "any".into();
    } else if let Some(values) =
        schema["enum"].as_array().map(Vec::as_slice).or(schema.get("const").map(std::slice::from_ref))
    {
        return union(values.iter().map(Value::to_string).collect());
    } else if let Some(choices) =
        schema["anyOf"].as_array().or(schema["oneOf"].as_array()).filter(|_| schema.get("properties").is_none())
    {
        return union(choices.iter().map(|choice| type_of(choice, depth + 1)).collect());
    }
    let of_kind = |kind: &str| match kind {
        "integer" | "number" => "number".into(),
        "string" | "boolean" | "null" => kind.into(),
        "array" => format!("Array<{}>", type_of(&schema["items"], depth + 1)),
        _ => object(schema, depth),
    };
    let kinds = lilux::json::one_or_many(&schema["type"]);
    let kinds = kinds
        .iter()
        .filter_map(Value::as_str)
        .chain((schema["type"].is_null() && schema["properties"].is_object()).then_some("object"));
    union(kinds.map(of_kind).collect())
}

fn object(schema: &Value, depth: usize) -> String {
    let Some(properties) = schema["properties"].as_object().filter(|all| !all.is_empty()) else {
        return format!("Record<string, {}>", type_of(&schema["additionalProperties"], depth + 1));
    };
    let indent = "  ".repeat(depth + 1);
    let field = |(name, property): (&String, &Value)| {
        let is_required = property.get("default").is_none()
            && schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
        let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let key = if is_plain { name.clone() } else { json!(name).to_string() };
        format!(
            "{}{indent}{key}{}: {};\n",
            comment(property, &indent),
            if is_required { "" } else { "?" },
            type_of(property, depth + 1)
        )
    };
    format!("{{\n{}{}}}", properties.iter().map(field).collect::<String>(), &indent[2..])
}
