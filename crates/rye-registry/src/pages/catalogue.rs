//! The search page, and an item's.

use axum::{http::StatusCode, response::Response};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{link, page};
use crate::{database::Db, items::Item, refusal::Result, request::Request, search::KINDS, search::Query};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b':').remove(b'_').remove(b'-').remove(b'.');
const PAGE: usize = 20;
const LISTED: usize = 200;
const CHARACTERS_SHOWN: usize = 100_000;

fn text<'a>(fields: &'a Value, name: &str) -> &'a str {
    fields[name].as_str().unwrap_or_default()
}

fn all<'a>(fields: &'a Value, name: &str) -> &'a [Value] {
    fields[name].as_array().map_or(&[], Vec::as_slice)
}

fn path(item: &Value) -> String {
    let segment = |name| utf8_percent_encode(&text(item, name).replace('/', ":"), SEGMENT).to_string();
    format!("/items/{}", ["owner", "type", "id"].map(segment).join("/"))
}

fn tags(item: &Value, version: &str) -> Markup {
    html! { span.tags { span.tag { (text(item, "type")) } span.tag { (version) } span.tag { (text(item, "visibility")) } } }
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
                @if found["is_partial"] == true { "At least " }
                (found["total"]) @if found["total"] == 1 { " item." } @else { " items." }
                @if request.viewer().is_none() { " " a href="/login" { "Sign in" } " to see internal and private ones." }
            }
            @for hit in all(&found, "results") {
                article.card {
                    h2 { a href=(path(hit)) { (text(hit, "owner")) "/" (text(hit, "id")) } (tags(hit, text(hit, "version"))) }
                    p { (text(hit, "description")) }
                }
            }
            nav.row {
                @if query.offset > 0 { a href=(at(query.offset.saturating_sub(PAGE))) { "← Previous" } }
                @if let Some(next) = found["next_offset"].as_u64() { a href=(at(next as usize)) { "Next →" } }
            }
        },
    ))
}

/// All that an approval of the item will ask for, and the calls that it makes.
fn permissions(item: &Value) -> Vec<String> {
    let spell = |(name, value): (&String, &Value)| match value.as_array() {
        Some(entries) => format!("{name}: {}", Vec::from_iter(entries.iter().filter_map(Value::as_str)).join(", ")),
        None if name == "network" => "network: any host".into(),
        None => name.clone(),
    };
    let declared = item["permissions"].as_object().into_iter().flatten().map(spell);
    declared.chain(all(item, "abilities").iter().filter_map(Value::as_str).map(String::from)).collect()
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
    let version =
        choice.version.as_deref().or(details["latest"].as_str()).unwrap_or(text(&details["versions"][0], "version"));
    let (release, archive) = item.release(version, db)?;
    let checked = rye::registry::inspect(&release, &archive, &request.site.reader());
    let contents = checked.as_ref().unwrap_or(&Value::Null);
    let files = Vec::from_iter(contents["files"].as_object().into_iter().flatten());
    let is_item = |path: &str| ["tools/", "directives/", "knowledge/"].iter().any(|folder| path.starts_with(folder));
    let chosen = files
        .iter()
        .find(|(path, _)| choice.file.as_ref().map_or(is_item(path), |chosen| chosen == *path))
        .or(files.first());
    let (title, here) = (format!("{}/{}", item.name.owner, item.name.id), path(&details));
    let pull = json!({"action": "pull", "item_type": item.name.kind, "item_id": title, "version": version});
    Ok(page(
        StatusCode::OK,
        &title,
        request.viewer(),
        html! {
            h1 { (title) (tags(&details, version)) }
            p.lead { (text(contents, "description")) }
            @if checked.is_err() { p.alert { "What is stored no longer passes the checks of a publish. Clients refuse it." } }
            @if release["yanked"] == true { p.alert { "Its author has yanked this version." } }
            @if release["key_state"] == "revoked" { p.alert { "The key that signed this version is revoked. Clients refuse it." } }
            div.columns {
                div {
                    section.card {
                        h2 { "Install" }
                        p.muted { "Have your model execute " code { "core/registry" } " with:" }
                        pre.wrap { (pull) }
                    }
                    section.card {
                        h2 { "Permissions" }
                        @for item in all(contents, "items").iter().take(LISTED) {
                            h3 { (text(item, "id")) }
                            @let asked = permissions(item);
                            @if asked.is_empty() { p.muted { "Asks for nothing beyond the confined default." } }
                            @else { ul { @for entry in asked { li { code { (entry) } } } } }
                        }
                        @if all(contents, "items").len() > LISTED { p.muted { "There are more items. A pull shows them all." } }
                    }
                    section.card #content {
                        h2 { "Content" }
                        nav.files {
                            @for (file, _) in files.iter().take(LISTED) {
                                a aria-current=[chosen.filter(|chosen| chosen.0 == *file).map(|_| "true")]
                                    href={ (link(&here, &[("version", version), ("file", file)])) "#content" } { (file) }
                            }
                        }
                        @match chosen.and_then(|(_, content)| content.as_str()) {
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
                        h3 { "Key, " (text(&release, "key_state")) }
                        code { (text(&release, "key")) }
                        h3 { "Digest" }
                        code { (text(&release, "digest")) }
                    }
                    section.card {
                        h2 { "Versions" }
                        @for release in all(&details, "versions") {
                            p {
                                a href=(link(&here, &[("version", text(release, "version"))])) { (text(release, "version")) } " "
                                span.muted { (text(release, "published").split('T').next().unwrap_or_default()) }
                                @if release["yanked"] == true { " " span.tag { "yanked" } }
                            }
                        }
                    }
                }
            }
        },
    ))
}
