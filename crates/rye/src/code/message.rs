//! The lines that the server and a script's worker exchange. `prelude.js` writes most of the worker's.

use lilux::Object;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The first line that a worker gets for a script.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) code: String,
    pub(super) params: Value,
    /// The folders of tools that the code seems to name.
    pub(super) folders: Vec<String>,
}

/// A line from the worker. It has one of these fields, and with a request the stack that it was made from.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub(super) log: Option<String>,
    pub(super) failed: Option<Failed>,
    pub(super) finished: Option<Finished>,
    pub(super) signatures: Option<Vec<Value>>,
    pub(super) search: Option<Object>,
    /// Each is a tool's id or path, and its parameters, as the script gave them.
    pub(super) calls: Vec<Value>,
    pub(super) stack: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Finished {
    pub(super) result: Value,
}

/// What the script threw. It can throw any value, so `stack` and `call` can be anything.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Failed {
    pub(super) message: String,
    pub(super) stack: Value,
    /// The number of the call whose failure it is.
    pub(super) call: Value,
}

impl Failed {
    pub(super) fn line(message: String, stack: Option<String>) -> String {
        serde_json::json!({"failed": Self { message, stack: stack.into(), call: Value::Null }}).to_string()
    }
}
