//! Questions that no person has been able to answer yet. `rye-lilux approve` goes through them.

use std::{collections::BTreeSet, path::PathBuf};

use lilux::{Edit, Library, Result, Table};
use serde::{Deserialize, Serialize};

use super::{approvals::Approval, prompt::Prompt};

/// By the key of the approval that each asks for.
const QUESTIONS: Table<Waiting> = Table::new("questions");
/// A model can ask without end, so only the newest are kept.
const MAX_WAITING: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    /// The project of the call that asked.
    project: Option<PathBuf>,
    pub(crate) approval: Approval,
    pub(super) prompt: Prompt,
}

pub(super) fn add(approval: &Approval, prompt: &Prompt, library: &Library) -> Result<()> {
    let (key, mut approval) = (approval.key(), approval.clone());
    // The item is read again when the person gets to the question, so its text is not kept.
    approval.files.clear();
    // The prompt is not redacted: no secret goes into one, and a project's `.env` could then erase lines of it.
    let waiting = Waiting { project: library.callers_project().map(Into::into), approval, prompt: prompt.clone() };
    let others = QUESTIONS.all(library.state())?.into_iter().rev().filter(|(other, _)| *other != key);
    let oldest = others.skip(MAX_WAITING - 1).map(|(key, _)| QUESTIONS.remove(&key));
    library.state().apply(oldest.chain([QUESTIONS.put(&key, &waiting)?])).map(drop)
}

/// The edit that takes the question about `approval` off the list.
pub(super) fn answered(approval: &Approval) -> Edit {
    QUESTIONS.remove(&approval.key())
}

/// Those of this library's project.
pub(crate) fn all(library: &Library) -> Result<Vec<Waiting>> {
    let all = QUESTIONS.all(library.state())?.into_iter().map(|(_, waiting)| waiting);
    let mut here: Vec<_> = all.filter(|waiting| waiting.project.as_deref() == library.project()).collect();
    here.sort_by(|a, b| a.approval.id.cmp(&b.approval.id));
    Ok(here)
}

/// The other projects in which something waits.
pub(super) fn elsewhere(library: &Library) -> Result<BTreeSet<PathBuf>> {
    let projects = QUESTIONS.all(library.state())?.into_iter().map(|(_, waiting)| waiting.project);
    let others = projects.filter(|project| project.as_deref() != library.project());
    Ok(others.map(|project| project.unwrap_or_else(|| library.places().home.clone())).collect())
}
