//! Readers for the syntaxes in which items carry their metadata. None of them runs anything.

pub(crate) mod markdown;
pub(crate) mod markup;
pub(crate) mod script;
pub(crate) mod slips;
pub(crate) mod yaml;

use lilux_core::Object;
use serde::Deserialize;
use serde_json::Value;

/// Where a file's metadata is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Syntax {
    /// Only in a comment header.
    #[default]
    Comments,
    Python,
    Javascript,
    Typescript,
    Yaml,
    /// Not a tool.
    Markdown,
    /// Not a tool: a file of some other kind that only carries a signature.
    Other,
}

/// How deep any structure in an item may nest.
const MAX_NESTING: usize = 64;

/// The line, from 1, of the byte at `offset`.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count()
}

/// Each line with its line end, and its offset.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    text.split_inclusive('\n').scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)))
}

/// The first of `keys` that holds a word or a number.
pub(crate) fn text_of(fields: &Object, keys: &[&str]) -> Option<String> {
    keys.iter().find_map(|key| match fields.get(*key)? {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    })
}

/// Adds every string in `value`, for search.
pub(crate) fn words_of(value: &Value, into: &mut String) {
    into.extend(lilux_core::json::strings(value).into_iter().flat_map(|text| [text, " "]));
}

/// `true` as people write it.
pub(crate) fn is_yes(text: &str) -> bool {
    ["true", "yes", "1"].iter().any(|yes| text.trim().eq_ignore_ascii_case(yes))
}
