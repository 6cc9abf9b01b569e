//! The web pages. They need no script, and `maud` escapes all that is put into them.

mod catalogue;
mod login;

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Response},
    routing::MethodFilter,
};
use maud::{DOCTYPE, Markup, html};

use crate::{refusal::Refusal, request::Handler};

pub(crate) const ROUTES: [(MethodFilter, &str, Handler); 8] = [
    (MethodFilter::GET, "/", catalogue::search),
    (MethodFilter::GET, "/items/{owner}/{type}/{id}", catalogue::item),
    (MethodFilter::GET, "/login", login::form),
    (MethodFilter::POST, "/login", login::sign_in),
    (MethodFilter::POST, "/logout", login::sign_out),
    (MethodFilter::GET, "/device", login::device),
    (MethodFilter::POST, "/device", login::decide),
    (MethodFilter::GET, "/style.css", |_, _| {
        Ok(([(header::CONTENT_TYPE, "text/css")], include_str!("style.css")).into_response())
    }),
];

fn page(status: StatusCode, title: &str, account: Option<&str>, content: Markup) -> Response {
    let whole = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · RYE registry" }
                link rel="stylesheet" href="/style.css";
            }
            body {
                header {
                    a.brand href="/" { "RYE registry" }
                    a href="/openapi.json" { "API" }
                    @if let Some(account) = account {
                        a href=(link("/", &[("owner", account)])) { (account) }
                        form method="post" action="/logout" { button.plain { "Sign out" } }
                    } @else {
                        a href="/login" { "Sign in" }
                    }
                }
                main { (content) }
            }
        }
    };
    (status, Html(whole.into_string())).into_response()
}

fn link(path: &str, query: &[(&str, &str)]) -> String {
    let given = Vec::from_iter(query.iter().filter(|(_, value)| !value.is_empty()));
    format!("{path}?{}", serde_urlencoded::to_string(given).unwrap_or_default())
}

pub(crate) fn refused(refusal: &Refusal, account: Option<&str>) -> Response {
    let title = refusal.status.canonical_reason().unwrap_or_default();
    page(
        refusal.status,
        title,
        account,
        html! { section.card.narrow { h1 { (title) } p { (refusal.message) " " (refusal.hint) } } },
    )
}
