//! Between tools, steps and scripts, data is whole and exact, or the call fails.

use serde_json::{Value, json};

use crate::support::*;

const WRITES: &str = r#"<permissions><write path="out"/><execute resource="tool" id="*"/></permissions>"#;

fn script(client: &mut Client, code: &str) -> Value {
    client.execute("core/code", json!({"code": code}))
}

fn put() -> String {
    shell_tool("put", "{write: [out]}", r#"printf %s "$RYE_PARAM_text" > out/file"#) + "\n>>> project/out/file\nold"
}

#[test]
fn a_script_and_a_step_get_all_of_a_list_and_a_file_and_only_a_model_gets_pages() {
    let steps = r#"<step name="a" type="tool" tool="core/files"><param name="path">big.txt</param></step>
        <step type="tool" tool="put"><param name="text">{step:a.content}</param></step>"#;
    let (world, text) =
        (World::new(&(put() + &directive("copy", "", WRITES, steps))), "A line of text.\n".repeat(4100));
    (0..500).for_each(|number| world.write(&format!("project/many/{number}.txt"), "needle"));
    world.write("project/big.txt", &text);
    let mut client = world.signed();
    ["put", "copy"].iter().for_each(|id| drop(world.approve(id)));

    let code =
        "return [core.files({path: 'many'}).files.length, core.files({path: 'many', pattern: 'needle'}).matches.length,
        core.files({path: 'big.txt'}).content.length]";
    assert_eq!(data(script(&mut client, code))["result"], json!([500, 500, text.len()]));
    data(client.run("copy"));
    assert!(world.read("project/out/file") == text);
    for path in ["many", "big.txt"] {
        assert!(data(client.execute("core/files", json!({"path": path})))["next_offset"].is_u64());
    }
}

