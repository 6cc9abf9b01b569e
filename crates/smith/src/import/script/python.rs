//! Python scripts. Python's own parser reads them, in the sandbox; nothing of the script runs.

use lilux::{Call, Error, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Interface;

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
    let wrong = |problem: lilux::Problem| Error::invalid("the script".as_ref(), &[problem]);
    let Some(packages) = rye::declared_packages(text).map_err(wrong)? else { return Ok(Value::Null) };
    packages.addresses().try_for_each(|address| crate::import::launcher::plain_address(address).map(drop))?;
    Ok(json!(packages))
}
