//! `core/system` and `core/protection`.

use std::{collections::HashMap, path::Path};

use lilux::{Call, ItemId, Library, Result, Sandbox, Space};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{native::as_mapping, operator};

/// Show this server's version, platform, project path, spaces with their item counts, sandbox level and public key.
#[derive(Deserialize, JsonSchema)]
pub(super) struct System {}

#[derive(Serialize)]
pub(super) struct Facts {
    version: &'static str,
    os: &'static str,
    arch: &'static str,
    project_path: Option<String>,
    #[serde(serialize_with = "as_mapping")]
    spaces: Vec<(Space, Contents)>,
    state: String,
    cache: String,
    sandbox: Sandbox,
    public_key: Option<String>,
}

#[derive(Serialize)]
struct Contents {
    path: Option<String>,
    /// The number of items in each kind's folder.
    #[serde(flatten, serialize_with = "as_mapping")]
    counts: Vec<(&'static str, usize)>,
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

pub(super) fn describe(_: &System, call: &Call) -> Result<Facts> {
    let library = call.library();
    let contents = |space| {
        let counts = library.kinds().map(|kind| Ok((kind.folder(), library.list(kind.name(), space)?.len())));
        Ok((space, Contents { path: library.root(space).as_deref().map(text), counts: counts.collect::<Result<_>>()? }))
    };
    Ok(Facts {
        version: env!("CARGO_PKG_VERSION"),
        os: std::env::consts::OS,
        arch: std::env::consts::ARCH,
        project_path: library.project().map(text),
        spaces: Space::ALL.into_iter().map(contents).collect::<Result<_>>()?,
        state: text(&library.places().state),
        cache: text(&library.places().cache),
        sandbox: Sandbox::here(),
        public_key: operator::existing_key(call).unwrap_or_default(),
    })
}

/// List which bundled items are protected, which items shadow others, and which files are ignored for using a
/// protected id.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Protection {
    /// Report on this id only
    item_id: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Report {
    /// By kind, as is `shadowable`.
    #[serde(serialize_with = "as_mapping")]
    protected: Vec<(&'static str, Vec<ItemId>)>,
    #[serde(serialize_with = "as_mapping")]
    shadowable: Vec<(&'static str, Vec<ItemId>)>,
    shadowing: Vec<Shadow>,
    ignored: Vec<Ignored>,
    #[serde(skip_serializing_if = "Option::is_none")]
    is_protected: Option<bool>,
}

/// An item that hides another of its id.
#[derive(Debug, Serialize)]
pub struct Shadow {
    /// The id of both.
    pub id: ItemId,
    r#type: &'static str,
    /// Its space.
    pub source: Space,
    /// The space of the one that it hides.
    pub shadows: Space,
}

#[derive(Serialize)]
struct Ignored {
    id: ItemId,
    r#type: &'static str,
    path: String,
}

/// Each item that hides another.
pub fn shadowing(library: &Library) -> Result<Vec<Shadow>> {
    let mut found = Vec::new();
    for kind in library.kinds().map(|kind| kind.name()) {
        let mut later = HashMap::new();
        for source in Space::ALL.into_iter().rev() {
            for id in library.list(kind, source)?.into_iter().map(|item| item.id) {
                let hidden = later.insert(id.clone(), source).filter(|hidden| *hidden != source);
                found.extend(hidden.map(|shadows| Shadow { id, r#type: kind, source, shadows }));
            }
        }
    }
    Ok(found)
}

pub(super) fn protection(parameters: &Protection, call: &Call) -> Result<Report> {
    let (library, asked) = (call.library(), parameters.item_id.as_deref().map(ItemId::new).transpose()?);
    let is_asked = |id: &ItemId| asked.as_ref().is_none_or(|asked| asked == id);
    let (mut protected, mut shadowable) = (Vec::new(), Vec::new());
    for kind in library.kinds() {
        let bundled = library.list(kind.name(), Space::Bundled)?.into_iter().map(|item| item.id);
        let (fixed, open): (Vec<_>, _) = bundled.filter(is_asked).partition(|id| kind.protects(id));
        protected.push((kind.name(), fixed));
        shadowable.push((kind.name(), open));
    }
    let ignored =
        library.ignored().into_iter().map(|file| Ignored { id: file.id, r#type: file.kind, path: text(&file.path) });
    Ok(Report {
        is_protected: asked.as_ref().map(|_| protected.iter().any(|(_, ids)| !ids.is_empty())),
        protected,
        shadowable,
        shadowing: shadowing(library)?.into_iter().filter(|shadow| is_asked(&shadow.id)).collect(),
        ignored: ignored.collect(),
    })
}
