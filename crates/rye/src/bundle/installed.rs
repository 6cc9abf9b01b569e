//! An extension in a space: its lockfile, its files, and what the state folder keeps of it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use lilux::{Code, Digest, Error, Item, Library, Overwrite, Result, Space};
use rye_format::{
    archive::{Files, MAX_BYTES},
    is_name,
};
use serde::{Deserialize, Serialize};

use super::{Bundle, Manifest, survey::label};
use crate::{lockfile, origin, signature};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lockfile {
    lockfile_version: u64,
    pub(crate) version: String,
    /// Of the bundle.
    pub(crate) digest: String,
    /// Each item's digest, by `type:id`.
    pub(crate) items: BTreeMap<String, String>,
    /// Its files that are not an item's entry. What else lies in its folders is the user's own.
    pub(crate) files: Vec<String>,
}

impl Lockfile {
    /// Whether the lockfile lists the file: by its path, or as the entry of an item.
    pub(crate) fn owns(&self, path: &str, library: &Library) -> bool {
        let as_item = || {
            let (folder, rest) = path.split_once('/')?;
            let kind = library.kinds().find(|kind| kind.folder() == folder)?;
            let (layout, (above, name)) = (library.layout(kind), rest.rsplit_once('/')?);
            let mut ids = layout.stem(rest).into_iter().chain(layout.is_entry(name).then_some(above));
            Some(ids.any(|id| self.items.contains_key(&format!("{}:{id}", kind.name()))))
        };
        self.files.iter().any(|file| file == path) || as_item() == Some(true)
    }

    pub(crate) fn new(bundle: &Bundle, digest: String, items: BTreeMap<String, String>, files: Vec<String>) -> Self {
        Self { lockfile_version: lockfile::VERSION, version: bundle.manifest().version.clone(), digest, items, files }
    }
}

/// Where an extension is, or would be.
#[derive(Debug, Clone)]
pub(crate) struct Site {
    pub(crate) name: String,
    pub(crate) space: Space,
    pub(crate) root: PathBuf,
}

impl Site {
    pub(crate) fn new(name: &str, space: Space, library: &Library) -> Option<Self> {
        Some(Self { name: name.into(), space, root: library.root(space).filter(|_| is_name(name))? })
    }

    /// Relative to the space, as all paths here are.
    pub(crate) fn lock_path(&self) -> String {
        format!("lockfiles/extension/{}.json", self.name)
    }

    pub(crate) fn origin_path(&self) -> String {
        origin::lock_path("extension", &self.name)
    }

    pub(crate) fn folders(&self, library: &Library) -> Vec<String> {
        let folders = library.kinds().map(|kind| kind.folder()).chain(["extensions"]);
        folders.map(|folder| format!("{folder}/{}", self.name)).collect()
    }

    /// Earlier versions, and whether its source has changed.
    pub(crate) fn records(&self, library: &Library) -> PathBuf {
        let place = Digest::of([self.root.as_os_str().as_encoded_bytes()]).to_string();
        Self::all_records(library).join(format!("{}-{}", self.name, &place[..12]))
    }

    pub(crate) fn all_records(library: &Library) -> PathBuf {
        library.places().state.join("extensions-v1")
    }

    pub(crate) fn lock(&self, library: &Library) -> Result<Option<Arc<Lockfile>>> {
        lockfile::read_shared(&self.root.join(self.lock_path()), 16 << 20, || "Restore the file.".into(), library)
    }

    /// All that is in its folders now.
    pub(crate) fn read(&self, library: &Library) -> Result<Files> {
        let (mut files, mut pending, mut room) = (Files::new(), self.folders(library), MAX_BYTES as u64);
        while let Some(folder) = pending.pop() {
            let entries = match std::fs::read_dir(self.root.join(&folder)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                other => other.map_err(|error| Error::io("read", &self.root.join(&folder), &error))?,
            };
            for entry in entries.flatten() {
                let path = format!("{folder}/{}", entry.file_name().to_string_lossy());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.extend((entry.file_name() != "__pycache__").then_some(path));
                } else {
                    let bytes = library.disk().read(&entry.path(), room)?;
                    room -= bytes.len() as u64;
                    files.insert(path, bytes);
                }
            }
        }
        Ok(files)
    }
}

/// An extension that is in the project or the user space.
#[derive(Debug, Clone)]
pub struct Installed {
    pub(crate) site: Site,
    pub(crate) lock: Arc<Lockfile>,
}

impl Installed {
    pub(crate) fn at(name: &str, space: Space, library: &Library) -> Result<Option<Self>> {
        let Some(site) = Site::new(name, space, library) else { return Ok(None) };
        Ok(site.lock(library)?.map(|lock| Self { site, lock }))
    }

    /// The project's, then the user's, by name.
    pub fn all(library: &Library) -> Result<Vec<Self>> {
        library.disk().recover()?;
        let mut all = Vec::new();
        for space in [Space::Project, Space::User] {
            let folder = library.root(space).and_then(|root| std::fs::read_dir(root.join("lockfiles/extension")).ok());
            let files = folder.into_iter().flatten().flatten().map(|entry| entry.file_name());
            let mut names: Vec<_> =
                files.filter_map(|file| Some(file.to_str()?.strip_suffix(".json")?.to_owned())).collect();
            names.sort();
            for name in names {
                all.extend(Self::at(&name, space, library)?);
            }
        }
        Ok(all)
    }

