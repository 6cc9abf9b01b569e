//! The files of one project that have secrets' names. The project is walked once; after that, only
//! the folders that changed are read again.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs::DirEntry,
    path::{Path, PathBuf},
};

use super::{names::Setting, watch::Watch};
use crate::stamp::Stamp;

#[derive(Default)]
struct Folder {
    setting: Setting,
    /// As its parent lists it. A folder that was swapped for another has a new one.
    inode: u64,
    watch: Option<i32>,
    stamp: Option<Stamp>,
    folders: Vec<PathBuf>,
    found: Vec<PathBuf>,
}

pub(super) struct Tree {
    root: PathBuf,
    /// The server's own folders, should the project hold them.
    skipped: Vec<PathBuf>,
    watch: Option<Watch>,
    folders: BTreeMap<PathBuf, Folder>,
    unwatched: BTreeSet<PathBuf>,
    /// The files with secrets' names, and each `.git`.
    pub(super) found: BTreeSet<PathBuf>,
}

#[cfg(unix)]
fn inode(entry: &DirEntry) -> u64 {
    std::os::unix::fs::DirEntryExt::ino(entry)
}

#[cfg(not(unix))]
fn inode(_: &DirEntry) -> u64 {
    0
}

fn stamp(folder: &Path) -> Option<Stamp> {
    Stamp::of(&folder.symlink_metadata().ok()?)
}

impl Tree {
    /// Watching pays only in a process that will ask again.
    pub(super) fn new(root: &Path, skipped: Vec<PathBuf>, is_lasting: bool) -> Self {
        let (watch, folders) = (is_lasting.then(Watch::new).flatten(), [(root.into(), Folder::default())].into());
        Self { root: root.into(), skipped, watch, folders, unwatched: [root.into()].into(), found: BTreeSet::new() }
    }

    /// Catches up with the disk. Returns whether any of the files may have come, gone or been replaced.
    pub(super) fn refresh(&mut self) -> bool {
        let (mut changed, folders) = (BTreeSet::new(), &self.folders);
        if let Some(watch) = &mut self.watch {
            watch.drain(|path, file| {
                let matters =
                    |file| file == ".git" || folders.get(path).is_some_and(|folder| folder.setting.holds_secrets(file));
                if file.is_none_or(matters) && !changed.contains(path) {
                    changed.insert(path.to_owned());
                }
            });
        }
        let is_changed = |path: &&PathBuf| folders[*path].stamp.is_none_or(|known| Some(known) != stamp(path));
        changed.extend(self.unwatched.iter().filter(is_changed).cloned());
        // Nothing watches the folders above the project, through which it can be swapped for another.
        let (root, inode) = (self.root.clone(), self.root.metadata().map_or(0, |found| crate::stamp::inode(&found)));
        let mut matters = inode != folders[&root].inode;
        if matters {
            self.forget(&root);
            self.folders.insert(root.clone(), Folder { inode, ..Folder::default() });
            changed = [root].into();
        }
        // Shallow folders come first, and so get the watches if there are too few.
        let mut pending = VecDeque::from_iter(changed);
        while let Some(path) = pending.pop_front() {
            matters |= self.read(&path, &mut pending);
        }
        matters
    }

    /// Reads one folder, and queues the folders in it that are new.
    fn read(&mut self, path: &Path, pending: &mut VecDeque<PathBuf>) -> bool {
        let Some(old) = self.folders.remove(path) else { return false };
        // The watch comes before the listing, so that no change falls between the two.
        let watch = self.watch.as_mut().and_then(|watch| watch.add(path));
        self.unwatch(old.watch.filter(|old| Some(*old) != watch), path);
        let stamp = watch.is_none().then(|| stamp(path)).flatten();
        let mut folder = Folder { setting: old.setting, inode: old.inode, watch, stamp, ..Folder::default() };
        let count = self.found.len();
        for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
            let (name, is_folder) = (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
            if name == ".git" || (!is_folder && folder.setting.holds_secrets(&name)) {
                folder.found.push(entry.path());
            } else if is_folder && !self.skipped.contains(&entry.path()) {
                let (inner, inode) = (entry.path(), inode(&entry));
                if self.folders.get(&inner).is_none_or(|known| known.inode != inode) {
                    self.forget(&inner);
                    let setting = folder.setting.enter(&inner);
                    self.folders.insert(inner.clone(), Folder { setting, inode, ..Folder::default() });
                    pending.push_back(inner.clone());
                }
                folder.folders.push(inner);
            }
        }
        folder.folders.sort();
        old.folders
            .iter()
            .filter(|inner| folder.folders.binary_search(inner).is_err())
            .for_each(|gone| self.forget(gone));
        let matters = count != self.found.len() || !old.found.is_empty() || !folder.found.is_empty();
        old.found.iter().for_each(|file| _ = self.found.remove(file));
        self.found.extend(folder.found.iter().cloned());
        _ = if watch.is_some() { self.unwatched.remove(path) } else { self.unwatched.insert(path.into()) };
        self.folders.insert(path.into(), folder);
        matters
    }

    fn forget(&mut self, path: &Path) {
        let mut pending = vec![path.to_owned()];
        while let Some(path) = pending.pop() {
            let Some(folder) = self.folders.remove(&path) else { continue };
            self.unwatch(folder.watch, &path);
            self.unwatched.remove(&path);
            folder.found.iter().for_each(|file| _ = self.found.remove(file));
            pending.extend(folder.folders);
        }
    }

    fn unwatch(&mut self, watch: Option<i32>, path: &Path) {
        if let Some((watches, watch)) = self.watch.as_mut().zip(watch) {
            watches.remove(watch, path);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {

        #[test]
        fn after_any_changes_it_knows_what_a_new_walk_finds(
            changes in prop::collection::vec((0..5_u8, "[ab](/[ab]){0,2}", "[ab](/[ab]){0,1}", any::<bool>()), 1..20),
            is_watched: bool,
        ) {
            let root = tempfile::tempdir().unwrap();
            let mut tree = Tree::new(root.path(), Vec::new(), is_watched);
            for (change, path, other, looks) in changes {
                let path = root.path().join(path);
                _ = match change {
                    0 | 1 => std::fs::create_dir_all(&path).and_then(|()| std::fs::write(path.join(".env"), "")),
                    2 => std::fs::remove_dir_all(&path),
                    3 => std::fs::remove_file(path.join(".env")),
                    _ => std::fs::rename(&path, root.path().join(other)),
                };
                if looks {
                    let (before, mut fresh) = (tree.found.clone(), Tree::new(root.path(), Vec::new(), false));
                    let (is_changed, _) = (tree.refresh(), fresh.refresh());
                    prop_assert_eq!(&tree.found, &fresh.found);
                    prop_assert!(is_changed || before == tree.found);
                }
            }
        }
    }
}
