//! The MCP client. It declares no capability: another server gets no roots, no model and no way to the person.
//!
//! Messages stay plain JSON. A local server can answer in under a millisecond, beside which the service loop and
//! the typed messages of `rmcp`'s client are a large cost. That client also alters numbers, and waits for ever on
//! a reply that it cannot parse.

mod http;
mod message;
mod pipes;
mod routing;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use ::http::HeaderMap;
use parking_lot::Mutex;
use rmcp::model::{ContentBlock, ProtocolVersion};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use url::Url;

pub(crate) use self::pipes::Pipes;
use self::{http::Http, pipes::Stdio};
use super::oauth::Tokens;
use crate::{Object, runtime::RUNTIME};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_TOOLS: usize = 5000;
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 16 << 20;
/// The id of the first request, which the protocol forbids us to cancel.
const OPENING: u64 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Era {
    /// Up to revision 2025-11-25.
    Handshake,
    /// From 2026-07-28.
    Discovery,
}

pub(crate) enum Failure {
    /// The server answered with an error, in these words.
    Refused(String),
    /// It wants credentials, as this challenge says.
    SignIn(String),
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
}

impl Transport {
    async fn notify(&self, message: Value) -> Result<(), Failure> {
        match self {
            Self::Stdio(stdio) => stdio.send(message).await,
            Self::Http(http) => Box::pin(http.send(message)).await,
        }
    }
}

pub(crate) struct Session {
    transport: Transport,
    /// What the server says of itself.
    pub(crate) description: Value,
    next_id: AtomicU64,
    /// From 2026-07-28 each request says who we are.
    meta: Option<Value>,
    /// By tool, as its last listing had it.
    repeated: Mutex<HashMap<String, routing::Repeated>>,
    /// Reads what the server sends, until the session is dropped.
    reader: JoinSet<()>,
}

/// Tells the server to stop if it is dropped while it has an id.
struct Asked<'a>(Option<u64>, &'a Session);

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        let (Some(id), session) = (self.0.filter(|id| *id != OPENING), self.1) else { return };
        match &session.transport {
            Transport::Stdio(stdio) => stdio.settle(Some(id), Err(Failure::Gone)),
            // From 2026-07-28, closing the request's own connection is the way to cancel it.
            Transport::Http(_) if session.meta.is_some() => return,
            Transport::Http(_) => {}
        }
        let (notice, transport) =
            (json!({"method": "notifications/cancelled", "params": {"requestId": id}}), session.transport.clone());
        RUNTIME.spawn(async move { transport.notify(notice).await });
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(Failure::Timeout(limit)))
}

impl Session {
    pub(crate) async fn over_pipes((output, input): Pipes, era: Era, limit: Duration) -> Result<Self, Failure> {
        let (stdio, mut reader) = (Arc::new(Stdio::new(input)), JoinSet::new());
        reader.spawn(stdio.clone().read(output));
        within(limit, Self::open(Transport::Stdio(stdio), reader, era)).await
    }

    /// Redirects are not followed, so the headers reach only `url`.
    pub(crate) async fn over_http(
        url: &Url,
        headers: HeaderMap,
        tokens: Option<Tokens>,
        era: Era,
        limit: Duration,
    ) -> Result<Self, Failure> {
        within(limit, async {
            let bearer = match tokens.filter(Tokens::exist) {
                Some(tokens) => Some(tokens.bearer().await.map_err(Failure::Other)?),
                None => None,
            };
            let http = Arc::new(Http::new(url.clone(), headers, bearer));
            let mut session = Self::open(Transport::Http(http.clone()), JoinSet::new(), era).await?;
            session.reader.spawn(http.listen());
            Ok(session)
        })
        .await
    }

