//! Tells text that an English model cannot read.
//!
//! A wrong "yes" costs an English library a large download, so every test here asks for positive signs.

use whichlang::Lang;

use crate::text::{self, FOREIGN_STOP_WORDS, STOP_WORDS};

/// English function words that German, Spanish or French have too.
const SHARED: [&str; 16] =
    ["a", "also", "am", "an", "as", "d", "he", "her", "in", "m", "me", "no", "s", "so", "was", "will"];

/// How German and Romance verbs and nouns commonly end. The names of programs seldom do.
const ENDINGS: [&str; 10] = ["en", "ern", "eln", "ung", "ar", "er", "ir", "ion", "as", "os"];

#[derive(Default)]
struct Signs {
    words: usize,
    /// Words in another script than the Latin.
    other_script: usize,
    english: usize,
    /// Function words of other languages, and words with accents.
    foreign: usize,
}

impl Signs {
    fn of(text: &str) -> Self {
        let mut signs = Self::default();
        for (at, run) in text::runs(text).filter(|run| run.chars().any(char::is_alphabetic)).enumerate() {
            let (word, ideographs) = (text::small_letters(run), run.chars().filter(|&c| text::is_ideograph(c)).count());
            // A capital after the start marks a name, as in `El Paso`, which says nothing of the language.
            let is_name = at > 0 && run.starts_with(char::is_uppercase);
            let count = ideographs.div_ceil(2).max(1);
            signs.words += count;
            if !run.chars().all(text::is_latin) {
                // A lone letter, such as `σ`, is a symbol.
                signs.other_script += if ideographs > 0 || run.chars().nth(1).is_some() { count } else { 0 };
            } else if STOP_WORDS.contains(&*word) {
                signs.english += usize::from(!SHARED.contains(&&*word));
            } else {
                // English has borrowed these accents, as in `café` and `naïve`.
                let word =
                    if word.is_ascii() { word } else { word.replace(['é', 'è'], "e").replace('ï', "i").into() };
                signs.foreign += usize::from(!is_name && (!word.is_ascii() || FOREIGN_STOP_WORDS.contains(&*word)));
            }
        }
        signs
    }

    fn are_clear(&self) -> bool {
        (self.other_script > self.english && self.other_script * 5 >= self.words * 2)
            || (self.foreign > self.english + 1 && self.foreign * 8 >= self.words)
    }
}

/// Whether a description is in another language than English.
pub fn is_foreign(text: &str) -> bool {
    let signs = Signs::of(text);
    signs.are_clear() || (signs.english == 0 && signs.foreign > 0 && whichlang::detect_language(text) != Lang::Eng)
}

/// The same for a query, which is often too short to tell without a vocabulary. `is_english` is asked about its words.
pub fn is_foreign_query(text: &str, is_english: impl Fn(&str) -> bool) -> bool {
    let signs = Signs::of(text);
    if signs.are_clear() || signs.english > 0 {
        return signs.are_clear();
    }
    let words =
        Vec::from_iter(text::words(text).filter(|word| word.len() > 2 && word.chars().all(char::is_alphabetic)));
    // Neither an abbreviation nor an English word with two letters swapped is a sign of another language.
    let is_word = |word: &str| word.contains(['a', 'e', 'i', 'o', 'u']) || !word.is_ascii();
    let is_slip = |word: &str| {
        let swapped = |at: usize| [&word[..at - 1], &word[at..=at], &word[at - 1..at], &word[at + 1..]].concat();
        word.is_ascii() && word.len() > 4 && (1..word.len()).any(|at| is_english(&swapped(at)))
    };
    let unknown = Vec::from_iter(words.iter().filter(|word| is_word(word) && !is_english(word) && !is_slip(word)));
    let has_ending = unknown.iter().any(|word| ENDINGS.iter().any(|ending| word.ends_with(ending)));
    let unknown = unknown.len();
    match (signs.foreign, whichlang::detect_language(text)) {
        (1.., language) => unknown * 2 >= words.len().max(1) && language != Lang::Eng,
        (_, Lang::Deu | Lang::Spa | Lang::Fra | Lang::Por | Lang::Ita) => {
            has_ending && unknown >= 2 && unknown * 3 >= words.len() * 2
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_values_names_and_jargon_leave_a_text_english() {
        for text in [
            "Translate 你好世界 into plain English",
            "Weather in El Paso and Los Angeles",
            "Find a café near São Paulo",
            "git diff",
            "Get repo status",
            "Compute the angle θ",
            "",
        ] {
            assert!(!is_foreign(text) && !is_foreign_query(text, |_| true), "{text}");
        }
        for text in [
            "Отправить письмо по SMTP",
            "把PDF文件合并",
            "天気を調べる",
            "Sendet eine Nachricht an den Kunden",
            "Envía un correo a los clientes",
        ] {
            assert!(is_foreign(text) && is_foreign_query(text, |_| true), "{text}");
        }
        for text in ["reszie imgae", "pg_dump psql db bkp", "compute Δ and μ σ", "kubectl rollout"] {
            assert!(!is_foreign_query(text, |word| ["resize", "image", "dump", "compute"].contains(&word)), "{text}");
        }
        assert!(is_foreign_query("Rechnung erstellen", |_| false) && !is_foreign_query("Rechnung erstellen", |_| true));
    }
}
