//! What the server asks of a warden, and what it hears back.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// A warden's folder has these two from the start: for the job's scratch files, and for its code.
pub const OWN_FOLDERS: [&str; 2] = ["tmp", "code"];

/// A program to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// The executable, as an absolute path.
    pub program: PathBuf,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its whole environment.
    pub env: Vec<(String, String)>,
    /// Its working folder.
    pub cwd: PathBuf,
    /// Bounds on the whole process tree.
    pub limits: Limits,
    /// `None` runs it with the user's rights.
    pub confinement: Option<Confinement>,
    /// Whether it is one call of a tool. Its folder then stays until the caller lets go, and the warden of the
    /// next call is started ahead.
    pub is_call: bool,
}

/// Bounds that the warden enforces. Time and output are the caller's to watch.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    /// Resident bytes of all processes together.
    pub memory: u64,
    /// Processes alive at once.
    pub processes: usize,
    /// Bytes in any one file written.
    pub file_size: u64,
    /// Whether it will mostly sit idle, and so is measured less often.
    pub is_lasting: bool,
}

/// All that a confined program may touch. Every path is absolute and free of symbolic links.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Confinement {
    /// Trees to read and run programs from.
    pub read: Vec<PathBuf>,
    /// Trees to read and write.
    pub write: Vec<PathBuf>,
    /// Paths cut out of every tree that lies above them. A tree at or below one still counts.
    pub hidden: Vec<PathBuf>,
    /// Files that cannot be read or changed, whichever tree holds them.
    pub covered: Vec<Cover>,
    /// The trees of `write` in which each change is checked by its name.
    pub guard: Guard,
    /// Where the changes to one tree go, other than those that `write` allows. It needs [`Abilities::namespaces`].
    pub layer: Option<Layer>,
    /// The private folder: writable, and the only place for Unix sockets.
    pub scratch: PathBuf,
    /// The way out, if any.
    pub network: Network,
}

impl Confinement {
    /// Whether a writable tree above `path` reaches it already, so that it needs no mount of its own.
    pub fn is_writable_from_above(&self, path: &Path) -> bool {
        let is_hidden = self.hidden.iter().any(|hidden| path.starts_with(hidden));
        !is_hidden && self.write.iter().any(|tree| path != tree && path.starts_with(tree))
    }
}

/// A private layer over a tree, in the format of Linux's overlay file system. The tree itself stays as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// The tree.
    pub root: PathBuf,
    /// The folder that gets the changes. It is made if need be.
    pub changes: PathBuf,
    /// Changes of earlier jobs, which this one sees too.
    pub earlier: Option<PathBuf>,
}

impl Layer {
    /// An empty one in the warden's `folder`. Only such a layer can be made ahead of its job.
    pub fn empty(root: &Path, folder: &Path) -> Self {
        Self { root: root.into(), changes: folder.join("changes"), earlier: None }
    }
}

/// A file that a confined program must not see.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cover {
    /// The file.
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// What the program finds there instead, where mounts can be had. By default it finds a file that it cannot open.
    pub stand_in: Option<PathBuf>,
}

/// A project's folders can have names that are not UTF-8, which a JSON string cannot hold.
mod any_path {
    use std::{
        ffi::OsString,
        path::{Path, PathBuf},
    };

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Spelled {
        Text(PathBuf),
        Bytes(OsString),
    }

    pub(super) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        match path.to_str() {
            Some(text) => text.serialize(serializer),
            None => path.as_os_str().serialize(serializer),
        }
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        Ok(match Spelled::deserialize(deserializer)? {
            Spelled::Text(path) => path,
            Spelled::Bytes(path) => path.into(),
        })
    }
}

/// What may not be made or changed within some writable trees. It needs [`Abilities::guards`].
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Guard {
    /// The trees.
    pub roots: Vec<PathBuf>,
    /// Names, in lower case, that are protected at any depth below a tree. Git's hooks and settings always are.
    pub names: Vec<String>,
    /// More protected paths.
    pub paths: Vec<PathBuf>,
    /// Writable paths that are only empty placeholders. Each becomes a file or a folder, as the program first uses it.
    pub placeholders: Vec<PathBuf>,
    /// Writable paths that are files or placeholders, in a folder that is not writable. Each can also be removed,
    /// replaced by a rename, and have a journal beside it.
    pub files: Vec<PathBuf>,
    /// Writable folders in a folder that is not. A clean build removes one and makes it again, so both are let
    /// pass while it is empty, and it stays.
    pub folders: Vec<PathBuf>,
}

