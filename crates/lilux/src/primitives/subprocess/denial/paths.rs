//! From the file that a program failed on to the folder that a person is asked for.

use std::path::{Path, PathBuf};

use lilux_sandbox::{Confinement, Job, abilities};

use super::Denial;
use crate::{Library, Permissions, places::real_path, primitives::subprocess::exclusions::is_protected};

/// Beyond this many folders of the project, the project itself is asked for.
const MAX_FOLDERS: usize = 3;

/// All that several lines of one run's output ask for, as one grant.
pub(super) fn together(
    each: impl Iterator<Item = Permissions>,
    confinement: &Confinement,
    library: &Library,
) -> Option<Permissions> {
    let is_plain = |wanted: &Permissions| !wanted.write.iter().any(|path| is_protected(path.as_ref(), library));
    let (plain, protected): (Vec<_>, Vec<_>) = each.partition(is_plain);
    let mut all = if plain.is_empty() { protected.into_iter().next()? } else { Permissions::default() };
    plain.iter().for_each(|wanted| all.add(wanted));
    all.read = all.read.into_iter().take(MAX_FOLDERS).collect();
    let Some(project) =
        library.project().filter(|project| confinement.read.iter().any(|tree| project.starts_with(tree)))
    else {
        return Some(all);
    };
    let is_within = |path: &String| Path::new(path).starts_with(project);
    // Git changes its folder and the work tree together. With only one of them granted, a checkout would be left half done.
    let is_git = all.write.iter().any(|path| Path::new(path).ends_with(".git"));
    if is_git
        || all.write.contains(&text_of(project))
        || all.write.iter().filter(|path| is_within(path)).count() > MAX_FOLDERS
    {
        all.write.retain(|path| !is_within(path));
        all.write.insert(text_of(project));
    }
    Some(all)
}

/// Git's folder, where that lies outside the project.
pub(super) fn of_git(library: &Library) -> Option<Permissions> {
    let outside =
        crate::repository::outside(library.project()?, library.places()).into_iter().find(|path| path.is_dir())?;
    Some(Permissions {
        write: [text_of(&folder_to_write(&outside.join("index"), library))].into(),
        ..Permissions::default()
    })
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// `refused` are the paths that a tool was not allowed to change.
pub(in super::super) fn of_writes(refused: &[PathBuf], library: &Library) -> Option<Denial> {
    let with_parts = |path: &PathBuf| match path.ends_with(".git") {
        // A new repository needs what is protected within it too.
        true => vec![path.clone(), path.join("config"), path.join("hooks")],
        false if is_protected(path, library) || library.disk().is_secret_file(path) || path.is_dir() => {
            vec![path.clone()]
        }
        false => vec![folder_to_write(path, library)],
    };
    // The hint must stay short enough to read.
    let nearest = |path: &PathBuf| {
        let holder = path.parent().filter(|folder| refused.len() > MAX_FOLDERS && is_protected(folder, library));
        with_parts(&holder.unwrap_or(path).to_owned())
    };
    let write = refused.iter().flat_map(nearest).map(|path| text_of(&path)).collect();
    (!refused.is_empty()).then(|| Denial::Of(Permissions { write, ..Permissions::default() }))
}

/// The path is in quotes (Python, Node, coreutils, Cargo), or is the word before a colon (shells, tar).
fn named_path(line: &str, cwd: &Path) -> Option<PathBuf> {
    let line = line.replace("n't ", "not ");
    let quoted = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2);
    let words = line.rsplit(": ").skip(1).take(2).filter_map(|part| part.rsplit(' ').next());
    let is_path = |word: &&str| !word.contains(['(', '[']) && (word.contains(['/', '.']) || cwd.join(word).exists());
    let named =
        quoted.clone().find(is_path).or_else(|| quoted.into_iter().next()).or_else(|| words.into_iter().find(is_path));
    // A linter puts a line and a column after the path.
    let named = named.map(|named| {
        let is_place = |at: &usize| named[*at..].chars().all(|c| c == ':' || c.is_ascii_digit());
        &named[..named.match_indices(':').map(|(at, _)| at).find(is_place).unwrap_or(named.len())]
    });
    named.filter(|named| !named.is_empty()).map(|named| real_path(&cwd.join(named)))
}

