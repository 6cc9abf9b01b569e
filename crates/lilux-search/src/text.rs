//! From text to words and stems, and from long text to parts.

use std::{borrow::Cow, sync::LazyLock};

use foldhash::HashSet;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Longer runs are hashes and encoded data, which nobody types.
const MAX_WORD: usize = 64;

/// A part fits the model's window, with the item's name in front.
const PART_BYTES: usize = 800;
/// A shorter section joins the next.
const MIN_SECTION_BYTES: usize = 40;

/// English function words. Those that tell tools apart, such as `up`, `off` and `out`, are not here.
static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about above after again all also am an and any are as at be because been before being below between both but \
     by can could d did do does doing during each few for from further had has have having he her here hers him his \
     how i if in into is it its just ll m me more most my myself no nor not of on once only or other our ours own \
     please re s same she should so some such t than that the their theirs them then there these they this those \
     through to too until us ve very was we were what when where which while who whom why will with would you your yours"
        .split(' ')
        .collect()
});

fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Splits `HTTPServer2go` into `HTTP`, `Server`, `2` and `go`.
fn pieces(mut run: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut chars = run.char_indices().peekable();
        let (_, mut before) = chars.next()?;
        let mut end = run.len();
        while let Some((at, c)) = chars.next() {
            // The `s` of `URLs` is a plural, not the start of a word.
            let starts_word = || chars.clone().next().is_some_and(|(next, c)| c.is_lowercase() && &run[next..] != "s");
            if before.is_numeric() != c.is_numeric()
                || (c.is_uppercase() && (before.is_lowercase() || starts_word()))
                || is_ideograph(before)
                || is_ideograph(c)
            {
                end = at;
                break;
            }
            before = c;
        }
        let piece;
        (piece, run) = run.split_at(end);
        Some(piece)
    })
}

/// Latin letters lose their accents too, since people type without them.
fn lower(word: &str) -> Cow<'_, str> {
    if !word.is_ascii() {
        let is_latin = word.chars().all(|c| c < '\u{250}');
        return word.to_lowercase().nfd().filter(|&c| !is_latin || !is_combining_mark(c)).nfc().collect();
    }
    if word.bytes().any(|byte| byte.is_ascii_uppercase()) { word.to_ascii_lowercase().into() } else { word.into() }
}

fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty())
}

/// The words worth matching, in lower case. `GitHub` gives `git`, `hub` and `github`.
pub fn words(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let with_whole = |run| {
        let is_compound = pieces(run).nth(1).is_some() && run.is_ascii();
        pieces(run).chain(is_compound.then_some(run))
    };
    let fitting = runs(text).filter(|run| run.len() <= MAX_WORD || !run.is_ascii()).flat_map(with_whole);
    fitting.filter(|word| word.len() <= MAX_WORD).map(lower).filter(|word| !STOP_WORDS.contains(&**word))
}

/// An identifier as a phrase: `create_sphere` gives `create sphere`.
pub fn phrase(identifier: &str) -> String {
    runs(identifier).flat_map(pieces).map(lower).collect::<Vec<_>>().join(" ")
}

/// The one term under which a whole name is indexed, however it is spelled.
pub fn name_term(name: &str) -> String {
    ["="].into_iter().chain(runs(name)).collect::<String>().to_lowercase()
}

/// The English stem. A [`name_term`] is its own.
pub fn stem(word: &str) -> Cow<'_, str> {
    if word.starts_with('=') { word.into() } else { Stemmer::create(Algorithm::English).stem(word) }
}

/// Cuts at headings, since two subjects in one vector blur both; else at paragraphs, lines or spaces.
pub fn parts(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text.trim();
    std::iter::from_fn(move || {
        let window = &rest[..rest.floor_char_boundary(PART_BYTES)];
        let cut = |gap| window.rfind(gap).filter(|&at| at > PART_BYTES / 3 && window.len() < rest.len());
        let heading = window.match_indices("\n#").map(|(at, _)| at).find(|&at| at > MIN_SECTION_BYTES);
        let end = heading.or_else(|| ["\n\n", "\n", " "].into_iter().find_map(cut)).unwrap_or(window.len());
        let part = rest[..end].trim_end();
        rest = rest[end..].trim_start();
        Some(part).filter(|part| !part.is_empty())
    })
}

/// On one line, with single spaces.
pub fn flatten(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn identifiers_are_split_however_they_are_spelled() {
        assert_eq!(phrase("shapes__createSphere.HTTPServer2go/URLs"), "shapes create sphere http server 2 go urls");
        assert_eq!(words("the GitHub 搜索 Müller").collect::<Vec<_>>(), ["git", "hub", "github", "搜", "索", "muller"]);
        assert_eq!(name_term("create_sphere"), name_term("createSphere"));
    }

    proptest! {
        #[test]
        fn parts_are_short_and_lose_nothing(text in "([aé]{1,400}( |\n|\n\n|\n#)?){0,12}") {
            let visible = |text: &str| text.split_whitespace().collect::<String>();
            prop_assert!(parts(&text).all(|part| part.len() <= PART_BYTES));
            prop_assert_eq!(parts(&text).map(visible).collect::<String>(), visible(&text));
        }
    }
}
