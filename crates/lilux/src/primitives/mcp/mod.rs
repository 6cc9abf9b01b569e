//! The MCP primitive: one call of one tool of another server.

mod connection;
mod pool;
mod result;

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use self::{connection::Connection, pool::Pool};
use super::{Primitive, http::Http, subprocess::Subprocess};
use crate::{
    Call, Chain, Code, Digest, Error, Library, Needs, Places, Problem, Result, Run, error::shorten, implied,
    mcp::client::Failure, request::Search,
};

#[derive(Default)]
pub(super) struct Mcp(Pool);

struct Config {
    /// `None` for the server itself.
    tool_name: Option<String>,
    /// The digest of the tool's definition, as a person approved it.
    pinned: Option<String>,
    /// Tells apart the servers of one folder.
    server: String,

    is_remote: bool,
    timeout: Duration,
    /// For the handshake, and for the list of tools.
    startup_timeout: Duration,
}

impl Config {
    fn of(chain: &Chain) -> Result<Arc<Self>, Problem> {
        Result::clone(&chain.memo(|| Self::read(chain).map(Arc::new)))
    }

    fn read(chain: &Chain) -> Result<Self, Problem> {
        if chain
            .setting::<String>("transport")?
            .is_some_and(|transport| ["sse", "websocket"].contains(&transport.as_str()))
        {
            return Err(chain.problem("transport", "must be stdio, or http for Streamable HTTP"));
        }
        Ok(Self {
            tool_name: chain.setting("tool_name")?,
            pinned: chain.setting("pinned")?,
            server: chain.setting("server")?.unwrap_or_default(),
            is_remote: chain.config().contains_key("url"),
            timeout: chain.time_limit("timeout", 300.0)?,
            startup_timeout: chain.time_limit("startup_timeout", 25.0)?,
        })
    }

    fn transport(&self) -> &'static dyn Primitive {
        if self.is_remote { &Http } else { &Subprocess }
    }
}

/// The digest of a whole definition. The order of keys and the spelling of numbers do not count.
fn pin(definition: &Value) -> String {
    let mut definition = definition.clone();
    definition.sort_all_objects();
    crate::json::normalize_numbers(&mut definition);
    Digest::of([definition.to_string()]).to_string()
}

impl Primitive for Mcp {
    fn check(&self, chain: &Chain) -> Vec<Problem> {
        Config::of(chain).map_or_else(|problem| vec![problem], |config| config.transport().check(chain))
    }

    fn imply(&self, chain: &Chain, needs: &mut Needs, call: &Call) -> Result<()> {
        let config = Config::of(chain).map_err(|problem| chain.invalid(problem))?;
        config.transport().imply(chain, needs, call)?;
        if config.is_remote || !call.library.is_draft(&chain.head().item) || call.library.is_installing() {
            needs.abilities.push(implied::by_server(chain));
        }
        Ok(())
    }

    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value> {
        let (chain, library) = (run.chain(), &call.library);
        let config = Config::of(chain).map_err(|problem| chain.invalid(problem))?;
        let is_trial = library.is_draft(&chain.head().item);
        let Some(name) = &config.tool_name else {
            return if is_trial { describe(&config, run, call) } else { Err(not_a_tool(chain, library)) };
        };
        // A server sees the project itself, so what is held there is settled before it is called.
        let (permissions, project) = (&run.needs().permissions, library.project());
        let mut trees = permissions.read.iter().chain(&permissions.write).map(std::path::Path::new);
        if project.is_some_and(|project| {
            permissions.unconfined || trees.any(|tree| tree.starts_with(project) || project.starts_with(tree))
        }) {
            call.settle_writes_before(None, &crate::Permissions { unconfined: true, ..Default::default() })?;
        }
        let mut may_retry = true;
        loop {
            let connection = if is_trial {
                // The calls of one test share their data, as they share their project.
                let home = library.project().filter(|_| library.is_scratch() && !config.is_remote);
                let home = home.map(|project| Places::private_folder(project.join(".server-home"))).transpose()?;
                Connection::open(&config, run, home.as_deref(), call)?.into()
            } else {
                self.0.get(&config, run, call)?
            };
            let mut was_sent = false;
            let outcome = call.wait(async {
                Ok(match connection.pin_of(name, &config).await {
                    Ok(now) if now.is_none() || (config.pinned.is_some() && now != config.pinned) => Ok(Err(now)),
                    Ok(_) => {
                        was_sent = true;
                        connection.session.call(name, run.parameters(), config.timeout).await.map(Ok)
                    }
                    Err(Failure::Gone) => Err(Failure::Unsent),
                    Err(failure) => Err(failure),
                })
            })?;
            let failed = match outcome {
                Ok(Ok(reply)) => match result::data(reply, call)? {
                    Ok(data) => return Ok(data),
                    Err(refusal) => connection.refused(name, refusal, &config, run, call),
                },
                Ok(Err(now)) => return Err(changed(name, now.is_some(), chain, library)),
                // The server died while idle, or turned the request away, so nothing has run and a retry is safe.
                Err(Failure::Unsent | Failure::SignIn(_)) if std::mem::take(&mut may_retry) => {
                    connection.retire();
                    continue;
                }
                Err(failure @ (Failure::Unsent | Failure::SignIn(_) | Failure::Refused(_))) => {
                    connection.failed(failure, &config, run, call)
                }
                Err(failure) if was_sent => connection.failed(failure, &config, run, call).with_unknown_outcome(),
                Err(failure) => connection.failed(failure, &config, run, call),
            };
            connection.retire_if_outdated(run, library);
            return Err(failed);
        }
    }
}

/// What a server offers: for whoever imports it.
fn describe(config: &Config, run: &Run<'_>, call: &Call) -> Result<Value> {
    let connection = Connection::open(config, run, None, call)?;
    let tools = call.wait(async { Ok(connection.session.tools(config.startup_timeout).await) })?;
    let tools = tools.map_err(|failure| connection.failed(failure, config, run, call))?;
    let tools: Vec<_> = tools.iter().map(|tool| json!({"pinned": pin(tool), "definition": tool})).collect();
    Ok(json!({"server": connection.session.description, "packages": connection.packages(), "tools": tools}))
}

fn not_a_tool(chain: &Chain, library: &Library) -> Error {
    let message = format!("`{}` describes an MCP server, and names none of its tools.", chain.head().item.id());
    let search = library.spell_call(Search::new(chain.head().item.id().name()));
    Error::new(Code::InvalidItem, message, format!("Look for one of its tools with {search}."))
}

fn changed(name: &str, is_listed: bool, chain: &Chain, library: &Library) -> Error {
    let what = if is_listed { "has changed the definition of" } else { "no longer has" };
    let message = format!("The server {what} its tool {:?}, so it was not called.", shorten(name, 100));
    let command = library.spell_command(&["update", chain.head().item.id().folder().unwrap_or_default()]);
    let hint = format!("Only the person can accept the difference. Ask them to review it in a terminal: {command}");
    Error::new(Code::ChangedUpstream, message, hint).with("command", command)
}
