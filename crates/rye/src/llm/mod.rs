//! `primitives/llm`: one request to a model. A provider is a data file that names an address and a
//! wire format. Every request, a thread's or anyone's, is held to the ceiling that a person approved.

mod anthropic;
mod choice;
mod ledger;
mod openai;
mod sampling;
mod settings;

use std::time::Duration;

use lilux::{
    Ability, Call, Chain, Code, Context, Error, HttpFailure, Needs, Object, Part, Primitive, Problem, Result, Run,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::{
    choice::{Wish, choose},
    settings::{Cost, Model, Settings},
};

use crate::trust::audit;

pub(crate) const PRIMITIVE: &str = "primitives/llm";
const ATTEMPTS: u32 = 6;
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Prose and JSON have more, so the estimate is on the safe side.
const BYTES_A_TOKEN: usize = 3;

pub(crate) fn register(context: &mut Context) {
    context.primitive(PRIMITIVE, Llm);
    context.sampler(sampling::answer);
    context.settings("threads", |library| Settings::read(library).map(drop));
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub(crate) enum Message {
    User {
        text: String,
    },
    Assistant {
        text: String,
        #[serde(default)]
        calls: Vec<ToolCall>,
    },
    Tool {
        id: String,
        text: String,
        #[serde(default)]
        is_error: bool,
    },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    /// As the model wrote them, which may not be JSON.
    pub(crate) arguments: String,
}

impl ToolCall {
    pub(crate) fn parsed(&self) -> serde_json::Result<Object> {
        if self.arguments.trim().is_empty() { Ok(Object::new()) } else { serde_json::from_str(&self.arguments) }
    }
}

#[derive(Deserialize)]
struct Request {
    model: String,
    #[serde(default)]
    system: String,
    messages: Vec<Message>,
    #[serde(default)]
    tools: Vec<Value>,
    max_tokens: u64,
}

/// `input` includes the tokens that were read from a cache or written to one.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub(crate) input: u64,
    pub(crate) output: u64,
    pub(crate) cached: u64,
    pub(crate) cache_written: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) text: String,
    pub(crate) calls: Vec<ToolCall>,
    /// Whether it stopped at `max_tokens`.
    pub(crate) is_cut: bool,
    /// The provider's reason, if it stopped for any other than that the model was done or out of room.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refusal: Option<String>,
    pub(crate) tokens: Tokens,
}

/// Why a stream gave no reply.
enum Broken {
    /// It ended before the reply did.
    Cut,
    /// The provider's own error, sent within it.
    Said(Value),
}

pub(crate) fn estimate(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_A_TOKEN) as u64
}

/// Whether a request that failed so may have been billed.
pub(crate) fn may_have_cost(error: &Error) -> bool {
    matches!(error.code(), Code::Failed | Code::Timeout | Code::TooLarge) && error.cause::<HttpFailure>().is_none()
}

/// The cause of an error for a reply that was withheld, and billed all the same.
#[derive(Debug)]
pub(crate) struct Billed(pub(crate) Tokens);

impl std::fmt::Display for Billed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("the provider withheld its reply")
    }
}

impl std::error::Error for Billed {}

/// Handed down by a thread: whether its budget counts the request. If not, none may be made.
pub(crate) struct Metered(pub(crate) bool);

struct Llm;

/// A request's body. The transcript goes straight to text, which is cheap to hand on however long it is.
fn encode(head: Value, messages: Vec<impl Serialize>) -> String {
    #[derive(Serialize)]
    struct Body<T> {
        #[serde(flatten)]
        head: Value,
        messages: Vec<T>,
    }
    serde_json::to_string(&Body { head, messages }).expect("every key is a string")
}

fn part(chain: &Chain, body: &str) -> Part {
    let mut config = chain.config().clone();
    config.entry("content_type").or_insert_with(|| "application/json".into());
    config.insert("body".into(), "{request}".into());
    Part { primitive: lilux::chain::HTTP, config, parameters: Object::from_iter([("request".into(), body.into())]) }
}

/// Whether the secret that `config.KEY` names is set.
fn is_set(key: &str, chain: &Chain, call: &Call) -> bool {
    let item = &chain.head().item;
    let vault = call.library().vault(item.space(), item.id().folder().unwrap_or_default());
    chain.config().get(key).and_then(Value::as_str).is_some_and(|name| vault.has(name))
}

pub(crate) fn is_configured(chain: &Chain, call: &Call) -> bool {
    !chain.config().contains_key("key_variable")
        || ["key_variable", "url_variable"].iter().any(|key| is_set(key, chain, call))
}

impl Primitive for Llm {
    fn check(&self, chain: &Chain) -> Vec<Problem> {
        let is_known = matches!(chain.config().get("wire").and_then(Value::as_str), Some("openai" | "anthropic"));
        let problem =
            || Problem::new(chain.head().item.line_of("wire"), "`config.wire` is unknown", "Use openai or anthropic.");
        (!is_known).then(problem).into_iter().collect()
    }

