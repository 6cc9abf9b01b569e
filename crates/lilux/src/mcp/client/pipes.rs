//! The stdio transport: lines of JSON on a program's standard streams. A call's own thread writes its request.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    process::ChildStdout,
    sync::oneshot,
};

use super::{
    Failure, MAX_MESSAGE_BYTES, OPENING, Reply,
    message::{Incoming, Outline},
};

/// How long reading may pause to answer a server that is not reading itself.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

type Input = Box<dyn AsyncWrite + Send + Unpin>;
pub(crate) type Pipes = (ChildStdout, Input);

pub(super) struct Stdio {
    /// With what is not yet written, so that an abandoned call leaves no half line. `None` once closed.
    input: tokio::sync::Mutex<Option<(Input, VecDeque<u8>)>>,
    /// `None` once the server has hung up.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<Reply>>>>,
    pub(super) list_changed: AtomicBool,
}

impl Stdio {
    pub(super) fn new(input: Input) -> Self {
        let (input, waiting) = (Some((input, VecDeque::new())).into(), Some(HashMap::new()).into());
        Self { input, waiting, list_changed: false.into() }
    }

    pub(super) async fn request(&self, id: u64, message: Value) -> Reply {
        let (sender, reply) = oneshot::channel();
        self.waiting.lock().as_mut().ok_or(Failure::Unsent)?.insert(id, sender);
        self.send(message).await?;
        reply.await.unwrap_or(Err(Failure::Gone))
    }

    pub(super) async fn send(&self, mut message: Value) -> Result<(), Failure> {
        message["jsonrpc"] = "2.0".into();
        let mut input = self.input.lock().await;
        let (pipe, unsent) = input.as_mut().ok_or(Failure::Unsent)?;
        unsent.extend(format!("{message}\n").as_bytes());
        // A pipe that cannot be written has no reader.
        pipe.write_all_buf(unsent).await.map_err(|_| Failure::Unsent)?;
        *unsent = VecDeque::new();
        pipe.flush().await.map_err(|_| Failure::Unsent)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.waiting.lock().is_none()
    }

    pub(super) async fn close(&self) {
        *self.input.lock().await = None;
    }

    /// Hands `reply` to whoever waits under `id`, if anyone still does.
    pub(super) fn settle(&self, id: Option<u64>, reply: Reply) {
        if let Some(caller) = id.and_then(|id| self.waiting.lock().as_mut()?.remove(&id)) {
            let _ = caller.send(reply);
        }
    }

    pub(super) async fn read(self: Arc<Self>, output: ChildStdout) {
        let (mut output, mut too_large) = (BufReader::new(output), None::<Outline>);
        loop {
            let mut line = Vec::new();
            let length = (&mut output).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await.unwrap_or(0);
            match (too_large.take(), line.ends_with(b"\n")) {
                (_, false) if length < MAX_MESSAGE_BYTES => break,
                (None, true) => self.receive(&line).await,
                (outline, is_whole) => {
                    let mut outline = outline.unwrap_or_default();
                    outline.extend(&line);
                    if is_whole {
                        self.settle(outline.reply_to(), Err(Failure::TooLarge))
                    } else {
                        too_large = Some(outline)
                    }
                }
            }
        }
        *self.waiting.lock() = None;
    }

    /// Servers also print banners and logs here, which are passed over.
    async fn receive(&self, line: &[u8]) {
        match Incoming::parse(line) {
            // An error with no id can only be placed while nothing but the first request has been sent.
            Ok(Incoming::Reply(id, reply)) => self.settle(id.or(Some(OPENING)), reply),
            Ok(Incoming::Request(answer)) => drop(tokio::time::timeout(ANSWER_PATIENCE, self.send(answer)).await),
            Ok(Incoming::ToolsChanged) => self.list_changed.store(true, Ordering::Relaxed),
            Ok(Incoming::Other) => {}
            // A reply that cannot be parsed fails its request, which would otherwise wait for ever.
            Err(cause) => {
                let mut outline = Outline::default();
                outline.extend(line);
                self.settle(outline.reply_to(), Err(Failure::Unreadable(cause)));
            }
        }
    }
}
