//! The search page, and an item's.

use axum::{http::StatusCode, response::Response};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rye_format::{
    Needs, Network,
    api::{KeyState, Visibility},
    release::Name,
};
use serde::Deserialize;
use serde_json::json;

use super::{link, page};
use crate::{
    database::Db,
    items::{self, Item},
    refusal::Result,
    request::Request,
    search::KINDS,
    search::Query,
};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b':').remove(b'_').remove(b'-').remove(b'.');
const PAGE: usize = 20;
const LISTED: usize = 200;
const CHARACTERS_SHOWN: usize = 100_000;

fn path(name: &Name) -> String {
    name.route(None).iter().map(|segment| format!("/{}", utf8_percent_encode(segment, SEGMENT))).collect()
}

fn tags(name: &Name, version: &str, visibility: Visibility) -> Markup {
    html! { span.tags { span.tag { (name.kind) } span.tag { (version) } span.tag { (visibility) } } }
}

pub(super) fn search(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let query = Query { limit: Some(PAGE), ..request.query()? };
    let found = query.run(request.viewer(), db)?;
    let at = |offset: usize| {
        link("/", &[("q", &query.q), ("type", &query.kind), ("owner", &query.owner), ("offset", &offset.to_string())])
    };
    Ok(page(
        StatusCode::OK,
        "Search",
        request.viewer(),
        html! {
            h1 { @if query.owner.is_empty() { "Find tools, workflows and knowledge" } @else { "Items of " (query.owner) } }
            form.row role="search" action="/" {
                input name="q" type="search" value=(query.q) maxlength="500" placeholder="What do you need?" aria-label="Search";
                select name="type" aria-label="Type" {
                    option value="" { "any type" }
                    @for kind in KINDS { option selected[kind == query.kind] { (kind) } }
                }
                @if !query.owner.is_empty() { input type="hidden" name="owner" value=(query.owner); }
                button { "Search" }
            }
            p.muted {
                @if found.is_partial { "At least " } (found.total) @if found.total == 1 { " item." } @else { " items." }
                @if request.viewer().is_none() { " " a href="/login" { "Sign in" } " to see internal and private ones." }
            }
            @for hit in &found.results {
                article.card {
                    h2 { a href=(path(&hit.name)) { (hit.name) } (tags(&hit.name, &hit.version, hit.visibility)) }
                    p { (hit.description) }
                }
            }
            nav.row {
                @if query.offset > 0 { a href=(at(query.offset.saturating_sub(PAGE))) { "← Previous" } }
                @if let Some(next) = found.next_offset { a href=(at(next)) { "Next →" } }
            }
        },
    ))
}

/// All that an approval of the item will ask for, and the calls that it makes.
fn permissions(Needs { permissions, abilities, .. }: &Needs) -> Vec<String> {
    let hosts = match &permissions.network {
        Network::Hosts(hosts) => hosts.clone(),
        Network::Any => ["any host".into()].into(),
    };
    let lists = [
        ("read", &permissions.read),
        ("write", &permissions.write),
        ("network", &hosts),
        ("secrets", &permissions.secrets),
        ("calls", &permissions.calls),
    ];
    let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
    let lines =
        lists.map(|(name, list)| format!("{name}: {}", Vec::from_iter(list.iter().map(String::as_str)).join(", ")));
    lines
        .chain(permissions.unconfined.then(|| "unconfined".into()))
        .chain(abilities.iter().map(ToString::to_string))
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    version: Option<String>,
    file: Option<String>,
}

pub(super) fn item(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let (item, choice) = (Item::find(request.name(), request.viewer(), db)?, request.query::<Choice>()?);
    let details = item.details(db)?;
    let newest = details.latest.as_ref().or(details.versions.first().map(|newest| &newest.version));
    let version = choice.version.as_ref().or(newest).map_or("", String::as_str);
    let (release, archive) = item.release(version, db)?;
    let contents = items::open(&release.release(&item.name), &archive).ok();
    let files = Vec::from_iter(contents.iter().flat_map(|contents| &contents.files));
    let items = contents.as_ref().map_or(&[][..], |contents| &contents.items);
    let is_item = |path: &str| ["tools/", "directives/", "knowledge/"].iter().any(|folder| path.starts_with(folder));
    let chosen = files
        .iter()
        .find(|(path, _)| choice.file.as_ref().map_or(is_item(path), |chosen| chosen == *path))
        .or(files.first());
    let (title, here) = (item.name.to_string(), path(&item.name));
    let pull = json!({"action": "pull", "item_type": item.name.kind, "item_id": title, "version": version});
    Ok(page(
        StatusCode::OK,
        &title,
        request.viewer(),
        html! {
            h1 { (title) (tags(&item.name, version, details.visibility)) }
            p.lead { (contents.as_ref().map_or("", |contents| &contents.description)) }
            @if contents.is_none() { p.alert { "What is stored no longer passes the checks of a publish. Clients refuse it." } }
            @if release.yanked { p.alert { "Its author has yanked this version." } }
            @if release.key_state == KeyState::Revoked { p.alert { "The key that signed this version is revoked. Clients refuse it." } }
            div.columns {
                div {
                    section.card {
                        h2 { "Install" }
                        p.muted { "Have your model execute " code { "core/registry" } " with:" }
                        pre.wrap { (pull) }
                    }
                    section.card {
                        h2 { "Permissions" }
                        @for (link, needs) in items.iter().take(LISTED) {
                            h3 { (link.item.id()) }
                            @let asked = permissions(needs);
                            @if asked.is_empty() { p.muted { "Asks for nothing beyond the confined default." } }
                            @else { ul { @for entry in asked { li { code { (entry) } } } } }
                        }
                        @if items.len() > LISTED { p.muted { "There are more items. A pull shows them all." } }
                    }
                    section.card #content {
                        h2 { "Content" }
                        nav.files {
                            @for (file, _) in files.iter().take(LISTED) {
                                a aria-current=[chosen.filter(|chosen| chosen.0 == *file).map(|_| "true")]
                                    href={ (link(&here, &[("version", version), ("file", file)])) "#content" } { (file) }
                            }
                        }
                        @match chosen.and_then(|(_, content)| str::from_utf8(content).ok()) {
                            Some(content) => {
                                pre { (content.chars().take(CHARACTERS_SHOWN).collect::<String>()) }
                                @if content.chars().count() > CHARACTERS_SHOWN { p.muted { "The rest is not shown." } }
                            }
                            None => p.muted { "There is no text to show." }
                        }
                    }
                }
                aside {
                    section.card {
                        h2 { "Author" }
                        p { a href=(link("/", &[("owner", &item.name.owner)])) { (item.name.owner) } }
                        h3 { "Key, " (release.key_state) }
                        code { (release.key) }
                        h3 { "Digest" }
                        code { (release.digest) }
                    }
                    section.card {
                        h2 { "Versions" }
                        @for release in &details.versions {
                            p {
                                a href=(link(&here, &[("version", &release.version)])) { (&release.version) } " "
                                span.muted { (release.published.split('T').next().unwrap_or_default()) }
                                @if release.yanked { " " span.tag { "yanked" } }
                            }
                        }
                    }
                }
            }
        },
    ))
}
