//! From a source to the files of an extension.

mod detect;
mod draft;
mod launcher;
mod mcp;
mod openapi;
mod recipe;
mod script;
pub(crate) mod secrets;
mod settings;
mod skills;
mod tool;
mod utcp;

use std::path::{Path, PathBuf};

use lilux::{Call, Draft, Permissions, Result, Space};
use serde_json::{Value, json};

pub use self::recipe::Source;
pub(crate) use self::{
    draft::{Import, Interface, Skipped},
    recipe::{KEY as RECIPE_KEY, Recipe},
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
    pub(crate) ask_secret: &'a dyn Fn(&str) -> Option<String>,
}

/// A settings file gives several extensions, and may have servers that give none.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) imports: Vec<Import>,
    pub(crate) skipped: Vec<Skipped>,
}

impl<'a> Importer<'a> {
    pub(crate) fn new(space: Space, tool: &'static str, call: &'a Call) -> Self {
        Self { call, space, tool, typed: None, may_run: true, ask_secret: &|_| None }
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
        let real = path.canonicalize().map_err(|error| lilux::Error::io("read", path, &error))?;
        self.call.library().disk().read(&real, MAX_SOURCE_BYTES)
    }

    /// Whether a file that a source only names, or links to, is one that holds secrets.
    pub(crate) fn is_secret_file(&self, path: &Path) -> bool {
        let (library, real) = (self.call.library(), path.canonicalize().unwrap_or_default());
        let is_in_project = library.project().is_some_and(|project| real.starts_with(project));
        library.disk().is_secret_file(path) || (is_in_project && library.disk().readable(&real).is_err())
    }

    /// Asks for each secret that `config` names and that is nowhere to be found.
    fn complete_secrets(&self, folder: &str, config: &Value, secrets: &mut Secrets) {
        let vault = self.call.library().vault(self.space, folder);
        for name in secrets::required(config) {
            if !secrets.contains_key(&name) && !vault.has(&name) {
                secrets.extend((self.ask_secret)(&name).map(|value| (name, value)));
            }
        }
    }

    /// Runs a tool that exists for this one call, on the one execution path.
    fn run_once(&self, folder: &str, id: &str, tool: &Value, secrets: &Secrets) -> Result<Value> {
        let files = [(format!("tools/{folder}/{id}.yaml"), document::to_yaml(tool))];
        let mut draft = Draft::new(self.space, folder, files.into());
        draft.secrets = secrets.clone();
        let call = self.typed.unwrap_or(self.call).preview(draft)?;
        call.execute("tool", &format!("{folder}/{id}"), json!({}))
    }
}
