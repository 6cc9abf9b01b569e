//! What a confined program gets of the person's home: their toolchains, read-only, and their name for git.

use std::{
    collections::HashMap,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use lilux_sandbox::Cover;
use parking_lot::Mutex;
use serde::Deserialize;

use super::{exclusions::link, interpreter::Toolchain};
use crate::{
    Canonical, Error, Library, Places, Result, is_secret_name, places::expand_home, repository, secret_files::git,
};

/// The home is looked at again after this long, so that a new toolchain needs no restart.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// Tells our `.gitconfig` from one that a server has written in its lasting home.
const MARK: &str = "# From the person's own settings, and replaced at each start.\n";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    at: PathBuf,
    variable: Option<String>,
    #[serde(default)]
    read: Vec<String>,
    #[serde(default)]
    settings: Vec<String>,
    #[serde(default)]
    packages: bool,
}

static KNOWN: LazyLock<Vec<Known>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../../data/toolchains.yaml")).expect("the bundled list is valid")
});

/// One of them that this person has.
struct Present {
    known: &'static Known,
    root: PathBuf,
    read: Vec<PathBuf>,
    /// The settings that hold credentials, each with its text without them.
    cleaned: Vec<(PathBuf, Vec<u8>)>,
}

struct Home {
    since: Instant,
    present: Vec<Present>,
    identities: Mutex<HashMap<Option<PathBuf>, Option<Identity>>>,
}

type Identity = Arc<(String, Option<PathBuf>)>;

fn without_credentials(text: &[u8]) -> Vec<u8> {
    let is_secret =
        |line: &&[u8]| String::from_utf8_lossy(line).split_once('=').is_some_and(|(key, _)| is_secret_name(key.trim()));
    let text = git::without_credentials(text).unwrap_or_else(|| text.into());
    text.split_inclusive(|&byte| byte == b'\n').filter(|line| !is_secret(line)).flatten().copied().collect()
}

/// The real paths of what exists at `pattern` below `root`.
fn matching(root: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> {
    let step = |folders: Vec<PathBuf>, name: &str| match name {
        "*" => folders.iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path()).collect(),
        name => folders.iter().map(|folder| folder.join(name)).collect(),
    };
    pattern.split('/').fold(vec![root.to_owned()], step).into_iter().filter_map(|path| path.canonical().ok())
}

impl Present {
    fn find(known: &'static Known, places: &Places) -> Option<Self> {
        let named =
            known.variable.as_ref().and_then(std::env::var_os).map(PathBuf::from).filter(|path| path.is_absolute());
        let root = named.unwrap_or_else(|| places.home.join(&known.at)).canonical().ok()?;
        let parts = |patterns: &[String]| Vec::from_iter(patterns.iter().flat_map(|pattern| matching(&root, pattern)));
        let is_whole = known.read.is_empty() && known.settings.is_empty();
        let (mut read, mut cleaned) = (if is_whole { vec![root.clone()] } else { parts(&known.read) }, Vec::new());
        for (file, text) in
            parts(&known.settings).into_iter().filter_map(|file| git::read(&file).map(|text| (file, text)))
        {
            match without_credentials(&text) {
                clean if clean == text => read.push(file),
                clean => cleaned.push((file, clean)),
            }
        }
        Some(Self { known, root, read, cleaned })
    }
}

fn current(places: &Places) -> Arc<Home> {
    static CURRENT: Mutex<Option<Arc<Home>>> = Mutex::new(None);
    let mut current = CURRENT.lock();
    current.take_if(|home| home.since.elapsed() > FRESH_FOR);
    let look = || {
        let present = KNOWN.iter().filter_map(|known| Present::find(known, places)).collect();
        Home { since: Instant::now(), present, identities: Mutex::default() }.into()
    };
    current.get_or_insert_with(look).clone()
}

/// Opens the person's toolchains to a program whose `~` is `home`. `folder` is its warden's, and gets the files
/// that stand in for settings with credentials.
pub(super) fn open_toolchains(
    toolchain: &mut Toolchain,
    (home, folder): (&Path, &Path),
    with_packages: bool,
    library: &Library,
) -> Result<Vec<Cover>> {
    let (places, mut covers) = (library.places(), Vec::new());
    for Present { known, root, read, cleaned } in &current(places).present {
        if known.packages && !with_packages {
            continue;
        }
        toolchain.read.extend(read.iter().cloned());
        toolchain.variables.extend(known.variable.clone().map(|name| (name, root.to_string_lossy().into())));
        // Shims look for these below `~`. In a lasting home the link is there already.
        if known.at.iter().count() == 1 && !known.packages && places.home.join(&known.at).exists() {
            let _ = link(root, &home.join(&known.at));
        }
        for (path, clean) in cleaned.iter().filter(|_| lilux_sandbox::abilities().namespaces) {
            let stand_in = folder.join(format!("settings-{}", covers.len()));
            std::fs::write(&stand_in, clean).map_err(|error| Error::io("write", &stand_in, &error))?;
            toolchain.read.push(path.clone());
            covers.push(Cover { path: path.clone(), stand_in: Some(stand_in) });
        }
    }
    let added = library.sandbox_settings()?.toolchains.into_iter();
    toolchain.read.extend(added.filter_map(|path| expand_home(&path, &places.home).canonical().ok()));
    Ok(covers)
}

/// Writes `.gitconfig` in `home`, with the person's name and address as they hold in `repository`.
pub(super) fn give_git_identity(
    toolchain: &mut Toolchain,
    home: &Path,
    repository: Option<&Path>,
    library: &Library,
) -> Result<()> {
    let (places, file) = (library.places(), home.join(".gitconfig"));
    let look_up = || repository::identity(repository, places).map(Arc::new);
    let identity = current(places).identities.lock().entry(repository.map(Into::into)).or_insert_with(look_up).clone();
    let Some((text, ignored)) = identity.as_deref() else { return Ok(()) };
    toolchain.read.extend(ignored.clone());
    let write = || match std::fs::File::create_new(&file) {
        Ok(mut new) => new.write_all([MARK, text].concat().as_bytes()),
        // A rename follows no link that a server has left in its home.
        Err(_) if !file.is_symlink() && git::read(&file).is_some_and(|old| old.starts_with(MARK.as_bytes())) => {
            let mut new = tempfile::NamedTempFile::new_in(home)?;
            new.write_all([MARK, text].concat().as_bytes())?;
            new.persist(&file).map(drop).map_err(|error| error.error)
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    };
    write().map_err(|error| Error::io("write", &file, &error))
}
