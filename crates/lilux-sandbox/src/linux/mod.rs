//! Linux: Landlock and seccomp always, and namespaces where they can be had.

mod broker;
mod census;
mod covers;
mod dns;
mod intercept;
mod landlock;
mod layout;
mod loopback;
mod namespaces;
mod overlay;
mod seccomp;
mod single_files;

use std::{
    io,
    net::TcpListener,
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    thread::JoinHandle,
};

use rustix::{
    process::Resource,
    thread::{CapabilitySet, CapabilitySets},
};

use self::{broker::Broker, covers::Covers, loopback::Loopback, overlay::Overlay};
pub(crate) use self::{
    census::{breach, kill_descendants},
    namespaces::{MountWatch, isolated},
};
use crate::{
    Abilities, Confinement, Layer, Network, channel,
    process::{self, Expected},
};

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
            Loopback::new()?.enter()?;
            namespaces::arrange(&[], namespaces::locate)?;
        }
        if abilities.guards {
            intercept::prove()?;
        }
        restriction(&[], &Network::Closed, abilities, None)?()?;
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
    brokering: Option<JoinHandle<()>>,
    overlay: Option<Arc<Overlay>>,
    loopback: Option<Loopback>,
}

impl Sandbox {
    /// Does what can be done before the job is known, if the warden was started ahead of it.
    pub(crate) fn prepare(abilities: Abilities, folder: &Path) -> io::Result<Self> {
        let (covers, broker, brokering, overlay, loopback) = Default::default();
        let mut sandbox = Self { abilities, folder: folder.into(), covers, broker, brokering, overlay, loopback };
        let Ok(expected) = std::fs::read(folder.join(process::EXPECTED)) else { return Ok(sandbox) };
        let Expected { covered, layered, has_own_network } = serde_json::from_slice(&expected)?;
        sandbox.covers()?;
        // What fails here is tried again, and reported, if the job wants it.
        if let Some(mut overlay) = layered.and_then(|root| Overlay::mount(&Layer::empty(&root, folder), folder).ok()) {
            overlay.remember(&covered);
            sandbox.overlay = Some(overlay.into());
        }
        sandbox.covers()?.set(&covered)?;
        if has_own_network {
            sandbox.loopback = loopback::hosts_file(folder).and_then(|_| Loopback::new()).ok();
        }
        Ok(sandbox)
    }

    fn covers(&mut self) -> io::Result<&mut Covers> {
        if self.covers.is_none() {
            namespaces::private_mounts()?;
        }
        Ok(self.covers.get_or_insert_with(|| Covers::new(&self.folder)))
    }

    /// Puts the job's layer over its tree, and hides its files there.
    fn cover(&mut self, Confinement { covered, layer, .. }: &Confinement) -> io::Result<()> {
        if let Some(stale) = self.overlay.take_if(|overlay| !overlay.is_current(layer.as_ref())) {
            stale.unmount()?;
            self.covers()?.forget_below(&stale.layer.root);
        }
        if let Some(layer) = layer.as_ref().filter(|_| self.overlay.is_none()) {
            self.covers()?.set(&[])?;
            self.overlay = Some(Overlay::mount(layer, &self.folder)?.into());
        }
        self.covers()?.set(covered)
    }

    /// Enters the job's own network, if it is to have one. Returns the file that then stands in for `/etc/hosts`.
    fn connect(&mut self, network: &Network, control: &UnixStream) -> io::Result<Option<PathBuf>> {
        let prepared = self.loopback.take();
        if matches!(network, Network::Closed | Network::Open) {
            return Ok(None);
        } else if !self.abilities.namespaces {
            return Err(io::Error::other("a network of its own needs a network namespace"));
        }
        self.loopback.insert(prepared.map_or_else(Loopback::new, Ok)?).enter()?;
        let Network::Relayed { listen, hosts_file } = network else {
            return loopback::hosts_file(&self.folder).map(Some);
        };
        namespaces::hand_over(&listen.iter().map(TcpListener::bind).collect::<io::Result<Vec<_>>>()?, control)?;
        Ok(Some(hosts_file.clone()))
    }

    fn arrange(&mut self, layout: &layout::Layout, confinement: &Confinement) -> io::Result<()> {
        let overlay = self.overlay.clone();
        let below = |path: &Path| overlay.as_ref().filter(|overlay| path != overlay.layer.root)?.below(path);
        namespaces::arrange(&layout.mounts, |path| below(path).unwrap_or_else(|| namespaces::locate(path)))?;
        // A granted folder comes from below the layer, where nothing is covered.
        if overlay.is_some_and(|overlay| confinement.write.iter().any(|path| path.starts_with(&overlay.layer.root))) {
            self.covers()?.set(&confinement.covered)?;
        }
        Ok(())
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
            self.cover(confinement)?;
        }
        let mut layout = layout::Layout::of(confinement, abilities.namespaces);
        let hosts_file = self.connect(&confinement.network, control)?;
        if let Some((file, Ok(hosts))) = hosts_file.map(|file| (file, std::fs::canonicalize("/etc/hosts"))) {
            layout.rules.push((hosts.clone(), layout::Access::Read));
            layout.mounts.push((hosts, layout::Mount::Replaced(file)));
        }
        if abilities.namespaces {
            self.arrange(&layout, confinement)?;
        }
        let mut stops = None;
        if let Some(broker) = Broker::new(confinement, abilities, self.overlay.clone())? {
            let (ours, theirs) = UnixStream::pair()?;
            (stops, self.broker) = (Some((broker.stops(), theirs)), Some((broker, ours)));
        }
        let restrict = restriction(&layout.rules, &confinement.network, abilities, stops)?;
        let mut command = Command::new(program);
        // SAFETY: the warden has one thread here, so the child may do anything before `exec`.
        unsafe { command.pre_exec(restrict) };
        Ok(command)
    }

    /// Starts what must run beside the job, once its first process is there.
    pub(crate) fn attend(&mut self) -> io::Result<()> {
        if let Some((broker, socket)) = self.broker.take() {
            let listener = channel::receive_files(socket)?.pop().ok_or(io::ErrorKind::InvalidData)?;
            let (tidies_up, serve) = (broker.tidies_up(), move || broker.serve(&intercept::Listener::new(listener)));
            self.brokering = Some(std::thread::Builder::new().spawn(serve)?).filter(|_| tidies_up);
        }

        let answer = |loopback: Loopback| std::thread::Builder::new().spawn(|| loopback.refuse_lookups());
        self.loopback.take().map(answer).transpose().map(drop)
    }

    /// For when the job has no process left. After this, nothing changes its files.
    pub(crate) fn finish(self) {
        drop(self.brokering.map(JoinHandle::join));
        // The folder of changes may become that of another job's mount before this process has ended.
        drop(self.overlay.filter(|overlay| overlay.is_used()).map(|overlay| overlay.unmount()));
    }
}

/// The irreversible steps, to be taken by the process that is to be confined. With `stops`, it sends the handle to
/// its stopped calls on that socket.
fn restriction(
    rules: &[(PathBuf, layout::Access)],
    network: &Network,
    abilities: Abilities,
    stops: Option<(intercept::Stops, UnixStream)>,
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
        let deny = || seccompiler::apply_filter(&filter).map_err(io::Error::other);
        let Some((stops, socket)) = &stops else { return deny() };
        // For sockets, and without namespaces, both filters have a rule for one call, and only the kernel can weigh the two.
        let denials = if abilities.namespaces && !stops.sockets { &filter[..] } else { deny().map(|()| &[][..])? };
        channel::send_files(socket, &[intercept::install(*stops, denials)?.as_fd()])
    })
}
