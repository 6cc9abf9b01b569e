//! One question for several new extensions.

use std::collections::BTreeMap;

use lilux::{Ability, Answer, Call, Caveat, Chain, Digest, Draft, Effects, Needs, Result, Space};
use serde_json::json;

use super::{approvals::Approval, questions, require, review};
use crate::{
    bundle::{Bundle, Survey},
    question::{Question, Row, Terms, Topic},
};

/// One extension of a batch.
pub enum Proposal<'a> {
    /// All of it, with the secrets that come with it.
    Whole(&'a Bundle, BTreeMap<String, String>),
    /// A server that has not been started. Its tools will need what this draft's do, which may then be tried.
    Server(Draft),
}

/// A person's yes to a batch. [`install`](crate::extension::install) asks again for whatever goes beyond it.
#[derive(Debug, Clone)]
pub struct Consent {
    space: Space,
    pub(super) read_only: bool,
    pub(super) time: String,
    /// Whether the question said which of them replace an earlier version.
    pub(super) covers_updates: bool,
    /// By name: what it needs, and its bundle's digest if it was whole.
    covered: BTreeMap<String, (Needs, Option<String>)>,
}

impl Consent {
    pub(crate) fn with_updates(self) -> Self {
        Self { covers_updates: true, ..self }
    }

    pub(super) fn covers(
        &self,
        (name, space, digest): (&str, Space, &str),
        items: &[&(Chain, Needs)],
        needs: &Needs,
    ) -> bool {
        let Some((agreed, whole)) = self.covered.get(name).filter(|_| space == self.space) else { return false };
        // Starting a server has pinned its packages to their versions.
        let is_agreed = |ability: &Ability| {
            agreed.abilities.iter().any(|other| match (ability, other) {
                (Ability::Install(own), Ability::Install(other)) => {
                    own.addresses().eq(other.addresses()) && own.logins == other.logins
                }
                _ => ability == other,
            })
        };
        let mut both = agreed.permissions.clone();
        both.add(&needs.permissions);
        let is_server = || items.iter().all(|(chain, needs)| chain.is_server() || needs.is_default());
        whole.as_ref().map_or_else(is_server, |whole| whole == digest)
            && both == agreed.permissions
            && needs.abilities.iter().all(is_agreed)
            && needs.bindings.iter().all(|binding| agreed.bindings.contains(binding))
    }
}

/// Fails if it could not be installed, so that one such does not stop a batch.
pub fn check(proposal: &Proposal<'_>, space: Space, call: &Call) -> Result<()> {
    survey(draft_of(proposal, space, call), true, call).map(drop)
}

fn draft_of(proposal: &Proposal<'_>, space: Space, call: &Call) -> Draft {
    match proposal {
        Proposal::Whole(bundle, secrets) => {
            let mut draft = bundle.draft(space, call.library());
            draft.secrets.clone_from(secrets);
            draft
        }
        Proposal::Server(draft) => draft.clone(),
    }
}

fn survey(mut draft: Draft, is_installing: bool, call: &Call) -> Result<Survey> {
    draft.is_installing = is_installing;
    let survey = Survey::of(&draft.folder.clone(), draft.space, &call.preview(draft)?)?;
    survey.failures().first().map(|(_, error)| error.clone()).map_or(Ok(survey), Err)
}

/// Asks once whether the servers among `proposals` may be started and, if it `installs`, whether all may go into
/// `space`. Each comes with the notes for the person.
pub fn ask(proposals: &[(Proposal<'_>, Vec<String>)], space: Space, installs: bool, call: &Call) -> Result<Consent> {
    let (library, mut rows, mut covered, mut facts) = (call.library(), Vec::new(), BTreeMap::new(), Vec::new());
    let mut only_reads = true;
    for (proposal, notes) in proposals {
        let draft = draft_of(proposal, space, call);
        let (name, files, survey) = (draft.folder.clone(), draft.files.clone(), survey(draft, installs, call)?);
        let (items, mut needs) = (Vec::from_iter(&survey.items), Needs::default());
        items.iter().for_each(|(_, own)| needs.add(own));
        needs.caveats.extend(notes.iter().cloned().map(Caveat::Other));
        facts.push(Digest::of(files.iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes])).to_string());
        only_reads &= items.iter().all(|(chain, needs)| questions::only_reads(chain, &needs.permissions));
        let (counts, digest, review) = match proposal {
            Proposal::Whole(bundle, _) => {
                let writes = |(chain, needs): &&&(Chain, Needs)| {
                    !needs.is_default() && chain.head().definition.effects != Some(Effects::Read)
                };
                let review = review::of_install(&items, &[Default::default(), files])
                    .into_iter()
                    .chain(review::of_outside(&name, &items, library));
                (Some((items.len(), items.iter().filter(writes).count())), Some(bundle.digest()), review.collect())
            }
            Proposal::Server(_) => (None, None, review::variables(items.iter().take(1).map(|(chain, _)| chain))),
        };
        let project = library.project().filter(|_| space == Space::Project || needs.names_project_path).map(Into::into);
        covered.insert(name.clone(), (needs.clone(), digest));
        rows.push(Row { name, counts, terms: Terms { needs, project, differs_from: None }, review });
    }
    let facts = json!([facts, space, installs, Vec::from_iter(rows.iter().map(|row| &row.terms))]).to_string();
    let wanted = Approval::once(&facts, rows.first().map_or("", |row| &row.name), &[], library);
    let answers = Vec::from_iter([Answer::Approve].into_iter().chain(installs.then_some(Answer::ReadOnly)));
    let question = || Question { answers, only_reads, ..Question::new(Topic::Batch { space, installs, rows }, []) };
    let answered = require(&wanted, question, call)?;
    for (proposal, _) in proposals {
        if let Proposal::Server(draft) = proposal {
            let preview = call.preview(draft.clone())?;
            for (chain, needs) in survey(draft.clone(), false, call)?.items {
                Approval::trial(&chain, &needs, preview.library()).settle(Answer::Approve, call)?;
            }
        }
    }
    covered.retain(|_, _| installs);
    Ok(Consent { space, read_only: answered.read_only, time: answered.time.clone(), covers_updates: false, covered })
}
