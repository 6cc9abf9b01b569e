//! Calls of a wrapped server, each with its outcome on two occasions.

use lilux::{Call, Code, Error, Object, Result, Table};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::compare;
use crate::{checks, clip, lab::Lab};

const RECORDINGS: Table<Recordings> = Table::new("recordings");
const MAX_RUNS: usize = 100;
const MAX_BYTES: usize = 32 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Step {
    pub(super) tool: String,
    #[serde(default)]
    pub(super) parameters: Object,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Data(Value),
    Error {
        message: String,
        /// Whether the tool or its schema said no, rather than a limit or the sandbox.
        is_refusal: bool,
    },
}

/// A recorded call, as the model is told of it.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Shown {
    Data { tool: String, data: Value, compared_by_shape: Vec<String> },
    Error { tool: String, error: String },
}

impl Step {
    pub(super) fn make(&self, staged: &Call) -> Result<Outcome> {
        let (library, result) = (staged.library(), staged.execute("tool", &self.tool, self.parameters.clone().into()));
        Ok(match checks::outcome(result, staged)? {
            Ok(mut data) => {
                library.secrets().redact_json(&mut data);
                Outcome::Data(data)
            }
            Err(error) => Outcome::Error {
                message: clip(&library.secrets().redact(&error.to_string()), 2000),
                is_refusal: matches!(error.code(), Code::Failed | Code::InvalidParameters),
            },
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Recorded {
    pub(super) step: Step,
    pin: Value,
    outcomes: [Outcome; 2],
}

impl Recorded {
    pub(super) fn new(pin: Value, step: Step, outcomes: [Outcome; 2]) -> Result<Self> {
        match &outcomes {
            [Outcome::Error { message, is_refusal: false }, _]
            | [_, Outcome::Error { message, is_refusal: false }]
            | [Outcome::Data(_), Outcome::Error { message, .. }]
            | [Outcome::Error { message, .. }, Outcome::Data(_)] => {
                let message =
                    format!("`{}` gave no outcome that can be compared, so nothing is kept: {message}", step.tool);
                Err(Error::new(
                    Code::Failed,
                    message,
                    "Record calls that succeed both times, or are refused both times.",
                ))
            }
            _ => Ok(Self { step, pin, outcomes }),
        }
    }

    /// The places at which the original differed from itself.
    pub(super) fn varying(&self) -> Vec<String> {
        match &self.outcomes {
            [Outcome::Data(first), Outcome::Data(second)] => compare::varying(first, second),
            _ => Vec::new(),
        }
    }

    pub(super) fn shown(&self) -> Shown {
        let tool = self.step.tool.clone();
        match &self.outcomes[0] {
            Outcome::Data(data) => Shown::Data { tool, data: data.clone(), compared_by_shape: self.varying() },
            Outcome::Error { message, .. } => Shown::Error { tool, error: message.clone() },
        }
    }

    pub(super) fn difference(&self, got: &Outcome) -> Option<String> {
        match (&self.outcomes, got) {
            ([Outcome::Data(first), Outcome::Data(second)], Outcome::Data(got)) => {
                compare::difference(first, second, got)
            }
            ([Outcome::Error { .. }, _], Outcome::Error { is_refusal: true, .. }) => None,
            (_, Outcome::Error { message, .. }) => Some(format!("the rewrite failed: {message}")),
            (_, Outcome::Data(got)) => {
                Some(format!("the original failed, but the rewrite gave {}", clip(&got.to_string(), 300)))
            }
        }
    }
}

/// An extension's runs. The calls of a run were made in order, from an empty home and project.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Recordings {
    runs: Vec<Vec<Recorded>>,
}

impl Recordings {
    pub(super) fn read(name: &str, lab: &Lab<'_>) -> Result<std::sync::Arc<Self>> {
        RECORDINGS.get(name, lab.state()).map(Option::unwrap_or_default)
    }

    pub(super) fn change(name: &str, lab: &Lab<'_>, change: impl FnOnce(&mut Self)) -> Result<Self> {
        RECORDINGS.update(name, lab.state(), |stored| {
            let mut all = stored.unwrap_or_default();
            change(&mut all);
            if all.runs.len() > MAX_RUNS || json!(all).to_string().len() > MAX_BYTES {
                let message =
                    format!("`{name}` would have more than {MAX_RUNS} recordings, or {} MiB of them.", MAX_BYTES >> 20);
                return Err(Error::new(Code::TooLarge, message, "Record with `forget: true` to start afresh."));
            }
            Ok(all)
        })
    }

    /// In place of an earlier run of the same calls.
    pub(super) fn add(&mut self, run: Vec<Recorded>, forgets: bool) {
        self.runs
            .retain(|earlier| !forgets && !earlier.iter().map(|call| &call.step).eq(run.iter().map(|call| &call.step)));
        self.runs.push(run);
    }

    /// The runs whose tools are all still defined as they were.
    pub(super) fn current(&self, pin: impl Fn(&str) -> Value + Clone) -> impl Iterator<Item = &Vec<Recorded>> + Clone {
        self.runs.iter().filter(move |run| run.iter().all(|recorded| recorded.pin == pin(&recorded.step.tool)))
    }

    pub(super) fn has_success(&self, id: &str, pin: impl Fn(&str) -> Value + Clone) -> bool {
        self.current(pin)
            .flatten()
            .any(|recorded| recorded.step.tool == id && matches!(recorded.outcomes[0], Outcome::Data(_)))
    }
}
