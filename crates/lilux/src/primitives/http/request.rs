//! From configuration and parameters to one request. A parameter is always data: it cannot
//! change the host, add a header, or break out of its place.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::retry::Retry;
use crate::{
    Chain, Code, Digest, Error, Library, Object, Problem, Result, Run,
    primitives::{
        config_problem, invalid, percent_encode,
        scope::{Filled, Scope, implied_secrets, plain},
        setting,
        template::{Piece, pieces},
        time_limit,
    },
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Auth {
    Bearer { token: String },
    ApiKey { key: String, header: Option<String> },
    Basic { username: String, password: String },
    None,
}

pub(super) struct Config<'a> {
    chain: &'a Chain,
    url: String,
    /// Where the scheme, host and port end in `url`.
    authority_end: usize,
    method: String,
    headers: Object,
    query: Object,
    auth: Option<Auth>,
    pub(super) retry: Retry,
    pub(super) timeout: Duration,
}

pub(super) struct Prepared {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) body: Option<String>,
    /// Whether it carries credentials.
    pub(super) is_private: bool,
}

impl<'a> Config<'a> {
    pub(super) fn of(chain: &'a Chain) -> Result<Self, Problem> {
        let url: String = setting(chain, "url")?.ok_or_else(|| config_problem(chain, "url", "is missing"))?;
        let (mut authority_end, mut is_literal) = (0, true);
        for (piece, source) in pieces(&url) {
            match piece {
                Piece::Text(text) => {
                    let from = text.find("://").map_or(0, |at| at + 3);
                    if let Some(end) = text[from..].find(['/', '?', '#']) {
                        authority_end += from + end;
                        break;
                    }
                }
                Piece::Variable(name, _) if !chain.declares(name) => is_literal = false,
                _ => {
                    return Err(config_problem(
                        chain,
                        "url",
                        format_args!("has {source} in its host, which must be fixed"),
                    ));
                }
            }
            authority_end += source.len();
        }
        if is_literal && parse_url(&url[..authority_end]).is_none() {
            return Err(config_problem(chain, "url", "must start with http:// or https:// and a host"));
        }
        let headers: Object = setting(chain, "headers")?.unwrap_or_default();
        let is_wrong = |name: &&String| HeaderName::try_from(*name).is_err() || name.eq_ignore_ascii_case("host");
        if let Some(name) = headers.keys().find(is_wrong) {
            return Err(config_problem(chain, "headers", format_args!("cannot set {name:?}")));
        }
        Ok(Self {
            method: setting(chain, "method")?.unwrap_or_else(|| "GET".into()),
            query: setting(chain, "query")?.unwrap_or_default(),
            auth: setting(chain, "auth")?,
            retry: setting(chain, "retry")?.unwrap_or_default(),
            timeout: time_limit(chain, 30.0)?,
            chain,
            url,
            authority_end,
            headers,
        })
    }

    /// The scheme, host and port as the author wrote them.
    pub(super) fn authority(&self) -> &str {
        &self.url[..self.authority_end]
    }

    pub(super) fn secrets(&self) -> BTreeMap<String, bool> {
        let keys = ["url", "method", "headers", "query", "body", "auth"];
        implied_secrets(self.chain, [], keys.into_iter().filter_map(|key| self.chain.config().get(key)))
    }

    /// Where the request goes whatever the parameters, and the secrets that name that place.
    pub(super) fn origin(&self, library: &Library) -> Result<(Url, BTreeMap<String, bool>)> {
        let (none, authority) = (Object::new(), Value::from(self.authority()));
        let named_by = if self.authority().contains("${") {
            implied_secrets(self.chain, [], [&authority])
        } else {
            BTreeMap::new()
        };
        let mut scope = Scope::new(self.chain, &none);
        scope.resolve(named_by.clone(), library)?;
        let origin = parse_url(&scope.text(self.authority())).ok_or_else(|| {
            invalid(self.chain, config_problem(self.chain, "url", "does not come to an http:// or https:// address"))
        })?;
        Ok((origin, named_by))
    }

