//! Approving a device's login. The page of a code tells how that code stands, however often it is opened.

use axum::{http::StatusCode, response::Response};
use maud::html;
use rye_pages::{Tone, notice};

use super::{
    account::meaning,
    form::{self, Fields, fixed, received, signed_in},
    frame,
};
use crate::{
    database::Db,
    device::{self, Standing, TOKEN_DAYS},
    refusal::Result,
    request::Request,
};

pub(super) fn page(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    signed_in(request, |holder| {
        let asked = Fields::of_query(request)?;
        let (typed, mut status) = (asked.get("user_code"), StatusCode::OK);
        let content = match (!typed.is_empty()).then(|| device::standing(typed, &holder.account, db)) {
            Some(Ok(Standing::Pending { code, scopes, label })) => html! {
                form.card.narrow method="post" {
                    h1 { "Approve this device?" }
                    p.big-code { (code) }
                    p { "Approve only if you started this login yourself, and it shows the same code. As " b { (holder.account) } ", for " (TOKEN_DAYS) " days, it will be able to:" }
                    ul { @for scope in scopes.split(' ') { li { (meaning(scope)) } } }
                    (fixed(holder, &[]))
                    label.field { "Its name in your list of tokens" input name="label" value=(label) maxlength="100"; }
                    div.row { button.primary name="decision" value="approve" { "Approve" } button name="decision" value="deny" { "Deny" } }
                }
            },
            Some(Ok(Standing::Decided { is_approved })) => html! {
                section.card.narrow {
                    h1 { @if is_approved { "Device approved" } @else { "Device denied" } }
                    p { "You can close this page and go back to your client." }
                    p { a href="/account/tokens" { "See all that is signed in as you" } }
                }
            },
            other => {
                let refusal = other.and_then(Result::err);
                status = refusal.as_ref().map_or(status, |refusal| refusal.status);
                html! {
                    form.card.narrow action="/device" {
                        h1 { "Approve a device" }
                        p.muted { "A client shows a code when it logs in. One that you have approved is among " a href="/account/tokens" { "your tokens" } "." }
                        @if let Some(refusal) = refusal { (notice(Tone::Bad, &format!("{} {}", refusal.message, refusal.hint))) }
                        label.field { "The code that it shows" input name="user_code" value=(typed) placeholder="XXXX-XXXX" autocomplete="off" required autofocus; }
                        button.primary { "Continue" }
                    }
                }
            }
        };
        Ok(frame(status, "Approve a device", request.head, Some(&holder.account), content))
    })
}

pub(super) fn decide(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    received(request, |holder, fields| {
        let label = (fields.get("decision") == "approve").then(|| fields.get("label"));
        match device::decide(Fields::of_query(request)?.get("user_code"), &holder.account, label, db) {
            // The page says what is wrong with the code.
            Err(refusal) if refusal.status != StatusCode::NOT_FOUND => Err(refusal),
            _ => Ok(form::back(request)),
        }
    })
}
