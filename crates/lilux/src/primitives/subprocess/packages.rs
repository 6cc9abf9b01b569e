//! A tool's `packages`: installed once, confined, with no secret and no project in reach.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    installer::{Installer, Reach},
    interpreter::{Spec, Toolchain},
};
use crate::{Call, Chain, Code, Digest, Error, Library, Packages, Places, Result, execution::output::sweep};

/// An installation that is still unfinished after this long was cut short.
pub(super) const ABANDONED: Duration = Duration::from_secs(3600);
/// Beside the stores: those that are being made, and the locks of those that are in use.
pub(super) const OTHER_FOLDERS: [&str; 2] = ["unfinished", "locks"];
const MAX_PACKAGES: usize = 256;
const PYTHON_PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };

/// Replaces what an earlier version shipped in `$1` by the content of `$2`, and keeps other files.
const COPY: &str = r#"mkdir -p "$1" && cd "$1" || exit
[ ! -f .shipped ] || xargs -0 rm -f < .shipped
(cd "$2" && find . ! -type d -print0) > .shipped && cp -RP "$2/." . && printf %s "$2" > .source"#;

pub(super) struct Installed {
    pub(super) packages: Packages,
    /// In the cache, where no tool can write.
    pub(super) store: PathBuf,
    /// Where they run from: the store, or a server's own copy of it.
    folder: PathBuf,
    /// Keeps `clean` from the store.
    _in_use: File,
}

/// The name in `name` or `name@range`. A git address or an alias has none.
fn npm_name(spec: &str) -> Option<&str> {
    let (name, range) = spec.match_indices('@').find(|(at, _)| *at > 0).map_or((spec, ""), |(at, _)| spec.split_at(at));
    let is_plain = name.matches('/').count() == usize::from(name.starts_with('@')) && !name.contains([':', '\\']);
    (is_plain && !name.contains("..") && !range.contains([':', '/'])).then_some(name)
}

/// The name and extras of a requirement that comes from the index and holds everywhere.
fn pypi_name(spec: &str) -> Option<(&str, &str)> {
    let (name, rest) =
        spec.split_at(spec.find(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).unwrap_or(spec.len()));
    let extras = rest.split_inclusive(']').next().filter(|extras| extras.starts_with('[')).unwrap_or("");
    (!rest.contains(['@', ';', ':', '/'])).then_some((name, extras))
}

fn is_version(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || ".+-!".contains(c))
}

fn npm_manifest(folder: &Path, name: &str, call: &Call) -> Value {
    let bytes = call.library.disk().read(&folder.join("node_modules").join(name).join("package.json"), 1 << 20);
    serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
}

/// The folders in which Python records what is installed, each with its name in lower case.
fn python_records(folder: &Path) -> Vec<(String, PathBuf)> {
    let below = |folder: PathBuf| crate::unused::entries(&folder);
    let sites = below(folder.join("lib")).chain([folder.join("Lib")]).map(|path| path.join("site-packages"));
    sites.flat_map(below).filter_map(|path| Some((path.file_name()?.to_str()?.to_lowercase(), path))).collect()
}

/// A package's version, and the folder of its record.
fn python_record<'a>(name: &str, records: &'a [(String, PathBuf)]) -> Option<(&'a str, &'a PathBuf)> {
    let start = format!("{}-", name.to_lowercase().replace(['-', '.'], "_"));
    records.iter().find_map(|(record, path)| Some((record.strip_prefix(&start)?.strip_suffix(".dist-info")?, path)))
}

/// What the first of the installed `packages` says that it is for.
pub(in crate::primitives) fn summary(packages: &Value, call: &Call) -> Option<String> {
    let packages = Packages::deserialize(packages).ok()?;
    let store = store_of(&packages, call);
    if let Some(spec) = packages.npm.first() {
        return npm_manifest(&store, npm_name(spec)?, call)["description"].as_str().map(String::from);
    }
    let file = python_record(pypi_name(packages.pypi.first()?)?.0, &python_records(&store))?.1.join("METADATA");
    let metadata = call.library.disk().read(&file, 1 << 20).ok()?;
    String::from_utf8_lossy(&metadata).lines().find_map(|line| line.strip_prefix("Summary: ")).map(String::from)
}

/// The folder in which a chain's `packages` are installed, if they are.
pub fn packages_folder(chain: &Chain, call: &Call) -> Option<PathBuf> {
    let packages = Packages::deserialize(chain.config().get("packages")?).ok()?;
    Some(store_of(&packages, call)).filter(|store| store.exists())
}

