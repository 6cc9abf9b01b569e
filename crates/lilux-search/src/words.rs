//! A card's words, counted field by field.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::text;

pub(crate) const FIELD_COUNT: usize = 4;
/// Few tools have more, so their table never grows.
const USUAL_WORDS: usize = 100;

/// A card's texts, from the field that counts most to the one that counts least.
#[derive(Default)]
pub struct Fields<'a> {
    /// What it is called.
    pub name: &'a [&'a str],
    /// What it is for.
    pub description: &'a [&'a str],
    /// What it takes.
    pub parameters: &'a [&'a str],
    /// All the rest.
    pub body: &'a [&'a str],
    /// A query that is one of these, however it is spelled, puts the card first.
    pub exact_names: &'a [&'a str],
}

/// What [`Postings`](crate::Postings) takes of a card. It can be stored, to save reading the card again.
#[derive(Default, Serialize, Deserialize)]
pub struct Words {
    /// Separated by spaces.
    pub(crate) distinct: String,
    /// How often each is in each field.
    pub(crate) counts: Vec<[u8; FIELD_COUNT]>,
    pub(crate) lengths: [u32; FIELD_COUNT],
}

impl Words {
    /// Splits and counts.
    pub fn of(Fields { name, description, parameters, body, exact_names }: Fields<'_>) -> Self {
        let mut counts = HashMap::<_, [u8; FIELD_COUNT]>::with_capacity_and_hasher(USUAL_WORDS, Default::default());
        let mut words = Self::default();
        for (field, texts) in [name, description, parameters, body].into_iter().enumerate() {
            for word in texts.iter().flat_map(|text| text::words(text)) {
                let halves = Vec::from_iter(text::halves(&word).map(|half| half.to_owned().into()));
                for word in halves.into_iter().chain([word]) {
                    let count = &mut counts.entry(word).or_default()[field];
                    *count = count.saturating_add(1);
                }
                words.lengths[field] += 1;
            }
        }
        counts.extend(exact_names.iter().map(|name| (text::name_term(name).into(), [1, 0, 0, 0])));
        words.distinct.reserve(counts.keys().map(|word| word.len() + 1).sum());
        words.counts.reserve(counts.len());
        for (word, count) in counts {
            words.distinct.extend([&word, " "]);
            words.counts.push(count);
        }
        words
    }
}
