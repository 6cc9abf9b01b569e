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
        let path = self.places().user.join("config.yaml");
        let sections = self.memo(|| {
            Sections(self.parsed(&path, parse).unwrap_or_else(|error| match error.kind() {
                ErrorKind::NotFound => Ok(Object::new()).into(),
                _ => Err(error.to_string()).into(),
            }))
        });
        let wrong = |cause: &str| {
            let hint = r#"A person must mend the file; help {"topic":"settings"} lists what it may hold."#;
            Error::new(Code::Failed, format!("{}: {cause}", path.display()), hint)
        };
        let sections = Result::as_ref(&sections.0).map_err(|cause| wrong(cause))?;
        let misspelt = |key: &&String| *key != section && strsim::osa_distance(&key.to_lowercase(), section) <= 2;
        if let Some(key) = sections.keys().find(misspelt) {
            return Err(wrong(&format!("unknown section `{key}`; did you mean `{section}`?")));
        }
        match sections.get(section) {
            None | Some(Value::Null) => Ok(T::default()),
            Some(value) => T::deserialize(value).map_err(|error| wrong(&format!("in `{section}`: {error}"))),
        }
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
