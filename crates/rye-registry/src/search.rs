//! Ranked search whose cost does not grow with the registry.
//!
//! Both databases' full-text indexes score every match of a common word. Here each term's list is
//! stored best first, and a search reads only its top. Pairs of neighbouring words are terms too,
//! so that an item with two common words is still found. Each audience has lists of its own, so
//! nothing that a viewer may not see affects a count or a score.

use std::collections::HashMap;

use lilux_search::text::stem;
use rye_format::{
    api::{Found, Hit, Visibility},
    release::{Contents, Name},
};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    database::{Db, Row, sql},
    refusal::{Refusal, Result},
    words,
};

/// How much of each list is read, unless the page lies further on.
const DEPTH: usize = 100;
/// How many of the best are scored again by all of their words.
const RESCORED: usize = 40;
/// In characters.
pub(crate) const MAX_QUERY: usize = 2000;
const MAX_QUERY_WORDS: usize = 64;
const MAX_PAIRS: usize = 7;
/// For this many words that no item has, others are tried in their place. Those are worth less than what was typed.
const MAX_GUESSED: usize = 3;
const WORTH_OF_A_GUESS: f64 = 0.6;
/// In a query of no more words than this, the last may be unfinished though it is a word too.
const SHORT_QUERY: usize = 3;
const MAX_ITEM_WORDS: usize = 200;
const MAX_OFFSET: usize = 1000;

const COLUMNS: &str = "item, owner, kind, name, latest, description, visibility, words";

/// What is kept for the index: a line of stems each for the id, the description, the rest and the owner, and
/// then a line of all their words as they are spelled.
pub(crate) fn words_of(name: &Name, description: &str, contents: Option<&Contents>) -> String {
    let id = name.id.as_str();
    let items = Vec::from_iter(contents.into_iter().flat_map(|contents| &contents.items).map(|(link, _)| link));
    let (ids, descriptions) =
        (items.iter().map(|link| link.item.id().as_str()), items.iter().map(|link| &*link.definition.description));
    let rest = match items[..] {
        [only] if only.item.id().as_str() == id => vec![&*only.definition.keywords],
        _ => ids.chain(descriptions).collect(),
    };
    let mut seen = std::collections::HashSet::new();
    let rest = rest.into_iter().flat_map(words::of).filter(|word| seen.insert(word.clone())).take(MAX_ITEM_WORDS);
    let fields = [words::of(id), words::of(description), rest.collect(), words::of(&name.owner)];
    let stems = fields.iter().map(|words| Vec::from_iter(words.iter().map(|word| stem(word))).join(" "));
    stems.chain([fields.concat().join(" ")]).collect::<Vec<_>>().join("\n")
}

fn pair(a: &str, b: &str) -> String {
    format!("{} {}", a.min(b), a.max(b))
}

fn terms(words: &[&str]) -> Vec<String> {
    let pairs = words.windows(2).map(|two| pair(two[0], two[1]));
    let mut all = Vec::from_iter(words.iter().map(|word| word.to_string()).chain(pairs));
    all.sort();
    all.dedup();
    all
}

/// Of each field, in order.
const WEIGHTS: [i64; 4] = [300, 200, 100, 200];

/// A term of a query, with the top of its lists.
struct Term {
    text: String,
    /// How much it counts, whatever its rarity.
    share: f64,
    /// Each a rank and an item.
    postings: Vec<(i64, i64)>,
}

impl Term {
    fn worth(&self) -> f64 {
        (1.0 + 3.0 * DEPTH as f64 / self.postings.len().clamp(1, DEPTH) as f64).ln() * self.share
    }
}

/// An item's words, field by field.
struct Fields<'a>(Vec<Vec<&'a str>>);

impl<'a> Fields<'a> {
    fn of(words: &'a str) -> Self {
        Self(words.split('\n').take(WEIGHTS.len()).map(|line| line.split_whitespace().collect()).collect())
    }

    /// More in the id, and more in a short field.
    fn weight(&self, term: &str) -> i64 {
        let has = |words: &Vec<&str>| match term.split_once(' ') {
            Some((a, b)) => words.windows(2).any(|two| two == [a, b] || two == [b, a]),
            None => words.contains(&term),
        };
        let fields = self.0.iter().zip(WEIGHTS).filter(|(words, _)| has(words));
        fields.map(|(words, base)| base * 30 / (30 + words.len() as i64)).sum()
    }
}

