//! Serving over HTTP: MCP at `/mcp`, and UTCP at `/utcp`.

mod guard;
mod manual;
mod utcp;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router, middleware,
    routing::{get, post},
};
use lilux_http::Signals;
use tokio::net::TcpListener;

use self::guard::Guard;
use crate::{Code, Error, Kernel, Result, digest::random_token, mcp, runtime::RUNTIME};

pub(crate) const TOKEN: &str = "RYE_HTTP_TOKEN";
pub(crate) const MAX_BODY_BYTES: usize = 4 << 20;
const MAX_CONNECTIONS: usize = 768;

/// How long calls under way get, once the server is told to stop.
const GRACE: Duration = Duration::from_secs(30);

/// A server that listens, and does not answer yet.
pub struct HttpServer {
    kernel: Kernel,
    listener: TcpListener,
    address: SocketAddr,
    token: String,
    is_token_new: bool,
    hosts: Vec<String>,
}

impl Kernel {
    /// Listens at `address`: `host:port`, or a port of the loopback address. The bearer token is
    /// `RYE_HTTP_TOKEN`, or else a new one.
    pub fn listen(self, address: &str) -> Result<HttpServer> {
        let port = address.trim_start_matches(':').parse::<u16>().ok();
        let address = port.map_or_else(|| address.into(), |port| format!("127.0.0.1:{port}"));
        let failed = |error| {
            let hint = "Give a free address, such as 127.0.0.1:8080.";
            Error::new(Code::Failed, format!("Cannot listen at {address}: {error}"), hint)
        };
        let listener = RUNTIME.block_on(TcpListener::bind(&address)).map_err(failed)?;
        let given =
            self.0.secrets().variable(TOKEN).map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        let (is_token_new, token) = (given.is_none(), given.unwrap_or_else(random_token));
        self.0.secrets().conceal(TOKEN, &token);
        let hosts = vec![address.rsplit_once(':').map_or(&*address, |(host, _)| host).into()];
        Ok(HttpServer {
            address: listener.local_addr().map_err(failed)?,
            kernel: self,
            listener,
            token,
            is_token_new,
            hosts,
        })
    }
}

impl HttpServer {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The token, if it had to be made.
    pub fn new_token(&self) -> Option<&str> {
        self.is_token_new.then_some(&self.token)
    }

    /// Also answers to these names in `Host` and `Origin`, as it must behind a proxy.
    pub fn allow_hosts(mut self, hosts: impl IntoIterator<Item = String>) -> Self {
        self.hosts.extend(hosts);
        self
    }

    /// Serves until the process is told to stop, and then lets the calls under way finish.
    pub fn serve(self, on_ready: impl FnOnce(&Self)) -> Result<()> {
        self.kernel.work_in_background();
        let _reactor = RUNTIME.enter();
        let stop = Signals::new().map_err(|error| Error::new(Code::Failed, error.to_string(), "Try again."))?;
        on_ready(&self);
        let guard = Arc::new(Guard::new(&self.token, self.hosts, self.address));
        let routes = Router::new()
            .route_service("/mcp", mcp::http_service(self.kernel.offer(), MAX_BODY_BYTES))
            .route("/utcp", get(utcp::manual))
            .route("/utcp/call/{tool}", post(utcp::call))
            .route("/utcp/tools/{*id}", post(utcp::execute))
            .fallback(guard::not_found)
            .layer(axum::extract::DefaultBodyLimit::disable())
            .layer(middleware::from_fn_with_state(guard, guard::admit))
            .with_state(self.kernel);
        if !RUNTIME.block_on(lilux_http::serve(self.listener, routes, Some(MAX_CONNECTIONS), stop, GRACE)) {
            tracing::warn!("Calls were still under way, and were ended.");
        }
        Ok(())
    }
}
