//! The place of one execution among the others: which one called it, and what it used up.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;

use crate::{Call, digest::random_token};

/// One execution, as the log tells it from all others.
#[derive(Debug)]
pub struct Span {
    /// No other execution has it.
    pub id: String,
    /// The id of the item that runs.
    pub item: String,
    /// The execution that made this one.
    pub parent: Option<Arc<Span>>,
    counts: Mutex<BTreeMap<&'static str, u64>>,
}

impl Span {
    /// Adds to what it has used of `unit`, such as tokens.
    pub fn add(&self, unit: &'static str, amount: u64) {
        let mut counts = self.counts.lock();
        let count = counts.entry(unit).or_default();
        *count = count.saturating_add(amount);
    }

    /// What it has itself used of `unit`.
    pub fn count(&self, unit: &str) -> Option<u64> {
        self.counts.lock().get(unit).copied()
    }
}

impl Call {
    /// The execution that is under way, if any.
    pub fn span(&self) -> Option<&Arc<Span>> {
        self.span.as_ref()
    }

    /// This call, in a new span below the present one.
    pub fn in_span(&self, item: &str) -> Self {
        static PROCESS: LazyLock<String> = LazyLock::new(|| random_token()[..12].into());
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let id = format!("{}{:x}", *PROCESS, COUNT.fetch_add(1, Ordering::Relaxed));
        let span = Span { id, item: item.into(), parent: self.span.clone(), counts: Mutex::default() };
        let mut call = self.clone();
        call.span = Some(span.into());
        call
    }
}
