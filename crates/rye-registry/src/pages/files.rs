//! A release's files: the list, one of them, and its bytes as they are.

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use maud::{Markup, html};
use rye_format::{
    FileTypes,
    release::{Contents, EXTENSION, Name},
    signature,
};
use rye_pages::{id, link, numbered, text};

use super::{
    form::Fields,
    parts::{paged, path},
    prose,
};
use crate::{
    database::Db,
    items::{self, Item},
    refusal::{Refusal, Result},
    request::Request,
};

const LISTED: usize = 200;
/// A page of a file has at most this many bytes and lines.
const BYTES: usize = 100_000;
const LINES: usize = 2000;

/// A file's text without its signature line, if it is text.
pub(super) fn unsigned(file: &str, bytes: &[u8], types: &FileTypes) -> Option<String> {
    String::from_utf8(signature::strip(file, bytes.into(), types)).ok().filter(|text| !text.contains('\0'))
}

/// An extension opens on its README, and a folder on its entry.
fn first<'a>(name: &Name, contents: &'a Contents) -> Option<&'a String> {
    let entry = contents
        .items
        .first()
        .map(|(link, _)| link.item.path().to_string_lossy().replace('\\', "/"))
        .unwrap_or_default();
    let entry = if name.kind == EXTENSION { entry.replacen(&format!("/{}/", name.id), "/", 1) } else { entry };
    let (mut all, is_readme) =
        (contents.files.keys(), |file: &&String| name.kind == EXTENSION && file.eq_ignore_ascii_case("README.md"));
    all.clone()
        .find(is_readme)
        .or_else(|| all.clone().find(|file| entry == **file || entry.ends_with(&format!("/{file}"))))
        .or(all.next())
}

/// Each with the number of its first line. Only a line that is longer than a page is divided.
fn pages(mut text: &str) -> Vec<(usize, &str)> {
    let (mut all, mut line) = (Vec::new(), 1);
    while !text.is_empty() || all.is_empty() {
        let room = &text[..text.floor_char_boundary(BYTES)];
        let by_lines = room.match_indices('\n').nth(LINES - 1).map(|(at, _)| at + 1);
        let end =
            by_lines.or(room.rfind('\n').filter(|_| room.len() < text.len()).map(|at| at + 1)).unwrap_or(room.len());
        all.push((line, &text[..end]));
        (line, text) = (line + text[..end].matches('\n').count(), &text[end..]);
    }
    all
}

/// The chosen file, and the list.
pub(super) fn show(name: &Name, version: &str, contents: &Contents, asked: &Fields) -> Result<(Markup, Markup)> {
    let chosen = match asked.get("file") {
        "" => first(name, contents).and_then(|file| contents.files.get_key_value(file)),
        file => contents.files.get_key_value(file),
    };
    let (file, bytes) =
        chosen.ok_or_else(|| Refusal::new(404, "This version has no such file.", "Open the item without it."))?;
    let at = |file: &str, more: &[(&str, &str)]| {
        link(&path(name), &[&[("version", version), ("file", file)], more].concat()) + "#content"
    };
    let beside = |target: &str| {
        let target = percent_encoding::percent_decode_str(target.split('#').next()?).decode_utf8_lossy();
        let mut parts = Vec::from_iter(file.split('/'));
        parts.pop();
        for part in target.split('/').filter(|part| *part != ".") {
            if part == ".." { parts.pop().map(drop)? } else { parts.push(part) }
        }
        Some(parts.join("/")).filter(|other| contents.files.contains_key(other)).map(|other| at(&other, &[]))
    };
    let source = unsigned(file, bytes, items::types());
    let is_prose =
        file.rsplit_once('.').is_some_and(|(_, extension)| items::types().is_markdown(&extension.to_lowercase()))
            && !source.as_deref().is_some_and(prose::has_bare_steps);
    let (as_source, parts) =
        (!is_prose || asked.get("view") == "source", source.as_deref().map(pages).unwrap_or_default());
    let (range, pager) = paged(parts.len(), 1, asked.number("part"), "text", |part| {
        at(file, &[("view", asked.get("view")), ("part", part)])
    });
    let shown = html! {
        section.card #content {
            h2 { (id(file)) }
            p.row.small {
                span.muted { (bytes.len()) " bytes" }
                @if is_prose && as_source { a href=(at(file, &[])) { "Rendered" } } @else if is_prose { a href=(at(file, &[("view", "source")])) { "Source" } }
                a href=(link(&(path(name) + "/raw"), &[("version", version), ("file", file)])) { "Raw" }
            }
            @match parts.get(range.start) {
                Some((_, part)) if !as_source => div.prose { (prose::render(part, beside)) },
                Some((line, part)) => div.file { (numbered(part.lines(), *line)) },
                None => p.muted { "It is not text. The raw view downloads it." },
            }
            (pager)
        }
    };
    let position = contents.files.keys().position(|other| other == file).unwrap_or(0);
    let page = if asked.get("files").is_empty() { position / LISTED } else { asked.number("files") };
    let (range, pager) = paged(contents.files.len(), LISTED, page, "files", |page| {
        at(file, &[("files", page)]).replace("#content", "#files")
    });
    let list = html! {
        section.card #files {
            h2 { "Files" }
            ul.plain-list {
                @for other in contents.files.keys().skip(range.start).take(range.len()) {
                    li { a.mono href=(at(other, &[])) aria-current=[(other == file).then_some("true")] { (text(other)) } }
                }
            }
            (pager)
        }
    };
    Ok((shown, list))
}

/// Whatever its name, a browser is told that it is plain text or a download, and so runs nothing of it.
pub(super) fn raw(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let (item, asked) = (Item::find(request.name(), request.viewer(), db)?, Fields::of_query(request)?);
    let (release, archive) =
        item.release(Some(asked.get("version")).filter(|own| !own.is_empty()).unwrap_or("latest"), db)?;
    let file = items::open(&release.release(&item.name), &archive)?.files.remove(asked.get("file"));
    let bytes = file.ok_or_else(|| Refusal::absent("file"))?;
    let name = percent_encoding::utf8_percent_encode(
        asked.get("file").rsplit('/').next().unwrap_or_default(),
        percent_encoding::NON_ALPHANUMERIC,
    );
    let (kind, way) = if str::from_utf8(&bytes).is_ok() {
        ("text/plain; charset=utf-8", "inline")
    } else {
        ("application/octet-stream", "attachment")
    };
    Ok((
        [(header::CONTENT_TYPE, kind.into()), (header::CONTENT_DISPOSITION, format!("{way}; filename*=UTF-8''{name}"))],
        bytes,
    )
        .into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_of_a_file_are_all_of_it() {
        for text in [
            String::new(),
            "a\n".repeat(LINES * 2 + 1),
            "é".repeat(BYTES),
            format!("{}\n", "b".repeat(999)).repeat(250),
        ] {
            let all = pages(&text);
            assert_eq!(String::from_iter(all.iter().map(|(_, part)| *part)), text);
            assert!(all.iter().all(|(_, part)| part.len() <= BYTES && part.lines().count() <= LINES));
        }
        assert_eq!(pages(&"a\n".repeat(LINES + 1))[1].0, LINES + 1);
    }
}
