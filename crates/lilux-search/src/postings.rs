//! The inverted index of one collection, scored by BM25F.
//!
//! It is our own rather than a library's because hybrid ranking needs every document's score, not
//! a top ten; and because several servers must update their copies without a shared writer.

use foldhash::{HashMap, HashSet};

use crate::{
    text,
    words::{FIELD_COUNT, Words},
};

const WEIGHTS: [f32; FIELD_COUNT] = [2.0, 1.0, 0.5, 0.4];
const SATURATION: f32 = 1.2;
const LENGTH_BIAS: f32 = 0.5;
/// A word in a long entry counts as if it stood in one part of it.
const MAX_BODY_PENALTY: f32 = 2.0;

/// One card's mentions of one word.
#[derive(Clone, Copy)]
pub struct Posting {
    /// The card.
    pub slot: u32,
    counts: [u8; FIELD_COUNT],
}

impl Posting {
    /// Whether the word is in the item's name or description.
    pub(crate) fn is_prominent(self) -> bool {
        self.counts[0] > 0 || self.counts[1] > 0
    }

    /// How often the word is in the item's name.
    pub(crate) fn in_name(self) -> u8 {
        self.counts[0]
    }
}

/// For each word, the cards that have it.
#[derive(Default)]
pub struct Postings {
    /// Each word as it was written, and each stem, lead to the stem's list.
    words: HashMap<Box<str>, u32>,
    stems: HashMap<Box<str>, u32>,
    lists: Vec<Vec<Posting>>,
    lengths: Vec<[u32; FIELD_COUNT]>,
    /// For each slot, what one occurrence in each field is worth.
    worth: Vec<[f32; FIELD_COUNT]>,
}

impl Postings {
    /// Call [`settle`](Self::settle) after the last change.
    pub fn insert(&mut self, slot: u32, words: &Words) {
        for (word, &counts) in words.distinct.split(' ').zip(&words.counts) {
            let list = self.words.get(word).copied().unwrap_or_else(|| self.learn(word));
            let list = &mut self.lists[list as usize];
            match list.last_mut().filter(|last| last.slot == slot) {
                Some(last) => {
                    last.counts = std::array::from_fn(|field| last.counts[field].saturating_add(counts[field]))
                }
                None => list.push(Posting { slot, counts }),
            }
        }
        self.lengths.resize(self.lengths.len().max(slot as usize + 1), [0; FIELD_COUNT]);
        self.lengths[slot as usize] = words.lengths;
    }

    fn learn(&mut self, word: &str) -> u32 {
        let next = self.lists.len() as u32;
        let list = *self.stems.entry(text::stem(word).into()).or_insert(next);
        self.lists.extend((list == next).then(Vec::new));
        if !word.starts_with('=') {
            self.words.insert(word.into(), list);
        }
        list
    }

    /// Frees these slots.
    pub fn remove(&mut self, slots: &HashSet<u32>) {
        if !slots.is_empty() {
            self.lists.iter_mut().for_each(|list| list.retain(|posting| !slots.contains(&posting.slot)));
            slots.iter().for_each(|&slot| self.lengths[slot as usize] = [0; FIELD_COUNT]);
        }
    }

    /// Forgets the words that no item has any longer, once they are a quarter of all.
    fn prune(&mut self) {
        if self.lists.iter().filter(|list| list.is_empty()).count() <= self.lists.len() / 4 {
            return;
        }
        let mut kept = 0..;
        let moved: Vec<_> = self.lists.iter().map(|list| if list.is_empty() { None } else { kept.next() }).collect();
        self.lists.retain(|list| !list.is_empty());
        for lists in [&mut self.words, &mut self.stems] {
            lists.retain(|_, list| moved[*list as usize].map(|new| *list = new).is_some());
        }
    }

    /// Works the fields' weights out again, which ranking needs after any change.
    pub fn settle(&mut self) {
        self.prune();
        let mean: [f32; FIELD_COUNT] = std::array::from_fn(|field| {
            let used = || self.lengths.iter().map(|lengths| u64::from(lengths[field])).filter(|&length| length > 0);
            (used().sum::<u64>() as f32 / used().count().max(1) as f32).max(1.0)
        });
        let worth = |lengths: &[u32; FIELD_COUNT]| {
            std::array::from_fn(|field| {
                let penalty = 1.0 - LENGTH_BIAS + LENGTH_BIAS * lengths[field] as f32 / mean[field];
                WEIGHTS[field] / if field == FIELD_COUNT - 1 { penalty.min(MAX_BODY_PENALTY) } else { penalty }
            })
        };
        self.worth = self.lengths.iter().map(worth).collect();
    }

    /// How many words an item's name has.
    pub(crate) fn name_length(&self, slot: usize) -> u32 {
        self.lengths[slot][0]
    }

    /// The cards that have any word with this stem.
    pub fn of_stem(&self, stem: &str) -> &[Posting] {
        self.stems.get(stem).map_or(&[], |&list| &self.lists[list as usize])
    }

    pub(crate) fn of_word(&self, word: &str) -> &[Posting] {
        self.words.get(word).map_or(&[], |&list| &self.lists[list as usize])
    }

    /// A posting's share of its term's weight: 1 for one mention in an average description.
    #[inline]
    pub(crate) fn impact(&self, posting: Posting) -> f32 {
        let worth = &self.worth[posting.slot as usize];
        let frequency: f32 = posting.counts.iter().zip(worth).map(|(&count, worth)| f32::from(count) * worth).sum();
        saturate(frequency)
    }
}

/// Each further mention counts for less.
pub fn saturate(frequency: f32) -> f32 {
    frequency * (SATURATION + 1.0) / (frequency + SATURATION)
}

/// The weight of a term that `holders` of `all` documents have.
pub fn rarity(holders: usize, all: usize) -> f32 {
    (1.0 + (all.saturating_sub(holders) as f32 + 0.5) / (holders as f32 + 0.5)).ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_earlier_edits_are_forgotten_and_the_rest_are_still_found() {
        let mut postings = Postings::default();
        let mut edit = |slot, text: &str| {
            postings.remove(&(0..postings.lengths.len() as u32).filter(|other| *other == slot).collect());
            let counts = text.split(' ').map(|_| [1; FIELD_COUNT]).collect();
            postings.insert(slot, &Words { distinct: text.into(), counts, lengths: [2; FIELD_COUNT] });
            postings.settle();
        };
        edit(0, "draft zeppelins");
        edit(1, "harbour cranes");
        (0..100).for_each(|n| edit(0, &format!("draft{n} zeppelins")));
        let slots = |word| Vec::from_iter(postings.of_word(word).iter().map(|posting| posting.slot));
        assert_eq!(["cranes", "zeppelins", "draft99", "draft"].map(slots), [vec![1], vec![0], vec![0], vec![]]);
        assert!(postings.words.len() <= 5 && postings.stems.len() <= 5 && postings.lists.len() <= 5);
    }
}
