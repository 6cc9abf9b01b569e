//! Finds a tool's interpreter and programs, and the files that they need in order to run.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use serde::Deserialize;

use super::{
    located::{Located, ask, locate},
    missing_program,
};
use crate::{
    Call, Canonical, Chain, Library, Problem, Result, Space, error::shorten, permissions::is_variable_name,
    places::real_path,
};

/// Beside a `bin` folder, what its programs need. Never the whole prefix: `~/.local` and
/// `~/.cargo` are prefixes too, and hold credentials.
const INSTALLATION: [&str; 6] = ["lib", "lib64", "libexec", "include", "ssl", "pyvenv.cfg"];
/// Beside a `shims` folder, what a version manager needs.
const VERSION_MANAGER: [&str; 7] = ["bin", "libexec", "plugins", "pyenv.d", "version", "versions", "installs"];

/// Where a project keeps programs for its own tools.
const PROJECT_PROGRAMS: [&str; 3] = [".venv/bin", ".venv/Scripts", "node_modules/.bin"];

/// The `interpreter` of an `env_config`.
#[derive(Deserialize)]
pub(super) struct Spec {
    /// The variable that will hold its path.
    pub(super) var: String,
    binary: Option<String>,
    #[serde(default)]
    candidates: Vec<String>,
    fallback: Option<String>,
    /// Folders of the project to try first, for the project's own tools.
    search_paths: Option<Vec<String>>,
    /// Arguments that make it print a [`Located`].
    locate: Option<Vec<String>>,
    /// Only a bundled runtime may have the server run or open anything outside the sandbox.
    #[serde(skip)]
    is_bundled: bool,
}

impl Spec {
    /// The one nearest to the tool.
    pub(super) fn of(chain: &Chain) -> Result<Option<Self>, Problem> {
        let mut specs =
            chain.links().iter().filter_map(|link| Some((link, link.definition.env_config.get("interpreter")?)));
        let Some((link, spec)) = specs.next() else { return Ok(None) };
        let wrong = |cause: &dyn std::fmt::Display| {
            let remedy = "Give `interpreter` a `var` and a `binary`, such as {var: RYE_PERL, binary: perl}.";
            Problem::new(link.item.line_of("interpreter"), format!("`interpreter` is wrong: {cause}"), remedy)
        };
        let spec = Self::deserialize(spec).map_err(|error| wrong(&error))?;
        if !is_variable_name(&spec.var) || spec.names().next().is_none() {
            return Err(wrong(&"it lacks a variable's name or a program's"));
        }
        Ok(Some(Self { is_bundled: link.item.space() == Space::Bundled, ..spec }))
    }

    pub(super) fn is_python(&self) -> bool {
        self.names().any(|name| name.starts_with("python"))
    }

    pub(super) fn is_node(&self) -> bool {
        self.names().any(|name| name.starts_with("node"))
    }

    fn names(&self) -> impl Iterator<Item = &String> {
        self.binary.iter().chain(&self.candidates).chain(&self.fallback)
    }

    fn in_project(&self, project: &Path) -> Option<PathBuf> {
        let usual = PROJECT_PROGRAMS.map(String::from).to_vec();
        let folders: Vec<_> =
            self.search_paths.as_ref().unwrap_or(&usual).iter().map(|path| project.join(path)).collect();
        self.names().find_map(|name| find(name, &folders))
    }
}

/// The project, if the tool takes programs and packages from it.
fn own_project<'a>(chain: &Chain, library: &'a Library) -> Option<&'a Path> {
    let stands_alone = chain.is_server() || chain.config().contains_key("packages");
    library.project().filter(|_| chain.head().item.space() == Space::Project && !stands_alone)
}

/// The interpreter that the project brings for a tool of its own, if it does.
pub(super) fn of_project(chain: &Chain, library: &Library) -> Option<PathBuf> {
    let project = own_project(chain, library)?;
    Spec::of(chain).ok()??.in_project(project)
}

