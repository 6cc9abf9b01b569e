//! The HTTP client of tools, remote MCP servers and embedding endpoints. It sends a request, and
//! sends it again when that is both useful and safe.

use std::{
    error::Error as _,
    sync::OnceLock,
    time::{Duration, Instant, SystemTime},
};

use http::{HeaderMap, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::{Code, Error, Result};

const FIRST_WAIT: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS: u32 = 10;

/// A response, read whole.
pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

/// The [cause](Error::cause) of a failed request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HttpFailure {
    /// It never left this machine.
    Unsent,
    /// The server answered with an error.
    Refused {
        /// The status code.
        status: u16,
        /// The wait that it asked for.
        retry_after: Option<Duration>,
        /// Its own word on whether to send it again, from the header `X-Should-Retry`.
        should_retry: Option<bool>,
    },
    /// The connection broke after it was sent.
    Broken,
}

impl std::fmt::Display for HttpFailure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unsent => formatter.write_str("the request was not sent"),
            Self::Broken => formatter.write_str("the connection broke"),
            Self::Refused { status, .. } => write!(formatter, "the server answered {status}"),
        }
    }
}

impl std::error::Error for HttpFailure {}

/// A client that leaves redirects to its caller.
pub(crate) fn client() -> Result<&'static reqwest::Client> {
    static CLIENT: OnceLock<Result<reqwest::Client>> = OnceLock::new();
    let build = || {
        let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        builder.user_agent(concat!("lilux/", env!("CARGO_PKG_VERSION"))).build().map_err(|error| {
            Error::new(
                Code::Failed,
                format!("HTTP is unavailable: {}", cause(error)),
                "Install the system's CA certificates.",
            )
        })
    };
    CLIENT.get_or_init(build).as_ref().map_err(Error::clone)
}

/// Makes `text` one segment of a path, or one value of a query.
pub(crate) fn percent_encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Backoff {
    #[default]
    Exponential,
    Linear,
}

/// The `retry` of an HTTP tool.
#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub(crate) struct Retry {
    max_attempts: u32,
    backoff: Backoff,
    /// The author's word that a POST or PATCH is safe to repeat.
    non_idempotent: bool,
    /// For a caller that has its own way to try an absent server again.
    #[serde(skip)]
    needs_connection: bool,
}

impl Default for Retry {
    fn default() -> Self {
        Self { max_attempts: 3, backoff: Backoff::default(), non_idempotent: false, needs_connection: false }
    }
}

impl Retry {
    /// For a request that changes nothing, whatever its method. It fails at once if nobody is listening.
    pub(crate) fn harmless(max_attempts: u32) -> Self {
        Self { max_attempts, non_idempotent: true, needs_connection: true, ..Self::default() }
    }

    /// Gives the last answer rather than wait past `deadline`. The body is at most `limit` bytes.
    pub(crate) async fn send(self, request: reqwest::Request, deadline: Instant, limit: usize) -> Result<Reply> {
        let repeatable = self.non_idempotent || request.method().is_idempotent();
        let mut attempt = 1;
        loop {
            let copy = request.try_clone().expect("bodies are bytes, not streams");
            let response = client()?.execute(copy).await;
            let (again, asked) = match &response {
                Ok(response) => {
                    let is_passing = matches!(response.status().as_u16(), 408 | 429 | 500 | 502..=504);
                    (repeatable && is_passing, asked_wait(response.headers()))
                }
                // A request that never left cannot have had an effect.
                Err(error) if error.is_connect() => (!self.needs_connection, None),
                Err(_) => (repeatable, None),
            };
            let wait = asked.unwrap_or(match self.backoff {
                Backoff::Exponential => FIRST_WAIT * (1 << (attempt - 1)),
                Backoff::Linear => FIRST_WAIT * attempt,
            });
            let has_time = wait < deadline.saturating_duration_since(Instant::now());
            if !again || !has_time || attempt >= self.max_attempts.min(MAX_ATTEMPTS) {
                return read(response.map_err(unreachable)?, limit).await;
            }
            tokio::time::sleep(wait).await;
            attempt += 1;
        }
    }
}

/// `Retry-After`, as seconds or as a date. Azure and OpenAI also give milliseconds, in a header of their own.
pub(crate) fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let number = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let until = || {
        Some(
            httpdate::parse_http_date(text("retry-after")?).ok()?.duration_since(SystemTime::now()).unwrap_or_default(),
        )
    };
    number("retry-after-ms", 1e-3).or_else(|| number("retry-after", 1.0)).or_else(until)
}

async fn read(mut response: reqwest::Response, limit: usize) -> Result<Reply> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        if body.len() + chunk.len() > limit {
            let message = format!("The response is larger than {} MiB.", limit >> 20);
            return Err(Error::new(Code::TooLarge, message, "Ask the server for less, such as one page."));
        }
        body.extend(chunk);
    }
    Ok(Reply { status: response.status(), headers: std::mem::take(response.headers_mut()), body })
}

/// The innermost cause, without the URL, which may hold a secret.
pub(crate) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |&inner| inner.source()).last().map_or(error.to_string(), ToString::to_string)
}

pub(crate) fn unreachable(error: reqwest::Error) -> Error {
    let (is_unsent, cause) = (error.is_connect(), cause(error));
    let hint = match cause.contains("certificate") {
        true => "For a private authority, a person can name its certificate in the server's SSL_CERT_FILE.",
        false => "Check the address and the network, then call again.",
    };
    let error = Error::new(Code::Failed, format!("The request failed: {cause}"), hint);
    if is_unsent {
        error.with("unsent", true).caused_by(HttpFailure::Unsent)
    } else {
        error.caused_by(HttpFailure::Broken)
    }
}
