//! Small files that each call consults, parsed once for as long as they are unchanged.

use std::{
    any::Any,
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use crate::{Disk, Result, stamp::Stamp};

const MAX_FILES: usize = 256;

type Known = (Stamp, Arc<dyn Any + Send + Sync>);

#[derive(Default)]
pub(crate) struct Parsed(Mutex<HashMap<PathBuf, Known>>);

impl Disk {
    /// What `parse` makes of a file of the user space or the state. An edit shows at once.
    /// A project's files need the checks of [`read`](Self::read) instead.
    pub fn parsed<T: Any + Send + Sync>(&self, path: &Path, parse: fn(&[u8]) -> T) -> io::Result<Arc<T>> {
        self.remembered(path, Stamp::of(&path.metadata()?), || Ok(parse(&std::fs::read(path)?)))
    }

    /// The same for any file of at most `limit` bytes that can be [read](Self::read). A failure is not remembered.
    pub fn read_parsed<T: Any + Send + Sync>(
        &self,
        path: &Path,
        limit: u64,
        parse: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Arc<T>> {
        let stamp = self.open_file(path)?.metadata().ok().and_then(|found| Stamp::of(&found));
        self.remembered(path, stamp, || parse(&self.read(path, limit)?))
    }

    fn remembered<T: Any + Send + Sync, E>(
        &self,
        path: &Path,
        stamp: Option<Stamp>,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let files = &self.machine.parsed.0;
        let known = files.lock().get(path).filter(|(known, _)| Some(*known) == stamp).map(|(_, value)| value.clone());
        if let Some(value) = known.and_then(|value| value.downcast().ok()) {
            return Ok(value);
        }
        let (value, mut files) = (Arc::new(make()?), files.lock());
        if files.len() == MAX_FILES {
            files.clear();
        }
        files.extend(stamp.map(|stamp| (path.into(), (stamp, value.clone() as _))));
        Ok(value)
    }
}
