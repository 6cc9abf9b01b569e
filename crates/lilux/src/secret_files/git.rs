//! What a repository says of its files. Git itself is never run: a repository's settings can make it run anything.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use git2::{IndexEntryExtendedFlag, IndexEntryFlag, ObjectType, Oid};
use regex::bytes::Regex;

use super::names::has_secret_name;
use crate::places::real_path;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// The start of a regular file. It never waits on a named pipe.
pub(crate) fn read(path: &Path) -> Option<Vec<u8>> {
    let file = path.is_file().then(|| std::fs::File::open(path).ok())??;
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut std::io::Read::take(file, MAX_SETTINGS_BYTES), &mut bytes).ok().map(|_| bytes)
}

/// Git's folder for the work tree `top`. In a submodule or a linked work tree, `.git` is a file that names it.
pub(crate) fn folder(top: &Path) -> PathBuf {
    let entry = top.join(".git");
    let named =
        read(&entry).and_then(|text| Some(top.join(std::str::from_utf8(&text).ok()?.strip_prefix("gitdir:")?.trim())));
    real_path(&named.unwrap_or(entry))
}

/// The folder with the objects and settings. For a linked work tree that is the main one's.
pub(crate) fn common(folder: &Path) -> PathBuf {
    let named = read(&folder.join("commondir")).and_then(|text| Some(folder.join(str::from_utf8(&text).ok()?.trim())));
    named.map_or_else(|| folder.into(), |named| real_path(&named))
}

/// `folder`, and the folders in which it keeps its submodules and linked work trees.
pub(super) fn with_modules(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        // A submodule's name can have slashes in it.
        let is_repository = found.is_empty() || folder.join("HEAD").is_file();
        let holders =
            if is_repository { vec![folder.join("modules"), folder.join("worktrees")] } else { vec![folder.clone()] };
        let entries = holders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        pending.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
        found.extend(is_repository.then_some(folder));
    }
    found
}

/// The files with secrets' names that git compares with the index, each with the content that it has there.
pub(super) fn tracked(index: &Path, top: &Path) -> HashMap<PathBuf, Oid> {
    // An index that cannot be read leaves every such file hidden.
    let Some(index) = index.is_file().then(|| git2::Index::open(index).ok()).flatten() else { return HashMap::new() };
    // People keep their own values in a tracked file by telling git not to look at it.
    let is_compared = |entry: &git2::IndexEntry| {
        !IndexEntryFlag::from_bits_truncate(entry.flags).is_valid()
            && !IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree()
    };
    let entries = index.iter().filter(is_compared);
    let entries = entries.filter_map(|entry| Some((top.join(String::from_utf8(entry.path).ok()?), entry.id)));
    entries.filter(|(path, _)| has_secret_name(path, top)).collect()
}

pub(super) fn has_content(file: &Path, content: Oid) -> bool {
    Oid::hash_file(ObjectType::Blob, file).is_ok_and(|found| found == content)
}

/// Git's settings without the credentials in addresses and keys, if they hold any.
pub(crate) fn without_credentials(settings: &[u8]) -> Option<Vec<u8>> {
    static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
        let in_address = r#"((?:https?|ftps?)://)[^\s/"]+@|(://[^\s/:"]+):[^\s/"]+(@)"#;
        let in_key =
            r"^[ \t]*(?:[\w-]*(?:extraheader|token|secret|password|pass|apikey)[ \t]*=|helper.*password=).*\n?";
        Regex::new(&format!("(?im-u){in_address}|{in_key}")).expect("the pattern is valid")
    });
    Some(CREDENTIALS.replace_all(settings, b"$1$2$3").into_owned()).filter(|clean| clean != settings)
}

/// What git runs at the person's next commit: the folder that `core.hooksPath` names, and what hooks link to.
pub(super) fn hooks(top: &Path, folder: &Path, settings: &[u8]) -> Vec<PathBuf> {
    static HOOKS_PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?im)^[ \t]*hookspath[ \t]*=[ \t]*"?([^"\r\n#;]+)"#).expect("the pattern is valid")
    });
    let named =
        HOOKS_PATH.captures_iter(settings).last().map(|found| top.join(String::from_utf8_lossy(&found[1]).trim()));
    let hooks = named.unwrap_or_else(|| folder.join("hooks"));
    let entries = std::fs::read_dir(&hooks).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|hook| hook.is_symlink()).chain([hooks]).map(|path| real_path(&path)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_leave_the_settings_and_all_else_stays() {
        let clean = |text: &str| without_credentials(text.as_bytes()).map(|bytes| String::from_utf8(bytes).unwrap());
        let plain = "[remote \"o\"]\r\n\turl = git@a.test:r\n\turl = ssh://git@a.test/r\n[user]\n\temail = me@a.test\n";
        assert_eq!(clean(plain), None);
        for (given, expected) in [
            ("\turl = https://me:p@ss@a.test/r@1\n", "\turl = https://a.test/r@1\n"),
            ("[url \"https://token@a.test/\"]\n", "[url \"https://a.test/\"]\n"),
            ("url = ssh://me:pass@a.test/r", "url = ssh://me@a.test/r"),
            ("[http]\n\textraHeader = Authorization: basic abc\r\n", "[http]\n"),
        ] {
            assert_eq!(clean(&format!("{plain}{given}")), Some(format!("{plain}{expected}")));
        }
    }
}
