//! One extension: its health, its tools, its grants and its secrets.

use lilux::{Effects, Result};
use maud::{Markup, html};
use rye::extension::Installed;
use rye_pages::{Tone, block, heading, hidden, id, link, pill, text};
use smith::operator::{ExtensionDetail, Listing, describe};

use super::{
    View,
    parts::{self, state},
};
use crate::wording::{self, count};

const PAGE: usize = 40;

fn members(detail: &ExtensionDetail, from: usize, view: &View<'_>) -> Markup {
    let (request, source) = (view.request, detail.listing.space.to_string());
    let page_at = |from: usize| request.address(&[("from", &from.to_string()), ("job", "")]);
    html! {
        section.card {
            h2 { (count(detail.listing.items, "item")) }
            @if detail.listing.items > 10 {
                form.row.spaced role="search" {
                    (hidden(&[("name", &detail.listing.name), ("source", &source)]))
                    input.grow type="search" name="q" value=(request.get("q")) aria-label="Filter its items" placeholder="Part of an id";
                    button { "Filter" }
                }
            }
            @if detail.members.is_empty() { p.muted { "No item has that in its id." } }
            ul.list {
                @for member in &detail.members {
                    li {
                        div {
                            a.name.mono href=(link("/item", &[("type", &member.kind), ("id", &member.id), ("source", &source)])) { (text(&member.id)) }
                            p.muted { (text(&member.description)) }
                        }
                        div.row {
                            @match member.effects {
                                Some(Effects::Read) => (pill(Tone::Plain, "reads")),
                                _ if member.kind == "tool" => (pill(Tone::Warn, "may write")),
                                _ => (pill(Tone::Plain, &member.kind)),
                            }
                            (parts::switch(&member.id, member.rule.as_ref(), view))
                        }
                    }
                }
            }
            div.row {
                @if from > 0 { a.button href=(page_at(from.saturating_sub(PAGE))) { "Previous" } }
                @if detail.has_more { a.button href=(page_at(from + PAGE)) { "Next" } }
            }
        }
    }
}

fn secrets(listing: &Listing, view: &View<'_>) -> Markup {
    html! {
        section.card {
            h2 { "Secrets" }
            @if listing.secrets.is_empty() { p.muted { "It uses none." } }
            @for secret in &listing.secrets {
                @let fields = [("name", &*secret.name), ("extension", &listing.name)];
                div.row.spaced {
                    (id(&secret.name)) (state(wording::secret(secret)))
                    @if secret.is_own { (view.form("/secrets/remove", &fields, html! { button.slim.danger aria-label={ "Remove " (secret.name) } { "Remove" } })) }
                }
                (view.form("/secrets/set", &fields, html! {
                    input.grow type="password" name="value" aria-label={ "New value of " (secret.name) } placeholder="New value" required autocomplete="new-password";
                    button aria-label={ "Set " (secret.name) } { "Set" }
                }))
            }
        }
    }
}

fn facts(detail: &ExtensionDetail, view: &View<'_>) -> Markup {
    let (listing, name) = (&detail.listing, detail.listing.name.as_str());
    let abilities = detail.permissions.iter().flat_map(|all| rye::dialog::abilities(all, view.call.library()));
    html! {
        section.card {
            h2 { "Health " (state(wording::health(listing.health))) }
            dl.facts {
                dt { "Version" } dd { (text(&listing.version)) }
                dt { "Space" } dd { (listing.space) }
                dt { "Approved" } dd { (wording::level(listing.approval)) @if listing.edited > 0 { ", but for " (count(listing.edited, "item")) " edited since" } }
                dt { "Source" } dd { (id(listing.source.as_deref().unwrap_or("the Lab"))) }
            }
            div.row.spaced {
                @if listing.approval.is_none() { (view.form("/approve", &[("id", name)], html! { button.primary { "Review and approve…" } })) }
                @if listing.can_update { (view.form("/update", &[("id", name)], html! { button { "Check for an update" } })) }
            }
        }
        section.card {
            h2 { "What it may do" }
            (parts::abilities(&Vec::from_iter(abilities), "It reaches no file, host or secret of yours."))
            (parts::grants(name, detail.grants.iter().map(|grant| (&*grant.id, &grant.permissions)), view))
        }
        (secrets(listing, view))
        (removal(listing, view))
    }
}

fn removal(listing: &Listing, view: &View<'_>) -> Markup {
    html! {
        section.card {
            details {
                summary { "Remove this extension…" }
                p { "Its items, approval, grants and own secrets go. A copy of its files is kept, and its server's data stays." }
                (view.form("/remove", &[("id", &listing.name), ("source", &listing.space.to_string())], html! { button.danger { "Remove " (text(&listing.name)) } }))
            }
        }
    }
}

pub(super) fn page(view: &View<'_>) -> Result<(String, Markup)> {
    let (request, from) = (view.request, view.request.get("from").parse::<u32>().unwrap_or(0) as usize);
    let extension = Installed::find(request.get("name"), request.space(), view.call.library())?;
    let detail = describe(&extension, request.get("q"), from..from + PAGE, &view.call)?;
    // The other forms go by the name, so they would hand this one's secrets and grants to the project's.
    let is_shadowed = Installed::find(extension.name(), None, view.call.library())?.space() != extension.space();
    let content = html! {
        (heading(text(extension.name()), &detail.listing.description, html! {}))
        (parts::job(extension.name(), view)?)
        div.columns #extension data-live="jobs" {
            div {
                (parts::last_error(detail.listing.last_error.as_ref()))
                (members(&detail, from, view))
                @if let Some(log) = &detail.stderr {
                    section.card { h2 { "Its server's latest stderr" } p.muted.small { (wording::when(&log.time)) } (block(log.text.trim_end())) }
                }
            }
            div {
                @if is_shadowed {
                    section.card {
                        h2 { "Shadowed here" }
                        p { "This project has an extension of the same name. To change this one, open the console outside the project." }
                    }
                    (removal(&detail.listing, view))
                } @else { (facts(&detail, view)) }
            }
        }
    };
    Ok((extension.name().into(), content))
}
