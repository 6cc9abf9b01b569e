//! Runs npm and uv, confined. A package's install scripts reach its registry and the internet, and
//! nothing on this machine or its network. They never run while credentials are in reach.

use std::{path::Path, time::Duration};

use lilux_sandbox::{Job, abilities};

use super::{
    command, confinement, home,
    interpreter::{self, Toolchain},
    launch,
    registries::{Logins, Registries, Settings},
    relay::Relay,
    supervise::Watch,
};
use crate::{Call, Canonical, Error, Network, Packages, Permissions, Result};

const PATIENCE: Duration = Duration::from_secs(600);

/// What a step may reach besides its folder.
#[derive(Clone, Copy)]
pub(super) enum Reach<'a> {
    Nothing,
    /// A folder, to read.
    Folder(&'a Path),
    /// With the settings that have credentials, or those that have none.
    Registries(&'a Registries, &'a Settings),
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

    pub(super) fn install(&mut self, packages: &Packages, logins: &Logins) -> Result<()> {
        let home = &self.call.library.places().home;
        if !packages.npm.is_empty() {
            let registries =
                Registries::of_npm(packages, logins, &self.toolchain.program("npm", self.folder, self.call)?, home);
            let signed_in = registries.signed_in.as_ref();
            match self.npm(packages, &registries, signed_in.filter(|_| registries.needs_login)) {
                // The public registry has private packages too. Nothing that the first try left may steer the second.
                Err(error) if error.code() == crate::Code::Failed && signed_in.is_some() && !registries.needs_login => {
                    self.empty()?;
                    self.npm(packages, &registries, signed_in).map_err(|_| error)
                }
                outcome => outcome,
            }?;
        }
        if !packages.pypi.is_empty() {
            let registries = Registries::of_uv(packages, logins, home);
            match self.uv(packages, &registries) {
                // Like uvx, take a newer Python if the package asks for one.
                Err(error)
                    if let Some(version) = (packages.python.is_none() && packages.npm.is_empty())
                        .then(|| wanted_python(&error))
                        .flatten() =>
                {
                    self.empty()?;
                    self.uv(&Packages { python: Some(version), ..packages.clone() }, &registries)
                }
                outcome => outcome,
            }?;
        }
        Ok(())
    }

    fn empty(&self) -> Result<()> {
        let emptied = std::fs::remove_dir_all(self.folder).and_then(|()| std::fs::create_dir(self.folder));
        emptied.map_err(|error| Error::io("remove", self.folder, &error))
    }

    fn npm(&mut self, packages: &Packages, registries: &Registries, signed_in: Option<&Settings>) -> Result<()> {
        let (place, public) = (self.folder.to_string_lossy(), Reach::Registries(registries, &registries.settings));
        let common = ["--prefix", &place, "--no-audit", "--no-fund", "--no-update-notifier"];
        if !must_fetch_apart() && signed_in.is_none() {
            return self.run("npm", &[&["install"][..], &common].concat(), &packages.npm, public);
        }
        // A package from git is built as it is fetched, whatever npm is told of scripts.
        let fetch = [&["install", "--ignore-scripts", "--git=false"][..], &common].concat();
        self.run(
            "npm",
            &fetch,
            &packages.npm,
            signed_in.map_or(public, |settings| Reach::Registries(registries, settings)),
        )?;
        self.run(
            "npm",
            &[&["rebuild"][..], &common].concat(),
            &[],
            if must_fetch_apart() { Reach::Nothing } else { public },
        )
    }

    fn uv(&mut self, packages: &Packages, registries: &Registries) -> Result<()> {
        let (place, python) = (
            self.folder.to_string_lossy(),
            interpreter::find_python(packages.python.as_deref(), &mut self.toolchain, self.call)?,
        );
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
        let with = |more: &[&'static str]| [&["pip", "install", "--quiet", "--python", &place], more].concat();
        let reach = Reach::Registries(registries, registries.signed_in.as_ref().unwrap_or(&registries.settings));
        if !must_fetch_apart() && registries.signed_in.is_none() {
            return self.run("uv", &with(&["--compile-bytecode"]), &packages.pypi, reach);
        }
        self.run("uv", &with(&["--no-build"]), &packages.pypi, reach)?;
        // Compiling starts Python, which runs what a package has put in a `.pth` file.
        self.run("uv", &with(&["--compile-bytecode", "--offline"]), &packages.pypi, Reach::Nothing)
    }

    pub(super) fn run(&mut self, name: &str, options: &[&str], operands: &[String], reach: Reach<'_>) -> Result<()> {
        let (call, library, system) = (self.call, &self.call.library, abilities());
        let (registries, mut settings) = match reach {
            Reach::Registries(registries, settings) => (Some(registries), settings.clone()),
            _ => (None, Settings::default()),
        };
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
            if system.namespaces {
                env.retain(|name, _| !command::PROXIES.contains(&name.as_str()));
                let hosts = Permissions { network: Network::Hosts(registries.hosts()), ..Permissions::default() };
                relay = Relay::new(&hosts).with_internet(registries.proxy.clone());
            } else if let Some((proxy, except)) = &registries.proxy {
                env.retain(|name, _| !command::PROXIES.contains(&name.as_str()));
                env.extend(
                    [("HTTP_PROXY", proxy), ("HTTPS_PROXY", proxy), ("NO_PROXY", except)]
                        .map(|(name, value)| (name.into(), value.clone())),
                );
            }
        }
        settings.files.entry("UV_CONFIG_FILE").or_default();
        for (variable, text) in settings.files {
            let file = scratch.join(variable);
            std::fs::write(&file, text).map_err(|error| Error::io("write", &file, &error))?;
            env.insert(variable.into(), file.to_string_lossy().into());
        }
        env.insert("UV_CACHE_DIR".into(), scratch.join("uv").to_string_lossy().into());
        env.extend(settings.variables);
        let mut env = Vec::from_iter(env);
        let network = relay.prepare(warden.folder(), &mut env)?;
        let mut confinement = confinement::of(&permissions, &self.toolchain, warden.folder(), None, network, library);
        confinement.write.push(self.folder.into());
        confinement.covered = covered;
        confinement.read.extend(
            registries.iter().flat_map(|registries| &registries.certificates).filter_map(|file| file.canonical().ok()),
        );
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

        let watch = Watch {
            name,
            timeout: PATIENCE,
            ok_exit_codes: &[],
            shows_output: false,
            is_imported: false,
            limits,
            relay: &relay,
            call,
        };
        let ended = watch.run(warden, &job, Vec::new())?;
        if ended.exit_code() == Some(0) {
            return Ok(());
        }
        let printed = ended.last_words(library);
        let failure = |error: Error| match error.code() {
            crate::Code::Failed => {
                Error::new(error.code(), format!("`{name}` failed: {printed}"), hint(&relay, registries))
            }
            _ => error,
        };
        ended.into_data(&watch, false).map(drop).map_err(failure)
    }
}

/// The range that uv names when the usual Python is too old.
fn wanted_python(error: &Error) -> Option<String> {
    let text = error.to_string();
    let range = text.split_once("does not satisfy")?.1.trim_start().strip_prefix("Python")?;
    Some(
        String::from_iter(range.chars().take_while(|c| c.is_ascii_digit() || ".<>=!,".contains(*c)))
            .trim_end_matches(['.', ','])
            .into(),
    )
}

fn hint(relay: &Relay, registries: Option<&Registries>) -> String {
    let usual = "Check the packages' names and versions, the network, and the package manager's login.";
    let yourself = "A person can install it themselves, and add the program that it gives.";
    match relay.refused().join(", ") {
        refused if !refused.is_empty() => format!(
            "An installation may not reach {refused}, on this machine or its network, unless that is its registry. {yourself}"
        ),
        _ if must_fetch_apart() => format!(
            "{usual} On this system a package cannot download anything or be built from source as it installs. {yourself}"
        ),
        _ if registries.is_some_and(|registries| registries.needs_login) => format!(
            "{usual} With a login in reach, no package can be fetched from git or built from source. {yourself}"
        ),
        _ => usual.into(),
    }
}
