//! The subprocess primitive: the only place where a tool's process is started.

mod command;
mod confinement;
mod denial;
mod exclusions;
mod installer;
mod interpreter;
mod launch;
mod packages;
mod placeholders;
mod registries;
mod relay;
mod service;
mod shell;
mod supervise;
mod worker;

use serde_json::Value;

use self::{
    command::Config,
    launch::{Launch, Role},
};
pub use self::{confinement::Sandbox, packages::packages_folder, registries::npm_registries, worker::Worker};
pub(super) use self::{exclusions::Exclusions, service::Service};
use super::Primitive;
use crate::{Call, Caveat, Chain, Code, Digest, Error, Needs, Problem, Result, Run, implied, places::real_path};

pub(super) struct Subprocess;

impl Primitive for Subprocess {
    fn check(&self, chain: &Chain) -> Vec<Problem> {
        Config::of(chain).err().into_iter().collect()
    }

    fn imply(&self, chain: &Chain, needs: &mut Needs, call: &Call) -> Result<()> {
        implied::by_program(chain, needs).map_err(|problem| chain.invalid(problem))?;
        needs.reads_project = call.library.project().is_some() && !chain.is_server();
        if let Some(interpreter) = interpreter::of_project(chain, &call.library) {
            // The interpreter's path is part of the approval, so that another interpreter does not inherit it.
            needs.bindings.push(Digest::of([real_path(&interpreter).as_os_str().as_encoded_bytes()]).to_string());
            needs.caveats.push(Caveat::ProjectInterpreter);
        }
        confinement::admit_gaps(needs, &call.library);
        Ok(())
    }

    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value> {
        let (chain, library, permissions) = (run.chain(), &call.library, &run.needs().permissions);
        let Launch { warden, job, relay, placeholders: _placeholders, input, timeout, .. } =
            Launch::prepare(run, Role::Tool, call)?;
        let name = chain.head().item.id().as_str();
        let watch = supervise::Watch { name, timeout, limits: library.limits()?, relay: &relay, call };
        let ended = watch.run(warden, &job, input)?;
        let refused = denial::of_writes(&ended.refused_writes, library).map(|denial| denial.for_author(library));
        if let Some(advice) = refused.as_ref().filter(|_| ended.is_success()) {
            call.warn(format!(
                "`{name}` went on without a change that it tried, so its work may be incomplete. {advice}"
            ));
        }
        let guessed = |text: &str| Some(denial::find(text, &job, permissions, &relay, library)?.for_author(library));
        let explain = |text: &str| refused.clone().or_else(|| guessed(text));
        ended.into_data(&watch, chain.config().get("parse_output").is_none_or(|parses| parses != false), explain)
    }
}

fn missing_program(message: String) -> Error {
    Error::new(
        Code::Failed,
        message,
        "Install it, or put its folder on the PATH with which the client starts this server.",
    )
}
