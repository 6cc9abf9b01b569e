//! Puts items into a space.

use std::{collections::BTreeMap, path::PathBuf, time::Instant};

use crate::{
    Call, Chain, Code, Disk, Error, Item, ItemId, Library, Listed, Overwrite, Record, Request, Result, Space,
    error::shorten, execution::validate, library::protected_error,
};

/// Validates items and puts them into a space, with the policy's leave.
pub struct Writer<'a> {
    pub(super) call: &'a Call,
    pub(super) library: &'a Library,
    pub(super) disk: &'a Disk,
}

impl Call {
    /// For storing items as this call.
    pub fn writer(&self) -> Writer<'_> {
        Writer { call: self, library: &self.library, disk: self.library.disk() }
    }
}

impl Writer<'_> {
    /// The files by their real paths. Where `.ai/` is a link, an item goes without them rather than unsigned.
    pub(super) fn companions(&self, files: Vec<(PathBuf, Vec<u8>)>) -> BTreeMap<PathBuf, Vec<u8>> {
        let writable = files.into_iter().filter(|(path, _)| self.disk.check_writable(path).is_ok());
        writable.filter_map(|(path, bytes)| Some((self.disk.through_links(&path).ok()?, bytes))).collect()
    }

    /// Validates `content` as a one-file item, signs it and writes it, or else writes nothing.
    /// If the item is a folder already, its entry file is replaced and its helpers stay.
    /// Without a project, what would go there goes to the user space.
    pub fn save(
        &self,
        kind: &str,
        id: &ItemId,
        extension: &str,
        space: Space,
        content: &str,
        overwrite: Overwrite,
    ) -> Result<Item> {
        let (library, policy, started) = (self.library, self.call.policy("sign")?, Instant::now());
        let layout = library.layout(library.kind(kind)?);
        if layout.stem(&format!("item.{extension}")) != Some("item") {
            let hint = format!("Use one of: {}.", layout.file_extensions().join(", "));
            return Err(Error::parameters(format!("A {kind} cannot be a `{}` file.", shorten(extension, 40)), hint));
        }
        let (mut listed, existing) = self.place(kind, id, extension, space)?;
        let mut helpers = BTreeMap::new();
        if let Some(existing) = &existing {
            if overwrite == Overwrite::No {
                return Err(exists(existing, "To replace it, call again with `overwrite: true`; or use another id."));
            } else if existing.is_folder {
                helpers = library.open(existing)?.stored_helpers().clone();
                listed = Listed { path: existing.path.with_extension(extension), ..existing.clone() };
            }
            if listed.path.as_os_str().eq_ignore_ascii_case(&existing.path) {
                listed = existing.clone();
            }
        }
        let draft = Item::new(listed.clone(), content.into(), helpers.clone())?;
        let saved = self.validate(&draft).and_then(|chain| {
            self.request_store(&draft)?;
            let signed = policy.sign(&chain, self.call)?;
            let item = Item::new(listed, signed.text.unwrap_or_else(|| content.into()).into(), helpers)?;
            library.disk().check_writable(item.path())?;
            if overwrite == Overwrite::No && item.path().exists() {
                return Err(exists(item.listed(), "It was made while this call waited. Use another id."));
            }
            let mut files = self.companions(signed.companions);
            files.insert(library.disk().through_links(item.path())?, item.stored().into());
            // A file of another type would share the id, so it goes in the same step.
            let old = existing.map(|old| old.path).filter(|old| old != item.path());
            library
                .disk()
                .change(&Vec::from_iter(files.keys().cloned().chain(old)), &files, Overwrite::Yes)
                .map(|()| item)
        });
        let (failure, duration) = (saved.as_ref().err(), started.elapsed());
        policy.record(&Record { action: "save", asked: id.as_str(), item: Some(&draft), failure, duration }, self.call);
        saved
    }

    /// The item that `files` would be in `space`, by their paths from the folder that it would lie
    /// in: `count.py`, or `count/tool.py` and its helpers. Nothing is written.
    pub fn compose(&self, kind: &str, id: &ItemId, space: Space, files: BTreeMap<String, Vec<u8>>) -> Result<Item> {
        let layout = self.library.layout(self.library.kind(kind)?);
        let nowhere = Listed {
            kind: self.library.kind(kind)?.name(),
            id: id.clone(),
            space,
            path: PathBuf::new(),
            is_folder: false,
        };
        let item = nowhere.compose(files, &layout)?;
        let (listed, _) = self.place(kind, id, &item.extension(), space)?;
        let listed = Listed { path: listed.path.with_file_name(item.path()), is_folder: item.is_folder(), ..listed };
        Item::new(listed, item.stored().into(), item.stored_helpers().clone())
    }

    /// All that `sign` asks of an item, whatever its signature.
    pub fn validate(&self, item: &Item) -> Result<Chain> {
        validate(item, self.library, &|_| Ok(()))
    }

    /// Copies an item byte for byte, signature included. It never overwrites.
    pub(crate) fn copy(&self, item: &Item, space: Space) -> Result<Item> {
        let (mut listed, existing) = self.place(item.kind(), item.id(), &item.extension(), space)?;
        if let Some(existing) = existing {
            let same = self
                .library
                .open(&existing)
                .ok()
                .filter(|old| old.text() == item.text() && old.stored_helpers() == item.stored_helpers());
            return same.ok_or_else(|| {
                exists(&existing, "Remove it first, or replace it by executing `core/save` with `overwrite`.")
            });
        }
        let folder = listed.path.with_file_name(item.id().name());
        if item.is_folder() {
            listed =
                Listed { path: folder.join(item.path().file_name().unwrap_or_default()), is_folder: true, ..listed };
        }
        let copy = Item::new(listed, item.stored().into(), item.stored_helpers().clone())?;
        if self.library.extensions().policy.is_some() {
            self.request_store(&copy)?;
        }
        if !item.is_folder() {
            self.library.disk().write(copy.path(), copy.stored().as_bytes(), Overwrite::No)?;
            return Ok(copy);
        }
        let mut files: BTreeMap<_, _> =
            item.stored_helpers().iter().map(|(name, bytes)| (folder.join(name), bytes.clone())).collect();
        files.insert(copy.path().into(), copy.stored().into());
        self.library.disk().check_writable(&folder)?;
        self.library.disk().change(&[folder], &files, Overwrite::No).map(|()| copy)
    }

    /// Where a one-file item of this id would go, and what has that id there now.
    pub(super) fn place(
        &self,
        kind: &str,
        id: &ItemId,
        extension: &str,
        space: Space,
    ) -> Result<(Listed, Option<Listed>)> {
        let (library, kind) = (self.library, self.library.kind(kind)?);
        let space = if space == Space::Project && library.root(space).is_none() { Space::User } else { space };
        let Some(root) = library.root(space) else {
            return Err(Error::new(
                Code::Protected,
                "Nothing can be written to the bundled space.",
                "Use project or user.",
            ));
        };
        let path = root.join(kind.folder()).join(format!("{id}.{}", extension.to_lowercase()));
        let listed = Listed { kind: kind.name(), id: id.clone(), space, path, is_folder: false };
        if library.is_protected(kind, id) {
            return Err(protected_error(&listed));
        }
        // Such a file would become part of another item, or swallow its neighbours.
        let parents = id.as_str().match_indices('/').filter_map(|(at, _)| ItemId::new(&id.as_str()[..at]).ok());
        let mut above = parents.flat_map(|parent| library.lookup(kind, space, &parent).unwrap_or_default());
        let is_entry =
            id.as_str().contains('/') && library.layout(kind).is_entry(&format!("{}.{extension}", id.name()));
        if is_entry || above.any(|parent| parent.is_folder) {
            return Err(Error::parameters(format!("`{id}` would be a file of a folder item."), "Use another id."));
        }
        Ok((listed, library.exact(kind, id, &[space])?.map(|found| found.listed)))
    }

    /// Asks the policy whether `item` may be written to its place.
    pub fn request_store(&self, item: &Item) -> Result<()> {
        let library = self.library;
        let old = library.exact(library.kind(item.kind())?, item.id(), item.space().onward())?;
        let replaces = old.as_ref().and_then(|old| library.open(&old.listed).ok());
        let from_project = library.serves_project();
        let request = Request::Store { item, replaces: replaces.as_ref(), is_replacement: old.is_some(), from_project };
        self.call.policy("save")?.authorize(request, self.call)
    }
}

pub(super) fn exists(listed: &Listed, hint: &str) -> Error {
    Error::new(
        Code::Denied,
        format!("The {} `{}` already exists, at {}.", listed.kind, listed.id, listed.path.display()),
        hint,
    )
}
