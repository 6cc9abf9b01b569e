//! The questions that wait for a person, and their answers.

use std::{path::PathBuf, sync::Arc};

use lilux::{Answer, Call, Chain, Code, Error, Overwrite, Result, held::Held};
use serde::Serialize;

use super::Target;
use crate::{
    dialog,
    question::{Question, Topic},
    trust::{
        approvals::{self, Approval, Declined, Subject},
        changes, lockfile,
        waiting::{self, Answered, Stored},
    },
};

/// A question that is open, with what an answer to it would do.
#[derive(Clone)]
pub struct Pending {
    /// What the person is asked.
    pub question: Question,
    /// `None` for one that was made for a single view, and is not stored.
    id: Option<String>,
    /// The project in which it was asked.
    project: Option<PathBuf>,
    stake: Stake,
}

#[derive(Clone)]
enum Stake {
    Approval(Box<Approval>),
    Changes(Arc<Held>),
}

impl Pending {
    pub(super) fn of(approval: Approval, question: Question, call: &Call) -> Self {
        Self {
            question,
            id: None,
            project: call.library().project().map(Into::into),
            stake: Stake::Approval(approval.into()),
        }
    }

    pub(super) fn of_stored(Stored { project, approval, question, asking }: Stored) -> Self {
        Self { question, id: Some(asking.id), project, stake: Stake::Approval(approval.into()) }
    }

    pub(super) fn of_changes(held: Held, call: &Call) -> Self {
        let (question, project) = (changes::question(&held, call.library()), call.library().project().map(Into::into));
        Self { question, id: Some(held.id()), project, stake: Stake::Changes(held.into()) }
    }

    /// What it is about.
    pub fn target(&self) -> Target {
        match &self.stake {
            Stake::Approval(approval) => Target::of(approval),
            Stake::Changes(held) => Target::Changes(held.asked().into()),
        }
    }

    /// Whether its item has been edited since it was asked. A yes then covers only the version that it shows.
    pub fn is_outdated(&self, call: &Call) -> bool {
        let Stake::Approval(approval) = &self.stake else { return false };
        matches!(approval.subject, Subject::Run { .. })
            && unchanged_chain(approval, &call.in_project(self.project.as_deref())).is_none()
    }

    /// Puts it among those that wait, for any view to answer. Returns its id.
    pub(super) fn store(&self, call: &Call) -> Result<String> {
        match (&self.id, &self.stake) {
            (None, Stake::Approval(approval)) => waiting::add(approval, &self.question, call),
            (id, _) => Ok(id.clone().unwrap_or_default()),
        }
    }

    fn is_open(&self, id: &str, call: &Call) -> Result<bool> {
        match &self.stake {
            Stake::Approval(approval) => waiting::is_open(approval, id, call.library()),
            Stake::Changes(held) => held.is_current(),
        }
    }
}

/// The [`source`](std::error::Error::source) of the error for an answer to a question that is no longer open.
#[derive(Debug)]
pub struct TooLate;

impl std::fmt::Display for TooLate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("The question is no longer open.")
    }
}

impl std::error::Error for TooLate {}

/// An open question, in brief.
#[derive(Debug, Serialize)]
pub struct Open {
    /// It stays the same for as long as the question shows the same.
    pub question_id: String,
    /// What `approve` calls it.
    pub id: String,
    /// `approval` or `held_changes`.
    pub kind: &'static str,
    /// Its first line.
    pub question: String,
    /// The project in which it was asked.
    pub project: Option<PathBuf>,
    /// When, as in RFC 3339, if that is known.
    pub time: Option<String>,
    /// The client that asked, if that is known.
    pub who: Option<String>,
    /// The command that puts it at a terminal.
    pub command: String,
}

/// The held changes that wait in the call's project. Any other view can open them too.
pub(super) fn held_here(call: &Call) -> Result<Vec<Held>> {
    if Held::projects(call.library().disk())?.is_empty() {
        return Ok(Vec::new());
    }
    let _alone = waiting::lock(call.library())?;
    Held::waiting(call.library().disk()).inspect(|all| all.iter().for_each(Held::let_go))
}

fn held_anywhere(call: &Call) -> Result<Vec<(Held, Call)>> {
    let mut all = Vec::new();
    for project in std::collections::BTreeSet::from_iter(Held::projects(call.library().disk())?) {
        let there = call.in_project(Some(&project));
        all.extend(held_here(&there)?.into_iter().map(|held| (held, there.clone())));
    }
    Ok(all)
}

