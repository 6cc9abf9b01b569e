//! The web pages. They need no script, and `maud` escapes all that is put into them.

mod account;
mod device;
mod difference;
mod files;
mod form;
mod item;
mod login;
mod parts;
mod prose;
mod search;

use axum::{
    http::{StatusCode, header, request::Parts},
    response::{Html, IntoResponse, Response},
    routing::MethodFilter,
};
use maud::{Markup, html};
use rye_pages::{Frame, hidden, link, text};

use crate::{
    refusal::Refusal,
    request::{Handler, Request},
};

pub(crate) const ROUTES: [(MethodFilter, &str, Handler); 18] = [
    (MethodFilter::GET, "/", search::page),
    (MethodFilter::GET, "/items/{owner}/{type}/{id}", item::page),
    (MethodFilter::POST, "/items/{owner}/{type}/{id}", item::change),
    (MethodFilter::GET, "/items/{owner}/{type}/{id}/raw", files::raw),
    (MethodFilter::GET, "/items/{owner}/{type}/{id}/diff", difference::page),
    (MethodFilter::GET, "/account", account::items),
    (MethodFilter::GET, "/account/keys", account::keys),
    (MethodFilter::POST, "/account/keys", account::change_keys),
    (MethodFilter::GET, "/account/tokens", account::tokens),
    (MethodFilter::POST, "/account/tokens", account::change_tokens),
    (MethodFilter::GET, "/login", login::form),
    (MethodFilter::POST, "/login", login::sign_in),
    (MethodFilter::GET, "/logout", login::form),
    (MethodFilter::POST, "/logout", login::sign_out),
    (MethodFilter::GET, "/device", device::page),
    (MethodFilter::POST, "/device", device::decide),
    (MethodFilter::GET, rye_pages::ASSETS[0].0, |_, _| Ok(asset(0))),
    (MethodFilter::GET, rye_pages::ASSETS[1].0, |_, _| Ok(asset(1))),
];

fn asset(number: usize) -> Response {
    let (_, kind, content) = rye_pages::ASSETS[number];
    ([(header::CONTENT_TYPE, kind)], content).into_response()
}

/// The address that was asked for.
fn here(head: &Parts) -> &str {
    head.uri.path_and_query().map_or("/", |all| all.as_str())
}

/// Signing in comes back to where one was going.
fn sign_in_link(next: &str) -> String {
    link("/login", &[("next", if next == "/" || next.starts_with("/log") { "" } else { next })])
}

fn frame(status: StatusCode, title: &str, head: &Parts, account: Option<&str>, content: Markup) -> Response {
    let own = [("/account", "Your items"), ("/account/keys", "Keys"), ("/account/tokens", "Tokens")];
    let navigation = html! {
        @for (path, name) in [("/", "Search")].into_iter().chain(own.into_iter().filter(|_| account.is_some())) {
            a href=(path) aria-current=[(head.uri.path() == path).then_some("page")] { (name) }
        }
        a href="/openapi.json" { "API" }
        @if let Some(account) = account {
            form.end method="post" action="/logout" { (hidden(&[("next", "/")])) button.link { "Sign out " (account) } }
        } @else if head.uri.path() != "/login" {
            a.end href=(sign_in_link(here(head))) { "Sign in" }
        }
    };
    (status, Html(Frame { brand: "RYE registry", navigation, script: None }.page(title, content))).into_response()
}

fn page(request: &Request<'_>, title: &str, content: Markup) -> Response {
    frame(StatusCode::OK, title, request.head, request.viewer(), content)
}

/// Each refusal has a way on.
pub(crate) fn refused(refusal: &Refusal, head: &Parts, account: Option<&str>) -> Response {
    let title = refusal.status.canonical_reason().unwrap_or_default();
    let may_be_private = account.is_none() && refusal.status == StatusCode::NOT_FOUND;
    let content = html! {
        section.card.narrow {
            h1 { (title) }
            p { (text(&refusal.message)) " " (text(&refusal.hint)) }
            p.row {
                @if may_be_private { a.button.primary href=(sign_in_link(here(head))) { "Sign in and try again" } }
                @if head.method != "GET" || refusal.status.as_u16() >= 429 { a.button href=(here(head)) { "Open the page again" } }
                a.button href="/" { "Search the registry" }
            }
        }
    };
    frame(refusal.status, title, head, account, content)
}
