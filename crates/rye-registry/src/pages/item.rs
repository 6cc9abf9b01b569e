//! An item's page, with what its author can change there.

use axum::response::Response;
use maud::{Markup, html};
use rye_format::{
    api::{Details, KeyState, Published, Visibility},
    release::{Contents, Name},
    requirements::Requirement,
};
use rye_pages::{Tone, heading, id, link, notice, pill, select, text};
use serde_json::json;

use super::{
    files,
    form::{self, Fields, form},
    parts::{day, paged, path, permissions, tags},
};
use crate::{
    database::Db,
    items::{self, Item},
    refusal::{Refusal, Result},
    request::Request,
    tokens::Holder,
};

const ITEMS: usize = 50;
const VERSIONS: usize = 20;

/// Each release that is needed, if the viewer may see it, and who else may.
pub(super) fn needed<'a>(
    contents: &'a Contents,
    request: &Request<'_>,
    db: &mut Db,
) -> Result<Vec<Option<(&'a Requirement, Visibility)>>> {
    let find = |required: &'a Requirement| match Item::find(required.name.clone(), request.viewer(), db) {
        Err(refusal) if refusal.cause.is_none() => Ok(None),
        item => item.map(|item| Some((required, item.visibility))),
    };
    contents.requires.iter().map(find).collect()
}

fn install(name: &Name, version: &str, request: &Request<'_>) -> Markup {
    let (item, address) = (format!("{name}@{version}"), request.address());
    let line =
        shlex::try_join(["rye-lilux", "pull", &item, "--type", &name.kind, "--registry", &address]).unwrap_or_default();
    let call = json!({"action": "pull", "item_type": name.kind, "item_id": name.to_string(), "version": version});
    html! {
        section.card #install {
            h2 { "Install" }
            p.muted { "In your project's folder:" }
            pre.whole { (text(&line)) }
            details { summary.muted { "Or through your model" } p { "With " code { "RYE_REGISTRY_URL=" (text(&address)) } ", have it execute " code { "core/registry" } " with:" } pre { (text(&call.to_string())) } }
        }
    }
}

fn asks(name: &Name, version: &str, contents: &Contents, asked: &Fields) -> Markup {
    let all = contents.items.iter().map(|(link, needs)| (link.item.id(), permissions(needs)));
    let all = Vec::from_iter(all.filter(|(_, lines)| !lines.is_empty()));
    let address = |page: &str| link(&path(name), &[("version", version), ("items", page)]) + "#permissions";
    let (range, pager) = paged(all.len(), ITEMS, asked.number("items"), "items", address);
    html! {
        section.card #permissions {
            h2 { "Permissions" }
            @if all.is_empty() { p.muted { "Asks for nothing beyond the confined default." } }
            @for (item, lines) in &all[range] {
                @if contents.items.len() > 1 { h3 { (id(item.as_str())) } }
                ul { @for line in lines { li { code { (text(line)) } } } }
            }
            (pager)
            @if !contents.requires.is_empty() { p.muted.small { "Each item that it needs has permissions of its own." } }
        }
    }
}

fn versions(details: &Details, shown: &Published, author: Option<&Holder>, asked: &Fields) -> Markup {
    let (here, all) = (path(&details.name), &details.versions);
    let address = |page: &str| link(&here, &[("version", &shown.version), ("versions", page)]) + "#versions";
    let (range, pager) = paged(all.len(), VERSIONS, asked.number("versions"), "versions", address);
    html! {
        section.card #versions {
            h2 { "Versions" }
            ul.list {
                @for (at, Published { version, published, yanked, key_state, .. }) in all.iter().enumerate().skip(range.start).take(range.len()) {
                    li {
                        div.row {
                            a href=(link(&here, &[("version", version)])) aria-current=[(*version == shown.version).then_some("true")] { (version) }
                            span.muted.small { (day(published)) }
                            @if *yanked { (pill(Tone::Bad, "yanked")) }
                            @if *key_state == KeyState::Revoked { (pill(Tone::Bad, "key revoked")) }
                            @if let Some(before) = all.get(at + 1) {
                                a.small href=(link(&format!("{here}/diff"), &[("from", &before.version), ("to", version)])) aria-label={ "Changes in " (version) } { "Changes" }
                            }
                        }
                        @if let Some(author) = author {
                            @let (action, words) = if *yanked { ("undo", "Undo yank") } else { ("yank", "Yank") };
                            (form(author, &[(action, version)], html! { button.slim aria-label={ (words) " " (version) } { (words) } }))
                        }
                    }
                }
            }
            (pager)
            @if author.is_some() { p.muted.small { "A yanked version is not offered. Lockfiles that name it still get it." } }
        }
    }
}