/// What programs append to a file's name for its journal or its lock.
pub(crate) const COMPANIONS: [&str; 5] = ["-journal", "-wal", "-shm", ".wal", ".lock"];

/// Folders of installed packages, which ship their authors' editor settings and test keys.
pub const PACKAGE_FOLDERS: [&str; 2] = ["node_modules", "site-packages"];
/// In git's folder, the entries that name programs to run, and those below which any name is only a branch's.
pub(crate) const GIT_PROGRAMS: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
pub(crate) const GIT_BRANCHES: [&str; 2] = ["refs", "logs"];

impl Guard {
    /// Whether `path` lies in one of the trees.
    pub fn holds(&self, path: &Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
    }

    /// Whether `path` is one of [`files`](Self::files), or the journal or lock of one.
    pub fn has_file(&self, path: &Path) -> bool {
        let end =
            |file: &PathBuf| path.as_os_str().as_encoded_bytes().strip_prefix(file.as_os_str().as_encoded_bytes());
        self.files
            .iter()
            .filter_map(end)
            .any(|end| end.is_empty() || COMPANIONS.iter().any(|known| known.as_bytes() == end))
    }

    /// Whether the grant of `tree` leaves `path` out. A grant that names a protected path reaches it.
    pub fn protects(&self, path: &Path, tree: &Path) -> bool {
        let (granted, last) = (tree.iter().count(), path.iter().count() - 1);
        let (mut is_in_git, mut is_in_package) = (false, false);
        for (depth, name) in path.iter().map(|name| name.to_string_lossy().to_lowercase()).enumerate() {
            let is_protected = match is_in_git {
                true => GIT_PROGRAMS.contains(&&*name),
                false => (name == ".git" && depth == last) || (!is_in_package && self.names.contains(&name)),
            };
            if is_protected && depth >= granted {
                return true;
            } else if is_in_git && GIT_BRANCHES.contains(&&*name) {
                break;
            }
            is_in_git |= name == ".git";
            is_in_package |= depth >= granted && PACKAGE_FOLDERS.contains(&&*name);
        }
        self.paths.iter().any(|protected| path.starts_with(protected) && !tree.starts_with(protected))
    }
}

/// How a confined program reaches the network.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Network {
    /// Not at all.
    #[default]
    Closed,
    /// Only itself, in a network of its own.
    Private,
    /// Like any other program.
    Open,
    /// Only by connecting to listeners that the caller serves, in a network of its own.
    Relayed {
        /// Loopback addresses to listen on.
        listen: Vec<SocketAddr>,
        /// A file that stands in for `/etc/hosts`.
        hosts_file: PathBuf,
    },
}

/// What a self-test showed that this system can enforce.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Abilities {
    /// Files and sockets can be confined.
    pub confines: bool,
    /// The Landlock ABI in use, or 0.
    pub landlock: u8,
    /// Private user, mount, process and network namespaces are available.
    pub namespaces: bool,
    /// A [`Guard`] can be enforced.
    pub guards: bool,
}

/// How a program ended. By then none of its descendants is left.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It exited with this code.
    Exited(i32),
    /// This signal ended it.
    Signalled(i32),
    /// It passed [`Limits::memory`].
    OutOfMemory,
    /// It passed [`Limits::processes`].
    TooManyProcesses,
    /// The caller stopped it.
    Stopped,
    /// It could not be started, for this reason.
    NotStarted(String),
    /// It was not started, because this tree cannot have a [`Layer`], for this reason.
    NoLayer(String),
}

/// What a job tried in vain, as far as its warden could see.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Refused {
    /// The paths that its guard would have let it change only under a grant of their own.
    pub writes: Vec<PathBuf>,
    /// The hosts that it looked up in a network of its own.
    pub hosts: Vec<String>,
}
