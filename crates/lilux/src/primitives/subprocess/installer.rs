//! Runs npm and uv, confined. A package's install scripts reach its registry and the internet, and
//! nothing on this machine or its network.

use std::{path::Path, time::Duration};

use lilux_sandbox::{Job, abilities};

use super::{
    command, confinement, home,
    interpreter::{self, Toolchain},
    launch,
    registries::Registries,
    relay::Relay,
    supervise::Watch,
};
use crate::{Call, Error, Network, Packages, Permissions, Result};

const PATIENCE: Duration = Duration::from_secs(600);

/// What a step may reach besides its folder.
#[derive(Clone, Copy)]
pub(super) enum Reach<'a> {
    Nothing,
    /// A folder, to read.
    Folder(&'a Path),
    Registries(&'a Registries),
}

pub(super) struct Installer<'a> {
    /// The only folder that its programs may write.
    folder: &'a Path,
    toolchain: Toolchain,
    call: &'a Call,
}

/// Without a network namespace the network is open or shut. Packages are then fetched with none of
/// their code running, and that code runs with no network.
fn must_fetch_apart() -> bool {
    abilities().confines && !abilities().namespaces
}

impl<'a> Installer<'a> {
    pub(super) fn new(folder: &'a Path, call: &'a Call) -> Self {
        Self { folder, toolchain: Toolchain::of_path(None, call), call }
    }

    pub(super) fn install(&mut self, packages: &Packages) -> Result<()> {
        let (place, home) = (self.folder.to_string_lossy(), &self.call.library.places().home);
        if !packages.npm.is_empty() {
            let registries =
                Registries::of_npm(packages, &self.toolchain.program("npm", self.folder, self.call)?, home);
            let common = ["--prefix", &place, "--no-audit", "--no-fund", "--no-update-notifier"];
            // A package from git is built as it is fetched, whatever npm is told of scripts.
            let apart = if must_fetch_apart() { &["--ignore-scripts", "--git=false"][..] } else { &[] };
            self.run(
                "npm",
                &[&["install"][..], &common, apart].concat(),
                &packages.npm,
                Reach::Registries(&registries),
            )?;
            if must_fetch_apart() {
                self.run("npm", &[&["rebuild"][..], &common].concat(), &[], Reach::Nothing)?;
            }
        }
        if !packages.pypi.is_empty() {
            let python = interpreter::find_python(packages.python.as_deref(), &mut self.toolchain, self.call)?;
            let options = [
                "venv",
                "--quiet",
                "--no-config",
                "--relocatable",
                "--allow-existing",
                "--python",
                &python.to_string_lossy(),
            ];
            self.run("uv", &options, &[place.to_string()], Reach::Nothing)?;
            // Bytecode is compiled at install time, since the store is read-only when the tool runs.
            let options = ["pip", "install", "--quiet", "--python", &place];
            let more = if must_fetch_apart() { "--no-build" } else { "--compile-bytecode" };
            self.run(
                "uv",
                &[&options[..], &[more]].concat(),
                &packages.pypi,
                Reach::Registries(&Registries::of_uv(packages, home)),
            )?;
            // Compiling starts Python, which runs what a package has put in a `.pth` file.
            if must_fetch_apart() {
                self.run(
                    "uv",
                    &[&options[..], &["--compile-bytecode", "--offline"]].concat(),
                    &packages.pypi,
                    Reach::Nothing,
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn run(&mut self, name: &str, options: &[&str], operands: &[String], reach: Reach<'_>) -> Result<()> {
        let (call, library, system) = (self.call, &self.call.library, abilities());
        let registries = if let Reach::Registries(registries) = reach { Some(registries) } else { None };
        let permissions = Permissions {
            network: registries.map_or_else(Network::default, |_| Network::Any),
            ..Permissions::default()
        };
        let program = self.toolchain.program(name, self.folder, call)?;
        let (warden, scratch) = launch::warden(system.confines, library)?;
        let covered = home::open_toolchains(&mut self.toolchain, (&scratch, warden.folder()), false, library)?;
        let mut env = command::environment(&permissions, &self.toolchain, &scratch, &scratch, library);
        let mut relay = Relay::new(&permissions);
        if let Some(registries) = registries {
            env.extend(registries.variables.clone());
            if system.namespaces {
                env.retain(|name, _| !command::PROXIES.contains(&name.as_str()));
                relay =
                    Relay::new(&Permissions { network: Network::Hosts(registries.hosts()), ..Permissions::default() })
                        .with_internet();
            }
        }
        let settings = scratch.join("uv.toml");
        let text = registries.and_then(|registries| registries.settings.as_deref()).unwrap_or_default();
        std::fs::write(&settings, text).map_err(|error| Error::io("write", &settings, &error))?;
        let places = [("UV_CONFIG_FILE", settings), ("UV_CACHE_DIR", scratch.join("uv"))];
        let mut env = Vec::from_iter(
            env.into_iter().chain(places.map(|(name, path)| (name.into(), path.to_string_lossy().into()))),
        );
        let network = relay.prepare(warden.folder(), &mut env)?;
        let mut confinement = confinement::of(&permissions, &self.toolchain, warden.folder(), None, network, library);
        confinement.write.push(self.folder.into());
        confinement.covered = covered;
        if let Reach::Folder(source) = reach {
            confinement.read.push(source.into());
        }
        let mut args: Vec<String> = options.iter().map(|&option| option.into()).collect();
        args.extend(
            registries
                .iter()
                .flat_map(|registries| registries.options.clone())
                .chain(["--".into()])
                .chain(operands.iter().cloned()),
        );
        let (limits, confinement) = (library.limits()?, system.confines.then_some(confinement));
        let job =
            Job { program, args, env, cwd: scratch, limits: launch::tree(limits, false), confinement, is_call: false };

        let watch =
            Watch { name, timeout: PATIENCE, ok_exit_codes: &[], shows_output: false, limits, relay: &relay, call };
        let ended = watch.run(warden, &job, Vec::new())?;
        if ended.exit_code() == Some(0) {
            return Ok(());
        }
        let printed = ended.last_words(library);
        let failure = |error: Error| match error.code() {
            crate::Code::Failed => Error::new(error.code(), format!("`{name}` failed: {printed}"), hint(&relay)),
            _ => error,
        };
        ended.into_data(&watch, false).map(drop).map_err(failure)
    }
}

fn hint(relay: &Relay) -> String {
    let usual = "Check the packages' names and versions, and the network. Private registries cannot be signed in to.";
    let yourself = "A person can install it themselves, and add the program that it gives.";
    match relay.refused().join(", ") {
        refused if !refused.is_empty() => format!(
            "An installation may not reach {refused}, on this machine or its network, unless that is its registry. {yourself}"
        ),
        _ if must_fetch_apart() => format!(
            "{usual} On this system a package cannot download anything or be built from source as it installs. {yourself}"
        ),
        _ => usual.into(),
    }
}
