//! What all lockfiles share: JSON that may have been through an editor, with a `lockfile_version`.

use std::path::Path;

use lilux::{Code, Error, Library, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) const VERSION: u64 = 1;

/// `None` if there is none. A broken one is `Code::InvalidItem`. One of a newer format is
/// `Code::Failed`, and must be left alone.
pub(crate) fn read<T: DeserializeOwned>(
    path: &Path,
    max_bytes: u64,
    remedy: impl Fn() -> String,
    library: &Library,
) -> Result<Option<T>> {
    if !path.exists() {
        return Ok(None);
    }
    let broken = |error| Error::new(Code::InvalidItem, format!("{} cannot be read: {error}", path.display()), remedy());
    let bytes = library.disk().read(path, max_bytes)?;
    let value: Value =
        serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).map_err(broken)?;
    if value["lockfile_version"].as_u64().is_some_and(|version| version > VERSION) {
        let message = format!("{} is of a newer format.", path.display());
        return Err(Error::new(Code::Failed, message, "Upgrade this program."));
    }
    serde_json::from_value(value).map(Some).map_err(broken)
}
