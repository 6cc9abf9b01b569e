//! The words that items have, so that a search can find one from its start, or in spite of one slip.

use lilux_search::text::english_words;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

use crate::{
    database::{Db, sql},
    refusal::Result,
};

const MIN_PREFIX: usize = 3;
/// A shorter word is one slip from too many others.
const MIN_MISSPELT: usize = 4;
/// How many words are read for one start or one end.
const READ: i64 = 400;
const MAX_COMPLETIONS: usize = 8;

/// In lower case. Latin letters are spelled as on a keyboard that has only those of English.
pub(crate) fn of(text: &str) -> Vec<String> {
    let mut plain = String::new();
    for c in text.nfc() {
        match c {
            '\u{c0}'..='\u{24f}' | '\u{1e00}'..='\u{1eff}' if c.is_alphabetic() => {
                plain += deunicode::deunicode_char(c).unwrap_or(" ")
            }
            _ => plain.push(c),
        }
    }
    english_words(&plain).map(String::from).collect()
}

fn backwards(word: &str) -> String {
    word.chars().rev().collect()
}

/// A word stays once its item has gone. It then leads to nothing.
pub(crate) fn keep(words: &[&str], audience: &str, db: &mut Db) -> Result<()> {
    // They are inserted in order, so that two publishes cannot deadlock.
    let sorted = std::collections::BTreeSet::from_iter(words.iter().filter(|word| word.chars().count() > MIN_PREFIX));
    let insert = db.either(
        "INSERT OR IGNORE INTO rye_words SELECT $1, value ->> 0, value ->> 1 FROM json_each($2)",
        "INSERT INTO rye_words SELECT $1, value ->> 0, value ->> 1 FROM jsonb_array_elements($2::jsonb) ON CONFLICT DO NOTHING",
    );
    let rows = Value::from_iter(sorted.into_iter().map(|word| json!([word, backwards(word)])));
    sql!(db, insert, audience, &rows.to_string()).map(drop)
}

/// The words whose `column` has this start, and whose length is in this range.
fn starting(
    column: &str,
    start: &str,
    lengths: (usize, usize),
    audiences: &[String],
    db: &mut Db,
) -> Result<Vec<String>> {
    let one = |at| {
        format!(
            "SELECT word FROM (SELECT word FROM rye_words WHERE audience = ${at} AND {column} >= $1 AND {column} < $2
                AND length(word) BETWEEN $3 AND $4 ORDER BY {column} LIMIT {READ}) AS t{at}"
        )
    };
    let (find, end) =
        (Vec::from_iter((5..5 + audiences.len()).map(one)).join(" UNION "), format!("{start}{}", char::MAX));
    let fixed = [start.into(), (&end).into(), (lengths.0 as i64).into(), (lengths.1 as i64).into()];
    let rows = db.query(&find, &Vec::from_iter(fixed.into_iter().chain(audiences.iter().map(Into::into))))?;
    rows.iter().map(|row| row.text(0).map(String::from)).collect()
}

/// The shortest that start so.
pub(crate) fn completions(typed: &str, audiences: &[String], db: &mut Db) -> Result<Vec<String>> {
    let length = typed.chars().count();
    let mut all =
        if length < MIN_PREFIX { Vec::new() } else { starting("word", typed, (length + 1, 64), audiences, db)? };
    all.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    all.truncate(MAX_COMPLETIONS);
    Ok(all)
}

/// Those with one letter more, less or other, or with two swapped. One slip leaves a word's start or its end as it is.
pub(crate) fn corrections(typed: &str, audiences: &[String], db: &mut Db) -> Result<Vec<String>> {
    let length = typed.chars().count();
    if length < MIN_MISSPELT || typed.contains(|c: char| c.is_numeric()) {
        return Ok(Vec::new());
    }
    let (start, end) = (length / 2, (length - 1 - length / 2).max(2));
    let mut all = Vec::new();
    for (column, part) in
        [("word", String::from_iter(typed.chars().take(start))), ("backwards", typed.chars().rev().take(end).collect())]
    {
        all.extend(starting(column, &part, (length - 1, length + 1), audiences, db)?);
    }
    all.retain(|word| strsim::osa_distance(word, typed) == 1);
    all.sort();
    all.dedup();
    all.truncate(MAX_COMPLETIONS);
    Ok(all)
}
