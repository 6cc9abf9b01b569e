//! A library as it would be with one folder of items replaced. Nothing is written.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::listing::{self, Listing, Shape};
use crate::{Code, Error, Item, ItemId, Library, Result, Space, places::real_path};

/// Items that are not installed, whose ids all start with one folder.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Draft {
    /// The space in which they would be.
    pub space: Space,
    /// The first segment of their ids.
    pub folder: String,
    /// Their files, by a path such as `tools/FOLDER/count.py`. Other paths are ignored.
    pub files: BTreeMap<String, Vec<u8>>,
    /// Secrets that only these items see.
    pub secrets: BTreeMap<String, String>,
    /// A throwaway folder to use as the project.
    pub scratch: Option<PathBuf>,
    /// Whether [`Call::examine`](crate::Call::examine) should tell what they would need once installed, rather than on trial.
    pub is_installing: bool,
}

impl Draft {
    /// A draft with no secrets, in the caller's project.
    pub fn new(space: Space, folder: &str, files: BTreeMap<String, Vec<u8>>) -> Self {
        Self { space, folder: folder.into(), files, secrets: BTreeMap::new(), scratch: None, is_installing: false }
    }
}

pub(super) struct Overlay {
    /// The folders that the draft stands in for.
    owned: Vec<PathBuf>,
    pub(super) files: HashMap<PathBuf, Vec<u8>>,
    listings: HashMap<PathBuf, Listing>,

    callers_project: Option<PathBuf>,
    is_installing: bool,
    folder: String,
    secrets: BTreeMap<String, String>,
}

impl Overlay {
    fn owns(&self, path: &Path) -> bool {
        self.owned.iter().any(|folder| path.starts_with(folder))
    }

    /// `None` where the disk has the answer.
    pub(super) fn listing(&self, folder: &Path) -> Option<Listing> {
        self.listings.get(folder).cloned().or_else(|| self.owns(folder).then(Listing::default))
    }
}

impl Library {
    pub(crate) fn with_draft(&self, draft: Draft) -> Result<Self> {
        let Draft { space, folder, files, secrets, scratch, is_installing } = draft;
        let project = scratch.as_deref().map(real_path).or_else(|| self.project().map(Path::to_owned));
        let mut library = self.in_project(project);
        library.disk.is_scratch = scratch.is_some();
        let root = library.root(space).filter(|_| ItemId::new(&folder).is_ok_and(|id| id.name() == folder));
        let root = root.ok_or_else(|| {
            let message = format!("There is no folder {folder:?} to be had in the {space} space.");
            Error::new(Code::InvalidParameters, message, "Use a plain name, and the user space or a project.")
        })?;
        let owned: Vec<_> = library.kinds().map(|kind| root.join(kind.folder()).join(&folder)).collect();
        let is_owned = |path: &Path| owned.iter().any(|root| path != root && path.starts_with(root));
        let files: HashMap<_, _> = files
            .into_iter()
            .map(|(path, bytes)| (root.join(path), bytes))
            .filter(|(path, _)| is_owned(path))
            .collect();
        let mut listings = listing::of_files(files.keys());
        listings.retain(|path, _| owned.iter().any(|root| path.starts_with(root)));
        for parent in owned.iter().filter_map(|root| root.parent()) {
            let mut entries = library.listing(parent)?.to_vec();
            entries.retain(|(name, _)| **name != folder);
            entries.push((folder.as_str().into(), Shape::Folder));
            entries.sort_unstable();
            listings.insert(parent.into(), entries.into());
        }
        let callers_project = self.callers_project().map(Path::to_owned);
        library.overlay =
            Some(Arc::new(Overlay { owned, files, listings, callers_project, is_installing, folder, secrets }));
        Ok(library)
    }

    /// Whether the item belongs to a [`Draft`].
    pub fn is_draft(&self, item: &Item) -> bool {
        self.overlay.as_ref().is_some_and(|overlay| overlay.owns(item.path()))
    }

    /// Whether the project is a draft's throwaway one.
    pub fn is_scratch(&self) -> bool {
        self.disk.is_scratch
    }

    /// The project that the caller works in, which a draft's throwaway one is not.
    pub fn callers_project(&self) -> Option<&Path> {
        self.overlay.as_ref().map_or(self.project(), |overlay| overlay.callers_project.as_deref())
    }

    pub(crate) fn is_installing(&self) -> bool {
        self.overlay.as_ref().is_some_and(|overlay| overlay.is_installing)
    }

    pub(crate) fn is_preview(&self) -> bool {
        self.overlay.is_some()
    }

    pub(crate) fn draft_secret(&self, folder: &str, name: &str) -> Option<String> {
        self.overlay.as_ref().filter(|overlay| overlay.folder == folder)?.secrets.get(name).cloned()
    }
}
