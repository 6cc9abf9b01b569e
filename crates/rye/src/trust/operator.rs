//! What only a person may do. A program calls these from its own commands, with a
//! [`Client`](lilux::Client) that asks at the terminal. No tool reaches them.
//!
//! Each returns the lines to show.

use std::path::{Path, PathBuf};

use lilux::{Call, Code, Error, Item, Overwrite, Result};

use super::{
    approvals::{Approval, Subject},
    audit, grant, lockfile,
    prompt::{self, Prompt},
    waiting::{self, Waiting},
};
use crate::{bundle::Installed, signature::keys};

/// Asks about the item `id`, and about whatever waits under that id. Without an id, asks about
/// all that waits in the project. An absolute path, or `.`, names a folder.
pub fn approve(id: Option<&str>, call: &Call) -> Result<Vec<String>> {
    let library = call.library();
    if let Some(folder) = id.and_then(|id| folder_named(id, call)) {
        return ask(&Approval::folder(&folder, "."), &prompt::folder(&folder, None), call).map(|line| vec![line]);
    }
    let item = id.map(|id| {
        library.find(None, id, None).or_else(|error| library.find(Some("tool"), id, None).map_err(|_| error))
    });
    let full_id = item.iter().flatten().next().map(|item| item.id().as_str());
    let is_meant =
        |own: &str| id.is_none() || id == Some(own) || full_id == own.split('@').next() || full_id == Some(own);

    let (mut done, mut failure) = (Vec::new(), None);
    let mut note = |outcome: Result<String>| match outcome {
        Ok(line) => done.push(line),
        Err(error) => failure = failure.take().or(Some(error)),
    };
    let mut has_asked = false;
    for waiting in waiting::all(library).into_iter().filter(|waiting| is_meant(&waiting.approval.id)) {
        let approval = &waiting.approval;
        match &approval.subject {
            Subject::Run { .. } if id.is_some() => {}
            Subject::Run { kind, space } => {
                let item = library.find(Some(kind), &approval.id, Some(*space));
                let is_gone = item.as_ref().map_or(true, |item| call.examine(item).is_err());
                note(item.and_then(|item| approve_item(&item, call)));
                if is_gone {
                    waiting::remove(approval, library)?;
                }
            }
            _ => {
                has_asked = true;
                note(ask(approval, &waiting.prompt, call));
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
            call.examine(item)
                .is_ok_and(|(chain, needs)| !needs.is_default() && grant::covering(&chain, &needs, library).is_none())
        })
    };
    if let Some(item) = item.filter(|item| !has_asked || is_ready(item)) {
        note(item.and_then(|item| approve_item(&item, call)));
    }
    if id.is_none() && done.is_empty() && failure.is_none() {
        done.push("Nothing is waiting in this project.".into());
        done.extend(
            waiting::elsewhere(library)
                .iter()
                .map(|project| format!("Something is waiting under --project {project:?}.")),
        );
    }
    failure.map_or(Ok(done), Err)
}

fn approve_extension(extension: &Installed, call: &Call) -> Result<String> {
    let (whole, prompt) = grant::for_installed(extension, call)?;
    ask(&whole, &prompt, call)
}

fn approve_item(item: &Item, call: &Call) -> Result<String> {
    let (library, id) = (call.library(), item.id().as_str());
    let (chain, needs) = call.examine(item)?;
    if let Some(extension) = Installed::of_item(item, library).filter(|_| !needs.is_default()) {
        return approve_extension(&extension, call);
    }
    let mut wanted = Approval::run(&chain, &needs, library);
    // The server's sandbox can differ from this terminal's, and it is the server that must be answered.
    let is_same = |waiting: &Waiting| {
        waiting.approval.file_name() == wanted.file_name() && waiting.approval.chain == wanted.chain
    };
    let prompt = match waiting::all(library).into_iter().find(is_same) {
        Some(Waiting { approval, prompt, .. }) => {
            let files = std::mem::replace(&mut wanted, approval).files;
            wanted.files = files;
            prompt
        }
        None if needs.is_default() => {
            return Ok(format!("{id:?} asks for nothing beyond the confined default, so it needs no approval."));
        }
        None => prompt::run(&chain, &needs, &wanted, library),
    };
    let line = ask(&wanted, &prompt, call)?;
    let write = |(path, text): (PathBuf, Vec<u8>)| library.write(&path, &text, Overwrite::Yes);
    // Where `.ai/` is a link, the tool goes unpinned.
    if let Err(error) = lockfile::update(&chain, false, library).and_then(|update| update.map_or(Ok(()), write)) {
        call.warn(format!("It is approved, but its lockfile is not up to date. {error}"));
    }
    Ok(line)
}

