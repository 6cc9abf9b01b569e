//! Scores every item for a query, and picks the best.
//!
//! The hybrid score is the cosine plus a small multiple of the BM25 score. BM25 is left
//! unnormalized on purpose: a weak best keyword match then stays weak, and the model decides.

use std::collections::BinaryHeap;

use super::{folder_index::FolderIndex, learning::Lessons, query::Query, text, vectors::Meaning};
use crate::Space;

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
/// The manual mentions a little of everything, so a match in its text counts for less than one in
/// the person's own.
const BUNDLED_MENTION: f32 = 0.85;
/// Below this best hybrid score the query is off topic. Lesser hits count only beside a better one.
const ON_TOPIC: f32 = 0.27;
const WEAKEST_HIT: f32 = 0.17;

pub(super) struct Hit {
    pub(super) folder: usize,
    pub(super) slot: u32,
    pub(super) score: f32,
    /// 3 for the exact id, 2 for the exact name, 1 for the name in another spelling.
    pub(super) exactness: u8,
    /// Whether some word of the query is only in its body.
    pub(super) matches_in_body: bool,
    /// The part nearest in meaning: 0 for the summary, else a passage counted from 1.
    pub(super) part: u16,
}

pub(super) struct Ranking {
    pub(super) hits: Vec<Hit>,
    pub(super) total: usize,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    score: f32,
    words: u16,
    prominent: u16,
    in_name: u8,
    /// Whether the query holds the item's whole name, of two words or more, in order.
    is_named: bool,
}

fn tally(folder: &FolderIndex, query: &Query<'_>) -> Vec<Tally> {
    let mut tallies = vec![Tally::default(); folder.entries.len()];
    for term in &query.terms {
        let weight = term.weight * if term.mended.is_some() { MENDED_WEIGHT } else { 1.0 };
        for &posting in folder.postings.of_stem(&term.stem) {
            let tally = &mut tallies[posting.slot as usize];
            tally.score += weight * folder.postings.impact(posting);
            tally.words += 1;
            tally.prominent += u16::from(posting.is_prominent());
            tally.in_name = tally.in_name.saturating_add(posting.in_name());
            if tally.in_name > 1
                && posting.in_name() > 0
                && u32::from(tally.in_name) >= folder.postings.name_length(posting.slot as usize)
            {
                tally.is_named = folder.entry(posting.slot).is_some_and(|entry| query.spells(&entry.card.name));
            }
        }
    }
    let mut discard = |is_chance: &dyn Fn(&Tally) -> bool| {
        tallies.iter_mut().filter(|tally| is_chance(tally)).for_each(|tally| *tally = Tally::default());
    };
    if query.terms.len() > 1 && query.terms.iter().all(|term| term.mended.is_some()) {
        // With nothing but guesses to go on, an item must bear them all out.
        discard(&|tally| usize::from(tally.words) < query.terms.len());
    } else if query.is_strange {
        // `change a car tire` is not about every item that says "change".
        discard(&|tally| tally.words < 2 && tally.in_name == 0);
    }
    tallies
}

