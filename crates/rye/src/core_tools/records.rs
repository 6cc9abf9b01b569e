//! `core/audit` and `core/telemetry`.

use lilux::{Call, Object, Result};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{number, text};
use crate::trust::{audit, telemetry};

pub(super) fn audit(parameters: &Object, call: &Call) -> Result<Value> {
    let filters = [("item_id", "id"), ("action", "action"), ("outcome", "outcome")];
    let filters: Vec<_> =
        filters.iter().filter_map(|(name, field)| Some((field, WildMatch::new(text(parameters, name)?)))).collect();
    let project = json!(call.library().project().map(|project| project.to_string_lossy()));
    let keep = |entry: &Value| {
        // What is missing could have been any entry.
        entry["action"] == audit::GAP
            || (parameters["all_projects"] == true || entry["project"] == project)
                && filters.iter().all(|(field, pattern)| pattern.matches(entry[field].as_str().unwrap_or_default()))
    };
    Ok(json!({"entries": audit::read(call.library(), number(parameters, "limit"), keep)?}))
}

pub(super) fn telemetry(parameters: &Object, call: &Call) -> Result<Value> {
    let library = call.library();
    match text(parameters, "action") {
        Some(action @ ("enable" | "disable")) => {
            telemetry::update(library, |state| state.enabled = action == "enable")?
        }
        Some("clear") => telemetry::update(library, |state| state.items.clear())?,
        _ => {}
    }
    let state = telemetry::read(library)?;
    let mut items: Vec<_> = state.items.into_iter().collect();
    items.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.runs));
    Ok(
        json!({"enabled": state.enabled, "items": items.into_iter().map(|(id, counts)| (id, json!(counts))).collect::<Object>()}),
    )
}
