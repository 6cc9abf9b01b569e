//! `sync`: bring each pulled item to its lockfile, or to its newest version.

use lilux::{Code, Error, Result, Space};
use rye_format::{
    api::{Details, KeyState},
    release::version,
};
use serde::Serialize;

use super::{
    Lock, Parameters, Registry, authors, browse, destination, pull,
    pulled::{Local, prints},
};

#[derive(Serialize)]
pub(super) struct Synced {
    source: Space,
    total: usize,
    items: Vec<Entry>,
}

#[derive(Default, Serialize)]
struct Entry {
    id: String,
    r#type: &'static str,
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
    changes: Option<Vec<pull::Change>>,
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
    Restored,
    Updated,
    Edited,
    Yanked,
    #[default]
    Failed,
}

pub(super) fn sync(parameters: &Parameters, registry: &Registry<'_>) -> Result<Synced> {
    let (library, space) = (registry.library(), destination(parameters, registry.call)?);
    let (mut entries, mut failures, all) = (Vec::new(), Vec::new(), Lock::all(space, library));
    for (done, (kind, id)) in all.iter().enumerate() {
        registry.call.check_cancelled()?;
        registry.call.client().progress("syncing", done, all.len());
        let is_named = |asked: &str| {
            asked == id
                || asked.split_once('/').is_some_and(|(_, rest)| rest == id)
                || id.rsplit('/').next() == Some(asked)
        };
        if parameters.item_type.as_deref().is_some_and(|asked| asked != *kind)
            || parameters.item_id.as_deref().is_some_and(|asked| !is_named(asked))
        {
            continue;
        }
        let mut entry = Entry { id: id.clone(), r#type: kind, ..Entry::default() };
        let outcome = Lock::read(kind, id, space, library).and_then(|lock| match lock {
            Some(lock) => one(&lock, parameters.update, space, &mut entry, registry),
            None => Ok(State::Unchanged),
        });
        match outcome {
            Ok(state) => entry.state = state,
            Err(error) => {
                (entry.error, entry.hint) = (Some(error.to_string()), Some(error.hint().into()));
                failures.push(error);
            }
        }
        entries.push(entry);
    }
    match failures.first() {
        Some(first) => Err(first.clone().with("items", entries)),
        None if entries.is_empty() && parameters.item_id.is_some() => Err(Error::new(
            Code::NotFound,
            format!("No such item was pulled into the {space} space."),
            "Leave `item_id` out to see all.",
        )),
        None => Ok(Synced { source: space, total: entries.len(), items: entries }),
    }
}

/// Returns the item's state, and notes the rest in `entry`.
fn one(lock: &Lock, updates: bool, space: Space, entry: &mut Entry, registry: &Registry<'_>) -> Result<State> {
    let (library, name) = (registry.library(), &lock.name);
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
    let details: Details = browse::get(name, None, registry)?;
    let locked = details
        .versions
        .iter()
        .find(|listed| listed.version == lock.version)
        .filter(|listed| listed.digest == lock.digest);
    let (locked, present) = (locked.ok_or_else(|| pull::altered(lock))?, version(&lock.version)?);
    let newer = details.latest.as_deref().filter(|text| version(text).is_ok_and(|latest| latest > present));
    let local = Local::of(name, space, library)?;
    let is_edited = local.is_edited(name, Some(lock), library)?;
    let target = newer.filter(|_| updates && !is_edited);
    if target.is_none() {
        entry.available = newer.map(String::from);
        if locked.key_state == KeyState::Revoked {
            return Err(pull::revoked(name, &lock.version, &lock.key, library));
        } else if locked.yanked {
            entry.yanked = true;
            entry.hint = Some("Its author withdrew this version. Update it, or pull an earlier `version`.".into());
        }
    }
    let is_in_place = prints(&local.files, library) == lock.files;
    if is_edited {
        entry.hint = Some("It is left alone. To replace it, pull it with `overwrite`.".into());
        return Ok(State::Edited);
    } else if target.is_some() || !is_in_place || !authors::is_known(&name.owner, &lock.key, registry)? {
        let fetched = pull::fetch(name, Some(target.unwrap_or(&lock.version)), space, registry)?;
        pull::check(&fetched.release, Some(lock), None, registry)?;
        entry.changes = Some(pull::install(&fetched, &local, space, registry)?);
    }
    Ok(match target {
        Some(newer) => {
            (entry.from, entry.version) = (Some(lock.version.clone()), Some(newer.into()));
            State::Updated
        }
        None if !is_in_place => State::Restored,
        None if locked.yanked => State::Yanked,
        None => State::Unchanged,
    })
}
