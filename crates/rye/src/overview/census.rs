//! A check of every item in a space.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use lilux::{Call, Code, Digest, Error, Listed, Overwrite, Result, Space, Walked};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    bundle::Installed,
    trust::failures::{self, Failure},
};

/// A space of up to this many items is checked every time.
const ALWAYS_CHECKED: usize = 500;
/// The check of a larger one stands for this long, unless a file is added, removed or replaced.
const STANDS_FOR: Duration = Duration::from_secs(600);
const FAULTS_KEPT: usize = 20;

/// Why an item, or a file among the items, cannot run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Fault {
    /// The item's kind and id. A file that is no item has none.
    pub item: Option<(String, String)>,
    /// The code with which a call would fail.
    pub code: Code,
    /// The cause.
    pub error: String,
    /// The remedy.
    pub hint: String,
}

/// What one space holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Census {
    /// When it was taken.
    pub time: SystemTime,
    /// Whether it was taken just now. If not, a file may have been edited in place since.
    #[serde(skip)]
    pub is_fresh: bool,
    /// The number of items of each kind.
    pub counts: BTreeMap<String, usize>,
    /// The first faults. Those that only lack a signature come last.
    pub faults: Vec<Fault>,
    /// How many there are in all.
    pub total_faults: usize,
    /// How many items of each extension have been edited.
    pub edited: BTreeMap<String, usize>,
    /// For each extension, and each item outside one: the secrets that it names, and whether it cannot do without each.
    pub secrets: BTreeMap<String, BTreeMap<String, bool>>,
    folders: Vec<PathBuf>,
    stamp: Option<String>,
}

#[derive(Default)]
struct Checked<'a> {
    fault: Option<Fault>,
    /// With whether the item has been edited.
    extension: Option<(&'a str, bool)>,
    secrets: Vec<(String, bool)>,
}

fn check<'a>(listed: &Listed, extensions: &'a [Installed], call: &Call) -> Checked<'a> {
    let (library, mut checked) = (call.library(), Checked::default());
    let examine = |item: lilux::Item| {
        let extension = extensions.iter().find(|extension| extension.lists(&item));
        checked.extension = extension.map(|extension| (extension.name(), !extension.pins(&item, library)));
        let is_required = |name: &str| {
            item.text().contains(&format!("${{{name}}}")) || !item.text().contains(&format!("${{{name}:-"))
        };
        let examined = call.examine(&item);
        let names = match &examined {
            Ok((_, needs)) => needs.permissions.secrets.clone(),
            // A file that cannot be read says so, rather than that it is not signed.
            Err(_) => call.writer().validate(&item)?.declared().secrets,
        };
        checked.secrets.extend(names.into_iter().map(|name| (name.clone(), is_required(&name))));
        examined.map(drop)
    };
    let fault = |error: Error| Fault {
        item: Some((listed.kind.into(), listed.id.to_string())),
        code: error.code(),
        error: lilux::shorten(&error.to_string(), 500),
        hint: error.hint().into(),
    };
    let fault = library.open(listed).and_then(examine).err().map(fault);
    Checked { fault, ..checked }
}

impl Census {
    /// That of `space`: a new one, or for a large space a recent one that still stands.
    pub fn of(space: Space, call: &Call) -> Result<Self> {
        let library = call.library();
        let name = Digest::of([library.root(space).unwrap_or_default().as_os_str().as_encoded_bytes()]).to_string();
        let file = library.places().cache.join(format!("census-v1/{}.json", &name[..32]));
        let kept = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        if let Some(census) = kept.filter(|census| census.stands(space, call)) {
            return Ok(census);
        }
        let census = Self::take(space, call)?;
        // It is only a cache, so one that cannot be written costs only time.
        if let Some(bytes) = serde_json::to_vec(&census).ok().filter(|_| census.total() > ALWAYS_CHECKED) {
            let _ = library.disk().write_anywhere(&file, &bytes, Overwrite::Yes);
        }
        Ok(census)
    }

    /// The number of its items.
    pub fn total(&self) -> usize {
        self.counts.values().sum()
    }

    /// The last failure of each item of `space` that is still there, and has not run well since.
    pub fn failing(space: Space, call: &Call) -> Result<Vec<Failure>> {
        let (library, mut all) = (call.library(), failures::of_space(space, call.library())?);
        all.retain(|failure| !failure.is_mended && library.kinds().any(|kind| library.has(kind.name(), &failure.id)));
        all.sort_by(|a, b| b.time.cmp(&a.time));
        Ok(all)
    }

    /// Trusting a key, or an edit in place, mends a fault and leaves the folders as they were.
    fn stands(&self, space: Space, call: &Call) -> bool {
        let remains = |Fault { item, code, .. }: &Fault| {
            let Some((kind, id)) = item else { return true };
            let found = call.library().find(Some(kind), id, Some(space));
            found.map_or_else(|error| Some(error.code()), |item| Some(check(item.listed(), &[], call).fault?.code))
                == Some(*code)
        };
        self.time.elapsed().is_ok_and(|age| age < STANDS_FOR)
            && self.stamp.is_some()
            && Walked::stamp(&self.folders) == self.stamp
            && self.faults.iter().all(remains)
    }

    fn take(space: Space, call: &Call) -> Result<Self> {
        let (library, time) = (call.library(), SystemTime::now());
        let Walked { items, faults, folders } = library.walk(space);
        let stamp = Walked::stamp(&folders);
        let extensions =
            Vec::from_iter(Installed::all(library)?.into_iter().filter(|extension| extension.space() == space));
        let of_file = |error| Fault { item: None, code: Code::InvalidItem, error, hint: "Mend or rename it.".into() };
        let (mut faults, mut counts) = (Vec::from_iter(faults.into_iter().map(of_file)), BTreeMap::new());
        let (mut edited, mut secrets) = (BTreeMap::new(), BTreeMap::<String, BTreeMap<_, _>>::new());
        let checked: Vec<_> = items.par_iter().map(|listed| check(listed, &extensions, call)).collect();
        for (listed, Checked { fault, extension, secrets: named }) in items.iter().zip(checked) {
            *counts.entry(listed.kind.into()).or_default() += 1;
            faults.extend(fault);
            if let Some((name, true)) = extension {
                *edited.entry(name.into()).or_default() += 1;
            }
            for (name, is_required) in named {
                let user = extension.map_or(listed.id.as_str(), |(extension, _)| extension);
                *secrets.entry(user.into()).or_default().entry(name).or_default() |= is_required;
            }
        }
        let total_faults = faults.len();
        faults.sort_by_key(|fault| fault.code == Code::Unsigned);
        faults.truncate(FAULTS_KEPT);
        Ok(Self { time, is_fresh: true, counts, faults, total_faults, edited, secrets, folders, stamp })
    }
}
