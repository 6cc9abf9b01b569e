//! The Streamable HTTP transport: each message is a POST, answered with JSON or with a stream of events.

use std::{
    io::{self, ErrorKind},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::StreamExt;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use reqwest::Response;
use serde_json::Value;
use sse_stream::SseStream;
use url::Url;

use super::{Failure, MAX_MESSAGE_BYTES, Reply, message::Incoming};
use crate::{error::shorten, http_client, mcp::oauth::Bearer};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";
/// The wait before a stream that ended early is taken up again, unless the server names another.
const RECONNECT: Duration = Duration::from_secs(1);

pub(super) struct Http {
    url: Url,
    /// What goes with every request. The session's id and version join the item's own headers.
    headers: Mutex<HeaderMap>,
    bearer: Option<Bearer>,
    pub(super) list_changed: AtomicBool,
}

/// How far a stream of events has come, so that it can be taken up again.
#[derive(Default)]
struct Position {
    last_event: Option<HeaderValue>,
    wait: Option<Duration>,
}

fn is_stream(response: &Response) -> bool {
    let kind = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    response.status().is_success() && kind.is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
}

fn broken(error: reqwest::Error) -> Failure {
    Failure::Other(http_client::cause(error))
}

impl Http {
    pub(super) fn new(url: Url, mut headers: HeaderMap, bearer: Option<Bearer>) -> Self {
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        Self { url, headers: headers.into(), bearer, list_changed: false.into() }
    }

    pub(super) fn set_version(&self, version: &str) {
        self.headers
            .lock()
            .extend(HeaderValue::try_from(version).map(|value| (header::HeaderName::from_static(VERSION), value)));
    }

    fn has_session(&self) -> bool {
        self.headers.lock().contains_key(SESSION)
    }

    /// Sends one request. If the server refuses the access token, that is refreshed, once.
    async fn fetch(&self, method: Method, more: HeaderMap, message: Option<Value>) -> Result<Response, Failure> {
        let client = http_client::client().map_err(|error| Failure::Other(error.to_string()))?;
        let mut request = client.request(method, self.url.clone()).headers(self.headers.lock().clone()).headers(more);
        if let Some(mut message) = message {
            message["jsonrpc"] = "2.0".into();
            request = request.json(&message);
        }
        let send = async |token: &Option<String>| {
            let request = request.try_clone().ok_or_else(|| Failure::Other("its request cannot be built".into()))?;
            token.iter().fold(request, |request, token| request.bearer_auth(token)).send().await.map_err(broken)
        };
        let token = match &self.bearer {
            Some(bearer) => bearer.current().await.map_err(Failure::Other)?,
            None => None,
        };
        let mut response = send(&token).await?;
        if let Some(bearer) =
            self.bearer.as_ref().filter(|_| token.is_some() && response.status() == StatusCode::UNAUTHORIZED)
        {
            let fresh = bearer.refreshed().await.map_err(Failure::Other)?;
            if fresh.is_some() && fresh != token {
                response = send(&fresh).await?;
            }
        }
        let challenge = response.headers().get(header::WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        match response.status() {
            StatusCode::UNAUTHORIZED => Err(Failure::SignIn(challenge.unwrap_or_default().into())),
            StatusCode::FORBIDDEN if let Some(challenge) = challenge => Err(Failure::SignIn(challenge.into())),
            // The server has forgotten the session, so the request was not carried out.
            StatusCode::NOT_FOUND if self.has_session() => Err(Failure::Unsent),
            _ => Ok(response),
        }
    }

    /// For a message that has no reply.
    pub(super) async fn send(&self, message: Value) -> Result<(), Failure> {
        self.fetch(Method::POST, HeaderMap::new(), Some(message)).await.map(drop)
    }

    pub(super) async fn request(&self, id: u64, message: Value, more: HeaderMap) -> Reply {
        let had_session = self.has_session();
        let mut response = self.fetch(Method::POST, more, Some(message)).await?;
        if let Some(session) =
            response.headers().get(SESSION).filter(|_| !had_session && response.status().is_success())
        {
            self.headers.lock().insert(SESSION, session.clone());
        }
        if is_stream(&response) {
            return self.follow(response, id).await;
        }
        let (status, mut body) = (response.status(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            body.extend(chunk);
            if body.len() > MAX_MESSAGE_BYTES {
                return Err(Failure::TooLarge);
            }
        }
        let refusal = || format!("HTTP {status}: {}", shorten(&String::from_utf8_lossy(&body), 1000));
        match Incoming::parse(&body) {
            // Some servers turn away an unknown session this way, in place of the 404 that the protocol names.
            Ok(Incoming::Reply(None, _)) if had_session && status == StatusCode::BAD_REQUEST => Err(Failure::Unsent),
            Ok(Incoming::Reply(_, reply)) if status != StatusCode::FORBIDDEN => reply,
            Err(cause) if status.is_success() => Err(Failure::Unreadable(cause)),
            _ if status.is_client_error() || status.is_redirection() => Err(Failure::Refused(refusal())),
            _ => Err(Failure::Unreadable(refusal())),
        }
    }

    /// Reads events until the reply to `id`. A server may end the stream early, and expects it to be taken up again.
    async fn follow(&self, mut response: Response, id: u64) -> Reply {
        let mut position = Position::default();
        loop {
            if let Some(reply) = self.read(response, Some(id), &mut position).await {
                return reply;
            }
            let last = position.last_event.clone().ok_or(Failure::Gone)?;
            tokio::time::sleep(position.wait.unwrap_or(RECONNECT)).await;
            let from = HeaderMap::from_iter([(header::HeaderName::from_static("last-event-id"), last)]);
            // The request has arrived, so no failure from here on may count as one that can be repeated.
            response = self.fetch(Method::GET, from, None).await.ok().filter(is_stream).ok_or(Failure::Gone)?;
        }
    }

    /// Returns the reply to `awaited`, or `None` if the stream ends before that.
    async fn read(&self, response: Response, awaited: Option<u64>, position: &mut Position) -> Option<Reply> {
        let mut event_bytes = 0;
        let bytes = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(io::Error::other)?;
            let ends_event = chunk.windows(2).any(|pair| pair == b"\n\n" || pair == b"\n\r");
            event_bytes = chunk.len() + if ends_event { 0 } else { event_bytes };
            if event_bytes > MAX_MESSAGE_BYTES { Err(io::Error::from(ErrorKind::FileTooLarge)) } else { Ok(chunk) }
        });
        let mut events = pin!(SseStream::from_bytes_stream(bytes));
        loop {
            let event = match events.next().await? {
                Ok(event) => event,
                Err(sse_stream::Error::Body(cause)) => {
                    let is_too_large =
                        cause.downcast_ref().is_some_and(|cause: &io::Error| cause.kind() == ErrorKind::FileTooLarge);
                    return is_too_large.then_some(Err(Failure::TooLarge));
                }
                Err(error) => return Some(Err(Failure::Unreadable(error.to_string()))),
            };
            position.last_event = event.id.and_then(|id| id.try_into().ok()).or(position.last_event.take());
            position.wait = event.retry.map(Duration::from_millis).or(position.wait);
            let is_message = event.event.as_deref().is_none_or(|name| name.is_empty() || name == "message");
            let Some(data) = event.data.filter(|data| is_message && data.trim_start().starts_with('{')) else {
                continue;
            };
            match Incoming::parse(data.as_bytes()) {
                Ok(Incoming::Reply(id, reply)) if id.is_none() || id == awaited => return Some(reply),
                Ok(Incoming::Request(answer)) => drop(self.send(answer).await),
                Ok(Incoming::ToolsChanged) => self.list_changed.store(true, Ordering::Relaxed),
                Ok(_) => {}
                Err(cause) => return Some(Err(Failure::Unreadable(cause))),
            }
        }
    }

    /// Hears what a server announces outside any call. It need not offer that, and the list of tools is read
    /// again every few seconds anyway, so a stream that ends is not opened again.
    pub(super) async fn listen(self: Arc<Self>) {
        if self.has_session()
            && let Some(response) = self.fetch(Method::GET, HeaderMap::new(), None).await.ok().filter(is_stream)
        {
            self.read(response, None, &mut Position::default()).await;
        }
    }

    pub(super) async fn close(&self) {
        if self.has_session() {
            let _ = self.fetch(Method::DELETE, HeaderMap::new(), None).await;
        }
    }
}
