//! From configuration and parameters to arguments and an environment.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    interpreter::{self, Toolchain},
    packages,
    shared_files::FilesOf,
    shell,
};
use crate::{
    Chain, Code, Error, Library, Link, Network, Object, Packages, Permissions, Problem, Result, Space,
    error::shorten,
    implied::{self, INHERITED, PROVIDED},
    json,
    json::plain,
    permissions::is_variable_name,
    primitives::scope::Scope,
};

/// Linux takes 128 KiB in one argument or variable, and commonly 2 MiB in all.
const MAX_ARGUMENT: usize = 120 << 10;
const MAX_PARAMETER_VARIABLES: usize = 512 << 10;

const PARAMETER: &str = "RYE_PARAM_";

/// Passed on with the network. Each names certificates, which the tool may then read.
pub(super) const CERTIFICATES: [&str; 6] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"];
/// Passed on with the whole network.
pub(super) const PROXIES: [&str; 8] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy"];
/// Passed on to an unconfined tool.
const DESKTOP: [&str; 9] = [
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "CONTAINER_HOST",
    "SSH_AUTH_SOCK",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

type Variables = Vec<(String, String)>;

pub(super) struct Config {
    /// Empty for the program of the first package.
    pub(super) command: String,
    pub(super) packages: Option<Packages>,
    args: Vec<Value>,
    pub(super) cwd: Option<String>,
    pub(super) input: Option<Value>,
    pub(super) timeout: Duration,
    /// The exits besides 0 that are answers, not failures.
    pub(super) ok_exit_codes: Vec<i32>,
    /// Files that a runtime puts beside the tool.
    pub(super) files: BTreeMap<String, String>,
    pub(super) files_of: Option<FilesOf>,
    /// Folders of the project that a project's tool finds beside itself.
    pub(super) project_links: Vec<String>,
    /// The argument that a shell will read as a script, if there is one.
    script: Option<usize>,
    /// Whether the program reads every JSON number as a double.
    rounds_numbers: bool,
}

impl Config {
    pub(super) fn of(chain: &Chain) -> Result<Arc<Self>, Problem> {
        Result::clone(&chain.memo(|| Self::read(chain).map(Arc::new)))
    }

    fn read(chain: &Chain) -> Result<Self, Problem> {
        let packages: Option<Packages> = chain.setting("packages")?;
        if let Some(fault) = packages.as_ref().and_then(packages::fault) {
            return Err(chain.problem("packages", fault));
        }
        let command = chain.setting("command")?.or(packages.as_ref().map(|_| String::new()));
        let command = command.ok_or_else(|| chain.problem("command", "is missing"))?;
        let args: Vec<Value> = chain.setting("args")?.unwrap_or_default();
        let files: BTreeMap<String, String> = chain.setting("files")?.unwrap_or_default();
        let project_links: Vec<String> = chain.setting("project_links")?.unwrap_or_default();
        if let Some(error) = args.iter().filter(|arg| is_spelled(arg)).find_map(|arg| Spelled::deserialize(arg).err()) {
            return Err(chain.problem("args", format_args!("is wrong: {error}")));
        }
        chain.setting::<Object>("env")?;
        chain.setting::<bool>("parse_output")?;
        interpreter::Spec::of(chain)?;
        for (key, name) in
            files.keys().map(|name| ("files", name)).chain(project_links.iter().map(|n| ("project_links", n)))
        {
            if name.is_empty()
                || !Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)))
            {
                return Err(
                    chain.problem(key, format_args!("has {name:?}, which is not a path below the tool's folder"))
                );
            }
        }
        let script = implied::shell_script(chain);
        let text = script.and_then(|index| args.get(index)?.as_str()).unwrap_or_default();
        if let Some(lost) = shell::unreachable(text, |name| chain.declares(name)) {
            return Err(
                chain.problem("command", format_args!("has {lost} in a here-document whose end word is quoted"))
            );
        }
        Ok(Self {
            cwd: chain.setting("cwd")?,
            files_of: chain.setting("files_of")?,
            ok_exit_codes: chain.setting("ok_exit_codes")?.unwrap_or_default(),
            rounds_numbers: chain.setting("rounds_numbers")?.unwrap_or(false),
            input: chain.setting("input_data")?,
            timeout: chain.time_limit("timeout", 300.0)?,
            command,
            packages,
            args,
            files,
            project_links,
            script,
        })
    }

    /// The arguments, and the variables that carry parameters. Each value stays one argument.
    pub(super) fn arguments(
        &self,
        chain: &Chain,
        scope: &Scope<'_>,
        parameters: &Object,
    ) -> Result<(Vec<String>, Variables)> {
        let rounded =
            |value: &Value| value.as_number().filter(|number| !json::fits_double(number)).map(ToString::to_string);
        if let Some(number) =
            parameters.values().filter(|_| self.rounds_numbers).find_map(|value| json::find(value, &rounded))
        {
            let message = format!("`{}` would round the number {}.", chain.head().item.id(), shorten(&number, 60));
            return Err(Error::parameters(
                message,
                "Give it as text, or have the script export `execute`, which gets it exactly.",
            ));
        }
        let (mut args, mut env) = (Vec::new(), Vec::new());
        for (index, template) in self.args.iter().enumerate() {
            match template.as_str() {
                Some("{params_flags}") => args.extend(flags(parameters)),
                Some(script) if Some(index) == self.script => args.push(shell::render(script, scope, &mut env)),
                None if is_spelled(template) => {
                    args.extend(Spelled::deserialize(template).iter().flat_map(|spelled| spelled.words(parameters)))
                }
                _ => args.extend(scope.value(template).filter(|value| !value.is_null()).as_ref().map(plain)),
            }
        }
        let hint = "Pass such a value on standard input, or in a file.";
        for text in args.iter().chain(env.iter().map(|(_, value)| value)) {
            if text.len() > MAX_ARGUMENT {
                let message = format!("An argument is longer than {} KiB.", MAX_ARGUMENT >> 10);
                return Err(Error::new(Code::TooLarge, message, hint));
            } else if text.contains('\0') {
                return Err(Error::parameters("An argument holds a NUL character.", hint));
            }
        }
        env.extend(self.parameter_variables(chain, parameters)?);
        Ok((args, env))
    }

    /// Each parameter as `RYE_PARAM_<name>`. One that no variable can carry is left to standard input
    /// and the arguments, unless the tool may look for it here.
    fn parameter_variables(&self, chain: &Chain, parameters: &Object) -> Result<Variables> {
        let given = parameters.iter().filter(|(_, value)| !value.is_null());
        let all =
            given.map(|(name, value)| (format!("{PARAMETER}{}", name.replace(['-', '.'], "_")), plain(value), name));
        let mut all: Vec<_> = all.filter(|(variable, ..)| is_variable_name(variable)).collect();
        all.sort_by_key(|(_, value, _)| value.len());
        let (mut room, mut variables) = (MAX_PARAMETER_VARIABLES, BTreeMap::new());
        for (variable, value, name) in all {
            let size = variable.len() + value.len() + 16;
            let (code, fault) = match variables.get(&variable) {
                _ if size > room.min(MAX_ARGUMENT) => (Code::TooLarge, "is too long"),
                _ if value.contains('\0') => (Code::InvalidParameters, "holds a NUL character"),
                Some(other) if *other != value => (Code::InvalidParameters, "shares its variable with another"),
                _ => {
                    room -= size;
                    variables.insert(variable, value);
                    continue;
                }
            };
            if self.may_read(&variable, name, chain) {
                let message = format!("The parameter `{name}` {fault}, so the variable {variable} cannot carry it.");
                let hint = format!(
                    "A variable takes {} KiB of text. Have the tool read the JSON on its standard input, or pass a file's path.",
                    MAX_ARGUMENT >> 10
                );
                return Err(Error::new(code, message, hint));
            }
        }
        Ok(variables.into_iter().collect())
    }

    /// Whether the tool's text names the variable or builds such names, or the parameter has no other way in.
    fn may_read(&self, variable: &str, parameter: &str, chain: &Chain) -> bool {
        let config = Value::from(chain.config().clone()).to_string();
        let mentions = |text: &str| {
            let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let mut names =
                text.match_indices(PARAMETER).filter_map(|(at, _)| text[at..].split(|c| !is_name(c)).next());
            names.any(|name| name == variable || name == PARAMETER)
        };
        let in_files = |link: &Link| {
            mentions(link.item.text())
                || link.item.helpers().any(|(_, bytes)| mentions(&String::from_utf8_lossy(&bytes)))
        };
        let has_other_way =
            ["{params_json}", "{params_flags}", &format!("{{{parameter}}}"), &json!(parameter).to_string()]
                .iter()
                .any(|way| config.contains(way));
        !has_other_way
            || mentions(&config)
            || chain.links().iter().filter(|link| link.item.space() != Space::Bundled).any(in_files)
    }
}

