//! The Lab: a bare git repository in the state folder, with a branch for each draft.
//!
//! It has no work tree. A draft is a set of paths and bytes, so no link or odd name in one can
//! lead a write anywhere else, and each change is one commit or none.

use std::{collections::BTreeMap, path::PathBuf};

use git2::{BranchType, Index, IndexEntry, IndexTime, ObjectType, Repository, Signature, TreeWalkMode};
use lilux::{Code, Error, Library, Overwrite, Result};
use parking_lot::Mutex;
use rye::extension::{Bundle, Files, Installed, check_name};

const FORMAT_VERSION: i32 = 1;
const VERSION_KEY: &str = "lab.version";
const TYPED: lilux::Table<()> = lilux::Table::new("typed_recipes");
const VERIFIED: lilux::Table<String> = lilux::Table::new("verified_drafts");
const BRANCHES: &str = "extension/";
/// The message of a commit that a source gave.
pub(crate) const IMPORTED: &str = "Assimilate";
const REGULAR_FILE: u32 = 0o100_644;

pub(crate) type Secrets = BTreeMap<String, String>;

/// Secrets that were found in a draft's source. They reach the auth store with its promotion, and
/// no disk before that.
static SECRETS: Mutex<BTreeMap<String, Secrets>> = Mutex::new(BTreeMap::new());

pub(crate) struct Lab<'a> {
    repository: Repository,
    library: &'a Library,
}

fn folder(library: &Library) -> PathBuf {
    library.places().state.join("lab")
}

fn broken(library: &Library) -> impl Fn(git2::Error) -> Error {
    move |error| {
        let message = format!("The Lab, {}, cannot be used: {}", folder(library).display(), error.message());
        Error::new(Code::Failed, message, "Check the disk. A person can delete the Lab, which holds only drafts.")
    }
}

impl<'a> Lab<'a> {
    pub(crate) fn open(library: &'a Library) -> Result<Self> {
        let _held = library.disk().lock("lab")?;
        // Every writer holds the lock, so these were left by one that was killed.
        let entries = ["", "objects", "refs/heads/extension"]
            .iter()
            .flat_map(|place| std::fs::read_dir(folder(library).join(place)))
            .flatten();
        let is_litter =
            |name: &str| name.starts_with("tmp_object_") || name.starts_with("_git2_") || name.ends_with(".lock");
        for entry in entries.flatten().filter(|entry| is_litter(&entry.file_name().to_string_lossy())) {
            std::fs::remove_file(entry.path()).map_err(|error| Error::io("remove", &entry.path(), &error))?;
        }
        let create = |_| {
            let repository = Repository::init_bare(folder(library))?;
            repository.config()?.set_i32(VERSION_KEY, FORMAT_VERSION)?;
            Ok(repository)
        };
        let repository = Repository::open_bare(folder(library)).or_else(create).map_err(broken(library))?;
        if repository
            .config()
            .and_then(|config| config.get_i32(VERSION_KEY))
            .is_ok_and(|version| version > FORMAT_VERSION)
        {
            return Err(Error::new(Code::Failed, "The Lab is of a newer format.", "Upgrade this program."));
        }

        Ok(Self { repository, library })
    }

    pub(crate) fn drafts(&self) -> Vec<String> {
        let branches = self.repository.branches(Some(BranchType::Local)).into_iter().flatten().flatten();
        branches.filter_map(|(branch, _)| Some(branch.name().ok()??.strip_prefix(BRANCHES)?.to_owned())).collect()
    }

    pub(crate) fn branch(name: &str) -> String {
        format!("{BRANCHES}{name}")
    }