pub(super) fn fault(asked: &Packages) -> Option<&'static str> {
    let is_option = |spec: &String| !spec.starts_with(|c: char| c.is_alphanumeric() || c == '@');
    let is_address = |address: &String| {
        let is_plain =
            |url: url::Url| url.scheme().starts_with("http") && url.username().is_empty() && url.password().is_none();
        url::Url::parse(address).is_ok_and(is_plain) && !address.contains("${")
    };
    let is_range = |range: &String| range.chars().all(|c| c.is_ascii_digit() || ".<>=!~, *".contains(c));
    let is_digest = |text: &String| text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit());
    if !(1..=MAX_PACKAGES).contains(&(asked.npm.len() + asked.pypi.len() + asked.archive.iter().len())) {
        Some("must list 1 to 256 packages under `npm` or `pypi`")
    } else if !asked.archive.iter().all(is_digest) {
        Some("has an `archive` that is not a SHA-256")
    } else if !asked.secrets().all(|name| crate::permissions::is_variable_name(&name)) {
        Some("has a value in `logins` that is not a secret's name")
    } else if asked.npm.iter().chain(&asked.pypi).any(is_option) {
        Some("has an entry that does not start with a package's name")
    } else if !asked.npm_registries.keys().all(|key| super::registries::is_registry_key(key)) {
        Some("has a key in `npm_registries` other than `registry` and `@scope:registry`")
    } else if !asked.addresses().chain(asked.logins.keys()).all(is_address) {
        Some("has a registry that is not an http:// or https:// address without credentials")
    } else {
        (!asked.python.iter().all(is_range)).then_some("has a `python` that is not a range such as >=3.11")
    }
}

pub(super) fn root(library: &Library) -> PathBuf {
    library.places().cache.join("packages-v1")
}

pub(super) fn store_of(asked: &Packages, call: &Call) -> PathBuf {
    root(&call.library).join(&Digest::of([json!(asked).to_string()]).to_string()[..32])
}

pub(super) fn lock_of(store: &Path) -> PathBuf {
    store.with_file_name(OTHER_FOLDERS[1]).join(store.file_name().unwrap_or_default())
}

fn hold(store: &Path) -> Result<File> {
    let path = lock_of(store);
    let file = File::open(&path).or_else(|_| {
        Places::private_folder(path.with_file_name(""))?;
        File::create(&path).map_err(|error| Error::io("create", &path, &error))
    })?;
    file.lock_shared().map(|()| file).map_err(|error| Error::io("lock", &path, &error))
}

/// With `pin`, what was installed is kept and returned under its exact versions.
pub(super) fn install(asked: &Packages, pin: bool, tool: &crate::Item, call: &Call) -> Result<Installed> {
    let mut packages = asked.clone();
    let place = store_of(asked, call);
    let mut in_use = hold(&place)?;
    // A virtual environment does not outlive the Python that it was made from.
    if place.exists() && !asked.pypi.is_empty() && !python_in(&place).exists() {
        std::fs::remove_dir_all(&place).map_err(|error| Error::io("remove", &place, &error))?;
    }
    if !place.exists() || (pin && exact(asked, &place, call) != *asked) {
        let root = Places::private_folder(place.with_file_name(OTHER_FOLDERS[0]))?;
        sweep(&root, ABANDONED, u64::MAX);
        let stage = tempfile::tempdir_in(&root).map_err(|error| Error::io("use", &root, &error))?;
        call.client().progress("installing packages", 0, 1);
        let login = |(address, login): (&String, &String)| {
            let (user, secret) = login.split_at(login.rfind(':').map_or(0, |at| at + 1));
            let value = call.library.vault_of(tool).get(secret).ok_or_else(|| call.library.missing_secret(secret))?;
            call.library.secrets().note(secret, &value);
            Ok((url::Url::parse(address).expect("the addresses have been checked"), format!("{user}{value}")))
        };
        Installer::new(stage.path(), call).install(asked, &asked.logins.iter().map(login).collect::<Result<_>>()?)?;
        // It comes last, so that no settings file in it can steer a package manager.
        let unpack = |digest: &String| {
            let folder = stage.path().join("archive");
            std::fs::create_dir(&folder).map_err(|error| Error::io("create", &folder, &error))?;
            super::archives::unpack(digest, &folder, &call.library)
        };
        asked.archive.iter().try_for_each(unpack)?;
        flush_disk(stage.path()).map_err(|error| Error::io("flush", stage.path(), &error))?;
        if pin {
            packages = exact(asked, stage.path(), call);
        }
        // If another server got there first, its copy serves.
        let store = store_of(&packages, call);
        in_use = hold(&store)?;
        std::fs::rename(stage.path(), &store)
            .or_else(|error| if store.exists() { Ok(()) } else { Err(Error::io("create", &store, &error)) })?;
    }
    let store = store_of(&packages, call);
    Ok(Installed { packages, folder: store.clone(), store, _in_use: in_use })
}

