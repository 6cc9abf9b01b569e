//! Ollama's own chat route, the only one on which it can be told its context, and not to cut a prompt.

use serde_json::{Value, json};

use super::{Broken, Head, count, each, system_and_tools, text};
use crate::llm::message::{Carried, Message, Reply, ToolCall};

pub(super) fn head(head: &Head<'_>) -> Vec<(&'static str, Value)> {
    let options = json!({"num_ctx": head.context, "num_predict": head.max_tokens});
    let own = [("options", options), ("truncate", false.into()), ("shift", false.into())];
    own.into_iter().chain(system_and_tools(head)).collect()
}

pub(super) fn spell<'a>(messages: impl Iterator<Item = &'a Message>) -> Vec<Value> {
    let mut open: &[ToolCall] = &[];
    let turn = |message: &'a Message| match message {
        Message::User { text } => json!({"role": "user", "content": text}),
        Message::Tool { id, text, .. } => {
            let name = open.iter().find(|call| call.id == *id).map_or("", |call| &call.name);
            json!({"role": "tool", "content": text, "tool_name": name, "tool_call_id": id})
        }
        Message::Assistant { text, calls, carried } => {
            open = calls;
            let call = |call: &ToolCall| json!({"id": call.id, "function": {"name": call.name, "arguments": call.valid_arguments()}});
            let mut turn =
                json!({"role": "assistant", "content": text, "tool_calls": Value::from_iter(calls.iter().map(call))});
            if let Some(Carried::Ollama(thinking)) = carried {
                turn["thinking"] = thinking.as_str().into();
            }
            turn
        }
    };
    messages.map(turn).collect()
}

pub(super) fn read(lines: &[Value], reply: &mut Reply) -> Result<(), Broken> {
    let mut thinking = String::new();
    for line in lines {
        if !line["error"].is_null() {
            return Err(Broken::Said(json!({"message": line["error"]})));
        }
        reply.text += text(&line["message"]["content"]);
        thinking += text(&line["message"]["thinking"]);
        reply.calls.extend(each(&line["message"]["tool_calls"]).map(|call| ToolCall {
            id: text(&call["id"]).into(),
            name: text(&call["function"]["name"]).into(),
            arguments: call["function"]["arguments"].to_string(),
        }));
        if line["done"] == true {
            (reply.tokens.input, reply.tokens.output) = (count(&line["prompt_eval_count"]), count(&line["eval_count"]));
            reply.is_cut = line["done_reason"] == "length";
            reply.carried = (!thinking.is_empty()).then_some(Carried::Ollama(thinking));
            return Ok(());
        }
    }
    Err(Broken::Cut)
}
