//! An extension's files, and the one archive that they come to.

use std::{
    collections::{BTreeMap, HashSet},
    io::Read,
};

use lilux::{Code, Draft, Error, Library, Result, Space};
use sha2::{Digest, Sha256};

use super::{Manifest, check_name};

const MAX_FILES: usize = 20_000;
pub(super) const MAX_BYTES: usize = 128 << 20;

/// Contents by path, with `/` between a path's parts.
pub type Files = BTreeMap<String, Vec<u8>>;

/// A manifest, items in `tools/`, `directives/` and `knowledge/`, and any other files.
#[derive(Debug, Clone)]
pub struct Bundle {
    manifest: Manifest,
    files: Files,
}

/// Fails unless `path` names a file within an extension on every operating system.
pub fn check_path(path: &str) -> Result<()> {
    let is_wrong = |part: &str| {
        part.is_empty()
            || part.len() > 200
            || part.ends_with(['.', ' '])
            || part.eq_ignore_ascii_case(".git")
            || part.starts_with(".lilux-")
            || part.contains(|c: char| c.is_control() || r#"\:*?"<>|"#.contains(c))
    };
    if path.len() > 400 || path.split('/').count() > 15 || path.split('/').any(is_wrong) {
        let shown: String = path.chars().take(100).collect();
        let hint = "Give a path below the extension's folder, such as tools/count.py.";
        return Err(Error::new(Code::Denied, format!("{shown:?} is not a path within the extension."), hint));
    }
    Ok(())
}

/// Fails unless `files` are few and small enough, and can all be written on every operating system.
pub fn check_files(files: &Files) -> Result<()> {
    if files.len() > MAX_FILES || files.values().map(Vec::len).sum::<usize>() > MAX_BYTES {
        let message = format!("The extension has more than {MAX_FILES} files or {} MiB.", MAX_BYTES >> 20);
        return Err(Error::new(Code::TooLarge, message, "Split it."));
    }
    let mut seen = HashSet::new();
    for path in files.keys() {
        check_path(path)?;
        let lower = path.to_lowercase();
        if lower.match_indices('/').any(|(at, _)| seen.contains(&lower[..at])) || !seen.insert(lower) {
            let message = format!("{path:?} clashes with another path: by letter case, or as file and folder.");
            return Err(Error::new(Code::InvalidItem, message, "Rename one of them."));
        }
    }
    Ok(())
}

/// A tar file with nothing of the time, the machine or the order of writing in it.
pub(crate) fn pack(files: &Files) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(0);
        archive.append_data(&mut header, path, bytes.as_slice()).expect("the path is relative, and memory takes it");
    }
    archive.into_inner().expect("memory takes it")
}

pub(crate) fn unpack(archive: &[u8]) -> std::io::Result<Files> {
    let mut files = Files::new();
    for entry in tar::Archive::new(archive).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        // A sparse file could unfold to any size.
        if !entry.header().entry_type().is_file() {
            return Err(std::io::ErrorKind::InvalidData.into());
        }
        entry.read_to_end(&mut bytes)?;
        files.insert(String::from_utf8_lossy(&entry.path_bytes()).into(), bytes);
    }
    Ok(files)
}

impl Bundle {
    /// Checks the paths, the size and the manifest. The items are not read.
    pub fn new(files: Files, library: &Library) -> Result<Self> {
        check_files(&files)?;
        let missing = || Error::new(Code::InvalidItem, "The extension has no manifest.yaml.", "Have one written.");
        let manifest = Manifest::parse(files.get(Manifest::PATH).ok_or_else(missing)?)?;
        check_name(&manifest.name, library)?;
        Ok(Self { manifest, files })
    }

    /// Its manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Its files, the manifest included.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// A tar file. The same files always give the same bytes.
    pub fn archive(&self) -> Vec<u8> {
        pack(&self.files)
    }

    /// The SHA-256 of [`archive`](Self::archive), in hexadecimal digits.
    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(self.archive()))
    }

    /// Its files as they would lie in `space`, for [`lilux::Call::preview`].
    pub fn draft(&self, space: Space, library: &Library) -> Draft {
        let name = &self.manifest.name;
        let place = |path: &str| match path.split_once('/') {
            Some((folder, rest)) if library.kinds().any(|kind| kind.folder() == folder) => {
                format!("{folder}/{name}/{rest}")
            }
            _ => format!("extensions/{name}/{path}"),
        };
        Draft::new(space, name, self.files.iter().map(|(path, bytes)| (place(path), bytes.clone())).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn an_accepted_path_stays_inside_and_survives_packing(path in r"(\.\.|\.|/|\\|a{1,90}|é|:|\.git| ){0,7}") {
            if check_path(&path).is_ok() {
                prop_assert!(Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))));
                let files = Files::from([(path, b"x".to_vec())]);
                prop_assert_eq!(unpack(&pack(&files)).unwrap(), files);
            }
        }
    }
}
