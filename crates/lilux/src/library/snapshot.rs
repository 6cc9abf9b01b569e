//! Reads an item's files, within limits.

use std::{collections::BTreeMap, path::Path};

use super::{listing::Shape, walk::is_folder};
use crate::{
    Code, Error, Item, Library, Listed, Result, Space,
    id::MAX_DEPTH,
    item::{MAX_ENTRY_BYTES, is_litter, too_large},
};

const MAX_FOLDER_BYTES: u64 = 32 << 20;
const MAX_FOLDER_ENTRIES: usize = 2000;

impl Library {
    /// Reads an item whole.
    pub fn open(&self, listed: &Listed) -> Result<Item> {
        let entry = self.file(&listed.path, listed.space, MAX_ENTRY_BYTES)?;
        let helpers = listed.path.parent().filter(|_| listed.is_folder).map(|folder| self.helpers(listed, folder));
        Item::new(listed.clone(), entry, helpers.transpose()?.unwrap_or_default())
    }

    /// Reads only the entry file, which is all that search needs.
    pub(crate) fn open_entry(&self, listed: &Listed) -> Result<Item> {
        Item::new(listed.clone(), self.file(&listed.path, listed.space, MAX_ENTRY_BYTES)?, BTreeMap::new())
    }

    fn file(&self, path: &Path, space: Space, limit: u64) -> Result<Vec<u8>> {
        if let Some(bytes) = self.overlay.as_ref().and_then(|overlay| overlay.files.get(path)) {
            return if bytes.len() as u64 > limit { Err(too_large(path, limit)) } else { Ok(bytes.clone()) };
        } else if space != Space::Bundled {
            return self.disk().read(path, limit);
        }
        let bytes = self.bundled_file(&path.to_string_lossy().replace('\\', "/"));
        bytes.map(|bytes| bytes.to_vec()).ok_or_else(|| Error::io("read", path, &std::io::ErrorKind::NotFound.into()))
    }

    fn helpers(&self, listed: &Listed, root: &Path) -> Result<BTreeMap<String, Vec<u8>>> {
        let too_large = || {
            let limits = format!("{MAX_FOLDER_ENTRIES} files, {} MiB or {MAX_DEPTH} levels", MAX_FOLDER_BYTES >> 20);
            let hint = "Keep installed packages and bulky data in the project, outside the item's folder.";
            Error::new(Code::TooLarge, format!("{} holds more than {limits}.", root.display()), hint)
        };
        let (mut helpers, mut room, mut seen) = (BTreeMap::new(), MAX_FOLDER_BYTES, 0);
        let mut pending = vec![(root.to_owned(), String::new())];
        while let Some((folder, prefix)) = pending.pop() {
            for (name, shape) in self.listing(&folder)?.iter().filter(|(name, _)| !is_litter(name)) {
                let path = folder.join(&**name);
                seen += 1;
                if seen > MAX_FOLDER_ENTRIES || prefix.matches('/').count() >= MAX_DEPTH {
                    return Err(too_large());
                }
                if *shape == Shape::Link {
                    self.check_link(&path, listed.space)?;
                }
                if is_folder(&path, *shape) {
                    pending.push((path, format!("{prefix}{name}/")));
                } else if path != listed.path {
                    let bytes = self.file(&path, listed.space, room);
                    let bytes =
                        bytes.map_err(|error| if error.code() == Code::TooLarge { too_large() } else { error })?;
                    room = room.saturating_sub(bytes.len() as u64);
                    helpers.insert(format!("{prefix}{name}"), bytes);
                }
            }
        }
        Ok(helpers)
    }
}
