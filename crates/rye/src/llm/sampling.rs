//! Has the person's provider answer a wrapped server, if they allow that, within a daily budget for that server.

use lilux::{Call, Code, Error, Item, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Choice, Failure, Message, Reply, Settings, Wish, choose, estimate,
    ledger::{self, Ceiling},
};

const SHOWN_CHARACTERS: usize = 1000;

/// Hints about the model and its temperature are left out, as the protocol allows.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    messages: Vec<Said>,
    system_prompt: Option<String>,
    max_tokens: u64,
    tools: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct Said {
    role: String,
    /// One block, or a list of them.
    content: Value,
}

impl Said {
    fn text(&self) -> Option<String> {
        let blocks = lilux::json::one_or_many(&self.content);
        Some(blocks.iter().map(|block| block["text"].as_str()).collect::<Option<Vec<_>>>()?.join("\n"))
    }
}

pub(super) fn answer(item: &Item, request: &Value, call: &Call) -> Result<Value> {
    let unfit = |cause: String| Error::new(Code::Failed, cause, "Tell the server's author.");
    let request = Request::deserialize(request).map_err(|error| unfit(format!("Its request is wrong: {error}.")))?;
    let texts = request.messages.iter().map(Said::text).collect::<Option<Vec<_>>>();
    let texts = texts.filter(|texts| !texts.is_empty() && request.tools.as_ref().is_none_or(Vec::is_empty));
    let texts =
        texts.ok_or_else(|| unfit("It asks for more than text, such as an image or the use of tools.".into()))?;

    let (library, server, system) =
        (call.library(), item.id().folder().unwrap_or(item.id().as_str()), request.system_prompt.unwrap_or_default());
    let settings = Settings::read(library)?;
    let Choice { provider, name, model } = choose(Wish::default(), call)?;
    let (whole, budget) = (format!("{system}\n{}", texts.join("\n")), settings.sampling);
    let shown = lilux::shorten(whole.trim(), SHOWN_CHARACTERS);
    crate::trust::sampling(server, item.space(), (budget.spend, budget.tokens), &shown, call)?;

    let (account, input) = (format!("the server {server}"), estimate(whole.len()));
    let (max_tokens, ceiling) =
        (request.max_tokens.clamp(1, model.max_output), Ceiling { spend: budget.spend, tokens: budget.tokens });
    let held = ledger::hold(&account, model.most(input, max_tokens), ceiling, call).map_err(|error| {
        if error.code() == Code::Limit {
            error.hinting("The person can raise `threads.sampling` in config.yaml.")
        } else {
            error
        }
    })?;
    let message = |(said, text): (&Said, String)| match said.role.as_str() {
        "assistant" => Message::Assistant { text, calls: Vec::new(), carried: None },
        _ => Message::User { text },
    };
    let messages = Vec::from_iter(request.messages.iter().zip(texts).map(message));
    let reply = call.execute(
        "tool",
        &provider,
        json!({"model": name, "system": system, "messages": messages, "max_tokens": max_tokens}),
    );
    let reply = reply.and_then(|reply| Reply::deserialize(reply).map_err(|error| unfit(error.to_string())));
    held.settle(model.cost(reply.as_ref().map_or_else(Failure::used, |reply| reply.tokens)), call);
    let Reply { text, is_cut, .. } = reply?;
    Ok(
        json!({"role": "assistant", "content": {"type": "text", "text": text}, "model": name, "stopReason": if is_cut { "maxTokens" } else { "endTurn" }}),
    )
}
