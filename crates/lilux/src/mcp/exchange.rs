//! One tool call in flight: its thread, its progress, and its questions.
//!
//! Up to revision 2025-11-25 a question is a request to the client during the call. From
//! 2026-07-28 the call ends with the question and is made again with the answer. The call's thread
//! waits either way, so what the person was shown is exactly what then runs.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rmcp::{
    RoleServer,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ProgressNotificationParam,
        ProtocolVersion,
    },
    service::RequestContext,
};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use tokio_util::sync::DropGuard;

use super::elicitation;
use crate::{
    Answer, Call, Client, Library, Object, Prompt,
    digest::random_token,
    execution::{Delivery, Served, cancelled},
};

/// How long a question waits for the person.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
const MAX_PARKED: usize = 64;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);

type Asked = (Prompt, oneshot::Sender<Option<Answer>>);

/// The client, as the call's thread sees it.
struct Remote {
    name: String,
    /// `None` if the client cannot show a form, or is not known to be the person's own.
    questions: Option<mpsc::UnboundedSender<Asked>>,
    status: Mutex<Option<String>>,
}

impl Client for Remote {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn ask(&self, question: &Prompt) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        self.questions.as_ref()?.send((question.clone(), reply)).ok()?;
        answer.blocking_recv().ok()?
    }

    fn progress(&self, task: &str, done: usize, total: usize) {
        *self.status.lock() = Some(format!("{task}: {done} of {total}"));
    }

    fn printed(&self, line: &str) {
        *self.status.lock() = Some(line.into());
    }
}

pub(super) struct Exchange {
    /// The tool and its arguments. A repeated call must have the same.
    request: (String, Object),
    work: JoinHandle<Served>,
    remote: Arc<Remote>,
    questions: mpsc::UnboundedReceiver<Asked>,
    started: Instant,
    _cancels_the_work: DropGuard,
}

/// Calls that wait for an answer, each under a random, single-use token.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, (Exchange, Asked)>>);

impl Parked {
    /// An answer that was never asked for finds nothing here, and so counts for nothing.
    pub(super) fn resume(&self, request: &CallToolRequestParams) -> Option<Exchange> {
        let (exchange, (question, reply)) = self.0.lock().remove(request.request_state.as_ref()?)?;
        let (tool, arguments) = &exchange.request;
        if *tool != request.name || *arguments != request.arguments.clone().unwrap_or_default() {
            return None;
        }
        let _ = reply.send(elicitation::repeated_answer(&question, request));
        Some(exchange)
    }

    fn park(self: &Arc<Self>, exchange: Exchange, asked: Asked) -> CallToolResponse {
        let token = random_token();
        let response = elicitation::input_required(&asked.0, &token);
        self.0.lock().insert(token.clone(), (exchange, asked));
        let parked = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            parked.0.lock().remove(&token);
        });
        response
    }
}

impl Exchange {
    pub(super) fn start(
        library: &Library,
        is_remote: bool,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Self {
        let (sender, questions) = mpsc::unbounded_channel();
        let remote = Arc::new(Remote {
            name: context.client_info().map_or_else(|| "unnamed client".into(), |client| client.name),
            questions: (!is_remote && elicitation::is_supported(context)).then_some(sender),
            status: Mutex::default(),
        });
        let call = Call::new(library.afresh(), remote.clone());
        let call = if is_remote { call.over_http() } else { call };
        let _cancels_the_work = call.cancel.clone().drop_guard();
        let request = (request.name.into_owned(), request.arguments.unwrap_or_default());
        let (tool, arguments) = request.clone();
        let work = tokio::task::spawn_blocking(move || call.serve(&tool, arguments));
        Self { request, work, remote, questions, started: Instant::now(), _cancels_the_work }
    }

    pub(super) async fn drive(
        mut self,
        context: &RequestContext<RoleServer>,
        parked: &Arc<Parked>,
    ) -> (CallToolResponse, Delivery) {
        let token = context.meta.get_progress_token();
        let repeats_calls =
            context.protocol_version().is_some_and(|v| v.as_str() >= ProtocolVersion::V_2026_07_28.as_str());
        let was_cancelled =
            || Served { result: cancelled().to_json(), media: Vec::new(), delivery: Delivery::default() };
        let Served { result, media, delivery } = loop {
            tokio::select! {
                result = &mut self.work => break result.unwrap_or_else(|_| was_cancelled()),
                () = context.ct.cancelled() => break was_cancelled(),
                Some((question, reply)) = self.questions.recv() => {
                    if repeats_calls && parked.0.lock().len() < MAX_PARKED {
                        return (parked.park(self, (question, reply)), Delivery::default());
                    } else if !repeats_calls {
                        let answer = context.ct.run_until_cancelled(elicitation::ask(&question, context, PATIENCE)).await;
                        let _ = reply.send(answer.flatten());
                    }
                }
                () = tokio::time::sleep(PROGRESS_INTERVAL), if token.is_some() => {
                    let Some(token) = token.clone() else { continue };
                    // Progress is counted in seconds, because the protocol requires it to rise even while a tool says
                    // nothing.
                    let mut progress = ProgressNotificationParam::new(token, self.started.elapsed().as_secs_f64());
                    progress.message = Some(self.remote.status.lock().clone().unwrap_or_else(|| "running".into()));
                    let _ = context.peer.notify_progress(progress).await;
                }
            }
        };
        // No `structuredContent`: some clients then hide the text, and others count both.
        let block = |block: serde_json::Value| {
            serde::Deserialize::deserialize(&block).unwrap_or_else(|_| ContentBlock::text(block.to_string()))
        };
        let media = media.into_iter().map(block);
        let content = [ContentBlock::text(result.to_string())].into_iter().chain(media).collect();
        let result =
            if result["status"] == "error" { CallToolResult::error(content) } else { CallToolResult::success(content) };
        (result.into(), if context.ct.is_cancelled() { Delivery::default() } else { delivery })
    }
}
