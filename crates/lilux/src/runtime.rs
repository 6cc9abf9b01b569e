//! The one Tokio runtime.

use std::{sync::LazyLock, time::Duration};

use tokio::runtime::Runtime;

/// glibc keeps freed memory in a cache for each thread until the thread ends. Threads that lingered
/// would make a busy server grow by tens of megabytes.
const IDLE_THREAD_LIFE: Duration = Duration::from_millis(20);

/// Drives sockets, pipes and timers. The work of calls happens on other threads.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(1).thread_stack_size(8 << 20).thread_keep_alive(IDLE_THREAD_LIFE);
    runtime.enable_all().build().expect("a runtime can be started")
});
