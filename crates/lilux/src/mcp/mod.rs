//! MCP, as a server and as a client. No other module names an `rmcp` type.

pub(crate) mod client;
mod delivery;
mod elicitation;
mod exchange;
mod input;
pub(crate) mod oauth;

use std::sync::Arc;

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
        ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
    },
    service::{RequestContext, ServerInitializeError},
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, async_rw::AsyncRwTransport,
        streamable_http_server::session::never::NeverSessionManager,
    },
};

use self::{
    delivery::{Confirming, Deliveries},
    exchange::{Exchange, Parked},
};
use crate::{Code, Error, Library, Object, Result};

/// Stands in for arguments that are not JSON, so that their call is answered.
pub(crate) const UNREADABLE: &str = "\0unreadable";

/// One entry of the tool list.
pub(crate) struct ToolDefinition {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) read_only: bool,
    pub(crate) schema: Object,
}

/// What a client is offered.
pub(crate) struct Offer {
    pub(crate) library: Library,
    pub(crate) instructions: String,
    pub(crate) tools: Vec<ToolDefinition>,
}

struct Server {
    offer: Arc<Offer>,
    parked: Arc<Parked>,
    /// `None` over HTTP, where a result counts as delivered once it is ready.
    deliveries: Option<Arc<Deliveries>>,
    is_remote: bool,
}

/// Without sessions: no call depends on an earlier one, and nobody is asked anything.
pub(crate) fn http_service(
    offer: Arc<Offer>,
    max_body_bytes: usize,
) -> StreamableHttpService<impl ServerHandler, NeverSessionManager> {
    let mut config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    (config.legacy_session_mode, config.json_response) = (false, true);
    config.max_request_body_bytes = max_body_bytes;
    let server = move || Ok(Server { offer: offer.clone(), parked: Arc::default(), deliveries: None, is_remote: true });
    StreamableHttpService::new(server, Arc::default(), config)
}

pub(crate) async fn serve_stdio(offer: Arc<Offer>) -> Result<()> {
    let broken = |cause: &dyn std::fmt::Display| {
        let hint = "This program is an MCP server, to be started by an MCP client. See --help.";
        Error::new(Code::Failed, format!("The connection failed: {cause}"), hint)
    };
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let transport = Confirming(AsyncRwTransport::new_server(input::Answerable::new(input), output), Arc::default());
    let server = Server { offer, parked: Arc::default(), deliveries: Some(transport.1.clone()), is_remote: false };
    match server.serve(transport).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| broken(&error)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(broken(&error)),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(self.offer.library.shared().name, env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.offer.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.offer.tools.iter().map(|tool| {
            let listed = Tool::new(tool.name, tool.description, tool.schema.clone());
            if tool.read_only { listed.annotate(ToolAnnotations::new().read_only(true)) } else { listed }
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if let Some(deliveries) = &self.deliveries {
            deliveries.settled().await;
        }
        let exchange = self.parked.resume(&request);
        let exchange =
            exchange.unwrap_or_else(|| Exchange::start(&self.offer.library, self.is_remote, request, &context));
        let (response, delivery) = exchange.drive(&context, &self.parked).await;
        match &self.deliveries {
            Some(deliveries) => deliveries.expect(context.id, delivery),
            None => delivery.confirm(),
        }
        Ok(response)
    }
}
