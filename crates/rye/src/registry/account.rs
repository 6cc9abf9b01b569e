//! `login` by the device flow of RFC 8628, `logout`, `whoami` and `keys`.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use lilux::{Code, Digest, Error, Overwrite, Result};
use reqwest::Method;
use rye_format::{
    api::{self, AddKey, EndKey, KeyState, Login, Me, Token},
    signature::{key_id, spell_key},
};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::json;

use super::{Parameters, Registry, clip, spell};
use crate::signature::keys;

const FORMAT_VERSION: u32 = 1;
const CLIENT_ID: (&str, &str) = ("client_id", "rye-lilux");
/// The RFC's default for the interval, and what `slow_down` adds to it.
const STEP_SECONDS: u64 = 5;

/// Who this machine is at a registry.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Account {
    /// A login waits until the person approves this code on this page.
    Pending { verification_uri: String, user_code: String, next: String },
    /// It has a token of this account, with these scopes.
    LoggedIn {
        registry: String,
        account: String,
        scopes: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        token_kept_in: Option<String>,
    },
    /// It has no token.
    LoggedOut {
        registry: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
    },
}

#[derive(Serialize)]
pub(super) struct Keys {
    account: String,
    keys: Vec<api::Key>,
    this_machine: Option<String>,
}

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
        let label = format!("rye-lilux on {}", gethostname::gethostname().to_string_lossy());
        let request =
            registry.request(Method::POST, &["oauth", "device_authorization"])?.form(&[CLIENT_ID, ("label", &label)]);
        let reply: Login = registry.exchange(request)?.map_err(|refusal| registry.refusal(refusal))?;
        let user_code = clip(&reply.user_code, 20).replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "");
        Ok(Self {
            version: FORMAT_VERSION,
            device_code: clip(&reply.device_code, 500),
            // The address in the server's reply is not used, since the person types a password on this page.
            page: format!("{}/device?user_code={user_code}", registry.url),
            user_code,
            interval: reply.interval.unwrap_or(STEP_SECONDS).clamp(1, 60),
            next_poll: 0,
            expires: now() + reply.expires_in.min(3600),
        })
    }

    /// The token, once the person has approved.
    fn poll(&mut self, registry: &Registry<'_>) -> Result<Option<String>> {
        let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:device_code");
        let form = [CLIENT_ID, grant, ("device_code", &self.device_code)];
        match registry.exchange(registry.request(Method::POST, &["oauth", "token"])?.form(&form))? {
            Err((_, refused)) if refused.error == "authorization_pending" => {}
            Err((_, refused)) if refused.error == "slow_down" => self.interval += STEP_SECONDS,
            Err(refusal) if refusal.0.as_u16() > 400 => return Err(registry.refusal(refusal)),
            last => {
                registry.library().disk().remove(&Self::path(registry))?;
                return last.map(|token: Token| Some(token.access_token)).map_err(|(_, refused)| {
                    let why = if refused.error == "access_denied" {
                        "The login was declined."
                    } else {
                        "The login has expired."
                    };
                    Error::new(Code::Denied, why, spell(json!({"action": "login"}), registry.call))
                });
            }
        }
        // The clock counts whole seconds, so one is added to be sure that the interval has passed.
        self.next_poll = now() + self.interval + 1;
        Ok(None)
    }

    fn keep(&self, registry: &Registry<'_>) -> Result<Account> {
        registry.library().disk().write(&Self::path(registry), json!(self).to_string().as_bytes(), Overwrite::Yes)?;
        let again = spell(json!({"action": "login"}), registry.call);
        let next = format!("Ask the person to open the page, sign in and approve this code. Then: {again}");
        Ok(Account::Pending { verification_uri: self.page.clone(), user_code: self.user_code.clone(), next })
    }
}

pub(super) fn login(parameters: &Parameters, registry: &Registry<'_>) -> Result<Account> {
    if registry.has_variable {
        return whoami(registry);
    }
    let Some(mut session) = Session::read(registry) else { return Session::start(registry)?.keep(registry) };
    let deadline = now() + parameters.wait as u64;
    while session.next_poll <= deadline {
        registry.call.sleep(Duration::from_secs(session.next_poll.saturating_sub(now())))?;
        if let Some(token) = session.poll(registry)? {
            let place = registry.keep_token(Some(&token))?;
            return logged_in(Some(place), &Registry::open(registry.call)?);
        }
    }
    session.keep(registry)
}

pub(super) fn logout(registry: &Registry<'_>) -> Result<Account> {
    if registry.has_variable {
        return Err(Error::new(Code::Denied, "The token is in RYE_REGISTRY_TOKEN.", "Ask the person to unset it."));
    }
    registry.library().disk().remove(&Session::path(registry))?;
    let mut warning = None;
    if registry.has_token() {
        let revoked = registry.send::<IgnoredAny>(registry.request(Method::DELETE, &["tokens", "current"])?);
        warning = revoked.err().map(|error| format!("The token is forgotten here, but could not be revoked. {error}"));
        registry.keep_token(None)?;
    }
    Ok(Account::LoggedOut { registry: registry.url.clone(), next: None, warning })
}

pub(super) fn whoami(registry: &Registry<'_>) -> Result<Account> {
    if registry.has_token() {
        return logged_in(None, registry);
    }
    let next = Some(spell(json!({"action": "login"}), registry.call));
    Ok(Account::LoggedOut { registry: registry.url.clone(), next, warning: None })
}

fn logged_in(token_kept_in: Option<String>, registry: &Registry<'_>) -> Result<Account> {
    let Me { account, scopes } = registry.get(&["me"])?;
    Ok(Account::LoggedIn { registry: registry.url.clone(), account, scopes, token_kept_in })
}

pub(super) fn keys(parameters: &Parameters, registry: &Registry<'_>) -> Result<Keys> {
    let account = parameters.owner.as_deref().map_or_else(|| registry.account(), |owner| Ok(owner.to_lowercase()))?;
    let ask = |what: String, effect| super::consent(&format!("{what} at {}", registry.url), effect, registry.call);
    if parameters.add {
        let key = keys::own(registry.library())?;
        ask(format!("add this machine's key {key} to your account"), "It can then sign releases in your name.")?;
        registry.write(Method::POST, &["keys"], &AddKey { key })?;
    }
    let endings = [
        (&parameters.retire, "retire", KeyState::Retired, "It can sign no new release. Its releases stay good."),
        (&parameters.revoke, "revoke", KeyState::Revoked, "Every release that it has signed will be refused."),
    ];
    for (given, verb, state, effect) in endings {
        if let Some(given) = given {
            let id = keys::parse_public(given).map_or_else(|| given.trim().to_owned(), |key| key_id(&key));
            ask(format!("{verb} the key {given:?} for good"), effect)?;
            registry.write(Method::PATCH, &["keys", &id], &EndKey { state })?;
        }
    }
    let api::Keys { keys } = registry.get(&["accounts", &account, "keys"])?;
    let this_machine = keys::public_key(registry.library()).unwrap_or_default().as_ref().map(spell_key);
    Ok(Keys { account, keys, this_machine })
}
