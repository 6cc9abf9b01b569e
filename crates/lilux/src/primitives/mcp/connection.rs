//! One live server: how it is reached, and what it last listed.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use serde_json::{Value, json};
use url::Url;

use super::{Config, failures, pins::Listed, server_name};
use crate::{
    Call, Error, Library, Object, Result, Run, implied,
    mcp::{
        client::{Failure, List, Opening, Session},
        oauth::{self, Provider, Tokens},
    },
    primitives::{http, scope::Scope, subprocess::Service},
};

/// A server need not announce a change, so its list is read again once it is this old.
const LOCAL_LIST_LIFE: Duration = Duration::from_secs(1);
const REMOTE_LIST_LIFE: Duration = Duration::from_secs(5);
const PROBE_LIMIT: Duration = Duration::from_secs(8);
/// One to begin with, and one for more scope or for another authorization server.
const MAX_SIGN_INS: usize = 2;

pub(super) struct Connection {
    pub(super) session: Session,
    pub(super) service: Option<Service>,
    /// `None` for a local server, and for one whose item has credentials of its own.
    pub(super) login: Option<Login>,
    /// Its tools and its prompts.
    listed: tokio::sync::Mutex<[Listed; 2]>,
    started: std::time::SystemTime,
    is_retired: AtomicBool,
}

pub(super) struct Login(Url, Provider);

impl Login {
    fn of(url: &Url, run: &Run<'_>, library: &Library) -> Result<Self> {
        let (chain, none) = (run.chain(), Object::new());
        let mut scope = Scope::new(chain, &none);
        scope.resolve(implied::secrets_of_request(chain), library)?;
        let text = |key| {
            let written = chain.config().get(key).filter(|value| !value.is_null()).map(crate::json::plain);
            written.map(|template| scope.text(&template)).filter(|text| !text.is_empty())
        };
        let provider = Provider {
            client_id: text("oauth_client_id"),
            client_secret: text("oauth_client_secret"),
            scopes: chain.setting("oauth_scopes").unwrap_or_default().unwrap_or_default(),
            callback_port: chain.setting("oauth_callback_port").unwrap_or_default(),
        };
        Ok(Self(url.clone(), provider))
    }
}

/// The challenges that one call has answered, so that a server which is never content cannot keep a person signing in.
#[derive(Default)]
pub(super) struct SignIns(Vec<String>);

impl SignIns {
    /// Returns whether there are new tokens. It is an error if the person must first sign in at a terminal.
    pub(super) fn answer(
        &mut self,
        challenge: &str,
        login: Option<&Login>,
        config: &Config,
        run: &Run<'_>,
        call: &Call,
    ) -> Result<bool> {
        let Some(Login(url, provider)) = login.filter(|_| self.0.len() < MAX_SIGN_INS) else { return Ok(false) };
        let is_new = self.0.is_empty()
            || (challenge.contains("insufficient_scope") && !self.0.iter().any(|own| own == challenge));
        if !is_new && !oauth::has_moved(url, challenge, call)? {
            return Ok(false);
        }
        self.0.push(challenge.into());
        match oauth::sign_in(server_name(&run.chain().head().item), url, challenge, provider, call)? {
            true => Ok(true),
            false => Err(failures::needs_sign_in(url.as_str(), challenge, config, run, &call.library)),
        }
    }
}

/// The folders that a server is granted. Some write into the first, so those that it may write lead.
fn roots(run: &Run<'_>) -> Value {
    let permissions = &run.needs().permissions;
    let granted = permissions.write.iter().chain(permissions.read.difference(&permissions.write)).map(Path::new);
    let root = |folder: &Path| {
        Some(
            json!({"uri": Url::from_file_path(folder).ok()?.as_str(), "name": folder.file_name().unwrap_or_default().to_string_lossy()}),
        )
    };
    granted.filter(|path| path.is_dir()).filter_map(root).collect()
}