pub(super) fn nobody() -> Error {
    let message = "Nothing was approved: there is no terminal to ask at.";
    Error::new(Code::NeedsApproval, message, "Run this command in a terminal.")
}

fn ask(approval: &Approval, prompt: &Prompt, call: &Call) -> Result<String> {
    let question = prompt.in_full();
    let answer = call.client().ask(&question).filter(|&answer| answer < question.answers.len()).ok_or_else(nobody)?;
    let declined = || {
        Error::new(
            Code::Denied,
            format!("Not approved: {}.", spell(approval)),
            "Run this again if you change your mind.",
        )
    };
    approval.settle(question.answers[answer], call).map_err(|error| if answer == 0 { declined() } else { error })?;
    Ok(format!("Approved {}.", spell(approval)))
}

fn spell(approval: &Approval) -> String {
    match (&approval.subject, &approval.project) {
        (Subject::EnterFolder, Some(folder)) => format!("the folder {folder:?}"),
        _ => format!("{:?}", approval.id),
    }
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
pub fn revoke(id: &str, call: &Call) -> Result<Vec<String>> {
    let library = call.library();
    let revoked = match folder_named(id, call) {
        Some(folder) => Approval::folder(&folder, id).stored(library).into_iter().collect(),
        None => {
            let mut all = Approval::all(library);
            all.retain(|approval| approval.subject != Subject::EnterFolder);
            let is_exact = all.iter().any(|approval| approval.id == id);
            all.retain(|approval| approval.id == id || (!is_exact && approval.id.rsplit('/').next() == Some(id)));
            all
        }
    };
    if revoked.is_empty() {
        return Err(Error::new(Code::NotFound, format!("{id:?} has no approval here."), "Check the id and --project."));
    }
    let remove = |approval: &Approval| {
        library.remove(&approval.path(library))?;
        audit::decision(approval, "revoked", call);
        Ok(format!("Revoked {}.", spell(approval)))
    };
    revoked.iter().map(remove).collect()
}

/// Trusts an author's key, given as text or as a file. Without one, shows this machine's key and
/// those that it trusts.
pub fn trust(key: Option<&str>, call: &Call) -> Result<Vec<String>> {
    let (library, folder) = (call.library(), keys::trusted_folder(call.library()));
    let Some(given) = key else {
        let mut lines = vec!["Your public key, for others to pass to `rye-lilux trust`:".into(), keys::own(library)?];
        let trusted = keys::keys_in(&folder, ".pub", library);
        lines.extend(trusted.iter().map(|(path, key)| format!("Trusted: {} in {}", keys::spell(key), path.display())));
        return Ok(lines);
    };
    let in_file = || {
        keys::parse_public(&String::from_utf8_lossy(
            &library.read(&Path::new(given).canonicalize().ok()?, 16 << 10).ok()?,
        ))
    };
    let key =
        keys::parse_public(given).or_else(in_file).filter(|key| ed25519_dalek::VerifyingKey::from_bytes(key).is_ok());
    let key = key.ok_or_else(|| {
        let hint = "Give the line that `rye-lilux trust` prints on the author's machine, or a file that holds it.";
        Error::new(Code::InvalidParameters, "That is neither an Ed25519 public key nor a file with one.", hint)
    })?;
    let path = super::trust_key(&key, call)?;
    Ok(vec![format!("Trusted {}. To withdraw that, delete {}.", keys::spell(&key), path.display())])
}
