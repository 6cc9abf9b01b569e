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
    let Some(dependencies) = declared["dependencies"].as_array().filter(|all| !all.is_empty()) else {
        return Ok(Value::Null);
    };
    // A package that the script takes from elsewhere must not come from the public index instead.
    let uv = &declared["tool"]["uv"];
    let listed = uv["index"].as_array().map_or(&[][..], Vec::as_slice);
    if ["sources", "find-links", "no-index"].iter().any(|key| uv.get(key).is_some())
        || listed.iter().any(|index| index["explicit"] == true)
    {
        let message = "The script's `[tool.uv]` says where each package comes from, which cannot be honoured.";
        return Err(Error::new(
            Code::InvalidItem,
            message,
            "Keep only `[[tool.uv.index]]` entries that are not `explicit`.",
        ));
    }
    let urls = |is_default: bool| {
        listed.iter().filter(move |index| (index["default"] == true) == is_default).map(|index| &index["url"])
    };
    let address = |url: &Value| crate::import::launcher::plain_address(url.as_str().unwrap_or_default());
    let extra = urls(false).chain(uv["extra-index-url"].as_array().into_iter().flatten());
    Ok(without_blanks(json!({
        "pypi": dependencies,
        "python": declared["requires-python"],
        "pypi_index": urls(true).chain(uv.get("index-url")).next().map(address).transpose()?,
        "pypi_extra_indexes": extra.map(address).collect::<Result<Vec<_>>>()?,
    })))
}
