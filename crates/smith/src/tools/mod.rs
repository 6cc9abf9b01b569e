//! The bodies of the `smith/` tools. Their descriptions and schemas are in `library/tools/smith/`.

mod assimilate;
mod draft;
mod forge;
pub(crate) mod promote;
pub(crate) mod verify;

use lilux::Context;

use crate::parameters::{extension, next, space, text};

pub(crate) fn register(context: &mut Context) {
    context.native("tool", "smith/scaffold_extension", draft::scaffold);
    context.native("tool", "smith/edit", draft::edit);
    context.native("tool", "smith/inspect_interface", assimilate::inspect);
    context.native("tool", "smith/assimilate", assimilate::assimilate);
    context.native("tool", "smith/forge_registration", forge::run);
    context.native("tool", "smith/verify", verify::run);
    context.native("tool", "smith/trigger_assembly", promote::assemble);
    context.native("tool", "smith/promote", promote::run);
    context.native("tool", "smith/rollback", promote::rollback);
}
