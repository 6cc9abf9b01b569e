//! A source and its options. The manifest keeps them, without secrets, so that it can be read again.

use std::collections::BTreeMap;

use lilux::{Code, Error, Library, Permissions, Result, is_variable_name};
use rye::extension::Installed;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    secrets,
    server::{Filter, Server, is_blank},
};
use crate::{lab::Secrets, wrong};

/// The manifest's key.
pub(crate) const KEY: &str = "made_from";

/// Import a script, an MCP server or bundle, an OpenAPI or Swagger description, a UTCP manual, a client's settings file,
/// Agent Skills or a plugin as a draft extension with library tools. Give only the name of an installed one to refresh it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "a field's doc would go into the schema, and some need none")]
pub struct Source {
    /// A path, a URL, or a server's name in the MCP Registry
    pub source: Option<String>,
    /// An MCP server's command line, in place of source
    pub command: Vec<String>,
    /// The extension's name. Default: from the source
    pub name: Option<String>,
    /// Where an API's requests go
    pub base_url: Option<String>,
    /// Names of secrets that it needs. The person stores the values
    pub secrets: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// For HTTP. ${NAME} stands for a secret
    pub headers: BTreeMap<String, String>,
    /// Hosts that a script or a server may reach, or *
    pub allow_hosts: Vec<String>,
    /// Paths that it may read
    pub read: Vec<String>,
    /// Paths that it may write
    pub write: Vec<String>,
    pub unconfined: bool,
    pub oauth_client_id: Option<String>,
    /// As ${NAME}
    pub oauth_client_secret: Option<String>,
    pub oauth_scopes: Vec<String>,
    pub oauth_callback_port: Option<u16>,
    /// Do not pin the wording of a server's prompts, since they hold live data
    pub live_prompts: bool,
    /// For scripts and skills: packages of PyPI, or npm:NAME
    pub packages: Vec<String>,
    /// The security schemes of an API to sign in with, or none
    pub auth: Vec<String>,
    /// Rely on its container to hold a server that docker runs
    pub containers: bool,
    /// Of a settings file's servers, take only this one
    pub server: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Recipe {
    /// A path or a URL.
    pub(crate) source: Option<String>,
    /// A server's command line, in place of `source`.
    pub(super) command: Vec<String>,
    /// Where the command's relative paths start.
    pub(super) directory: Option<String>,
    /// Which of a settings file's servers.
    pub(super) server: Option<String>,
    pub(super) base_url: Option<String>,
    pub(super) secrets: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) allow_hosts: Vec<String>,
    pub(super) read: Vec<String>,
    pub(super) write: Vec<String>,
    pub(super) unconfined: bool,
    pub(super) oauth_client_id: Option<String>,
    // A recipe is known by its digest, so the fields below must add nothing to one that does not use them.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) oauth_client_secret: Option<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) oauth_scopes: Vec<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) oauth_callback_port: Option<u16>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) live_prompts: bool,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) packages: Vec<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) auth: Vec<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) containers: bool,
    /// Whose settings file it is, where its path may not tell.
    #[serde(skip_serializing_if = "is_blank")]
    pub(crate) client: Option<String>,
    /// The server as its source last gave it.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) entry: Option<Server>,
    /// What other clients of the same server have turned off.
    #[serde(skip_serializing_if = "is_blank")]
    pub(crate) tools: Filter,
    /// Whether a plugin's servers are left out, since each is an extension of its own.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) without_servers: bool,
    /// Further options, by the skill that they are for.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) parts: BTreeMap<String, Recipe>,
}

impl Recipe {
    pub(crate) fn of(given: Source) -> Result<Self> {
        let Source { source, command, base_url, secrets, env, headers, allow_hosts, read, write, .. } = given;
        let Source { unconfined, oauth_client_id, packages, auth, containers, server, .. } = given;
        let Source { oauth_client_secret, oauth_scopes, oauth_callback_port, live_prompts, .. } = given;
        let rest = Self { oauth_client_secret, oauth_scopes, oauth_callback_port, live_prompts, ..Self::default() };
        let rest = Self { server, unconfined, oauth_client_id, packages, auth, containers, ..rest };
        Self::checked(Self { source, command, base_url, secrets, env, headers, allow_hosts, read, write, ..rest })
    }

    fn checked(recipe: Self) -> Result<Self> {
        let mut names = recipe.secrets.iter().map(|secret| secret.split('=').next().unwrap_or_default());
        if !recipe.env.keys().all(|name| is_variable_name(name)) || !names.all(is_variable_name) {
            return Err(wrong(
                "A variable or a secret has a name that is not a variable's.",
                "Use one such as API_TOKEN.",
            ));
        }
        let is_address =
            |text: &String| url::Url::parse(text).is_ok_and(|url| url.scheme().starts_with("http") && url.has_host());
        if !recipe.base_url.iter().all(is_address) {
            return Err(wrong("The base URL is not an address.", "Start it with http:// or https://."));
        }
        let declared = Self { secrets: Vec::new(), ..recipe.clone() }.permissions();
        Permissions::parse(&declared).map_err(|cause| wrong(cause, "Give hosts as `host`, `host:port` or `*`."))?;
        Ok(recipe)
    }

