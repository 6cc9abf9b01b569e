//! What an item is called in a registry.

use lilux_core::{ItemId, Result};
use serde::{Deserialize, Serialize};

/// The type of a release that holds a whole extension.
pub const EXTENSION: &str = "extension";
/// The types of release.
pub const TYPES: [&str; 4] = [EXTENSION, "tool", "directive", "knowledge"];

/// What an item is called in a registry. It displays as `owner/id`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Name {
    /// An account, in lower case.
    pub owner: String,
    /// One of [`TYPES`].
    #[serde(rename = "type")]
    pub kind: String,
    /// An item's id, or an extension's name.
    pub id: String,
}

impl Name {
    /// Fails if no item can have this id.
    pub fn new(owner: &str, kind: &str, id: &str) -> Result<Self> {
        Ok(Self { owner: owner.to_lowercase(), kind: kind.into(), id: ItemId::new(id)?.to_string() })
    }

    /// The segments of its route, or of that of a version. An id cannot hold `:`, so that stands for `/`.
    pub fn route(&self, version: Option<&str>) -> Vec<String> {
        let item = ["items".into(), self.owner.clone(), self.kind.clone(), self.id.replace('/', ":")];
        item.into_iter().chain(version.map(String::from)).collect()
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.owner, self.id)
    }
}
