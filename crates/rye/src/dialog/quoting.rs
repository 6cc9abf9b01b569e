//! Whatever an item or a model wrote is either in quotes on one line, or behind a `|` margin,
//! with every control and invisible character spelled out. So it cannot pass for our words.

/// A longer line is broken, so that a terminal never wraps it out of the margin.
const WIDTH: usize = 74;

/// `text` on one line, with each control and invisible character written as its escape.
pub fn spelled_out(text: &str) -> String {
    let spell = |c: char| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.replace('\t', "    ").chars().map(spell).collect()
}

pub(super) fn margin(text: &str) -> Vec<String> {
    let options = textwrap::Options::new(WIDTH).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let row = |row: std::borrow::Cow<'_, str>| if row.is_empty() { "  |".into() } else { format!("  | {row}") };
    let broken = |line: &str| Vec::from_iter(textwrap::wrap(&spelled_out(line), &options).into_iter().map(row));
    text.split_terminator('\n').flat_map(broken).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn quoted_text_never_leaves_its_margin(text in "[a \n\r\t\u{1b}\u{85}\u{202e}\u{2028}\u{200b}]{0,200}") {
            for line in margin(&text) {
                prop_assert!(line.starts_with("  |") && line.len() <= WIDTH + 4);
                prop_assert!(line.chars().all(|c| c == ' ' || c.is_ascii_graphic()));
            }
        }

        #[test]
        fn no_word_that_fits_a_line_is_broken(words in prop::collection::vec("[a-z:/-]{1,74}", 0..20)) {
            let lines = margin(&words.join(" "));
            prop_assert_eq!(Vec::from_iter(lines.iter().flat_map(|line| line[3..].split_whitespace())), words);
        }
    }
}