    fn tip(&self, name: &str) -> Option<git2::Commit<'_>> {
        self.repository.find_branch(&Self::branch(name), BranchType::Local).ok()?.get().peel_to_commit().ok()
    }

    /// Whether the draft has work in it that neither its source nor the installed version has.
    pub(crate) fn has_own_work(&self, name: &str, installed: Option<&Installed>) -> bool {
        let is_installed =
            |extension: &Installed| self.bundle(name).is_ok_and(|bundle| bundle.digest() == extension.digest());
        self.tip(name).is_some_and(|tip| tip.message_bytes() != IMPORTED.as_bytes())
            && !installed.is_some_and(is_installed)
    }

    pub(crate) fn read(&self, name: &str) -> Result<Files> {
        check_name(name, self.library)?;
        let tip = self.tip(name).ok_or_else(|| {
            let known = Some(self.drafts()).filter(|drafts| !drafts.is_empty());
            let known = known.map(|drafts| format!("The drafts are: {}. ", drafts.join(", "))).unwrap_or_default();
            let hint = format!("{known}`smith/scaffold_extension` and `smith/assimilate` start one.");
            Error::new(Code::NotFound, format!("The Lab has no draft `{name}`."), hint)
        })?;
        let mut blobs = Vec::new();
        let collect = |folder: &str, entry: &git2::TreeEntry<'_>| {
            if entry.kind() == Some(ObjectType::Blob) {
                blobs.push((format!("{folder}{}", String::from_utf8_lossy(entry.name_bytes())), entry.id()));
            }
            0
        };
        tip.tree().and_then(|tree| tree.walk(TreeWalkMode::PreOrder, collect)).map_err(broken(self.library))?;
        let read = |(path, id)| Ok((path, self.repository.find_blob(id)?.content().to_vec()));
        blobs.into_iter().map(read).collect::<Result<_, _>>().map_err(broken(self.library))
    }

    pub(crate) fn bundle(&self, name: &str) -> Result<Bundle> {
        let bundle = Bundle::new(self.read(name)?, self.library)?;
        if bundle.manifest().name != name {
            let message = format!("The manifest of the draft `{name}` gives it another name.");
            return Err(Error::new(Code::InvalidItem, message, "Execute `smith/forge_registration` to mend it."));
        }
        Ok(bundle)
    }

    /// Makes `files` the draft. What it was before stays in the branch's history.
    pub(crate) fn write(&self, name: &str, files: &Files, message: &str) -> Result<()> {
        let _held = self.library.disk().lock("lab")?;
        self.commit(name, files, message)
    }

    /// Changes a draft with no other server's change in between.
    pub(crate) fn change<T>(
        &self,
        name: &str,
        message: &str,
        change: impl FnOnce(&mut Files) -> Result<T>,
    ) -> Result<T> {
        let _held = self.library.disk().lock("lab")?;
        let mut files = self.read(name)?;
        let outcome = change(&mut files)?;
        self.commit(name, &files, message).map(|()| outcome)
    }

    fn commit(&self, name: &str, files: &Files, message: &str) -> Result<()> {
        check_name(name, self.library)?;
        rye::extension::check_files(files)?;
        let commit = || {
            let (mut index, never) = (Index::new()?, IndexTime::new(0, 0));
            for (path, bytes) in files {
                let (id, path) = (self.repository.blob(bytes)?, path.clone().into_bytes());
                let (dev, ino, uid, gid, file_size, flags, flags_extended) = Default::default();
                let (ctime, mtime, mode) = (never, never, REGULAR_FILE);
                index.add(&IndexEntry {
                    ctime,
                    mtime,
                    dev,
                    ino,
                    mode,
                    uid,
                    gid,
                    file_size,
                    id,
                    flags,
                    flags_extended,
                    path,
                })?;
            }
            let (tree, parent) = (self.repository.find_tree(index.write_tree_to(&self.repository)?)?, self.tip(name));
            if parent.as_ref().is_none_or(|parent| parent.tree_id() != tree.id()) {
                let (smith, branch) =
                    (Signature::now("The Smith", "smith@localhost")?, format!("refs/heads/{BRANCHES}{name}"));
                // Our own lock is held, so git's can only have been left by a crash.
                let _ = std::fs::remove_file(self.repository.path().join(format!("{branch}.lock")));
                self.repository.commit(Some(&branch), &smith, &smith, message, &tree, &Vec::from_iter(&parent))?;
            }
            Ok(())
        };
        commit().map_err(broken(self.library))
    }

    pub(crate) fn hold_secrets(name: &str, secrets: Secrets) {
        SECRETS.lock().insert(name.into(), secrets);
    }

    pub(crate) fn secrets(name: &str) -> Secrets {
        SECRETS.lock().get(name).cloned().unwrap_or_default()
    }

    /// Writes the bundle's archive in place of the draft's last one.
    pub(crate) fn keep_archive(&self, bundle: &Bundle) -> Result<PathBuf> {
        let path = folder(self.library).join("bundles").join(format!("{}.tar", bundle.manifest().name));
        self.library.disk().write(&path, &bundle.archive(), Overwrite::Yes).map(|()| path)
    }

    /// Whether a person has given the recipe with this digest at a terminal.
    pub(crate) fn was_typed(&self, digest: &str) -> Result<bool> {
        TYPED.has(digest, self.state())
    }

    pub(crate) fn set_typed(&self, digest: &str) -> Result<()> {
        TYPED.set(digest, &(), self.state())
    }

    /// What is known of drafts lies here and not in them, so that no edit can forge it.
    pub(crate) fn state(&self) -> &lilux::State {
        self.library.state()
    }

    /// Whether the draft with this digest has passed `verify`, and no later run has failed.
    pub(crate) fn is_verified(&self, name: &str, digest: &str) -> Result<bool> {
        Ok(VERIFIED.get(name, self.state())?.is_some_and(|passed| *passed == digest))
    }

    pub(crate) fn set_verified(&self, name: &str, digest: Option<&str>) -> Result<()> {
        let edit = digest.map_or_else(|| Ok(VERIFIED.remove(name)), |digest| VERIFIED.put(name, &digest.into()))?;
        self.state().apply([edit]).map(drop)
    }
}
