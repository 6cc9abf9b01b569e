//! MCP servers: one tool file for each tool, with its definition pinned.

use std::{collections::BTreeMap, path::Path};

use lilux::Result;
use serde_json::{Value, json};

use super::{
    Import, Importer,
    launcher::Launcher,
    tool::{Tool, without_blanks},
};

pub(super) const NO_SSE: &str = "That transport is deprecated and not spoken here. Use the server's Streamable HTTP address, which usually ends in /mcp.";

/// How to reach a server, as a settings file or a command line says it.
#[derive(Default)]
pub(super) struct Server {
    pub(super) command: Vec<String>,
    pub(super) cwd: Option<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) url: Option<String>,
    pub(super) headers: BTreeMap<String, String>,
    /// More keys of `config`.
    pub(super) config: lilux::Object,
    /// If given, only these tools are taken.
    pub(super) only: Option<Vec<String>>,
    pub(super) except: Vec<String>,
}

pub(super) fn of_recipe(mut import: Import, base: &Path, importer: &Importer<'_>) -> Result<Import> {
    let server =
        Server { command: import.recipe.command.clone(), url: import.recipe.source.clone(), ..Server::default() };
    import.recipe.directory = server.url.is_none().then(|| base.to_string_lossy().into());
    import.kind = "mcp";
    import.tools = tools(server, base, &mut import, importer)?;
    Ok(import)
}

/// For a server that writes as it starts: `listing`, with its scratch folder in place of each of its `stores`.
fn with_stand_ins(mut listing: Value, stores: &[String]) -> Value {
    let stand_in = |text: &str| {
        let store = stores.iter().find(|store| text == *store || text.ends_with(&format!("={store}")))?;
        let name = Path::new(store)
            .file_name()
            .filter(|_| Path::new(store).extension().is_some() && !Path::new(store).is_dir());
        Some(format!("{}${{TMPDIR}}/{}", text.strip_suffix(store)?, name.unwrap_or_default().to_string_lossy()))
    };
    for (key, part) in listing["config"].as_object_mut().into_iter().flatten() {
        let values: Vec<_> = match (key.as_str(), part) {
            ("args", Value::Array(args)) => args.iter_mut().collect(),
            ("env", Value::Object(env)) => env.values_mut().collect(),
            _ => continue,
        };
        values
            .into_iter()
            .for_each(|value| *value = value.as_str().and_then(stand_in).map_or_else(|| value.clone(), Value::from));
    }
    listing
}

