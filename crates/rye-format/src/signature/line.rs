//! The signature line: its text, and its place in a file.

use std::ops::Range;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{file_types::FileType, syntax::Syntax};

pub(super) const PREFIX: &str = "kiwi-mcp:validated:v2";
const EARLIER: [&str; 4] = ["kiwi-mcp:validated:", "rye:validated:", "rye:signed:", "rye:unsigned"];

/// How many lines that are not blank may stand above a signature that we still recognize.
const WITHIN: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Seal {
    pub(super) time: String,
    pub(super) digest: String,
    pub(super) signature: [u8; 64],
    pub(super) key: [u8; 32],
}

impl Seal {
    fn text(&self) -> String {
        let Self { time, digest, signature, key } = self;
        format!("{PREFIX}:{time}:{digest}:{}:{}", BASE64_STANDARD.encode(signature), BASE64_STANDARD.encode(key))
    }

    /// The time holds colons of its own, so the fields are taken from the right.
    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.strip_prefix(PREFIX)?.strip_prefix(':')?.rsplitn(4, ':');
        let key = BASE64_STANDARD.decode(fields.next()?).ok()?.try_into().ok()?;
        let signature = BASE64_STANDARD.decode(fields.next()?).ok()?.try_into().ok()?;
        Some(Self { digest: fields.next()?.into(), time: fields.next()?.into(), signature, key })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Found {
    Nothing,
    Legacy,
    /// A line of today's format that is garbled, out of place, or not alone.
    Broken,
    Sealed(Seal),
}

/// Each line with its line end, after any byte order mark. A lone CR ends a line only in a file
/// without LF, as in [`lilux_core::Item::text`].
fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> + Clone {
    let start = text.len() - text.trim_start_matches('\u{feff}').len();
    let end = if text.contains('\n') { '\n' } else { '\r' };
    text[start..]
        .split_inclusive(end)
        .scan(start, |at, line| Some((std::mem::replace(at, *at + line.len())..*at, line)))
}

/// The signature lines near the top, of any format. One in a code fence is only an example.
pub(super) fn spans<'a>(text: &'a str, file_type: &FileType) -> Vec<(Range<usize>, &'a str)> {
    let top = lines(text).filter(|(_, line)| !line.trim().is_empty()).take(WITHIN);
    let payload = |(span, line): (Range<usize>, &'a str)| {
        let in_front_matter = || line.strip_prefix("# ").filter(|_| file_type.syntax == Syntax::Markdown);
        let inner = line.strip_prefix(&file_type.comment).or_else(in_front_matter)?.trim();
        let inner = inner.strip_suffix(&file_type.comment_end).unwrap_or(inner).trim();
        (EARLIER.iter().any(|start| inner.starts_with(start)) && !inner.contains(char::is_whitespace))
            .then_some((span, inner))
    };
    top.take_while(|(_, line)| !line.starts_with("```")).filter_map(payload).collect()
}

/// The text without its signature lines, and what they said.
pub(super) fn split(text: &str, file_type: &FileType) -> (String, Found) {
    let spans = spans(text, file_type);
    let mut content = text.to_owned();
    spans.iter().rev().for_each(|(span, _)| content.replace_range(span.clone(), ""));
    let found = match spans.iter().find(|(_, payload)| payload.starts_with(PREFIX)) {
        None if spans.is_empty() => Found::Nothing,
        None => Found::Legacy,
        // The line is left out of the digest, so it must be exactly where signing puts it:
        // anywhere else it could change what the file means.
        Some((_, payload)) => Seal::parse(payload)
            .filter(|seal| insert(&content, seal, file_type) == text)
            .map_or(Found::Broken, Found::Sealed),
    };
    (content, found)
}

/// `content` with the line added: after a shebang, inside front matter, or else first.
pub(super) fn insert(content: &str, seal: &Seal, file_type: &FileType) -> String {
    let mut all = lines(content);
    let start = content.len() - content.trim_start_matches('\u{feff}').len();
    let first_line = all.clone().next().map_or("", |(_, line)| line);
    let line_end = ["\r\n", "\r"].into_iter().find(|end| first_line.ends_with(end)).unwrap_or("\n");
    let (mut at, mut comment) = (start, (file_type.comment.as_str(), file_type.comment_end.as_str()));
    if file_type.syntax == Syntax::Markdown {
        let opener = all.find(|(_, line)| !line.trim().is_empty()).filter(|(_, line)| line.trim_end() == "---");
        if let Some((span, _)) = opener.filter(|_| all.any(|(_, line)| matches!(line.trim_end(), "---" | "..."))) {
            (at, comment) = (span.end, ("#", ""));
        }
    } else if first_line.starts_with("#!") && first_line.ends_with(line_end) {
        at += first_line.len();
    }
    let line = format!("{} {} {}", comment.0, seal.text(), comment.1);
    [&content[..at], line.trim_end(), line_end, &content[at..]].concat()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn file_type(markdown: bool) -> FileType {
        let fields = match markdown {
            true => {
                json!({"extensions": ["md"], "syntax": "markdown", "comment": "<!--", "comment_end": "-->"})
            }
            false => json!({"extensions": ["sh"], "comment": "#"}),
        };
        serde_json::from_value(fields).unwrap()
    }

    fn seal() -> Seal {
        Seal { time: "2026-01-02T03:04:05Z".into(), digest: "ab".repeat(32), signature: [251; 64], key: [7; 32] }
    }

    proptest! {
        #[test]
        fn signing_adds_one_line_and_changes_no_other_byte(
            bom in "\u{feff}?",
            lines in prop::collection::vec("(---|#!/bin/sh|# Title|a: é|```|)", 0..6),
            line_end in "(\n|\r\n|\r)",
            markdown: bool,
        ) {
            let (content, file_type) = (bom + &lines.join(&line_end), file_type(markdown));
            let signed = insert(&content, &seal(), &file_type);
            prop_assert_eq!(split(&signed, &file_type), (content, Found::Sealed(seal())));
        }
    }

    #[test]
    fn a_line_that_was_moved_doubled_or_added_to_is_no_seal() {
        let (line, shell) = (format!("# {}\n", seal().text()), file_type(false));
        assert_eq!(split(&format!("{line}a\\\nb\n"), &shell).1, Found::Sealed(seal()));
        for text in [format!("a\\\n{line}b\n"), format!("{line}{line}a\n"), format!("{line}# rye:unsigned\na\n")] {
            assert_eq!(split(&text, &shell).1, Found::Broken, "{text}");
        }
        assert_eq!(split(&line.replace('\n', "\rb\n"), &shell).1, Found::Nothing);
    }
}
