//! One operation as one tool.
//!
//! The caller gives parameters and the fields of the body side by side. If the body is not a
//! plain mapping, or one of its fields has a parameter's name, it goes whole in `body`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{schema::Spec, security::Credentials};
use crate::{
    clip,
    import::tool::{Tool, without_blanks},
    pattern,
};

/// OpenAPI has these ignored as parameters, or the client sets them itself.
const MANAGED: [&str; 6] = ["accept", "content-type", "authorization", "host", "content-length", "cookie"];
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";
const MAX_PARAMETERS: usize = 500;

pub(super) struct Operation<'a> {
    pub(super) spec: Spec<'a>,
    pub(super) path: &'a str,
    pub(super) method: &'a str,
    /// The path's own entry.
    pub(super) item: &'a Value,
    pub(super) own: &'a Value,
}

struct Body {
    content_type: String,
    schema: Value,
    /// How each field is placed, where that is not the default.
    placements: BTreeMap<String, Value>,
    is_required: bool,
}

/// The tool's inputs so far.
#[derive(Default)]
struct Inputs {
    properties: lilux::Object,
    required: Vec<String>,
    placements: Vec<Value>,
    notes: Vec<String>,
}

impl Inputs {
    fn add(&mut self, mut placement: Value, schema: Value, is_required: bool) {
        let [name, place] = ["name", "in"].map(|key| placement[key].as_str().unwrap_or_default().to_owned());
        let others = (1..).map(|count| format!("{place}_{name}{}", "_".repeat(count - 1)));
        let own = [name.clone()]
            .into_iter()
            .chain(others)
            .find(|candidate| !self.properties.contains_key(candidate))
            .unwrap_or_default();
        if own != name {
            placement["from"] = own.as_str().into();
        }
        self.required.extend(is_required.then(|| own.clone()));
        self.properties.insert(own, schema);
        placement.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        self.placements.push(placement);
    }
}

fn is_json(content_type: &str) -> bool {
    content_type.split(';').next().is_some_and(|kind| kind.trim().to_lowercase().ends_with("json"))
}

/// The type in which a body is best sent.
fn preferred<'a>(types: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let rank = |media_type: &&str| {
        [
            *media_type == "application/json",
            is_json(media_type),
            media_type.starts_with(FORM),
            media_type.starts_with(MULTIPART),
        ]
        .map(|is| !is)
    };
    types.min_by_key(rank)
}

fn choices(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["anyOf"].as_array().into_iter().flatten()
}

fn is_binary(schema: &Value) -> bool {
    schema["format"] == "binary" || schema.get("items").into_iter().chain(choices(schema)).any(is_binary)
}

/// A form has no alternatives on the wire, so it takes the fields of each.
fn with_all_fields(mut schema: Value) -> Value {
    let alternatives = schema.as_object_mut().and_then(|fields| fields.remove("anyOf")).unwrap_or_default();
    let all = Vec::from_iter(
        alternatives
            .as_array()
            .into_iter()
            .flatten()
            .cloned()
            .map(with_all_fields)
            .filter(|choice| choice["properties"].is_object()),
    );
    for (name, field) in all.iter().filter_map(|choice| choice["properties"].as_object()).flatten() {
        let own = &mut schema["properties"][name];
        *own = if own.is_null() || own == field { field.clone() } else { json!({"anyOf": [own, field]}) };
    }
    if let [only] = &all[..]
        && only["required"].is_array()
        && schema.get("required").is_none()
    {
        schema["required"] = only["required"].clone();
    }
    schema
}

/// Whether a parameter of this name may be the caller's own token again.
fn is_token_name(name: &str) -> bool {
    pattern!(r"(?i)^(x-)?((access|auth|oauth|api)[_-]?)?token$").is_match(name)
}

/// Whether it is, rather than, say, the token of an invitation.
fn is_own_token(name: &str, description: &Value, is_usual: bool) -> bool {
    let says_so = |text: &str| {
        pattern!(r"(?i)\b(o?auth\w*|access|bearer|api)\b|scope").is_match(text)
            && !pattern!("(?i)to (revoke|check|inspect)").is_match(text)
    };
    is_token_name(name)
        && description
            .as_str()
            .filter(|text| !text.trim().eq_ignore_ascii_case(name))
            .map_or(is_usual || name.len() > 5, says_so)
}

