//! `pull`: one release, with all that it needs.

use lilux::{Code, Error, Result, Space};
use rye_format::release::{Release, version};
use serde::Serialize;
use serde_json::json;

use super::{
    Name, Parameters, Registry, browse, destination,
    fetch::fetch,
    install::{Change, Outcome},
    plan::{Member, Plan},
    spell,
};

#[derive(Serialize)]
pub(super) struct Pulled {
    id: String,
    r#type: String,
    owner: String,
    version: String,
    source: Space,
    digest: String,
    changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced_copy: Option<String>,
    /// All that it needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    with: Vec<Self>,
}

pub(super) fn pull(parameters: &Parameters, registry: &Registry<'_>) -> Result<Pulled> {
    let (call, wanted) = (registry.call, parameters.version.as_deref().filter(|text| *text != "latest"));
    let (space, name) = (destination(parameters, call)?, browse::name(parameters, registry)?);
    let mut plan = Plan::new(space, registry);
    plan.add(fetch(&name, wanted, space, registry)?, None, true)?;
    let (fetched, lock) = (&plan.members[0].fetched, plan.same_origin(&plan.members[0]));
    let own = &fetched.release.version;
    if let Some(lock) = lock.filter(|lock| wanted.is_none() && version(own).ok() < version(&lock.version).ok()) {
        let mut back = json!(parameters);
        back["version"] = json!(own);
        let message = format!("The newest `{name}` on offer is {own}, and you have {}.", lock.version);
        return Err(Error::new(Code::Denied, message, format!("If you mean to go back: {}", spell(back, call))));
    } else if fetched.is_yanked && lock.is_none_or(|lock| lock.version != *own) {
        return Err(Error::new(Code::Denied, format!("`{name}` {own} is yanked."), "Leave `version` out."));
    }
    plan.complete()?;
    let outcomes = plan.install(&plan.check(parameters)?)?;

    let now = call.branch();
    let tell = |(Member { fetched, .. }, Outcome { changes, replaced_copy }): (Member, _)| {
        let remarks = |item| {
            now.writer()
                .validate(item)
                .map_or_else(|error| vec![error.to_string()], |chain| chain.head().definition.warnings.clone())
        };
        let warnings =
            fetched.contents.items.iter().filter(|_| fetched.contents.bundle.is_none()).flat_map(remarks).collect();
        let Release { name: Name { owner, kind, id }, version, digest, .. } = fetched.release;
        Pulled {
            id,
            r#type: kind,
            owner,
            version,
            source: space,
            digest,
            changes,
            warnings,
            replaced_copy,
            with: Vec::new(),
        }
    };
    let mut with = Vec::from_iter(plan.members.into_iter().zip(outcomes).map(tell));
    let own = with.remove(0);
    Ok(Pulled { warnings: [plan.warnings, own.warnings].concat(), with, ..own })
}
