//! The known caches and build output: which paths they are, and where each tool's are kept between its runs.

use std::{
    cell::LazyCell,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::{Chain, Digest, Library, Permissions, Places, Result, held, repository::Ignored};

pub(super) const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
const MAX_KEPT: usize = 64;

#[derive(Deserialize)]
struct Known {
    caches: Vec<String>,
    output: Vec<String>,
    variables: Vec<Variable>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    value: String,
    instead_of: PathBuf,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../data/caches.yaml")).expect("the bundled list is valid")
});

/// Each pattern's names, last first.
struct Patterns(Vec<Vec<WildMatch>>);

impl Patterns {
    fn new<'a>(patterns: impl IntoIterator<Item = &'a String>) -> Self {
        let names = |pattern: &String| {
            Vec::from_iter(pattern.rsplit('/').filter(|name| !["", "."].contains(name)).map(WildMatch::new))
        };
        Self(patterns.into_iter().map(names).filter(|names| !names.is_empty()).collect())
    }

    fn match_end(&self, path: &Path) -> bool {
        self.0.iter().any(|pattern| {
            let mut names = path.iter().rev();
            pattern.iter().all(|wanted| names.next().is_some_and(|name| wanted.matches(&name.to_string_lossy())))
        })
    }
}

/// Tells a project's caches from its other paths.
pub(super) struct Caches<'a> {
    caches: Patterns,
    output: Patterns,
    project: &'a Path,
    ignored: LazyCell<Ignored, Box<dyn FnOnce() -> Ignored + 'a>>,
}

pub(super) enum Sort {
    Cache,
    /// What the person may be waiting for, such as `dist/`.
    Output,
}

impl<'a> Caches<'a> {
    pub(super) fn of(project: &'a Path, library: &'a Library) -> Result<Self> {
        let caches = Patterns::new(KNOWN.caches.iter().chain(&library.sandbox_settings()?.caches));
        let ignored = LazyCell::new(Box::new(|| Ignored::in_project(project, library.places())) as _);
        Ok(Self { caches, output: Patterns::new(&KNOWN.output), project, ignored })
    }

    /// `path` starts at the project's top, and `written` is what the tool left there.
    pub(super) fn sort_of(&self, path: &Path, written: &Path) -> Option<Sort> {
        // Git's own folder can have a branch of any name.
        if path.iter().any(|name| name == ".git") {
            return None;
        } else if self.caches.match_end(path) {
            return Some(Sort::Cache);
        } else if !self.output.match_end(path) {
            return None;
        }
        let real = self.project.join(path);
        // In a folder that is new, or that git ignores as a whole, the name is that of a package or of one of its parts.
        let is_within_sources =
            |parent: &Path| parent == self.project || (parent.is_dir() && !self.ignored.has(parent, true));
        if !real.parent().is_some_and(is_within_sources) {
            return None;
        }
        // A tool cannot make a folder of the person's a cache by tagging it.
        let folder = if real.symlink_metadata().is_ok() { &real } else { written };
        let is_folder = folder.symlink_metadata().is_ok_and(|found| found.is_dir());
        match is_folder && folder.join("CACHEDIR.TAG").is_file() {
            true => Some(Sort::Cache),
            false => self.ignored.has(&real, is_folder).then_some(Sort::Output),
        }
    }
}

/// The variables that send programs' caches to the folder `kept`, for where their writes cannot be held.
pub(super) fn variables(
    project: &Path,
    kept: &Path,
    permissions: &Permissions,
) -> impl Iterator<Item = (String, String)> {
    let is_granted = |path: PathBuf| permissions.write.iter().any(|tree| path.starts_with(tree));
    let needed = KNOWN.variables.iter().filter(move |variable| !is_granted(project.join(&variable.instead_of)));
    needed.map(|variable| (variable.name.clone(), variable.value.replace("{kept}", &kept.to_string_lossy())))
}

pub(super) fn root(library: &Library) -> PathBuf {
    library.places().cache.join("kept-v1")
}

/// The place of one tool's caches in one project. Another version of the tool has another place: an edit could
/// otherwise plant code in a cache, for the approved version to run.
pub(super) struct Store {
    folder: PathBuf,
    tool: String,
}

impl Store {
    pub(super) fn of(chain: &Chain, project: &Path, library: &Library) -> Self {
        let file = chain.head().item.path().as_os_str().as_encoded_bytes();
        let tool = Digest::of([project.as_os_str().as_encoded_bytes(), file]).to_string()[..16].to_owned();
        Self { folder: root(library).join(format!("{tool}-{}", &held::content_of(chain)[..16])), tool }
    }

    /// Moves the caches to `folder`, so that no other run shares them. Returns whether there were any.
    pub(super) fn take(&self, folder: &Path) -> bool {
        fs::rename(&self.folder, folder).is_ok()
    }

    /// If another run has put its caches back meanwhile, those stay.
    pub(super) fn put(&self, folder: &Path, is_new: bool) -> Result<()> {
        let root = Places::private_folder(self.folder.with_file_name(""))?;
        if is_new {
            let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            let mut all = Vec::from_iter(fs::read_dir(root).into_iter().flatten().flatten());
            all.sort_by_cached_key(age);
            for (newer, entry) in all.iter().enumerate() {
                let is_outdated =
                    entry.file_name().to_string_lossy().starts_with(&self.tool) && entry.path() != self.folder;
                if is_outdated || newer + 1 >= MAX_KEPT || age(entry) > Some(KEPT_FOR) {
                    // The warden removes what is in its folder, read-only parts too, without holding up the call.
                    let _ = fs::rename(entry.path(), folder.with_file_name(format!("old-{newer}")));
                }
            }
        }
        // The folder's date says when the tool last ran.
        let _ = fs::File::open(folder).and_then(|folder| folder.set_modified(std::time::SystemTime::now()));
        let _ = fs::rename(folder, &self.folder);
        Ok(())
    }
}
