//! The server's side of one script: its clock, its limits, and the calls that it asks for.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use lilux::{Call, Code, Error, Result, Worker};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    engine::MEMORY_MB,
    message::{Failed, Job, Message},
    names, pool, typescript,
};

const MAX_CALLS: usize = 2000;
const AT_ONCE: usize = 16;
/// Scripts that one script has started, and that run at once.
const MAX_NESTED: usize = 32;
const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_LOG_BYTES: usize = 500_000;
/// Of the results that one `callAll` holds.
const MAX_ANSWER_BYTES: usize = 64 << 20;
const CALLS_SHOWN: usize = 50;
const TICK: Duration = Duration::from_millis(25);

/// Shared by a script and those that it calls.
#[derive(Default)]
struct Budget {
    calls: AtomicUsize,
    running: AtomicUsize,
    /// What they called. A saved script must declare the calls of those below it too.
    used: Mutex<BTreeSet<String>>,
}

pub(super) struct Finished {
    pub(super) result: Value,
    pub(super) logs: Vec<String>,
    /// What it called, as a declaration of `calls`.
    pub(super) used: Vec<String>,
}

/// One call that the script made.
struct Made {
    id: String,
    parameters: Value,
    /// `None` while it is under way.
    outcome: Option<Result<(), Error>>,
}

pub(super) struct Script<'a> {
    code: &'a str,
    /// Cancelled when the script ends, and all of its calls with it.
    call: Call,
    budget: Arc<Budget>,
    limit: Duration,
    started: (Instant, Duration),
    made: Vec<Made>,
    logs: Vec<String>,
    log_bytes: usize,
}

impl<'a> Script<'a> {
    pub(super) fn run(code: &'a str, parameters: &Value, limit: Duration, caller: &Call) -> Result<Finished> {
        let budget = caller.inherited::<Budget>().unwrap_or_default();
        let (made, logs, log_bytes) = Default::default();
        let (call, started) = (caller.branch().with_inherited(budget.clone()), (Instant::now(), caller.time_asking()));
        let mut script = Self { code, call, budget, limit, started, made, logs, log_bytes };
        let outcome = match script.budget.running.fetch_add(1, Ordering::Relaxed) {
            ..=MAX_NESTED => pool::take(caller).and_then(|mut worker| {
                let outcome = script.attend(&mut worker, parameters);
                if outcome.is_ok() {
                    pool::keep(worker, caller)
                } else {
                    worker.stop()
                }
                outcome
            }),
            _ => Err(Error::new(
                Code::Limit,
                format!("More than {MAX_NESTED} scripts run within one."),
                "Look for one that calls itself.",
            )),
        };
        script.budget.running.fetch_sub(1, Ordering::Relaxed);
        script.call.cancel();
        match outcome {
            Ok(result) => {
                Ok(Finished { result, logs: script.logs, used: script.budget.used.lock().iter().cloned().collect() })
            }
            Err(error) => Err(script.account(error)),
        }
    }

    /// The time in which a person was being asked does not count.
    fn time_left(&self) -> Duration {
        (self.limit + self.call.time_asking().saturating_sub(self.started.1)).saturating_sub(self.started.0.elapsed())
    }

    fn timeout(&self) -> Error {
        let message = format!("The script was stopped after {} s.", self.limit.as_secs_f64());
        Error::new(
            Code::Timeout,
            message,
            "Look for an endless loop, run calls at once with `callAll`, or raise `timeout`.",
        )
    }

    fn out_of_memory() -> Error {
        Error::new(
            Code::Limit,
            format!("The script used more than {MEMORY_MB} MiB of memory."),
            "Keep only the fields that it needs.",
        )
    }

    fn attend(&mut self, worker: &mut Worker, parameters: &Value) -> Result<Value> {
        let folders = names::folders(self.code, self.call.library());
        let mut line = Some(json!(Job { code: self.code.into(), params: parameters.clone(), folders }).to_string());
        loop {
            let patience = Some(self.time_left()).filter(|left| !left.is_zero()).ok_or_else(|| self.timeout())?;
            let received = worker.exchange(line.take().as_deref(), patience, MAX_MESSAGE_BYTES, &self.call);
            let received = received.map_err(|error| match error.code() {
                Code::Timeout => self.timeout(),
                Code::Limit => Self::out_of_memory(),
                Code::TooLarge => Error::new(
                    Code::TooLarge,
                    "The script's result, or a call's parameters, passed 16 MiB.",
                    "Return less.",
                ),
                _ => error,
            })?;
            let message: Message = serde_json::from_str(&received).map_err(|error| {
                Error::new(
                    Code::TooLarge,
                    format!("What the script sent cannot be read: {error}"),
                    "Nest it at most 100 deep.",
                )
            })?;
            let place = |error| self.code_at(error, &message.stack);
            if let Some(text) = &message.log {
                self.log(text);
            } else if let Some(failed) = &message.failed {
                return Err(self.failure(failed));
            } else if let Some(finished) = message.finished {
                return Ok(finished.result);
            } else if let Some(ids) = &message.signatures {
                self.spend(1).map_err(place)?;
                line = Some(answer(
                    typescript::declarations(ids.iter().filter_map(Value::as_str), &self.call)
                        .map(|text| json!({"data": text})),
                    None,
                ));
            } else if let Some(arguments) = &message.search {
                self.spend(1).map_err(place)?;
                self.note_use("search:*:*".into());
                line = Some(answer(
                    self.call
                        .tool("search", arguments.clone().into())
                        .map(|mut found| json!({"data": found["results"].take()})),
                    None,
                ));
            } else {
                let calls = message.calls;
                let answers = self.spend(calls.len().max(1)).and_then(|()| self.perform(calls));
                line = Some(format!("[{}]", answers.map_err(|error| self.code_at(error, &message.stack))?.join(",")));
            }
        }
    }

