//! The client of a registry (`core/registry`), and the check of a release that both sides make.

mod account;
mod authors;
mod browse;
mod connection;
mod parameters;
mod publish;
mod pull;
mod pulled;
mod release;
mod sync;

use lilux::{Call, Context, Result, Space};
use serde_json::Value;

pub use self::release::inspect;
use self::{
    connection::Registry,
    parameters::{Action, Parameters},
};
use crate::{
    native::{self, WRITES, Writable},
    origin::{EXTENSION, KINDS, Lock, Name, TOOL},
};

pub(crate) fn register(context: &mut Context) {
    ["RYE_REGISTRY_TOKEN", "REGISTRY_TOKEN"].into_iter().for_each(|variable| context.reserve(variable));
    native::add(context, TOOL, WRITES, run);
    context.source("registry", browse::as_source);
}

fn run(parameters: &Parameters, call: &Call) -> Result<Value> {
    let registry = Registry::open(call)?;
    let action = match parameters.action {
        Action::Login => account::login,
        Action::Logout => account::logout,
        Action::Whoami => account::whoami,
        Action::Keys => account::keys,
        Action::Search => browse::search,
        Action::Show => browse::show,
        Action::Publish => publish::publish,
        Action::Yank => publish::yank,
        Action::SetVisibility => publish::set_visibility,
        Action::Pull => pull::pull,
        Action::Sync => sync::sync,
    };
    action(parameters, &registry)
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
    call.library().spell_call("execute", serde_json::json!({"item_id": TOOL, "parameters": parameters}))
}

/// At most `limit` characters of someone else's text.
fn clip(text: &Value, limit: usize) -> String {
    text.as_str().unwrap_or_default().chars().take(limit).collect()
}
