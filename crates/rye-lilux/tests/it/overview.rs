//! `status`, `show`, `log`, `secret` and `disable`.

use std::io::BufRead;

use serde_json::{Value, json};

use crate::support::*;

const ESCAPES: &str = "\u{1b}]0;owned\u{7}\u{9b}31m\u{202e}";

macro_rules! snapshot {
    ($name:expr, $world:expr, $text:expr) => {{
        let filters = vec![
            (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?", "[time]"),
            (r"\d\d-\d\d \d\d:\d\d:\d\d", "[time]"),
            (r"\d+ ms|\d+\.\d s", "[duration]"),
            (r#""duration_ms":\d+"#, r#""duration_ms":0"#),
            (r#""(question_id|call)": ?"\w+""#, r#""$1": "[id]""#),
            (r"kiwi-mcp:validated:[^\s\\]+", "[signature]"),
            (r#"[^\s"]*python3?"#, "python3"),
        ];
        insta::with_settings!({filters => filters}, { insta::assert_snapshot!($name, $world.scrub($text)) });
    }};
}

/// A project in which something of every sort waits or is broken.
fn troubled() -> World {
    let steps = r#"<process><step name="count" type="command"><command>echo 1</command></step><step name="go" type="tool" tool="ops/fine"/></process>"#;
    let files = [
        shell_tool("ops/deploy", "{write: [out], secrets: [DEPLOY_TOKEN]}", "echo done"),
        shell_tool("ops/fine", "{}", "echo 1"),
        shell_tool("ops/broken", "{}", "echo 'no such host' >&2; exit 3"),
        shell_tool("ops/edited", "{}", "echo 1"),
        directive("job", "", "", steps),
    ];
    let world = World::new(&files.concat()).with_server().env("TZ", "UTC");
    world.signed();
    world.edit("project/.ai/tools/ops/edited.sh", "echo 1", "echo 2");
    world.add("--name notes --env NOTES_KEY=sk-0123456789abcdef -- python3 {root}/servers/scripted.py");
    world.run(&["secret", "set", "DEPLOY_TOKEN"], "t0ps3cr3t-value\n");
    let mut client = world.serve();
    for (tool, code) in [("ops/deploy", "needs_approval"), ("ops/broken", "failed"), ("notes/crash", "failed")] {
        refusal(client.run(tool), code);
    }
    data(client.run("job"));
    world
}

fn each(world: &World, commands: &[&str]) -> String {
    let run = |line: &&str| format!("$ {line}\n{}\n", world.operate(&Vec::from_iter(line.split(' '))));
    commands.iter().map(run).collect()
}

fn parsed(world: &World, line: &str) -> Value {
    serde_json::from_str(&world.operate(&Vec::from_iter(line.split(' ').chain(["--json"])))).unwrap()
}

#[test]
fn each_command_reads_as_it_did() {
    let empty = World::new("");
    snapshot!("empty", empty, each(&empty, &["status", "log", "list", "secret list", "clean", "clean --json"]));
    let world = troubled();
    let commands = [
        "status",
        "list",
        "show ops/deploy",
        "show broken",
        "show ops/edited",
        "show notes",
        "log -n 6",
        "log --failed",
        "secret list",
    ];
    snapshot!("words", world, each(&world, &commands));
    let commands =
        ["status --json", "show ops/deploy --json", "show notes --json", "log job --json", "secret list --json"];
    snapshot!("json", world, each(&world, &commands));
    let commands = [
        "disable notes/crash",
        "enable notes/crash",
        "secret remove DEPLOY_TOKEN",
        "secret remove NOTES_KEY",
        "list --json",
    ];
    snapshot!("changes", world, each(&world, &commands));
}

#[test]
fn the_manual_names_every_field_of_the_json() {
    let (world, manual) = (troubled(), include_str!("../../../rye/library/knowledge/concepts/console.md"));
    let mut values =
        ["status", "show ops/edited", "show notes", "secret list", "clean"].map(|line| parsed(&world, line)).to_vec();
    values.extend(world.operate(&["log", "--json"]).lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    while let Some(value) = values.pop() {
        values.extend(value.as_array().cloned().unwrap_or_default());
        for (name, inner) in value.as_object().cloned().unwrap_or_default() {
            let is_named = |end| manual.contains(&format!("{name}{end}"));
            assert!(["`", ",", "}", "{", "["].into_iter().any(is_named), "{name} is not in the manual");
            values.extend((!["items", "permissions"].contains(&&*name)).then_some(inner));
        }
    }
}

#[test]
fn following_each_command_of_status_once_mends_all() {
    let mut world = troubled();
    world.operate(&["secret", "remove", "NOTES_KEY"]);
    world.write("project/.ai/tools/ops/broken.sh", "# Mended\necho 1");
    let status = parsed(&world, "status");
    let program = std::mem::replace(&mut world.program, "/bin/sh".into());
    for entry in [&status["waiting"], &status["problems"]].into_iter().flat_map(|list| list.as_array().unwrap()) {
        let command = entry["command"].as_str().unwrap();
        world.operate(&[
            "-c",
            &format!("echo a-new-value | {command} {}", if command.contains(" approve ") { "--yes" } else { "" }),
        ]);
    }
    world.program = program;
    let mut client = world.serve();
    ["ops/deploy", "ops/broken", "ops/edited", "notes/search"].iter().for_each(|tool| drop(data(client.run(tool))));
    let status = parsed(&world, "status");
    assert_eq!(status["ok"], true, "{status:#}");
}

#[test]
fn status_fits_one_screen_and_the_terminals_width_and_has_colour_only_if_wanted() {
    let mut world = troubled();
    (0..30).for_each(|number| world.write(&format!("project/.ai/tools/bad{number}.yaml"), "description: [\n"));
    let plain = world.operate(&["status"]);
    assert!(plain.lines().count() <= 24 && !plain.contains('\u{1b}'), "{plain}");
    world.set_env("COLUMNS", 50);
    for line in each(&world, &["status", "show notes", "show ops/deploy", "log", "list"]).lines() {
        assert!(line.chars().count() <= 50 || line.contains(world.root.to_str().unwrap()), "{line}");
    }
    world.set_env("CLICOLOR_FORCE", 1);
    assert!(world.operate(&["status"]).contains("\u{1b}[31m"));
}

#[test]
fn a_large_library_is_checked_again_once_a_file_comes_or_a_fault_is_mended() {
    let world = World::new("");
    (0..600).for_each(|number| world.write(&format!("project/.ai/knowledge/n{number}.md"), "# A note\n"));
    world.signed();
    let is_kept = || world.operate(&["status"]).contains("checked at");
    eventually(is_kept);
    world.write("project/.ai/knowledge/bad.md", "");
    assert_eq!(parsed(&world, "status")["problems"][0]["id"], "bad");
    eventually(is_kept);
    world.write("project/.ai/knowledge/bad.md", "# Mended in place\n");
    assert_eq!(parsed(&world, "status")["problems"][0]["kind"], "unsigned");
}

#[test]
fn nobodys_words_steer_the_terminal() {
    let script = format!("printf %s '{ESCAPES}' | tee note >&2; exit 1");
    let header = format!("# ---\n# description: {}\n# ---\n", json!(ESCAPES).to_string().replace('\u{9b}', "\\u009b"));
    let world = World::new(&format!(">>> project/.ai/tools/loud.sh\n{header}{script}"));
    world.write(
        "servers/loud.py",
        format!(
            "import sys\nprint({}, file=sys.stderr, flush=True)\n{}",
            json!(ESCAPES),
            include_str!("support/scripted.py")
        ),
    );
    world.add("--name s -- python3 {root}/servers/loud.py");
    let mut client = world.signed();
    refusal(client.run("loud"), "failed");
    refusal(client.run("s/crash"), "failed");
    client.call("sign", json!({"item_id": ESCAPES}));
    for line in [
        "status",
        "show loud",
        "show s",
        "log",
        "approve loud --yes",
        "show loud --json",
        "show s --json",
        "log --json",
        "status --json",
    ] {
        let printed = each(&world, &[line]);
        assert!(printed.contains("owned") || line.starts_with("status"), "{printed}");
        assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{printed:?}");
    }
    assert_eq!(parsed(&world, "show loud")["description"], ESCAPES);
    assert!(!world.fail(&["show", ESCAPES]).contains('\u{1b}'));
}

#[test]
fn no_view_shows_a_secret_that_a_server_logged() {
    let world = World::new("");
    world.write(
        "servers/s.py",
        format!(
            "import os, sys\nprint('key', os.environ['KEY'], file=sys.stderr, flush=True)\n{}",
            include_str!("support/scripted.py")
        ),
    );
    world.add("--name s --env KEY=sk-0123456789abcdef -- python3 {root}/servers/s.py");
    let mut client = world.serve();
    data(client.run("s/search"));
    eventually(|| world.operate(&["show", "s"]).contains("key [redacted KEY]"));
    let holders = world
        .files("home")
        .into_iter()
        .filter(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains("0123456789abcdef"));
    assert_eq!(Vec::from_iter(holders), [world.path("home/.ai/.env")]);
}

#[test]
fn log_follows_every_client_and_tells_which_call_made_which() {
    let world = World::new(&shell_tool("one", "{}", "echo 1"));
    let mut client = world.signed();
    let mut log =
        world.command().args(["log", "--follow", "--json"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut entries = std::io::BufReader::new(log.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert_eq!(entries.next().unwrap()["action"], "sign");
    data(client.execute("core/code", json!({"code": "return call('one', {})"})));
    let [inner, outer] = [(); 2].map(|()| entries.next().unwrap());
    assert_eq!(inner["within"], json!([{"call": outer["call"], "id": "core/code"}]));
    log.kill().and_then(|()| log.wait()).unwrap();
}

#[test]
fn a_tool_that_is_turned_off_is_neither_found_nor_run_nor_moved() {
    let user = "\n>>> project/.ai/tools/user.yaml\ndescription: Another\nexecutor_id: ops/wipe";
    let world = World::new(&format!(
        ">>> project/.ai/tools/ops/wipe.yaml\ndescription: Wipe the disks\nexecutor_id: primitives/subprocess\nconfig: {{command: echo}}{user}"
    ));
    let mut client = world.signed();
    world.operate(&["disable", "wipe"]);
    assert!(!client.find("wipe disks").contains(&"ops/wipe".into()));
    for result in [
        client.run("ops/wipe"),
        client.run("user"),
        client.execute("core/move", json!({"item_id": "wipe", "to": "other"})),
    ] {
        refusal(result, "denied");
    }
    world.operate(&["enable", "ops/wipe"]);
    assert_eq!(client.find("wipe disks")[0], "ops/wipe");
    data(client.run("user"));
}

#[test]
fn status_tells_of_what_is_turned_off_and_not_of_what_has_gone_or_is_mended() {
    let keyed = shell_tool("keyed", "{secrets: [ITS_KEY]}", "true");
    let world = World::new(&(shell_tool("asks", "{write: [out]}", "true") + &shell_tool("old", "{}", "true") + &keyed))
        .with_server();
    world.add("--name notes -- python3 {root}/servers/scripted.py");
    let mut client = world.signed();
    world.approve("keyed");
    refusal(client.run("asks"), "needs_approval");
    refusal(client.run("keyed"), "failed");
    ["old", "notes"].iter().for_each(|id| drop(world.operate(&["disable", id])));
    refusal(client.run("notes/crash"), "denied");
    ["asks", "old"].iter().for_each(|id| drop(data(client.execute("core/delete", json!({"item_id": id})))));
    world.run(&["secret", "set", "ITS_KEY"], "sk-0123456789abcdef");
    world.operate(&["enable", "notes"]);
    let status = || serde_json::from_str::<Value>(&world.operate(&["status", "--json"])).unwrap();
    assert_eq!((&status()["ok"], &status()["disabled"]), (&json!(true), &json!(["old"])), "{}", status());
    world.operate(&["enable", "old"]);
    assert_eq!(status()["disabled"], json!([]));

    let hint = world.fail(&["show", "unheard_of"]);
    let command = shlex::split(hint.split_once(" with ").unwrap().1).unwrap();
    assert!(world.operate(&Vec::from_iter(command[1..].iter().map(String::as_str))).contains("results"), "{hint}");
}