    fn imply(&self, chain: &Chain, needs: &mut Needs, call: &Call) -> Result<()> {
        *needs = call.needs_of(chain, &part(chain, ""))?;
        let ledger::Ceiling { spend, tokens } = Settings::read(call.library())?.ceiling;
        needs.abilities.push(Ability::Spend(Some((spend, tokens))));
        Ok(())
    }

    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value> {
        let (chain, library) = (run.chain(), call.library());
        let request = Request::deserialize(run.parameters());
        let request = request
            .map_err(|error| Error::new(Code::InvalidParameters, error.to_string(), "`load` shows the schema."))?;
        if request.messages.is_empty() {
            return Ok(json!(Reply::default()));
        } else if call.inherited::<Metered>().is_some_and(|metered| !metered.0) {
            let message = "A thread cannot call a provider itself, since its budget would not count that.";
            return Err(Error::new(Code::Denied, message, "Use `threads/create`."));
        } else if !is_configured(chain, call) {
            let name = chain.config()["key_variable"].as_str().unwrap_or_default();
            let hint = format!(
                "Ask the person to store it, in a terminal: {}",
                library.spell_command(&["secret", "set", name])
            );
            return Err(Error::new(Code::Failed, format!("The secret {name} is not set."), hint)
                .with("unsent", true)
                .caused_by(HttpFailure::Unsent));
        }
        let is_anthropic = chain.config()["wire"] == "anthropic";
        let is_elsewhere = is_set("url_variable", chain, call) || !chain.config().contains_key("url_variable");
        let body = if is_anthropic { anthropic::body(&request) } else { openai::body(&request, is_elsewhere) };
        let (settings, input) = (Settings::read(library)?, estimate(body.len()));
        let (model, provider) = (settings.model(&request.model), chain.head().item.id().as_str());
        let held = ledger::hold(provider, model.most(input, request.max_tokens), settings.ceiling, library)?;
        let outcome =
            ask(&body, if is_anthropic { anthropic::reply } else { openai::reply }, run, call).map(|mut reply| {
                // Some compatible servers report no token counts, so these are estimated.
                if reply.tokens.input == 0 {
                    let written =
                        reply.text.len() + reply.calls.iter().map(|tool_call| tool_call.arguments.len()).sum::<usize>();
                    reply.tokens =
                        Tokens { input, output: estimate(written).min(request.max_tokens), ..Tokens::default() };
                }
                reply
            });
        let used = match &outcome {
            Ok(reply) => reply.tokens,
            Err(error) => Tokens { input: if may_have_cost(error) { input } else { 0 }, ..Tokens::default() },
        };
        let cost = model.cost(used);
        held.settle(cost, call);
        if let Some(span) = call.span() {
            span.add(audit::TOKENS, cost.tokens);
            model.is_priced().then(|| span.add(audit::NANODOLLARS, cost.nanodollars));
        }
        outcome.and_then(|reply| match &reply.refusal {
            None => Ok(json!(reply)),
            Some(reason) => {
                let message = format!("The provider stopped with `{reason}`. {:.500}", reply.text);
                let hint = "Reword the directive or its inputs, or use another model.";
                Err(Error::new(Code::Failed, message.trim_end(), hint)
                    .with("tokens", reply.tokens)
                    .caused_by(Billed(reply.tokens)))
            }
        })
    }
}

/// Repeats a request that the provider turned away for now. One that broke off may have been billed, and is not.
fn ask(body: &str, read: fn(&[Value]) -> Result<Reply, Broken>, run: &Run<'_>, call: &Call) -> Result<Reply> {
    for attempt in 1.. {
        let (error, is_passing) = match run.part(part(run.chain(), body), call) {
            Ok(events) => match read(events.as_array().map_or(&[], Vec::as_slice)) {
                Ok(reply) => return Ok(reply),
                Err(Broken::Cut) => {
                    let message = "The provider's stream was cut before the reply was whole.";
                    (Error::new(Code::Failed, message, "Check its address and the network."), false)
                }
                Err(Broken::Said(said)) => {
                    let passing = ["overloaded_error", "rate_limit_error", "api_error", "server_error"];
                    let message = format!("The provider reported: {:.500}", said.to_string());
                    (
                        Error::new(Code::Failed, message, "Try again later."),
                        passing.iter().any(|kind| said["type"] == *kind)
                            || matches!(said["code"].as_u64(), Some(429 | 500..600)),
                    )
                }
            },
            Err(error) => {
                let is_passing =
                    matches!(error.cause(), Some(HttpFailure::Refused { status: 408 | 409 | 429 | 500.., .. }))
                        && error.data()["error"]["code"] != "insufficient_quota";
                (error, is_passing)
            }
        };
        // The delay is random, so that threads that were turned away together do not retry together.
        let usual =
            Duration::from_millis((250 << attempt) - u64::from(getrandom::u32().unwrap_or(0)) % (60 << attempt));
        let wait = if let Some(HttpFailure::Refused { retry_after: Some(asked), .. }) = error.cause() {
            *asked
        } else {
            usual
        };
        if !is_passing || attempt == ATTEMPTS || wait > LONGEST_WAIT {
            return Err(error);
        }
        call.sleep(wait)?;
    }
    unreachable!("the last attempt returns")
}
