//! The model loop. Each round looks only at the record, so it goes on from wherever that ends.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use lilux::{Call, Code, Error, Object, Result, reply::Status, request::Execute};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    budget::reached,
    outputs,
    record::{Charter, Event},
    thread::Thread,
};
use crate::{
    llm::{self, Cost, Failure, Message, Model, Reply, Sort, Tokens, ToolCall, Transcript, estimate},
    watcher::{self, Happening},
};

const SYSTEM: &str = "You carry out one directive, with no person to ask. Five tools stand in front of a library; \
    use them only as far as the directive needs. Calls in one reply run at the same time. When the steps are done, \
    reply without a call: that reply is your answer.";
const SUMMARIZE: &str = "This is the transcript of an agent's unfinished work. Summarize it for that agent, which \
    will see nothing else of it: what is done and must not be repeated, the results and ids that it needs, and what remains.";
const CUT_OFF: &str = "Your reply was cut off at its limit of length, and none of its calls was made. Give a shorter \
    one, and split a long call into several.";
const PAUSED: &str = "You were paused here so that the person could answer. Make the call that waited again, unless its \
    result lists `changes`: those were the person's to apply.";
/// As in the official SDKs.
const TRIES_OF_A_STREAM: u32 = 3;
const CALLS_AT_ONCE: usize = 16;
const MAX_CORRECTIONS: u32 = 2;

struct Loop<'a> {
    thread: &'a Thread,
    charter: Charter,
    model: Model,
    /// The model's, or less once its provider has said so.
    context: AtomicU64,
    tools: Value,
    call: &'a Call,
}

/// Returns the thread's result.
pub(super) fn work(thread: &Thread, is_late: &dyn Fn() -> bool, call: &Call) -> Result<Value> {
    let charter = thread.record.lock().charter.clone();
    let wish = llm::Wish { provider: Some(&charter.provider), model: Some(&charter.model), ..llm::Wish::default() };
    let model = llm::choose(wish, &call.with_authority_of(&thread.root_call))?.model;
    super::start::check_price(&charter, &model)?;
    let own = Loop { thread, charter, context: model.context.into(), model, tools: call.tools().into(), call };
    loop {
        call.check_cancelled()?;
        if is_late() {
            return Err(reached("duration", String::new()));
        } else if let Some(error) = thread.stop.lock().take() {
            return Err(error);
        }
        let record = thread.record.lock();
        let (has_calls, cuts, resume) = (!record.pending.is_empty(), record.cuts, record.resume.clone());
        let answer = record.transcript.read(|messages| match messages.last() {
            Some(Message::Assistant { text, .. }) => Some(text.clone()),
            _ => None,
        });
        let is_briefed = record.brief.is_some();
        drop(record);
        let result = match (answer, resume) {
            _ if !is_briefed => own.advance(&own.charter.run, Object::new())?,
            _ if has_calls => own.make_calls().map(|()| None)?,
            (None, _) => own.ask().map(|()| None)?,
            (Some(_), _) if cuts > MAX_CORRECTIONS => {
                let message = format!("The model's reply was cut off at its limit of length {cuts} times in a row.");
                return Err(Error::new(
                    Code::Failed,
                    message,
                    "Ask for less at a time, or have the person raise the model's `max_output` in config.yaml.",
                ));
            }
            (Some(_), _) if cuts > 0 => thread.log(Event::Corrected { text: CUT_OFF.into() }).map(|()| None)?,
            (Some(text), _) if text.trim().is_empty() => {
                own.correct("Your reply was empty. Give your answer, or say why you cannot.")?
            }
            (Some(text), Some(token)) => {
                let answer =
                    outputs::only_object(&text).unwrap_or_else(|| Object::from_iter([("answer".into(), text.into())]));
                own.advance(&token, answer)?
            }
            (Some(text), None) => match outputs::of_answer(&text, &own.charter.outputs) {
                Ok(result) => Some(result),
                Err(fault) => own.correct(&format!(
                    "Your answer lacks the declared outputs: {fault}. Reply with one JSON object."
                ))?,
            },
        };
        if let Some(result) = result {
            return Ok(result);
        }
    }
}

