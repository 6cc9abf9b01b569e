//! One question, with its terms, what there is to read, and its buttons.

use lilux::{Answer, Result};
use maud::{Markup, html};
use rye::{
    dialog,
    operator::{self, Open},
    question::{FileChange, Review, Shown, Topic},
};
use rye_pages::{Tone, block, diff, hidden, id, link, notice, numbered, pill, text};

use super::View;
use crate::wording::{count, when};

/// Among other things on a page, a question shows this many lines of its files, and links to the rest.
pub(super) const LINES: usize = 400;

fn label(answer: Answer, topic: &Topic) -> &'static str {
    let is_changes = matches!(topic, Topic::Changes { .. });
    match answer {
        Answer::Approve if is_changes => "Apply",
        Answer::Deny if is_changes => "Discard",
        Answer::Always => "Apply, and always allow these folders",
        Answer::AnyVersion => "Approve any version with these permissions",
        Answer::ReadOnly => "Approve the tools that only read",
        Answer::Approve => "Approve",
        _ => "Deny",
    }
}

/// Our own lines, among which those of a list start with a dash and those of a quotation with a margin.
fn terms(lines: &[String]) -> Markup {
    let sort = |line: &str| ["- ", "  |", "  "].into_iter().find(|start| line.starts_with(start));
    html! {
        @for alike in lines.chunk_by(|a, b| sort(a) == sort(b)) {
            @match sort(&alike[0]) {
                Some("- ") => ul { @for line in alike { li { (text(&line[2..])) } } },
                Some(start) => (block(&Vec::from_iter(alike.iter().map(|line| line[start.len()..].trim_start())).join("\n"))),
                None => @for line in alike.iter().filter(|line| !line.is_empty()) { p { (text(line)) } },
            }
        }
    }
}

fn file(change: &FileChange, room: &mut usize, hidden_lines: &mut usize) -> Markup {
    let content = if let Shown::Text(content) | Shown::Diff(content) = &change.shown { content.as_str() } else { "" };
    // A change of line ends alone must show, so a carriage return stays in its line.
    let lines = Vec::from_iter(content.split_terminator('\n'));
    let shown = lines.iter().copied().take(*room);
    let (left_out, signed) =
        (lines.len().saturating_sub(*room), |sign| lines.iter().filter(|line| line.starts_with(sign)).count());
    (*room, *hidden_lines) = (room.saturating_sub(lines.len().max(3)), *hidden_lines + left_out);
    html! {
        details.file open[left_out < lines.len().max(1)] {
            summary {
                (id(&change.name)) " "
                @match &change.shown {
                    _ if change.is_removed => (pill(Tone::Bad, "removed")),
                    _ if change.is_new => (pill(Tone::Good, "new")),
                    Shown::Diff(_) => span.muted.small { "+" (signed('+')) " −" (signed('-')) },
                    _ => {}
                }
            }
            @match &change.shown {
                Shown::Text(_) => (numbered(shown, 1)),
                Shown::Diff(_) => (diff(shown)),
                Shown::SameAs(first) => p.muted { "The same as in " (id(first)) },
            }
            @if left_out > 0 { p.muted { "… and " (count(left_out, "more line")) } }
        }
    }
}

fn review(part: &Review, room: &mut usize, hidden_lines: &mut usize) -> Markup {
    html! {
        @if !dialog::heading(part).is_empty() { h3 { (dialog::heading(part).trim_end_matches(':')) } }
        @match part {
            Review::Files(_, files) => @for change in files { (file(change, room, hidden_lines)) },
            Review::Tools { listed, total, .. } => {
                ul.list {
                    @for tool in listed {
                        li {
                            div { (id(&tool.id)) @if let Some(description) = &tool.description { p.muted { (text(description)) } } }
                            @if tool.only_reads { (pill(Tone::Plain, "reads")) } @else { (pill(Tone::Warn, "may write")) }
                        }
                    }
                }
                @if *total > listed.len() { p.muted { "… and " (total - listed.len()) " more" } }
            }
            Review::Parameters(parameters) => (block(&format!("{:#}", serde_json::Value::from(parameters.clone())))),
            Review::Variables(words) | Review::Details(words) => (block(words)),
            Review::Worded(lines) => (block(&lines.join("\n"))),
        }
    }
}

/// Nothing if it has closed meanwhile. An answer leads to `back`.
pub(super) fn card(open: &Open, mut room: usize, back: &str, view: &View<'_>) -> Result<Markup> {
    let Some(pending) = operator::pending(&open.question_id, &view.call)? else { return Ok(html! {}) };
    let (question, there) = (&pending.question, view.call.in_project(open.project.as_deref()));
    let (lines, mut hidden_lines) = (dialog::lines(&question.topic, there.library()), 0);
    let rows = if let Topic::Batch { rows, .. } = &question.topic { &rows[..] } else { &[] };
    let parts = question.review.iter().chain(rows.iter().flat_map(|row| &row.review));
    let reviews = Vec::from_iter(parts.map(|part| review(part, &mut room, &mut hidden_lines)));
    let facts = [
        open.who.as_ref().map(|who| format!("Asked by {who}")),
        open.time.as_deref().map(when),
        open.project.as_ref().map(|project| project.display().to_string()),
    ];
    Ok(html! {
        article.card id={ "question-" (open.question_id) } {
            h2 { (text(&lines[0])) }
            p.muted.small { (text(&Vec::from_iter(facts.into_iter().flatten()).join(" · "))) }
            @if pending.is_outdated(&view.call) {
                (notice(Tone::Warn, "It has been edited since this was asked. An approval covers only the version below."))
            }
            (terms(&lines[1..]))
            @for review in reviews { (review) }
            @if hidden_lines > 0 {
                p { a href=(link("/question", &[("id", &open.question_id), ("back", back)])) { "Read all of it: " (count(hidden_lines, "line")) " more" } }
            }
            form.row.answers method="post" action="/answer" {
                (hidden(&[("question", &open.question_id), ("back", back)]))
                @for (at, answer) in question.answers.iter().chain([&Answer::Deny]).enumerate() {
                    button.primary[at == 0].danger[*answer == Answer::Deny] name="answer" value=[serde_json::json!(answer).as_str()] { (label(*answer, &question.topic)) }
                }
                span.if-closed.muted.small hidden { "Closed" }
            }
        }
    })
}
