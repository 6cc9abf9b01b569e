//! `core/*` and `capabilities/*`.

pub(crate) mod capabilities;
mod files;
mod moving;
mod records;
mod retrieval;
mod space;
mod system;

use lilux::Context;

pub use self::system::{Shadow, shadowing};
use crate::native::{READS, Traits, VARIES, WRITES, add};

pub(crate) fn register(context: &mut Context) {
    add(context, "core/system", READS, system::describe);
    add(context, "core/protection", READS, system::protection);
    add(context, "core/create_space", WRITES, space::create);
    add(context, "core/save", WRITES, space::save);
    add(context, "core/move", WRITES, moving::relocate);
    add(context, "core/delete", WRITES, moving::delete);
    add(context, "core/files", Traits { takes_redacted_text: true, ..READS }, files::run);
    add(context, "core/output", READS, retrieval::output);
    add(context, "core/rag", VARIES, retrieval::rag);
    add(context, "core/audit", READS, records::audit);
    add(context, "core/telemetry", VARIES, records::telemetry);
    add(context, "capabilities/list", READS, capabilities::list);
    add(context, "capabilities/check", READS, capabilities::check);
}
