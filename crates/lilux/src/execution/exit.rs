//! The exit, where a result reaches a model or a log. Only there is data redacted, paged or cut:
//! between tools, steps and scripts it stays whole.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use crate::{Call, Code, Error, Library, Object, Result, execution::output, secrets::Hiding, state::to_json};

/// The most images and other media in one result.
const MAX_MEDIA: usize = 32;
const MAX_WARNINGS: usize = 8;

type Action = Box<dyn FnOnce() + Send>;

/// What goes with the result of a call, or of one branch of it.
#[derive(Clone, Default)]
pub(super) struct Gathered {
    /// Content blocks that follow the result.
    media: Arc<Mutex<Vec<Value>>>,
    /// The names of the secrets that were handed out on the way to it.
    given: Arc<Mutex<BTreeSet<String>>>,
    /// Fields that stand beside `data`. Each execution has its own.
    pub(super) beside: Arc<Mutex<Object>>,
    warnings: Arc<Mutex<Vec<String>>>,
    on_delivery: Arc<Mutex<Vec<Action>>>,
}

/// What waits until the client has a result. Dropped, it tells of one that never arrived.
#[derive(Default)]
pub(crate) struct Delivery(Vec<Action>);

impl Delivery {
    pub(crate) fn is_awaited(&self) -> bool {
        !self.0.is_empty()
    }

    pub(crate) fn confirm(self) {
        self.0.into_iter().for_each(|action| action());
    }
}

/// A result, and the content blocks that follow it.
pub(crate) struct Served {
    pub(crate) result: Value,
    pub(crate) media: Vec<Value>,
    pub(crate) delivery: Delivery,
}

impl Served {
    /// For a caller that has no blocks: with the media in the result.
    pub(crate) fn hand_over<T>(mut self, send: impl FnOnce(Value) -> T) -> T {
        if !self.media.is_empty() {
            self.result["media"] = self.media.into();
        }
        let sent = send(self.result);
        self.delivery.confirm();
        sent
    }
}

impl Gathered {
    /// A branch shares its caller's warnings, since those are for the client.
    pub(super) fn branch(&self) -> Self {
        Self { warnings: self.warnings.clone(), ..Self::default() }
    }
}

/// A part of a text.
#[derive(Debug, Serialize)]
pub struct Page {
    /// The part.
    pub content: String,
    /// The length of the whole.
    pub total_characters: usize,
    /// Where the next page starts, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_offset: Option<usize>,
}

/// A part of a list.
#[derive(Debug)]
pub struct List<T> {
    /// The part.
    pub entries: Vec<T>,
    /// Where the next part starts, if there is one.
    pub next_offset: Option<usize>,
}

/// The way by which one call's result leaves.
pub struct Exit<'a> {
    call: &'a Call,
    pub(super) library: &'a Library,
    gathered: &'a Gathered,
}

impl Call {
    /// The way by which this call's result leaves.
    pub fn exit(&self) -> Exit<'_> {
        Exit { call: self, library: &self.library, gathered: &self.gathered }
    }

    /// Whether the result goes straight to a model. If not, a script, a step or a tool takes it,
    /// and must get all of it exactly or a failure.
    pub fn is_for_model(&self) -> bool {
        self.is_for_model
    }

    /// Reports a fault that does not fail the call: in the result's `warnings`, and in the server's log.
    pub fn warn(&self, fault: impl std::fmt::Display) {
        let (fault, mut warnings) = (self.exit().redact_text(&fault.to_string()), self.gathered.warnings.lock());
        if warnings.len() < MAX_WARNINGS && !warnings.contains(&fault) {
            tracing::warn!("{fault}");
            warnings.push(crate::error::shorten(&fault, 2000));
        }
    }

    /// Serves a client's call of one of the five tools.
    pub(crate) fn serve(&self, tool: &str, arguments: Object) -> Served {
        self.serve_with(|| (self.library.extensions().dispatch.loose)(tool, arguments, self).map(Value::from))
    }

    /// Serves any request of a client's whose result a model reads.
    pub(crate) fn serve_with(&self, work: impl FnOnce() -> Result<Value>) -> Served {
        let mut result = self.exit().conclude(work);
        let mut warnings = std::mem::take(&mut *self.gathered.warnings.lock());
        if !warnings.is_empty() {
            let earlier = result["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str);
            warnings.splice(..0, earlier.map(String::from));
            result["warnings"] = warnings.into();
        }
        let delivery = Delivery(std::mem::take(&mut *self.gathered.on_delivery.lock()));
        Served { result, media: self.exit().take_media(), delivery }
    }
}

