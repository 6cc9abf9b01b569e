//! Bad files and bad calls get a clear error, and the server goes on.

use serde_json::json;

use crate::support::*;

#[test]
fn bad_files_are_named_with_line_and_cause_and_the_rest_are_found() {
    let world = World::new(
        ">>> project/.ai/tools/good.sh\n# Polish the zeppelin\ncat
>>> project/.ai/tools/malformed.yaml\ndescription: ok\nconfig: [1, 2\nother: 3
>>> project/.ai/directives/unclosed.md\n# Title\n\n<directive name=\"x\">\n<process>
>>> project/.ai/directives/prose.md\nOnly words.
>>> project/.ai/knowledge/open.md\n---\ntitle: Never closed",
    );
    let tools = |name: &str, content: Vec<u8>| world.write(&format!("project/.ai/tools/{name}"), content);
    tools("binary.py", b"# Fine so far\n\xff\xfe\0\0".into());
    tools("huge.sh", vec![b'#'; 3 << 20]);
    tools("deep.yaml", format!("description: x\nconfig: {}", "[".repeat(100_000)).into());
    let laughs = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    tools("laughs.yaml", format!("a0: &a0 [x]\n{}", laughs.collect::<String>()).into());
    world.write(
        "project/.ai/directives/nested.md",
        format!("<directive>{}{}</directive>", "<a>".repeat(50_000), "</a>".repeat(50_000)),
    );
    rustix::fs::mkfifoat(rustix::fs::CWD, world.path("project/.ai/knowledge/pipe.md"), rustix::fs::Mode::RUSR).unwrap();

    let mut client = world.serve();
    let found = client.search("zeppelin");
    assert_eq!((&found["results"][0]["id"], &found["problems"]["count"]), (&json!("good"), &json!(10)));
    insta::assert_snapshot!(
        world.scrub(client.call("help", json!({"topic": "problems"}))["content"].as_str().unwrap())
    );
    refusal(client.load("huge"), "too_large");
    for id in ["malformed", "binary", "deep", "laughs", "nested", "unclosed"] {
        refusal(client.load(id), "invalid_item");
    }
    assert_eq!(client.sign("*")["signed"], json!(["good"]));
    data(client.run("good"));
}

#[test]
fn sign_reports_every_problem_at_once() {
    let world = World::new(
        ">>> project/.ai/tools/many.py
__executor_id__ = 'runtimes/cobol'
CONFIG_SCHEMA = {'type': 'objekt'}
PERMISSIONS = {'netwrok': True}
CONFIG = make()
def execute(params:
>>> project/.ai/tools/a.yaml\ndescription: A\nexecutor_id: b
>>> project/.ai/tools/b.yaml\ndescription: B\nexecutor_id: a
>>> project/.ai/tools/host.yaml\ndescription: Host\nconfig:\n  url: https://{host}.example.com/
>>> project/.ai/tools/remote.yaml\ndescription: Ref\nconfig: {command: cat}\ninput_schema: {$ref: 'file:///nowhere.json'}
>>> project/.ai/tools/via_native.yaml\ndescription: Native\nexecutor_id: core/save",
    );
    let before = world.read("project/.ai/tools/many.py");
    let mut client = world.serve();
    let errors = ["many", "a", "host", "remote", "via_native"].map(|id| refusal(client.sign(id), "invalid_item"));
    insta::assert_snapshot!(world.scrub(errors.join("\n\n")));
    assert_eq!(world.read("project/.ai/tools/many.py"), before);
    assert_eq!(client.sign("*")["failed"].as_array().unwrap().len(), 6);
}

#[test]
fn a_chain_may_have_ten_links_and_no_more() {
    let world = World::new(">>> project/.ai/tools/l1.yaml\ndescription: First\nconfig: {command: echo, args: ['1']}");
    (2..=10).for_each(|n| {
        world.write(&format!("project/.ai/tools/l{n}.yaml"), format!("description: Link\nexecutor_id: l{}\n", n - 1))
    });
    let mut client = world.serve();
    client.sign("*");
    assert_eq!(data(client.run("l9")), 1);
    assert!(refusal(client.sign("l10"), "invalid_item").contains("longer than 10"));
}

#[test]
fn deep_or_explosive_source_is_refused() {
    let world = World::new("");
    let doubling: String = (1..60).map(|n| format!("a{n} = [a{0}, a{0}]\n", n - 1)).collect();
    world.write("project/.ai/tools/double.py", format!("'Doubles'\na0 = 'x'\n{doubling}CONFIG = a59\n"));
    world.write(
        "project/.ai/tools/deep.js",
        format!("// Deep\nexport const CONFIG = {}{};", "[".repeat(20_000), "]".repeat(20_000)),
    );
    world
        .write("project/.ai/tools/loop.yaml", "description: Loop\nconfig: {command: cat}\ninput_schema: {$ref: '#'}\n");
    let mut client = world.serve();
    for id in ["double", "deep"] {
        assert!(refusal(client.sign(id), "invalid_item").contains("too large, or nests"));
    }
    client.sign("loop");
    data(client.run("loop"));
}

#[test]
fn wrong_calls_say_what_to_do() {
    let world = World::new(
        ">>> project/.ai/tools/ops/deploy.yaml\ndescription: Deploy\nconfig: {command: no-such-program}
>>> project/.ai/tools/snake.py\n'Needs Python'
>>> project/.ai/tools/camel.pl\n# Perl",
    );
    let world = world.env("RYE_PYTHON", "python9");
    let mut client = world.signed();
    let calls = [
        ("execute", json!({"item_id": "../../secret"}), "invalid_parameters"),
        ("load", json!({"item_id": "/etc/hostname"}), "invalid_parameters"),
        ("execute", json!({"item_id": "ops/deplyo"}), "not_found"),
        ("load", json!({"item_id": "camel"}), "not_found"),
        ("execute", json!({"item_id": "deploy"}), "failed"),
        ("execute", json!({"item_id": "snake"}), "failed"),
        ("execute", json!({"item_id": "deploy", "path": "x"}), "invalid_parameters"),
        ("execute", json!({"item_id": "deploy", "parameters": [1]}), "invalid_parameters"),
        ("search", json!({"qeury": "x"}), "invalid_parameters"),
        ("search", json!({"query": "x", "item_type": "gadget"}), "invalid_parameters"),
        ("search", json!({"query": "x", "project_path": "/no/such/folder"}), "invalid_parameters"),
        ("search", json!({"query": "x ".repeat(9000)}), "too_large"),
        ("load", json!({"item_id": "deploy", "version": "9"}), "not_found"),
        ("deploy", json!({}), "not_found"),
    ];
    let errors = calls.map(|(tool, arguments, code)| refusal(client.call(tool, arguments), code));
    insta::assert_snapshot!(world.scrub(errors.join("\n\n")));
    let deep =
        format!(r#"{{"item_id":"deploy","parameters":{}"]\"["{}}}"#, r#"{"a":["#.repeat(3000), "]}".repeat(3000));
    let mut client = Client::start(world.command(), Era::Legacy("2025-11-25"), false);
    client.write_line("not json");
    client.write_line(&format!(
        r#"{{"jsonrpc":"2.0","id":99,"method":"tools/call","params":{{"name":"execute","arguments":{deep}}}}}"#
    ));
    refusal(Client::unpack(&client.wait(99)), "too_large");
    assert_eq!(client.find("deploy")[0], "ops/deploy");
}

#[test]
fn slips_that_would_be_ignored_are_pointed_out() {
    let world = World::new(
        ">>> project/.ai/tools/a.yaml
description: A
permisions: {network: true}
parameters: [{name: limit, type: integer, default: 10}]
config: {command: echo, args: ['{limt}'], timout: 1}
>>> project/.ai/tools/b.py\n'B'\nPERMISSION = {}\n# input_schema: {}\ndef execute(params): pass
>>> project/.ai/directives/c.md
# C
<directive><inputs><input name='who' requierd='true'/></inputs><process><stpe>{input:woh}</stpe></process></directive>
>>> project/.ai/tools/d.py\n'D'\nCONFIG_SCHEMA = {}\nCONFIG_SCHEMA['required'] = ['a']
>>> project/.ai/tools/e.js\n// E\nfunction execute(params) {}
>>> project/.ai/tools/f.py\n'F'\ndef execute(params)\n    pass
>>> project/.ai/tools/g.yaml
description: G
executor_id: runtimes/shell
parameters: [{name: n}]
config: {command: \"cat <<'END'\\n{n}\\nEND\"}",
    );
    let mut client = world.serve();
    insta::assert_snapshot!(world.scrub(client.sign("*")));
    assert!(refusal(client.execute("a", json!({"limt": 3})), "invalid_parameters").contains("slip for `limit`"));
}
