//! An author's own pages: their items, keys and tokens.

use axum::response::Response;
use maud::{Markup, html};
use rye_format::api::KeyState;
use rye_pages::{Tone, empty, heading, link, notice, pill, select, text};

use super::{
    form::{self, Fields, fixed, form, received, signed_in},
    page,
    parts::{day, paged, path, tags},
};
use crate::{
    accounts,
    database::Db,
    items,
    refusal::{Refusal, Result},
    request::Request,
    tokens::{BROWSER, Holder, SCOPES, random},
};

const ITEMS: usize = 50;

pub(super) fn meaning(scope: &str) -> &'static str {
    match scope {
        "read" => "see your private items, and all internal ones",
        "publish" => "publish, yank and share items in your name",
        _ => "add and revoke your keys and tokens",
    }
}

pub(super) fn items(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    signed_in(request, |holder| {
        let (total, asked) = (items::count_of(&holder.account, db)?, Fields::of_query(request)?.number("page"));
        let (range, pager) = paged(total, ITEMS, asked, "items", |page| link("/account", &[("page", page)]));
        let content = html! {
            (heading(html! { "Your items" }, "Open one to yank a version, or to choose who can see it.", html! {}))
            @if total == 0 {
                (empty("You have published nothing yet", html! { p { "Set " code { "RYE_REGISTRY_URL=" (text(&request.address())) } ", then ask your model to log in and publish an item." } }))
            } @else {
                ul.list aria-label="Your items" {
                    @for (item, yanked) in items::all_of(&holder.account, range, db)? {
                        li {
                            div { a.name.mono href=(path(&item.name)) { (text(&item.name.to_string())) } p { (text(&item.description)) } }
                            @if yanked > 0 { (pill(Tone::Bad, format!("{yanked} yanked"))) }
                            (tags(&item.name, Some(&*item.latest).filter(|latest| !latest.is_empty()), item.visibility))
                        }
                    }
                }
            }
            (pager)
        };
        Ok(page(request, "Your items", content))
    })
}

/// A page again, with why its form was refused.
fn complaining(refusal: Refusal, again: impl FnOnce(Markup) -> Result<Response>) -> Result<Response> {
    if refusal.cause.is_some() {
        return Err(refusal);
    }
    let mut response = again(notice(Tone::Bad, &format!("{} {}", refusal.message, refusal.hint)))?;
    *response.status_mut() = refusal.status;
    Ok(response)
}

fn keys_page(request: &Request<'_>, holder: &Holder, news: Markup, db: &mut Db) -> Result<Response> {
    let all = accounts::keys(&holder.account, db)?;
    let endings = [
        (KeyState::Retired, "Retire", "It can then sign no new release. Its releases stay good."),
        (KeyState::Revoked, "Revoke", "For a key that was stolen. Every release that it has signed is then refused."),
    ];
    let content = html! {
        (heading(html! { "Signing keys" }, "A release is taken only if one of your active keys has signed it.", html! {}))
        (news)
        @if all.is_empty() { (empty("No key yet", html! { p { "Your first publish from a machine adds its key." } })) } @else {
            ul.list aria-label="Keys" {
                @for key in &all {
                    li {
                        div {
                            code { (key.key) }
                            p.muted.small { "Added on " (day(&key.created)) }
                            @for (state, verb, effect) in endings.iter().filter(|(state, ..)| key.state != *state && key.state != KeyState::Revoked) {
                                details {
                                    summary { (verb) "…" }
                                    p { (effect) " This cannot be undone." }
                                    (form(holder, &[("id", &key.id), ("state", &state.to_string())], html! { button.danger.slim { (verb) " this key" } }))
                                }
                            }
                        }
                        (pill(match key.state { KeyState::Active => Tone::Good, KeyState::Retired => Tone::Plain, KeyState::Revoked => Tone::Bad }, key.state))
                    }
                }
            }
        }
        section.card {
            h2 { "Add a key" }
            p.muted { code { "rye-lilux trust" } " prints that of a machine." }
            (form(holder, &[], html! { input.grow name="key" aria-label="Public key" placeholder="Public key" autocomplete="off" spellcheck="false" required; button { "Add" } }))
        }
    };
    Ok(page(request, "Signing keys", content))
}

