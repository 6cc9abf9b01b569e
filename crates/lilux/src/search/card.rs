//! What the index keeps of one item.

use lilux_search::{Fields, Words, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Code, Definition, Digest, Effects, ItemId, Library, Listed, error::shorten, execution};

/// The rest of a longer entry is searched by keyword only.
const MAX_PARTS: usize = 200;

/// Names a text to be embedded.
pub(super) type Key = [u8; 16];

pub(super) fn key(text: &str) -> Key {
    Digest::of([text]).0[..16].try_into().expect("a digest is longer than a key")
}

/// What a hit shows, and what ranking needs besides words.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Card {
    /// A hash of the file's path and stamp and of whatever reads it. `None` never matches.
    pub(super) stamp: Option<u64>,
    pub(super) name: Box<str>,
    pub(super) description: Box<str>,
    pub(super) inputs: Box<str>,
    pub(super) effects: Option<Effects>,
    /// The keys of [`texts`].
    pub(super) parts: Box<[Key]>,
    /// Why the item cannot be read, if it cannot.
    pub(super) problem: Option<Box<str>>,
}

pub(super) fn read(listed: &Listed, stamp: Option<u64>, library: &Library) -> (Card, Words) {
    let definition = match library.open_entry(listed).and_then(|item| library.define(&item)) {
        Ok(definition) => definition,
        Err(error) => {
            // An I/O error may be temporary, so the card gets no stamp and the file is read again.
            let (stamp, problem) =
                (stamp.filter(|_| error.code() != Code::Failed), format!("{error} ({})", error.hint()));
            return (Card { stamp, problem: Some(problem.into()), ..Card::default() }, Words::default());
        }
    };
    let card = Card {
        stamp,
        name: shorten(&definition.name, 200).into(),
        description: text::flatten(&shorten(&definition.description, 600)).into(),
        inputs: shorten(&definition.input_schema.as_ref().map(execution::summary).unwrap_or_default(), 600).into(),
        effects: definition.effects,
        parts: texts(&listed.id, &definition).map(|text| key(&text)).collect(),
        problem: None,
    };
    (card, words(&listed.id, &definition))
}

fn words(id: &ItemId, definition: &Definition) -> Words {
    let folders = id.as_str().strip_suffix(id.name()).unwrap_or_default();
    let own_name = if text::name_term(&definition.name) == text::name_term(id.name()) { "" } else { id.name() };
    Words::of(Fields {
        name: &[&definition.name, own_name],
        description: &[&definition.description, &definition.keywords, folders],
        parameters: &[&parameter_text(definition)],
        body: &[&definition.body],
        exact_names: &[id.as_str(), id.name(), &shorten(&definition.name, 200)],
    })
}

/// The names, descriptions and choices of the parameters, at any depth.
fn parameter_text(definition: &Definition) -> String {
    fn add(schema: &Value, text: &mut String) {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let choices = property["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
            [name.as_str()]
                .into_iter()
                .chain(property["description"].as_str())
                .chain(choices)
                .for_each(|part| text.extend([" ", part]));
            add(property, text);
            add(&property["items"], text);
        }
    }
    let mut text = String::new();
    definition.input_schema.iter().for_each(|schema| add(schema, &mut text));
    text
}

/// The parts of an item's prose.
pub(super) fn passages(definition: &Definition) -> impl Iterator<Item = &str> {
    text::parts(if definition.is_prose { &definition.body } else { "" })
}

/// What is embedded: a summary, then each passage.
pub(super) fn texts<'a>(id: &ItemId, definition: &'a Definition) -> impl Iterator<Item = String> + use<'a> {
    let is_spelled_out = text::name_term(&definition.name) == text::name_term(id.name());
    let name = text::phrase(&shorten(if is_spelled_out { &definition.name } else { id.name() }, 200));
    let summary = format!("{name}: {} {}{}", definition.description, definition.keywords, parameter_text(definition));
    let passages = passages(definition).take(MAX_PARTS).map(move |part| format!("{name}: {}", text::flatten(part)));
    [text::flatten(&shorten(&summary, 1200))].into_iter().chain(passages)
}
