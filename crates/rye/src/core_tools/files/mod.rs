//! `core/files`: lists, reads and searches what a confined tool could read.

mod search;
mod walk;

use std::{io::Read, path::Path};

use encoding_rs_io::DecodeReaderBytesBuilder;
use lilux::{Call, Code, Error, List, Page, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::walk::{Entry, Walk};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// What fits in one result for a model.
const NAMES_IN_PAGE: usize = 200;
const MATCHES_IN_PAGE: usize = 70;
const SKIPPED_IN_PAGE: usize = 20;

/// List, read or search (grep) the project's files. Files that git ignores are not listed, and secret files such as
/// .env cannot be read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Files {
    /// By default, what the other parameters imply
    action: Option<Action>,
    /// A file or folder of the project
    #[schemars(extend("default" = "."))]
    path: Option<String>,
    /// A regular expression to search for
    pattern: Option<String>,
    /// Only files that match, such as *.py
    #[schemars(length(max = 500))]
    glob: Option<String>,
    /// How many folders deep to go
    #[schemars(range(min = 1))]
    depth: Option<usize>,
    /// The next_offset of the page before
    #[serde(default)]
    offset: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Read,
    Search,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Outcome {
    Read(Page),
    Listed {
        files: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next_offset: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        total_not_listed: Option<usize>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        not_listed: Vec<Skipped>,
    },
    Searched {
        matches: Vec<Match>,
        #[serde(skip_serializing_if = "Option::is_none")]
        next_offset: Option<usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        total_not_searched: Option<usize>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        not_searched: Vec<Skipped>,
    },
}

#[derive(Serialize)]
pub(super) struct Match {
    path: String,
    line: usize,
    text: String,
}

#[derive(Serialize)]
pub(super) struct Skipped {
    path: String,
    reason: String,
}

/// A model is shown only the first of `skipped`. Returns their number in that case.
fn cut(skipped: &mut Vec<Skipped>, call: &Call) -> Option<usize> {
    let total = Some(skipped.len()).filter(|total| *total > SKIPPED_IN_PAGE && call.is_for_model());
    total.inspect(|_| skipped.truncate(SKIPPED_IN_PAGE))
}

pub(super) fn run(parameters: &Files, call: &Call) -> Result<Outcome> {
    call.enter_project("core/files")?;
    let (library, offset) = (call.library(), parameters.offset);
    let path = library.disk().readable(parameters.path.as_deref().unwrap_or(".").as_ref())?;
    let metadata = call.with_held_writes(&path).metadata().map_err(|error| Error::io("find", &path, &error))?;
    let pattern = parameters.pattern.as_deref();
    let implied = if pattern.is_some() {
        Action::Search
    } else if metadata.is_dir() {
        Action::List
    } else {
        Action::Read
    };
    let action = parameters.action.unwrap_or(implied);
    if action == Action::Read {
        return call.exit().page(&read(&path, call)?, offset).map(Outcome::Read);
    }

    let project = library.disk().readable(Path::new("."))?;
    let relative = |path: &Path| {
        path.strip_prefix(&project).unwrap_or(path).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    };
    let wrong = |error| Error::parameters(format!("The glob is wrong: {error}"), "Use one such as src/**/*.py.");
    let glob = parameters.glob.as_deref().map(globset::Glob::new).transpose().map_err(wrong)?;
    let glob = glob.map(|glob| glob.compile_matcher());
    let is_wanted = |path: &Path| {
        glob.as_ref()
            .is_none_or(|glob| glob.is_match(relative(path)) || glob.is_match(path.file_name().unwrap_or_default()))
    };
    let mut walk = Walk::new(&path, parameters.depth, call);
    let mut skipped = Vec::new();
    let mut skip = |path: &Path, reason: &str| skipped.push(Skipped { path: relative(path), reason: reason.into() });
    let outcome = if action == Action::List {
        let names = walk.by_ref().filter_map(|Entry { path, is_folder, left_out }| {
            left_out.as_ref().and_then(|why| why.fault()).into_iter().for_each(|fault| skip(&path, fault));
            (left_out.is_none() && is_wanted(&path))
                .then(|| format!("{}{}", relative(&path), if is_folder { "/" } else { "" }))
        });
        let List { entries: files, next_offset } = call.exit().page_of_list("files", names, offset, NAMES_IN_PAGE)?;
        Outcome::Listed { files, next_offset, total_not_listed: cut(&mut skipped, call), not_listed: skipped }
    } else {
        let wrong =
            |cause: String| Error::new(Code::InvalidParameters, cause, "Give `pattern` as a regular expression.");
        let pattern = pattern.ok_or_else(|| wrong("`pattern` is missing.".into()))?;
        let regex = regex::Regex::new(pattern).map_err(|error| wrong(error.to_string()))?;
        let enough = if call.is_for_model() { offset.saturating_add(MATCHES_IN_PAGE + 1) } else { search::MAX_MATCHES };
        let mut ignored = Vec::new();
        let matches = walk.by_ref().flat_map(|Entry { path, is_folder, left_out }| {
            let mut found = Vec::new();
            match left_out {
                _ if !is_folder && !is_wanted(&path) => {}
                Some(why) => match why.fault() {
                    Some(fault) => skip(&path, fault),
                    None => ignored.push((path.clone(), why)),
                },
                None if is_folder => {}
                None => search::in_file(&path, &regex, enough, &mut found, call)
                    .unwrap_or_else(|error| skip(&path, &error.to_string())),
            }
            let path = relative(&path);
            found.into_iter().map(move |(line, text)| Match { path: path.clone(), line, text })
        });
        let List { entries: matches, next_offset } =
            call.exit().page_of_list("matches", matches, offset, MATCHES_IN_PAGE)?;
        // Ignored files are named only when there is no match, since they may then be the reason.
        ignored.iter().filter(|_| matches.is_empty()).for_each(|(path, why)| skip(path, why.reason()));
        Outcome::Searched { matches, next_offset, total_not_searched: cut(&mut skipped, call), not_searched: skipped }
    };
    walk.finish().map(|()| outcome)
}

fn read(path: &Path, call: &Call) -> Result<String> {
    let bytes =
        call.library().disk().read(&call.with_held_writes(path), MAX_FILE_BYTES).map_err(|error| {
            match error.code() {
                Code::TooLarge => {
                    Error::new(Code::TooLarge, error.to_string(), "Search it with `pattern`, or read it with a tool.")
                }
                _ => error,
            }
        })?;
    let not_text = |what: &str| {
        Error::new(Code::InvalidParameters, format!("{} is not {what}.", path.display()), "Read it with a tool.")
    };
    let text = match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(_) if !call.is_for_model() => return Err(not_text("UTF-8 text, so it cannot be passed on exactly")),
        Err(other) => {
            let mut decoded = Vec::new();
            let mut decoder = DecodeReaderBytesBuilder::new().build(other.as_bytes());
            decoder.read_to_end(&mut decoded).map_err(|error| Error::io("read", path, &error))?;
            call.warn(format!("{} is not UTF-8 text. What is shown differs from its bytes.", path.display()));
            String::from_utf8_lossy(&decoded).into()
        }
    };
    if text.contains('\0') && call.is_for_model() { Err(not_text("text")) } else { Ok(text) }
}