#[test]
fn text_that_holds_a_secrets_value_is_copied_exactly_and_a_marker_is_never_written() {
    let steps = r#"<step name="a" type="command">cat compose.yaml</step>
        <step type="command">printf %s {step:a.stdout} > out/file</step>"#;
    let user = shell_tool("user", "{secrets: [DB_PASSWORD, TOKEN]}", r#"echo "$DB_PASSWORD $TOKEN""#);
    let world = World::new(&[put(), user, directive("copy", "", WRITES, steps)].concat());
    let (world, text) = (
        world.env("DB_PASSWORD", "postgres").env("TOKEN", "t0ken-0f-the-test"),
        "image: postgres:16\nkey: t0ken-0f-the-test\n",
    );
    world.write("project/compose.yaml", text);
    world.write("project/.ai/knowledge/plain.md", "# Plain\nimage: postgres:16\n");
    world.write("project/.ai/knowledge/keyed.md", "# Keyed\nkey: t0ken-0f-the-test\n");
    let mut client = world.signed();
    ["put", "copy", "user"].iter().for_each(|id| drop(world.approve(id)));
    assert_eq!(data(client.run("user"))["stdout"], "[redacted DB_PASSWORD] [redacted TOKEN]\n");

    data(script(&mut client, "call('put', {text: core.files({path: 'compose.yaml'}).content})"));
    assert_eq!(world.read("project/out/file"), text);
    world.write("project/out/file", "");
    data(client.run("copy"));
    assert_eq!(world.read("project/out/file"), text);

    let mut save_again = |id: &str| {
        let content = client.load(id)["content"].take();
        client.execute(
            "core/save",
            json!({"item_type": "knowledge", "item_id": id, "content": content, "overwrite": true}),
        )
    };
    data(save_again("plain"));
    assert!(refusal(save_again("keyed"), "invalid_parameters").contains("marker of the redacted secret TOKEN"));
    refusal(client.execute("put", json!({"text": "key: [redacted TOKEN]"})), "invalid_parameters");
    assert!(world.read("project/.ai/knowledge/plain.md").contains("image: postgres:16"));
    assert!(world.read("project/.ai/knowledge/keyed.md").contains("key: t0ken-0f-the-test"));
    assert_eq!(world.read("project/out/file"), text);
}

#[test]
fn a_dry_run_among_the_parameters_never_runs_the_tool_for_real() {
    let world = World::new(&put());
    let mut client = world.signed();
    world.approve("put");
    for spelling in [json!("True"), json!(1), json!("yes"), json!(true), json!("maybe"), json!([])] {
        let result = client.execute("put", json!({"text": "new", "dry_run": spelling}));
        assert_eq!(world.read("project/out/file"), "old\n", "{spelling}: {result}");
    }
    data(client.execute("put", json!({"text": "new", "dry_run": false})));
    assert_eq!(world.read("project/out/file"), "new");
}

#[test]
fn a_shell_tool_gets_a_long_parameter_or_is_not_started() {
    let world = World::new(&put());
    let mut client = world.signed();
    world.approve("put");
    for (text, must_arrive) in [("x".repeat(100_000), true), ("y".repeat(200_000), false), ("a\0b".into(), false)] {
        let (before, result) = (world.read("project/out/file"), client.execute("put", json!({"text": text})));
        let has_run = result["status"] == "success";
        assert!(has_run || !must_arrive, "{result}");
        assert!(world.read("project/out/file") == if has_run { text } else { before }, "{result}");
    }
}

const IDS: [&str; 4] = ["7", "1234567890123456789", "123456789012345678901234", "0.1234567890123456789012"];

fn records() -> (Web, String) {
    let web = Web::new(|request, _| {
        Response::new(200, format!(r#"{{"id": {}}}"#, &request.url[1..])).header("Content-Type", "application/json")
    });
    let tool = format!("\n>>> project/.ai/tools/get.yaml\ndescription: Get\nconfig: {{url: '{}/{{id}}'}}", web.url());
    (web, tool)
}

#[test]
fn a_long_number_keeps_its_digits_through_an_api_a_script_and_a_yaml_file() {
    let (web, tool) = records();
    let fixed =
        format!("description: Get one\ninput_schema: {{type: object, properties: {{id: {{default: {}}}}}}}", IDS[2]);
    let world = World::new(&format!("{tool}\n>>> project/.ai/tools/fixed.yaml\nexecutor_id: get\n{fixed}"));
    let mut client = world.signed();
    ["get", "fixed"].iter().for_each(|id| drop(world.approve(id)));
    for id in IDS {
        let result = script(&mut client, &format!("return call('get', call('get', {{id: '{id}'}}))"));
        assert_eq!(data(result)["result"]["id"].to_string(), id);
        assert_eq!(web.seen().last().unwrap().url, format!("/{id}"));
    }
    assert_eq!(data(client.run("fixed"))["id"].to_string(), IDS[2]);
    // A literal is rounded before the script runs, so it is not sent.
    let (requests, result) = (web.seen().len(), script(&mut client, &format!("call('get', {{id: {}}})", IDS[1])));
    assert!(result["status"] == "error" && web.seen().len() == requests, "{result}");
}

#[test]
#[ignore = "needs Node"]
fn a_javascript_tool_passes_on_a_long_number() {
    let world =
        World::new(">>> project/.ai/tools/pass.mjs\n// Pass it on\nexport const execute = ({ id }) => ({ id });");
    let mut client = world.signed();
    for id in IDS {
        assert_eq!(data(client.execute("pass", json!({"id": id.parse::<Value>().unwrap()})))["id"].to_string(), id);
    }
}

#[test]
fn the_next_step_gets_the_bytes_that_a_step_printed_or_fails() {
    let steps =
        r#"<step name="a" type="command">cat in</step><step type="command">printf %s {step:a} > out/file</step>"#;
    let world = World::new(&(put() + &directive("copy", "", WRITES, steps)));
    let mut client = world.signed();
    world.approve("copy");
    for printed in ["café", r#"{"b": 123456789012345678901234,  "a": 1.10}"#, "1.10", r#""quoted""#] {
        world.write("project/in", printed);
        data(client.run("copy"));
        assert_eq!(world.read("project/out/file"), printed);
    }
    world.write("project/in", b"caf\xe9");
    let result = client.run("copy");
    assert!(result["status"] == "error" && result.to_string().contains("UTF-8"), "{result}");
    assert_eq!(world.read("project/out/file"), r#""quoted""#);
}

#[test]
fn a_search_finds_the_match_in_any_text_file_or_names_the_file() {
    let world =
        World::new(">>> project/plain.txt\nthe needle\n>>> project/.gitignore\n*.tmp\n>>> project/a.tmp\nneedle");
    world.write("project/large.log", "Nothing happened here.\n".repeat(420_000) + "the needle\n");
    world.write("project/wide.txt", Vec::from_iter("\u{feff}the needle\r\n".encode_utf16().flat_map(u16::to_le_bytes)));
    world.write("project/latin.txt", b"caf\xe9 needle\n");
    world.write("project/binary.bin", b"\0\0\x01needle\n");
    let mut client = world.serve();
    let found = data(client.execute("core/files", json!({"pattern": "needle"})));
    for file in ["plain.txt", "large.log", "wide.txt", "latin.txt"] {
        assert!(found["matches"].to_string().contains(file), "{file}: {found}");
    }
    assert!(found.to_string().contains("binary.bin"), "{found}");
    let none = data(client.execute("core/files", json!({"pattern": "thread", "path": "large.log"})));
    assert_eq!((&none["matches"], &none["not_searched"]), (&json!([]), &Value::Null));
}

#[test]
fn a_warning_on_standard_error_comes_beside_the_data() {
    let tools = [("warns", "echo 'only 3 of 9 were read' >&2; echo '[1]'"), ("quiet", "echo '[1]'")];
    let python = "\n>>> project/.ai/tools/py.py\n'Warn'\nimport sys\ndef execute(params):\n    print('stale', file=sys.stderr)\n    return [1]";
    let world = World::new(&(tools.map(|(id, script)| shell_tool(id, "{}", script)).concat() + python));
    let mut client = world.signed();
    for (id, warning) in [("warns", json!("only 3 of 9 were read\n")), ("py", json!("stale\n")), ("quiet", Value::Null)]
    {
        let result = client.run(id);
        assert_eq!((&result["data"], &result["stderr"]), (&json!([1]), &warning), "{result}");
    }
}
