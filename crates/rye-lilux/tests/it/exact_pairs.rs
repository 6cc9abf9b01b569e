//! Random bytes, text and numbers, between every pair of tool, step, script and wrapped server.

use std::{cell::RefCell, collections::BTreeMap};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "s3cret-0f-the-test-4711";

#[derive(Debug, Clone)]
enum Sent {
    Bytes(Vec<u8>),
    Text(String),
    /// As it is written in JSON.
    Number(String),
}

impl Sent {
    /// As the field `v` of a JSON object. Bytes go between its quotes as they are.
    fn message(&self) -> Vec<u8> {
        let value = match self {
            Self::Bytes(bytes) => [b"\"", &bytes[..], b"\""].concat(),
            Self::Text(text) => json!(text).to_string().into(),
            Self::Number(digits) => digits.clone().into(),
        };
        [b"{\"v\": ", &value[..], b"}"].concat()
    }

    fn is(&self, got: &[u8]) -> bool {
        match self {
            Self::Bytes(bytes) => bytes == got,
            Self::Text(text) => text.as_bytes() == got,
            Self::Number(digits) => decimal(digits) == str::from_utf8(got).ok().and_then(decimal),
        }
    }
}

/// A number's significant digits, with its sign, and their power of ten.
fn decimal(text: &str) -> Option<(String, i64)> {
    let (digits, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let all = whole.trim_start_matches('-').to_owned() + fraction;
    let zeros = all.len() - all.trim_end_matches('0').len();
    let sign = if text.starts_with('-') { "-" } else { "" };
    Some((sign.to_owned() + all.trim_matches('0'), power.parse::<i64>().ok()? + zeros as i64 - fraction.len() as i64))
}

fn values() -> impl Strategy<Value = Sent> {
    let piece = prop_oneof![
        any::<String>(),
        r#"(\n|\r\n|\t| |\x00|\\|"|'|\$\(id\)|\$\{TOKEN\}|\{step:a\}|\{v\}|%s|😀|\u{feff}|\u{2028}|null|007|1e3|\[1\]){1,4}"#,
        Just(SECRET.to_owned()),
        (1..70_000_usize).prop_map(|length| "é.".repeat(length)),
    ];
    prop_oneof![
        prop::collection::vec(prop_oneof![0x80..=0xff_u8, b'a'..=b'z'], 1..6).prop_map(Sent::Bytes),
        prop::collection::vec(piece, 0..3).prop_map(|pieces| Sent::Text(pieces.concat())),
        "-?[1-9][0-9]{0,30}".prop_map(Sent::Number),
        r"-?[1-9][0-9]{0,20}\.[0-9]{0,20}[1-9](e-?[1-9][0-9]{0,2})?".prop_map(Sent::Number),
    ]
}

/// Each as a name, a directive's step `a`, and the place of the object in that step's result.
const SENDERS: [(&str, &str, &str); 4] = [
    ("tool", r#"<step name="a" type="tool" tool="give"/>"#, "a"),
    ("step", r#"<step name="a" type="command">cat value</step>"#, "a"),
    ("server", r#"<step name="a" type="tool" tool="s/give"/>"#, "a"),
    (
        "script",
        r#"<step name="a" type="tool" tool="core/code"><param name="code">return call("give")</param></step>"#,
        "a.result",
    ),
];

/// Each as a name, a step, and the place of the value in its result. Where there is none, it prints the bytes in hex.
const RECEIVERS: [(&str, &str, &str); 5] = [
    ("tool", r#"<step type="tool" tool="take"><param name="v">{step:SENT.v}</param></step>"#, "/v"),
    ("shell", r#"<step type="tool" tool="dump"><param name="v">{step:SENT.v}</param></step>"#, ""),
    ("step", r#"<step type="command">printf x; printf %s {step:SENT.v} | od -An -v -tx1</step>"#, ""),
    (
        "server",
        r#"<step type="tool" tool="s/take"><param name="v">{step:SENT.v}</param></step>"#,
        "/params/arguments/v",
    ),
    (
        "script",
        r#"<step type="tool" tool="core/code"><param name="code">return params</param><param name="params">{step:SENT}</param></step>"#,
        "/result/v",
    ),
];

const TOOLS: &str = r#"
>>> project/value
{}
>>> home/.ai/config.yaml
limits: {result_characters: 2000000}
>>> project/.ai/tools/give.sh
# Print the value
cat value
>>> project/.ai/tools/dump.sh
# Print the bytes of v
printf x; printf %s "$RYE_PARAM_v" | od -An -v -tx1
>>> project/.ai/tools/take.py
"""Return the parameters."""
def execute(params): return params"#;

fn received(data: &Value, place: &str) -> Vec<u8> {
    match data.pointer(place).unwrap_or_else(|| panic!("no {place} in {data}")) {
        printed if place.is_empty() => {
            let pairs = printed["stdout"].as_str().unwrap()[1..].split_whitespace();
            pairs.map(|pair| u8::from_str_radix(pair, 16).unwrap()).collect()
        }
        Value::String(text) => text.clone().into(),
        other => other.to_string().into(),
    }
}

#[test]
fn each_value_arrives_exact_or_is_refused() {
    let (mut files, mut routes) = (TOOLS.to_owned(), BTreeMap::new());
    let may = r#"<permissions><execute resource="tool" id="*"/></permissions>"#;
    for (sender, first, object) in SENDERS {
        for (receiver, second, place) in RECEIVERS {
            let id = format!("{sender}_to_{receiver}");
            files += &directive(&id, "", may, &(first.to_owned() + &second.replace("SENT", object)));
            routes.insert(id.clone(), (json!({"item_id": id}), "", place));
        }
        files += &directive(&format!("from_{sender}"), "", may, first);
    }
    // The same pairs again, with a script between them in place of a directive.
    files += &directive(
        "to_step",
        "",
        "",
        &format!(r#"<inputs><input name="v"/></inputs>{}"#, RECEIVERS[2].1.replace("step:SENT.", "input:")),
    );
    for sender in ["give", "s/give", "from_step"] {
        for (receiver, place) in [("take", "/v"), ("dump", ""), ("to_step", ""), ("s/take", "/params/arguments/v")] {
            // A directive's input is text.
            let convert = if receiver == "to_step" { "String" } else { "" };
            let code = format!("return call({receiver:?}, {{v: {convert}(call({sender:?}).v)}})");
            routes.insert(
                code.clone(),
                (json!({"item_id": "core/code", "parameters": {"code": code}}), "/result", place),
            );
        }
    }
    let world = World::new(&files);
    world.write("servers/echo.py", include_str!("support/echo.py"));
    world.add("--name s -- python3 {root}/servers/echo.py {root}/project/value");
    assert!(world.run(&["secret", "set", "TOKEN"], SECRET).status.success());
    let (client, exact) = (RefCell::new(world.signed()), RefCell::new(BTreeMap::<_, [usize; 2]>::new()));

    let config = Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&values(), |sent| {
        world.write("project/value", sent.message());
        for (route, (arguments, within, place)) in &routes {
            let result = client.borrow_mut().call("execute", arguments.clone());
            if result["status"] == "error" {
                continue;
            }
            // The exit to the model redacts, once, and hex passes it untouched.
            let got = received(result["data"].pointer(within).unwrap(), place);
            let got = String::from_utf8(got.clone()).map_or(got, |text| {
                if place.is_empty() { text.into() } else { text.replace("[redacted TOKEN]", SECRET).into() }
            });
            prop_assert!(sent.is(&got), "{route} delivered {:.200}", String::from_utf8_lossy(&got));
            exact.borrow_mut().entry(route).or_default()[usize::from(matches!(sent, Sent::Number(_)))] += 1;
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{:.600}", failure.to_string()));
    // Refusing everything would be no way to pass.
    for route in routes.keys() {
        let [texts, numbers] = exact.borrow().get(route).copied().unwrap_or_default();
        assert!(texts >= 3 && numbers >= 3, "{route} passed on {texts} texts and {numbers} numbers");
    }
}
