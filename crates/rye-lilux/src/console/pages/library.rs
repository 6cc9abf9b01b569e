//! Library: search, as a model sees it.

use lilux::{Effects, Result, reply::Reply, request::Search};
use maud::{Markup, html};
use rye_pages::{Tone, block, empty, heading, link, notice, pill, select, text};

use super::{View, parts::state};
use crate::wording::{self, count};

const HITS: usize = 30;

pub(super) fn page(view: &View<'_>) -> Result<(String, Markup)> {
    let (request, library) = (view.request, view.call.library());
    let (query, given) = (request.get("q").trim(), |name| request.given(name).map(String::from));
    // With nothing asked, the page lists what the person has, in place of the bundled manual.
    let own = ["project", "user"].into_iter().filter(|_| query.is_empty() && request.given("source").is_none());
    let sources = Some(Vec::from_iter(own.map(|space| Some(space.into()))))
        .filter(|own| !own.is_empty())
        .unwrap_or(vec![given("source")]);
    let mut searches = Vec::new();
    for source in sources {
        let limit = query.is_empty().then_some(HITS);
        let search = Search {
            item_type: given("type"),
            source,
            limit,
            ..Search::new(if query.is_empty() { "*" } else { query })
        };
        if let Reply::Found(found) = view.call.pass_on(search)? {
            searches.push(found);
        }
    }
    let (hits, total) = (
        Vec::from_iter(searches.iter().flat_map(|found| &found.results)),
        searches.iter().map(|found| found.total).sum(),
    );
    let (mut disabled, words) = (library.disabled()?, query.to_lowercase());
    disabled.retain(|id| words.is_empty() || words.split_whitespace().any(|word| id.contains(word)));
    let lead = library.project().map_or("Your user space and the bundled items.".into(), |project| {
        format!("The project {}, your user space and the bundled items.", project.display())
    });
    let content = html! {
        (heading(html! { "Library" }, &lead, html! {}))
        form.row.filters role="search" {
            input.grow type="search" name="q" value=(query) aria-label="Search the library" placeholder="Describe a task, as a model would";
            (select("type", "Kind", [("", "All kinds"), ("tool", "Tools"), ("directive", "Directives"), ("knowledge", "Knowledge")], request.get("type")))
            (select("source", "Space", [("", "All spaces"), ("project", "Project"), ("user", "User"), ("bundled", "Bundled")], request.get("source")))
            button.primary { "Search" }
        }
        @for remark in searches.iter().take(1).flat_map(|found| found.method.warning.iter().chain(&found.method.notice)) { (notice(Tone::Warn, remark)) }
        @if hits.is_empty() && query.is_empty() {
            (empty("Nothing here yet", html! {
                p { "Ask your model to keep a script or a workflow for later, or add a server, an API or skills:" }
                (block("rye-lilux add -- uvx mcp-server-time"))
                p { a href="/library?source=bundled" { "See the bundled items" } }
            }))
        } @else if hits.is_empty() {
            (empty("Nothing matches", html! { p { "A model that searches for this finds nothing either. Try other words, or say in the item's description what it is for." } }))
        } @else {
            p.muted.small { @if hits.len() < total { "The first " (hits.len()) " of " } (count(total, "item")) }
            ul.list aria-label="Items" {
                @for hit in &hits {
                    li {
                        div {
                            a.name.mono href=(link("/item", &[("type", hit.kind), ("id", hit.id.as_str()), ("source", &hit.source.to_string())])) { (text(hit.id.as_str())) }
                            p { (text(&library.secrets().redact(&hit.description))) }
                            @if !hit.inputs.is_empty() { p.muted.mono { (text(&hit.inputs)) } }
                        }
                        div.row {
                            (pill(Tone::Plain, hit.kind))
                            @if hit.effects == Some(Effects::Read) { (pill(Tone::Plain, "reads")) }
                            @if hit.source != lilux::Space::Bundled { (pill(Tone::Plain, hit.source)) }
                            (state(wording::signature(hit.signature)))
                        }
                    }
                }
            }
        }
                @if !disabled.is_empty() {
            h2 { "Turned off" }
            ul.list aria-label="Turned off" {
                @for id in disabled.iter().take(HITS) {
                    li { span.mono { (text(id)) } (view.form("/enable", &[("id", id), ("enabled", "true")], html! { button aria-label={ "Turn on " (id) } { "Turn on" } })) }
                }
            }
        }
        @if let ([found], false) = (&searches[..], query.is_empty()) {
            details { summary.muted { "The exact result that a model gets" } (block(&library.secrets().redact(&format!("{:#}", serde_json::json!(found))))) }
        }
    };
    Ok(("Library".into(), content))
}
