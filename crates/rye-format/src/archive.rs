//! Sets of files, and the tar archives in which they are published and kept.

use std::{
    collections::{BTreeMap, HashSet},
    io::Read,
};

use lilux_core::{Code, Error, Item, Result};

const MAX_FILES: usize = 20_000;
/// The most that the files of one extension may hold together.
pub const MAX_BYTES: usize = 128 << 20;

/// Contents by path, with `/` between a path's parts.
pub type Files = BTreeMap<String, Vec<u8>>;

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
    let (all, mut seen) = (files.keys().map(|path| path.to_lowercase()).collect::<HashSet<_>>(), HashSet::new());
    for path in files.keys() {
        check_path(path)?;
        let lower = path.to_lowercase();
        if lower.match_indices('/').any(|(at, _)| all.contains(&lower[..at])) || !seen.insert(lower) {
            let message = format!("{path:?} clashes with another path: by letter case, or as file and folder.");
            return Err(Error::new(Code::InvalidItem, message, "Rename one of them."));
        }
    }
    Ok(())
}

/// A tar file with nothing of the time, the machine or the order of writing in it.
pub fn pack(files: &Files) -> Vec<u8> {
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

/// The files of a tar file that holds nothing else.
pub fn unpack(archive: &[u8]) -> std::io::Result<Files> {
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

/// An item's files by their paths from the folder that it lies in, with `text` as its entry.
pub fn files_of(item: &Item, text: &str) -> Files {
    let folder = if item.is_folder() { format!("{}/", item.id().name()) } else { String::new() };
    let entry = item.path().file_name().unwrap_or_default().to_string_lossy();
    let all = item.helpers().chain([(&*entry, text.as_bytes().into())]);
    all.map(|(name, bytes)| (format!("{folder}{name}"), bytes.into_owned())).collect()
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_file_and_a_folder_of_one_name_clash_in_any_case_and_order() {
        for paths in [["A/b", "a"], ["A", "a/b"]] {
            assert!(check_files(&paths.map(|path| (path.into(), Vec::new())).into()).is_err(), "{paths:?}");
        }
    }

    proptest! {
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
