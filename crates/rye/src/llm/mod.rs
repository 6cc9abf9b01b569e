//! `primitives/llm`: one request to a model. A provider is a data file that names an address and a
//! wire format. Every request, a thread's or anyone's, is held to the ceiling that a person approved.

mod attempts;
mod choice;
mod failure;
mod ledger;
mod message;
mod model;
mod provider;
mod sampling;
mod settings;
mod transcript;
mod wire;

use std::sync::Arc;

use lilux::{Ability, Call, Chain, Code, Context, Error, Needs, Primitive, Problem, Result, Run};
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::{
    attempts::backoff,
    choice::{Choice, Wish, choose},
    failure::{Failure, Sort},
    message::{Message, Reply, Tokens, ToolCall, estimate},
    model::{Cost, Model, assumption},
    transcript::Transcript,
};
use self::{provider::Provider, settings::Settings, wire::Head};
use crate::trust::audit;

pub(crate) const PRIMITIVE: &str = "primitives/llm";

pub(crate) fn register(context: &mut Context) {
    context.primitive(PRIMITIVE, Llm);
    context.sampler(sampling::answer);
    context.settings("threads", |library| Settings::read(library).map(drop));
}

#[derive(Deserialize)]
struct Parameters {
    model: String,
    #[serde(default)]
    system: String,
    messages: Vec<Message>,
    #[serde(default)]
    tools: Vec<Value>,
    /// A provider's file need not have a schema, which would give the default.
    #[serde(default = "crate::native::number::<4096>")]
    max_tokens: usize,
}

/// Handed down by a thread.
pub(crate) enum Metered {
    /// Its budget would not count a request, so none may be made.
    No,
    /// The request that it has set money aside for. The transcript takes the place of `messages`.
    Yes(Arc<Transcript>),
}

struct Llm;

impl Primitive for Llm {
    fn check(&self, chain: &Chain) -> Vec<Problem> {
        Provider::read(chain, &|_| None).err().into_iter().collect()
    }

    fn imply(&self, chain: &Chain, needs: &mut Needs, call: &Call) -> Result<()> {
        *needs = call.needs_of(chain, &Provider::of(chain, call.library())?.part(String::new()))?;
        let ledger::Ceiling { spend, tokens } = Settings::read(call.library())?.ceiling;
        needs.abilities.push(Ability::Spend(Some((spend, tokens))));
        Ok(())
    }

    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value> {
        let (chain, library) = (run.chain(), call.library());
        let Parameters { model: name, system, messages, tools, max_tokens } = Parameters::deserialize(run.parameters())
            .map_err(|error| Error::parameters(error.to_string(), "`load` shows the schema."))?;
        let transcript = match call.inherited::<Metered>().as_deref() {
            Some(Metered::Yes(transcript)) => transcript.clone(),
            _ if messages.is_empty() => return Ok(json!(Reply::default())),
            None => Transcript::of(messages).into(),
            Some(Metered::No) => {
                let message = "A thread cannot call a provider itself, since its budget would not count that.";
                return Err(Error::new(Code::Denied, message, "Use `threads/create`."));
            }
        };
        let (provider, settings) = (Provider::of(chain, library)?, Settings::read(library)?);
        if let Some(name) = &provider.missing_key {
            return Err(library.missing_secret(name));
        }
        let model = provider.model(&name, &settings);
        let (context, length_field, max_tokens) = (model.context, provider.length_field(&model), max_tokens as u64);
        let head = Head { model: &name, system: &system, tools: &tools, max_tokens, context, length_field };
        let request = attempts::Request { head, transcript: &transcript, provider: &provider, model: &model, run };
        let body = request.body();
        let most = model.most(estimate(body.len()), max_tokens);
        let held = ledger::hold(chain.head().item.id().as_str(), most, settings.ceiling, call)?;
        let outcome = request.send(body, call);
        let cost = model.cost(outcome.as_ref().map_or_else(Failure::used, |reply| reply.tokens));
        held.settle(cost, call);
        if let Some(span) = call.span() {
            span.add(audit::TOKENS, cost.tokens);
            model.is_priced().then(|| span.add(audit::NANODOLLARS, cost.nanodollars));
        }
        outcome.map(|reply| json!(reply))
    }
}
