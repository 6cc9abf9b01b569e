//! What the index keeps of one item.

use lilux_search::{Fields, Words, language, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Code, Definition, Digest, Effects, ItemId, Library, Listed, Space, error::shorten, execution};

/// The rest of a longer entry is searched by keyword only.
const MAX_PARTS: usize = 200;

/// A description of at most this many bytes says so little that its extension's is read with it.
const TERSE: usize = 100;

/// Most servers' descriptions have these, so they tell none apart.
const BOILERPLATE: [&str; 12] = [
    "mcp",
    "model",
    "context",
    "protocol",
    "server",
    "tools",
    "providing",
    "provides",
    "enabling",
    "llms",
    "claude",
    "via",
];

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
    pub(super) is_plumbing: bool,
    /// The size of its name, description and schema, as a client would be sent them if it were a tool of its own.
    pub(super) bytes: usize,
    /// Whether it is described in another language than English.
    pub(super) is_foreign: bool,
    /// How many of its last parts tell of its extension.
    pub(super) contexts: usize,
    /// The keys of [`texts`].
    pub(super) parts: Box<[Key]>,
    /// Why the item cannot be read, if it cannot.
    pub(super) problem: Option<Box<str>>,
}

/// An item as an entry of a tool list.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Offered<'a> {
    name: &'a ItemId,
    description: &'a str,
    input_schema: &'a Option<Value>,
}

/// `area` is what the item's extension is for, if it has one.
pub(super) fn read(listed: &Listed, area: &str, stamp: Option<u64>, library: &Library) -> (Card, Words) {
    let definition = match library.open_entry(listed).and_then(|item| library.define(&item)) {
        Ok(definition) => definition,
        Err(error) => {
            // An I/O error may be temporary, so the card gets no stamp and the file is read again.
            let (stamp, problem) =
                (stamp.filter(|_| error.code() != Code::Failed), format!("{error} ({})", error.hint()));
            return (Card { stamp, problem: Some(problem.into()), ..Card::default() }, Words::default());
        }
    };
    let (description, parameters) = (shorten(&definition.description, 600), parameter_text(&definition));
    let offered =
        Offered { name: &listed.id, description: &definition.description, input_schema: &definition.input_schema };
    let card = Card {
        stamp,
        name: shorten(&definition.name, 200).into(),
        description: text::flatten(&description).into(),
        inputs: shorten(&definition.input_schema.as_ref().map(execution::summary).unwrap_or_default(), 600).into(),
        effects: definition.effects,
        is_plumbing: definition.is_plumbing(),
        bytes: serde_json::to_vec(&offered).map_or(0, |json| json.len()),
        is_foreign: language::is_foreign(&description),
        contexts: context_count(area, &definition),
        parts: texts_with(&parameters, listed, area, &definition).map(|text| key(&text)).collect(),
        problem: None,
    };
    (card, words(&listed.id, area, &parameters, &definition))
}

fn context<'a>(area: &'a str, definition: &Definition) -> &'a str {
    if definition.description.len() <= TERSE && !definition.is_prose { area } else { "" }
}

fn context_count(area: &str, definition: &Definition) -> usize {
    if context(area, definition).is_empty() { 0 } else { 2 }
}

fn words(id: &ItemId, area: &str, parameters: &str, definition: &Definition) -> Words {
    let folders = id.as_str().strip_suffix(id.name()).unwrap_or_default();
    let own_name = if text::name_term(&definition.name) == text::name_term(id.name()) { "" } else { id.name() };
    Words::of(Fields {
        name: &[&definition.name, own_name],
        description: &[&definition.description, &definition.keywords, folders],
        parameters: &[parameters, context(area, definition)],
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

/// What is embedded: a summary, then each passage, or for a terse tool its extension's purpose and name.
pub(super) fn texts<'a>(
    listed: &Listed,
    area: &str,
    definition: &'a Definition,
) -> impl Iterator<Item = String> + use<'a> {
    texts_with(&parameter_text(definition), listed, area, definition)
}

fn texts_with<'a>(
    parameters: &str,
    listed: &Listed,
    area: &str,
    definition: &'a Definition,
) -> impl Iterator<Item = String> + use<'a> {
    let id = &listed.id;
    let is_spelled_out = text::name_term(&definition.name) == text::name_term(id.name());
    let name = text::phrase(&shorten(if is_spelled_out { &definition.name } else { id.name() }, 200));
    let folder = id.folder().filter(|_| listed.space != Space::Bundled && !definition.is_prose).map(text::phrase);
    let (folder, context) =
        (folder.filter(|folder| !name.contains(folder)).unwrap_or_default(), context(area, definition));
    let (description, keywords) = (&definition.description, &definition.keywords);
    let summary = format!("{folder} {name}: {description} {keywords}{parameters}");
    let subject = Vec::from_iter(text::words(context).filter(|word| !BOILERPLATE.contains(&&**word))).join(" ");
    let extension = text::phrase(id.folder().unwrap_or_default());
    let contexts = [format!("{extension}: {subject}"), extension].into_iter().take(context_count(area, definition));
    let passages = passages(definition).take(MAX_PARTS).map(move |part| format!("{name}: {}", text::flatten(part)));
    [text::flatten(&shorten(&summary, 1200))].into_iter().chain(passages).chain(contexts)
}
