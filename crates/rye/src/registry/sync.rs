//! `sync`: bring each pulled item to its lockfile, or to its newest version, with all that it needs. All or nothing.

use lilux::{Code, Error, Result, Space};
use rye_format::{
    api::{Details, KeyState},
    release::version,
};
use serde::Serialize;

use super::{
    Lock, Parameters, Registry, destination,
    fetch::{self, fetch},
    install::Change,
    plan::Plan,
    pulled::{Local, prints},
};

#[derive(Serialize)]
pub(super) struct Synced {
    source: Space,
    total: usize,
    items: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Default, Serialize)]
struct Entry {
    id: String,
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    /// A newer version that was not moved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    available: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    yanked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<Change>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Unchanged,
    /// Another item needs it.
    Added,
    Restored,
    Updated,
    Edited,
    Yanked,
    /// Another item failed, so nothing was written.
    #[default]
    Skipped,
    Failed,
}

pub(super) fn sync(parameters: &Parameters, registry: &Registry<'_>) -> Result<Synced> {
    let (library, space) = (registry.library(), destination(parameters, registry.call)?);
    let is_named = |(kind, id): &(&str, String)| {
        let is_its = |asked: &str| {
            asked == id
                || asked.split_once('/').is_some_and(|(_, rest)| rest == id)
                || id.rsplit('/').next() == Some(asked)
        };
        parameters.item_type.as_deref().is_none_or(|asked| asked == *kind)
            && parameters.item_id.as_deref().is_none_or(is_its)
    };
    let (mut plan, mut entries, mut failure) = (Plan::new(space, registry), Vec::new(), None);
    let all = Vec::from_iter(Lock::all(space, library).into_iter().filter(is_named));
    if all.is_empty() && parameters.item_id.is_some() {
        return Err(Error::new(
            Code::NotFound,
            format!("No such item was pulled into the {space} space."),
            "Leave `item_id` out to see all.",
        ));
    }
    for (done, (kind, id)) in all.iter().enumerate() {
        registry.call.check_cancelled()?;
        registry.call.client().progress("syncing", done, all.len());
        let mut entry = Entry { id: id.clone(), r#type: (*kind).into(), ..Entry::default() };
        let outcome = Lock::read(kind, id, space, library)
            .and_then(|lock| lock.map_or(Ok(()), |lock| add(&lock, parameters.update, &mut entry, &mut plan)));
        if let Err(error) = outcome {
            (entry.state, entry.error, entry.hint) =
                (State::Failed, Some(error.to_string()), Some(error.hint().into()));
            failure.get_or_insert(error);
        }
        entries.push(entry);
    }
    let installed = failure.map_or_else(|| plan.complete(), Err).and_then(|()| plan.install(&plan.check(parameters)?));
    let outcomes = installed.map_err(|error| error.with("items", &entries))?;
    for (member, outcome) in plan.members.iter().zip(outcomes) {
        let release = &member.fetched.release;
        let at = entries
            .iter()
            .position(|entry| (&entry.r#type, &entry.id) == (&release.name.kind, &release.name.id))
            .unwrap_or_else(|| {
                entries.push(Entry {
                    id: release.name.id.clone(),
                    r#type: release.name.kind.clone(),
                    ..Entry::default()
                });
                entries.len() - 1
            });
        let entry = &mut entries[at];
        (entry.owner, entry.version) = (Some(release.name.owner.clone()), Some(release.version.clone()));
        entry.available.take_if(|newer| *newer == release.version);
        entry.state = match &member.lock {
            _ if member.is_left_alone => State::Edited,
            None => State::Added,
            Some(lock) if lock.version != release.version => {
                entry.from = Some(lock.version.clone());
                State::Updated
            }
            Some(lock) if prints(&member.local.files, library) != lock.files => State::Restored,
            _ if member.fetched.is_yanked => State::Yanked,
            _ => State::Unchanged,
        };
        entry.changes = Some(outcome.changes).filter(|changes| !changes.is_empty());
    }
    Ok(Synced { source: space, total: entries.len(), items: entries, warnings: plan.warnings })
}

/// Puts the item into the plan, and notes in `entry` how it stands.
fn add(lock: &Lock, updates: bool, entry: &mut Entry, plan: &mut Plan<'_>) -> Result<()> {
    let (registry, library, name) = (plan.registry, plan.registry.library(), &lock.name);
    (entry.owner, entry.version) = (Some(name.owner.clone()), Some(lock.version.clone()));
    if lock.registry != registry.url {
        // A lockfile comes with a repository, so it must not choose the host that requests go to.
        let message = format!("`{name}` came from {:?}, and the registry here is {}.", lock.registry, registry.url);
        return Err(Error::new(
            Code::Denied,
            message,
            "Set RYE_REGISTRY_URL to that one, or pull it again with `overwrite`.",
        ));
    }
    let details: Details = fetch::get(name, None, registry)?;
    let locked = details
        .versions
        .iter()
        .find(|listed| listed.version == lock.version)
        .filter(|listed| listed.digest == lock.digest);
    let (locked, present) =
        (locked.ok_or_else(|| fetch::altered(name, &lock.version, "in the lockfile"))?, version(&lock.version)?);
    let newer = details.latest.as_deref().filter(|text| version(text).is_ok_and(|latest| latest > present));
    let is_edited = Local::of(name, plan.space, library)?.is_edited(name, Some(lock), library)?;
    let target = newer.filter(|_| updates && !is_edited);
    entry.available = newer.map(String::from);
    if target.is_none() && locked.key_state == KeyState::Revoked {
        return Err(fetch::revoked(name, &lock.version, &lock.key, library));
    } else if target.is_none() && locked.yanked {
        entry.yanked = true;
        entry.hint = Some("Its author withdrew this version. Update it, or pull an earlier `version`.".into());
    }
    if is_edited {
        entry.hint = Some("It is left alone. To replace it, pull it with `overwrite`.".into());
    }
    let fetched = fetch(name, Some(target.unwrap_or(&lock.version)), plan.space, registry)?;
    plan.add(fetched, None, target.is_none())?.is_left_alone = is_edited;
    Ok(())
}