/// An entry of `args` that says how a command line takes one parameter.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spelled {
    parameter: String,
    /// Without one, the value is positional.
    flag: Option<String>,
    /// The flag for `false`.
    off: Option<String>,
    /// The flag comes before each member of a list, rather than once.
    #[serde(default)]
    repeat: bool,
    /// The value is how many times the flag is given.
    #[serde(default)]
    count: bool,
}

fn is_spelled(arg: &Value) -> bool {
    arg.get("parameter").is_some()
}

impl Spelled {
    fn words(&self, parameters: &Object) -> Vec<String> {
        let Some(value) = parameters.get(&self.parameter).filter(|value| !value.is_null()) else { return Vec::new() };
        let members = crate::json::one_or_many(value).iter().map(plain);
        let Some(flag) = &self.flag else { return members.collect() };
        // Joined to its flag, a value cannot be taken for another option.
        let with_flag = |text: String| match text.starts_with('-') {
            true => vec![format!("{flag}{}{text}", if flag.starts_with("--") { "=" } else { "" })],
            false => vec![flag.clone(), text],
        };
        match value {
            Value::Bool(true) => vec![flag.clone()],
            Value::Bool(false) => self.off.iter().cloned().collect(),
            _ if self.count => vec![flag.clone(); value.as_f64().unwrap_or(0.0).min(1000.0) as usize],
            Value::Array(_) if !self.repeat => [flag.clone()].into_iter().chain(members).collect(),
            _ => members.flat_map(with_flag).collect(),
        }
    }
}

