//! Waiting: approvals, held writes and changed upstream tools.

use lilux::Result;
use maud::{Markup, html};
use rye_pages::{block, empty, heading, link, text};

use super::{View, question};
use crate::{
    console::actions::fate,
    status::{Kind, Status},
};

/// Beyond this many, a question is only a link to its own page.
const SHOWN: usize = 20;

pub(super) fn page(view: &View<'_>) -> Result<(String, Markup)> {
    let cards = view
        .open
        .iter()
        .take(SHOWN)
        .map(|open| question::card(open, question::LINES, "/", view))
        .collect::<Result<Vec<_>>>()?;
    let changed = Vec::from_iter(
        view.changed
            .iter()
            .map(|extension| extension.name())
            .filter(|name| view.open.iter().all(|open| open.id != *name)),
    );
    let problems = Vec::from_iter(
        Status::of(&view.call)?.problems.into_iter().filter(|problem| problem.kind != Kind::ChangedUpstream),
    );
    let content = html! {
        (heading(html! { "Waiting for you" }, "Questions from every client and project. An answer here releases the call that waits.", html! {}))
        div #questions data-live="questions" data-steady {
            @for card in cards { (card) }
            @for open in view.open.iter().skip(SHOWN) {
                article.card id={ "question-" (open.question_id) } {
                    h2 { a href=(link("/question", &[("id", &open.question_id)])) { (text(&open.question)) } }
                }
            }
            @for name in &changed {
                article.card id={ "changed-" (name) } {
                    h2 { "The extension \"" (text(name)) "\" has changed upstream" }
                    p { "Its server no longer offers what you approved, so the changed tools are blocked. You see the difference before anything is installed." }
                    (view.form("/update", &[("id", name)], html! { button.primary { "Review the update" } }))
                }
            }
            @if view.open.is_empty() && changed.is_empty() {
                (empty("Nothing is waiting", html! {
                    p { "When a tool needs your approval or has changed files, it shows up here. Keep this page open while you work, and the call waits for your answer." }
                                }))
            }
        }
        @if !problems.is_empty() {
            h2 { "To mend" }
            ul.list aria-label="Problems" {
                @for problem in problems.iter().take(SHOWN) {
                    li {
                        div { p { (text(&problem.problem)) } @if problem.id.is_none() { (block(&problem.command)) } }
                        @if let Some(id) = &problem.id {
                            a.button href=(if problem.is_of_extension { link("/extension", &[("name", id)]) } else { link("/item", &[("id", id)]) }) { "Open " (text(id)) }
                        }
                    }
                }
            }
        }
    };
    Ok(("Waiting".into(), content))
}

/// One question, whole.
pub(super) fn one(view: &View<'_>) -> Result<(String, Markup)> {
    let (id, back) = (
        view.request.get("id"),
        Some(view.request.get("back")).filter(|back| rye_pages::is_local(back)).unwrap_or("/"),
    );
    let card = match view.open.iter().find(|open| open.question_id == id) {
        Some(open) => question::card(open, usize::MAX, back, view)?,
        None => empty(
            "This question is closed",
            html! { p { (text(&fate(id, &view.call)?)) } p { a href=(back) { "Go back" } } },
        ),
    };
    let content = html! { (heading(html! { "A question for you" }, "", html! {})) div #questions data-live="questions" data-steady { (card) } };
    Ok(("A question".into(), content))
}
