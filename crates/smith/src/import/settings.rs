//! A client's settings file: each server in it becomes an extension. The file is only read.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use lilux::{Code, Error, Result};
use serde_json::{Value, json};

use super::{
    Import, Importer, Outcome, Skipped,
    mcp::{self, Server},
    secrets,
};
use crate::{lab::Secrets, pattern};

const KEYS: [&str; 3] = ["mcpServers", "servers", "mcp_servers"];
const MAX_SERVERS: usize = 200;

pub(super) fn is_settings(document: &Value) -> bool {
    KEYS.iter().any(|key| document[key].is_object() || document["mcp"][key].is_object())
        || document["projects"].is_object()
}

/// Each server's name, its entry, and the project that it belongs to.
fn entries<'a>(document: &'a Value, file: &Path) -> Vec<(String, &'a Value, PathBuf)> {
    let folder = file.parent().unwrap_or(file);
    let is_clients = [".vscode", ".cursor", ".codex"].iter().any(|name| folder.ends_with(name));
    let top = if is_clients { folder.parent().unwrap_or(folder) } else { folder };
    let projects =
        document["projects"].as_object().into_iter().flatten().map(|(path, project)| (project, Path::new(path)));
    let mut found: Vec<(String, &Value, PathBuf)> = Vec::new();
    for (holder, base) in [(document, top), (&document["mcp"], top)].into_iter().chain(projects) {
        for (name, entry) in KEYS.iter().filter_map(|key| holder[key].as_object()).flatten() {
            let name = pattern!("[^A-Za-z0-9_-]").replace_all(name, "_").trim_start_matches(['_', '-']).to_owned();
            let mut names = (1..).map(|number| if number == 1 { name.clone() } else { format!("{name}-{number}") });
            let is_free = |name: &String| {
                found.iter().all(|(taken, other, _)| !taken.eq_ignore_ascii_case(name) || *other == entry)
            };
            let name = names.find(is_free).unwrap_or_default();
            if found.iter().all(|(taken, ..)| *taken != name) && found.len() <= MAX_SERVERS {
                found.push((name, entry, base.into()));
            }
        }
    }
    found
}

pub(super) fn import(document: &Value, file: &Path, whole: &Import, importer: &Importer<'_>) -> Result<Outcome> {
    let mut entries = entries(document, file);
    if entries.len() > MAX_SERVERS {
        return Err(Error::new(Code::TooLarge, format!("The file has more than {MAX_SERVERS} servers."), "Split it."));
    }
    entries.retain(|(name, ..)| whole.recipe.server.as_ref().is_none_or(|wanted| wanted == name));
    let (mut outcome, mut first_failure, count) = (Outcome::default(), None, entries.len());
    for (index, (name, entry, base)) in entries.into_iter().enumerate() {
        importer.call.check_cancelled()?;
        importer.call.client().progress("listing servers", index, count);
        let own_name = match whole.name.as_str() {
            "" if rye::extension::check_name(&name, importer.call.library()).is_ok() => name.clone(),
            "" => format!("{name}-server"),
            given if count == 1 => given.into(),
            given => format!("{given}-{name}"),
        };
        let mut import = Import {
            name: own_name,
            kind: "mcp",
            recipe: whole.recipe.clone(),
            secrets: whole.secrets.clone(),
            ..Import::default()
        };
        import.recipe.server = Some(name.clone());
        let tools = server(entry, &base, &mut import.secrets, importer).and_then(|server| {
            rye::extension::check_name(&import.name, importer.call.library())?;
            mcp::tools(server, &base, &mut import, importer)
        });
        match tools {
            Ok(tools) => outcome.imports.push(Import { tools, ..import }),
            Err(error) => {
                outcome.skipped.push(Skipped::new(&name, format!("{error} {}", error.hint())));
                first_failure.get_or_insert(error);
            }
        }
    }
    match first_failure {
        _ if !outcome.imports.is_empty() => Ok(outcome),
        Some(error) if count == 1 => Err(error),
        Some(error) => {
            let reasons: Vec<_> =
                outcome.skipped.iter().map(|Skipped { name, reason }| format!("{name:?}: {reason}")).collect();
            let message = format!("None of the file's servers could be taken in.\n{}", reasons.join("\n"));
            Err(Error::new(error.code(), message, error.hint()))
        }
        None => Err(Error::new(Code::NotFound, format!("{} names no such server.", file.display()), "Check the file.")),
    }
}

/// Each client's placeholders as ours. What only the client could know becomes a secret.
fn expand(text: &str, base: &Path, home: &Path) -> String {
    let one = |found: &regex::Captures<'_>| match found[1].split_once(':').unwrap_or(("", &found[1])) {
        ("", "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" | "PWD") => base.to_string_lossy().into_owned(),
        ("", "workspaceFolderBasename") => base.file_name().unwrap_or_default().to_string_lossy().into(),
        ("" | "env", "userHome" | "HOME") => home.to_string_lossy().into(),
        ("", "pathSeparator" | "/") => std::path::MAIN_SEPARATOR_STR.into(),
        ("env", name) => format!("${{{name}}}"),
        ("input", id) => format!("${{{}}}", secrets::variable_name(id)),
        _ => found[0].to_owned(),
    };
    pattern!(r"\$\{([^}]+)\}").replace_all(text, one).into()
}

