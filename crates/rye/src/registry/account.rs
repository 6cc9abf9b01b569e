//! `login` by the device flow of RFC 8628, `logout`, `whoami` and `keys`.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use lilux::{Code, Digest, Error, Overwrite, Result};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Parameters, Registry, clip, connection::token_variable, spell};
use crate::signature::keys;

const FORMAT_VERSION: u32 = 1;
const CLIENT_ID: (&str, &str) = ("client_id", "rye-lilux");
/// The RFC's default for the interval, and what `slow_down` adds to it.
const STEP_SECONDS: u64 = 5;

/// A login under way. Times are in seconds since 1970.
#[derive(Serialize, Deserialize)]
struct Session {
    version: u32,
    device_code: String,
    user_code: String,
    page: String,
    interval: u64,
    next_poll: u64,
    expires: u64,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Session {
    fn path(registry: &Registry<'_>) -> PathBuf {
        registry.library().places().state.join(format!("sessions/{}.json", Digest::of([&registry.url])))
    }

    fn read(registry: &Registry<'_>) -> Option<Self> {
        let own: Self = serde_json::from_slice(&std::fs::read(Self::path(registry)).ok()?).ok()?;
        (own.version == FORMAT_VERSION && own.expires > now()).then_some(own)
    }

    fn start(registry: &Registry<'_>) -> Result<Self> {
        let request = registry.request(Method::POST, &["oauth", "device_authorization"])?.form(&[CLIENT_ID]);
        let (status, reply) = registry.exchange(request)?;
        if !status.is_success() {
            return Err(registry.refusal(status, &reply));
        }
        let user_code = clip(&reply["user_code"], 20).replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "");
        Ok(Self {
            version: FORMAT_VERSION,
            device_code: clip(&reply["device_code"], 500),
            // The address in the server's reply is not used, since the person types a password on this page.
            page: format!("{}/device?user_code={user_code}", registry.url),
            user_code,
            interval: reply["interval"].as_u64().unwrap_or(STEP_SECONDS).clamp(1, 60),
            next_poll: 0,
            expires: now() + reply["expires_in"].as_u64().unwrap_or(0).min(3600),
        })
    }

    /// The token, once the person has approved.
    fn poll(&mut self, registry: &Registry<'_>) -> Result<Option<String>> {
        let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:device_code");
        let form = [CLIENT_ID, grant, ("device_code", &self.device_code)];
        let (status, reply) = registry.exchange(registry.request(Method::POST, &["oauth", "token"])?.form(&form))?;
        match reply["error"].as_str() {
            Some("authorization_pending") => {}
            Some("slow_down") => self.interval += STEP_SECONDS,
            _ if status.as_u16() > 400 => return Err(registry.refusal(status, &reply)),
            error => {
                registry.library().remove(&Self::path(registry))?;
                let why =
                    if error == Some("access_denied") { "The login was declined." } else { "The login has expired." };
                let ended = || Error::new(Code::Denied, why, spell(json!({"action": "login"}), registry.call));
                return reply["access_token"].as_str().map(|token| Some(token.into())).ok_or_else(ended);
            }
        }
        // The clock counts whole seconds, so one is added to be sure that the interval has passed.
        self.next_poll = now() + self.interval + 1;
        Ok(None)
    }

    fn keep(&self, registry: &Registry<'_>) -> Result<Value> {
        registry.library().write(&Self::path(registry), json!(self).to_string().as_bytes(), Overwrite::Yes)?;
        let again = spell(json!({"action": "login"}), registry.call);
        let next = format!("Ask the person to open the page, sign in and approve this code. Then: {again}");
        Ok(json!({"state": "pending", "verification_uri": self.page, "user_code": self.user_code, "next": next}))
    }
}

pub(super) fn login(parameters: &Parameters, registry: &Registry<'_>) -> Result<Value> {
    if token_variable(registry.library()).is_some() {
        return whoami(parameters, registry);
    }
    let Some(mut session) = Session::read(registry) else { return Session::start(registry)?.keep(registry) };
    let deadline = now() + parameters.wait as u64;
    while session.next_poll <= deadline {
        registry.call.sleep(Duration::from_secs(session.next_poll.saturating_sub(now())))?;
        if let Some(token) = session.poll(registry)? {
            let place = registry.keep_token(Some(&token))?;
            let mut result = whoami(parameters, &Registry::open(registry.call)?)?;
            result["token_kept_in"] = place.into();
            return Ok(result);
        }
    }
    session.keep(registry)
}

pub(super) fn logout(_: &Parameters, registry: &Registry<'_>) -> Result<Value> {
    if token_variable(registry.library()).is_some() {
        return Err(Error::new(Code::Denied, "The token is in RYE_REGISTRY_TOKEN.", "Ask the person to unset it."));
    }
    registry.library().remove(&Session::path(registry))?;
    let mut result = json!({"state": "logged_out", "registry": registry.url});
    if registry.has_token() {
        if let Err(error) = registry.send(registry.request(Method::DELETE, &["tokens", "current"])?) {
            result["warning"] = format!("The token is forgotten here, but could not be revoked. {error}").into();
        }
        registry.keep_token(None)?;
    }
    Ok(result)
}

pub(super) fn whoami(_: &Parameters, registry: &Registry<'_>) -> Result<Value> {
    if !registry.has_token() {
        let next = spell(json!({"action": "login"}), registry.call);
        return Ok(json!({"state": "logged_out", "registry": registry.url, "next": next}));
    }
    let me = registry.get(&["me"])?;
    Ok(json!({"state": "logged_in", "registry": registry.url, "account": me["account"], "scopes": me["scopes"]}))
}

pub(super) fn keys(parameters: &Parameters, registry: &Registry<'_>) -> Result<Value> {
    let account = parameters.owner.as_deref().map_or_else(|| registry.account(), |owner| Ok(owner.to_lowercase()))?;
    let ask = |what: String, effect| super::consent(&format!("{what} at {}", registry.url), effect, registry.call);
    if parameters.add {
        let key = keys::own(registry.library())?;
        ask(format!("add this machine's key {key} to your account"), "It can then sign releases in your name.")?;
        registry.write(Method::POST, &["keys"], &json!({"key": key}))?;
    }
    let endings = [
        (&parameters.retire, "retire", "retired", "It can sign no new release. Its releases stay good."),
        (&parameters.revoke, "revoke", "revoked", "Every release that it has signed will be refused."),
    ];
    for (given, verb, state, effect) in endings {
        if let Some(given) = given {
            let id = keys::parse_public(given).map_or_else(|| given.trim().to_owned(), |key| keys::id(&key));
            ask(format!("{verb} the key {given:?} for good"), effect)?;
            registry.write(Method::PATCH, &["keys", &id], &json!({"state": state}))?;
        }
    }
    let listed = registry.get(&["accounts", &account, "keys"])?["keys"].take();
    let own = keys::public_key(registry.library()).map(|key| keys::spell(&key));
    Ok(json!({"account": account, "keys": listed, "this_machine": own}))
}
