//! The next step for a draft.

use lilux::Call;
use serde_json::json;

/// As a hint spells it.
pub(crate) fn next(tool: &str, extension: &str, call: &Call) -> String {
    let arguments = json!({"item_id": format!("smith/{tool}"), "parameters": {"extension": extension}});
    call.library().spell_call("execute", arguments)
}
