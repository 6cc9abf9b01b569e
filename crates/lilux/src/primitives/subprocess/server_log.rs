//! The end of what each wrapped server has written to standard error, kept where a person's commands find it.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{Digest, Library, Overwrite, Run, Space, runtime::RUNTIME, secrets::Hiding};

const MAX_BYTES: usize = 16 << 10;
/// A server that logs without pause has its file written no more often.
const INTERVAL: Duration = Duration::from_millis(100);

/// The latest that a server wrote to standard error, without its secrets.
#[derive(Debug, serde::Serialize)]
pub struct ServerLog {
    /// When it last wrote, as in RFC 3339.
    pub time: String,
    /// The last lines.
    pub text: String,
}

fn file(space: Space, folder: &str, library: &Library) -> PathBuf {
    let name = Digest::of([library.root(space).unwrap_or_default().as_os_str().as_encoded_bytes(), folder.as_bytes()]);
    library.places().cache.join("server-logs-v1").join(&name.to_string()[..32])
}

impl Library {
    /// The log of the server whose tools lie below `folder`, whichever client's process runs it.
    pub fn server_log(&self, space: Space, folder: &str) -> Option<ServerLog> {
        let path = file(space, folder, self);
        let time = humantime::format_rfc3339_seconds(path.metadata().ok()?.modified().ok()?).to_string();
        Some(ServerLog { time, text: self.secrets().redact(&std::fs::read_to_string(path).ok()?) })
    }
}

/// The end of a running server's standard error.
pub(super) struct Tail {
    bytes: Mutex<Vec<u8>>,
    /// Whether a write of the file is due.
    is_due: AtomicBool,
    writing: Mutex<()>,
    /// `None` for a server on trial.
    file: Option<PathBuf>,
    given: BTreeSet<String>,
    library: Library,
}

impl Tail {
    pub(super) fn new(run: &Run<'_>, library: &Library) -> Arc<Self> {
        let item = &run.chain().head().item;
        let file = (!library.is_draft(item))
            .then(|| file(item.space(), item.id().folder().unwrap_or(item.id().as_str()), library));
        let (given, library) = (run.needs().permissions.secrets.clone(), library.in_project(None));
        Arc::new(Self {
            bytes: Mutex::default(),
            is_due: false.into(),
            writing: Mutex::default(),
            file,
            given,
            library,
        })
    }

    pub(super) fn text(&self) -> String {
        self.library
            .secrets()
            .redactor
            .text(&String::from_utf8_lossy(&self.bytes.lock()), Hiding::All(&self.given))
            .into()
    }

    pub(super) async fn follow(self: Arc<Self>, mut stderr: impl AsyncRead + Unpin) {
        let mut chunk = vec![0; MAX_BYTES];
        while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
            let mut bytes = self.bytes.lock();
            bytes.extend(&chunk[..length]);
            // Whole lines go if they can, since the end of a secret that was cut would not be known for what it is.
            if let Some(excess @ 1..) = bytes.len().checked_sub(MAX_BYTES) {
                let line_end = bytes[excess..bytes.len() - 1].iter().position(|&byte| byte == b'\n');
                bytes.drain(..excess + line_end.map_or(0, |at| at + 1));
            }
            drop(bytes);
            if !self.is_due.swap(true, Ordering::Relaxed) {
                let tail = self.clone();
                RUNTIME.spawn_blocking(move || {
                    std::thread::sleep(INTERVAL);
                    tail.save();
                });
            }
        }
    }

    /// The file is only a cache, so a failure to write it is no failure of the server.
    pub(super) fn save(&self) {
        let _alone = self.writing.lock();
        if let Some(file) = self.file.as_ref().filter(|_| self.is_due.swap(false, Ordering::Relaxed)) {
            let _ = self.library.disk().write_anywhere(file, self.text().as_bytes(), Overwrite::Yes);
        }
    }
}
