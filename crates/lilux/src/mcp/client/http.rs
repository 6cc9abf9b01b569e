//! The HTTP requests of a remote session. A tool's reply is read here, because `rmcp` passes over an
//! event that it cannot parse, which leaves the call waiting, and ends the session on a large one.

use std::{collections::HashMap, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use http::{HeaderName, HeaderValue, StatusCode, header};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        AuthRequiredError, SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    },
};
use sse_stream::{Sse, SseStream};

use super::MAX_MESSAGE_BYTES;
use crate::{error::shorten, json::mend};

/// The codes of the errors that stand in for a reply. They lie outside the range that the protocol reserves.
pub(super) const TOO_LARGE: ErrorCode = ErrorCode(-41_300);
pub(super) const UNREADABLE: ErrorCode = ErrorCode(-41_500);
const SESSION: &str = "mcp-session-id";

type Headers = HashMap<HeaderName, HeaderValue>;
type Result<T> = std::result::Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct Http(pub(super) reqwest::Client);

fn failure(code: ErrorCode, cause: String, id: &RequestId) -> ServerJsonRpcMessage {
    ServerJsonRpcMessage::error(ErrorData::new(code, cause, None), Some(id.clone()))
}

fn parse(text: &str) -> serde_json::Result<ServerJsonRpcMessage> {
    serde_json::from_str(&mend(text.trim_start_matches('\u{feff}')))
}

/// The events, each mended or else replaced by an error for the request `id`.
fn events(response: reqwest::Response, id: RequestId) -> BoxStream<'static, std::result::Result<Sse, SseError>> {
    let mut event_bytes = 0;
    let bytes = response.bytes_stream().map_err(std::io::Error::other).map(move |chunk| {
        let chunk = chunk?;
        let ends_event = chunk.windows(2).any(|pair| pair == b"\n\n" || pair == b"\n\r");
        event_bytes = chunk.len() + if ends_event { 0 } else { event_bytes };
        if event_bytes > MAX_MESSAGE_BYTES {
            Err(std::io::ErrorKind::FileTooLarge.into())
        } else {
            Ok::<_, std::io::Error>(chunk)
        }
    });
    let is_too_large = |error: &SseError| matches!(error, SseError::Body(cause) if cause.downcast_ref().is_some_and(|cause: &std::io::Error| cause.kind() == std::io::ErrorKind::FileTooLarge));
    let events = SseStream::from_bytes_stream(bytes).scan(false, move |is_over, event| {
        let in_place = |code, cause| Ok(Sse::default().data(serde_json::json!(failure(code, cause, &id)).to_string()));
        let is_message = |event: &Sse| event.event.as_deref().is_none_or(|name| name == "message");
        let was_over = std::mem::replace(is_over, event.is_err());
        std::future::ready((!was_over).then(|| match event {
            Ok(event) => {
                match event.data.as_deref().filter(|data| is_message(&event) && data.trim_start().starts_with('{')) {
                    Some(data) => match parse(data) {
                        Ok(_) => Ok(Sse { data: Some(mend(data).into()), ..event }),
                        Err(error) => in_place(UNREADABLE, error.to_string()),
                    },
                    None => Ok(event),
                }
            }
            Err(error) if is_too_large(&error) => in_place(TOO_LARGE, String::new()),
            Err(SseError::Utf8Parse(error)) => in_place(UNREADABLE, error.to_string()),
            Err(error) => Err(error),
        }))
    });
    events.boxed()
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse> {
        let id = match &message {
            ClientJsonRpcMessage::Request(call)
                if matches!(call.request, ClientRequest::CallToolRequest(_) | ClientRequest::ListToolsRequest(_)) =>
            {
                call.id.clone()
            }
            _ => return self.0.post_message(uri, message, session, token, headers).await,
        };
        let mut request = self.0.post(&*uri).headers(headers.into_iter().collect()).json(&message);
        request = request.header(header::ACCEPT, "text/event-stream, application/json");
        request = token.into_iter().fold(request, |request, token| request.bearer_auth(token));
        let mut response =
            session.iter().fold(request, |request, session| request.header(SESSION, &**session)).send().await?;
        let [challenge, kind, next_session] =
            [header::WWW_AUTHENTICATE, header::CONTENT_TYPE, HeaderName::from_static(SESSION)]
                .map(|name| response.headers().get(name).and_then(|value| value.to_str().ok()).map(String::from));
        let status = response.status();
        match status {
            StatusCode::UNAUTHORIZED => {
                return Err(StreamableHttpError::AuthRequired(AuthRequiredError::new(challenge.unwrap_or_default())));
            }
            StatusCode::NOT_FOUND if session.is_some() => return Err(StreamableHttpError::SessionExpired),
            StatusCode::ACCEPTED => return Ok(StreamableHttpPostResponse::Accepted),
            _ if status.is_success()
                && kind.is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream")) =>
            {
                return Ok(StreamableHttpPostResponse::Sse(events(response, id), next_session));
            }
            _ => {}
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await?.filter(|_| body.len() <= MAX_MESSAGE_BYTES) {
            body.extend(chunk);
        }
        let text = String::from_utf8_lossy(&body);
        let refusal = || format!("HTTP {status}: {}", shorten(&text, 1000));
        let reply = match parse(&text) {
            _ if body.len() > MAX_MESSAGE_BYTES => failure(TOO_LARGE, String::new(), &id),
            Ok(_) if matches!(text, std::borrow::Cow::Owned(_)) => failure(UNREADABLE, "it is not UTF-8".into(), &id),
            Ok(reply) if status != StatusCode::FORBIDDEN => reply,
            Err(error) if status.is_success() => failure(UNREADABLE, error.to_string(), &id),
            _ if status.is_server_error() => failure(UNREADABLE, refusal(), &id),
            _ => failure(ErrorCode::INVALID_REQUEST, refusal(), &id),
        };
        Ok(StreamableHttpPostResponse::Json(reply, next_session))
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<()> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, std::result::Result<Sse, SseError>>> {
        self.0.get_stream(uri, session, last_event, token, headers).await
    }
}
