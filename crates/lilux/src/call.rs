//! The context of one call: whose it is, where it works, and whether it is still wanted.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{Code, Error, Index, Library, Object, Permissions, Policy, Request, Result, kernel::RUNTIME};

/// How deep tools may call tools.
const MAX_DEPTH: u8 = 16;
/// The most images and other media in one result.
const MAX_MEDIA: usize = 32;

/// Whoever made a call, and the way to the person behind them.
pub trait Client: Send + Sync {
    /// A name for the audit log.
    fn name(&self) -> String;

    /// Puts a question to the person. Returns the index of the chosen answer, or `None` if nobody
    /// could be asked. Declining is answer 0.
    fn ask(&self, _question: &Question) -> Option<usize> {
        None
    }

    /// Whether the person is at this program's own terminal. They are then shown a question whole,
    /// and can be sent to a web page to sign in.
    fn is_terminal(&self) -> bool {
        false
    }

    /// Sends the person at the terminal to a web page.
    fn browse(&self, _url: &str) {}

    /// Reports on long work.
    fn progress(&self, _task: &str, _done: usize, _total: usize) {}
}

/// A question for a person.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Question {
    /// Plain text.
    pub message: String,
    /// The answers. The first refuses, and the second is the plain "yes".
    pub answers: Vec<&'static str>,
}

impl Question {
    /// A question that can be refused, or answered in one of the ways given.
    pub fn new(message: String, approvals: &[&'static str]) -> Self {
        Self { message, answers: ["deny"].iter().chain(approvals).copied().collect() }
    }
}

/// One call's context. It is the only way for a native tool to reach other items.
#[derive(Clone)]
pub struct Call {
    pub(crate) library: Library,
    client: Arc<dyn Client>,
    pub(crate) cancel: CancellationToken,
    depth: u8,
    /// Content blocks that follow the result.
    media: Arc<Mutex<Vec<Value>>>,
}

impl Call {
    pub(crate) fn new(library: Library, client: Arc<dyn Client>) -> Self {
        Self { library, client, cancel: CancellationToken::new(), depth: 0, media: Arc::default() }
    }

    pub(crate) fn in_library(&self, library: Library) -> Self {
        Self { library, ..self.clone() }
    }

    /// The items and files that this call sees.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// The caller.
    pub fn client(&self) -> &dyn Client {
        self.client.as_ref()
    }

    /// The search index over this call's library.
    pub fn index(&self) -> Index<'_> {
        Index::new(self)
    }

    /// Calls one of the five tools with this call's authority, project and cancellation. The
    /// result is neither redacted nor capped: that happens once, on the way out to the client.
    pub fn tool(&self, tool: &str, arguments: Object) -> Result<Value> {
        if self.depth == MAX_DEPTH {
            let message = format!("Tools have called each other {MAX_DEPTH} deep.");
            return Err(Error::new(Code::Limit, message, "Look for a tool that calls itself."));
        }
        crate::tools::dispatch(tool, arguments, &Self { depth: self.depth + 1, ..self.clone() })
    }

    /// Fails once the caller has cancelled. Long loops should check it.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    /// Asks the policy whether the bundled tool `tool` may work in this call's project.
    pub fn enter_project(&self, tool: &str) -> Result<()> {
        self.policy("open a project")?.authorize(Request::EnterProject { tool }, self)
    }

    /// Asks the policy whether the bundled tool `tool` may itself do what `permissions` describe.
    pub fn request_access(&self, tool: &str, permissions: &Permissions) -> Result<()> {
        let permissions = &permissions.resolve(&self.library)?;
        self.policy("open a file")?.authorize(Request::Access { tool, permissions }, self)
    }

    /// Adds an MCP content block, such as an image, to follow the result.
    pub(crate) fn attach(&self, block: Value) -> Result<()> {
        let mut media = self.media.lock();
        if media.len() == MAX_MEDIA {
            let message = format!("The result would have more than {MAX_MEDIA} images or other media.");
            return Err(Error::new(Code::TooLarge, message, "Ask for fewer at a time."));
        }
        media.push(block);
        Ok(())
    }

    pub(crate) fn take_media(&self) -> Vec<Value> {
        std::mem::take(&mut self.media.lock())
    }

    pub(crate) fn policy(&self, action: &str) -> Result<&dyn Policy> {
        self.library.parts().policy.as_deref().ok_or_else(|| {
            Error::new(
                Code::Failed,
                format!("This server is the kernel alone. It cannot {action} without a content layer such as RYE."),
                "Use `search` and `load`, or have the client start `rye-lilux` instead.",
            )
        })
    }

    /// Waits for `work`, or drops it when the caller cancels.
    pub(crate) fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        RUNTIME.block_on(self.cancel.run_until_cancelled(work)).unwrap_or_else(|| Err(cancelled()))
    }
}

pub(crate) fn cancelled() -> Error {
    Error::new(Code::Failed, "The call was cancelled.", "Call again if the result is still wanted.")
}
