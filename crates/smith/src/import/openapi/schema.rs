//! From a description's schemas to self-contained JSON Schema of bounded size.

use serde_json::{Value, json};

use crate::clip;

/// A schema that would have more parts than this is cut off at a lesser depth.
const MAX_NODES: usize = 1500;
const DEPTHS: [usize; 6] = [12, 7, 5, 3, 2, 1];
/// Of the last depth, which is taken whatever its size.
const MAX_FLAT_NODES: usize = 20_000;
const MAX_REFERENCES: usize = 32;
const MAX_TEXT: usize = 1500;

const TYPES: [&str; 7] = ["string", "integer", "number", "boolean", "array", "object", "null"];
const COPIED: [&str; 16] = [
    "title",
    "format",
    "enum",
    "const",
    "default",
    "deprecated",
    "minimum",
    "maximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
];

#[derive(Clone, Copy)]
pub(super) struct Spec<'a> {
    pub(super) document: &'a Value,
    pub(super) is_swagger: bool,
}

struct Expansion<'a> {
    spec: Spec<'a>,
    /// The references that are being expanded.
    open: Vec<&'a str>,
    room: usize,
    /// References that lead nowhere, whose schemas allow anything.
    outside: Vec<&'a str>,
}

impl<'a> Spec<'a> {
    fn target(self, reference: &str) -> Option<&'a Value> {
        self.document.pointer(&percent_encoding::percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy())
    }

    /// What `value` refers to, or itself.
    pub(super) fn follow(self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MAX_REFERENCES {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.target(reference).ok_or_else(|| format!("{:?} cannot be found", clip(reference, 100)))?;
        }
        Err("its references go round in a circle".into())
    }

    /// With references put in their places. One that leads back to itself allows anything there.
    pub(super) fn schema(self, schema: &'a Value, notes: &mut Vec<String>) -> Value {
        for depth in DEPTHS {
            let room = if depth == 1 { MAX_FLAT_NODES } else { MAX_NODES };
            let mut expansion = Expansion { spec: self, open: Vec::new(), room, outside: Vec::new() };
            let expanded = expansion.expand(schema, depth);
            if expansion.room > 0 || depth == 1 {
                let note = |reference| {
                    format!("{:?} cannot be found, so what it describes is not checked.", clip(reference, 100))
                };
                notes.extend(expansion.outside.into_iter().take(3).map(note));
                return expanded;
            }
        }
        json!({})
    }
}

/// Adds the parts of an `allOf`, or a reference's target, to `schema`.
fn absorb(schema: &mut Value, part: Value) {
    let Value::Object(part) = part else { return };
    for (key, value) in part {
        match (key.as_str(), schema.get_mut(&key), value) {
            ("properties", Some(Value::Object(own)), Value::Object(more)) => {
                more.into_iter().for_each(|(name, more)| absorb(own.entry(name).or_insert_with(|| json!({})), more));
            }
            ("required", Some(Value::Array(own)), Value::Array(more)) => {
                own.retain(|name| !more.contains(name));
                own.extend(more);
            }
            (_, None, value) => schema[key] = value,
            _ => {}
        }
    }
}

