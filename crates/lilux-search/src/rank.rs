//! Scores every item for a query, and picks the best.
//!
//! The hybrid score is the cosine plus a small multiple of the BM25 score. BM25 is left
//! unnormalized on purpose: a weak best keyword match then stays weak, and the model decides.

use std::collections::BinaryHeap;

use crate::{Collection, Meaning, Query, text};

/// What one point of BM25 is worth beside a cosine.
const KEYWORD_WEIGHT: f32 = 0.02;
/// An item that has every word of the query is a hit, whatever the model thinks.
const ALL_WORDS_FACTOR: f32 = 1.5;
const ALL_WORDS_BONUS: f32 = 0.2;
/// Neither words nor vectors tell `csv_to_json` from `json_to_csv`.
const NAMED_FACTOR: f32 = 1.1;
const NAMED_BONUS: f32 = 0.05;
/// A mended word is only a guess.
const MENDED_WEIGHT: f32 = 0.7;
/// What a match is worth that is only in the body of a manual's card.
const MANUAL_MENTION: f32 = 0.85;
/// Below this best hybrid score the query is off topic. Lesser hits count only beside a better one.
const ON_TOPIC: f32 = 0.27;
const WEAKEST_HIT: f32 = 0.17;

/// A card that was found.
pub struct Hit {
    /// Its collection's place among those that were searched.
    pub collection: usize,
    /// Its slot there.
    pub slot: u32,
    /// No later hit has a higher one.
    pub score: f32,
    /// 3 for the exact id, 2 for the exact name, 1 for the name in another spelling.
    pub exactness: u8,
    /// Whether some word of the query is only in its body.
    pub matches_in_body: bool,
    /// The part nearest in meaning: 0 for the summary, else a passage counted from 1.
    pub part: u16,
}

/// The answer to a query.
pub struct Ranking {
    /// Best first.
    pub hits: Vec<Hit>,
    /// How many there would be without a limit.
    pub total: usize,
}

/// The caller's say in the scores, which are by collection and slot. `()` changes none.
pub trait Adjust {
    /// Changes one collection's cosines, before keywords are added to them.
    fn cosines(&self, _collection: usize, _meaning: &Meaning, _cosines: &mut [f32]) {}
    /// Changes the scores of a search by keywords alone, of which `best` gives the highest.
    fn keywords(&self, _best: impl FnOnce(&[Vec<f32>]) -> f32, _scores: &mut [Vec<f32>]) {}
    /// Sets to NaN the score of each card that must not be found, even by its exact name.
    fn hide(&self, _scores: &mut [Vec<f32>]) {}
}

impl Adjust for () {}

