//! A form from an item's schema, and the parameters that its fields stand for.

use lilux::json::plain;
use lilux::{Error, Object, Result, visible};
use maud::{Markup, html};
use rye_pages::text;
use serde_json::Value;

/// Starts the name of each parameter's field.
const PREFIX: &str = "parameter.";
/// The field for all parameters at once, where no schema names them.
const WHOLE: &str = "parameters";

enum Control<'a> {
    Text,
    Number,
    Choice(Vec<&'a Value>),
    Json,
}

fn control(property: &Value) -> Control<'_> {
    static BOOLEANS: [Value; 2] = [Value::Bool(true), Value::Bool(false)];
    // A schema for "this or nothing" lists null among its types.
    let alternatives =
        property["anyOf"].as_array().or(property["oneOf"].as_array()).into_iter().flatten().map(|one| &one["type"]);
    let types = property["type"].as_array().into_iter().flatten().chain([&property["type"]]).chain(alternatives);
    match (
        property["enum"].as_array(),
        &Vec::from_iter(types.filter_map(Value::as_str).filter(|name| *name != "null"))[..],
    ) {
        (Some(choices), _) => Control::Choice(choices.iter().collect()),
        (_, []) if ["$ref", "anyOf", "oneOf", "allOf", "properties"].iter().any(|key| property.get(key).is_some()) => {
            Control::Json
        }
        (_, ["string"] | []) => Control::Text,
        (_, ["integer" | "number"]) => Control::Number,
        (_, ["boolean"]) => Control::Choice(BOOLEANS.iter().collect()),
        _ => Control::Json,
    }
}

fn properties(schema: &Value) -> Option<&Object> {
    schema["properties"].as_object().filter(|all| !all.is_empty())
}

/// The fields, with the values that were `sent` last.
pub(super) fn form(schema: &Value, sent: &[(String, String)]) -> Markup {
    let value = |field: &str| sent.iter().find(|(name, _)| name == field).map_or("", |(_, value)| value.as_str());
    let Some(properties) = properties(schema) else {
        return html! {
            label.field { "Parameters" span.muted { "It declares none. If it takes some, give them as a JSON object." }
                textarea name=(WHOLE) rows="2" spellcheck="false" placeholder="{}" { "\n" (value(WHOLE)) }
            }
        };
    };
    let field = |(name, property): (&String, &Value)| {
        let (field, default) = (format!("{PREFIX}{name}"), property.get("default").map(plain));
        let is_required = default.is_none()
            && schema["required"].as_array().is_some_and(|all| all.iter().any(|required| required == name));
        let (control, given) = (control(property), value(&field));
        let notes = [
            (!is_required).then_some("Optional."),
            matches!(control, Control::Json).then_some("As JSON."),
            property["description"].as_str(),
        ];
        html! {
            label.field {
                (text(name))
                span.muted { (text(&Vec::from_iter(notes.into_iter().flatten()).join(" "))) }
                @match control {
                    Control::Number => input name=(field) value=(given) inputmode="decimal" required[is_required] placeholder=[default];,
                    Control::Choice(choices) => select name=(field) required[is_required] {
                        option value="" { (default.map_or("Choose".into(), |default| format!("Default: {}", visible(&default)))) }
                        @for (value, choice) in choices.iter().map(|choice| (choice.to_string(), choice)) { option value=(value) selected[value == given] { (visible(&plain(choice))) } }
                    },
                    // A browser drops a line end at the start of a text area, so one of ours comes first.
                    Control::Text | Control::Json => textarea name=(field) rows=(given.lines().count().clamp(1, 12)) spellcheck="false" required[is_required] placeholder=[default] { "\n" (given) },
                }
            }
        }
    };
    html! { @for row in properties.iter().map(field) { (row) } }
}

/// A field that is empty stands for no parameter.
pub(super) fn read(schema: &Value, sent: &[(String, String)]) -> Result<Object> {
    let wrong = |name: &str, error| {
        Error::parameters(format!("{name:?} is not JSON, as it must be: {error}."), "Mend it, and run it again.")
    };
    let mut parameters = Object::new();
    for (field, value) in sent.iter().filter(|(_, value)| !value.is_empty()) {
        if field == WHOLE {
            parameters.extend(serde_json::from_str::<Object>(value).map_err(|error| wrong(field, error))?);
        } else if let Some((name, property)) =
            field.strip_prefix(PREFIX).and_then(|name| properties(schema)?.get_key_value(name))
        {
            // A browser sends every line end as CRLF.
            let value = match control(property) {
                Control::Text => value.replace("\r\n", "\n").into(),
                Control::Number => value.trim().parse().map(Value::Number).map_err(|_| {
                    Error::parameters(format!("{name:?} is not a number."), "Mend it, and run it again.")
                })?,
                _ => serde_json::from_str(value).map_err(|error| wrong(name, error))?,
            };
            parameters.insert(name.clone(), value);
        }
    }
    Ok(parameters)
}
