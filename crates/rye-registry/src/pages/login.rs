//! Signing in and out.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use rye_pages::{Tone, hidden, notice};

use super::{form::Fields, frame};
use crate::{
    accounts,
    database::Db,
    now,
    refusal::{Refusal, Result},
    request::{COOKIE, Request},
    tokens::{self, BROWSER},
};

const SESSION_SECONDS: i64 = 12 * 3600;

/// Where the person was going, if that is a page of ours.
fn next(fields: &Fields) -> &str {
    Some(fields.get("next")).filter(|next| rye_pages::is_local(next)).unwrap_or("/")
}

fn page(request: &Request<'_>, fields: &Fields, refusal: Option<&Refusal>) -> Response {
    let content = html! {
        form.card.narrow method="post" action="/login" {
            h1 { "Sign in" }
            p.muted { @if next(fields).starts_with("/device") { "Then you can approve the device." } @else { "The registry's operator makes accounts." } }
            @if let Some(refusal) = refusal { (notice(Tone::Bad, &format!("{} {}", refusal.message, refusal.hint))) }
            @if !fields.get("lapsed").is_empty() { (notice(Tone::Warn, "Your session had ended, so nothing was changed. Sign in, and do it again.")) }
            (hidden(&[("next", next(fields))]))
            label.field { "Account" input name="name" value=(fields.get("name")) autocomplete="username" autocapitalize="none" required autofocus; }
            label.field { "Password" input name="password" type="password" autocomplete="current-password" required; }
            button.primary { "Sign in" }
        }
    };
    frame(refusal.map_or(StatusCode::OK, |refusal| refusal.status), "Sign in", request.head, None, content)
}

fn with_cookie(request: &Request<'_>, token: &str, seconds: i64, onward: &str) -> Response {
    let secure = if request.address().starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={token}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, cookie)], Redirect::to(onward)).into_response()
}

pub(super) fn form(request: &Request<'_>, _: &mut Db) -> Result<Response> {
    let fields = Fields::of_query(request)?;
    Ok(if request.holder.is_some() {
        Redirect::to(next(&fields)).into_response()
    } else {
        page(request, &fields, None)
    })
}

pub(super) fn sign_in(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let fields = Fields::posted(request)?;
    let account = match accounts::sign_in(fields.get("name"), fields.get("password"), db) {
        Err(refusal) if refusal.cause.is_none() => return Ok(page(request, &fields, Some(&refusal))),
        account => account?,
    };
    let token = tokens::issue(&account, BROWSER, BROWSER, now() + SESSION_SECONDS, db)?;
    Ok(with_cookie(request, &token, SESSION_SECONDS, next(&fields)))
}

pub(super) fn sign_out(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    Fields::posted(request)?;
    request.holder.iter().try_for_each(|holder| holder.revoke(holder.id(), db))?;
    Ok(with_cookie(request, "", 0, "/"))
}
