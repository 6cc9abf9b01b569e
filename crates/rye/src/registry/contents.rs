//! A release's items as they would lie in this library.

use std::collections::BTreeSet;

use lilux::{Call, Item, ItemId, Library, Permissions, Result, Space};
use rye_format::{
    archive::Files,
    release::{EXTENSION, Release},
    requirements::Requirement,
};

use crate::{bundle::Bundle, file_types};

/// What a sound release holds.
pub(super) struct Contents {
    pub(super) files: Files,
    pub(super) description: String,
    pub(super) items: Vec<Item>,
    pub(super) bundle: Option<Bundle>,
    /// All that its items ask for.
    pub(super) asks: Permissions,
    pub(super) requires: Vec<Requirement>,
    pub(super) references: BTreeSet<(&'static str, String)>,
}

impl Contents {
    /// Makes the checks that a registry makes, and then validates each item as it would be in `space`.
    /// Whether the key is to be trusted is not looked into.
    pub(super) fn of(release: &Release, archive: &[u8], space: Space, call: &Call) -> Result<Self> {
        let (library, name) = (call.library(), &release.name);
        let rye_format::release::Contents { files, description, items, requires, references } =
            release.open(archive, &file_types::of(library))?;
        let mut asks = Permissions::default();
        items.iter().for_each(|(_, needs)| asks.add(&needs.permissions));
        asks.calls.clear();
        let bundle = (name.kind == EXTENSION).then(|| Bundle::new(files.clone(), library)).transpose()?;
        let call =
            bundle.as_ref().map_or_else(|| Ok(call.clone()), |bundle| call.preview(bundle.draft(space, library)))?;
        let items = match bundle {
            Some(_) => items_below(&name.id, space, call.library())?,
            None => vec![call.writer().compose(&name.kind, &ItemId::new(&name.id)?, space, files.clone())?],
        };
        for item in &items {
            // Another release may bring the executor or the parent, in place of any that is here.
            let is_foreign = |executor: String| references.contains(&(item.kind(), executor));
            if !call.library().define(item)?.executor.is_some_and(is_foreign) {
                call.writer().validate(item)?;
            }
        }
        Ok(Self { files, description, items, bundle, asks, requires, references })
    }
}

/// The items whose ids start with `folder`.
pub(super) fn items_below(folder: &str, space: Space, library: &Library) -> Result<Vec<Item>> {
    let lists = library.kinds().map(|kind| library.list(kind.name(), space)).collect::<Result<Vec<_>>>()?;
    lists
        .iter()
        .flatten()
        .filter(|listed| listed.id.folder() == Some(folder))
        .map(|listed| library.open(listed))
        .collect()
}
