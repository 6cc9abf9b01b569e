//! Tells whether a file has changed: by what `stat` says, or by its hash.

use std::{
    fs::{File, Metadata},
    io::{self, BufRead},
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use sha2::{Digest, Sha256};

/// The SHA-256 of a file, in hex.
pub(crate) fn hash_file(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (io::BufReader::with_capacity(64 << 10, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        hasher.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// A file's stamp, or that it is absent. `None` while it is too fresh to tell from its next version.
pub(crate) type Version = Option<Option<Stamp>>;

pub(crate) fn version(path: &Path) -> Version {
    path.metadata().map_or(Some(None), |found| Stamp::of(&found).map(Some))
}

/// What `stat` says of a file's content.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stamp([u64; 4]);

/// What tells a file from another that took its name. It is 0 where the system has no such number.
#[cfg(unix)]
pub(crate) fn inode(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::ino(metadata)
}

#[cfg(not(unix))]
pub(crate) fn inode(_: &Metadata) -> u64 {
    0
}

impl Stamp {
    /// `None` while the file is so fresh that another edit could get the same timestamp.
    pub(crate) fn of(metadata: &Metadata) -> Option<Self> {
        let stamp = Self::unsettled(metadata);
        let changed = Duration::from_nanos(stamp.0[1]);
        let tick = Duration::from_millis(if changed.subsec_nanos() == 0 { 2000 } else { 20 });
        (SystemTime::now().duration_since(UNIX_EPOCH).ok()?.abs_diff(changed) > tick).then_some(stamp)
    }

    /// However fresh the file is.
    pub(crate) fn unsettled(metadata: &Metadata) -> Self {
        let modified =
            metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32)
        };
        #[cfg(not(unix))]
        let changed = modified;
        Self([modified.as_nanos() as u64, changed.as_nanos() as u64, metadata.len(), inode(metadata)])
    }
}
