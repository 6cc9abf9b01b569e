//! What a release needs of other releases.
//!
//! The list is a second tar file after the end of the first. So the release's signature covers it, a registry cannot
//! strip it, and a reader that knows nothing of it sees only the item.

use std::collections::BTreeSet;

use lilux_core::{Code, Error, Link, Needs, Result};
use semver::{Comparator, Op, Version};
use serde::{Deserialize, Serialize};

use crate::{
    archive::{self, Files},
    kinds,
    name::{Name, TYPES},
};

const FILE: &str = "rye-requires-v1.json";
const BLOCK: usize = 512;
/// The most that one release may name.
pub const MAX_REQUIREMENTS: usize = 200;

/// One release that another was published with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    /// What and whose it is.
    #[serde(flatten)]
    pub name: Name,
    /// The earliest that will do.
    pub version: String,
    /// The SHA-256 of that version's archive.
    pub digest: String,
}

impl Requirement {
    /// Whether `other` is this version or a later one that is compatible, as Cargo has it.
    pub fn allows(&self, other: &str) -> bool {
        let (Ok(own), Ok(other)) = (Version::parse(&self.version), Version::parse(other)) else { return false };
        Comparator { op: Op::Caret, major: own.major, minor: Some(own.minor), patch: Some(own.patch), pre: own.pre }
            .matches(&other)
    }
}

/// A release's archive.
pub fn pack(files: &Files, requires: &[Requirement]) -> Vec<u8> {
    let list = Files::from([(FILE.into(), serde_json::json!(requires).to_string().into_bytes())]);
    [archive::pack(files), if requires.is_empty() { Vec::new() } else { archive::pack(&list) }].concat()
}

/// Those in an archive whose first tar file is sound.
pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Requirement>> {
    let ends = |entry: tar::Entry<'_, _>| (entry.raw_file_position() + entry.size()) as usize;
    let end = tar::Archive::new(bytes).entries().into_iter().flatten().flatten().map(ends).last().unwrap_or(0);
    let rest = bytes.get(end.next_multiple_of(BLOCK)..).unwrap_or_default();
    let start = rest.iter().position(|byte| *byte != 0).unwrap_or(rest.len());
    let Some(list) = archive::unpack(&rest[start..]).ok().and_then(|mut files| files.remove(FILE)) else {
        return Ok(Vec::new());
    };
    let is_sound = |Requirement { name, version, .. }: &Requirement| {
        Name::new(&name.owner, &name.kind, &name.id).is_ok_and(|tidy| tidy == *name)
            && TYPES.contains(&&*name.kind)
            && Version::parse(version).is_ok()
    };
    let all = serde_json::from_slice::<Vec<Requirement>>(&list).ok();
    all.filter(|all| all.len() <= MAX_REQUIREMENTS && all.iter().all(is_sound)).ok_or_else(|| {
        let message = format!("{FILE} is not a list of up to {MAX_REQUIREMENTS} releases.");
        Error::new(Code::InvalidItem, message, "Publish it with `core/registry`.")
    })
}

/// The type and id of each item that `link` names outright and that is not bundled: its executor or parent, and
/// what its steps and its permissions call or load.
pub fn references(link: &Link, calls: &BTreeSet<String>) -> BTreeSet<(&'static str, String)> {
    let parent =
        link.definition.executor.clone().or_else(|| Some(link.definition.metadata.get("extends")?.as_str()?.into()));
    let called = calls.iter().filter_map(|call| {
        let (kind, id) = call.strip_prefix("execute:").or(call.strip_prefix("load:"))?.split_once(':')?;
        Some((kinds::KINDS.into_iter().find(|(known, _)| *known == kind)?.0, id.to_owned()))
    });
    let is_own =
        |(kind, id): &(&str, String)| !id.contains('*') && !kinds::protected().any(|taken| taken == (kind, id));
    parent.map(|id| (link.item.kind(), id)).into_iter().chain(called).filter(is_own).collect()
}

/// The same for all of a release's items, less what they are to each other.
pub(crate) fn of_items(items: &[(Link, Needs)]) -> BTreeSet<(&'static str, String)> {
    let mut all =
        BTreeSet::from_iter(items.iter().flat_map(|(link, needs)| references(link, &needs.permissions.calls)));
    for (Link { item, .. }, _) in items {
        [item.id().as_str(), item.id().name()].iter().for_each(|id| _ = all.remove(&(item.kind(), (*id).into())));
    }
    all
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn of(version: &str) -> Requirement {
        Requirement { name: Name::new("a", "tool", "b/c").unwrap(), version: version.into(), digest: "d".into() }
    }

    #[test]
    fn a_later_version_will_do_only_if_it_is_compatible() {
        let allowed = |own, others: [&str; 4]| others.map(|other| of(own).allows(other));
        assert_eq!(allowed("1.2.0", ["1.2.0", "1.9.3", "1.1.9", "2.0.0"]), [true, true, false, false]);
        assert_eq!(allowed("0.2.0-beta.1", ["0.2.0-beta.1", "0.2.4", "0.3.0", "x"]), [true, true, false, false]);
    }

    proptest! {
        #[test]
        fn the_list_and_the_files_read_back_apart(
            files in prop::collection::btree_map("[a-z]{1,150}|rye-requires-v1[.]json", prop::collection::vec(0..2_u8, 0..1100), 1..3),
            count in 0..3_usize,
        ) {
            let requires = vec![of("1.0.0"); count];
            let bytes = pack(&files, &requires);
            prop_assert_eq!((archive::unpack(&bytes).unwrap(), read(&bytes).unwrap()), (files, requires));
        }
    }
}