/// `folders` come in the order of their spaces, so that an earlier one shadows a later.
pub(super) fn rank(
    query: &Query<'_>,
    folders: &[&FolderIndex],
    meaning: Option<&Meaning>,
    lessons: &Lessons<'_>,
    limit: usize,
) -> Ranking {
    let tallies: Vec<_> = folders.iter().map(|folder| tally(folder, query)).collect();
    let has_all = |tally: &Tally| usize::from(tally.words) == query.terms.len().max(1);
    let mut parts = vec![Vec::new(); folders.len()];
    let mut scores: Vec<Vec<f32>> = Vec::new();
    for (index, (folder, tallies)) in folders.iter().zip(&tallies).enumerate() {
        scores.push(match meaning {
            _ if query.is_everything() => folder
                .entries
                .iter()
                .map(|entry| f32::from(entry.as_ref().is_some_and(|entry| entry.card.problem.is_none())))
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
                (cosines, parts[index]) = folder.matrix.nearest(meaning, tallies.len());
                lessons.adjust_cosines(folder, meaning, &mut cosines);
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
    if meaning.is_none() && !lessons.is_empty() {
        let best = best(&scores);
        lessons.adjust_keywords(query, folders, best, &mut scores);
    }
    for index in (0..folders.len()).filter(|&index| folders[index].space == Space::Bundled) {
        let in_passing =
            scores[index].iter_mut().zip(&tallies[index]).filter(|(_, tally)| tally.prominent < tally.words.max(1));
        in_passing.for_each(|(score, _)| *score *= BUNDLED_MENTION);
    }
    hide_shadowed(folders, &mut scores);
    let floor = match meaning {
        None => f32::MIN_POSITIVE,
        Some(_) if best(&scores) < ON_TOPIC => f32::INFINITY,
        Some(_) => WEAKEST_HIT,
    };

    // Ordered so that the worst is on top. Ties go to the earlier space, then to the lesser id.
    let mut heap = BinaryHeap::new();
    let (mut total, mut bar) = (0, floor);
    let name = text::name_term(query.text);
    for (index, (folder, scores)) in folders.iter().zip(&mut scores).enumerate() {
        let mut offer = |exactness: u8, score: f32, slot: u32| {
            heap.extend(
                folder
                    .entry(slot)
                    .map(|entry| (3 - exactness, u32::MAX - score.to_bits(), index, &entry.listed.id, slot)),
            );
            if heap.len() > limit {
                heap.pop();
            }
            let worst = heap.peek().filter(|_| heap.len() == limit);
            worst.map_or(floor, |worst| if worst.0 < 3 { f32::INFINITY } else { f32::from_bits(u32::MAX - worst.1) })
        };
        for posting in folder.postings.of_stem(&name).iter().filter(|_| name.len() > 1) {
            let score = std::mem::replace(&mut scores[posting.slot as usize], f32::NAN);
            let Some(entry) = folder.entry(posting.slot).filter(|_| !score.is_nan()) else {
                continue;
            };
            let is_name = [entry.listed.id.name(), &entry.card.name].contains(&query.text);
            bar = offer(
                if entry.listed.id.as_str() == query.text { 3 } else { 1 + u8::from(is_name) },
                score.max(0.0),
                posting.slot,
            );
            total += 1;
        }
        total += scores.iter().filter(|&&score| score >= floor).count();
        for (slot, &score) in scores.iter().enumerate() {
            if score >= bar {
                bar = offer(0, score, slot as u32);
            }
        }
    }
    let hit = |(inexactness, order, folder, _, slot): (u8, u32, usize, _, u32)| {
        let tally = tallies[folder][slot as usize];
        let part = parts[folder].get(slot as usize).copied().unwrap_or(0);
        let score = f32::from_bits(u32::MAX - order);
        Hit { folder, slot, score, exactness: 3 - inexactness, matches_in_body: tally.words > tally.prominent, part }
    };
    let mut hits: Vec<_> = heap.into_sorted_vec().into_iter().map(hit).collect();
    // An exact match is first whatever it scored, and its score must say so.
    for index in (1..hits.len()).rev() {
        hits[index - 1].score = hits[index - 1].score.max(hits[index].score);
    }
    Ranking { hits, total }
}

/// Marks them as not a number, which passes no comparison.
fn hide_shadowed(folders: &[&FolderIndex], scores: &mut [Vec<f32>]) {
    for (index, later) in folders.iter().enumerate() {
        for earlier in folders[..index].iter().filter(|earlier| earlier.kind == later.kind) {
            let (few, many) = if earlier.slots.len() < later.slots.len() { (earlier, later) } else { (later, earlier) };
            let shared = few.slots.keys().filter(|id| many.slots.contains_key(id));
            shared.for_each(|id| scores[index][later.slots[id] as usize] = f32::NAN);
        }
    }
}
