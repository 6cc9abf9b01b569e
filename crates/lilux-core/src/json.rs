//! JSON as other programs write and read it.
//!
//! Inside the server a number keeps its digits, however many they are. These are for the places
//! where it meets something that does not.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
};

use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

/// A program's output as JSON, if that is what it is. `1.10` or `12345e6` alone is more likely a
/// version or a hash than a number, so it stays text.
pub fn of_output(text: &str) -> Option<Value> {
    let is_usual = |value: &Value| value.as_number().is_none_or(|number| nearest(number).to_string() == text.trim());
    serde_json::from_str(text).ok().filter(is_usual)
}

/// The members of a list, or else the value alone.
pub fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The number as a 64-bit integer, or else as the nearest double.
fn nearest(number: &Number) -> Number {
    let whole = number.as_u64().map(Number::from).or_else(|| number.as_i64().map(Number::from));
    whole.or_else(|| Number::from_f64(number.as_f64()?)).unwrap_or_else(|| number.clone())
}

/// Gives numbers that are equal as doubles one spelling, so that values can be compared or hashed.
pub fn normalize_numbers(value: &mut Value) {
    match value {
        Value::Number(number) => *number = nearest(number),
        Value::Array(values) => values.iter_mut().for_each(normalize_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_numbers),
        _ => {}
    }
}

/// Equality for which integers are compared exactly, and 2 is 2.0, at any depth.
pub fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()),
    }
}

/// The first of `test`'s findings in `value`, in its keys or anywhere below it.
pub fn find<T>(value: &Value, test: &impl Fn(&Value) -> Option<T>) -> Option<T> {
    match value {
        Value::Array(values) => values.iter().find_map(|value| find(value, test)),
        Value::Object(fields) => {
            fields.iter().find_map(|(key, value)| test(&key.as_str().into()).or_else(|| find(value, test)))
        }
        other => test(other),
    }
}

/// Every string in `value`, in order, without the keys.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// Whether a program that reads the number as a double, and writes it again, writes the same number.
pub fn fits_double(number: &Number) -> bool {
    let (text, value) = (number.as_str(), number.as_f64().unwrap_or(f64::INFINITY));
    if !text.contains(['.', 'e', 'E']) {
        return value.abs() < 2_f64.powi(53);
    }
    let digits =
        |text: &str| text.split(['e', 'E']).next().unwrap_or(text).replace(['-', '.'], "").trim_matches('0').to_owned();
    value.is_finite() && digits(&format!("{value:e}")) == digits(text)
}

/// Whether a parser or a writer of YAML would keep the number, as a 64-bit integer or a double.
fn is_portable(number: &Number) -> bool {
    number.is_u64() || number.is_i64() || fits_double(number)
}

/// A string as it is; anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// The value as YAML. If a number would lose digits that way, it is written as JSON, which is YAML too.
pub fn to_yaml(value: &Value) -> String {
    let is_exact = find(value, &|value| value.as_number().filter(|number| !is_portable(number)).map(drop)).is_none();
    is_exact.then(|| serde_saphyr::to_string(&Portable(value)).ok()).flatten().unwrap_or_else(|| format!("{value:#}\n"))
}

/// Gives back to `value`, which was parsed from the YAML `text`, the digits that the parser rounded off.
/// Fails if two numbers in the text were rounded to the same.
pub fn restore_digits(value: &mut Value, text: &str) -> Result<(), String> {
    fn restore(value: &mut Value, written: &HashMap<u64, BTreeSet<&str>>) -> Result<(), String> {
        match value {
            Value::Array(values) => values.iter_mut().try_for_each(|value| restore(value, written)),
            Value::Object(fields) => fields.values_mut().try_for_each(|value| restore(value, written)),
            Value::Number(number) if number.is_f64() => {
                let mut spellings = number.as_f64().and_then(|real| written.get(&real.to_bits())).into_iter().flatten();
                match (spellings.next(), spellings.next()) {
                    (Some(one), Some(other)) => {
                        Err(format!("{one} and {other} have too many digits to be told apart; put them in quotes"))
                    }
                    (one, _) => {
                        *number = one.and_then(|one| one.parse().ok()).unwrap_or_else(|| number.clone());
                        Ok(())
                    }
                }
            }
            _ => Ok(()),
        }
    }
    if find(value, &|value| value.is_f64().then_some(())).is_none() {
        return Ok(());
    }
    let mut written = HashMap::<_, BTreeSet<_>>::new();
    for word in text.split(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)).filter(|word| word.len() > 16) {
        if let Some(real) = word.parse().ok().filter(|number| !is_portable(number)).and_then(|number| number.as_f64()) {
            written.entry(real.to_bits()).or_default().insert(word);
        }
    }
    if written.is_empty() { Ok(()) } else { restore(value, &written) }
}

