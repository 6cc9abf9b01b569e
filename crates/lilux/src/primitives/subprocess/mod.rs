//! The subprocess primitive: the only place where a tool's process is started.

mod command;
mod confinement;
mod denial;
mod interpreter;
mod relay;
mod shell;
mod supervise;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use lilux_sandbox::{Job, Warden};
use serde_json::Value;

use self::{command::Config, interpreter::Toolchain, relay::Relay};
use super::{
    Primitive, invalid,
    scope::{Scope, plain},
};
use crate::{
    Call, Chain, Code, Digest, Error, Library, Needs, Places, Problem, Result, Run, execution::output, kernel::RUNTIME,
    places::real_path,
};

/// A warden removes its folder. One that is this old was left by a crash of the machine.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);

/// Beside the snapshot, so that a tool's own files cannot stand in for its runtime's.
const RUNTIME_FOLDER: &str = "../runtime";

pub(super) struct Subprocess;

impl Primitive for Subprocess {
    fn check(&self, chain: &Chain) -> Vec<Problem> {
        Config::of(chain).err().into_iter().collect()
    }

    fn imply(&self, chain: &Chain, needs: &mut Needs, call: &Call) -> Result<()> {
        let config = Config::of(chain).map_err(|problem| invalid(chain, problem))?;
        needs.reads_project = call.library.project().is_some();
        needs.permissions.secrets.extend(config.secrets(chain).into_keys());
        if let Some(interpreter) = interpreter::of_project(chain, &call.library) {
            // One that appears after an approval must not inherit it.
            needs.bindings.push(Digest::of([real_path(&interpreter).as_os_str().as_encoded_bytes()]).to_string());
            needs
                .caveats
                .push("It runs on the project's own interpreter and packages, which no signature covers.".into());
        }
        confinement::admit_gaps(needs, &call.library);
        Ok(())
    }

    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value> {
        let (chain, library, permissions) = (run.chain(), &call.library, &run.needs().permissions);
        let config = Config::of(chain).map_err(|problem| invalid(chain, problem))?;
        let limits = library.limits()?;
        let mut toolchain = Toolchain::of(chain, call)?;

        let root = run_folder(library)?;
        let _reactor = RUNTIME.enter();
        let warden = Warden::new(&root, !permissions.unconfined).map_err(|error| Error::io("use", &root, &error))?;
        let (code, scratch) = (warden.folder().join("code"), warden.folder().join("tmp"));
        let entry =
            lay_out(chain, &config, &code, &scratch, library).map_err(|error| Error::io("write", &code, &error))?;
        let project = library.project().unwrap_or(&scratch);

        let mut scope = Scope::new(chain, run.parameters());
        scope.set("tool_path", &entry);
        scope.set("tool_dir", &code);
        scope.set("runtime_dir", &code.join(RUNTIME_FOLDER));
        scope.set("project_path", project);
        scope.variables = command::environment(permissions, &toolchain, &scratch, project, library);
        let mut secrets: BTreeMap<_, _> = permissions.secrets.iter().map(|name| (name.clone(), true)).collect();
        secrets.extend(config.secrets(chain));
        scope.resolve(secrets, library)?;

        let cwd = config.cwd.as_ref().map_or_else(|| project.into(), |cwd| project.join(scope.text(cwd)));
        let program = toolchain.program(&scope.text(&config.command), &cwd, call)?;
        let (args, mut env) = config.arguments(&scope, run.parameters())?;
        env.extend(scope.secrets.clone().into_iter().chain(scope.variables.clone()));
        let relay = Relay::new(permissions);
        let mut placeholders = confinement::Placeholders::default();
        let mut confinement = None;
        if !permissions.unconfined {
            placeholders.create(permissions)?;
            let network = relay.prepare(warden.folder(), &mut env)?;
            confinement = Some(confinement::of(permissions, &toolchain, warden.folder(), &scratch, network, library));
        }
        let tree = lilux_sandbox::Limits {
            memory: limits.memory_mb.saturating_mul(1 << 20),
            processes: limits.processes,
            file_size: limits.file_mb.saturating_mul(1 << 20),
        };
        let job = Job { program, args, env, cwd, limits: tree, confinement };
        let input = config.input.as_ref().and_then(|input| scope.value(input)).as_ref().map(plain).unwrap_or_default();

        let watch =
            supervise::Watch { id: chain.head().item.id(), timeout: config.timeout, limits, relay: &relay, call };
        let ended = watch.run(warden, &job, input.into_bytes())?;
        let data = ended.into_data(&watch, |text| denial::explain(text, &job, permissions, &relay, library))?;
        placeholders.keep();
        Ok(data)
    }
}

/// Snapshots live in the cache, which no write grant reaches.
fn run_folder(library: &Library) -> Result<PathBuf> {
    static SWEPT: Once = Once::new();
    let root = Places::private_folder(library.places().cache.join("run"))?;
    SWEPT.call_once(|| output::sweep(&root, ABANDONED, u64::MAX));
    Ok(root)
}

/// Writes the verified bytes to a private folder, and returns the entry file's path.
fn lay_out(chain: &Chain, config: &Config, code: &Path, scratch: &Path, library: &Library) -> io::Result<PathBuf> {
    let write = |name: &Path, bytes: &[u8]| {
        let path = code.join(name);
        if let Some(folder) = path.parent().filter(|folder| *folder != code) {
            std::fs::create_dir_all(folder)?;
        }
        let mut options = std::fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o500);
        io::Write::write_all(&mut options.write(true).create_new(true).open(&path)?, bytes).map(|()| path)
    };
    std::fs::create_dir(code)?;
    std::fs::create_dir(scratch)?;
    let item = &chain.head().item;
    let entry = write(&item.entry_name(), item.text().as_bytes())?;
    for (name, bytes) in item.helpers() {
        write(Path::new(name), &bytes)?;
    }
    // Where two executors have a file of one name, the nearer to the tool wins.
    for (name, bytes) in chain.links()[1..].iter().flat_map(|link| link.item.helpers()) {
        let name = Path::new(RUNTIME_FOLDER).join(name);
        if !code.join(&name).exists() {
            write(&name, &bytes)?;
        }
    }
    for (name, text) in config.files.iter().filter(|(name, _)| !code.join(name).exists()) {
        write(Path::new(name), text.as_bytes())?;
    }
    #[cfg(unix)]
    if let Some(project) = library.project().filter(|_| item.space() == crate::Space::Project) {
        for name in config.project_links.iter().filter(|name| project.join(name).exists() && !code.join(name).exists())
        {
            std::os::unix::fs::symlink(project.join(name), code.join(name))?;
        }
    }
    Ok(entry)
}

fn missing_program(message: String) -> Error {
    Error::new(
        Code::Failed,
        message,
        "Install it, or put its folder on the PATH with which the client starts this server.",
    )
}
