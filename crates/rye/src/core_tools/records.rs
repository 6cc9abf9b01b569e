//! `core/audit` and `core/telemetry`.

use lilux::{Call, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    native::{as_mapping, number},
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
    /// Only execute, step, dry_run, sign, save, move, delete or *approval
    #[schemars(length(max = 50))]
    action: Option<String>,
    /// Only success, an error code, approved, declined or revoked
    #[schemars(length(max = 50))]
    outcome: Option<String>,
    #[serde(default)]
    all_projects: bool,
}

#[derive(Serialize)]
pub(super) struct Entries {
    entries: Vec<Value>,
}

pub(super) fn audit(parameters: &Audit, call: &Call) -> Result<Entries> {
    let patterns = [&parameters.item_id, &parameters.action, &parameters.outcome]
        .map(|given| WildMatch::new(given.as_deref().unwrap_or("*")));
    let project = call.library().project().map(|project| project.to_string_lossy());
    let keep = |entry: &audit::Facts| {
        (entry.action != audit::STEP || parameters.action.is_some())
            && (parameters.all_projects || entry.project.as_deref() == project.as_deref())
            && patterns
                .iter()
                .zip([&entry.id, &entry.action, &entry.outcome])
                .all(|(pattern, field)| pattern.matches(field))
    };
    Ok(Entries { entries: audit::read(call.library(), parameters.limit, keep)? })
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

#[derive(Serialize)]
pub(super) struct Usage {
    enabled: bool,
    /// The most used first.
    #[serde(serialize_with = "as_mapping")]
    items: Vec<(String, telemetry::Counts)>,
}

pub(super) fn telemetry(parameters: &Telemetry, call: &Call) -> Result<Usage> {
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
    Ok(Usage { enabled: state.enabled, items })
}
