//! Puts inputs into a directive's text. The text is read once, so a value is never filled in turn.

use lilux::Object;
use serde_json::Value;

const MAX_PLACEHOLDER: usize = 512;

/// Unknown placeholders stay as written, and so does `{env:NAME}`, which would leak secrets.
pub(super) fn fill(mut text: &str, inputs: &Object, is_declared: &dyn Fn(&str) -> bool) -> String {
    let mut filled = String::new();
    while let Some(open) = text.find('{') {
        let length = text[open + 1..].bytes().take(MAX_PLACEHOLDER).position(|byte| b"{}\n".contains(&byte));
        let inner = length
            .map(|length| &text[open + 1..open + 1 + length])
            .filter(|inner| text[open + 1 + inner.len()..].starts_with('}'));
        let has_dollar = text[..open].ends_with('$');
        match inner.and_then(|inner| Some((inner, value(inner, has_dollar, inputs, is_declared)?))) {
            Some((inner, value)) => {
                filled.extend([&text[..open - usize::from(has_dollar && inner.starts_with("inputs."))], &value]);
                text = &text[open + inner.len() + 2..];
            }
            None => {
                filled += &text[..=open];
                text = &text[open + 1..];
            }
        }
    }
    filled + text
}

fn value(inner: &str, has_dollar: bool, inputs: &Object, is_declared: &dyn Fn(&str) -> bool) -> Option<String> {
    let given = |name: &str| match inputs.get(name)? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    };
    let Some(reference) = inner.strip_prefix("input:") else {
        return match inner.strip_prefix("inputs.") {
            Some(name) if has_dollar => given(name),
            _ => given(inner).filter(|_| is_declared(inner)),
        };
    };
    match reference.split_once([':', '|']).or(reference.strip_suffix('?').map(|name| (name, ""))) {
        Some((name, default)) => given(name).or(Some(default.into())),
        None => given(reference),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_spelling_gives_the_value_as_it_is(value in r"(\{x\}|\{input:x\}|[${}é ]){0,6}") {
            let inputs = Object::from_iter([("x".into(), value.as_str().into())]);
            let text = "{x}/{input:x}/{input:x?}/{input:x:d}/${inputs.x}/{{x}}/{input:y?}/{input:y|a:b}/{input:y}/{y}/{env:HOME}";
            let expected = format!("{value}/{value}/{value}/{value}/{value}/{{{value}}}//a:b/{{input:y}}/{{y}}/{{env:HOME}}");
            prop_assert_eq!(fill(text, &inputs, &|name| name == "x"), expected);
        }

        #[test]
        fn text_without_placeholders_is_unchanged(text in r"[${}é:|?\n a]{0,20}") {
            prop_assert_eq!(fill(&text, &Object::new(), &|_| true), text);
        }
    }
}