impl Exit<'_> {
    /// `text` from the character at `offset`. A model gets as much as fits in one result.
    pub fn page(&self, text: &str, offset: usize) -> Result<Page> {
        let (text, room) = match self.call.is_for_model {
            // The text is redacted before it is cut into pages, since a cut could split a secret.
            true => (self.redact_text(text), self.library.limits()?.result_size() - output::NOTICE),
            false => (text.into(), usize::MAX),
        };
        let (content, next_offset) = output::page(&text, offset, room)?;
        Ok(Page { content: content.into(), total_characters: text.chars().count(), next_offset })
    }

    /// `entries` from `offset` on. A model gets `size` of them. An error calls them `field`.
    pub fn page_of_list<T: Serialize>(
        &self,
        field: &str,
        entries: impl Iterator<Item = T>,
        offset: usize,
        size: usize,
    ) -> Result<List<T>> {
        let (mut entries, limit) = (entries.skip(offset), self.library.limits()?);
        if self.call.is_for_model {
            return Ok(List {
                entries: entries.by_ref().take(size).collect(),
                next_offset: entries.next().map(|_| offset + size),
            });
        }
        let mut room = limit.output_bytes();
        let fitting = |entry: T| {
            room = room.checked_sub(to_json(&entry)?.len()).ok_or_else(|| {
                Error::new(
                    Code::TooLarge,
                    format!("The {field} take more than {} MiB.", limit.output_mb),
                    "Ask for fewer.",
                )
            })?;
            Ok(entry)
        };
        Ok(List { entries: entries.map(fitting).collect::<Result<_>>()?, next_offset: None })
    }

    /// Takes out of `value` what no model or log may see: every distinctive secret, and any that this call handed out.
    pub fn redact(&self, value: &mut Value) {
        self.library.secrets().redactor.json(value, Hiding::All(&self.gathered.given.lock()));
    }

    /// The same for text.
    pub fn redact_text(&self, text: &str) -> String {
        self.library.secrets().redactor.text(text, Hiding::All(&self.gathered.given.lock())).into()
    }

    /// Takes out only the server's own credentials and those that this branch handed out. It is for
    /// a reader that no person has reviewed, and that must otherwise get the data exactly.
    pub fn redact_given(&self, outcome: Result<Value>) -> Result<Value> {
        let redact =
            |value: &mut Value| self.library.secrets().redactor.json(value, Hiding::Given(&self.gathered.given.lock()));
        outcome.map_err(|error| error.edited(redact)).map(|mut value| {
            redact(&mut value);
            value
        })
    }

    /// `value` for a file that is read again: each secret becomes a reference, which [`unseal`](Self::unseal) follows.
    pub fn seal(&self, mut value: Value) -> Value {
        self.library.secrets().redactor.json(&mut value, Hiding::Reversibly(&self.gathered.given.lock()));
        value
    }

    /// Puts back the secrets that are still known. A reference to any other stays a marker, which no tool is given.
    pub fn unseal(&self, value: &mut Value) {
        self.library.auth_store().learn();
        let restored = self.library.secrets().unseal(value);
        self.gathered.given.lock().extend(restored);
    }

    /// Fails if `value` holds a redaction marker, which a tool would take for the text that it stands for.
    pub fn refuse_markers(&self, value: &Value) -> Result<()> {
        let marker = |value: &Value| self.library.secrets().marker_in(value.as_str()?);
        crate::json::find(value, &marker).map_or(Ok(()), |name| {
            let message = format!("A value holds the marker of the redacted secret {name}, in place of the real text.");
            let hint = "Take the marker out. To copy such text exactly, have one tool, or a script that reads it with `core/files`, pass it on.";
            Err(Error::parameters(message, hint))
        })
    }

    pub(crate) fn note_given(&self, names: &BTreeSet<String>) {
        self.gathered.given.lock().extend(names.iter().cloned());
    }

    /// Adds to a field beside the `data` of the item that is running. Text and lists are joined to what it has.
    pub fn add_beside(&self, field: &str, more: Value) {
        match (self.gathered.beside.lock().entry(field).or_insert(Value::Null), more) {
            (Value::String(text), Value::String(more)) => text.push_str(&more),
            (Value::Array(list), Value::Array(more)) => list.extend(more),
            (other, more) => *other = more,
        }
    }

    /// Does `action` once the client has been sent the result, and never if it will not. For any
    /// other reader that is at once.
    pub fn on_delivery(&self, action: impl FnOnce() + Send + 'static) {
        if self.call.is_from_client() { self.gathered.on_delivery.lock().push(Box::new(action)) } else { action() }
    }

    /// Adds an MCP content block, such as an image, to follow the result.
    pub(crate) fn attach(&self, block: Value) -> Result<()> {
        let mut media = self.gathered.media.lock();
        if media.len() == MAX_MEDIA {
            let message = format!("The call ran, but its result has more than {MAX_MEDIA} images or other media.");
            return Err(Error::new(Code::TooLarge, message, "Ask for fewer at a time."));
        }
        media.push(block);
        Ok(())
    }

    /// The images and other MCP content blocks that this call, or this branch, has gathered.
    pub fn take_media(&self) -> Vec<Value> {
        std::mem::take(&mut self.gathered.media.lock())
    }

    /// Runs `work`, and makes its result or its error fit for a model.
    pub(super) fn conclude(&self, work: impl FnOnce() -> Result<Value>) -> Value {
        self.library.auth_store().learn();
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        let crashed =
            || Error::new(Code::Failed, "The server hit a bug in this call.", "Report it, with the server's log.");
        let mut result = result.unwrap_or_else(|_| Err(crashed())).unwrap_or_else(|error| error.to_json());
        self.redact(&mut result);
        output::cap(result, self.library)
    }
}
