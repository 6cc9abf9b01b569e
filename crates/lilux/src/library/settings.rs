//! The user's `config.yaml`. A project has no settings.

use std::{io::ErrorKind, sync::Arc};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Code, Error, Library, Object, Result};

const FORMAT_VERSION: u64 = 1;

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
        }
    }
}

impl Limits {
    /// The room for a page of text, once a result's other fields are allowed for.
    pub(crate) fn result_size(self) -> usize {
        self.result_characters.max(2000)
    }

    pub(crate) fn output_bytes(self) -> usize {
        self.output_mb.saturating_mul(1 << 20)
    }
}

struct Sections(Arc<Result<Object, String>>);

impl Library {
    /// One section of the user's `config.yaml`, as it is at this call. A file that cannot be
    /// read is an error, so that a slip never turns a safeguard off.
    pub fn settings<T: DeserializeOwned + Default>(&self, section: &str) -> Result<T> {
        let sections = self.sections();
        let sections = Result::as_ref(&sections.0).map_err(|cause| self.wrong_setting(cause))?;
        let misspelt = |key: &&String| *key != section && strsim::osa_distance(&key.to_lowercase(), section) <= 2;
        if let Some(key) = sections.keys().find(misspelt) {
            return Err(self.wrong_setting(&format!("unknown section `{key}`; did you mean `{section}`?")));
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

    /// Every fault of the settings: what a section's reader refuses, and what nothing reads.
    pub fn check_settings(&self) -> Vec<Error> {
        let (known, sections) = (&self.shared().contents.settings, self.sections());
        let mut faults: Vec<_> = known.values().filter_map(|check| check(self).err()).collect();
        let names = Vec::from_iter(known.keys().copied()).join(", ");
        for key in sections
            .0
            .iter()
            .flat_map(Object::keys)
            .filter(|key| *key != "version" && !known.contains_key(key.as_str()))
        {
            let unknown = format!("unknown section `{key}`");
            if faults.iter().all(|fault| !fault.to_string().contains(&unknown)) {
                faults.push(self.wrong_setting(&format!("{unknown}; the sections are {names}")));
            }
        }
        let misnamed =
            ["config.yml", "config.json", "config.toml", "Config.yaml"].map(|name| self.places().user.join(name));
        faults.extend(misnamed.iter().filter(|file| file.exists() && !self.settings_path().exists()).map(|file| {
            Error::new(Code::Failed, format!("{} is not read.", file.display()), "Rename it to config.yaml.")
        }));
        faults.dedup_by_key(|fault| fault.to_string());
        faults
    }

    fn settings_path(&self) -> std::path::PathBuf {
        self.places().user.join("config.yaml")
    }

    fn sections(&self) -> Arc<Sections> {
        self.memo(|| {
            Sections(self.parsed(&self.settings_path(), parse).unwrap_or_else(|error| match error.kind() {
                ErrorKind::NotFound => Ok(Object::new()).into(),
                _ => Err(error.to_string()).into(),
            }))
        })
    }

    fn wrong_setting(&self, cause: &str) -> Error {
        let hint = r#"A person must mend the file; help {"topic":"settings"} lists what it may hold."#;
        Error::new(Code::Failed, format!("{}: {cause}", self.settings_path().display()), hint)
    }

    pub(crate) fn limits(&self) -> Result<Limits> {
        self.settings("limits")
    }
}

fn parse(bytes: &[u8]) -> Result<Object, String> {
    let text = std::str::from_utf8(bytes).map_err(|error| error.to_string())?;
    let sections: Option<Object> = serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())?;
    let sections = sections.unwrap_or_default();
    match sections.get("version").and_then(Value::as_u64) {
        Some(version) if version > FORMAT_VERSION => Err(format!("version {version} needs a newer program")),
        _ => Ok(sections),
    }
}
