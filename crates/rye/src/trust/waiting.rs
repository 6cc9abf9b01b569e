//! The questions that are open, and the latest answers. Every view reads both, so each question is decided once.

use std::{fs::File, path::PathBuf};

use lilux::{Answer, Call, Code, Edit, Error, Library, Result, Table};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::approvals::{Approval, Subject};
use crate::question::{Question, Review, Topic};

/// By the key of the approval that each asks for.
const QUESTIONS: Table<Waiting> = Table::new("questions");
/// A model can ask without end, so only the newest are kept.
const MAX_WAITING: usize = 100;

/// One record, oldest first.
const ANSWERS: Table<Vec<Answered>> = Table::new("answers");
const MAX_ANSWERS: usize = 200;

/// What became of a question.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answered {
    id: String,
    /// What the person said.
    pub answer: Answer,
    /// Where they said it.
    pub who: String,
    /// Why a yes could not be carried out, and the next step.
    pub failure: Option<(String, String)>,
}

impl Answered {
    /// What the call that asked is to make of it. `refusal` is its error for a no.
    pub(super) fn outcome(self, refusal: Error) -> Result<()> {
        match (self.answer, self.failure) {
            (Answer::Deny, _) => Err(refusal),
            (_, Some((cause, hint))) => Err(Error::new(Code::Failed, cause, hint)),
            _ => Ok(()),
        }
    }
}

/// One asking of a question. The same question after a no is another.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Asking {
    pub(super) id: String,
    pub(super) time: Option<String>,
    pub(super) who: Option<String>,
}

/// An open question.
pub(crate) struct Stored {
    pub(super) project: Option<PathBuf>,
    pub(crate) approval: Approval,
    pub(super) question: Question,
    pub(super) asking: Asking,
}

#[derive(Serialize, Deserialize)]
struct Waiting {
    /// Version 1 of the state had none.
    asking: Option<Asking>,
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
    fn asking(&self) -> Asking {
        self.asking.clone().unwrap_or_else(|| Asking { id: self.approval.key()[..24].into(), time: None, who: None })
    }

    fn open(self) -> Option<Stored> {
        let (asking, Self { project, approval, question, prompt, .. }) = (self.asking(), self);
        let typed = |Worded { lines, review, offer, only_reads }| {
            let answers = match offer.as_str() {
                "any_version" => vec![Answer::Approve, Answer::AnyVersion],
                "levels" => vec![Answer::Approve, Answer::ReadOnly],
                "read_only_first" => vec![Answer::ReadOnly, Answer::Approve],
                _ => vec![Answer::Approve],
            };
            Question { topic: Topic::Worded(lines), review: vec![Review::Worded(review)], answers, only_reads }
        };
        Some(Stored { project, approval, question: question.or(prompt.map(typed))?, asking })
    }
}

/// Returns the question's id. One that is open already keeps its own, so that a page which shows it stays valid.
pub(super) fn add(approval: &Approval, question: &Question, call: &Call) -> Result<String> {
    let (library, key, mut approval) = (call.library(), approval.key(), approval.clone());
    // The item is read again when the person gets to the question, so its text is not kept.
    approval.files.clear();
    // The question is not redacted: no secret goes into one, and a project's `.env` could then erase lines of it.
    let (id, _alone) = (lilux::random_token()[..24].to_owned(), lock(library)?);
    let waiting = Waiting {
        asking: Some(Asking { id: id.clone(), time: Some(super::audit::now()), who: Some(call.client().name()) }),
        project: library.callers_project().map(Into::into),
        approval,
        question: Some(question.clone()),
        prompt: None,
    };
    let facts = |of: &Waiting| json!([of.project, of.approval, of.question]);
    if let Some(same) = QUESTIONS.get(&key, library.state())?.filter(|earlier| facts(earlier) == facts(&waiting)) {
        return Ok(same.asking().id);
    }
    let others = QUESTIONS.all(library.state())?.into_iter().rev().filter(|(other, _)| *other != key);
    let oldest = others.skip(MAX_WAITING - 1).map(|(key, _)| QUESTIONS.remove(&key));
    library.state().apply(oldest.chain([QUESTIONS.put(&key, &waiting)?])).map(|_| id)
}

/// Whoever decides a question, or looks at what became of one, holds this.
pub(super) fn lock(library: &Library) -> Result<File> {
    library.disk().lock("questions")
}

pub(super) fn is_open(approval: &Approval, id: &str, library: &Library) -> Result<bool> {
    Ok(QUESTIONS.get(&approval.key(), library.state())?.is_some_and(|waiting| waiting.asking().id == id))
}

pub(super) fn answer_to(id: &str, library: &Library) -> Result<Option<Answered>> {
    Ok(ANSWERS.get("", library.state())?.and_then(|all| all.iter().find(|answered| answered.id == id).cloned()))
}

/// The answer has had its effect by now, so a failure to keep it only leaves other views less to say.
pub(super) fn keep_answer(id: &str, answer: Answer, failure: Option<&Error>, call: &Call) {
    let failure = failure.filter(|_| answer != Answer::Deny).map(|error| (error.to_string(), error.hint().into()));
    let answered = Answered { id: id.into(), answer, who: call.client().name(), failure };
    let add = |all: Option<Vec<_>>| {
        let all = all.unwrap_or_default();
        Ok(all[all.len().saturating_sub(MAX_ANSWERS - 1)..].iter().cloned().chain([answered]).collect())
    };
    ANSWERS.update("", call.library().state(), add).err().into_iter().for_each(|error| call.warn(error));
}

/// The edit that takes the question about `approval` off the list.
pub(super) fn answered(approval: &Approval) -> Edit {
    QUESTIONS.remove(&approval.key())
}

/// Those of this library's project.
pub(crate) fn here(library: &Library) -> Result<Vec<Stored>> {
    let mut here = all(library)?;
    here.retain(|stored| stored.project.as_deref() == library.project());
    here.sort_by(|a, b| a.approval.id.cmp(&b.approval.id));
    Ok(here)
}

/// Those of every project, oldest first. One about an item that has gone is left out until that comes back.
pub(super) fn all(library: &Library) -> Result<Vec<Stored>> {
    let is_gone = |Stored { project, approval, .. }: &Stored| {
        let Subject::Run { kind, space } = &approval.subject else { return false };
        library
            .in_project(project.clone())
            .find(Some(kind), &approval.id, Some(*space))
            .is_err_and(|error| error.code() == Code::NotFound)
    };
    Ok(QUESTIONS
        .all(library.state())?
        .into_iter()
        .filter_map(|(_, waiting)| waiting.open())
        .filter(|open| !is_gone(open))
        .collect())
}
