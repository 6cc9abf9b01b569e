//! The messages of one conversation. Each is spelled for its provider once, so a turn's time does not grow with it.

use lilux::Object;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Message, wire::Wire};

#[derive(Default)]
pub(crate) struct Transcript(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    messages: Vec<Message>,
    /// The first `settled` messages as JSON of this wire, each with a comma after it.
    spelled: String,
    settled: usize,
    wire: Option<Wire>,
}

impl Transcript {
    pub(crate) fn of(messages: Vec<Message>) -> Self {
        Self(Mutex::new(Inner { messages, ..Inner::default() }))
    }

    pub(crate) fn push(&self, message: Message) {
        self.0.lock().messages.push(message);
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&[Message]) -> T) -> T {
        read(&self.0.lock().messages)
    }

    /// A request's body: `head`, with the messages after those that it has already.
    pub(super) fn body(&self, wire: Wire, mut head: Object) -> String {
        let Inner { messages, spelled, settled, wire: last } = &mut *self.0.lock();
        if last.replace(wire) != Some(wire) {
            (*spelled, *settled) = Default::default();
        }
        let text = |turns: Vec<Value>| String::from_iter(turns.iter().map(|turn| format!("{turn},")));
        // The last two exchanges are spelled anew, since a wire may mark their ends for its cache.
        let is_reply =
            |at: &usize| matches!(&messages[*at], said @ Message::Assistant { .. } if !said.is_empty_reply());
        let open = (*settled..messages.len()).rev().filter(is_reply).nth(1).unwrap_or(*settled);
        *spelled += &text(wire.spell(&messages[*settled..open], false));
        *settled = open;
        let first = head.shift_remove(wire.list()).and_then(|first| serde_json::from_value(first).ok());
        let head = Value::from(head).to_string();
        let start = format!("{},\"{}\":[{}", &head[..head.len() - 1], wire.list(), text(first.unwrap_or_default()));
        let mut body = [&start, spelled.as_str(), &text(wire.spell(&messages[open..], true)), "]}"].concat();
        if body.ends_with(",]}") {
            body.remove(body.len() - 3);
        }
        body
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::llm::ToolCall;

    proptest! {
        #[test]
        fn a_transcript_that_grew_is_spelled_as_one_that_came_whole(
            exchanges in prop::collection::vec(("[a\" ]{0,2}", 0..3_usize), 0..8),
            wire in prop::sample::select(&[Wire::Openai, Wire::Responses, Wire::Anthropic, Wire::Ollama][..]),
        ) {
            let head = || Object::from_iter([("model".into(), json!("m"))]);
            let grown = Transcript::of(vec![Message::User { text: "Start".into() }]);
            for (text, count) in exchanges {
                let calls = Vec::from_iter((0..count).map(|at| ToolCall { id: format!("c{at}"), name: "load".into(), ..ToolCall::default() }));
                grown.push(Message::Assistant { text, calls: calls.clone(), carried: None });
                calls.into_iter().for_each(|call| grown.push(Message::Tool { id: call.id, text: "1".into(), is_error: false }));
                (count == 0).then(|| grown.push(Message::User { text: "Go on".into() }));
                let body = grown.body(wire, head());
                prop_assert!(serde_json::from_str::<Value>(&body).is_ok() && body.matches("cache_control").count() <= 2);
                prop_assert_eq!(body, Transcript::of(grown.read(<[_]>::to_vec)).body(wire, head()));
            }
        }
    }
}
