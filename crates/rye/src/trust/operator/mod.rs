//! What only a person may do. A program calls these from its own commands, with a
//! [`Client`](lilux::Client) that asks at the terminal, or with one that leaves each question to wait. No tool reaches them.

mod allow;
mod authors;
mod questions;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lilux::{Call, Canonical, Code, Error, Item, Result, Space};

pub use self::{
    allow::{allow, revoke, revoke_grant},
    authors::{TrustedKey, existing_key, own_key, trust, trusted_keys},
    questions::{Open, Pending, TooLate, answer_to, decide, open_questions, pending},
};
pub use super::{approvals::Declined, waiting::Answered};
use super::{
    approvals::{Approval, Subject},
    asking, audit, extension_approval, waiting,
};
use crate::bundle::Installed;

/// What an approval is about.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    /// An item or an extension, by its id or name.
    Named(String),
    /// A folder in which tools may work.
    Folder(PathBuf),
    /// The held changes of a call of this item.
    Changes(String),
}

impl Target {
    fn of(approval: &Approval) -> Self {
        match (&approval.subject, &approval.project) {
            (Subject::EnterFolder, Some(folder)) => Self::Folder(folder.clone()),
            _ => Self::Named(approval.id.clone()),
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Named(id) => write!(formatter, "{id:?}"),
            Self::Folder(folder) => write!(formatter, "the folder {folder:?}"),
            Self::Changes(id) => write!(formatter, "the changes of {id:?}"),
        }
    }
}

/// One outcome of [`approve`].
#[derive(Debug, Clone)]
pub enum Decision {
    /// The person agreed.
    Approved(Target),
    /// The caller has no terminal, so the question waits under this [id](Open::question_id).
    Waiting(String),
    /// The item stays within the confined default.
    NotNeeded(Target),
    /// No question is open in this project. Some are, in these.
    NothingWaiting(BTreeSet<PathBuf>),
    /// A question ended in this, while others were answered.
    Failed(Error),
}

/// Asks about the item `id`, and about whatever waits under that id. Without an id, asks about
/// all that waits in the project. An absolute path, or `.`, names a folder.
pub fn approve(id: Option<&str>, call: &Call) -> Result<Vec<Decision>> {
    let library = call.library();
    library.disk().recover()?;
    if let Some(folder) = id.and_then(|id| folder_named(id, call)) {
        return ask(&Pending::of(Approval::folder(&folder, "."), super::questions::folder(&folder, None), call), call)
            .map(|decision| vec![decision]);
    }
    let item = id.map(|id| item_named(id, call));
    let full_id = item.iter().flatten().next().map(|item| item.id().as_str());
    let is_meant = |approved: &str| {
        id.is_none() || id == Some(approved) || full_id == approved.split('@').next() || full_id == Some(approved)
    };

    let (mut done, mut failure) = (Vec::new(), None);
    let mut note = |outcome: Result<Decision>| match outcome {
        Ok(decision) => done.push(decision),
        Err(error) => failure = failure.take().or(Some(error)),
    };
    let mut has_asked = false;
    for held in questions::held_here(call)? {
        if is_meant(held.asked()) || held.writers().iter().any(|writer| is_meant(&writer.id)) {
            has_asked = true;
            note(ask(&Pending::of_changes(held, call), call));
        }
    }
    for stored in waiting::here(library)?.into_iter().filter(|stored| is_meant(&stored.approval.id)) {
        let approval = &stored.approval;
        match &approval.subject {
            Subject::Run { .. } if id.is_some() => {}
            Subject::Run { kind, space } => {
                let item = library.find(Some(kind), &approval.id, Some(*space));
                let is_gone = item.as_ref().map_or(true, |item| call.examine(item).is_err());
                note(item.and_then(|item| approve_item(&item, call)));
                if is_gone {
                    library.state().apply([waiting::answered(approval)])?;
                }
            }
            _ => {
                has_asked = true;
                note(ask(&Pending::of_stored(stored), call));
            }
        }
    }
    if let Some(extension) = id.and_then(|id| Installed::find(id, None, library).ok()) {
        if !has_asked {
            note(approve_extension(&extension, call));
        }
        return with_failure(done, failure);
    }
    // An item that waits to be signed or saved may not be able to run yet.
    let is_ready = |item: &Result<Item>| {
        item.as_ref().is_ok_and(|item| {
            call.examine(item).is_ok_and(|(chain, needs)| {
                !needs.is_default() && matches!(super::approval_of(&chain, &needs, library), Ok(None))
            })
        })
    };
    if let Some(item) = item.filter(|item| !has_asked || is_ready(item)) {
        note(item.and_then(|item| approve_item(&item, call)));
    }
    if id.is_none() && done.is_empty() && failure.is_none() {
        let projects = open_questions(call)?.into_iter().map(|open| open.project);
        let others = projects.filter(|project| project.as_deref() != library.project());
        done.push(Decision::NothingWaiting(
            others.map(|project| project.unwrap_or_else(|| library.places().home.clone())).collect(),
        ));
    }
    with_failure(done, failure)
}

