//! `publish`, `yank` and `set_visibility`: all that changes what others can get.

use base64::{Engine, prelude::BASE64_STANDARD};
use lilux::{Code, Digest, Error, Result};
use reqwest::Method;
use rye_format::{
    api::{AddKey, Details, KeyState, Keys, Me, SetVisibility, SetYanked, Upload, Visibility},
    release::{Release, version},
};
use serde::Serialize;
use serde_json::json;

use super::{
    Name, Parameters, Registry, TOOL, browse, fetch,
    parcel::Origin,
    shipment::{Outgoing, Shipment},
};
use crate::{signature::keys, trust::audit};

const FILES_SHOWN: usize = 200;

/// An item, and what has become of it.
#[derive(Serialize)]
pub(super) struct Changed {
    id: String,
    r#type: String,
    #[serde(flatten)]
    change: Change,
    /// What it needs, and what has become of that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    with: Vec<Self>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Change {
    Published { version: String, visibility: Visibility, digest: String, key: String, page: String },
    Unchanged { version: String, visibility: Visibility, unchanged: bool },
    Yanked { version: String, yanked: bool },
    Visible { visibility: Visibility },
}

impl Changed {
    fn new(name: &Name, change: Change) -> Self {
        Self { id: name.to_string(), r#type: name.kind.clone(), change, with: Vec::new() }
    }
}

fn audience(visibility: Visibility) -> &'static str {
    match visibility {
        Visibility::Public => "public, for anyone who can reach the registry",
        Visibility::Internal => "internal, for every account",
        Visibility::Private => "private, for your account alone",
    }
}

fn widening(name: &Name, visibility: Visibility) -> String {
    format!("It needs the {} {:?}, of which every version becomes {visibility}.\n", name.kind, name.to_string())
}

fn show_to(visibility: Visibility, name: &Name, registry: &Registry<'_>) -> Result<Changed> {
    registry.write(Method::PATCH, &name.route(None), &SetVisibility { visibility })?;
    Ok(Changed::new(name, Change::Visible { visibility }))
}

/// It shows the files' content, which unlike a fresh signature is the same at the next call.
fn review(Outgoing { release, prints, sizes, notes, .. }: &Outgoing) -> String {
    let (name, content) = (&release.name, &Digest::of([json!(prints).to_string()]).to_string()[..32]);
    let title = format!(
        "The {} {:?} {}: {} file(s), content {content}\n",
        name.kind,
        name.to_string(),
        release.version,
        sizes.len()
    );
    let files = sizes.iter().take(FILES_SHOWN).map(|(path, size)| format!("{path} ({size} bytes)"));
    notes.iter().cloned().chain(files).fold(title, |all, line| format!("{all}  {line}\n"))
}

fn send(Outgoing { release, archive, visibility, .. }: Outgoing, registry: &Registry<'_>) -> Result<Changed> {
    let Release { name, version, digest, key, signature } = release;
    let upload =
        Upload { archive: BASE64_STANDARD.encode(archive), digest, key, signature, visibility: Some(visibility) };
    registry.write(Method::PUT, &name.route(Some(&version)), &upload)?;
    let Upload { digest, key, .. } = upload;
    audit::append(audit::Event::done("publish", &name.kind, &name.to_string(), None, Some(&digest)), registry.call);
    Ok(Changed::new(&name, Change::Published { version, visibility, digest, key, page: registry.page(&name) }))
}

pub(super) fn publish(parameters: &Parameters, registry: &Registry<'_>) -> Result<Changed> {
    let (call, library) = (registry.call, registry.library());
    call.enter_project(TOOL)?;
    let origin =
        Origin::named(parameters.item_type.as_deref(), parameters.required("item_id", &parameters.item_id)?, library)?;
    let mut shipment = Shipment::new(Visibility::Private, registry)?;
    let (name, details) = shipment.look_up(&origin)?;
    if parameters.owner.as_deref().is_some_and(|owner| !owner.eq_ignore_ascii_case(&name.owner)) {
        return Err(Error::new(
            Code::Denied,
            format!("You can publish only as `{}`.", name.owner),
            "Leave `owner` out.",
        ));
    }
    let visibility = parameters.visibility.unwrap_or(details.visibility);
    shipment.visibility = visibility;
    let version = shipment.add(&origin, parameters.version.as_deref())?.version;
    let Shipment { me, outgoing, widened, .. } = shipment;
    if outgoing.is_empty() && widened.is_empty() && visibility == details.visibility {
        return Ok(Changed::new(&name, Change::Unchanged { version, visibility, unchanged: true }));
    }
    let key = keys::own(library)?;
    let is_new_key = !outgoing.is_empty() && is_new_key(&key, &me, registry)?;
    let mut details = format!("It will be {}.\n", audience(visibility));
    details.extend(is_new_key.then(|| format!("This machine's key is added to your account:\n{key}\n")));
    details.extend(widened.iter().filter(|other| **other != name).map(|other| widening(other, visibility)));
    details.extend(outgoing.iter().rev().map(review));
    let others = outgoing.iter().filter(|other| other.release.name != name).count();
    let with = if others == 0 { String::new() } else { format!(", and {others} item(s) that it needs,") };
    let action =
        format!("publish the {} {:?} {version}{with} to {} as {visibility}", name.kind, name.to_string(), registry.url);
    super::consent(&action, &details, call)?;

    if is_new_key {
        registry.write(Method::POST, &["keys"], &AddKey { key })?;
    }
    // What is needed goes first, so a publish that breaks off leaves nothing that cannot be pulled, and can be repeated.
    let mut with = widened
        .iter()
        .filter(|other| **other != name)
        .map(|other| show_to(visibility, other, registry))
        .collect::<Result<Vec<_>>>()?;
    let is_new = outgoing.last().is_some_and(|last| last.release.name == name);
    for mut one in outgoing {
        if one.release.name == name {
            one.visibility = visibility;
        }
        with.push(send(one, registry)?);
    }
    let own = with.pop_if(|_| is_new).map_or_else(|| show_to(visibility, &name, registry), Ok)?;
    Ok(Changed { with, ..own })
}

