//! What the server asks of a warden, and what it hears back.

use std::{net::SocketAddr, path::PathBuf};

use serde::{Deserialize, Serialize};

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
    /// Whether another job is likely to follow, so that its warden is worth starting now.
    pub is_likely_again: bool,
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
    /// The private folder: writable, and the only place for Unix sockets.
    pub scratch: PathBuf,
    /// The way out, if any.
    pub network: Network,
}

/// How a confined program reaches the network.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Network {
    /// Not at all.
    #[default]
    Closed,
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
}
