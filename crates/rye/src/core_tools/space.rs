//! `core/create_space` and `core/save`, for clients that have no file tools.

use lilux::{Call, Code, Error, ItemId, Overwrite, Result, Space};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{file_types, native::Writable};

const AGENTS: &str = "# Agent instructions\n\n\
    This library is served through `search`, `load`, `execute`, `sign` and `help`. Search it before you do a task by hand.\n";
const TABLE: &str = "| When the request is to | Execute |\n|---|---|\n";
const STARTER_ROWS: [(&str, &str); 4] = [
    ("study this project and record what it is", "core/bootstrap"),
    ("keep a workflow for later", "core/create_directive"),
    ("keep a script or an API call for later", "core/create_tool"),
    ("remember a fact or a decision", "core/create_knowledge"),
];

/// Without a project, what would go there goes to the user space.
fn default_space(call: &Call) -> Space {
    if call.library().root(Space::Project).is_some() { Space::Project } else { Space::User }
}

/// Lay out the .ai/ folder of a project, with an AGENTS.md dispatch table. What is there is kept.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateSpace {
    /// Rows to add to the dispatch table
    #[serde(default)]
    #[schemars(length(max = 50))]
    dispatch: Vec<Row>,
}

#[derive(Deserialize, JsonSchema)]
struct Row {
    /// The request, such as: deploy to staging
    #[schemars(length(max = 200))]
    when: String,
    /// The item to execute for it
    item_id: String,
}

#[derive(Serialize)]
pub(super) struct Created {
    path: String,
    source: Space,
    created: Vec<String>,
    agents_md: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub(super) fn create(parameters: &CreateSpace, call: &Call) -> Result<Created> {
    call.enter_project("core/create_space")?;
    let (library, space) = (call.library(), default_space(call));
    let root = library.root(space).unwrap_or_default();
    let mut created = Vec::new();
    for name in library.kinds().map(|kind| kind.folder()).filter(|name| !root.join(name).exists()) {
        let folder = if space == Space::Project { library.disk().readable(&root.join(name))? } else { root.join(name) };
        std::fs::create_dir_all(&folder).map_err(|error| Error::io("create", &folder, &error))?;
        created.push(format!("{name}/"));
    }
    if !root.join(".gitignore").exists() {
        library.disk().write(&root.join(".gitignore"), b".env*\n__pycache__/\n", Overwrite::No)?;
        created.push(".gitignore".into());
    }

    let path = root.join("AGENTS.md");
    let not_text =
        |_| Error::new(Code::InvalidItem, format!("{} is not UTF-8 text.", path.display()), "Save it as UTF-8.");
    let old =
        path.exists().then(|| String::from_utf8(library.disk().read(&path, 1 << 20)?).map_err(not_text)).transpose()?;
    let asked = parameters.dispatch.iter().map(|row| (row.when.as_str(), row.item_id.as_str()));
    let rows: Vec<_> = STARTER_ROWS.into_iter().filter(|_| old.is_none()).chain(asked).collect();
    let new = with_rows(old.as_deref().unwrap_or(AGENTS), &rows)?;
    if old.as_ref() != Some(&new) {
        library.disk().write(&path, new.as_bytes(), Overwrite::Yes)?;
        created.extend(old.is_none().then(|| "AGENTS.md".into()));
    }
    let warnings =
        rows.iter().filter_map(|(_, id)| library.find(None, id, None).err()).map(|error| error.to_string()).collect();
    Ok(Created { path: root.to_string_lossy().into(), source: space, created, agents_md: new, warnings })
}

/// Adds to the dispatch table the rows for items that the text does not name yet.
fn with_rows(text: &str, rows: &[(&str, &str)]) -> Result<String> {
    let mut added = String::new();
    for (when, id) in rows {
        let cell = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
        let id = format!("`{}`", ItemId::new(id)?.as_str().replace('`', ""));
        if !text.contains(&id) && !added.contains(&id) {
            added += &format!("| {} | {id} |\n", cell(when));
        }
    }
    let header = TABLE.lines().next().unwrap_or_default();
    let table = rye_format::lines(text).skip_while(|(_, line)| line.trim_end() != header);
    let end = table.take_while(|(_, line)| line.starts_with('|')).last().map(|(at, line)| at + line.len());
    let (before, after) = text.split_at(end.unwrap_or(text.len()));
    let gap = if before.ends_with('\n') { "" } else { "\n" };
    let insertion = if end.is_some() { format!("{gap}{added}") } else { format!("{gap}\n{TABLE}{added}") };
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(if added.is_empty() { text.into() } else { [before, &insertion.replace('\n', line_end), after].concat() })
}

/// Write, validate and sign a directive, tool or knowledge entry in one call. An invalid one is not written.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Save {
    /// directive, tool or knowledge
    item_type: String,
    /// A path without an extension, such as text/count
    item_id: String,
    /// The whole file
    content: String,
    /// For a tool: py, js, sh or yaml
    file_type: Option<String>,
    #[schemars(extend("default" = "project"))]
    destination: Option<Writable>,
    /// Replace an item that exists
    #[serde(default)]
    overwrite: bool,
}