    fn spend(&self, calls: usize) -> Result<()> {
        if self.budget.calls.fetch_add(calls, Ordering::Relaxed) + calls > MAX_CALLS {
            return Err(Error::new(
                Code::Limit,
                format!("The script would make more than {MAX_CALLS} calls."),
                "Do the job in parts.",
            ));
        }
        Ok(())
    }

    fn note_use(&self, call: String) {
        self.budget.used.lock().insert(call);
    }

    /// Keeps for the model what came beside a call's `data`, which the script itself does not look at.
    fn note_beside(&mut self, id: &str, result: &Value) {
        let stderr = result["stderr"].as_str().map(|text| format!("[stderr of {id}] {}", text.trim_end()));
        let blocks = result["content"].as_array().filter(|_| result["status"] == "success").map(Vec::len);
        let content = blocks.map(|count| format!("[WARN] {id} also sent {count} block(s) beside its data. `callAll` with `settle` gives them in `content`."));
        for line in stderr.into_iter().chain(content) {
            if !self.logs.contains(&line) {
                self.log(&line);
            }
        }
    }

    fn log(&mut self, line: &str) {
        let had_room = self.log_bytes <= MAX_LOG_BYTES;
        self.log_bytes += line.len() + 1;
        self.logs.extend(
            had_room.then(|| {
                if self.log_bytes <= MAX_LOG_BYTES { line } else { "… the rest of the log is dropped" }.into()
            }),
        );
    }

    /// Runs the calls side by side. One that waits for a person stops the script, and so does the
    /// clock; those under way are first allowed to finish, so that their outcome is known.
    fn perform(&mut self, calls: Vec<Value>) -> Result<Vec<String>> {
        let (first, count, (sender, outcomes)) = (self.made.len(), calls.len(), mpsc::channel());
        let (mut waiting, mut answers, mut stop) = (calls.into_iter(), vec![String::new(); count], None);
        let (mut under_way, mut bytes) = (0, 0);
        loop {
            while let Some(wanted) = (stop.is_none() && under_way < AT_ONCE).then(|| waiting.next()).flatten() {
                let id = match (&wanted[0], wanted.as_str()) {
                    (Value::Array(path), _) => {
                        names::resolve(&Vec::from_iter(path.iter().filter_map(Value::as_str)), self.call.library())
                    }
                    (id, bare) => id.as_str().or(bare).unwrap_or_default().to_owned(),
                };
                let (number, call, sender, parameters) =
                    (self.made.len(), self.call.branch(), sender.clone(), wanted[1].clone());
                let shown = Value::from(parameters.to_string().chars().take(300).collect::<String>());
                self.made.push(Made { id: id.clone(), parameters: shown, outcome: None });
                std::thread::spawn(move || sender.send((number, execute(&id, parameters, &call))));
                under_way += 1;
            }
            if under_way == 0 {
                return stop.map_or(Ok(answers), Err);
            }
            self.call.check_cancelled()?;
            let Ok((number, outcome)) = outcomes.recv_timeout(TICK.min(self.time_left())) else {
                if self.time_left().is_zero() {
                    return Err(stop.unwrap_or_else(|| self.timeout()));
                }
                continue;
            };
            under_way -= 1;
            self.made[number].outcome =
                Some(outcome.as_ref().map(drop).map_err(|error| error.clone().with("data", Value::Null)));
            match &outcome {
                Ok(result) => self.note_use(format!(
                    "execute:{}:{}",
                    result["type"].as_str().unwrap_or("*"),
                    result["id"].as_str().unwrap_or("*")
                )),
                Err(error) if error.code() == Code::NeedsApproval => {
                    stop.get_or_insert_with(|| self.blame(number));
                }
                // A saved script must be allowed the failures that it handles.
                Err(error) if error.code() == Code::Failed => {
                    self.note_use(format!("execute:tool:{}", self.made[number].id))
                }
                Err(_) => {}
            }
            outcome.iter().for_each(|result| self.note_beside(&self.made[number].id.clone(), result));
            answers[number - first] = answer(outcome.map(with_data), Some(number));
            bytes += answers[number - first].len();
            if bytes > MAX_ANSWER_BYTES {
                stop.get_or_insert_with(|| {
                    Error::new(
                        Code::TooLarge,
                        "The results of one `callAll` passed 64 MiB.",
                        "Make the calls in parts.",
                    )
                });
            }
        }
    }

