//! Scores every card for one phrasing of a query.
//!
//! The hybrid score is the cosine plus a small multiple of the BM25 score. BM25 is left
//! unnormalized on purpose: a weak best keyword match then stays weak, and the model decides.

use crate::{Collection, Meaning, Query};

/// What one point of BM25 is worth beside a cosine.
const KEYWORD_WEIGHT: f32 = 0.02;
/// A card that has every word of the query is a hit, whatever the model thinks. A long text has any few words somewhere,
/// so the gain is only for those in its name or description.
const ALL_WORDS_FACTOR: f32 = 1.5;
const ALL_WORDS_BONUS: f32 = 0.2;
/// Neither words nor vectors tell `csv_to_json` from `json_to_csv`.
const NAMED_FACTOR: f32 = 1.1;
const NAMED_BONUS: f32 = 0.05;
/// A mended word is only a guess.
const MENDED_WEIGHT: f32 = 0.7;
/// What a match is worth that is only in the body of a manual's card.
const MANUAL_MENTION: f32 = 0.85;
/// A long text comes near any query by chance, in its words and in one of its passages. So it loses this much for each
/// doubling of its passages. That changes the order, and never makes a hit a miss.
const LENGTH_HANDICAP: f32 = 0.015;
/// Below this best hybrid score the query is off topic.
pub(crate) const ON_TOPIC: f32 = 0.27;

/// One way of putting a query. Without a meaning, it is searched for by keywords alone.
pub struct Phrasing<'a> {
    /// Its words.
    pub query: &'a Query<'a>,
    /// Its vector.
    pub meaning: Option<&'a Meaning>,
    /// Its vector for the [`foreign`](Collection::foreign) cards, if that is another.
    pub meaning_for_foreign: Option<&'a Meaning>,
}

/// The caller's say in the scores, which are by collection and slot. `()` changes none.
pub trait Adjust {
    /// Changes one collection's cosines, before keywords are added to them.
    fn cosines(&self, _collection: usize, _meaning: &Meaning, _cosines: &mut [f32]) {}
    /// Changes the scores of a search by keywords alone, of which `best` gives the highest.
    fn keywords(&self, _query: &Query<'_>, _best: impl FnOnce(&[Vec<f32>]) -> f32, _scores: &mut [Vec<f32>]) {}
    /// Sets to 0 the score of each card that only its exact name finds, and to NaN where not even that does.
    fn hide(&self, _scores: &mut [Vec<f32>]) {}
}

impl Adjust for () {}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    score: f32,
    pub(crate) words: u16,
    pub(crate) prominent: u16,
    in_name: u8,
    /// Whether the query holds the item's whole name, of two words or more, in order.
    is_named: bool,
}

fn tally(collection: &impl Collection, query: &Query<'_>) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); collection.slots()];
    for term in &query.terms {
        let weight = term.weight * if term.mended.is_some() { MENDED_WEIGHT } else { 1.0 };
        for &posting in collection.postings().of_stem(&term.stem) {
            let tally = &mut tallies[posting.slot as usize];
            tally.score += weight * collection.postings().impact(posting);
            tally.words += 1;
            tally.prominent += u16::from(posting.is_prominent());
            tally.in_name = tally.in_name.saturating_add(posting.in_name());
            if tally.in_name > 1
                && posting.in_name() > 0
                && u32::from(tally.in_name) >= collection.postings().name_length(posting.slot as usize)
            {
                tally.is_named = collection.label(posting.slot).is_some_and(|label| query.spells(label.name));
            }
        }
    }
    let mut discard = |is_chance: &dyn Fn(&Tally) -> bool| {
        tallies.iter_mut().filter(|tally| is_chance(tally)).for_each(|tally| *tally = Tally::default());
    };
    if query.terms.len() > 1 && query.terms.iter().all(|term| term.mended.is_some()) {
        // When every word of the query is a corrected typo, a card must have them all.
        discard(&|tally| usize::from(tally.words) < query.terms.len());
    } else if query.is_strange {
        // `change a car tire` is not about every item that says "change".
        discard(&|tally| tally.words < 2 && tally.in_name == 0);
    }
    tallies
}

pub(crate) fn best(scores: &[Vec<f32>]) -> f32 {
    scores.iter().flatten().fold(0.0, |best: f32, &score| if score > best { score } else { best })
}

/// Each by collection and slot.
pub(crate) struct Scored {
    pub(crate) scores: Vec<Vec<f32>>,
    pub(crate) tallies: Vec<Vec<Tally>>,
    /// The part nearest in meaning.
    pub(crate) parts: Vec<Vec<u16>>,
}

