//! From a server's command line to one that works confined, from a home of its own.

mod container;
mod options;
mod packaged;
mod python_project;
mod registries;
mod stores;
mod wrappers;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use lilux::{Canonical, Packages, Result};

use self::packaged::Context;
pub(super) use self::{python_project::Project, registries::plain_address, wrappers::unwrap};
use super::{Import, Importer, Recipe, server::Server};
use crate::{pattern, wrong};

const CODE: [&str; 7] = ["py", "js", "mjs", "cjs", "ts", "sh", "jar"];
/// Every tool can read these.
const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/dev", "/proc", "/nix/store"];
/// A folder with one of these is a package, and is granted whole.
const MANIFESTS: [&str; 3] = ["package.json", "pyproject.toml", "setup.py"];
const MAX_SIBLINGS: usize = 30;

/// Paths, each with the option or the variable that names it.
type Labelled = Vec<(String, PathBuf)>;

#[derive(Default)]
pub(super) struct Launcher {
    pub(super) packages: Option<Packages>,
    /// `None` for the program of the first package.
    pub(super) command: Option<String>,
    pub(super) args: Vec<String>,
    pub(super) cwd: Option<PathBuf>,
    /// What its command line names: its own code, and the paths that it is given.
    pub(super) read: BTreeSet<PathBuf>,
    /// The paths that it is given to store things in.
    pub(super) write: BTreeSet<PathBuf>,
    /// What the extension might be called, best first.
    pub(super) names: Vec<String>,
    /// Whether an engine outside the sandbox starts it.
    pub(super) is_container: bool,
    notes: Vec<String>,
}

