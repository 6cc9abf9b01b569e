//! This program's own entry in a client's settings.

use std::path::{Path, PathBuf};

use lilux::Library;
use rye::extension::Installed;
use serde_json::{Value, json};
use smith::clients::Client;

use super::edit::Settings;

/// What this program reads from its environment, for a client that passes on only what it is told to.
const VARIABLES: &str = "USER_SPACE XDG_STATE_HOME XDG_CACHE_HOME XDG_CONFIG_HOME XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS \
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS \
    SIGNING_KEY SIGNING_KEY_FILE RYE_REGISTRY_URL RYE_REGISTRY_TOKEN MCP_REGISTRY_URL EMBEDDING_URL EMBEDDING_API_KEY \
    EMBEDDING_AUTH_HEADER EMBEDDING_AUTH_FORMAT EMBEDDING_MODEL VECTOR_DB_URL OPENAI_BASE_URL OPENAI_API_KEY \
    ANTHROPIC_BASE_URL ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN AZURE_OPENAI_ENDPOINT AZURE_OPENAI_API_KEY GEMINI_BASE_URL \
    GEMINI_API_KEY DEEPSEEK_BASE_URL DEEPSEEK_API_KEY OPENROUTER_BASE_URL OPENROUTER_API_KEY VLLM_BASE_URL VLLM_API_KEY \
    OLLAMA_HOST OLLAMA_API_KEY REGISTRY_TOKEN HF_ENDPOINT RYE_PYTHON RYE_NODE RYE_SHELL";

/// How the client is to start this program.
pub(super) struct Entry {
    client: &'static Client,
    pub(super) command: String,
    args: Vec<String>,
    /// Whether the person named the projects, so that they replace an earlier entry's.
    is_chosen: bool,
}

fn is_program(word: &str) -> bool {
    let name = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
    let is_folder = Path::new(word).is_absolute() && Path::new(word).is_dir();
    (name.split(['@', '=', '.']).next() == Some("rye-lilux") && !is_folder) || word == "lilux.server"
}

/// An entry's command, and then its arguments.
pub(super) fn words(entry: &Value) -> Vec<String> {
    let all = [&entry["command"], &entry["args"]].into_iter().flat_map(lilux::json::one_or_many);
    all.filter_map(Value::as_str).map(String::from).collect()
}

fn is_ours(entry: &Value) -> bool {
    let words = words(entry);
    let Some((command, args)) = words.split_first() else { return false };
    let is_launcher = ["uv", "pipx", "python"]
        .iter()
        .any(|launcher| command.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with(launcher)));
    is_program(command) || (is_launcher && args.iter().any(|argument| is_program(argument)))
}

/// The keys of this program's entry, or else of a free name; and the other servers' names.
pub(super) fn find(client: &Client, settings: &Settings) -> (Vec<String>, Vec<String>) {
    let servers = settings.get(&[client.key().into()]);
    let (ours, others): (Vec<_>, Vec<_>) =
        servers.as_object().into_iter().flatten().partition(|(_, entry)| is_ours(entry));
    let others = Vec::from_iter(others.into_iter().map(|(name, _)| name.clone()));
    let free = (1..)
        .map(|number| if number == 1 { "rye".into() } else { format!("rye-{number}") })
        .filter(|name| !others.contains(name));
    let name = ours.into_iter().map(|(name, _)| name.clone()).chain(free).next().unwrap_or_default();
    (vec![client.key().into(), name], others)
}

/// The secrets that extensions look for in the environment.
fn secrets(library: &Library) -> Vec<String> {
    let of_extension = |extension: Installed| {
        let mut names: Vec<String> =
            serde_json::from_value(extension.manifest(library).ok()?.permissions.get("secrets")?.clone()).ok()?;
        names.retain(|name| !library.vault(extension.space(), extension.name()).has_own(name));
        Some(names)
    };
    Installed::all(library).into_iter().flatten().filter_map(of_extension).flatten().collect()
}

impl Entry {
    /// `projects` are those that the person named. The terminal clients start a server in the project anyway.
    pub(super) fn new(client: &'static Client, projects: &[PathBuf], project_env: bool, library: &Library) -> Self {
        let mut words = shlex::split(&library.spell_command(&[])).unwrap_or_default();
        let (mut args, command) = (words.split_off(3), words.remove(0));
        let absolute =
            |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone()).display().to_string();
        let open_folder = client
            .setup
            .project
            .clone()
            .filter(|_| projects.is_empty() && (!client.setup.prefers_project || library.project().is_some()));
        args.extend(projects.iter().map(absolute).flat_map(|project| ["--project".into(), project]));
        args.extend(project_env.then(|| "--project-env".into()));
        args.extend(open_folder.into_iter().flat_map(|project| ["--project".into(), project]));
        Self { client, command, args, is_chosen: !projects.is_empty() }
    }

    /// A launcher stays, and so does each argument that is not replaced.
    fn merged(&self, was: &[String]) -> Vec<String> {
        let (command, args) = was.split_first().unwrap_or((&self.command, &[]));
        let options = |args: &[String]| {
            Vec::from_iter(
                args.chunk_by(|flag, next| flag.starts_with("--") && !next.starts_with('-')).map(<[_]>::to_vec),
            )
        };
        let flag = |option: &[String]| option[0].split('=').next().unwrap_or_default().to_owned();
        let (mut old, mut new) = (options(args), options(&self.args));
        old.retain(|option| !self.is_chosen || flag(option) != "--project");
        new.retain(|option| old.iter().all(|kept| flag(kept) != flag(option)));
        [vec![vec![if is_program(command) { &self.command } else { command }.clone()]], old, new].concat().concat()
    }

    /// Adds or completes the entry at `keys`.
    pub(super) fn write(&self, settings: &mut Settings, keys: &[String], library: &Library) -> Result<(), String> {
        let (was, setup) = (settings.get(keys), &self.client.setup);
        let (words, mut fields) =
            (self.merged(&words(&was)), if was.is_null() { setup.new_fields.clone() } else { Default::default() });
        fields.insert("command".into(), if setup.command_is_list { json!(words) } else { json!(words[0]) });
        fields.extend((!setup.command_is_list && words.len() > 1).then(|| ("args".into(), json!(words[1..]))));
        fields.extend(setup.fields.clone().into_iter().filter(|(key, _)| was.get(key).is_none()));
        if let Some(key) = &setup.passes_variables {
            let mut names = was[key].as_array().cloned().unwrap_or_default();
            for name in VARIABLES.split(' ').map(String::from).chain(secrets(library)) {
                let is_listed = names.iter().any(|listed| *listed == name || listed["name"] == name);
                names.extend((!is_listed).then(|| name.into()));
            }
            fields.insert(key.clone(), names.into());
        }
        fields
            .iter()
            .filter(|(key, value)| was[key] != **value)
            .try_for_each(|(key, value)| settings.set(keys, key, value))
    }
}
