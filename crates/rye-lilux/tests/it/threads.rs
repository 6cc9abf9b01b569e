//! Threads, against scripted providers.

use serde_json::{Value, json};

use crate::support::*;

const WIRES: [&str; 2] = ["openai", "anthropic"];
const LOG: &str = "home/.local/state/rye/threads";
const SPAWNER: &str =
    r#"<permissions><execute resource="tool" id="*"/><execute resource="directive" id="*"/></permissions>"#;
const NOTER: &str = r#"<permissions><execute resource="tool" id="note"/></permissions>"#;

const TOOLS: &str = r#"
>>> home/.ai/config.yaml
threads: {models: {m: {input: 10, output: 10, max_output: 200}, small: {context: 4000}}}
>>> project/out/.keep
>>> project/.ai/tools/note.sh
# ---
# description: Note a word, and wait until there are as many as asked
# permissions: {write: [out]}
# ---
echo "$RYE_PARAM_word" >> out/notes
for _ in $(seq 600); do [ "$(wc -l < out/notes)" -ge "${RYE_PARAM_until:-0}" ] && exit; sleep 0.05; done; exit 1
>>> project/.ai/tools/long.sh
# Say much
seq 900"#;

/// Each directive is an id, its metadata and its body.
fn world(web: &Web, directives: &[(&str, &str, &str)]) -> (World, Client) {
    let file = |(id, metadata, body): &(&str, &str, &str)| {
        format!(
            "\n>>> project/.ai/directives/{id}.md\n<directive><metadata><description>Do {id}</description>{metadata}</metadata>{body}</directive>"
        )
    };
    let world = World::new(&(TOOLS.to_owned() + &directives.iter().map(file).collect::<String>()));
    let world = world.env("OPENAI_BASE_URL", web.url() + "/v1").env("ANTHROPIC_BASE_URL", web.url());
    let world = world.env("OPENAI_API_KEY", "key-of-the-test").env("ANTHROPIC_API_KEY", "key-of-the-test");
    let client = world.signed();
    for id in ["llm/openai", "llm/anthropic", "note"] {
        world.approve(id);
    }
    (world, client)
}

fn create(client: &mut Client, directive: &str, wire: &str) -> Value {
    data(client.execute("threads/create", json!({"directive": directive, "provider": wire, "model": "m"})))
}

fn on(client: &mut Client, tool: &str, thread: &Value) -> Value {
    data(client.execute(&format!("threads/{tool}"), json!({"thread_id": thread["thread_id"]})))
}

fn spawn(directive: &str) -> (&'static str, Value) {
    ("threads/create", json!({"directive": directive}))
}

fn notes(world: &World) -> usize {
    std::fs::read_to_string(world.path("project/out/notes")).unwrap_or_default().lines().count()
}