fn list(audience: &str, term: &str) -> i64 {
    let digest = Sha256::digest(format!("{audience}\n{term}"));
    digest[..8].iter().fold(0, |number, byte| number << 8 | i64::from(*byte))
}

pub(crate) fn index(item: i64, audience: &str, words: &str, db: &mut Db) -> Result<()> {
    let fields = Fields::of(words);
    let all = fields.0.iter().flat_map(|words| terms(words));
    let rows = Value::from_iter(all.map(|term| json!([list(audience, &term), -fields.weight(&term)])));
    let insert = db.either(
        "INSERT OR IGNORE INTO rye_postings SELECT value ->> 0, value ->> 1, $1 FROM json_each($2)",
        "INSERT INTO rye_postings SELECT (value ->> 0)::bigint, (value ->> 1)::bigint, $1
            FROM jsonb_array_elements($2::jsonb) ON CONFLICT DO NOTHING",
    );
    sql!(db, insert, item, &rows.to_string())?;
    words::keep(&Vec::from_iter(words.split('\n').skip(WEIGHTS.len()).flat_map(str::split_whitespace)), audience, db)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Query {
    pub(crate) q: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) owner: String,
    pub(crate) limit: Option<usize>,
    pub(crate) offset: usize,
}

fn hit(row: &Row, score: f64) -> Result<Hit> {
    Ok(Hit {
        name: Name { owner: row.text(1)?.into(), kind: row.text(2)?.into(), id: row.text(3)?.into() },
        version: row.text(4)?.into(),
        description: row.text(5)?.into(),
        visibility: row.parsed(6)?,
        score: score.round() / 1000.0,
    })
}

impl Query {
    /// `total` counts what was looked at, and is exact unless `is_partial`.
    pub(crate) fn run(&self, viewer: Option<&str>, db: &mut Db) -> Result<Found> {
        let limit = self.limit.unwrap_or(20);
        if !(1..=50).contains(&limit) || self.offset > MAX_OFFSET || self.q.chars().count() > MAX_QUERY {
            return Err(Refusal::wrong(
                "`limit` is 1 to 50, `offset` at most 1,000, and `q` at most 2,000 characters.",
            ));
        } else if !self.kind.is_empty() && !rye_format::release::TYPES.contains(&self.kind.as_str()) {
            return Err(Refusal::wrong("`type` is directive, tool, knowledge or extension."));
        }
        let (end, audiences) = (self.offset + limit, audiences(viewer));
        let depth = (end + 1).next_multiple_of(DEPTH);
        let (results, total, is_partial) = match self.q.trim() {
            "" | "*" => self.newest(&audiences, depth, end, db)?,
            text => self.best(text, &audiences, depth, end, db)?,
        };
        Ok(Found { results, total, is_partial, next_offset: (total > end && end <= MAX_OFFSET).then_some(end) })
    }

    fn newest(&self, audiences: &[String], depth: usize, end: usize, db: &mut Db) -> Result<(Vec<Hit>, usize, bool)> {
        let newest = format!(
            "SELECT {COLUMNS} FROM rye_items WHERE audience = $1 AND ($2 = '' OR kind = $2) AND ($3 = '' OR owner = $3)
            ORDER BY item DESC LIMIT $4"
        );
        let mut rows = Vec::new();
        for audience in audiences {
            for row in sql!(db, &newest, audience, &self.kind, &self.owner.to_lowercase(), depth as i64)? {
                rows.push((row.number(0)?, row));
            }
        }
        rows.sort_by_key(|(item, _)| -item);
        Ok((
            rows.iter().take(end).skip(self.offset).map(|(_, row)| hit(row, 0.0)).collect::<Result<_>>()?,
            rows.len(),
            rows.len() >= depth,
        ))
    }

