//! The project as it would be with the changes, for the later calls of the same script or directive.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    Held,
    nodes::{self, Found, Node},
};

impl Held {
    /// The names in `folder` that are added or changed.
    pub(crate) fn names_in<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a OsStr> {
        let own =
            self.below(folder).filter(move |(path, entry)| path.parent() == Some(folder) && entry.after.is_some());
        own.filter_map(|(path, _)| path.file_name())
    }

    /// `None` if there would be no folder at `path`.
    pub(super) fn folder_mode(&self, path: &Path) -> Option<u32> {
        match self.record.entries.get(path) {
            Some(entry) => {
                entry.after.as_ref().and_then(|node| if let Node::Folder { mode } = node { Some(*mode) } else { None })
            }
            None => real_folder_mode(&self.record.project.join(path)),
        }
    }

    /// Where to look in place of the project's `path`, if that is changed. Nothing is there if it is deleted.
    pub(crate) fn stand_in(&self, path: &Path) -> Option<PathBuf> {
        let entry = self.record.entries.get(path)?;
        Some(match &entry.after {
            Some(Node::File { number, .. }) => self.file(*number),
            Some(Node::Folder { .. }) if entry.before.as_ref().is_some_and(Found::is_folder) => return None,
            Some(Node::Folder { .. }) => {
                let empty = self.folder.join("empty");
                // If it cannot be made, reading it says so.
                let _ = fs::create_dir(&empty);
                empty
            }
            Some(Node::Link(_)) | None => self.folder.join("nothing"),
        })
    }

    /// Writes the changes to the new folder `layer`, in the form that a sandbox lays over the project.
    pub(crate) fn write_layer(&self, layer: &Path) -> io::Result<()> {
        let mut folders = std::collections::BTreeSet::new();
        let is_there = |path: &Path| path.ancestors().skip(1).all(|above| self.folder_mode(above).is_some());
        for (path, entry) in self.record.entries.iter().filter(|(path, _)| is_there(path)) {
            let at = layer.join(path);
            folders.extend(path.ancestors().skip(usize::from(!matches!(entry.after, Some(Node::Folder { .. })))));
            fs::create_dir_all(at.parent().unwrap_or(layer))?;
            match &entry.after {
                None => nodes::make_whiteout(&at)?,
                Some(Node::Folder { .. }) => fs::create_dir(&at)?,
                Some(Node::Link(target)) => nodes::make_link(target, &at)?,
                Some(Node::File { number, mode, .. })
                    if mode & 0o400 != 0 && fs::hard_link(self.file(*number), &at).is_ok() => {}
                Some(Node::File { number, mode, .. }) => {
                    fs::copy(self.file(*number), &at).and_then(|_| nodes::set_mode(&at, *mode))?
                }
            }
        }
        let modes = folders.into_iter().rev().filter_map(|folder| Some((folder, self.folder_mode(folder)?)));
        fs::create_dir_all(layer)
            .and_then(|()| { modes }.try_for_each(|(folder, mode)| nodes::set_mode(&layer.join(folder), mode)))
    }

    /// Brings a layer that was kept from an earlier run into line with the project. The folders that lead to its
    /// caches would otherwise hide a change of mode, or bring back a folder that has been removed. A cache that
    /// the person's own run has touched `since` is dropped, so that the tool sees theirs.
    pub(crate) fn tidy_kept(
        held: Option<&Self>,
        (layer, project): (&Path, &Path),
        folder: &Path,
        since: std::time::SystemTime,
        is_cache: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        for entry in fs::read_dir(layer.join(folder))? {
            let (entry, changed) = (entry?, |real: &Path| real.symlink_metadata().and_then(|found| found.modified()));
            let (path, is_folder) = (folder.join(entry.file_name()), entry.file_type()?.is_dir());
            let real = project.join(&path);
            match held.map_or_else(|| real_folder_mode(&real), |held| held.folder_mode(&path)) {
                _ if is_cache(&path) && !changed(&real).is_ok_and(|time| time > since) => {}
                Some(mode) if is_folder && !is_cache(&path) => {
                    Self::tidy_kept(held, (layer, project), &path, since, is_cache)?;
                    nodes::set_mode(&entry.path(), mode)?;
                }
                _ if is_folder => fs::remove_dir_all(entry.path())?,
                _ => fs::remove_file(entry.path())?,
            }
        }
        Ok(())
    }
}

fn real_folder_mode(path: &Path) -> Option<u32> {
    path.symlink_metadata().ok().filter(|found| found.is_dir()).map(|found| Found::of(&found).mode)
}
