//! What an extension can add.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{Call, Kind, Library, Object, Primitive, Result};

pub(crate) type Native = Arc<dyn Fn(&Object, &Call) -> Result<Value> + Send + Sync>;
type Source = Box<dyn Fn(&str, &Object, &Call) -> Result<Value> + Send + Sync>;
type SettingsCheck = fn(&Library) -> Result<()>;
pub(crate) type Help = Box<dyn Fn(Option<&str>, &Call) -> Result<String> + Send + Sync>;

/// Handed to an extension's `register` function. Nothing can be replaced: a name that is taken
/// makes [`Builder::build`](crate::Builder::build) fail.
pub struct Context {
    pub(crate) kinds: Vec<Box<dyn Kind>>,
    pub(crate) primitives: BTreeMap<&'static str, Arc<dyn Primitive>>,
    pub(crate) natives: BTreeMap<(&'static str, &'static str), Native>,
    pub(crate) sources: BTreeMap<&'static str, Source>,
    pub(crate) bundle: BTreeMap<String, &'static [u8]>,
    pub(crate) instructions: Vec<&'static str>,
    pub(crate) reserved: Vec<&'static str>,
    pub(crate) settings: BTreeMap<&'static str, SettingsCheck>,
    pub(crate) help: Option<Help>,
    pub(crate) clashes: Vec<String>,
}

impl Context {
    pub(crate) fn new() -> Self {
        Self {
            kinds: Vec::new(),
            primitives: BTreeMap::new(),
            natives: BTreeMap::new(),
            sources: BTreeMap::new(),
            bundle: BTreeMap::new(),
            instructions: Vec::new(),
            reserved: Vec::new(),
            settings: BTreeMap::new(),
            help: None,
            clashes: Vec::new(),
        }
    }

    fn claim(&mut self, taken: bool, name: &str) {
        self.clashes.extend(taken.then(|| name.to_owned()));
    }

    /// Adds a kind of item.
    pub fn kind(&mut self, kind: impl Kind + 'static) {
        let taken = self.kinds.iter().any(|other| other.name() == kind.name() || other.folder() == kind.folder());
        self.claim(taken, kind.name());
        self.kinds.push(Box::new(kind));
    }

    /// Adds something that an executor chain can end in.
    pub fn primitive(&mut self, id: &'static str, primitive: impl Primitive + 'static) {
        let taken = self.primitives.insert(id, Arc::new(primitive)).is_some();
        self.claim(taken, id);
    }

    /// Makes `run` the body of a bundled item, whose file gives the description and the schema.
    /// It gets checked parameters and returns the result's `data`.
    pub fn native(
        &mut self,
        kind: &'static str,
        id: &'static str,
        run: impl Fn(&Object, &Call) -> Result<Value> + Send + Sync + 'static,
    ) {
        let taken = self.natives.insert((kind, id), Arc::new(run)).is_some();
        self.claim(taken, id);
    }

    /// Answers `search` and `load` where their `source` is `name`, given the tool and its arguments.
    /// The caller's authority is checked only by the calls that `answer` makes.
    pub fn source(
        &mut self,
        name: &'static str,
        answer: impl Fn(&str, &Object, &Call) -> Result<Value> + Send + Sync + 'static,
    ) {
        let taken = self.sources.insert(name, Box::new(answer)).is_some();
        self.claim(taken, name);
    }

    /// Adds a file to the bundled space, at a path such as `tools/text/count.py`.
    pub fn bundle(&mut self, path: &str, content: &'static [u8]) {
        let taken = self.bundle.insert(path.into(), content).is_some();
        self.claim(taken, path);
    }

    /// Adds a paragraph to the instructions that a client gets when it connects.
    pub fn instructions(&mut self, text: &'static str) {
        self.instructions.push(text);
    }

    /// Marks a variable as the server's own, which no item can ask for as a secret. If its name
    /// ends in `_FILE`, the file that it names is hidden from tools too.
    pub fn reserve(&mut self, variable: &'static str) {
        self.reserved.push(variable);
    }

    /// Claims a section of `config.yaml`. `check` reads it, so that [`Library::check_settings`] can name its faults.
    pub fn settings(&mut self, section: &'static str, check: fn(&Library) -> Result<()>) {
        let taken = self.settings.insert(section, check).is_some();
        self.claim(taken, section);
    }

    /// Answers `help`, given the topic if there is one.
    pub fn help(&mut self, answer: impl Fn(Option<&str>, &Call) -> Result<String> + Send + Sync + 'static) {
        let taken = self.help.replace(Box::new(answer)).is_some();
        self.claim(taken, "help");
    }
}

/// The source of what an extension is written against, so that it can be read from the program itself.
pub(crate) fn bundle_api(context: &mut Context) {
    macro_rules! bundle {
        ($($path:literal),*) => { $(context.bundle(concat!("api/lilux/", $path), include_bytes!($path));)* };
    }
    bundle!("lib.rs", "extension.rs", "kernel.rs", "kind.rs", "item.rs", "call.rs", "error.rs", "permissions.rs");
    bundle!(
        "policy.rs",
        "execution/mod.rs",
        "execution/part.rs",
        "primitives/mod.rs",
        "library/mod.rs",
        "library/draft.rs"
    );
}
