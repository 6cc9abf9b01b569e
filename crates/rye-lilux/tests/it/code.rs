//! Code Mode.

use serde_json::{Value, json};

use crate::support::*;

const TOOLS: &str = r#"
>>> project/.ai/tools/my-math/add.two.sh
# ---
# description: Add two numbers
# input_schema: {type: object, properties: {a: {type: integer, description: "The first */"}, b: {type: integer, default: 1}, how: {enum: [fast, slow]}, more: {type: array, items: {properties: {x-y: {type: [string, "null"]}}}}}, required: [a]}
# ---
echo $((RYE_PARAM_a + RYE_PARAM_b))
>>> project/.ai/tools/fail.sh
# Fail
echo "no luck" >&2; exit 3
>>> project/.ai/tools/big.py
"""Return much."""
def execute(params): return "x" * 100_000
>>> project/.ai/tools/note.sh
# ---
# description: Write a note
# permissions: {write: [out], secrets: [TOKEN]}
# ---
echo a >> out/note; echo "\"$TOKEN\""
>>> project/.ai/tools/meet.sh
# ---
# description: Wait until three have come
# permissions: {write: [out]}
# ---
touch out/$RYE_PARAM_n; for _ in $(seq 600); do [ "$(ls out | wc -l)" = 3 ] && echo true && exit; sleep 0.05; done
"#;

fn code(client: &mut Client, code: &str) -> Value {
    client.execute("core/code", json!({"code": code}))
}

fn result(client: &mut Client, script: &str) -> Value {
    data(code(client, script))["result"].take()
}

#[test]
fn a_script_calls_tools_in_either_style_and_only_its_result_and_logs_come_back() {
    let world = World::new(TOOLS);
    let mut client = world.signed();
    let script = r#"
        const sums = [call("add.two", {a: 1}), await call("my-math/add.two", {a: 2}), my_math.add_two({a: 3}), await my_math["add.two"]({a: 4})];
        console.log("sums", sums); console.error(new Error("é"));
        await new Promise((resolve) => setTimeout(resolve, 1));
        let caught; try { call("fail") } catch (error) { caught = [error.code, error.data.return_code] }
        return {sums, caught, length: call("big").length, found: search("add two numbers")[0].id, set: new Set([1n])} // end"#;
    let expected = json!({"sums": [2, 3, 4, 5], "caught": ["failed", 3], "length": 100_000, "found": "my-math/add.two", "set": [1]});
    assert_eq!(
        data(code(&mut client, script)),
        json!({"result": expected, "logs": ["sums [2,3,4,5]", "[ERROR] Error: é"]})
    );
    assert_eq!(
        [result(&mut client, "leak = 1"), result(&mut client, "return typeof leak")],
        [json!(null), json!("undefined")]
    );

    world.approve("meet");
    assert_eq!(result(&mut client, "return callAll([1, 2, 3].map((n) => ['meet', {n}]))"), json!([true, true, true]));
    let audited = data(client.execute("core/audit", json!({"item_id": "my-math/*", "action": "execute"})));
    assert_eq!(audited["entries"].as_array().unwrap().len(), 4);

    let signatures =
        data(client.execute("core/code", json!({"signatures": ["my-math/add.two", "fail"]})))["signatures"].take();
    assert!(
        signatures
            .as_str()
            .unwrap()
            .starts_with(result(&mut client, "return __getToolInterface('my_math.add_two')").as_str().unwrap())
    );
    insta::assert_snapshot!(signatures.as_str().unwrap());
}

#[test]
fn an_error_gives_the_scripts_line_and_the_failing_call() {
    let world = World::new(TOOLS);
    let mut client = world.signed();
    let errors = [
        "let a = 1;\nlet b = ;",
        "const f = () => {\r\n  return null.x;\r\n};\r\nf()",
        "call('add.two', {a: 1});\nconsole.log('so far');\nfor (const a of ['one']) {\n  await my_math.add_two({a});\n}",
        "\ncallAll([['add.two', {a: 1}], ['fail']])",
        "my_math.add_too({a: 1})",
        "return fetch('http://a.test')",
        "throw {why: 1}",
        "const a = {}; a.a = a; return a",
    ];
    insta::assert_snapshot!(world.scrub(Value::from_iter(errors.map(|script| code(&mut client, script)))));
}

