//! Takes the changes out of the layer that a run has left.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File, Metadata},
    io,
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use super::{
    Entry, Held, RECORDS, Writer,
    nodes::{self, Found, Node},
};
use crate::{Code, Error, Result, stamp};

const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 128;

/// What becomes of one entry of a layer.
#[derive(PartialEq)]
pub(crate) enum Fate {
    Held,
    /// It stays in the layer, for the tool's next run.
    Kept,
    Dropped,
}

/// One run's layer.
pub(crate) struct Capture<'a> {
    pub(crate) layer: &'a Path,
    pub(crate) project: &'a Path,
    pub(crate) started: SystemTime,
    /// How many runs' changes it saw.
    pub(crate) runs_seen: u32,
    pub(crate) max_mb: u64,
    /// Each is given a path from the project's top.
    pub(crate) fate: &'a dyn Fn(&Path, &Metadata) -> Fate,
    /// It is also told whether the path would become a link.
    pub(crate) is_protected: &'a dyn Fn(&Path, bool) -> bool,
}

/// What a run changed, before any of it is copied.
pub(crate) struct Changed(Vec<(PathBuf, Option<Found>, Option<Metadata>)>);

fn names(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
}

fn too_large(what: &str, hint: &str) -> Error {
    Error::new(
        Code::TooLarge,
        format!("It ran, but {what}, so its changes are not kept. The project is as it was."),
        hint,
    )
}

impl Capture<'_> {
    fn failed(&self, path: &Path) -> impl Fn(io::Error) -> Error {
        let path = self.project.join(path);
        move |error| Error::io("hold the change of", &path, &error)
    }

    /// Lists what differs between the layer and what the run saw below it.
    pub(crate) fn changed(&self, earlier: Option<&Held>) -> Result<Option<Changed>> {
        let mut changed = Changed(Vec::new());
        self.scan(Path::new(""), false, true, earlier, &mut changed)?;
        Ok(Some(changed).filter(|changed| !changed.0.is_empty()))
    }

    /// `is_real` says whether `folder` is a folder in the project too, so that no link is ever followed there.
    fn scan(
        &self,
        folder: &Path,
        is_opaque: bool,
        is_real: bool,
        earlier: Option<&Held>,
        changed: &mut Changed,
    ) -> Result<()> {
        if folder.iter().count() > MAX_DEPTH {
            return Err(too_large(&format!("made folders more than {MAX_DEPTH} deep"), "Grant it that folder."));
        }
        let own = names(&self.layer.join(folder)).map_err(self.failed(folder))?;
        if is_opaque {
            self.delete_within(folder, is_real, &own, earlier, changed)?;
        }
        for path in own.iter().map(|name| folder.join(name)) {
            let (file, failed) = (self.layer.join(&path), self.failed(&path));
            let found = file.symlink_metadata().map_err(&failed)?;
            if (self.fate)(&path, &found) != Fate::Held {
                continue;
            } else if path.to_str().is_none() || file.read_link().is_ok_and(|target| target.to_str().is_none()) {
                return Err(too_large(&format!("wrote {path:?}, whose name is not UTF-8"), "Grant it that folder."));
            }
            let (before, mode) = (self.real(&path, is_real), Found::of(&found).mode);
            let was_folder = before.as_ref().is_some_and(Found::is_folder);
            if !found.is_symlink() && !nodes::is_whiteout(&found) && mode & 0o700 != 0o700 {
                nodes::set_mode(&file, mode | 0o700).map_err(&failed)?;
            }
            if found.is_dir() {
                let seen = earlier.map_or(before.as_ref().filter(|_| was_folder).map(|found| found.mode), |held| {
                    held.folder_mode(&path)
                });
                changed.0.extend((seen != Some(mode)).then(|| (path.clone(), before, Some(found))));
                self.scan(&path, is_opaque || nodes::is_opaque(&file), was_folder, earlier, changed)?;
            } else {
                self.delete_within(&path, was_folder, &BTreeSet::new(), earlier, changed)?;
                // A socket or a pipe is of no use once its program has ended.
                let after = Some(found).filter(|found| found.is_file() || found.is_symlink());
                if after.is_some() || before.is_some() || earlier.is_some() {
                    changed.0.push((path.clone(), before, after));
                }
            }
            if changed.0.len() > MAX_ENTRIES {
                return Err(too_large(&format!("changed more than {MAX_ENTRIES} files"), "Grant it those folders."));
            }
        }
        Ok(())
    }

    fn real(&self, path: &Path, is_in_real_folder: bool) -> Option<Found> {
        is_in_real_folder
            .then(|| self.project.join(path).symlink_metadata().ok())
            .flatten()
            .map(|found| Found::of(&found))
    }

    /// Notes the deletion of all that the run saw in `folder`, but for the names in `except`.
    fn delete_within(
        &self,
        folder: &Path,
        is_real: bool,
        except: &BTreeSet<OsString>,
        earlier: Option<&Held>,
        changed: &mut Changed,
    ) -> Result<()> {
        let mut all =
            if is_real { names(&self.project.join(folder)).map_err(self.failed(folder))? } else { BTreeSet::new() };
        all.extend(earlier.into_iter().flat_map(|held| held.names_in(folder)).map(OsString::from));
        for path in all.difference(except).map(|name| folder.join(name)) {
            let before = self.real(&path, is_real);
            self.delete_within(
                &path,
                before.as_ref().is_some_and(Found::is_folder),
                &BTreeSet::new(),
                earlier,
                changed,
            )?;
            changed.0.push((path, before, None));
        }
        Ok(())
    }

    /// Empties the layer of all but what is kept. Returns whether anything is left in `folder`.
    pub(crate) fn clear(&self, folder: &Path) -> io::Result<bool> {
        let mut has_any = false;
        for path in names(&self.layer.join(folder))?.iter().map(|name| folder.join(name)) {
            let (file, found) = (self.layer.join(&path), self.layer.join(&path).symlink_metadata()?);
            let may_hold_kept = || found.is_dir() && !nodes::is_opaque(&file) && path.iter().count() < MAX_DEPTH;
            if (self.fate)(&path, &found) == Fate::Kept || (may_hold_kept() && self.clear(&path)?) {
                has_any = true;
            } else {
                if found.is_dir() { fs::remove_dir_all(file) } else { fs::remove_file(file) }?;
            }
        }
        Ok(has_any)
    }
}

