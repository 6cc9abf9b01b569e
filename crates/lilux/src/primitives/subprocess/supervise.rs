//! Feeds a running tool, bounds its time and output, and reads its result.

use std::{borrow::Cow, cell::RefCell, io, time::Duration};

use lilux_sandbox::{Job, Outcome, Running, Streams, Warden};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::relay::Relay;
use crate::{
    Call, Code, Error, Library, Result, error::shorten, execution::cancelled, json, runtime::RUNTIME, settings::Limits,
};

/// The signal for a write past the limit on a file's size.
const SIGXFSZ: i32 = 25;
const SIGXFSZ_IN_A_SHELL: i32 = 128 + SIGXFSZ;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// How much of the end of each stream is searched for its latest line, and for a denial.
const LATEST_BYTES: usize = 4 << 10;
const EVIDENCE_BYTES: usize = 64 << 10;

pub(super) struct Watch<'a> {
    pub(super) name: &'a str,
    pub(super) timeout: Duration,
    pub(super) ok_exit_codes: &'a [i32],
    /// Whether its latest line is reported as progress.
    pub(super) shows_output: bool,
    /// Whether it was made from a source, so that its file is not the place to mend it.
    pub(super) is_imported: bool,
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
    /// Its folder is removed when this is dropped.
    pub(super) running: Running,
}

/// The last whole line that is not blank. A progress bar ends its lines with a carriage return.
fn latest_line(printed: &[u8]) -> Option<&[u8]> {
    let (start, is_end) = (printed.len().saturating_sub(LATEST_BYTES), |byte: &u8| b"\r\n".contains(byte));
    let whole = printed[start..].split_inclusive(is_end).skip(usize::from(start > 0));
    let mut lines = whole.collect::<Vec<_>>().into_iter().rev().filter(|line| line.last().is_some_and(is_end));
    lines.find(|line| !line.trim_ascii().is_empty())
}

async fn drain(
    stream: impl AsyncRead + Unpin,
    limit: usize,
    into: &mut Vec<u8>,
    latest: &RefCell<Vec<u8>>,
) -> io::Result<()> {
    let mut stream = stream.take(limit as u64 + 1);
    while stream.read_buf(into).await? > 0 {
        latest_line(into).into_iter().for_each(|line| line.clone_into(&mut latest.borrow_mut()));
    }
    if into.len() > limit { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
}

fn end_of(text: &str, bytes: usize) -> &str {
    text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..].trim()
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
            let latest = RefCell::default();
            let work = async {
                let (out, err) = (drain(stdout, limit, &mut out, &latest), drain(stderr, limit, &mut err, &latest));
                tokio::select! {
                    biased;
                    ended = async { tokio::try_join!(running.wait(), feed, out, err) } => ended,
                    never = self.show_progress(&latest) => never,
                }
            };
            let ending = match self.call.cancel.run_until_cancelled(tokio::time::timeout(self.timeout, work)).await {
                Some(Ok(Ok((outcome, ..)))) => Ok(Ending::ByItself(outcome)),
                Some(Ok(Err(error))) if error.kind() == io::ErrorKind::FileTooLarge => Ok(Ending::Flood),
                Some(Ok(Err(error))) => Err(lost(error)),
                Some(Err(_)) => Ok(Ending::Timeout),
                None => Err(cancelled()),
            };

            if !matches!(ending, Ok(Ending::ByItself(_))) {
                running.stop().await;
            }
            Ok(Ended { ending: ending?, stdout: out, stderr: err, running })
        })
    }

    async fn show_progress<T>(&self, latest: &RefCell<Vec<u8>>) -> T {
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let line = latest.take();
            if self.shows_output && !line.is_empty() {
                let line = self.call.exit().redact_text(&String::from_utf8_lossy(&line));
                self.call.client().printed(&shorten(line.replace(char::is_control, " ").trim(), 200));
            }
        }
    }
}

impl Ended {
    /// `None` if it was stopped, or never started.
    pub(super) fn exit_code(&self) -> Option<i32> {
        if let Ending::ByItself(Outcome::Exited(code)) = self.ending { Some(code) } else { None }
    }

    /// Whether it exited with 0, and did not print that it failed.
    pub(super) fn is_success(&self) -> bool {
        let says_failed = || {
            let text = String::from_utf8_lossy(&self.stdout);
            text.contains("\"success\"") && json::of_output(&text).is_some_and(|result| result["success"] == false)
        };
        self.exit_code() == Some(0) && !says_failed()
    }

    pub(super) fn lack_of_layer(&self) -> Option<&str> {
        if let Ending::ByItself(Outcome::NoLayer(cause)) = &self.ending { Some(cause) } else { None }
    }

    /// The end of standard error and, if it may have failed, of standard output.
    pub(super) fn printed(&self) -> String {
        let ends = [&self.stdout, &self.stderr].map(|bytes| &bytes[bytes.len().saturating_sub(EVIDENCE_BYTES)..]);
        String::from_utf8_lossy(&ends[usize::from(self.is_success())..].join(&b'\n')).into()
    }

    pub(super) fn last_words(&self, library: &Library) -> String {
        if let Ending::ByItself(Outcome::NotStarted(reason)) = &self.ending {
            return reason.clone();
        }
        let stream = if self.stderr.trim_ascii().is_empty() { &self.stdout } else { &self.stderr };
        end_of(&library.secrets().redact(&String::from_utf8_lossy(stream)), 2000).into()
    }

    pub(super) fn into_data(self, watch: &Watch<'_>, parses_output: bool) -> Result<Value> {
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let (id, limits, secrets) = (watch.name, watch.limits, watch.call.library.secrets());
        let tail = |text: &str| end_of(&secrets.redact(text), 2000).to_owned();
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
            Ending::ByItself(Outcome::NotStarted(reason) | Outcome::NoLayer(reason)) => {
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
        if (return_code == 0 && reported.is_none()) || (return_code != 0 && watch.ok_exit_codes.contains(&return_code))
        {
            let result = result.filter(|_| parses_output);
            if result.is_some() && return_code != 0 {
                watch.call.exit().add_beside("return_code", return_code.into());
            }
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
        let message = match (reported.filter(|_| return_code == 0), own_words) {
            (Some(_), Some(words)) => format!("`{id}` reported a failure: {words}"),
            (Some(_), None) => format!("`{id}` reported a failure, which is in `data`."),
            // A model reads the text in `data`, and needs it only once. A script may see no more than the message.
            // So may a model, if `data` is cut short.
            (None, _) if watch.call.is_for_model() && stdout.len() + stderr.len() < limits.result_size() / 2 => {
                format!("`{id}` exited with code {return_code}. What it printed is in `data`.")
            }
            (None, words) => {
                let cause = words.unwrap_or_else(|| tail(if stderr.trim().is_empty() { &stdout } else { &stderr }));
                format!("`{id}` exited with code {return_code}{}{cause}", if cause.is_empty() { "." } else { ": " })
            }
        };
        let imported =
            "Check the parameters against what it printed, and that the programs which it starts are installed.";
        let own = "Check the parameters. If the tool is at fault, mend it and sign it again. If that exit is an answer, as with failing tests, list it in `ok_exit_codes`, in a tool's `config` or on a step.";
        let hint = if watch.is_imported { imported } else { own };
        let error = Error::new(Code::Failed, message, hint).with("data", reported.cloned().unwrap_or_else(streams));
        Err(if reported.is_some() && !stderr.trim().is_empty() { error.with("stderr", tail(&stderr)) } else { error })
    }
}
