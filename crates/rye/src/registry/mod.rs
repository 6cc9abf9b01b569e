//! The client of a registry (`core/registry`), and the check of a release that both sides make.

mod account;
mod authors;
mod browse;
mod connection;
mod publish;
mod pull;
mod pulled;
mod release;
mod sync;

use lilux::{Call, Code, Context, Error, Object, Result, Space};
use serde_json::Value;

use self::connection::Registry;
pub use self::release::inspect;
use crate::{
    origin::{EXTENSION, KINDS, Lock, Name, TOOL},
    parameters::{flag, text},
};

pub(crate) fn register(context: &mut Context) {
    ["RYE_REGISTRY_TOKEN", "REGISTRY_TOKEN"].into_iter().for_each(|variable| context.reserve(variable));
    context.native("tool", TOOL, run);
    context.source("registry", browse::as_source);
}

fn run(parameters: &Object, call: &Call) -> Result<Value> {
    let registry = Registry::open(call)?;
    let action = match text(parameters, "action").unwrap_or_default() {
        "login" => account::login,
        "logout" => account::logout,
        "keys" => account::keys,
        "search" => browse::search,
        "show" => browse::show,
        "publish" => publish::publish,
        "yank" => publish::yank,
        "set_visibility" => publish::set_visibility,
        "pull" => pull::pull,
        "sync" => sync::sync,
        _ => account::whoami,
    };
    action(parameters, &registry)
}

fn required<'a>(parameters: &'a Object, name: &str) -> Result<&'a str> {
    text(parameters, name).map(str::trim).ok_or_else(|| {
        let message = format!("The action `{}` needs `{name}`.", text(parameters, "action").unwrap_or_default());
        Error::new(Code::InvalidParameters, message, r#"See help {"topic":"registry"}."#)
    })
}

/// Where pulled items go.
fn destination(parameters: &Object, call: &Call) -> Result<Space> {
    if text(parameters, "destination") == Some("user") || call.library().root(Space::Project).is_none() {
        return Ok(Space::User);
    }
    call.enter_project(TOOL).map(|()| Space::Project)
}

/// Each question has a name of its own, so that the command in one hint answers no other.
fn consent(action: &str, details: &str, call: &Call) -> Result<()> {
    call.request_consent(&format!("{TOOL}@{}", &lilux::Digest::of([action, details]).to_string()[..8]), action, details)
}

fn spell(mut parameters: Value, call: &Call) -> String {
    let is_default = |key: &str| ["limit", "offset", "wait"].contains(&key);
    parameters.as_object_mut().into_iter().for_each(|all| all.retain(|key, _| !is_default(key)));
    call.library().spell_call("execute", serde_json::json!({"item_id": TOOL, "parameters": parameters}))
}

/// At most `limit` characters of someone else's text.
fn clip(text: &Value, limit: usize) -> String {
    text.as_str().unwrap_or_default().chars().take(limit).collect()
}
