//! What a person is told before they approve something.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Network, Packages, Permissions};

/// What a chain would really be able to do on this system: what it declares, what it implies, and
/// what cannot be kept from it here.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Needs {
    /// Everything beyond the confined default, with paths resolved.
    pub permissions: Permissions,
    /// Whether it can read the project.
    pub reads_project: bool,
    /// Whether it names a path relative to the project.
    pub names_project_path: bool,
    /// What else it does that only a person can allow.
    pub abilities: Vec<Ability>,
    /// What a person must be told besides.
    pub caveats: Vec<Caveat>,
    /// Digests of values outside the chain, such as a secret address, that an approval must bind.
    pub bindings: Vec<String>,
    /// The primitives that its parts use.
    #[serde(skip)]
    pub primitives: Vec<&'static str>,
}

impl Needs {
    /// Whether it stays within the confined default.
    pub fn is_default(&self) -> bool {
        self.permissions.is_empty() && self.abilities.is_empty()
    }

    /// Adds all that `other` needs.
    pub fn add(&mut self, other: &Self) {
        fn join<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
            let new: Vec<_> = more.iter().filter(|entry| !list.contains(entry)).cloned().collect();
            list.extend(new);
        }
        self.permissions.add(&other.permissions);
        self.reads_project |= other.reads_project;
        self.names_project_path |= other.names_project_path;
        join(&mut self.abilities, &other.abilities);
        join(&mut self.caveats, &other.caveats);
        join(&mut self.bindings, &other.bindings);
        join(&mut self.primitives, &other.primitives);
    }
}

/// Something that no permission describes. It displays as the end of "It will be able to".
/// Stored approvals bind those words, so a change of them voids the approvals.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ability {
    /// Have these installed.
    Install(Packages),
    /// Keep running as a server, with these words as its command, each as JSON.
    Serve(Vec<String>),
    /// Act for the person at a remote server.
    SignIn,
    /// Use a model's provider, up to a daily ceiling of dollars and tokens if that is known.
    Spend(Option<(f64, u64)>),
    /// Write files that later run unconfined.
    ChangeProtected {
        /// Whether it can also read the secret files there.
        reads_secrets: bool,
    },
    /// Do whatever this executor, which is not at hand, asks for.
    UnknownExecutor(String),
    /// What an extension's primitive says.
    Other(String),
}

impl fmt::Display for Ability {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Install(packages) => {
                let names = packages.npm.iter().chain(&packages.pypi).map(|spec| format!("{spec:?}"));
                let names = Vec::from_iter(
                    names.chain(packages.archive.iter().map(|digest| format!("the archive {digest:.12}"))),
                );
                write!(out, "have {} installed", names.join(", "))?;
                packages.addresses().try_for_each(|address| write!(out, " from {address:?}"))?;
                packages.logins.iter().try_for_each(|(address, secret)| {
                    write!(out, ", signing in to {address:?} with your secret {secret}")
                })?;
                write!(out, ", with the network open and no secret or file of yours in reach")
            }
            Self::Serve(words) => {
                let command = if words.is_empty() { String::new() } else { format!(" ({})", words.join(" ")) };
                write!(out, "keep running as a server{command}, with a private home folder that lasts")
            }
            Self::SignIn => write!(out, "act as you there, if you sign in to that server"),
            Self::Spend(None) => write!(out, "send a model what threads read, and spend there up to a daily ceiling"),
            Self::Spend(Some((dollars, tokens))) => {
                write!(
                    out,
                    "send a model what threads read, and use up to ${dollars:.2} and {tokens} tokens a day there"
                )
            }
            Self::ChangeProtected { reads_secrets } => {
                let secrets = if *reads_secrets { ", and read its secret files" } else { "" };
                write!(out, "change the git hooks, editors' settings and .ai/ in what it may write{secrets}")
            }
            Self::UnknownExecutor(id) => write!(out, "do all that {id:?} asks for, which is an item of its own"),
            Self::Other(words) => out.write_str(words),
        }
    }
}

/// Something that a person should know before they approve. It displays as a sentence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caveat {
    /// This system cannot confine a program.
    NoSandbox,
    /// This system cannot confine the engine that runs a script.
    EngineOnly,
    /// It asks for these hosts, and this system can give only all or none.
    NoHostList(Network),
    /// This system cannot keep protected files out of a folder that is granted.
    NoGuard,
    /// It runs on the project's interpreter and packages.
    ProjectInterpreter,
    /// This granted file holds a credential.
    Credential(PathBuf),
    /// A secret that came with a draft makes its address this one.
    AddressFromSource(String),
    /// A secret in the project's `.env` makes its address this one.
    AddressFromProject(String),
    /// An install replaces the edits of this item.
    ReplacesEdit(String),
    /// An install replaces this secret.
    ReplacesSecret(String),
    /// An update keeps what a person has granted.
    KeepsGrant(Permissions),
    /// What an extension says.
    Other(String),
}

impl fmt::Display for Caveat {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSandbox => write!(out, "This system has no working sandbox, so the tool cannot be confined."),
            Self::EngineOnly => {
                write!(out, "This system has no working sandbox, so only the JavaScript engine holds the script.")
            }
            Self::NoHostList(hosts) => {
                let hosts = serde_json::to_string(hosts).map_err(|_| fmt::Error)?;
                write!(out, "It asks only for {hosts}, but this system cannot hold it to a list of hosts.")
            }
            Self::NoGuard => write!(out, "This system cannot keep those out of a folder that the tool may write."),
            Self::ProjectInterpreter => {
                write!(out, "It runs on the project's own interpreter and packages, which no signature covers.")
            }
            Self::Credential(path) => write!(out, "{path:?} holds a credential, which it can then read."),
            Self::AddressFromSource(address) => write!(out, "The source makes that address {address:?}."),
            Self::AddressFromProject(address) => write!(out, "The project's .ai/.env makes that address {address:?}."),
            Self::ReplacesEdit(item) => {
                write!(out, "{item:?} was edited after it was installed. This replaces the edit.")
            }
            Self::ReplacesSecret(name) => write!(out, "Its secret {name} is stored anew."),
            Self::KeepsGrant(granted) => {
                write!(
                    out,
                    "It keeps what you have granted it: {}.",
                    serde_json::to_string(granted).map_err(|_| fmt::Error)?
                )
            }
            Self::Other(words) => out.write_str(words),
        }
    }
}
