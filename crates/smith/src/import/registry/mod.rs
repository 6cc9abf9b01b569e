//! The MCP Registry: finding a server, and reading its entry.

mod entry;

use lilux::{Code, Error, Result};
use serde::Serialize;
use serde_json::{Value, json};

pub(super) use self::entry::import;
use super::Importer;
use crate::{clip, pattern};

const OFFICIAL: &str = "https://registry.modelcontextprotocol.io";
/// The most that the registry gives at once.
const PAGE: usize = 100;
const MAX_PAGES: usize = 50;
const STANDING: &str = "io.modelcontextprotocol.registry/official";

/// A server that the registry lists. The words are its publisher's.
#[derive(Debug, Clone, Serialize)]
pub struct Published {
    /// What `add` takes.
    pub name: String,
    /// Its latest version.
    pub version: String,
    /// What it is for.
    pub description: String,
    /// How it can be had: `npm`, `pypi`, `oci`, `mcpb`, `remote` and so on.
    pub kinds: Vec<String>,
    /// Whether its publisher advises against it.
    pub deprecated: bool,
}

/// The servers that match a query.
#[derive(Debug, Clone, Serialize)]
pub struct Matches {
    /// In the registry's order.
    pub servers: Vec<Published>,
    /// Whether the limit has left some out.
    pub more: bool,
}

/// A name has a domain, backwards, before its slash. A version may follow an `@`.
pub(super) fn is_name(source: &str) -> bool {
    pattern!(r"^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+/[A-Za-z0-9._-]+(@[^/@ ]+)?$").is_match(source)
}

/// One that is not the official one, if the person has named one.
fn named(importer: &Importer<'_>) -> Option<String> {
    let address =
        importer.call.library().secrets().variable("MCP_REGISTRY_URL").filter(|address| !address.trim().is_empty())?;
    Some(pattern!(r"(/v0(\.1)?(/servers)?)?/*$").replace(address.trim(), "").into_owned())
        .filter(|address| address != OFFICIAL)
}

/// The tool is the same for any `parameters`, so that a person is asked about the registry only once.
fn get(path: &str, parameters: Value, importer: &Importer<'_>) -> Result<Value> {
    let address = named(importer).unwrap_or(OFFICIAL.into());
    let (names, query) = match path {
        "" => (
            vec!["search", "cursor"],
            json!({"search": "{search}", "cursor": "{cursor}", "version": "latest", "limit": PAGE.to_string()}),
        ),
        _ => (vec!["name", "version"], json!({})),
    };
    let schema = json!({"type": "object", "properties": Value::from_iter(names.into_iter().map(|name| (name, json!({"type": "string"}))))});
    let config = json!({"url": format!("{address}/v0.1/servers{path}"), "query": query, "headers": {"Accept": "application/json"}, "timeout": 25});
    let tool =
        json!({"description": "Read the MCP Registry", "effects": "read", "input_schema": schema, "config": config});
    let id = if path.is_empty() { "search" } else { "read" };
    let hint = "Try again later, or check MCP_REGISTRY_URL. A server can also be added by its command or its address.";
    let outage = |cause: &dyn std::fmt::Display| {
        Error::new(Code::Failed, format!("The MCP Registry at {address} cannot be used: {cause}"), hint)
    };
    match importer.run_with("mcp-registry", id, &tool, &Default::default(), parameters) {
        Ok(reply) if reply.get(if path.is_empty() { "servers" } else { "server" }).is_some() => Ok(reply),
        Ok(_) => Err(outage(&"its reply is not that of a registry.")),
        Err(error) if !path.is_empty() && error.to_json()["http_status"] == 404 => Ok(Value::Null),
        Err(error) if matches!(error.code(), Code::Failed | Code::Timeout) => Err(outage(&error)),
        Err(error) => Err(error),
    }
}

fn published(listed: &Value) -> Option<Published> {
    let (server, standing) = (&listed["server"], &listed["_meta"][STANDING]);
    let text = |key: &str| clip(server[key].as_str().unwrap_or_default(), 300);
    let packages =
        server["packages"].as_array().into_iter().flatten().filter_map(|package| package["registryType"].as_str());
    let mut kinds =
        Vec::from_iter(packages.chain(server["remotes"].get(0).map(|_| "remote")).map(|kind| clip(kind, 20)));
    let mut seen = std::collections::HashSet::new();
    kinds.retain(|kind| seen.insert(kind.clone()));
    let is_current = server["name"].is_string() && standing["status"] != "deleted" && standing["isLatest"] != false;
    is_current.then(|| Published {
        name: text("name"),
        version: text("version"),
        description: text("description"),
        kinds,
        deprecated: standing["status"] == "deprecated",
    })
}

/// The registry looks for one piece of a name. So it is asked for each word in turn, and all words are looked for
/// here, in the description too.
pub(crate) fn find(query: &str, limit: usize, importer: &Importer<'_>) -> Result<Matches> {
    let query = query.to_lowercase();
    let (words, mut servers) = (Vec::from_iter(query.split_whitespace().take(5)), Vec::<Published>::new());
    if words.is_empty() {
        return Err(crate::wrong("The query is empty.", "Give a part of the server's name, such as postgres."));
    }
    for asked in &words {
        let (mut parameters, mut cursors) = (json!({"search": asked}), std::collections::HashSet::new());
        while servers.len() <= limit {
            let page = get("", parameters.clone(), importer)?;
            for server in page["servers"].as_array().into_iter().flatten().filter_map(published) {
                let text = format!("{} {}", server.name, server.description).to_lowercase();
                if words.iter().all(|word| word == asked || text.contains(word))
                    && servers.iter().all(|other| other.name != server.name)
                {
                    servers.push(server);
                }
            }
            match page["metadata"]["nextCursor"]
                .as_str()
                .filter(|cursor| !cursor.is_empty() && cursors.insert(cursor.to_string()))
            {
                Some(_) if cursors.len() == MAX_PAGES => {
                    servers.truncate(limit);
                    return Ok(Matches { servers, more: true });
                }
                Some(cursor) => parameters["cursor"] = cursor.into(),
                None => break,
            }
        }
    }
    let more = servers.len() > limit;
    servers.truncate(limit);
    Ok(Matches { servers, more })
}

/// The registry's reply for `name` or `name@version`.
pub(super) fn read(source: &str, importer: &Importer<'_>) -> Result<Value> {
    let (name, version) = source.split_once('@').unwrap_or((source, "latest"));
    let reply = get("/{name}/versions/{version}", json!({"name": name, "version": version}), importer)?;
    if reply.is_null() && version != "latest" && read(name, importer).is_ok() {
        let hint = format!("For its latest: {}", importer.call.library().spell_command(&["add", name]));
        return Err(Error::new(
            Code::NotFound,
            format!("The MCP Registry has {name:?}, but no version {version:?} of it."),
            hint,
        ));
    } else if reply.is_null() || reply["_meta"][STANDING]["status"] == "deleted" {
        let find = importer.call.library().spell_command(&["find", name.rsplit('/').next().unwrap_or(name)]);
        return Err(Error::new(
            Code::NotFound,
            format!("There is no file {source:?}, and the MCP Registry has no such server."),
            format!("Letter case counts. To look for it: {find}"),
        ));
    }
    Ok(reply)
}
