//! What only a person may do. A program calls these from its own commands, with a
//! [`Client`](lilux::Client) that asks at the terminal. No tool reaches them.

mod allow;
mod authors;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use lilux::{Answer, Call, Chain, Code, Error, Item, Overwrite, Result, held::Held};

pub use self::{
    allow::{allow, revoke, revoke_grant},
    authors::{TrustedKey, existing_key, own_key, trust, trusted_keys},
};
pub use super::approvals::Declined;
use super::{
    approvals::{self, Approval, Subject},
    changes, extension_approval, lockfile, questions, waiting,
};
use crate::{bundle::Installed, dialog, question::Question};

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
    /// The item stays within the confined default.
    NotNeeded(Target),
    /// No question is open in this project. Some are, in these.
    NothingWaiting(BTreeSet<PathBuf>),
    /// A question ended in this, while others were answered.
    Failed(Error),
}

/// A question that is open, with what an answer to it would do.
#[derive(Clone)]
pub struct Pending {
    /// What the person is asked.
    pub question: Question,
    stake: Stake,
}

#[derive(Clone)]
enum Stake {
    Approval(Box<Approval>),
    Changes(Arc<Held>),
}

impl Pending {
    fn of(approval: Approval, question: Question) -> Self {
        Self { question, stake: Stake::Approval(approval.into()) }
    }

    fn of_changes(held: Held, call: &Call) -> Self {
        Self { question: changes::question(&held, call.library()), stake: Stake::Changes(held.into()) }
    }

    /// What it is about.
    pub fn target(&self) -> Target {
        match &self.stake {
            Stake::Approval(approval) => Target::of(approval),
            Stake::Changes(held) => Target::Changes(held.asked().into()),
        }
    }
}

/// The questions that calls in this project could put to nobody.
pub fn pending(call: &Call) -> Result<Vec<Pending>> {
    let approvals =
        waiting::all(call.library())?.into_iter().map(|(approval, question)| Pending::of(approval, question));
    Ok(Held::waiting(call.library().disk())?
        .into_iter()
        .map(|held| Pending::of_changes(held, call))
        .chain(approvals)
        .collect())
}

/// Records a person's answer. An approval binds what the question showed, so it does not cover a later edit.
/// A refusal, or an answer that the question does not offer, is an error.
pub fn decide(pending: &Pending, answer: Answer, call: &Call) -> Result<Target> {
    let (library, target) = (call.library(), pending.target());
    if answer != Answer::Deny && !pending.question.answers.contains(&answer) {
        return Err(Error::parameters(
            format!("The question does not offer the answer \"{answer}\"."),
            "Give one that it lists.",
        ));
    }
    let mut approval = match &pending.stake {
        Stake::Approval(approval) => Approval::clone(approval),
        Stake::Changes(held) if answer == Answer::Deny => {
            let discarded = |error: Error| match error.cause::<Declined>() {
                Some(_) => error
                    .saying(format!("Discarded {target}."))
                    .hinting("To have them after all, the tool must run again."),
                None => error,
            };
            return changes::settle(held, answer, call).map_err(discarded).map(|()| pending.target());
        }
        Stake::Changes(held) => return changes::settle(held, answer, call).map(|()| target),
    };
    let chain = unchanged_chain(&approval, call);
    // The text is kept with the approval, so that the next question can show what has changed since.
    chain.iter().for_each(|chain| approval.files = approvals::files(chain, library));
    let declined =
        Error::new(Code::Denied, format!("Not approved: {target}."), "Run this again if you change your mind.");
    approval.settle(answer, call).map_err(|error| if answer == Answer::Deny { declined } else { error })?;
    let write = |(path, text): (PathBuf, Vec<u8>)| library.disk().write(&path, &text, Overwrite::Yes);
    let pin = |chain: &Chain| lockfile::update(chain, false, library).and_then(|update| update.map_or(Ok(()), write));
    // Where `.ai/` is a link, the tool goes unpinned.
    if let Some(Err(error)) = chain.as_ref().map(pin) {
        call.warn(format!("It is approved, but its lockfile is not up to date. {error}"));
    }
    Ok(target)
}

/// The chain that `approval` would let run, if it is still as it was when the question was made.
fn unchanged_chain(approval: &Approval, call: &Call) -> Option<Chain> {
    let Subject::Run { kind, space } = &approval.subject else { return None };
    let (chain, _) = call.examine(&call.library().find(Some(kind), &approval.id, Some(*space)).ok()?).ok()?;
    (approvals::pins(&chain, call.library()) == approval.chain).then_some(chain)
}

