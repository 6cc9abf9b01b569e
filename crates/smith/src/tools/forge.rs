//! `smith/forge_registration`: writes the manifest from the items.

use std::collections::BTreeMap;

use lilux::{Call, Result};
use rye::extension::Manifest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::next;
use crate::{lab::Lab, manifest, pattern, wrong};

/// Write a draft extension's manifest, with its items, permissions, capability tags and version. Do it after adding or
/// removing items.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Forge {
    extension: String,
    /// Such as 1.2.0
    version: Option<String>,
    description: Option<String>,
    /// Tags for what it provides
    #[schemars(length(max = 32), inner(pattern("^[A-Za-z0-9][A-Za-z0-9_.:/-]{0,63}$")))]
    capabilities: Option<Vec<String>>,
}

#[derive(Serialize)]
pub(super) struct Forged {
    extension: String,
    manifest: Manifest,
    next: String,
    /// Why each item that is not valid is not, by its id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    invalid: BTreeMap<String, String>,
}

pub(super) fn run(parameters: &Forge, call: &Call) -> Result<Forged> {
    let (name, version) = (parameters.extension.as_str(), parameters.version.as_deref());
    if version.is_some_and(|version| !pattern!(r"^[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$").is_match(version)) {
        return Err(wrong("`version` is not a semantic version.", "Give three numbers, such as 1.2.0."));
    }
    let change = |manifest: &mut Manifest| {
        version.into_iter().for_each(|version| manifest.version = version.into());
        parameters.description.as_deref().into_iter().for_each(|description| manifest.description = description.into());
        if let Some(tags) = &parameters.capabilities {
            manifest.capabilities = tags.clone();
        }
    };
    let (manifest, survey) = Lab::open(call.library())?
        .change(name, "Write the manifest", |files| manifest::update(name, files, change, call))?;
    let invalid =
        survey.failures().iter().map(|(item, error)| (item.id.to_string(), crate::clip(&error.to_string(), 300)));
    Ok(Forged { extension: name.into(), manifest, next: next("verify", name, call), invalid: invalid.collect() })
}