    pub(crate) fn of_installed(installed: &Installed, library: &Library) -> Result<Self> {
        if let Some(origin) = installed.origin(library) {
            let sync = r#"{"item_id": "core/registry", "parameters": {"action": "sync", "update": true}}"#;
            let hint = format!("Update it from there: {}", library.spell_command(&["call", "execute", sync]));
            return Err(crate::wrong(format!("`{}` was pulled: it is {origin:?}.", installed.name()), hint));
        }
        let manifest = installed.manifest(library)?;
        let made_from = manifest.more.get(KEY).filter(|recipe| recipe.is_object()).ok_or_else(|| {
            let message =
                format!("`{}` was written in the Lab, so it has no source to be read again.", installed.name());
            Error::new(Code::NotFound, message, "Change it with the Smith's tools.")
        })?;
        let unfit = |error| wrong(format!("The options are wrong: {error}"), "Check their types.");
        Self::checked(Self::deserialize(made_from).map_err(unfit)?)
    }

    pub(crate) fn has_source(&self) -> bool {
        self.source.is_some() || !self.command.is_empty()
    }

    pub(crate) fn has_entry(&self) -> bool {
        self.entry.is_some()
    }

    /// Whether both were made from the same entry, whatever options were added to it.
    pub(crate) fn has_entry_of(&self, other: &Self) -> bool {
        self.has_entry() && self.entry == other.entry && self.is_from(other)
    }

    /// These options, for one skill alone.
    pub(crate) fn for_part(self, part: &str) -> Result<Self> {
        if !self.clone().conceal().is_empty() {
            return Err(wrong(
                "A skill's options cannot hold a secret's value.",
                "Store it with `secret set`, and name it with --secret.",
            ));
        }
        Ok(Self {
            parts: (self != Self::default()).then(|| (part.into(), self)).into_iter().collect(),
            ..Self::default()
        })
    }

    /// All that holds for one skill.
    pub(super) fn of_part(&self, part: &str) -> Self {
        self.clone().with(self.parts.get(part).cloned().unwrap_or_default())
    }

    /// Its `packages`. One that names no registry is of PyPI, or else of npm.
    pub(super) fn packages(&self, is_python: bool) -> lilux::Packages {
        let mut packages = lilux::Packages::default();
        for spec in &self.packages {
            match spec.split_once(':') {
                Some(("npm", spec)) => packages.npm.push(spec.into()),
                Some(("pypi", spec)) => packages.pypi.push(spec.into()),
                _ if is_python && !spec.starts_with('@') => packages.pypi.push(spec.clone()),
                _ => packages.npm.push(spec.clone()),
            }
        }
        packages
    }

    pub(crate) fn is_from(&self, other: &Self) -> bool {
        (&self.source, &self.command, &self.server) == (&other.source, &other.command, &other.server)
    }

    pub(crate) fn digest(&self) -> String {
        lilux::Digest::of([json!(self).to_string()]).to_string()
    }

    pub(crate) fn origin(&self) -> String {
        self.source
            .clone()
            .unwrap_or_else(|| shlex::try_join(self.command.iter().map(String::as_str)).unwrap_or_default())
    }

    /// With the options of `more` added.
    pub(crate) fn with(mut self, more: Self) -> Self {
        let lists = [&mut self.secrets, &mut self.allow_hosts, &mut self.read, &mut self.write, &mut self.packages];
        for (own, more) in lists.into_iter().zip([more.secrets, more.allow_hosts, more.read, more.write, more.packages])
        {
            own.retain(|entry| !more.contains(entry));
            own.extend(more);
        }
        self.env.extend(more.env);
        self.headers.extend(more.headers);
        self.unconfined |= more.unconfined;
        self.containers |= more.containers;
        self.live_prompts |= more.live_prompts;
        if !more.oauth_scopes.is_empty() {
            self.oauth_scopes = more.oauth_scopes;
        }
        for (name, part) in more.parts {
            let earlier = self.parts.remove(&name).unwrap_or_default();
            self.parts.insert(name, earlier.with(part));
        }
        if !more.auth.is_empty() {
            self.auth = more.auth;
        }
        Self {
            base_url: more.base_url.or(self.base_url),
            oauth_client_id: more.oauth_client_id.or(self.oauth_client_id),
            oauth_client_secret: more.oauth_client_secret.or(self.oauth_client_secret),
            oauth_callback_port: more.oauth_callback_port.or(self.oauth_callback_port),
            ..self
        }
    }

    /// Takes the secrets out, and leaves their names.
    pub(super) fn conceal(&mut self) -> Secrets {
        let mut found = Secrets::new();
        for entry in &mut self.secrets {
            if let Some((name, value)) = entry.clone().split_once('=') {
                found.insert(name.into(), value.into());
                *entry = name.into();
            }
        }
        let mut seen = std::collections::HashSet::new();
        self.secrets.retain(|name| seen.insert(name.clone()));
        self.env.iter_mut().for_each(|(name, value)| secrets::of_variable(name, value, &mut found));
        self.headers.iter_mut().for_each(|(name, value)| secrets::of_header(name, value, &mut found));
        self.oauth_client_secret.iter_mut().for_each(|secret| secrets::of_client(secret, &mut found));
        secrets::of_command(&mut self.command, &mut self.env, &mut found);
        self.source.iter_mut().chain(&mut self.base_url).for_each(|address| secrets::of_url(address, &mut found));
        found
    }

    /// What its options grant a program.
    pub(super) fn permissions(&self) -> Value {
        let network =
            if self.allow_hosts.iter().any(|host| host == "*") { json!(true) } else { json!(self.allow_hosts) };
        let declared = json!({"read": self.read, "write": self.write, "network": network, "secrets": self.secrets, "unconfined": self.unconfined});
        super::tool::without_blanks(declared)
    }
}
