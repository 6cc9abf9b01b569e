//! The parameters that the `smith/` tools share. Their schemas have checked the types.

use lilux::{Call, Object, Space};
use serde_json::json;

pub(crate) fn text<'a>(parameters: &'a Object, name: &str) -> Option<&'a str> {
    parameters.get(name)?.as_str()
}

pub(crate) fn extension(parameters: &Object) -> &str {
    text(parameters, "extension").unwrap_or_default()
}

pub(crate) fn space(parameters: &Object, name: &str) -> Option<Space> {
    serde_json::from_value(parameters.get(name)?.clone()).ok()
}

/// The next step for a draft, as a hint spells it.
pub(crate) fn next(tool: &str, extension: &str, call: &Call) -> String {
    let arguments = json!({"item_id": format!("smith/{tool}"), "parameters": {"extension": extension}});
    call.library().spell_call("execute", arguments)
}