/// Fails, before a person is asked, if this token and key could not publish.
fn is_new_key(key: &str, me: &Me, registry: &Registry<'_>) -> Result<bool> {
    let listed: Keys = registry.get(&["accounts", &me.account, "keys"])?;
    let state = listed.keys.iter().find(|listed| listed.key == key).map(|listed| listed.state);
    let lacks = |scope: &str| !me.scopes.iter().any(|held| held == scope);
    let (message, hint) = match state {
        _ if lacks("publish") || lacks("read") => {
            ("Publishing takes the scopes `read` and `publish`.", "Use a token that has them.")
        }
        None if lacks("account") => (
            "This machine's key is not one of the account's, and adding it takes the scope `account`.",
            "Ask the person to run `keys` with `add` once under such a token, or to set SIGNING_KEY to a known key.",
        ),
        Some(KeyState::Retired | KeyState::Revoked) => (
            "This machine's key is retired or revoked.",
            "Ask the person to delete signing-keys/primary.pem in the state folder, or to change SIGNING_KEY. A new key is then made.",
        ),
        _ => return Ok(state.is_none()),
    };
    Err(Error::new(Code::Denied, message, hint))
}

/// One of the account's items, named with or without the account.
fn own_name(parameters: &Parameters, registry: &Registry<'_>) -> Result<Name> {
    let (owner, given) = (registry.account()?, parameters.required("item_id", &parameters.item_id)?);
    let id = given.strip_prefix(&format!("{owner}/")).unwrap_or(given);
    let (kind, local) = (parameters.item_type.as_deref(), registry.library().find(None, id, None));
    browse::find(&owner, kind, id, registry).or_else(|error| match local {
        Ok(item) if error.code() == Code::NotFound => browse::find(&owner, kind, item.id().as_str(), registry),
        _ if error.code() == Code::NotFound => {
            let message = format!("Your account, `{owner}`, has no item {id:?}.");
            Err(Error::new(Code::NotFound, message, "You can change only your own items. Give the full id."))
        }
        _ => Err(error),
    })
}

pub(super) fn yank(parameters: &Parameters, registry: &Registry<'_>) -> Result<Changed> {
    let (name, version) =
        (own_name(parameters, registry)?, version(parameters.required("version", &parameters.version)?)?.to_string());
    let is_yanked = !parameters.undo;
    if !is_yanked {
        let action = format!("offer {:?} {version} again at {}", name.to_string(), registry.url);
        super::consent(&action, "", registry.call)?;
    }
    registry.write(Method::PATCH, &name.route(Some(&version)), &SetYanked { yanked: is_yanked })?;
    Ok(Changed::new(&name, Change::Yanked { version, yanked: is_yanked }))
}

pub(super) fn set_visibility(parameters: &Parameters, registry: &Registry<'_>) -> Result<Changed> {
    let (name, visibility) =
        (own_name(parameters, registry)?, parameters.visibility.ok_or_else(|| parameters.missing("visibility"))?);
    let mut shipment = Shipment::new(visibility, registry)?;
    let details: Details = fetch::get(&name, None, registry)?;
    if visibility >= details.visibility.max(Visibility::Internal) {
        shipment.widen(&name, details.latest.as_deref())?;
        shipment.widened.retain(|other| *other != name);
    }
    if visibility > details.visibility || !shipment.widened.is_empty() {
        let action =
            format!("make every version of {:?} at {} {}", name.to_string(), registry.url, audience(visibility));
        super::consent(
            &action,
            &String::from_iter(shipment.widened.iter().map(|other| widening(other, visibility))),
            registry.call,
        )?;
    }
    let with = shipment.widened.iter().map(|other| show_to(visibility, other, registry)).collect::<Result<_>>()?;
    Ok(Changed { with, ..show_to(visibility, &name, registry)? })
}
