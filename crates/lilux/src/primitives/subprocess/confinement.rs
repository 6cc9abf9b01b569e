//! From approved permissions to what the sandbox enforces.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use lilux_sandbox::{Confinement, abilities};

use super::{command::CERTIFICATES, exclusions::Exclusions, interpreter::Toolchain};
use crate::{Canonical, Caveat, Library, Needs, Network, Permissions};

/// The scratch folder's name, within the snapshot's.
pub(super) const SCRATCH: &str = lilux_sandbox::OWN_FOLDERS[0];

/// Installed software.
const SYSTEM: [&str; 10] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store", "/opt/homebrew", "/snap"];

/// The entries of `/etc` that programs need, by the start of their names. The rest stays closed:
/// root's tools could otherwise read password hashes and private keys.
const SYSTEM_SETTINGS: [&str; 22] = [
    "alternatives",
    "bash.bashrc",
    "debian_version",
    "fonts",
    "gai.conf",
    "gitattributes",
    "gitconfig",
    "host.conf",
    "ImageMagick",
    "java",
    "ld.so.c",
    "locale",
    "localtime",
    "magic",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "perl",
    "protocols",
    "python",
    "services",
    "timezone",
];
const SYSTEM_FILES: [&str; 10] = [
    "/etc/passwd",
    "/etc/group",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/openssl.cnf",
];

/// What the sandbox can enforce on this system, as a self-test showed.
#[derive(Debug, Clone, Copy, serde::Serialize)]
#[non_exhaustive]
pub struct Sandbox {
    /// Whether files and sockets can be confined at all.
    pub confines: bool,
    /// The version of Landlock in use, or 0.
    pub landlock_abi: u8,
    /// Whether a tool can have namespaces of its own.
    pub namespaces: bool,
    /// Whether a tool can be held to a list of hosts.
    pub host_lists: bool,
    /// Whether names can be protected within a folder that a tool may write.
    pub guards_names: bool,
    /// Whether an ungranted write to the project is held for review, rather than refused.
    pub holds_writes: bool,
}

impl Sandbox {
    /// That of this system.
    pub fn here() -> Self {
        let lilux_sandbox::Abilities { confines, landlock, namespaces, guards } = abilities();
        Self {
            confines,
            landlock_abi: landlock,
            namespaces,
            host_lists: namespaces,
            guards_names: guards,
            holds_writes: namespaces,
        }
    }
}

/// Where a limit cannot be enforced, the tool must ask for what it will really get.
pub(super) fn admit_gaps(needs: &mut Needs, library: &Library) {
    let (permissions, system) = (&mut needs.permissions, abilities());
    if permissions.unconfined {
        return;
    }
    if !system.confines {
        permissions.unconfined = true;
        return needs.caveats.push(Caveat::NoSandbox);
    }
    if !system.namespaces && permissions.network != Network::Any && !permissions.network.is_closed() {
        needs.caveats.push(Caveat::NoHostList(std::mem::replace(&mut permissions.network, Network::Any)));
    }
    Exclusions::admit_gaps(needs, library);
}

pub(super) fn of(
    permissions: &Permissions,
    toolchain: &Toolchain,
    snapshot: &Path,
    project: Option<&Path>,
    network: lilux_sandbox::Network,
    library: &Library,
) -> Confinement {
    static BASE: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let is_needed = |name: &str| SYSTEM_SETTINGS.iter().any(|start| name.starts_with(start));
        let settings = std::fs::read_dir("/etc").into_iter().flatten().flatten();
        let settings =
            settings.filter(|entry| entry.file_name().to_str().is_some_and(is_needed)).map(|entry| entry.path());
        let paths = SYSTEM.iter().chain(&SYSTEM_FILES).map(PathBuf::from).chain(settings);
        paths.filter_map(|path| path.canonical().ok()).collect()
    });
    let home = &library.places().home;
    let paths = |granted: &std::collections::BTreeSet<String>| granted.iter().map(PathBuf::from).collect::<Vec<_>>();
    let (declared, write) = (paths(&permissions.read), paths(&permissions.write));

    let mut hidden = library.disk().guarded().to_vec();
    // On some systems the home folder lies under `/usr`.
    if !declared.iter().chain(&write).any(|granted| home.starts_with(granted)) {
        hidden.push(home.clone());
    }

    let mut read: Vec<_> = BASE.iter().chain(&toolchain.read).cloned().collect();
    if !permissions.network.is_closed() {
        let named = CERTIFICATES.iter().filter_map(std::env::var_os).map(PathBuf::from);
        let files = named.chain(["/etc/resolv.conf", "/etc/hosts"].map(PathBuf::from));
        read.extend(files.filter_map(|path| path.canonical().ok()));
    }
    // With namespaces the tool has a file of its own there. Programs look up `localhost` even if they never connect.
    read.extend((!abilities().namespaces).then(|| Path::new("/etc/hosts").canonical().ok()).flatten());
    let sealed = library.disk().sealed();
    read.retain(|path| !home.starts_with(path) && !sealed.iter().any(|sealed| path.starts_with(sealed)));
    read.extend(declared.into_iter().chain(project.map(Path::to_owned)).chain([snapshot.into()]));
    // Each tree costs the kernel a rule, so drop those that another already covers.
    read.sort();
    read.dedup_by(|inner, outer| {
        inner.starts_with(&outer) && !hidden.iter().any(|path| inner.starts_with(path) && path.starts_with(&outer))
    });

    Confinement { read, write, hidden, scratch: snapshot.join(SCRATCH), network, ..Confinement::default() }
}

/// For a program that needs nothing but the system's libraries.
pub(super) fn bare(program: &Path, scratch: &Path, library: &Library) -> Confinement {
    let libraries = SYSTEM.iter().chain(&["/etc/ld.so.cache"]).filter_map(|path| Path::new(path).canonical().ok());
    let hidden = library
        .disk()
        .guarded()
        .iter()
        .chain([&library.places().home])
        .cloned()
        .chain(library.project().map(Into::into))
        .collect();
    Confinement {
        read: libraries.chain([program.into()]).collect(),
        hidden,
        scratch: scratch.into(),
        ..Confinement::default()
    }
}
