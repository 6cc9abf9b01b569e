//! Replaces several files and folders, all or nothing.
//!
//! The new content is staged beside each target under a hidden name. A journal in the state folder
//! then says that the change is decided, and renames carry it out. If the process dies, the next
//! call of any server finds the journal, and finishes the change or takes it back.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{Code, Error, Library, Overwrite, Places, Result};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Journal {
    version: u32,
    is_decided: bool,
    /// Each target, and whether anything takes its place.
    targets: Vec<(PathBuf, bool)>,
}

fn beside(target: &Path, role: &str) -> PathBuf {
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

impl Journal {
    /// Can be cut short and done again any number of times.
    fn settle(&self) -> Result<()> {
        let failed = |path: &Path, error| Error::io("replace", path, &error);
        for (target, is_replaced) in self.targets.iter().filter(|_| self.is_decided) {
            let new = beside(target, "new");
            if exists(target) && (!is_replaced || exists(&new)) {
                let old = beside(target, "old");
                remove(&old).and_then(|()| std::fs::rename(target, old)).map_err(|error| failed(target, error))?;
            }
            if exists(&new) {
                std::fs::rename(new, target).map_err(|error| failed(target, error))?;
            }
        }
        for path in self.targets.iter().flat_map(|(target, _)| ["new", "old"].map(|role| beside(target, role))) {
            // Once the change is made, litter that will not go must not hold up every later call.
            remove(&path).or_else(|error| if self.is_decided { Ok(()) } else { Err(failed(&path, error)) })?;
        }
        Ok(())
    }
}

impl Library {
    fn journal_path(&self) -> PathBuf {
        self.places().state.join("journal.json")
    }

    /// Holds off every other server that shares the state folder, until the file is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        let path = self.places().state.join(format!("{name}.lock"));
        let failed = |error| Error::io("lock", &path, &error);
        let file = File::open(&path).or_else(|_| {
            Places::private_folder(self.places().state.clone())?;
            File::options().create(true).append(true).open(&path).map_err(failed)
        })?;
        file.lock().map(|()| file).map_err(failed)
    }

    /// Replaces each of `targets`, a file or a folder, by those of `files` that lie at or below
    /// it, and removes it if there are none. If the process is killed on the way, later calls see
    /// all of the change or none.
    pub fn replace(&self, targets: &[PathBuf], files: &BTreeMap<PathBuf, Vec<u8>>) -> Result<()> {
        let _held = self.lock("journal")?;
        self.settle_journal()?;
        targets.iter().try_for_each(|target| self.check_writable(&beside(target, "new")))?;
        let is_replaced = |target: &PathBuf| files.keys().any(|path| path.starts_with(target));
        let marked = targets.iter().map(|target| (target.clone(), is_replaced(target))).collect();
        let mut journal = Journal { version: FORMAT_VERSION, is_decided: false, targets: marked };
        let note = |journal: &Journal| {
            let text = serde_json::to_vec(journal)
                .map_err(|error| Error::new(Code::Failed, error.to_string(), "Use folders whose paths are UTF-8."))?;
            self.write(&self.journal_path(), &text, Overwrite::Yes)
        };
        // What a repository ships under the hidden names must not become part of the change.
        journal.settle()?;
        note(&journal)?;
        let staged = targets.iter().try_for_each(|target| {
            let mut inside = files.iter().filter_map(|(path, bytes)| Some((path.strip_prefix(target).ok()?, bytes)));
            inside.try_for_each(|(name, bytes)| {
                let path: PathBuf = beside(target, "new").iter().chain(name).collect();
                self.stage(&path, bytes)
            })
        });
        journal.is_decided = true;
        let decided = staged.and_then(|()| note(&journal));
        decided.and(self.settle_journal())
    }

    /// No temporary file is needed, and one would be left behind by a crash.
    fn stage(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let (folder, mut options) = (path.parent().unwrap_or(path), File::options());
        if path.starts_with(&self.places().state) {
            Places::private_folder(folder.into())?;
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        }
        let file = std::fs::create_dir_all(folder).and_then(|()| options.write(true).create_new(true).open(path));
        file.and_then(|mut file| io::Write::write_all(&mut file, bytes))
            .map_err(|error| Error::io("write", path, &error))
    }

    /// Finishes or takes back a change that was cut short, or waits for one that is under way.
    /// Each of the five tools starts with this.
    pub fn recover(&self) -> Result<()> {
        if exists(&self.journal_path()) {
            let _held = self.lock("journal")?;
            self.settle_journal()?;
        }
        Ok(())
    }

    fn settle_journal(&self) -> Result<()> {
        let path = self.journal_path();
        let Ok(text) = std::fs::read(&path) else { return Ok(()) };
        let journal = serde_json::from_slice(&text).ok().filter(|own: &Journal| own.version == FORMAT_VERSION);
        let unreadable = || {
            let message = format!("An installation was cut short, and {} cannot be read.", path.display());
            Error::new(Code::Failed, message, "Run the newest version of this program, or delete the file.")
        };
        journal.ok_or_else(unreadable)?.settle()?;
        std::fs::remove_file(&path).map_err(|error| Error::io("remove", &path, &error))
    }
}
