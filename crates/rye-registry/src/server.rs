//! Listening: limits, the log, and a graceful stop. Handlers block, each on a thread with a connection.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Body, Bytes, HttpBody},
    extract::{ConnectInfo, FromRequestParts, Path, State},
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::Response,
    routing::{MethodFilter, MethodRouter},
};
use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};
use http_body_util::{BodyExt, Limited};
use lilux_http::{Signals, hang_up};
use rye_format::api::Refused;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use crate::{
    api,
    database::{CONNECTIONS, Database, Db},
    pages,
    refusal::{Refusal, Result},
    request::{Handler, Request, authenticate, is_page, reply, require},
    site::Site,
};

const MAX_BODY: usize = 16 << 10;
/// The base64 of the largest archive, and a little.
const MAX_UPLOAD: usize = 22 << 20;
const UPLOADS_AT_ONCE: usize = 8;
const BODY_PATIENCE: Duration = Duration::from_secs(60);
/// How long requests under way get, once the server is told to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(20);
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Where to listen
    #[arg(long, default_value = "127.0.0.1:8750")]
    addr: String,
    /// The address at which people reach it, such as https://registry.example.com
    #[arg(long)]
    url: Option<String>,
    /// Take a client's address from the last entry of X-Forwarded-For, and the scheme from X-Forwarded-Proto
    #[arg(long)]
    behind_proxy: bool,
    /// Requests a minute from one address; 0 for no limit
    #[arg(long, default_value_t = 6000)]
    rate: u32,
}

impl Site {
    fn client(&self, head: &Parts) -> IpAddr {
        let forwarded = || {
            let last = head.headers.get_all("x-forwarded-for").iter().next_back()?;
            last.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
        };
        let peer = head.extensions.get::<ConnectInfo<SocketAddr>>().map_or(IpAddr::from([0; 4]), |peer| peer.ip());
        match self.behind_proxy.then(forwarded).flatten().unwrap_or(peer).to_canonical() {
            // One customer has a whole /64, so the rate limit counts that as one address.
            IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
            address => address,
        }
    }

    async fn with_db<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, &mut Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let site = self.clone();
        tokio::task::spawn_blocking(move || work(&site, &mut *site.database.connect()?))
            .await
            .map_err(Refusal::fault)?
    }
}

async fn read(body: &mut Body, limit: usize) -> Result<Bytes> {
    let too_large = || Refusal::new(413, format!("The body is larger than {} KiB.", limit >> 10), "Send less.");
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let read = timeout(BODY_PATIENCE, Limited::new(body, limit).collect()).await;
    let read = read.map_err(|_| Refusal::new(408, "The body took too long.", "Try again."))?;
    Ok(read.map_err(|_| too_large())?.to_bytes())
}

/// What a request that is within the limits has sent.
struct Received<'a> {
    segments: HashMap<String, String>,
    body: Bytes,
    _turn: Option<SemaphorePermit<'a>>,
}

async fn receive<'a>(site: &'a Arc<Site>, head: &mut Parts, body: &mut Body) -> Result<Received<'a>> {
    if let Some((limiter, Err(until))) =
        site.limiter.as_ref().map(|limiter| (limiter, limiter.check_key(&site.client(head))))
    {
        let seconds = until.wait_time_from(limiter.clock().now()).as_secs() + 1;
        return Err(Refusal::too_often("There have been too many requests from your address.", seconds));
    }
    let segments = Path::<HashMap<String, String>>::from_request_parts(head, &()).await;
    let segments = segments.map(|path| path.0).unwrap_or_default();
    // Only a caller with a token may send a large body.
    let (mut limit, mut _turn) = (MAX_BODY, None);
    if head.method == Method::PUT && segments.contains_key("version") {
        let head = head.clone();
        site.with_db(move |_, db| require(authenticate(&head, db)?.as_ref(), Some("publish")).map(drop)).await?;
        (limit, _turn) = (MAX_UPLOAD, site.uploads.acquire().await.ok());
    }
    Ok(Received { segments, body: read(body, limit).await?, _turn })
}

