//! A server that is spoken to over pipes, in lines of JSON-RPC.
//!
//! A call's own thread writes its request, and messages stay plain JSON. Such a server can answer in
//! under a millisecond, beside which `rmcp`'s service loop and typed messages are a large cost.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rmcp::model::{ContentBlock, ErrorCode, ProtocolVersion};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    process::ChildStdout,
    sync::oneshot,
    task::JoinSet,
};

use super::{CLIENT_NAME, Era, Failure, MAX_MESSAGE_BYTES};
use crate::{
    Object,
    json::{Nesting, mend},
    runtime::RUNTIME,
};

const MAX_OUTLINE: usize = 4 << 10;
/// The id of the first request, which the protocol forbids us to cancel.
const OPENING: u64 = 0;
/// How long reading may pause to answer a server that is not reading itself.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

type Input = Box<dyn AsyncWrite + Send + Unpin>;
pub(crate) type Pipes = (ChildStdout, Input);
type Reply = Result<Value, Failure>;

struct Shared {
    /// With what is not yet written, so that an abandoned call leaves no half line. `None` once closed.
    input: tokio::sync::Mutex<Option<(Input, VecDeque<u8>)>>,
    /// `None` once the server has hung up.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<Reply>>>>,
    list_changed: AtomicBool,
}

pub(super) struct Local {
    pub(super) description: Value,
    shared: Arc<Shared>,
    next_id: AtomicU64,
    /// From 2026-07-28 each request says who we are.
    meta: Option<Value>,
    _reader: JoinSet<()>,
}

/// Tells the server to stop if it is dropped before the reply.
struct Asked<'a>(u64, &'a Arc<Shared>);

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        let Self(id, shared) = *self;
        if shared.stop_waiting(id).is_some() && id != OPENING {
            let notice = json!({"method": "notifications/cancelled", "params": {"requestId": id}});
            let shared = shared.clone();
            RUNTIME.spawn(async move { shared.send(notice).await });
        }
    }
}

/// A message's own keys and values without what is nested in them: enough to tell whose reply it
/// is when it is too large or too deep to read.
#[derive(Default)]
struct Outline(Vec<u8>, Nesting);

impl Outline {
    fn extend(&mut self, bytes: &[u8]) {
        let room = MAX_OUTLINE.saturating_sub(self.0.len());
        self.0.extend(bytes.iter().filter(|&&byte| self.1.depth_of(byte) <= 1).take(room));
    }

    fn reply_to(&self) -> Option<u64> {
        #[derive(Deserialize)]
        struct Envelope {
            id: Value,
            method: Option<IgnoredAny>,
        }
        let text = String::from_utf8_lossy(&self.0);
        let envelope: Envelope = serde_json::from_str(&mend(text.trim_start_matches('\u{feff}'))).ok()?;
        request_id(&envelope.id).filter(|_| envelope.method.is_none())
    }
}

fn request_id(id: &Value) -> Option<u64> {
    id.as_u64().or_else(|| id.as_str()?.parse().ok())
}

