//! Hits as a model reads them, within a budget.

use lilux_search::{Hit, Query, text};
use serde_json::{Value, json};

use super::{card, folder_index::FolderIndex};
use crate::{Library, Signature, Space, error::shorten};

/// Ten hits, with all else in the result, take at most ten times this.
const BYTES_PER_HIT: usize = 400;

/// The texts of a hit that may be shortened.
const FLEXIBLE: [&str; 3] = ["description", "inputs", "passage"];

/// The signature is read from the file each time: it depends on keys and helpers, too.
pub(super) fn render(hit: &Hit, folder: &FolderIndex, query: &Query<'_>, library: &Library) -> Option<Value> {
    let entry = folder.entry(hit.slot)?;
    let (listed, card) = (&entry.listed, &entry.card);
    let item = library.open(listed).ok();
    let mut shown = json!({
        "id": listed.id,
        "type": listed.kind,
        "source": listed.space,
        "description": card.description,
        "signature": item.as_ref().map_or(Signature::Unsigned, |item| library.signature(item)),
        "score": (f64::from(hit.score) * 1000.0).round() / 1000.0,
        "inputs": card.inputs,
    });
    card.effects.into_iter().for_each(|effects| shown["effects"] = json!(effects));
    let kind = library.kind(listed.kind).ok()?;
    let holds = |space: &&Space| library.lookup(kind, **space, &listed.id).is_ok_and(|found| !found.is_empty());
    let shadows: Vec<_> = listed.space.onward()[1..].iter().filter(holds).collect();
    if !shadows.is_empty() {
        shown["shadows"] = json!(shadows);
    }
    let is_quotable = card.parts.len() > 1 && (hit.matches_in_body || hit.part > 0);
    if let Some(definition) = item.filter(|_| is_quotable).and_then(|item| library.define(&item).ok()) {
        let passages: Vec<_> = card::passages(&definition).collect();
        let best =
            passages.iter().map(|passage| weigh(passage, query)).enumerate().rev().max_by(|a, b| a.1.total_cmp(&b.1));
        let by_words = best.filter(|_| hit.matches_in_body).map(|(index, _)| index);
        let passage = by_words.or(usize::from(hit.part).checked_sub(1)).and_then(|index| passages.get(index));
        passage.into_iter().for_each(|passage| shown["passage"] = excerpt(passage, query).into());
    }
    Some(shown)
}

/// The weights of the query's terms that occur in `text`, added up.
pub(super) fn weigh(text: &str, query: &Query<'_>) -> f32 {
    let mut found = vec![false; query.terms.len()];
    for word in text::words(text) {
        // Stemming is the costly part, and never changes how a word starts.
        if query.terms.iter().any(|term| term.stem.as_bytes().first() == word.as_bytes().first()) {
            let stem = text::stem(&word);
            query.terms.iter().zip(&mut found).for_each(|(term, found)| *found |= term.stem == stem);
        }
    }
    query.terms.iter().zip(found).filter(|(_, found)| *found).map(|(term, _)| term.weight).sum()
}

/// The passage from its best sentence on, since the end of a hit may be cut. In a long sentence,
/// from just before the first word that matches.
fn excerpt(passage: &str, query: &Query<'_>) -> String {
    let sentences: Vec<_> = passage.split_inclusive('\n').flat_map(|line| line.split_inclusive(". ")).collect();
    let best =
        (0..sentences.len()).rev().max_by(|&a, &b| weigh(sentences[a], query).total_cmp(&weigh(sentences[b], query)));
    let rest = sentences[best.unwrap_or(0)..].concat();
    let words: Vec<_> = rest.split_whitespace().collect();
    let first = words.iter().position(|word| weigh(word, query) > 0.0).unwrap_or(0);
    if first > 8 { format!("…{}", words[first - 4..].join(" ")) } else { words.join(" ") }
}

/// Shortens the hits until the result fits. The first keeps the most, as it is the likeliest to be called.
pub(super) fn fit(result: &mut Value, cap: usize) {
    let count = result["results"].as_array().map_or(0, Vec::len);
    let mut room = 300;
    loop {
        let hits = result["results"].as_array_mut().into_iter().flatten().enumerate();
        for (rank, hit) in hits {
            let room = if rank == 0 { room * 3 } else { room };
            for field in FLEXIBLE {
                if let Some(Value::String(text)) =
                    hit.get_mut(field).filter(|text| text.as_str().is_some_and(|text| text.len() > room))
                {
                    // A parameter is shown whole or not at all.
                    let whole = text[..text.floor_char_boundary(room.saturating_sub(3))]
                        .rfind(", ")
                        .filter(|_| field == "inputs");
                    *text = whole.map_or_else(|| shorten(text, room), |end| format!("{}, …", &text[..end]));
                }
            }
        }
        if room == 0 || result.to_string().len() <= cap.min(BYTES_PER_HIT * count.max(10)) {
            return;
        }
        room = room * 3 / 4;
    }
}