    pub(super) fn prepare(&self, run: &Run<'_>, library: &Library) -> Result<Prepared> {
        let mut scope = Scope::new(self.chain, run.parameters());
        scope.resolve(self.secrets(), library)?;
        let url = self.address(&scope)?;
        let approved = match &run.needs().bindings[..] {
            [] => self.origin(library)?.0.origin() == url.origin(),
            bindings => bindings.contains(&Digest::of([url.origin().ascii_serialization()]).to_string()),
        };
        if !approved {
            return Err(Error::new(
                Code::Denied,
                "The request would go to a host that was not approved.",
                "Call again.",
            ));
        }
        let method = scope.text(&self.method).to_uppercase();
        let method = method
            .parse()
            .map_err(|_| Error::parameters("The HTTP method is not one.", "Use GET, POST or their like."))?;

        let filled = self.headers.iter().filter_map(|(name, value)| Some((name.clone(), scope.value(value)?)));
        let mut fields: Vec<_> =
            filled.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name, plain(&value))).collect();
        fields.extend(self.auth.as_ref().and_then(|auth| auth.header(&scope, library)));
        let mut headers = HeaderMap::new();
        for (name, value) in fields {
            let (Ok(key), Ok(value)) = (HeaderName::try_from(&name), HeaderValue::try_from(value)) else {
                let message = format!("The header {name:?} would hold a line break or a control character.");
                return Err(Error::parameters(message, "Take it out of the value."));
            };
            headers.insert(key, value);
        }
        let body = self.chain.config().get("body").and_then(|template| body(template, &scope, &mut headers));
        let is_private =
            !scope.secrets.is_empty() || self.auth.is_some() || headers.contains_key(header::AUTHORIZATION);
        Ok(Prepared { method, url, headers, body, is_private })
    }

    fn address(&self, scope: &Scope<'_>) -> Result<Url> {
        let rest = &self.url[self.authority_end..];
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut address = scope.text(self.authority());
        if address.ends_with('/') && path.starts_with('/') {
            address.pop();
        }
        let path = scope.escaped(path, percent_encode);
        // No escape keeps these two from being read as steps through the path.
        if path.split('/').any(|segment| matches!(segment, "." | "..")) {
            return Err(Error::parameters("A value in the URL's path is `.` or `..`.", "Give a real name."));
        }
        address += &path;

        let is_absent = |pair: &&str| {
            let value = pair.split_once('=').map_or(*pair, |(_, value)| value);
            matches!(scope.fill(value).collect::<Vec<_>>()[..], [Filled::Absent | Filled::Given(Value::Null)])
        };
        let written = query.split('&').filter(|pair| !pair.is_empty() && !is_absent(pair));
        let mut pairs: Vec<_> = written.map(|pair| scope.escaped(pair, percent_encode)).collect();
        pairs.extend(scope.value(&self.query.clone().into()).iter().flat_map(form_pairs));
        if !pairs.is_empty() {
            address = format!("{address}{}{}", if address.contains('?') { '&' } else { '?' }, pairs.join("&"));
        }
        parse_url(&address)
            .ok_or_else(|| invalid(self.chain, config_problem(self.chain, "url", "does not come to an address")))
    }
}

impl Auth {
    fn header(&self, scope: &Scope<'_>, library: &Library) -> Option<(String, String)> {
        Some(match self {
            Self::Bearer { token } => ("Authorization".into(), format!("Bearer {}", scope.text(token))),
            Self::ApiKey { key, header } => (header.as_deref().unwrap_or("X-API-Key").into(), scope.text(key)),
            Self::Basic { username, password } => {
                let credentials = BASE64_STANDARD.encode(format!("{}:{}", scope.text(username), scope.text(password)));
                library.secrets().conceal("credentials", &credentials);
                ("Authorization".into(), format!("Basic {credentials}"))
            }
            Self::None => return None,
        })
    }
}

fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
}

/// `name=value` for each field. A list repeats its name.
fn form_pairs(fields: &Value) -> Vec<String> {
    let pairs = fields.as_object().into_iter().flatten().flat_map(|(name, value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().filter(|value| !value.is_null()).map(move |value| (name, plain(value)))
    });
    pairs.map(|(name, value)| format!("{}={}", percent_encode(name), percent_encode(&value))).collect()
}

fn body(template: &Value, scope: &Scope<'_>, headers: &mut HeaderMap) -> Option<String> {
    let declared = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("").to_lowercase();
    let is_form = declared.contains("x-www-form-urlencoded");
    let in_json_string = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let looks_like_json = |text: &str| text.trim_start().starts_with("{\"") || text.trim_start().starts_with("{ \"");
    let value = match template.as_str() {
        Some(text) if pieces(text).nth(1).is_some() && is_form => {
            return Some(scope.escaped(text, percent_encode));
        }
        Some(text) if pieces(text).nth(1).is_some() && (declared.contains("json") || looks_like_json(text)) => {
            headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            return Some(scope.escaped(text, in_json_string));
        }
        _ => scope.value(template)?,
    };
    match value {
        Value::Null => None,
        Value::String(text) => Some(text),
        fields if is_form => Some(form_pairs(&fields).join("&")),
        value => {
            headers.entry(header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            Some(value.to_string())
        }
    }
}
