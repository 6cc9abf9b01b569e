//! From an authorized run to a job for a warden.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use lilux_sandbox::{Job, Warden};

use super::{
    caches,
    command::{self, Config},
    confinement,
    exclusions::Exclusions,
    home,
    interpreter::{self, Toolchain},
    packages::{self, Installed},
    placeholders::Placeholders,
    relay::Relay,
    writes::{HOME_CACHE, Writes},
};
use crate::{
    Call, Chain, Error, Library, Object, Places, Result, Run, execution::output, implied, json::plain,
    primitives::scope::Scope, runtime::RUNTIME, settings::Limits,
};

/// A warden removes its folder. One that is this old was left by a crash of the machine.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);

/// Beside the snapshot, so that a tool's own files cannot stand in for its runtime's.
const RUNTIME_FOLDER: &str = "../runtime";

#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    /// Works in the project, for one call.
    Tool,
    /// Works in a home of its own, and takes no parameters. On trial it has only its scratch folder.
    Server { home: Option<&'a Path> },
}

pub(super) struct Launch {
    pub(super) warden: Warden,
    pub(super) job: Job,
    pub(super) relay: Relay,
    pub(super) placeholders: Placeholders,
    pub(super) exclusions: Exclusions,
    /// For a confined tool that has a project.
    pub(super) writes: Option<Writes>,
    pub(super) input: Vec<u8>,
    pub(super) timeout: Duration,
    /// Its packages, as they were installed.
    pub(super) installed: Option<Installed>,
}

