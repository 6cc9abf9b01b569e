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
use crate::{Code, Error, Kernel, Result, tools};

struct Server {
    kernel: Kernel,
    parked: Arc<Parked>,
    /// `None` over HTTP, where a result counts as delivered once it is ready.
    deliveries: Option<Arc<Deliveries>>,
    is_remote: bool,
}

/// Without sessions: no call depends on an earlier one, and nobody is asked anything.
pub(crate) fn http_service(kernel: Kernel) -> StreamableHttpService<impl ServerHandler, NeverSessionManager> {
    let mut config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    (config.legacy_session_mode, config.json_response) = (false, true);
    config.max_request_body_bytes = crate::web::MAX_BODY_BYTES;
    let server =
        move || Ok(Server { kernel: kernel.clone(), parked: Arc::default(), deliveries: None, is_remote: true });
    StreamableHttpService::new(server, Arc::default(), config)
}

pub(crate) async fn serve_stdio(kernel: Kernel) -> Result<()> {
    let broken = |cause: &dyn std::fmt::Display| {
        let hint = "This program is an MCP server, to be started by an MCP client. See --help.";
        Error::new(Code::Failed, format!("The connection failed: {cause}"), hint)
    };
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let transport = Confirming(AsyncRwTransport::new_server(input::Answerable::new(input), output), Arc::default());
    let server = Server { kernel, parked: Arc::default(), deliveries: Some(transport.1.clone()), is_remote: false };
    match server.serve(transport).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| broken(&error)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(broken(&error)),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(self.kernel.0.name, env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::instructions(&self.kernel.0))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = tools::TOOLS.iter().map(|tool| {
            let listed = Tool::new(tool.name, tool.description, tool.schema(&self.kernel.0.context.kinds));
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
        let exchange = exchange.unwrap_or_else(|| Exchange::start(&self.kernel, self.is_remote, request, &context));
        let (response, delivery) = exchange.drive(&context, &self.parked).await;
        match &self.deliveries {
            Some(deliveries) => deliveries.expect(context.id, delivery),
            None => delivery.confirm(),
        }
        Ok(response)
    }
}
