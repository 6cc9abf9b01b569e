//! Turns "these trees, less those paths" into Landlock rules and mounts.
//!
//! Landlock can only allow. To leave a path out of a tree, its siblings are allowed one by one.
//! That would stop a tool from creating files beside the path, so in a writable tree the path is
//! covered by a mount instead, where mounts can be had. A guarded tree gets no right to write: the
//! broker makes each change there.

use std::{
    collections::BTreeSet,
    ops::Bound,
    path::{Path, PathBuf},
};

use crate::Confinement;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    List,
    Read,
    Write,
    Sockets,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mount {
    Writable,
    /// Mounted on itself: a mount point cannot be renamed, so what lies below keeps its name.
    Pinned,
    ReadOnly,
    /// Covered by something empty and unreadable.
    Covered,
    /// Covered by this file.
    Replaced(PathBuf),
    /// A small private tmpfs.
    Private,
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub(super) rules: Vec<(PathBuf, Access)>,
    /// Parents come before their children.
    pub(super) mounts: Vec<(PathBuf, Mount)>,
}

fn is_below(path: &Path, root: &Path) -> bool {
    path != root && path.starts_with(root)
}

impl Layout {
    pub(super) fn of(confinement: &Confinement, can_mount: bool) -> Self {
        let Confinement { read, write, hidden, covered, guard, layer, scratch, .. } = confinement;
        let mut layout = Self::default();
        let layered = layer.as_ref().map(|layer| &layer.root);
        let writable = || write.iter().chain([scratch]).chain(layered);
        let granted = || read.iter().chain(writable());
        let uncovered = covered.iter().filter(|_| !can_mount).map(|cover| &cover.path);
        let mut unreadable: BTreeSet<&Path> = hidden.iter().chain(uncovered).map(PathBuf::as_path).collect();
        let mut unwritable = unreadable.clone();

        if can_mount {
            unwritable.clear();
            // A mount point cannot be replaced, as `sed -i` and git replace files.
            let outermost = write.iter().filter(|root| !confinement.is_writable_from_above(root)).chain([scratch]);
            layout.mounts.extend(outermost.chain(layered).map(|root| (root.clone(), Mount::Writable)));
            for path in hidden.iter().filter(|path| path.exists()) {
                let Some(root) = write.iter().chain(layered).filter(|root| is_below(path, root)).min() else {
                    continue;
                };
                let between = path.ancestors().skip(1).take_while(|folder| folder != root);
                layout.mounts.extend(between.map(|folder| (folder.to_owned(), Mount::Pinned)));
                if granted().any(|root| root.starts_with(path)) {
                    layout.mounts.push((path.clone(), Mount::ReadOnly));
                } else {
                    layout.mounts.push((path.clone(), Mount::Covered));
                    unreadable.retain(|other| !other.starts_with(path));
                }
            }
            let replaced = covered.iter().filter_map(|cover| Some((cover.path.clone(), cover.stand_in.clone()?)));
            layout.mounts.extend(replaced.map(|(path, stand_in)| (path, Mount::Replaced(stand_in))));
            let covered: Vec<_> = layout.mounts.iter().filter(|(_, how)| *how == Mount::Covered).cloned().collect();
            layout.mounts.retain(|(path, _)| !covered.iter().any(|(cover, _)| is_below(path, cover)));
            // POSIX semaphores, and so Python's `multiprocessing`, live here.
            let shared_memory = Path::new("/dev/shm");
            if shared_memory.is_dir() && !granted().any(|root| root.starts_with(shared_memory)) {
                layout.mounts.push((shared_memory.into(), Mount::Private));
                layout.rules.extend([Access::Read, Access::Write].map(|access| (shared_memory.into(), access)));
            }
            layout.mounts.sort();
            layout.mounts.dedup();
        }
        granted().for_each(|root| layout.allow(root, Access::Read, &unreadable));
        let unguarded = writable().filter(|root| !guard.roots.contains(root));
        unguarded.for_each(|root| layout.allow(root, Access::Write, &unwritable));
        layout.rules.push((scratch.clone(), Access::Sockets));
        layout
    }

    fn allow(&mut self, root: &Path, access: Access, except: &BTreeSet<&Path>) {
        // Paths sort by their parts, so those below `root` come right after it.
        let mut after = except.range::<Path, _>((Bound::Excluded(root), Bound::Unbounded));
        if !after.next().is_some_and(|path| path.starts_with(root)) {
            return self.rules.push((root.to_owned(), access));
        }
        self.rules.push((root.to_owned(), Access::List));
        for entry in std::fs::read_dir(root).into_iter().flatten().flatten() {
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) && !except.contains(path.as_path()) {
                self.allow(&path, access, except);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::subsequence};

    use super::*;

    const FOLDERS: [&str; 7] = ["top", "top/a", "top/b", "top/a/a", "top/a/b", "top/b/a", "top/a/a/a"];

    /// What the kernel would answer, given the layout.
    fn permits(layout: &Layout, file: &Path, access: Access) -> bool {
        let mounts = || layout.mounts.iter().filter(|(path, how)| file.starts_with(path) && *how != Mount::Pinned);
        let on_top = mounts().next_back().map(|(_, how)| how);
        let mounted = match access {
            _ if on_top == Some(&Mount::Covered) => false,
            Access::Write => layout.mounts.is_empty() || on_top == Some(&Mount::Writable),
            _ => true,
        };
        mounted && layout.rules.iter().any(|(path, allowed)| *allowed == access && file.starts_with(path))
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(200))]
        #[test]
        fn a_layout_permits_exactly_the_trees_less_the_hidden_paths(
            read in subsequence(&FOLDERS[..], 0..3),
            write in subsequence(&FOLDERS[..], 0..3),
            hidden in subsequence(&FOLDERS[..], 0..3),
            can_mount: bool,
        ) {
            let root = tempfile::tempdir().unwrap();
            let paths = |names: &[&str]| names.iter().map(|name| root.path().join(name)).collect::<Vec<_>>();
            for folder in paths(&FOLDERS) {
                std::fs::create_dir_all(&folder).unwrap();
                std::fs::write(folder.join("file"), "").unwrap();
            }
            let (read, mut write, hidden) = (paths(&read), paths(&write), paths(&hidden));
            // The server never grants a write at or below a hidden path.
            write.retain(|tree| !hidden.iter().any(|path| tree.starts_with(path)));
            let confinement = Confinement { read, write, hidden, scratch: root.path().join("scratch"), ..Default::default() };
            let layout = Layout::of(&confinement, can_mount);
            for file in paths(&FOLDERS).iter().map(|folder| folder.join("file")) {
                let reaches = |tree: &PathBuf| {
                    file.starts_with(tree) && !confinement.hidden.iter().any(|path| is_below(path, tree) && file.starts_with(path))
                };
                let writable = confinement.write.iter().any(reaches);
                prop_assert_eq!(permits(&layout, &file, Access::Write), writable, "write {:?} {:?}", file, layout);
                let readable = writable || confinement.read.iter().any(reaches);
                prop_assert_eq!(permits(&layout, &file, Access::Read), readable, "read {:?} {:?}", file, layout);
            }
        }
    }
}