/// A value for a serializer of another format, to which a [`Number`] would look like a mapping.
struct Portable<'a>(&'a Value);

impl Serialize for Portable<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Number(number) => match (number.as_u64(), number.as_i64(), number.as_f64()) {
                (Some(whole), ..) => whole.serialize(serializer),
                (_, Some(whole), _) => whole.serialize(serializer),
                (.., Some(real)) => real.serialize(serializer),
                _ => number.as_str().serialize(serializer),
            },
            Value::Array(values) => serializer.collect_seq(values.iter().map(Portable)),
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(key, value)| (key, Portable(value)))),
            other => other.serialize(serializer),
        }
    }
}

/// Makes JSON of what Python and JavaScript pass for it. Half of a surrogate pair becomes U+FFFD,
/// and `NaN` and the infinities become strings.
pub fn mend(text: &str) -> Cow<'_, str> {
    if !["\\ud", "\\uD", "NaN", "Infinity"].iter().any(|sign| text.contains(sign)) {
        return text.into();
    }
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut copied, mut at, mut in_string) = (String::new(), 0, 0, false);
    while let Some(&byte) = text.as_bytes().get(at) {
        let word = || {
            ["NaN", "Infinity", "-Infinity"].into_iter().find(|word| text.as_bytes()[at..].starts_with(word.as_bytes()))
        };
        let (length, replacement) = match byte {
            b'\\' => match (unit(at), unit(at + 6)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => (12, None),
                (Some(0xd800..0xe000), _) => (6, Some("\\ufffd".into())),
                _ => (2, None),
            },
            b'N' | b'I' | b'-' if !in_string => {
                word().map_or((1, None), |word| (word.len(), Some(format!("\"{word}\""))))
            }
            _ => (1, None),
        };
        in_string ^= byte == b'"';
        if let Some(replacement) = replacement {
            mended.extend([&text[copied..at], &replacement]);
            copied = at + length;
        }
        at += length;
    }
    if copied == 0 { text.into() } else { (mended + &text[copied..]).into() }
}

/// The deepest that `serde_json` reads.
pub const MAX_NESTING: usize = 128;

/// Whether JSON text nests deeper than [`MAX_NESTING`]. It is for parsers that would go deeper.
pub fn nests_too_deep(text: &str) -> bool {
    let mut nesting = Nesting::default();
    text.bytes().any(|byte| nesting.depth_of(byte) >= MAX_NESTING)
}

/// Follows JSON text byte by byte, without parsing it.
#[derive(Default)]
pub struct Nesting {
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    /// How many lists and objects the next byte lies in. A bracket lies outside its own.
    pub fn depth_of(&mut self, byte: u8) -> usize {
        let before = self.depth;
        match byte {
            _ if std::mem::take(&mut self.is_escaped) => {}
            b'\\' => self.is_escaped = true,
            b'"' => self.in_string = !self.in_string,
            b'[' | b'{' if !self.in_string => self.depth += 1,
            b']' | b'}' if !self.in_string => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        before.min(self.depth)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_python_and_javascript_write_is_read() {
        let text = r#"{"a": [NaN, -Infinity, -1], "b": "NaN \ud83d\ude00 \\ud83d \ud83d", "c": "\uDE00\"Infinity"}"#;
        let expected =
            json!({"a": ["NaN", "-Infinity", -1], "b": "NaN 😀 \\ud83d \u{fffd}", "c": "\u{fffd}\"Infinity"});
        assert_eq!(serde_json::from_str::<Value>(&mend(text)).unwrap(), expected);
    }

    #[test]
    fn only_numbers_that_a_double_holds_fit_one() {
        let fits = |text: &str| fits_double(&text.parse().unwrap());
        assert!(["0", "-0.0", "1.10", "9007199254740991", "6.02e23"].into_iter().all(fits));
        assert!(
            !["9007199254740993", "0.10000000000000001", "1e999", "1e-999", "9007199254740993.0"].into_iter().any(fits)
        );
    }

    proptest! {

        #[test]
        fn real_json_is_left_alone(text in r#"(NaN|Infinity|\\ud83d|\\|"|😀|é| ){0,8}"#, number: f64) {
            let written = json!({&text: [&text, number]}).to_string();
            prop_assert_eq!(mend(&written), written.as_str());
            prop_assert!(Number::from_f64(number).is_none_or(|number| fits_double(&number)));
        }
    }
}