pub(super) fn keys(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    signed_in(request, |holder| keys_page(request, holder, html! {}, db))
}

pub(super) fn change_keys(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    received(request, |holder, fields| {
        let outcome = match fields.get("state").parse() {
            Ok(state) => accounts::end_key(&holder.account, fields.get("id"), state, db),
            // A person may paste the whole line of a file of trusted keys.
            Err(_) => accounts::add_key(
                &holder.account,
                fields.get("key").split_whitespace().next_back().unwrap_or_default(),
                db,
            ),
        };
        outcome
            .map(|()| form::back(request))
            .or_else(|refusal| complaining(refusal, |news| keys_page(request, holder, news, db)))
    })
}

fn tokens_page(request: &Request<'_>, holder: &Holder, news: Markup, db: &mut Db) -> Result<Response> {
    let lives = [("90", "90 days"), ("7", "7 days"), ("30", "30 days"), ("365", "A year"), ("", "No end")];
    let content = html! {
        (heading(html! { "Tokens" }, "All that is signed in as you. A revoked token is refused at once, and a new password ends them all.", html! {}))
        (news)
        ul.list aria-label="Tokens" {
            @for token in holder.tokens(db)?.iter().rev() {
                @let label = if token.id == holder.id() { "This browser" } else if token.scopes == [BROWSER] { "Another browser" } else if token.label.is_empty() { "No label" } else { &token.label };
                li {
                    div {
                        span.name { (text(label)) }
                        p.muted.small {
                            "Made on " (day(&token.created)) ". "
                            @match &token.last_used { Some(time) => { "Last used on " (day(time)) ". " }, None => "Never used. ", }
                            @match &token.expires { Some(time) => { @if token.is_expired { "Ended on " } @else { "Ends on " } (day(time)) "." }, None => "It has no end.", }
                        }
                    }
                    div.row {
                        @if token.is_expired { (pill(Tone::Bad, "expired")) }
                        @for scope in &token.scopes { (pill(Tone::Plain, scope)) }
                        @if token.id != holder.id() { (form(holder, &[("revoke", &token.id)], html! { button.danger.slim aria-label={ "Revoke " (label) } { "Revoke" } })) }
                    }
                }
            }
        }
        form.card method="post" {
            h2 { "A new token" }
            (fixed(holder, &[("form", &hex::encode(random::<16>()))]))
            label.field { "Label" input name="label" maxlength="100" placeholder="Where it will be used" required; }
            @for scope in SCOPES { p { label { input type="checkbox" name="scope" value=(scope) checked[scope == "read"]; " " b { (scope) } ": " (meaning(scope)) } } }
            div.row.spaced { (select("days", "How long it lasts", lives, "90")) button.primary { "Make the token" } }
        }
    };
    Ok(page(request, "Tokens", content))
}

pub(super) fn tokens(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    signed_in(request, |holder| tokens_page(request, holder, html! {}, db))
}

pub(super) fn change_tokens(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    received(request, |holder, fields| {
        let outcome = match fields.get("revoke") {
            "" => {
                let (scopes, terms) = (
                    Vec::from_iter(fields.all("scope").map(String::from)),
                    (fields.get("label"), fields.get("days").parse().ok()),
                );
                holder.delegate(&scopes, terms, Some(fields.get("form")), db).map(Some)
            }
            id => holder.revoke(id, db).map(|()| None),
        };
        match outcome {
            Ok(Some(issued)) => {
                let news = html! { section.card #issued { h2 { "Copy it now" } p { "Once you leave this page, it is not shown again. A client takes it from " code { "RYE_REGISTRY_TOKEN" } "." } pre.whole { (issued.token) } } };
                tokens_page(request, holder, news, db)
            }
            Ok(None) => Ok(form::back(request)),
            Err(refusal) => complaining(refusal, |news| tokens_page(request, holder, news, db)),
        }
    })
}