#[test]
fn a_tool_that_needs_approval_stops_the_script_and_says_what_had_run() {
    let world = World::new(TOOLS).env("TOKEN", "canary");
    let mut client = world.signed();
    let script = "call('add.two', {a: 1}); call('add.two', {a: 2});\ntry { call('note') } catch {}\nreturn call('add.two', {a: 3})";
    let stopped = code(&mut client, script);
    assert_eq!(
        (&stopped["line"], &stopped["calls_made"]),
        (&json!(2), &json!([{"id": "add.two", "outcome": "success", "count": 2}]))
    );
    assert!(world.scrub(refusal(stopped, "needs_approval")).contains("rye-lilux approve note"));

    // The person takes longer than the script may.
    let mut asking = Client::start(world.command(), Era::Modern, true);
    asking.person = Box::new(|_| {
        std::thread::sleep(std::time::Duration::from_millis(3100));
        json!({"action": "accept", "content": {"answer": "approve"}})
    });
    assert_eq!(data(asking.execute("core/code", json!({"code": script, "timeout": 3})))["result"], 4);
    assert_eq!(world.read("project/out/note"), "a\n");
}

#[test]
fn a_script_has_nothing_of_its_own_and_sees_no_secret() {
    let world = World::new(TOOLS).env("TOKEN", "canary");
    let mut client = world.signed();
    world.approve("note");
    let probe = "return [typeof require, typeof process, typeof fetch, typeof std, typeof os, await import('os').catch(() => 'undefined')]";
    assert_eq!(result(&mut client, probe), json!(vec!["undefined"; 6]));
    assert_eq!(
        result(&mut client, "return [...call('note')].join(' ').replaceAll(' ', '').length"),
        "[redactedTOKEN]".len()
    );

    // An idle worker outlives a cancellation, so the second note shows that this one has the script.
    let endless = json!({"item_id": "core/code", "parameters": {"code": "call('note'); for (;;);"}});
    let id = client.send("tools/call", json!({"name": "execute", "arguments": endless}));
    eventually(|| world.read("project/out/note") == "a\na\n");
    let [worker] = &workers(&client)[..] else { panic!("the first worker is used again") };
    let status = std::fs::read_to_string(worker.join("status")).unwrap();
    assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"), "{status}");
    assert_eq!(std::fs::read(worker.join("environ")).unwrap(), b"");
    client.write(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    eventually(|| workers(&client).is_empty());

    let world = World::new("").env("LILUX_LANDLOCK_ABI", 0);
    refusal(code(&mut world.serve(), "return 1"), "needs_approval");
}

/// The folders in `/proc` of a server's workers.
fn workers(client: &Client) -> Vec<std::path::PathBuf> {
    let parent = |pid: &str| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:\t"))?.to_owned())
    };
    let is_ours = |pid: String| {
        std::iter::successors(Some(pid), |pid| parent(pid)).any(|pid| pid == client.server.id().to_string())
    };
    let is_worker = |folder: &std::path::Path| {
        std::fs::read(folder.join("cmdline")).is_ok_and(|line| line.ends_with(b"--lilux-worker\0code\0"))
    };
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    all.filter(|entry| is_worker(&entry.path()) && is_ours(entry.file_name().to_string_lossy().into()))
        .map(|entry| entry.path())
        .collect()
}

#[test]
fn runaway_scripts_end_while_other_calls_are_served() {
    let world = World::new(&format!("{TOOLS}\n>>> project/.ai/tools/nap.sh\n# Nap\nsleep 58.{}", std::process::id()));
    let mut client = world.signed();
    for (script, seconds, expected) in [
        ("for (;;) { try { for (;;); } catch {} }", 0.5, "timeout"),
        ("const a = Array(1e5).fill('x'); for (;;) JSON.stringify(a)", 0.5, "timeout"),
        ("/(a+)+$/.test('a'.repeat(64) + 'b')", 0.5, "timeout"),
        ("for (;;) console.log('x'.repeat(999))", 0.5, "timeout"),
        ("const again = () => Promise.resolve().then(again); await again()", 0.5, "timeout|limit"),
        ("await new Promise((done) => setTimeout(done, 1e9))", 0.5, "timeout"),
        ("call('nap')", 0.5, "timeout"),
        ("const all = []; for (;;) all.push(new Uint8Array(1e7).fill(1))", 60.0, "limit"),
        ("const f = () => f() + 1; f()", 60.0, "limit"),
        ("let a = []; for (let n = 0; n < 1e5; n++) a = [a]; return a", 60.0, "limit"),
        ("await new Promise(() => {})", 60.0, "failed"),
        ("return 'x'.repeat(17 << 20)", 60.0, "too_large"),
        ("callAll(Array(2001).fill(['core/system']))", 60.0, "limit"),
        (
            "const code = 'call(`core/code`, {code: params.code, params})'; call('core/code', {code, params: {code}})",
            60.0,
            "limit",
        ),
    ] {
        let parameters = json!({"code": script, "timeout": seconds});
        let runaway = client.send(
            "tools/call",
            json!({"name": "execute", "arguments": {"item_id": "core/code", "parameters": parameters}}),
        );
        let other = client.send("tools/call", json!({"name": "help", "arguments": {}}));
        let mut answers = std::collections::HashMap::new();
        while answers.len() < 2 {
            let mut message = client.next();
            answers.extend(message["id"].as_u64().map(|id| (id, Client::unpack(&message["result"].take()))));
        }
        assert!(answers[&other]["content"].is_string());
        assert!(expected.split('|').any(|code| answers[&runaway]["code"] == code), "{script}: {:#}", answers[&runaway]);
        eventually(|| workers(&client).is_empty() && processes(&format!("sleep\x0058.{}", std::process::id())) == 0);
    }
    assert_eq!(result(&mut client, "return 1"), 1);
}

