//! Native tools. A tool's description, its schema and its checks all follow from the type of its parameters.
//!
//! The type's doc comment is the description, and each field's is that parameter's.

use lilux::{Call, Code, Context, Effects, Error, Object, Result, Space};
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// What a tool's parameters do not say about it.
#[derive(Clone, Copy)]
pub struct Traits {
    /// Whether it changes anything. `None` if that depends on the call.
    pub effects: Option<Effects>,
    /// Whether a parameter may hold a `[redacted NAME]` marker, since the tool stores none.
    pub takes_redacted_text: bool,
}

/// A tool that only looks.
pub const READS: Traits = Traits { effects: Some(Effects::Read), takes_redacted_text: false };
/// A tool that changes something.
pub const WRITES: Traits = Traits { effects: Some(Effects::Write), ..READS };
/// A tool that does either.
pub const VARIES: Traits = Traits { effects: None, ..READS };

/// A space that can be written to, as a parameter.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
#[expect(missing_docs, reason = "a variant's doc would go into each schema")]
pub enum Writable {
    Project,
    User,
}

impl From<Writable> for Space {
    fn from(space: Writable) -> Self {
        if space == Writable::User { Self::User } else { Self::Project }
    }
}

/// Adds the bundled tool `id`. What `run` returns is the result's `data`.
pub fn add<P: DeserializeOwned + JsonSchema + 'static, R: Serialize + 'static>(
    context: &mut Context,
    id: &'static str,
    traits: Traits,
    run: fn(&P, &Call) -> Result<R>,
) {
    context.generate(&format!("tools/{id}.yaml"), move || {
        file(settings().into_generator().into_root_schema_for::<P>(), traits)
    });
    context.native("tool", id, move |parameters, call| {
        let unfit = |error: serde_json::Error| {
            let message = format!("Wrong parameters for `{id}`: {error}.");
            Error::new(Code::InvalidParameters, message, "Load the tool to see what it takes.").caused_by(error)
        };
        run(&P::deserialize(with_plain_integers(parameters)).map_err(unfit)?, call).and_then(to_data)
    });
}

pub(crate) fn to_data(result: impl Serialize) -> Result<Value> {
    serde_json::to_value(result).map_err(|error| {
        Error::new(Code::Failed, format!("The result is not JSON: {error}"), "Use folders whose paths are UTF-8.")
            .caused_by(error)
    })
}

/// To a schema, `5.0` and `1e30` are integers too. One beyond 64 bits becomes the largest.
fn with_plain_integers(parameters: &Object) -> Value {
    let plain = |value: &Value| {
        let whole = value.as_f64().filter(|number| !value.is_u64() && *number >= 0.0 && number.fract() == 0.0);
        whole.map_or_else(|| value.clone(), |number| (number as u64).into())
    };
    parameters.iter().map(|(name, value)| (name, plain(value))).collect()
}

/// For a model, shorter is better. The kernel takes a null for a parameter that was left out, so no type lists it.
fn settings() -> SchemaSettings {
    let shorten = |schema: &mut Schema| {
        let Some(keywords) = schema.as_object_mut() else { return };
        keywords.retain(|key, value| {
            !["title", "format"].contains(&key.as_str())
                && !value.is_null()
                && *value != ""
                && *value != json!([])
                && *value != json!({})
        });
        if keywords.get("additionalProperties").is_some_and(|more| more == true) {
            keywords.shift_remove("additionalProperties");
        }
        for (key, value) in keywords {
            match (key.as_str(), &mut *value) {
                ("description", Value::String(text)) => *text = text.replace('\n', " "),
                ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
                ("type", Value::Array(types)) if types.len() == 2 && types[1] == "null" => *value = types[0].take(),
                _ => {}
            }
        }
    };
    let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(shorten));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    settings
}

/// YAML, with a line of JSON for each parameter.
fn file(mut schema: Schema, Traits { effects, takes_redacted_text }: Traits) -> Vec<u8> {
    let mut text = format!("description: {}\n", schema.remove("description").unwrap_or_default());
    text.extend(effects.map(|effects| format!("effects: {}\n", json!(effects))));
    text.extend(takes_redacted_text.then_some("config: {takes_redacted_text: true}\n"));
    if let Some(Value::Object(properties)) = schema.remove("properties") {
        text += "input_schema:\n";
        text.extend(schema.as_object().into_iter().flatten().map(|(key, value)| format!("  {key}: {value}\n")));
        text += "  properties:\n";
        text.extend(properties.iter().map(|(name, property)| format!("    {name}: {property}\n")));
    }
    text.into()
}

/// For `#[serde(serialize_with = "as_mapping")]`, on pairs whose order matters.
pub(crate) fn as_mapping<S: serde::Serializer>(
    pairs: &[(impl Serialize, impl Serialize)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

/// For `#[serde(default = "number::<50>")]`.
pub(crate) fn number<const N: usize>() -> usize {
    N
}
