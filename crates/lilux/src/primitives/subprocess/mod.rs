//! The subprocess primitive: the only place where a tool's process is started.

mod archives;
mod caches;
mod command;
mod confinement;
mod denial;
mod exclusions;
mod home;
mod installer;
mod interpreter;
mod launch;
mod located;
mod missing_module;
mod outcome;
mod packages;
mod placeholders;
mod registries;
mod relay;
mod server_log;
mod service;
mod shared_files;
mod shell;
mod supervise;
mod unused;
mod worker;
mod writes;

use serde_json::Value;

pub(super) use self::packages::summary as package_summary;
pub use self::{
    archives::Archive, confinement::Sandbox, missing_module::package_of_module, packages::packages_folder,
    registries::npm_settings, server_log::ServerLog, worker::Worker,
};
use self::{
    command::Config,
    launch::{Launch, Role},
};
pub(super) use self::{exclusions::Exclusions, service::Service, unused::unused};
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
        // The server's own variables are no more for a registry than for a tool.
        if let Some(packages) = Config::of(chain).ok().as_ref().and_then(|config| config.packages.as_ref()) {
            let secrets = packages.secrets().collect();
            call.library.disk().resolve(&crate::Permissions { secrets, ..Default::default() })?;
        }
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
        let (config, name) =
            (Config::of(chain).map_err(|problem| chain.invalid(problem))?, chain.head().item.id().as_str());
        call.settle_writes_before(Some(run.owner), permissions)?;
        let Launch {
            warden,
            job,
            relay,
            placeholders: _placeholders,
            exclusions,
            writes,
            input,
            timeout,
            installed: _in_use,
        } = Launch::prepare(run, Role::Tool, call)?;
        // One line of a secret that has several would not be known for what it is.
        let shows_output =
            job.env.iter().all(|(name, value)| !permissions.secrets.contains(name) || !value.contains('\n'));
        let (ok_exit_codes, limits) = (&config.ok_exit_codes[..], library.limits()?);
        let is_imported = missing_module::is_imported(&run.owner.head().item, &call.library);
        let watch =
            supervise::Watch { name, timeout, ok_exit_codes, shows_output, is_imported, limits, relay: &relay, call };
        let ended = watch.run(warden, &job, input)?;
        if let Some((cause, project)) = ended.lack_of_layer().zip(library.project()) {
            writes::note_refused_layer(project, cause);
            // This puts the tool's caches back for the second try.
            if let Some((writes, confinement)) = writes.zip(job.confinement.as_ref()) {
                writes.settle(false, (confinement, &exclusions), run, call)?;
            }
            return self.run(run, call);
        }

        outcome::conclude(ended, &watch, &job, writes.map(|writes| (writes, exclusions)), run)
    }
}

fn missing_program(message: String) -> Error {
    Error::new(
        Code::Failed,
        message,
        "Install it, or put its folder on the PATH with which the client starts this server.",
    )
}
