//! `rye-lilux run`, as cron or CI starts it.

use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const FILES: &str = r#"
>>> project/out/.keep
>>> project/.ai/directives/greet.md
<directive><metadata><description>Greet</description></metadata>
<inputs><input name="who" type="string" required="true"/><input name="times" type="integer" default="1"/></inputs>
<step name="count" type="command">echo {input:times}</step>
<step name="say" type="command">for _ in $(seq {step:count}); do echo hello {input:who}; done</step></directive>
>>> project/.ai/directives/slow.md
<directive><metadata><description>Wait for a file</description><permissions><write path="out"/></permissions></metadata>
<step name="first" type="command">echo x >> out/first</step>
<step name="wait" type="command">touch out/waits; until [ -e out/go ]; do sleep 0.05; done; echo over</step></directive>
>>> project/.ai/directives/slow_thread.md
<directive><metadata><description>Think, then wait</description><permissions><write path="out"/></permissions></metadata>
<step name="think">Think.</step><step name="first" type="command">echo x >> out/first</step>
<step name="wait" type="command">touch out/waits; until [ -e out/go ]; do sleep 0.05; done; echo over</step></directive>
>>> project/.ai/directives/keep.md
<directive><metadata><description>Keep a thought</description></metadata>
<step name="think">Think.</step><step name="keep" type="command">echo {step:think} >> kept; echo kept</step></directive>
>>> project/.ai/directives/check.md
<directive><metadata><description>Check</description></metadata>
<step name="look" type="command">cat out/go</step></directive>
>>> project/.ai/directives/think.md
<directive><metadata><description>Think</description><limits turns="3"/>
<permissions><execute resource="tool" id="note"/></permissions></metadata></directive>
>>> project/.ai/tools/note.sh
# ---
# description: Note
# permissions: {write: [out]}
# ---
echo x >> out/notes"#;

fn world(web: Option<&Web>) -> World {
    let world = web.into_iter().fold(World::new(FILES), |world, web| world.env("OPENAI_BASE_URL", web.url() + "/v1"));
    world.signed();
    web.inspect(|_| drop(world.approve("llm/openai")));
    world
}

