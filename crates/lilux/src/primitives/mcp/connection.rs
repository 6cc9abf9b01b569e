//! One live server: how it is reached, what it last listed, and what went wrong with it.

use std::{
    collections::HashMap,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{Config, pin};
use crate::{
    Call, Code, Error, Library, Object, Result, Run,
    error::shorten,
    mcp::{
        client::{Era, Failure, Session},
        oauth,
    },
    primitives::{http, subprocess::Service},
};

/// A server need not announce a change, so its list is read again once it is this old.
const LOCAL_LIST_LIFE: Duration = Duration::from_secs(1);
const REMOTE_LIST_LIFE: Duration = Duration::from_secs(5);

type Pins = HashMap<String, String>;

pub(super) struct Connection {
    pub(super) session: Session,
    service: Option<Service>,
    pins: tokio::sync::Mutex<Option<(Instant, Pins)>>,
    is_retired: AtomicBool,
}

/// The extension that imported the tool. One that a person wrote has no pin.
fn extension<'a>(config: &Config, run: &'a Run<'_>) -> Option<&'a str> {
    run.chain().head().item.id().folder().filter(|_| config.pinned.is_some() || config.tool_name.is_none())
}

impl Connection {
    /// The handshake comes first, since a probe for the newer era costs seconds at a server that
    /// ignores it, and one that refuses the handshake does so at once.
    pub(super) fn open(config: &Config, run: &Run<'_>, home: Option<&Path>, call: &Call) -> Result<Self> {
        let (chain, mut era, mut may_sign_in) = (run.chain(), Era::Handshake, true);
        let mut first_refusal = None;
        loop {
            let (opened, service, url) = if config.is_remote {
                let request = http::Config::of(chain).map_err(|problem| chain.invalid(problem))?;
                let http::Prepared { url, headers, .. } = request.prepare(&Object::new(), run.needs(), call)?;
                let has_own_credentials = headers.contains_key("authorization");
                let tokens = (!has_own_credentials).then(|| oauth::Tokens::of(&url, &call.library));
                let opening = Session::over_http(&url, headers, tokens, era, config.startup_timeout);
                (call.wait(async { Ok(opening.await) })?, None, (!has_own_credentials).then_some(url))
            } else {
                let (service, pipes) = Service::start(run, home, call)?;
                let opening = Session::over_pipes(pipes, era, config.startup_timeout);
                (call.wait(async { Ok(opening.await) })?, Some(service), None)
            };
            let failure = match (opened, url) {
                (Ok(session), _) => {
                    return Ok(Self { session, service, pins: None.into(), is_retired: false.into() });
                }
                (Err(Failure::SignIn(challenge)), Some(url)) if std::mem::take(&mut may_sign_in) => {
                    let client_id = chain.setting("oauth_client_id").map_err(|problem| chain.invalid(problem))?;
                    if oauth::sign_in(&url, &challenge, client_id, call)? {
                        continue;
                    }
                    return Err(needs_sign_in(config, run, url.as_str(), &call.library));
                }
                (Err(refusal @ Failure::Refused(_)), _) if era == Era::Handshake => {
                    (era, first_refusal) = (Era::Discovery, Some(refusal));
                    continue;
                }
                (Err(failure), _) => first_refusal.unwrap_or(failure),
            };
            return Err(explain(failure, "did not start", service.as_ref(), config, run, call));
        }
    }

    pub(super) fn packages(&self) -> Option<&Value> {
        self.service.as_ref().map(|service| &service.packages)
    }

    /// The digest of the tool's definition as the server has it now.
    pub(super) async fn pin_of(&self, name: &str, config: &Config) -> Result<Option<String>, Failure> {
        let life = if config.is_remote { REMOTE_LIST_LIFE } else { LOCAL_LIST_LIFE };
        let mut pins = self.pins.lock().await;
        // A cached list of tools is trusted only when it matches the pin, so that an update takes effect at once.
        let is_current = |(read, pins): &(Instant, Pins)| {
            read.elapsed() < life
                && pins.get(name).is_some_and(|now| config.pinned.as_ref().is_none_or(|pinned| pinned == now))
        };
        if self.session.take_list_changed() || !pins.as_ref().is_some_and(is_current) {
            *pins = None;
            let mut listed = Pins::new();
            for tool in self.session.tools(config.startup_timeout).await? {
                listed.entry(tool["name"].as_str().unwrap_or_default().into()).or_insert_with(|| pin(&tool));
            }
            *pins = Some((Instant::now(), listed));
        }
        Ok(pins.as_ref().and_then(|(_, pins)| pins.get(name).cloned()))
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
        name: &str,
        (text, structured): (String, Value),
        config: &Config,
        run: &Run<'_>,
        call: &Call,
    ) -> Error {
        // A model reads the server's words in `data`, and needs them only once.
        let cause = match call.is_for_model() && structured.is_null() {
            true => ". Its words are in `data`.".into(),
            false => format!(": {}", shorten(&call.library.secrets().redact(&text), 2000)),
        };
        let message = format!("The server's tool {name:?} failed{cause}");
        let failure = Error::new(Code::Failed, message, "Check the parameters against what the server said.")
            .with("data", if structured.is_null() { text.as_str().into() } else { structured });
        match &self.service {
            Some(service) => service.explain(failure, &text, extension(config, run), run, &call.library),
            None => failure,
        }
    }

    pub(super) fn failed(&self, failure: Failure, config: &Config, run: &Run<'_>, call: &Call) -> Error {
        // A server that has let a call time out may be stuck for good.
        if !matches!(failure, Failure::Refused(_) | Failure::TooLarge | Failure::Unreadable(_)) {
            self.retire();
        }
        explain(failure, "failed", self.service.as_ref(), config, run, call)
    }
}

fn needs_sign_in(config: &Config, run: &Run<'_>, url: &str, library: &Library) -> Error {
    let command = match extension(config, run).filter(|_| !library.is_preview()) {
        Some(name) => library.spell_command(&["update", name]),
        None => library.spell_command(&["add", url]),
    };
    let hint = format!("Only the person can sign in. Ask them to run this in a terminal, then call again: {command}");
    Error::new(Code::NeedsApproval, "The server asks for a sign-in.", hint).with("command", command)
}

fn explain(
    failure: Failure,
    what: &str,
    service: Option<&Service>,
    config: &Config,
    run: &Run<'_>,
    call: &Call,
) -> Error {
    let library = &call.library;
    let usual = match service {
        Some(_) if library.is_preview() => {
            "Check that the command starts an MCP server on stdio. If a module is missing, name the interpreter that has it: `-- .venv/bin/python server.py`."
        }
        Some(_) => "The next call starts it afresh. Check that its command is that of an MCP server on stdio.",
        None => "Check the address, and that it is a Streamable HTTP endpoint.",
    };
    let (code, cause, hint) = match failure {
        Failure::Timeout(limit) => {
            let hint = "For more time, raise `timeout` or `startup_timeout` in the tool's `config`.";
            (Code::Timeout, format!("it gave no answer within {} s", limit.as_secs_f64()), hint)
        }
        Failure::TooLarge => (Code::TooLarge, "it sent more than 16 MiB, or 5,000 tools".into(), "Ask it for less."),
        Failure::Refused(words) => {
            (Code::Failed, format!("it answered: {words}"), "Check the call against its answer.")
        }
        Failure::SignIn(_) => {
            let hint = "Ask the person to check the server's secret. If it takes a sign-in, call again.";
            (Code::Failed, "it refused the credentials".into(), hint)
        }
        Failure::Gone | Failure::Unsent => {
            let ending = service.and_then(|service| call.wait(async { Ok(service.ending().await) }).ok()?);
            (Code::Failed, format!("it {}", ending.unwrap_or_else(|| "closed the connection".into())), usual)
        }
        Failure::Unreadable(cause) => {
            (Code::Failed, format!("its reply cannot be read ({cause})"), "Tell the server's author.")
        }
        Failure::Other(cause) => (Code::Failed, cause, usual),
    };
    let (cause, log) =
        (library.secrets().redact(&cause), service.map(|service| service.log(library)).unwrap_or_default());

    let said = if log.is_empty() { String::new() } else { format!(" Its last words:\n{log}") };
    let message = format!("The MCP server {what}: {}.{said}", shorten(&cause, 2000).trim_end_matches('.'));
    match (service, Error::new(code, message, hint)) {
        (Some(service), failure) => {
            service.explain(failure, &format!("{log}\n{cause}"), extension(config, run), run, library)
        }
        (None, failure) => failure,
    }
}
