//! Runs one typed step.

use lilux::{Call, Code, Error, Object, Result, Run, chain::SUBPROCESS};
use rye_format::directive::{Piece, Typed, Values};
use serde_json::{Value, json};

use crate::trust::audit::{self, Event, STEP};

fn without_value(placeholder: &str) -> Error {
    let hint = "Give that input, or check the earlier step's result in `steps`. `{input:name?}` may be left out.";
    Error::new(Code::InvalidParameters, format!("`{placeholder}` has no value."), hint)
}

/// Does `work` as the step `name`, with an entry in the audit log.
pub(super) fn logged<T>(name: &str, call: &Call, work: impl FnOnce(&Call) -> Result<T>) -> Result<T> {
    let (call, started) = (call.in_span(name), std::time::Instant::now());
    let outcome = work(&call);
    let (code, duration_ms) =
        (json!(outcome.as_ref().err().map(Error::code)), Some(started.elapsed().as_millis() as u64));
    let event =
        Event { action: STEP, id: name, outcome: code.as_str().unwrap_or("success"), duration_ms, ..Event::default() };
    audit::append(event, &call);
    outcome
}

/// Returns the step's `data`, and what a command printed if that was JSON. `call` holds only the directive's permissions.
pub(super) fn perform(
    typed: &Typed,
    values: &Values<'_>,
    run: &Run<'_>,
    call: &Call,
) -> Result<(Value, Option<String>)> {
    let Typed::Tool { id, parameters } = typed else {
        let (part, missing) = typed.part(values).expect("it is not a tool");
        part.parameters.values().try_for_each(|value| call.exit().refuse_markers(value))?;
        let data = missing.map_or_else(|| run.part(part, call), |written| Err(without_value(&written)))?;
        let printed = data["stdout"].as_str().filter(|_| matches!(typed, Typed::Part(SUBPROCESS, _)));
        let Some((json, printed)) = printed.and_then(|text| Some((lilux::json::of_output(text)?, text))) else {
            return Ok((data, None));
        };
        data.get("stderr")
            .filter(|text| *text != "")
            .into_iter()
            .for_each(|text| call.exit().add_beside("stderr", text.clone()));
        return Ok((json, Some(printed.into())));
    };
    let (id, library) = (values.fill(id), call.library());
    let tool = library.find(Some("tool"), &id, None).and_then(|item| library.define(&item));
    let schema = tool.ok().and_then(|definition| definition.input_schema).unwrap_or_default();
    let mut given = Object::new();
    for (name, text) in parameters {
        let pieces = values.pieces(text);
        if let Some(Piece::Value(written, _)) = pieces.iter().find(|piece| matches!(piece, Piece::Value(_, None))) {
            return Err(without_value(written));
        }
        let kind = &schema["properties"][name]["type"];
        let value = match &pieces[..] {
            [Piece::Value(written, Some(Value::Null))] if values.as_printed(written).is_none() => continue,
            [Piece::Value(_, Some(value))] if kind != "string" && !value.is_string() => value.clone(),
            // Markup has only text, so the tool's schema says what is meant.
            _ if kind.is_string() && kind != "string" => {
                serde_json::from_str(&values.fill(text)).unwrap_or_else(|_| values.fill(text).into())
            }
            _ => values.fill(text).into(),
        };
        given.insert(name.clone(), value);
    }
    Ok((call.execute("tool", &id, given.into())?, None))
}
