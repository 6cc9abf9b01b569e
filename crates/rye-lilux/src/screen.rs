//! Fits lines to the terminal: its width and its colours. Nobody's words can steer it.

use std::io::{IsTerminal, Write};

use console::{Alignment, measure_text_width, pad_str, style};
use lilux::{Code, Error, Result, visible};
use rye_pages::Tone;
use serde::Serialize;

/// Below this, wrapping makes things worse.
const MIN_WIDTH: usize = 40;

/// `None` for a pipe or a file, unless `COLUMNS` names one.
fn width() -> Option<usize> {
    let of_terminal = || {
        console::Term::stdout()
            .size_checked()
            .filter(|_| std::io::stdout().is_terminal())
            .map(|(_, columns)| columns.into())
    };
    std::env::var("COLUMNS")
        .ok()
        .and_then(|columns| columns.parse().ok())
        .or_else(of_terminal)
        .map(|width: usize| width.max(MIN_WIDTH))
}

/// Somebody's words, on one line.
pub(crate) fn one_line(text: &str) -> String {
    visible(text).replace(['\n', '\t'], " ")
}

/// There is colour only at a terminal, and not under `NO_COLOR`.
pub(crate) fn toned(tone: Tone, text: &str) -> String {
    match tone {
        Tone::Plain => style(text).dim(),
        Tone::Good => style(text).green(),
        Tone::Warn => style(text).yellow(),
        Tone::Bad => style(text).red(),
    }
    .to_string()
}

pub(crate) fn bold(text: &str) -> String {
    style(text).bold().to_string()
}

/// `text` after `lead`, with each further line indented as far. A word too long for a line, such as a path, stays whole.
pub(crate) fn hanging(lead: &str, text: &str) -> Vec<String> {
    let indent = " ".repeat(measure_text_width(lead));
    let options = textwrap::Options::new(width().unwrap_or(usize::MAX / 2))
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options.initial_indent(lead).subsequent_indent(&indent))
        .into_iter()
        .map(|line| line.trim_end().into())
        .collect()
}

/// Somebody's text, behind a margin that it cannot leave.
pub(crate) fn quoted(text: &str) -> Vec<String> {
    let (margin, text) = (toned(Tone::Plain, "  | "), visible(&text.replace("\r\n", "\n")).replace('\t', "    "));
    let options =
        textwrap::Options::new(width().unwrap_or(usize::MAX / 2)).initial_indent(&margin).subsequent_indent(&margin);
    textwrap::wrap(text.trim_end(), options).into_iter().map(|line| line.trim_end().into()).collect()
}

/// One line that is cut at the terminal's edge.
pub(crate) fn cut(line: &str) -> String {
    width().map_or_else(|| line.into(), |width| console::truncate_str(line, width, "…").into())
}

/// Columns below their headings. The cells must be [`one_line`] each.
pub(crate) fn table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> Vec<String> {
    let rows = Vec::from_iter([headings.map(bold)].into_iter().chain(rows));
    let widths: [_; COLUMNS] =
        std::array::from_fn(|at| rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0) + 2);
    let line = |row: &[String; COLUMNS]| {
        String::from_iter(row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None)))
    };
    rows.iter().map(|row| cut(line(row).trim_end())).collect()
}

/// JSON's own escapes leave out some characters that steer a terminal.
pub(crate) fn json(value: &impl Serialize, is_pretty: bool) -> Result<String> {
    let text = if is_pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    let text = text.map_err(|error| {
        Error::new(Code::Failed, format!("This is not JSON: {error}"), "Use folders whose paths are UTF-8.")
    })?;
    let escape = |c: char| match visible(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8() {
        true => c.to_string(),
        false => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    Ok(if visible(&text).len() == text.len() { text } else { text.chars().map(escape).collect() })
}

/// Writes to standard output, and returns whether anyone still reads it. A reader such as `head` may have left, but a
/// full disk must not pass for success.
pub(crate) fn print(text: &str) -> Result<bool> {
    let mut output = std::io::stdout();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::io("write", "standard output".as_ref(), &error))
        }
        written => Ok(written.is_ok()),
    }
}
