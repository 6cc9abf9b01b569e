//! A project's secret files, at any depth.
//!
//! A file that git tracks is not among them: its content is in the repository for any tool to read,
//! and git would report a hidden one as changed.

pub(crate) mod git;
mod names;
mod tree;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

pub use self::names::is_env_file;
pub(crate) use self::names::{has_secret_name, is_template};
use self::tree::Tree;
use crate::{
    Digest, State, Table,
    places::real_path,
    stamp::{Version, version},
};

/// Each keeps a list of all its folders.
const MAX_PROJECTS: usize = 8;

/// What one project holds.
#[derive(Default)]
pub(crate) struct SecretFiles {
    pub(crate) files: BTreeSet<PathBuf>,
    /// Those of git's settings files that hold credentials.
    pub(crate) git_settings: BTreeMap<PathBuf, GitSettings>,
    /// The tops of the work trees in the project, and of the one that it lies in.
    pub(crate) repositories: BTreeSet<PathBuf>,
}

pub(crate) struct GitSettings {
    /// The work tree whose main settings these are.
    pub(crate) top: Option<PathBuf>,
    /// The file without its credentials.
    pub(crate) clean: Vec<u8>,
}

impl SecretFiles {
    pub(crate) fn contains(&self, path: &Path) -> bool {
        self.files.contains(path) || self.git_settings.contains_key(path)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().chain(self.git_settings.keys())
    }
}

/// The paths that git runs as hooks in the work tree `top`.
pub(crate) fn git_hooks(top: &Path) -> Vec<PathBuf> {
    let folder = git::common(&git::folder(top));
    git::hooks(top, &folder, &git::read(&folder.join("config")).unwrap_or_default())
}

pub(crate) struct Project {
    tree: Tree,
    /// The last answer, and the files whose content went into it.
    answer: Option<Arc<SecretFiles>>,
    inputs: Vec<(PathBuf, Version)>,
    /// By the path of each index, since a large one takes long to read.
    tracked: HashMap<PathBuf, (Version, HashMap<PathBuf, git2::Oid>)>,
}

/// The projects that this process has looked into.
#[derive(Default)]
pub(crate) struct Projects(Mutex<HashMap<PathBuf, Arc<Mutex<Project>>>>);

/// The files that were hidden while a tool could write git's index.
const HIDDEN: Table<()> = Table::new("hidden_files");

fn key(file: &Path) -> String {
    Digest::of([file.as_os_str().as_encoded_bytes()]).to_string()
}

/// Keeps `file` hidden even if a tool that is about to run makes git's index list it.
pub(crate) fn keep_hidden(file: &Path, state: &State) -> crate::Result<()> {
    if HIDDEN.has(&key(file), state)? { Ok(()) } else { HIDDEN.set(&key(file), &(), state) }
}

impl Projects {
    /// When too many are known, all but those in `kept` are forgotten.
    pub(crate) fn get(&self, root: &Path, kept: &[PathBuf], new: impl FnOnce() -> Project) -> Arc<Mutex<Project>> {
        let mut projects = self.0.lock();
        if projects.len() >= MAX_PROJECTS && !projects.contains_key(root) {
            projects.retain(|root, _| kept.contains(root));
        }
        projects.entry(root.into()).or_insert_with(|| Mutex::new(new()).into()).clone()
    }
}

impl Project {
    /// The folders in `skipped` are not looked into. One that `is_lasting` is watched for changes.
    pub(crate) fn new(root: &Path, skipped: Vec<PathBuf>, is_lasting: bool) -> Self {
        Self { tree: Tree::new(root, skipped, is_lasting), answer: None, inputs: Vec::new(), tracked: HashMap::new() }
    }

    pub(crate) fn current(&mut self, root: &Path, state: &State) -> Arc<SecretFiles> {
        let is_stale = |(path, known): &(PathBuf, Version)| known.is_none() || *known != version(path);
        if self.tree.refresh() || self.inputs.iter().any(is_stale) {
            self.answer = None;
        }
        let answer = self.answer.take().unwrap_or_else(|| self.work_out(root, state).into());
        self.answer.insert(answer).clone()
    }

    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.inputs.push((path.into(), version(path)));
        git::read(path)
    }

    fn work_out(&mut self, root: &Path, state: &State) -> SecretFiles {
        self.inputs.clear();
        let (entries, files): (Vec<_>, Vec<_>) =
            self.tree.found.iter().cloned().partition(|path| path.ends_with(".git"));
        let above = root.ancestors().find(|folder| folder.join(".git").exists());
        let tops = entries.iter().filter_map(|entry| entry.parent()).chain(above);
        let mut secret = SecretFiles { repositories: tops.map(Path::to_owned).collect(), ..SecretFiles::default() };
        for top in &secret.repositories {
            let own = git::common(&git::folder(top));
            for folder in git::with_modules(&own) {
                for file in ["config", "config.worktree"].map(|name| folder.join(name)) {
                    let Some(clean) = self.read(&file).and_then(|text| git::without_credentials(&text)) else {
                        continue;
                    };
                    let top = (file == own.join("config")).then(|| top.clone());
                    let known = secret.git_settings.entry(real_path(&file)).or_insert(GitSettings { top: None, clean });
                    known.top = known.top.take().or(top);
                }
            }
        }
        for named in files.iter().filter(|file| !names::is_template(file)) {
            // A link must not be able to hide anything outside the project.
            let file = real_path(named);
            let top = file.ancestors().find(|folder| secret.repositories.contains(*folder));
            if file.starts_with(root)
                && file.is_file()
                && !self.is_certificate(&file)
                && !top.is_some_and(|top| self.is_tracked(&file, top, state))
            {
                secret.files.insert(file);
            } else if named.is_symlink() {
                self.inputs.push((named.clone(), version(named)));
            }
        }
        secret
    }

    /// A `.pem` file can hold either half of a key pair, and TLS needs the public ones.
    fn is_certificate(&mut self, file: &Path) -> bool {
        let text = file.extension().filter(|end| end.eq_ignore_ascii_case("pem")).and_then(|_| self.read(file));
        let text = String::from_utf8_lossy(text.as_deref().unwrap_or_default());
        (text.contains("BEGIN CERTIFICATE") || text.contains("PUBLIC KEY")) && !text.contains("PRIVATE KEY")
    }

    fn is_tracked(&mut self, file: &Path, top: &Path, state: &State) -> bool {
        let index = git::folder(top).join("index");
        if self.inputs.iter().all(|(path, _)| *path != index) {
            let now = version(&index);
            self.inputs.push((index.clone(), now));
            if now.is_none() || self.tracked.get(&index).is_none_or(|(known, _)| *known != now) {
                self.tracked.insert(index.clone(), (now, git::tracked(&index, top)));
            }
        }
        let Some(&content) = self.tracked.get(&index).and_then(|(_, tracked)| tracked.get(file)) else { return false };
        // A tool can put a name into the index without reading the file, but not the file's content.
        HIDDEN.has(&key(file), state).is_ok_and(|was_hidden| {
            !was_hidden || (git::has_content(file, content) && state.apply([HIDDEN.remove(&key(file))]).is_ok())
        })
    }
}
