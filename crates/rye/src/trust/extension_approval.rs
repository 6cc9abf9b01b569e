//! One approval for all of an extension's items, at the level that the person picked.

use std::sync::Arc;

use lilux::{Call, Caveat, Chain, Digest, Effects, Library, Needs, Result, Space};
use rye_format::archive::Files;
use serde_json::json;

use super::{
    approvals::{self, APPROVALS, Approval, Subject, pins, words},
    questions, require, review,
};
use crate::{
    bundle::{Installed, Manifest, Survey},
    question::{Occasion, Question, Topic},
};

/// All that a single item's approval would bind.
fn fingerprint(chain: &Chain, needs: &Needs, library: &Library) -> String {
    let facts = json!([
        chain.head().item.kind(),
        pins(chain, library),
        needs.permissions,
        needs.bindings,
        words(&needs.abilities)
    ]);
    Digest::of([facts.to_string()]).to_string()[..32].into()
}

/// One that holds in this project only, then one that holds in all.
fn candidates(name: &str, space: Space, library: &Library) -> impl DoubleEndedIterator<Item = Approval> {
    let here = library.project().map(|project| Approval::new(Subject::Extension { space }, name, Some(project)));
    here.into_iter().chain((space == Space::User).then(|| Approval::new(Subject::Extension { space }, name, None)))
}

/// The keys under which the extension's approval may be stored.
pub(crate) fn keys(name: &str, space: Space, library: &Library) -> Vec<String> {
    candidates(name, space, library).map(|candidate| candidate.key()).collect()
}

pub(crate) fn current(name: &str, space: Space, library: &Library) -> Result<Option<Arc<Approval>>> {
    candidates(name, space, library).find_map(|candidate| candidate.stored(library).transpose()).transpose()
}

pub(crate) fn covering(chain: &Chain, needs: &Needs, library: &Library) -> Result<Option<Arc<Approval>>> {
    let item = &chain.head().item;
    // An approval for all projects is the likelier, so it is tried first.
    for candidate in item.id().folder().into_iter().flat_map(|name| candidates(name, item.space(), library).rev()) {
        let grant = candidate.stored(library)?;
        if grant.as_ref().is_some_and(|grant| grant.items.contains(&fingerprint(chain, needs, library))) {
            return Ok(grant);
        }
    }
    Ok(None)
}

/// Under a read-only approval, a tool that does not say that it only reads asks each time.
pub(crate) fn asks_each_time(grant: &Approval, chain: &Chain) -> bool {
    grant.read_only && chain.head().definition.effects != Some(Effects::Read)
}

/// The approval that would cover `items`, and all that they need together.
fn whole(name: &str, space: Space, items: &[&(Chain, Needs)], library: &Library) -> (Approval, Needs) {
    let mut all = Needs::default();
    items.iter().for_each(|(_, needs)| all.add(needs));
    let project = library.project().filter(|_| space == Space::Project || all.names_project_path);
    let mut grant = Approval::new(Subject::Extension { space }, name, project);
    let privileged = items.iter().filter(|(_, needs)| !needs.is_default());
    grant.items = privileged.map(|(chain, needs)| fingerprint(chain, needs, library)).collect();
    grant.permissions = Some(all.permissions.clone());
    (grant, all)
}

/// For an extension that is installed but not approved here: one from a repository, say.
pub(super) fn for_installed(installed: &Installed, call: &Call) -> Result<(Approval, Question)> {
    let (library, name, space) = (call.library(), installed.name(), installed.space());
    let survey = Survey::of(name, space, call)?;
    let items: Vec<_> = survey.items.iter().filter(|(chain, _)| installed.pins(&chain.head().item, library)).collect();
    let (mut grant, needs) = whole(name, space, &items, library);
    // An item's needs can differ between projects, so approving it in one keeps what was approved in the others.
    grant.items.extend(grant.stored(library)?.iter().flat_map(|earlier| earlier.items.clone()));
    let texts = items.iter().flat_map(|(chain, _)| {
        let texts = approvals::texts(&chain.head().item, library);
        texts.into_iter().filter(|_| !review::is_summarized(chain))
    });
    let mut review = review::of_extension(&items, &Default::default(), &texts.collect());
    review.extend(review::of_outside(name, &items, library));
    let question = questions::extension((space, Occasion::Run), &items, &needs, &grant, review, library);
    Ok((grant, question))
}

