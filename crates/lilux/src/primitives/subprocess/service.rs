//! A program that outlives the call which started it, and is spoken to over its standard streams.

use std::{path::Path, sync::Arc, time::Duration};

use lilux_sandbox::{Job, Outcome, Running, Streams};

use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    denial::{self, Evidence},
    launch::{Launch, Role},
    relay::Relay,
    server_log::Tail,
};
use crate::{Call, Code, Error, Library, Permissions, Result, Run, mcp::client::Pipes};

/// How long it has to end by itself, once its input is closed.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping it ends the program's whole process tree.
pub(in crate::primitives) struct Service {
    running: tokio::sync::Mutex<(Running, Option<Outcome>)>,
    log: Arc<Tail>,
    job: Job,
    relay: Relay,
    granted: Permissions,
    /// Its warden's.
    folder: std::path::PathBuf,
    /// Its packages, as they were installed.
    pub(in crate::primitives) packages: Value,
    _tasks: JoinSet<()>,
}

impl Drop for Service {
    fn drop(&mut self) {
        self.log.save();
    }
}

impl Service {
    /// Without a `home` it is on trial, and keeps nothing.
    pub(in crate::primitives) fn start(run: &Run<'_>, home: Option<&Path>, call: &Call) -> Result<(Self, Pipes)> {
        let Launch { warden, job, relay, placeholders, installed, .. } =
            Launch::prepare(run, Role::Server { home }, call)?;
        let lost =
            |error| Error::new(Code::Failed, format!("The server could not be supervised: {error}"), "Try again.");
        let folder = warden.folder().to_owned();
        call.wait(async {
            let (running, Streams { stdin, stdout, stderr, listeners }) = warden.run(&job).await.map_err(lost)?;
            let (mut tasks, log) = (relay.serve(listeners).map_err(lost)?, Tail::new(run, &call.library));
            let (following, packages) =
                (log.clone().follow(stderr), json!(installed.as_ref().map(|installed| &installed.packages)));
            tasks.spawn(async move {
                // A placeholder that was never used goes when the server does, and its packages stay until then.
                let _in_use = (placeholders, installed);
                following.await;
                std::future::pending::<()>().await;
            });
            let (running, granted) = ((running, None).into(), run.needs().permissions.clone());
            Ok((Self { running, log, job, relay, granted, folder, packages, _tasks: tasks }, (stdout, stdin)))
        })
    }

    /// How it ended, if it does so within a moment.
    pub(in crate::primitives) async fn ending(&self) -> Option<String> {
        let (running, outcome) = &mut *self.running.lock().await;
        if outcome.is_none() {
            *outcome = tokio::time::timeout(GRACE, running.wait()).await.ok()?.ok();
        }
        Some(match outcome.as_ref()? {
            Outcome::Exited(code) => format!("exited with code {code}"),
            Outcome::Signalled(signal) => format!("was ended by signal {signal}"),
            Outcome::OutOfMemory => "was stopped for passing `limits.memory_mb`".into(),
            Outcome::TooManyProcesses => "was stopped for passing `limits.processes`".into(),
            Outcome::Stopped => "was stopped".into(),
            Outcome::NotStarted(reason) | Outcome::NoLayer(reason) => format!("could not be started ({reason})"),
        })
    }

    /// The last that it wrote to standard error.
    pub(in crate::primitives) fn log(&self) -> String {
        self.log.save();
        let text = self.log.text();
        text[text.ceil_char_boundary(text.len().saturating_sub(2000))..].trim().into()
    }

    /// `failure`, with the way on if `text` looks like a denial. `extension` names what imported the server, if anything did.
    pub(in crate::primitives) fn explain(
        &self,
        failure: Error,
        text: &str,
        extension: Option<&str>,
        run: &Run<'_>,
        library: &Library,
    ) -> Error {
        // Its warden takes the folder away when it ends, and reports then.
        let ended = self.running.try_lock().map(|running| running.0.refused.hosts.clone()).unwrap_or_default();
        let hosts = [lilux_sandbox::looked_up(&self.folder, run.started), ended].concat();
        let evidence = Evidence {
            text,
            refused: &lilux_sandbox::Refused { hosts, ..Default::default() },
            job: &self.job,
            relay: &self.relay,
            parameters: run.parameters(),
        };
        match denial::find(&evidence, &self.granted, library) {
            Some(denial) => denial.explain(failure, run, extension, library),
            None => failure,
        }
    }

    /// Whether a secret that it was started with has since been changed.
    pub(in crate::primitives) fn has_old_secret(&self, run: &Run<'_>, library: &Library) -> bool {
        let vault = library.vault_of(&run.chain().head().item);
        let given =
            |name: &String| self.job.env.iter().find(|(variable, _)| variable == name).map(|(_, value)| value.clone());
        self.granted.secrets.iter().any(|name| vault.get(name) != given(name))
    }
}