pub(crate) fn score(phrasing: &Phrasing<'_>, collections: &[&impl Collection], adjust: &impl Adjust) -> Scored {
    let &Phrasing { query, meaning, meaning_for_foreign } = phrasing;
    let tallies: Vec<_> = collections.iter().map(|collection| tally(*collection, query)).collect();
    let has_all = |tally: &Tally| usize::from(tally.words) == query.terms.len().max(1);
    let in_front = |tally: &Tally| f32::from(tally.prominent) / f32::from(tally.words.max(1));
    let (mut scores, mut parts) = (Vec::<Vec<f32>>::new(), vec![Vec::new(); collections.len()]);
    for (index, (collection, tallies)) in collections.iter().zip(&tallies).enumerate() {
        let nearest = |meaning: &Meaning| {
            let (mut cosines, parts) = collection.matrix(meaning.model).nearest(meaning, tallies.len());
            adjust.cosines(index, meaning, &mut cosines);
            cosines.iter_mut().for_each(|cosine| *cosine = meaning.calibrate(*cosine));
            (cosines, parts)
        };
        scores.push(match meaning {
            _ if query.is_everything() => (0..collection.slots() as u32)
                .map(|slot| f32::from(collection.label(slot).is_some_and(|label| label.is_readable)))
                .collect(),
            None => {
                let factor = |applies, factor| if applies { factor } else { 1.0 };
                let score = |tally: &Tally| {
                    let all_words = 1.0 + (ALL_WORDS_FACTOR - 1.0) * in_front(tally);
                    tally.score * factor(has_all(tally), all_words) * factor(tally.is_named, NAMED_FACTOR)
                };
                tallies.iter().map(score).collect()
            }
            Some(meaning) => {
                let mut cosines;
                (cosines, parts[index]) = nearest(meaning);
                if let Some(other) = meaning_for_foreign.filter(|_| !collection.foreign().is_empty()).map(nearest) {
                    for slot in collection.foreign().iter().map(|&slot| slot as usize) {
                        (cosines[slot], parts[index][slot]) = (other.0[slot], other.1[slot]);
                    }
                }
                let score = |(cosine, tally): (&f32, &Tally)| {
                    let (words, named) = (KEYWORD_WEIGHT * tally.score, if tally.is_named { NAMED_BONUS } else { 0.0 });
                    let (score, share) = (cosine + words + named, in_front(tally));
                    if has_all(tally) {
                        (score + ALL_WORDS_BONUS * share).max(ON_TOPIC + words * share.max(0.1))
                    } else {
                        score
                    }
                };
                let mut scores = Vec::from_iter(cosines.iter().zip(tallies).map(score));
                for (slot, passages) in collection.matrix(meaning.model).long_cards() {
                    let lessened = scores[slot] - LENGTH_HANDICAP * f32::from(passages).log2();
                    // What would fall below the line keeps its order just above it.
                    scores[slot] = lessened.max(scores[slot].min(ON_TOPIC + (scores[slot] - ON_TOPIC) / 10.0));
                }
                scores
            }
        });
    }
    if meaning.is_none() {
        adjust.keywords(query, best, &mut scores);
    }
    for index in (0..collections.len()).filter(|&index| collections[index].is_manual()) {
        let in_passing =
            scores[index].iter_mut().zip(&tallies[index]).filter(|(_, tally)| tally.prominent < tally.words.max(1));
        in_passing.for_each(|(score, _)| *score *= MANUAL_MENTION);
    }
    adjust.hide(&mut scores);
    if meaning.is_none() && !query.is_everything() {
        // A manual repeats the words of what it explains, and would beat the very item that it taught to write.
        let (manuals, own): (Vec<_>, Vec<_>) =
            (0..collections.len()).partition(|&index| collections[index].is_manual());
        let cards = own.iter().flat_map(|&index| scores[index].iter().zip(&tallies[index]));
        let fitting = cards.filter(|(_, tally)| has_all(tally) && tally.prominent == tally.words);
        let ceiling = MANUAL_MENTION * fitting.fold(0.0, |best, (&score, _)| score.max(best));
        let top = manuals.iter().map(|&index| best(&scores[index..=index])).fold(0.0, f32::max);
        for index in manuals.into_iter().filter(|_| ceiling > 0.0 && top > ceiling) {
            scores[index].iter_mut().for_each(|score| *score *= ceiling / top);
        }
    }
    Scored { scores, tallies, parts }
}
