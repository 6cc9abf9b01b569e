//! From a source to the files of an extension.

mod detect;
mod draft;
mod ids;
mod inputs;
mod launcher;
mod mcp;
mod mcpb;
mod offer;
mod openapi;
mod outcome;
mod recipe;
mod registry;
mod script;
pub(crate) mod secrets;
mod server;
mod settings;
mod skills;
mod tool;
mod utcp;

use std::path::{Path, PathBuf};

use lilux::{Call, Canonical, Draft, Permissions, Result, Space};
use serde_json::{Value, json};

pub(crate) use self::{
    detect::UnknownKind,
    draft::{Import, Interface, Skipped},
    outcome::Outcome,
    recipe::{KEY as RECIPE_KEY, Recipe},
    registry::find,
};
pub use self::{
    inputs::Wanted,
    recipe::Source,
    registry::{Matches, Published},
    settings::Listed,
};
use crate::document;
use crate::lab::Secrets;

/// The largest file that is taken in.
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// Whose authority a source is read and run with.
#[derive(Clone, Copy)]
pub(crate) struct Importer<'a> {
    pub(crate) call: &'a Call,
    /// Where the result is meant to go. Its secrets are those of that space.
    pub(crate) space: Space,
    /// The tool that asks, if a person must be asked.
    pub(crate) tool: &'static str,
    /// Set while the source is one that a person named. This call consents for them.
    pub(crate) typed: Option<&'a Call>,
    /// Whether a server may be started, to list its tools.
    pub(crate) may_run: bool,
    pub(crate) ask: &'a dyn Fn(Wanted<'_>) -> Option<String>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(space: Space, tool: &'static str, call: &'a Call) -> Self {
        Self { call, space, tool, typed: None, may_run: true, ask: &|_| None }
    }

    /// For what a source names in turn, which the person has not seen.
    fn unvouched(&self) -> Self {
        Self { typed: None, ..*self }
    }

    /// Where a relative path starts.
    pub(crate) fn base(&self) -> PathBuf {
        let library = self.call.library();
        let working = self.call.client().is_terminal().then(|| std::env::current_dir().ok()).flatten();
        working.unwrap_or_else(|| library.project().unwrap_or(&library.places().home).into())
    }

    pub(crate) fn locate(&self, path: &str, base: &Path) -> PathBuf {
        let home = &self.call.library().places().home;
        let path = Path::new(path).strip_prefix("~").map_or_else(|_| base.join(path), |rest| home.join(rest));
        path.components().collect()
    }

    /// A model may have the Smith read what any tool could. For more, a person must agree.
    pub(crate) fn admit(&self, path: &Path) -> Result<()> {
        if self.typed.is_some() {
            return Ok(());
        } else if self.call.library().disk().readable(path).is_ok() {
            return self.call.enter_project(self.tool);
        }
        // A wildcard in the path would widen the permission to the whole folder.
        let literal = path.to_str().filter(|path| !path.contains(['*', '?']));
        let permissions = literal.and_then(|path| Permissions::parse(&json!({"read": path})).ok());
        let permissions =
            permissions.ok_or_else(|| crate::wrong("That path cannot be asked for.", "Rename the file."))?;
        self.call.request_access(self.tool, &permissions)
    }

    /// `path` must be admitted, or lie in a folder that is.
    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let real = path.canonical().map_err(|error| lilux::Error::io("read", path, &error))?;
        self.call.library().disk().read(&real, MAX_SOURCE_BYTES)
    }

    /// Whether a file that a source only names, or links to, is one that holds secrets.
    pub(crate) fn is_secret_file(&self, path: &Path) -> bool {
        let (library, real) = (self.call.library(), path.canonical().unwrap_or_default());
        let is_in_project = library.project().is_some_and(|project| real.starts_with(project));
        library.disk().is_secret_file(path) || (is_in_project && library.disk().readable(&real).is_err())
    }

    /// Asks for each secret that `tool` names and that is nowhere to be found. Returns those that stay unset.
    fn complete_secrets(&self, tool: &Value, import: &mut Import) -> Vec<String> {
        let (vault, mut missing) = (self.call.library().vault(self.space, &import.name), Vec::new());
        let mut names = Vec::from_iter(secrets::required(tool).into_iter().filter(|name| !vault.has(name)));
        // People expect to be asked for a name before its password, and neither shows as it is typed.
        names.sort_by_key(|name| name.replace("_USERNAME", "_0"));
        for name in names {
            let about = import.about.get(&name).map_or("", String::as_str);
            match import
                .secrets
                .get(&name)
                .cloned()
                .or_else(|| (self.ask)(Wanted { name: &name, about, is_secret: true }))
            {
                Some(value) => _ = import.secrets.insert(name, value),
                None => missing.push(name),
            }
        }
        missing
    }

    fn draft_of(&self, folder: &str, tools: &[(&str, Value)], secrets: &Secrets) -> Draft {
        let files = tools.iter().map(|(id, tool)| (format!("tools/{folder}/{id}.yaml"), document::to_yaml(tool)));
        let mut draft = Draft::new(self.space, folder, files.collect());
        draft.secrets = secrets.clone();
        draft
    }

    /// Runs a tool that exists for this one call, on the one execution path.
    fn run_with(&self, folder: &str, id: &str, tool: &Value, secrets: &Secrets, parameters: Value) -> Result<Value> {
        let call = self.typed.unwrap_or(self.call).preview(self.draft_of(folder, &[(id, tool.clone())], secrets))?;
        call.execute("tool", &format!("{folder}/{id}"), parameters)
    }

    fn run_once(&self, folder: &str, id: &str, tool: &Value, secrets: &Secrets) -> Result<Value> {
        self.run_with(folder, id, tool, secrets, json!({}))
    }

    /// Fetches a zip file, with no credentials.
    fn download(&self, address: &str) -> Result<lilux::Archive> {
        let config = json!({"url": address.replace('{', "%7B"), "timeout": 300});
        let fetch = json!({"description": "Download a bundle for the Smith to read", "permissions": {"network": true}, "config": config});
        let reply =
            self.run_once("source", "download", &fetch, &Secrets::new()).map_err(|error| match error.code() {
                lilux::Code::TooLarge => error.hinting(format!("Download {address} yourself, and add the file.")),
                _ => error,
            })?;
        let bytes =
            base64::Engine::decode(&base64::prelude::BASE64_STANDARD, reply["base64"].as_str().unwrap_or_default());
        Ok(lilux::Archive::new(bytes.unwrap_or_default()))
    }
}
