//! The `load` tool.

use serde_json::{Value, json};

use super::arguments::Arguments;
use crate::{
    Call, Code, Definition, Error, Item, Result, Space,
    error::shorten,
    execution::output::{page, size},
};

pub(super) fn load(arguments: &Arguments, call: &Call) -> Result<Value> {
    let library = &call.library;
    let source = arguments.space("source")?;
    let spaces = source.as_ref().map_or(&Space::ALL[..], std::slice::from_ref);
    let found =
        library.resolve(&library.kinds_named(arguments.text("item_type"))?, arguments.required("item_id"), spaces)?;
    call.authority.check("load", found.listed.kind, found.listed.id.as_str())?;
    let item = library.open(&found.listed)?;
    let definition = library.define(&item)?;
    if let Some(wanted) =
        arguments.text("version").filter(|v| *v != "latest" && Some(*v) != definition.version.as_deref())
    {
        let has = definition.version.as_deref().unwrap_or("none");
        let message = format!("`{}` has version {has}, not {}.", item.id(), shorten(wanted, 60));
        return Err(Error::new(Code::NotFound, message, "Leave `version` out, or look in another `source`."));
    }

    let mut result = Value::from(found.identity());
    result["path"] = item.path().to_string_lossy().into();
    result["signature"] = json!(library.signature(&item));
    if let Some(destination) = arguments.space("destination")? {
        // A copy can change which item an id means, as signing can.
        call.authority.check("sign", item.kind(), item.id().as_str())?;
        let copy = call.copy(&item, destination)?;
        result["destination"] = json!(copy.space());
        result["copied_to"] = copy.path().to_string_lossy().into();
    }
    if item.is_folder() {
        result["files"] = item.helpers.keys().map(String::as_str).collect();
    }
    if !definition.problems.is_empty() {
        result["problems"] = definition.problems.iter().take(10).map(|problem| problem.at(item.path())).collect();
    }
    result["metadata"] = metadata(definition);

    let text = arguments.text("file").map_or(Ok(item.text().into()), |name| helper(&item, name))?;
    let (text, limit) = match call.is_for_model() {
        true => (call.redact_text(&text), library.limits()?.result_size()),
        false => (text, usize::MAX),
    };
    let room = limit.saturating_sub(size(&result) + 100).max(limit / 8);
    let (content, next) = page(&text, arguments.number("offset").unwrap_or(0), room)?;
    result["content"] = content.into();
    next.into_iter().for_each(|next| result["next_offset"] = next.into());
    Ok(result)
}

fn metadata(definition: Definition) -> Value {
    let Definition { name, version, description, metadata: more, permissions, effects, .. } = definition;
    let mut metadata = json!({"name": name, "version": version, "description": description});
    more.into_iter().for_each(|(key, value)| metadata[key] = value);
    effects.into_iter().for_each(|effects| metadata["effects"] = json!(effects));
    if !permissions.is_empty() {
        metadata["permissions"] = json!(permissions);
    }
    metadata
}

fn helper(item: &Item, name: &str) -> Result<String> {
    let Some((_, bytes)) = item.helpers().find(|(helper, _)| *helper == name.trim_start_matches("./")) else {
        let message = format!("`{}` has no file `{}`.", item.id(), shorten(name, 100));
        return Err(Error::new(Code::NotFound, message, "Load it without `file` to see its `files`."));
    };
    String::from_utf8(bytes.into_owned())
        .map_err(|_| Error::new(Code::InvalidItem, format!("`{name}` is not text."), "Read it with a tool."))
}
