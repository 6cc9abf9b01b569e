//! A server's tokens, which all of the person's processes share.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use rmcp::transport::auth::{AuthError, AuthorizationManager, CredentialStore, OAuthClientConfig, StoredCredentials};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::{Digest, Library, Result, Table, secrets::SCOPED};

const FORMAT_VERSION: u32 = 1;
/// A token is refreshed when it has this many seconds left, or half its life if that is less.
const MARGIN: u64 = 30;

/// The challenge of each server that has asked for a sign-in which nobody could give, by [`key`].
pub(super) const WANTED: Table<String> = Table::new("sign_ins");

/// In the auth store, under a name that no item can ask for.
#[derive(Clone)]
pub(crate) struct Tokens {
    pub(super) url: Url,
    library: Library,
    /// As they are stored. Every request asks for them, and the keyring is slow.
    known: Arc<Mutex<Value>>,
    /// The secret of a client that the person has registered. It is stored as any other secret is.
    given_secret: Option<String>,
}

pub(super) fn key(url: &Url) -> String {
    Digest::of([url.as_str()]).to_string()[..32].into()
}

fn stored_name(url: &Url) -> String {
    format!("{SCOPED}OAUTH_{}", key(url))
}

impl crate::AuthStore<'_> {
    /// Forgets the tokens from signing in to the MCP server at `url`.
    pub fn sign_out(&self, url: &str) -> Result<()> {
        Url::parse(url).map_or(Ok(()), |url| self.forget(&stored_name(&url)))
    }
}

impl Tokens {
    pub(crate) fn of(url: &Url, given_secret: Option<String>, library: &Library) -> Self {
        let tokens = Self { url: url.clone(), library: library.in_project(None), known: Arc::default(), given_secret };
        tokens.read();
        tokens
    }

    pub(in crate::mcp) fn exist(&self) -> bool {
        self.credentials().is_some()
    }

    pub(super) fn credentials(&self) -> Option<StoredCredentials> {
        StoredCredentials::deserialize(&self.known.lock()["credentials"]).ok()
    }

    /// Keeps the secret that came with a registration, since a refresh needs it. It is stored with the next tokens.
    pub(super) fn registered(&self, secret: Option<&str>) {
        let mut known = self.known.lock();
        known["client_secret"] = secret.into();
        self.library.secrets().conceal_oauth_tokens(&known);
    }

    fn read(&self) {
        let text = self.library.secrets().stored(&stored_name(&self.url)).unwrap_or_default();
        let stored: Value = serde_json::from_str(&text).unwrap_or_default();
        self.library.secrets().conceal_oauth_tokens(&stored);
        *self.known.lock() = if stored["version"] == FORMAT_VERSION { stored } else { Value::Null };
    }

    /// The access token, unless it is about to expire.
    fn lasting(&self) -> Option<String> {
        let known = self.known.lock();
        let (credentials, now) = (&known["credentials"], SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs());
        let times = credentials["token_received_at"].as_u64().zip(credentials["token_response"]["expires_in"].as_u64());
        let is_lasting =
            times.is_none_or(|(received, life)| now + MARGIN.min(life / 2).max(1) <= received.saturating_add(life));
        credentials["token_response"]["access_token"].as_str().filter(|_| is_lasting).map(String::from)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let store = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&store).map_err(|error| error.to_string())).await;
        done.unwrap_or_else(|error| Err(error.to_string())).map_err(AuthError::CredentialStoreError)
    }

    pub(super) async fn manager(&self) -> Result<AuthorizationManager, AuthError> {
        let mut manager = AuthorizationManager::new(self.url.as_str()).await?;
        manager.set_credential_store(self.clone());
        Ok(manager)
    }

    /// Finding the authorization server takes several requests, so that waits until a refresh needs it.
    async fn refresh(&self) -> Result<(), AuthError> {
        let mut manager = self.manager().await?;
        let credentials = self
            .credentials()
            .filter(|_| self.known.lock()["credentials"]["token_response"]["refresh_token"].is_string());
        let client_id = credentials.ok_or(AuthError::AuthorizationRequired)?.client_id;
        let challenge = self.known.lock()["challenge"].as_str().map(String::from);
        manager.set_metadata(manager.resolve_metadata_from_challenge(challenge.as_deref()).await?.metadata);
        let mut client = OAuthClientConfig::new(client_id, self.url.as_str());
        client.client_secret =
            self.known.lock()["client_secret"].as_str().map(String::from).or(self.given_secret.clone());
        manager.configure_client(client)?;
        manager.refresh_token().await.map(drop)
    }

    /// Keeps the challenge that a sign-in answers, since only that may say where the authorization server is.
    pub(super) fn challenged(&self, challenge: Option<&str>) {
        self.known.lock()["challenge"] = challenge.into();
    }

    /// An access token that is not about to expire, and is not the one that was `refused`. `None` if the person must
    /// sign in again.
    pub(in crate::mcp) async fn token(&self, refused: Option<String>) -> Result<Option<String>, String> {
        let usable = || self.lasting().filter(|token| Some(token) != refused.as_ref());
        if let Some(token) = usable() {
            return Ok(Some(token));
        }
        // A refresh token may work only once, and another process may just have used it.
        let lock = self.blocking(|store| store.library.disk().lock("oauth").inspect(|_| store.read())).await;
        let _held = lock.map_err(|error| error.to_string())?;
        if let Some(token) = usable() {
            return Ok(Some(token));
        }
        let last = || self.known.lock()["credentials"]["token_response"]["access_token"].as_str().map(String::from);
        match self.refresh().await {
            // A token that cannot be refreshed may still have some seconds left.
            Ok(()) | Err(AuthError::AuthorizationRequired) => Ok(last()),
            Err(AuthError::TokenRefreshRejected(_)) => Ok(None),
            Err(AuthError::TokenRefreshFailed(words)) if words.contains("_client") => Ok(None),
            Err(error) => Err(error.to_string()),
        }
    }
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.credentials())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let text = {
            let mut known = self.known.lock();
            (known["version"], known["credentials"]) = (FORMAT_VERSION.into(), json!(credentials));
            self.library.secrets().conceal_oauth_tokens(&known);
            known.to_string()
        };
        self.blocking(move |store| store.library.auth_store().store(&stored_name(&store.url), &text).map(drop)).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        *self.known.lock() = Value::Null;
        self.blocking(|store| store.library.auth_store().forget(&stored_name(&store.url))).await
    }
}
