//! Activity: what ran, from every client, as it happens.

use std::time::SystemTime;

use lilux::Result;
use maud::{Markup, html};
use rye::overview::{Filter, Hour, Node};
use rye_pages::{empty, heading, id, link, pill, select, text};

use super::View;
use crate::wording::{self, count, dollars, size};

const TREES: usize = 50;
/// A script can make thousands of calls. Of more than this, the first and those that failed are shown.
const CHILDREN: usize = 100;
const HOURS: u64 = 24;

fn clock(time: SystemTime) -> String {
    wording::local_time(&jiff::Timestamp::try_from(time).unwrap_or_default().to_string(), "%H:%M")
}

fn chart(hours: &[(SystemTime, Hour)]) -> Markup {
    let most = hours.iter().map(|(_, hour)| hour.calls).max().unwrap_or(0).max(1);
    let height = |calls: u64| (calls * 100).div_ceil(most).max(if calls > 0 { 2 } else { 0 });
    let facts = |(start, hour): &(SystemTime, Hour)| {
        format!("From {}: {}, {} failed", clock(*start), count(hour.calls as usize, "call"), hour.failures)
    };
    let spoken = Vec::from_iter(hours.iter().filter(|(_, hour)| hour.calls > 0).map(facts)).join(". ");
    html! {
        section.card {
            h2 { "Calls by the hour " span.muted.small { "with failures in red; the tallest bar is " (most) } }
            svg.chart role="img" aria-label={ "Calls by the hour. " (spoken) } viewBox={ "0 0 " (hours.len() * 10) " 100" } preserveAspectRatio="none" {
                @for (at, bar @ (_, hour)) in hours.iter().enumerate() {
                    g {
                        title { (facts(bar)) }
                        @for (class, calls) in [("calls", hour.calls), ("failures", hour.failures)] {
                            rect.(class) x=(at * 10 + 1) y=(100 - height(calls)) width="8" height=(height(calls)) {}
                        }
                    }
                }
            }
            div.axis.muted.small aria-hidden="true" { span { (clock(hours[0].0)) } span { (clock(hours[hours.len() / 2].0)) } span { "now" } }
        }
    }
}

fn tiles(hours: &[(SystemTime, Hour)], view: &View<'_>) -> Result<Markup> {
    let sum = |of: fn(&Hour) -> u64| hours.iter().map(|(_, hour)| of(hour)).sum::<u64>();
    let (library, five) =
        (view.call.index().context_cost()?, serde_json::Value::from(view.call.tools()).to_string().len());
    let tile = |figure: String, words: String| html! { div.card { b { (figure) } span.muted.small { (words) } } };
    let saved = match library.bytes > five {
        true => format!(
            "of context saved in every request: {} would take {}",
            count(library.tools, "tool"),
            size(library.bytes as u64)
        ),
        false => format!(
            "of context saved so far: {} would take {}, and the five take {}",
            count(library.tools, "tool"),
            size(library.bytes as u64),
            size(five as u64)
        ),
    };
    Ok(html! {
        div.tiles {
            (tile(sum(|hour| hour.calls).to_string(), format!("calls in {HOURS} hours")))
            (tile(sum(|hour| hour.failures).to_string(), "failed or were refused".into()))
            (tile(dollars(sum(|hour| hour.nanodollars)), "spent on models".into()))
            (tile(size(library.bytes.saturating_sub(five) as u64), saved))
        }
    })
}

