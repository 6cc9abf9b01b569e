//! Keeps a worker after its script ends well, for as long as a model may take to write the next.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use lilux::{Call, Result, Worker};
use parking_lot::Mutex;

use super::engine::MEMORY_MB;

pub(super) const WORKER: &str = "code";
const IDLE: Duration = Duration::from_secs(60);
const MAX_IDLE: usize = 8;

/// A script that broke out of the engine could meet the next one, so only callers with the same
/// project and their whole authority share a worker.
type Key = Option<PathBuf>;

type Idle = (Key, Worker, Instant);

static KEPT: Mutex<(Vec<Idle>, bool)> = Mutex::new((Vec::new(), false));

fn key(call: &Call) -> Option<Key> {
    (!call.is_narrowed()).then(|| call.library().project().map(Into::into))
}

pub(super) fn take(call: &Call) -> Result<Worker> {
    let kept = key(call).and_then(|key| {
        let (kept, _) = &mut *KEPT.lock();
        kept.iter().rposition(|(kept_for, ..)| *kept_for == key).map(|at| kept.remove(at).1)
    });
    // The engine's own limit comes first, and gives the better message.
    kept.map_or_else(|| call.start_worker(WORKER, 2 * MEMORY_MB), Ok)
}

pub(super) fn keep(worker: Worker, call: &Call) {
    let (kept, is_swept) = &mut *KEPT.lock();
    let Some(key) = key(call).filter(|_| kept.len() < MAX_IDLE) else { return };
    kept.push((key, worker, Instant::now()));
    if !std::mem::replace(is_swept, true) {
        std::thread::spawn(sweep);
    }
}

fn sweep() {
    loop {
        std::thread::sleep(IDLE / 4);
        let (kept, is_swept) = &mut *KEPT.lock();
        kept.retain(|(.., since)| since.elapsed() < IDLE);
        if kept.is_empty() {
            return *is_swept = false;
        }
    }
}
