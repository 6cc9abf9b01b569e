//! The git repository that a project lies in. Git itself is never run: a repository's settings can make it run anything.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
};

use git2::{Config, ConfigLevel, Index, Repository};

use crate::{
    Canonical, Places,
    places::{expand_home, real_path},
    secret_files::git,
};

/// The person's settings that tools get. None of them names a program or holds a credential.
const SHARED_SETTINGS: [&str; 6] =
    ["user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol", "core.excludesfile"];

/// The top of the work tree that holds `folder`. A repository of the whole home does not count.
fn top<'a>(folder: &'a Path, places: &Places) -> Option<&'a Path> {
    folder.ancestors().take_while(|above| !places.home.starts_with(above)).find(|above| above.join(".git").exists())
}

/// The project of a server that was started in `folder`: the nearest folder with `.ai/` in the same repository.
pub(crate) fn launch_project(folder: &Path, places: &Places) -> PathBuf {
    let top = top(folder, places).unwrap_or(folder);
    let mut within = folder.ancestors().take_while(|above| above.starts_with(top));
    within.find(|above| above.join(".ai").is_dir()).unwrap_or(folder).into()
}

/// The main repository's folder, if `top` is a work tree that was linked to it. A `.git` file can name any
/// repository, so it counts only if that repository names this work tree in turn.
fn linked_to(top: &Path) -> Option<PathBuf> {
    let own = top.join(".git").is_file().then(|| git::folder(top))?;
    let named = git::read(&own.join("gitdir"))?;
    let (named, common) = (real_path(&own.join(str::from_utf8(&named).ok()?.trim())), git::common(&own));
    (named == top.join(".git") && own.parent() == Some(&common.join("worktrees"))).then_some(common)
}

/// Where the same project lies in the main work tree, if it is in a linked one.
pub(crate) fn main_project(project: &Path, places: &Places) -> Option<PathBuf> {
    let top = top(project, places)?;
    let main = linked_to(top).filter(|common| common.ends_with(".git"))?;
    Some(main.parent()?.iter().chain(project.strip_prefix(top).ok()?).collect())
}

/// What git must read outside `project`, which may be a subfolder, a linked work tree or a submodule.
pub(crate) fn outside(project: &Path, places: &Places) -> Vec<PathBuf> {
    let Some(top) = top(project, places) else { return Vec::new() };
    let (entry, own) = (top.join(".git"), git::folder(top));
    let of_submodule = || {
        let holder = self::top(top.parent()?, places)?;
        let holders = [Some(holder.join(".git")), linked_to(holder)]
            .into_iter()
            .chain(outside(holder, places).into_iter().map(Some));
        holders.flatten().any(|folder| own.starts_with(folder)).then(|| own.clone())
    };
    let folder = if own == entry { Some(own.clone()) } else { linked_to(top).or_else(of_submodule) };
    let above = project.ancestors().skip(1).take_while(|above| above.starts_with(top));
    let rules = above.flat_map(|above| [".git", ".gitignore", ".gitattributes"].map(|name| above.join(name)));
    folder.into_iter().chain(rules).filter(|path| !path.starts_with(project) && path.exists()).collect()
}

/// A settings file with the person's name and address as they hold in `folder`, and the file of patterns that they
/// ignore everywhere. `None` if they have no settings.
pub(crate) fn identity(folder: Option<&Path>, places: &Places) -> Option<(String, Option<PathBuf>)> {
    let usual = std::env::var_os("XDG_CONFIG_HOME")
        .filter(|path| !path.is_empty())
        .map_or_else(|| places.home.join(".config"), PathBuf::from)
        .join("git");
    let (mut text, mut ignored) = (String::new(), Some(usual.join("ignore")));
    if places.home.join(".gitconfig").exists() || usual.join("config").exists() {
        // Only a repository's view follows `includeIf`, with which people keep an address for work.
        let of_repository = folder.and_then(|folder| Repository::discover(folder).ok()?.config().ok());
        let all = of_repository.or_else(|| Config::open_default().ok())?;
        for settings in
            [ConfigLevel::XDG, ConfigLevel::Global].into_iter().filter_map(|level| all.open_level(level).ok())
        {
            for (key, value) in SHARED_SETTINGS.iter().filter_map(|key| Some((key, settings.get_string(key).ok()?))) {
                match *key {
                    "core.excludesfile" => ignored = Some(expand_home(value.as_ref(), &places.home)),
                    key => add_setting(key, &value, &mut text),
                }
            }
        }
    }
    let ignored = ignored.and_then(|file| file.canonical().ok()).filter(|file| file.is_file());
    ignored.iter().for_each(|file| add_setting("core.excludesfile", &file.to_string_lossy(), &mut text));
    (!text.is_empty()).then_some((text, ignored))
}

fn add_setting(key: &str, value: &str, text: &mut String) {
    let (section, name) = key.split_once('.').unwrap_or_default();
    let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let _ = writeln!(text, "[{section}]\n\t{name} = \"{value}\"");
}

/// Whether git has the file in its index, and so shares it.
pub(crate) fn is_tracked(file: &Path, places: &Places) -> bool {
    let listed =
        |top: &Path| Index::open(&git::folder(top).join("index")).ok()?.get_path(file.strip_prefix(top).ok()?, 0);
    file.parent().and_then(|folder| top(folder, places)).and_then(listed).is_some()
}

/// Tells which paths git ignores.
pub(crate) struct Ignored(Option<Repository>);

impl Ignored {
    pub(crate) fn in_project(project: &Path, places: &Places) -> Self {
        Self(top(project, places).and_then(|top| Repository::open(top).ok()))
    }

    /// Whether git ignores the file or folder at `path`, and tracks nothing there.
    pub(crate) fn has(&self, path: &Path, is_folder: bool) -> bool {
        let judge = |repository: &Repository| {
            let within = path.strip_prefix(repository.workdir()?).ok()?.to_str()?;
            let (name, index) = (
                format!("{within}{}", if is_folder { "/" } else { "" }),
                Index::open(&repository.path().join("index")).ok()?,
            );
            let is_tracked =
                index.get_path(within.as_ref(), 0).is_some() || index.find_prefix(format!("{within}/")).is_ok();
            Some(repository.is_path_ignored(name).ok()? && !is_tracked)
        };
        self.0.as_ref().and_then(judge).unwrap_or(false)
    }
}

/// Whether two of git's index files stage the same. Commands that only read, such as `git diff`, write a new one
/// with fresh timestamps.
pub(crate) fn stage_the_same(files: [&Path; 2]) -> bool {
    let staged = |file: &Path| {
        let index =
            file.symlink_metadata().ok().filter(|found| found.is_file()).and_then(|_| Index::open(file).ok())?;
        Some(Vec::from_iter(
            index.iter().map(|entry| (entry.path, entry.id, entry.mode, entry.flags, entry.flags_extended)),
        ))
    };
    matches!(files.map(staged), [Some(old), Some(new)] if old == new)
}