#[derive(Clone, Copy, Default)]
struct Tally {
    score: f32,
    words: u16,
    prominent: u16,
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

/// The best `limit` cards. Without a `meaning`, the search is by keywords alone.
pub fn rank(
    query: &Query<'_>,
    collections: &[&impl Collection],
    meaning: Option<&Meaning>,
    adjust: &impl Adjust,
    limit: usize,
) -> Ranking {
    let tallies: Vec<_> = collections.iter().map(|collection| tally(*collection, query)).collect();
    let has_all = |tally: &Tally| usize::from(tally.words) == query.terms.len().max(1);
    let mut parts = vec![Vec::new(); collections.len()];
    let mut scores: Vec<Vec<f32>> = Vec::new();
    for (index, (collection, tallies)) in collections.iter().zip(&tallies).enumerate() {
        scores.push(match meaning {
            _ if query.is_everything() => (0..collection.slots() as u32)
                .map(|slot| f32::from(collection.label(slot).is_some_and(|label| label.is_readable)))
                .collect(),
            None => {
                let factor = |applies, factor| if applies { factor } else { 1.0 };
                let score = |tally: &Tally| {
                    tally.score * factor(has_all(tally), ALL_WORDS_FACTOR) * factor(tally.is_named, NAMED_FACTOR)
                };
                tallies.iter().map(score).collect()
            }
            Some(meaning) => {
                let mut cosines;
                (cosines, parts[index]) = collection.matrix().nearest(meaning, tallies.len());
                adjust.cosines(index, meaning, &mut cosines);
                let score = |(cosine, tally): (&f32, &Tally)| {
                    let named = if tally.is_named { NAMED_BONUS } else { 0.0 };
                    let score = meaning.calibrate(*cosine) + KEYWORD_WEIGHT * tally.score + named;
                    if has_all(tally) {
                        (score + ALL_WORDS_BONUS).max(ON_TOPIC + KEYWORD_WEIGHT * tally.score)
                    } else {
                        score
                    }
                };
                cosines.iter().zip(tallies).map(score).collect()
            }
        });
    }
    let best = |scores: &[Vec<f32>]| {
        scores.iter().flatten().fold(0.0, |best: f32, &score| if score > best { score } else { best })
    };
    if meaning.is_none() {
        adjust.keywords(best, &mut scores);
    }
    for index in (0..collections.len()).filter(|&index| collections[index].is_manual()) {
        let in_passing =
            scores[index].iter_mut().zip(&tallies[index]).filter(|(_, tally)| tally.prominent < tally.words.max(1));
        in_passing.for_each(|(score, _)| *score *= MANUAL_MENTION);
    }
    adjust.hide(&mut scores);
    let floor = match meaning {
        None => f32::MIN_POSITIVE,
        Some(_) if best(&scores) < ON_TOPIC => f32::INFINITY,
        Some(_) => WEAKEST_HIT,
    };

    // The heap keeps the worst hit on top, to drop it. Ties go to the earlier collection, then to the lesser id.
    let mut heap = BinaryHeap::new();
    let (mut total, mut bar) = (0, floor);
    let name = text::name_term(query.text);
    for (index, (collection, scores)) in collections.iter().zip(&mut scores).enumerate() {
        let mut offer = |exactness: u8, score: f32, slot: u32| {
            heap.extend(
                collection.label(slot).map(|label| (3 - exactness, u32::MAX - score.to_bits(), index, label.id, slot)),
            );
            if heap.len() > limit {
                heap.pop();
            }
            let worst = heap.peek().filter(|_| heap.len() == limit);
            worst.map_or(floor, |worst| if worst.0 < 3 { f32::INFINITY } else { f32::from_bits(u32::MAX - worst.1) })
        };
        for posting in collection.postings().of_stem(&name).iter().filter(|_| name.len() > 1) {
            let score = std::mem::replace(&mut scores[posting.slot as usize], f32::NAN);
            let Some(label) = collection.label(posting.slot).filter(|_| !score.is_nan()) else {
                continue;
            };
            let is_name = label.name == query.text || label.id.rsplit('/').next() == Some(query.text);
            bar = offer(if label.id == query.text { 3 } else { 1 + u8::from(is_name) }, score.max(0.0), posting.slot);
            total += 1;
        }
        total += scores.iter().filter(|&&score| score >= floor).count();
        for (slot, &score) in scores.iter().enumerate() {
            if score >= bar {
                bar = offer(0, score, slot as u32);
            }
        }
    }
    let hit = |(inexactness, order, collection, _, slot): (u8, u32, usize, _, u32)| {
        let tally = tallies[collection][slot as usize];
        let part = parts[collection].get(slot as usize).copied().unwrap_or(0);
        let score = f32::from_bits(u32::MAX - order);
        Hit {
            collection,
            slot,
            score,
            exactness: 3 - inexactness,
            matches_in_body: tally.words > tally.prominent,
            part,
        }
    };
    let mut hits: Vec<_> = heap.into_sorted_vec().into_iter().map(hit).collect();
    // An exact match is first whatever it scored, and its score must say so.
    for index in (1..hits.len()).rev() {
        hits[index - 1].score = hits[index - 1].score.max(hits[index].score);
    }
    Ranking { hits, total }
}
