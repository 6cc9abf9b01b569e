//! Feeds a running tool, bounds its time and output, and reads its result.

use std::{borrow::Cow, io, time::Duration};

use lilux_sandbox::{Job, Outcome, Streams, Warden};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::relay::Relay;
use crate::{
    Call, Code, Error, Result, error::shorten, execution::cancelled, json, runtime::RUNTIME, settings::Limits,
};

/// The signal for a write past the limit on a file's size.
const SIGXFSZ: i32 = 25;
const SIGXFSZ_IN_A_SHELL: i32 = 128 + SIGXFSZ;

pub(super) struct Watch<'a> {
    pub(super) name: &'a str,
    pub(super) timeout: Duration,
    pub(super) limits: Limits,
    pub(super) relay: &'a Relay,
    pub(super) call: &'a Call,
}

enum Ending {
    ByItself(Outcome),
    Timeout,
    Flood,
}

pub(super) struct Ended {
    ending: Ending,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    pub(super) refused_writes: Vec<std::path::PathBuf>,
}

async fn drain(stream: impl AsyncRead + Unpin, limit: usize, into: &mut Vec<u8>) -> io::Result<()> {
    let mut stream = stream.take(limit as u64 + 1);
    while stream.read_buf(into).await? > 0 {}
    if into.len() > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

impl Watch<'_> {
    /// When this returns, none of the tool's processes is left.
    pub(super) fn run(&self, warden: Warden, job: &Job, input: Vec<u8>) -> Result<Ended> {
        let lost = |error: io::Error| {
            Error::new(Code::Failed, format!("`{}` could not be supervised: {error}", self.name), "Try again.")
        };
        RUNTIME.block_on(async {
            let (mut running, streams) = warden.run(job).await.map_err(lost)?;
            let Streams { mut stdin, stdout, stderr, listeners } = streams;
            let _relaying = self.relay.serve(listeners).map_err(lost)?;
            let (mut out, mut err, limit) = (Vec::new(), Vec::new(), self.limits.output_bytes());
            let feed = async move {
                // A tool need not read its input.
                let _ = stdin.write_all(&input).await;
                Ok(())
            };
            let work = async {
                tokio::try_join!(running.wait(), feed, drain(stdout, limit, &mut out), drain(stderr, limit, &mut err))
            };
            let ending = match self.call.cancel.run_until_cancelled(tokio::time::timeout(self.timeout, work)).await {
                Some(Ok(Ok((outcome, ..)))) => Ok(Ending::ByItself(outcome)),
                Some(Ok(Err(error))) if error.kind() == io::ErrorKind::FileTooLarge => Ok(Ending::Flood),
                Some(Ok(Err(error))) => Err(lost(error)),
                Some(Err(_)) => Ok(Ending::Timeout),
                None => Err(cancelled()),
            };
            let refused_writes = std::mem::take(&mut running.refused_writes);
            if !matches!(ending, Ok(Ending::ByItself(_))) {
                running.stop().await;
            }
            Ok(Ended { ending: ending?, stdout: out, stderr: err, refused_writes })
        })
    }
}

impl Ended {
    pub(super) fn is_success(&self) -> bool {
        matches!(self.ending, Ending::ByItself(Outcome::Exited(0)))
    }