    /// The top of each list, each as the list's place in `lists`, a rank and an item.
    fn tops(&self, lists: &[i64], depth: usize, db: &mut Db) -> Result<Vec<(usize, i64, i64)>> {
        let (owner, is_open) = (&self.owner.to_lowercase(), self.kind.is_empty() && self.owner.is_empty());
        let filter = match is_open {
            true => "$3 = $4",
            false => {
                "EXISTS (SELECT 1 FROM rye_items i WHERE i.item = p.item AND $3 IN ('', kind) AND $4 IN ('', owner))"
            }
        };
        let top = |list| {
            format!(
                "SELECT rank, item FROM rye_postings p WHERE list = {list} AND {filter} ORDER BY rank, item LIMIT $2"
            )
        };
        if db.either(false, true) {
            let all = format!(
                "SELECT rank, item, place - 1 FROM unnest(string_to_array($1, ' ')::bigint[]) WITH ORDINALITY AS l (wanted, place), LATERAL ({}) t",
                top("wanted")
            );
            let lists = Vec::from_iter(lists.iter().map(i64::to_string)).join(" ");
            let rows = sql!(db, &all, &lists, depth as i64, &self.kind, owner)?;
            return rows.iter().map(|row| Ok((row.number(2)? as usize, row.number(0)?, row.number(1)?))).collect();
        }
        let (mut found, top) = (Vec::new(), top("$1"));
        for (place, list) in lists.iter().enumerate() {
            for row in sql!(db, &top, *list, depth as i64, &self.kind, owner)? {
                found.push((place, row.number(0)?, row.number(1)?));
            }
        }
        Ok(found)
    }

    /// Reads the lists of each of `wanted` that is not among `terms` yet, and adds it there.
    fn read(
        &self,
        wanted: Vec<(String, f64)>,
        terms: &mut Vec<Term>,
        audiences: &[String],
        depth: usize,
        db: &mut Db,
    ) -> Result<()> {
        let known = terms.len();
        for (text, share) in wanted {
            if terms.iter().all(|term| term.text != text) {
                terms.push(Term { text, share, postings: Vec::new() });
            }
        }
        let lists = Vec::from_iter(
            terms[known..].iter().flat_map(|term| audiences.iter().map(|audience| list(audience, &term.text))),
        );
        for (place, rank, item) in if lists.is_empty() { Vec::new() } else { self.tops(&lists, depth, db)? } {
            terms[known + place / audiences.len()].postings.push((rank, item));
        }
        Ok(())
    }

    /// The query's words, the pairs among them that can matter, and guesses at what was meant by those that no item has.
    fn terms(&self, text: &str, audiences: &[String], depth: usize, db: &mut Db) -> Result<Vec<Term>> {
        let (mut typed, mut seen, mut terms) = (words::of(text), std::collections::HashSet::new(), Vec::new());
        typed.retain(|word| seen.insert(word.clone()));
        // A request often comes last, after its background.
        if typed.len() > MAX_QUERY_WORDS {
            typed.drain(MAX_QUERY_WORDS / 2..typed.len() - MAX_QUERY_WORDS / 2);
        }
        let stems = Vec::from_iter(typed.iter().map(|word| stem(word).into_owned()));
        self.read(stems.iter().map(|stem| (stem.clone(), 1.0)).collect(), &mut terms, audiences, depth, db)?;
        let counts = Vec::from_iter(
            stems.iter().map(|stem| terms.iter().find(|term| term.text == *stem).map_or(0, |term| term.postings.len())),
        );
        // A pair is worth less than a word, since both of its words have counted already. Where both are common, only
        // the pair leads to the items that have both.
        let mut pairs = Vec::from_iter((1..stems.len()).filter(|at| counts[at - 1].min(counts[*at]) > 0));
        pairs.sort_by_key(|at| counts[at - 1].min(counts[*at]) < depth);
        let mut more =
            Vec::from_iter(pairs.iter().take(MAX_PAIRS).map(|at| (pair(&stems[at - 1], &stems[*at]), 1.0 / 3.0)));
        let mut unknown =
            Vec::from_iter(typed.iter().zip(&counts).filter(|(_, count)| **count == 0).map(|(word, _)| word));
        unknown.sort_by_key(|word| std::cmp::Reverse(word.len()));
        let mut guesses = Vec::new();
        for word in unknown.iter().take(MAX_GUESSED) {
            guesses.extend(
                words::completions(word, audiences, db)?.into_iter().chain(words::corrections(word, audiences, db)?),
            );
        }
        if let Some(last) = typed.last().filter(|last| typed.len() <= SHORT_QUERY && !unknown.contains(last)) {
            guesses.extend(words::completions(last, audiences, db)?);
        }
        more.extend(guesses.iter().map(|word| (stem(word).into_owned(), WORTH_OF_A_GUESS)));
        self.read(more, &mut terms, audiences, depth, db)?;
        // A guess must not outweigh the word that was typed, however rare it is.
        let most = terms
            .iter()
            .filter(|term| term.share == 1.0 && !term.postings.is_empty())
            .map(Term::worth)
            .fold(f64::MAX, f64::min);
        for guess in terms.iter_mut().filter(|term| term.share == WORTH_OF_A_GUESS && unknown.is_empty()) {
            guess.share *= (most * WORTH_OF_A_GUESS / guess.worth()).min(1.0);
        }
        terms.retain(|term| !term.postings.is_empty());
        Ok(terms)
    }

