//! Takes secrets out of text, in the spellings that they take by accident.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    ops::Range,
    sync::{LazyLock, OnceLock},
};

use aho_corasick::AhoCorasick;
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use parking_lot::RwLock;
use regex::Regex;
use serde_json::Value;

use super::names::is_distinctive;
use crate::{Digest, http_client::percent_encode};

/// A shorter value would match all over the results of the very tool that has it.
const MIN_LENGTH: usize = 4;
const MARKER: &str = "[redacted ";
/// A console's one-time link has this before its token.
pub(crate) const CONSOLE_LINK: &str = "/open-console/";

/// Which secrets go. Each variant has the names of those that were handed out on the way to the text.
#[derive(Clone, Copy)]
pub(crate) enum Hiding<'a> {
    /// Those, and every distinctive one.
    All(&'a BTreeSet<String>),
    /// The same, with markers that [`Redactor::restore`] can undo.
    Reversibly(&'a BTreeSet<String>),
    /// Those, and the server's own credentials.
    Given(&'a BTreeSet<String>),
}

struct Spelling {
    text: String,
    name: String,
    is_distinctive: bool,
    is_the_servers: bool,
}

impl Spelling {
    /// A few digits tell a secret's spellings apart, and are too few to confirm a guess at it.
    fn reference(&self) -> String {
        format!("{MARKER}{} #{}]", self.name, &Digest::of([&self.text]).to_string()[..5])
    }

    /// A common word counts only where it stands alone.
    fn is_at(&self, text: &str, place: &Range<usize>) -> bool {
        let before = &text.as_bytes()[..place.start];
        let follows_escape = matches!(before, [.., b'\\', _] | [.., b'%', _, _]);
        let is_joined = (!follows_escape && text[..place.start].ends_with(char::is_alphabetic))
            || text[place.end..].starts_with(char::is_alphabetic);
        self.is_distinctive || !is_joined || !self.text.chars().all(|c| c.is_lowercase())
    }
}

#[derive(Default)]
struct Known {
    spellings: Vec<Spelling>,
    finder: OnceLock<AhoCorasick>,
}

#[derive(Default)]
pub(crate) struct Redactor(RwLock<Known>);

impl Known {
    /// Where the spellings that are `wanted` stand in `text`: in order, and the longest first.
    fn find(&self, text: &str, wanted: impl Fn(&Spelling) -> bool) -> Vec<(Range<usize>, &Spelling)> {
        let build = || {
            AhoCorasick::new(self.spellings.iter().map(|spelling| &spelling.text)).expect("secrets are few and short")
        };
        let all = self.finder.get_or_init(build).find_overlapping_iter(text);
        let all = all.map(|found| (found.range(), &self.spellings[found.pattern()]));
        let mut found: Vec<_> =
            all.filter(|(place, spelling)| wanted(spelling) && spelling.is_at(text, place)).collect();
        found.sort_by_key(|(place, _)| (place.start, std::cmp::Reverse(place.end)));
        found
    }
}

/// The name in each marker of `text`, with the marker's place.
fn markers(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices(MARKER).filter_map(|(start, _)| {
        let inner = &text[start + MARKER.len()..];
        let inner = &inner[..inner.bytes().take(200).position(|byte| byte == b']')?];
        Some((start..start + MARKER.len() + inner.len() + 1, inner.split(" #").next()?))
    })
}

/// Applies `edit` to each key, string and number. A number that it changes becomes text.
fn edit_texts(value: &mut Value, edit: &mut impl FnMut(&str) -> Option<String>) {
    match value {
        Value::String(text) => edit(text).into_iter().for_each(|edited| *text = edited),
        Value::Number(number) => edit(number.as_str()).into_iter().for_each(|edited| *value = edited.into()),
        Value::Array(values) => values.iter_mut().for_each(|value| edit_texts(value, edit)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|value| edit_texts(value, edit));
            if fields.keys().any(|key| edit(key).is_some()) {
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, value)| (edit(&key).unwrap_or(key), value)).collect();
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

/// A person may have sent a console's output to a file, where any server can come upon its link.
fn without_console_links(text: Cow<'_, str>) -> Cow<'_, str> {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{CONSOLE_LINK}[0-9a-f]{{32}}")).expect("the pattern is valid"));
    match text.contains(CONSOLE_LINK) {
        true => LINK.replace_all(&text, format!("/{MARKER}console link]")).into_owned().into(),
        false => text,
    }
}

impl Redactor {
    pub(crate) fn add(&self, name: &str, value: &str, is_the_servers: bool) {
        let value = value.trim();
        let is_same =
            |known: &Spelling| known.text == value && known.name == name && known.is_the_servers >= is_the_servers;
        if value.len() < MIN_LENGTH || self.0.read().spellings.iter().any(is_same) {
            return;
        }
        let json = Value::from(value).to_string();
        let mut spellings = BTreeSet::from([
            value.to_owned(),
            json[1..json.len() - 1].to_owned(),
            percent_encode(value),
            url::form_urlencoded::byte_serialize(value.as_bytes()).collect(),
            BASE64_STANDARD_NO_PAD.encode(value),
        ]);
        // Within a longer base64 text, a value shows as these digits, which its neighbours do not affect.
        let digits = |lead: usize| {
            let all = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..lead], value.as_bytes()].concat());
            all[(lead * 8).div_ceil(6)..(lead + value.len()) * 8 / 6].to_owned()
        };
        spellings.extend((0..3).map(digits).filter(|digits| digits.len() >= 8));
        let is_content = |line: &&str| line.len() >= 32 && !line.starts_with("-----");
        spellings.extend(value.lines().map(str::trim).filter(is_content).map(String::from));
        let (is_distinctive, mut known) = (is_distinctive(value), self.0.write());
        known.spellings.extend(spellings.into_iter().map(|text| Spelling {
            text,
            name: name.into(),
            is_distinctive,
            is_the_servers,
        }));
        known.finder.take();
    }

    pub(crate) fn text<'a>(&self, text: &'a str, hiding: Hiding<'_>) -> Cow<'a, str> {
        without_console_links(self.without_secrets(text, hiding))
    }

    fn without_secrets<'a>(&self, text: &'a str, hiding: Hiding<'_>) -> Cow<'a, str> {
        let known = self.0.read();
        if known.spellings.is_empty() {
            return text.into();
        }
        let wanted = |spelling: &Spelling| match hiding {
            Hiding::All(given) | Hiding::Reversibly(given) => spelling.is_distinctive || given.contains(&spelling.name),
            Hiding::Given(given) => {
                (spelling.is_distinctive && spelling.is_the_servers) || given.contains(&spelling.name)
            }
        };
        let (mut redacted, mut copied) = (String::new(), 0);
        for (place, spelling) in known.find(text, wanted) {
            if place.start >= copied {
                let is_reversible = matches!(hiding, Hiding::Reversibly(_));
                let marker = if is_reversible { spelling.reference() } else { format!("{MARKER}{}]", spelling.name) };
                redacted.extend([&text[copied..place.start], &marker]);
                copied = place.end;
            }
        }
        if copied == 0 { text.into() } else { (redacted + &text[copied..]).into() }
    }

    pub(crate) fn json(&self, value: &mut Value, hiding: Hiding<'_>) {
        edit_texts(value, &mut |text| {
            if let Cow::Owned(redacted) = self.text(text, hiding) { Some(redacted) } else { None }
        });
    }

    /// The name of a secret of at least `length` bytes that is in `text`.
    pub(crate) fn find(&self, text: &str, length: usize) -> Option<String> {
        Some(self.0.read().find(text, |spelling| spelling.text.len() >= length).first()?.1.name.clone())
    }

    /// The first name in a marker of `text` that is a secret's, as far as this or `is_known` can tell.
    pub(super) fn marker_in(&self, text: &str, is_known: impl Fn(&str) -> bool) -> Option<String> {
        let is_secret =
            |name: &&str| is_known(name) || self.0.read().spellings.iter().any(|spelling| spelling.name == *name);
        markers(text).map(|(_, name)| name).find(is_secret).map(String::from)
    }

    /// Undoes [`Hiding::Reversibly`], and returns the names in its markers. `learn` may add the secret of each name first.
    pub(super) fn restore(&self, value: &mut Value, learn: impl Fn(&str)) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        edit_texts(value, &mut |text| {
            let (mut restored, mut copied) = (String::new(), 0);
            for (place, name) in markers(text).filter(|(place, _)| text[place.clone()].contains(" #")) {
                if names.insert(name.to_owned()) {
                    learn(name);
                }
                let known = self.0.read();
                let is_meant =
                    |spelling: &&Spelling| spelling.name == name && spelling.reference() == text[place.clone()];
                if let Some(spelling) = known.spellings.iter().find(is_meant).filter(|_| place.start >= copied) {
                    restored.extend([&text[copied..place.start], &spelling.text]);
                    copied = place.end;
                }
            }
            (copied > 0).then(|| restored + &text[copied..])
        });
        names
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_common_value_goes_only_where_it_was_given_and_stands_alone() {
        let (redactor, given) = (Redactor::default(), BTreeSet::from(["A".to_owned()]));
        redactor.add("A", "info", false);
        redactor.add("B", "k3y-value", false);
        let text = r"information: info\ninfo, xk3y-valuex";
        assert_eq!(redactor.text(text, Hiding::All(&BTreeSet::new())), r"information: info\ninfo, x[redacted B]x");
        assert_eq!(redactor.text(text, Hiding::Given(&given)), r"information: [redacted A]\n[redacted A], xk3y-valuex");
    }

    proptest! {

        #[test]
        fn what_is_sealed_holds_no_secret_and_comes_back_whole(secret in "[a-c \"/é]{6}[0-9]{2}[A-C]", parts in prop::collection::vec("[a-c\\]#]{0,3}|\\[redacted ", 2..5)) {
            let (redactor, text) = (Redactor::default(), parts.join(&secret) + &percent_encode(&secret));
            redactor.add("S", &secret, false);
            prop_assume!(is_distinctive(secret.trim()));
            let mut value = serde_json::json!({&text: [&text]});
            let original = value.clone();
            redactor.json(&mut value, Hiding::Reversibly(&BTreeSet::new()));
            prop_assert!(crate::json::find(&value, &|text| text.as_str()?.find(secret.trim())).is_none());
            redactor.restore(&mut value, |_| {});
            prop_assert_eq!(value, original);
        }
    }
}
