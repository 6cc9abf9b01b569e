//! From configuration and parameters to one request. A parameter is always data: it cannot
//! change the host, add a header, or break out of its place.

use std::{collections::BTreeMap, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use serde_json::Value;
use url::Url;

use super::{
    auth::Auth,
    body::{self, Body, form_pairs},
    placement::{Place, Placement},
};
use crate::{
    Call, Chain, Code, Digest, Error, Library, Needs, Object, Problem, Result,
    http_client::Retry,
    implied::{self, parse_url},
    json::plain,
    primitives::{
        percent_encode,
        scope::{Filled, Scope},
    },
    template::{Piece, pieces},
};

pub(in crate::primitives) struct Config<'a> {
    chain: &'a Chain,
    url: String,
    /// Where the scheme, host and port end in `url`.
    authority_end: usize,
    method: Option<String>,
    headers: Object,
    query: Object,
    cookies: Object,
    placements: Vec<Placement>,
    /// Where the parameters go that have no placement.
    rest: Option<Place>,
    content_type: Option<String>,
    pub(super) auth: Option<Auth>,
    pub(super) event: Option<String>,
    pub(super) retry: Retry,
    pub(super) timeout: Duration,
}

pub(in crate::primitives) struct Prepared {
    pub(super) method: Method,
    pub(in crate::primitives) url: Url,
    pub(in crate::primitives) headers: HeaderMap,
    pub(super) body: Option<Vec<u8>>,
    /// Whether it carries credentials.
    pub(super) is_private: bool,
}

type Placed<'a> = [(Placement, &'a Value)];

fn at<'a, 'b>(place: Place, placed: &'a Placed<'b>) -> impl Iterator<Item = &'a (Placement, &'b Value)> {
    placed.iter().filter(move |(placement, _)| placement.place == place)
}

impl<'a> Config<'a> {
    pub(in crate::primitives) fn of(chain: &'a Chain) -> Result<Self, Problem> {
        let url: String = chain.setting("url")?.ok_or_else(|| chain.problem("url", "is missing"))?;
        let config = Self {
            authority_end: implied::authority(&url, chain)?.len(),
            method: chain.setting("method")?,
            headers: chain.setting("headers")?.unwrap_or_default(),
            query: chain.setting("query")?.unwrap_or_default(),
            cookies: chain.setting("cookies")?.unwrap_or_default(),
            placements: chain.setting("parameters")?.unwrap_or_default(),
            rest: chain.setting("rest")?,
            content_type: chain.setting("content_type")?,
            auth: chain.setting("auth")?,
            event: chain.setting("event")?,
            retry: chain.setting("retry")?.unwrap_or_default(),
            timeout: chain.time_limit("timeout", 30.0)?,
            chain,
            url,
        };
        let placed = config
            .placements
            .iter()
            .filter(|placement| placement.place == Place::Header)
            .map(|placement| &placement.name);
        let is_wrong = |name: &&String| HeaderName::try_from(*name).is_err() || name.eq_ignore_ascii_case("host");
        if let Some(name) = config.headers.keys().chain(placed).find(is_wrong) {
            return Err(chain.problem("headers", format_args!("cannot set {name:?}")));
        } else if !matches!(config.rest, None | Some(Place::Query | Place::Field)) {
            return Err(chain.problem("rest", "must be `query` or `field`"));
        } else if config.auth.as_ref().is_some_and(|auth| auth.token_url().is_err()) {
            return Err(chain.problem("auth", "needs a `token_url` that is a fixed http:// or https:// address"));
        }
        Ok(config)
    }

    /// The scheme, host and port as the author wrote them.
    pub(super) fn authority(&self) -> &str {
        &self.url[..self.authority_end]
    }

    pub(super) fn takes_files(&self) -> bool {
        self.placements.iter().any(|placement| placement.file)
    }

