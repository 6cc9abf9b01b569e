//! The index of one kind's folder in one space, kept in step with the disk.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::LazyLock,
};

use foldhash::{HashMap, HashSet};
use lilux_search::{Collection, Label, Matrix, Model, Postings, Words};
use rayon::prelude::*;

use super::{
    card::{self, Card},
    store::Store,
    watch::Watch,
};
use crate::{Call, Format, ItemId, Listed, Result, Space, error::shorten, library::Survey, stamp::Stamp};

/// Files are read this many at a time, which bounds memory and lets progress be seen.
const BATCH: usize = 1000;

/// An area counts as foreign when one in this many of its items is. Fewer are strays in an English library.
const FOREIGN_ONE_IN: usize = 20;

/// One model's vectors.
#[derive(Default)]
pub(super) struct Embedded {
    pub(super) matrix: Matrix,
    /// The slots that have none yet.
    pub(super) waiting: BTreeSet<u32>,
}

pub(super) struct Entry {
    pub(super) listed: Listed,
    pub(super) card: Card,
}

pub(super) struct FolderIndex {
    pub(super) kind: &'static str,
    pub(super) space: Space,
    folder: PathBuf,
    /// By slot. An item that cannot be read has a slot, but no words.
    pub(super) entries: Vec<Option<Entry>>,
    pub(super) slots: HashMap<ItemId, u32>,
    pub(super) postings: Postings,
    /// By [`Model`].
    pub(super) embedded: [Embedded; 2],
    /// What each extension is for, by its name.
    purposes: HashMap<String, String>,
    /// The slots of the items that only serve others, and of those that are not in English.
    pub(super) plumbing: Vec<u32>,
    pub(super) foreign: Vec<u32>,
    pub(super) has_foreign_area: bool,
    /// What is not searchable, and why.
    pub(super) problems: Vec<String>,
    pub(super) readable: usize,
    /// How many of its items a model could use, and the size of their definitions.
    pub(super) offered: (usize, usize),
    watch: Watch,
    /// The [`reader`] of the last whole pass.
    read_by: Option<u64>,
}

impl Collection for FolderIndex {
    fn postings(&self) -> &Postings {
        &self.postings
    }

    fn matrix(&self, model: Model) -> &Matrix {
        &self.embedded[model as usize].matrix
    }

    fn foreign(&self) -> &[u32] {
        &self.foreign
    }

    fn is_favoured(&self) -> bool {
        self.space == Space::Project
    }

    fn slots(&self) -> usize {
        self.entries.len()
    }

    fn readable(&self) -> usize {
        self.readable
    }

    fn label(&self, slot: u32) -> Option<Label<'_>> {
        let Entry { listed, card } = self.entry(slot)?;
        Some(Label { id: listed.id.as_str(), name: &card.name, is_readable: card.problem.is_none() })
    }

    fn is_manual(&self) -> bool {
        self.space == Space::Bundled
    }
}

