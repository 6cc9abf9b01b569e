//! Takes secrets out of text, in the spellings that they take by accident.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use parking_lot::RwLock;
use serde_json::Value;

use crate::primitives::percent_encode;

/// A shorter value would match all over ordinary text.
const MIN_LENGTH: usize = 4;

/// Spellings and their replacements, longest first.
#[derive(Default)]
pub(super) struct Redactor(RwLock<Vec<(String, String)>>);

impl Redactor {
    pub(super) fn add(&self, name: &str, value: &str) {
        let value = value.trim();
        if value.len() < MIN_LENGTH || self.0.read().iter().any(|(known, _)| known == value) {
            return;
        }
        let json = Value::from(value).to_string();
        let mut spellings = vec![
            value.to_owned(),
            json[1..json.len() - 1].to_owned(),
            percent_encode(value),
            url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
            BASE64_STANDARD_NO_PAD.encode(value),
        ];
        // Within a longer text, the digits that only the value's own bytes decide.
        let digits = |lead: usize| {
            let all = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..lead], value.as_bytes()].concat());
            all[(lead * 8).div_ceil(6)..(lead + value.len()) * 8 / 6].to_owned()
        };
        spellings.extend((0..3).map(digits).filter(|digits| digits.len() >= 8));
        spellings.extend(value.lines().map(str::trim).filter(|line| line.len() >= 32).map(String::from));
        let mut known = self.0.write();
        known.extend(spellings.into_iter().map(|spelling| (spelling, format!("[redacted {name}]"))));
        known.sort_by(|a, b| b.0.len().cmp(&a.0.len()).then(a.cmp(b)));
        known.dedup_by(|a, b| a.0 == b.0);
    }

    pub(super) fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.read().iter().fold(text.into(), |text, (spelling, replacement)| match text.contains(spelling) {
            true => text.replace(spelling, replacement).into(),
            false => text,
        })
    }

    /// The name of a secret that is in `text`.
    pub(super) fn find(&self, text: &str) -> Option<String> {
        let known = self.0.read();
        let (_, replacement) = known.iter().find(|(spelling, _)| text.contains(spelling))?;
        Some(replacement.trim_start_matches("[redacted ").trim_end_matches(']').into())
    }

    pub(super) fn json(&self, value: &mut Value) {
        if self.0.read().is_empty() {
            return;
        }
        match value {
            Value::String(text) => *text = self.text(text).into_owned(),
            Value::Number(number) => {
                if let Cow::Owned(redacted) = self.text(&number.to_string()) {
                    *value = redacted.into();
                }
            }
            Value::Array(values) => values.iter_mut().for_each(|value| self.json(value)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|value| self.json(value));
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, value)| (self.text(&key).into(), value)).collect();
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
}