impl Local {
    pub(super) async fn open((output, input): Pipes, era: Era) -> Result<Self, Failure> {
        let (input, waiting) = (Some((input, VecDeque::new())).into(), Some(HashMap::new()).into());
        let shared = Arc::new(Shared { input, waiting, list_changed: false.into() });
        let mut _reader = JoinSet::new();
        _reader.spawn(shared.clone().read(output));
        let mut own = Self { description: Value::Null, shared, next_id: OPENING.into(), meta: None, _reader };
        let client = json!({"name": CLIENT_NAME, "version": env!("CARGO_PKG_VERSION")});
        if era == Era::Handshake {
            let version = ProtocolVersion::LATEST_WITH_INITIALIZE;
            let offer = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client});
            let answer = own.request("initialize", offer).await?;
            if !answer["protocolVersion"].is_string() {
                return Err(Failure::Other("its answer to `initialize` names no protocol version".into()));
            }
            own.description = answer["serverInfo"].clone();
            own.shared.send(json!({"method": "notifications/initialized"})).await?;
        } else {
            let version = json!(ProtocolVersion::LATEST);
            own.meta = Some(json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientInfo": client,
                "io.modelcontextprotocol/clientCapabilities": {},
            }));
            let answer = own.request("server/discover", json!({})).await?;
            if !answer["supportedVersions"].as_array().is_some_and(|all| all.contains(&version)) {
                return Err(Failure::Other(format!("it does not speak protocol version {version}")));
            }
            own.description = answer["_meta"]["io.modelcontextprotocol/serverInfo"].clone();
        }
        Ok(own)
    }

    async fn request(&self, method: &str, mut params: Value) -> Reply {
        let (id, (sender, reply)) = (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.shared.waiting.lock().as_mut().ok_or(Failure::Unsent)?.insert(id, sender);
        let _asked = Asked(id, &self.shared);
        self.meta.iter().for_each(|meta| params["_meta"] = meta.clone());
        let message = [("id", id.into()), ("method", method.into()), ("params", params)];
        self.shared.send(Value::from_iter(message)).await?;
        reply.await.unwrap_or(Err(Failure::Gone))
    }

    pub(super) async fn list(&self, cursor: Option<String>) -> Reply {
        self.request("tools/list", cursor.map(|cursor| ("cursor", cursor)).into_iter().collect()).await
    }

    pub(super) async fn call(&self, name: &str, arguments: &Object) -> Reply {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments})).await?;
        if result.get("resultType").is_some_and(|kind| kind.is_string() && kind != "complete") {
            return Err(Failure::incomplete());
        }
        let is_block = |block: &Value| {
            (block["type"] == "text" && block["text"].is_string()) || ContentBlock::deserialize(block).is_ok()
        };
        let content = &result["content"];
        let is_sound =
            result.is_object() && content.as_array().map_or(content.is_null(), |all| all.iter().all(is_block));
        if is_sound { Ok(result) } else { Err(Failure::Other("its result is malformed".into())) }
    }

    pub(super) fn take_list_changed(&self) -> bool {
        self.shared.list_changed.swap(false, Ordering::Relaxed)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.shared.waiting.lock().is_none()
    }

    pub(super) async fn close(self) {
        *self.shared.input.lock().await = None;
    }
}

impl Shared {
    async fn send(&self, mut message: Value) -> Result<(), Failure> {
        message["jsonrpc"] = "2.0".into();
        let mut input = self.input.lock().await;
        let (pipe, unsent) = input.as_mut().ok_or(Failure::Unsent)?;
        unsent.extend(format!("{message}\n").as_bytes());
        // A pipe that cannot be written has no reader.
        pipe.write_all_buf(unsent).await.map_err(|_| Failure::Unsent)?;
        *unsent = VecDeque::new();
        pipe.flush().await.map_err(|_| Failure::Unsent)
    }

    fn stop_waiting(&self, id: u64) -> Option<oneshot::Sender<Reply>> {
        self.waiting.lock().as_mut()?.remove(&id)
    }

    fn settle(&self, id: Option<u64>, reply: Reply) {
        if let Some(caller) = id.and_then(|id| self.stop_waiting(id)) {
            let _ = caller.send(reply);
        }
    }

    async fn read(self: Arc<Self>, output: ChildStdout) {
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
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let mended = |_| {
            let text = str::from_utf8(line).map_err(|error| error.to_string())?;
            serde_json::from_str(&mend(text)).map_err(|error| error.to_string())
        };
        let mut message = match serde_json::from_slice::<Object>(line).or_else(mended) {
            Ok(message) => message,
            // A reply that cannot be parsed fails its request, which would otherwise wait for ever.
            Err(error) => {
                let mut outline = Outline::default();
                outline.extend(line);
                return self.settle(outline.reply_to(), Err(Failure::Unreadable(error)));
            }
        };
        let [id, method, result, error] =
            ["id", "method", "result", "error"].map(|key| message.remove(key).filter(|value| !value.is_null()));
        let ours = id.as_ref().and_then(request_id);
        match (method, id, error) {
            (Some(method), None, _) => {
                self.list_changed.fetch_or(method == "notifications/tools/list_changed", Ordering::Relaxed);
            }
            (Some(method), Some(id), _) => {
                let unknown = json!({"code": ErrorCode::METHOD_NOT_FOUND, "message": "Method not found"});
                let answer = if method == "ping" { ("result", json!({})) } else { ("error", unknown) };
                let _ = tokio::time::timeout(ANSWER_PATIENCE, self.send(Value::from_iter([("id", id), answer]))).await;
            }
            // An error with no id can only be placed while nothing but the first request has been sent.
            (None, id, Some(error)) if message.contains_key("jsonrpc") => {
                let words = error["message"].as_str().map_or_else(|| error.to_string(), String::from);
                self.settle(if id.is_none() { Some(OPENING) } else { ours }, Err(Failure::Refused(words)));
            }
            _ if message.contains_key("jsonrpc") => self.settle(ours, Ok(result.unwrap_or_default())),
            _ => {}
        }
    }
}
