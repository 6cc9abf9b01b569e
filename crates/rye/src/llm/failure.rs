//! What a provider's failure means: what it cost, and whether the request is worth sending again.

use std::{sync::LazyLock, time::Duration};

use lilux::{Code, Error, HttpFailure};
use regex::Regex;
use serde_json::Value;

use super::{Tokens, wire::LengthField};

/// The cause of each error of a request that was made. Any other error cost nothing.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Failure {
    pub(crate) used: Tokens,
    pub(crate) sort: Sort,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Sort {
    /// The provider could not be reached, or turned it away for now. It may have asked for a wait.
    Busy(Option<Duration>),
    /// The reply broke off. It may have been billed, so only a caller with a budget sends it again.
    Broken,
    /// With the model's context, if the provider named that.
    TooLong(Option<u64>),
    Final,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("the provider gave no usable reply")
    }
}

impl std::error::Error for Failure {}

impl Failure {
    /// What the request behind `error` may have been billed for.
    pub(crate) fn used(error: &Error) -> Tokens {
        error.cause::<Self>().map(|failure| failure.used).unwrap_or_default()
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Each provider has its own words for it.
fn too_long(said: &str) -> Option<Sort> {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        pattern("(?i)context[ _](length|size|window|limit)|too long|request[ _]too[ _]large|maximum number of tokens")
    });
    static CONTEXT: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:maximum context length is |"n_ctx":|tokens > |tokens allowed \()([0-9]{3,9})"#));
    WORDS.is_match(said).then(|| Sort::TooLong(CONTEXT.captures(said).and_then(|found| found[1].parse().ok())))
}

/// For an error within a stream.
pub(super) fn of_said(said: &Value) -> Sort {
    let passing = [
        "overloaded_error",
        "rate_limit_error",
        "api_error",
        "timeout_error",
        "server_error",
        "rate_limit_exceeded",
        "server_is_overloaded",
    ];
    let is_passing = passing.iter().any(|kind| said["type"] == *kind || said["code"] == *kind)
        || matches!(said["code"].as_u64(), Some(408 | 429 | 500..600));
    if is_passing { Sort::Busy(None) } else { too_long(&said.to_string()).unwrap_or(Sort::Final) }
}

/// For an error of the HTTP request. The statuses are those that the official SDKs try again.
pub(super) fn of_http(error: &Error) -> Sort {
    // Gemini names its wait in the body.
    static DELAY: LazyLock<Regex> = LazyLock::new(|| pattern(r#""retryDelay":"([0-9.]+)s""#));
    let said = error.data().to_string();
    match (error.cause(), error.code()) {
        (Some(&HttpFailure::Refused { status, retry_after, should_retry }), _) => {
            let is_passing = matches!(status, 408 | 409 | 429 | 500..) && !said.contains("insufficient_quota");
            let in_body = || Duration::try_from_secs_f64(DELAY.captures(&said)?[1].parse().ok()?).ok();
            match too_long(&said).or((status == 413).then_some(Sort::TooLong(None))) {
                Some(sort) if matches!(status, 400 | 413 | 422 | 429) => sort,
                _ if should_retry.unwrap_or(is_passing) => Sort::Busy(retry_after.or_else(in_body)),
                _ => Sort::Final,
            }
        }
        (Some(HttpFailure::Unsent), _) => Sort::Busy(None),
        (Some(HttpFailure::Broken), _) => Sort::Broken,
        (None, _) => Sort::Final,
    }
}

/// Whether a request that failed so may have reached a model.
pub(super) fn may_have_cost(error: &Error, call: &lilux::Call) -> bool {
    matches!(error.code(), Code::Timeout | Code::TooLarge)
        || error.cause() == Some(&HttpFailure::Broken)
        || call.check_cancelled().is_err()
}

/// Whether the server knows the limit on a reply only by its other name.
pub(super) fn refuses(field: LengthField, error: &Error) -> bool {
    static WORDS: LazyLock<Regex> =
        LazyLock::new(|| pattern("(?i)unsupported|not supported|unrecognized|unknown|not permitted"));
    let said = error.data().to_string();
    matches!(error.cause(), Some(HttpFailure::Refused { status: 400 | 422, .. }))
        && said.contains(field.name())
        && WORDS.is_match(&said)
}
