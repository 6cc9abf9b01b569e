//! The arguments of the five tools. A client's are checked and become these where they enter.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Item, Object, Result, Space, error::shorten};

/// Finds items.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// What is wanted, in plain words.
    pub query: String,
    /// Up to four other phrasings of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// Only items of this kind.
    pub item_type: Option<String>,
    /// Only items of this space, or of a source that an extension added.
    pub source: Option<String>,
    /// The most hits.
    pub limit: Option<usize>,
}

/// Reads an item, or copies it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    /// Its kind.
    pub item_type: Option<String>,
    /// Its id, or the last segment of that.
    pub item_id: String,
    /// As in [`Search`].
    pub source: Option<String>,
    /// The space to copy it to.
    pub destination: Option<String>,
    /// The version that it must have.
    pub version: Option<String>,
    /// Another file of its folder.
    pub file: Option<String>,
    /// A resource of the wrapped server that the id names, in place of an item.
    pub uri: Option<String>,
    /// The character to start at.
    pub offset: Option<usize>,
}

/// Runs an item.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Execute {
    /// Its kind.
    pub item_type: Option<String>,
    /// Its id, or the last segment of that.
    pub item_id: String,
    /// The token with which an earlier run goes on.
    pub resume: Option<String>,
    /// The item's own inputs.
    pub parameters: Object,
    /// Whether to stop after the checks.
    pub dry_run: bool,
}

/// Validates and signs items.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sign {
    /// Their kind.
    pub item_type: Option<String>,
    /// An id, or a pattern with `*`.
    pub item_id: String,
    /// Their space.
    pub source: Option<String>,
}

/// Reads the manual.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Help {
    /// Without one, the overview.
    pub topic: Option<String>,
}

impl Search {
    /// With no filter.
    pub fn new(query: &str) -> Self {
        Self { query: query.into(), ..Self::default() }
    }
}

impl Load {
    /// The whole of one item.
    pub fn new(kind: &str, id: &str) -> Self {
        Self { item_type: Some(kind.into()), item_id: id.into(), ..Self::default() }
    }
}

impl Execute {
    /// With no parameters.
    pub fn new(kind: &str, id: &str) -> Self {
        Self { item_type: Some(kind.into()), item_id: id.into(), ..Self::default() }
    }

    /// For a bundled tool, whose id no other item can have. `parameters` must serialize as an object.
    pub fn bundled(id: &str, parameters: impl Serialize) -> Self {
        Self { item_id: id.into(), parameters: to_object(parameters), ..Self::default() }
    }
}

impl Sign {
    /// One item, in whichever space it is found.
    pub fn of(item: &Item) -> Self {
        Self { item_type: Some(item.kind().into()), item_id: item.id().to_string(), source: None }
    }
}

macro_rules! tools {
    ($($tool:ident = $name:literal),*) => {
        /// A call of one of the five tools.
        #[derive(Debug, Clone, Serialize)]
        #[serde(untagged)]
        pub enum ToolCall {
            $(#[doc = $name] $tool($tool)),*
        }

        impl ToolCall {
            /// The tool's name.
            pub fn tool(&self) -> &'static str {
                match self { $(Self::$tool(_) => $name),* }
            }

            /// From arguments whose names and types have been checked.
            pub(crate) fn of(tool: &str, arguments: Object) -> serde_json::Result<Self> {
                match tool {
                    $($name => $tool::deserialize(arguments).map(Self::$tool),)*
                    _ => Err(serde::de::Error::custom("there is no such tool")),
                }
            }
        }

        $(impl From<$tool> for ToolCall {
            fn from(arguments: $tool) -> Self {
                Self::$tool(arguments)
            }
        })*
    };
}

tools!(Search = "search", Load = "load", Execute = "execute", Sign = "sign", Help = "help");

impl ToolCall {
    /// The arguments that were given, as a client sends them.
    pub fn arguments(&self) -> Object {
        let mut arguments = to_object(self);
        arguments.retain(|_, value| {
            !value.is_null() && value != false && value.as_object().is_none_or(|all| !all.is_empty())
        });
        arguments
    }
}

pub(crate) fn to_object(fields: impl Serialize) -> Object {
    if let Ok(Value::Object(fields)) = serde_json::to_value(fields) { fields } else { Object::new() }
}

/// The space that the argument `name` gives. `system`, `local` and `all` stand in directives written for kiwi-mcp.
pub(crate) fn space(name: &str, given: Option<&str>) -> Result<Option<Space>> {
    match given.map(str::to_lowercase).as_deref() {
        None | Some("local" | "all") => Ok(None),
        Some("project") => Ok(Some(Space::Project)),
        Some("user") => Ok(Some(Space::User)),
        Some("bundled" | "system") => Ok(Some(Space::Bundled)),
        Some(other) => Err(Error::parameters(
            format!("`{name}` cannot be `{}`.", shorten(other, 60)),
            "Use project, user or bundled.",
        )),
    }
}
