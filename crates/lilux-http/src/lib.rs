//! Accepting HTTP connections, dropping silent ones, and stopping.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::ConnectInfo,
    http::{HeaderValue, Request, header},
    response::Response,
    serve::Listener,
};
use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

/// For a request's head, and so for an idle connection. `axum::serve` would wait for ever.
const HEAD_PATIENCE: Duration = Duration::from_secs(75);
const MAX_HEAD_BYTES: usize = 128 << 10;
/// The longest pause in a body that is being thrown away.
const LINGER: Duration = Duration::from_secs(5);

/// Serves until the first of `stop`. Requests under way then get `grace` to finish, or until the second signal.
/// Returns whether they all finished. Each request has its peer's address as a [`ConnectInfo`].
pub async fn serve(
    mut listener: TcpListener,
    routes: Router,
    max_connections: Option<usize>,
    mut stop: Signals,
    grace: Duration,
) -> bool {
    let (open, slots) =
        (GracefulShutdown::new(), Arc::new(Semaphore::new(max_connections.unwrap_or(Semaphore::MAX_PERMITS))));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_PATIENCE).max_buf_size(MAX_HEAD_BYTES);
    loop {
        let accept = async { (slots.clone().acquire_owned().await, Listener::accept(&mut listener).await) };
        let (slot, (stream, peer)) = tokio::select! {
            accepted = accept => accepted,
            () = stop.next() => break,
        };
        let _ = stream.set_nodelay(true);
        let routes = TowerToHyperService::new(routes.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            routes.call(request)
        });
        let connection = open.watch(http.serve_connection(TokioIo::new(stream), service));
        tokio::spawn(async move { (connection.await, slot) });
    }
    drop(listener);
    tokio::select! {
        finished = timeout(grace, open.shutdown()) => finished.is_ok(),
        () = stop.next() => false,
    }
}

/// Answers a request whose body is not wanted, and throws that away for at most `patience`. Closing on a
/// client that is still sending would reset the connection, and lose the answer.
pub fn hang_up(mut response: Response, mut unread: Body, patience: Duration) -> Response {
    if !unread.is_end_stream() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        tokio::spawn(timeout(
            patience,
            async move { while let Ok(Some(Ok(_))) = timeout(LINGER, unread.frame()).await {} },
        ));
    }
    response
}

/// Ctrl-C, and on Unix a request to terminate.
pub struct Signals(#[cfg(unix)] [tokio::signal::unix::Signal; 2]);

impl Signals {
    /// Starts to listen for them. It needs a Tokio runtime.
    #[cfg(unix)]
    pub fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    /// Starts to listen for them.
    #[cfg(not(unix))]
    pub fn new() -> std::io::Result<Self> {
        Ok(Self())
    }

    async fn next(&mut self) {
        #[cfg(unix)]
        {
            let [interrupt, terminate] = &mut self.0;
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        }
        #[cfg(not(unix))]
        let _ = tokio::signal::ctrl_c().await;
    }
}
