//! What a lasting server does between calls.

use std::{sync::atomic::Ordering, time::Duration};

use serde_json::json;

use crate::{Call, Library, Log, runtime::RUNTIME, search};

/// Lets a client's first requests pass.
const WARM_UP_DELAY: Duration = Duration::from_millis(50);
const MAP_DELAY: Duration = Duration::from_secs(2);
const RELEASE_EVERY: Duration = Duration::from_secs(10);

pub(super) fn start(call: &Call) {
    lilux_sandbox::limit_heaps();
    let library = &call.library;
    library.disk().machine.is_server.store(true, Ordering::Relaxed);
    library.shared().service::<search::State>().work_in_background();
    // The first call would do this too, and reports what goes wrong.
    let outside = library.in_project(None);
    RUNTIME.spawn_blocking(move || outside.disk().recover());
    // Files may have come by other ways than ours, such as a pull. The first calls go before this.
    let own = call.clone();
    later(MAP_DELAY, move || drop(own.index().map()));
    if library.extensions().policy.is_some() {
        RUNTIME.spawn(lilux_sandbox::stand_by(library.places().wardens()));
        let own = library.afresh();
        later(WARM_UP_DELAY, move || warm_up(&own));
    }
    // Calls run on changing threads, and what they free would otherwise stay in each one's heap.
    RUNTIME.spawn(async {
        loop {
            tokio::time::sleep(RELEASE_EVERY).await;
            RUNTIME.spawn_blocking(lilux_sandbox::release_memory);
        }
    });
}

/// What only a process's first execution would have to do. It reads no item.
fn warm_up(library: &Library) {
    // The first schema to be compiled also compiles the schema of schemas.
    let _ = jsonschema::validator_for(&json!({"type": "object"}));
    library.kinds().for_each(|kind| drop(library.layout(kind)));
    let _ = Log::EVENTS.span(library.state());
}

fn later(delay: Duration, work: impl FnOnce() + Send + 'static) {
    RUNTIME.spawn(async move {
        tokio::time::sleep(delay).await;
        RUNTIME.spawn_blocking(work);
    });
}
