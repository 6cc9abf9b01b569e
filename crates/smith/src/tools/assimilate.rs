//! `smith/inspect_interface` and `smith/assimilate`.

use lilux::{Call, Object, Result, Space};
use rye::extension::Installed;
use serde_json::{Value, json};

use super::{next, text};
use crate::{
    import::{Importer, Recipe},
    lab::Lab,
};

const IDS_SHOWN: usize = 60;

pub(super) fn inspect(parameters: &Object, call: &Call) -> Result<Value> {
    let mut recipe = Recipe::of(parameters)?;
    recipe.source = text(parameters, "target").map(String::from);
    let importer = Importer { may_run: false, ..Importer::new(Space::User, "smith/inspect_interface", call) };
    let outcome = importer.import(None, recipe)?;
    let mut reports: Vec<_> = outcome.imports.iter().map(|import| import.interface()).collect();
    Ok(match reports.len() {
        1 if outcome.skipped.is_empty() => reports.remove(0),
        _ => json!({"kind": "settings", "servers": reports, "skipped": outcome.skipped}),
    })
}

pub(super) fn assimilate(parameters: &Object, call: &Call) -> Result<Value> {
    let (library, name, mut recipe) = (call.library(), text(parameters, "name"), Recipe::of(parameters)?);
    if parameters.get("secrets").is_some_and(|names| names.to_string().contains('=')) {
        return Err(crate::wrong("`secrets` takes names, not values.", "The person stores the values."));
    }
    let installed = name.map(|name| Installed::named(name, None, library)).transpose()?.flatten();
    if let Some(installed) = installed.as_ref().filter(|_| !recipe.has_source()) {
        recipe = Recipe::of_installed(installed, library)?.with(recipe);
    }
    let importer = Importer::new(installed.as_ref().map_or(Space::User, Installed::space), "smith/assimilate", call);
    let (outcome, lab, mut drafts) = (importer.import(name, recipe)?, Lab::open(library)?, Vec::new());
    for mut import in outcome.imports {
        let (name, earlier) = (import.name.clone(), Installed::named(&import.name, None, library)?);
        let bundle = import.draft(earlier.as_ref(), &lab, call)?;
        let items = &bundle.manifest().items;
        let ids: Vec<_> = items.iter().take(IDS_SHOWN).filter_map(|label| Some(label.split_once(':')?.1)).collect();
        drafts.push(json!({
            "extension": name,
            "kind": import.kind,
            "total": items.len(),
            "items": ids,
            "permissions": bundle.manifest().permissions,
            "skipped": import.skipped,
            "notes": import.notes,
            "next": next("verify", &name, call),
        }));
    }
    Ok(match drafts.len() {
        1 if outcome.skipped.is_empty() => drafts.remove(0),
        _ => json!({"kind": "settings", "extensions": drafts, "skipped": outcome.skipped}),
    })
}
