//! Which packages some item on this machine, or a rollback, could still want.

use std::{collections::BTreeSet, path::PathBuf};

use lilux::{Call, Draft, Listed, Packages, Result, Space};
use rayon::prelude::*;

use crate::{extension, trust::approvals::APPROVALS};

/// The packages that must stay.
#[derive(Default)]
pub struct NeededPackages {
    /// Those that are known.
    pub all: Vec<Packages>,
    /// The files that may name more, and cannot be read.
    pub unreadable: Vec<PathBuf>,
    /// The projects in which something was approved, and which are not there now.
    pub absent_projects: Vec<PathBuf>,
}

impl NeededPackages {
    /// Installing a package takes an approval, so the approvals lead to every project that has one.
    pub fn find(call: &Call) -> Result<Self> {
        let (library, mut needed) = (call.library(), Self::default());
        library.disk().recover()?;
        let approved = APPROVALS.all(library.state())?.into_iter().filter_map(|(_, approval)| approval.project);
        needed.add(library.walk(Space::User).items, &call.in_project(None));
        for project in BTreeSet::from_iter(approved.chain(library.project().map(Into::into))) {
            let there = call.in_project(Some(&project));
            needed.add(there.library().walk(Space::Project).items, &there);
            needed.absent_projects.extend((!project.is_dir()).then_some(project));
        }
        for files in extension::all_earlier_versions(library) {
            let files = files?;
            let name = files.keys().find_map(|path| path.strip_prefix("lockfiles/extension/")?.strip_suffix(".json"));
            needed.add_draft(Draft::new(Space::User, name.unwrap_or_default(), files.clone()), call)?;
        }
        Ok(needed)
    }

    /// Adds those of items that are not installed.
    pub fn add_draft(&mut self, draft: Draft, call: &Call) -> Result<()> {
        let (folder, space, preview) = (draft.folder.clone(), draft.space, call.preview(draft)?);
        let mut items = preview.library().walk(space).items;
        items.retain(|listed| listed.id.folder() == Some(&folder));
        self.add(items, &preview);
        Ok(())
    }

    /// An item counts whether or not it is signed, since its author may be in the middle of an edit.
    fn add(&mut self, items: Vec<Listed>, call: &Call) {
        let library = call.library();
        let of_item = |listed: Listed| {
            let item = library.open(&listed).map_err(|_| listed.path.clone())?;
            match call.writer().validate(&item).map(|chain| chain.setting::<Packages>("packages")) {
                Ok(Ok(asked)) => Ok(asked),
                _ if ["packages", "dependencies"].iter().any(|word| item.text().contains(word)) => Err(listed.path),
                _ => Ok(None),
            }
        };
        for found in items.into_par_iter().filter(|listed| listed.kind != "knowledge").map(of_item).collect::<Vec<_>>()
        {
            match found {
                Ok(asked) => self.all.extend(asked.filter(|asked| self.all.last() != Some(asked))),
                Err(file) => self.unreadable.push(file),
            }
        }
    }
}
