//! Finds the skills and plugins below a folder, and reads a skill's files.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use lilux::{Canonical, Code, Error, Result};
use rye::extension::{Files, check_path};

use crate::import::{Import, Importer};

const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 20_000;
/// The limits of one folder item.
const MAX_FILES: usize = 1900;
const MAX_BYTES: usize = 30 << 20;
const LITTER: [&str; 8] = ["node_modules", "__pycache__", "venv", ".venv", ".git", ".tox", ".cache", ".ai"];
pub(super) const ENTRY: &str = "SKILL.md";

/// In order, with what is hidden last, and without what is installed.
pub(super) fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_FOLDERS);
    let named = all.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    let mut entries = Vec::from_iter(named.filter(|(name, _)| !LITTER.contains(&name.as_str())));
    entries.sort_by_key(|(name, _)| (name.starts_with('.'), name.clone()));
    entries
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) skills: Vec<PathBuf>,
    pub(super) plugins: Vec<PathBuf>,
}

/// A folder that several links lead to counts once.
pub(super) fn find(starts: Vec<PathBuf>) -> Result<Found> {
    let (mut pending, mut found, mut seen) =
        (Vec::from_iter(starts.into_iter().rev().map(|start| (start, 0))), Found::default(), HashSet::new());
    while let Some((folder, depth)) = pending.pop() {
        if !folder.canonical().is_ok_and(|real| seen.insert(real)) {
            continue;
        } else if seen.len() > MAX_FOLDERS {
            return Err(Error::new(
                Code::TooLarge,
                format!("There are more than {MAX_FOLDERS} folders to look through."),
                "Name the folder that holds the skills.",
            ));
        }
        let entries = entries(&folder);
        found.plugins.extend(super::plugin::is_plugin(&folder).then(|| folder.clone()));
        if entries.iter().any(|(name, _)| name.eq_ignore_ascii_case(ENTRY)) {
            found.skills.push(folder);
        } else if depth < MAX_DEPTH {
            pending
                .extend(entries.into_iter().rev().filter(|(_, path)| path.is_dir()).map(|(_, path)| (path, depth + 1)));
        }
    }
    Ok(found)
}

/// The files below `folder`, with `prefix` before each path. Links are followed as far as they stay within `bounds`.
pub(super) fn read(
    folder: &Path,
    prefix: &str,
    bounds: [&Path; 2],
    import: &mut Import,
    importer: &Importer<'_>,
) -> Result<Files> {
    let (mut files, mut bytes) = (Files::new(), 0);
    let mut pending = vec![(folder.to_owned(), prefix.to_owned(), Vec::from_iter(folder.canonical()))];
    for _ in 0..MAX_FILES {
        let Some((folder, prefix, above)) = pending.pop() else { return Ok(files) };
        for (name, path) in entries(&folder).into_iter().filter(|(name, _)| !name.starts_with('.')) {
            let own = if prefix.is_empty() && name.eq_ignore_ascii_case(ENTRY) {
                ENTRY.into()
            } else {
                format!("{prefix}{name}")
            };
            let real = path.canonical().unwrap_or_default();
            if check_path(&format!("directives/skill/{own}")).is_err() {
                import.skip(&path.to_string_lossy(), "it has a name that not every system allows");
            } else if bounds.iter().all(|bound| !real.starts_with(bound))
                || above.iter().any(|folder| folder.starts_with(&real))
            {
                import.skip(
                    &path.to_string_lossy(),
                    "it is a link that leaves the folder given, or leads round in a circle",
                );
            } else if importer.is_secret_file(&path) || importer.is_secret_file(&real) {
                import.skip(&path.to_string_lossy(), "it may hold secrets");
            } else if real.is_dir() {
                pending.push((path, format!("{own}/"), [&above[..], &[real]].concat()));
            } else {
                let content = importer.read(&path)?;
                bytes += content.len();
                files.insert(own, content);
            }
            if files.len() + pending.len() > MAX_FILES || bytes > MAX_BYTES {
                return Err(too_large());
            }
        }
    }
    Err(too_large())
}

fn too_large() -> Error {
    Error::new(
        Code::TooLarge,
        format!("It has more than {MAX_FILES} files or {} MiB.", MAX_BYTES >> 20),
        "Take bulky data out of the skill.",
    )
}
