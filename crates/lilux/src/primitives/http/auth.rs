//! An HTTP tool's `auth`.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Method, header};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::body::form_pairs;
use crate::{
    Call, Code, Digest, Error, Result, error::shorten, http_client::Retry, implied::parse_url, primitives::scope::Scope,
};

const TOKEN_PATIENCE: Duration = Duration::from_secs(30);
/// For a token whose server does not say.
const ASSUMED_LIFE: u64 = 300;

/// Access tokens and their ends, by the digest of what they were asked for with.
static TOKENS: Mutex<BTreeMap<String, (String, Instant)>> = Mutex::new(BTreeMap::new());

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Auth {
    Bearer {
        token: String,
    },
    ApiKey {
        key: String,
        header: Option<String>,
    },
    Basic {
        username: String,
        password: String,
    },
    /// The client credentials grant of RFC 6749.
    Oauth2 {
        token_url: String,
        client_id: String,
        client_secret: String,
        scope: Option<String>,
    },
    None,
}

impl Auth {
    /// Where else the credentials go. `Err` if that is not a fixed address.
    pub(super) fn token_url(&self) -> Result<Option<Url>, ()> {
        let Self::Oauth2 { token_url, .. } = self else { return Ok(None) };
        parse_url(token_url).filter(|_| !token_url.contains('{')).map(Some).ok_or(())
    }

    /// Credentials that come to nothing, as an unset `${NAME:-}` does, are not sent.
    pub(super) fn header(&self, scope: &Scope<'_>, call: &Call) -> Result<Option<(String, String)>> {
        let given = |template: &str| Some(scope.text(template)).filter(|text| !text.is_empty());
        let authorization = |value| ("Authorization".to_owned(), value);
        Ok(match self {
            Self::Bearer { token } => given(token).map(|token| authorization(format!("Bearer {token}"))),
            Self::ApiKey { key, header } => {
                given(key).map(|key| (header.as_deref().unwrap_or("X-API-Key").into(), key))
            }
            Self::Basic { username, password } => (given(username).or(given(password)))
                .map(|_| authorization(basic(&scope.text(username), &scope.text(password), call))),
            Self::Oauth2 { client_id, client_secret, scope: asked, .. } => {
                let (Ok(Some(url)), Some(id)) = (self.token_url(), given(client_id)) else { return Ok(None) };
                let token = token(url, &id, &scope.text(client_secret), asked.as_deref().and_then(given), call)?;
                Some(authorization(format!("Bearer {token}")))
            }
            Self::None => None,
        })
    }
}

fn basic(username: &str, password: &str, call: &Call) -> String {
    let credentials = BASE64_STANDARD.encode(format!("{username}:{password}"));
    call.library.secrets().conceal("credentials", &credentials);
    format!("Basic {credentials}")
}

/// A server has refused `authorization`, so the next call asks for a new token.
pub(super) fn discard(authorization: &HeaderValue) {
    TOKENS.lock().retain(|_, (token, _)| !authorization.as_bytes().ends_with(token.as_bytes()));
}

/// Servers take a client's credentials in the form or in a header, and do not say which.
fn token(url: Url, id: &str, secret: &str, scope: Option<String>, call: &Call) -> Result<String> {
    let key = Digest::of([url.as_str(), id, secret, scope.as_deref().unwrap_or("")]).to_string();
    if let Some((token, _)) = TOKENS.lock().get(&key).filter(|(_, end)| *end > Instant::now()) {
        return Ok(token.clone());
    }
    let ask = |in_form: bool| {
        let (own_id, own_secret) = (in_form.then_some(id), in_form.then_some(secret));
        let form = json!({"grant_type": "client_credentials", "client_id": own_id, "client_secret": own_secret, "scope": scope});
        let mut request = reqwest::Request::new(Method::POST, url.clone());
        let headers = request.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        let credentials = (!in_form).then(|| HeaderValue::try_from(basic(id, secret, call)).ok()).flatten();
        headers.extend(credentials.map(|value| (header::AUTHORIZATION, value)));
        *request.body_mut() = Some(form_pairs(&form).join("&").into());
        *request.timeout_mut() = Some(TOKEN_PATIENCE);
        call.wait(Retry::default().send(request, Instant::now() + TOKEN_PATIENCE, 1 << 20))
    };
    let reply = ask(true).and_then(|reply| if reply.status.is_client_error() { ask(false) } else { Ok(reply) })?;
    let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let Some(token) = answer["access_token"].as_str().filter(|token| !token.is_empty()) else {
        let cause = shorten(answer["error"].as_str().unwrap_or("no access token"), 200);
        let message = format!("{url} answered {}: {cause}", reply.status);
        return Err(Error::new(Code::Failed, message, "Ask the person to check the tool's client id and secret."));
    };
    call.library.secrets().conceal("access token", token);
    let life = Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(ASSUMED_LIFE).min(24 * 3600));
    TOKENS.lock().insert(key, (token.into(), Instant::now() + life.mul_f64(0.9)));
    Ok(token.into())
}