/// Starts the server on trial, and lists its tools. The recipe's options are added to `server`'s.
pub(super) fn tools(
    mut server: Server,
    base: &Path,
    import: &mut Import,
    importer: &Importer<'_>,
) -> Result<Vec<Tool>> {
    let mut stores = Vec::new();
    let (mut config, mut permissions) = if let Some(url) = &server.url {
        let host = url::Url::parse(url).ok().and_then(|url| url.domain().map(String::from)).unwrap_or_default();
        importer.choose_name(import, &[host.rsplit('.').nth(1).unwrap_or_default(), "remote"]);
        server.headers.extend(import.recipe.headers.clone());
        let is_used = |secret: &&String| json!([url, server.headers]).to_string().contains(&format!("${{{secret}"));
        let bearer = import.recipe.secrets.iter().find(|secret| !is_used(secret));
        let auth = bearer.map(|secret| json!({"type": "bearer", "token": format!("${{{secret}}}")}));
        (
            json!({"url": url, "headers": server.headers, "auth": auth, "oauth_client_id": import.recipe.oauth_client_id}),
            json!({}),
        )
    } else {
        // A server has no project, so its paths must hold wherever it is called from.
        let here = importer.base();
        for path in import.recipe.read.iter_mut().chain(&mut import.recipe.write) {
            *path = importer.locate(path, &here).to_string_lossy().into();
        }
        server.env.extend(import.recipe.env.clone());
        let launcher = Launcher::of(&server, base, &import.recipe, importer)?;
        importer.choose_name(import, &Vec::from_iter(launcher.names.iter().map(String::as_str)));
        launcher.notes.iter().for_each(|note| import.note(note.clone()));
        let mut granted = import.recipe.clone();
        granted.read.extend(launcher.read.iter().map(|path| path.to_string_lossy().into_owned()));
        stores.extend(launcher.write.iter().map(|path| path.to_string_lossy().into_owned()));
        let config = json!({"packages": launcher.packages, "command": launcher.command, "args": launcher.args, "cwd": launcher.cwd, "env": server.env});
        (config, granted.permissions())
    };
    server.config.into_iter().for_each(|(key, value)| config[key] = value);
    (config, permissions) = (without_blanks(config), without_blanks(permissions));
    let mut listing = json!({"description": "Start an MCP server, only to list its tools", "executor_id": "primitives/mcp", "permissions": permissions, "config": config});
    // The person has not yet agreed to the writes that are only offered, so on trial the server reads its data.
    for (granted, access) in [(&mut listing["permissions"], "read"), (&mut permissions, "write")] {
        if !stores.is_empty() {
            let declared = granted[access].as_array().into_iter().flatten().cloned();
            granted[access] = declared.chain(stores.iter().map(|path| path.as_str().into())).collect();
        }
    }
    if !importer.may_run {
        (import.packages, import.likely) = (config["packages"].take(), permissions);
        import.likely["secrets"] = json!(super::secrets::required(&listing));
        import.note("A server's tools are known only once it runs. `smith/assimilate` starts it, confined.".into());
        return Ok(Vec::new());
    }
    importer.complete_secrets(&import.name, &listing, &mut import.secrets);
    let list = |listing: &Value| importer.run_once(&import.name, "list_tools", listing, &import.secrets);
    let mut offer = match list(&listing) {
        Err(error) if error.code() == lilux::Code::Failed && !stores.is_empty() => {
            // What stops it even when it can write is the real fault, unless the first try has named a way on.
            let has_way_on = error.hint().contains("--write");
            list(&with_stand_ins(listing, &stores)).map_err(|second| if has_way_on { error } else { second })
        }
        listed => listed,
    }?;
    if !offer["packages"].is_null() {
        config["packages"] = offer["packages"].take();
    }
    if import.description.is_empty() {
        let own = ["title", "name"].iter().find_map(|key| offer["server"][key].as_str()).unwrap_or(&import.name);
        import.description = format!("The tools of the MCP server {own}");
    }
    let mut tools: Vec<Tool> = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for listed in offer["tools"].as_array().into_iter().flatten() {
        let name = listed["definition"]["name"].as_str().unwrap_or_default();
        if name.is_empty() || !seen.insert(name) {
            import.skip(name, "the server lists it without a name, or twice");
        } else if server.except.iter().any(|excepted| excepted == name)
            || server.only.as_ref().is_some_and(|only| !only.iter().any(|chosen| chosen == name))
        {
            import.skip(name, "the settings turn it off");
        } else {
            tools.push(tool(name, listed, &config, &permissions));
        }
    }
    Ok(tools)
}

fn tool(name: &str, listed: &Value, server: &Value, permissions: &Value) -> Tool {
    let (definition, mut config) = (&listed["definition"], server.clone());
    (config["tool_name"], config["pinned"]) = (name.into(), listed["pinned"].clone());
    let annotations = &definition["annotations"];
    let effects = match annotations["readOnlyHint"].as_bool() {
        Some(true) => Some("read"),
        _ => (annotations["readOnlyHint"] == false || annotations["destructiveHint"].is_boolean()).then_some("write"),
    };
    // All of the definition is in the file, so that any change shows in a diff.
    let mut rest = definition.as_object().cloned().unwrap_or_default();
    rest.retain(|key, _| !["name", "description", "inputSchema"].contains(&key.as_str()));
    let title = definition["title"].as_str().or(annotations["title"].as_str());
    Tool {
        name: name.into(),
        description: definition["description"].as_str().or(title).unwrap_or_default().into(),
        fields: json!({"tags": title, "effects": effects, "executor_id": "primitives/mcp", "permissions": permissions, "config": config, "upstream": rest}),
        schema: definition["inputSchema"].clone(),
        ..Tool::default()
    }
}
