//! Copies of the items that were replaced, moved or deleted.

use lilux::{Digest, Item, Library, Overwrite, Result};
use rye_format::archive::{Files, files_of, pack};

/// Keeps an item that is about to be replaced, in the state folder.
pub(crate) fn keep_copy_of(item: &Item, library: &Library) -> Result<()> {
    keep_copy(&files_of(item, item.stored()), library).map(drop)
}

pub(crate) fn keep_copy(files: &Files, library: &Library) -> Result<String> {
    let archive = pack(files);
    let path = library.places().state.join(format!("replaced-v1/{}.tar", &Digest::of([&archive]).to_string()[..16]));
    library.disk().write(&path, &archive, Overwrite::Yes).map(|()| path.display().to_string())
}
