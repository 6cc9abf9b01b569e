//! Linux: Landlock and seccomp always, and namespaces where they can be had.

mod broker;
mod census;
mod covers;
mod intercept;
mod landlock;
mod layout;
mod namespaces;
mod seccomp;

use std::{
    io,
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::{
    process::Resource,
    thread::{CapabilitySet, CapabilitySets},
};

use self::{broker::Broker, covers::Covers};
pub(crate) use self::{
    census::{breach, kill_descendants},
    namespaces::{MountWatch, isolated},
};
use crate::{Abilities, Confinement, Network, channel, process};

/// A hard stop behind the census, for threads too. Counted for each user namespace, and not for root.
const MAX_TASKS: u64 = 4096;

/// Finds the strongest confinement that a throwaway process can really put on itself.
/// `LILUX_LANDLOCK_ABI`, `LILUX_NAMESPACES=0` and `LILUX_GUARDS=0` lower it, to imitate an older system.
pub(crate) fn self_test() -> Abilities {
    let ceiling = std::env::var("LILUX_LANDLOCK_ABI").ok().and_then(|abi| abi.parse().ok()).unwrap_or(u8::MAX);
    let landlock = landlock::kernel_abi().min(ceiling);
    let [may_unshare, may_guard] =
        ["LILUX_NAMESPACES", "LILUX_GUARDS"].map(|name| std::env::var_os(name).is_none_or(|value| value != "0"));
    let holds = |abilities: &Abilities| {
        let test = |mut command: Command| command.stdin(Stdio::null()).stdout(Stdio::null()).status();
        process::command(*abilities).and_then(test).is_ok_and(|status| status.success())
    };
    [(true, true), (true, false), (false, true), (false, false)]
        .into_iter()
        .filter(|&(namespaces, guards)| landlock > 0 && (may_unshare || !namespaces) && (may_guard || !guards))
        .map(|(namespaces, guards)| Abilities { confines: true, landlock, namespaces, guards })
        .find(holds)
        .unwrap_or_default()
}

/// The self-test proper: confines this process, and succeeds only if it then meets denials.
pub(crate) fn prove(abilities: Abilities) -> io::Result<()> {
    isolated(abilities, || {
        if abilities.namespaces {
            namespaces::private_mounts()?;
            namespaces::private_network(&[])?;
            namespaces::arrange(&[])?;
        }
        if abilities.guards {
            intercept::prove()?;
        }
        restriction(&[], &Network::Closed, abilities)?()?;
        let denied = std::fs::read_dir("/").is_err() && std::net::UdpSocket::bind("127.0.0.1:0").is_err();
        denied.then_some(()).ok_or_else(|| io::Error::other("the sandbox denied nothing"))
    })
}

/// A warden's side of the confinement of one job.
pub(crate) struct Sandbox {
    abilities: Abilities,
    folder: PathBuf,
    /// Set once this process has mounts of its own.
    covers: Option<Covers>,
    /// With the socket on which the job's first process sends the handle to its system calls.
    broker: Option<(Broker, UnixStream)>,
}

impl Sandbox {
    /// Does what can be done before the job is known, if the warden was started ahead of it.
    pub(crate) fn prepare(abilities: Abilities, folder: &Path) -> io::Result<Self> {
        let mut sandbox = Self { abilities, folder: folder.into(), covers: None, broker: None };
        let expected = folder.join(process::EXPECTED_COVERS);
        if expected.exists() {
            let expected: Vec<_> = serde_json::from_slice(&std::fs::read(expected)?)?;
            sandbox.covers()?.set(&expected)?;
        }
        Ok(sandbox)
    }

    fn covers(&mut self) -> io::Result<&mut Covers> {
        if self.covers.is_none() {
            namespaces::private_mounts()?;
        }
        Ok(self.covers.get_or_insert_with(|| Covers::new(&self.folder)))
    }

    /// Prepares this process's namespaces for the job, and returns a command that confines itself.
    pub(crate) fn command(
        &mut self,
        program: &Path,
        confinement: &Confinement,
        control: &UnixStream,
    ) -> io::Result<Command> {
        let abilities = self.abilities;
        if abilities.namespaces {
            self.covers()?.set(&confinement.covered)?;
        }
        let mut layout = layout::Layout::of(confinement, abilities.namespaces);
        if let Network::Relayed { listen, hosts_file } = &confinement.network {
            if !abilities.namespaces {
                return Err(io::Error::other("a host list needs a network namespace"));
            }
            namespaces::hand_over(&namespaces::private_network(listen)?, control)?;
            layout.mounts.push((std::fs::canonicalize("/etc/hosts")?, layout::Mount::Replaced(hosts_file.clone())));
        }
        if abilities.namespaces {
            namespaces::arrange(&layout.mounts)?;
        }
        let restrict = restriction(&layout.rules, &confinement.network, abilities)?;
        let mut command = Command::new(program);
        // SAFETY: the warden has one thread here, so the child may do anything before `exec`.
        unsafe { command.pre_exec(restrict) };
        if !confinement.guard.roots.is_empty() || !confinement.guard.placeholders.is_empty() {
            let (broker, (ours, theirs)) = (Broker::new(confinement, abilities), UnixStream::pair()?);
            let with_reads = broker.opens_for_reading();
            let hand_over = move || channel::send_files(&theirs, &[intercept::install(with_reads)?.as_fd()]);
            // SAFETY: as above.
            unsafe { command.pre_exec(hand_over) };
            self.broker = Some((broker, ours));
        }
        Ok(command)
    }

    /// Starts what must run beside the job, once its first process is there.
    pub(crate) fn attend(self) -> io::Result<()> {
        let Some((broker, socket)) = self.broker else { return Ok(()) };
        let listener = channel::receive_files(socket)?.pop().ok_or(io::ErrorKind::InvalidData)?;
        std::thread::Builder::new().spawn(move || broker.serve(&intercept::Listener::new(listener))).map(drop)
    }
}

/// The irreversible steps, to be taken by the process that is to be confined.
fn restriction(
    rules: &[(PathBuf, layout::Access)],
    network: &Network,
    abilities: Abilities,
) -> io::Result<impl FnMut() -> io::Result<()> + Send + Sync + use<>> {
    let mut ruleset = Some(landlock::ruleset(rules, abilities.landlock)?);
    let filter = seccomp::filter(network, abilities).map_err(io::Error::other)?;
    Ok(move || {
        if abilities.namespaces {
            process::lower(Resource::Nproc, MAX_TASKS)?;
        }
        landlock::enforce(ruleset.take().ok_or(io::ErrorKind::AlreadyExists)?, abilities)?;
        // Landlock has set `no_new_privs`, so not even root gets its capabilities back from `exec`.
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        seccompiler::apply_filter(&filter).map_err(io::Error::other)
    })
}
