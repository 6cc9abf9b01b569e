//! An item's bytes, read once.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{Code, Error, ItemId, Problem, Result, Space, memo::Memo};

/// The largest entry file.
pub(crate) const MAX_ENTRY_BYTES: u64 = 2 << 20;

/// Where an item is. Nothing of it has been read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// The name of its kind.
    pub kind: &'static str,
    /// Its id.
    pub id: ItemId,
    /// Its space.
    pub space: Space,
    /// Its entry file.
    pub path: PathBuf,
    pub(crate) is_folder: bool,
}

/// An item's standing. Only the first two execute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Signature {
    /// Signed by a trusted key, and unchanged since.
    Valid,
    /// Part of the program.
    Bundled,
    /// Never signed.
    Unsigned,
    /// Changed or moved since it was signed.
    Modified,
    /// Signed by an unknown key.
    Untrusted,
    /// Signed in an earlier format.
    Legacy,
}

/// A snapshot of an item. Whatever is verified, shown or run comes from these bytes, never from
/// a second look at the disk.
#[derive(Debug, Clone)]
pub struct Item {
    pub(crate) listed: Listed,
    stored: String,
    text: Option<String>,
    pub(crate) helpers: BTreeMap<String, Vec<u8>>,
    memos: Memo,
}

impl Item {
    pub(crate) fn new(listed: Listed, bytes: Vec<u8>, helpers: BTreeMap<String, Vec<u8>>) -> Result<Self> {
        if bytes.len() as u64 > MAX_ENTRY_BYTES {
            return Err(too_large(&listed.path, MAX_ENTRY_BYTES));
        }
        let not_text = |before: &[u8]| {
            let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count();
            let problem = Problem::new(line, "the file is not UTF-8 text", "Save the file as UTF-8.");
            Error::invalid(&listed.path, &[problem])
        };
        let stored = String::from_utf8(bytes)
            .map_err(|error| not_text(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?;
        if let Some(at) = stored.find('\0') {
            return Err(not_text(&stored.as_bytes()[..at]));
        }
        let text = Some(normalize(&stored)).filter(|text| *text != stored).map(Cow::into_owned);
        Ok(Self { listed, stored, text, helpers, memos: Memo::default() })
    }

    /// The name of its kind.
    pub fn kind(&self) -> &'static str {
        self.listed.kind
    }

    /// Its id.
    pub fn id(&self) -> &ItemId {
        &self.listed.id
    }

    /// Its space.
    pub fn space(&self) -> Space {
        self.listed.space
    }

    /// Its entry file. For a bundled item, the path within the bundle.
    pub fn path(&self) -> &Path {
        &self.listed.path
    }

    /// Whether it is a folder, with the entry file and any helper files in it.
    pub fn is_folder(&self) -> bool {
        self.listed.is_folder
    }

    /// The entry file's extension, in lower case.
    pub fn extension(&self) -> String {
        self.listed.path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// The entry file with LF line ends and no byte order mark.
    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or(&self.stored)
    }

    /// The entry file exactly as it is on disk.
    pub fn stored(&self) -> &str {
        &self.stored
    }

    /// A folder's other files by relative path, in order. Text is cleaned as in [`Self::text`].
    pub fn helpers(&self) -> impl Iterator<Item = (&str, Cow<'_, [u8]>)> {
        self.helpers.iter().map(|(name, bytes)| {
            let bytes = match std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).map(normalize) {
                Some(Cow::Owned(text)) => Cow::Owned(text.into_bytes()),
                Some(Cow::Borrowed(text)) => Cow::Borrowed(text.as_bytes()),
                None => Cow::Borrowed(bytes.as_slice()),
            };
            (name.as_str(), bytes)
        })
    }

    /// Computes a value of this type once for these bytes. It must depend on nothing else but its
    /// kind's [`Layout`](crate::Layout), since it can outlast the call.
    pub fn memo<T: std::any::Any + Send + Sync>(&self, compute: impl FnOnce() -> T) -> std::sync::Arc<T> {
        self.memos.get(compute)
    }

    pub(crate) fn entry_name(&self) -> PathBuf {
        PathBuf::from(self.listed.path.file_name().unwrap_or_default()).with_extension(self.extension())
    }

    /// The line on which `needle` first occurs, or 1: near enough to point a person at a key.
    pub fn line_of(&self, needle: &str) -> usize {
        self.text().lines().position(|line| line.contains(needle)).map_or(1, |index| index + 1)
    }
}

pub(crate) fn too_large(path: &Path, limit: u64) -> Error {
    let message = format!("{} is larger than {} KiB.", path.display(), limit >> 10);
    Error::new(Code::TooLarge, message, "Split it, or keep bulky data outside the library.")
}

/// A lone CR is a line end only in a file that has no LF; elsewhere it may be data.
pub(crate) fn normalize(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    match (text.contains('\r'), text.contains('\n')) {
        (false, _) => text.into(),
        (true, true) => text.replace("\r\n", "\n").into(),
        (true, false) => text.replace('\r', "\n").into(),
    }
}