impl Held {
    /// Adds one run's changes, all or none. Returns the paths that were left out as protected.
    pub(crate) fn add(
        &mut self,
        Changed(mut changed): Changed,
        capture: &Capture<'_>,
        writer: Writer,
    ) -> Result<Vec<PathBuf>> {
        changed.retain(|(path, before, after)| {
            self.record.entries.contains_key(path) || !is_unchanged(path, before.as_ref(), after.as_ref(), capture)
        });
        let is_protected = |(path, _, after): &&(PathBuf, _, Option<Metadata>)| {
            (capture.is_protected)(path, after.as_ref().is_some_and(Metadata::is_symlink))
        };
        let protected = BTreeSet::from_iter(changed.iter().filter(is_protected).map(|(path, ..)| path.clone()));
        let holders = BTreeSet::from_iter(protected.iter().flat_map(|path| path.ancestors()));
        // A folder that holds something protected can be neither removed nor replaced.
        changed.retain(|(path, _, after)| {
            path.ancestors().all(|above| !protected.contains(above))
                && (after.as_ref().is_some_and(Metadata::is_dir) || !holders.contains(&**path))
        });
        self.check_room(&changed, capture)?;

        let started = capture.started.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
        let mut entries = Vec::new();
        for (path, mut before, after) in changed {
            let is_undone = self.record.entries.contains_key(&path)
                && is_unchanged(&path, before.as_ref(), after.as_ref(), capture);
            let after = after.filter(|_| !is_undone).map(|found| self.copy_in(&capture.layer.join(&path), &found));
            // The person changed it while the tool ran, and the tool may have worked on the older content.
            let overtaken = before
                .as_mut()
                .filter(|found| found.stamp.is_some_and(|(.., time)| i128::from(time) > started as i128));
            overtaken.into_iter().for_each(|found| found.stamp = Found::OVERTAKEN);
            entries.push((after.transpose().map_err(capture.failed(&path))?, path, before, is_undone));
        }
        self.record.runs += 1;
        for (after, path, before, is_undone) in entries {
            let before = self.record.entries.remove(&path).map_or(before, |first| first.before);
            self.record.entries.extend((!is_undone).then_some((path, Entry { before, after, run: self.record.runs })));
        }
        let is_outermost = |path: &&PathBuf| path.ancestors().skip(1).all(|above| !protected.contains(above));
        let left_out = Vec::from_iter(protected.iter().filter(is_outermost).cloned());
        self.record.left_out.extend(left_out.clone());
        if !self.record.writers.contains(&writer) {
            self.record.writers.push(writer);
        }
        RECORDS.set(&self.name, &self.record, &self.disk.machine.state).map(|()| left_out)
    }

