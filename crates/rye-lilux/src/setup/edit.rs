//! Puts one server into a settings file, and leaves every other byte alone.

use std::path::Path;

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstRootNode},
};
use lilux::json::{MAX_NESTING, nests_too_deep};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, value};

pub(super) struct Entry {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    /// Whether the person named the projects, so that they replace an earlier entry's.
    pub(super) is_chosen: bool,
    pub(super) has_type: bool,
}

/// A server as the file has it.
#[derive(Default)]
pub(super) struct Listed {
    pub(super) name: String,
    pub(super) command: String,
    args: Vec<String>,
    pub(super) is_off: bool,
}

pub(super) struct Edited {
    pub(super) text: String,
    /// This program's entry as it was. A new one has only its name.
    pub(super) was: Listed,
    pub(super) others: Vec<String>,
}

fn is_program(word: &str) -> bool {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    name.split(['@', '=', '.']).next() == Some("rye-lilux") || word == "lilux.server"
}

impl Listed {
    fn is_ours(&self) -> bool {
        let is_launcher = ["uv", "pipx", "python"]
            .iter()
            .any(|launcher| self.command.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with(launcher)));
        is_program(&self.command) || (is_launcher && self.args.iter().any(|argument| is_program(argument)))
    }

    /// Its command and arguments from now on. A launcher stays, and so does each argument that is not replaced.
    fn merged(&self, entry: &Entry) -> (String, Vec<String>) {
        let command = if self.is_ours() && !is_program(&self.command) { &self.command } else { &entry.command };
        let options = |args: &[String]| {
            Vec::from_iter(
                args.chunk_by(|flag, next| flag.starts_with("--") && !next.starts_with('-')).map(<[_]>::to_vec),
            )
        };
        let flag = |option: &[String]| option[0].split('=').next().unwrap_or_default().to_owned();
        let (mut old, mut new) = (options(&self.args), options(&entry.args));
        old.retain(|option| !entry.is_chosen || flag(option) != "--project");
        new.retain(|option| old.iter().all(|kept| flag(kept) != flag(option)));
        (command.clone(), [old, new].concat().concat())
    }
}

/// This program's entry, or a new one under a free name; and the others' names.
fn pick(servers: Vec<Listed>) -> (Listed, Vec<String>) {
    let (ours, others): (Vec<_>, Vec<_>) = servers.into_iter().partition(Listed::is_ours);
    let others = Vec::from_iter(others.into_iter().map(|server| server.name));
    let names = (1..).map(|number| if number == 1 { "rye".into() } else { format!("rye-{number}") });
    let fresh = names.filter(|name| !others.contains(name)).map(|name| Listed { name, ..Listed::default() });
    (ours.into_iter().chain(fresh).next().unwrap_or_default(), others)
}

fn split_mark(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches('\u{feff}').len())
}

pub(super) fn json(text: &str, key: &str, entry: &Entry) -> Result<Edited, String> {
    let (mark, text) = split_mark(text);
    if nests_too_deep(text) {
        return Err(format!("it nests more than {MAX_NESTING} deep."));
    }
    let options = ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    let root = CstRootNode::parse(text, &options).map_err(|error| format!("it is not JSON. {error}."))?;
    let servers = root.object_value_or_create().and_then(|top| top.object_value_or_create(key));
    let servers = servers.ok_or_else(|| format!("it, or its `{key}`, is not an object."))?;
    let listed = servers.to_serde_value().unwrap_or_default();
    let read = |(name, server): (&String, &Value)| Listed {
        name: name.clone(),
        command: server["command"].as_str().unwrap_or_default().into(),
        args: serde_json::from_value(server["args"].clone()).unwrap_or_default(),
        is_off: server["disabled"] == true,
    };
    let (was, others) = pick(listed.as_object().into_iter().flatten().map(read).collect());
    let (own, (command, args)) = (servers.object_value_or_set(&was.name), was.merged(entry));
    let set = |key: &str, value: CstInputValue| match own.get(key) {
        Some(property) => property.set_value(value),
        None => drop(own.append(key, value)),
    };
    if entry.has_type && was.command.is_empty() {
        set("type", "stdio".into());
    }
    if was.command != command {
        set("command", command.into());
    }
    if was.args != args {
        set("args", CstInputValue::Array(args.into_iter().map(Into::into).collect()));
    }
    Ok(Edited { text: format!("{mark}{root}"), was, others })
}

pub(super) fn toml(whole: &str, entry: &Entry) -> Result<Edited, String> {
    let (mark, text) = split_mark(whole);
    let mut document: DocumentMut = text.parse().map_err(|error| format!("it is not TOML.\n{error}"))?;
    let (before, mut implied) = (document.to_string(), Table::new());
    implied.set_implicit(true);
    let servers = document.entry("mcp_servers").or_insert(implied.into());
    let blank =
        if servers.is_inline_table() { value(toml_edit::InlineTable::new()) } else { Item::Table(Table::new()) };
    let servers = servers.as_table_like_mut().ok_or("its `mcp_servers` is not a table.")?;
    let read = |(name, server): (&str, &Item)| Listed {
        name: name.into(),
        command: server.get("command").and_then(Item::as_str).unwrap_or_default().into(),
        args: server
            .get("args")
            .and_then(Item::as_array)
            .into_iter()
            .flatten()
            .filter_map(|argument| Some(argument.as_str()?.into()))
            .collect(),
        is_off: server.get("enabled").and_then(Item::as_bool) == Some(false),
    };
    let (was, others) = pick(servers.iter().map(read).collect());
    let (own, (command, args)) = (servers.entry(&was.name).or_insert(blank), was.merged(entry));
    if was.command != command {
        own["command"] = value(command);
    }
    if was.args != args {
        own["args"] = value(toml_edit::Array::from_iter(args));
    }
    let text = match document.to_string() {
        same if same == before => whole.into(),
        // `toml_edit` writes LF, so a file's CRLF is put back.
        new if text.contains("\r\n") => mark.to_owned() + &new.replace("\r\n", "\n").replace('\n', "\r\n"),
        new => mark.to_owned() + &new,
    };
    Ok(Edited { text, was, others })
}
