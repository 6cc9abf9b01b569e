//! The parts that the pages of an item and of an extension share.

use lilux::{Permissions, Result, Rule};
use maud::{Markup, html};
use rye::overview::Failure;
use rye_pages::{Tone, block, id, notice, pill, select, text};

use super::{View, question};
use crate::{console::NAME, grants, wording};

pub(super) fn state((tone, words): (Tone, &str)) -> Markup {
    pill(tone, words)
}

pub(super) fn abilities(all: &[String], otherwise: &str) -> Markup {
    html! { @if all.is_empty() { p.muted { (otherwise) } } @else { ul { @for ability in all { li { (text(ability)) } } } } }
}

/// Turns an item off or on. A rule of the settings is only shown.
pub(super) fn switch(item: &str, rule: Option<&Rule>, view: &View<'_>) -> Markup {
    let is_on = rule != Some(&Rule::Disabled);
    let control =
        html! { button.switch role="switch" aria-checked=(is_on) aria-label={ "Turn on " (lilux::visible(item)) } {} };
    html! {
        @if let Some(rule @ (Rule::Deny(_) | Rule::Ask(_))) = rule { span.muted.small { (text(&wording::rule(rule))) } }
        @if !matches!(rule, Some(Rule::Deny(_))) { (view.form("/enable", &[("id", item), ("enabled", &(!is_on).to_string())], control)) }
    }
}

/// What each holder has been granted, with a form that asks for more for `subject`.
pub(super) fn grants<'a>(
    subject: &str,
    held: impl IntoIterator<Item = (&'a str, &'a Permissions)>,
    view: &View<'_>,
) -> Markup {
    let options = [
        ("read", "Read a path"),
        ("write", "Write a path"),
        ("allow-host", "Reach a host"),
        ("secret", "Use a secret"),
    ];
    let each = |(holder, permissions)| {
        grants::parts(permissions).into_iter().map(move |(option, value)| (holder, option, value))
    };
    let all = Vec::from_iter(held.into_iter().flat_map(each));
    html! {
        h3 { "Your grants" }
        @if all.is_empty() { p.muted { "None. A grant needs no edit, and can be taken back alone." } }
        ul.list {
            @for (holder, option, value) in all {
                @let verb = option.replace("allow-host", "reach").replace("secret", "use");
                li {
                    div { @if holder != subject { (id(holder)) ": " } (verb) " " (id(value)) }
                    (view.form("/revoke", &[("id", holder), ("option", option), ("value", value)], html! {
                        button.slim aria-label={ "Revoke: " (verb) " " (lilux::visible(value)) } { "Revoke" }
                    }))
                }
            }
        }
        div.row.spaced {
            (view.form("/allow", &[("id", subject)], html! {
                (select("option", "Kind of grant", options, ""))
                input.grow name="value" aria-label="Path, host or secret's name" placeholder="Path, host or name" required;
                button { "Grant…" }
            }))
        }
    }
}

pub(super) fn last_error(failure: Option<&Failure>) -> Markup {
    html! {
        @if let Some(failure) = failure {
            section.card {
                h2 { "Last error " @if failure.is_mended { (pill(Tone::Good, "has run well since")) } }
                p.muted.small { (id(&failure.id)) " · " (wording::when(&failure.time)) }
                (block(&failure.error))
                @if !failure.is_mended { p.muted { "The model was told: " (text(&failure.hint)) } }
            }
        }
    }
}

/// The job that the address names: how far it is, its result, and the questions that it waits on.
pub(super) fn job(subject: &str, view: &View<'_>) -> Result<Markup> {
    let Some(job) = view.console.jobs.get(view.request.get("job")) else { return Ok(html! {}) };
    let (progress, back) = (job.progress.lock(), view.request.address(&[]));
    let is_its = |open: &&rye::operator::Open| {
        progress.result.is_none() && (open.who.as_deref() == Some(NAME) || open.id == subject)
    };
    let cards = view
        .open
        .iter()
        .filter(is_its)
        .map(|open| question::card(open, question::LINES, &back, view))
        .collect::<Result<Vec<_>>>()?;
    Ok(html! {
        div #job data-live="jobs questions" aria-live="polite" {
            @if !progress.lines.is_empty() { (notice(Tone::Good, &progress.lines.join("\n"))) }
            @match &progress.result {
                None => {
                    (notice(Tone::Plain, if cards.is_empty() { "Working…" } else { "This waits for your answer below." }))
                    @if let Some(url) = progress.sign_in.as_ref().filter(|url| url.starts_with("http")) {
                        p { a href=(url) target="_blank" rel="noreferrer" { "The server asks you to sign in." } }
                    }
                }
                Some(result) => {
                    @if let (Some(error), Some(hint)) = (result["error"].as_str(), result["hint"].as_str()) { (notice(Tone::Bad, &format!("{error}\n{hint}"))) }
                    @if let Some(status) = result["status"].as_str().filter(|_| !job.fields.is_empty()) {
                        section.card {
                            h2 { "Result, as a model gets it " (pill(if status == "error" { Tone::Bad } else { Tone::Good }, status.replace('_', " "))) }
                            (block(&format!("{result:#}")))
                        }
                    }
                }
            }
        }
        div #job-questions data-live="jobs questions" data-steady { @for card in cards { (card) } }
    })
}
