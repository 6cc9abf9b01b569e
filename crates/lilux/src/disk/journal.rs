//! Replaces several files and folders, all or nothing.
//!
//! The new content is staged beside each target under a hidden name, and a journal in the state
//! folder lists the targets. One transaction of the state store then decides the change, along with
//! any records that belong to it, and renames carry it out. If the process dies, the next call of any
//! server finds the journal, and finishes the change or takes it back. Each stage is flushed before
//! the next begins, so the same holds after a power cut.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{held::set_folder_mode, pinned::Pinned, write::flush};
use crate::{
    Code, Disk, Edit, Error, Overwrite, Places, Result, Table, digest::random_token, places::missing_folders,
    state::to_json,
};

/// Version 1 had the decision in the journal itself.
const FORMAT_VERSION: u32 = 3;
/// The id of the last change that was decided.
const DECIDED: Table<String> = Table::new("decided_change");
/// A disk takes many flushes at once in the time of one.
const FLUSHES_AT_ONCE: usize = 16;

type Files = BTreeMap<PathBuf, Vec<u8>>;
/// The old and the new path of a file or a folder.
type Moved<'a> = Option<[&'a Path; 2]>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Journal {
    version: u32,
    #[serde(default)]
    id: String,
    is_decided: bool,
    /// Each target, and whether anything takes its place.
    targets: Vec<(PathBuf, bool)>,
    /// The folders that were made to hold the targets, innermost first.
    #[serde(default)]
    folders: Vec<PathBuf>,
    /// The folders that get a mode once the targets are in place, innermost first.
    #[serde(default)]
    modes: Vec<(PathBuf, u32)>,
    #[serde(default)]
    follows_no_link: bool,
}

pub(super) fn beside(target: &Path, role: &str) -> PathBuf {
    target.with_file_name(format!(".lilux-{role}-{}", target.file_name().unwrap_or_default().to_string_lossy()))
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path),
        Ok(_) => std::fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn below<'a>(target: &'a Path, files: &'a Files) -> impl Iterator<Item = (&'a Path, &'a Vec<u8>)> {
    files.range(target.to_owned()..).map_while(move |(path, bytes)| Some((path.strip_prefix(target).ok()?, bytes)))
}

pub(super) fn flush_all(paths: BTreeSet<PathBuf>) -> Result<()> {
    let paths = Vec::from_iter(paths.into_iter().filter(|path| exists(path)));
    let each = |paths: &[PathBuf]| {
        paths.iter().try_for_each(|path| flush(path).map_err(|error| Error::io("flush", path, &error)))
    };
    if paths.len() <= FLUSHES_AT_ONCE {
        return each(&paths);
    }
    std::thread::scope(|scope| {
        let shares = paths.chunks(paths.len().div_ceil(FLUSHES_AT_ONCE));
        let threads: Vec<_> = shares.map(|share| scope.spawn(move || each(share))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("flushing does not panic"))
    })
}

impl Journal {
    /// For changes among files that a tool may be changing too.
    pub(super) fn without_links(targets: Vec<(PathBuf, bool)>, modes: Vec<(PathBuf, u32)>) -> Self {
        Self { targets, modes, follows_no_link: true, ..Self::default() }
    }

    /// `None` if the folder of `target` is gone, and with it what was staged there.
    fn pin(&self, target: &Path) -> Option<Pinned> {
        if self.follows_no_link { Pinned::new(target).ok() } else { Some(Pinned::as_it_is(target)) }
    }

    /// The folders whose lists of names the change alters.
    pub(super) fn holders(&self) -> BTreeSet<PathBuf> {
        let paths = self.targets.iter().map(|(target, _)| target).chain(&self.folders);
        paths.filter_map(|path| path.parent()).map(Path::to_owned).collect()
    }

