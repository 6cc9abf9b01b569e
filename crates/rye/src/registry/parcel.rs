//! What would leave the machine for one release, and the checks that it must pass first.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use lilux::{Call, Code, Error, Item, Library, Result, Space};
use regex::Regex;
use rye_format::{archive::files_of, requirements::references};

use super::{EXTENSION, contents::items_below};
use crate::{
    directive,
    extension::{Files, Installed, Manifest},
    signature,
};

/// What lies here is the same on other machines.
const SYSTEM_FOLDERS: [&str; 6] = ["/usr", "/bin", "/sbin", "/lib", "/etc", "/dev"];

/// What a release is made of.
#[derive(Clone)]
pub(super) enum Origin {
    Item(Item),
    Extension(Installed),
}

impl Origin {
    pub(super) fn named(kind: Option<&str>, id: &str, library: &Library) -> Result<Self> {
        if kind == Some(EXTENSION) {
            return Installed::find(id, None, library).map(Self::Extension);
        }
        match (library.find(kind, id, None), Installed::find(id, None, library)) {
            (Ok(item), Ok(installed)) if kind.is_none() && item.id().as_str() != id => Ok(Self::Extension(installed)),
            (Err(_), Ok(installed)) if kind.is_none() => Ok(Self::Extension(installed)),
            (item, _) => item.map(Self::Item),
        }
    }

    /// Its type, its id and its space.
    pub(super) fn place(&self) -> (&'static str, &str, Space) {
        match self {
            Self::Item(item) => (item.kind(), item.id().as_str(), item.space()),
            Self::Extension(installed) => (EXTENSION, installed.name(), installed.space()),
        }
    }
}

pub(super) struct Parcel {
    pub(super) version: Option<String>,
    pub(super) files: Files,
    /// What its items name. An item of an extension stands for all of that.
    pub(super) needs: Vec<Origin>,
    /// What they name and this machine lacks.
    pub(super) absent: BTreeSet<String>,
    /// The files and folders of this machine that it was made from.
    sources: Vec<PathBuf>,
}

