//! The one error shape.

use axum::http::StatusCode;

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
    pub(crate) hint: String,
    /// For the operator alone.
    pub(crate) cause: Option<String>,
    pub(crate) retry_after: Option<u64>,
}

impl Refusal {
    pub(crate) fn new(status: u16, message: impl Into<String>, hint: impl Into<String>) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self { status, message: message.into(), hint: hint.into(), cause: None, retry_after: None }
    }

    pub(crate) fn wrong(message: impl Into<String>) -> Self {
        Self::new(400, message, "/openapi.json describes each request.")
    }

    /// The same whether a thing is not there or is not the viewer's to see.
    pub(crate) fn absent(what: &str) -> Self {
        Self::new(404, format!("There is no such {what}, or you may not see it."), "Check its name, or log in.")
    }

    pub(crate) fn too_often(message: &str, seconds: u64) -> Self {
        Self { retry_after: Some(seconds), ..Self::new(429, message, format!("Try again in {seconds} s.")) }
    }

    pub(crate) fn fault(error: impl std::error::Error) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source()).map(|cause| format!(": {cause}"));
        let cause = Some(error.to_string() + &causes.collect::<String>());
        let hint = "Try again. The operator should check the address and the database.";
        Self { cause, ..Self::new(503, "The registry cannot do that just now.", hint) }
    }
}
