//! How to reach an MCP server, whichever kind of source said it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::secrets;
use crate::{lab::Secrets, pattern};

pub(super) fn is_blank<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Which of a server's tools the person has turned off.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Filter {
    /// If given, only these tools are taken.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) only: Option<Vec<String>>,
    /// Patterns, each with what the client puts before a tool's name to match it.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) except: Vec<(String, String)>,
}

impl Filter {
    pub(super) fn admits(&self, tool: &str) -> bool {
        let spellings = [tool.into(), pattern!("[^A-Za-z0-9_-]").replace_all(tool, "_")];
        let matches = |(before, pattern): &(String, String)| {
            spellings.iter().any(|name| WildMatch::new(pattern).matches(&format!("{before}{name}")))
        };
        self.only.as_ref().is_none_or(|only| only.iter().any(|name| name == tool)) && !self.except.iter().any(matches)
    }

    /// Also turns off what `other` does.
    pub(crate) fn narrow(&mut self, other: &Self) {
        if let Some(theirs) = &other.only {
            self.only.get_or_insert_with(|| theirs.clone()).retain(|name| theirs.contains(name));
        }
        let more = Vec::from_iter(other.except.iter().filter(|rule| !self.except.contains(rule)).cloned());
        self.except.extend(more);
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Server {
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) command: Vec<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) cwd: Option<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) env: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) url: Option<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) headers: BTreeMap<String, String>,
    /// More keys of `config`.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) config: lilux::Object,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) tools: Filter,
    /// What its source asks for it, besides the paths on its command line.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) read: Vec<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) write: Vec<String>,
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) allow_hosts: Vec<String>,
    /// What a bundle needs installed. Its command is then taken as it is.
    #[serde(skip_serializing_if = "is_blank")]
    pub(super) packages: Option<lilux::Packages>,
}

impl Server {
    /// Moves its secrets to `found`.
    pub(super) fn conceal(&mut self, found: &mut Secrets) {
        self.env.iter_mut().for_each(|(name, value)| secrets::of_variable(name, value, found));
        self.headers.iter_mut().for_each(|(name, value)| secrets::of_header(name, value, found));
        secrets::of_command(&mut self.command, &mut self.env, found);
        if let Some(serde_json::Value::String(secret)) = self.config.get_mut("oauth_client_secret") {
            secrets::of_client(secret, found);
        }
        self.url.iter_mut().for_each(|url| secrets::of_url(url, found));
    }
}
