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
    let broken = |line: &str| {
        let chars: Vec<_> = spelled_out(line).chars().collect();
        let rows: Vec<_> = chars.chunks(WIDTH).map(|row| format!("  | {}", String::from_iter(row))).collect();
        if rows.is_empty() { vec!["  |".into()] } else { rows }
    };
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
    }
}
