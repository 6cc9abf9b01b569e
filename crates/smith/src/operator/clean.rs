//! What `clean` can free.

use std::path::PathBuf;

use lilux::{Call, Result, Space, Unused};
use rye::{extension::Bundle, overview::NeededPackages};
use serde::Serialize;

use crate::lab::Lab;

/// What nothing on this machine uses.
#[derive(Debug, Serialize)]
pub struct Leftovers {
    /// Each can be [removed](Unused::remove).
    pub unused: Vec<Unused>,
    /// These items cannot be read and may name packages, so no package is listed.
    pub unreadable: Vec<PathBuf>,
}

/// Finds what no item of any project, no earlier version, no draft and no running program needs.
pub fn leftovers(call: &Call) -> Result<Leftovers> {
    let (library, mut needed) = (call.library(), NeededPackages::find(call)?);
    let lab = Lab::open(library)?;
    for name in lab.drafts() {
        // The Lab keeps the draft of an extension that was removed, and `add` would make that one anew.
        if lab.has_own_work(&name, None) {
            needed.add_draft(Bundle::place(&name, &lab.read(&name)?, Space::User, library), call)?;
        }
    }
    let known = needed.unreadable.is_empty().then_some(&needed.all[..]);
    Ok(Leftovers { unused: call.leftovers(known, needed.absent_projects.is_empty()), unreadable: needed.unreadable })
}
