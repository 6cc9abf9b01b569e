//! Finds what the kernel has stored and nothing needs.

use crate::{Call, Packages, Unused, execution::output, primitives, search};

impl Call {
    /// All that can be freed, given every set of packages that is `needed`. With `None`, that is not known, and no
    /// package is listed. A bundle cannot be fetched again, so one is listed only if the list `is_complete`.
    pub fn leftovers(&self, needed: Option<&[Packages]>, is_complete: bool) -> Vec<Unused> {
        let library = self.library();
        let mut all = primitives::unused(needed, is_complete, self);
        all.extend(search::unused_models(library).into_iter().chain(output::expired(library)));
        all.sort_by(|a, b| (a.kind, &a.path).cmp(&(b.kind, &b.path)));
        all
    }
}
