//! An extension's `manifest.yaml`.

use lilux_core::{Code, Error, Object, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{kinds, syntax::yaml};

const FORMAT_VERSION: u32 = 1;
const MAX_NAME: usize = 64;

/// Folders that the program's own items have.
const RESERVED: [&str; 4] = ["llm", "meta", "smith", "threads"];

/// What an extension says of itself. It grants nothing: a person approves what the items ask for.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Manifest {
    manifest_version: u32,
    /// The first segment of its items' ids.
    pub name: String,
    /// Its version, such as `1.2.0`.
    pub version: String,
    /// What it is for.
    pub description: String,
    /// Tags for what it provides.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    /// All that its items ask for, as one declaration.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub permissions: Object,
    /// Any other keys, for the tools that build it.
    #[serde(flatten)]
    pub more: Object,
    /// Its items, each as `type:id`.
    pub items: Vec<String>,
}

impl Manifest {
    /// Its path within an extension.
    pub const PATH: &str = "manifest.yaml";

    /// One that lists nothing yet.
    pub fn new(name: &str, description: &str) -> Self {
        let (name, description) = (name.into(), description.into());
        Self { manifest_version: FORMAT_VERSION, name, version: "0.1.0".into(), description, ..Self::default() }
    }

    /// That of an extension with these files.
    pub fn of_files(files: &crate::archive::Files) -> Result<Self> {
        let missing = || Error::new(Code::InvalidItem, "The extension has no manifest.yaml.", "Have one written.");
        Self::parse(files.get(Self::PATH).ok_or_else(missing)?)
    }

    /// Reads one.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let wrong = |cause: String| {
            Error::new(Code::InvalidItem, format!("{}{cause}", Self::PATH), "Mend it, or have it written afresh.")
        };
        let text = String::from_utf8_lossy(bytes);
        let fields = yaml::mapping(text.trim_start_matches('\u{feff}'), 1);
        let fields = fields.map_err(|problem| wrong(format!(":{}: {}", problem.line, problem.cause)))?;
        let manifest = Self::deserialize(Value::from(fields)).map_err(|error| wrong(format!(": {error}")))?;
        if manifest.manifest_version > FORMAT_VERSION {
            return Err(Error::new(Code::Failed, "The manifest is of a newer format.", "Upgrade this program."));
        }
        Ok(Self { manifest_version: FORMAT_VERSION, ..manifest })
    }

    /// As it is stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        // JSON is YAML too.
        let fields = serde_json::json!(self);
        lilux_core::json::to_yaml(&fields).into_bytes()
    }
}

/// Whether `name` is spelled as an extension's may be.
pub fn is_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    name.len() <= MAX_NAME && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_plain)
}

/// Fails unless an extension may be called `name`. `taken` are the folders of any further bundled items.
pub fn check_name<'a>(name: &str, taken: impl IntoIterator<Item = &'a str>) -> Result<()> {
    if !is_name(name) {
        let shown: String = name.chars().take(100).collect();
        let hint = format!("Use up to {MAX_NAME} letters, digits, `_` and `-`, starting with a letter or a digit.");
        return Err(Error::new(Code::InvalidParameters, format!("{shown:?} cannot name an extension."), hint));
    }
    let bundled = kinds::protected().filter_map(|(_, id)| Some(id.split_once('/')?.0));
    let mut folders = taken.into_iter().chain(bundled.chain(RESERVED).map(|folder| folder as &str));
    if folders.any(|folder| folder.eq_ignore_ascii_case(name)) {
        let message = format!("`{name}/` is a folder of the bundled items, which no extension may write.");
        return Err(Error::new(Code::Protected, message, "Choose another name."));
    }
    Ok(())
}