pub(super) fn page(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let (item, asked) = (Item::find(request.name(), request.viewer(), db)?, Fields::of_query(request)?);
    let (details, name) = (item.details(db)?, &item.name);
    let newest = details.latest.as_ref().or(details.versions.first().map(|newest| &newest.version));
    let (release, archive) = item.release(
        Some(asked.get("version")).filter(|own| !own.is_empty()).or(newest.map(String::as_str)).unwrap_or_default(),
        db,
    )?;
    let (version, contents) = (release.version.as_str(), items::open(&release.release(name), &archive).ok());
    let needed = contents.as_ref().map(|contents| needed(contents, request, db)).transpose()?.unwrap_or_default();
    let (file, list) =
        contents.as_ref().map(|contents| files::show(name, version, contents, &asked)).transpose()?.unzip();
    let author = request.holder.as_ref().filter(|holder| holder.account == name.owner);
    let faults = [
        (contents.is_none(), "What is stored no longer passes the checks of a publish. Clients refuse it."),
        (release.yanked, "Its author has yanked this version."),
        (release.key_state == KeyState::Revoked, "The key that signed this version is revoked. Clients refuse it."),
        (needed.contains(&None), "It needs an item that you may not see, so you cannot pull it."),
    ];
    let faults = Vec::from_iter(faults.into_iter().filter_map(|(holds, fault)| holds.then_some(fault)));
    let is_narrower =
        author.is_some() && needed.iter().flatten().any(|(_, visibility)| *visibility < details.visibility);
    let dependents = if author.is_some() { item.dependents(db)? } else { Vec::new() };
    let choices =
        [("private", "Private: only you"), ("internal", "Internal: every account"), ("public", "Public: anyone")];
    let content = html! {
        (heading(text(&name.to_string()), contents.as_ref().map_or("", |contents| &contents.description), tags(name, Some(version), details.visibility)))
        @for fault in &faults { (notice(Tone::Bad, fault)) }
        @if let Some(latest) = details.latest.as_ref().filter(|latest| *latest != version) {
            p.notice.plain { "The version on offer is " a href=(path(name)) { (latest) } "." }
        }
        @if is_narrower { (notice(Tone::Warn, "It needs items that fewer people may see. Only they can pull it, until you widen those too.")) }
        div.columns {
            div {
                @if faults.is_empty() { (install(name, version, request)) }
                @if let Some(contents) = &contents { (asks(name, version, contents, &asked)) }
                @if let Some(file) = file { (file) }
            }
            div {
                @if needed.iter().any(Option::is_some) {
                    section.card #needs {
                        h2 { "Comes with" }
                        p.muted.small { "A pull brings these, and what they need in turn." }
                        ul.list {
                            @for (Requirement { name, version, .. }, visibility) in needed.iter().flatten() {
                                li { a.mono href=(link(&path(name), &[("version", version)])) { (text(&name.to_string())) } (tags(name, Some(version), *visibility)) }
                            }
                        }
                    }
                }
                @if let Some(author) = author {
                    section.card {
                        h2 { "Who can see it" }
                        (form(author, &[], html! { (select("visibility", "Visibility", choices, &details.visibility.to_string())) button { "Save" } }))
                        @if !dependents.is_empty() { p.muted.small { "Whoever cannot see it cannot pull these either: " (id(&dependents.join(", "))) } }
                    }
                }
                (versions(&details, &release, author, &asked))
                @if let Some(list) = list { (list) }
                section.card {
                    h2 { "Author" }
                    p { a href=(link("/", &[("owner", &name.owner)])) { (name.owner) } }
                    h3 { "Key, " (release.key_state) }
                    code { (release.key) }
                    h3 { "Digest" }
                    code { (release.digest) }
                }
            }
        }
    };
    Ok(super::page(request, &name.to_string(), content))
}

pub(super) fn change(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    form::received(request, |holder, fields| {
        let item = Item::find_own(request.name(), &holder.account, db)?;
        match (fields.get("yank"), fields.get("undo")) {
            ("", "") => {
                item.set_visibility(fields.get("visibility").parse().map_err(|_| Refusal::absent("visibility"))?, db)?
            }
            (version, "") => item.yank(version, true, db)?,
            (_, version) => item.yank(version, false, db)?,
        }
        Ok(form::back(request))
    })
}