/// Names come from what was asked for: a package must not be able to pass itself off as another.
fn exact(asked: &Packages, folder: &Path, call: &Call) -> Packages {
    let npm = |spec: &str| {
        let name = npm_name(spec)?;
        let manifest = npm_manifest(folder, name, call);
        Some(format!("{name}@{}", manifest["version"].as_str().filter(|version| is_version(version))?))
    };
    let records = python_records(folder);
    let pypi = |spec: &str| {
        let (name, extras) = pypi_name(spec)?;
        let (version, _) = python_record(name, &records)?;
        is_version(version).then(|| format!("{name}{extras}=={version}"))
    };
    let all = |specs: &[String], exact: &dyn Fn(&str) -> Option<String>| {
        specs.iter().map(|spec| exact(spec).unwrap_or_else(|| spec.clone())).collect()
    };
    Packages { npm: all(&asked.npm, &npm), pypi: all(&asked.pypi, &pypi), ..asked.clone() }
}

/// A store counts as whole once it has its name, so its files must be on the disk by then.
fn flush_disk(folder: &Path) -> std::io::Result<()> {
    let _folder = std::fs::File::open(folder);
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(_folder?)?;
    #[cfg(all(unix, not(target_os = "linux")))]
    rustix::fs::sync();
    Ok(())
}

fn python_in(folder: &Path) -> PathBuf {
    folder.join(PYTHON_PROGRAMS).join("python").with_extension(std::env::consts::EXE_EXTENSION)
}

impl Installed {
    /// Node servers commonly keep their data beside their code, so each runs from its own copy.
    /// The copying is confined too: the server may have left links in its home.
    pub(super) fn copied_to(self, home: Option<&Path>, call: &Call) -> Result<Self> {
        let Some(home) = home.filter(|_| cfg!(unix) && self.packages.pypi.is_empty()) else { return Ok(self) };
        let (folder, _held) = (home.join("packages"), call.library.disk().lock("packages")?);
        let source = call.library.disk().read(&folder.join(".source"), 8 << 10).unwrap_or_default();
        if source != self.store.as_os_str().as_encoded_bytes() {
            let places = [&folder, &self.store].map(|path| path.to_string_lossy().into());
            Installer::new(home, call).run("sh", &["-c", COPY], &places, Reach::Folder(&self.store))?;
        }
        Ok(Self { folder, ..self })
    }

    /// Puts their programs first, and their Python in place of the runtime's.
    pub(super) fn offer(&self, chain: &Chain, toolchain: &mut Toolchain) {
        toolchain.variables.extend([(crate::implied::PACKAGES.into(), self.folder.to_string_lossy().into())]);
        if !self.packages.npm.is_empty() {
            toolchain.prefer(self.folder.join("node_modules/.bin"));
        }
        if !self.packages.pypi.is_empty() {
            let python = python_in(&self.store);
            toolchain.prefer(self.store.join(PYTHON_PROGRAMS));
            toolchain.admit_base_python(&python);
            let runtime = Spec::of(chain).ok().flatten().filter(Spec::is_python);
            toolchain.variables.extend(runtime.map(|spec| (spec.var, python.to_string_lossy().into())));
        }
    }

    /// The program that `npx` or `uvx` would run for the first package.
    pub(super) fn program(&self, call: &Call) -> Result<String> {
        let of_npm = || {
            let name = npm_name(self.packages.npm.first()?)?;
            let (manifest, short) = (npm_manifest(&self.store, name, call), name.rsplit('/').next()?);
            match manifest["bin"].as_object() {
                Some(all) if all.values().all(|file| Some(file) == all.values().next()) => all.keys().next().cloned(),
                Some(all) => all.contains_key(short).then(|| short.into()),
                None => manifest["bin"].is_string().then(|| short.into()),
            }
        };
        of_npm().or_else(|| Some(pypi_name(self.packages.pypi.first()?)?.0.into())).ok_or_else(|| {
            let hint =
                "Name the program, as in `npx --package PACKAGE PROGRAM`, or with `command` in the tool's `config`.";
            Error::new(Code::Failed, "The package has no program, or several.", hint)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_comes_from_a_registry_under_its_own_name_is_pinned() {
        let npm = ["a", "a@^1", "@s/a@latest", "a@npm:b", "user/repo", "git+https://h.test/a", "@../a"].map(npm_name);
        assert_eq!(npm, [Some("a"), Some("a"), Some("@s/a"), None, None, None, None]);
        let pypi = ["a-b>=1", "a[x,y]==2", "a @ https://h.test/a.whl", "git+https://h.test/a"].map(pypi_name);
        assert_eq!(pypi, [Some(("a-b", "")), Some(("a", "[x,y]")), None, None]);
    }
}
