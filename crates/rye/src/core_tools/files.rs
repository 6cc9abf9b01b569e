//! `core/files`: lists, reads and searches what a confined tool could read.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use lilux::{Call, Code, Error, Object, Result};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{number, text};

const MAX_FILE_BYTES: u64 = 8 << 20;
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

/// Each readable path below `root`, in order, and whether it is a folder. What git ignores is left out.
fn walk(root: &Path, depth: Option<usize>, call: &Call) -> impl Iterator<Item = (PathBuf, bool)> {
    let library = call.library().clone();
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).parents(false).git_global(false).require_git(false).max_depth(depth).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |entry| entry.file_name() != ".git" && library.readable(entry.path()).is_ok());
    let entries = walk.build().flatten().map(|entry| (entry.depth(), entry.path().is_dir(), entry.into_path()));
    entries.filter(|(depth, is_folder, _)| *depth > 0 || !is_folder).map(|(_, is_folder, path)| (path, is_folder))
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
