//! The environment resolver: what the placeholders of one chain stand for.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
};

use serde_json::Value;

use crate::{
    Chain, Library, Object, Result,
    implied::env_entries,
    json::{self, plain},
    template::{BUILT_IN, Piece, pieces},
};

/// What a placeholder came to.
pub(super) enum Filled<'a> {
    /// The author's own text, or a value of the server's.
    Trusted(&'a str),
    /// A secret, or a variable that was made from a parameter.
    Derived(&'a str),
    /// The caller's value.
    Given(&'a Value),
    /// A declared parameter that the caller left out.
    Absent,
}

pub(super) struct Scope<'a> {
    chain: &'a Chain,
    parameters: &'a Object,
    /// The parameters as one value.
    all: OnceLock<Value>,
    built_in: BTreeMap<&'static str, String>,
    /// The variables that were made from parameters or secrets.
    derived: BTreeSet<&'a str>,
    /// The process's own variables, and those that the chain defines.
    pub(super) variables: BTreeMap<String, String>,
    pub(super) secrets: BTreeMap<String, String>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(chain: &'a Chain, parameters: &'a Object) -> Self {
        let (all, built_in, derived, variables, secrets) = Default::default();
        Self { chain, parameters, all, built_in, derived, variables, secrets }
    }

    pub(super) fn set(&mut self, built_in: &'static str, path: &std::path::Path) {
        self.built_in.insert(built_in, path.to_string_lossy().into());
    }

    /// Looks up secrets, of which those marked `true` must exist, then resolves the chain's `env`.
    pub(super) fn resolve(&mut self, secrets: BTreeMap<String, bool>, library: &Library) -> Result<()> {
        for (name, required) in secrets {
            match library.vault_of(&self.chain.head().item).get(&name) {
                Some(value) => {
                    if self.is_called_secret(&name) {
                        library.secrets().note(&name, &value);
                    }
                    self.secrets.insert(name, value);
                }
                None if required => return Err(library.missing_secret(&name)),
                None => {}
            }
        }
        for (name, value) in env_entries(self.chain) {
            let template = plain(value);
            if self.fill(&template).any(|filled| !matches!(filled, Filled::Trusted(_))) {
                self.derived.insert(name);
            }
            let value = self.text(&template);
            self.variables.insert(name.clone(), value);
        }
        Ok(())
    }

    /// Whether the item declares the variable as a secret, or signs in with it.
    fn is_called_secret(&self, name: &str) -> bool {
        let config = self.chain.config();
        let headers = config.get("headers").and_then(Value::as_object).into_iter().flatten();

        let signing_in = headers
            .filter(|(header, _)| crate::is_secret_name(header))
            .map(|(_, value)| value)
            .chain(config.get("auth"));

        self.chain.links().iter().any(|link| link.definition.permissions.secrets.contains(name))
            || signing_in
                .flat_map(json::strings)
                .flat_map(pieces)
                .any(|(piece, _)| matches!(piece, Piece::Variable(used, _) if used == name))
    }

    /// Unknown placeholders stay as they are written.
    pub(super) fn fill<'t>(&'t self, template: &'t str) -> impl Iterator<Item = Filled<'t>> {
        pieces(template).map(|(piece, source)| {
            let parameter = |name| match (self.built_in.get(name), self.parameters.get(name)) {
                (Some(value), _) => Some(Filled::Trusted(value)),
                _ if name == "params_json" => {
                    Some(Filled::Given(self.all.get_or_init(|| self.parameters.clone().into())))
                }
                _ if BUILT_IN.contains(&name) => None,
                (_, Some(value)) => Some(Filled::Given(value)),
                _ => self.chain.fills(name).then_some(Filled::Absent),
            };
            let filled = match piece {
                Piece::Text(_) => None,
                Piece::Parameter(name) => parameter(name),
                Piece::Variable(name, default) => {
                    let filled = if self.derived.contains(name) { Filled::Derived } else { Filled::Trusted };
                    let variable = self.variables.get(name).map(|value| filled(value));
                    let is_parameter = self.chain.fills(name) || BUILT_IN.contains(&name);
                    let secret = self.secrets.get(name).map(|value| Filled::Derived(value));
                    match variable.or_else(|| is_parameter.then(|| parameter(name)).flatten()).or(secret) {
                        None | Some(Filled::Absent) if default.is_some() => default.map(Filled::Trusted),
                        filled => filled,
                    }
                }
            };
            filled.unwrap_or(Filled::Trusted(source))
        })
    }

    /// The template as text, with `escape` applied to each value that its author did not write.
    pub(super) fn escaped(&self, template: &str, escape: impl Fn(&str) -> String) -> String {
        let text = |filled| match filled {
            Filled::Trusted(text) => text.to_owned(),
            Filled::Derived(text) => escape(text),
            Filled::Given(Value::Null) | Filled::Absent => String::new(),
            Filled::Given(value) => escape(&plain(value)),
        };
        self.fill(template).map(text).collect()
    }

    pub(super) fn text(&self, template: &str) -> String {
        self.escaped(template, str::to_owned)
    }

    /// Fills every string in `template`. A placeholder that stands alone keeps its JSON type, and
    /// takes its place with it if it is absent.
    pub(super) fn value(&self, template: &Value) -> Option<Value> {
        Some(match template {
            Value::String(text) => match self.fill(text).take(2).collect::<Vec<_>>()[..] {
                [Filled::Given(value)] => value.clone(),
                [Filled::Absent] => return None,
                _ => self.text(text).into(),
            },
            Value::Array(values) => values.iter().filter_map(|value| self.value(value)).collect(),
            Value::Object(fields) => fields.iter().filter_map(|(key, value)| Some((key, self.value(value)?))).collect(),
            other => other.clone(),
        })
    }
}