fn with_failure(done: Vec<Decision>, failure: Option<Error>) -> Result<Vec<Decision>> {
    match failure {
        Some(failure) if done.is_empty() => Err(failure),
        failure => Ok(done.into_iter().chain(failure.map(Decision::Failed)).collect()),
    }
}

fn approve_extension(extension: &Installed, call: &Call) -> Result<Decision> {
    let (approval, question) = extension_approval::for_installed(extension, call)?;
    let is_same =
        |stored: &waiting::Stored| (stored.approval.key(), &stored.approval.items) == (approval.key(), &approval.items);
    let stored = waiting::here(call.library())?.into_iter().find(is_same);
    ask(&stored.map_or_else(|| Pending::of(approval.clone(), question, call), Pending::of_stored), call)
}

fn approve_item(item: &Item, call: &Call) -> Result<Decision> {
    let (library, id) = (call.library(), item.id().as_str());
    let (chain, needs) = call.examine(item)?;
    if let Some(extension) = Installed::of_item(item, library).filter(|_| !needs.is_default()) {
        return approve_extension(&extension, call);
    }
    let wanted = Approval::run(&chain, &needs, library);
    // The server's sandbox can differ from this terminal's, and it is the server that must be answered.
    let is_same =
        |stored: &waiting::Stored| stored.approval.key() == wanted.key() && stored.approval.chain == wanted.chain;
    match waiting::here(library)?.into_iter().find(is_same) {
        Some(stored) => ask(&Pending::of_stored(stored), call),
        None if needs.is_default() => Ok(Decision::NotNeeded(Target::Named(id.into()))),
        None => ask(&Pending::of(wanted.clone(), super::questions::run(&chain, &needs, &wanted, library), call), call),
    }
}

fn ask(pending: &Pending, call: &Call) -> Result<Decision> {
    match call.client().is_terminal() {
        true => decide(pending, asking::at_terminal(&pending.question, call)?, call).map(Decision::Approved),
        false => pending.store(call).map(Decision::Waiting),
    }
}

/// Turns the item `id`, or each item of the extension of that name, off or on for every client. Returns their full ids.
pub fn set_enabled(id: &str, is_enabled: bool, call: &Call) -> Result<Vec<String>> {
    let library = call.library();
    let (ids, kind, space) = match (Installed::named(id, None, library)?, item_named(id, call)) {
        (Some(extension), _) => {
            let ids = extension.items().map(|item| item.split_once(':').map_or(item, |(_, id)| id).to_owned());
            (ids.collect(), "extension", Some(extension.space()))
        }
        // Its item may have gone since.
        _ if is_enabled && library.disabled()?.contains(&id.to_lowercase()) => (vec![id.into()], "tool", None),
        (_, Ok(item)) if item.space() == Space::Bundled && !is_enabled => {
            let hint = "To keep a bundled item from running, list it in `tools.deny` in config.yaml.";
            return Err(Error::new(Code::Protected, format!("`{}` is bundled.", item.id()), hint));
        }
        (_, item) => item.map(|item| (vec![item.id().to_string()], item.kind(), Some(item.space())))?,
    };
    library.set_disabled(&ids, !is_enabled)?;
    let (action, named) =
        (if is_enabled { "enable" } else { "disable" }, if kind == "extension" { id } else { &ids[0] });
    audit::append(audit::Event::done(action, kind, named, space, None), call);
    Ok(ids)
}

/// Where items of several kinds have this id, the tool is meant.
pub(crate) fn item_named(id: &str, call: &Call) -> Result<Item> {
    let library = call.library();
    library.find(None, id, None).or_else(|error| library.find(Some("tool"), id, None).map_err(|_| error))
}

fn folder_named(id: &str, call: &Call) -> Option<PathBuf> {
    let path = match id {
        "." => call.library().project().unwrap_or(Path::new(".")),
        _ if Path::new(id).is_absolute() => Path::new(id),
        _ => return None,
    };
    Some(path.canonical().unwrap_or_else(|_| path.into()))
}