impl Launch {
    pub(super) fn prepare(run: &Run<'_>, role: Role<'_>, call: &Call) -> Result<Self> {
        let (chain, library, permissions) = (run.chain(), &call.library, &run.needs().permissions);
        let config = Config::of(chain).map_err(|problem| chain.invalid(problem))?;
        let (none, is_server) = (Object::new(), matches!(role, Role::Server { .. }));
        let parameters = if is_server { &none } else { run.parameters() };
        let home = if let Role::Server { home } = role { home } else { None };
        let mut toolchain = Toolchain::of(chain, call)?;
        let installed = config
            .packages
            .as_ref()
            .map(|asked| packages::install(asked, is_server && home.is_none(), &chain.head().item, call))
            .transpose()?;
        let installed = installed.map(|packages| packages.copied_to(home, call)).transpose()?;
        installed.iter().for_each(|installed| installed.offer(chain, &mut toolchain));

        let shared = config.files_of.as_ref().map(|files| files.read(chain, library)).transpose()?;
        let (warden, scratch) = warden(!permissions.unconfined, library)?;
        let code = warden.folder().join(lilux_sandbox::OWN_FOLDERS[1]);
        let entry = lay_out(chain, &config, (installed.as_ref(), shared.as_ref()), &code, library)
            .map_err(|error| Error::io("write", &code, &error))?;
        let mut placeholders = Placeholders::default();
        if !permissions.unconfined && !permissions.write.is_empty() {
            // A tool must not be the one to create our folders.
            let user = &library.places().user;
            std::fs::create_dir_all(user).map_err(|error| Error::io("create", user, &error))?;
            Places::private_folder(library.places().state.clone())?;
            placeholders = Placeholders::create(permissions)?;
        }
        let exclusions = Exclusions::of(permissions, !is_server, library);
        let (mut covered, mut guard) = exclusions.apply(permissions, warden.folder(), &mut toolchain, call)?;
        guard.placeholders.extend(placeholders.paths().into_iter().filter(|_| lilux_sandbox::abilities().guards));
        let open = library.project().filter(|_| !is_server);
        let writes = open.filter(|_| !permissions.unconfined);
        let writes =
            writes.map(|project| Writes::prepare(run, project, warden.folder(), &scratch, call)).transpose()?;
        if !permissions.unconfined {
            let (own_home, is_offline) = (home.unwrap_or(&scratch), permissions.network.is_closed());
            let granted = permissions.write.iter().map(Path::new).find(|tree| tree.join(".git").exists());
            covered.extend(home::open_toolchains(&mut toolchain, (own_home, warden.folder()), is_offline, library)?);
            home::give_git_identity(&mut toolchain, own_home, open.or(granted), library)?;
            toolchain.read.extend(exclusions.of_git.iter().cloned());
        }
        if let Some(project) = open.filter(|_| writes.as_ref().is_some_and(|writes| writes.layer.is_none())) {
            toolchain.variables.extend(caches::variables(project, &scratch.join(HOME_CACHE), permissions));
        }

        let project = library.project().unwrap_or(&scratch);
        let start = if is_server { home.unwrap_or(&scratch) } else { project };

        let mut scope = Scope::new(chain, parameters);
        scope.set("tool_path", &entry);
        scope.set("tool_dir", &code);
        scope.set("runtime_dir", &code.join(RUNTIME_FOLDER));
        scope.set("project_path", project);
        scope.variables = command::environment(permissions, &toolchain, &scratch, project, library);
        if is_server && !permissions.unconfined {
            scope.variables.retain(|name, _| {
                !["RYE_PROJECT_PATH", "XDG_CACHE_HOME", "npm_config_cache", "GIT_CONFIG_GLOBAL"].contains(&&**name)
            });
            scope.variables.insert("HOME".into(), start.to_string_lossy().into());
        }
        let mut secrets: BTreeMap<_, _> = permissions.secrets.iter().map(|name| (name.clone(), true)).collect();
        secrets.extend(implied::secrets_of_program(chain));
        scope.resolve(secrets, library)?;

        let cwd = config.cwd.as_ref().map_or_else(|| start.into(), |cwd| start.join(scope.text(cwd)));
        let named = match &installed {
            Some(installed) if config.command.is_empty() => installed.program(call)?,
            _ => scope.text(&config.command),
        };
        let program = toolchain.program(&named, &cwd, call)?;
        let (mut args, mut env) = config.arguments(chain, &scope, parameters)?;
        shared.iter().for_each(|item| super::shared_files::point_at_files(&mut args, item, &code, &cwd));
        env.extend(scope.secrets.clone().into_iter().chain(scope.variables.clone()));
        let (relay, mut confinement) = (Relay::new(permissions), None);
        if !permissions.unconfined {
            let network = relay.prepare(warden.folder(), &mut env)?;
            let mut own = confinement::of(permissions, &toolchain, warden.folder(), open, network, library);
            own.read.extend(installed.iter().map(|installed| installed.store.clone()));
            own.write.extend(home.map(Path::to_owned));
            (own.covered, own.guard) = (covered, guard);
            own.layer = writes.as_ref().and_then(|writes| writes.layer.clone());
            complete_guard(&mut own, home);
            confinement = Some(own);
        }
        let input = config.input.as_ref().and_then(|input| scope.value(input)).as_ref().map(plain).unwrap_or_default();
        let limits = tree(library.limits()?, is_server);
        Ok(Self {
            job: Job { program, args, env, cwd, limits, confinement, is_call: !is_server },
            input: input.into_bytes(),
            timeout: config.timeout,
            installed,
            warden,
            relay,
            placeholders,
            exclusions,
            writes,
        })
    }
}

/// Adds what the warden must attend to for the sake of the layer, and of what is granted in a folder that is not.
fn complete_guard(confinement: &mut lilux_sandbox::Confinement, home: Option<&Path>) {
    let is_outermost = |path: &&PathBuf| Some(path.as_path()) != home && !confinement.is_writable_from_above(path);
    let granted = confinement.write.iter().filter(|_| lilux_sandbox::abilities().guards).filter(is_outermost).cloned();
    let files =
        granted.clone().filter(|path| path.is_file() || confinement.guard.placeholders.contains(path)).collect();
    let folders = granted.filter(|path| !path.is_file() || confinement.guard.placeholders.contains(path)).collect();
    let guard = &mut confinement.guard;
    (guard.files, guard.folders) = (files, folders);
    // Landlock's right to write the layer would reach a guarded folder that is mounted within it.
    let holder =
        confinement.layer.as_ref().filter(|layer| guard.roots.iter().any(|root| root.starts_with(&layer.root)));
    guard.roots.extend(holder.map(|layer| layer.root.clone()));
}