    fn check_room(&self, changed: &[(PathBuf, Option<Found>, Option<Metadata>)], capture: &Capture<'_>) -> Result<()> {
        let is_clash = |(path, _, after): &&(PathBuf, _, Option<Metadata>)| {
            let newer = self.record.entries.get(path).filter(|entry| entry.run > capture.runs_seen);
            newer.is_some_and(|entry| {
                !matches!(entry.after, Some(Node::Folder { .. })) || !after.as_ref().is_some_and(Metadata::is_dir)
            })
        };
        if let Some((path, ..)) = changed.iter().find(is_clash) {
            let message =
                format!("It ran, but its changes are not kept: a call that ran at the same time changed {path:?} too.");
            return Err(Error::new(Code::Failed, message, "Make these calls one after the other."));
        }
        let held = self
            .record
            .entries
            .values()
            .map(|entry| if let Some(Node::File { length, .. }) = entry.after { length } else { 0 });
        let new =
            changed.iter().filter_map(|(.., after)| after.as_ref()).filter(|found| found.is_file()).map(Metadata::len);
        if held.chain(new).sum::<u64>() > capture.max_mb.saturating_mul(1 << 20)
            || self.record.entries.len() + changed.len() > MAX_ENTRIES
        {
            let hint =
                "A person can grant it those folders with `allow --write`, or raise `limits.held_mb` in config.yaml.";
            return Err(too_large(&format!("changed more than {} MiB or {MAX_ENTRIES} files", capture.max_mb), hint));
        }
        Ok(())
    }

    fn copy_in(&mut self, file: &Path, found: &Metadata) -> io::Result<Node> {
        let mode = Found::of(found).mode;
        if found.is_dir() {
            return Ok(Node::Folder { mode });
        } else if found.is_symlink() {
            return file.read_link().map(Node::Link);
        }
        self.record.files += 1;
        let (number, copy) = (self.record.files, self.file(self.record.files));
        fs::copy(file, &copy)?;
        File::open(&copy)?.set_modified(found.modified()?)?;
        nodes::set_mode(&copy, mode | 0o400)?;
        Ok(Node::File { number, mode, length: found.len(), digest: stamp::hash_file(&copy)? })
    }
}

/// A file that was only opened for writing, or given the content that it had, is in the layer too.
fn is_unchanged(path: &Path, before: Option<&Found>, after: Option<&Metadata>, capture: &Capture<'_>) -> bool {
    let (Some(before), Some(after)) = (before, after) else { return before.is_none() && after.is_none() };
    let (old, new) = (capture.project.join(path), capture.layer.join(path));
    match old.symlink_metadata() {
        Ok(found) if found.file_type() != after.file_type() || before.mode != Found::of(after).mode => false,
        Ok(found) if found.is_symlink() => old.read_link().ok() == new.read_link().ok(),
        Ok(found) => {
            found.is_dir()
                || (found.len() == after.len()
                    && stamp::hash_file(&old).is_ok_and(|old| stamp::hash_file(&new).is_ok_and(|new| old == new)))
        }
        Err(_) => false,
    }
}
