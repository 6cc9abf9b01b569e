//! A scripted model on loopback, in both wire formats.

use serde_json::{Value, json};

use super::{Request, Response, Web};

/// What the model sees.
pub(crate) struct Turn {
    /// The id of the thread's directive. Empty for a summary.
    pub(crate) directive: String,
    /// The number of its own replies in the transcript.
    pub(crate) number: usize,
    pub(crate) results: Vec<Value>,
    pub(crate) body: Value,
}

pub(crate) enum Say {
    Text(String),
    /// Each is a tool's name and its arguments.
    Calls(Vec<(&'static str, String)>),
    /// The first half of a stream.
    Cut,
    Raw(Response),
}

impl Say {
    pub(crate) fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub(crate) fn execute(calls: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        let call = |(id, parameters)| ("execute", json!({"item_id": id, "parameters": parameters}).to_string());
        Self::Calls(calls.into_iter().map(call).collect())
    }
}

/// What each request is said to have used: a quarter of its bytes, and ten more.
pub(crate) fn billed(request: &Request) -> u64 {
    request.body.len() as u64 / 4 + 10
}

fn turn(body: Value) -> Turn {
    let messages = body["messages"].as_array().unwrap();
    let first = messages.iter().find(|message| message["role"] == "user").unwrap();
    let first = first["content"].as_str().or(first["content"][0]["text"].as_str()).unwrap();
    let directive = first.strip_prefix(r#"{"id":""#).and_then(|rest| rest.split('"').next()).unwrap_or_default().into();
    let blocks = messages
        .iter()
        .flat_map(|message| message["content"].as_array().map_or(std::slice::from_ref(message), Vec::as_slice));
    let results = blocks.filter(|block| block["role"] == "tool" || block["type"] == "tool_result");
    let results = results.map(|block| serde_json::from_str(block["content"].as_str().unwrap()).unwrap()).collect();
    Turn { directive, number: messages.iter().filter(|message| message["role"] == "assistant").count(), results, body }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn openai(text: &str, calls: &[(&str, String)], input: u64) -> Vec<Value> {
    let delta = |delta: Value| json!({"choices": [{"index": 0, "delta": delta}]});
    let mut chunks: Vec<_> = halves(text).map(|part| delta(json!({"content": part}))).into();
    for half in 0..2 {
        chunks.extend(calls.iter().enumerate().map(|(index, (name, arguments))| {
            let mut call = json!({"index": index, "function": {"arguments": halves(arguments)[half]}});
            if half == 0 {
                (call["id"], call["function"]["name"]) = (format!("c{index}").into(), (*name).into());
            }
            delta(json!({"tool_calls": [call]}))
        }));
    }
    chunks.push(
        json!({"choices": [{"delta": {}, "finish_reason": if calls.is_empty() { "stop" } else { "tool_calls" }}]}),
    );
    chunks.push(json!({"choices": [], "usage": {"prompt_tokens": input, "completion_tokens": 10}}));
    chunks
}

fn anthropic(text: &str, calls: &[(&str, String)], input: u64) -> Vec<Value> {
    let usage = json!({"input_tokens": input - 100, "cache_read_input_tokens": 100, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    let blocks = calls.iter().enumerate().map(|(at, (name, arguments))| {
        (
            json!({"type": "tool_use", "id": format!("c{at}"), "name": name, "input": {}}),
            "partial_json",
            arguments.as_str(),
        )
    });
    for (index, (block, key, content)) in
        [(json!({"type": "text", "text": ""}), "text", text)].into_iter().chain(blocks).enumerate()
    {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            halves(content).map(|part| json!({"type": "content_block_delta", "index": index, "delta": {key: part}})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}}));
    events.push(json!({"type": "message_stop"}));
    events
}

/// `script` also gets the number of earlier requests.
pub(crate) fn provider(script: impl Fn(&Turn, usize) -> Say + Send + 'static) -> Web {
    Web::new(move |request, earlier| {
        let spell = if request.url == "/v1/messages" { anthropic } else { openai };
        let input = billed(request) - 10;
        let events = match script(&turn(serde_json::from_str(&request.body).unwrap()), earlier) {
            Say::Text(text) => spell(&text, &[], input),
            Say::Calls(calls) => spell("", &calls, input),
            Say::Cut => spell("half of it", &[], input)[..2].into(),
            Say::Raw(response) => return response,
        };
        let stream: String = events.iter().map(|event| format!("data: {event}\n\n")).collect();
        Response::new(200, stream).header("Content-Type", "text/event-stream")
    })
}
