//! What every request must pass: its `Host` and `Origin`, the token, and the limits.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Limited};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use url::{Host, Url};

use super::{MAX_BODY_BYTES, TOKEN};
use crate::{Code, Digest, Error};

/// Each has a thread.
const MAX_REQUESTS: usize = 256;
const BODY_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Guard {
    /// Comparing digests takes no longer for a nearer guess.
    token: Digest,
    hosts: Vec<Host>,
    /// It listens on every address, so it cannot know by which it is reached.
    is_everywhere: bool,
    slots: Arc<Semaphore>,
}

pub(super) fn json(status: StatusCode, body: &serde_json::Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json"), (header::CACHE_CONTROL, "no-store")], body.to_string())
        .into_response()
}

fn refusal(status: StatusCode, code: Code, message: &str, hint: &str) -> Response {
    json(status, &Error::new(code, message, hint).to_json())
}

pub(super) async fn not_found() -> Response {
    refusal(
        StatusCode::NOT_FOUND,
        Code::NotFound,
        "There is nothing at this path.",
        "MCP is at /mcp, and the UTCP manual at /utcp.",
    )
}

fn host_of(authority: &str) -> Option<Host> {
    let url = Url::parse(&format!("http://{authority}"))
        .ok()
        .filter(|_| !authority.contains(['@', '/', '\\', '?', '#', '$', '{']))?;
    url.host().map(|host| host.to_owned())
}

impl Guard {
    pub(super) fn new(token: &str, hosts: Vec<String>, address: SocketAddr) -> Self {
        let hosts = hosts.iter().filter_map(|host| host_of(host)).collect();
        let slots = Arc::new(Semaphore::new(MAX_REQUESTS));
        Self { token: Digest::of([token]), hosts, is_everywhere: address.ip().is_unspecified(), slots }
    }

    fn knows(&self, host: &Host) -> bool {
        self.hosts.contains(host)
            || match host {
                Host::Domain(name) => name == "localhost",
                Host::Ipv4(address) => address.is_loopback(),
                Host::Ipv6(address) => address.is_loopback(),
            }
    }

    /// A page elsewhere can get its own name to lead here, but never an address.
    fn is_for_us(&self, head: &Parts) -> bool {
        let only = |name| {
            let mut values = head.headers.get_all(name).iter();
            values.next().map(|value| value.to_str().ok().filter(|_| values.next().is_none()).unwrap_or_default())
        };
        let is_ours = |host: Host| self.knows(&host) || (self.is_everywhere && !matches!(host, Host::Domain(_)));
        let is_near = |origin: &str| {
            origin.split_once("://").and_then(|(_, authority)| host_of(authority)).is_some_and(|host| self.knows(&host))
        };
        only(header::HOST).and_then(host_of).is_some_and(is_ours) && only(header::ORIGIN).is_none_or(is_near)
    }

    fn has_token(&self, head: &Parts) -> bool {
        let given = head.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && Digest::of([token.trim()]) == self.token
        })
    }

    async fn receive(&self, head: &Parts, body: &mut Body) -> Result<(Bytes, OwnedSemaphorePermit), Response> {
        if !self.is_for_us(head) {
            let hint = "Call it by its own address, or start it with --allow-host NAME.";
            let message = "The request's Host or Origin is not this server's.";
            return Err(refusal(StatusCode::FORBIDDEN, Code::Denied, message, hint));
        } else if !self.has_token(head) {
            let hint =
                format!("Send `Authorization: Bearer TOKEN`, with {TOKEN} or the token that the server printed.");
            let response = refusal(StatusCode::UNAUTHORIZED, Code::Denied, "The token is missing or wrong.", &hint);
            return Err(with(response, header::WWW_AUTHENTICATE, "Bearer"));
        }
        let Ok(slot) = self.slots.clone().try_acquire_owned() else {
            let message = format!("{MAX_REQUESTS} requests are under way already.");
            let response = refusal(StatusCode::TOO_MANY_REQUESTS, Code::Limit, &message, "Try again in a moment.");
            return Err(with(response, header::RETRY_AFTER, "1"));
        };
        let is_too_long = body.size_hint().lower() > MAX_BODY_BYTES as u64;
        let read = async { if is_too_long { None } else { Limited::new(body, MAX_BODY_BYTES).collect().await.ok() } };
        match timeout(BODY_PATIENCE, read).await {
            Ok(Some(whole)) => Ok((whole.to_bytes(), slot)),
            Ok(None) => {
                let message = format!("The body is larger than {} MiB.", MAX_BODY_BYTES >> 20);
                let hint = "Pass bulky data in a file of the project.";
                Err(refusal(StatusCode::PAYLOAD_TOO_LARGE, Code::TooLarge, &message, hint))
            }
            Err(_) => {
                let message = "The body did not arrive in time.";
                Err(refusal(StatusCode::REQUEST_TIMEOUT, Code::Timeout, message, "Send it again."))
            }
        }
    }
}

fn with(mut response: Response, name: header::HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

pub(super) async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let (head, mut body) = request.into_parts();
    match guard.receive(&head, &mut body).await {
        Ok((bytes, slot)) => {
            let response = next.run(Request::from_parts(head, bytes.into())).await;
            // A stream of progress holds its place until it ends.
            response.map(|body| Body::new(body.map_err(move |error| (error, &slot).0)))
        }
        Err(response) => lilux_http::hang_up(response, body, BODY_PATIENCE),
    }
}
