//! Questions that no person has been able to answer yet. `rye-lilux approve` goes through them.

use std::{collections::BTreeSet, path::PathBuf};

use lilux::{Answer, Edit, Library, Result, Table};
use serde::{Deserialize, Serialize};

use super::approvals::Approval;
use crate::question::{Question, Review, Topic};

/// By the key of the approval that each asks for.
const QUESTIONS: Table<Waiting> = Table::new("questions");
/// A model can ask without end, so only the newest are kept.
const MAX_WAITING: usize = 100;

#[derive(Serialize, Deserialize)]
struct Waiting {
    /// The project of the call that asked.
    project: Option<PathBuf>,
    approval: Approval,
    question: Option<Question>,
    /// What version 1 of the state had in place of `question`.
    #[serde(skip_serializing)]
    prompt: Option<Worded>,
}

#[derive(Deserialize)]
struct Worded {
    lines: Vec<String>,
    review: Vec<String>,
    offer: String,
    #[serde(default)]
    only_reads: bool,
}

impl Waiting {
    fn open(Self { approval, question, prompt, .. }: Self) -> Option<(Approval, Question)> {
        let typed = |Worded { lines, review, offer, only_reads }| {
            let answers = match offer.as_str() {
                "any_version" => vec![Answer::Approve, Answer::AnyVersion],
                "levels" => vec![Answer::Approve, Answer::ReadOnly],
                "read_only_first" => vec![Answer::ReadOnly, Answer::Approve],
                _ => vec![Answer::Approve],
            };
            Question { topic: Topic::Worded(lines), review: vec![Review::Worded(review)], answers, only_reads }
        };
        Some((approval, question.or(prompt.map(typed))?))
    }
}

pub(super) fn add(approval: &Approval, question: &Question, library: &Library) -> Result<()> {
    let (key, mut approval) = (approval.key(), approval.clone());
    // The item is read again when the person gets to the question, so its text is not kept.
    approval.files.clear();
    // The question is not redacted: no secret goes into one, and a project's `.env` could then erase lines of it.
    let waiting = Waiting {
        project: library.callers_project().map(Into::into),
        approval,
        question: Some(question.clone()),
        prompt: None,
    };
    let others = QUESTIONS.all(library.state())?.into_iter().rev().filter(|(other, _)| *other != key);
    let oldest = others.skip(MAX_WAITING - 1).map(|(key, _)| QUESTIONS.remove(&key));
    library.state().apply(oldest.chain([QUESTIONS.put(&key, &waiting)?])).map(drop)
}

/// The edit that takes the question about `approval` off the list.
pub(super) fn answered(approval: &Approval) -> Edit {
    QUESTIONS.remove(&approval.key())
}

/// Those of this library's project.
pub(crate) fn all(library: &Library) -> Result<Vec<(Approval, Question)>> {
    let all = QUESTIONS.all(library.state())?.into_iter().map(|(_, waiting)| waiting);
    let mut here: Vec<_> =
        all.filter(|waiting| waiting.project.as_deref() == library.project()).filter_map(Waiting::open).collect();
    here.sort_by(|a, b| a.0.id.cmp(&b.0.id));
    Ok(here)
}

/// The other projects in which something waits.
pub(super) fn elsewhere(library: &Library) -> Result<BTreeSet<PathBuf>> {
    let projects = QUESTIONS.all(library.state())?.into_iter().map(|(_, waiting)| waiting.project);
    let others = projects.filter(|project| project.as_deref() != library.project());
    Ok(others.map(|project| project.unwrap_or_else(|| library.places().home.clone())).collect())
}
