//! The server's side: starts wardens and talks to them.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
    process::Stdio,
    sync::OnceLock,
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

use crate::{Abilities, Job, Network, Outcome, Streams, channel, system, warden};

/// While calls follow each other this closely, the next warden is started ahead of need.
const BURST: Duration = Duration::from_secs(2);

static SPARE: Mutex<Option<Warden>> = Mutex::new(None);
static LAST_TAKEN: Mutex<Option<Instant>> = Mutex::new(None);

/// What this system can enforce. The first call runs a self-test, which takes milliseconds.
pub fn abilities() -> Abilities {
    static ABILITIES: OnceLock<Abilities> = OnceLock::new();
    *ABILITIES.get_or_init(system::self_test)
}

/// A warden that waits for its job. Dropping it ends the warden and removes its folder.
pub struct Warden {
    child: Child,
    control: UnixStream,
    folder: PathBuf,
}

impl Warden {
    /// A warden with a new private folder below `root`.
    pub fn new(root: &Path, confined: bool) -> io::Result<Self> {
        if !confined {
            return Self::start(root, Abilities::default());
        }
        let spare = SPARE.lock().take().filter(|spare| spare.folder.starts_with(root) && spare.folder.is_dir());
        spare.map_or_else(|| Self::start(root, abilities()), Ok)
    }

    fn start(root: &Path, abilities: Abilities) -> io::Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("").rand_bytes(12).permissions(private).tempdir_in(root)?;
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let child = Command::from(warden::command(abilities)?)
            .arg(folder.path())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Clients end a server by killing its group. The warden must live on to clean up.
            .process_group(0)
            .spawn()?;
        Ok(Self { child, control: UnixStream::from_std(ours)?, folder: folder.keep() })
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
        if let Some(confinement) = &job.confinement {
            self.prepare_spare();
            if matches!(confinement.network, Network::Relayed { .. }) {
                let files = self.control.async_io(Interest::READABLE, || channel::receive_files(&self.control)).await?;
                listeners.extend(files.into_iter().map(std::net::TcpListener::from));
            }
        }
        let (Some(stdout), Some(stderr)) = (self.child.stdout.take(), self.child.stderr.take()) else {
            return Err(io::Error::other("the warden has no output streams"));
        };
        let stdin = Box::new(pipe::Sender::from_owned_fd(stdin.into())?);
        let (reports, lifeline) = self.control.into_split();
        let running = Running { reports: BufReader::new(reports).lines(), lifeline: Some(lifeline) };
        Ok((running, Streams { stdin, stdout, stderr, listeners }))
    }

    fn prepare_spare(&self) {
        let in_burst = LAST_TAKEN.lock().replace(Instant::now()).is_some_and(|last| last.elapsed() < BURST);
        let Some(root) = self.folder.parent().filter(|_| in_burst).map(Path::to_owned) else {
            return;
        };
        tokio::spawn(async move {
            let Ok(Ok(spare)) = tokio::task::spawn_blocking(move || Self::start(&root, abilities())).await else {
                return;
            };
            let folder = spare.folder.clone();
            *SPARE.lock() = Some(spare);
            tokio::time::sleep(BURST).await;
            SPARE.lock().take_if(|spare| spare.folder == folder);
        });
    }
}

/// A job under way. Dropping it, or the death of this process, ends the job's process tree.
pub struct Running {
    reports: Lines<BufReader<OwnedReadHalf>>,
    lifeline: Option<OwnedWriteHalf>,
}

impl Running {
    /// Waits for the job to end. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<Outcome> {
        let line = self.reports.next_line().await?.ok_or_else(|| io::Error::other("its warden was killed"))?;
        Ok(serde_json::from_str(&line)?)
    }

    /// Ends the job and waits until its processes are gone.
    pub async fn stop(mut self) {
        self.lifeline = None;
        // A process stuck in the kernel cannot be hurried; the warden goes on waiting without us.
        let _ = tokio::time::timeout(Duration::from_secs(5), self.wait()).await;
    }
}