fn stem(path: &str) -> String {
    Path::new(path.rsplit('\\').next().unwrap_or(path)).file_stem().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Launcher {
    pub(super) fn of(server: &mut Server, base: &Path, import: &mut Import, importer: &Importer<'_>) -> Result<Self> {
        let cwd =
            server.cwd.as_ref().map(|cwd| if cwd.starts_with("${") { cwd.into() } else { importer.locate(cwd, base) });
        let mut launcher = Self { cwd, packages: server.packages.clone(), ..Self::default() };
        let (words, base) = (
            server.command.clone(),
            launcher.cwd.clone().filter(|cwd| cwd.is_absolute()).unwrap_or_else(|| base.into()),
        );
        let (program, rest) = words.split_first().ok_or_else(|| wrong("The command is empty.", "Give one."))?;
        let mut context = Context { server, base, import, importer };
        let without =
            |verb: &str| rest.iter().position(|word| word == verb).map(|at| [&rest[..at], &rest[at + 1..]].concat());
        match (stem(program).as_str(), rest.first().map(String::as_str)) {
            ("npx", _) => launcher.node(rest, options::NPX, false, &mut context)?,
            ("npm", Some("exec" | "x")) => launcher.node(&rest[1..], options::NPX, true, &mut context)?,
            ("bunx", _) => launcher.node(rest, options::BUN, false, &mut context)?,
            ("bun", Some("x")) => launcher.node(&rest[1..], options::BUN, false, &mut context)?,
            ("pnpx" | "pnx", _) => launcher.node(rest, options::PNPM, false, &mut context)?,
            ("pnpm", _) if let Some(rest) = without("dlx") => {
                launcher.node(&rest, options::PNPM, false, &mut context)?
            }
            ("uvx", _) => launcher.python_tool(rest, &options::UVX, &mut context)?,
            ("pipx", _) if let Some(rest) = without("run") => {
                launcher.python_tool(&rest, &options::PIPX, &mut context)?
            }
            ("uv", _) => launcher.uv(rest, &mut context)?,
            ("docker" | "podman", _) => {
                return launcher.container(context.server, &context.base, context.import).map(|()| launcher);
            }
            _ => (launcher.command, launcher.args) = (Some(program.clone()), rest.into()),
        }
        let (Context { server, base, import, .. }, home) = (context, &importer.call.library().places().home);
        if launcher.packages.is_some() {
            // These were for the launcher, which is not run. Its login is not for the server.
            let is_launchers = |name: &str, value: &str| {
                name == "PATH" || (value.contains("${") && pattern!("(?i)^(npm_config|uv|pip)_").is_match(name))
            };
            server.env.retain(|name, value| !is_launchers(name, value));
        }
        let recipe = &import.recipe.clone();
        let is_granted = recipe.read.iter().chain(&recipe.write).any(|path| Path::new(path) == base);
        if !home.starts_with(&base) && (is_granted || packaged::runs_from(&base, &words)) {
            launcher.cwd.get_or_insert_with(|| base.clone());
        }
        let given = launcher.find_paths(&base, importer);
        launcher.read.extend(server.read.iter().map(PathBuf::from));
        launcher.write.extend(server.write.iter().map(|path| importer.locate(path, &base)));
        let named = server.env.iter().filter(|(_, value)| value.starts_with('/') && !value.contains([':', '$']));
        let named = named.map(|(name, value)| (name.clone(), importer.locate(value, &base)));
        launcher.find_stores(given, named.collect(), recipe, importer);
        let granted: Vec<_> =
            recipe.read.iter().chain(&recipe.write).map(PathBuf::from).chain(launcher.write.clone()).collect();
        let all = launcher.read.clone();
        launcher.read.retain(|path| {
            let is_covered = all.iter().any(|other| other != path && path.starts_with(other));
            !is_covered
                && !recipe.unconfined
                && !granted.iter().map(PathBuf::as_path).chain(SYSTEM.map(Path::new)).any(|root| path.starts_with(root))
        });
        if recipe.allow_hosts.is_empty() && server.allow_hosts.is_empty() && !recipe.unconfined {
            launcher
                .notes
                .push("The server has no network. `allow` grants more, with --allow-host, --read or --write.".into());
        }
        launcher.notes.drain(..).for_each(|note| import.note(note));
        Ok(launcher)
    }

    /// Offers the server's data for writing. `read` has only its code so far, which never is. The paths `given`
    /// on its command line are otherwise readable, and those `named` by its variables are not.
    fn find_stores(&mut self, given: Labelled, named: Labelled, recipe: &Recipe, importer: &Importer<'_>) {
        let (library, code) = (importer.call.library(), self.read.clone());
        let is_read_only = self.args.iter().any(|word| pattern!(r"(?i)^--read-?only(=true)?$").is_match(word));
        let is_store = |(label, path): &&(String, PathBuf)| {
            let wanted = lilux::Permissions { write: [path.to_string_lossy().into()].into(), ..Default::default() };
            stores::is_store(label, path)
                && !library.places().home.starts_with(path)
                && SYSTEM.iter().chain(&["/etc"]).all(|root| !path.starts_with(root))
                && recipe.read.iter().all(|root| path != Path::new(root))
                && recipe.write.iter().all(|root| !path.starts_with(root))
                && !library.disk().is_secret_file(path)
                && library.disk().resolve(&wanted).is_ok()
        };
        for (_, path) in given.iter().chain(&named).filter(|_| !recipe.unconfined && !is_read_only).filter(is_store) {
            // A data file may lie in the server's package, but no folder of it is offered.
            let holds_code = |code: &PathBuf| {
                code.starts_with(path) || (path.starts_with(code) && (path.is_dir() || path.extension().is_none()))
            };
            match code.iter().filter(|code| Some(*code) != self.cwd.as_ref()).any(holds_code) {
                true => self
                    .notes
                    .push(format!("{} holds the server's own code, so it is not offered for writing.", path.display())),
                false => _ = self.write.insert(path.clone()),
            }
        }
        self.read.extend(given.into_iter().map(|(_, path)| path).filter(|path| path.exists()));
    }

    /// Makes each path on the command line absolute, and its code readable. Returns the other paths.
    fn find_paths(&mut self, base: &Path, importer: &Importer<'_>) -> Labelled {
        let places = importer.call.library().places();
        let own = [places.home.as_path()].into_iter().chain(importer.call.library().project());
        let is_broad = |folder: &Path| own.clone().any(|private| private.starts_with(folder));
        self.read.extend(self.cwd.clone().filter(|cwd| cwd.is_absolute()));
        if let Some(command) = self.command.clone().filter(|_| self.packages.is_none()) {
            let named = command.contains('/').then(|| importer.locate(&command, base));
            if let Some(program) = named.clone().or_else(|| which::which(&command).ok()).filter(|path| path.exists()) {
                let environment = environment_of(&program);
                // A client's PATH is rarely the terminal's, so what lies in an environment is named in full.
                if named.is_some() || !environment.is_empty() {
                    self.command = Some(program.to_string_lossy().into());
                    self.read.extend(if environment.is_empty() { code_of(&program, &is_broad) } else { environment });
                }
            }
        }
        let (mut before, mut given) = (String::new(), Labelled::new());
        for word in &mut self.args {
            let option = word.split_once('=').map_or(before.as_str(), |(flag, _)| flag);
            let label = if option.starts_with('-') { option.to_owned() } else { String::new() };
            let mut absolute = |word: &str, is_in_script: bool| {
                let is_code =
                    Path::new(word).extension().is_some_and(|extension| CODE.iter().any(|code| extension == *code));
                let is_path = !word.starts_with("${") && (word.starts_with('~') || word.contains(['/', '.']));
                let is_to_be_made = |path: &Path| {
                    let is_spelled_out =
                        word.starts_with(['/', '~']) || word.starts_with("./") || word.starts_with("../");
                    !is_code
                        && !is_in_script
                        && stores::is_store(&label, path)
                        && (is_spelled_out || stores::has_data_extension(path))
                        && !word.contains(':')
                };
                let path = Some(importer.locate(word, base))
                    .filter(|path| is_path && (path.exists() || is_to_be_made(path)))?;
                let is_program = is_in_script && path.is_file() && !environment_of(&path).is_empty();
                if is_code || is_program {
                    self.names.extend(path.ancestors().take(3).map(|part| stem(&part.to_string_lossy())));
                    self.read.extend(code_of(&path, &is_broad).into_iter().chain(environment_of(&path)));
                } else if !is_in_script {
                    given.push((label.clone(), path.clone()));
                }
                Some(path.to_string_lossy().into_owned())
            };
            let was_flag = std::mem::replace(&mut before, word.clone()) == "-c";
            *word = match word.split_once('=').filter(|(flag, _)| flag.starts_with('-')) {
                _ if was_flag => (pattern!(r#"[^\s'";&|()<>]+"#).replace_all(word, |found: &regex::Captures<'_>| {
                    absolute(&found[0], true)
                        .filter(|path| pattern!(r"^[A-Za-z0-9_./@+-]+$").is_match(path))
                        .unwrap_or(found[0].into())
                }))
                .into(),
                Some((flag, value)) => format!("{flag}={}", absolute(value, false).unwrap_or(value.into())),
                None => absolute(word, false).unwrap_or(word.clone()),
            };
        }
        self.names.extend(self.args.iter().skip_while(|word| *word != "-m").nth(1).cloned());
        self.names.extend(self.command.as_deref().map(stem));
        given
    }
}

