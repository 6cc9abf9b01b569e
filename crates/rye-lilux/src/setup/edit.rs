//! Puts one server into a settings file, and leaves every other byte alone.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use toml_edit::{DocumentMut, Item, Table, value};

/// The parser of JSON with comments recurses.
const MAX_NESTING: usize = 128;

pub(super) struct Entry {
    pub(super) command: String,
    pub(super) args: Vec<String>,
    /// Whether the person asked for these arguments, so that they replace an earlier entry's.
    pub(super) is_chosen: bool,
    pub(super) has_type: bool,
}

pub(super) struct Edited {
    pub(super) text: String,
    /// What this program is called in it.
    pub(super) name: String,
    pub(super) others: Vec<String>,
}

/// From each server's name and command: the name that this program has or gets, and the others'.
fn names(servers: Vec<(String, String)>) -> (String, Vec<String>) {
    let is_ours = |command: &str| Path::new(command).file_stem().is_some_and(|stem| stem == "rye-lilux");
    let (ours, others): (Vec<_>, Vec<_>) = servers.into_iter().partition(|(_, command)| is_ours(command));
    let others = Vec::from_iter(others.into_iter().map(|(name, _)| name));
    let fresh = (1..).map(|number| if number == 1 { "rye".into() } else { format!("rye-{number}") });
    let name = ours.into_iter().map(|(name, _)| name).chain(fresh).find(|name| !others.contains(name));
    (name.unwrap_or_default(), others)
}

fn split_mark(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches('\u{feff}').len())
}

pub(super) fn json(text: &str, key: &str, entry: &Entry) -> Result<Edited, String> {
    let (mark, text) = split_mark(text);
    let depth = |depth: &mut usize, byte| {
        *depth = (*depth + usize::from(b"[{".contains(&byte))).saturating_sub(b"]}".contains(&byte).into());
        Some(*depth)
    };
    if text.bytes().scan(0, depth).any(|depth| depth > MAX_NESTING) {
        return Err(format!("it nests more than {MAX_NESTING} deep."));
    }
    let root = CstRootNode::parse(text, &Default::default()).map_err(|error| format!("it is not JSON. {error}."))?;
    let servers = root.object_value_or_create().and_then(|top| top.object_value_or_create(key));
    let servers = servers.ok_or_else(|| format!("it, or its `{key}`, is not an object."))?;
    let listed = servers.to_serde_value().unwrap_or_default();
    let command =
        |(name, own): (&String, &serde_json::Value)| (name.clone(), own["command"].as_str().unwrap_or_default().into());
    let (name, others) = names(listed.as_object().into_iter().flatten().map(command).collect());
    let (own, was) = (servers.object_value_or_set(&name), &listed[&name]);
    let set = |own: &CstObject, key: &str, value: CstInputValue| match own.get(key) {
        Some(property) => property.set_value(value),
        None => drop(own.append(key, value)),
    };
    if entry.has_type && was.is_null() {
        set(&own, "type", "stdio".into());
    }
    if was["command"] != entry.command {
        set(&own, "command", entry.command.as_str().into());
    }
    if was.is_null() || (entry.is_chosen && was["args"] != serde_json::json!(entry.args)) {
        set(&own, "args", CstInputValue::Array(entry.args.iter().map(|own| own.as_str().into()).collect()));
    }
    Ok(Edited { text: format!("{mark}{root}"), name, others })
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
    let command = |own: &Item| own.get("command").and_then(Item::as_str).unwrap_or_default().to_owned();
    let (name, others) = names(servers.iter().map(|(name, own)| (name.into(), command(own))).collect());
    let is_new = !servers.contains_key(&name);
    let own = servers.entry(&name).or_insert(blank);
    if command(own) != entry.command {
        own["command"] = value(&entry.command);
    }
    let was =
        own.get("args").and_then(Item::as_array).map(|all| Vec::from_iter(all.iter().filter_map(|own| own.as_str())));
    if is_new || (entry.is_chosen && was.is_none_or(|was| was != entry.args)) {
        own["args"] = value(toml_edit::Array::from_iter(&entry.args));
    }
    let text = match document.to_string() {
        same if same == before => whole.into(),
        // The editor writes LF.
        new if text.contains("\r\n") => mark.to_owned() + &new.replace("\r\n", "\n").replace('\n', "\r\n"),
        new => mark.to_owned() + &new,
    };
    Ok(Edited { text, name, others })
}