fn file_schema(schema: &Value) -> Value {
    let about = schema["description"].as_str().map(|text| format!("{text} ")).unwrap_or_default();
    let ways = "A file: its text, or one of {content}, {base64} and {path} (in the project), with filename and content_type if need be.";
    match [schema].into_iter().chain(choices(schema)).any(|choice| choice.get("items").is_some_and(is_binary)) {
        true => {
            json!({"type": "array", "description": format!("{about}Each member: {ways}"), "items": {"type": ["string", "object"]}})
        }
        false => json!({"type": ["string", "object"], "description": format!("{about}{ways}")}),
    }
}

impl<'a> Operation<'a> {
    /// Returns notes for the person too. The error says why there can be no tool.
    pub(super) fn tool(
        &self,
        base: &str,
        credentials: &Credentials,
        is_token_usual: bool,
        headers: &BTreeMap<String, String>,
    ) -> Result<(Tool, Vec<String>), String> {
        let (method, path) = (self.method.to_uppercase(), self.path.split('#').next().unwrap_or_default());
        let url = format!("{base}/{}", path.trim_start_matches('/').replace("${", "%24{"));
        let mut config = json!({"method": method, "url": url, "headers": {}});
        self.accepted().into_iter().for_each(|kind| config["headers"]["Accept"] = kind.into());
        for part in credentials.meet(self)? {
            for (key, fields) in part.as_object().into_iter().flatten() {
                fields.as_object().into_iter().flatten().for_each(|(name, value)| config[key][name] = value.clone());
            }
        }
        headers.iter().for_each(|(name, value)| config["headers"][name] = value.as_str().into());

        let (mut inputs, parameters) = (Inputs::default(), self.parameters()?);
        for name in pattern!(r"\{([^{}]+)\}").captures_iter(path).map(|found| found.extract::<1>().1[0]) {
            let declared = parameters.iter().find(|parameter| parameter["in"] == "path" && parameter["name"] == name);
            match declared {
                _ if inputs.properties.contains_key(name) => {}
                Some(parameter) => self.place(parameter, &mut inputs),
                None => inputs.add(json!({"name": name, "in": "path"}), json!({"type": "string"}), true),
            }
        }
        // Some APIs list the token of their scheme as a parameter too. A model must never have to hold it.
        let token = config["auth"].get("token").cloned();
        for parameter in &parameters {
            let name = parameter["name"].as_str().unwrap_or_default();
            let is_set = |key: &str| {
                config[key].as_object().is_some_and(|all| all.keys().any(|set| set.eq_ignore_ascii_case(name)))
            };
            match parameter["in"].as_str() {
                Some("header") if is_set("headers") || MANAGED.contains(&name.to_lowercase().as_str()) => {}
                Some("query") if is_set("query") => {}
                Some("cookie") if is_set("cookies") => {}
                Some(place @ ("header" | "query"))
                    if let Some(token) = &token
                        && is_own_token(name, &parameter["description"], is_token_usual) =>
                {
                    let key = if place == "query" { place } else { "headers" };
                    (parameter["required"] == true).then(|| config[key][name] = token.clone());
                }
                Some("header" | "query" | "cookie") => self.place(parameter, &mut inputs),
                _ => {}
            }
        }
        let mut body = if self.spec.is_swagger {
            self.swagger_body(&parameters, &mut inputs.notes)
        } else {
            self.body(&mut inputs.notes)?
        };
        let mut fixed = lilux::Object::new();
        if let Some((schema, token)) = body.as_mut().map(|body| &mut body.schema).zip(token).filter(|_| is_token_usual)
        {
            let required = schema["required"].clone();
            let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
            fields.into_iter().for_each(|fields| {
                fields.retain(|name, field| {
                    let is_own = is_own_token(name, &field["description"], true);
                    fixed.extend(
                        (is_own && required.as_array().is_some_and(|all| all.iter().any(|listed| listed == name)))
                            .then(|| (name.clone(), token.clone())),
                    );
                    !is_own
                })
            });
            schema
                .get_mut("required")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|all| all.retain(|name| name.as_str().is_none_or(|name| !fixed.contains_key(name))));
        }
        let is_open = body.is_some_and(|body| add_body(body, fixed, &mut inputs, &mut config));
        config["parameters"] = inputs.placements.into();