/// Asks about an install. `files` are the old and the new. Returns the approval to install along with it.
pub(crate) fn for_install(
    manifest: &Manifest,
    digest: &str,
    space: Space,
    survey: &Survey,
    files: &[Files; 2],
    (caveats, consent): (Vec<Caveat>, Option<&super::batch::Consent>),
    call: &Call,
) -> Result<Approval> {
    let (library, name, items) = (call.library(), &manifest.name, Vec::from_iter(&survey.items));
    let (grant, mut needs) = whole(name, space, &items, library);
    if let Some(consent) = consent.filter(|consent| {
        (files[0].is_empty() || consent.covers_updates) && consent.covers((name, space, digest), &items, &needs)
    }) {
        super::audit::decision(&grant, if consent.read_only { "approved_read_only" } else { "approved" }, call);
        return Ok(Approval { read_only: consent.read_only, time: consent.time.clone(), ..grant });
    }
    needs.caveats.extend(caveats);
    let (granted, _) = super::grants::of_extension(name, space, library)?;
    let lasting =
        granted.into_iter().filter(|grant| grant.subject == Subject::Grant { kind: None, space: Space::User });
    needs.caveats.extend(lasting.filter_map(|grant| grant.permissions).map(Caveat::KeepsGrant));
    let old = files[0].iter().flat_map(|(path, bytes)| [path.as_bytes(), bytes]);
    let facts = json!([digest, grant, words(&needs.caveats), Digest::of(old).to_string()]).to_string();
    let mut wanted = Approval::once(&facts, name, &[], library);
    wanted.permissions = grant.permissions.clone();
    let question = || {
        let occasion = if files[0].is_empty() { Occasion::Install } else { Occasion::Update }(manifest.version.clone());
        let review = review::of_install(&items, files).into_iter().chain(review::of_outside(name, &items, library));
        questions::extension((space, occasion), &items, &needs, &grant, review.collect(), library)
    };
    let answered = require(&wanted, question, call)?;
    Ok(Approval { read_only: answered.read_only, time: answered.time.clone(), ..grant })
}

/// The user space serves every project.
pub(crate) fn for_rollback(installed: &Installed, call: &Call) -> Result<()> {
    let (library, name) = (call.library(), installed.name());
    if installed.space() == Space::Project {
        return call.enter_project(name);
    } else if !library.serves_project() {
        return Ok(());
    }
    let wanted = Approval::once(&format!("roll back {}", installed.digest()), name, &[], library);
    require(&wanted, || Question::new(Topic::Rollback(name.into()), []), call).map(drop)
}

/// An earlier version's approval, if the present one has not been withdrawn and allows as much.
pub(crate) fn restored(earlier: Approval, space: Space, library: &Library) -> Result<Option<Approval>> {
    let Some(present) = current(&earlier.id, space, library)? else { return Ok(None) };
    let is_within = present.permissions.as_ref().zip(earlier.permissions.as_ref()).is_some_and(|(held, wanted)| {
        let mut both = held.clone();
        both.add(wanted);
        both == *held
    });
    let is_here = keys(&earlier.id, space, library).contains(&earlier.key());
    Ok((is_within && is_here).then(|| Approval { read_only: earlier.read_only || present.read_only, ..earlier }))
}

/// The keys of the approvals that an extension's items have of their own, in any project.
pub(crate) fn of_items(name: &str, space: Space, library: &Library) -> Result<Vec<String>> {
    keys_of(name, library, |approval| match approval.subject {
        Subject::Run { space: granted, .. }
        | Subject::Extension { space: granted }
        | Subject::Sample { space: granted } => {
            granted == space && (space == Space::User || approval.project.as_deref() == library.project())
        }
        _ => false,
    })
}

/// A draft's trials were approved for its tests. Once it is installed, they would be a way round the level.
pub(crate) fn of_trials(name: &str, library: &Library) -> Result<Vec<String>> {
    keys_of(name, library, |approval| approval.subject == Subject::Try)
}

fn keys_of(name: &str, library: &Library, is_wanted: impl Fn(&Approval) -> bool) -> Result<Vec<String>> {
    let all = APPROVALS.all(library.state())?.into_iter();
    let below = all.filter(|(_, approval)| approval.id.split('/').next() == Some(name) && is_wanted(approval));
    Ok(below.map(|(key, _)| key).collect())
}
