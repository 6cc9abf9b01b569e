//! Signing in, and approving a device.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{link, page};
use crate::{
    accounts::{self, BROWSER},
    database::Db,
    device,
    refusal::{Refusal, Result},
    request::{COOKIE, Request},
};

const SESSION_SECONDS: i64 = 12 * 3600;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    name: String,
    password: String,
    /// Present if the person is on their way to approve a device.
    user_code: Option<String>,
    form_secret: String,
    decision: String,
}

/// A form that another site made the browser send is refused.
fn posted(request: &Request<'_>) -> Result<Fields> {
    let is_ours = |origin: &str| {
        origin == request.address() || origin.split_once("://").map(|parts| parts.1) == request.header("host")
    };
    match request.header("origin").is_none_or(is_ours) {
        true => request.form(),
        false => Err(foreign_form()),
    }
}

fn foreign_form() -> Refusal {
    Refusal::new(403, "The form did not come from this registry, or is too old.", "Open the page again.")
}

fn complaint(refusal: Option<&Refusal>) -> (StatusCode, Markup) {
    let shown =
        html! { @if let Some(refusal) = refusal { p.alert role="alert" { (refusal.message) " " (refusal.hint) } } };
    (refusal.map_or(StatusCode::OK, |refusal| refusal.status), shown)
}

fn login_page(fields: &Fields, refusal: Option<&Refusal>) -> Response {
    let (status, complaint) = complaint(refusal);
    page(
        status,
        "Sign in",
        None,
        html! {
            form.card.narrow method="post" action="/login" {
                h1 { "Sign in" }
                (complaint)
                @if let Some(code) = &fields.user_code {
                    p.muted { "Then you can approve the device." }
                    input type="hidden" name="user_code" value=(code);
                }
                label { "Account" input name="name" value=(fields.name) autocomplete="username" autocapitalize="none" required autofocus; }
                label { "Password" input name="password" type="password" autocomplete="current-password" required; }
                button { "Sign in" }
                p.muted { "The registry's operator makes accounts." }
            }
        },
    )
}

fn with_cookie(request: &Request<'_>, token: &str, seconds: i64, onward: &str) -> Response {
    let secure = if request.address().starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}={token}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, cookie)], Redirect::to(onward)).into_response()
}

pub(super) fn form(_: &Request<'_>, _: &mut Db) -> Result<Response> {
    Ok(login_page(&Fields::default(), None))
}

pub(super) fn sign_in(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let fields = posted(request)?;
    let account = match accounts::sign_in(&fields.name, &fields.password, db) {
        Err(refusal) if refusal.cause.is_none() => return Ok(login_page(&fields, Some(&refusal))),
        account => account?,
    };
    let token = accounts::issue(&account, BROWSER, "browser", Some(SESSION_SECONDS), db)?;
    let onward = fields.user_code.map_or("/".into(), |code| link("/device", &[("user_code", &code)]));
    Ok(with_cookie(request, &token, SESSION_SECONDS, &onward))
}

pub(super) fn sign_out(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    posted(request)?;
    request.holder.iter().try_for_each(|holder| holder.revoke(None, db))?;
    Ok(with_cookie(request, "", 0, "/"))
}

pub(super) fn device(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let typed = request.query::<Fields>()?.user_code.unwrap_or_default();
    let Some(holder) = &request.holder else {
        return Ok(login_page(&Fields { user_code: Some(typed), ..Fields::default() }, None));
    };
    let found = (!typed.is_empty()).then(|| device::pending(&typed, &holder.account, db));
    let (status, complaint) = complaint(found.as_ref().and_then(|found| found.as_ref().err()));
    let meaning = |scope| match scope {
        "read" => "see your private items, and all internal ones",
        "publish" => "publish, yank and share items in your name",
        _ => "add and revoke your keys and tokens",
    };
    Ok(page(
        status,
        "Approve a device",
        Some(&holder.account),
        html! {
            @if let Some(Ok((code, scopes))) = &found {
                form.card.narrow method="post" action="/device" {
                    h1 { "Approve this device?" }
                    p.code { (code) }
                    p { "Approve only if you started this login yourself, and it shows the same code. As " b { (holder.account) } ", it will be able to:" }
                    ul { @for scope in scopes.split(' ') { li { (meaning(scope)) } } }
                    input type="hidden" name="user_code" value=(code);
                    input type="hidden" name="form_secret" value=(holder.form_secret());
                    div.row {
                        button name="decision" value="approve" { "Approve" }
                        button.quiet name="decision" value="deny" { "Deny" }
                    }
                }
            } @else {
                form.card.narrow action="/device" {
                    h1 { "Approve a device" }
                    (complaint)
                    label { "The code that it shows" input name="user_code" value=(typed) placeholder="XXXX-XXXX" autocomplete="off" required autofocus; }
                    button { "Continue" }
                }
            }
        },
    ))
}

pub(super) fn decide(request: &Request<'_>, db: &mut Db) -> Result<Response> {
    let fields = posted(request)?;
    let holder = request
        .holder
        .as_ref()
        .filter(|holder| accounts::hash(&holder.form_secret()) == accounts::hash(&fields.form_secret));
    let (account, approves) = (&holder.ok_or_else(foreign_form)?.account, fields.decision == "approve");
    device::decide(&fields.user_code.unwrap_or_default(), account, approves, db)?;
    let title = if approves { "Device approved" } else { "Device denied" };
    let content =
        html! { section.card.narrow { h1 { (title) } p { "You can close this page and go back to your client." } } };
    Ok(page(StatusCode::OK, title, Some(account), content))
}
