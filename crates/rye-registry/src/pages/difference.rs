//! What changed between two versions. What the later one may do that the earlier could not comes first.

use std::{collections::BTreeSet, time::Duration};

use axum::response::Response;
use maud::{Markup, html};
use rye_format::release::Contents;
use rye_pages::{Tone, diff, heading, id, link, notice, select, text};

use super::{
    files::unsigned,
    form::Fields,
    item::needed,
    parts::{paged, path, permissions},
};
use crate::{
    database::Db,
    items::{self, Item},
    refusal::Result,
    request::Request,
};

const FILES: usize = 20;
/// Of one file's difference. The page links to the whole file.
const BYTES: usize = 100_000;
const PATIENCE: Duration = Duration::from_millis(200);

fn asks(contents: &Contents) -> BTreeSet<(String, String)> {
    contents
        .items
        .iter()
        .flat_map(|(link, needs)| permissions(needs).into_iter().map(|line| (line, link.item.id().to_string())))
        .collect()
}

/// Each permission once, with the items that have it.
fn listed<'a>(all: impl Iterator<Item = &'a (String, String)>) -> Markup {
    let all = Vec::from_iter(all);
    html! {
        ul {
            @for same in all.chunk_by(|a, b| a.0 == b.0) {
                li { code { (text(&same[0].0)) } span.muted { " for " (id(&same[0].1)) @if same.len() > 1 { " and " (same.len() - 1) " more" } } }
            }
        }
    }
}

pub(super) fn page(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let (item, asked) = (Item::find(request.name(), request.viewer(), db)?, Fields::of_query(request)?);
    let (name, here, versions) = (&item.name, path(&item.name), item.details(db)?.versions);
    let or_at = |field, at: usize| {
        Some(asked.get(field))
            .filter(|own| !own.is_empty())
            .or(versions.get(at).or(versions.first()).map(|own| &*own.version))
            .unwrap_or_default()
    };
    let (from, to) = (or_at("from", 1), or_at("to", 0));
    let mut open = |version| {
        item.release(version, db)
            .and_then(|(release, archive)| Ok((items::open(&release.release(name), &archive)?, release.key)))
    };
    let ((old, old_key), (new, new_key)) = (open(from)?, open(to)?);
    let (had, has) = (asks(&old), asks(&new));
    let needs = Vec::from_iter(
        needed(&new, request, db)?.into_iter().flatten().filter(|(required, _)| !old.requires.contains(required)),
    );

    let read =
        |contents: &Contents, file: &str| contents.files.get(file).map(|bytes| unsigned(file, bytes, items::types()));
    let files = BTreeSet::from_iter(old.files.keys().chain(new.files.keys()))
        .into_iter()
        .filter(|file| old.files.get(*file) != new.files.get(*file));
    // A new signature alone is no change.
    let files = Vec::from_iter(
        files.filter(|file| read(&old, file).flatten().is_none_or(|text| Some(Some(text)) != read(&new, file))),
    );
    let address = |page: &str| link(&format!("{here}/diff"), &[("from", from), ("to", to), ("page", page)]);
    let (range, pager) = paged(files.len(), FILES, asked.number("page"), "files", address);
    let change = |file: &String| {
        let (before, after) = (read(&old, file), read(&new, file));
        let (fate, version) = if before.is_none() {
            ("added", to)
        } else if after.is_none() {
            ("removed", from)
        } else {
            ("changed", to)
        };
        let texts = before.unwrap_or(Some(String::new())).zip(after.unwrap_or(Some(String::new())));
        let lines = texts.map(|(before, after)| {
            similar::TextDiff::configure().timeout(PATIENCE).diff_lines(&before, &after).unified_diff().to_string()
        });
        html! {
            details.file open {
                summary { (id(file)) " " span.muted { (fate) } }
                @if let Some(lines) = &lines { (diff(lines[..lines.floor_char_boundary(BYTES)].lines())) }
                p.small {
                    @if lines.is_none() { "It is not text. " } @else if lines.as_ref().is_some_and(|lines| lines.len() > BYTES) { "The difference goes on. " }
                    a href={ (link(&here, &[("version", version), ("file", file)])) "#content" } { "Open the file" }
                }
            }
        }
    };
    let choices = || versions.iter().map(|listed| (&*listed.version, &*listed.version));
    let content = html! {
        (heading(html! { "Changes in " a href=(link(&here, &[("version", to)])) { (text(&name.to_string())) } }, "", html! {}))
        form.row.filters { (select("from", "From", choices(), from)) "to" (select("to", "To", choices(), to)) button { "Compare" } }
        section.card #permissions {
            h2 { "New permissions" }
            @if has.is_subset(&had) { p.muted { "It asks for nothing new." } } @else { (listed(has.difference(&had))) }
            @if !had.is_subset(&has) { h3 { "No longer asked for" } (listed(had.difference(&has))) }
            @if !needs.is_empty() {
                h3 { "New or changed in what it comes with" }
                ul {
                    @for (required, _) in &needs {
                        @let (own, earlier) = (path(&required.name), old.requires.iter().find(|earlier| earlier.name == required.name));
                        @let address = earlier.map_or_else(|| link(&own, &[("version", &required.version)]), |earlier| link(&format!("{own}/diff"), &[("from", &earlier.version), ("to", &required.version)]));
                        li { a.mono href=(address) { (text(&required.name.to_string())) } " " (required.version) ", with permissions of its own" }
                    }
                }
            }
        }
        @if old_key != new_key { (notice(Tone::Warn, "The two are signed by different keys.")) }
        section.card #files {
            h2 { "Files" }
            @if files.is_empty() { p.muted { "They are the same." } }
            @for file in &files[range] { (change(file)) }
            (pager)
        }
    };
    Ok(super::page(request, &format!("Changes in {name}"), content))
}
