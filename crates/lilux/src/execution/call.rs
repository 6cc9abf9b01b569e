//! The context of one call: whose it is, where it works, and whether it is still wanted.

use std::{any::Any, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{
    authority::Authority,
    client::{Absent, Client, Timed},
    exit::Gathered,
    holding::Holding,
};
use crate::{
    Code, Error, Library, Object, Permissions, Policy, Request, Result,
    reply::{Executed, Reply, Status},
    request::{Execute, ToolCall},
    runtime::RUNTIME,
};

/// How deep tools may call tools.
const MAX_DEPTH: u8 = 16;

/// One call's context. It is the only way for a native tool to reach other items.
#[derive(Clone)]
pub struct Call {
    pub(crate) library: Library,
    client: Arc<Timed>,
    pub(crate) authority: Authority,
    /// It may work only in the projects that a person named.
    pub(crate) is_remote: bool,
    inheritance: Vec<Arc<dyn Any + Send + Sync>>,
    pub(crate) cancel: CancellationToken,
    depth: u8,
    pub(crate) is_for_model: bool,
    pub(super) gathered: Gathered,
    /// Set within an execution, and shared with all that it calls.
    pub(super) holding: Option<Arc<Mutex<Holding>>>,
    pub(super) span: Option<Arc<super::Span>>,
}

impl Call {
    pub(crate) fn new(library: Library, client: Arc<dyn Client>) -> Self {
        let client = Arc::new(Timed::new(client));
        let (authority, is_remote, inheritance, cancel, depth, gathered, holding, span) = Default::default();
        Self {
            library,
            client,
            authority,
            is_remote,
            inheritance,
            cancel,
            depth,
            is_for_model: true,
            gathered,
            holding,
            span,
        }
    }

    pub(crate) fn over_http(self) -> Self {
        Self { is_remote: true, ..self }
    }

    /// A part of this call that can be cancelled by itself, and that gathers its own media. It sees
    /// the library and the settings as they are now.
    pub fn branch(&self) -> Self {
        Self {
            library: self.library.afresh(),
            cancel: self.cancel.child_token(),
            gathered: self.gathered.branch(),
            ..self.clone()
        }
    }

    /// A branch that outlives this call. Nobody can be asked from it.
    pub fn detached(&self) -> Self {
        let Self { client, cancel, .. } = Self::new(self.library.clone(), Arc::new(Absent(self.client.name())));
        Self { client, cancel, holding: None, ..self.branch() }
    }

    /// Cancels this call, or this branch of one.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Hands `value` down to whatever this call calls: a budget, say.
    pub fn with_inherited<T: Any + Send + Sync>(mut self, value: Arc<T>) -> Self {
        self.inheritance.push(value);
        self
    }

    /// The nearest value of this type that was handed down.
    pub fn inherited<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.inheritance.iter().rev().find_map(|value| value.clone().downcast().ok())
    }

    /// Whether a script or a thread above it limits what it may call.
    pub fn is_narrowed(&self) -> bool {
        !self.authority.is_whole()
    }

    /// How long the person has taken over this call's questions so far.
    pub fn time_asking(&self) -> Duration {
        self.client.time_asking()
    }

    /// Counts the time of `wait` as the person's.
    pub(super) fn while_asking(&self, wait: impl FnOnce()) {
        self.client.in_turn(wait);
    }

    /// The same caller in another project, or in none. It is for a person's commands, and so asks nobody's leave.
    pub fn in_project(&self, project: Option<&std::path::Path>) -> Self {
        Self { library: self.library.in_project(project.map(Into::into)), ..self.clone() }
    }

    /// This call, seeing `draft` in place of whatever is installed in its folder. Its items are
    /// validated rather than verified, and the policy is asked before one runs, as ever. Search
    /// never sees them.
    pub fn preview(&self, draft: crate::Draft) -> Result<Self> {
        Ok(Self { library: self.library.with_draft(draft)?, ..self.clone() })
    }

    /// The items and files that this call sees.
    pub fn library(&self) -> &Library {
        &self.library
    }

    /// The caller.
    pub fn client(&self) -> &dyn Client {
        self.client.as_ref()
    }

    /// Whether no execution lies above it.
    pub(crate) fn is_outermost(&self) -> bool {
        self.holding.is_none()
    }

    pub(crate) fn is_from_client(&self) -> bool {
        self.depth == 0
    }

    /// This call, for work whose result only a program reads.
    pub fn for_program(&self) -> Self {
        Self { is_for_model: false, ..self.clone() }
    }

    /// Calls one of the five tools with this call's authority, project and cancellation. The
    /// result is whole: it is not redacted, paged or capped.
    pub fn tool(&self, tool: &str, arguments: Value) -> Result<Value> {
        self.for_program().forward(tool, arguments)
    }

    /// As [`tool`](Self::tool), with typed arguments and a typed result.
    pub fn send(&self, request: impl Into<ToolCall>) -> Result<Reply> {
        self.for_program().pass_on(request)
    }

    /// As [`send`](Self::send), for a result that is passed on as it is to this call's own reader.
    pub fn pass_on(&self, request: impl Into<ToolCall>) -> Result<Reply> {
        (self.library.extensions().dispatch.typed)(request.into(), &self.nested()?)
    }

    fn forward(&self, tool: &str, arguments: Value) -> Result<Value> {
        let Value::Object(arguments) = arguments else {
            return Err(Error::parameters("The arguments are not a JSON object.", "Give them by name."));
        };
        (self.library.extensions().dispatch.loose)(tool, arguments, &self.nested()?).map(Value::from)
    }

    fn nested(&self) -> Result<Self> {
        if self.depth == MAX_DEPTH {
            let message = format!("Tools have called each other {MAX_DEPTH} deep.");
            return Err(Error::new(Code::Limit, message, "Look for a tool that calls itself."));
        }
        Ok(Self { depth: self.depth + 1, ..self.clone() })
    }

    /// Executes an item through [`send`](Self::send).
    pub fn run(&self, request: Execute) -> Result<Executed> {
        let Reply::Executed(executed) = self.send(request)? else { unreachable!("each tool has its own reply") };
        Ok(executed)
    }

    /// Executes an item, and returns its `data`, or the whole result if it has none.
    /// What came beside its `data` comes beside this call's.
    pub fn execute(&self, kind: &str, id: &str, parameters: Value) -> Result<Value> {
        let parameters = match parameters {
            Value::Object(parameters) => parameters,
            Value::Null => Object::new(),
            _ => return Err(Error::parameters("`parameters` must be a JSON object.", "Give them by name.")),
        };
        let executed = self.run(Execute { parameters, ..Execute::new(kind, id) })?;
        for field in ["stderr", "content"].into_iter().filter(|_| executed.status == Status::Success) {
            executed.fields.get(field).into_iter().for_each(|more| self.exit().add_beside(field, more.clone()));
        }
        Ok(executed.into_data())
    }

    /// As [`tool`](Self::tool), for a model: the result or the error, redacted and capped.
    /// Its held writes are settled before the model goes on.
    pub fn answer(&self, tool: &str, arguments: Object) -> Value {
        let call = Self { is_for_model: true, holding: None, ..self.clone() };
        call.exit().conclude(|| call.forward(tool, arguments.into()))
    }

    /// Waits, unless the caller cancels.
    pub fn sleep(&self, time: Duration) -> Result<()> {
        self.wait(async {
            tokio::time::sleep(time).await;
            Ok(())
        })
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
        let permissions = &self.library.disk().resolve(permissions)?;
        self.policy("open a file")?.authorize(Request::Access { tool, permissions }, self)
    }

    /// Has the policy ask a person, for this once. `action` completes "May the model", and `details` is what
    /// they review. An answer counts only for the same words, and is given at a terminal under `id`.
    pub fn request_consent(&self, id: &str, action: &str, details: &str) -> Result<()> {
        self.policy("ask a person")?.authorize(Request::Consent { id, action, details }, self)
    }

    pub(crate) fn policy(&self, action: &str) -> Result<&dyn Policy> {
        self.library.extensions().policy.as_deref().ok_or_else(|| {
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
