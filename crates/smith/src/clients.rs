//! The LLM clients whose settings can be read and set up, as `data/clients.yaml` describes them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use lilux::{Canonical, Library, Object};
use serde::Deserialize;
use serde_json::Value;

use crate::pattern;

/// What a key of a server's entry says.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Meaning {
    Transport,
    Command,
    Args,
    Env,
    EnvFile,
    /// The names of variables that are passed on if they are set.
    EnvPassed,
    Cwd,
    Url,
    Headers,
    /// Headers, each with the name of the variable that holds it.
    HeaderVariables,
    BearerVariable,
    BearerToken,
    Enabled,
    Disabled,
    OnlyTools,
    ExceptTools,
    TimeoutSec,
    TimeoutMs,
    /// Seconds up to 600, and else milliseconds.
    TimeoutEither,
    StartupSec,
    StartupMs,
    OauthClientId,
    OauthClientSecret,
    OauthScopes,
    OauthCallbackPort,
    Write,
    AllowHosts,
    /// It changes nothing about how the server runs.
    Label,
}

/// What a variable that the client itself provides stands for.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Place {
    Project,
    ProjectName,
    Home,
    Separator,
    /// The folder of the plugin, extension or bundle that has the server.
    Plugin,
    /// A folder that lasts, for the server's data.
    Data,
}

/// A list or a mapping of switches, outside a server's entry, that turns servers or tools off.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Switches {
    /// With none, it is in the file that has the server.
    #[serde(default)]
    pub(crate) files: Vec<String>,
    pub(crate) at: String,
    /// How it names a server, or a tool of one.
    pub(crate) spelling: String,
    /// Whether it lists what is on, if it lists anything.
    #[serde(default)]
    pub(crate) is_allow_list: bool,
}

/// What a client needs in the entry of this program.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Setup {
    /// Written into a new entry.
    pub new_fields: Object,
    /// Written into any entry that lacks them.
    pub fields: Object,
    /// Whether `command` holds the arguments too.
    pub command_is_list: bool,
    /// How the client spells the open folder, if it does not start servers there.
    pub project: Option<String>,
    /// Whether it neither starts servers in a project nor can name one.
    pub has_no_project: bool,
    /// Whether the entry goes into the project's file, where there is a project.
    pub prefers_project: bool,
    /// The key that lists the variables which the client is to pass on.
    pub passes_variables: Option<String>,
}

/// One client's way of keeping its servers.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Client {
    /// As `setup` takes it.
    pub name: String,
    /// What it needs in the entry of this program.
    pub setup: Setup,
    user_files: Vec<String>,
    project_files: Vec<String>,
    /// Those of its plugins.
    other_files: Vec<String>,
    /// The mappings of servers. A `*` stands for a project's folder. The first is the usual one.
    pub(crate) servers: Vec<String>,
    pub(crate) keys: BTreeMap<String, Meaning>,
    /// Patterns with the group `name` and perhaps `default`, or `input`, or `file`.
    pub(crate) variables: Vec<String>,
    pub(crate) places: BTreeMap<String, Place>,
    pub(crate) unset_is_empty: bool,
    pub(crate) off: Vec<Switches>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    /// For a file whose client is not known.
    common: Client,
    clients: Vec<Client>,
}

static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    let mut known: Known = serde_saphyr::from_str(include_str!("../data/clients.yaml")).expect("the data is valid");
    // A key that means the same to each client that has it means that in any file.
    for (key, meaning) in known.clients.iter().flat_map(|client| &client.keys) {
        let is_agreed = known.clients.iter().all(|other| other.keys.get(key).is_none_or(|theirs| theirs == meaning));
        known.common.keys.extend(is_agreed.then(|| (key.clone(), *meaning)));
    }
    for client in &mut known.clients {
        let common = known.common.clone();
        client.keys.extend(common.keys);
        client.variables.extend(common.variables);
        client.places.extend(common.places);
        client.off.extend(common.off);
    }

    known
});

