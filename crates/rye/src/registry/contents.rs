//! A release's items as they would lie in this library.

use lilux::{Call, Item, ItemId, Library, Result, Space};
use rye_format::{
    archive::Files,
    release::{EXTENSION, Release},
};

use crate::{bundle::Bundle, file_types};

/// What a sound release holds.
pub(super) struct Contents {
    pub(super) files: Files,
    pub(super) description: String,
    pub(super) items: Vec<Item>,
    pub(super) bundle: Option<Bundle>,
}

impl Contents {
    /// Makes the checks that a registry makes, and then validates each item as it would be in `space`.
    /// Whether the key is to be trusted is not looked into.
    pub(super) fn of(release: &Release, archive: &[u8], space: Space, call: &Call) -> Result<Self> {
        let (library, name) = (call.library(), &release.name);
        let rye_format::release::Contents { files, description, .. } =
            release.open(archive, &file_types::of(library))?;
        let bundle = (name.kind == EXTENSION).then(|| Bundle::new(files.clone(), library)).transpose()?;
        let call =
            bundle.as_ref().map_or_else(|| Ok(call.clone()), |bundle| call.preview(bundle.draft(space, library)))?;
        let items = match bundle {
            Some(_) => items_below(&name.id, space, call.library())?,
            None => vec![call.writer().compose(&name.kind, &ItemId::new(&name.id)?, space, files.clone())?],
        };
        for item in &items {
            // An item whose executor or parent is not here has been checked as far as it can be.
            if call.library().define(item)?.executor.is_none_or(|executor| call.library().has(item.kind(), &executor)) {
                call.writer().validate(item)?;
            }
        }
        Ok(Self { files, description, items, bundle })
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