impl<'a> Expansion<'a> {
    /// `depth` counts properties and items. The number of open references bounds the rest.
    fn expand(&mut self, schema: &'a Value, depth: usize) -> Value {
        let Some(fields) = schema.as_object().filter(|_| self.room > 0) else { return json!({}) };
        self.room -= 1;
        let mut own = json!({});
        let types = lilux::json::one_or_many(&schema["type"]);
        if schema["type"] == "file"
            || (schema["contentMediaType"].is_string()
                && schema.get("contentEncoding").is_none_or(|coding| coding == "binary"))
        {
            own = json!({"type": "string", "format": "binary"});
        }
        if !types.is_empty() && types.iter().all(|kind| TYPES.iter().any(|known| kind == known)) {
            own["type"] = schema["type"].clone();
        }
        schema["description"]
            .as_str()
            .into_iter()
            .for_each(|text| own["description"] = clip(text.trim(), MAX_TEXT).into());
        for (key, value) in COPIED.iter().filter_map(|key| fields.get_key_value(*key)) {
            // A long list of values takes as much room as many parts.
            self.room = self.room.saturating_sub(value.to_string().len() / 200);
            own[key] = value.clone();
        }
        for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
            match &schema[exclusive] {
                Value::Bool(true) if schema[bound].is_number() => own[exclusive] = schema[bound].clone(),
                number @ Value::Number(_) => own[exclusive] = number.clone(),
                _ => {}
            }
        }
        if depth > 0 {
            self.members(schema, &mut own, depth - 1);
        }
        if self.open.len() < MAX_REFERENCES {
            self.open.push("");
            self.combinations(schema, &mut own, depth);
            self.open.pop();
        }
        if schema["nullable"] == true || schema["x-nullable"] == true {
            admit_null(&mut own);
        }
        own
    }

    fn members(&mut self, schema: &'a Value, own: &mut Value, depth: usize) {
        // What only the server sets is no part of a request.
        let spec = self.spec;
        let is_read_only = |property: &'a Value| {
            property["readOnly"] == true || spec.follow(property).is_ok_and(|target| target["readOnly"] == true)
        };
        if let Some(properties) = schema["properties"].as_object() {
            let writable = properties.iter().filter(|(_, property)| !is_read_only(property));
            own["properties"] = writable.map(|(name, property)| (name.clone(), self.expand(property, depth))).collect();
        }
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let required: std::collections::BTreeSet<_> =
            required.filter(|name| !is_read_only(&schema["properties"][name])).collect();
        if !required.is_empty() {
            own["required"] = json!(required);
        }
        for key in ["items", "additionalProperties"].into_iter().filter(|key| schema[key].is_object()) {
            own[key] = self.expand(&schema[key], depth);
        }
        if schema["additionalProperties"] == false
            && schema.get("patternProperties").is_none()
            && own["properties"].is_object()
        {
            own["additionalProperties"] = false.into();
        }
    }

    fn combinations(&mut self, schema: &'a Value, own: &mut Value, depth: usize) {
        if let Some(reference) = schema["$ref"].as_str() {
            match self.spec.target(reference) {
                Some(_) if self.open.contains(&reference) => {
                    let name = reference.rsplit('/').next().unwrap_or_default();
                    absorb(own, json!({"description": format!("Another {name}, of the same shape")}));
                }
                Some(target) => {
                    self.open.push(reference);
                    absorb(own, self.expand(target, depth));
                    self.open.pop();
                }
                None => self.outside.push(reference),
            }
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            absorb(own, self.expand(part, depth));
            // `additionalProperties` held for one part of the schema, and would forbid too much of the merged whole.
            own.as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|key, value| key != "additionalProperties" || value != false));
        }
        // `oneOf` becomes `anyOf`, since real alternatives overlap, and shortened ones always do.
        if let Some(choices) =
            schema["oneOf"].as_array().or(schema["anyOf"].as_array()).filter(|all| !all.is_empty() && depth > 0)
        {
            own["anyOf"] = choices.iter().map(|choice| self.expand(choice, depth - 1)).collect();
        }
    }
}

fn admit_null(schema: &mut Value) {
    if let Some(kind) = schema["type"].as_str().filter(|kind| *kind != "null") {
        schema["type"] = json!([kind, "null"]);
    }
    for (key, null) in [("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
        schema
            .get_mut(key)
            .and_then(Value::as_array_mut)
            .filter(|all| !all.contains(&null))
            .into_iter()
            .for_each(|all| all.push(null.clone()));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_web_of_references_comes_to_a_small_schema_without_any(
            web in prop::collection::vec(prop::collection::vec((0..4_usize, 0..12_usize), 1..9), 12),
        ) {
            let schema = |links: &Vec<(usize, usize)>| {
                let mut schema = json!({"properties": {}, "allOf": [], "oneOf": []});
                for (at, (how, to)) in links.iter().enumerate() {
                    let link = json!({"$ref": format!("#/s/{to}")});
                    match how {
                        0 => schema["allOf"].as_array_mut().unwrap().push(link),
                        1 => schema["oneOf"].as_array_mut().unwrap().push(link),
                        _ => schema["properties"][format!("p{at}")] = link,
                    }
                }
                schema
            };
            let document = json!({"s": web.iter().map(schema).collect::<Value>()});
            let text = Spec { document: &document, is_swagger: false }.schema(&document["s"][0], &mut Vec::new()).to_string();
            prop_assert!(text.len() < 200_000 && !text.contains("$ref"), "{}", text.len());
        }
    }
}
