//! A thread's result, held against the outputs that its directive declares.

use lilux::{Code, Error, Object};
use serde_json::Value;

use crate::directive::Directive;

/// Null if it declares none.
pub(crate) fn schema(directive: &Directive) -> Value {
    if directive.outputs.is_empty() { Value::Null } else { rye_format::tool::schema(&directive.outputs) }
}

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
pub(crate) fn of_steps(steps: Value, answer: Object, schema: &Value) -> lilux::Result<Value> {
    let Some(declared) = schema["properties"].as_object() else { return Ok(steps) };
    let last = steps.as_object().and_then(|all| all.values().next_back());
    let output =
        |name: &String| Some((name.clone(), last?.get(name).or(answer.get(name)).or(steps.get(name))?.clone()));
    check(declared.keys().filter_map(output).collect(), schema).map_err(|fault| {
        let message = format!("The steps did not give the declared outputs: {fault}.");
        Error::new(Code::Failed, message, "Name a step after each output, or have the last one return them.")
    })
}