    /// `explain` turns what a failed tool printed into a hint, if it looks like a denial.
    pub(super) fn into_data(
        self,
        watch: &Watch<'_>,
        parses_output: bool,
        explain: impl Fn(&str) -> Option<String>,
    ) -> Result<Value> {
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let (id, limits, secrets) = (watch.name, watch.limits, watch.call.library.secrets());
        let tail = |text: &str| {
            let text = secrets.redact(text);
            text[text.ceil_char_boundary(text.len().saturating_sub(2000))..].trim().to_owned()
        };
        let stopped = |code, why: String, hint: &str| {
            let printed = json!({"stdout": tail(&stdout), "stderr": tail(&stderr)});
            Err(Error::new(code, format!("`{id}` was stopped: {why}."), hint)
                .with("data", printed)
                .with_unknown_outcome())
        };
        let raise = |setting: &str| format!("Make it do less. A person can raise `limits.{setting}` in config.yaml.");
        let return_code = match self.ending {
            Ending::Timeout => {
                let why = format!("it ran for {} s", watch.timeout.as_secs_f64());
                return stopped(
                    Code::Timeout,
                    why,
                    "Make it do less, or raise `timeout` in its `config` and sign it again.",
                );
            }
            Ending::Flood => {
                return stopped(
                    Code::TooLarge,
                    format!("it printed more than {} MiB", limits.output_mb),
                    &raise("output_mb"),
                );
            }
            Ending::ByItself(Outcome::OutOfMemory) => {
                return stopped(
                    Code::Limit,
                    format!("it used more than {} MiB of memory", limits.memory_mb),
                    &raise("memory_mb"),
                );
            }
            Ending::ByItself(Outcome::TooManyProcesses) => {
                return stopped(
                    Code::Limit,
                    format!("it had more than {} processes", limits.processes),
                    &raise("processes"),
                );
            }
            Ending::ByItself(Outcome::Signalled(SIGXFSZ) | Outcome::Exited(SIGXFSZ_IN_A_SHELL)) => {
                return stopped(Code::Limit, format!("it wrote a file past {} MiB", limits.file_mb), &raise("file_mb"));
            }
            Ending::ByItself(Outcome::NotStarted(reason)) => {
                let hint = "Check its `command` and `cwd`. A program outside the project and the PATH needs a `read` permission.";
                return Err(Error::new(Code::Failed, format!("`{id}` could not be started: {reason}"), hint));
            }
            Ending::ByItself(Outcome::Stopped) => return Err(cancelled()),
            Ending::ByItself(Outcome::Signalled(signal)) => 128 + signal,
            Ending::ByItself(Outcome::Exited(code)) => code,
        };
        let (exact, mended) = (json::of_output(&stdout), json::mend(&stdout));
        let is_mended =
            exact.is_none() && matches!(mended, Cow::Owned(_)) && stdout.trim_start().starts_with(['{', '[']);
        let result = if is_mended { json::of_output(&mended) } else { exact };
        let streams = || json!({"stdout": stdout, "stderr": stderr, "return_code": return_code});
        let reported = result.as_ref().filter(|result| result["success"] == false);
        if return_code == 0 && reported.is_none() {
            let result = result.filter(|_| parses_output);
            let alteration = if matches!(stdout, Cow::Owned(_)) || (matches!(stderr, Cow::Owned(_)) && result.is_none())
            {
                Some((
                    "bytes that are not UTF-8 text",
                    "Have it write a file, or pipe its output through `base64` or `iconv`.",
                ))
            } else {
                (is_mended && result.is_some())
                    .then_some(("JSON with NaN, an infinity or half of a character", "Have it print those as text."))
            };
            match alteration {
                Some((what, _)) if watch.call.is_for_model() => {
                    watch.call.warn(format!("`{id}` printed {what}, which `data` cannot show exactly."))
                }
                Some((what, hint)) => {
                    let message = format!("`{id}` ran, but printed {what}, which cannot be passed on exactly.");
                    return Err(Error::new(Code::Failed, message, hint).with("data", streams()));
                }
                None => {}
            }
            if result.is_some() && !stderr.trim().is_empty() {
                watch.call.exit().add_beside("stderr", stderr.as_ref().into());
            }
            return Ok(result.unwrap_or_else(streams));
        }
        let own_words = result.as_ref().and_then(|result| result["error"].as_str()).map(tail);
        let cause = own_words.unwrap_or_else(|| tail(if stderr.trim().is_empty() { &stdout } else { &stderr }));
        let message = match reported.filter(|_| return_code == 0) {
            Some(_) => format!("`{id}` reported a failure: {}", shorten(&cause, 2000)),
            None => format!("`{id}` exited with code {return_code}: {cause}"),
        };
        let hint = explain(&format!("{}\n{cause}", tail(&stdout)));
        let hint =
            hint.unwrap_or_else(|| "Check the parameters. If the tool is at fault, mend it and sign it again.".into());
        let error = Error::new(Code::Failed, message, hint).with("data", reported.cloned().unwrap_or_else(streams));
        Err(if reported.is_some() && !stderr.trim().is_empty() { error.with("stderr", tail(&stderr)) } else { error })
    }
}
