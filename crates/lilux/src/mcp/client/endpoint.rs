//! A remote server's origin, as both HTTP transports reach it: with its token and its cookies, and through its redirects.

use std::io::{self, ErrorKind};

use cookie_store::{CookieStore, RawCookie};
use futures_util::{StreamExt, stream::BoxStream};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use reqwest::Response;
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use url::Url;

use super::{Failure, MAX_MESSAGE_BYTES};
use crate::{error::shorten, http_client, mcp::oauth::Tokens};

const MAX_REDIRECTS: usize = 5;
const MAX_COOKIES: usize = 100;

pub(super) struct Endpoint {
    pub(super) url: Url,
    /// What goes with every request. The session's id and version join the item's own headers.
    pub(super) headers: Mutex<HeaderMap>,
    bearer: Option<Tokens>,
    cookies: Mutex<CookieStore>,
}

fn text<'a>(headers: &'a HeaderMap, name: &header::HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn broken(error: reqwest::Error) -> Failure {
    Failure::Other(http_client::cause(error))
}

impl Endpoint {
    pub(super) fn new(url: Url, mut headers: HeaderMap, bearer: Option<Tokens>) -> Self {
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        Self { url, headers: headers.into(), bearer, cookies: Mutex::default() }
    }

    /// An address that the server has named. Its credentials must reach no other origin.
    pub(super) fn within_origin(&self, base: &Url, named: &str) -> Result<Url, Failure> {
        match base.join(named.trim()) {
            Ok(url) if url.origin() == self.url.origin() => Ok(url),
            Ok(url) => Err(Failure::Elsewhere(url[..url::Position::AfterPath].into())),
            Err(error) => Err(Failure::Other(format!("it names an address that is wrong: {error}"))),
        }
    }

    /// Sends one request. If the server refuses the access token, that is refreshed, once.
    pub(super) async fn fetch(
        &self,
        method: Method,
        url: &Url,
        more: HeaderMap,
        mut message: Option<Value>,
    ) -> Result<Response, Failure> {
        message.iter_mut().for_each(|message| message["jsonrpc"] = "2.0".into());
        let token_after = async |refused| match &self.bearer {
            Some(bearer) => bearer.token(refused).await.map_err(Failure::Other),
            None => Ok(None),
        };
        let token = token_after(None).await?;
        let mut response = self.follow(&method, url.clone(), &more, message.as_ref(), token.as_deref()).await?;
        if token.is_some() && response.status() == StatusCode::UNAUTHORIZED {
            let fresh = token_after(token.clone()).await?;
            if fresh.is_some() && fresh != token {
                response = self.follow(&method, url.clone(), &more, message.as_ref(), fresh.as_deref()).await?;
            }
        }
        let challenge = text(response.headers(), &header::WWW_AUTHENTICATE).unwrap_or_default();
        match response.status() {
            StatusCode::UNAUTHORIZED => Err(Failure::SignIn(challenge.into())),
            StatusCode::FORBIDDEN if challenge.contains("insufficient_scope") => Err(Failure::SignIn(challenge.into())),
            _ => Ok(response),
        }
    }

    async fn follow(
        &self,
        method: &Method,
        mut url: Url,
        more: &HeaderMap,
        message: Option<&Value>,
        token: Option<&str>,
    ) -> Result<Response, Failure> {
        let client = http_client::client().map_err(|error| Failure::Other(error.to_string()))?;
        for _ in 0..=MAX_REDIRECTS {
            let request =
                client.request(method.clone(), url.clone()).headers(self.headers_for(&url)).headers(more.clone());
            let request = message.iter().fold(request, |request, message| request.json(message));
            let response =
                token.iter().fold(request, |request, token| request.bearer_auth(token)).send().await.map_err(broken)?;
            self.keep_cookies(response.headers(), &url);
            // A 303 says that the request has been carried out, so only a GET may be made again.
            let is_moved = matches!(response.status().as_u16(), 301 | 302 | 307 | 308)
                || (response.status() == StatusCode::SEE_OTHER && method == Method::GET);
            match text(response.headers(), &header::LOCATION).filter(|_| is_moved) {
                Some(location) => url = self.within_origin(&url, location)?,
                None => return Ok(response),
            }
        }
        Err(Failure::Other(format!("it redirects more than {MAX_REDIRECTS} times")))
    }

    fn headers_for(&self, url: &Url) -> HeaderMap {
        let (mut headers, cookies) = (self.headers.lock().clone(), self.cookies.lock());
        let set = Vec::from_iter(cookies.get_request_values(url).map(|(name, value)| format!("{name}={value}")));
        if !set.is_empty() {
            let all = Vec::from_iter(text(&headers, &header::COOKIE).map(String::from).into_iter().chain(set));
            headers.extend(HeaderValue::try_from(all.join("; ")).map(|value| (header::COOKIE, value)));
        }
        headers
    }

    fn keep_cookies(&self, headers: &HeaderMap, url: &Url) {
        let set = headers.get_all(header::SET_COOKIE).into_iter().filter_map(|value| value.to_str().ok());
        let mut cookies = self.cookies.lock();
        for cookie in set.filter_map(|text| RawCookie::parse(text).ok()) {
            let known = Vec::from_iter(cookies.iter_any().map(|known| known.name()));
            if known.len() < MAX_COOKIES || known.contains(&cookie.name()) {
                // A cookie that is expired, or meant for another domain, is refused.
                let _ = cookies.insert_raw(&cookie, url);
            }
        }
    }
}

/// The whole of a response that is no stream.
pub(super) async fn body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        body.extend(chunk);
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(Failure::TooLarge);
        }
    }
    Ok(body)
}

/// For a response that is not the one wanted.
pub(super) fn unwanted(status: StatusCode, body: &[u8]) -> Failure {
    let words = format!("HTTP {status}: {}", shorten(&String::from_utf8_lossy(body), 1000));
    if status.is_client_error() || status.is_redirection() {
        Failure::Refused(words)
    } else {
        Failure::Unreadable(words)
    }
}

pub(super) fn is_stream(response: &Response) -> bool {
    let kind = text(response.headers(), &header::CONTENT_TYPE);
    response.status().is_success() && kind.is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
}

/// A stream of events. It simply ends if the connection breaks.
pub(super) fn events(response: Response) -> BoxStream<'static, Result<Sse, Failure>> {
    let mut event_bytes = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        let ends_event = chunk.windows(2).any(|pair| pair == b"\n\n" || pair == b"\n\r");
        event_bytes = chunk.len() + if ends_event { 0 } else { event_bytes };
        if event_bytes > MAX_MESSAGE_BYTES { Err(io::Error::from(ErrorKind::FileTooLarge)) } else { Ok(chunk) }
    });
    let next = |event| match event {
        Ok(event) => Some(Ok(event)),
        Err(sse_stream::Error::Body(cause)) => {
            let is_too_large =
                cause.downcast_ref().is_some_and(|cause: &io::Error| cause.kind() == ErrorKind::FileTooLarge);
            is_too_large.then_some(Err(Failure::TooLarge))
        }
        Err(error) => Some(Err(Failure::Unreadable(error.to_string()))),
    };
    SseStream::from_bytes_stream(bytes).scan((), move |(), event| std::future::ready(next(event))).boxed()
}

/// The JSON-RPC message in an event, if it has one.
pub(super) fn message_of(event: &Sse) -> Option<&[u8]> {
    let is_message = event.event.as_deref().is_none_or(|name| name.is_empty() || name == "message");
    event.data.as_ref().filter(|data| is_message && data.trim_start().starts_with('{')).map(String::as_bytes)
}
