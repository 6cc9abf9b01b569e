//! Chat Completions. Its servers cache a repeated prefix by themselves.

use lilux::Object;
use serde_json::{Value, json};

use super::{Broken, Head, append, count, each, system_and_tools, text};
use crate::llm::message::{Carried, Message, Reply, Tokens, ToolCall};

/// Parts of the reasons with which servers give up on a reply. Their words for a whole one vary too much to list.
const REFUSALS: [&str; 7] = ["filter", "refus", "safety", "recitation", "prohibited", "block", "malformed"];
/// The same for a fault of the server's own.
const FAULTS: [&str; 3] = ["error", "insufficient", "abort"];
/// On this route Ollama cannot be told its context, and cuts a longer prompt in silence. This is its least default.
const OLLAMAS_CONTEXT: u64 = 4096;

pub(super) fn head(head: &Head<'_>) -> Vec<(&'static str, Value)> {
    let own = [("stream_options", json!({"include_usage": true})), (head.length_field.name(), head.max_tokens.into())];
    own.into_iter().chain(system_and_tools(head)).collect()
}

pub(super) fn spell(message: &Message) -> Value {
    match message {
        Message::User { text } => json!({"role": "user", "content": text}),
        Message::Tool { id, text, .. } => json!({"role": "tool", "tool_call_id": id, "content": text}),
        Message::Assistant { text, calls, carried } => {
            let call = |call: &ToolCall| {
                let function = json!({"name": call.name, "arguments": call.valid_arguments().to_string()});
                json!({"id": call.id, "type": "function", "function": function})
            };
            let (mut turn, mut calls) =
                (json!({"role": "assistant", "content": text}), Vec::from_iter(calls.iter().map(call)));
            if let Some(Carried::Chat { fields, of_calls }) = carried {
                for (to, fields) in [&mut turn].into_iter().chain(&mut calls).zip([fields].into_iter().chain(of_calls))
                {
                    fields.iter().for_each(|(name, value)| to[name] = value.clone());
                }
            }
            if !calls.is_empty() {
                turn["tool_calls"] = calls.into();
            }
            turn
        }
    }
}

/// Gathers the reasoning that DeepSeek, vLLM, OpenRouter and Gemini want back, each under its own name.
fn carry(delta: &Value, fields: &mut Object) {
    for name in ["reasoning_content", "reasoning"].into_iter().filter(|name| delta[name].is_string()) {
        append(fields.entry(name).or_insert(Value::Null), &delta[name]);
    }
    if delta["extra_content"].is_object() {
        fields.insert("extra_content".into(), delta["extra_content"].clone());
    }
    for piece in each(&delta["reasoning_details"]).filter(|piece| piece.is_object()) {
        let Value::Array(details) = fields.entry("reasoning_details").or_insert(json!([])) else { continue };
        // A block comes in pieces, and its signature, which ends it, covers the whole.
        let key = text(&piece["type"]).strip_prefix("reasoning.").filter(|key| ["text", "summary"].contains(key));
        let is_open = |last: &&mut Value| {
            (&last["type"], &last["index"]) == (&piece["type"], &piece["index"]) && text(&last["signature"]).is_empty()
        };
        match key.zip(details.last_mut().filter(is_open)) {
            Some((key, last)) => {
                append(&mut last[key], &piece[key]);
                let others =
                    piece.as_object().into_iter().flatten().filter(|(name, value)| *name != key && !value.is_null());
                others.for_each(|(name, value)| last[name] = value.clone());
            }
            None => details.push(piece.clone()),
        }
    }
}

fn tokens(usage: &Value) -> Tokens {
    let (input, details) = (count(&usage["prompt_tokens"]), &usage["prompt_tokens_details"]);
    // With a key of the user's own, OpenRouter's `cost` is only its fee.
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64().filter(|_| usage["is_byok"] == true);
    Tokens {
        input,
        // Gemini counts thinking, which is billed as output, only in the total.
        output: count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]).saturating_sub(input)),
        cached: count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"])),
        cache_written: count(&details["cache_write_tokens"]),
        kept_an_hour: 0,
        nanodollars: usage["cost"].as_f64().map(|cost| ((cost + upstream.unwrap_or(0.0)) * 1e9).round() as u64),
    }
}

pub(super) fn read(chunks: &[Value], reply: &mut Reply) -> Result<(), Broken> {
    let (mut is_whole, mut indexes, mut fields, mut of_calls) = (false, Vec::new(), Object::new(), Vec::new());
    for chunk in chunks {
        let (choice, delta) = (&chunk["choices"][0], &chunk["choices"][0]["delta"]);
        if chunk["usage"]["prompt_tokens"].is_u64() {
            reply.tokens = tokens(&chunk["usage"]);
        }
        let reason = text(&choice["finish_reason"]).to_lowercase();
        if let Some(error) = [&chunk["error"], &choice["error"]].into_iter().find(|error| !error.is_null()) {
            return Err(Broken::Said(error.clone()));
        } else if FAULTS.iter().any(|fault| reason.contains(fault)) {
            return Err(Broken::Said(json!({"type": "server_error", "message": reason})));
        }
        reply.text.extend([text(&delta["content"]), text(&delta["refusal"])]);
        carry(delta, &mut fields);
        for part in each(&delta["tool_calls"]) {
            // Some servers give every call the index 0 or none, and tell them apart by id, or by naming each.
            let (index, id, name) = (part["index"].as_u64(), text(&part["id"]), text(&part["function"]["name"]));
            let is_same =
                |at: &usize| if id.is_empty() { index.is_some() || name.is_empty() } else { reply.calls[*at].id == id };
            let at = indexes.iter().rposition(|seen| *seen == index).filter(is_same).unwrap_or_else(|| {
                indexes.push(index);
                of_calls.push(Object::new());
                reply.calls.push(ToolCall { id: id.into(), ..ToolCall::default() });
                indexes.len() - 1
            });
            if reply.calls[at].name.is_empty() {
                reply.calls[at].name = name.into();
            }
            reply.calls[at].arguments += text(&part["function"]["arguments"]);
            // Gemini's signature of its thoughts is in the first, or behind a LiteLLM gateway in the second.
            let signed =
                ["extra_content", "provider_specific_fields"].into_iter().filter(|name| part[name].is_object());
            of_calls[at].extend(signed.map(|name| (name.into(), part[name].clone())));
        }
        is_whole |= !reason.is_empty();
        reply.is_cut |= reason == "length";
        if REFUSALS.iter().any(|refusal| reason.contains(refusal)) {
            reply.refusal = Some(reason);
        } else if !text(&delta["refusal"]).is_empty() {
            reply.refusal.get_or_insert_with(|| "refusal".into());
        }
        if chunk["system_fingerprint"] == "fp_ollama" {
            reply.context = Some(OLLAMAS_CONTEXT);
        }
    }
    if fields.contains_key("reasoning_details") {
        fields.shift_remove("reasoning");
    }
    let has_any = !fields.is_empty() || of_calls.iter().any(|fields| !fields.is_empty());
    reply.carried = has_any.then_some(Carried::Chat { fields, of_calls });
    if is_whole { Ok(()) } else { Err(Broken::Cut) }
}
