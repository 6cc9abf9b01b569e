//! The MCP client.
//!
//! Messages stay plain JSON. A local server can answer in under a millisecond, beside which the service loop and
//! the typed messages of `rmcp`'s client are a large cost. That client also alters numbers, and waits for ever on
//! a reply that it cannot parse.

mod conversation;
mod endpoint;
mod http;
mod inbox;
mod lists;
mod message;
mod pipes;
mod routing;
mod sse;
mod tasks;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use ::http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use rmcp::model::{ProtocolVersion, TASKS_EXTENSION_ID};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use url::Url;

use self::{endpoint::Endpoint, http::Http, inbox::Inbox, pipes::Stdio, sse::Sse};
pub(crate) use self::{inbox::Listener, lists::List, pipes::Pipes};
use super::oauth::Tokens;
use crate::runtime::RUNTIME;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// The id of the first request, which the protocol forbids us to cancel.
const OPENING: u64 = 0;
/// How long the first call waits for the side stream, since a server drops what it would have sent there.
const SIDE_STREAM_PATIENCE: Duration = Duration::from_millis(250);
/// A server of another transport may hold a stream open, and never name an endpoint in it.
const ENDPOINT_PATIENCE: Duration = Duration::from_secs(10);

/// How a session begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opening {
    /// Up to revision 2025-11-25.
    Handshake,
    /// From 2026-07-28.
    Discovery,
    /// The handshake, over HTTP+SSE.
    EventStream,
}

pub(crate) enum Failure {
    /// The server answered with an error, in these words.
    Refused(String),
    /// The same, about the protocol's version.
    Version(String),
    /// The same, until the person has been to the pages of these elicitations.
    Visit(String, Vec<Value>),
    /// It wants credentials, as this challenge says.
    SignIn(String),
    /// It sends us on to this address of another origin.
    Elsewhere(String),
    /// The connection ended, perhaps after the request arrived.
    Gone,
    /// The connection had ended before the request was sent.
    Unsent,
    Timeout(Duration),
    TooLarge,
    /// It answered, with something that is not JSON.
    Unreadable(String),
    Other(String),
}

type Reply = Result<Value, Failure>;

#[derive(Clone)]
enum Transport {
    Stdio(Arc<Stdio>),
    Http(Arc<Http>),
    Sse(Arc<Sse>),
}

impl Transport {
    /// The futures of HTTP are boxed, or each local call would pay for copying them.
    async fn send(&self, message: Value) -> Result<(), Failure> {
        match self {
            Self::Stdio(stdio) => stdio.send(message).await,
            Self::Http(http) => Box::pin(http.send(message)).await,
            Self::Sse(sse) => Box::pin(sse.send(message)).await,
        }
    }
}

/// What a server says of itself as a session begins.
#[derive(Default)]
pub(crate) struct Greeting {
    pub(crate) info: Value,
    pub(crate) capabilities: Value,
    pub(crate) instructions: String,
}

/// What only a tool's listing tells of how to call it.
#[derive(Clone, Default)]
struct Manner {
    repeated: routing::Repeated,
    needs_task: bool,
}

/// Makes requests. Clones share the connection.
#[derive(Clone)]
struct Line {
    transport: Transport,
    inbox: Arc<Inbox>,
    next_id: Arc<AtomicU64>,
    /// From 2026-07-28 each request says who we are.
    meta: Option<Arc<Value>>,
}

pub(crate) struct Session {
    line: Line,
    pub(crate) greeting: Greeting,
    /// By tool, as its last listing had it.
    manners: Mutex<HashMap<String, Manner>>,
    /// Reads what the server sends, until the session is dropped.
    reader: JoinSet<()>,
}

/// Tells the server to stop if it is dropped while it has an id.
struct Asked<'a>(Option<u64>, &'a Line);

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        let (Some(id), line) = (self.0.filter(|id| *id != OPENING), self.1) else { return };
        line.inbox.settle(Some(id), Err(Failure::Gone));
        // From 2026-07-28, closing the request's own connection is the way to cancel it.
        if !line.is_routed() {
            let (notice, transport) =
                (json!({"method": "notifications/cancelled", "params": {"requestId": id}}), line.transport.clone());
            RUNTIME.spawn(async move { transport.send(notice).await });
        }
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(Failure::Timeout(limit)))
}

impl Line {
    /// Whether requests carry the headers of [`routing`].
    fn is_routed(&self) -> bool {
        self.meta.is_some() && matches!(self.transport, Transport::Http(_))
    }

    fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    async fn request(&self, method: &str, params: Value) -> Reply {
        self.request_for(None, &Vec::new(), method, params).await
    }

    /// `token` is that of the call which the request is a part of.
    async fn request_for(
        &self,
        token: Option<u64>,
        repeated: &routing::Repeated,
        method: &str,
        mut params: Value,
    ) -> Reply {
        let (id, headers) = (self.next_id(), self.is_routed().then(|| routing::headers(method, &params, repeated)));
        self.meta.iter().for_each(|meta| params["_meta"] = Value::clone(meta));
        if let Some(token) = token.filter(|_| !method.starts_with("tasks/")) {
            params["_meta"]["progressToken"] = token.into();
        }
        let message = Value::from_iter([("id", id.into()), ("method", method.into()), ("params", params)]);
        let mut asked = Asked(Some(id), self);
        let reply = match &self.transport {
            Transport::Http(http) => Box::pin(http.request((id, token), message, headers.unwrap_or_default())).await,
            shared => self.inbox.reply_to(id, shared.send(message)).await,
        };
        asked.0 = None;
        reply
    }