/// Asks about the item `id`, and about whatever waits under that id. Without an id, asks about
/// all that waits in the project. An absolute path, or `.`, names a folder.
pub fn approve(id: Option<&str>, call: &Call) -> Result<Vec<Decision>> {
    let library = call.library();
    library.disk().recover()?;
    if let Some(folder) = id.and_then(|id| folder_named(id, call)) {
        return ask(&Pending::of(Approval::folder(&folder, "."), questions::folder(&folder, None)), call)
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
    for held in Held::waiting(library.disk())? {
        if is_meant(held.asked()) || held.writers().iter().any(|writer| is_meant(&writer.id)) {
            has_asked = true;
            note(ask(&Pending::of_changes(held, call), call));
        }
    }
    for (approval, question) in waiting::all(library)?.into_iter().filter(|(approval, _)| is_meant(&approval.id)) {
        match &approval.subject {
            Subject::Run { .. } if id.is_some() => {}
            Subject::Run { kind, space } => {
                let item = library.find(Some(kind), &approval.id, Some(*space));
                let is_gone = item.as_ref().map_or(true, |item| call.examine(item).is_err());
                note(item.and_then(|item| approve_item(&item, call)));
                if is_gone {
                    library.state().apply([waiting::answered(&approval)])?;
                }
            }
            _ => {
                has_asked = true;
                note(ask(&Pending::of(approval, question), call));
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
                let is_approved =
                    Approval::run(&chain, &needs, library).granted(library).is_ok_and(|granted| granted.is_some());
                !needs.is_default()
                    && !is_approved
                    && matches!(extension_approval::covering(&chain, &needs, library), Ok(None))
            })
        })
    };
    if let Some(item) = item.filter(|item| !has_asked || is_ready(item)) {
        note(item.and_then(|item| approve_item(&item, call)));
    }
    if id.is_none() && done.is_empty() && failure.is_none() {
        let with_changes =
            Held::projects(library.disk())?.into_iter().filter(|other| Some(&**other) != library.project());
        done.push(Decision::NothingWaiting(waiting::elsewhere(library)?.into_iter().chain(with_changes).collect()));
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
    ask(&Pending::of(approval, question), call)
}

fn approve_item(item: &Item, call: &Call) -> Result<Decision> {
    let (library, id) = (call.library(), item.id().as_str());
    let (chain, needs) = call.examine(item)?;
    if let Some(extension) = Installed::of_item(item, library).filter(|_| !needs.is_default()) {
        return approve_extension(&extension, call);
    }
    let wanted = Approval::run(&chain, &needs, library);
    // The server's sandbox can differ from this terminal's, and it is the server that must be answered.
    let is_same = |(waiting, _): &(Approval, _)| waiting.key() == wanted.key() && waiting.chain == wanted.chain;
    match waiting::all(library)?.into_iter().find(is_same) {
        Some((approval, question)) => ask(&Pending::of(approval, question), call),
        None if needs.is_default() => Ok(Decision::NotNeeded(Target::Named(id.into()))),
        None => ask(&Pending::of(wanted.clone(), questions::run(&chain, &needs, &wanted, library)), call),
    }
}

pub(super) fn nobody() -> Error {
    let message = "Nothing was approved: there is no terminal to ask at.";
    Error::new(Code::NeedsApproval, message, "Run this command in a terminal.")
}

fn ask(pending: &Pending, call: &Call) -> Result<Decision> {
    let answer = call.client().ask(&dialog::at_terminal(&pending.question, call.library())).ok_or_else(nobody)?;
    decide(pending, answer, call).map(Decision::Approved)
}

/// Where items of several kinds have this id, the tool is meant.
fn item_named(id: &str, call: &Call) -> Result<Item> {
    let library = call.library();
    library.find(None, id, None).or_else(|error| library.find(Some("tool"), id, None).map_err(|_| error))
}

fn folder_named(id: &str, call: &Call) -> Option<PathBuf> {
    let path = match id {
        "." => call.library().project().unwrap_or(Path::new(".")),
        _ if Path::new(id).is_absolute() => Path::new(id),
        _ => return None,
    };
    Some(path.canonicalize().unwrap_or_else(|_| path.into()))
}
