//! A thread's result, held against the outputs that its directive declares.

use lilux::Object;
use serde_json::Value;

/// Models like to put JSON in a fence, or after a sentence.
fn object_in(text: &str) -> Option<Object> {
    serde_json::from_str(text.get(text.find('{')?..=text.rfind('}')?)?).ok()
}

/// Where no JSON was asked for, prose that only has some in it is prose.
pub(super) fn only_object(text: &str) -> Option<Object> {
    serde_json::from_str(text.trim().trim_matches('`').trim_start_matches("json")).ok()
}

fn check(result: Value, schema: &Value) -> Result<Value, String> {
    let validator = jsonschema::validator_for(schema).map_err(|error| error.to_string())?;
    let fault =
        |error: jsonschema::ValidationError<'_>| format!("{} {:.200}", error.instance_path(), error.to_string());
    let faults: Vec<_> = validator.iter_errors(&result).take(8).map(fault).collect();
    if faults.is_empty() { Ok(result) } else { Err(faults.join("; ").trim().into()) }
}

pub(super) fn of_answer(text: &str, schema: &Value) -> Result<Value, String> {
    if schema.is_null() { Ok(text.into()) } else { check(object_in(text).unwrap_or_default().into(), schema) }
}

/// Where the last step is typed, an output is a step of its name, a field of the last step's
/// result, or one of the model's last answer.
pub(super) fn of_steps(steps: Value, answer: Object, schema: &Value) -> Result<Value, String> {
    let Some(declared) = schema["properties"].as_object() else { return Ok(steps) };
    let last = steps.as_object().and_then(|all| all.values().next_back());
    let output =
        |name: &String| Some((name.clone(), last?.get(name).or(answer.get(name)).or(steps.get(name))?.clone()));
    check(declared.keys().filter_map(output).collect(), schema)
}
