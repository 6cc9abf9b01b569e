//! Python scripts. Python's own parser reads them, in the sandbox; nothing of the script runs.

use lilux::{Call, Code, Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Interface;
use crate::{import::tool::without_blanks, pattern};

/// The inner error is a line, and what is wrong there.
pub(super) fn read(text: &str, call: &Call) -> Result<Result<Interface, (usize, String)>> {
    let found = call.execute("tool", "smith/python_interface", json!({"source": text}))?;
    Ok(match found["syntax_error"].as_str() {
        Some(cause) => Err((found["line"].as_u64().unwrap_or(1) as usize, cause.into())),
        None => Interface::deserialize(found).map_err(|error| (1, error.to_string())),
    })
}

/// The `packages` that a PEP 723 block declares, or null.
pub(in crate::import) fn declared_packages(text: &str) -> Result<Value> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let Some(block) = pattern!(r"(?m)^# /// script *\n((?:#(?: .*)?\n)*?)# /// *$").captures(&text) else {
        return Ok(Value::Null);
    };
    let lines: Vec<_> = block[1].lines().map(|line| line.get(2..).unwrap_or_default()).collect();
    let declared: Value = toml::from_str(&lines.join("\n")).map_err(|error| {
        let message = format!("The script's `# /// script` block is not valid TOML: {}", error.message());
        Error::new(Code::InvalidItem, message, "Mend the block.")
    })?;
    Ok(match declared["dependencies"].as_array().filter(|all| !all.is_empty()) {
        Some(dependencies) => without_blanks(json!({"pypi": dependencies, "python": declared["requires-python"]})),
        None => Value::Null,
    })
}
