//! One request in flight: its thread, its progress, and its questions.
//!
//! Up to revision 2025-11-25 a question is a request to the client during the call. From
//! 2026-07-28 the call ends with the question and is made again with the answer. The call's thread
//! waits either way, so what the person was shown is exactly what then runs.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::{BoxFuture, FutureExt, pending};
use parking_lot::Mutex;
use rmcp::{
    RoleServer,
    model::{ElicitRequest, InputRequiredResult, InputResponses, ProgressNotificationParam},
    service::RequestContext,
};
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_util::sync::DropGuard;

use super::{
    elicitation::{self, Modes},
    remote::{Event, Remote, Reply},
};
use crate::{
    Call, Library, Object, Progress,
    digest::random_token,
    execution::{Delivery, Served, cancelled},
};

/// How long a question waits for the person.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
const MAX_PARKED: usize = 64;
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A wrapped server's notes are the ones that count, so ours only keep the client waiting through a long silence.
const HEARTBEAT_BESIDE_SERVER: Duration = Duration::from_secs(15);

/// What a client asks for. A request that is made again must have the same.
#[derive(Clone, PartialEq)]
pub(super) struct Wish {
    pub(super) method: &'static str,
    pub(super) name: String,
    pub(super) arguments: Object,
}

pub(super) enum Outcome {
    Served(Served),
    Asks(InputRequiredResult),
}

pub(super) struct Exchange {
    wish: Wish,
    work: JoinHandle<Served>,
    remote: Arc<Remote>,
    events: mpsc::UnboundedReceiver<Event>,
    started: Instant,
    /// The last note that was sent. The protocol requires each to be further on.
    last: Option<Progress>,
    is_relaying: bool,
    _cancels_the_work: DropGuard,
}

/// Calls that wait for an answer, each under a random, single-use token.
#[derive(Default)]
pub(super) struct Parked(Mutex<HashMap<String, (Exchange, Reply)>>);

impl Parked {
    /// An answer that was never asked for finds nothing here, and so counts for nothing.
    pub(super) fn resume(
        &self,
        wish: &Wish,
        state: Option<&String>,
        responses: Option<&InputResponses>,
    ) -> Option<Exchange> {
        let (exchange, reply) = self.0.lock().remove(state?).filter(|(exchange, _)| exchange.wish == *wish)?;
        let _ = reply.send(elicitation::repeated_answer(responses));
        Some(exchange)
    }

    fn park(self: &Arc<Self>, exchange: Exchange, request: ElicitRequest, reply: Reply) -> InputRequiredResult {
        let token = random_token();
        let response = elicitation::input_required(request, &token);
        self.0.lock().insert(token.clone(), (exchange, reply));
        let parked = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            parked.0.lock().remove(&token);
        });
        response
    }
}

/// Asks in the client's dialog, for as long as the call wants the answer.
async fn put(request: ElicitRequest, mut reply: Reply, context: &RequestContext<RoleServer>) {
    tokio::select! {
        filled = elicitation::ask(request, &context.peer, PATIENCE) => drop(reply.send(filled)),
        () = reply.closed() => {}
    }
}

impl Exchange {
    pub(super) fn start(
        library: &Library,
        is_remote: bool,
        wish: Wish,
        work: fn(Wish, &Call) -> Served,
        context: &RequestContext<RoleServer>,
    ) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let name = context.client_info().map_or_else(|| "unnamed client".into(), |client| client.name);
        let modes = if is_remote { Modes::default() } else { Modes::of(context) };
        let remote = Arc::new(Remote::new(name, modes, context, sender));
        let call = Call::new(library.afresh(), remote.clone());
        let (call, own) = (if is_remote { call.over_http() } else { call }, wish.clone());
        let _cancels_the_work = call.cancel.clone().drop_guard();
        let work = tokio::task::spawn_blocking(move || work(own, &call));
        Self { wish, work, remote, events, started: Instant::now(), last: None, is_relaying: false, _cancels_the_work }
    }

    async fn report(&mut self, mut progress: Progress, context: &RequestContext<RoleServer>) {
        let Some(token) = context.meta.get_progress_token() else { return };
        progress.done = self.last.iter().fold(progress.done, |done, last| done.max(last.done.next_up()));
        let mut note = ProgressNotificationParam::new(token, progress.done);
        (note.total, note.message) = (progress.total, progress.message.clone());
        self.last = Some(progress);
        let _ = context.peer.notify_progress(note).await;
    }

    /// Our own progress is counted in seconds, so that it rises even while a tool says nothing.
    fn heartbeat(&self) -> Progress {
        let message = self.remote.status.lock().clone();
        match self.last.clone() {
            _ if !self.is_relaying => Progress {
                done: self.started.elapsed().as_secs_f64(),
                total: None,
                message: message.or(Some("running".into())),
            },
            Some(last) => Progress { message: message.or(last.message), ..last },
            None => Progress { done: 0.0, total: None, message },
        }
    }

    pub(super) async fn drive(mut self, context: &RequestContext<RoleServer>, parked: &Arc<Parked>) -> Outcome {
        let Remote { wants_progress, repeats_calls, .. } = *self.remote;
        let was_cancelled =
            || Served { result: cancelled().to_json(), media: Vec::new(), delivery: Delivery::default() };
        // A wrapped server may give up on its question and end the call, so the work is watched meanwhile.
        let mut question: BoxFuture<'_, ()> = pending().boxed();
        let served = loop {
            let silence = if self.is_relaying { HEARTBEAT_BESIDE_SERVER } else { HEARTBEAT };
            tokio::select! {
                biased;
                () = context.ct.cancelled() => break was_cancelled(),
                Some(event) = self.events.recv() => match event {
                    Event::Progress(None) => self.is_relaying = true,
                    Event::Progress(Some(progress)) => self.report(progress, context).await,
                    Event::Question(_, reply) if reply.is_closed() => {}
                    Event::Question(request, reply) if !repeats_calls => question = put(*request, reply, context).boxed(),
                    Event::Question(request, reply) if parked.0.lock().len() < MAX_PARKED => {
                        return Outcome::Asks(parked.park(self, *request, reply));
                    }
                    Event::Question(..) => {}
                },
                result = &mut self.work => break result.unwrap_or_else(|_| was_cancelled()),
                () = &mut question => question = pending().boxed(),
                () = tokio::time::sleep(silence), if wants_progress => self.report(self.heartbeat(), context).await,
            }
        };
        Outcome::Served(if context.ct.is_cancelled() {
            Served { delivery: Delivery::default(), ..served }
        } else {
            served
        })
    }
}