#[test]
fn a_transcript_is_spelled_in_each_wire_format() {
    let web = provider(|_, _| Say::text("done"));
    let (_world, mut client) = world(&web, &[]);
    let call = |id, arguments| json!({"id": id, "name": "load", "arguments": arguments});
    let messages = json!([
        {"role": "user", "text": "Say \"{request}\" and ${HOME},\né"},
        {"role": "assistant", "text": "", "calls": [call("a", r#"{"item_id": "x"}"#), call("b", "{broken")]},
        {"role": "tool", "id": "a", "text": "1"},
        {"role": "tool", "id": "b", "text": "2", "is_error": true},
        {"role": "assistant", "text": "Half done"},
        {"role": "user", "text": "Go on"},
    ]);
    let tools = json!([{"name": "load", "description": "Read", "input_schema": {"type": "object"}}]);
    let request = json!({"model": "m", "system": "Be brief", "messages": messages, "tools": tools});
    for wire in WIRES {
        data(client.execute(&format!("llm/{wire}"), request.clone()));
    }
    let shown = |request: &Request| format!("{} {}\n{}\n", request.url, request.headers["content-type"], request.body);
    insta::assert_snapshot!(String::from_iter(web.seen().iter().map(shown)));
}

#[test]
fn a_parent_and_three_concurrent_children_finish_and_a_forbidden_call_is_denied() {
    for wire in WIRES {
        let web = provider(|turn, _| match (&*turn.directive, turn.number) {
            ("parent", 0) => Say::execute([(); 3].map(|()| spawn("child"))),
            ("parent", 1) => Say::text("Here you are."),
            ("parent", _) => Say::text(
                json!({"parts": Value::from_iter(turn.results.iter().map(|result| result["data"]["result"].clone()))}),
            ),
            // No child's note returns before all three are under way.
            (_, 0) => Say::execute([
                ("note", json!({"word": "x", "until": 3})),
                ("long", json!({})),
                ("core/system", json!({})),
            ]),
            _ => Say::text(Value::from_iter(
                turn.results.iter().map(|result| result.get("code").unwrap_or(&result["status"]).clone()),
            )),
        });
        let may =
            |ids: &[&str]| ids.iter().map(|id| format!(r#"<execute resource="*" id="{id}"/>"#)).collect::<String>();
        let [parent, child] = [may(&["note", "threads/*", "core/system"]), may(&["note", "long"])]
            .map(|text| text.replace("\"*\"", "\"tool\""));
        let parent = format!(r#"<permissions>{parent}<execute resource="directive" id="child"/></permissions>"#);
        let outputs = r#"<outputs><output name="parts" type="array"/></outputs>"#;
        let (world, mut client) =
            world(&web, &[("parent", &parent, outputs), ("child", &format!("<permissions>{child}</permissions>"), "")]);
        let thread = create(&mut client, "parent", wire);
        assert_eq!(thread["result"], json!({"parts": vec![r#"["success","denied","denied"]"#; 3]}), "{thread}");
        let (seen, usage) = (web.seen(), &thread["usage"]);
        assert_eq!(
            (&usage["tokens"], &usage["spawns"], notes(&world)),
            (&json!(seen.iter().map(billed).sum::<u64>()), &json!(3), 3)
        );
        assert_eq!(
            data(client.execute("threads/list", json!({"state": "completed"})))["threads"].as_array().unwrap().len(),
            4
        );
        let page = data(client.execute("threads/get", json!({"thread_id": thread["thread_id"], "transcript": true})));
        assert!(page["transcript"].as_str().unwrap().contains("lacks the declared outputs"));

        let (last, body) = (seen.last().unwrap(), &seen.last().unwrap().body);
        let key = last.headers.get("x-api-key").or(last.headers.get("authorization")).unwrap();
        assert!(key.ends_with("key-of-the-test") && body.contains(r#""stream":true"#));
        assert_eq!(body.matches("cache_control").count(), if wire == "anthropic" { 3 } else { 0 });
    }
}

#[test]
fn each_limit_stops_a_run_and_children_never_pass_their_parents_budget() {
    let web = provider(|turn, _| match &*turn.directive {
        "spawns" | "depth" => Say::execute([spawn("leaf")]),
        "family" => Say::execute([(); 3].map(|()| spawn("busy"))),
        "duration" => Say::execute([("note", json!({"until": 99}))]),
        "leaf" => Say::text("done"),
        _ => Say::Calls(vec![("search", r#"{"query": "x"}"#.into())]),
    });
    let limits =
        [("turns", "3"), ("tokens", "3000"), ("spend", "0.03"), ("spawns", "2"), ("depth", "0"), ("duration", "1.5")];
    let declared = limits.map(|(name, value)| format!(r#"{SPAWNER}<limits {name}="{value}"/>"#));
    let family = format!(r#"{SPAWNER}<limits tokens="9000"/>"#);
    let mut directives = vec![
        ("leaf", "", ""),
        ("busy", r#"<limits tokens="900000"/>"#, ""),
        ("family", &family, ""),
        ("slip", r#"<limits spnd="1"/>"#, ""),
    ];
    directives.extend(limits.iter().zip(&declared).map(|((name, _), metadata)| (*name, metadata.as_str(), "")));
    let (_world, mut client) = world(&web, &directives);
    for wire in WIRES {
        for (name, value) in limits {
            let thread = create(&mut client, name, wire);
            assert_eq!((&thread["state"], &thread["limit"]), (&json!("limit"), &json!(name)), "{thread}");
            let used = thread["usage"][name].as_f64();
            assert!(used.is_none_or(|used| used > 0.0 && used <= value.parse().unwrap()), "{thread}");
        }
        let before = web.seen().len();
        let thread = create(&mut client, "family", wire);
        let child = json!({"thread_id": thread["children"][0]});
        assert_eq!(
            (&thread["limit"], &on(&mut client, "resume", &child)["limit"]),
            (&json!("tokens"), &json!("tokens"))
        );
        assert!((7000..=9000).contains(&web.seen()[before..].iter().map(billed).sum::<u64>()));
    }
    refusal(client.execute("threads/create", json!({"directive": "slip"})), "invalid_item");
    let unpriced = client.execute("threads/create", json!({"directive": "spend", "model": "other"}));
    assert!(refusal(unpriced, "limit").contains("no price is known"));
}

#[test]
fn spending_needs_an_approval_whose_ceiling_holds_and_no_other_tool_is_a_provider() {
    let web = provider(|_, _| Say::text("done"));
    let (world, mut client) = world(&web, &[("job", "", "")]);
    world.write("home/.ai/config.yaml", "threads: {ceiling: {tokens: 1500}, tiers: {default: {provider: llm/openai, model: m}}, models: {m: {max_output: 100}}}");
    let mut start = |more: Value| client.execute("threads/create", more);
    refusal(start(json!({"directive": "job"})), "needs_approval");
    assert!(world.approve("llm/openai").contains("$5.00 and 1500 tokens a day"));
    let (first, second) = (data(start(json!({"directive": "job"}))), data(start(json!({"directive": "job"}))));
    assert_eq!((&first["result"], &second["state"]), (&json!("done"), &json!("limit")));
    assert!(
        refusal(start(json!({"directive": "job", "provider": "core/system"})), "invalid_parameters")
            .contains("not a provider")
    );
    assert_eq!(web.seen().len(), 1);
}

#[test]
fn a_providers_faults_give_a_clear_state_and_lose_nothing() {
    for wire in WIRES {
        let web = provider(|turn, earlier| match earlier {
            0 => Say::Raw(Response::new(429, "{}").header("Retry-After", 0)),
            1 => Say::Raw(Response::new(529, "{}").header("Retry-After", 0)),
            2 => Say::Calls(vec![
                ("execute", r#"{"item_id": "#.into()),
                ("explode", "{}".into()),
                ("execute", r#"{"item_id":"note"}"#.into()),
            ]),
            3..6 => Say::Cut,
            6 => Say::Raw(Response::new(401, "bad key-of-the-test")),
            _ => Say::text(Value::from_iter(turn.results.iter().map(|result| result["code"].clone()))),
        });
        let (world, mut client) = world(&web, &[("job", NOTER, "")]);
        let thread = create(&mut client, "job", wire);
        assert!(thread["state"] == "failed" && thread["error"].as_str().unwrap().contains("cut"), "{thread}");
        let refused = on(&mut client, "resume", &thread).to_string();
        assert!(refused.contains("401") && !refused.contains("key-of-the-test"), "{refused}");
        assert_eq!(on(&mut client, "resume", &thread)["result"], r#"["invalid_parameters","not_found",null]"#);
        assert_eq!(notes(&world), 1);
    }
}

#[test]
fn a_missing_key_and_an_absent_provider_are_named() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let world = World::new(">>> project/.ai/directives/job.md\n# Job\n<directive/>")
        .env("OPENAI_BASE_URL", format!("http://{closed}"));
    let mut client = world.signed();
    for (wire, cause) in [("anthropic", "ANTHROPIC_API_KEY is not set"), ("openai", "refused")] {
        world.approve(&format!("llm/{wire}"));
        let thread = create(&mut client, "job", wire);
        assert_eq!((&thread["state"], &thread["usage"]["tokens"]), (&json!("failed"), &json!(0)));
        assert!(thread["error"].as_str().unwrap().contains(cause), "{thread}");
    }
}

#[test]
fn a_killed_thread_is_interrupted_and_any_server_can_cancel_one() {
    let web = provider(|turn, _| match turn.number {
        0 => Say::execute([("note", json!({"until": 99}))]),
        _ => Say::text(&turn.results[0]["error"]),
    });
    let (world, mut client) = world(&web, &[("job", NOTER, "")]);
    let mut start = || data(client.execute("threads/create", json!({"directive": "job", "model": "m", "wait": false})));
    let (killed, cancelled, mut other) = (start(), start(), world.serve());
    eventually(|| notes(&world) == 2);
    assert_eq!(on(&mut other, "get", &killed)["state"], "running");
    refusal(other.execute("threads/resume", json!({"thread_id": killed["thread_id"]})), "denied");
    assert_eq!(on(&mut other, "cancel", &cancelled)["state"], "cancelled");
    drop(client);
    assert_eq!(on(&mut other, "get", &killed)["state"], "interrupted");
    for thread in [killed, cancelled] {
        assert!(on(&mut other, "resume", &thread)["result"].as_str().unwrap().contains("outcome is unknown"));
    }
    assert_eq!(notes(&world), 2);
}

/// A kill leaves a prefix of the log, perhaps with half a line. Each one is tried.
#[test]
fn a_thread_stopped_at_any_event_resumes_and_repeats_no_call() {
    let web = provider(|turn, _| match (&*turn.directive, turn.number, turn.body.to_string().contains("THE GIST")) {
        ("", ..) => Say::text("THE GIST"),
        ("leaf", ..) => Say::text("done"),
        (_, 0, false) => Say::execute([("note", json!({})), ("note", json!({})), spawn("leaf")]),
        (_, _, false) => Say::execute([("long", json!({}))]),
        (_, 0, true) => Say::text("no JSON"),
        _ => Say::text(r#"{"sum": 2}"#),
    });
    let (world, mut client) =
        world(&web, &[("job", SPAWNER, r#"<outputs><output name="sum" type="integer"/></outputs>"#), ("leaf", "", "")]);
    let thread = data(client.execute("threads/create", json!({"directive": "job", "model": "small"})));
    let path = format!("{LOG}/{}.jsonl", thread["thread_id"].as_str().unwrap());
    let log = world.read(&path);
    for kind in ["briefed", "asked", "replied", "called", "spawned", "returned", "summarized", "corrected", "ended"] {
        assert!(log.contains(&format!(r#""event":"{kind}""#)), "no {kind} in {thread}");
    }
    for (end, _) in log.match_indices('\n').skip(1) {
        world.write(&path, &log[..(end + 20).min(log.len())]);
        let first_turn = log[..end].split(r#""event":"replied""#).nth(1).unwrap_or_default();
        let started = (0..2).filter(|index| first_turn.contains(&format!(r#""called","index":{index}"#))).count();
        let before = notes(&world);
        assert_eq!(on(&mut client, "resume", &thread)["result"], json!({"sum": 2}), "{}", &log[..end]);
        assert_eq!(notes(&world) - before, 2 - started);
    }
}

#[test]
fn a_thread_runs_its_typed_steps_and_a_childs_stay_within_its_parents_permissions() {
    let web = provider(|turn, _| match (&*turn.directive, turn.number) {
        ("parent", 0) => Say::execute([
            spawn("typed"),
            ("llm/openai", json!({"model": "m", "messages": [{"role": "user", "text": "Hi"}]})),
        ]),
        ("parent", _) => Say::text(json!([turn.results[0]["data"]["code"], turn.results[1]["code"]])),
        _ => Say::text("a b; $(x)"),
    });
    let by_step =
        r#"<step name="child" type="tool" tool="threads/create"><param name="directive">typed</param></step>"#;
    let steps =
        r#"<step name="word">Pick one.</step><step name="keep" type="command">echo {step:word} >> out/notes</step>"#;
    let (world, mut client) = world(
        &web,
        &[
            ("typed", r#"<permissions><write path="out"/></permissions>"#, steps),
            ("parent", SPAWNER, ""),
            ("stepper", SPAWNER, by_step),
        ],
    );
    let waiting = create(&mut client, "typed", "openai");
    assert_eq!((&waiting["state"], &waiting["code"]), (&json!("interrupted"), &json!("needs_approval")));
    world.approve("typed");
    assert_eq!(on(&mut client, "resume", &waiting)["state"], "completed");
    assert_eq!(create(&mut client, "parent", "openai")["result"], r#"["denied","denied"]"#);
    assert_eq!(create(&mut client, "stepper", "openai")["result"]["child"]["code"], "denied");
    assert_eq!(world.read("project/out/notes"), "a b; $(x)\n");
}

#[test]
fn the_bundled_plan_runs_its_parts_in_child_threads() {
    let web = provider(|turn, _| match (&*turn.directive, turn.number) {
        ("meta/plan", 0) => {
            Say::execute([("threads/create", json!({"directive": "meta/task", "inputs": {"task": "Note it"}}))])
        }
        ("meta/task", 0) => Say::execute([("note", json!({}))]),
        ("meta/verify" | "meta/improve", _) => {
            Say::text(r#"{"passed": true, "findings": [], "cause": "", "content": ""}"#)
        }
        _ => Say::text(r#"{"done": true, "summary": "Noted"}"#),
    });
    let (world, mut client) = world(&web, &[]);
    let mut run = |id: &str, inputs| {
        data(client.execute("threads/create", json!({"directive": id, "inputs": inputs, "model": "m"})))
    };
    let planned = run("meta/plan", json!({"job": "Take a note"}));
    assert_eq!((&planned["result"]["done"], &planned["usage"]["spawns"], notes(&world)), (&json!(true), &json!(1), 1));
    assert_eq!(run("meta/verify", json!({"goal": "A note", "claim": "Noted"}))["state"], "completed");
    assert_eq!(run("meta/improve", json!({"directive": "meta/plan", "transcript": "[model] …"}))["state"], "completed");
}

#[test]
fn a_provider_that_refuses_fails_the_thread_with_its_reason() {
    let openai = |reason| vec![json!({"choices": [{"delta": {"content": "I"}, "finish_reason": reason}]})];
    let anthropic = |reason| {
        vec![
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "I"}}),
            json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
            json!({"type": "message_stop"}),
        ]
    };
    for (wire, events, reason) in [
        ("openai", openai("content_filter"), Some("content_filter")),
        ("anthropic", anthropic("refusal"), Some("refusal")),
        ("openai", openai("stop"), None),
        ("anthropic", anthropic("end_turn"), None),
    ] {
        let stream = String::from_iter(events.iter().map(|event| format!("data: {event}\n\n")));
        let web =
            provider(move |_, _| Say::Raw(Response::new(200, &stream).header("Content-Type", "text/event-stream")));
        let (_world, mut client) = world(&web, &[("job", "", "")]);
        let thread = create(&mut client, "job", wire);
        assert_eq!(thread["state"], if reason.is_some() { "failed" } else { "completed" }, "{thread}");
        assert!(reason.is_none_or(|reason| thread.to_string().contains(reason)), "{thread}");
    }
}

#[test]
fn cancelling_a_thread_stops_a_descendant_that_was_resumed_by_itself() {
    let web = provider(|turn, _| match &*turn.directive {
        "parent" => Say::execute([spawn("child")]),
        "child" => Say::execute([spawn("leaf")]),
        _ => Say::execute([("note", json!({"until": 99}))]),
    });
    let (world, mut client) = world(&web, &[("parent", SPAWNER, ""), ("child", SPAWNER, ""), ("leaf", NOTER, "")]);
    let mut start = |id| data(client.execute("threads/create", json!({"directive": id, "model": "m", "wait": false})));
    let parent = start("parent");
    eventually(|| notes(&world) == 1);
    drop(client);

    let (mut second, mut third) = (world.serve(), world.serve());
    let all = data(second.run("threads/list"))["threads"].take();
    let leaf = all.as_array().unwrap().iter().find(|thread| thread["directive"] == "leaf").unwrap();
    data(second.execute("threads/resume", json!({"thread_id": leaf["thread_id"], "wait": false})));
    let stranger = data(second.execute("threads/create", json!({"directive": "leaf", "model": "m", "wait": false})));
    eventually(|| notes(&world) == 3);
    on(&mut third, "cancel", &parent);
    for thread in all.as_array().unwrap() {
        eventually(|| on(&mut third, "get", thread)["state"] == "cancelled");
    }
    assert_eq!(on(&mut third, "get", &stranger)["state"], "running");
}
