//! What a handler is given, and what it returns.

use std::collections::HashMap;

use axum::{
    body::Bytes,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use rye_format::release::Name;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    database::Db,
    refusal::{Refusal, Result},
    site::Site,
    tokens::{BROWSER, Holder},
};

pub(crate) const COOKIE: &str = "rye_session";

pub(crate) type Handler = fn(&Request<'_>, &mut Db) -> Result<Response>;

pub(crate) struct Request<'a> {
    pub(crate) site: &'a Site,
    pub(crate) head: &'a Parts,
    pub(crate) segments: &'a HashMap<String, String>,
    pub(crate) body: &'a Bytes,
    pub(crate) holder: Option<Holder>,
}

pub(crate) fn is_page(head: &Parts) -> bool {
    !["/api/", "/health", "/openapi.json", "/.well-known/"].iter().any(|start| head.uri.path().starts_with(start))
}

/// A page goes by the cookie, and the API by the bearer token. So no other site can use the API in a visitor's name.
pub(crate) fn authenticate(head: &Parts, db: &mut Db) -> Result<Option<Holder>> {
    let values = |name| head.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    if is_page(head) {
        let mut cookies =
            values(header::COOKIE).flat_map(|all| all.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
        let holder = cookies.find(|(name, _)| *name == COOKIE).map(|(_, token)| Holder::of(token, db)).transpose()?;
        return Ok(holder.flatten().filter(|holder| holder.has(BROWSER)));
    }
    let Some(given) = values(header::AUTHORIZATION).next() else { return Ok(None) };
    let token = given.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let holder = Holder::of(token.map_or("", |(_, token)| token.trim()), db)?.filter(|holder| !holder.has(BROWSER));
    holder.map(Some).ok_or_else(|| Refusal::new(401, "The token is unknown, expired or revoked.", "Log in again."))
}

pub(crate) fn require<'a>(holder: Option<&'a Holder>, scope: Option<&str>) -> Result<&'a Holder> {
    let holder = holder.ok_or_else(|| Refusal::new(401, "This needs a token.", "Log in."))?;
    match scope.filter(|scope| !holder.has(scope)) {
        Some(scope) => Err(Refusal::new(403, format!("The token lacks the scope `{scope}`."), "Use one that has it.")),
        None => Ok(holder),
    }
}

impl Request<'_> {
    pub(crate) fn segment(&self, name: &str) -> &str {
        self.segments.get(name).map_or("", String::as_str)
    }

    pub(crate) fn name(&self) -> Name {
        // An id cannot hold `:`, so in a route that stands for `/`.
        Name {
            owner: self.segment("owner").to_lowercase(),
            kind: self.segment("type").into(),
            id: self.segment("id").replace(':', "/"),
        }
    }

    /// The account whose private and internal items may be shown.
    pub(crate) fn viewer(&self) -> Option<&str> {
        self.holder
            .as_ref()
            .filter(|holder| holder.has("read") || holder.has(BROWSER))
            .map(|holder| holder.account.as_str())
    }

    pub(crate) fn with(&self, scope: &str) -> Result<&Holder> {
        require(self.holder.as_ref(), Some(scope))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// Where people reach this registry.
    pub(crate) fn address(&self) -> String {
        let scheme = self
            .header("x-forwarded-proto")
            .filter(|scheme| self.site.behind_proxy && *scheme == "https")
            .unwrap_or("http");
        self.site.url.clone().unwrap_or_else(|| format!("{scheme}://{}", self.header("host").unwrap_or("localhost")))
    }

    pub(crate) fn query<T: DeserializeOwned>(&self) -> Result<T> {
        serde_urlencoded::from_str(self.head.uri.query().unwrap_or_default())
            .map_err(|error| unreadable("query", &error))
    }

    pub(crate) fn form<T: DeserializeOwned>(&self) -> Result<T> {
        serde_urlencoded::from_bytes(self.body).map_err(|error| unreadable("form", &error))
    }

    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let fields: serde_json::Map<_, _> =
            serde_json::from_slice(self.body).map_err(|error| unreadable("body", &error))?;
        serde_json::from_value(fields.into()).map_err(|error| unreadable("body", &error))
    }
}

fn unreadable(part: &str, error: &dyn std::fmt::Display) -> Refusal {
    Refusal::wrong(format!("The {part} is wrong: {}.", error.to_string().chars().take(200).collect::<String>()))
}

pub(crate) fn reply(status: StatusCode, body: &impl Serialize) -> Response {
    let body = serde_json::to_string(body).expect("every key is a string");
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}