/// The questions that are open in any project, newest first.
pub fn open_questions(call: &Call) -> Result<Vec<Open>> {
    let brief = |question_id, id: &str, kind, topic: &Topic, (time, who), there: &Call| Open {
        question_id,
        id: id.into(),
        kind,
        question: dialog::lines(topic, there.library()).swap_remove(0),
        project: there.library().project().map(Into::into),
        time,
        who,
        command: there.library().spell_command(&["approve", id]),
    };
    let mut all = Vec::new();
    for (held, there) in held_anywhere(call)? {
        let (topic, time) = (changes::topic(&held, there.library()), humantime::format_rfc3339_millis(held.made()));
        all.push(brief(held.id(), held.asked(), "held_changes", &topic, (Some(time.to_string()), None), &there));
    }
    for Stored { project, approval, question, asking } in waiting::all(call.library())? {
        let there = call.in_project(project.as_deref());
        all.push(brief(asking.id, &approval.id, "approval", &question.topic, (asking.time, asking.who), &there));
    }
    all.sort_by(|a, b| b.time.cmp(&a.time));
    Ok(all)
}

/// The whole of the question with this [id](Open::question_id), if it is open.
pub fn pending(question_id: &str, call: &Call) -> Result<Option<Pending>> {
    if let Some(stored) = waiting::all(call.library())?.into_iter().find(|stored| stored.asking.id == question_id) {
        return Ok(Some(Pending::of_stored(stored)));
    }
    let held = held_anywhere(call)?.into_iter().find(|(held, _)| held.id() == question_id);
    Ok(held.map(|(held, there)| Pending::of_changes(held, &there)))
}

/// What became of the question with this id, if it was answered lately.
pub fn answer_to(question_id: &str, call: &Call) -> Result<Option<Answered>> {
    let _alone = waiting::lock(call.library())?;
    waiting::answer_to(question_id, call.library())
}

/// Records a person's answer, which releases the calls that wait for it. An approval binds what the question showed,
/// so it does not cover a later edit. A refusal is an error, and so is any answer but the first.
pub fn decide(pending: &Pending, answer: Answer, call: &Call) -> Result<Target> {
    let (call, target) = (&call.in_project(pending.project.as_deref()), pending.target());
    if answer != Answer::Deny && !pending.question.answers.contains(&answer) {
        return Err(Error::parameters(
            format!("The question does not offer the answer \"{answer}\"."),
            "Give one that it lists.",
        ));
    }
    let Some(id) = &pending.id else { return carry_out(pending, answer, call).map(|()| target) };
    let _alone = waiting::lock(call.library())?;
    let is_ours =
        if let Stake::Changes(held) = &pending.stake { held.take_back()? } else { pending.is_open(id, call)? };
    if !is_ours {
        let message = match waiting::answer_to(id, call.library())? {
            Some(Answered { answer, who, .. }) => {
                format!("The question about {target} has been answered already, in {who:?}: {answer}.")
            }
            None => format!("The question about {target} has changed or is closed, so this answer counts for nothing."),
        };
        let hint = format!("To see what waits now: {}", call.library().spell_command(&["status"]));
        return Err(Error::new(Code::Modified, message, hint).caused_by(TooLate));
    }
    let outcome = carry_out(pending, answer, call);
    if !pending.is_open(id, call)? {
        waiting::keep_answer(id, answer, outcome.as_ref().err(), call);
    }
    outcome.map(|()| target)
}

fn carry_out(pending: &Pending, answer: Answer, call: &Call) -> Result<()> {
    let (library, target) = (call.library(), pending.target());
    let reworded = |message: String, hint: &'static str| {
        move |error: Error| {
            if error.cause::<Declined>().is_some() { error.saying(message).hinting(hint) } else { error }
        }
    };
    let mut approval = match &pending.stake {
        Stake::Approval(approval) => Approval::clone(approval),
        Stake::Changes(held) => {
            let discarded =
                reworded(format!("Discarded {target}."), "To have them after all, the tool must run again.");
            return changes::settle(held, answer, call).map_err(discarded);
        }
    };
    let chain = unchanged_chain(&approval, call);
    // The text is kept with the approval, so that the next question can show what has changed since.
    chain.iter().for_each(|chain| approval.files = approvals::files(chain, library));
    approval
        .settle(answer, call)
        .map_err(reworded(format!("Not approved: {target}."), "Run this again if you change your mind."))?;
    let write = |(path, text): (PathBuf, Vec<u8>)| library.disk().write(&path, &text, Overwrite::Yes);
    let pin = |chain: &Chain| lockfile::update(chain, false, library).and_then(|update| update.map_or(Ok(()), write));
    // Where `.ai/` is a link, the tool goes unpinned.
    if let Some(Err(error)) = chain.as_ref().map(pin) {
        call.warn(format!("It is approved, but its lockfile is not up to date. {error}"));
    }
    Ok(())
}

/// The chain that `approval` would let run, if it is still as it was when the question was made.
fn unchanged_chain(approval: &Approval, call: &Call) -> Option<Chain> {
    let Subject::Run { kind, space } = &approval.subject else { return None };
    let (chain, _) = call.examine(&call.library().find(Some(kind), &approval.id, Some(*space)).ok()?).ok()?;
    (approvals::pins(&chain, call.library()) == approval.chain).then_some(chain)
}
