//! The client of a registry (`core/registry`).

mod account;
mod authors;
mod browse;
mod connection;
mod contents;
mod fetch;
mod install;
mod parameters;
mod parcel;
mod plan;
mod publish;
mod pull;
mod pulled;
mod shipment;
mod sync;

use lilux::{Call, Context, Result, Space, request::Execute};
use rye_format::release::{EXTENSION, Name, TYPES};
use serde_json::Value;

pub use self::account::Account;
use self::{
    connection::{Named, Registry},
    parameters::{Action, Parameters},
};
use crate::{
    native::{self, WRITES, Writable, to_data},
    origin::{Lock, TOOL},
};

pub(crate) fn register(context: &mut Context) {
    ["RYE_REGISTRY_TOKEN", "REGISTRY_TOKEN"].into_iter().for_each(|variable| context.reserve(variable));
    native::add(context, TOOL, WRITES, run);
    context.source("registry", browse::as_source);
}

fn run(parameters: &Parameters, call: &Call) -> Result<Value> {
    let registry = &Registry::open(call)?;
    match parameters.action {
        Action::Login => to_data(account::login(parameters, registry)?),
        Action::Logout => to_data(account::logout(registry)?),
        Action::Whoami => to_data(account::whoami(registry)?),
        Action::Keys => to_data(account::keys(parameters, registry)?),
        Action::Search => to_data(browse::search(parameters, registry)?),
        Action::Show => to_data(browse::show(parameters, registry)?),
        Action::Publish => to_data(publish::publish(parameters, registry)?),
        Action::Yank => to_data(publish::yank(parameters, registry)?),
        Action::SetVisibility => to_data(publish::set_visibility(parameters, registry)?),
        Action::Pull => to_data(pull::pull(parameters, registry)?),
        Action::Sync => to_data(sync::sync(parameters, registry)?),
    }
}

/// Fails unless the registry that is set answers. Returns its address, and who this machine is there.
pub fn check(call: &Call) -> Result<(String, Account)> {
    let registry = Registry::open(call)?;
    registry.get::<rye_format::api::Found>(&["search"])?;
    Ok((registry.url.clone(), account::whoami(&registry)?))
}

/// `call`, for a person's command that names a registry in place of the one that is set.
pub fn at(url: &str, call: Call) -> Call {
    call.with_inherited(Named(url.into()).into())
}

/// Whether the item has a registry's lockfile, or is of an extension that has one.
pub fn was_pulled(kind: &str, id: &str, space: Space, library: &lilux::Library) -> bool {
    let places = [Some((kind, id)), id.split_once('/').map(|(name, _)| (EXTENSION, name))];
    places.into_iter().flatten().any(|(kind, id)| matches!(Lock::read(kind, id, space, library), Ok(Some(_))))
}

/// Where pulled items go.
fn destination(parameters: &Parameters, call: &Call) -> Result<Space> {
    if parameters.destination == Some(Writable::User) || call.library().root(Space::Project).is_none() {
        return Ok(Space::User);
    }
    call.enter_project(TOOL).map(|()| Space::Project)
}

/// Each question has a name of its own, so that the command in one hint answers no other.
fn consent(action: &str, details: &str, call: &Call) -> Result<()> {
    call.request_consent(&format!("{TOOL}@{}", &lilux::Digest::of([action, details]).to_string()[..8]), action, details)
}

fn spell(mut parameters: Value, call: &Call) -> String {
    let is_default =
        |key: &str, value: &Value| ["limit", "offset", "wait"].contains(&key) || value.is_null() || value == false;
    parameters.as_object_mut().into_iter().for_each(|all| all.retain(|key, value| !is_default(key, value)));
    // No call of a model's can name a registry, so the way on is then the person's command.
    let Some(named) = call.inherited::<Named>().filter(|_| parameters["action"] == "pull") else {
        return call.library().spell_call(Execute::bundled(TOOL, parameters));
    };
    let given = |name: &str| parameters[name].as_str();
    let item = Vec::from_iter(given("item_id").into_iter().chain(given("version"))).join("@");
    let options = [
        ("--type", given("item_type")),
        ("--to", given("destination")),
        ("--accept-key", given("accept_key")),
        ("--registry", Some(&named.0)),
    ];
    let options = options.into_iter().filter_map(|(option, value)| Some([option, value?])).flatten();
    call.library().spell_command(&Vec::from_iter(
        ["pull", &item].into_iter().chain(options).chain(parameters.get("overwrite").map(|_| "--overwrite")),
    ))
}

/// At most `limit` characters of someone else's text.
fn clip(text: &str, limit: usize) -> String {
    text.chars().take(limit).collect()
}