    /// The failure of one call, as the script's own.
    fn blame(&self, number: usize) -> Error {
        let Made { id, parameters, outcome } = &self.made[number];
        let error = outcome.clone().and_then(Result::err).unwrap_or_else(|| self.timeout());
        let message = format!("The call of `{id}` failed: {error}");
        error.saying(message).with("call", json!({"id": id, "parameters": parameters}))
    }

    fn failure(&self, failed: &Failed) -> Error {
        let message: String = failed.message.chars().take(2000).collect();
        let number = failed.call.as_u64().map(|number| number as usize);
        let error = match number
            .filter(|&number| self.made.get(number).is_some_and(|made| matches!(made.outcome, Some(Err(_)))))
        {
            Some(number) => self.blame(number),
            None if message == "InternalError: out of memory" => Self::out_of_memory(),
            None if message.starts_with("RangeError: Maximum call stack") => {
                Error::new(Code::Limit, message, "Look for endless recursion.")
            }
            None if message.starts_with("ReferenceError") => {
                let hint = "A script has only `params`, `call`, `callAll`, `search`, `signatures`, `console`, `setTimeout`, and `folder.tool(…)`.";
                Error::new(Code::Failed, message, hint)
            }
            None => Error::new(
                Code::Failed,
                message,
                "Mend the script: it is the body of a JavaScript or TypeScript function, in which a call returns its data, not a promise.",
            ),
        };
        self.code_at(error, &failed.stack)
    }

    /// Adds the script's own line, from the innermost frame of `stack` that lies in it.
    fn code_at(&self, error: Error, stack: &Value) -> Error {
        let after = stack.as_str().and_then(|stack| stack.split_once("script:")).map_or("", |(_, after)| after);
        let Some(line) =
            after.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse::<usize>().ok())
        else {
            return error;
        };
        let line = line.clamp(1, self.code.lines().count().max(1));
        let source: String = self.code.lines().nth(line - 1).unwrap_or_default().trim().chars().take(200).collect();
        let message = format!("Line {line}: {error}");
        error.saying(message).with("line", line).with("source_line", source)
    }

    /// Adds what had happened by then, so that the caller does not do it twice.
    fn account(&self, error: Error) -> Error {
        let state = |made: &Made| match &made.outcome {
            Some(Ok(())) => Some(json!("success")),
            Some(Err(error)) => [Code::Failed, Code::Timeout, Code::TooLarge, Code::Limit]
                .contains(&error.code())
                .then(|| json!(error.code())),
            None => Some(json!("unknown")),
        };
        let mut runs: Vec<(&str, Value, usize)> = Vec::new();
        for (id, state) in self.made.iter().filter_map(|made| Some((made.id.as_str(), state(made)?))) {
            match runs.iter_mut().find(|(run_id, known, _)| *run_id == id && *known == state) {
                Some((.., count)) => *count += 1,
                None => runs.push((id, state, 1)),
            }
        }
        let runs =
            runs.iter().take(CALLS_SHOWN).map(|(id, state, count)| json!({"id": id, "outcome": state, "count": count}));
        error
            .with("calls_made", Value::from_iter(runs))
            .with("logs", &self.logs[self.logs.len().saturating_sub(CALLS_SHOWN)..])
    }
}

/// A tool wins over another kind of item with the same id.
fn execute(id: &str, parameters: Value, call: &Call) -> Result<Value> {
    let mut arguments = json!({"item_id": id, "item_type": call.library().has("tool", id).then_some("tool")});
    arguments["parameters"] = parameters;
    let mut result = call.tool("execute", arguments);
    let media = call.exit().take_media();
    if let Some(result) = result.as_mut().ok().filter(|result| !media.is_empty() && result["status"] == "success") {
        result["content"] = result["content"].as_array().into_iter().flatten().cloned().chain(media).collect();
    }
    // A script could disguise a secret that a tool was given and echoes, so that is hidden here as well as at the exit.
    call.exit().redact_given(result)
}

/// A result as `{data}` and what came beside that. One that has no `data` is the data itself.
fn with_data(mut result: Value) -> Value {
    match result.as_object_mut().filter(|fields| fields.contains_key("data")) {
        Some(fields) => fields.retain(|name, _| ["data", "stderr", "content"].contains(&name.as_str())),
        None => result = json!({"data": result}),
    }
    result
}

fn answer(outcome: Result<Value>, number: Option<usize>) -> String {
    outcome.unwrap_or_else(|error| json!({"error": error.with("call_number", number).to_json()})).to_string()
}
