//! The tools that a person has turned off one by one.
//!
//! They are in a file and not in the state store, since a starting server needs them for its first reply.

use std::{collections::BTreeSet, io::ErrorKind, path::PathBuf, sync::Arc};

use crate::{Code, Error, ItemId, Library, Overwrite, Result, state::to_json};

/// Letter case is ignored, since a file system may find an item by any.
#[derive(Default, Clone)]
pub(super) struct Disabled(Arc<BTreeSet<String>>);

impl Disabled {
    pub(super) fn read(library: &Library) -> Result<Self> {
        let (path, parse) = (library.disabled_file(), |bytes: &[u8]| serde_json::from_slice(bytes).ok().map(Self));
        match library.disk().parsed(&path, parse) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Self::default()),
            Err(error) => Err(Error::io("read", &path, &error)),
            Ok(parsed) => Option::clone(&parsed).ok_or_else(|| {
                Error::new(
                    Code::Failed,
                    format!("{} cannot be read.", path.display()),
                    "A person can delete it, which turns every tool on.",
                )
            }),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, id: &ItemId) -> bool {
        !self.is_empty() && self.0.contains(&id.as_str().to_lowercase())
    }
}

impl Library {
    fn disabled_file(&self) -> PathBuf {
        self.places().state.join("disabled-v1.json")
    }

    /// The ids that are turned off, in lower case. One stays so when its item goes, and holds for the next of that id.
    pub fn disabled(&self) -> Result<Vec<String>> {
        Ok(Disabled::read(self)?.0.iter().cloned().collect())
    }

    /// Turns the items of these ids off or on, in every project and client. One that is off is neither found nor run.
    pub fn set_disabled(&self, ids: &[String], is_disabled: bool) -> Result<()> {
        let _alone = self.disk().lock("disabled")?;
        let mut all = BTreeSet::clone(&Disabled::read(self)?.0);
        for id in ids.iter().map(|id| id.to_lowercase()) {
            all.remove(&id);
            all.extend(is_disabled.then_some(id));
        }
        self.disk().write(&self.disabled_file(), to_json(&all)?.as_bytes(), Overwrite::Yes)
    }
}
