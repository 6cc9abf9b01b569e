//! The next step for a draft.

use lilux::{Call, request::Execute};
use serde_json::json;

/// As a hint spells it.
pub(crate) fn next(tool: &str, extension: &str, call: &Call) -> String {
    call.library().spell_call(Execute::bundled(&format!("smith/{tool}"), json!({"extension": extension})))
}
