//! Which of the paths that a server is given are where it stores things.

use std::path::Path;

use crate::pattern;

const DATA: [&str; 8] = ["db", "sqlite", "sqlite3", "duckdb", "jsonl", "ndjson", "log", "lance"];
const SETTINGS: [&str; 8] = ["yaml", "yml", "toml", "ini", "conf", "env", "pem", "crt"];

fn has_extension(path: &Path, all: &[&str]) -> bool {
    path.extension().is_some_and(|found| all.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

pub(super) fn has_data_extension(path: &Path) -> bool {
    has_extension(path, &DATA)
}

/// `label` is the option or the variable that names `path`, if one does.
pub(super) fn is_store(label: &str, path: &Path) -> bool {
    // These hold programs, settings or credentials, which a server only reads.
    let only_read = pattern!(
        r"(?i)conf|setting|cred|cert|key|token|secret|auth|env|exec|bin|command|plugin|module|script|schema|spec|template|read.?only|^(\w*_)?(home|lib\w*)$|^(python|node_|class|ld_library_)?path$"
    );
    if only_read.is_match(label) || has_extension(path, &SETTINGS) {
        return false;
    }
    let is_named_so = pattern!(r"(?i)db|data|stor|memory|state|cache|out|log|vault|repo|index|session").is_match(label);
    // A missing path is to be made by the server, if its folder is there or its label says so.
    path.is_dir()
        || has_data_extension(path)
        || is_named_so
        || (!path.exists() && path.parent().is_some_and(|folder| folder.iter().count() > 1 && folder.is_dir()))
}