    /// Can be cut short and done again any number of times.
    fn settle(&self) -> Result<()> {
        let failed = |path: &Path, error| Error::io("replace", path, &error);
        for (named, is_replaced) in self.targets.iter().filter(|_| self.is_decided) {
            let Some(pinned) = self.pin(named) else { continue };
            let target = &*pinned;
            let new = beside(target, "new");
            // One file takes another's place in one rename, so that it is never missing.
            let is_in_the_way = || exists(&new) && (new.is_dir() || target.is_dir());
            if exists(target) && (!is_replaced || is_in_the_way()) {
                let old = beside(target, "old");
                remove(&old).and_then(|()| std::fs::rename(target, old)).map_err(|error| failed(named, error))?;
            }
            if exists(&new) {
                std::fs::rename(new, target).map_err(|error| failed(named, error))?;
            }
        }
        if self.is_decided {
            for (folder, mode) in &self.modes {
                set_folder_mode(folder, *mode).unwrap_or_else(|error| tracing::warn!("{}", failed(folder, error)));
            }
            flush_all(self.holders())?;
        }
        // Staged files that cannot be removed are only logged, or they would fail every later call.
        self.clear_stage().unwrap_or_else(|error| tracing::warn!("{error}"));
        self.folders.iter().filter(|_| !self.is_decided).for_each(|folder| drop(std::fs::remove_dir(folder)));
        Ok(())
    }

    fn clear_stage(&self) -> Result<()> {
        for (named, target) in self.targets.iter().filter_map(|(named, _)| Some((named, self.pin(named)?))) {
            for role in ["new", "old"] {
                remove(&beside(&target, role)).map_err(|error| Error::io("remove", &beside(named, role), &error))?;
            }
        }
        Ok(())
    }
}

impl Disk {
    fn journal_path(&self) -> PathBuf {
        self.machine.places.state.join("journal.json")
    }

