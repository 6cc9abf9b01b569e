//! Finds the lines of one file that match a pattern, however large the file is.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytes;
use lilux::{Call, Code, Error, Result};
use regex::Regex;

/// More than this in one file would not fit in any result.
pub(super) const MAX_MATCHES: usize = 1_000_000;
const MAX_LINE_BYTES: u64 = 64 << 20;
/// How much of a line a model is shown, and how much of that comes before the match.
const SHOWN_BYTES: usize = 200;
const LEAD_BYTES: usize = 60;

/// Adds the number and the text of each matching line to `found`, until it has `enough`. An error says why not all of the file was searched.
pub(super) fn in_file(
    path: &Path,
    regex: &Regex,
    enough: usize,
    found: &mut Vec<(usize, String)>,
    call: &Call,
) -> Result<()> {
    let skipped = |why: &str| Err(Error::new(Code::Failed, why, "Read it with a tool."));
    let (mut lines, mut bytes) = (
        BufReader::new(DecodeReaderBytes::new(call.library().disk().open_file(&call.with_held_writes(path))?)),
        Vec::new(),
    );
    for number in 1.. {
        bytes.clear();
        let length = (&mut lines)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut bytes)
            .map_err(|error| Error::io("read", path, &error))?;
        if length == 0 || found.len() == enough {
            break;
        } else if bytes.contains(&0) {
            return skipped(&format!("From line {number} on it is not text."));
        } else if length as u64 == MAX_LINE_BYTES {
            return skipped(&format!("Line {number} is longer than {} MiB.", MAX_LINE_BYTES >> 20));
        }
        call.check_cancelled()?;
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end_matches(['\r', '\n']);
        if !call.is_for_model() {
            found.extend(regex.is_match(line).then(|| (number, line.into())));
            continue;
        }
        // A model must not learn a secret from which patterns match it.
        let line = call.exit().redact_text(line);
        found.extend(regex.find(&line).map(|place| (number, around(&line, place.start()))));
    }
    Ok(())
}

fn around(line: &str, at: usize) -> String {
    if line.trim().len() <= SHOWN_BYTES {
        return line.trim().into();
    }
    let start = line.floor_char_boundary(at.saturating_sub(LEAD_BYTES));
    let end = line.floor_char_boundary(start + SHOWN_BYTES);
    format!("{}{}{}", if start > 0 { "…" } else { "" }, &line[start..end], if end < line.len() { "…" } else { "" })
}
