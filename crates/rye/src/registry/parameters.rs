//! The parameters of `core/registry`.

use lilux::{Code, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::TYPES;
use crate::native::{Writable, number};

/// Share items and extensions through the team's registry. The actions are login, logout, whoami, search, show,
/// publish, pull, sync (and update), yank, set_visibility and keys.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Parameters {
    pub(super) action: Action,
    /// To publish, its id here; to pull, owner/id
    #[schemars(length(max = 600))]
    pub(super) item_id: Option<String>,
    #[schemars(extend("enum" = TYPES))]
    pub(super) item_type: Option<String>,
    #[schemars(length(max = 64))]
    pub(super) version: Option<String>,
    /// Default: as it was, or private
    #[schemars(extend("enum" = ["private", "internal", "public"]), with = "Option<String>")]
    pub(super) visibility: Option<rye_format::api::Visibility>,
    #[schemars(length(max = 2000))]
    pub(super) query: Option<String>,
    /// For search and keys
    #[schemars(length(max = 64))]
    pub(super) owner: Option<String>,
    #[serde(default = "number::<10>")]
    #[schemars(range(min = 1))]
    pub(super) limit: usize,
    #[serde(default)]
    pub(super) offset: usize,
    /// For show: another of its files
    pub(super) file: Option<String>,
    /// For pull and sync
    pub(super) destination: Option<Writable>,
    /// For pull: replace an edited item, or one of another origin
    #[serde(default)]
    pub(super) overwrite: bool,
    /// For pull and sync: ask the person to accept this changed key
    pub(super) accept_key: Option<String>,
    /// For sync: move to the newest versions
    #[serde(default)]
    pub(super) update: bool,
    /// For yank
    #[serde(default)]
    pub(super) undo: bool,
    /// For login: seconds to wait for the person
    #[serde(default = "number::<20>")]
    #[schemars(range(max = 300))]
    pub(super) wait: usize,
    /// For keys: add this machine's
    #[serde(default)]
    pub(super) add: bool,
    /// For keys: one that is to sign nothing more
    #[schemars(length(max = 100))]
    pub(super) retire: Option<String>,
    /// For keys: one whose releases are all to be refused
    #[schemars(length(max = 100))]
    pub(super) revoke: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    Login,
    Logout,
    Whoami,
    Search,
    Show,
    Publish,
    Pull,
    Sync,
    Yank,
    SetVisibility,
    Keys,
}

impl Parameters {
    /// The parameter `name`, without which this action cannot go on.
    pub(super) fn required<'a>(&self, name: &str, given: &'a Option<String>) -> Result<&'a str> {
        given.as_deref().map(str::trim).ok_or_else(|| self.missing(name))
    }

    pub(super) fn missing(&self, name: &str) -> Error {
        let message = format!("The action `{}` needs `{name}`.", json!(self.action).as_str().unwrap_or_default());
        Error::new(Code::InvalidParameters, message, r#"See help {"topic":"registry"}."#)
    }
}
