//! What the handlers of all requests share.

use std::net::IpAddr;

use governor::DefaultKeyedRateLimiter;
use tokio::sync::Semaphore;

use crate::database::Database;

pub(crate) struct Site {
    pub(crate) url: Option<String>,

    pub(crate) database: Database,
    pub(crate) behind_proxy: bool,
    pub(crate) limiter: Option<DefaultKeyedRateLimiter<IpAddr>>,
    pub(crate) uploads: Semaphore,
}
