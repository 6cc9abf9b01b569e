//! Reads a native tool's parameters. Its schema has checked their types and filled the defaults.

use lilux::Object;
use serde_json::Value;

pub(crate) fn text<'a>(parameters: &'a Object, name: &str) -> Option<&'a str> {
    parameters.get(name)?.as_str()
}

pub(crate) fn number(parameters: &Object, name: &str) -> usize {
    parameters.get(name).and_then(Value::as_f64).unwrap_or_default() as usize
}

pub(crate) fn flag(parameters: &Object, name: &str) -> bool {
    parameters.get(name).is_some_and(|value| value == true)
}