/// Stands for all that decides what a file's card says, the file aside.
fn reader(kind: &Format, call: &Call) -> u64 {
    static PROGRAM: LazyLock<Option<(u64, std::time::SystemTime)>> = LazyLock::new(|| {
        let program = std::env::current_exe().and_then(std::fs::metadata).ok()?;
        Some((program.len(), program.modified().ok()?))
    });
    hash((*PROGRAM, call.library.layout(kind)))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl FolderIndex {
    pub(super) fn new(kind: &'static str, space: Space, folder: PathBuf) -> Self {
        let (entries, slots, postings, embedded, problems, readable, watch, read_by) = Default::default();
        let (purposes, plumbing, foreign, has_foreign_area, offered) = Default::default();
        Self {
            kind,
            space,
            folder,
            entries,
            slots,
            postings,
            embedded,
            purposes,
            plumbing,
            foreign,
            has_foreign_area,
            problems,
            readable,
            offered,
            watch,
            read_by,
        }
    }

    pub(super) fn waiting(&self, model: Model) -> &BTreeSet<u32> {
        &self.embedded[model as usize].waiting
    }

    /// What the item's extension is for, or nothing.
    pub(super) fn purpose(&self, id: &ItemId) -> &str {
        id.folder().and_then(|name| self.purposes.get(name)).map_or("", String::as_str)
    }

    pub(super) fn has_in_english(&self, stem: &str) -> bool {
        self.postings.of_stem(stem).iter().any(|posting| self.foreign.binary_search(&posting.slot).is_err())
    }

    pub(super) fn entry(&self, slot: u32) -> Option<&Entry> {
        self.entries.get(slot as usize)?.as_ref()
    }

    pub(super) fn is_current(&self, kind: &Format, call: &Call) -> bool {
        self.read_by == Some(reader(kind, call)) && (self.space == Space::Bundled || self.watch.is_quiet(&self.folder))
    }

    /// Reads what changed, from the store where it can. With `rebuild`, reads every file.
    pub(super) fn refresh(&mut self, kind: &Format, store: &Store, rebuild: bool, call: &Call) -> Result<()> {
        let (library, reader) = (&call.library, reader(kind, call));
        let is_first = self.read_by.take().is_none();
        let on_disk = self.space != Space::Bundled;
        self.watch.restart(&self.folder);
        let Survey { items, ignored, mut faults } = library.survey(kind, self.space, &mut |path| {
            if on_disk {
                self.watch.add(path);
            }
        });
        faults.extend(ignored.iter().map(|file| crate::library::protected_error(file).to_string()));

        let areas = HashSet::from_iter(items.iter().filter_map(|listed| listed.id.folder().filter(|_| on_disk)));
        let purpose = |name: &str| Some((name.to_owned(), shorten(&library.area(name, self.space)?.description, 300)));
        self.purposes = areas.into_iter().filter_map(purpose).collect();
        let stamp = |listed: &Listed| match on_disk {
            true => {
                Some(hash((reader, &listed.path, self.purpose(&listed.id), Stamp::of(&listed.path.metadata().ok()?)?)))
            }
            false => Some(reader),
        };
        let stamps: Vec<_> = items.par_iter().with_min_len(256).map(stamp).collect();
        let (mut wanted, mut seen) = (HashMap::default(), HashSet::default());
        let mut stale: HashSet<u32> = self.slots.values().copied().collect();
        for (listed, stamp) in items.iter().zip(stamps) {
            if !seen.insert(&listed.id) {
                faults.push(format!("{} has the same id as another file. Rename one.", listed.path.display()));
                continue;
            }
            let is_same =
                |slot: &&u32| stamp.is_some() && self.entry(**slot).is_some_and(|entry| entry.card.stamp == stamp);
            match self.slots.get(&listed.id).filter(is_same).filter(|_| !rebuild) {
                Some(slot) => drop(stale.remove(slot)),
                None => drop(wanted.insert(listed.id.as_str(), (listed, stamp))),
            }
        }
        let mut gone: Vec<_> = self.slots.keys().filter(|id| !seen.contains(id)).map(ToString::to_string).collect();
        let has_changed = !stale.is_empty() || !wanted.is_empty();
        self.remove(&stale);

        let mut free: Vec<_> = (0..self.entries.len() as u32).filter(|&slot| self.entry(slot).is_none()).collect();
        let name = format!("{}:{}", library.shared().name, self.folder.display());
        if is_first && !rebuild && !wanted.is_empty() {
            let known: HashSet<_> = seen.iter().map(|id| id.as_str()).collect();
            store.each_card(&name, |id, card, words| match wanted.get(id) {
                Some(&(listed, stamp)) if stamp.is_some() && stamp == card.stamp => {
                    wanted.remove(id);
                    self.insert(free.pop(), listed, card, &words);
                }
                _ => gone.extend((!known.contains(id)).then(|| id.to_owned())),
            });
        }
        let mut unread: Vec<_> = wanted.into_values().collect();
        unread.sort_by_key(|(listed, _)| &listed.id);
        let purposes = self.purposes.clone();
        let read = |&(listed, stamp): &(&Listed, _)| {
            let purpose = listed.id.folder().and_then(|name| purposes.get(name)).map_or("", String::as_str);
            card::read(listed, purpose, stamp, library)
        };
        let mut keep = |batch: &[(&Listed, _)], cards: Vec<(Card, Words)>| {
            if !batch.is_empty() {
                store.put_cards(&name, batch.iter().map(|(listed, _)| listed.id.as_str()).zip(&cards));
            }
            for ((listed, _), (card, words)) in batch.iter().zip(cards) {
                self.insert(free.pop(), listed, card, &words);
            }
        };
        // Storing takes one thread, so the others read the next batch meanwhile.
        let (mut outcome, mut last, mut cards) = (Ok(()), &unread[..0], Vec::new());
        for (index, batch) in unread.chunks(BATCH).enumerate() {
            call.client().progress("reading items", index * BATCH, unread.len());
            cards = rayon::join(|| keep(last, cards), || batch.par_iter().map(read).collect()).1;
            (last, outcome) = (batch, call.check_cancelled());
            if outcome.is_err() {
                break;
            }
        }
        keep(last, cards);
        store.drop_cards(&name, &gone);
        if has_changed {
            self.postings.settle();
            self.classify();
        }
        let unreadable = || self.entries.iter().flatten().filter_map(|entry| entry.card.problem.as_deref());
        self.readable = self.slots.len() - unreadable().count();
        faults.extend(unreadable().map(String::from));
        faults.sort();
        self.problems = faults;
        self.read_by = outcome.is_ok().then_some(reader);
        outcome
    }

    fn classify(&mut self) {
        let entries = || (0..).zip(&self.entries).filter_map(|(slot, entry)| Some((slot, entry.as_ref()?)));
        self.plumbing = entries().filter(|(_, entry)| entry.card.is_plumbing).map(|(slot, _)| slot).collect();
        self.foreign = entries().filter(|(_, entry)| entry.card.is_foreign).map(|(slot, _)| slot).collect();
        let offered =
            entries().map(|(_, entry)| &entry.card).filter(|card| card.problem.is_none() && !card.is_plumbing);
        self.offered = offered.fold((0, 0), |(count, bytes), card| (count + 1, bytes + card.bytes));
        let mut areas = HashMap::<_, (usize, usize)>::default();
        for (_, Entry { listed, card }) in entries().filter(|_| !self.foreign.is_empty()) {
            let (foreign, all) = areas.entry(listed.id.folder()).or_default();
            (*foreign, *all) = (*foreign + usize::from(card.is_foreign), *all + 1);
        }
        self.has_foreign_area = areas.values().any(|(foreign, all)| foreign * FOREIGN_ONE_IN >= *all);
    }

    fn insert(&mut self, slot: Option<u32>, listed: &Listed, card: Card, words: &Words) {
        let slot = slot.unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as u32 - 1
        });
        self.postings.insert(slot, words);
        self.slots.insert(listed.id.clone(), slot);
        self.embedded.iter_mut().for_each(|embedded| embedded.waiting.extend((!card.parts.is_empty()).then_some(slot)));
        self.entries[slot as usize] = Some(Entry { listed: listed.clone(), card });
    }

    fn remove(&mut self, slots: &HashSet<u32>) {
        self.postings.remove(slots);
        self.embedded.iter_mut().for_each(|embedded| embedded.matrix.remove(slots));
        for slot in slots {
            self.embedded.iter_mut().for_each(|embedded| _ = embedded.waiting.remove(slot));
            if let Some(entry) = self.entries[*slot as usize].take() {
                self.slots.remove(&entry.listed.id);
            }
        }
    }
}
