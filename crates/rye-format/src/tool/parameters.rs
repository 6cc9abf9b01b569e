//! Lists of parameters, as JSON Schema.

use lilux_core::Object;
use serde_json::{Value, json};

use crate::syntax::{is_yes, text_of};

/// One entry of a tool's `parameters`, or one of a directive's inputs.
pub struct Parameter {
    pub(crate) name: String,
    /// Its type as written.
    pub(crate) kind: String,
    pub(crate) required: bool,
    /// Further keywords, such as `description` and `default`.
    pub(crate) keywords: Object,
}

impl Parameter {
    /// Its JSON type. An unknown word allows any value.
    pub(crate) fn json_type(&self) -> Option<&'static str> {
        Some(match self.kind.to_lowercase().as_str() {
            "string" | "str" | "text" | "enum" | "path" => "string",
            "integer" | "int" => "integer",
            "number" | "float" => "number",
            "boolean" | "bool" => "boolean",
            "array" | "list" => "array",
            "object" | "dict" => "object",
            _ => return None,
        })
    }
}

/// The JSON Schema of an object with these as its properties.
pub fn schema(parameters: &[Parameter]) -> Value {
    let property = |parameter: &Parameter| {
        let kind = parameter.json_type().map(|kind| ("type".into(), kind.into()));
        (parameter.name.clone(), Value::Object(kind.into_iter().chain(parameter.keywords.clone()).collect()))
    };
    let mut required: Vec<_> =
        parameters.iter().filter(|parameter| parameter.required).map(|parameter| &parameter.name).collect();
    required.dedup();
    json!({"type": "object", "properties": parameters.iter().map(property).collect::<Object>(), "required": required})
}

/// A tool's schema, under any of its three keys.
pub(super) fn declared(fields: &Object) -> Result<Option<Value>, String> {
    let given = ["input_schema", "config_schema", "parameters"]
        .iter()
        .find_map(|key| fields.get(*key).filter(|value| !value.is_null()));
    let entry = |(name, entry): (Option<&String>, &Value)| {
        let entry = entry.as_object().cloned().unwrap_or_else(|| Object::from_iter([("type".into(), entry.clone())]));
        let name = name.cloned().or_else(|| text_of(&entry, &["name"])).ok_or("a parameter has no `name`")?;
        let required = entry.get("required").is_some_and(|flag| flag == true || flag.as_str().is_some_and(is_yes));
        let kind = text_of(&entry, &["type"]).unwrap_or_default();
        let keywords =
            entry.into_iter().filter(|(key, _)| !["name", "type", "required"].contains(&key.as_str())).collect();
        Ok::<_, String>(Parameter { name, kind, required, keywords })
    };
    // People also write the parameters by name, with no schema around them.
    let is_schema = |fields: &Object| {
        let keywords = [
            "properties",
            "required",
            "oneOf",
            "anyOf",
            "allOf",
            "additionalProperties",
            "patternProperties",
            "if",
            "not",
        ];
        fields.keys().any(|key| keywords.contains(&key.as_str()) || key.starts_with('$'))
            || fields.get("type").is_some_and(|kind| !kind.is_object())
            || fields.get("description").is_some_and(Value::is_string)
    };
    let parameters: Result<Vec<_>, _> = match given {
        None => return Ok(None),
        Some(Value::Array(list)) => list.iter().map(|value| entry((None, value))).collect(),
        Some(Value::Object(named)) if !is_schema(named) => {
            named.iter().map(|(name, value)| entry((Some(name), value))).collect()
        }
        Some(schema @ Value::Object(_)) => return Ok(Some(schema.clone())),
        Some(_) => return Err("the input schema is not a mapping".into()),
    };
    Ok(Some(schema(&parameters?)))
}
