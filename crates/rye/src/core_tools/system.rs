//! `core/system` and `core/protection`.

use lilux::{Call, ItemId, Object, Result, Space};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::signature::keys;

/// Show this server's version, platform, project path, spaces with their item counts, sandbox level and public key.
#[derive(Deserialize, JsonSchema)]
pub(super) struct System {}

pub(super) fn describe(_: &System, call: &Call) -> Result<Value> {
    let (library, places) = (call.library(), call.library().places());
    let mut spaces = Object::new();
    for space in [Space::Project, Space::User, Space::Bundled] {
        let mut facts = json!({"path": library.root(space).map(|root| root.display().to_string())});
        for kind in library.kinds() {
            facts[kind.folder()] = library.list(kind.name(), space)?.len().into();
        }
        spaces.insert(space.to_string(), facts);
    }
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "os": std::env::consts::OS,
        "arch": std::env::consts::ARCH,
        "project_path": library.project().map(|project| project.to_string_lossy()),
        "spaces": spaces,
        "state": places.state.to_string_lossy(),
        "cache": places.cache.to_string_lossy(),
        "sandbox": library.sandbox(),
        "public_key": keys::public_key(library).as_ref().map(keys::spell),
    }))
}

/// List which bundled items are protected, which items shadow others, and which files are ignored for using a
/// protected id.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Protection {
    /// Report on this id only
    item_id: Option<String>,
}

pub(super) fn protection(parameters: &Protection, call: &Call) -> Result<Value> {
    let library = call.library();
    let asked = parameters.item_id.as_deref().map(ItemId::new).transpose()?;
    let (mut protected, mut shadowable, mut shadowing) = (Object::new(), Object::new(), Vec::new());
    let mut is_protected = false;
    for kind in library.kinds() {
        let list = |space| {
            library.list(kind.name(), space).map(|items| {
                items.into_iter().map(|item| item.id).filter(|id| asked.as_ref().is_none_or(|asked| asked == id))
            })
        };
        let bundled: Vec<_> = list(Space::Bundled)?.collect();
        let (fixed, open): (Vec<_>, Vec<_>) = bundled.iter().partition(|id| kind.protects(id));
        is_protected |= !fixed.is_empty();
        protected.insert(kind.name().into(), json!(fixed));
        shadowable.insert(kind.name().into(), json!(open));
        let mut later: std::collections::HashMap<_, _> =
            bundled.iter().map(|id| (id.clone(), Space::Bundled)).collect();
        for space in [Space::User, Space::Project] {
            for id in list(space)? {
                let hidden = later.insert(id.clone(), space).filter(|hidden| *hidden != space);
                shadowing.extend(
                    hidden.map(|hidden| json!({"id": id, "type": kind.name(), "source": space, "shadows": hidden})),
                );
            }
        }
    }
    let ignored = library
        .ignored()
        .into_iter()
        .map(|file| json!({"id": file.id, "type": file.kind, "path": file.path.to_string_lossy()}));
    let mut report = json!({"protected": protected, "shadowable": shadowable, "shadowing": shadowing, "ignored": Value::from_iter(ignored)});
    asked.into_iter().for_each(|_| report["is_protected"] = is_protected.into());
    Ok(report)
}
