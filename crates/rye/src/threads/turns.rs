//! The model loop. Each round looks only at the record, so it goes on from wherever that ends.

use lilux::{Call, Code, Error, HttpFailure, Object, Result, reply::Status, request::Execute};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    budget::reached,
    outputs,
    record::{Charter, Event},
    thread::Thread,
};
use crate::llm::{self, Cost, Message, Model, Reply, Settings, Tokens, ToolCall, estimate};

const SYSTEM: &str = "You carry out one directive, with no person to ask. Five tools stand in front of a library; \
    use them only as far as the directive needs. Calls in one reply run at the same time. When the steps are done, \
    reply without a call: that reply is your answer.";
const SUMMARIZE: &str = "This is the transcript of an agent's unfinished work. Summarize it for that agent, which \
    will see nothing else of it: what is done and must not be repeated, the results and ids that it needs, and what remains.";
const CALLS_AT_ONCE: usize = 16;
const MAX_CORRECTIONS: u32 = 2;

struct Loop<'a> {
    thread: &'a Thread,
    charter: Charter,
    model: Model,
    tools: Value,
    call: &'a Call,
}

/// Returns the thread's result.
pub(super) fn work(thread: &Thread, is_late: &dyn Fn() -> bool, call: &Call) -> Result<Value> {
    let charter = thread.record.lock().charter.clone();
    let model = Settings::read(call.library())?.model(&charter.model);
    super::start::check_price(&charter, &model)?;
    let own = Loop { thread, charter, model, tools: call.tools().into(), call };
    loop {
        call.check_cancelled()?;
        if is_late() {
            return Err(reached("duration", String::new()));
        } else if let Some(error) = thread.stop.lock().take() {
            return Err(error);
        }
        let record = thread.record.lock();
        let (has_calls, is_cut, resume) = (!record.pending.is_empty(), record.is_cut, record.resume.clone());
        let (is_briefed, last) = (record.brief.is_some(), record.messages.last());
        let answer = if let Some(Message::Assistant { text, .. }) = last { Some(text.clone()) } else { None };
        drop(record);
        let result = match (answer, resume) {
            _ if !is_briefed => own.advance(&own.charter.run, Object::new())?,
            _ if has_calls => own.make_calls().map(|()| None)?,
            (None, _) => own.ask().map(|()| None)?,
            (Some(_), _) if is_cut => {
                own.correct("Your reply was cut off at its limit of length. Give a shorter one.")?
            }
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
            return outputs::of_steps(due["steps"].take(), answer, &charter.outputs).map(Some).map_err(|fault| {
                let message = format!("The steps did not give the declared outputs: {fault}.");
                Error::new(Code::Failed, message, "Name a step after each output, or have the last one return them.")
            });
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
                    let result = self.thread.confine(&self.call.branch()).answer(&wanted.name, arguments);
                    // A call that was cancelled has no known outcome.
                    if result["status"] == "error" {
                        self.call.check_cancelled()?;
                    }
                    result
                }
            };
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
        })
    }

    /// One request, within the budget. `answered` makes its event.
    fn request(&self, mut request: Value, input: u64, answered: impl FnOnce(Reply, Cost) -> Event) -> Result<()> {
        let (budget, model) = (&self.thread.budget, &self.model);
        let wanted = model.max_output.min(model.context / 4).max(1);
        let (output, held) = budget.hold(wanted, |output| model.most(input, output), || self.call.check_cancelled())?;
        let mut cost = model.cost(Tokens { input, ..Tokens::default() });
        (request["model"], request["max_tokens"]) = (self.charter.model.as_str().into(), output.into());
        let outcome = self.thread.log(Event::Asked { cost }).and_then(|()| {
            let call =
                self.call.with_authority_of(&self.thread.root_call).branch().with_inherited(llm::Metered(true).into());
            match call.execute("tool", &self.charter.provider, request) {
                Ok(mut result) => {
                    call.library().secrets().redact_json(&mut result);
                    let reply = Reply::deserialize(result).map_err(|error| {
                        let message =
                            format!("`{}` gave something that is not a model's reply: {error}", self.charter.provider);
                        Error::new(Code::Failed, message, "Check the provider's tool.")
                    })?;
                    cost = model.cost(reply.tokens);
                    self.thread.log(answered(reply, cost))
                }
                Err(error) => {
                    let billed = error.cause().map(|llm::Billed(tokens)| *tokens);
                    if billed.is_none() && llm::may_have_cost(&error) {
                        return Err(error);
                    }
                    cost = model.cost(billed.unwrap_or_default());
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
        let (turn, has_history) = (record.turns, record.messages.len() > 1);
        let input = record.size + if has_history { 0 } else { estimate(SYSTEM.len() + self.tools.to_string().len()) };
        let request = json!({"system": SYSTEM, "tools": self.tools, "messages": record.messages});
        drop(record);
        if has_history && input > self.model.context / 4 * 3 {
            return self.summarize(self.model.context / 2);
        }
        let replied = |mut reply: Reply, cost| {
            for (index, call) in reply.calls.iter_mut().enumerate() {
                if call.id.is_empty() {
                    call.id = format!("call_{turn}_{index}");
                }
            }
            Event::Replied { reply, cost }
        };
        let is_overflow = |error: &Error| {
            let words = ["context", "too long", "too large"];
            matches!(error.cause(), Some(HttpFailure::Refused { status: 400 | 413, .. }))
                && words.iter().any(|word| error.data().to_string().contains(word))
        };
        match self.request(request, input, replied) {
            Err(error) if has_history && is_overflow(&error) => self.summarize((input / 2).max(1000)),
            other => other,
        }
    }

    /// Replaces the transcript by a summary, made from at most `room` tokens of it.
    fn summarize(&self, room: u64) -> Result<()> {
        let mut texts: Vec<_> =
            self.thread.record.lock().messages.iter().map(|message| json!(message).to_string()).collect();
        // The longest messages give way first, so that every call is still seen.
        let mut cap = texts.iter().map(String::len).max().unwrap_or(0);
        while cap > 0 && estimate(texts.iter().map(|text| text.len().min(cap) + 1).sum()) > room {
            cap = cap * 3 / 4;
        }
        texts.iter_mut().for_each(|text| text.truncate(text.floor_char_boundary(cap)));
        let text = texts.join("\n");
        let input = estimate(SUMMARIZE.len() + text.len());
        let request = json!({"system": SUMMARIZE, "messages": [Message::User { text }]});
        let whole = |reply: Reply| if reply.is_cut { String::new() } else { reply.text };
        self.request(request, input, |reply, cost| Event::Summarized { text: whole(reply), cost })?;
        if self.thread.record.lock().messages.len() > 1 {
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
