//! A project's secret files, at any depth.
//!
//! A file that git tracks is not among them: its content is in the repository for any tool to read,
//! and git would report a hidden one as changed.

mod git;
mod names;
mod tree;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

pub(crate) use self::names::has_secret_name;
use self::tree::Tree;
use crate::{Digest, Library, Overwrite, Result, library::Stamp, places::real_path};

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
    let folder = git::folder(top);
    git::hooks(top, &folder, &git::read(&folder.join("config")).unwrap_or_default())
}

/// A file's stamp, or that it is absent. `None` while it is too fresh to tell from its next version.
type Version = Option<Option<Stamp>>;

fn version(path: &Path) -> Version {
    path.metadata().map_or(Some(None), |found| Stamp::of(&found).map(Some))
}

struct Project {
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

/// Its presence says that `file` was hidden while a tool could write git's index.
fn untracked_mark(file: &Path, library: &Library) -> PathBuf {
    library.places().state.join("hidden-files-v1").join(Digest::of([file.as_os_str().as_encoded_bytes()]).to_string())
}

impl Project {
    fn current(&mut self, root: &Path, library: &Library) -> Arc<SecretFiles> {
        let is_stale = |(path, known): &(PathBuf, Version)| known.is_none() || *known != version(path);
        if self.tree.refresh() || self.inputs.iter().any(is_stale) {
            self.answer = None;
        }
        let answer = self.answer.take().unwrap_or_else(|| self.work_out(root, library).into());
        self.answer.insert(answer).clone()
    }

    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        self.inputs.push((path.into(), version(path)));
        git::read(path)
    }

    fn work_out(&mut self, root: &Path, library: &Library) -> SecretFiles {
        self.inputs.clear();
        let (entries, files): (Vec<_>, Vec<_>) =
            self.tree.found.iter().cloned().partition(|path| path.ends_with(".git"));
        let above = root.ancestors().find(|folder| folder.join(".git").exists());
        let tops = entries.iter().filter_map(|entry| entry.parent()).chain(above);
        let mut secret = SecretFiles { repositories: tops.map(Path::to_owned).collect(), ..SecretFiles::default() };
        for top in &secret.repositories {
            let own = git::folder(top);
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
                && !top.is_some_and(|top| self.is_tracked(&file, top, library))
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

    fn is_tracked(&mut self, file: &Path, top: &Path, library: &Library) -> bool {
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
        let mark = untracked_mark(file, library);
        !mark.exists() || (git::has_content(file, content) && std::fs::remove_file(mark).is_ok())
    }
}

impl Library {
    /// The secret files of the project at `root`, as they are now.
    pub(crate) fn secret_files_in(&self, root: &Path) -> Arc<SecretFiles> {
        let is_throwaway = self.is_scratch() && self.project() == Some(root);
        let new = || {
            let tree = Tree::new(root, self.guarded().to_vec(), self.is_server() && !is_throwaway);
            Arc::new(Mutex::new(Project { tree, answer: None, inputs: Vec::new(), tracked: HashMap::new() }))
        };
        let project = if is_throwaway {
            new()
        } else {
            let mut projects = self.parts().secret_files.0.lock();
            if projects.len() >= MAX_PROJECTS && !projects.contains_key(root) {
                projects.retain(|root, _| self.parts().named_projects.contains(root));
            }
            projects.entry(root.into()).or_insert_with(new).clone()
        };
        project.lock().current(root, self)
    }

    /// Those of this call's project.
    pub(crate) fn secret_files(&self) -> Arc<SecretFiles> {
        struct OfCall(Arc<SecretFiles>);
        self.memo(|| OfCall(self.project().map(|project| self.secret_files_in(project)).unwrap_or_default())).0.clone()
    }

    /// Keeps `file` hidden even if a tool that is about to run makes git's index list it.
    pub(crate) fn keep_hidden(&self, file: &Path) -> Result<()> {
        let mark = untracked_mark(file, self);
        if mark.exists() { Ok(()) } else { self.write(&mark, b"", Overwrite::Yes) }
    }

    /// Whether the file at `path` is one that tools may not read without a grant. Outside the project, its name decides.
    pub fn is_secret_file(&self, path: &Path) -> bool {
        let real = real_path(path);
        let by_name = |path: &Path| {
            let top = path.ancestors().nth(2).unwrap_or(path);
            !path.is_dir() && has_secret_name(path, top) && !names::is_template(path)
        };
        match self.project().filter(|project| real.starts_with(project)) {
            Some(_) => self.secret_files().contains(&real),
            None => by_name(path) || by_name(&real),
        }
    }
}