impl Loop<'_> {
    fn correct(&self, text: &str) -> Result<Option<Value>> {
        if self.thread.record.lock().corrections >= MAX_CORRECTIONS {
            let message = format!("The model gave no usable answer, though it was told: {text}");
            return Err(Error::new(Code::Failed, message, "Make the directive clearer, or use a stronger model."));
        }
        self.thread.log(Event::Corrected { text: text.into() }).map(|()| None)
    }

    /// Has the directive run its typed steps. Returns the result, if those were its last.
    fn advance(&self, token: &str, answer: Object) -> Result<Option<Value>> {
        let charter = &self.charter;
        let order = Execute {
            parameters: answer.clone(),
            resume: Some(token.into()),
            ..Execute::new("directive", &charter.directive)
        };
        let executed = self.call.run(order)?;
        let (status, mut due) = (executed.status, Value::from(executed));
        self.call.exit().redact(&mut due);
        if status == Status::Success {
            return outputs::of_steps(due["steps"].take(), answer, &charter.outputs).map(Some);
        }
        let resume = due["resume"].as_str().map(String::from);
        let shown = [
            "id",
            "description",
            "inputs",
            "steps",
            "stderr",
            "content",
            "process",
            "instructions",
            "files",
            "warning",
        ];
        let mut brief: Value = shown.iter().filter_map(|key| Some((*key, due.get(key)?.clone()))).collect();
        brief["allowed_calls"] = json!(charter.permissions.calls);
        if !charter.outputs.is_null() {
            brief["answer_with_json_of_this_schema"] = charter.outputs.clone();
        }
        self.thread.log(Event::Briefed { text: brief.to_string(), resume }).map(|()| None)
    }

    fn make_calls(&self) -> Result<()> {
        let record = self.thread.record.lock();
        let open =
            record.pending.iter().enumerate().filter(|(_, pending)| pending.result.is_none()).take(CALLS_AT_ONCE);
        let (open, children): (Vec<_>, _) = (
            open.map(|(index, pending)| (index, pending.call.clone(), pending.is_started)).collect(),
            record.children.clone(),
        );
        drop(record);
        let make = |(index, wanted, is_started): &(usize, ToolCall, bool)| {
            let result = match wanted.parsed() {
                _ if *is_started => {
                    let message = "The thread was stopped while this call was under way, so its outcome is unknown. It was not repeated.";
                    let hint =
                        "Check whether it took effect before you make it again. `threads/resume` goes on with a child.";
                    Error::new(Code::Failed, message, hint).with("children", &children).to_json()
                }
                Err(cause) => {
                    let message = format!("The call's arguments are not a JSON object: {cause}.");
                    Error::new(Code::InvalidParameters, message, "Make the call again.").to_json()
                }
                Ok(arguments) => {
                    self.thread.log(Event::Called { index: *index }).and_then(|()| self.thread.flush())?;
                    let about = ["item_id", "query", "topic"].iter().find_map(|name| arguments.get(*name)?.as_str());
                    watcher::tell(Happening::Call { tool: &wanted.name, about: about.unwrap_or_default() }, self.call);
                    let result = self.thread.confine(&self.call.branch()).answer(&wanted.name, arguments);
                    // A call that was cancelled has no known outcome.
                    if result["status"] == "error" {
                        self.call.check_cancelled()?;
                    }
                    result
                }
            };
            self.note_if_waiting(&result);
            self.thread.log(Event::Returned {
                index: *index,
                text: result.to_string(),
                is_error: result["status"] == "error",
            })
        };
        std::thread::scope(|scope| {
            let others: Vec<_> = open[1..].iter().map(|tool_call| scope.spawn(|| make(tool_call))).collect();
            let first = make(&open[0]);
            others.into_iter().map(|worker| worker.join().expect("`answer` catches panics")).fold(first, Result::and)
        })?;
        let is_waiting = self.thread.stop.lock().as_ref().is_some_and(|error| error.code() == Code::NeedsApproval);
        if is_waiting && self.thread.record.lock().pending.is_empty() {
            self.thread.log(Event::Corrected { text: PAUSED.into() })?;
        }
        Ok(())
    }

    /// A script must learn that a person is needed. The model could only give up, and that would pass for done.
    fn note_if_waiting(&self, result: &Value) {
        // A child thread tells of its own wait in its `data`.
        let own = if result["data"]["thread_id"].is_string() { &result["data"] } else { result };
        if own["code"] == "needs_approval" && watcher::is_watched(self.call) {
            let [message, hint] = ["error", "hint"].map(|name| own[name].as_str().unwrap_or_default());
            self.thread
                .stop
                .lock()
                .get_or_insert(Error::new(Code::NeedsApproval, message, hint).with("command", &own["command"]));
        }
    }

    fn context(&self) -> u64 {
        self.context.load(Ordering::Relaxed)
    }

    /// One request, within the budget. `answered` makes its event.
    fn request(
        &self,
        head: &Value,
        transcript: Arc<Transcript>,
        input: u64,
        answered: impl Fn(Reply, Cost) -> Event,
    ) -> Result<()> {
        for attempt in 1.. {
            match self.attempt(head.clone(), transcript.clone(), input, &answered) {
                Err(error)
                    if attempt < TRIES_OF_A_STREAM
                        && matches!(error.cause(), Some(Failure { sort: Sort::Broken, .. })) =>
                {
                    self.call.sleep(llm::backoff(attempt))?;
                }
                outcome => return outcome,
            }
        }
        unreachable!("the last attempt returns")
    }

    fn attempt(
        &self,
        mut head: Value,
        transcript: Arc<Transcript>,
        input: u64,
        answered: impl Fn(Reply, Cost) -> Event,
    ) -> Result<()> {
        let (budget, model, record) = (&self.thread.budget, &self.model, self.thread.record.lock());
        // Reasoning counts towards a reply's length, so a model that ran out of room is given more.
        let room = model.max_output.saturating_mul(4_u64.saturating_pow(record.cuts.max(record.was_ever_cut.into())));
        drop(record);
        let wanted = room.min(model.longest_output).min(self.context() / 4).max(1);
        let (output, held) = budget.hold(wanted, |output| model.most(input, output), || self.call.check_cancelled())?;
        let mut cost = model.cost(Tokens { input, ..Tokens::default() });
        (head["model"], head["max_tokens"], head["messages"]) =
            (self.charter.model.as_str().into(), output.into(), json!([]));
        let outcome = self.thread.log(Event::Asked { cost }).and_then(|()| {
            let call = self.call.with_authority_of(&self.thread.root_call).branch();
            match call.clone().with_inherited(llm::Metered::Yes(transcript).into()).execute(
                "tool",
                &self.charter.provider,
                head,
            ) {
                Ok(mut result) => {
                    call.library().secrets().redact_json(&mut result);
                    let reply = Reply::deserialize(result).map_err(|error| {
                        let message =
                            format!("`{}` gave something that is not a model's reply: {error}", self.charter.provider);
                        Error::new(Code::Failed, message, "Check the provider's tool.")
                    })?;
                    cost = model.cost(reply.tokens);
                    self.context.fetch_min(reply.context.unwrap_or(u64::MAX), Ordering::Relaxed);
                    self.thread.log(answered(reply, cost))
                }
                Err(error) => {
                    cost = model.cost(Failure::used(&error));
                    self.thread.log(Event::Refused { cost }).and(Err(error))
                }
            }
        });
        budget.settle(held, cost);
        outcome
    }

    fn ask(&self) -> Result<()> {
        let (record, most) = (self.thread.record.lock(), self.charter.limits.turns);
        if record.turns >= most {
            return Err(reached("turns", format!("The limit of {most} turns is reached.")));
        }
        // Once the provider has counted a request, the tools and the system prompt are in that count.
        let (turn, has_history, transcript) = (record.turns, record.has_history(), record.transcript.clone());
        let input = record.size + if has_history { 0 } else { estimate(SYSTEM.len() + self.tools.to_string().len()) };
        drop(record);
        if has_history && input > self.context() / 4 * 3 {
            return self.summarize(self.context() / 2);
        }
        let replied = |mut reply: Reply, cost| {
            for (index, call) in reply.calls.iter_mut().enumerate() {
                if call.id.is_empty() {
                    call.id = format!("call_{turn}_{index}");
                }
            }
            Event::Replied { reply, cost }
        };
        let Charter { directive, model, .. } = &self.charter;
        watcher::tell(Happening::Turn { directive, model, number: turn + 1 }, self.call);
        self.request(&json!({"system": SYSTEM, "tools": self.tools}), transcript, input, replied).or_else(|error| {
            match error.cause::<Failure>().map(|failure| failure.sort) {
                // The next round fits the transcript and the reply to the context that was named.
                Some(Sort::TooLong(Some(named))) if self.context.fetch_min(named, Ordering::Relaxed) > named => Ok(()),
                Some(Sort::TooLong(_)) if has_history => self.summarize((input.min(self.context()) / 2).max(1000)),
                _ => Err(error),
            }
        })
    }

    /// Replaces the transcript by a summary, made from at most `room` tokens of it.
    fn summarize(&self, room: u64) -> Result<()> {
        let transcript = self.thread.record.lock().transcript.clone();
        let mut texts = transcript.read(|all| Vec::from_iter(all.iter().map(|message| json!(message).to_string())));
        // The longest messages give way first, so that every call is still seen.
        let mut cap = texts.iter().map(String::len).max().unwrap_or(0);
        while cap > 0 && estimate(texts.iter().map(|text| text.len().min(cap) + 1).sum()) > room {
            cap = cap * 3 / 4;
        }
        texts.iter_mut().for_each(|text| text.truncate(text.floor_char_boundary(cap)));
        let text = texts.join("\n");
        let input = estimate(SUMMARIZE.len() + text.len());
        let (head, transcript) = (json!({"system": SUMMARIZE}), Transcript::of(vec![Message::User { text }]).into());
        let whole = |reply: Reply| if reply.is_cut { String::new() } else { reply.text };
        self.request(&head, transcript, input, |reply, cost| Event::Summarized { text: whole(reply), cost })?;
        if self.thread.record.lock().has_history() {
            let message = "The transcript is too long, and the model gave no whole summary of it.";
            return Err(Error::new(
                Code::Failed,
                message,
                "Check the model's `context` and `max_output` in config.yaml.",
            ));
        }
        Ok(())
    }
}
