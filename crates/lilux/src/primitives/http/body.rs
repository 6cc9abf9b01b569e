//! A request's body: JSON, a form, multipart, or bytes.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::placement::{Place, Placement};
use crate::{
    Error, Library, Result,
    digest::random_token,
    json::plain,
    primitives::{percent_encode, scope::Scope, template::pieces},
};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const BYTES: &str = "application/octet-stream";

pub(super) struct Body {
    pub(super) bytes: Vec<u8>,
    pub(super) content_type: Option<String>,
}

impl Body {
    fn new(bytes: impl Into<Vec<u8>>, content_type: Option<&str>) -> Self {
        Self { bytes: bytes.into(), content_type: content_type.map(String::from) }
    }
}

fn is(declared: Option<&str>, word: &str) -> bool {
    declared.is_some_and(|declared| declared.to_lowercase().contains(word))
}

/// `name=value` for each field. A list repeats its name.
pub(super) fn form_pairs(fields: &Value) -> Vec<String> {
    let pairs = fields.as_object().into_iter().flatten().flat_map(|(name, value)| {
        let values = crate::json::one_or_many(value);
        values.iter().filter(|value| !value.is_null()).map(move |value| (name, plain(value)))
    });
    pairs.map(|(name, value)| format!("{}={}", percent_encode(name), percent_encode(&value))).collect()
}

/// From the `body` that an author wrote.
pub(super) fn of_template(template: &Value, declared: Option<&str>, scope: &Scope<'_>) -> Option<Body> {
    let in_json_string = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let looks_like_json = |text: &str| text.trim_start().starts_with("{\"") || text.trim_start().starts_with("{ \"");
    let value = match template.as_str().filter(|text| pieces(text).nth(1).is_some()) {
        Some(text) if is(declared, FORM) => return Some(Body::new(scope.escaped(text, percent_encode), declared)),
        Some(text) if is(declared, "json") || looks_like_json(text) => {
            return Some(Body::new(scope.escaped(text, in_json_string), declared.or(Some(JSON))));
        }
        _ => scope.value(template)?,
    };
    match value {
        Value::Null => None,
        Value::String(text) => Some(Body::new(text, declared)),
        fields if is(declared, FORM) => Some(Body::new(form_pairs(&fields).join("&"), declared)),
        value => Some(Body::new(value.to_string(), declared.or(Some(JSON)))),
    }
}

/// From the one parameter that is the whole body.
pub(super) fn of_value(
    placement: &Placement,
    value: &Value,
    declared: Option<&str>,
    library: &Library,
) -> Result<Body> {
    match value {
        _ if placement.file => Ok(Body::new(Upload::of(placement, value, library)?.bytes, declared.or(Some(BYTES)))),
        _ if declared.is_none() || is(declared, "json") => Ok(Body::new(value.to_string(), declared.or(Some(JSON)))),
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (Placement::new(name, Place::Field), value));
            of_fields(&fields.collect::<Vec<_>>(), declared, library)
        }
        _ => Ok(Body::new(plain(value), declared)),
    }
}

/// From the parameters that are its fields.
pub(super) fn of_fields(fields: &[(Placement, &Value)], declared: Option<&str>, library: &Library) -> Result<Body> {
    if declared.is_none() || is(declared, "json") {
        let object: Value =
            fields.iter().map(|(placement, value)| (placement.name.clone(), (*value).clone())).collect();
        return Ok(Body::new(object.to_string(), declared.or(Some(JSON))));
    }
    if !is(declared, "multipart/") {
        let pairs: Vec<_> = fields.iter().flat_map(|(placement, value)| placement.pairs(value)).collect();
        return Ok(Body::new(pairs.join("&"), declared));
    }
    // Quotes and line ends are escaped as browsers do it, so that a field's name cannot end its header.
    let quoted = |name: &str| name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
    let (boundary, mut bytes) = (random_token(), Vec::new());
    for (placement, value) in fields {
        let values = crate::json::one_or_many(value);
        for value in values.iter().filter(|value| !value.is_null()) {
            let part = if placement.file {
                Upload::of(placement, value, library)?
            } else {
                let content_type = placement.content_type.clone().or(value.is_object().then(|| JSON.into()));
                Upload { bytes: plain(value).into(), name: None, content_type }
            };
            let name = part.name.map(|name| format!("; filename=\"{}\"", quoted(&name))).unwrap_or_default();
            let kind = part.content_type.map(|kind| format!("\r\nContent-Type: {}", quoted(&kind))).unwrap_or_default();
            let field = quoted(&placement.name);
            let head = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{field}\"{name}{kind}\r\n\r\n");
            bytes.extend([head.as_bytes(), &part.bytes, b"\r\n"].concat());
        }
    }
    bytes.extend(format!("--{boundary}--\r\n").bytes());
    let kind = declared.and_then(|declared| declared.split(';').next()).unwrap_or_default();
    Ok(Body::new(bytes, Some(&format!("{kind}; boundary={boundary}"))))
}

struct Upload {
    bytes: Vec<u8>,
    name: Option<String>,
    content_type: Option<String>,
}

impl Upload {
    /// Text, or a mapping with `content`, `base64` or the `path` of a file in the project.
    fn of(placement: &Placement, value: &Value, library: &Library) -> Result<Self> {
        let (field, limit) = (|key: &str| value[key].as_str(), library.limits()?.output_bytes() as u64);
        let wrong = || {
            let hint =
                "Give text, or one of {content}, {base64} and {path}, with `filename` and `content_type` if need be.";
            Error::parameters(format!("`{}` is not a file.", placement.parameter()), hint)
        };
        let bytes = match (value.as_str().or(field("content")), field("base64"), field("path")) {
            (Some(text), None, None) => text.into(),
            (None, Some(encoded), None) => BASE64_STANDARD.decode(encoded.trim()).map_err(|_| wrong())?,
            (None, None, Some(path)) => library.disk().read(&library.disk().readable(path.as_ref())?, limit)?,
            _ => return Err(wrong()),
        };
        let name = field("filename").or(field("path").and_then(|path| path.rsplit(['/', '\\']).next()));
        let content_type = field("content_type").or(placement.content_type.as_deref()).unwrap_or(BYTES);
        Ok(Self { bytes, name: Some(name.unwrap_or(&placement.name).into()), content_type: Some(content_type.into()) })
    }
}
