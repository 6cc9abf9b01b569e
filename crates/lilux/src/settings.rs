//! The user's `config.yaml`, and a project's, of which only the rules for tools are read.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Code, Disk, Error, Object, Result};

const FORMAT_VERSION: u64 = 1;
const MAX_PROJECT_BYTES: u64 = 256 << 10;

/// The `limits` section.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub(crate) result_characters: usize,
    pub(crate) output_mb: usize,
    pub(crate) memory_mb: u64,
    pub(crate) file_mb: u64,
    pub(crate) processes: usize,
    pub(crate) idle_seconds: u64,
    pub(crate) held_mb: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            result_characters: 24_000,
            output_mb: 16,
            memory_mb: 2048,
            file_mb: 1024,
            processes: 256,
            idle_seconds: 600,
            held_mb: 512,
        }
    }
}

impl Limits {
    /// The most characters in one result.
    pub(crate) fn result_size(self) -> usize {
        self.result_characters.max(2000)
    }

    pub(crate) fn output_bytes(self) -> usize {
        self.output_mb.saturating_mul(1 << 20)
    }
}

/// The `sandbox` section, which adds to the bundled lists.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SandboxSettings {
    pub(crate) caches: Vec<String>,
    pub(crate) toolchains: Vec<PathBuf>,
}

/// The file as it is at one call.
pub struct Settings {
    path: PathBuf,
    sections: Arc<Result<Object, String>>,
    /// The sections that something reads.
    known: Vec<&'static str>,
}

impl Settings {
    pub(crate) fn read(known: Vec<&'static str>, disk: &Disk) -> Self {
        let path = disk.machine.places.user.join("config.yaml");
        let sections = disk.parsed(&path, parse).unwrap_or_else(|error| match error.kind() {
            ErrorKind::NotFound => Ok(Object::new()).into(),
            _ => Err(error.to_string()).into(),
        });
        Self { path, sections, known }
    }

    pub(crate) fn of_project(project: &Path, disk: &Disk) -> Self {
        let path = project.join(".ai/config.yaml");
        let sections = match path.symlink_metadata() {
            Ok(_) if !path.starts_with(&disk.machine.places.user) => {
                disk.read(&path, MAX_PROJECT_BYTES).map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes))
            }
            _ => Ok(Object::new()),
        };
        Self { path, sections: sections.into(), known: vec!["tools"] }
    }

    /// One section. A file that cannot be read is an error, so that a slip never turns a safeguard off.
    pub fn section<T: DeserializeOwned + Default>(&self, section: &str) -> Result<T> {
        let sections = Result::as_ref(&self.sections).map_err(|cause| self.wrong_setting(cause))?;
        let misspelt = |key: &&String| {
            *key != section && !self.is_known(key) && strsim::osa_distance(&key.to_lowercase(), section) <= 2
        };
        if let Some(key) = sections.keys().find(misspelt) {
            return Err(self.wrong_setting(&format!("unknown section `{key}`; did you mean `{section}`?")));
        }
        let takes = |key: &str, value: &Value| serde_json::from_str::<T>(&json!({key: value}).to_string()).is_ok();
        let is_astray =
            |(key, value): &(&String, &Value)| !self.is_known(key) && takes(key, value) && !takes("\0", value);
        if let Some((key, _)) = sections.iter().find(is_astray) {
            return Err(self.wrong_setting(&format!("unknown section `{key}`; indent it below `{section}:`")));
        }
        match sections.get(section) {
            None | Some(Value::Null) => Ok(T::default()),
            // The section is parsed from text, so that an error quotes a wrong number as it was written.
            Some(value) => serde_json::from_str(&value.to_string()).map_err(|error| {
                let cause = error.to_string();
                self.wrong_setting(&format!("in `{section}`: {}", cause.split(" at line ").next().unwrap_or(&cause)))
            }),
        }
    }

    fn is_known(&self, key: &str) -> bool {
        key == "version" || self.known.contains(&key)
    }

    /// `faults`, which the readers of the known sections found, and then what nothing reads.
    pub(crate) fn faults(&self, mut faults: Vec<Error>) -> Vec<Error> {
        let (names, keys) = (self.known.join(", "), self.sections.iter().flat_map(Object::keys));
        for key in keys.filter(|key| !self.is_known(key)) {
            let unknown = format!("unknown section `{key}`");
            if faults.iter().all(|fault| !fault.to_string().contains(&unknown)) {
                faults.push(self.wrong_setting(&format!("{unknown}; the sections are {names}")));
            }
        }
        let misnamed =
            ["config.yml", "config.json", "config.toml", "Config.yaml"].map(|name| self.path.with_file_name(name));
        faults.extend(misnamed.iter().filter(|file| file.exists() && !self.path.exists()).map(|file| {
            Error::new(Code::Failed, format!("{} is not read.", file.display()), "Rename it to config.yaml.")
        }));
        faults.dedup_by_key(|fault| fault.to_string());
        faults
    }

    pub(crate) fn wrong_setting(&self, cause: &str) -> Error {
        let hint = r#"A person must mend the file; help {"topic":"settings"} lists what it may hold."#;
        Error::new(Code::Failed, format!("{}: {cause}", self.path.display()), hint)
    }
}

fn parse(bytes: &[u8]) -> Result<Object, String> {
    let text = std::str::from_utf8(bytes).map_err(|error| error.to_string())?;
    let explain = |cause: String| {
        if cause.contains("anchor") { cause + "; put quotes around a value that starts with `*`" } else { cause }
    };
    let sections: Option<Object> =
        serde_saphyr::from_str(text).map_err(|error| explain(error.without_snippet().to_string()))?;
    let sections = sections.unwrap_or_default();
    match sections.get("version").and_then(Value::as_u64) {
        Some(version) if version > FORMAT_VERSION => Err(format!("version {version} needs a newer program")),
        _ => Ok(sections),
    }
}
