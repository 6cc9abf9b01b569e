//! OpenAI's Responses. Nothing is stored there, so each request holds the whole conversation.

use serde_json::{Value, json};

use super::{Broken, Head, count, each, function, text};
use crate::llm::message::{Carried, Message, Reply, Tokens, ToolCall};

/// Less is refused.
const MIN_OUTPUT: u64 = 16;

pub(super) fn head(head: &Head<'_>) -> Vec<(&'static str, Value)> {
    let tool = |tool: &Value| {
        let mut tool = function(tool);
        // The default would make every parameter required, and allow no free object.
        (tool["type"], tool["strict"]) = ("function".into(), false.into());
        tool
    };
    vec![
        ("store", false.into()),
        ("max_output_tokens", head.max_tokens.max(MIN_OUTPUT).into()),
        ("instructions", head.system.into()),
        ("tools", head.tools.iter().map(tool).collect()),
    ]
}

fn call_item(call: &ToolCall) -> Value {
    json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.valid_arguments().to_string()})
}

fn text_item(text: &str) -> Option<Value> {
    (!text.is_empty()).then(|| json!({"role": "assistant", "content": text}))
}

pub(super) fn spell(message: &Message) -> Vec<Value> {
    match message {
        Message::User { text } => vec![json!({"role": "user", "content": text})],
        Message::Tool { id, text, .. } => vec![json!({"type": "function_call_output", "call_id": id, "output": text})],
        Message::Assistant { carried: Some(Carried::Responses(items)), .. } => items.clone(),
        Message::Assistant { text, calls, .. } => {
            text_item(text).into_iter().chain(calls.iter().map(call_item)).collect()
        }
    }
}

fn take(output: &[&Value], reply: &mut Reply) {
    // Reasoning without its encrypted form would be looked up, and not found. An item's id ties it to its reasoning.
    let is_reasoning = |item: &&&Value| item["type"] == "reasoning";
    let has_all = output.iter().filter(is_reasoning).all(|item| item["encrypted_content"].is_string());
    let mut items = Vec::new();
    for item in output {
        let mut whole = (*item).clone();
        let plain = match text(&item["type"]) {
            "message" => {
                let said = String::from_iter(
                    each(&item["content"]).flat_map(|part| [text(&part["text"]), text(&part["refusal"])]),
                );
                if each(&item["content"]).any(|part| part["type"] == "refusal") {
                    reply.refusal = Some("refusal".into());
                }
                // Remarks on the way are no part of the answer.
                if item["phase"] == "final_answer" {
                    reply.text.clear();
                }
                reply.text += &said;
                let mut plain = text_item(&said);
                plain
                    .iter_mut()
                    .filter(|_| item["phase"].is_string())
                    .for_each(|plain| plain["phase"] = item["phase"].clone());
                plain
            }
            "function_call" => {
                let [id, name, arguments] = ["call_id", "name", "arguments"].map(|name| text(&item[name]).to_owned());
                let call = ToolCall { id, name, arguments };
                whole["arguments"] = call.valid_arguments().to_string().into();
                reply.calls.push(call);
                reply.calls.last().map(call_item)
            }
            "reasoning" => None,
            _ => continue,
        };
        whole.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        items.extend(if has_all { Some(whole) } else { plain });
    }
    // Reasoning that nothing follows is refused.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    reply.carried = Some(Carried::Responses(items));
}

pub(super) fn read(events: &[Value], reply: &mut Reply) -> Result<(), Broken> {
    let mut output = Vec::new();
    for event in events {
        let (response, usage) = (&event["response"], &event["response"]["usage"]);
        if usage.is_object() {
            let [cached, cache_written] =
                ["cached_tokens", "cache_write_tokens"].map(|name| count(&usage["input_tokens_details"][name]));
            let (input, output) = (count(&usage["input_tokens"]), count(&usage["output_tokens"]));
            reply.tokens = Tokens { input, output, cached, cache_written, ..Tokens::default() };
        }
        match text(&event["type"]) {
            // These only tell how much was written, should the stream break.
            "response.output_text.delta" | "response.function_call_arguments.delta" => {
                reply.text += text(&event["delta"])
            }
            "response.output_item.done" => output.push(&event["item"]),
            "response.failed" => return Err(Broken::Said(response["error"].clone())),
            "error" => return Err(Broken::Said(event.get("error").unwrap_or(event).clone())),
            end @ ("response.completed" | "response.incomplete") => {
                reply.text.clear();
                take(&if output.is_empty() { each(&response["output"]).collect() } else { output }, reply);
                match (end, text(&response["incomplete_details"]["reason"])) {
                    (_, "max_output_tokens") | ("response.incomplete", "") => reply.is_cut = true,
                    (_, "") => {}
                    (_, other) => reply.refusal = Some(other.into()),
                }
                return Ok(());
            }
            _ => {}
        }
    }
    Err(Broken::Cut)
}
