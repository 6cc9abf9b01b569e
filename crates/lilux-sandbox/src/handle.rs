//! The server's side: starts wardens and talks to them.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    process::Stdio,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Interest, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf, pipe},
    },
    process::{Child, Command},
};

use crate::{
    Abilities, Confinement, Job, Network, Outcome, Refused, Streams, channel,
    process::{self, Expected},
    system,
};

/// How long the next warden waits for a job: as long as a model may take between two calls.
const SPARE_LIFE: Duration = Duration::from_secs(60);
/// Lets a job's own warden set it up, before the next one competes with that for a processor.
const SPARE_DELAY: Duration = Duration::from_millis(1);
/// Lets a client's first requests pass.
const SELF_TEST_DELAY: Duration = Duration::from_millis(50);

static SPARE: Mutex<Option<(Warden, Instant)>> = Mutex::new(None);
static STANDS_BY: AtomicBool = AtomicBool::new(false);

/// What this system can enforce. The first call runs a self-test, which takes milliseconds.
pub fn abilities() -> Abilities {
    static ABILITIES: OnceLock<Abilities> = OnceLock::new();
    *ABILITIES.get_or_init(system::self_test)
}

/// For a process that stays. Runs the self-test ahead of need, and lets a confined job start the warden of the next.
/// If jobs have run in `root` before, the first one's warden is started too. It never returns.
pub async fn stand_by(root: PathBuf) {
    STANDS_BY.store(true, Ordering::Relaxed);
    tokio::time::sleep(SELF_TEST_DELAY).await;
    let prepare = move || {
        let first = Some(abilities()).filter(|abilities| abilities.confines && root.is_dir());
        if let Some(first) = first.and_then(|abilities| Warden::start(&root, abilities, None).ok()) {
            SPARE.lock().get_or_insert((first, Instant::now()));
        }
    };
    let _ = tokio::task::spawn_blocking(prepare).await;
    loop {
        tokio::time::sleep(SPARE_LIFE / 4).await;
        SPARE.lock().take_if(|(_, since)| since.elapsed() > SPARE_LIFE);
    }
}

/// A warden that waits for its job. Dropping it ends the warden and removes its folder.
pub struct Warden {
    child: Child,
    control: UnixStream,
    folder: PathBuf,
    /// For a warden that copied the mounts ahead of its job.
    mounts: Option<system::MountWatch>,
}

impl Warden {
    /// A warden with a new private folder below `root`.
    pub fn new(root: &Path, confined: bool) -> io::Result<Self> {
        if !confined {
            return Self::start(root, Abilities::default(), None);
        }
        let mut spare = SPARE.lock().take().map(|(spare, _)| spare);
        spare.take_if(|spare| spare.is_ready(root)).map_or_else(|| Self::start(root, abilities(), None), Ok)
    }

    fn is_ready(&mut self, root: &Path) -> bool {
        self.mounts.as_ref().is_none_or(system::MountWatch::is_quiet)
            && self.folder.starts_with(root)
            && self.folder.is_dir()
            && matches!(self.child.try_wait(), Ok(None))
    }

    /// With `expected`, the warden prepares that while it waits.
    fn start(root: &Path, abilities: Abilities, expected: Option<&Expected>) -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("").rand_bytes(12).permissions(private).tempdir_in(root)?;
        crate::OWN_FOLDERS.iter().try_for_each(|name| std::fs::create_dir(folder.path().join(name)))?;
        let expected = expected.filter(|_| abilities.namespaces);
        let mounts = expected.map(|_| system::MountWatch::new()).transpose()?;
        if let Some(expected) = expected {
            std::fs::write(folder.path().join(process::EXPECTED), serde_json::to_vec(expected)?)?;
        }
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let child = Command::from(process::command(abilities)?)
            .arg(folder.path())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Clients end a server by killing its group. The warden must live on to clean up.
            .process_group(0)
            .spawn()?;
        Ok(Self { child, control: UnixStream::from_std(ours)?, folder: folder.keep(), mounts })
    }

    /// A folder for the job's files, removed when the job ends.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts the job.
    pub async fn run(mut self, job: &Job) -> io::Result<(Running, Streams)> {
        let (input, stdin) = io::pipe()?;
        self.control.async_io(Interest::WRITABLE, || channel::send_files(&self.control, &[input.as_fd()])).await?;
        let mut line = serde_json::to_vec(job)?;
        line.push(b'\n');
        self.control.write_all(&line).await?;

        let mut listeners = Vec::new();
        if job.confinement.as_ref().is_some_and(|confinement| matches!(confinement.network, Network::Relayed { .. })) {
            let files = self.control.async_io(Interest::READABLE, || channel::receive_files(&self.control)).await?;
            listeners.extend(files.into_iter().map(std::net::TcpListener::from));
        }
        if let Some(confinement) = job.confinement.as_ref().filter(|_| job.is_call) {
            self.prepare_spare(confinement);
        }
        let (Some(stdout), Some(stderr)) = (self.child.stdout.take(), self.child.stderr.take()) else {
            return Err(io::Error::other("the warden has no output streams"));
        };
        let stdin = Box::new(pipe::Sender::from_owned_fd(stdin.into())?);
        let (reports, lifeline) = self.control.into_split();
        let running = Running { reports: BufReader::new(reports).lines(), lifeline, refused: Refused::default() };
        Ok((running, Streams { stdin, stdout, stderr, listeners }))
    }

    fn prepare_spare(&self, Confinement { covered, layer, network, .. }: &Confinement) {
        let Some(root) = self.folder.parent().filter(|_| STANDS_BY.load(Ordering::Relaxed)).map(Path::to_owned) else {
            return;
        };
        let expected = Expected {
            covered: covered.clone(),
            layered: layer.as_ref().map(|layer| layer.root.clone()),
            has_own_network: matches!(network, Network::Private | Network::Relayed { .. }),
        };
        tokio::task::spawn_blocking(move || {
            std::thread::sleep(SPARE_DELAY);
            // Without a spare, the next job starts its own warden and reports what is wrong.
            let spare = Self::start(&root, abilities(), Some(&expected)).ok();
            *SPARE.lock() = spare.map(|spare| (spare, Instant::now()));
        });
    }
}

/// A job under way. Dropping it, or the death of this process, ends the job's process tree.
pub struct Running {
    reports: Lines<BufReader<OwnedReadHalf>>,
    lifeline: OwnedWriteHalf,
    /// It is known once the job has ended.
    pub refused: Refused,
}

impl Running {
    /// Waits for the job to end. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<Outcome> {
        let line = self.reports.next_line().await?.ok_or_else(|| io::Error::other("its warden was killed"))?;
        let outcome;
        (outcome, self.refused) = serde_json::from_str(&line)?;
        Ok(outcome)
    }

    /// Ends the job and waits until its processes are gone.
    pub async fn stop(&mut self) {
        // A warden that is gone already has nothing to stop.
        let _ = self.lifeline.write_all(b"\n").await;
        // A process stuck in the kernel cannot be hurried; the warden goes on waiting without us.
        let _ = tokio::time::timeout(Duration::from_secs(5), self.wait()).await;
    }
}
