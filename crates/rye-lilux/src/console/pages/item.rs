//! One item: its text, its signature, what it may do, and a form to try it.

use lilux::{Result, Signature, Space};
use maud::{Markup, html};
use rye::overview::{self, ItemDetail, Standing};
use rye_pages::{Tone, heading, hidden, id, link, notice, numbered, pill, text};

use super::{
    View,
    parts::{self, state},
};
use crate::{console::parameters, wording};

fn facts(item: &ItemDetail, view: &View<'_>) -> Markup {
    let source = item.source.to_string();
    let can_be_signed = !matches!(item.signature, Signature::Valid | Signature::Bundled);
    html! {
        section.card {
            h2 { "Trust" }
            dl.facts {
                dt { "Signature" } dd { (state(wording::signature(item.signature))) }
                @if let Some(standing) = item.approval { dt { "Approval" } dd { (state(wording::standing(standing))) } }
                @if let Some(name) = &item.extension {
                    dt { "Extension" } dd { a href=(link("/extension", &[("name", name), ("source", &source)])) { (text(name)) } }
                }
                @if item.source != Space::Bundled { dt { "Turned on" } dd { (parts::switch(&item.id, item.rule.as_ref(), view)) } }
            }
            div.row.spaced {
                @if can_be_signed { (view.form("/sign", &[("type", item.kind), ("id", &item.id), ("source", &source)], html! { button { "Sign" } })) }
                @match item.approval {
                    Some(Standing::Needed) => (view.form("/approve", &[("id", &item.id)], html! { button.primary { "Review and approve…" } })),
                    Some(Standing::Granted) if item.extension.is_none() => (view.form("/revoke", &[("id", &item.id)], html! { button.danger { "Revoke approval" } })),
                    _ => {}
                }
            }
        }
        @if item.kind != "knowledge" {
            section.card {
                h2 { "What it may do" }
                (parts::abilities(&item.abilities, "Nothing beyond the confined default."))
                @if item.source != Space::Bundled && item.fault.is_none() { (parts::grants(&item.id, [(&*item.id, &item.grants)], view)) }
            }
        }
    }
}

pub(super) fn page(view: &View<'_>) -> Result<(String, Markup)> {
    let (request, library) = (view.request, view.call.library());
    let item = overview::item(request.given("type"), request.get("id"), request.space(), &view.call)?;
    let is_shadowed = library.find(Some(item.kind), &item.id, None).is_ok_and(|first| first.space() != item.source);
    let sent = view.console.jobs.get(request.get("job")).map(|job| job.fields.clone()).unwrap_or_default();
    let other_file = match request.given("file") {
        Some(name) => {
            let whole = library.find(Some(item.kind), &item.id, Some(item.source))?;
            let bytes = whole
                .stored_helpers()
                .get(name)
                .map(|bytes| std::str::from_utf8(bytes).unwrap_or("(This file is not text.)"));
            bytes.map(|content| library.secrets().redact(content))
        }
        None => None,
    };
    let tags = html! { div.row { (pill(Tone::Plain, item.kind)) (pill(Tone::Plain, item.source)) @if let Some(version) = &item.version { (pill(Tone::Plain, version)) } } };
    let content = html! {
        (heading(id(&item.id), item.description.trim(), tags))
        div #fault data-live="jobs" { @if let Some(fault) = &item.fault { (notice(Tone::Warn, &fault.error)) } }
        (parts::job(&item.id, view)?)
        div.columns {
            div {
                @if is_shadowed {
                    (notice(Tone::Warn, "An item of this id in an earlier space hides this one, so this one never runs here."))
                } @else if item.kind != "knowledge" {
                    section.card {
                        h2 { "Try it" }
                        form method="post" action="/try" {
                            (hidden(&[("type", item.kind), ("id", &item.id)])) (view.way_back())
                            (parameters::form(item.input_schema.as_ref().unwrap_or(&serde_json::Value::Null), &sent))
                            div.row { button.primary { "Run" } button name="check" value="only" { "Check only" } }
                        }
                    }
                }
                div #last-error data-live="jobs" { (parts::last_error(item.last_error.as_ref())) }
                section.card #text {
                    h2 { "Its text" }
                    @if !item.files.is_empty() {
                        p.row.small {
                            a href={ (request.address(&[("file", "")])) "#text" } { (text(&item.path.file_name().unwrap_or_default().to_string_lossy())) }
                            @for name in &item.files { a href={ (request.address(&[("file", name)])) "#text" } { (text(name)) } }
                        }
                    }
                    details.file open {
                        summary { (id(request.given("file").filter(|_| other_file.is_some()).unwrap_or(&item.path.to_string_lossy()))) }
                        (numbered(other_file.as_ref().unwrap_or(&item.content).lines(), 1))
                    }
                }
            }
            div #facts data-live="jobs" { (facts(&item, view)) }
        }
    };
    Ok((item.id, content))
}
