//! What only a person may do. A program calls these from its own commands, with a
//! [`Client`](lilux::Client) that asks at the terminal. No tool reaches them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lilux::{Answer, Call, Chain, Code, Error, Item, Overwrite, Result};
use rye_format::signature::spell_key;

pub use super::approvals::Declined;
use super::{
    approvals::{self, APPROVALS, Approval, Subject},
    audit, grant, lockfile, questions, waiting,
};
use crate::{bundle::Installed, dialog, question::Question, signature::keys};

/// What an approval is about.
#[derive(Debug, Clone)]
pub enum Target {
    /// An item or an extension, by its id or name.
    Named(String),
    /// A folder in which tools may work.
    Folder(PathBuf),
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
}

/// An author's key that this machine trusts.
#[derive(Debug, Clone)]
pub struct TrustedKey {
    /// In base64.
    pub key: String,
    /// Deleting this withdraws the trust.
    pub file: PathBuf,
}

/// A question that is open, with what an answer to it would grant.
#[derive(Debug, Clone)]
pub struct Pending {
    /// What the person is asked.
    pub question: Question,
    approval: Approval,
}

impl Pending {
    /// What it is about.
    pub fn target(&self) -> Target {
        Target::of(&self.approval)
    }
}

/// The questions that calls in this project could put to nobody.
pub fn pending(call: &Call) -> Result<Vec<Pending>> {
    Ok(waiting::all(call.library())?.into_iter().map(|(approval, question)| Pending { question, approval }).collect())
}

/// Records a person's answer. An approval binds what the question showed, so it does not cover a later edit.
/// A refusal, or an answer that the question does not offer, is an error.
pub fn decide(pending: &Pending, answer: Answer, call: &Call) -> Result<Target> {
    let (library, mut approval, target) = (call.library(), pending.approval.clone(), pending.target());
    if answer != Answer::Deny && !pending.question.answers.contains(&answer) {
        return Err(Error::parameters(
            format!("The question does not offer the answer \"{answer}\"."),
            "Give one that it lists.",
        ));
    }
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
        return ask(
            &Pending { approval: Approval::folder(&folder, "."), question: questions::folder(&folder, None) },
            call,
        )
        .map(|decision| vec![decision]);
    }
    let item = id.map(|id| {
        library.find(None, id, None).or_else(|error| library.find(Some("tool"), id, None).map_err(|_| error))
    });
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
    for waiting in pending(call)?.into_iter().filter(|waiting| is_meant(&waiting.approval.id)) {
        let approval = &waiting.approval;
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
                note(ask(&waiting, call));
            }
        }
    }
    if let Some(extension) = id.and_then(|id| Installed::find(id, None, library).ok()) {
        if !has_asked {
            note(approve_extension(&extension, call));
        }
        return failure.map_or(Ok(done), Err);
    }
    // An item that waits to be signed or saved may not be able to run yet.
    let is_ready = |item: &Result<Item>| {
        item.as_ref().is_ok_and(|item| {
            call.examine(item).is_ok_and(|(chain, needs)| {
                !needs.is_default() && matches!(grant::covering(&chain, &needs, library), Ok(None))
            })
        })
    };
    if let Some(item) = item.filter(|item| !has_asked || is_ready(item)) {
        note(item.and_then(|item| approve_item(&item, call)));
    }
    if id.is_none() && done.is_empty() && failure.is_none() {
        done.push(Decision::NothingWaiting(waiting::elsewhere(library)?));
    }
    failure.map_or(Ok(done), Err)
}

fn approve_extension(extension: &Installed, call: &Call) -> Result<Decision> {
    let (approval, question) = grant::for_installed(extension, call)?;
    ask(&Pending { question, approval }, call)
}

