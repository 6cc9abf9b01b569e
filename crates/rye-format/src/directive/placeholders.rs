//! Puts inputs and results into a directive's text. The text is read once, so a value is never filled in turn.

use lilux_core::Object;
use serde_json::Value;

use crate::tool::Parameter;

const MAX_PLACEHOLDER: usize = 512;

/// What a directive's placeholders stand for.
pub struct Values<'a> {
    /// The inputs that it declares.
    pub declared: &'a [Parameter],
    /// The inputs that it was given.
    pub inputs: &'a Object,
    /// Of the steps so far, by name.
    pub results: &'a Object,
    /// What the commands among them printed, where their result is JSON.
    pub printed: &'a Object,
}

/// A part of a directive's text.
pub enum Piece<'a> {
    /// What is no placeholder.
    Text(&'a str),
    /// A placeholder as written, and its value if it has one. Null is nothing at all.
    Value(&'a str, Option<Value>),
}

/// The steps whose results `text` asks for.
pub fn steps_named(text: &str) -> impl Iterator<Item = &str> {
    text.split("{step:").skip(1).filter_map(|rest| rest.split_once('}')?.0.split('.').next())
}

fn without_line_break(text: &str) -> &str {
    text.strip_suffix('\n').map_or(text, |line| line.strip_suffix('\r').unwrap_or(line))
}

fn plain(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

impl Values<'_> {
    /// What is not a placeholder is text, and so is `{env:NAME}`, which would leak secrets.
    pub fn pieces<'t>(&self, mut text: &'t str) -> Vec<Piece<'t>> {
        let (mut pieces, mut from) = (Vec::new(), 0);
        while let Some(open) = text[from..].find('{').map(|at| from + at) {
            let length = text[open + 1..].bytes().take(MAX_PLACEHOLDER).position(|byte| b"{}\n".contains(&byte));
            let close = length.map(|length| open + 1 + length).filter(|&close| text[close..].starts_with('}'));
            let has_dollar = text[..open].ends_with('$');
            match close.and_then(|close| Some((close, self.value(&text[open + 1..close], has_dollar)?))) {
                Some((close, value)) => {
                    let start = open - usize::from(has_dollar && text[open..].starts_with("{inputs."));
                    pieces.extend([Piece::Text(&text[..start]), Piece::Value(&text[start..=close], value)]);
                    (text, from) = (&text[close + 1..], 0);
                }
                None => from = open + 1,
            }
        }
        pieces.push(Piece::Text(text));
        pieces.retain(|piece| !matches!(piece, Piece::Text("")));
        pieces
    }

    /// A placeholder without a value stays as written.
    pub fn fill(&self, text: &str) -> String {
        let spell = |piece| match piece {
            Piece::Text(text) | Piece::Value(text, None) => text.into(),
            Piece::Value(written, Some(value)) => self.as_printed(written).unwrap_or_else(|| plain(value)),
        };
        self.pieces(text).into_iter().map(spell).collect()
    }

    /// For `{step:NAME}` of a command that printed JSON: the very text, which writing the JSON anew would alter.
    pub fn as_printed(&self, placeholder: &str) -> Option<String> {
        let text = self.printed.get(placeholder.strip_prefix("{step:")?.strip_suffix('}')?)?.as_str()?;
        Some(without_line_break(text).into())
    }

    /// The outer `None` is for what is no placeholder.
    fn value(&self, inner: &str, has_dollar: bool) -> Option<Option<Value>> {
        let given = |name: &str| self.inputs.get(name).filter(|value| !value.is_null()).cloned();
        if let Some(path) = inner.strip_prefix("step:") {
            return Some(self.result(path));
        }
        let Some(reference) = inner.strip_prefix("input:") else {
            return match inner.strip_prefix("inputs.") {
                Some(name) if has_dollar => Some(given(name)),
                _ => self.declared.iter().any(|input| input.name == inner).then(|| given(inner)),
            };
        };
        Some(match (reference.split_once([':', '|']), reference.strip_suffix('?')) {
            (Some((name, default)), _) => given(name).or(Some(default.into())),
            (None, Some(name)) => given(name).or(Some(Value::Null)),
            (None, None) => given(reference),
        })
    }

    fn result(&self, path: &str) -> Option<Value> {
        let mut keys = path.split('.');
        let whole = self.results.get(keys.next()?)?;
        let found =
            keys.try_fold(whole, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)))?;
        Some(match (found["stdout"].as_str(), found.as_object()) {
            _ if path.contains('.') => found.clone(),
            (Some(printed), _) if found.get("return_code").is_some() => without_line_break(printed).into(),
            (_, Some(fields)) if fields.len() == 1 && fields.contains_key("answer") => found["answer"].clone(),
            _ => found.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn fill(text: &str, value: &str) -> String {
        let declared =
            &[Parameter { name: "x".into(), kind: "string".into(), required: false, keywords: Object::new() }];
        let inputs = &Object::from_iter([("x".into(), value.into())]);
        Values {
            declared,
            inputs,
            results: &Object::from_iter([("s".into(), json!({"all": [value]}))]),
            printed: &Object::new(),
        }
        .fill(text)
    }

    proptest! {
        #[test]
        fn every_spelling_gives_the_value_as_it_is(value in r"(\{x\}|\{input:x\}|\{step:s\}|[${}é ]){0,6}") {
            let text = "{x}/{input:x}/{input:x?}/{input:x:d}/${inputs.x}/{step:s.all.0}/{{x}}/{input:y?}/{input:y|a:b}/{input:y}/{y}/{env:HOME}";
            let expected = format!("{value}/").repeat(6) + &format!("{{{value}}}//a:b/{{input:y}}/{{y}}/{{env:HOME}}");
            prop_assert_eq!(fill(text, &value), expected);
        }

        #[test]
        fn text_without_placeholders_is_unchanged(text in r"[${}é:|?\n a]{0,20}") {
            prop_assert_eq!(fill(&text, ""), text);
        }
    }
}
