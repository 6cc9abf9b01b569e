//! Checks parameters against an item's schema, and fills its defaults.

use jsonschema::Validator;
use serde_json::Value;

use crate::{Chain, Error, Item, Library, Object, Problem, Result, error::shorten, request::Load};

const FAULTS_SHOWN: usize = 8;

/// A reference to another document is an error: nothing is fetched.
pub(super) fn compile(schema: &Value, item: &Item) -> Result<Validator, Problem> {
    jsonschema::validator_for(schema).map_err(|error| {
        let line = item.line_of("_schema").max(item.line_of("_SCHEMA"));
        let cause = shorten(&error.to_string(), 200);
        let cause = format!("the input schema is wrong at `#{}`: {cause}", error.instance_path());
        Problem::new(line, cause, "Make the input schema a valid, self-contained JSON Schema.")
    })
}

/// Callers put `dry_run` among the parameters by mistake. Unless the item has such a parameter, it
/// is taken for the argument of `execute`; in any spelling that is not plain, nothing runs.
pub(super) fn take_dry_run(chain: &Chain, parameters: &mut Object) -> Result<bool> {
    let refuse = |name: &str, value: &Value| {
        let message = format!(
            "`{}` has no parameter `{name}`, so {} could not keep it from running.",
            chain.head().item.id(),
            shorten(&value.to_string(), 40)
        );
        Error::parameters(message, r#"Give `"dry_run": true` beside `parameters`, or leave it out to run."#)
    };
    let has_schema =
        chain.head().definition.input_schema.as_ref().is_some_and(|schema| schema["properties"].is_object());
    let is_misspelt = |name: &str| name != "dry_run" && name.replace(['_', '-'], "").eq_ignore_ascii_case("dryrun");
    let mut undeclared = parameters.iter().filter(|(name, _)| has_schema && !chain.declares(name));
    if let Some((name, value)) = undeclared.find(|(name, value)| is_misspelt(name) && **value != false) {
        return Err(refuse(name, value));
    }
    match (!chain.declares("dry_run")).then(|| parameters.shift_remove("dry_run")).flatten() {
        None | Some(Value::Null) => Ok(false),
        Some(flag) if flag == true || flag == "true" => Ok(true),
        Some(flag) if flag == false || flag == "false" => Ok(false),
        Some(flag) => Err(refuse("dry_run", &flag)),
    }
}

pub(super) fn check(chain: &Chain, parameters: Object, library: &Library) -> Result<Object> {
    let link = chain.head();
    let Some(schema) = &link.definition.input_schema else { return Ok(parameters) };
    // The validator compares numbers as doubles.
    let beyond = |value: &Value| value.as_number().filter(|number| number.as_f64().is_none()).map(ToString::to_string);
    if let Some(number) = parameters.values().find_map(|value| crate::json::find(value, &beyond)) {
        return Err(Error::parameters(
            format!("The number {} is too large to check.", shorten(&number, 40)),
            "Give it as text.",
        ));
    }
    let compiled = chain.memo(|| compile(schema, &link.item));
    let validator = compiled
        .as_ref()
        .as_ref()
        .map_err(|problem| Error::invalid(link.item.path(), std::slice::from_ref(problem)))?;
    let slips = slips(schema, &parameters);
    let mut parameters = Value::Object(parameters);
    // Real schemas have defaults that break their own rules, and that is not the caller's fault.
    fill_defaults(schema, &mut parameters, Fill::Required);
    let describe = |error: jsonschema::ValidationError<'_>| match error.instance_path().as_str().strip_prefix('/') {
        Some(path) => format!("`{}`: {}", shorten(path, 80), shorten(&error.to_string(), 200)),
        None => shorten(&error.to_string(), 200),
    };
    let mut faults: Vec<_> = validator.iter_errors(&parameters).take(FAULTS_SHOWN).map(describe).collect();
    if !link.definition.leaves_defaults {
        fill_defaults(schema, &mut parameters, Fill::All);
    }
    let Value::Object(parameters) = parameters else { return Ok(Object::new()) };
    faults.extend(slips.iter().map(|(given, meant)| format!("`{}` may be a slip for `{meant}`", shorten(given, 80))));
    if faults.is_empty() {
        return Ok(parameters);
    }
    let load = library.spell_call(Load::new(link.item.kind(), link.item.id().as_str()));
    let hint = format!("`parameters` takes {{{}}}. For the details: {load}", shorten(&summary(schema), 1000));
    Err(Error::parameters(format!("Wrong parameters for `{}`: {}.", link.item.id(), faults.join("; ")), hint))
}

