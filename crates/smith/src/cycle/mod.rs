//! The bodies of the `smith/` tools. Their descriptions and schemas are in `library/tools/smith/`.

pub(crate) mod checks;
mod draft;
pub(crate) mod forge;
pub(crate) mod promote;
mod take_in;
pub(crate) mod verify;

use lilux::{Call, Context, Object, Space};
use serde_json::json;

pub(crate) fn register(context: &mut Context) {
    context.native("tool", "smith/scaffold_extension", draft::scaffold);
    context.native("tool", "smith/edit", draft::edit);
    context.native("tool", "smith/inspect_interface", take_in::inspect);
    context.native("tool", "smith/assimilate", take_in::assimilate);
    context.native("tool", "smith/forge_registration", forge::run);
    context.native("tool", "smith/verify", verify::run);
    context.native("tool", "smith/trigger_assembly", promote::assemble);
    context.native("tool", "smith/promote", promote::run);
    context.native("tool", "smith/rollback", promote::rollback);
}

/// The schema has checked the types, so this only unwraps.
pub(crate) fn text<'a>(parameters: &'a Object, name: &str) -> Option<&'a str> {
    parameters.get(name)?.as_str()
}

pub(crate) fn extension(parameters: &Object) -> &str {
    text(parameters, "extension").unwrap_or_default()
}

fn space(parameters: &Object, name: &str) -> Option<Space> {
    serde_json::from_value(parameters.get(name)?.clone()).ok()
}

/// The next call of the cycle, as a hint spells it.
pub(crate) fn next(tool: &str, extension: &str, call: &Call) -> String {
    let arguments = json!({"item_id": format!("smith/{tool}"), "parameters": {"extension": extension}});
    call.library().spell_call("execute", arguments)
}
