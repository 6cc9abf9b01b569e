//! What all lockfiles share: JSON that may have been through an editor, with a `lockfile_version`.

use std::{path::Path, sync::Arc};

use lilux::{Code, Error, Library, Result};
use serde::{Deserialize, de::DeserializeOwned};

pub(crate) const VERSION: u64 = 1;

/// `None` if there is none. A broken one is `Code::InvalidItem`. One of a newer format is
/// `Code::Failed`, and must be left alone.
pub(crate) fn read<T: DeserializeOwned>(
    path: &Path,
    max_bytes: u64,
    remedy: impl Fn() -> String,
    library: &Library,
) -> Result<Option<T>> {
    path.exists().then(|| parse(path, &library.disk().read(path, max_bytes)?, remedy)).transpose()
}

/// The same for a large one, which is parsed again only once it has changed.
pub(crate) fn read_shared<T: DeserializeOwned + Send + Sync + 'static>(
    path: &Path,
    max_bytes: u64,
    remedy: impl Fn() -> String,
    library: &Library,
) -> Result<Option<Arc<T>>> {
    path.exists().then(|| library.disk().read_parsed(path, max_bytes, |bytes| parse(path, bytes, remedy))).transpose()
}

fn parse<T: DeserializeOwned>(path: &Path, bytes: &[u8], remedy: impl Fn() -> String) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        lockfile_version: Option<u64>,
    }
    let broken = |error| Error::new(Code::InvalidItem, format!("{} cannot be read: {error}", path.display()), remedy());
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if serde_json::from_slice::<Versioned>(bytes).map_err(broken)?.lockfile_version > Some(VERSION) {
        let message = format!("{} is of a newer format.", path.display());
        return Err(Error::new(Code::Failed, message, "Upgrade this program."));
    }
    serde_json::from_slice(bytes).map_err(broken)
}
