//! An MCP client, as a call's thread sees it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::{
    RoleServer,
    model::{ElicitRequest, ProtocolVersion},
    service::RequestContext,
};
use tokio::sync::{mpsc, oneshot};

use super::elicitation::{self, Modes};
use crate::{Answer, Client, Filled, Form, Progress, Prompt, execution::asking::LOOK_EVERY, runtime::RUNTIME};

/// Several clients give up on a call after a minute, and the tool has yet to run.
const PATIENCE: Duration = Duration::from_secs(45);

/// A wrapped server's notes on progress are all passed on up to this many, and then one in each [`FLOOD_INTERVAL`].
const MAX_NOTES: usize = 1000;
const FLOOD_INTERVAL: Duration = Duration::from_millis(100);

pub(super) type Reply = oneshot::Sender<Option<Filled>>;

/// What a call has for its client before its result.
pub(super) enum Event {
    Question(Box<ElicitRequest>, Reply),
    /// `None` only says that a wrapped server has the call.
    Progress(Option<Progress>),
}

pub(super) struct Remote {
    name: String,
    /// None at all if the client is not known to be the person's own.
    modes: Modes,
    /// Without that, a note on progress would wake the connection for nothing.
    pub(super) wants_progress: bool,
    /// Whether a question ends the request, which the client may or may not make again with the answer.
    pub(super) repeats_calls: bool,
    events: mpsc::UnboundedSender<Event>,
    pub(super) status: Mutex<Option<String>>,
    /// How many notes have been passed on, and when the last was.
    relayed: Mutex<(usize, Instant)>,
}

impl Remote {
    pub(super) fn new(
        name: String,
        modes: Modes,
        context: &RequestContext<RoleServer>,
        events: mpsc::UnboundedSender<Event>,
    ) -> Self {
        let wants_progress = context.meta.get_progress_token().is_some();
        let repeats_calls =
            context.protocol_version().is_some_and(|v| v.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let (status, relayed) = (Mutex::default(), (0, Instant::now()).into());
        Self { name, modes, wants_progress, repeats_calls, events, status, relayed }
    }

    /// Dropping the receiver closes the dialog.
    fn put(&self, form: &Form) -> Option<oneshot::Receiver<Option<Filled>>> {
        let (reply, answer) = oneshot::channel();
        self.events.send(Event::Question(self.modes.request(form)?.into(), reply)).ok().map(|()| answer)
    }
}

impl Client for Remote {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn ask(&self, question: &Prompt, is_settled: &dyn Fn() -> bool) -> Option<Answer> {
        let mut answer = self.put(&elicitation::form(question))?;
        loop {
            match RUNTIME.block_on(async { tokio::time::timeout(LOOK_EVERY, &mut answer).await }) {
                Ok(filled) => return elicitation::chosen(question, &filled.ok()??),
                // A request that has ended may have been given up, so another's approval must not make it run.
                Err(_) if !self.repeats_calls && is_settled() => return None,
                Err(_) => {}
            }
        }
    }

    fn patience(&self) -> Duration {
        PATIENCE
    }

    fn has_dialog(&self) -> bool {
        self.modes.fields
    }

    fn show(&self, form: &Form) -> Option<Filled> {
        self.put(form)?.blocking_recv().unwrap_or(Some(Filled::Dismissed))
    }

    fn progress(&self, task: &str, done: usize, total: usize) {
        *self.status.lock() = Some(format!("{task}: {done} of {total}"));
    }

    fn printed(&self, line: &str) {
        *self.status.lock() = Some(line.into());
    }

    fn relay(&self, progress: Option<Progress>) {
        let (count, last) = &mut *self.relayed.lock();
        if self.wants_progress && (*count < MAX_NOTES || last.elapsed() >= FLOOD_INTERVAL) {
            (*count, *last) = (*count + usize::from(progress.is_some()), Instant::now());
            let _ = self.events.send(Event::Progress(progress));
        }
    }
}
