//! `smith/forge_registration`: writes the manifest from the items.

use lilux::{Call, Object, Result, Space};
use rye::extension::{Bundle, Files, Manifest, Survey};
use serde_json::{Value, json};

use super::{extension, next, text};
use crate::{lab::Lab, pattern, wrong};

/// A draft's items, as they would be in the user space.
pub(crate) fn survey(bundle: &Bundle, call: &Call) -> Result<Survey> {
    let name = &bundle.manifest().name;
    let mut draft = bundle.draft(Space::User, call.library());
    // A path that is relative to a project needs one, but it may be any.
    let scratch = call.library().project().is_none().then(super::checks::scratch).transpose()?;
    (draft.secrets, draft.scratch) = (Lab::secrets(name), scratch.as_ref().map(|folder| folder.path().into()));
    Survey::of(name, Space::User, &call.preview(draft)?)
}

/// Brings the manifest in `files` up to date with the items, keeping its other keys.
pub(crate) fn register(
    name: &str,
    files: &mut Files,
    change: impl FnOnce(&mut Manifest),
    call: &Call,
) -> Result<(Manifest, Survey)> {
    let mut manifest =
        files.get(Manifest::PATH).map_or_else(|| Ok(Manifest::new(name, "")), |own| Manifest::parse(own))?;
    manifest.name = name.into();
    change(&mut manifest);
    files.insert(Manifest::PATH.into(), manifest.to_bytes());
    let survey = survey(&Bundle::new(files.clone(), call.library())?, call)?;
    (manifest.items, manifest.permissions) = (survey.labels(), survey.permissions());
    if manifest.description.is_empty() {
        let first = survey.chains().next().and_then(|chain| chain.head().definition.description.lines().next());
        manifest.description = first.unwrap_or_default().into();
    }
    if manifest.version.is_empty() {
        manifest.version = Manifest::new(name, "").version;
    }
    files.insert(Manifest::PATH.into(), manifest.to_bytes());
    Ok((manifest, survey))
}

pub(super) fn run(parameters: &Object, call: &Call) -> Result<Value> {
    let (name, version) = (extension(parameters), text(parameters, "version"));
    if version.is_some_and(|version| !pattern!(r"^[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$").is_match(version)) {
        return Err(wrong("`version` is not a semantic version.", "Give three numbers, such as 1.2.0."));
    }
    let change = |manifest: &mut Manifest| {
        version.into_iter().for_each(|version| manifest.version = version.into());
        text(parameters, "description").into_iter().for_each(|own| manifest.description = own.into());
        if let Some(tags) = parameters.get("capabilities").and_then(Value::as_array) {
            manifest.capabilities = tags.iter().filter_map(Value::as_str).map(String::from).collect();
        }
    };
    let (manifest, survey) =
        Lab::open(call.library())?.change(name, "Write the manifest", |files| register(name, files, change, call))?;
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