    /// Holds off every other server that shares the state folder, until the file is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        Places::lock(&self.machine.places.state, name)
    }

    /// Replaces each of `targets`, a file or a folder, by those of `files` that lie at or below
    /// it, and removes it if there are none. If the process is killed on the way, later calls see
    /// all of the change, `edits` included, or none. When this returns, the change is on the disk.
    pub fn replace(&self, targets: &[PathBuf], files: &BTreeMap<PathBuf, Vec<u8>>, edits: Vec<Edit>) -> Result<()> {
        targets.iter().try_for_each(|target| self.check_writable(&beside(target, "new")))?;
        self.change_with(targets, files, edits, Overwrite::Yes, None)
    }

    /// The same for files alone, wherever they are.
    pub(crate) fn change(&self, targets: &[PathBuf], files: &Files, overwrite: Overwrite) -> Result<()> {
        self.change_with(targets, files, Vec::new(), overwrite, None)
    }

    /// The same, where what is `moved` keeps its modes.
    pub(crate) fn change_moving(&self, targets: &[PathBuf], files: &Files, moved: Moved<'_>) -> Result<()> {
        self.change_with(targets, files, Vec::new(), Overwrite::Yes, moved)
    }

    fn change_with(
        &self,
        targets: &[PathBuf],
        files: &Files,
        edits: Vec<Edit>,
        overwrite: Overwrite,
        moved: Moved<'_>,
    ) -> Result<()> {
        self.note_change(targets);
        let _lock = self.begin_change()?;
        if let Some(target) = targets.iter().find(|target| overwrite == Overwrite::No && exists(target)) {
            return Err(Error::io("write", target, &io::ErrorKind::AlreadyExists.into()));
        }
        let targets: Vec<_> =
            targets.iter().map(|target| (target.clone(), below(target, files).next().is_some())).collect();
        let folders =
            targets.iter().filter(|(_, is_replaced)| *is_replaced).flat_map(|(target, _)| missing_folders(target));
        let folders = BTreeSet::from_iter(folders).into_iter().rev().collect();
        self.carry_out(Journal { targets, folders, ..Journal::default() }, |journal| {
            self.stage(journal, files, moved)?;
            match &journal.targets[..] {
                // One rename decides the change of a single file. Its journal only lists what a crash leaves to clear.
                [(target, true)] if files.contains_key(target) && edits.is_empty() => {
                    std::fs::rename(beside(target, "new"), target)
                        .map_err(|error| Error::io("replace", target, &error))?;
                    flush_all(journal.holders()).map(|()| None)
                }
                _ => Ok(Some(edits)),
            }
        })
    }

    /// `stage` puts the new content beside each target, and returns the edits with which the change is decided.
    /// The caller holds the lock of [`begin_change`](Self::begin_change).
    pub(super) fn carry_out(
        &self,
        journal: Journal,
        stage: impl FnOnce(&Journal) -> Result<Option<Vec<Edit>>>,
    ) -> Result<()> {
        let journal = Journal { version: FORMAT_VERSION, id: random_token(), ..journal };
        let text = to_json(&journal)?.into_bytes();
        // What a repository ships under the hidden names must not become part of the change.
        journal.clear_stage()?;
        self.write(&self.journal_path(), &text, Overwrite::Yes)?;
        let decide =
            |edits: Vec<Edit>| self.machine.state.apply(edits.into_iter().chain([DECIDED.put("", &journal.id)?]));
        let done = stage(&journal).and_then(|edits| edits.map(decide).transpose());
        done.and(self.settle_journal())
    }

    /// Holds off other changes, once one that was cut short has been settled.
    pub(super) fn begin_change(&self) -> Result<File> {
        let lock = self.lock("journal")?;
        self.settle_journal().map(|()| lock)
    }

    fn stage(&self, journal: &Journal, files: &Files, moved: Moved<'_>) -> Result<()> {
        let mut written = journal.holders();
        for (target, _) in &journal.targets {
            let stage = beside(target, "new");
            for (name, bytes) in below(target, files) {
                let (path, original): (PathBuf, PathBuf) =
                    (stage.iter().chain(name).collect(), target.iter().chain(name).collect());
                let source =
                    moved.and_then(|[old, new]| Some(old.iter().chain(original.strip_prefix(new).ok()?).collect()));
                self.stage_file(&path, bytes, &source.unwrap_or(original))?;
                written.extend(path.ancestors().take_while(|part| part.starts_with(&stage)).map(Path::to_owned));
            }
        }
        flush_all(written)
    }

    /// The file gets the mode of the one that it replaces before it gets any content.
    fn stage_file(&self, path: &Path, bytes: &[u8], original: &Path) -> Result<()> {
        let (folder, mut options) = (path.parent().unwrap_or(path), File::options());
        let mode = original.symlink_metadata().ok().filter(|found| found.is_file()).map(|found| found.permissions());
        let is_state = path.starts_with(&self.machine.places.state);
        if is_state {
            Places::private_folder(folder.into())?;
        }
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_state || mode.is_some() { 0o600 } else { 0o666 });
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = options.write(true).create_new(true).open(path)?;
            mode.map_or(Ok(()), |mode| file.set_permissions(mode))?;
            io::Write::write_all(&mut file, bytes)
        };
        write().map_err(|error| Error::io("write", original, &error))
    }

    /// Finishes or takes back a change that was cut short, or waits for one that is under way.
    /// Each of the five tools starts with this.
    pub fn recover(&self) -> Result<()> {
        self.machine.swept.call_once(|| self.remove_temporary_files());
        self.machine.state.refresh();
        if exists(&self.journal_path()) {
            self.begin_change()?;
        }
        Ok(())
    }

    fn settle_journal(&self) -> Result<()> {
        let path = self.journal_path();
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read.map_err(|error| Error::io("read", &path, &error))?,
        };
        let journal = serde_json::from_slice(&text).ok().filter(|journal: &Journal| journal.version <= FORMAT_VERSION);
        let unreadable = || {
            let message = format!("A change of files was cut short, and {} cannot be read.", path.display());
            Error::new(Code::Failed, message, "Run the newest version of this program, or delete the file.")
        };
        let mut journal = journal.ok_or_else(unreadable)?;
        // A journal of version 1 may name files that the store takes in when it is opened, so it is settled first.
        journal.is_decided |=
            journal.version > 1 && DECIDED.get("", &self.machine.state)?.is_some_and(|id| *id == journal.id);
        journal.settle()?;
        // A journal that came back after a power cut would undo later changes.
        std::fs::remove_file(&path)
            .and_then(|()| flush(&self.machine.places.state))
            .map_err(|error| Error::io("remove", &path, &error))
    }
}