/// The programs that one run can start.
pub(super) struct Toolchain {
    folders: Vec<PathBuf>,
    /// What they need to read.
    pub(super) read: Vec<PathBuf>,
    pub(super) variables: BTreeMap<String, String>,
    home: PathBuf,
}

impl Toolchain {
    /// The programs on the server's `PATH`.
    pub(super) fn of_path(own_project: Option<&Path>, call: &Call) -> Self {
        static PATH: LazyLock<Vec<(PathBuf, PathBuf)>> = LazyLock::new(|| {
            let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
            let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
            folders.map(|folder| (real_path(&folder), folder)).collect()
        });
        let (project, home) = (call.library.project(), call.library.places().home.clone());
        let mut toolchain = Self { folders: Vec::new(), read: Vec::new(), variables: BTreeMap::new(), home };
        for (real, folder) in PATH.iter() {
            let in_project = project.is_some_and(|project| real.starts_with(project) || folder.starts_with(project));
            if !in_project {
                toolchain.admit(real);
            }
            toolchain.folders.extend((!in_project || own_project.is_some()).then(|| folder.clone()));
        }
        toolchain
    }

    pub(super) fn of(chain: &Chain, call: &Call) -> Result<Self> {
        let own_project = own_project(chain, &call.library);
        let mut toolchain = Self::of_path(own_project, call);
        if let Ok(Some(spec)) = Spec::of(chain) {
            let program = toolchain.interpreter(&spec, own_project, call)?;
            // The tool's child processes should find the same interpreter on `PATH`, and not a shim. The order is
            // otherwise kept.
            if let Some(folder) = program
                .parent()
                .filter(|folder| spec.is_bundled && !toolchain.folders.iter().any(|listed| listed == folder))
            {
                let before =
                    toolchain.folders.iter().position(|listed| spec.names().any(|name| listed.join(name).exists()));
                toolchain.folders.insert(before.unwrap_or(0), folder.into());
            }
            toolchain.variables.insert(spec.var, program.to_string_lossy().into());
        }
        // The project's folders come last, so that a repository cannot put its own `curl` into a tool that is approved
        // already.
        if let Some(project) = own_project {
            toolchain
                .folders
                .extend(PROJECT_PROGRAMS.iter().map(|folder| project.join(folder)).filter(|folder| folder.is_dir()));
            toolchain.admit_base_python(&project.join(".venv/bin/python"));
        }
        Ok(toolchain)
    }

    fn interpreter(&mut self, spec: &Spec, own_project: Option<&Path>, call: &Call) -> Result<PathBuf> {
        if let Some(program) = own_project.and_then(|project| spec.in_project(project)) {
            self.admit_base_python(&program);
            return Ok(program);
        }
        let chosen = spec.is_bundled.then(|| call.library.secrets().variable(&spec.var)).flatten();
        let names: Vec<_> = chosen.map_or_else(|| spec.names().cloned().collect(), |name| vec![name]);
        let mut found = names.iter().filter_map(|name| find(name, &self.folders));
        let missing = || missing_program(format!("The interpreter `{}` was not found.", names.join("` or `")));
        let Some(arguments) = spec.locate.as_ref().filter(|_| spec.is_bundled) else {
            let program = found.next().ok_or_else(missing)?;
            self.admit_program(&program, call);
            return Ok(program);
        };
        // What lies in the project is never run outside the sandbox, not even to ask where it is.
        let is_foreign = |program: &PathBuf| {
            call.library.project().is_some_and(|p| program.starts_with(p) || real_path(program).starts_with(p))
        };
        let as_it_is = |program| Arc::new(Located { program, ..Located::default() });
        let located = found.find_map(|program| {
            if is_foreign(&program) { Some(as_it_is(program)) } else { locate(&program, arguments, call) }
        });
        let located = located.ok_or_else(missing)?;
        if !is_foreign(&located.program) {
            let paths = [located.program.clone(), real_path(&located.program)];
            paths.iter().filter_map(|path| path.parent()).for_each(|folder| self.admit(&real_path(folder)));
        }
        self.read.extend(located.read.iter().filter(|path| !self.home.starts_with(path)).cloned());
        self.variables.extend(located.env.clone());
        Ok(located.program.clone())
    }