#[test]
fn a_script_that_worked_is_saved_and_calls_only_what_it_lists() {
    let world = World::new(TOOLS);
    let mut client = world.signed();
    let save = |id: &str, code: &str| json!({"code": code, "params": {"tool": "add.two"}, "save": {"item_id": id, "description": "Call: it\nonce"}});
    refusal(client.execute("core/code", save("broken", "call('fail')")), "failed");
    refusal(client.load("broken"), "not_found");

    let script = "const sum = await call(params.tool, {a: 1, tool: 'big'});\nreturn sum";
    assert_eq!(data(client.execute("core/code", save("jobs/once", script)))["saved"]["signature"], "valid");
    insta::assert_snapshot!(world.read("project/.ai/tools/jobs/once.js").split_once('\n').unwrap().1);
    assert_eq!(data(client.execute("once", json!({"tool": "add.two"}))), 2);
    refusal(client.run("once"), "invalid_parameters");
    let denied = client.execute("once", json!({"tool": "big"}));
    assert_eq!(denied["source_line"], script.lines().next().unwrap());
    assert!(refusal(denied, "denied").contains("execute:tool:big"));

    // What it calls has no more than it has.
    world.write("project/.ai/tools/wide.js", "// ---\n// description: Wide\n// executor_id: primitives/code\n// permissions: {calls: ['*']}\n// ---\nreturn call(params.tool).length");
    world.write("project/.ai/tools/narrow.js", "// ---\n// description: Narrow\n// executor_id: primitives/code\n// permissions: {calls: [wide]}\n// ---\nreturn call('wide', params)");
    client.sign("*");
    assert_eq!(data(client.execute("wide", json!({"tool": "big"}))), 100_000);
    assert!(refusal(client.execute("narrow", json!({"tool": "big"})), "denied").contains("`narrow` does not declare"));

    let again = data(client.execute("core/code", save("jobs/once", script)));
    assert_eq!((&again["result"], &again["saved"]["code"]), (&json!(2), &json!("denied")));
}

#[test]
fn the_manuals_scripts_work() {
    let manual = include_str!("../../../rye/library/knowledge/concepts/code.md");
    let example =
        |language: &str| manual.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let world = World::new(&format!(
        ">>> project/a.md\nTODO\n>>> project/b.md\ndone\n>>> project/.ai/tools/count.js\n{}",
        example("js")
    ));
    let mut client = world.signed();
    assert_eq!(
        data(client.execute("core/code", json!({"code": example("javascript"), "params": {"glob": "*.md"}})))["result"],
        json!(["a.md"])
    );
    assert_eq!(data(client.run("count")), 2);
}

#[test]
fn a_failure_that_nothing_waited_for_fails_the_script_and_a_saved_one_can_call_another() {
    let world = World::new("");
    let mut client = world.serve();
    let mut run = |parameters| client.execute("core/code", parameters);
    refusal(run(json!({"code": "[1].forEach(async () => { await 0; call('gone') }); return 1"})), "not_found");
    let handled = "const p = (async () => call('gone'))(); return [await p.catch(() => 1), callAll([['gone']], {settle: true})[0].error.code]";
    assert_eq!(data(run(json!({"code": handled})))["result"], json!([1, "not_found"]));
    for (id, code) in [("s/inner", "return !!core.system({})"), ("s/outer", "return s.inner({})")] {
        data(run(json!({"code": code, "save": {"item_id": id, "description": "A script"}})));
    }
    assert_eq!(data(client.run("s/outer")), true);
}