/// Whether a grant on `folder` would open far more than one program's files.
fn is_broad(folder: &Path, library: &Library) -> bool {
    let home = &library.places().home;
    home.starts_with(folder)
        || folder.iter().count() <= 2
        || library.project().is_some_and(|project| project != folder && project.starts_with(folder))
        || [".config", ".cache", ".local", ".local/share", ".local/state"]
            .iter()
            .any(|shared| folder == home.join(shared))
}

/// The file that a program failed on is rarely the only one that it wants, and may have another name next time.
fn folder_to_write(path: &Path, library: &Library) -> PathBuf {
    // Git needs its whole folder, whichever file it tried first.
    if let Some(of_git) = path.ancestors().find(|folder| folder.ends_with(".git")) {
        return of_git.into();
    }
    let within = library.project().and_then(|project| Some((project, path.strip_prefix(project).ok()?)));
    match within.map(|(project, within)| (project, Vec::from_iter(within.iter()))) {
        // Packages are code that runs later, so only the cache among them is named.
        Some((project, names)) if names.len() > 1 && names[0] == "node_modules" => {
            project.join(names[0]).join(names[1])
        }
        Some((project, names)) if names.len() > 1 => project.join(names[0]),
        Some((project, _)) => project.into(),
        None => path.parent().filter(|folder| !is_broad(folder, library)).unwrap_or(path).into(),
    }
}

/// A layer knows only the user's own group, and cannot take over a file or folder of any other.
fn is_of_other_group(path: &Path, project: &Path) -> bool {
    #[cfg(unix)]
    let is_other =
        |found: std::fs::Metadata| std::os::unix::fs::MetadataExt::gid(&found) != rustix::process::getegid().as_raw();
    #[cfg(not(unix))]
    let is_other = |_| false;
    path.ancestors()
        .take_while(|part| part.starts_with(project) && *part != project)
        .any(|part| part.metadata().is_ok_and(is_other))
}

/// `line` of `text` tells of a denial, in which the file system `is_read_only` or else refuses the right.
pub(super) fn file_permission(
    line: &str,
    is_read_only: bool,
    text: &str,
    job: &Job,
    confinement: &Confinement,
    library: &Library,
) -> Option<Permissions> {
    // Cargo and its like name the file some lines above the cause.
    let above =
        || text[..line.as_ptr().addr() - text.as_ptr().addr()].lines().rev().take(4).filter(|line| line.contains('/'));
    let is_bare = line.contains("(os error ") && !line.contains('/');
    let last_word = |line: &str| {
        line.split([' ', '`', '"']).rfind(|word| word.starts_with('/')).map(|word| real_path(word.as_ref()))
    };
    let path = if is_bare { above().find_map(last_word) } else { named_path(line, &job.cwd) }?;
    let within = |roots: &[PathBuf]| roots.iter().any(|root| path.starts_with(root));
    let in_project = library.project().is_some_and(|project| job.cwd.starts_with(project) && path.starts_with(project));
    // A shell puts its own name before that of a file that it could not run.
    if path == job.program || path.starts_with(&confinement.scratch) {
        return None;
    }
    let is_open = |root: &PathBuf| {
        path.starts_with(root)
            && confinement
                .hidden
                .iter()
                .all(|hidden| !path.starts_with(hidden) || (root != hidden && root.starts_with(hidden)))
    };
    let is_readable = confinement.covered.iter().all(|cover| cover.path != path)
        && ((in_project && library.disk().readable(&path).is_ok())
            || confinement.read.iter().any(is_open)
            || within(&confinement.write));
    let one = |path: &Path| [text_of(path)].into();
    match (is_read_only, is_readable || !path.exists()) {
        (false, false) => {
            let is_leaf = path.is_dir() || in_project || library.disk().is_secret_file(&path);
            let folder = path.parent().filter(|folder| !is_leaf && !is_broad(folder, library));
            Some(Permissions { read: one(folder.unwrap_or(&path)), ..Permissions::default() })
        }
        // With read-only mounts, a denied write would have said so.
        (false, true)
            if abilities().namespaces
                && !confinement.layer.as_ref().is_some_and(|layer| is_of_other_group(&path, &layer.root)) =>
        {
            None
        }
        _ if is_protected(&path, library) => Some(Permissions { write: one(&path), ..Permissions::default() }),
        _ if within(&confinement.write) => None,
        _ => Some(Permissions { write: one(&folder_to_write(&path, library)), ..Permissions::default() }),
    }
}
