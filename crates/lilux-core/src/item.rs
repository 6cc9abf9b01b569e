//! An item's bytes, read once.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use crate::{Code, Error, ItemId, Layout, Problem, Result, Space, memo::Memo};

/// The largest entry file.
pub const MAX_ENTRY_BYTES: u64 = 2 << 20;

/// Where an item is. Nothing of it has been read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    /// The name of its kind.
    pub kind: &'static str,
    /// Its id.
    pub id: ItemId,
    /// Its space.
    pub space: Space,
    /// Its entry file.
    pub path: PathBuf,
    /// Whether it is a folder, with the entry file and any helper files in it.
    pub is_folder: bool,
}

/// An item's standing. Only the first two execute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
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

impl std::fmt::Display for Signature {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde::Serialize::serialize(self, formatter)
    }
}

/// A snapshot of an item. Whatever is verified, shown or run comes from these bytes, never from
/// a second look at the disk.
#[derive(Debug, Clone)]
pub struct Item {
    listed: Listed,
    stored: String,
    text: Option<String>,
    helpers: BTreeMap<String, Vec<u8>>,
    memos: Memo,
}

impl Listed {
    /// This item from `files`, by their paths from the folder that it would lie in: `count.py`, or
    /// `count/tool.py` and its helpers. Its `path` is that folder, and is completed here.
    pub fn compose(self, files: BTreeMap<String, Vec<u8>>, layout: &Layout) -> Result<Item> {
        let (Self { kind, id, .. }, folder) = (&self, format!("{}/", self.id.name()));
        let wrong = || {
            let known = layout.file_extensions().join(", ");
            let hint = format!("A {kind} is one file, or a folder with one entry file, of: {known}.");
            Error::new(Code::InvalidItem, format!("These files are not the {kind} `{id}`."), hint)
        };
        let is_folder = files.keys().all(|path| path.starts_with(&folder));
        let from = if is_folder { folder.len() } else { 0 };
        let is_entry =
            |name: &str| if is_folder { layout.is_entry(name) } else { layout.stem(name) == Some(id.name()) };
        let files = files.into_iter().map(|(path, bytes)| (path[from..].to_owned(), bytes));
        let (mut entries, helpers): (BTreeMap<_, _>, _) =
            files.partition(|(name, _)| !name.contains('/') && is_entry(name));
        let is_plain = |name: &String| is_folder && name.split('/').all(|part| part != ".." && !is_litter(part));
        let entry = entries.pop_first().filter(|_| entries.is_empty() && helpers.keys().all(is_plain));
        let (name, bytes) = entry.ok_or_else(wrong)?;
        let path = self.path.join(&folder[..from]).join(name);
        Item::new(Self { path, is_folder, ..self }, bytes, helpers)
    }
}

/// Whether a file of this name is what editors, systems and interpreters leave behind. It is neither hashed nor run.
pub fn is_litter(name: &str) -> bool {
    const NAMES: [&str; 8] =
        ["__pycache__", ".DS_Store", "Thumbs.db", "desktop.ini", ".git", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
    NAMES.contains(&name)
        || ["._", ".#", ".lilux-"].iter().any(|start| name.starts_with(start))
        || [".pyc", ".swp", "~"].iter().any(|end| name.ends_with(end))
}

impl Item {
    /// Takes the bytes of the entry file, which must be text, and those of a folder's other files by relative path.
    pub fn new(listed: Listed, bytes: Vec<u8>, helpers: BTreeMap<String, Vec<u8>>) -> Result<Self> {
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

    /// Where it is.
    pub fn listed(&self) -> &Listed {
        &self.listed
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

    /// A folder's other files by relative path, exactly as they are on disk.
    pub fn stored_helpers(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.helpers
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

    /// Lets go of what was worked out from it, and perhaps of its text.
    pub(crate) fn forget(&mut self, text_too: bool) {
        self.memos = Memo::default();
        if text_too {
            (self.stored, self.text) = Default::default();
        }
    }

    /// The digest of the [`helpers`](Self::helpers), with their paths.
    pub fn helpers_digest(&self) -> crate::Digest {
        crate::Digest::of(self.helpers().flat_map(|(name, bytes)| [name.as_bytes().into(), bytes]))
    }

    /// Computes a value of this type once for these bytes. It must depend on nothing else but its
    /// kind's [`Layout`], since it can outlast the call.
    pub fn memo<T: std::any::Any + Send + Sync>(&self, compute: impl FnOnce() -> T) -> std::sync::Arc<T> {
        self.memos.get(compute)
    }

    /// The entry file's name, with its extension in lower case.
    pub fn entry_name(&self) -> PathBuf {
        PathBuf::from(self.listed.path.file_name().unwrap_or_default()).with_extension(self.extension())
    }

    /// The line on which `needle` first occurs, or 1: near enough to point a person at a key.
    pub fn line_of(&self, needle: &str) -> usize {
        self.text().lines().position(|line| line.contains(needle)).map_or(1, |index| index + 1)
    }

    /// The file, or the folder, that it is.
    pub fn extent(&self) -> &Path {
        self.path().parent().filter(|_| self.is_folder()).unwrap_or(self.path())
    }
}

/// The error for a file of more than `limit` bytes.
pub fn too_large(path: &Path, limit: u64) -> Error {
    let message = format!("{} is larger than {} KiB.", path.display(), limit >> 10);
    Error::new(Code::TooLarge, message, "Split it, or keep bulky data outside the library.")
}

/// Drops a byte order mark, and ends lines with LF. A lone CR is a line end only in a file that has no LF; elsewhere it may be data.
pub fn normalize(text: &str) -> Cow<'_, str> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    match (text.contains('\r'), text.contains('\n')) {
        (false, _) => text.into(),
        (true, true) => text.replace("\r\n", "\n").into(),
        (true, false) => text.replace('\r', "\n").into(),
    }
}