        let mut schema =
            without_blanks(json!({"type": "object", "properties": inputs.properties, "required": inputs.required}));
        if !is_open {
            schema["additionalProperties"] = false.into();
        }
        let (description, details) = self.descriptions(&method);
        let effects = if ["GET", "HEAD", "OPTIONS"].contains(&method.as_str()) { "read" } else { "write" };
        let made_up =
            || pattern!("[^A-Za-z0-9]+").replace_all(&format!("{} {path}", self.method), "_").trim_matches('_').into();
        let tool = Tool {
            name: self.own["operationId"].as_str().filter(|id| !id.is_empty()).map_or_else(made_up, String::from),
            fields: json!({"details": details, "tags": self.own["tags"], "effects": effects, "executor_id": "primitives/http_client", "config": without_blanks_but_body(config)}),
            description,
            schema,
            ..Tool::default()
        };
        Ok((tool, inputs.notes))
    }

    /// Whether it has a parameter, or a field of its body, that is named like a token.
    pub(super) fn names_token(&self) -> bool {
        let contents = self
            .spec
            .follow(&self.own["requestBody"])
            .ok()
            .and_then(|body| body["content"].as_object())
            .into_iter()
            .flatten();
        let fields = contents
            .filter_map(|(_, media)| self.spec.follow(&media["schema"]).ok()?["properties"].as_object())
            .flatten();
        let parameters = self.parameters().into_iter().flatten().filter_map(|parameter| parameter["name"].as_str());
        parameters.chain(fields.map(|(name, _)| name.as_str())).any(is_token_name)
    }

    /// The summary, which search weighs most, and the rest.
    fn descriptions(&self, method: &str) -> (String, String) {
        let text = |key: &str| {
            self.own[key].as_str().or(self.item[key].as_str()).map(str::trim).filter(|text| !text.is_empty())
        };
        let (first, rest) = text("description").map_or(("", ""), |text| text.split_once("\n\n").unwrap_or((text, "")));
        let (summary, details) = match text("summary") {
            Some(summary) => (summary.to_owned(), text("description").unwrap_or_default()),
            None if first.is_empty() => (format!("{method} {}", self.path), ""),
            None => (first.to_owned(), rest),
        };
        let warning = if self.own["deprecated"] == true { " (deprecated)" } else { "" };
        (summary + warning, clip(details, 4000))
    }

    fn accepted(&self) -> Option<&'a str> {
        let produced = self.own.get("produces").unwrap_or(&self.spec.document["produces"]);
        let produced = produced.as_array().into_iter().flatten().filter_map(Value::as_str);
        let successes =
            self.own["responses"].as_object().into_iter().flatten().filter(|(status, _)| status.starts_with('2'));
        let contents = successes.filter_map(|(_, response)| self.spec.follow(response).ok()?["content"].as_object());
        let types = contents.flat_map(|content| content.keys().map(String::as_str)).chain(produced);
        preferred(types).filter(|kind| is_json(kind) && !kind.contains(['*', '{']))
    }

    /// The path's and the operation's, where the operation's wins.
    fn parameters(&self) -> Result<Vec<&'a Value>, String> {
        let mut all: Vec<&Value> = Vec::new();
        for parameter in
            [self.item, self.own].into_iter().filter_map(|holder| holder["parameters"].as_array()).flatten()
        {
            let parameter = self.spec.follow(parameter)?;
            if !parameter["name"].is_string() || all.len() == MAX_PARAMETERS {
                return Err(format!("it has a parameter without a name, or more than {MAX_PARAMETERS}"));
            }
            all.retain(|other| (&other["name"], &other["in"]) != (&parameter["name"], &parameter["in"]));
            all.push(parameter);
        }
        Ok(all)
    }

    /// The parameter's schema, and its placement.
    fn describe(&self, parameter: &'a Value, notes: &mut Vec<String>) -> (Value, Value) {
        let content = parameter["content"].as_object().and_then(|content| content.iter().next());
        let declared = parameter.get("schema").or(content.map(|(_, media)| &media["schema"])).unwrap_or(parameter);
        let mut schema = self.spec.schema(declared, notes);
        parameter["description"]
            .as_str()
            .into_iter()
            .for_each(|text| schema["description"] = clip(text.trim(), 1500).into());
        let (style, explode) = match parameter["collectionFormat"].as_str().filter(|_| self.spec.is_swagger) {
            _ if content.is_some_and(|(kind, _)| is_json(kind)) => (json!("json"), Value::Null),
            Some("ssv") => (json!("spaceDelimited"), Value::Null),
            Some("tsv") => (json!("tabDelimited"), Value::Null),
            Some("pipes") => (json!("pipeDelimited"), Value::Null),
            Some("multi") => (Value::Null, json!(true)),
            _ if self.spec.is_swagger && parameter["type"] == "array" => (Value::Null, json!(false)),
            _ => (parameter["style"].clone(), parameter["explode"].clone()),
        };
        let reserved = parameter["allowReserved"].as_bool().filter(|is| *is);
        (
            schema,
            json!({"name": parameter["name"], "in": parameter["in"], "style": style, "explode": explode, "allow_reserved": reserved}),
        )
    }

    fn place(&self, parameter: &'a Value, inputs: &mut Inputs) {
        let (schema, placement) = self.describe(parameter, &mut inputs.notes);
        inputs.add(placement, schema, parameter["required"] == true || parameter["in"] == "path");
    }

    fn body(&self, notes: &mut Vec<String>) -> Result<Option<Body>, String> {
        let request = self.spec.follow(&self.own["requestBody"])?;
        let types = request["content"].as_object().into_iter().flat_map(|content| content.keys().map(String::as_str));
        let has_file = |kind: &&str| {
            let schema = kind
                .starts_with(MULTIPART)
                .then(|| with_all_fields(self.spec.schema(&request["content"][kind]["schema"], &mut Vec::new())));
            schema.is_some_and(|schema| {
                schema["properties"].as_object().is_some_and(|fields| fields.values().any(is_binary))
            })
        };
        let Some(content_type) = types.clone().find(has_file).or(preferred(types)) else { return Ok(None) };
        let media = &request["content"][content_type];
        let mut schema = self.spec.schema(&media["schema"], notes);
        if content_type.starts_with(FORM) || content_type.starts_with("multipart/") {
            schema = with_all_fields(schema);
        }
        // In OpenAPI 3.1 a part with no type is a file.
        let parts = schema
            .get_mut("properties")
            .and_then(Value::as_object_mut)
            .filter(|_| content_type.starts_with("multipart/"));
        for (name, field) in parts
            .into_iter()
            .flatten()
            .filter(|(_, field)| ["type", "anyOf", "properties", "enum"].iter().all(|key| field.get(key).is_none()))
        {
            if media["encoding"][name]["contentType"].as_str().is_none_or(|kind| !is_json(kind)) {
                field["format"] = "binary".into();
            }
        }
        if let Some(text) = request["description"].as_str().filter(|_| schema.get("description").is_none()) {
            schema["description"] = clip(text.trim(), 1500).into();
        }
        let placement = |(name, encoding): (&String, &Value)| {
            let kind = encoding["contentType"]
                .as_str()
                .and_then(|all| all.split(',').next())
                .filter(|media_type| !media_type.contains('*'));
            (name.clone(), json!({"style": encoding["style"], "explode": encoding["explode"], "content_type": kind}))
        };
        let placements = media["encoding"].as_object().into_iter().flatten().map(placement).collect();
        Ok(Some(Body {
            content_type: content_type.into(),
            schema,
            placements,
            is_required: request["required"] == true,
        }))
    }

    fn swagger_body(&self, parameters: &[&'a Value], notes: &mut Vec<String>) -> Option<Body> {
        let consumed = self.own.get("consumes").unwrap_or(&self.spec.document["consumes"]);
        let consumed = || consumed.as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(parameter) = parameters.iter().find(|parameter| parameter["in"] == "body") {
            let (content_type, schema) =
                (preferred(consumed()).unwrap_or("application/json").into(), self.describe(parameter, notes).0);
            return Some(Body {
                content_type,
                schema,
                placements: BTreeMap::new(),
                is_required: parameter["required"] == true,
            });
        }
        let (mut schema, mut placements, mut required) = (json!({"type": "object"}), BTreeMap::new(), Vec::new());
        for parameter in parameters.iter().filter(|parameter| parameter["in"] == "formData") {
            let (name, (own, placement)) =
                (parameter["name"].as_str().unwrap_or_default(), self.describe(parameter, notes));
            schema["properties"][name] = own;
            placements.insert(name.to_owned(), json!({"style": placement["style"], "explode": placement["explode"]}));
            required.extend((parameter["required"] == true).then_some(name));
        }
        let has_file = schema["properties"].as_object()?.values().any(is_binary);
        let is_multipart = has_file
            || (consumed().any(|media_type| media_type.starts_with(MULTIPART))
                && !consumed().any(|media_type| media_type.starts_with(FORM)));
        let is_required = !required.is_empty();
        schema["required"] = required.into();
        Some(Body { content_type: if is_multipart { MULTIPART } else { FORM }.into(), schema, placements, is_required })
    }
}

