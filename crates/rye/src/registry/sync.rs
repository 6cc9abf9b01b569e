//! `sync`: bring each pulled item to its lockfile, or to its newest version.

use lilux::{Code, Error, Result, Space};
use serde_json::{Value, json};

use super::{
    Lock, Parameters, Registry, authors, browse, destination, pull,
    pulled::{Local, prints},
    release::version,
};

pub(super) fn sync(parameters: &Parameters, registry: &Registry<'_>) -> Result<Value> {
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
        let mut entry = json!({"id": id, "type": kind});
        let outcome = Lock::read(kind, id, space, library).and_then(|lock| match lock {
            Some(lock) => one(&lock, parameters.update, space, &mut entry, registry),
            None => Ok("unchanged"),
        });
        entry["state"] = outcome.as_ref().copied().unwrap_or("failed").into();
        if let Err(error) = outcome {
            (entry["error"], entry["hint"]) = (error.to_string().into(), error.hint().into());
            failures.push(error);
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
        None => Ok(json!({"source": space, "total": entries.len(), "items": entries})),
    }
}

/// Returns the item's state, and notes the rest in `entry`.
fn one(lock: &Lock, updates: bool, space: Space, entry: &mut Value, registry: &Registry<'_>) -> Result<&'static str> {
    let (library, name) = (registry.library(), &lock.name);
    (entry["owner"], entry["version"]) = (json!(name.owner), json!(lock.version));
    if lock.registry != registry.url {
        // A lockfile comes with a repository, so it must not choose the host that requests go to.
        let message = format!("`{name}` came from {:?}, and the registry here is {}.", lock.registry, registry.url);
        return Err(Error::new(
            Code::Denied,
            message,
            "Set RYE_REGISTRY_URL to that one, or pull it again with `overwrite`.",
        ));
    }
    let details = browse::get(name, None, registry)?;
    let versions = details["versions"].as_array().map_or(&[][..], Vec::as_slice);
    let locked = versions
        .iter()
        .find(|release| release["version"] == lock.version)
        .filter(|release| release["digest"] == lock.digest);
    let (locked, present) = (locked.ok_or_else(|| pull::altered(lock))?, version(&lock.version)?);
    let newer = details["latest"].as_str().filter(|text| version(text).is_ok_and(|latest| latest > present));
    let local = Local::of(name, space, library)?;
    let is_edited = local.is_edited(name, Some(lock), library)?;
    let target = newer.filter(|_| updates && !is_edited);
    if target.is_none() {
        newer.into_iter().for_each(|newer| entry["available"] = newer.into());
        if locked["key_state"] == "revoked" {
            return Err(pull::revoked(name, &lock.version, &lock.key, library));
        } else if locked["yanked"] == true {
            entry["yanked"] = true.into();
            entry["hint"] = "Its author withdrew this version. Update it, or pull an earlier `version`.".into();
        }
    }
    let is_in_place = prints(&local.files, library) == lock.files;
    if is_edited {
        entry["hint"] = "It is left alone. To replace it, pull it with `overwrite`.".into();
        return Ok("edited");
    } else if target.is_some() || !is_in_place || !authors::is_known(&name.owner, &lock.key, registry)? {
        let fetched = pull::fetch(name, Some(target.unwrap_or(&lock.version)), space, registry)?;
        pull::check(&fetched.release, Some(lock), None, registry)?;
        entry["changes"] = pull::install(&fetched, &local, space, registry)?;
    }
    Ok(match target {
        Some(newer) => {
            (entry["from"], entry["version"]) = (json!(lock.version), newer.into());
            "updated"
        }
        None if !is_in_place => "restored",
        None if locked["yanked"] == true => "yanked",
        None => "unchanged",
    })
}
