//! What a grant leaves out unless it names it: secret files, and what later runs unconfined.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use lilux_sandbox::{Cover, Guard, abilities};

use super::interpreter::Toolchain;
use crate::{
    Call, Error, Library, Needs, Permissions, Result, permissions::ENV_FILES, places::real_path, repository,
    secret_files, stamp::Stamp,
};

/// Clients, editors, shells and git's hook managers run what these say, and the server serves `.ai/`.
const PROTECTED: [&str; 33] = [
    ".ai",
    ".envrc",
    ".direnv",
    "mise.toml",
    ".mise.toml",
    ".mcp.json",
    ".vscode",
    ".idea",
    ".zed",
    ".devcontainer",
    ".claude",
    ".claude.json",
    ".cursor",
    ".codex",
    ".gemini",
    ".windsurf",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".roo",
    ".kiro",
    ".continue",
    ".husky",
    ".githooks",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".gitconfig",
    ".ssh",
    ".profile",
    ".bash_profile",
    ".bashrc",
    ".zshrc",
    ".zshenv",
];
const GIT_WRAPPER: &str = include_str!("git.sh");

/// The secret files and repositories within one program's reach.
#[derive(Default)]
pub(in crate::primitives) struct Exclusions {
    /// Each secret file that the program has no grant for.
    hidden: BTreeMap<PathBuf, Option<StandIn>>,
    repositories: BTreeSet<PathBuf>,
    projects: Vec<PathBuf>,
    /// What git must read outside the project.
    pub(super) of_git: Vec<PathBuf>,
}

/// Git's settings without their credentials, and the work tree that they belong to.
struct StandIn(Vec<u8>, Option<PathBuf>);

impl Exclusions {
    pub(in crate::primitives) fn of(permissions: &Permissions, reads_project: bool, library: &Library) -> Self {
        let mut found = Self::default();
        if permissions.unconfined {
            return found;
        }
        let granted = || permissions.read.iter().chain(&permissions.write).map(Path::new);
        let open = library.project().filter(|_| reads_project);
        let of_git = open.map(|project| repository::outside(project, library.places())).unwrap_or_default();
        let trees = || granted().chain(open).chain(of_git.iter().map(PathBuf::as_path));
        let is_named = |file: &Path| {
            let is_env = || file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"));
            let is_secret_folder = |grant: &Path| secret_files::has_secret_name(grant, grant.parent().unwrap_or(grant));
            granted().any(|grant| match grant.ends_with(ENV_FILES) {
                true => file.parent() == grant.parent() && is_env(),
                false => grant == file || (file.starts_with(grant) && is_secret_folder(grant)),
            })
        };
        // A server outlives the call, so the call's choice of a project must not uncover another.
        let projects = library.project().into_iter().chain(library.projects().named.iter().map(PathBuf::as_path));
        for project in BTreeSet::from_iter(projects) {
            if !trees().any(|tree| tree.starts_with(project) || project.starts_with(tree)) {
                continue;
            }
            let secret = if Some(project) == library.project() {
                library.disk().secret_files()
            } else {
                library.disk().secret_files_in(project)
            };
            for file in secret.paths().filter(|file| trees().any(|tree| file.starts_with(tree)) && !is_named(file)) {
                let stand_in =
                    secret.git_settings.get(file).map(|settings| StandIn(settings.clean.clone(), settings.top.clone()));
                found.hidden.insert(file.clone(), stand_in);
            }
            found.repositories.extend(secret.repositories.iter().cloned());
            found.projects.push(project.into());
        }
        found.of_git = of_git;
        found
    }

    /// The hidden files as they are now. A running server is confined for the ones that it started with.
    pub(in crate::primitives) fn versions(&self) -> Vec<(PathBuf, Option<Stamp>)> {
        self.hidden
            .keys()
            .map(|file| (file.clone(), file.metadata().ok().map(|found| Stamp::unsettled(&found))))
            .collect()
    }

    /// The writable folders that hold a project, a repository or a secret file, and all granted within those.
    fn guarded(&self, permissions: &Permissions) -> Vec<PathBuf> {
        let write = || permissions.write.iter().map(Path::new);
        let holds_any = |tree: &&Path| {
            let mut held = self.projects.iter().chain(&self.repositories).chain(self.hidden.keys());
            held.any(|path| path.starts_with(tree))
                || tree.join(".git").exists()
                || tree.iter().any(|part| part == ".git")
        };
        let outer: Vec<_> = write().filter(holds_any).filter(|tree| tree.is_dir()).collect();
        write().filter(|tree| outer.iter().any(|outer| tree.starts_with(outer))).map(Path::to_owned).collect()
    }

