//! What every request must pass: its `Host` and `Origin`, a session, and for a form the session's key.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    time::Duration,
};

use axum::{
    http::{HeaderName, HeaderValue, Method, StatusCode, header, request::Parts},
    response::{Html, IntoResponse, Redirect, Response},
};
use lilux::{ConsolePort, Digest, random_token};
use parking_lot::Mutex;

use super::{pages, request::Request};

const MAX_BODY_BYTES: usize = 4 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(30);
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Tokens are kept as digests, so that a comparison takes no longer for a nearer guess.
pub(super) struct Guard {
    address: SocketAddr,
    /// The paths of the links that have not been used.
    links: Mutex<HashSet<Digest>>,
    /// The key of each session, by its cookie.
    sessions: Mutex<HashMap<Digest, Digest>>,
}

pub(super) fn with_policy(mut response: Response) -> Response {
    let headers = [
        ("content-security-policy", CONTENT_POLICY),
        ("x-frame-options", "DENY"),
        ("x-content-type-options", "nosniff"),
        // With no referrer at all, a browser would send a form without its origin.
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    response
}

/// `None` without the header. One that is sent twice is empty, and so matches nothing.
fn only<'a>(name: &str, head: &'a Parts) -> Option<&'a str> {
    let mut values = head.headers.get_all(name).iter();
    values.next().map(|value| value.to_str().ok().filter(|_| values.next().is_none()).unwrap_or_default())
}

fn refusal(status: StatusCode, words: &'static str) -> Box<Response> {
    (status, words).into_response().into()
}

impl Guard {
    pub(super) fn new(address: SocketAddr) -> Self {
        Self { address, links: Mutex::default(), sessions: Mutex::default() }
    }

    pub(super) fn new_link(&self) -> String {
        let path = ConsolePort::new_link();
        self.links.lock().insert(Digest::of([&path]));
        format!("http://{}{path}", self.address)
    }

    /// A browser sends a cookie to every port of a host, so two consoles need two names.
    fn cookie_name(&self) -> String {
        format!("rye_console_{}", self.address.port())
    }

    /// A page elsewhere can get its own name to lead here. A page on another port of this machine is another origin too.
    fn is_for_us(&self, head: &Parts) -> bool {
        let ours = [self.address.to_string(), format!("localhost:{}", self.address.port())];
        let Some(host) = only("host", head).filter(|host| ours.iter().any(|own| own.eq_ignore_ascii_case(host))) else {
            return false;
        };
        let is_own = |origin: &str| origin.strip_prefix("http://") == Some(host);
        // Another site may only send the person here, and cannot read or frame what they then see.
        let is_visit = head.method == Method::GET && only("sec-fetch-dest", head) == Some("document");
        only("origin", head).map_or(head.method != Method::POST, is_own)
            && only("sec-fetch-site", head).is_none_or(|site| is_visit || ["same-origin", "none"].contains(&site))
    }

    fn key_of_session(&self, head: &Parts) -> Option<Digest> {
        let cookies = head
            .headers
            .get_all(header::COOKIE)
            .iter()
            .filter_map(|all| all.to_str().ok())
            .flat_map(|all| all.split(';'));
        let mut ours =
            cookies.filter_map(|cookie| cookie.trim().split_once('=')).filter(|(name, _)| *name == self.cookie_name());
        ours.find_map(|(_, token)| self.sessions.lock().get(&Digest::of([token])).copied())
    }

    /// The key goes in the fragment, which the page's script stores and no request carries.
    fn open_session(&self) -> Response {
        let (token, key) = (random_token(), random_token());
        self.sessions.lock().insert(Digest::of([&token]), Digest::of([&key]));
        let cookie = format!("{}={token}; Path=/; HttpOnly; SameSite=Strict", self.cookie_name());
        ([(header::SET_COOKIE, cookie)], Redirect::to(&format!("/#key={key}"))).into_response()
    }

    /// Anything but a request of the person's is answered here.
    pub(super) async fn admit(&self, request: axum::extract::Request) -> Result<Request, Box<Response>> {
        let (head, body) = request.into_parts();
        let (path, is_post) = (head.uri.path(), head.method == Method::POST);
        if !self.is_for_us(&head) {
            return Err(refusal(StatusCode::FORBIDDEN, "The request's Host or Origin is not this console's.\n"));
        } else if !is_post && head.method != Method::GET {
            return Err(refusal(StatusCode::METHOD_NOT_ALLOWED, "The console takes GET and POST.\n"));
        } else if let Some((_, kind, content)) = pages::assets().find(|(asset, ..)| *asset == path) {
            return Err(([(header::CONTENT_TYPE, kind)], content).into_response().into());
        } else if !is_post && self.links.lock().remove(&Digest::of([path])) {
            return Err(self.open_session().into());
        }
        let locked = || Box::new((StatusCode::FORBIDDEN, Html(pages::locked())).into_response());
        let key = self.key_of_session(&head).ok_or_else(locked)?;
        let encoded = match is_post {
            false => head.uri.query().unwrap_or_default().as_bytes().to_vec().into(),
            true => {
                let read = tokio::time::timeout(BODY_PATIENCE, axum::body::to_bytes(body, MAX_BODY_BYTES))
                    .await
                    .ok()
                    .and_then(Result::ok);
                read.ok_or_else(|| {
                    refusal(StatusCode::PAYLOAD_TOO_LARGE, "The form is larger than 4 MiB. Go back, and send less.\n")
                })?
            }
        };
        let request =
            Request { is_post, path: path.into(), fields: serde_urlencoded::from_bytes(&encoded).unwrap_or_default() };
        if is_post && Digest::of([request.get("key")]) != key { Err(locked()) } else { Ok(request) }
    }
}
