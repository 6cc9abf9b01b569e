//! The results of the five tools. They become JSON where they leave.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Effects, ItemId, Object, Permissions, Signature, Space, request::to_object};

/// The result of one of the five tools.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Reply {
    /// Of `search`.
    Found(Found),
    /// Of `load`.
    Loaded(Box<Loaded>),
    /// Of `execute`.
    #[serde(skip)]
    Executed(Executed),
    /// Of `sign`.
    Signed(SignReport),
    /// Of `help`.
    Help {
        /// Markdown.
        content: String,
    },
    /// Of `search` or `load`, from a source that an extension added or from a wrapped server.
    Foreign(Value),
}

impl From<Reply> for Value {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Executed(executed) => executed.into(),
            Reply::Foreign(value) => value,
            other => to_object(other).into(),
        }
    }
}

/// What `search` found.
#[derive(Debug, Serialize)]
pub struct Found {
    /// The best first.
    pub results: Vec<Hit>,
    /// How many items match.
    pub total: usize,
    /// If nothing does, the extensions and folders that come nearest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub nearest_areas: Vec<String>,
    /// What to do if nothing does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) problems: Option<Unreadable>,
    /// How the search was done.
    #[serde(flatten)]
    pub method: Method,
}

/// The files that cannot be read as items.
#[derive(Debug, Serialize)]
pub(crate) struct Unreadable {
    pub(crate) count: usize,
    pub(crate) first: String,
    pub(crate) hint: String,
}

/// One item that matches.
#[derive(Debug, Serialize)]
pub struct Hit {
    /// Its id.
    pub id: ItemId,
    /// The name of its kind.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// Its space.
    pub source: Space,
    /// What it is for.
    pub description: String,
    /// Its standing with the policy.
    pub signature: Signature,
    pub(crate) score: f64,
    /// Its parameters, in one line.
    pub inputs: String,
    /// Whether it changes anything, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effects: Option<Effects>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) shadows: Vec<Space>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) passage: Option<String>,
}

/// What items are matched by.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SearchType {
    /// Their words.
    #[default]
    Keyword,
    /// Their words and their meaning.
    Hybrid,
}

/// How a search is done, and why not better.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Method {
    /// What items are matched by.
    pub search_type: SearchType,
    /// A fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// Work that is not done yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
}

/// The fields that say in a result which item this is.
#[derive(Debug, Clone, Serialize)]
pub struct Identity {
    /// Its id.
    pub id: ItemId,
    /// The name of its kind.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// Its space.
    pub source: Space,
    /// The later spaces that have an item of this id.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<Space>,
    /// The files that are ignored because it is protected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored: Vec<String>,
}

/// What `load` read.
#[derive(Debug, Serialize)]
pub struct Loaded {
    /// Which item it is.
    #[serde(flatten)]
    pub identity: Identity,
    pub(crate) path: String,
    pub(crate) signature: Signature,
    #[serde(flatten)]
    pub(crate) copy: Option<Copied>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) files: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) problems: Vec<String>,
    /// What it says of itself.
    pub metadata: Metadata,
    /// Its text, or a page of that.
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) next_offset: Option<usize>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Copied {
    pub(crate) destination: Space,
    pub(crate) copied_to: String,
}

/// What an item says of itself.
#[derive(Debug, Serialize)]
pub struct Metadata {
    pub(crate) name: String,
    pub(crate) version: Option<String>,
    /// What it is for.
    pub description: String,
    /// What its kind adds, such as `input_schema`.
    #[serde(flatten)]
    pub more: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) effects: Option<Effects>,
    #[serde(skip_serializing_if = "Permissions::is_empty")]
    pub(crate) permissions: Permissions,
}

/// How far `execute` came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The item ran to its end.
    Success,
    /// It is the model's to read or to carry out.
    Ready,
    /// A dry run found nothing wrong.
    ValidationPassed,
}

/// What `execute` did.
#[derive(Debug)]
pub struct Executed {
    /// How far it came.
    pub status: Status,
    /// Which item it was.
    pub identity: Identity,
    /// The item's `data` and what came beside that, or what its kind presents.
    pub fields: Object,
    pub(crate) duration: Duration,
}

impl Executed {
    /// The item's `data`, or the whole result if it has none.
    pub fn into_data(mut self) -> Value {
        self.fields.get_mut("data").map(Value::take).unwrap_or_else(|| self.into())
    }
}

impl From<Executed> for Value {
    /// The fields are moved rather than serialized, since a tool's data can be large.
    fn from(Executed { status, identity, fields, duration }: Executed) -> Self {
        let mut result = Object::from_iter([("status".into(), json!(status))]);
        result.extend(to_object(identity).into_iter().chain(fields));
        if status == Status::Success {
            result.insert("metadata".into(), json!({"duration_ms": duration.as_millis() as u64}));
        }
        result.into()
    }
}

/// What `sign` did, if it signed anything.
#[derive(Debug, Serialize)]
#[serde(tag = "status", rename = "signed")]
pub struct SignReport {
    pub(crate) total: usize,
    /// The items that are signed now.
    pub signed: Vec<ItemId>,
    pub(crate) failed: Vec<NotSigned>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct NotSigned {
    pub(crate) id: ItemId,
    pub(crate) error: String,
    pub(crate) hint: String,
}