    fn best(
        &self,
        text: &str,
        audiences: &[String],
        depth: usize,
        end: usize,
        db: &mut Db,
    ) -> Result<(Vec<Hit>, usize, bool)> {
        let (terms, mut scores) = (self.terms(text, audiences, depth, db)?, HashMap::<_, f64>::new());
        for term in &terms {
            let worth = term.worth();
            term.postings.iter().for_each(|(rank, item)| *scores.entry(*item).or_default() -= worth * *rank as f64);
        }
        let mut ranked = Vec::from_iter(scores);
        let by_score = |a: &(i64, f64), b: &(i64, f64)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        ranked.sort_by(by_score);

        // The scores are exact unless some term's list was cut off at `depth`.
        let is_partial = terms.iter().any(|term| term.postings.len() >= depth);
        let again = if is_partial && self.offset < RESCORED { RESCORED.min(ranked.len()) } else { 0 };
        let is_wanted = |(at, _): &(usize, _)| *at < again || (self.offset..end).contains(at);
        let wanted = Value::from_iter(ranked.iter().enumerate().filter(is_wanted).map(|(_, (item, _))| *item));
        let among = db.either("IN (SELECT value FROM json_each($1))", "= ANY(translate($1, '[]', '{}')::bigint[])");
        let mut rows = HashMap::new();
        for row in sql!(db, &format!("SELECT {COLUMNS} FROM rye_items WHERE item {among}"), &wanted.to_string())? {
            if audiences.contains(&audience(row.parsed(6)?, row.text(1)?)) {
                rows.insert(row.number(0)?, row);
            }
        }
        for (item, score) in &mut ranked[..again] {
            let Some(row) = rows.get(item) else { continue };
            let fields = Fields::of(row.text(7)?);
            *score = terms.iter().map(|term| term.worth() * fields.weight(&term.text) as f64).sum();
        }
        ranked[..again].sort_by(by_score);
        let hits =
            ranked.iter().take(end).skip(self.offset).filter_map(|(item, score)| Some(hit(rows.get(item)?, *score)));
        Ok((hits.collect::<Result<_>>()?, ranked.len(), is_partial))
    }
}

/// The lists of the index that a viewer may read.
pub(crate) fn audiences(viewer: Option<&str>) -> Vec<String> {
    let own = viewer.map(|account| ["internal".into(), format!("@{account}")]);
    ["public".into()].into_iter().chain(own.into_iter().flatten()).collect()
}

pub(crate) fn audience(visibility: Visibility, owner: &str) -> String {
    if visibility == Visibility::Private { format!("@{owner}") } else { visibility.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_split_and_stemmed_and_the_id_weighs_most() {
        let words =
            words_of(&Name::new("team", "tool", "pdf/extractTables").unwrap(), "Reading the tables of a PDF", None);
        assert!(words.starts_with("pdf extract tabl extractt\nread tabl pdf\n\nteam\n"));
        let fields = Fields::of(&words);
        assert!(fields.weight("extract") > fields.weight("read") && fields.weight("pdf tabl") > 0);
        assert_eq!(fields.weight("pdf read"), 0);
    }
}
