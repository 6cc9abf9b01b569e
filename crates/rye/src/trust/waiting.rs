//! Questions that no person has been able to answer yet. `rye-lilux approve` goes through them.

use std::path::PathBuf;

use lilux::{Library, Overwrite};
use serde::{Deserialize, Serialize};

use super::{
    approvals::{Approval, records},
    prompt::Prompt,
};

const FORMAT_VERSION: u32 = 1;

/// A model can ask without end, so only the newest are kept.
const MAX_WAITING: usize = 100;

#[derive(Serialize, Deserialize)]
pub(crate) struct Waiting {
    version: u32,
    /// The project of the call that asked.
    project: Option<PathBuf>,
    pub(crate) approval: Approval,
    pub(super) prompt: Prompt,
}

fn folder(library: &Library) -> PathBuf {
    library.places().state.join("waiting")
}

pub(super) fn add(approval: &Approval, prompt: &Prompt, library: &Library) {
    let mut approval = approval.clone();
    // An item is looked at afresh when the person gets to it.
    approval.files.clear();
    let path = folder(library).join(approval.file_name());
    let waiting = Waiting {
        version: FORMAT_VERSION,
        project: library.callers_project().map(Into::into),
        approval,
        prompt: prompt.clone(),
    };
    // Not redacted: no secret goes into a prompt, and a project's `.env` could then erase lines of it.
    let text = serde_json::to_string(&waiting).unwrap_or_default();
    if let Err(error) = library.write(&path, text.as_bytes(), Overwrite::Yes) {
        tracing::warn!("{error}");
    }
    let files = std::fs::read_dir(folder(library)).into_iter().flatten().flatten();
    let mut by_age: Vec<_> =
        files.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path()))).collect();
    by_age.sort();
    by_age.iter().rev().skip(MAX_WAITING).for_each(|(_, path)| drop(std::fs::remove_file(path)));
}

pub(super) fn remove(approval: &Approval, library: &Library) {
    let _ = std::fs::remove_file(folder(library).join(approval.file_name()));
}

/// Those of this library's project.
pub(crate) fn all(library: &Library) -> Vec<Waiting> {
    let all = records::<Waiting>(&folder(library)).into_iter().map(|(_, waiting)| waiting);
    let mut here: Vec<_> = all.filter(|waiting| waiting.project.as_deref() == library.project()).collect();
    here.sort_by(|a, b| a.approval.id.cmp(&b.approval.id));
    here
}

/// The other projects in which something waits.
pub(super) fn elsewhere(library: &Library) -> std::collections::BTreeSet<PathBuf> {
    let projects = records::<Waiting>(&folder(library)).into_iter().map(|(_, waiting)| waiting.project);
    let others = projects.filter(|project| project.as_deref() != library.project());
    others.map(|project| project.unwrap_or_else(|| library.places().home.clone())).collect()
}
