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
pub(crate) static STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about above after again all also am an and any are as at be because been before being below between both but \
     by can could d did do does doing during each few for from further had has have having he her here hers him his \
     how i if in into is it its just ll m me more most my myself no nor not of on once only or other our ours own \
     please re s same she should so some such t than that the their theirs them then there these they this those \
     through to too until us ve very was we were what when where which while who whom why will with would you your yours"
        .split(' ')
        .collect()
});

/// Those of German, Spanish, French and Russian that mean nothing in English, without their accents.
pub(crate) static FOREIGN_STOP_WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "auf aus bei bitte das dem den der des diese diesem diesen dieser dieses ein eine einem einen einer eines fur gibt \
     ich im ist kann mein meine meinem meinen meiner mich mir mit nach nicht oder sich sind und unser unsere vom von welche \
     wer wie wird wo zu zum zur \
     al como con cual cuales cuanto cuantos de del desde donde el en entre es esta estas este esto estos hay la las los mi mis para \
     por que quien quiero se sobre su sus un una unas unos \
     aux avec dans du est et je le les mes pour sur une \
     а в во вы где для до за и из или к как какая какие какой ко кто ли мне мои мой моя на не о об от по пожалуйста с со у что это \
     эти этот эту я"
        .split(' ')
        .collect()
});

pub(crate) fn is_latin(c: char) -> bool {
    c < '\u{250}' || ('\u{1e00}'..='\u{1eff}').contains(&c)
}

fn is_hiragana(c: char) -> bool {
    ('\u{3040}'..='\u{309f}').contains(&c)
}

#[inline]
pub(crate) fn is_ideograph(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
}

/// Splits `HTTPServer2go` into `HTTP`, `Server`, `2` and `go`.
fn pieces(mut run: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut chars = run.char_indices().peekable();
        let (_, mut before) = chars.next()?;
        // Most words are small letters, with at most a capital in front.
        if before.is_ascii_alphabetic() && run.bytes().skip(1).all(|byte| byte.is_ascii_lowercase()) {
            return Some(std::mem::take(&mut run));
        }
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
    small_letters(word)
}

pub(crate) fn small_letters(word: &str) -> Cow<'_, str> {
    if word.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) {
        word.to_lowercase().into()
    } else {
        word.into()
    }
}

pub(crate) fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty())
}

/// The words worth matching, in lower case. `GitHub` gives `git`, `hub` and `github`. Chinese and Japanese have no
/// spaces, so each pair of neighbours counts as a word. Hiragana is mostly grammar, and counts only where it is alone.
pub fn words(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let is_spaced = |word: &Cow<'_, str>| !word.starts_with(is_ideograph) && !FOREIGN_STOP_WORDS.contains(&**word);
    let unspaced = (if text.is_ascii() { "" } else { text }).split(|c| !is_ideograph(c)).flat_map(|run| {
        let is_mixed = !run.chars().all(is_hiragana);
        run.split(move |c| is_mixed && is_hiragana(c)).flat_map(pairs)
    });
    english_words(text).filter(is_spaced).chain(unspaced.map(Cow::Borrowed))
}

/// Each two neighbours, or the one character that there is.
fn pairs(run: &str) -> impl Iterator<Item = &str> {
    let ends = run.char_indices().map(|(at, _)| at).skip(2).chain([run.len()]);
    run.char_indices().zip(ends).map(|((start, _), end)| &run[start..end])
}

/// The characters of a pair, which a query of one character must find too.
pub(crate) fn halves(word: &str) -> impl Iterator<Item = &str> {
    let second = word.starts_with(is_ideograph).then(|| word.char_indices().nth(1)).flatten();
    second.into_iter().flat_map(|(at, _)| [&word[..at], &word[at..]])
}

/// The words by the rules of English alone. A registry stores these and their stems, so a change needs its migration.
pub fn english_words(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let with_whole = |run| {
        let is_compound = pieces(run).nth(1).is_some() && run.is_ascii();
        pieces(run).chain(is_compound.then_some(run))
    };
    let fitting = runs(text).filter(|run| run.len() <= MAX_WORD || !run.is_ascii()).flat_map(with_whole);
    fitting.filter(|word| word.len() <= MAX_WORD).map(lower).filter(|word| !STOP_WORDS.contains(&**word))
}

/// An identifier as a phrase: `create_sphere` gives `create sphere`. A word that is not ASCII stays as it is.
pub fn phrase(identifier: &str) -> String {
    let spaced = |run| if str::is_ascii(run) { Vec::from_iter(pieces(run).map(lower)).join(" ") } else { run.into() };
    runs(identifier).map(spaced).collect::<Vec<_>>().join(" ")
}

/// The one term under which a whole name is indexed, however it is spelled.
pub fn name_term(name: &str) -> String {
    ["="].into_iter().chain(runs(name)).collect::<String>().to_lowercase()
}

/// The Russian stem of a Cyrillic word, and the English one of any other. A [`name_term`] is its own.
pub fn stem(word: &str) -> Cow<'_, str> {
    match word.chars().next() {
        Some('=') => word.into(),
        Some('а'..='ё') => Stemmer::create(Algorithm::Russian).stem(&word.replace('ё', "е")).into_owned().into(),
        _ => Stemmer::create(Algorithm::English).stem(word),
    }
}

/// The few words before a clause that is only their object, as in `remember that …` or `note: …`.
pub fn lead(request: &str) -> Option<&str> {
    let end = [" that ", " that…", " that...", ": "].iter().filter_map(|joint| request.find(joint)).min()?;
    Some(&request[..end]).filter(|lead| (1..=2).contains(&words(lead).count()))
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
        assert_eq!(
            Vec::from_iter(words("the GitHub 搜索网 für Müller")),
            ["git", "hub", "github", "muller", "搜索", "索网"]
        );
        assert_eq!(Vec::from_iter(words("天気を調べる すし")), ["天気", "調", "すし"]);
        assert_eq!(phrase("压缩_größeÄndern"), "压缩 größeÄndern");
        assert_eq!(stem("отчётами"), stem("отчет"));
        assert_eq!(
            Vec::from_iter(english_words("the files 搜索 für письма").map(|word| stem(&word).into_owned())),
            ["file", "搜", "索", "fur", "письм"]
        );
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
