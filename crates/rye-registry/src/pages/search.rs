//! The search page.

use axum::response::Response;
use maud::html;
use rye_pages::{empty, heading, hidden, link, select, text};

use super::{
    here,
    parts::{path, tags},
    sign_in_link,
};
use crate::{
    database::Db,
    refusal::Result,
    request::Request,
    search::{MAX_QUERY, Query},
};

const PAGE: usize = 20;

pub(super) fn page(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let query = Query { limit: Some(PAGE), ..request.query()? };
    let found = query.run(request.viewer(), db)?;
    let at = |offset: usize| {
        link("/", &[("q", &query.q), ("type", &query.kind), ("owner", &query.owner), ("offset", &offset.to_string())])
    };
    let title = html! { @if query.owner.is_empty() { "Find tools, workflows and knowledge" } @else { "Items of " (text(&query.owner)) } };
    let content = html! {
        (heading(title, "", html! {}))
        form.row.filters role="search" action="/" {
            input.grow name="q" type="search" value=(query.q) maxlength=(MAX_QUERY) placeholder="A task, a name or an author" aria-label="Search";
            (select("type", "Type", [("", "any type")].into_iter().chain(rye_format::release::TYPES.map(|kind| (kind, kind))), &query.kind))
            @if !query.owner.is_empty() { (hidden(&[("owner", &query.owner)])) }
            button.primary { "Search" }
        }
        p.muted {
            @if found.is_partial { "At least " } (found.total) @if found.total == 1 { " item." } @else { " items." }
            @if request.viewer().is_none() { " Internal and private ones show once you " a href=(sign_in_link(here(request.head))) { "sign in" } "." }
        }
        @if found.results.is_empty() && query.q.is_empty() && query.kind.is_empty() && query.owner.is_empty() {
            (empty("Nothing is on offer yet", html! { p { "To share an item, set " code { "RYE_REGISTRY_URL=" (text(&request.address())) } " and ask your model to publish it." } }))
        } @else if found.results.is_empty() {
            (empty("Nothing matches", html! { p { "Try other words, or " a href="/" { "see the newest items" } "." } }))
        } @else {
            ul.list aria-label="Items" {
                @for hit in &found.results {
                    li {
                        div { a.name.mono href=(path(&hit.name)) { (text(&hit.name.to_string())) } p { (text(&hit.description)) } }
                        (tags(&hit.name, Some(&hit.version), hit.visibility))
                    }
                }
            }
        }
        div.row {
            @if query.offset > 0 { a href=(at(query.offset.saturating_sub(PAGE))) { "← Previous" } }
            @if let Some(next) = found.next_offset { a href=(at(next)) { "Next →" } }
        }
    };
    Ok(super::page(request, "Search", content))
}
