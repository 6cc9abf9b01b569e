//! Chains that ran lately. Each call still reads, verifies and authorizes its item; if the bytes
//! are the same as last time, it is spared parsing them and compiling their schema.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use parking_lot::Mutex;

use crate::{Chain, Item, Layout, Library, Space};

const MAX_CHAINS: usize = 256;
const MAX_BYTES: usize = 64 << 10;

type Parsed = (Arc<Layout>, Arc<Chain>);

#[derive(Default)]
pub(crate) struct Recent(Mutex<HashMap<PathBuf, Parsed>>);

impl Recent {
    pub(super) fn get(&self, item: &Item, library: &Library) -> Option<Arc<Chain>> {
        let (layout, chain) = self.0.lock().get(item.path()).cloned()?;
        let known = &chain.head().item;
        let is_same = (known.listed(), known.stored(), known.stored_helpers())
            == (item.listed(), item.stored(), item.stored_helpers());
        (is_same && layout == library.layout(library.kind(item.kind()).ok()?)).then_some(chain)
    }

    /// Only a chain whose executors cannot change: each is bundled, protected, and named in full.
    pub(super) fn keep(&self, chain: &Arc<Chain>, library: &Library) {
        let (links, item) = (chain.links(), &chain.head().item);
        let Ok(kind) = library.kind(item.kind()) else { return };
        let is_fixed = links.iter().zip(&links[1..]).all(|(link, next)| {
            let id = next.item.id();
            next.item.space() == Space::Bundled
                && kind.protects(id)
                && link.definition.executor.as_deref() == Some(id.as_str())
        });
        // A directive's warning may be about a missing parent, which could turn up.
        if is_fixed
            && (chain.head().definition.warnings.is_empty() || chain.is_program())
            && item.stored().len() + item.stored_helpers().values().map(Vec::len).sum::<usize>() <= MAX_BYTES
        {
            let (layout, mut chains) = (library.layout(kind), self.0.lock());
            if chains.len() == MAX_CHAINS {
                chains.clear();
            }
            chains.insert(item.path().into(), (layout, chain.clone()));
        }
    }
}