/// An empty `body` is one to be sent.
fn without_blanks_but_body(config: Value) -> Value {
    let body = config.get("body").cloned();
    let mut config = without_blanks(config);
    body.into_iter().for_each(|body| config["body"] = body);
    config
}

/// Returns whether the body takes fields that it does not name. Those that are `fixed` are always sent.
fn add_body(body: Body, fixed: lilux::Object, inputs: &mut Inputs, config: &mut Value) -> bool {
    let Body { content_type, mut schema, mut placements, is_required } = body;
    let is_wild = content_type.contains('*');
    let (is_form, is_multipart) = (content_type.starts_with(FORM), content_type.starts_with("multipart/"));
    let is_json = is_json(&content_type) || (is_wild && !is_binary(&schema) && schema != json!({}));
    config["content_type"] = if is_wild && is_json {
        "application/json"
    } else if is_wild {
        "application/octet-stream"
    } else {
        &content_type
    }
    .into();

    let fields = schema["properties"]
        .as_object()
        .filter(|fields| fields.len() + fixed.len() > 0 && (is_json || is_form || is_multipart));
    let clashes = fields.is_some_and(|fields| fields.keys().any(|name| inputs.properties.contains_key(name)));
    // A form's fields each have a style, so it stays flat, and a field that clashes is renamed.
    // The same holds for a body into which a token must be put.
    let is_flat = fields.is_some()
        && (!is_json || !fixed.is_empty() || (!clashes && schema.get("anyOf").is_none_or(has_only_rules)));
    if !is_flat {
        let is_text =
            content_type.starts_with("text/") || content_type.contains("xml") || content_type.contains("yaml");
        let is_file = !is_json && !is_form && !is_multipart && !is_text;
        if is_file {
            schema = file_schema(&json!({"description": schema["description"]}));
        } else if is_text && !is_json {
            schema = json!({"type": "string", "description": format!("The body, as {content_type}")});
        }
        inputs.add(json!({"name": "body", "in": "body", "file": is_file.then_some(true)}), schema, is_required);
        return false;
    }
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (mut placement, is_file) =
            (placements.remove(name).unwrap_or_else(|| json!({})), is_multipart && is_binary(field));
        // An optional body that is sent at all has its required fields, but that is the server's to say.
        let is_needed = is_required && required.iter().any(|listed| listed == name);
        let is_plain = !is_file && without_blanks(placement.clone()) == json!({}) && placement["explode"] != false;
        if is_plain && !inputs.properties.contains_key(name) {
            inputs.required.extend(is_needed.then(|| name.clone()));
            inputs.properties.insert(name.clone(), field.clone());
        } else {
            (placement["name"], placement["in"], placement["file"]) =
                (name.as_str().into(), "field".into(), is_file.then_some(true).into());
            inputs.add(placement, if is_file { file_schema(field) } else { field.clone() }, is_needed);
        }
    }
    config["rest"] = "field".into();
    config["fields"] = fixed.into();
    if is_required && is_json {
        config["body"] = json!({});
    }
    schema["additionalProperties"] != false
}

/// Alternatives that only say which fields go together.
fn has_only_rules(choices: &Value) -> bool {
    choices.as_array().is_some_and(|all| all.iter().all(|choice| choice.get("properties").is_none()))
}
