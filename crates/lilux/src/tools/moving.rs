//! Takes items out of a space, for good or to another id.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Instant,
};

use super::writer::{Writer, exists};
use crate::{Code, Error, Item, ItemId, Listed, Record, Result, Signature, Space};

impl Writer<'_> {
    /// Removes an item, and `companions` such as its lockfile, all or nothing. A link is removed, and not what it leads to.
    pub fn delete(&self, item: &Item, companions: &[PathBuf]) -> Result<()> {
        self.recorded("delete", item, || self.replace(item, companions, BTreeMap::new(), None))
    }

    /// Gives an item another id or space, all or nothing. A signature covers the id, so a valid one is made anew. An
    /// item without one stays without. `companions` of its old place are removed.
    pub fn relocate(&self, item: &Item, id: &ItemId, space: Space, companions: &[PathBuf]) -> Result<Item> {
        self.recorded("move", item, || {
            // A rule goes by the id, so a move would be a way round it.
            self.library.rules()?.check_move(item.id())?;
            let (mut listed, existing) = self.place(item.kind(), id, &item.extension(), space)?;
            let folder = listed.path.with_file_name(id.name());
            if let Some(existing) = existing {
                return Err(exists(&existing, "Use another id, or delete that one first."));
            } else if item.is_folder() && folder.symlink_metadata().is_ok() {
                return Err(Error::new(
                    Code::Denied,
                    format!("{} is in the way.", folder.display()),
                    "Use another id.",
                ));
            } else if item.is_folder() {
                listed = Listed { path: folder.join(item.entry_name()), is_folder: true, ..listed };
            }
            let (helpers, mut files) = (item.stored_helpers(), BTreeMap::new());
            let mut moved = Item::new(listed.clone(), item.stored().into(), helpers.clone())?;
            let chain =
                (self.library.signature(item) == Signature::Valid).then(|| self.validate(&moved)).transpose()?;
            self.request_store(&moved)?;
            if let Some(chain) = chain {
                let signed = self.call.policy("sign")?.sign(&chain, self.call)?;
                moved = Item::new(listed, signed.text.unwrap_or_else(|| item.stored().into()).into(), helpers.clone())?;
                files = self.companions(signed.companions);
            }
            self.replace(item, companions, files, Some(&moved)).map(|()| moved)
        })
    }

    fn recorded<T>(&self, action: &'static str, item: &Item, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (policy, started) = (self.call.policy(action)?, Instant::now());
        let outcome = work();
        let (asked, failure) = (item.id().as_str(), outcome.as_ref().err());
        policy.record(&Record { action, asked, item: Some(item), failure, duration: started.elapsed() }, self.call);
        outcome
    }

    fn replace(
        &self,
        old: &Item,
        companions: &[PathBuf],
        mut files: BTreeMap<PathBuf, Vec<u8>>,
        new: Option<&Item>,
    ) -> Result<()> {
        let now = self.library.afresh().open(old.listed())?;
        let folders = old.stored_helpers().keys().flat_map(|name| Path::new(name).ancestors().skip(1));
        let mut folders = folders.map(|folder| old.extent().join(folder)).chain([old.extent().to_owned()]);
        if (now.stored(), now.stored_helpers()) != (old.stored(), old.stored_helpers()) {
            return Err(Error::new(
                Code::Modified,
                format!("`{}` was edited while this call waited.", old.id()),
                "Call again.",
            ));
        } else if let Some(top) = folders.find(|folder| !old.extent().is_symlink() && folder.join(".git").exists()) {
            let message =
                format!("{} is a git repository, whose history no copy of the item would hold.", top.display());
            return Err(Error::new(Code::Denied, message, "Ask the person to move or delete the folder."));
        }
        let gone = companions.iter().map(PathBuf::as_path).filter(|path| path.exists()).chain([old.extent()]);
        let mut targets = Vec::from_iter(gone.map(Path::to_owned).chain(files.keys().cloned()));
        if let Some(new) = new {
            targets.push(new.extent().into());
            files.extend(new.stored_helpers().iter().map(|(name, bytes)| (new.extent().join(name), bytes.clone())));
            files.insert(new.path().into(), new.stored().into());
        }
        targets.iter().try_for_each(|target| self.disk.check_writable(target.parent().unwrap_or(target)))?;
        targets.sort();
        targets.dedup();
        self.disk.change_moving(&targets, &files, new.map(|new| [old.extent(), new.extent()]))
    }
}