/// Undeclared names that are nearly those of parameters which were left out. The schema may allow
/// them, but the tool would then run on a default that the caller meant to change.
fn slips<'a>(schema: &'a Value, given: &Object) -> Vec<(String, &'a str)> {
    let Some(declared) = schema["properties"]
        .as_object()
        .filter(|_| schema.get("additionalProperties").is_none_or(|more| more == false))
    else {
        return Vec::new();
    };
    let plain = |name: &str| shorten(name, 80).to_lowercase().replace(['_', '-'], "");
    let meant = |name: &String| {
        let is_near =
            |known: &&String| strsim::osa_distance(&plain(known), &plain(name)) <= usize::from(known.len() > 3);
        Some((name.clone(), declared.keys().filter(|known| !given.contains_key(*known)).find(is_near)?.as_str()))
    };
    given.keys().filter(|name| !declared.contains_key(*name)).take(FAULTS_SHOWN).filter_map(meant).collect()
}

fn is_required(schema: &Value, name: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
}

#[derive(Clone, Copy, PartialEq)]
enum Fill {
    Required,
    All,
}

fn fill_defaults(schema: &Value, value: &mut Value, fill: Fill) {
    if let Value::Array(values) = value {
        return values.iter_mut().for_each(|value| fill_defaults(&schema["items"], value, fill));
    }
    let (Some(properties), Value::Object(fields)) = (schema["properties"].as_object(), value) else {
        return;
    };
    for (name, property) in properties {
        let takes_null = match &property["type"] {
            Value::String(only) => only == "null",
            Value::Array(types) => types.iter().any(|kind| kind == "null"),
            _ => true,
        };
        // Models often send null for a parameter that they mean to leave out.
        if !takes_null && !is_required(schema, name) && fields.get(name).is_some_and(Value::is_null) {
            fields.shift_remove(name);
        }
        match (fields.get_mut(name), property.get("default")) {
            (Some(given), _) => fill_defaults(property, given, fill),
            (None, _) if fill == Fill::Required && !is_required(schema, name) => {}
            (None, Some(default)) if takes_null || !default.is_null() => {
                drop(fields.insert(name.clone(), default.clone()))
            }
            (None, _) => {}
        }
    }
}

/// One line such as `path: string, depth?: integer`, with the required parameters first.
pub fn summary(schema: &Value) -> String {
    let mut properties: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    let is_needed = |name: &str, property: &Value| is_required(schema, name) && property.get("default").is_none();
    properties.sort_by_key(|(name, property)| !is_needed(name, property));
    let entry = |(name, property): (&String, &Value)| {
        format!("{name}{}: {}", if is_needed(name, property) { "" } else { "?" }, type_name(property))
    };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let undescribed =
        required.filter(|name| schema["properties"].get(name).is_none()).map(|name| format!("{name}: any"));
    undescribed.chain(properties.into_iter().map(entry)).collect::<Vec<_>>().join(", ")
}

fn type_name(property: &Value) -> String {
    let either = |names: Vec<String>| names.join("|");
    let choices = property["enum"].as_array().map(|values| either(values.iter().map(Value::to_string).collect()));
    match (choices.filter(|choices| choices.len() <= 80), &property["type"]) {
        (Some(choices), _) => choices.replace('"', "'"),
        (_, Value::String(kind)) if kind == "array" && property["items"]["type"].is_string() => {
            format!("{}[]", property["items"]["type"].as_str().unwrap_or_default())
        }
        (_, Value::String(kind)) => kind.clone(),
        (_, Value::Array(kinds)) => either(kinds.iter().filter_map(Value::as_str).map(String::from).collect()),
        _ => "any".into(),
    }
}