    fn set_version(&self, version: &str) {
        let endpoint = match &self.transport {
            Transport::Stdio(_) => return,
            Transport::Http(http) => &http.endpoint,
            Transport::Sse(sse) => &sse.endpoint,
        };
        HeaderValue::try_from(version)
            .into_iter()
            .for_each(|value| _ = endpoint.headers.lock().insert("mcp-protocol-version", value));
    }
}

impl Session {
    /// `roots` are the folders that the server is told of.
    pub(crate) async fn over_pipes(
        (output, input): Pipes,
        roots: Value,
        opening: Opening,
        limit: Duration,
    ) -> Result<Self, Failure> {
        let (stdio, inbox, mut reader) = (Arc::new(Stdio::new(input)), Arc::new(Inbox::new(roots)), JoinSet::new());
        reader.spawn(stdio.clone().read(output, inbox.clone()));
        within(limit, Self::open(Transport::Stdio(stdio), inbox, reader, opening)).await
    }

    /// The headers and the tokens reach only the origin of `url`.
    pub(crate) async fn over_http(
        url: &Url,
        headers: HeaderMap,
        tokens: Option<Tokens>,
        opening: Opening,
        limit: Duration,
    ) -> Result<Self, Failure> {
        within(limit, async {
            let bearer = tokens.filter(Tokens::exist);
            let (endpoint, inbox) = (Endpoint::new(url.clone(), headers, bearer), Arc::new(Inbox::new(json!([]))));
            let mut reader = JoinSet::new();
            if opening == Opening::EventStream {
                let sse =
                    tokio::time::timeout(ENDPOINT_PATIENCE, Sse::open(endpoint, inbox.clone(), &mut reader)).await;
                let sse = sse.map_err(|_| Failure::Refused("a stream that names no endpoint".into()))??;
                return Self::open(Transport::Sse(sse), inbox, reader, opening).await;
            }
            let (http, (opened, is_open)) =
                (Arc::new(Http { endpoint, inbox: inbox.clone() }), tokio::sync::oneshot::channel());
            let mut session = Self::open(Transport::Http(http.clone()), inbox, reader, opening).await?;
            session.reader.spawn(http.listen(opened));
            let _ = tokio::time::timeout(SIDE_STREAM_PATIENCE, is_open).await;
            Ok(session)
        })
        .await
    }

    /// The capabilities are the same for every client and every setting, since a server's list of tools can depend on them.
    async fn open(
        transport: Transport,
        inbox: Arc<Inbox>,
        reader: JoinSet<()>,
        opening: Opening,
    ) -> Result<Self, Failure> {
        let mut line = Line { transport, inbox, next_id: Arc::new(OPENING.into()), meta: None };
        let client = json!({"name": "lilux", "version": env!("CARGO_PKG_VERSION")});
        let mut capabilities = json!({"elicitation": {"form": {}, "url": {}}, "roots": {}, "sampling": {}});
        let answer = if opening == Opening::Discovery {
            let version = json!(ProtocolVersion::LATEST);
            line.set_version(ProtocolVersion::LATEST.as_str());
            capabilities["extensions"] = json!({TASKS_EXTENSION_ID: {}});
            line.meta = Some(Arc::new(json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientInfo": client,
                "io.modelcontextprotocol/clientCapabilities": capabilities,
            })));
            let answer = match line.request("server/discover", json!({})).await {
                // Behind a balancer in the middle of an upgrade, the next instance may know the version.
                Err(Failure::Version(_)) => line.request("server/discover", json!({})).await,
                answer => answer,
            }?;
            if !answer["supportedVersions"].as_array().is_some_and(|all| all.contains(&version)) {
                return Err(Failure::Version(format!("it does not speak protocol version {version}")));
            }
            answer
        } else {
            let version = ProtocolVersion::LATEST_WITH_INITIALIZE;
            let offer = json!({"protocolVersion": version, "capabilities": capabilities, "clientInfo": client});
            let answer = line.request("initialize", offer).await?;
            let unnamed = || Failure::Version("its answer to `initialize` names no protocol version".into());
            line.set_version(answer["protocolVersion"].as_str().ok_or_else(unnamed)?);
            line.transport.send(json!({"method": "notifications/initialized"})).await?;
            answer
        };
        let greeting = Greeting {
            info: answer.get("serverInfo").unwrap_or(&answer["_meta"]["io.modelcontextprotocol/serverInfo"]).clone(),
            capabilities: answer["capabilities"].clone(),
            instructions: answer["instructions"].as_str().unwrap_or_default().into(),
        };
        Ok(Self { line, greeting, manners: Mutex::default(), reader })
    }

    pub(crate) fn is_event_stream(&self) -> bool {
        matches!(self.line.transport, Transport::Sse(_))
    }

    pub(crate) fn is_of_discovery(&self) -> bool {
        self.line.meta.is_some()
    }

    /// Whether the server has announced a change of its tools or prompts since this was last asked.
    pub(crate) fn take_list_changed(&self) -> bool {
        self.line.inbox.list_changed.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.line.inbox.is_closed()
    }

    pub(crate) async fn close(self) {
        let closing = async {
            match &self.line.transport {
                Transport::Stdio(stdio) => stdio.close().await,
                Transport::Http(http) => http.close().await,
                Transport::Sse(_) => {}
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(2), closing).await;
    }
}
