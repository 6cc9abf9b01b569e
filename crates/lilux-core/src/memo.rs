//! Values that are worked out once, one of each type. Clones share them.

use std::{
    any::{Any, TypeId},
    fmt,
    sync::Arc,
};

use parking_lot::Mutex;

type Entry = (TypeId, Arc<dyn Any + Send + Sync>);

/// The values that have been worked out so far.
#[derive(Clone, Default)]
pub struct Memo(Arc<Mutex<Vec<Entry>>>);

impl Memo {
    /// The value of this type. `compute` makes it the first time, and may itself use the memo.
    pub fn get<T: Any + Send + Sync>(&self, compute: impl FnOnce() -> T) -> Arc<T> {
        let known = self.0.lock().iter().find(|(kind, _)| *kind == TypeId::of::<T>()).map(|(_, value)| value.clone());
        known.and_then(|value| value.downcast().ok()).unwrap_or_else(|| {
            let value = Arc::new(compute());
            self.0.lock().push((TypeId::of::<T>(), value.clone()));
            value
        })
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Memo")
    }
}
