//! `smith/forge_registration`: writes the manifest from the items.

use lilux::{Call, Object, Result};
use rye::extension::Manifest;
use serde_json::{Value, json};

use super::{extension, next, text};
use crate::{lab::Lab, manifest, pattern, wrong};

pub(super) fn run(parameters: &Object, call: &Call) -> Result<Value> {
    let (name, version) = (extension(parameters), text(parameters, "version"));
    if version.is_some_and(|version| !pattern!(r"^[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$").is_match(version)) {
        return Err(wrong("`version` is not a semantic version.", "Give three numbers, such as 1.2.0."));
    }
    let change = |manifest: &mut Manifest| {
        version.into_iter().for_each(|version| manifest.version = version.into());
        text(parameters, "description").into_iter().for_each(|description| manifest.description = description.into());
        if let Some(tags) = parameters.get("capabilities").and_then(Value::as_array) {
            manifest.capabilities = tags.iter().filter_map(Value::as_str).map(String::from).collect();
        }
    };
    let (manifest, survey) = Lab::open(call.library())?
        .change(name, "Write the manifest", |files| manifest::update(name, files, change, call))?;
    let mut result = json!({"extension": name, "manifest": manifest, "next": next("verify", name, call)});
    if !survey.failures().is_empty() {
        result["invalid"] = survey
            .failures()
            .iter()
            .map(|(item, error)| (item.id.as_str(), crate::clip(&error.to_string(), 300)))
            .collect();
    }
    Ok(result)
}
