//! What the handlers of all requests share.

use std::{net::IpAddr, sync::Arc};

use governor::DefaultKeyedRateLimiter;
use tokio::sync::Semaphore;

use crate::database::Database;

pub(crate) struct Site {
    pub(crate) url: Option<String>,
    /// Reads and validates items. It has no policy, so it can run none.
    pub(crate) kernel: lilux::Kernel,
    pub(crate) database: Database,
    pub(crate) behind_proxy: bool,
    pub(crate) limiter: Option<DefaultKeyedRateLimiter<IpAddr>>,
    pub(crate) uploads: Semaphore,
}

struct Nobody;

impl lilux::Client for Nobody {
    fn name(&self) -> String {
        "registry".into()
    }
}

impl Site {
    pub(crate) fn reader(&self) -> lilux::Call {
        self.kernel.begin(Arc::new(Nobody))
    }
}