    /// Where names cannot be guarded, a program must ask for what its grants will really reach.
    pub(super) fn admit_gaps(needs: &mut Needs, library: &Library) {
        let granted = needs.permissions.read.iter().chain(&needs.permissions.write).map(Path::new);
        let is_secret = |path: &&Path| path.ends_with(".git/config") && library.disk().is_secret_file(path);
        needs.caveats.extend(granted.filter(is_secret).map(|path| crate::Caveat::Credential(path.into())));
        if abilities().guards || needs.permissions.write.is_empty() {
            return;
        }
        if !Self::of(&needs.permissions, false, library).guarded(&needs.permissions).is_empty() {
            needs.abilities.push(crate::Ability::ChangeProtected { reads_secrets: !abilities().namespaces });
            needs.caveats.push(crate::Caveat::NoGuard);
        }
    }

    /// `folder` is the program's private one, which gets the files that stand in for hidden ones.
    pub(super) fn apply(
        &self,
        permissions: &Permissions,
        folder: &Path,
        toolchain: &mut Toolchain,
        call: &Call,
    ) -> Result<(Vec<Cover>, Guard)> {
        let (system, library) = (abilities(), &call.library);
        let roots = self.guarded(permissions);
        let is_writable = |path: &Path| roots.iter().any(|root| path.starts_with(root));
        let failed = |error| Error::io("write in", folder, &error);
        let (mut covers, mut wraps_git) = (Vec::new(), false);
        for (path, stand_in) in
            self.hidden.iter().filter(|(path, _)| system.guards || system.namespaces || !is_writable(path))
        {
            // A tool that can write any repository above a file can make git's index list it.
            let may_list = || {
                is_writable(path)
                    || self
                        .repositories
                        .iter()
                        .any(|top| path.starts_with(top) && roots.iter().any(|root| root.starts_with(top.join(".git"))))
            };
            if stand_in.is_none() && may_list() {
                secret_files::keep_hidden(path, library.state())?;
            }
            let mut cover = Cover { path: path.clone(), stand_in: None };
            match stand_in {
                Some(StandIn(clean, _)) if system.namespaces => {
                    let file = cover.stand_in.insert(folder.join(format!("git-settings-{}", covers.len())));
                    std::fs::write(file, clean).map_err(failed)?;
                }
                Some(StandIn(clean, Some(top))) => {
                    mirror_git_folder(path, clean, top, &folder.join("git")).map_err(failed)?;
                    wraps_git = true;
                }
                _ => {}
            }
            covers.push(cover);
        }
        if let Some(git) = wraps_git.then(|| toolchain.program("git", folder, call).ok()).flatten() {
            wrap_git(&git, &folder.join("git")).map_err(failed)?;
            toolchain.prefer(folder.join("git"));
        }
        Ok((covers, if system.guards { self.guard(roots) } else { Guard::default() }))
    }

    pub(super) fn guard(&self, roots: Vec<PathBuf>) -> Guard {
        let mut paths = Vec::new();
        if !roots.is_empty() {
            let tops = BTreeSet::from_iter(
                self.repositories.iter().chain(roots.iter().filter(|root| root.join(".git").exists())),
            );
            paths.extend(tops.iter().flat_map(|top| secret_files::git_hooks(top)));
            // What a protected name links to is as protected.
            let named = tops.into_iter().chain(&self.projects).flat_map(|top| PROTECTED.map(|name| top.join(name)));
            paths.extend(named.filter(|path| path.is_symlink()).map(|link| real_path(&link)));
        }
        Guard { roots, names: PROTECTED.map(String::from).into(), paths, ..Guard::default() }
    }
}

/// Whether writing `path` would change what later runs unconfined. A project may itself lie below such a name,
/// as the work trees in `.claude/` do.
pub(super) fn is_protected(path: &Path, library: &Library) -> bool {
    let tree = library.project().filter(|project| path.starts_with(project)).unwrap_or("/".as_ref());
    !path.ends_with(".git") && Exclusions::default().guard(Vec::new()).protects(path, tree)
}

pub(super) fn link(target: &Path, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(not(unix))]
    return Err(io::Error::other(format!("{} cannot link to {}", path.display(), target.display())));
}

/// Without mounts no file can stand in for another, so git is pointed at a folder of links with clean settings in it.
fn mirror_git_folder(settings: &Path, clean: &[u8], top: &Path, folder: &Path) -> io::Result<()> {
    let mirror: PathBuf = folder.join("common").iter().chain(top.iter().skip(1)).chain([".git".as_ref()]).collect();
    std::fs::create_dir_all(&mirror)?;
    std::fs::write(mirror.join("config"), clean)?;
    let mut entries =
        std::fs::read_dir(settings.with_file_name(""))?.flatten().filter(|entry| entry.file_name() != "config");
    entries.try_for_each(|entry| link(&entry.path(), &mirror.join(entry.file_name())))
}

fn wrap_git(git: &Path, folder: &Path) -> io::Result<()> {
    std::fs::create_dir(folder.join("real"))?;
    link(git, &folder.join("real/git"))?;
    super::launch::write_program(&folder.join("git"), GIT_WRAPPER.as_bytes())
}
