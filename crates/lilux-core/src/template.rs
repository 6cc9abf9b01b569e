//! Placeholders in configuration: `{name}`, `${NAME}` and `${NAME:-default}`.
//!
//! Text is read once, so a value that looks like a placeholder stays a value.

use crate::permissions::is_variable_name;

/// How far to look for a closing brace. It keeps a text full of braces from taking quadratic time.
const MAX_PLACEHOLDER: usize = 1024;

/// The placeholders that the server fills. No parameter can override them.
pub const BUILT_IN: [&str; 6] = ["tool_path", "tool_dir", "runtime_dir", "project_path", "params_json", "params_flags"];

/// A part of a template.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Anything else.
    Text(&'a str),
    /// `{name}`
    Parameter(&'a str),
    /// `${NAME}`, with its default
    Variable(&'a str, Option<&'a str>),
}

/// Each piece, with the text that it came from.
pub fn pieces(mut text: &str) -> impl Iterator<Item = (Piece<'_>, &str)> {
    std::iter::from_fn(move || {
        let next = text.match_indices(['{', '$']).find_map(|(at, _)| Some((at, placeholder(&text[at..])?)));
        let (piece, length) = match next {
            Some((0, found)) => found,
            Some((at, _)) => (Piece::Text(&text[..at]), at),
            None if text.is_empty() => return None,
            None => (Piece::Text(text), text.len()),
        };
        let source;
        (source, text) = text.split_at(length);
        Some((piece, source))
    })
}

fn placeholder(text: &str) -> Option<(Piece<'_>, usize)> {
    let end = text.bytes().take(MAX_PLACEHOLDER).position(|byte| byte == b'}')?;
    let piece = if let Some(inner) = text[..end].strip_prefix("${") {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(name, default)| (name, Some(default)));
        is_variable_name(name).then_some(Piece::Variable(name, default))?
    } else {
        let name = text[..end].strip_prefix('{')?;
        let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        is_name.then_some(Piece::Parameter(name))?
    };
    Some((piece, end + 1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn placeholders_are_told_from_other_braces() {
        let found: Vec<_> = pieces(r#"{"a": {id}}${KEY:-x y}$5{}"#).map(|(piece, _)| piece).collect();
        let key = Piece::Variable("KEY", Some("x y"));
        assert_eq!(
            found,
            [Piece::Text(r#"{"a": "#), Piece::Parameter("id"), Piece::Text("}"), key, Piece::Text("$5{}")]
        );
    }

    proptest! {
        #[test]
        fn the_pieces_join_to_the_text(text in r"([{}$aé ]|:-|\$\{A\}){0,16}") {
            prop_assert_eq!(pieces(&text).map(|(_, source)| source).collect::<String>(), text);
        }
    }
}
