//! `core/audit` and `core/telemetry`.

use lilux::{Call, Object, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::{
    native::number,
    trust::{audit, telemetry},
};

/// Read the audit log of executions, refusals, signings and approvals, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Audit {
    #[serde(default = "number::<50>")]
    #[schemars(range(min = 1, max = 10000))]
    limit: usize,
    /// Only this id; * matches anything
    #[schemars(length(max = 512))]
    item_id: Option<String>,
    /// Only execute, dry_run, sign, save or *approval
    #[schemars(length(max = 50))]
    action: Option<String>,
    /// Only success, an error code, approved, declined or revoked
    #[schemars(length(max = 50))]
    outcome: Option<String>,
    #[serde(default)]
    all_projects: bool,
}

pub(super) fn audit(parameters: &Audit, call: &Call) -> Result<Value> {
    let filters = [(&parameters.item_id, "id"), (&parameters.action, "action"), (&parameters.outcome, "outcome")];
    let filters: Vec<_> =
        filters.iter().filter_map(|(pattern, field)| Some((field, WildMatch::new(pattern.as_ref()?)))).collect();
    let project = json!(call.library().project().map(|project| project.to_string_lossy()));
    let keep = |entry: &Value| {
        // A gap passes every filter, since the missing entries could have been any.
        entry["action"] == audit::GAP
            || (parameters.all_projects || entry["project"] == project)
                && filters.iter().all(|(field, pattern)| pattern.matches(entry[field].as_str().unwrap_or_default()))
    };
    Ok(json!({"entries": audit::read(call.library(), parameters.limit, keep)?}))
}

/// Show, enable, disable or clear the local usage statistics (runs, failures and durations for each item). They are
/// off until enabled, and never leave this machine.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Telemetry {
    #[serde(default)]
    action: Action,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    #[default]
    Status,
    Enable,
    Disable,
    Clear,
}

pub(super) fn telemetry(parameters: &Telemetry, call: &Call) -> Result<Value> {
    let library = call.library();
    match parameters.action {
        Action::Enable => telemetry::update(library, |state| state.enabled = true)?,
        Action::Disable => telemetry::update(library, |state| state.enabled = false)?,
        Action::Clear => telemetry::update(library, |state| state.items.clear())?,
        Action::Status => {}
    }
    let state = telemetry::read(library)?;
    let mut items: Vec<_> = state.items.into_iter().collect();
    items.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.runs));
    Ok(
        json!({"enabled": state.enabled, "items": items.into_iter().map(|(id, counts)| (id, json!(counts))).collect::<Object>()}),
    )
}
