//! Giving an item more than it declares, and taking back what it has.

use lilux::{Answer, Call, Code, Error, Library, Permissions, Result};

use super::{Decision, Pending, Target, ask, folder_named, item_named};
use crate::{
    bundle::Installed,
    trust::{
        approvals::{APPROVALS, Approval, Subject},
        audit,
        grants::{self, Grantee},
        questions, waiting,
    },
};

/// Asks whether the item or extension `id` is to have `permissions` besides those that it declares.
pub fn allow(id: &str, permissions: &Permissions, call: &Call) -> Result<Decision> {
    let library = call.library();
    library.disk().recover()?;
    let chain;
    let grantee = match Installed::named(id, None, library).ok().flatten() {
        Some(extension) => Grantee::Extension(extension),
        None => {
            let item = item_named(id, call)?;
            if item.space() == lilux::Space::Bundled {
                let message = format!("`{}` is bundled, and takes no grant.", item.id());
                return Err(Error::new(Code::Protected, message, "Grant it to the tool that needs it."));
            }
            (chain, _) = call.examine(&item)?;
            let item = &chain.head().item;
            let is_skill =
                item.kind() == "directive" && item.is_folder() && Installed::of_item(item, library).is_some();
            if is_skill { Grantee::Files(item) } else { Grantee::of(&chain, library) }
        }
    };
    // Every tool can read the project, but no server can.
    let resolved = library.disk().resolve_for(
        permissions,
        matches!(&grantee, Grantee::Item(chain) if !chain.is_server()) || matches!(grantee, Grantee::Files(_)),
    )?;
    let (wanted, needs) = grantee.grant(&resolved, library);
    if resolved.is_empty() {
        return Ok(Decision::NotNeeded(Target::of(&wanted)));
    }
    ask(&Pending::of(wanted.clone(), questions::grant(&wanted, &needs, false), call), call)
}

/// Those of this project, and those that a linked work tree has from the main one.
fn in_force(library: &Library, all: fn(&Library) -> Result<Vec<Approval>>) -> Result<Vec<Approval>> {
    let of_main = library.in_main_work_tree().map(|main| all(&main)).transpose()?.into_iter().flatten();
    Ok(all(library)?.into_iter().chain(of_main.filter(|approval| approval.project.is_some())).collect())
}

/// Those that `id` names, exactly or else by its last segment.
fn named(id: &str, mut all: Vec<Approval>) -> Vec<Approval> {
    all.retain(|approval| approval.subject != Subject::EnterFolder);
    let is_exact = all.iter().any(|approval| approval.id == id);
    all.retain(|approval| approval.id == id || (!is_exact && approval.id.rsplit('/').next() == Some(id)));
    all
}

/// Takes back some of what [`allow`] has granted.
pub fn revoke_grant(id: &str, permissions: &Permissions, call: &Call) -> Result<Vec<Target>> {
    let library = call.library();
    let (taken, main) = (library.disk().resolve_for(permissions, false)?, library.in_main_work_tree());
    let mut all = in_force(library, grants::all)?;
    // A grant to a wrapped server's tool went to its extension.
    let holder = id
        .split('/')
        .next()
        .filter(|name| all.iter().all(|grant| grant.id != id) && all.iter().any(|grant| grant.id == *name));
    all = named(holder.unwrap_or(id), all);
    let mut revoked = Vec::new();
    for grant in &all {
        let there = main.as_ref().filter(|main| grant.project.as_deref() == main.project());
        let taken = there.map_or_else(|| taken.clone(), |main| grants::moved(&taken, library, main));
        if grants::withdraw(grant, Some(&taken), call)? {
            audit::decision(&Approval { permissions: Some(taken.clone()), ..grant.clone() }, "revoked", call);
            revoked.push(Target::of(grant));
        }
    }
    if revoked.is_empty() {
        let granted = serde_json::json!(Vec::from_iter(all.iter().map(|grant| &grant.permissions)));
        let hint = "Name one of those exactly. What an item declares is withdrawn as a whole, with no option.";
        return Err(Error::new(
            Code::NotFound,
            format!("{id:?} has no such grant here. Its grants are {granted}."),
            hint,
        ));
    }
    Ok(revoked)
}

/// Withdraws the approvals and grants of an item, or the approval of a folder, that hold in the call's project.
/// Its held changes are discarded.
pub fn revoke(id: &str, call: &Call) -> Result<Vec<Target>> {
    let library = call.library();
    library.disk().recover()?;
    let revoked = match folder_named(id, call) {
        Some(folder) => Approval::folder(&folder, id).stored(library)?.as_deref().cloned().into_iter().collect(),
        None => named(id, [in_force(library, Approval::all)?, in_force(library, grants::all)?].concat()),
    };
    let mut held = super::questions::held_here(call)?;
    let is_exact =
        library.kinds().any(|kind| library.has(kind.name(), id)) || held.iter().any(|held| held.asked() == id);
    held.retain(|held| held.asked() == id || (!is_exact && held.asked().rsplit('/').next() == Some(id)));
    for changes in &held {
        let _alone = waiting::lock(library)?;
        if changes.take_back()? {
            audit::held_changes(changes, "revoked", call);
            changes.discard()?;
            waiting::keep_answer(&changes.id(), Answer::Deny, None, call);
        }
    }
    if revoked.is_empty() && held.is_empty() {
        return Err(Error::new(Code::NotFound, format!("{id:?} has no approval here."), "Check the id and --project."));
    }
    library.state().apply(revoked.iter().map(|approval| APPROVALS.remove(&approval.key())))?;
    for approval in &revoked {
        if matches!(approval.subject, Subject::Grant { .. }) {
            grants::withdraw(approval, None, call)?;
        }
        audit::decision(approval, "revoked", call);
    }
    let mut targets = Vec::from_iter(revoked.iter().map(Target::of));
    targets.extend(held.iter().map(|held| Target::Changes(held.asked().into())));
    targets.dedup();
    Ok(targets)
}