impl Connection {
    /// A local server gets the handshake first, since a probe for discovery costs seconds at one that ignores it, and
    /// one that refuses the handshake does so at once.
    pub(super) fn open(
        config: &Config,
        home: Option<&Path>,
        sign_ins: &mut SignIns,
        run: &Run<'_>,
        call: &Call,
    ) -> Result<Self> {
        let mut all = vec![Opening::Handshake, Opening::Discovery];
        all.extend(config.is_remote.then_some(Opening::EventStream));
        all.sort_by_key(|opening| *opening != config.opening);
        let (chain, mut openings, mut first_refusal) = (run.chain(), &all[..], None);
        loop {
            let is_probe =
                openings[0] == Opening::Discovery && chain.is_listing() && openings.contains(&Opening::Handshake);
            let limit = if is_probe { PROBE_LIMIT.min(config.startup_timeout) } else { config.startup_timeout };
            let (opened, service, login) = if config.is_remote {
                let request = http::Config::of(chain).map_err(|problem| chain.invalid(problem))?;
                let http::Prepared { url, headers, .. } = request.prepare(&Object::new(), run.needs(), call)?;
                let login = (!headers.contains_key("authorization"))
                    .then(|| Login::of(&url, run, &call.library))
                    .transpose()?;
                // A server may have asked for a sign-in only at a call, while nobody was there to give one.
                if call.client().is_terminal()
                    && let Some(challenge) = oauth::take_wanted(&url, &call.library)?
                {
                    sign_ins.answer(&challenge, login.as_ref(), config, run, call)?;
                }
                let tokens = login
                    .as_ref()
                    .map(|Login(url, provider)| Tokens::of(url, provider.client_secret.clone(), &call.library));
                let opening = Session::over_http(&url, headers, tokens, openings[0], limit);
                (call.wait(async { Ok(opening.await) })?, None, login)
            } else {
                let (service, pipes) = Service::start(run, home, call)?;
                let opening = Session::over_pipes(pipes, roots(run), openings[0], limit);
                (call.wait(async { Ok(opening.await) })?, Some(service), None)
            };
            let failure = match opened {
                Ok(session) => {
                    return Ok(Self {
                        session,
                        service,
                        login,
                        listed: Default::default(),
                        started: std::time::SystemTime::now(),
                        is_retired: false.into(),
                    });
                }
                Err(Failure::SignIn(challenge))
                    if sign_ins.answer(&challenge, login.as_ref(), config, run, call)? =>
                {
                    continue;
                }
                // A server of an earlier revision may fail at the probe in any way.
                Err(failure) if is_probe && !matches!(failure, Failure::SignIn(_) | Failure::Elsewhere(_)) => {
                    openings = &openings[1..];
                    continue;
                }
                Err(refusal @ (Failure::Refused(_) | Failure::Version(_))) if openings.len() > 1 => {
                    (openings, first_refusal) = (&openings[1..], first_refusal.or(Some(refusal)));
                    continue;
                }
                Err(failure @ (Failure::SignIn(_) | Failure::Elsewhere(_))) => failure,
                Err(failure) => first_refusal.unwrap_or(failure),
            };
            return Err(failures::explain(
                failure,
                if config.is_remote { "cannot be reached" } else { "did not start" },
                service.as_ref(),
                config,
                run,
                call,
            ));
        }
    }

    pub(super) fn packages(&self) -> Option<&Value> {
        self.service.as_ref().map(|service| &service.packages)
    }

    /// The digest of a tool's or a prompt's definition as the server has it now.
    pub(super) async fn pin_of(
        &self,
        named: (List, &str),
        approved: Option<&str>,
        config: &Config,
    ) -> Result<Option<String>, Failure> {
        let life = if config.is_remote { REMOTE_LIST_LIFE } else { LOCAL_LIST_LIFE };
        let mut listed = self.listed.lock().await;
        if self.session.take_list_changed() {
            *listed = Default::default();
        }
        listed[usize::from(named.0 == List::Prompts)]
            .pin_of(named, approved, &self.session, (life, config.startup_timeout))
            .await
    }

    /// The next call gets a new connection.
    pub(super) fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    /// After a failure. Whoever mends a token should not have to wait until the server is idle.
    pub(super) fn retire_if_outdated(&self, run: &Run<'_>, library: &Library) {
        let has_secrets = !run.needs().permissions.secrets.is_empty();
        if has_secrets && self.service.as_ref().is_none_or(|service| service.has_old_secret(run, library)) {
            self.retire();
        }
    }

    /// Whether the item was written after the server started, which may then still run its old code.
    pub(super) fn is_older_than(&self, item: &crate::Item) -> bool {
        item.path().metadata().and_then(|file| file.modified()).is_ok_and(|written| written > self.started)
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_retired.load(Ordering::Relaxed) && !self.session.is_closed()
    }

    /// Lets the server end in its own way, as the protocol has it, before its tree is killed.
    pub(super) async fn close(self) {
        self.session.close().await;
        if let Some(service) = self.service {
            service.ending().await;
        }
    }

    /// The tool ran, and reported a failure.
    pub(super) fn refused(
        &self,
        tool: &str,
        said: (String, Value),
        config: &Config,
        run: &Run<'_>,
        call: &Call,
    ) -> Error {
        failures::refused(tool, said, self.service.as_ref(), config, run, call)
    }

    pub(super) fn failed(&self, failure: Failure, config: &Config, run: &Run<'_>, call: &Call) -> Error {
        // A server that has let a call time out may be stuck for good.
        if !matches!(failure, Failure::Refused(_) | Failure::TooLarge | Failure::Unreadable(_)) {
            self.retire();
        }
        failures::explain(failure, "failed", self.service.as_ref(), config, run, call)
    }
}