/// The virtual environment with its Python, or the `node_modules`, in which a file lies.
fn environment_of(file: &Path) -> Vec<PathBuf> {
    let real = file.canonical().unwrap_or_else(|_| file.into());
    let mut modules = real.ancestors().filter(|folder| folder.ends_with("node_modules"));
    if let Some(modules) = modules.by_ref().last().filter(|folder| !folder.ends_with("lib/node_modules")) {
        return vec![modules.into()];
    }
    let mut roots = [file, &real].into_iter().filter_map(|file| file.parent()?.parent());
    let Some(root) = roots.find(|root| root.join("pyvenv.cfg").is_file()) else { return Vec::new() };
    let python = root.join("bin/python").canonical().ok();
    let installation = python.as_deref().and_then(|python| python.parent()?.parent());
    let parts = installation.into_iter().flat_map(|prefix| ["bin", "lib"].map(|part| prefix.join(part)));
    [root.to_owned()].into_iter().chain(parts).collect()
}

/// A file of code, and the code that it may import. Other files beside it stay closed.
fn code_of(file: &Path, is_broad: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let real = file.canonical().unwrap_or_else(|_| file.into());
    let mut found = environment_of(&real);
    let folders = || real.ancestors().skip(1);
    let package = folders().take(3).find(|folder| MANIFESTS.iter().any(|name| folder.join(name).is_file()));
    match package {
        Some(package) if !is_broad(package) => found.push(package.into()),
        _ => {
            let is_code = |path: &PathBuf| {
                path.join("__init__.py").is_file()
                    || (path.extension().is_some() && path.extension() == real.extension())
            };
            let text = std::fs::metadata(&real)
                .is_ok_and(|metadata| metadata.is_file() && metadata.len() < 1 << 20)
                .then(|| std::fs::read_to_string(&real).ok());
            let text = text.flatten().unwrap_or_default();
            let imports = pattern!(r"(?m)^\s*(?:import|from|source|\.) .*|\b(?:require|import)\(.*|\bfrom ['\x22].*");
            let words = imports.find_iter(&text).flat_map(|line| pattern!(r"[\w-]+").find_iter(line.as_str()));
            let words: BTreeSet<_> = words.map(|word| word.as_str()).collect();
            let is_named = |path: &PathBuf| {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                stem.split('.').all(|part| words.contains(part))
            };
            let siblings = folders().take(1).flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
            let siblings: BTreeSet<_> = siblings.filter(|path| is_code(path) && is_named(path)).collect();
            found.extend(siblings.into_iter().take(MAX_SIBLINGS).chain([real.clone()]));
            found.extend(package.map(|folder| folder.join("package.json")).filter(|path| path.exists()));
        }
    }
    if real.extension().is_some_and(|extension| extension != "py") {
        found.extend(folders().map(|folder| folder.join("node_modules")).find(|path| path.is_dir()));
    }
    found
}
