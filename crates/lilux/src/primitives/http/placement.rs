//! An HTTP tool's `parameters`: where each of the caller's values goes, and how it is spelled
//! there. The styles are OpenAPI's.

use serde::Deserialize;
use serde_json::Value;

use crate::{json::plain, primitives::percent_encode};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Place {
    Path,
    Query,
    Header,
    Cookie,
    /// The whole body.
    Body,
    /// One field of the body.
    Field,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Style {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    TabDelimited,
    DeepObject,
    /// As JSON text.
    Json,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Placement {
    /// The name on the wire.
    pub(super) name: String,
    #[serde(rename = "in")]
    pub(super) place: Place,
    /// The caller's name for it, if that differs.
    from: Option<String>,
    style: Option<Style>,
    explode: Option<bool>,
    #[serde(default)]
    allow_reserved: bool,
    /// Whether the value stands for a file's content.
    #[serde(default)]
    pub(super) file: bool,
    /// Of a part of a multipart body.
    pub(super) content_type: Option<String>,
}

impl Placement {
    pub(super) fn new(name: &str, place: Place) -> Self {
        let (from, style, explode, allow_reserved, file, content_type) = Default::default();
        Self { name: name.into(), place, from, style, explode, allow_reserved, file, content_type }
    }

    pub(super) fn parameter(&self) -> &str {
        self.from.as_deref().unwrap_or(&self.name)
    }

    fn escape(&self, value: &Value) -> String {
        match self.place {
            Place::Header => plain(value),
            // `&`, `#`, `+` and `=` stay escaped: a value must not become two.
            Place::Query if self.allow_reserved => (":/?@!$'()*,;".chars())
                .fold(percent_encode(&plain(value)), |text, c| {
                    text.replace(&format!("%{:02X}", c as u8), &c.to_string())
                }),
            _ => percent_encode(&plain(value)),
        }
    }

    /// Each member of a list or a mapping, with its key; or the one value.
    fn members(&self, value: &Value) -> Vec<(Option<String>, String)> {
        let keyed = |(key, value): (&String, _)| (Some(self.escape(&key.as_str().into())), self.escape(value));
        match value {
            Value::Array(values) if self.style != Some(Style::Json) => {
                values.iter().filter(|value| !value.is_null()).map(|value| (None, self.escape(value))).collect()
            }
            Value::Object(fields) if self.style != Some(Style::Json) => {
                fields.iter().filter(|(_, value)| !value.is_null()).map(keyed).collect()
            }
            _ if self.style == Some(Style::Json) => vec![(None, self.escape(&value.to_string().into()))],
            _ => vec![(None, self.escape(value))],
        }
    }

    fn joined(&self, value: &Value, separator: &str) -> String {
        let words = self.members(value).into_iter().flat_map(|(key, value)| key.into_iter().chain([value]));
        words.collect::<Vec<_>>().join(separator)
    }

    /// `key=value` for each member, where a list's members have `name` for a key, if there is one.
    fn exploded(&self, value: &Value, name: Option<&str>) -> Vec<String> {
        let pair = |(key, value): (Option<String>, String)| match key.as_deref().or(name) {
            Some(key) => format!("{key}={value}"),
            None => value,
        };
        self.members(value).into_iter().map(pair).collect()
    }

    fn separator(&self) -> &'static str {
        let spellings = match self.style {
            Some(Style::SpaceDelimited) => [" ", "%20"],
            Some(Style::PipeDelimited) => ["|", "%7C"],
            Some(Style::TabDelimited) => ["\t", "%09"],
            _ => [",", ","],
        };
        spellings[usize::from(self.place != Place::Header)]
    }

    /// The value in a path or a header.
    pub(super) fn text(&self, value: &Value) -> String {
        let name = percent_encode(&self.name);
        match (self.style, self.explode == Some(true)) {
            (Some(Style::Label), true) => format!(".{}", self.exploded(value, None).join(".")),
            (Some(Style::Label), false) => format!(".{}", self.joined(value, ",")),
            (Some(Style::Matrix), true) => format!(";{}", self.exploded(value, Some(&name)).join(";")),
            (Some(Style::Matrix), false) => format!(";{name}={}", self.joined(value, ",")),
            (_, true) => self.exploded(value, None).join(","),
            (_, false) => self.joined(value, self.separator()),
        }
    }

    /// The value in a query, a form or a cookie, as `name=value` pairs.
    pub(super) fn pairs(&self, value: &Value) -> Vec<String> {
        let name = percent_encode(&self.name);
        match self.style.unwrap_or(Style::Form) {
            _ if value.is_null() || value.as_array().is_some_and(Vec::is_empty) => Vec::new(),
            Style::DeepObject => deep(&name, value),
            style if self.explode.unwrap_or(style == Style::Form) => self.exploded(value, Some(&name)),
            _ => vec![format!("{name}={}", self.joined(value, self.separator()))],
        }
    }
}

/// `a[b][0]=c`. OpenAPI defines one level; servers that use the style read any number.
fn deep(name: &str, value: &Value) -> Vec<String> {
    let below = |key: &str, value| deep(&format!("{name}%5B{}%5D", percent_encode(key)), value);
    match value {
        Value::Null => Vec::new(),
        Value::Object(fields) => fields.iter().flat_map(|(key, value)| below(key, value)).collect(),
        Value::Array(values) => {
            values.iter().enumerate().flat_map(|(at, value)| below(&at.to_string(), value)).collect()
        }
        _ => vec![format!("{name}={}", percent_encode(&plain(value)))],
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn placement(place: &str, style: &str, explode: bool) -> Placement {
        Placement::deserialize(json!({"name": "c", "in": place, "style": style, "explode": explode})).unwrap()
    }

    #[test]
    fn each_style_spells_a_word_a_list_and_a_mapping() {
        let values = [json!("x"), json!(["x", "y"]), json!({"R": 1, "G": 2})];
        for (place, style, explode, expected) in [
            ("path", "simple", false, "x x,y R,1,G,2"),
            ("path", "simple", true, "x x,y R=1,G=2"),
            ("path", "label", false, ".x .x,y .R,1,G,2"),
            ("path", "label", true, ".x .x.y .R=1.G=2"),
            ("path", "matrix", false, ";c=x ;c=x,y ;c=R,1,G,2"),
            ("path", "matrix", true, ";c=x ;c=x;c=y ;R=1;G=2"),
            ("query", "form", false, "c=x c=x,y c=R,1,G,2"),
            ("query", "form", true, "c=x c=x&c=y R=1&G=2"),
            ("query", "pipeDelimited", false, "c=x c=x%7Cy c=R%7C1%7CG%7C2"),
            ("query", "deepObject", true, "c=x c%5B0%5D=x&c%5B1%5D=y c%5BR%5D=1&c%5BG%5D=2"),
        ] {
            let own = placement(place, style, explode);
            let spell = |value| if place == "path" { own.text(value) } else { own.pairs(value).join("&") };
            assert_eq!(values.iter().map(spell).collect::<Vec<_>>().join(" "), expected, "{style} {explode}");
        }
    }

    proptest! {
        #[test]
        fn a_value_stays_in_its_place(words in prop::collection::vec("[a/?#&=;,+% é]{1,6}", 1..4), allow_reserved: bool) {
            prop_assert!(!placement("path", "matrix", true).text(&json!(words)).contains(['/', '?', '#']));
            let query = Placement { allow_reserved, ..placement("query", "form", true) }.pairs(&json!(words)).join("&");
            let read: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).map(|(_, value)| value).collect();
            prop_assert_eq!(read, words);
        }
    }
}
