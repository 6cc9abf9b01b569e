//! The MCP client. It declares no capability: another server gets no roots, no model and no way to the person.

mod http;
mod local;
mod remote;

use std::time::Duration;

use ::http::HeaderMap;
use serde_json::Value;
use url::Url;

pub(crate) use self::local::Pipes;
use self::{local::Local, remote::Remote};
use super::oauth::Tokens;
use crate::Object;

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_TOOLS: usize = 5000;
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 16 << 20;
const CLIENT_NAME: &str = "lilux";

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

impl Failure {
    fn incomplete() -> Self {
        Self::Refused("it needs input or a task, which a wrapped server cannot have".into())
    }
}

enum Link {
    Local(Local),
    Remote(Remote),
}

pub(crate) struct Session(Link);

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(Failure::Timeout(limit)))
}

impl Session {
    pub(crate) async fn over_pipes(pipes: Pipes, era: Era, limit: Duration) -> Result<Self, Failure> {
        within(limit, Local::open(pipes, era)).await.map(Link::Local).map(Self)
    }

    /// Redirects are not followed, so the headers reach only `url`. An expired session is renewed.
    pub(crate) async fn over_http(
        url: &Url,
        headers: HeaderMap,
        tokens: Option<Tokens>,
        era: Era,
        limit: Duration,
    ) -> Result<Self, Failure> {
        within(limit, Remote::open(url, headers, tokens, era)).await.map(Link::Remote).map(Self)
    }

    /// What the server says of itself.
    pub(crate) fn description(&self) -> Value {
        match &self.0 {
            Link::Local(own) => own.description.clone(),
            Link::Remote(own) => own.description(),
        }
    }

    /// Whether the server has announced a change since this was last asked.
    pub(crate) fn take_list_changed(&self) -> bool {
        match &self.0 {
            Link::Local(own) => own.take_list_changed(),
            Link::Remote(own) => own.take_list_changed(),
        }
    }

    /// Every page, as JSON, so that one odd definition does not hide the others.
    pub(crate) async fn tools(&self, limit: Duration) -> Result<Vec<Value>, Failure> {
        within(limit, async {
            let (mut tools, mut cursor, mut bytes) = (Vec::new(), None, 0);
            for _ in 0..MAX_PAGES {
                let mut page = match &self.0 {
                    Link::Local(own) => own.list(cursor).await,
                    Link::Remote(own) => Box::pin(own.list(cursor)).await,
                }?;
                bytes += page.to_string().len();
                let Some(listed) = page.get_mut("tools").and_then(Value::as_array_mut) else {
                    return Err(Failure::Other("its list of tools is malformed".into()));
                };
                tools.append(listed);
                cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(String::from);
                if tools.len() > MAX_TOOLS || bytes > MAX_LIST_BYTES {
                    return Err(Failure::TooLarge);
                } else if cursor.is_none() {
                    return Ok(tools);
                }
            }
            Err(Failure::Other(format!("its list of tools goes on past {MAX_PAGES} pages")))
        })
        .await
    }

    /// Returns an object. If the wait is given up, the server is told to stop.
    pub(crate) async fn call(&self, name: &str, arguments: &Object, limit: Duration) -> Result<Value, Failure> {
        match &self.0 {
            Link::Local(own) => within(limit, own.call(name, arguments)).await,
            // The future is boxed, or each local call would pay for copying it.
            Link::Remote(own) => within(limit, Box::pin(own.call(name, arguments))).await,
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        match &self.0 {
            Link::Local(own) => own.is_closed(),
            Link::Remote(own) => own.is_closed(),
        }
    }

    pub(crate) async fn close(self) {
        let closing = async {
            match self.0 {
                Link::Local(own) => own.close().await,
                Link::Remote(own) => own.close().await,
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(2), closing).await;
    }
}
