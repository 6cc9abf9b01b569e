//! Forms that change something. Each is sent to the address of its own page, and can be sent twice.

use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use rye_pages::hidden;

use super::{here, sign_in_link};
use crate::{
    refusal::{Refusal, Result},
    request::Request,
    tokens::{Holder, hash},
};

pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    pub(super) fn of_query(request: &Request<'_>) -> Result<Self> {
        request.query().map(Self)
    }

    /// A form that another site made the browser send is refused.
    pub(super) fn posted(request: &Request<'_>) -> Result<Self> {
        let is_ours = |origin: &str| {
            origin == request.address() || origin.split_once("://").map(|parts| parts.1) == request.header("host")
        };
        if request.header("origin").is_none_or(is_ours) { request.form().map(Self) } else { Err(foreign()) }
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Empty if it is not there.
    pub(super) fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub(super) fn number(&self, name: &str) -> usize {
        self.get(name).parse::<u32>().map_or(0, |number| number as usize)
    }
}

fn foreign() -> Refusal {
    Refusal::new(
        403,
        "Nothing was changed: the form is too old, or not from this registry.",
        "Send it from a fresh page.",
    )
}

/// Runs `work` for a person who is signed in. Anyone else signs in first, and comes back to the page.
pub(super) fn signed_in(request: &Request<'_>, work: impl FnOnce(&Holder) -> Result<Response>) -> Result<Response> {
    let lapsed = if request.head.method == "POST" { "&lapsed=1" } else { "" };
    request
        .holder
        .as_ref()
        .map_or_else(|| Ok(Redirect::to(&(sign_in_link(here(request.head)) + lapsed)).into_response()), work)
}

/// The same for a form of ours.
pub(super) fn received(
    request: &Request<'_>,
    work: impl FnOnce(&Holder, &Fields) -> Result<Response>,
) -> Result<Response> {
    let fields = Fields::posted(request)?;
    signed_in(request, |holder| match hash(&holder.form_secret()) == hash(fields.get("form_secret")) {
        true => work(holder, &fields),
        false => Err(foreign()),
    })
}

/// Sends the browser to the form's page, so that a reload sends nothing.
pub(super) fn back(request: &Request<'_>) -> Response {
    Redirect::to(here(request.head)).into_response()
}

/// The fields that nobody types.
pub(super) fn fixed(holder: &Holder, fields: &[(&str, &str)]) -> Markup {
    html! { (hidden(&[("form_secret", &holder.form_secret())])) (hidden(fields)) }
}

pub(super) fn form(holder: &Holder, fields: &[(&str, &str)], controls: Markup) -> Markup {
    html! { form.row method="post" { (fixed(holder, fields)) (controls) } }
}