/// A path of the data as a file. `None` if it needs a variable that is not set, or a project and there is none.
pub(crate) fn file(template: &str, project: Option<&Path>, library: &Library) -> Option<PathBuf> {
    let (home, named) = (&library.places().home, |name: &str| {
        std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
    });
    let config = || named("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
    let roaming = || named("APPDATA").unwrap_or_else(|| home.join("AppData/Roaming"));
    let start = pattern!(r"^(?:\$\{(\w+)(?::-([^}]*))?\}|~|\{\w+\})").captures(template);
    let Some(start) = start else { return Some(project?.join(template)) };
    let folder = match (&start[0], std::env::consts::OS) {
        ("~", _) => home.clone(),
        ("{applications}", "macos") => home.join("Library/Application Support"),
        ("{applications}", "windows") => roaming(),
        ("{applications}" | "{config}", _) => config(),
        _ => named(&start[1]).or_else(|| file(start.get(2)?.as_str(), project, library))?,
    };
    Some(folder.iter().chain(Path::new(template[start[0].len()..].trim_start_matches('/'))).collect())
}

/// The values at a path of the data, each with the keys that lead to it.
pub(crate) fn at<'a, 'p>(
    document: &'a Value,
    path: impl IntoIterator<Item = &'p str>,
) -> Vec<(Vec<String>, &'a Value)> {
    path.into_iter().filter(|step| !step.is_empty()).fold(vec![(Vec::new(), document)], |found, step| {
        let inner = found
            .iter()
            .flat_map(|(keys, value)| value.as_object().into_iter().flatten().map(move |entry| (keys, entry)));
        let meant = inner.filter(|(_, (key, _))| step == "*" || *key == step);
        meant.map(|(keys, (key, value))| ([&keys[..], std::slice::from_ref(key)].concat(), value)).collect()
    })
}

impl Client {
    /// Every client.
    pub fn all() -> &'static [Self] {
        &KNOWN.clients
    }

    /// The client of this name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|client| client.name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn any() -> &'static Self {
        &KNOWN.common
    }

    /// Whose file it is: by its path, or else by a key that only one client has.
    pub(crate) fn of(path: &Path, document: &Value, library: &Library) -> &'static Self {
        let by_path = |client: &&Self| {
            let last = client.user_files.iter().filter_map(|template| template.rsplit_once('/')).map(|(_, name)| name);
            let telling = last.filter(|name| !["mcp.json", "settings.json", "config.toml"].contains(name));
            let mut endings = client.project_files.iter().chain(&client.other_files).map(String::as_str).chain(telling);
            endings.any(|ending| path.ends_with(ending)) || client.is_users(path, library)
        };
        let is_entry = |value: &Value| value.get("command").or(value.get("url")).is_some();
        let by_key = |client: &&Self| {
            let mut own =
                at(document, client.servers[0].split('/')).into_iter().filter(|_| client.servers[0] != "mcpServers");
            own.any(|(_, servers)| servers.as_object().is_some_and(|all| all.values().any(is_entry)))
        };
        Self::all().iter().find(by_path).or_else(|| Self::all().iter().find(by_key)).unwrap_or(Self::any())
    }

    /// Where it may keep the servers of every project.
    pub fn user_files(&self, library: &Library) -> Vec<PathBuf> {
        let one = |template: &String| match template.strip_prefix('?') {
            Some(template) => file(template, None, library).filter(|file| file.exists()),
            None => file(template, None, library),
        };
        self.user_files.iter().filter_map(one).collect()
    }

    /// Where it may keep those of this project.
    pub fn project_files(&self, library: &Library) -> Vec<PathBuf> {
        self.project_files.iter().filter_map(|template| file(template, library.project(), library)).collect()
    }

    /// The key that holds its servers.
    pub fn key(&self) -> &str {
        &self.servers[0]
    }

    /// Whether only the person and their client have written this file, and no repository.
    pub(crate) fn is_users(&self, path: &Path, library: &Library) -> bool {
        let real = path.canonical().ok();
        real.is_some() && self.user_files(library).iter().any(|file| file.canonical().ok() == real)
    }

    /// The folder that a file at `path` is for, if it lies where a project's or a plugin's does.
    pub(crate) fn folder_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let ending = self.project_files.iter().chain(&self.other_files).find(|ending| path.ends_with(ending))?;
        path.ancestors().nth(ending.split('/').count())
    }
}