    /// The one called `name`: in `space`, or else the project's before the user's.
    pub fn named(name: &str, space: Option<Space>, library: &Library) -> Result<Option<Self>> {
        library.disk().recover()?;
        let spaces =
            [Space::Project, Space::User].into_iter().filter(|candidate| space.is_none_or(|space| space == *candidate));
        spaces.filter_map(|space| Self::at(name, space, library).transpose()).next().transpose()
    }

    /// The same, for one that must be there.
    pub fn find(name: &str, space: Option<Space>, library: &Library) -> Result<Self> {
        if let Some(found) = Self::named(name, space, library)? {
            return Ok(found);
        }
        let names: Vec<_> = Self::all(library)?.into_iter().map(|extension| extension.site.name).collect();
        let hint =
            if names.is_empty() { "None is installed.".into() } else { format!("Installed: {}.", names.join(", ")) };
        Err(Error::new(Code::NotFound, format!("There is no extension {name:?}."), hint))
    }

    /// The one that installed `item`, if that is unchanged since.
    pub(crate) fn of_item(item: &Item, library: &Library) -> Option<Self> {
        Self::at(item.id().folder()?, item.space(), library).ok()?.filter(|extension| extension.pins(item, library))
    }

    /// The one that installed an item of this id, edited since or not.
    pub(crate) fn listing(item: &Item, library: &Library) -> Option<Self> {
        Self::at(item.id().folder()?, item.space(), library).ok()?.filter(|extension| extension.lists(item))
    }

    pub(crate) fn lists(&self, item: &Item) -> bool {
        self.lock.items.contains_key(&label(item.kind(), item.id()))
    }

    pub(crate) fn pins(&self, item: &Item, library: &Library) -> bool {
        self.lock.items.get(&label(item.kind(), item.id())) == Some(&signature::digest(item, library))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.site.name
    }

    /// Its space.
    pub fn space(&self) -> Space {
        self.site.space
    }

    /// Its version.
    pub fn version(&self) -> &str {
        &self.lock.version
    }

    /// The digest of the bundle that was installed.
    pub fn digest(&self) -> &str {
        &self.lock.digest
    }

    /// Its items, each as `type:id`.
    pub fn items(&self) -> impl ExactSizeIterator<Item = &str> {
        self.lock.items.keys().map(String::as_str)
    }

    /// Those of its [`items`](Self::items) that have been edited since it was installed.
    pub fn edited(&self, library: &Library) -> Vec<String> {
        let item = |label: &str| {
            label.split_once(':').and_then(|(kind, id)| library.find(Some(kind), id, Some(self.space())).ok())
        };
        self.items()
            .filter(|label| item(label).is_some_and(|item| !self.pins(&item, library)))
            .map(String::from)
            .collect()
    }

    /// If it was pulled from a registry: its name and version there, and the registry.
    pub fn origin(&self, library: &Library) -> Option<String> {
        origin::of_extension(self.name(), self.space(), library)
    }

    /// Its manifest.
    pub fn manifest(&self, library: &Library) -> Result<Arc<Manifest>> {
        let path = Path::new("extensions").join(self.name()).join(Manifest::PATH);
        library.disk().read_parsed(&self.site.root.join(path), 16 << 20, Manifest::parse)
    }

    /// Its files as they are now, laid out as in a [`Bundle`] and without signatures.
    pub fn files(&self, library: &Library) -> Result<Files> {
        Ok(Self::unplaced(self.site.read(library)?, library))
    }

    /// The same, without what the user has added to its folders.
    pub(crate) fn own_files(&self, library: &Library) -> Result<Files> {
        let mut files = self.site.read(library)?;
        files.retain(|path, _| self.lock.owns(path, library));
        Ok(Self::unplaced(files, library))
    }

    fn unplaced(files: Files, library: &Library) -> Files {
        let unplace = |(path, bytes): (String, Vec<u8>)| {
            let (folder, rest) = path.split_once('/')?;
            let rest = rest.split_once('/')?.1;
            let own = if folder == "extensions" { rest.into() } else { format!("{folder}/{rest}") };
            Some((own, signature::strip(&path, bytes, library)))
        };
        files.into_iter().filter_map(unplace).collect()
    }

    fn marker(&self, library: &Library) -> PathBuf {
        self.site.records(library).join("changed")
    }

    /// Whether a call has found that its source no longer matches it.
    pub fn is_outdated(&self, library: &Library) -> bool {
        self.marker(library).exists()
    }

    /// Records that, or the opposite.
    pub fn mark_outdated(&self, is_outdated: bool, library: &Library) -> Result<()> {
        let marker = self.marker(library);
        if is_outdated { library.disk().write(&marker, b"", Overwrite::Yes) } else { library.disk().remove(&marker) }
    }
}
