//! Zip files that tools name by their digest, such as a server that comes as a bundle.

use std::{
    io::{self, Cursor, Read},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use zip::ZipArchive;

use crate::{Code, Error, Library, Overwrite, Result};

const MAX_BYTES: u64 = 256 << 20;
const MAX_UNPACKED_BYTES: u64 = 2 << 30;
const MAX_FILES: usize = 200_000;

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidItem, format!("The archive cannot be unpacked: {cause}."), "Download it again.")
}

/// A zip file in memory.
pub struct Archive(Vec<u8>);

impl Archive {
    /// The most that one may hold, packed.
    pub const MAX_BYTES: u64 = MAX_BYTES;

    /// The bytes are not yet looked at.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// Its SHA-256, in hexadecimal digits.
    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }

    /// One small file of it, if it has that.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let mut zip = ZipArchive::new(Cursor::new(&self.0)).map_err(unreadable)?;
        let text = zip.by_name(name).ok().map(|file| io::read_to_string(file.take(1 << 20)));
        text.transpose().map_err(unreadable)
    }

    /// Whether it has a file of this name.
    pub fn has(&self, name: &str) -> bool {
        ZipArchive::new(Cursor::new(&self.0)).is_ok_and(|zip| zip.index_for_name(name).is_some())
    }

    /// Keeps it in the state, where `packages.archive` finds it. It is no cache, since its source may be gone.
    pub fn keep(&self, library: &Library) -> Result<()> {
        library.disk().write(&place(&self.digest(), library), &self.0, Overwrite::Yes)
    }
}

pub(super) fn folder(library: &Library) -> PathBuf {
    library.places().state.join("archives-v1")
}

pub(super) fn place(digest: &str, library: &Library) -> PathBuf {
    folder(library).join(format!("{digest}.zip"))
}

/// Links are left out, so nothing lands outside `folder`.
pub(super) fn unpack(digest: &str, folder: &Path, library: &Library) -> Result<()> {
    let archive = library.disk().read(&place(digest, library), MAX_BYTES).map(Archive).ok();
    let archive = archive.filter(|archive| archive.digest() == digest).ok_or_else(|| {
        let hint = "A person can `add` the bundle that it came from, or `update` its extension.";
        Error::new(Code::NotFound, "The tool's archive is not on this machine.", hint)
    })?;
    let mut zip = ZipArchive::new(Cursor::new(&archive.0)).map_err(unreadable)?;
    let too_large = || {
        Error::new(Code::TooLarge, format!("The archive has more than {MAX_FILES} files or 2 GiB."), "Tell its author.")
    };
    if zip.len() > MAX_FILES || zip.decompressed_size().is_some_and(|size| size > MAX_UNPACKED_BYTES.into()) {
        return Err(too_large());
    }
    let mut room = MAX_UNPACKED_BYTES;
    for index in 0..zip.len() {
        let file = zip.by_index(index).map_err(unreadable)?;
        let path = folder.join(file.enclosed_name().ok_or_else(|| unreadable("a path in it leads outside"))?);
        if file.is_file() {
            let mut options = std::fs::File::options();
            // An archive that was made on Windows marks no program as one.
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o755);
            let written = std::fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| options.write(true).create(true).truncate(true).open(&path))
                .and_then(|mut target| io::copy(&mut file.take(room + 1), &mut target));
            room = room.checked_sub(written.map_err(unreadable)?).ok_or_else(too_large)?;
        }
    }
    Ok(())
}
