//! Sources that are malformed, too large, silent or endless, and what a model may have the Smith read.

use serde_json::json;

use crate::support::*;

#[test]
fn a_bad_source_gets_a_clear_error_and_leaves_the_library_as_it_was() {
    let bomb: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let world = World::new(&format!(
        r#">>> project/good.sh
echo hello
>>> project/cut.json
{{"openapi": "3.0.0", "paths": {{
>>> project/other.yaml
name: not a source
>>> project/empty.json
{{"openapi": "3.0.0", "servers": [{{"url": "http://a.test"}}], "paths": {{}}}}
>>> project/nowhere.json
{{"openapi": "3.0.0", "paths": {{"/a": {{"get": {{}}}}}}}}
>>> project/bomb.yaml
openapi: 3.0.0
a0: &a0 x
{bomb}
>>> project/deep.json
{}
>>> project/broken.py
def f(:
>>> project/broken.js
export function (
>>> project/config.toml
[mcp_servers.a
>>> project/docker.json
{{"mcpServers": {{"d": {{"command": "docker", "args": ["run", "-i", "image"]}}}}}}
>>> project/quiet.json
{{"mcpServers": {{"q": {{"command": "python3", "args": ["../servers/scripted.py", "silent"], "startup_timeout_sec": 1}}}}}}
>>> project/loud.json
{{"mcpServers": {{"l": {{"command": "yes", "args": [], "startup_timeout_sec": 1}}}}}}
>>> project/folder/note.txt
"#,
        "[".repeat(100_000)
    ))
    .with_server();
    world.write("project/binary.py", b"\x7fELF\0\xff");
    std::fs::File::create(world.path("project/huge.json")).unwrap().set_len(65 << 20).unwrap();
    world.add("good.sh");
    let (before, mut report) = (world.library(), String::new());
    for source in [
        "cut.json",
        "other.yaml",
        "empty.json",
        "nowhere.json",
        "bomb.yaml",
        "deep.json",
        "broken.py",
        "broken.js",
        "binary.py",
        "huge.json",
        "/dev/zero",
        "config.toml",
        "docker.json",
        "quiet.json",
        "loud.json",
        "folder",
        "absent.py",
        "-- false",
        "-- no-such-program",
        "-- python3 ../servers/scripted.py endless",
        "--name core good.sh",
        "--name ../x good.sh",
    ] {
        let printed = world.fail(&["add", "--yes"].into_iter().chain(source.split(' ')).collect::<Vec<_>>());
        report += &format!(
            "$ add {source}\n{}\n",
            printed[printed.find("error:").unwrap()..]
                .replace("A source is a Python", "\u{0}")
                .split('\0')
                .next()
                .unwrap()
                .trim()
        );
        assert!(world.library() == before, "{source}");
    }
    insta::assert_snapshot!(world.scrub(report));
    assert_eq!(processes(&world.path("servers/scripted.py").display().to_string()), 0);
}

#[test]
fn without_a_person_nothing_is_started_or_added() {
    let world = World::new("").with_server();
    for arguments in [&["add", "--yes"][..], &["add"]] {
        let output =
            world.run(&[arguments, &["--write", "out", "--", "sh", "-c", "touch ../project/out/ran"]].concat(), "y\n");
        assert!(String::from_utf8_lossy(&output.stderr).contains("no terminal") && !output.status.success());
    }
    assert!(world.library().is_empty() && !world.path("project/out").exists());
}

#[test]
fn a_model_needs_a_person_to_have_the_smith_read_outside_fetch_or_start_a_server_with_rights() {
    let script = "\"\"\"Text.\"\"\"\ndef shout(text: str):\n    \"\"\"Shout.\"\"\"\n    return text.upper()";
    let world =
        World::new(&format!(">>> project/in.py\n{script}\n>>> home/out.py\n{script}\n>>> home/.ai/.env\nA=canary"))
            .with_server();
    let web = Web::new(|_, _| Response::new(200, r#"{"openapi": "3.1.0", "paths": {"/a": {"get": {}}}}"#));
    world.link("project/link.py", "../home/out.py");
    let mut client = world.serve();
    assert_eq!(data(client.execute("smith/assimilate", json!({"source": "in.py"})))["items"], json!(["in/shout"]));
    refusal(client.execute("smith/inspect_interface", json!({"target": "~/.ai/.env"})), "denied");
    refusal(client.execute("smith/inspect_interface", json!({"target": "~/.local/state/rye/state.db"})), "denied");
    refusal(client.execute("smith/inspect_interface", json!({"target": "link.py"})), "needs_approval");

    let (url, server) = (format!("{}/openapi.json", web.url()), world.path("servers/scripted.py"));
    for source in
        [json!({"source": "~/out.py"}), json!({"source": url}), json!({"command": ["python3", server], "name": "s"})]
    {
        let requests = web.seen().len();
        refusal(client.execute("smith/assimilate", source.clone()), "needs_approval");
        assert_eq!(web.seen().len(), requests);
        world.operate(&["approve", "--yes"]);
        data(client.execute("smith/assimilate", source));
    }
    assert!(client.find("shout").is_empty());
    refusal(client.run("s/look"), "not_found");
}
