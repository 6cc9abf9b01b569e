//! Signing in to a remote server: OAuth 2.1 with PKCE, as the MCP specification has it.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialRefreshGuard,
    CredentialStore, StoredCredentials,
};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};
use url::Url;

use crate::{Call, Code, Digest, Error, Library, Result, error::shorten, secrets::SCOPED};

const FORMAT_VERSION: u32 = 1;
/// How long the person has, in the browser.
const PATIENCE: Duration = Duration::from_secs(300);

/// One server's tokens, in the auth store under a name that no item can ask for.
#[derive(Clone)]
pub(crate) struct Tokens {
    url: Url,
    library: Library,
    /// Every request asks for them, and the keyring is slow.
    known: Arc<Mutex<Option<StoredCredentials>>>,
}

fn stored_name(url: &Url) -> String {
    format!("{SCOPED}OAUTH_{}", &Digest::of([url.as_str()]).to_string()[..32])
}

impl crate::AuthStore<'_> {
    /// Forgets the tokens from signing in to the MCP server at `url`.
    pub fn sign_out(&self, url: &str) -> Result<()> {
        Url::parse(url).map_or(Ok(()), |url| self.forget(&stored_name(&url)))
    }
}

impl Tokens {
    pub(crate) fn of(url: &Url, library: &Library) -> Self {
        let tokens = Self { url: url.clone(), library: library.in_project(None), known: Arc::default() };
        tokens.read();
        tokens
    }

    pub(super) fn exist(&self) -> bool {
        self.known.lock().is_some()
    }

    fn read(&self) {
        let text = self.library.secrets().stored(&stored_name(&self.url)).unwrap_or_default();
        self.remember(&serde_json::from_str(&text).unwrap_or_default());
    }

    fn remember(&self, stored: &Value) {
        self.library.secrets().conceal_oauth_tokens(stored);
        let credentials = serde::Deserialize::deserialize(&stored["credentials"]).ok();
        *self.known.lock() = credentials.filter(|_| stored["version"] == FORMAT_VERSION);
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T, AuthError> {
        let store = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&store).map_err(|error| error.to_string())).await;
        done.unwrap_or_else(|error| Err(error.to_string())).map_err(AuthError::CredentialStoreError)
    }

    async fn blank_manager(self) -> Result<AuthorizationManager, AuthError> {
        let mut manager = AuthorizationManager::new(self.url.as_str()).await?;
        manager.set_credential_store(self);
        Ok(manager)
    }

    pub(super) async fn bearer(self) -> Result<Bearer, String> {
        let mut manager = self.blank_manager().await.map_err(|error| error.to_string())?;
        manager.initialize_from_store().await.map_err(|error| error.to_string())?;
        Ok(Bearer(manager.into()))
    }
}

/// Hands out a server's access token. `None` means that the person must sign in again.
pub(super) struct Bearer(tokio::sync::Mutex<AuthorizationManager>);

impl Bearer {
    /// It is refreshed if it is about to expire.
    pub(super) async fn current(&self) -> Result<Option<String>, String> {
        Self::unless_signed_out(self.0.lock().await.get_access_token().await)
    }

    pub(super) async fn refreshed(&self) -> Result<Option<String>, String> {
        let manager = self.0.lock().await;
        Self::unless_signed_out(match manager.refresh_token().await {
            Ok(_) => manager.get_access_token().await,
            Err(error) => Err(error),
        })
    }

    fn unless_signed_out(token: Result<String, AuthError>) -> Result<Option<String>, String> {
        match token {
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            token => token.map(Some).map_err(|error| error.to_string()),
        }
    }
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.known.lock().clone())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let stored = json!({"version": FORMAT_VERSION, "credentials": credentials});
        self.remember(&stored);
        self.blocking(move |store| {
            store.library.auth_store().store(&stored_name(&store.url), &stored.to_string()).map(drop)
        })
        .await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        *self.known.lock() = None;
        self.blocking(|store| store.library.auth_store().forget(&stored_name(&store.url))).await
    }

    /// A refresh token may work only once, and another client's server may just have used it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let held = self.blocking(|store| store.library.disk().lock("oauth").inspect(|_| store.read())).await?;
        Ok(Some(CredentialRefreshGuard::new(held)))
    }
}

/// Returns whether there was a person to send to the browser.
pub(crate) fn sign_in(url: &Url, challenge: &str, client_id: Option<String>, call: &Call) -> Result<bool> {
    let failed = |cause: &dyn std::fmt::Display| {
        let message =
            format!("The server wants credentials, and signing in failed: {}", shorten(&cause.to_string(), 500));
        let hint = "If it takes a token, give it with --header 'Authorization: Bearer ${NAME}'. If it needs a \
                    registered client, give --oauth-client-id.";
        Error::new(Code::Failed, message, hint)
    };
    if !call.client().is_terminal() {
        return Ok(false);
    }
    let tokens = Tokens::of(url, &call.library);
    let (listener, session) = call.wait(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.map_err(|error| failed(&error))?;
        let address = listener.local_addr().map_err(|error| failed(&error))?;
        let mut manager = tokens.blank_manager().await.map_err(|error| failed(&error))?;
        let found = manager.resolve_metadata_from_challenge(Some(challenge).filter(|text| !text.is_empty())).await;
        manager.set_metadata(found.map_err(|error| failed(&error))?.metadata);
        let mut request = AuthorizationRequest::new(format!("http://{address}/callback"));
        (request.client_name, request.client_id) = (Some(call.library.shared().name.into()), client_id);
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| failed(&error))?;
        Ok((listener, session))
    })?;
    let page = Url::parse(session.get_authorization_url()).ok().filter(|page| page.scheme().starts_with("http"));
    call.client().browse(page.ok_or_else(|| failed(&"its sign-in page is not a web address"))?.as_str());
    call.wait(async {
        let (sender, mut visits) = mpsc::channel(1);
        let visit = async move |uri: http::Uri| {
            let _ = sender.send(uri).await;
            "You can close this page, and go back to the terminal."
        };
        let routes = axum::Router::new().route("/callback", axum::routing::get(visit));
        let stop = tokio_util::sync::CancellationToken::new();
        tokio::spawn(
            axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned()).into_future(),
        );
        let _stops = stop.drop_guard();
        let uri = tokio::time::timeout(PATIENCE, visits.recv()).await.ok().flatten();
        let uri = uri.ok_or_else(|| failed(&"nobody came back from the browser within five minutes"))?;
        session.handle_callback_url(&format!("http://127.0.0.1{uri}")).await.map_err(|error| failed(&error))?;
        Ok(true)
    })
}
