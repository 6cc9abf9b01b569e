//! Python and JavaScript literals as JSON.

use std::collections::HashMap;

use serde_json::Value;
use tree_sitter::Node;

use super::parts;
use crate::syntax::MAX_NESTING;

/// Names can refer to earlier ones, so a small file could otherwise spell a huge value.
const MAX_BYTES: usize = 4 << 20;

/// A line, and what is wrong there.
type Fault = (usize, &'static str);

/// The top-level names of one file.
pub(super) struct Literals<'a> {
    source: &'a str,
    /// Each value, with its size and depth.
    known: HashMap<&'a str, Result<(Value, usize, usize), Fault>>,
    used: usize,
    deepest: usize,
}

impl<'a> Literals<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        Self { source, known: HashMap::new(), used: 0, deepest: 0 }
    }

    pub(super) fn text(&self, node: Node<'_>) -> &'a str {
        &self.source[node.byte_range()]
    }

    pub(super) fn assign(&mut self, name: &'a str, node: Node<'_>) {
        let before = self.used;
        self.deepest = 0;
        let value = self.evaluate(node, 0).map(|value| (value, self.used - before, self.deepest));
        self.known.insert(name, value);
    }

    /// The name's value is changed by code, so its literal is not the whole truth.
    pub(super) fn spoil(&mut self, name: &'a str, node: Node<'_>) {
        self.known.insert(name, Err((node.start_position().row + 1, "is changed after it is set")));
    }

    pub(super) fn names(&self) -> std::collections::BTreeSet<&'a str> {
        self.known.keys().copied().collect()
    }

    pub(super) fn take(&mut self, name: &str) -> Option<Result<Value, Fault>> {
        Some(self.known.remove(name)?.map(|(value, ..)| value))
    }

    pub(super) fn evaluate(&mut self, node: Node<'_>, depth: usize) -> Result<Value, Fault> {
        let (line, text) = (node.start_position().row + 1, self.text(node));
        let other = (line, "is not a plain literal");
        let named = self.known.get(text).filter(|_| node.kind().ends_with("identifier"));
        let (size, below) =
            named.and_then(|named| named.as_ref().ok()).map_or((16, 0), |(_, size, below)| (*size, *below));
        self.used += size;
        self.deepest = self.deepest.max(depth + below);
        if self.deepest > MAX_NESTING || self.used > MAX_BYTES {
            return Err((line, "is too large, or nests more than 64 deep"));
        }
        if let Some(named) = named {
            return named.clone().map(|(value, ..)| value);
        }
        let mut children =
            || parts(node).into_iter().map(|child| self.evaluate(child, depth + 1)).collect::<Result<Vec<_>, _>>();
        Ok(match node.kind() {
            "true" | "false" => (node.kind() == "true").into(),
            "none" | "null" => Value::Null,
            "integer" | "float" | "number" | "unary_operator" | "unary_expression" => number(text).ok_or(other)?,
            "list" | "tuple" | "set" | "array" => children()?.into(),
            "parenthesized_expression" => children()?.pop().ok_or(other)?,
            "concatenated_string" | "binary_operator" | "binary_expression" => {
                let is_sum = node.child_by_field_name("operator").is_none_or(|operator| operator.kind() == "+");
                let joined: Option<String> = children()?.iter().map(Value::as_str).collect();
                joined.filter(|_| is_sum).ok_or(other)?.into()
            }
            "string" | "template_string" => {
                self.used += text.len();
                string(node, text).ok_or(other)?.into()
            }
            "dictionary" | "object" => {
                let mut fields = lilux_core::Object::new();
                for pair in parts(node) {
                    let (key, value) =
                        pair.child_by_field_name("key").zip(pair.child_by_field_name("value")).ok_or(other)?;
                    let key = match key.kind() {
                        "property_identifier" => self.text(key).into(),
                        _ => self.evaluate(key, depth + 1)?,
                    };
                    fields.insert(lilux_core::json::plain(&key), self.evaluate(value, depth + 1)?);
                }
                fields.into()
            }
            _ => return Err(other),
        })
    }
}

fn number(text: &str) -> Option<Value> {
    let text = text.replace(['_', ' '], "");
    let float = || text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number);
    let is_whole = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let whole = || text.parse().ok().filter(|_| is_whole).map(Value::Number);
    text.parse::<i64>().ok().map(Value::from).or_else(whole).or_else(float)
}

fn string(node: Node<'_>, text: &str) -> Option<String> {
    if parts(node).iter().any(|part| matches!(part.kind(), "interpolation" | "template_substitution")) {
        return None;
    }
    let (prefix, quoted) = text.split_at(text.find(['"', '\'', '`'])?);
    let quotes = if quoted.len() >= 6 && (quoted.starts_with("\"\"\"") || quoted.starts_with("'''")) { 3 } else { 1 };
    let body = quoted.get(quotes..quoted.len().checked_sub(quotes)?)?;
    Some(if prefix.contains(['r', 'R']) { body.into() } else { unescape(body) })
}

/// The escapes that the two languages share. Any other keeps its backslash.
fn unescape(body: &str) -> String {
    let (mut units, mut rest) = (Vec::new(), body);
    while let Some((before, after)) = rest.split_once('\\') {
        units.extend(before.encode_utf16());
        let hex = |from: usize, to: usize, length| Some((u32::from_str_radix(after.get(from..to)?, 16).ok()?, length));
        let escape = match after.as_bytes() {
            [b'u', b'{', digits @ ..] => {
                digits.iter().take(7).position(|&b| b == b'}').and_then(|n| hex(2, n + 2, n + 3))
            }
            [b'u', ..] => hex(1, 5, 5),
            [b'U', ..] => hex(1, 9, 9),
            [b'x', ..] => hex(1, 3, 3),
            [b'\n', ..] => {
                rest = &after[1..];
                continue;
            }
            [byte, ..] => b"ntr\\'\"`".iter().position(|known| known == byte).map(|at| (b"\n\t\r\\'\"`"[at].into(), 1)),
            [] => None,
        };
        let (code, length) = escape.unwrap_or(('\\'.into(), 0));
        match char::from_u32(code) {
            Some(c) => units.extend(c.encode_utf16(&mut [0; 2]).iter()),
            None => units.push(code as u16),
        }
        rest = &after[length..];
    }
    units.extend(rest.encode_utf16());
    String::from_utf16_lossy(&units)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::{
        super::{javascript, parsed, python},
        *,
    };

    fn values() -> impl Strategy<Value = Value> {
        let text = || "[a-z \"'\\\\\n\t\u{1}é😀{}]{0,8}";
        let leaf = prop_oneof![any::<i32>().prop_map(Value::from), text().prop_map(Value::from), Just(json!(-0.5))];
        leaf.prop_recursive(3, 12, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(text(), inner, 0..4).prop_map(|fields| json!(fields)),
            ]
        })
    }

    proptest! {
        #[test]
        fn a_literal_reads_as_the_value_that_it_spells(value in values()) {
            let code = format!("PART = {value}  # note\nCONFIG = [PART, True, None]\n");
            let script = parsed(&code, &tree_sitter_python::LANGUAGE.into(), python::read).unwrap();
            prop_assert_eq!(&script.fields["config"], &json!([value, true, null]));

            let code = format!("export const CONFIG = {{ /* note */ key: {value}, 'b': `x` + 'y' }};\n");
            let script = parsed(&code, &tree_sitter_javascript::LANGUAGE.into(), javascript::read).unwrap();
            prop_assert_eq!(&script.fields["config"], &json!({"key": value, "b": "xy"}));
        }
    }
}
