//! The `load` tool.

use crate::{
    Call, Code, Definition, Error, Item, Result, Space,
    error::shorten,
    execution::output::{page, size},
    reply::{Copied, Loaded, Metadata},
    request::{Load, space, to_object},
};

/// Room in a result for its `next_offset`, and for markers that redaction may add.
const SPARE: usize = 87;

pub(super) fn load(request: &Load, call: &Call) -> Result<Loaded> {
    let (library, source) = (&call.library, space("source", request.source.as_deref())?);
    let spaces = source.as_ref().map_or(&Space::ALL[..], std::slice::from_ref);
    let found = library.resolve(&library.kinds_named(request.item_type.as_deref())?, &request.item_id, spaces)?;
    call.authority.check("load", found.listed.kind, found.listed.id.as_str())?;
    let item = library.open(&found.listed)?;
    let definition = library.define(&item)?;
    if let Some(wanted) =
        request.version.as_deref().filter(|v| *v != "latest" && Some(*v) != definition.version.as_deref())
    {
        let has = definition.version.as_deref().unwrap_or("none");
        let message = format!("`{}` has version {has}, not {}.", item.id(), shorten(wanted, 60));
        return Err(Error::new(Code::NotFound, message, "Leave `version` out, or look in another `source`."));
    }

    let text = request.file.as_deref().map_or(Ok(item.text().into()), |name| helper(&item, name))?;
    let destination = space("destination", request.destination.as_deref())?;
    if destination.is_none() && request.destination.is_some() {
        return Err(Error::parameters("`destination` must name one space.", "Use project or user."));
    }
    let copy = |destination| {
        // A copy can change which item an id means, as signing can.
        call.authority.check("sign", item.kind(), item.id().as_str())?;
        let copy = call.writer().copy(&item, destination)?;
        Ok(Copied { destination: copy.space(), copied_to: copy.path().to_string_lossy().into() })
    };
    let Definition { name, version, description, metadata: more, permissions, effects, problems, .. } = definition;
    let loaded = Loaded {
        identity: found.identity(),
        path: item.path().to_string_lossy().into(),
        signature: library.signature(&item),
        copy: destination.map(copy).transpose()?,
        files: item.is_folder().then(|| item.stored_helpers().keys().cloned().collect()),
        problems: problems.iter().take(10).map(|problem| problem.at(item.path())).collect(),
        metadata: Metadata { name, version, description, more, effects, permissions },
        content: String::new(),
        next_offset: None,
    };
    let (text, limit) = match call.is_for_model() {
        true => (call.exit().redact_text(&text), library.limits()?.result_size()),
        false => (text, usize::MAX),
    };
    let room = limit.saturating_sub(size(&to_object(&loaded).into()) + SPARE).max(limit / 8);
    let (content, next_offset) = page(&text, request.offset.unwrap_or(0), room)?;
    Ok(Loaded { content: content.into(), next_offset, ..loaded })
}

fn helper(item: &Item, name: &str) -> Result<String> {
    let Some((_, bytes)) = item.helpers().find(|(helper, _)| *helper == name.trim_start_matches("./")) else {
        let message = format!("`{}` has no file `{}`.", item.id(), shorten(name, 100));
        return Err(Error::new(Code::NotFound, message, "Load it without `file` to see its `files`."));
    };
    String::from_utf8(bytes.into_owned())
        .map_err(|_| Error::new(Code::InvalidItem, format!("`{name}` is not text."), "Read it with a tool."))
}
