//! The packages, bundles and caches of programs that nothing needs.

use std::{collections::BTreeSet, path::PathBuf};

use super::{archives, caches, packages};
use crate::{Call, Packages, Unused, UnusedKind, unused::entries};

pub(in crate::primitives) fn unused(needed: Option<&[Packages]>, is_complete: bool, call: &Call) -> Vec<Unused> {
    let (library, mut all) = (call.library(), Vec::new());
    let root = packages::root(library);
    if let Some(needed) = needed {
        let stores = BTreeSet::from_iter(needed.iter().map(|asked| packages::store_of(asked, call)));
        let is_spare =
            |path: &PathBuf| !stores.contains(path) && !packages::OTHER_FOLDERS.iter().any(|name| path.ends_with(name));
        let spare = entries(&root)
            .filter(is_spare)
            .map(|store| Unused { lock: Some(packages::lock_of(&store)), ..Unused::new(UnusedKind::Packages, store) });
        all.extend(spare.filter(|store| store.claim().is_ok()));
        let bundles = BTreeSet::from_iter(
            needed.iter().filter_map(|asked| Some(archives::place(asked.archive.as_ref()?, library))),
        );
        // A bundle that is this new may be that of an `add` which is under way.
        let old = Unused::older_than(packages::ABANDONED, UnusedKind::Archive, &archives::folder(library));
        all.extend(old.filter(|bundle| is_complete && !bundles.contains(&bundle.path)));
    }
    all.extend(Unused::older_than(packages::ABANDONED, UnusedKind::Unfinished, &root.join(packages::OTHER_FOLDERS[0])));
    all.extend(Unused::older_than(caches::KEPT_FOR, UnusedKind::Expired, &caches::root(library)));
    all
}