fn tree(node: &Node, is_outermost: bool, view: &View<'_>) -> Markup {
    let (entry, (tone, outcome)) = (&node.entry, wording::outcome(&node.entry));
    let is_here = entry.source.as_deref().is_some_and(|source| {
        ["user", "bundled"].contains(&source)
            || (source == "project" && entry.project.as_deref() == view.call.library().project())
    });
    let page = entry.kind.as_deref().filter(|kind| is_here && node.children.is_empty() && *kind != "extension");
    let line = html! {
        span.what {
            @if entry.action != "execute" { span.muted { (text(&entry.action.replace('_', " "))) " " } }
            @match page {
                Some(kind) => a href=(link("/item", &[("type", kind), ("id", &entry.id)])) { (id(&entry.id)) },
                None => (id(&entry.id)),
            }
        }
        @if !node.children.is_empty() { span.figure { (node.children.len()) " within" } }
        @if node.tokens > 0 { span.figure { (node.tokens) " tokens" } }
        @if node.nanodollars > 0 { span.figure { (dollars(node.nanodollars)) } }
        @if let Some(time) = entry.duration_ms { span.figure { (wording::duration(time)) } }
        @if is_outermost {
            span.figure title=[entry.project.as_ref().map(|project| project.display())] { (text(&lilux::shorten(&entry.who, 30))) " · " (wording::local_time(&entry.time, "%b %-d, %H:%M:%S")) }
        }
        (pill(tone, outcome))
    };
    let shown = Vec::from_iter(
        node.children
            .iter()
            .enumerate()
            .filter(|(at, child)| *at < CHILDREN || child.entry.is_failure())
            .take(2 * CHILDREN),
    );
    html! {
        li {
            @if node.children.is_empty() { div.leaf id={ "entry-" (entry.number) } { (line) } } @else {
                details id={ "call-" (entry.call.as_deref().unwrap_or_default()) } {
                    summary { (line) }
                    ul {
                        @for (_, child) in &shown { (tree(child, false, view)) }
                        @if shown.len() < node.children.len() { li.muted { "… and " (node.children.len() - shown.len()) " more, which " code { "rye-lilux log" } " lists" } }
                    }
                }
            }
        }
    }
}

pub(super) fn page(view: &View<'_>) -> Result<(String, Markup)> {
    let (request, library, mut filter) = (view.request, view.call.library(), Filter::of_id(view.request.get("q")));
    (filter.client, filter.failed) = (request.get("client").into(), request.get("show") == "failed");
    filter.project = library.project().filter(|_| request.get("where") == "here").map(Into::into);
    let mut activity = view.console.activity.lock();
    activity.catch_up(library)?;
    let (hours, (trees, older)) =
        (activity.hours(HOURS), activity.trees(&filter, request.get("before").parse().unwrap_or(i64::MAX), TREES));
    let clients = select(
        "client",
        "Client",
        [("", "All clients")].into_iter().chain(activity.clients().map(|name| (name, name))),
        request.get("client"),
    );
    drop(activity);
    let is_filtered = ["q", "client", "show", "where"].iter().any(|name| request.given(name).is_some());
    let content = html! {
        (heading(html! { "Activity" }, "What ran, from every client. Parameters and results are never logged.", html! { label.row { input #live type="checkbox" checked; "Live" } }))
        div #figures data-live="log" { (tiles(&hours, view)?) @if hours.iter().any(|(_, hour)| hour.calls > 0) { (chart(&hours)) } }
        form.row.filters role="search" {
            input.grow type="search" name="q" value=(request.get("q")) aria-label="Filter by id" placeholder="Part of an id";
            (clients)
            (select("show", "Outcome", [("", "All outcomes"), ("failed", "Failures")], request.get("show")))
            @if library.project().is_some() { (select("where", "Project", [("", "All projects"), ("here", "This project")], request.get("where"))) }
            button { "Filter" }
        }
        div #entries data-live="log" {
            @if trees.is_empty() && is_filtered {
                (empty("Nothing matches these filters", html! { p { a href="/activity" { "Show all" } } }))
            } @else if trees.is_empty() {
                (empty("Nothing has run yet", html! { p { "Each call shows up here as it ends. Ask your model for something, or " a href="/library" { "try a tool" } " yourself." } }))
            } @else {
                ul.list.tree aria-label="Calls" { @for node in &trees { (tree(node, true, view)) } }
            }
            @if let Some(before) = older { a.button href=(request.address(&[("before", &before.to_string())])) { "Older" } }
        }
    };
    Ok(("Activity".into(), content))
}