    /// Where the request goes whatever the parameters, and the secrets that name that place.
    pub(super) fn origin(&self, library: &Library) -> Result<(Url, BTreeMap<String, bool>)> {
        let (none, authority) = (Object::new(), Value::from(self.authority()));
        let named_by = if self.authority().contains("${") {
            implied::secrets(self.chain, [], [&authority])
        } else {
            BTreeMap::new()
        };
        let mut scope = Scope::new(self.chain, &none);
        scope.resolve(named_by.clone(), library)?;
        let origin = parse_url(&scope.text(self.authority())).ok_or_else(|| {
            self.chain.invalid(self.chain.problem("url", "does not come to an http:// or https:// address"))
        })?;
        // Secrets in the chain's `env` that the address does not use must not keep it from being shown.
        let is_own = scope.fill(self.authority()).all(|filled| matches!(filled, Filled::Trusted(_)))
            && !pieces(self.authority())
                .any(|(piece, _)| matches!(piece, Piece::Variable(name, _) if named_by.contains_key(name)));
        Ok((origin, if is_own { BTreeMap::new() } else { named_by }))
    }

    /// Each given parameter that has a place, in the order of the configuration.
    fn placed<'p>(&self, parameters: &'p Object) -> Vec<(Placement, &'p Value)> {
        let listed = self
            .placements
            .iter()
            .filter_map(|placement| Some((placement.clone(), parameters.get(placement.parameter())?)));
        // An undeclared parameter with the wire name of a declared one could override it.
        let is_free =
            |name: &str, place| {
                !self.placements.iter().any(|placement| {
                    placement.parameter() == name || (placement.name == name && placement.place == place)
                }) && (place != Place::Query || !self.query.contains_key(name))
            };
        let rest = parameters.iter().filter_map(|(name, value)| {
            self.rest.filter(|&place| is_free(name, place)).map(|place| (Placement::new(name, place), value))
        });
        listed.chain(rest).collect()
    }

    pub(in crate::primitives) fn prepare(&self, parameters: &Object, needs: &Needs, call: &Call) -> Result<Prepared> {
        let (library, placed) = (&call.library, self.placed(parameters));
        let mut scope = Scope::new(self.chain, parameters);
        scope.resolve(implied::secrets_of_request(self.chain), library)?;
        let url = self.address(&scope, &placed)?;
        let approved = match &needs.bindings[..] {
            [] => self.origin(library)?.0.origin() == url.origin(),
            bindings => bindings.contains(&Digest::of([url.origin().ascii_serialization()]).to_string()),
        };
        if !approved {
            let message = "The request would go to a host that was not approved.";
            return Err(Error::new(Code::Denied, message, "Call again."));
        }

        crate::ConsolePort::refuse_request(&url, library.places())?;

        // What the configuration sets comes last, and so wins.
        let given = at(Place::Header, &placed).filter(|(_, value)| !value.is_null());
        let mut fields: Vec<_> =
            given.map(|(placement, value)| (placement.name.clone(), placement.text(value))).collect();
        let filled = |fields: &Object| {
            let filled = fields.iter().filter_map(|(name, value)| Some((name.clone(), scope.value(value)?)));
            filled
                .filter(|(_, value)| !value.is_null() && value != "")
                .map(|(name, value)| (name, plain(&value)))
                .collect()
        };
        let (written, baked): (Vec<_>, Vec<_>) = (filled(&self.headers), filled(&self.cookies));
        fields.extend(written);
        let mut cookies: Vec<_> =
            at(Place::Cookie, &placed).flat_map(|(placement, value)| placement.pairs(value)).collect();
        cookies.extend(baked.iter().map(|(name, value)| format!("{name}={}", value.replace(';', "%3B"))));
        fields.extend((!cookies.is_empty()).then(|| ("Cookie".into(), cookies.join("; "))));
        fields.extend(self.auth.as_ref().map(|auth| auth.header(&scope, call)).transpose()?.flatten());

        let declared = fields.iter().rfind(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let declared = declared.map(|(_, value)| value.as_str()).or(self.content_type.as_deref());
        let body = self.body(&placed, declared, &scope, library)?;
        fields.extend(body.as_ref().and_then(|body| Some(("Content-Type".into(), body.content_type.clone()?))));
        let mut headers = HeaderMap::new();
        for (name, value) in fields {
            let (Ok(key), Ok(value)) = (HeaderName::try_from(&name), HeaderValue::try_from(value)) else {
                let message = format!("The header {name:?} would hold a line break or a control character.");
                return Err(Error::parameters(message, "Take it out of the value."));
            };
            headers.insert(key, value);
        }
        let usual = if body.is_some() { "POST" } else { "GET" };
        let method = scope.text(self.method.as_deref().unwrap_or(usual)).to_uppercase().parse();
        let method: Method =
            method.map_err(|_| Error::parameters("The HTTP method is not one.", "Use GET, POST or their like."))?;
        if body.is_none() && [Method::POST, Method::PUT, Method::PATCH].contains(&method) {
            // Some servers refuse such a request unless it says that it is empty.
            headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        let is_private = !scope.secrets.is_empty()
            || self.auth.is_some()
            || [header::AUTHORIZATION, header::COOKIE].iter().any(|name| headers.contains_key(name));
        Ok(Prepared { method, url, headers, body: body.map(|body| body.bytes), is_private })
    }

    fn body(
        &self,
        placed: &Placed<'_>,
        declared: Option<&str>,
        scope: &Scope<'_>,
        library: &Library,
    ) -> Result<Option<Body>> {
        let fixed = self.chain.config().get("fields").and_then(|fields| scope.value(fields)).unwrap_or_default();
        let mut fields: Vec<_> =
            at(Place::Field, placed).filter(|(field, _)| fixed.get(&field.name).is_none()).cloned().collect();
        fields.extend(
            fixed.as_object().into_iter().flatten().map(|(name, value)| (Placement::new(name, Place::Field), value)),
        );
        match at(Place::Body, placed).find(|(_, value)| !value.is_null()) {
            Some((placement, value)) => body::of_value(placement, value, declared, library).map(Some),
            None if !fields.is_empty() => body::of_fields(&fields, declared, library).map(Some),
            None => Ok(self.chain.config().get("body").and_then(|written| body::of_template(written, declared, scope))),
        }
    }

    fn address(&self, scope: &Scope<'_>, placed: &Placed<'_>) -> Result<Url> {
        let mut rest = self.url[self.authority_end..].to_owned();
        // An empty path segment would send the request to another route.
        let empty =
            |name: &str| Error::parameters(format!("`{name}` is missing or empty."), "It is part of the URL: give it.");
        for placement in self.placements.iter().filter(|placement| placement.place == Place::Path) {
            let value = at(Place::Path, placed).find(|(other, value)| other.name == placement.name && !value.is_null());
            let text = value.map(|(_, value)| placement.text(value)).filter(|text| !text.is_empty());
            let text = text.ok_or_else(|| empty(placement.parameter()))?;
            rest = rest.replace(&format!("{{{}}}", placement.name), &text);
        }
        let (path, query) = rest.split_once('?').unwrap_or((&rest, ""));
        let mut address = scope.text(self.authority());
        if address.ends_with('/') && path.starts_with('/') {
            address.pop();
        }
        let is_emptied =
            |part: &&str| matches!(scope.fill(part).collect::<Vec<_>>()[..], [Filled::Given(value)] if value == "");
        if let Some(segment) = path.split('/').find(is_emptied) {
            return Err(empty(segment.trim_matches(['$', '{', '}'])));
        }
        let path = scope.escaped(path, percent_encode);
        // No escaping keeps a server from reading `.` and `..` as steps through the path.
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
        pairs.extend(at(Place::Query, placed).flat_map(|(placement, value)| placement.pairs(value)));
        let is_unset =
            |template: &Value| template.as_str().is_some_and(|t| t.ends_with(":-}") && scope.text(t).is_empty());
        let own: Value = self.query.iter().filter(|(_, value)| !is_unset(value)).map(|(k, v)| (k, v.clone())).collect();
        pairs.extend(scope.value(&own).iter().flat_map(form_pairs));
        if !pairs.is_empty() {
            address = format!("{address}{}{}", if address.contains('?') { '&' } else { '?' }, pairs.join("&"));
        }
        parse_url(&address).ok_or_else(|| self.chain.invalid(self.chain.problem("url", "does not come to an address")))
    }
}
