//! The HTTP primitive.

mod auth;
mod body;
mod cache;
mod events;
mod placement;
mod request;
mod response;

use std::time::Instant;

use http::{Method, StatusCode, header};

use serde_json::Value;

pub(super) use self::{
    cache::expired,
    request::{Config, Prepared},
};
use super::Primitive;
use crate::{
    Call, Caveat, Chain, Code, Digest, Error, HttpFailure, Needs, Problem, Result, Run,
    error::shorten,
    http_client::{self, Reply},
    implied::{self, host_and_port},
    json::plain,
};

const MAX_REDIRECTS: usize = 10;

pub(super) struct Http;

impl Primitive for Http {
    fn check(&self, chain: &Chain) -> Vec<Problem> {
        Config::of(chain).err().into_iter().collect()
    }

    fn imply(&self, chain: &Chain, needs: &mut Needs, call: &Call) -> Result<()> {
        let config = Config::of(chain).map_err(|problem| chain.invalid(problem))?;
        implied::by_request(chain, needs).map_err(|problem| chain.invalid(problem))?;
        // The server's own variables are refused before any of them is looked up.
        call.library.disk().resolve(&needs.permissions)?;
        needs.names_project_path = false;
        needs.reads_project = config.takes_files() && call.library.project().is_some();
        let (origin, named_by) = config.origin(&call.library)?;
        // A person knows where their own secrets lead, but not where a repository's or a draft's do.
        let vault = call.library.vault_of(&chain.head().item);
        if named_by.keys().any(|name| vault.is_from_draft(name)) {
            needs.caveats.push(Caveat::AddressFromSource(host_and_port(&origin)));
        } else if named_by.keys().any(|name| vault.is_from_project(name)) {
            needs.caveats.push(Caveat::AddressFromProject(host_and_port(&origin)));
        }
        if !named_by.is_empty() {
            // An address that a secret names is not shown, but a change of it must void the approval.
            needs.bindings.push(Digest::of([origin.origin().ascii_serialization()]).to_string());
        } else if let crate::Network::Hosts(hosts) = &mut needs.permissions.network
            && config.authority().contains("${")
        {
            // The variables in it are the item's own, so the address can be shown as it comes out.
            hosts.remove(config.authority());
            hosts.insert(host_and_port(&origin));
        }
        Ok(())
    }

    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value> {
        let chain = run.chain();
        let config = Config::of(chain).map_err(|problem| chain.invalid(problem))?;
        let request = config.prepare(run.parameters(), run.needs(), call)?;
        let authorization = request.headers.get(header::AUTHORIZATION).cloned();
        let (what, is_safe) = (format!("{} {}", request.method, config.authority()), request.method.is_safe());
        let mut was_done = false;
        let reply = call.wait(async {
            tokio::time::timeout(config.timeout, follow(request, &mut was_done, &config, run, call))
                .await
                .unwrap_or_else(|_| {
                    let message = format!("{what} gave no whole answer within {} s.", config.timeout.as_secs_f64());
                    Err(Error::new(Code::Timeout, message, "For more time, raise `timeout` in the tool's `config`."))
                })
        });
        let may_have_arrived =
            |error: &Error| was_done || (error.code() != Code::Denied && error.cause() != Some(&HttpFailure::Unsent));
        let reply = reply
            .map_err(|error| if !is_safe && may_have_arrived(&error) { error.with_unknown_outcome() } else { error })?;
        let (status, wait) = (reply.status, http_client::asked_wait(&reply.headers));
        let should_retry = reply.headers.get("x-should-retry").and_then(|value| value.to_str().ok()?.parse().ok());
        let data = response::data(reply, config.event.as_deref(), call)?;
        if status.is_success() {
            return Ok(data);
        }
        authorization.iter().filter(|_| status == StatusCode::UNAUTHORIZED).for_each(auth::discard);
        let hint = match (status.as_u16(), wait) {
            (_, Some(wait)) => {
                format!("The server asks for a wait of {} s before the next call.", wait.as_secs_f64().ceil())
            }
            (401 | 403, _) => "The server refused the credentials. Ask the person to check the tool's secret.".into(),
            (400..500, _) => "Check the parameters against the server's answer in `data`.".into(),
            _ => "The fault is the server's. If the request is safe to repeat, call again later.".into(),
        };
        let message =
            format!("{what} answered {status}: {}", shorten(&call.library.secrets().redact(&plain(&data)), 300));
        let error = Error::new(Code::Failed, message, hint)
            .with("http_status", status.as_u16())
            .with("data", data)
            .caused_by(HttpFailure::Refused { status: status.as_u16(), retry_after: wait, should_retry });
        Err(wait.iter().fold(error, |error, wait| error.with("retry_after", wait.as_secs_f64().ceil() as u64)))
    }
}

/// Sends the request, and follows redirects as far as they stay on approved origins.
/// A redirect that leads on to a GET sets `was_done`, since the server has dealt with the request by then.
async fn follow(
    mut request: Prepared,
    was_done: &mut bool,
    config: &Config<'_>,
    run: &Run<'_>,
    call: &Call,
) -> Result<Reply> {
    let (deadline, limit) = (Instant::now() + config.timeout, call.library.limits()?.output_bytes());
    let home = request.url.origin();
    for _ in 0..=MAX_REDIRECTS {
        let reply = cache::through(&request, &call.library, async |headers| {
            let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
            *outgoing.headers_mut() = headers;
            *outgoing.body_mut() = request.body.clone().map(Into::into);
            config.retry.send(outgoing, deadline, limit).await
        })
        .await?;
        let location =
            reply.headers.get(header::LOCATION).and_then(|value| request.url.join(value.to_str().ok()?).ok());
        let Some(next) = location.filter(|_| matches!(reply.status.as_u16(), 301..=303 | 307 | 308)) else {
            return Ok(reply);
        };
        let becomes_get = match reply.status.as_u16() {
            303 => request.method != Method::HEAD,
            status => status < 303 && request.method == Method::POST,
        };
        if becomes_get {
            (request.method, request.body, *was_done) = (Method::GET, None, true);
            request.headers.remove(header::CONTENT_TYPE);
            request.headers.remove(header::CONTENT_LENGTH);
        }
        if next.origin() != home {
            crate::ConsolePort::refuse_request(&next, call.library.places())?;
            let holds_secret = |text: &str| call.exit().redact_text(text) != text;
            let target = host_and_port(&next);
            let network = &run.needs().permissions.network;
            if !next.host().is_some_and(|host| network.allows(&host.to_owned(), next.port_or_known_default())) {
                let message = format!("The server redirected to {target}, which is not approved for this tool.");
                let hint =
                    format!(r#"To follow it, add {{"network": ["{target}"]}} to the tool's permissions and sign it."#);
                return Err(Error::new(Code::Denied, message, hint));
            }
            if holds_secret(next.as_str())
                || request.body.as_ref().is_some_and(|body| holds_secret(&String::from_utf8_lossy(body)))
            {
                let message = format!("The server redirected to {target} in a way that would hand it a secret.");
                return Err(Error::new(Code::Denied, message, "Point the tool's `url` at the final address."));
            }
            let harmless = [header::ACCEPT, header::ACCEPT_LANGUAGE, header::CONTENT_TYPE];
            let kept = harmless.into_iter().filter_map(|name| Some((name.clone(), request.headers.get(name)?.clone())));
            request.headers = kept.collect();
        }
        request.url = next;
    }
    Err(Error::new(
        Code::Failed,
        format!("The server redirected more than {MAX_REDIRECTS} times."),
        "Check the tool's `url`.",
    ))
}