    async fn open(transport: Transport, reader: JoinSet<()>, era: Era) -> Result<Self, Failure> {
        let (description, meta, repeated) = Default::default();
        let mut session = Self { transport, description, next_id: OPENING.into(), meta, repeated, reader };
        let client = json!({"name": "lilux", "version": env!("CARGO_PKG_VERSION")});
        if era == Era::Handshake {
            let version = ProtocolVersion::LATEST_WITH_INITIALIZE;
            let offer = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": client});
            let answer = session.request("initialize", offer).await?;
            let unnamed = || Failure::Other("its answer to `initialize` names no protocol version".into());
            session.set_version(answer["protocolVersion"].as_str().ok_or_else(unnamed)?);
            session.description = answer["serverInfo"].clone();
            session.transport.notify(json!({"method": "notifications/initialized"})).await?;
        } else {
            let version = json!(ProtocolVersion::LATEST);
            session.set_version(ProtocolVersion::LATEST.as_str());
            session.meta = Some(json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientInfo": client,
                "io.modelcontextprotocol/clientCapabilities": {},
            }));
            let answer = session.request("server/discover", json!({})).await?;
            if !answer["supportedVersions"].as_array().is_some_and(|all| all.contains(&version)) {
                return Err(Failure::Other(format!("it does not speak protocol version {version}")));
            }
            session.description = answer["_meta"]["io.modelcontextprotocol/serverInfo"].clone();
        }
        Ok(session)
    }

    fn set_version(&self, version: &str) {
        if let Transport::Http(http) = &self.transport {
            http.set_version(version);
        }
    }

    /// Whether requests carry the headers of [`routing`].
    fn is_routed(&self) -> bool {
        self.meta.is_some() && matches!(self.transport, Transport::Http(_))
    }

    async fn request(&self, method: &str, mut params: Value) -> Reply {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let headers = self.is_routed().then(|| {
            let repeated = self.repeated.lock().get(params["name"].as_str().unwrap_or_default()).cloned();
            routing::headers(method, &params, &repeated.unwrap_or_default())
        });
        self.meta.iter().for_each(|meta| params["_meta"] = meta.clone());
        let message = Value::from_iter([("id", id.into()), ("method", method.into()), ("params", params)]);
        let mut asked = Asked(Some(id), self);
        let reply = match &self.transport {
            Transport::Stdio(stdio) => stdio.request(id, message).await,
            // The future is boxed, or each local call would pay for copying it.
            Transport::Http(http) => Box::pin(http.request(id, message, headers.unwrap_or_default())).await,
        };
        asked.0 = None;
        reply
    }

    /// Whether the server has announced a change since this was last asked.
    pub(crate) fn take_list_changed(&self) -> bool {
        match &self.transport {
            Transport::Stdio(stdio) => &stdio.list_changed,
            Transport::Http(http) => &http.list_changed,
        }
        .swap(false, Ordering::Relaxed)
    }

    /// Every page, as JSON, so that one odd definition does not hide the others.
    pub(crate) async fn tools(&self, limit: Duration) -> Result<Vec<Value>, Failure> {
        within(limit, async {
            let (mut tools, mut cursor, mut bytes) = (Vec::<Value>::new(), None::<String>, 0);
            for _ in 0..MAX_PAGES {
                let mut page =
                    self.request("tools/list", cursor.map(|cursor| ("cursor", cursor)).into_iter().collect()).await?;
                bytes += page.to_string().len();
                let Some(listed) = page.get_mut("tools").and_then(Value::as_array_mut) else {
                    return Err(Failure::Other("its list of tools is malformed".into()));
                };
                tools.append(listed);
                cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(String::from);
                if tools.len() > MAX_TOOLS || bytes > MAX_LIST_BYTES {
                    return Err(Failure::TooLarge);
                } else if cursor.is_none() {
                    let repeated =
                        |tool: &Value| Some((tool["name"].as_str()?.into(), routing::repeated(&tool["inputSchema"])));
                    *self.repeated.lock() = tools.iter().filter(|_| self.is_routed()).filter_map(repeated).collect();
                    return Ok(tools);
                }
            }
            Err(Failure::Other(format!("its list of tools goes on past {MAX_PAGES} pages")))
        })
        .await
    }

    /// Returns an object. If the wait is given up, the server is told to stop.
    pub(crate) async fn call(&self, name: &str, arguments: &Object, limit: Duration) -> Reply {
        let result = within(limit, self.request("tools/call", json!({"name": name, "arguments": arguments}))).await?;
        if result.get("resultType").is_some_and(|kind| kind.is_string() && kind != "complete") {
            return Err(Failure::Refused("it needs input or a task, which a wrapped server cannot have".into()));
        }
        let is_block = |block: &Value| {
            (block["type"] == "text" && block["text"].is_string()) || ContentBlock::deserialize(block).is_ok()
        };
        let content = &result["content"];
        let is_sound =
            result.is_object() && content.as_array().map_or(content.is_null(), |all| all.iter().all(is_block));
        if is_sound { Ok(result) } else { Err(Failure::Other("its result is malformed".into())) }
    }

    pub(crate) fn is_closed(&self) -> bool {
        matches!(&self.transport, Transport::Stdio(stdio) if stdio.is_closed())
    }

    pub(crate) async fn close(self) {
        let closing = async {
            match &self.transport {
                Transport::Stdio(stdio) => stdio.close().await,
                Transport::Http(http) => http.close().await,
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(2), closing).await;
    }
}