    /// A virtual environment links to an interpreter that may be anywhere. The link is the
    /// project's word, so it opens only what looks like an installation of Python.
    pub(super) fn admit_base_python(&mut self, link: &Path) {
        let Ok(target) = link.canonical() else { return };
        let is_python = target.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"));
        target
            .parent()
            .filter(|folder| is_python && folder.ends_with("bin"))
            .into_iter()
            .for_each(|folder| self.admit(folder));
    }

    /// Finds the program that a command names.
    pub(super) fn program(&mut self, command: &str, cwd: &Path, call: &Call) -> Result<PathBuf> {
        let found = if command.contains(['/', '\\']) {
            find(&cwd.join(command).to_string_lossy(), &[])
        } else {
            find(command, &self.folders)
        };
        let program = found.ok_or_else(|| {
            let advice =
                if command.contains(' ') { " A command is one program; its arguments go in `args`." } else { "" };
            missing_program(format!("The program `{}` was not found.{advice}", shorten(command, 200)))
        })?;
        self.admit_program(&program, call);
        Ok(program)
    }

    pub(super) fn prefer(&mut self, folder: PathBuf) {
        self.folders.insert(0, folder);
    }

    pub(super) fn search_path(&self) -> String {
        std::env::join_paths(&self.folders).unwrap_or_default().to_string_lossy().into()
    }

    /// A program in a folder that is already admitted may be a link to its real installation.
    /// Anything else is only the item's word, and opens nothing.
    fn admit_program(&mut self, program: &Path, call: &Call) {
        let Some(folder) = program.parent().map(real_path) else { return };
        let in_project = call.library.project().is_some_and(|project| folder.starts_with(project));
        if !in_project && self.read.contains(&folder) {
            // A script that is linked from some work folder does not bring the folder along.
            let target = real_path(program);
            match target.parent().filter(|folder| ["bin", "shims", "libexec"].iter().any(|name| folder.ends_with(name)))
            {
                Some(folder) => self.admit(folder),
                None => self.read.push(target),
            }
        }
    }

    /// Lets the tool run the programs in `folder`, a real path.
    fn admit(&mut self, folder: &Path) {
        if self.home.starts_with(folder) || self.read.iter().any(|known| known == folder) {
            return;
        }
        self.read.push(folder.into());
        let Some(prefix) =
            folder.parent().filter(|prefix| !self.home.starts_with(prefix) && !prefix.starts_with("/usr"))
        else {
            return;
        };
        let is_dotted = prefix.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let beside = match folder.file_name().and_then(|name| name.to_str()) {
            Some("bin") => &INSTALLATION[..],
            Some("shims") => &VERSION_MANAGER[..],
            _ => return,
        };
        let parts = beside.iter().chain((!is_dotted).then_some(&"share")).map(|name| prefix.join(name));
        self.read.extend(parts.filter(|part| part.exists()));
    }
}

fn find(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    which::which_in(name, std::env::join_paths(folders).ok(), "/").ok()
}

/// The Python that uv would choose for `range`, which holds only digits and operators.
pub(super) fn find_python(range: Option<&str>, toolchain: &mut Toolchain, call: &Call) -> Result<PathBuf> {
    let uv = toolchain.program("uv", Path::new("/"), call)?;
    let chosen = range.map(String::from).or_else(|| call.library.secrets().variable("RYE_PYTHON"));
    let arguments: Vec<_> =
        ["python", "find", "--system", "--no-project"].into_iter().chain(chosen.as_deref()).collect();
    let python = PathBuf::from(String::from_utf8_lossy(&ask(&uv, &arguments, call).unwrap_or_default()).trim());
    if !python.is_file() {
        let message = format!("uv finds no Python {}.", chosen.unwrap_or_default());
        return Err(crate::Error::new(
            crate::Code::Failed,
            message,
            "Install one, for example with `uv python install`.",
        ));
    }
    toolchain.admit_base_python(&python);
    Ok(real_path(&python))
}
