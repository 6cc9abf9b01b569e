//! Questions that no person has been able to answer yet. `rye-lilux approve` goes through them.

use std::path::PathBuf;

use lilux::{Error, Library, Overwrite, Result};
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

pub(super) fn path(approval: &Approval, library: &Library) -> PathBuf {
    folder(library).join(approval.file_name())
}

pub(super) fn add(approval: &Approval, prompt: &Prompt, library: &Library) -> Result<()> {
    let mut approval = approval.clone();
    // An item is looked at afresh when the person gets to it.
    approval.files.clear();
    let path = path(&approval, library);
    let waiting = Waiting {
        version: FORMAT_VERSION,
        project: library.callers_project().map(Into::into),
        approval,
        prompt: prompt.clone(),
    };
    // Not redacted: no secret goes into a prompt, and a project's `.env` could then erase lines of it.
    let text = serde_json::to_vec(&waiting).map_err(|error| Error::io("write", &path, &error.into()))?;
    library.write(&path, &text, Overwrite::Yes)?;
    let files = std::fs::read_dir(folder(library)).into_iter().flatten().flatten();
    let mut by_age: Vec<_> =
        files.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path()))).collect();
    by_age.sort();
    by_age.iter().rev().skip(MAX_WAITING).try_for_each(|(_, path)| library.remove(path))
}

pub(super) fn remove(approval: &Approval, library: &Library) -> Result<()> {
    library.remove(&path(approval, library))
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