#[derive(Serialize)]
pub(super) struct Saved {
    id: ItemId,
    r#type: &'static str,
    source: Space,
    path: String,
    signature: lilux::Signature,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub(super) fn save(parameters: &Save, call: &Call) -> Result<Saved> {
    let (library, kind) = (call.library(), parameters.item_type.as_str());
    // An id is often given as a file's name.
    let as_file = parameters
        .item_id
        .as_str()
        .rsplit_once('.')
        .filter(|(_, ending)| file_types::of(library).knows(&ending.to_lowercase()));
    let id = ItemId::new(as_file.map_or(parameters.item_id.as_str(), |(stem, _)| stem))?;
    let space = if parameters.destination == Some(Writable::User) { Space::User } else { default_space(call) };
    if space == Space::Project {
        call.enter_project("core/save")?;
    }
    let existing = library.find(Some(kind), id.as_str(), Some(space)).ok().filter(|item| *item.id() == id);
    let extension = match (parameters.file_type.as_deref().or(as_file.map(|(_, ending)| ending)), existing) {
        (Some(named), _) => extension(named, call),
        (None, Some(existing)) => existing.extension(),
        (None, None) if kind == "tool" => guess(&parameters.content)?.into(),
        (None, None) => "md".into(),
    };
    let overwrite = if parameters.overwrite { Overwrite::Yes } else { Overwrite::No };
    let item = call.writer().save(kind, &id, &extension, space, &parameters.content, overwrite)?;
    let (path, warnings) = (item.path().to_string_lossy().into(), library.define(&item)?.warnings);
    Ok(Saved { id, r#type: item.kind(), source: item.space(), path, signature: lilux::Signature::Valid, warnings })
}

/// An extension, or a language's name.
fn extension(named: &str, call: &Call) -> String {
    let named = named.trim_start_matches('.').to_lowercase();
    let names = [("python", "py"), ("javascript", "js"), ("node", "js"), ("shell", "sh")];
    let is_markdown = file_types::of(call.library()).is_markdown(&named);
    names
        .iter()
        .find(|(name, _)| *name == named)
        .map_or(if is_markdown { "md" } else { &named }, |(_, extension)| extension)
        .into()
}

/// Only what is unmistakable.
fn guess(content: &str) -> Result<&'static str> {
    let has = |starts: &[&str]| content.lines().any(|line| starts.iter().any(|start| line.starts_with(start)));
    let signs = [
        ("py", has(&["def execute(", "async def execute("])),
        ("js", has(&["export function execute", "export async function execute"])),
        ("sh", has(&["#!/bin/sh", "#!/bin/bash", "#!/usr/bin/env bash"])),
        ("yaml", has(&["executor_id:"])),
    ];
    match signs.iter().filter(|(_, seen)| *seen).collect::<Vec<_>>()[..] {
        [(extension, _)] => Ok(extension),
        _ => Err(Error::new(
            Code::InvalidParameters,
            "The tool's language is not plain from its content.",
            "Add `file_type`: py, js, sh or yaml.",
        )),
    }
}