async fn answer(site: &Arc<Site>, handler: Handler, head: Parts, received: Received<'_>) -> Result<Response> {
    let Received { segments, body, _turn } = received;
    site.with_db(move |site, db| {
        let request = Request { site, holder: authenticate(&head, db)?, head: &head, segments: &segments, body: &body };
        let account = request.holder.as_ref().map(|holder| holder.account.clone());
        let mut response = handler(&request, db).unwrap_or_else(|refusal| refuse(refusal, &head, account.as_deref()));
        response.extensions_mut().insert(account);
        Ok(response)
    })
    .await
}

fn refuse(refusal: Refusal, head: &Parts, account: Option<&str>) -> Response {
    refusal.cause.iter().for_each(|cause| tracing::error!(cause));
    let mut response = match is_page(head) {
        true => pages::refused(&refusal, head, account),
        false => reply(refusal.status, &Refused { error: refusal.message.clone(), hint: refusal.hint.clone() }),
    };
    let headers = response.headers_mut();
    headers.extend(refusal.retry_after.map(|seconds| (header::RETRY_AFTER, seconds.into())));
    headers.extend(
        (refusal.status == StatusCode::UNAUTHORIZED)
            .then(|| (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
    );
    response
}

async fn handle(site: Arc<Site>, handler: Handler, request: axum::extract::Request) -> Response {
    let (started, (mut head, mut body)) = (Instant::now(), request.into_parts());
    let mut response = match receive(&site, &mut head, &mut body).await {
        Ok(received) => {
            answer(&site, handler, head.clone(), received).await.unwrap_or_else(|refusal| refuse(refusal, &head, None))
        }
        Err(refusal) => hang_up(refuse(refusal, &head, None), body, BODY_PATIENCE),
    };
    HEADERS
        .iter()
        .for_each(|(name, value)| drop(response.headers_mut().insert(*name, HeaderValue::from_static(value))));
    // The query string is not logged, since it can hold a login's code.
    tracing::info!(
        method = head.method.as_str(),
        path = head.uri.path(),
        status = response.status().as_u16(),
        account = response.extensions().get::<Option<String>>().and_then(Option::as_deref),
        client = %site.client(&head),
        microseconds = started.elapsed().as_micros() as u64,
    );
    response
}

fn router() -> Router<Arc<Site>> {
    let through = |handler: Handler| move |State(site), request| handle(site, handler, request);
    let add = |router: Router<_>, (method, path, handler): &(MethodFilter, &str, Handler)| {
        router.route(path, MethodRouter::new().on(*method, through(*handler)))
    };
    api::ROUTES
        .iter()
        .chain(&pages::ROUTES)
        .fold(Router::new(), add)
        .fallback(through(|_, _| Err(Refusal::absent("page"))))
}

pub(crate) fn serve(Options { addr, url, behind_proxy, rate }: Options, database: Database) -> Result<()> {
    crate::items::index_anew(&mut *database.connect()?)?;
    let site = Arc::new(Site {
        url: url.map(|url| url.trim_end_matches('/').into()),

        database,
        behind_proxy,
        limiter: NonZeroU32::new(rate).map(|rate| DefaultKeyedRateLimiter::keyed(Quota::per_minute(rate))),
        uploads: Semaphore::new(UPLOADS_AT_ONCE),
    });
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.max_blocking_threads(CONNECTIONS as usize).thread_stack_size(8 << 20).enable_all().build();
    let runtime = runtime.map_err(Refusal::fault)?;
    let served = runtime.block_on(async {
        let (listener, stop) = (tokio::net::TcpListener::bind(&addr).await?, Signals::new()?);
        tracing::info!(address = format!("http://{}", listener.local_addr()?), "listening");
        let tidy = async {
            loop {
                tokio::time::sleep(Duration::from_secs(60)).await;
                site.limiter.iter().for_each(|limiter| limiter.retain_recent());
            }
        };
        tokio::select! {
            _ = lilux_http::serve(listener, router().with_state(site.clone()), None, stop, STOP_PATIENCE) => Ok::<_, std::io::Error>(()),
            never = tidy => never,
        }
    });
    // A connection to PostgreSQL cannot be closed from within the runtime, so `site` outlives it.
    runtime.shutdown_timeout(STOP_PATIENCE);
    served.map_err(|error| Refusal::new(503, format!("Cannot serve at {addr}: {error}."), "Give another --addr."))?;
    tracing::info!("stopped");
    Ok(())
}
