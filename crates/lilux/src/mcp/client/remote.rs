//! A server that is spoken to over Streamable HTTP.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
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
        DynamicTransportError, StreamableHttpClientTransport, Transport,
        auth::{AuthClient, AuthError},
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use serde_json::{Value, json};
use url::Url;

use super::{
    CLIENT_NAME, Era, Failure,
    http::{Http, TOO_LARGE, UNREADABLE},
};
use crate::{Object, http_client, mcp::oauth::Tokens};

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) if error.code == TOO_LARGE => Self::TooLarge,
            ServiceError::McpError(error) if error.code == UNREADABLE => Self::Unreadable(error.message.into()),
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
        type Fault = StreamableHttpError<reqwest::Error>;
        match error.error.downcast::<Fault>().map(|error| *error) {
            Ok(error) if error.auth_challenge().is_some() => {
                Self::SignIn(error.auth_challenge().unwrap_or_default().into())
            }
            Ok(Fault::Auth(AuthError::AuthorizationRequired)) => Self::SignIn(String::new()),
            Ok(Fault::ResponseBodyTooLarge { .. }) => Self::TooLarge,
            Ok(Fault::Client(error)) => Self::Other(crate::http_client::cause(error)),
            Ok(error @ (Fault::HttpStatus(_) | Fault::UnexpectedServerResponse(_))) => {
                let words = error.to_string();
                if words.contains("HTTP 401") { Self::SignIn(String::new()) } else { Self::Refused(words) }
            }
            Ok(other) => Self::Other(other.to_string()),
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

struct Handler {
    list_changed: Arc<AtomicBool>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = Implementation::new(CLIENT_NAME, env!("CARGO_PKG_VERSION"));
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

pub(super) struct Remote(RunningService<RoleClient, Handler>, Arc<Traffic>);

impl Remote {
    pub(super) async fn open(url: &Url, headers: HeaderMap, tokens: Option<Tokens>, era: Era) -> Result<Self, Failure> {
        let client = Http(http_client::client().map_err(|error| Failure::Other(error.to_string()))?.clone());
        let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
        let config = config.reinit_on_expired_session(true);
        match tokens.filter(Tokens::exist) {
            Some(tokens) => {
                let client = AuthClient::new(client, tokens.manager().await.map_err(Failure::Other)?);
                Self::start(StreamableHttpClientTransport::with_client(client, config), era).await
            }
            None => Self::start(StreamableHttpClientTransport::with_client(client, config), era).await,
        }
    }

    async fn start(inner: impl Transport<RoleClient> + 'static, era: Era) -> Result<Self, Failure> {
        let lifecycle = match era {
            Era::Handshake => ClientLifecycleMode::Initialize,
            Era::Discovery => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] },
        };
        let (handler, traffic) = (Handler { list_changed: Arc::default() }, Arc::<Traffic>::default());
        Ok(Self(handler.serve_with_lifecycle(Watched { inner, traffic: traffic.clone() }, lifecycle).await?, traffic))
    }

    pub(super) fn description(&self) -> Value {
        self.0.peer_info().map(|info| json!(info.server_info)).unwrap_or_default()
    }

    pub(super) fn take_list_changed(&self) -> bool {
        self.0.service().list_changed.swap(false, Ordering::Relaxed)
    }

    pub(super) async fn list(&self, cursor: Option<String>) -> Result<Value, Failure> {
        let request = ListToolsRequest::with_param(PaginatedRequestParams::default().with_cursor(cursor));
        Ok(json!(self.0.send_request(ClientRequest::ListToolsRequest(request)).await?))
    }

    pub(super) async fn call(&self, name: &str, arguments: &Object) -> Result<Value, Failure> {
        let request = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments.clone());
        match self.0.call_tool_once(request).await.map_err(Failure::from) {
            Ok(CallToolResponse::Complete(result)) => Ok(json!(result)),
            Ok(_) => Err(Failure::incomplete()),
            Err(Failure::Gone) if self.1.was_turned_away.load(Ordering::Relaxed) => Err(Failure::Unsent),
            Err(failure) => Err(failure),
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.0.is_transport_closed()
    }

    pub(super) async fn close(self) {
        let _ = self.0.cancel().await;
    }
}