/// The exit code, stdout and stderr.
fn parts(output: Output) -> (i32, String, String) {
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

/// Runs the command that `stderr` gives after `label`.
fn follow(world: &World, stderr: &str, label: &str) -> (i32, String, String) {
    let line = stderr.lines().find(|line| line.contains(label)).unwrap_or_else(|| panic!("no {label} in {stderr}"));
    let words = shlex::split(line.split_once(": ").unwrap().1).unwrap();
    parts(
        world
            .command()
            .args(&words[1..])
            .args(words.contains(&"approve".into()).then_some("--yes"))
            .env("RYE_UNATTENDED", "1")
            .output()
            .unwrap(),
    )
}

#[test]
fn typed_steps_need_no_provider_no_terminal_and_no_environment() {
    let world = world(None);
    let mut cron = world.command();
    cron.env_clear().env("HOME", world.path("home")).current_dir(world.path("home")).stdin(Stdio::null());
    cron.arg("--project").arg(world.path("project")).args([
        "run",
        "greet",
        "--input",
        "who=7; a=$(b)",
        "--input",
        "times=2",
    ]);
    // The second run must not find the first, which is over.
    for _ in 0..2 {
        let (code, stdout, stderr) = parts(cron.output().unwrap());
        assert_eq!((code, stdout.as_str()), (0, "hello 7; a=$(b)\nhello 7; a=$(b)\n"), "{stderr}");
        assert!(stderr.ends_with("step 1 of 2: count\nstep 2 of 2: say\n"), "{stderr}");
    }
}

#[test]
fn each_way_to_end_has_its_code_and_a_command_that_goes_on() {
    let web = provider(|turn, _| match turn.results.last() {
        Some(result) if result["status"] == "success" => Say::text("Noted \u{1b}[31m"),
        _ => Say::execute([("note", json!({}))]),
    });
    let world = world(Some(&web));
    let run = |line: &str| parts(world.run(&Vec::from_iter(["run"].into_iter().chain(line.split(' '))), ""));
    let lines = [
        "absent",
        "greet",
        "greet --input who",
        "greet --input who=a --input times=x",
        "check",
        "slow",
        "think --model m",
        "check --json",
    ];
    let ends = lines.map(run);
    let shown = lines
        .iter()
        .zip(&ends)
        .map(|(line, (code, stdout, stderr))| format!("$ run {line}\n{stderr}{stdout}[{code}]\n\n"));
    insta::with_settings!({filters => vec![("[0-9a-f]{24}", "ID"), (r"\d+ tokens, \$[\d.]+", "N tokens, $$N")]}, {
        insta::assert_snapshot!(world.scrub(String::from_iter(shown)));
    });

    world.write("project/out/go", "gone\n");
    assert_eq!(follow(&world, &ends[4].2, "To go on").1, "gone\n");
    follow(&world, &ends[6].2, "In a terminal");
    let (code, stdout, stderr) = follow(&world, &ends[6].2, "To go on");
    assert_eq!(
        (code, stdout.as_str(), world.read("project/out/notes").as_str()),
        (0, "Noted \u{1b}[31m\n", "x\n"),
        "{stderr}"
    );

    std::fs::remove_file(world.path("project/.ai/tools/note.sh")).unwrap();
    let (code, stdout, _) = run("think --model m --json");
    let ran: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((code, &ran["state"], &ran["usage"]["turns"]), (4, &json!("limit"), &json!(3)));
}

#[test]
fn after_ctrl_c_the_printed_command_goes_on_and_repeats_no_finished_step() {
    let web = provider(|_, _| Say::text("thought"));
    for directive in ["slow", "slow_thread"] {
        let world = world(Some(&web));
        world.approve(directive);
        let running = world
            .command()
            .args(["run", directive])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        eventually(|| world.path("project/out/waits").exists());
        assert!(
            std::process::Command::new("bash")
                .args(["-c", &format!("kill -INT {}", running.id())])
                .status()
                .unwrap()
                .success()
        );
        let (code, stdout, stderr) = parts(running.wait_with_output().unwrap());
        assert_eq!((code, stdout.as_str()), (130, ""), "{stderr}");
        world.write("project/out/go", "");
        let (code, stdout, stderr) = follow(&world, &stderr, "To go on");
        assert_eq!((code, stdout.as_str(), world.read("project/out/first").as_str()), (0, "over\n", "x\n"), "{stderr}");
        assert_eq!(
            (world.operate(&["run", directive]).trim(), world.read("project/out/first").as_str()),
            ("over", "x\nx\n")
        );
    }
    assert_eq!(web.seen().len(), 2);
}

#[test]
fn a_threads_held_writes_are_asked_about_under_its_directives_name() {
    let web = provider(|_, _| Say::text("thought"));
    let world = world(Some(&web));
    let (code, _, stderr) = parts(world.run(&["run", "keep"], ""));
    assert!(code == 3 && stderr.contains("approve keep "), "{stderr}");
    follow(&world, &stderr, "In a terminal");
    let (code, stdout, stderr) = follow(&world, &stderr, "To go on");
    assert_eq!((code, stdout.as_str(), world.read("project/kept").as_str()), (0, "kept\n", "thought\n"), "{stderr}");
}

#[test]
fn what_run_cannot_do_is_named() {
    let world = world(None);
    assert!(parts(world.run(&["run", "keep"], "")).2.contains("The step `think` is for a model."));
    world.approve("note");
    let (_, _, stderr) = parts(world.run(&["run", "note"], ""));
    assert_eq!(follow(&world, &stderr.replace("hint: ", ""), "A tool is called with").0, 0);
    assert!(world.operate(&["allow", "note", "--read", "~/ntoes", "--yes"]).contains("ntoes\" yet."));
}

#[test]
fn a_request_that_was_never_sent_costs_nothing() {
    let web = provider(|_, _| Say::text("thought"));
    let world = world(None);
    let config = json!({"wire": "openai", "url": web.url(), "auth": {"type": "bearer", "token": "${UNSET_KEY}"}, "tiers": {"default": "m"}});
    world.write(
        "project/.ai/tools/llm/own.yaml",
        json!({"description": "Own", "executor_id": "primitives/llm", "config": config}).to_string(),
    );
    world.signed();
    world.approve("llm/own");
    let (code, _, stderr) = parts(world.run(&["run", "think", "--provider", "own"], ""));
    assert!(code == 1 && stderr.contains("UNSET_KEY is not set") && stderr.contains(" 0 tokens"), "{stderr}");
}