impl Parcel {
    pub(super) fn of(origin: &Origin, call: &Call) -> Result<Self> {
        let library = call.library();
        let (version, files, needs, absent, sources) = Default::default();
        let mut parcel = Self { version, files, needs, absent, sources };
        let installed = match origin {
            Origin::Extension(installed) => installed,
            Origin::Item(item) => {
                (parcel.files, parcel.version) =
                    (files_of(item, &parcel.take(item, call)?), library.define(item)?.version);
                return Ok(parcel);
            }
        };
        let (name, space) = (installed.name(), installed.space());
        (parcel.files, parcel.version) = (installed.own_files(library)?, Some(installed.version().into()));
        let root = library.root(space).unwrap_or_default();
        for item in items_below(name, space, library)? {
            let path = item.path().strip_prefix(&root).unwrap_or(item.path()).to_string_lossy().replace('\\', "/");
            let path = path.replacen(&format!("/{name}/"), "/", 1);
            if parcel.files.contains_key(&path) {
                let text = parcel.take(&item, call)?;
                parcel.files.insert(path, text.into());
            }
        }
        // Where it was made from means nothing on another machine.
        let mut manifest = Manifest::of_files(&parcel.files)?;
        manifest.more.retain(|_, value| {
            let paths = lilux::json::strings(value)
                .into_iter()
                .map(Path::new)
                .filter(|path| path.is_absolute() && path.exists());
            let before = parcel.sources.len();
            parcel.sources.extend(
                paths.filter(|path| !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))).map(PathBuf::from),
            );
            parcel.sources.len() == before
        });
        if !parcel.sources.is_empty() {
            parcel.files.insert(Manifest::PATH.into(), manifest.to_bytes());
        }
        Ok(parcel)
    }

    /// Notes what an item that could run here needs. Returns its text, signed by this machine's key.
    fn take(&mut self, item: &Item, call: &Call) -> Result<String> {
        let (library, (chain, _)) = (call.library(), call.examine(item)?);
        if item.space() == Space::Bundled {
            return Err(Error::new(Code::Protected, "Everyone has the bundled items.", "Publish one of your own."));
        }
        let mut calls = chain.declared().calls;
        calls.extend(
            (item.kind() == "directive").then(|| directive::of(&chain, library)).iter().flat_map(|own| own.calls()),
        );
        for (kind, id) in references(chain.head(), &calls) {
            let executor = chain
                .links()
                .get(1)
                .filter(|_| kind == item.kind() && chain.head().definition.executor.as_ref() == Some(&id));
            match executor.map_or_else(|| library.find(Some(kind), &id, None), |link| Ok(link.item.clone())) {
                Ok(other) if other.space() == Space::Bundled => {}
                Ok(other) => {
                    self.needs.push(Installed::listing(&other, library).map_or(Origin::Item(other), Origin::Extension))
                }
                Err(error) if error.code() == Code::NotFound => _ = self.absent.insert(format!("the {kind} {id:?}")),
                Err(error) => return Err(error),
            }
        }
        signature::as_own(item, library)
    }

    /// Fails if it holds a secret, or a path of this machine.
    pub(super) fn check(&self, library: &Library) -> Result<()> {
        self.check_secrets(library)?;
        let places = library.places();
        let own = [&places.home, &places.user, &places.state, &places.cache].into_iter().map(PathBuf::as_path);
        let own = own
            .chain(library.project())
            .chain(self.sources.iter().map(PathBuf::as_path))
            .filter(|path| path.parent().is_some());
        let spelled = own.map(|path| regex::escape(&path.to_string_lossy()).replace(r"\\", r"[\\/]+"));
        // A path within a longer one, or within a URL, is another path.
        let pattern = format!(
            r"(?-u)(?:^|[^\w./~-]|file://)({})(?:$|[^\w-])",
            Vec::from_iter(spelled.map(|path| format!("(?u:{path})"))).join("|")
        );
        let pattern = regex::bytes::Regex::new(&pattern)
            .map_err(|error| Error::new(Code::Failed, error.to_string(), "Report it."))?;
        self.files.iter().find_map(|(file, bytes)| Some((file, pattern.captures(bytes)?))).map_or(Ok(()), |(file, found)| {
            let message = format!("Nothing was sent: {file:?} holds {:?}, a path of this machine.", String::from_utf8_lossy(&found[1]));
            let hint = "Write it from the project or from `~`, and sign again. A wrapped server must be started from a package or a URL.";
            Err(Error::new(Code::Denied, message, hint))
        })
    }

    fn check_secrets(&self, library: &Library) -> Result<()> {
        static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
            let key = r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)*[A-Za-z0-9+/]{40}";
            let token = r"(?-u:\b)(gh[pousr]_[A-Za-z0-9]{36}|github_pat_[A-Za-z0-9_]{60}|glpat-[A-Za-z0-9_-]{20}|xox[abp]-[0-9]{8,}-|sk-(ant|proj)-[A-Za-z0-9_-]{40}|rye_[0-9a-f]{64})";
            Regex::new(&format!("{key}|{token}")).expect("the pattern is valid")
        });
        let texts: Vec<_> = self.files.values().map(|bytes| String::from_utf8_lossy(bytes)).collect();
        let is_env = |path: &str| lilux::is_env_file(path.as_ref());
        let known = library.auth_store().find(&texts).map(|(at, name)| (at, format!("the value of {name}")));
        let shaped =
            || texts.iter().position(|text| SHAPES.is_match(text)).map(|at| (at, "a private key or a token".into()));
        let env = || self.files.keys().position(|path| is_env(path)).map(|at| (at, "secrets, by its name".into()));
        let Some((at, what)) = known.or_else(shaped).or_else(env) else { return Ok(()) };
        let message =
            format!("Nothing was sent: {:?} holds {what}.", self.files.keys().nth(at).map_or("", |path| path));
        Err(Error::new(Code::Denied, message, "Take the value out, name the secret in `permissions`, and sign again."))
    }
}
