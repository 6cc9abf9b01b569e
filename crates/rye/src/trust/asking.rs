//! Has a call ask its person, and wait for the first answer from any view.

use std::sync::Arc;

use lilux::{Answer, Call, Code, ConsolePort, Error, Library, Result, held::Held};

use super::{
    Settings,
    approvals::{Approval, Subject, declined},
    changes, waiting,
};
use crate::{
    dialog,
    question::{Question, Topic},
};

pub(super) fn nobody() -> Error {
    let message = "Nothing was approved: there is no terminal to ask at.";
    Error::new(Code::NeedsApproval, message, "Run this command in a terminal.")
}

pub(super) fn at_terminal(question: &Question, call: &Call) -> Result<Answer> {
    call.client().ask(&dialog::at_terminal(question, call.library()), &|| false).ok_or_else(nobody)
}

/// The answer from the client's dialog, if there is one. `approve` finds the question under `id`.
fn in_client(question: &Question, id: &str, is_open: impl Fn() -> bool, call: &Call) -> Result<Option<Answer>> {
    let library = call.library();
    let prompt = (!Settings::read(library)?.terminal_only)
        .then(|| dialog::in_client(question, &library.spell_command(&["approve", id]), library));
    Ok(call.consult(prompt.as_ref(), &|| !is_open()))
}

fn unanswered(question: &Question, id: &str, library: &Library) -> Error {
    let command = library.spell_command(&["approve", id]);
    let next =
        if matches!(question.topic, Topic::Changes { .. }) { ", and do not call again" } else { ", then call again" };
    let or = if ConsolePort::is_any_open(library.places()) { "answer in their open console, or to " } else { "" };
    let hint = format!("Only the person can approve this. Ask them to {or}run this in a terminal{next}: {command}");
    Error::new(Code::NeedsApproval, dialog::for_model(&question.topic, library), hint).with("command", command)
}

/// Passes if a person has approved, or does so now. Returns what they granted.
pub(super) fn require(wanted: &Approval, question: impl FnOnce() -> Question, call: &Call) -> Result<Arc<Approval>> {
    let library = call.library();
    if let Some(granted) = wanted.redeem(library)? {
        return Ok(granted);
    }
    let question = question();
    let settle = |answer| wanted.settle(answer, call).and_then(|granted| wanted.redeem(library).map(|_| granted));
    if call.client().is_terminal() {
        return settle(at_terminal(&question, call)?);
    }
    loop {
        let unstored = |error: &Error| {
            call.warn(format!("The question could not be stored, so `approve` may not find it. {error}"))
        };
        let id = waiting::add(wanted, &question, call).inspect_err(unstored).ok();
        let is_open = || id.as_ref().is_none_or(|id| waiting::is_open(wanted, id, library).unwrap_or(true));
        let answer = in_client(&question, &wanted.id, is_open, call)?;
        let _alone = waiting::lock(library).ok();
        match (id.as_ref().map(|id| waiting::answer_to(id, library)).transpose()?.flatten(), answer) {
            (Some(earlier), _) => earlier.outcome(declined(library))?,
            (None, Some(answer)) => {
                let outcome = settle(answer);
                id.iter().for_each(|id| waiting::keep_answer(id, answer, outcome.as_ref().err(), call));
                return outcome;
            }
            (None, None) => {
                let error = || unanswered(&question, &wanted.id, library);
                let with_terms =
                    || wanted.permissions.iter().fold(error(), |error, terms| error.with("permissions", terms));
                return wanted.redeem(library)?.ok_or_else(with_terms);
            }
        }
        // A yes that holds once is used up by one of the calls that wait for it. The others ask again.
        match wanted.redeem(library)? {
            Some(granted) => return Ok(granted),
            None if matches!(wanted.subject, Subject::Grant { .. }) => return Ok(wanted.clone().into()),
            None => {}
        }
    }
}

/// Passes once the changes are applied.
pub(super) fn about_changes(held: &Held, call: &Call) -> Result<()> {
    let (library, id) = (call.library(), held.id());
    let question = changes::question(held, library);
    if call.client().is_terminal() {
        return changes::settle(held, at_terminal(&question, call)?, call);
    }
    held.let_go();
    let answer = in_client(&question, held.asked(), || held.is_current().unwrap_or(true), call)?;
    let _alone = waiting::lock(library)?;
    match (waiting::answer_to(&id, library)?, answer) {
        (Some(earlier), _) => earlier.outcome(changes::discarded()),
        (None, Some(answer)) if held.take_back()? => {
            let outcome = changes::settle(held, answer, call);
            if !held.is_current()? {
                waiting::keep_answer(&id, answer, outcome.as_ref().err(), call);
            }
            outcome
        }
        _ if held.is_current()? => Err(unanswered(&question, held.asked(), library)),
        _ => {
            let message =
                "The held changes were discarded, or replaced by those of a later call, and were not applied.";
            Err(Error::new(Code::Denied, message, "Ask the person whether they still want them."))
        }
    }
}
