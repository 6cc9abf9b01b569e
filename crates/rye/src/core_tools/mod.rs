//! The bodies of the bundled native tools. Their descriptions and schemas are in `library/tools/`.

mod capabilities;
mod files;
mod records;
mod space;
mod system;

use lilux::{Call, Context, Object, Result};
use serde_json::Value;

use crate::parameters::{number, text};

pub(crate) fn register(context: &mut Context) {
    context.native("tool", "core/system", system::describe);
    context.native("tool", "core/protection", system::protection);
    context.native("tool", "core/create_space", space::create);
    context.native("tool", "core/save", space::save);
    context.native("tool", "core/files", files::run);
    context.native("tool", "core/output", output);
    context.native("tool", "core/rag", rag);
    context.native("tool", "core/audit", records::audit);
    context.native("tool", "core/telemetry", records::telemetry);
    context.native("tool", "capabilities/list", capabilities::list);
    context.native("tool", "capabilities/check", capabilities::check);
}

fn output(parameters: &Object, call: &Call) -> Result<Value> {
    call.page(&call.kept_output(text(parameters, "output_id").unwrap_or_default())?, number(parameters, "offset"))
}

fn rag(parameters: &Object, call: &Call) -> Result<Value> {
    let index = call.index();
    match (text(parameters, "action"), text(parameters, "query")) {
        (None | Some("query"), Some(question)) => {
            index.passages("knowledge", question, number(parameters, "max_characters"))
        }
        (Some("reindex"), _) => index.update(parameters["rebuild"] == true).and_then(|()| index.status()),
        (Some("forget"), _) => index.forget().and_then(|()| index.status()),
        _ => index.status(),
    }
}
