//! `core/output` and `core/rag`.

use lilux::{Call, IndexStatus, Page, Passages, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::native::number;

/// Read the rest of a result that was truncated, page by page.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Output {
    /// From the truncated result
    output_id: String,
    /// The next_offset of the page before
    #[serde(default)]
    offset: usize,
}

pub(super) fn output(parameters: &Output, call: &Call) -> Result<Page> {
    call.exit().page(&call.exit().kept_output(&parameters.output_id)?, parameters.offset)
}

/// Retrieve the best passages of knowledge for a question. Also shows the search index's status, reindexes, and
/// forgets what search has learned.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("if" = {"properties": {"action": {"const": "query"}}, "required": ["action"]}))]
#[schemars(extend("then" = {"required": ["query"]}))]
pub(super) struct Rag {
    /// The question
    query: Option<String>,
    /// The budget for all passages together
    #[serde(default = "number::<4000>")]
    #[schemars(range(min = 200, max = 20000))]
    max_characters: usize,
    /// By default, query if there is one, else status
    action: Option<Action>,
    /// With reindex: read every item again
    #[serde(default)]
    rebuild: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Query,
    Status,
    Reindex,
    Forget,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Retrieved {
    Passages(Passages),
    Status(IndexStatus),
}

pub(super) fn rag(parameters: &Rag, call: &Call) -> Result<Retrieved> {
    let index = call.index();
    match (parameters.action, &parameters.query) {
        (None | Some(Action::Query), Some(question)) => {
            return index.passages("knowledge", question, parameters.max_characters).map(Retrieved::Passages);
        }
        (Some(Action::Reindex), _) => index.update(parameters.rebuild)?,
        (Some(Action::Forget), _) => index.forget()?,
        _ => {}
    }
    index.status().map(Retrieved::Status)
}