/// `--key value`. True is a bare flag; false and null are left out.
fn flags(parameters: &Object) -> Vec<String> {
    let flag = |(key, value): (&String, &Value)| match (value, plain(value)) {
        (Value::Bool(true), _) => vec![format!("--{key}")],
        (Value::Bool(false) | Value::Null, _) => vec![],
        (Value::String(_), text) if text.starts_with('-') => vec![format!("--{key}={text}")],
        (_, text) => vec![format!("--{key}"), text],
    };
    parameters.iter().flat_map(flag).collect()
}

/// The allow-listed environment.
pub(super) fn environment(
    permissions: &Permissions,
    toolchain: &Toolchain,
    scratch: &Path,
    project: &Path,
    library: &Library,
) -> BTreeMap<String, String> {
    let open = permissions.unconfined || permissions.network == Network::Any;
    let online = open || !permissions.network.is_closed();
    let groups =
        [(&INHERITED[..], true), (&CERTIFICATES, online), (&PROXIES, open), (&DESKTOP, permissions.unconfined)];
    let names = groups.into_iter().filter(|(_, applies)| *applies).flat_map(|(names, _)| names);
    let mut env: BTreeMap<_, _> = names.filter_map(|&name| Some((name.into(), std::env::var(name).ok()?))).collect();
    // Node does not read `SSL_CERT_FILE`, so it is given the file under its own variable.
    if let Some(file) = env.get("SSL_CERT_FILE").cloned() {
        env.entry("NODE_EXTRA_CA_CERTS".into()).or_insert(file);
    }
    env.entry("LANG".into()).or_insert_with(|| "C.UTF-8".into());

    // A tool that was granted something under `~` must find it there.
    let home = &library.places().home;
    let mut granted = permissions.read.iter().chain(&permissions.write).map(Path::new);
    let knows_home =
        granted.any(|path| path.starts_with(home) && library.project().is_none_or(|p| !path.starts_with(p)));
    let values =
        [if permissions.unconfined || knows_home { home } else { scratch }, scratch, scratch, scratch, project];
    env.extend(PROVIDED[1..].iter().zip(values).map(|(&name, path)| (name.into(), path.to_string_lossy().into())));
    if knows_home && !permissions.unconfined {
        // Git gives up when it finds a settings file that it may not read.
        let settings =
            Permissions { read: [home.join(".gitconfig").to_string_lossy().into()].into(), ..Default::default() };
        env.extend(
            (!permissions.covers(&settings))
                .then(|| ("GIT_CONFIG_GLOBAL".into(), scratch.join(".gitconfig").to_string_lossy().into())),
        );
        env.insert("XDG_CACHE_HOME".into(), scratch.join(super::writes::HOME_CACHE).to_string_lossy().into());
        env.insert("npm_config_cache".into(), scratch.join(".npm").to_string_lossy().into());
    }
    env.insert("PATH".into(), toolchain.search_path());
    env.extend(toolchain.variables.clone());
    env
}
