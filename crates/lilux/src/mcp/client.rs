//! The MCP client.

use std::{
    error::Error as StdError,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use http::HeaderMap;
use rmcp::{
    ClientHandler, RoleClient, ServiceError,
    model::{
        CallToolRequestParams, CallToolResponse, ClientConfig, ClientRequest, Implementation, JsonRpcMessage,
        ListToolsRequest, PaginatedRequestParams, ProtocolVersion,
    },
    service::{
        ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext, RunningService,
        RxJsonRpcMessage, TxJsonRpcMessage,
    },
    transport::{
        DynamicTransportError, IntoTransport, StreamableHttpClientTransport, Transport,
        auth::{AuthClient, AuthError},
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use url::Url;

use super::oauth::Tokens;
use crate::{Object, primitives::http_client};

const MAX_TOOLS: usize = 5000;
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 16 << 20;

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
    Other(String),
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => Self::Refused(error.message.into()),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::Gone,
            ServiceError::ResponseTooLarge { .. } => Self::TooLarge,
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<DynamicTransportError> for Failure {
    fn from(error: DynamicTransportError) -> Self {
        type Http = StreamableHttpError<reqwest::Error>;
        match error.error.downcast::<Http>().map(|error| *error) {
            Ok(error) if error.auth_challenge().is_some() => {
                Self::SignIn(error.auth_challenge().unwrap_or_default().into())
            }
            Ok(Http::Auth(AuthError::AuthorizationRequired)) => Self::SignIn(String::new()),
            Ok(Http::ResponseBodyTooLarge { .. }) => Self::TooLarge,
            Ok(Http::Client(error)) => Self::Other(crate::primitives::retry::cause(error)),
            Ok(error @ (Http::HttpStatus(_) | Http::UnexpectedServerResponse(_))) => {
                let words = error.to_string();
                if words.contains("HTTP 401") { Self::SignIn(String::new()) } else { Self::Refused(words) }
            }
            Ok(other) => Self::Other(other.to_string()),
            // A pipe that cannot be written has no reader.
            Err(_) => Self::Unsent,
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => Self::Refused(error.message.into()),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) => Self::Gone,
            ClientInitializeError::ResponseTooLarge { .. } => Self::TooLarge,
            other => Self::Other(other.to_string()),
        }
    }
}

/// It declares no capability: another server gets no roots, no model and no way to the person.
struct Handler {
    list_changed: Arc<AtomicBool>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new("lilux", env!("CARGO_PKG_VERSION"));
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.list_changed.store(true, Ordering::Relaxed);
    }
}

/// A server that has restarted may turn a request away with an error that has no id, in place of
/// the 404 that renews a session. Nothing would ever answer that request, so this hangs up.
struct Watched<T> {
    inner: T,
    traffic: Arc<Traffic>,
}

#[derive(Default)]
struct Traffic {
    requests_open: AtomicUsize,
    /// Set if the only open request was the one turned away.
    was_turned_away: AtomicBool,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let is_ours = |request: &ClientRequest| {
            matches!(request, ClientRequest::ListToolsRequest(_) | ClientRequest::CallToolRequest(_))
        };
        let is_request = matches!(&item, JsonRpcMessage::Request(own) if is_ours(&own.request));
        self.traffic.requests_open.fetch_add(is_request.into(), Ordering::Relaxed);
        self.inner.send(item)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let (message, open) = (self.inner.receive().await?, &self.traffic.requests_open);
        match &message {
            JsonRpcMessage::Error(error) if error.id.is_none() && open.load(Ordering::Relaxed) > 0 => {
                self.traffic.was_turned_away.store(open.load(Ordering::Relaxed) == 1, Ordering::Relaxed);
                return None;
            }
            JsonRpcMessage::Error(_) | JsonRpcMessage::Response(_) => {
                let _ = open.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_sub(1));
            }
            _ => {}
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

pub(crate) struct Session(RunningService<RoleClient, Handler>, Arc<Traffic>);

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(Failure::Timeout(limit)))
}

impl Session {
    async fn start<E: StdError + Send + Sync + 'static, A>(
        transport: impl IntoTransport<RoleClient, E, A>,
        era: Era,
        traffic: Arc<Traffic>,
    ) -> Result<Self, Failure> {
        let lifecycle = match era {
            Era::Handshake => ClientLifecycleMode::Initialize,
            Era::Discovery => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
        };
        Ok(Self(Handler { list_changed: Arc::default() }.serve_with_lifecycle(transport, lifecycle).await?, traffic))
    }

    async fn watch(inner: impl Transport<RoleClient> + 'static, era: Era) -> Result<Self, Failure> {
        let traffic = Arc::<Traffic>::default();
        Self::start(Watched { inner, traffic: traffic.clone() }, era, traffic).await
    }

    pub(crate) async fn over_pipes(
        pipes: (impl AsyncRead + Send + Unpin + 'static, impl AsyncWrite + Send + Unpin + 'static),
        era: Era,
        limit: Duration,
    ) -> Result<Self, Failure> {
        within(limit, Self::start(pipes, era, Arc::default())).await
    }

    /// Redirects are not followed, so the headers reach only `url`. An expired session is renewed.
    pub(crate) async fn over_http(
        url: &Url,
        headers: HeaderMap,
        tokens: Option<Tokens>,
        era: Era,
        limit: Duration,
    ) -> Result<Self, Failure> {
        let client = http_client().map_err(|error| Failure::Other(error.to_string()))?.clone();
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
        let config = config.reinit_on_expired_session(true);
        within(limit, async {
            match tokens.filter(Tokens::exist) {
                Some(tokens) => {
                    let client = AuthClient::new(client, tokens.manager().await.map_err(Failure::Other)?);
                    Self::watch(StreamableHttpClientTransport::with_client(client, config), era).await
                }
                None => Self::watch(StreamableHttpClientTransport::with_client(client, config), era).await,
            }
        })
        .await
    }

    /// What the server says of itself.
    pub(crate) fn description(&self) -> Value {
        self.0.peer_info().map(|info| json!(info.server_info)).unwrap_or_default()
    }

    /// Whether the server has announced a change since this was last asked.
    pub(crate) fn take_list_changed(&self) -> bool {
        self.0.service().list_changed.swap(false, Ordering::Relaxed)
    }

    /// Every page, as JSON, so that one odd definition does not hide the others.
    pub(crate) async fn tools(&self, limit: Duration) -> Result<Vec<Value>, Failure> {
        within(limit, async {
            let (mut tools, mut cursor, mut bytes) = (Vec::new(), None, 0);
            for _ in 0..MAX_PAGES {
                let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
                let mut page = json!(self.0.send_request(ClientRequest::ListToolsRequest(request)).await?);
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

    /// If the wait is given up, the server is told to stop.
    pub(crate) async fn call(&self, name: &str, arguments: &Object, limit: Duration) -> Result<Value, Failure> {
        let request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments.clone());
        match within(limit, async { Ok(self.0.call_tool_once(request).await?) }).await {
            Ok(CallToolResponse::Complete(result)) => Ok(json!(result)),
            Ok(_) => Err(Failure::Refused("it needs input or a task, which a wrapped server cannot have".into())),
            Err(Failure::Gone) if self.1.was_turned_away.load(Ordering::Relaxed) => Err(Failure::Unsent),
            Err(failure) => Err(failure),
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_transport_closed()
    }

    pub(crate) async fn close(self) {
        let _ = tokio::time::timeout(Duration::from_secs(2), self.0.cancel()).await;
    }
}