pub(super) fn tree(limits: Limits, is_lasting: bool) -> lilux_sandbox::Limits {
    lilux_sandbox::Limits {
        memory: limits.memory_mb.saturating_mul(1 << 20),
        processes: limits.processes,
        file_size: limits.file_mb.saturating_mul(1 << 20),
        is_lasting,
    }
}

/// A warden and its scratch folder. Snapshots live in the cache, which no write grant reaches.
pub(super) fn warden(is_confined: bool, library: &Library) -> Result<(Warden, PathBuf)> {
    static SWEPT: Once = Once::new();
    let root = Places::private_folder(library.places().wardens())?;
    SWEPT.call_once(|| output::sweep(&root, ABANDONED, u64::MAX));
    let _reactor = RUNTIME.enter();
    let warden = Warden::new(&root, is_confined).map_err(|error| Error::io("use", &root, &error))?;
    let scratch = warden.folder().join(confinement::SCRATCH);

    Ok((warden, scratch))
}

/// Writes a new file that can be run. It stays writable, since a copy would inherit its mode; the sandbox guards it.
pub(super) fn write_program(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut options = std::fs::File::options();
    #[cfg(unix)]
    {
        let is_data = path.extension().is_some_and(|extension| extension != "sh")
            && !bytes.starts_with(b"#!")
            && !bytes.starts_with(b"\x7fELF");
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_data { 0o644 } else { 0o755 });
    }
    io::Write::write_all(&mut options.write(true).create_new(true).open(path)?, bytes)
}

/// Writes the verified bytes to a private folder, and returns the entry file's path.
fn lay_out(
    chain: &Chain,
    config: &Config,
    (installed, shared): (Option<&Installed>, Option<&crate::Item>),
    code: &Path,
    library: &Library,
) -> io::Result<PathBuf> {
    let write = |name: &Path, bytes: &[u8]| {
        let path = code.join(name);
        if let Some(folder) = path.parent().filter(|folder| *folder != code) {
            std::fs::create_dir_all(folder)?;
        }
        write_program(&path, bytes).map(|()| path)
    };

    let item = &chain.head().item;
    // Only a bundled runtime is known to want the translation. It lies beside a link that has the original's name,
    // so that an import by either name finds it.
    let translates = chain.links().get(1).is_some_and(|runtime| runtime.item.space() == crate::Space::Bundled)
        && interpreter::Spec::of(chain).ok().flatten().is_some_and(|spec| spec.is_node());
    let write_own = |name: &Path, bytes: &[u8]| {
        let is_free = |(extension, _): &(&str, String)| {
            shared
                .unwrap_or(item)
                .stored_helpers()
                .keys()
                .all(|other| name.with_extension(extension) != Path::new(other))
        };
        match translates.then(|| library.handler(item).translate(name, bytes)).flatten().filter(is_free) {
            Some((extension, text)) => {
                let path = write(&name.with_extension(extension), text.as_bytes())?;
                super::exclusions::link(&path, &code.join(name)).map(|()| path)
            }
            None => write(name, bytes),
        }
    };
    let entry = match shared {
        Some(shared) => write(&shared.entry_name(), shared.text().as_bytes())?,
        None => write_own(&item.entry_name(), item.text().as_bytes())?,
    };
    for (name, bytes) in shared.unwrap_or(item).helpers() {
        write_own(Path::new(name), &bytes)?;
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
    let project = library.project().filter(|_| item.space() == crate::Space::Project);
    let of_project = project.iter().flat_map(|project| config.project_links.iter().map(|name| (*project, &**name)));
    for (folder, name) in
        installed.map(|packages| (packages.store.as_path(), "node_modules")).into_iter().chain(of_project)
    {
        if folder.join(name).exists() && !code.join(name).exists() {
            #[cfg(unix)]
            std::os::unix::fs::symlink(folder.join(name), code.join(name))?;
        }
    }
    Ok(entry)
}
