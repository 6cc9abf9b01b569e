//! A Python project that has no virtual environment yet: its dependencies are installed, and its code runs in place.

use lilux::Packages;
use serde_json::Value;

use crate::{document, pattern};

pub(in crate::import) struct Project(Value);

impl Project {
    /// `None` unless the `pyproject.toml` lists its dependencies, and they all come from the usual index.
    pub(in crate::import) fn of(text: &str) -> Option<Self> {
        let file = document::parse(text, "toml").ok()?;
        let has_sources = ["sources", "index", "index-url", "extra-index-url", "find-links"]
            .iter()
            .any(|key| !file["tool"]["uv"][key].is_null());
        (file["project"]["dependencies"].is_array() && !has_sources).then(|| Self(file["project"].clone()))
    }

    pub(in crate::import) fn packages(&self, extras: &[String]) -> Packages {
        let lists = [&self.0["dependencies"]]
            .into_iter()
            .chain(extras.iter().map(|extra| &self.0["optional-dependencies"][extra]));
        let pypi = lists.filter_map(Value::as_array).flatten().filter_map(Value::as_str).map(String::from).collect();
        Packages { pypi, python: self.0["requires-python"].as_str().map(String::from), ..Packages::default() }
    }

    /// The arguments with which Python runs the project's program of this name, if it has one.
    pub(in crate::import) fn program(&self, name: &str) -> Option<[String; 2]> {
        let (_, [module, first, rest]) =
            pattern!(r"^([\w.]+) *: *(\w+)([\w.]*)$").captures(self.0["scripts"][name].as_str()?)?.extract();
        Some(["-c".into(), format!("import sys; from {module} import {first}; sys.exit({first}{rest}())")])
    }

    /// Where its modules are found, as `PYTHONPATH` takes it.
    pub(in crate::import) fn search_path(folder: &str) -> String {
        format!("{folder}/src{}{folder}", if cfg!(windows) { ';' } else { ':' })
    }
}
