//! A client's settings file: each server in it becomes an extension. The file is only read.

mod entry;
mod switches;
mod variables;

use std::path::{Path, PathBuf};

use lilux::{Code, Error, Result};
use serde_json::Value;

use self::switches::Subject;
pub(super) use self::{
    entry::server,
    variables::{Scope, read_values},
};
use super::{Import, Importer, Outcome, Skipped, mcp::Trial};
use crate::{
    clients::{self, Client},
    document, pattern,
};

const MAX_SERVERS: usize = 200;

/// A server's entry in a client's file.
#[derive(Debug, Clone, PartialEq)]
pub struct Listed {
    /// The file.
    pub file: PathBuf,
    /// The keys that lead to the entry. The last is its name.
    pub keys: Vec<String>,
    /// The entry, as it was taken in. It may hold secrets.
    pub entry: Value,
}

fn is_entry(value: &Value) -> bool {
    ["command", "url", "serverUrl", "httpUrl"]
        .iter()
        .any(|key| value.get(key).is_some_and(|field| field.get("command").is_none()))
}

fn is_ours(entry: &Value) -> bool {
    let words = [&entry["command"], &entry["args"]].into_iter().flat_map(lilux::json::one_or_many);
    let mut words = words.filter_map(Value::as_str).enumerate();
    words.any(|(at, word)| {
        let is_folder = Path::new(word).is_absolute() && Path::new(word).is_dir();
        ["lilux.server", "rye-lilux"].contains(&word)
            || (at < 3 && !is_folder && pattern!(r"(^|[/\\])(rye-)?lilux(\.exe|[@=].*)?$").is_match(word))
    })
}

/// The entries under any client's key. A plugin's file has them at its top, and a command line takes a single one.
fn entries<'a>(document: &'a Value, stem: &str) -> Vec<(Vec<String>, &'a Value)> {
    let holders: std::collections::BTreeSet<_> = Client::all().iter().flat_map(|client| &client.servers).collect();
    let within = |holder: &String| clients::at(document, holder.split('/').chain(["*"]));
    let is_server = |(keys, entry): &(Vec<String>, &Value)| {
        entry.is_object() && (keys.len() > 2 || keys[0] != "mcp" || is_entry(entry))
    };
    let mut found = Vec::from_iter(holders.into_iter().flat_map(within).filter(is_server));
    found.sort_by_key(|(keys, _)| keys[0] == "projects");
    let top = clients::at(document, ["*"]);
    if found.is_empty() && is_entry(document) {
        found.push((vec![document["name"].as_str().unwrap_or(stem).into()], document));
    } else if found.is_empty() && top.iter().all(|(keys, entry)| is_entry(entry) || keys[0] == "$schema") {
        found.extend(top.into_iter().filter(|(_, entry)| entry.is_object()));
    }
    found
}

pub(super) fn is_settings(document: &Value) -> bool {
    let has_key = |client: &Client| {
        client.servers.iter().any(|holder| document[holder.split('/').next().unwrap_or_default()].is_object())
    };
    Client::all().iter().any(has_key) || !entries(document, "").is_empty()
}

/// The servers are not yet started.
pub(super) fn import(document: &Value, file: &Path, whole: &Import, importer: &Importer<'_>) -> Result<Outcome> {
    let library = importer.call.library();
    let client =
        whole.recipe.client.as_deref().and_then(Client::named).unwrap_or_else(|| Client::of(file, document, library));
    let (is_users, all) =
        (client.is_users(file, library), entries(document, &file.file_stem().unwrap_or_default().to_string_lossy()));
    if all.len() > MAX_SERVERS {
        return Err(Error::new(Code::TooLarge, format!("The file has more than {MAX_SERVERS} servers."), "Split it."));
    }
    let folder = client.folder_of(file).or(file.parent()).unwrap_or(file);
    let manifest = importer.read(&folder.join(".claude-plugin/plugin.json")).ok();
    let manifest = manifest.and_then(|bytes| document::parse(&String::from_utf8_lossy(&bytes), "json").ok());
    let is_plugin = manifest.is_some()
        || file.ends_with("gemini-extension.json")
        || document.to_string().contains("${CLAUDE_PLUGIN_ROOT}");
    let manifest = manifest.unwrap_or_default();
    let plugin =
        manifest["name"].as_str().map_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy(), Into::into);

    let mut named: Vec<(String, Vec<String>, &Value)> = Vec::new();
    for (keys, entry) in all {
        let own = pattern!("[^A-Za-z0-9_-]")
            .replace_all(&keys[keys.len() - 1], "_")
            .trim_start_matches(['_', '-'])
            .to_owned();
        let mut names = (1..).map(|number| if number == 1 { own.clone() } else { format!("{own}-{number}") });
        let name =
            names.find(|name| named.iter().all(|(taken, ..)| !taken.eq_ignore_ascii_case(name))).unwrap_or_default();
        named.push((name, keys, entry));
    }
    named.retain(|(name, ..)| whole.recipe.server.as_ref().is_none_or(|wanted| wanted == name));
    let (mut outcome, count) = (Outcome::default(), named.len());
    for (name, keys, entry) in named {
        importer.call.check_cancelled()?;
        if is_ours(entry) {
            outcome.skipped.push(Skipped::new(&name, "It is this program."));
            continue;
        }
        let owner = match &keys[..] {
            [first, project, ..] if first == "projects" => Some(Path::new(project)),
            _ => Some(folder).filter(|_| !is_users && !is_plugin),
        };
        let project = owner.or(library.project());
        let mut scope =
            Scope::new(client, project.filter(|_| !is_plugin && !client.setup.has_no_project).unwrap_or(folder));
        (scope.project, scope.plugin) = (project.map(Into::into), folder.to_string_lossy().into());
        scope.inputs = [&document["inputs"], &document["mcp"]["inputs"], &manifest["userConfig"]]
            .into_iter()
            .find(|all| !all.is_null())
            .cloned()
            .unwrap_or_default();
        let mut import = whole.of_server(&name, count, importer);
        import.recipe.source = Some(file.to_string_lossy().into());
        import.command = Some(library.spell_command(&["add", &file.to_string_lossy(), "--server", &name]));
        import.listed.push(Listed { file: file.into(), keys: keys.clone(), entry: entry.clone() });
        let subject = Subject { server: &keys[keys.len() - 1], plugin: &plugin, owner, project };
        let planned = switches::filter(client, document, &subject, importer).and_then(|filter| {
            let mut server = entry::server(entry, &mut scope, &mut import, importer)?;
            server.tools.narrow(&filter);
            if let Some(project) = project.filter(|_| owner.is_none() && scope.named.contains(&clients::Place::Project))
            {
                import.caveats.push(format!("Where it named the open folder, it always gets {project:?}."));
            }
            Trial::defer(server, &scope.base, is_users, &mut import, importer)
        });
        outcome.add(import, planned);
    }
    match whole.recipe.entry.clone().filter(|_| count == 0) {
        Some(_) => moved(whole.of_server(whole.recipe.server.as_deref().unwrap_or_default(), 1, importer), importer),
        None => Ok(outcome),
    }
}

/// A server that has left its client's file is as the recipe has kept it.
pub(super) fn moved(mut import: Import, importer: &Importer<'_>) -> Result<Outcome> {
    let (server, base) =
        (import.recipe.entry.clone().unwrap_or_default(), import.recipe.directory.clone().unwrap_or_default());
    import.keeps_description = true;
    Trial::defer(server, base.as_ref(), false, &mut import, importer).map(|()| Outcome::one(import))
}