fn approve_item(item: &Item, call: &Call) -> Result<Decision> {
    let (library, id) = (call.library(), item.id().as_str());
    let (chain, needs) = call.examine(item)?;
    if let Some(extension) = Installed::of_item(item, library).filter(|_| !needs.is_default()) {
        return approve_extension(&extension, call);
    }
    let wanted = Approval::run(&chain, &needs, library);
    // The server's sandbox can differ from this terminal's, and it is the server that must be answered.
    let is_same = |waiting: &Pending| waiting.approval.key() == wanted.key() && waiting.approval.chain == wanted.chain;
    match pending(call)?.into_iter().find(is_same) {
        Some(waiting) => ask(&waiting, call),
        None if needs.is_default() => Ok(Decision::NotNeeded(Target::Named(id.into()))),
        None => ask(&Pending { question: questions::run(&chain, &needs, &wanted, library), approval: wanted }, call),
    }
}

pub(super) fn nobody() -> Error {
    let message = "Nothing was approved: there is no terminal to ask at.";
    Error::new(Code::NeedsApproval, message, "Run this command in a terminal.")
}

fn ask(pending: &Pending, call: &Call) -> Result<Decision> {
    let answer = call.client().ask(&dialog::in_full(&pending.question, call.library())).ok_or_else(nobody)?;
    decide(pending, answer, call).map(Decision::Approved)
}

fn folder_named(id: &str, call: &Call) -> Option<PathBuf> {
    let path = match id {
        "." => call.library().project().unwrap_or(Path::new(".")),
        _ if Path::new(id).is_absolute() => Path::new(id),
        _ => return None,
    };
    Some(path.canonicalize().unwrap_or_else(|_| path.into()))
}

/// Withdraws the approvals of an item, or of a folder, that hold in the call's project.
pub fn revoke(id: &str, call: &Call) -> Result<Vec<Target>> {
    let library = call.library();
    library.disk().recover()?;
    let revoked = match folder_named(id, call) {
        Some(folder) => Approval::folder(&folder, id).stored(library)?.as_deref().cloned().into_iter().collect(),
        None => {
            let mut all = Approval::all(library)?;
            all.retain(|approval| approval.subject != Subject::EnterFolder);
            let is_exact = all.iter().any(|approval| approval.id == id);
            all.retain(|approval| approval.id == id || (!is_exact && approval.id.rsplit('/').next() == Some(id)));
            all
        }
    };
    if revoked.is_empty() {
        return Err(Error::new(Code::NotFound, format!("{id:?} has no approval here."), "Check the id and --project."));
    }
    library.state().apply(revoked.iter().map(|approval| APPROVALS.remove(&approval.key())))?;
    revoked.iter().for_each(|approval| audit::decision(approval, "revoked", call));
    Ok(revoked.iter().map(Target::of).collect())
}

/// This machine's public key, in base64. One is made if need be.
pub fn own_key(call: &Call) -> Result<String> {
    keys::own(call.library())
}

/// The same without making one. Fails if there is a key that cannot be used.
pub fn existing_key(call: &Call) -> Result<Option<String>> {
    Ok(keys::public_key(call.library())?.as_ref().map(spell_key))
}

/// The keys of other authors that this machine trusts.
pub fn trusted_keys(call: &Call) -> Vec<TrustedKey> {
    let all = keys::keys_in(&keys::trusted_folder(call.library()), ".pub", call.library());
    all.into_iter().map(|(file, key)| TrustedKey { key: spell_key(&key), file }).collect()
}

/// Trusts an author's key, `given` as text or as a file.
pub fn trust(given: &str, call: &Call) -> Result<TrustedKey> {
    let library = call.library();
    let in_file = || {
        keys::parse_public(&String::from_utf8_lossy(
            &library.disk().read(&Path::new(given).canonicalize().ok()?, 16 << 10).ok()?,
        ))
    };
    let key =
        keys::parse_public(given).or_else(in_file).filter(|key| ed25519_dalek::VerifyingKey::from_bytes(key).is_ok());
    let key = key.ok_or_else(|| {
        let hint = "Give the line that `rye-lilux trust` prints on the author's machine, or a file that holds it.";
        Error::new(Code::InvalidParameters, "That is neither an Ed25519 public key nor a file with one.", hint)
    })?;
    Ok(TrustedKey { key: spell_key(&key), file: super::trust_key(&key, call)? })
}
