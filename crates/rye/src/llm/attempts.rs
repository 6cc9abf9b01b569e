//! Sends one request, and sends it again while the provider turns it away unbilled.

use std::{collections::BTreeMap, time::Duration};

use lilux::{Call, Code, Error, HttpFailure, Object, Result, Run};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    Failure, Model, Reply, Sort, Tokens, Transcript, estimate, failure,
    provider::Provider,
    wire::{Broken, Head, LengthField, Wire},
};

const ATTEMPTS: u32 = 6;
/// For a server that cannot be reached, as in the official SDKs.
const CONNECTIONS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// By provider and model, where a server has refused the field that was expected.
static LENGTH_FIELDS: Mutex<BTreeMap<(String, String), LengthField>> = Mutex::new(BTreeMap::new());

pub(super) struct Request<'a> {
    pub(super) head: Head<'a>,
    pub(super) transcript: &'a Transcript,
    pub(super) provider: &'a Provider,
    pub(super) model: &'a Model,
    pub(super) run: &'a Run<'a>,
}

/// A delay that doubles. It is random, so that threads that were turned away together do not come back together.
pub(crate) fn backoff(attempt: u32) -> Duration {
    Duration::from_millis((250 << attempt) - u64::from(getrandom::u32().unwrap_or(0)) % (60 << attempt))
}

/// As a JSON merge patch does: null takes a field out.
fn patch(fields: &mut Object, over: &Object) {
    for (name, value) in over {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(fields)), Value::Object(over)) => patch(fields, over),
            (_, Value::Null) => drop(fields.shift_remove(name)),
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}

fn failed(message: String, hint: &str, used: Tokens, sort: Sort) -> Error {
    Error::new(Code::Failed, message, hint).caused_by(Failure { used, sort })
}

impl Request<'_> {
    fn key(&self) -> (String, String) {
        (self.run.chain().head().item.id().to_string(), self.head.model.into())
    }

    pub(super) fn body(&self) -> String {
        let length_field = LENGTH_FIELDS.lock().get(&self.key()).copied().unwrap_or(self.head.length_field);
        let mut head = self.provider.wire.head(&Head { length_field, ..self.head });
        [&self.provider.extra_body, &self.model.extra_body].into_iter().for_each(|extra| patch(&mut head, extra));
        self.transcript.body(self.provider.wire, head)
    }

    /// Each error has a [`Failure`] as its cause.
    pub(super) fn send(&self, body: String, call: &Call) -> Result<Reply> {
        let (input, mut body) = (estimate(body.len()), Some(body));
        let (mut attempt, mut may_rename) = (1, self.provider.wire == Wire::Openai);
        loop {
            let (error, attempts) =
                match self.run.part(self.provider.part(body.take().unwrap_or_else(|| self.body())), call) {
                    Ok(events) => match self.read(&events, input) {
                        Ok(reply) => return Ok(reply),
                        Err(error) => (error, ATTEMPTS),
                    },
                    Err(error) if may_rename && failure::refuses(self.head.length_field, &error) => {
                        LENGTH_FIELDS.lock().insert(self.key(), self.head.length_field.other());
                        may_rename = false;
                        continue;
                    }
                    Err(error) => {
                        let used = Tokens {
                            input: if failure::may_have_cost(&error, call) { input } else { 0 },
                            ..Tokens::default()
                        };
                        let (sort, is_unsent) = (failure::of_http(&error), error.cause() == Some(&HttpFailure::Unsent));
                        (
                            self.explain(error).caused_by(Failure { used, sort }),
                            if is_unsent { CONNECTIONS } else { ATTEMPTS },
                        )
                    }
                };
            match error.cause() {
                Some(Failure { sort: Sort::Busy(asked), .. })
                    if attempt < attempts && asked.is_none_or(|wait| wait <= LONGEST_WAIT) =>
                {
                    call.sleep(asked.unwrap_or_else(|| backoff(attempt)))?;
                }
                Some(Failure { sort: Sort::TooLong(_), .. }) => {
                    let hint = "Shorten the directive or its inputs, or ask the person to check the model's `context` in config.yaml.";
                    return Err(error.hinting(hint));
                }
                _ => return Err(error),
            }
            attempt += 1;
        }
    }

    /// The hints of an HTTP tool speak of its parameters, which a thread does not choose.
    fn explain(&self, error: Error) -> Error {
        match error.cause() {
            Some(HttpFailure::Refused { status: 401 | 403, .. }) if let Some(name) = &self.provider.key_variable => {
                error.hinting(format!("Ask the person to check {name}."))
            }
            Some(HttpFailure::Refused { status: 402, .. }) => {
                error.hinting("Ask the person to check the account's credit.")
            }
            Some(HttpFailure::Refused { status: 400 | 404 | 422, .. }) => error.hinting(format!(
                "Check the provider's address, the name {:?}, and any `extra_body`.",
                self.head.model
            )),
            _ => error,
        }
    }

    fn read(&self, events: &Value, input: u64) -> Result<Reply> {
        let Some(events) = events.as_array() else {
            let message = format!("The provider answered with no stream: {:.300}", events.to_string());
            return Err(failed(message, "Check its address.", Tokens::default(), failure::of_said(&events["error"])));
        };
        let mut reply = Reply::default();
        let outcome = self.provider.wire.read(events, &mut reply);
        let written = estimate(reply.length()).min(self.head.max_tokens);
        // Some servers report no counts, and a broken stream has lost its last ones.
        if reply.tokens.input == 0 {
            reply.tokens = Tokens { input, output: written, ..Tokens::default() };
        } else if outcome.is_err() {
            reply.tokens.output = reply.tokens.output.max(written);
        }
        reply.context.take_if(|_| self.model.has_stated_context);
        match (outcome, &reply.refusal, reply.context) {
            (Err(Broken::Cut), ..) => {
                let message = "The provider's stream was cut before the reply was whole.".into();
                Err(failed(message, "Check its address and the network.", reply.tokens, Sort::Broken))
            }
            (Err(Broken::Said(said)), ..) => {
                let (used, sort) = match failure::of_said(&said) {
                    sort if written == 0 => (Tokens::default(), sort),
                    Sort::Busy(_) => (reply.tokens, Sort::Broken),
                    sort => (reply.tokens, sort),
                };
                Err(failed(format!("The provider reported: {:.500}", said.to_string()), "Try again later.", used, sort))
            }
            (_, Some(reason), _) => {
                let message = format!("The provider stopped with `{reason}`. {:.500}", reply.text).trim_end().into();
                let hint = "Reword the directive or its inputs, or use another model.";
                Err(failed(message, hint, reply.tokens, Sort::Final).with("tokens", reply.tokens))
            }
            (.., Some(context)) if input > context => {
                let message = format!(
                    "On its /v1 route Ollama may have read only {context} tokens of this request. `llm/ollama` reads more."
                );
                Err(failed(message, "", reply.tokens, Sort::TooLong(Some(context))))
            }
            _ => {
                reply.drop_cut_calls(self.head.max_tokens);
                Ok(reply)
            }
        }
    }
}
