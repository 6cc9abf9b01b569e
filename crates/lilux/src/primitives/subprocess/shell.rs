//! Values in a shell script. A shell must never read one as code, so each goes into a variable,
//! and the script gets a reference to it, quoted to suit its place.

use crate::primitives::{
    scope::{Filled, Scope},
    template::{Piece, pieces},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    Bare,
    /// In double quotes, or a here-document that expands.
    Expanding,
    SingleQuoted,
    /// In a here-document that expands nothing.
    Literal,
}

/// Stands for the inner bracket of `((`, within which `<<` is a shift.
const ARITHMETIC: u8 = b'+';

/// The place of each byte of `script`.
fn places(script: &str) -> Vec<Place> {
    let mut places = Vec::with_capacity(script.len());
    // These track the quotes and substitutions that are open, and the here-documents whose bodies come next.
    let (mut open, mut documents) = (Vec::new(), std::collections::VecDeque::<(&str, Place)>::new());
    for line in script.split_inclusive('\n') {
        if let Some(&(end, place)) = documents.front() {
            places.resize(places.len() + line.len(), place);
            if line.trim() == end {
                documents.pop_front();
            }
            continue;
        }
        let (mut previous, mut is_escaped, mut is_comment) = (b' ', false, false);
        for (at, byte) in line.bytes().enumerate() {
            let inside = open.last().copied();
            places.push(match inside {
                Some(b'"') => Place::Expanding,
                Some(b'\'') => Place::SingleQuoted,
                _ => Place::Bare,
            });
            match (inside, byte) {
                _ if std::mem::take(&mut is_escaped) || is_comment => {}
                (Some(b'\''), b'\'') | (Some(b'"'), b'"') | (Some(b'`'), b'`') | (Some(b'(' | ARITHMETIC), b')') => {
                    _ = open.pop()
                }
                (Some(b'\''), _) => {}
                (_, b'\\') => is_escaped = true,
                (_, b'`') => open.push(byte),
                (Some(b'"'), b'(') if previous == b'$' => open.push(byte),
                (Some(b'"'), _) => {}
                (Some(b'('), b'(') if previous == b'(' => open.push(ARITHMETIC),
                (_, b'\'' | b'"' | b'(') => open.push(byte),
                (_, b'#') => is_comment = previous.is_ascii_whitespace() || previous == b';',
                (_, b'<') if previous != b'<' && !open.contains(&ARITHMETIC) => {
                    documents.extend(here_document(&line[at..]))
                }
                _ => {}
            }
            previous = byte;
        }
    }
    places
}

/// The word that ends the here-document which `text` opens, and what its body is like.
fn here_document(text: &str) -> Option<(&str, Place)> {
    let word = text.strip_prefix("<<")?.trim_start_matches(['-', ' ', '\t']);
    let bare = word.trim_start_matches(['\'', '"', '\\']);
    let end = bare
        .split(|c: char| c.is_whitespace() || ";|&<>()'\"".contains(c))
        .next()
        .filter(|end| end.starts_with(|c: char| !c.is_ascii_digit()))?;
    Some((end, if bare == word { Place::Expanding } else { Place::Literal }))
}

/// Each piece of the template, with its source and its place.
fn placed(template: &str) -> impl Iterator<Item = (Piece<'_>, &str, Place)> {
    let places = places(template);
    pieces(template)
        .scan(0, move |at, (piece, source)| Some((piece, source, places[std::mem::replace(at, *at + source.len())])))
}

/// A parameter that stands where no reference can reach it.
pub(super) fn unreachable(template: &str, is_declared: impl Fn(&str) -> bool) -> Option<&str> {
    let is_lost = |(piece, _, place): &(Piece<'_>, _, _)| {
        *place == Place::Literal && matches!(piece, Piece::Parameter(name) if is_declared(name))
    };
    placed(template).find(is_lost).map(|(_, source, _)| source)
}

/// The script. The variables that it refers to are added to `env`.
pub(super) fn render(template: &str, scope: &Scope<'_>, env: &mut Vec<(String, String)>) -> String {
    let piece = |(piece, source, place): (Piece<'_>, &str, Place)| {
        let value = match (piece, scope.fill(source).next()) {
            _ if place == Place::Literal => return source.to_owned(),
            (_, Some(Filled::Given(_) | Filled::Absent)) => scope.text(source),
            (Piece::Parameter(_), Some(Filled::Trusted(value))) if value != source => value.to_owned(),
            _ => return source.to_owned(),
        };
        let name = format!("RYE_ARG_{}", env.len() + 1);
        let reference = match place {
            Place::Expanding => format!("${{{name}}}"),
            Place::SingleQuoted => format!("'\"${{{name}}}\"'"),
            _ => format!("\"${{{name}}}\""),
        };
        env.push((name, value));
        reference
    };
    placed(template).map(piece).collect()
}
