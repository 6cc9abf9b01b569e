//! Fuses the scores of a query's phrasings, and picks the best cards.

use std::collections::BinaryHeap;

use crate::{
    Adjust, Collection, Phrasing,
    score::{ON_TOPIC, Scored, best, score},
    text,
};

/// A hybrid score this low counts only beside one that is on topic.
const WEAKEST_HIT: f32 = 0.17;

/// How near a tie must be for a favoured collection to win it.
const FAVOUR: f32 = 1.1;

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
    /// Every card's score, by collection and slot. That of a hidden card is NaN.
    pub scores: Vec<Vec<f32>>,
}

/// Returns the query's findings with the mean scores of all phrasings, and the best score of any one phrasing.
fn fuse(
    query: &Phrasing<'_>,
    also: &[Phrasing<'_>],
    collections: &[&impl Collection],
    adjust: &impl Adjust,
) -> (Scored, f32) {
    let mut fused = score(query, collections, adjust);
    let mut highest = best(&fused.scores);
    if also.is_empty() {
        return (fused, highest);
    }
    // BM25 grows with a phrasing's length, so each is first measured against its own best.
    let unit = |best: f32| if query.meaning.is_some() { 1.0 } else { best.max(f32::MIN_POSITIVE) };
    let (share, own_unit) = (1.0 / (1 + also.len()) as f32, unit(highest));
    fused.scores.iter_mut().flatten().for_each(|score| *score = *score / own_unit * share);
    for Scored { scores, .. } in also.iter().map(|phrasing| score(phrasing, collections, adjust)) {
        let top = best(&scores);
        let pairs = fused.scores.iter_mut().flatten().zip(scores.iter().flatten());
        pairs.for_each(|(sum, score)| *sum += score / unit(top) * share);
        highest = highest.max(top);
    }
    (fused, highest)
}

/// The best `limit` cards for a query and its other phrasings, which all have a meaning or all lack one.
pub fn rank(
    query: &Phrasing<'_>,
    also: &[Phrasing<'_>],
    collections: &[&impl Collection],
    adjust: &impl Adjust,
    limit: usize,
) -> Ranking {
    let (Scored { mut scores, tallies, parts }, highest) = fuse(query, also, collections, adjust);
    let floor = match query.meaning {
        None => f32::MIN_POSITIVE,
        Some(_) if highest < ON_TOPIC => f32::INFINITY,
        Some(_) => WEAKEST_HIT.min(best(&scores)).max(f32::MIN_POSITIVE),
    };
    let query = query.query;
    for (_, scores) in
        collections.iter().zip(&mut scores).filter(|(one, _)| one.is_favoured() && !query.is_everything())
    {
        scores.iter_mut().filter(|score| **score >= floor).for_each(|score| *score *= FAVOUR);
    }

    // The heap keeps the worst hit on top, to drop it. Ties go to the earlier collection, then to the lesser id.
    let mut heap = BinaryHeap::new();
    let (mut total, mut bar) = (0, floor);
    let name = text::name_term(query.text);
    for (index, (collection, scores)) in collections.iter().zip(&mut scores).enumerate() {
        let mut offer = |exactness: u8, score: f32, slot: u32| {
            let offered =
                collection.label(slot).map(|label| (3 - exactness, u32::MAX - score.to_bits(), index, label.id, slot));
            // Thousands can tie with the worst, as when all are listed.
            let is_in = |offered: &_| heap.len() < limit || heap.peek().is_some_and(|worst| offered < worst);
            let offered = offered.filter(is_in);
            heap.extend(offered);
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
    Ranking { hits, total, scores }
}
