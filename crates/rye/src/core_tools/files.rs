//! `core/files`: lists, reads and searches what a confined tool could read.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    rc::Rc,
};

use ignore::gitignore::GitignoreBuilder;
use lilux::{Call, Code, Error, Object, Result};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{number, text};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_RULES_BYTES: u64 = 256 << 10;
const MAX_VISITED: usize = 100_000;
/// Pages that fit in one result.
const NAMES_IN_PAGE: usize = 200;
const MATCHES_IN_PAGE: usize = 70;

pub(super) fn run(parameters: &Object, call: &Call) -> Result<Value> {
    call.enter_project("core/files")?;
    let (library, offset) = (call.library(), number(parameters, "offset"));
    let path = library.readable(text(parameters, "path").unwrap_or(".").as_ref())?;
    let metadata = path.metadata().map_err(|error| Error::io("find", &path, &error))?;
    let pattern = text(parameters, "pattern");
    let implied = if pattern.is_some() {
        "search"
    } else if metadata.is_dir() {
        "list"
    } else {
        "read"
    };
    let action = text(parameters, "action").unwrap_or(implied);
    if action == "read" {
        return call.page(&read(&path, call)?, offset);
    }

    let project = library.readable(Path::new("."))?;
    let relative = |path: &Path| path.strip_prefix(&project).unwrap_or(path).to_string_lossy().replace('\\', "/");
    let glob = text(parameters, "glob").map(|glob| WildMatch::new(&glob.replace("**/", "*")));
    let depth = Some(number(parameters, "depth")).filter(|&depth| depth > 0);
    let page = if action == "list" { NAMES_IN_PAGE } else { MATCHES_IN_PAGE };
    let mut visited = 0;
    let entries = walk(&path, depth, call)
        .inspect(|_| visited += 1)
        .take(MAX_VISITED)
        .take_while(|_| call.check_cancelled().is_ok());
    let entries = entries.filter(|(path, _)| {
        glob.as_ref().is_none_or(|glob| {
            glob.matches(&relative(path)) || glob.matches(&path.file_name().unwrap_or_default().to_string_lossy())
        })
    });
    let (field, mut found): (_, Vec<Value>) = if action == "list" {
        let names = entries.map(|(path, is_folder)| format!("{}{}", relative(&path), if is_folder { "/" } else { "" }));
        ("files", names.skip(offset).take(page + 1).map(Value::from).collect())
    } else {
        let wrong =
            |cause: String| Error::new(Code::InvalidParameters, cause, "Give `pattern` as a regular expression.");
        let regex = regex::Regex::new(pattern.ok_or_else(|| wrong("`pattern` is missing.".into()))?)
            .map_err(|error| wrong(error.to_string()))?;
        let matches = entries.filter(|(_, is_folder)| !is_folder).flat_map(|(path, _)| {
            let text = library.secrets().redact(&read(&path, call).unwrap_or_default());
            let lines = text.lines().zip(1..).filter(|(line, _)| regex.is_match(line)).take(offset.saturating_add(page + 1));
            let hit = |(line, number): (&str, usize)| json!({"path": relative(&path), "line": number, "text": line.trim().chars().take(200).collect::<String>()});
            lines.map(hit).collect::<Vec<_>>()
        });
        ("matches", matches.skip(offset).take(page + 1).collect())
    };
    let has_more = found.len() > page;
    found.truncate(page);
    let mut result = json!({field: found});
    if has_more {
        result["next_offset"] = (offset + page).into();
    } else if visited >= MAX_VISITED {
        result["incomplete"] =
            format!("Only the first {MAX_VISITED} files were looked at. Give a narrower `path`.").into();
    }
    Ok(result)
}

/// Each readable path at or below `root`, in order, and whether it is a folder. What git ignores
/// is left out. A library's walker would follow a `.gitignore` that links out of the project.
fn walk(root: &Path, depth: Option<usize>, call: &Call) -> impl Iterator<Item = (PathBuf, bool)> {
    let library = call.library();
    let rules = move |folder: &Path| {
        let mut rules = GitignoreBuilder::new(folder);
        let text = library.read(&folder.join(".gitignore"), MAX_RULES_BYTES).unwrap_or_default();
        String::from_utf8_lossy(&text).lines().for_each(|line| _ = rules.add_line(None, line));
        rules.build().ok().map(Rc::new)
    };
    let above =
        root.ancestors().skip(1).take_while(|folder| library.project().is_some_and(|top| folder.starts_with(top)));
    // Each path comes with its depth and the rules above it, nearest first.
    let mut pending = vec![(root.to_owned(), 0, above.filter_map(rules).collect::<Vec<_>>())];
    let all = std::iter::from_fn(move || {
        let (path, level, mut above) = pending.pop()?;
        let is_folder = path.is_dir();
        if is_folder && !path.is_symlink() && depth.is_none_or(|depth| level < depth) {
            above.splice(..0, rules(&path));
            let is_shown = |inner: &PathBuf| {
                let ruling =
                    above.iter().map(|rules| rules.matched(inner, inner.is_dir())).find(|ruling| !ruling.is_none());
                !inner.ends_with(".git")
                    && ruling.is_none_or(|ruling| !ruling.is_ignore())
                    && library.readable(inner).is_ok()
            };
            let entries = std::fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
            let shown: BTreeSet<_> = entries.take(MAX_VISITED).filter(is_shown).collect();
            pending.extend(shown.into_iter().rev().map(|inner| (inner, level + 1, above.clone())));
        }
        Some((path, is_folder))
    });
    all.skip(usize::from(root.is_dir()))
}

fn read(path: &Path, call: &Call) -> Result<String> {
    let bytes = call.library().read(path, MAX_FILE_BYTES)?;
    if bytes.contains(&0) {
        return Err(Error::new(
            Code::InvalidParameters,
            format!("{} is not text.", path.display()),
            "Read it with a tool.",
        ));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}