/// One entry, with its secrets moved to `found`.
pub(super) fn server(entry: &Value, base: &Path, found: &mut Secrets, importer: &Importer<'_>) -> Result<Server> {
    let refuse = |message: &str, hint: &str| Err(Error::new(Code::InvalidItem, message, hint));
    let home = &importer.call.library().places().home;
    let text = |value: &Value| expand(&value.as_str().map_or_else(|| value.to_string(), String::from), base, home);
    let list = |value: &Value| value.as_array().map(|all| all.iter().map(text).collect::<Vec<_>>());
    let map = |key: &str| -> BTreeMap<_, _> {
        let fields = entry[key].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        fields.map(|(name, value)| (name.clone(), text(value))).collect()
    };
    let mut server = Server {
        command: list(&entry["command"]).unwrap_or_else(|| entry.get("command").map(text).into_iter().collect()),
        cwd: entry["cwd"].as_str().map(|_| text(&entry["cwd"])),
        env: map("env"),
        url: ["url", "serverUrl", "httpUrl"].iter().find_map(|key| entry.get(key)).map(text),
        headers: map("headers").into_iter().chain(map("http_headers")).collect(),
        only: list(&entry["enabled_tools"]),
        except: list(&entry["disabled_tools"]).unwrap_or_default(),
        ..Server::default()
    };
    if let [line] = &server.command[..]
        && entry.get("args").is_none()
        && !Path::new(line).exists()
    {
        server.command = shlex::split(line).unwrap_or_default();
    }
    server.command.extend(list(&entry["args"]).unwrap_or_default());
    let is_ours =
        |word: &String| Path::new(word).file_stem().is_some_and(|stem| stem == "rye-lilux" || stem == "lilux");
    let transport = entry["type"].as_str().or(entry["transport"].as_str()).unwrap_or_default();
    if entry["disabled"] == true || entry["enabled"] == false {
        return refuse("The settings turn it off.", "Turn it on to take it in.");
    } else if server.command.iter().take(2).any(is_ours) || server.command.iter().any(|word| word == "lilux.server") {
        return refuse("It is this program.", "Leave it in the client's settings.");
    } else if transport == "sse"
        || (transport.is_empty() && server.url.as_ref().is_some_and(|url| url.ends_with("/sse")))
    {
        return refuse("It uses the HTTP+SSE transport.", mcp::NO_SSE);
    } else if server.command.is_empty() == server.url.is_none() {
        return refuse("It needs either a `command` or a `url`.", "Mend the entry.");
    }

    if let Some(file) = entry["envFile"].as_str().map(|_| importer.locate(&text(&entry["envFile"]), base)) {
        importer.admit(&file)?;
        let lines = String::from_utf8_lossy(&importer.read(&file)?).into_owned();
        for (_, [name, value]) in pattern!(r"(?m)^\x{feff}?(?:export )?([A-Za-z_][A-Za-z0-9_]*) *= *(.*)$")
            .captures_iter(&lines)
            .map(|found| found.extract())
        {
            server.env.entry(name.into()).or_insert_with(|| value.trim().trim_matches(['"', '\'']).into());
        }
    }
    let reference = |name: &str| format!("${{{name}}}");
    server
        .env
        .extend(list(&entry["env_vars"]).into_iter().flatten().map(|name| (name.clone(), format!("${{{name}:-}}"))));
    server.headers.extend(map("env_http_headers").into_iter().map(|(header, name)| (header, reference(&name))));
    let bearer =
        entry["bearer_token_env_var"].as_str().map(reference).or(entry["bearer_token"].as_str().map(String::from));
    server.headers.extend(bearer.map(|token| ("Authorization".into(), format!("Bearer {token}"))));
    for (theirs, ours) in [("startup_timeout_sec", "startup_timeout"), ("tool_timeout_sec", "timeout")] {
        server.config.extend(entry[theirs].as_f64().map(|seconds| (ours.into(), json!(seconds))));
    }
    let client_id = entry["oauth"]["clientId"].as_str().or(entry["auth"]["CLIENT_ID"].as_str());
    server.config.extend(client_id.map(|id| ("oauth_client_id".into(), id.into())));

    server.env.iter_mut().for_each(|(name, value)| secrets::of_variable(name, value, found));
    server.headers.iter_mut().for_each(|(name, value)| secrets::of_header(name, value, found));
    secrets::of_arguments(&mut server.command, found);
    server.url.iter_mut().for_each(|url| secrets::of_url(url, found));
    found.iter().for_each(|(name, value)| importer.call.library().secrets().note(name, value));
    Ok(server)
}
