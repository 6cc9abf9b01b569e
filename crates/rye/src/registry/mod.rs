//! The client of a registry (`core/registry`).

mod account;
mod authors;
mod browse;
mod connection;
mod contents;
mod parameters;
mod publish;
mod pull;
mod pulled;

mod sync;

use lilux::{Call, Context, Result, Space, request::Execute};
use rye_format::release::{EXTENSION, Name, TYPES};
use serde_json::Value;

pub use self::account::Account;
use self::{
    connection::Registry,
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
    call.library().spell_call(Execute::bundled(TOOL, parameters))
}

/// At most `limit` characters of someone else's text.
fn clip(text: &str, limit: usize) -> String {
    text.chars().take(limit).collect()
}
