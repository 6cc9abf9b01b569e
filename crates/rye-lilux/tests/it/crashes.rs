//! A crash or a cancellation loses nothing and repeats nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use serde_json::{Value, json};

use crate::support::*;

const WRITES: &str = r#"<permissions><write path="out"/></permissions>"#;

#[test]
fn a_call_that_is_sent_again_after_a_crash_or_a_cancellation_repeats_no_step() {
    let steps = r#"<step name="pay" type="command">echo paid >> out/log</step>
        <step name="ship" type="command">echo shipping >> out/log; [ -e fast ] || sleep 60</step>"#;
    for is_killed in [true, false] {
        let world = World::new(&directive("order", "", WRITES, steps));
        let (mut client, log) =
            (world.signed(), || std::fs::read_to_string(world.path("project/out/log")).unwrap_or_default());
        world.approve("order");
        let id = client.send("tools/call", json!({"name": "execute", "arguments": {"item_id": "order"}}));
        eventually(|| log() == "paid\nshipping\n");
        match is_killed {
            true => client = (drop(client), world.serve()).1,
            false => client.write(json!({"method": "notifications/cancelled", "params": {"requestId": id}})),
        }
        world.write("project/fast", "");
        let again = client.run("order");
        assert_eq!(log(), "paid\nshipping\n", "{again}");
        assert!(refusal(again.clone(), "failed").contains("`ship`, which may have taken effect"));
        data(client.call("execute", json!({"item_id": "order", "resume": again["resume"]})));
        assert_eq!(log(), "paid\nshipping\nshipping\n");
        // Once the caller has heard of the end, the same call is a new order.
        data(client.run("order"));
        assert_eq!(log().matches("paid").count(), 2);
    }
}

/// The files of both spaces and the state folder, with `#` for each id and digest in their names.
fn names(world: &World) -> BTreeSet<String> {
    let is_id = |word: &str| word.chars().all(|c| c.is_ascii_hexdigit()) && !word.is_empty();
    let general = |file: PathBuf| {
        let name = file.strip_prefix(&world.root).unwrap().to_str().unwrap().to_owned();
        Vec::from_iter(name.split(['/', '.', '-']).map(|word| if is_id(word) { "#" } else { word })).join("/")
    };
    ["home/.ai", "home/.local", "project"].iter().flat_map(|folder| world.files(folder)).map(general).collect()
}

/// Kills `arguments` at each change in turn, each time from the same start. `is_new` then looks at the
/// world through a new server, checks that it is whole, and says whether it is the new state.
fn kill_at_each_write(world: &World, arguments: &[&str], is_new: impl Fn(&mut Client) -> bool) {
    let copy = |from: &str, to: &str| {
        let line =
            format!("mkdir -p {to} && cd {to} && rm -rf home project && cp -a $0/{from}/home $0/{from}/project .");
        let mut shell = std::process::Command::new("sh");
        shell.arg("-c").arg(line).arg(&world.root).current_dir(&world.root);
        // The wardens of a server that has just been killed may still be making or removing their folders.
        eventually(|| shell.status().unwrap().success());
    };
    copy(".", "start");
    let is_new = || {
        let mut client = world.serve();
        let is_new = is_new(&mut client);
        // The server tidies up after a reply, and before the next.
        client.call("help", json!({}));
        is_new
    };
    // Any file is litter that is left neither without the command nor by the whole of it.
    assert!(!is_new());
    let mut expected = names(world);
    copy("start", ".");
    assert!(world.kill_at("write", 60_000, arguments) && is_new());
    expected.extend(names(world));
    let mut outcomes = BTreeMap::<_, usize>::new();
    for call in CHANGES {
        for count in 1.. {
            copy("start", ".");
            let has_finished = world.kill_at(call, count, arguments);
            let is_new = is_new();
            assert_eq!(names(world).difference(&expected).next(), None, "{call} {count}");
            assert!(is_new || !has_finished, "{call} {count}");
            if has_finished {
                break;
            }
            *outcomes.entry(is_new).or_default() += 1;
        }
    }
    assert_eq!(outcomes.len(), 2, "kills should fall before and after the change: {outcomes:?}");
}

fn says(word: u8) -> String {
    format!("# ---\n# description: Say a word\n# ---\necho {word}\n")
}

#[test]
#[ignore = "needs strace"]
fn a_killed_save_leaves_the_old_tool_or_the_new() {
    let world = World::new(&format!(">>> project/.ai/tools/say.sh\n{}", says(1)));
    world.signed();
    // Another file type, so that one file is written and another removed.
    for (file_type, content) in [("sh", says(2)), ("py", "'Say a word'\ndef execute(params): return 3".into())] {
        let old = data(world.serve().run("say"));
        let save = json!({"item_type": "tool", "item_id": "say", "file_type": file_type, "content": content, "overwrite": true});
        let arguments = json!({"item_id": "core/save", "parameters": save}).to_string();
        kill_at_each_write(&world, &["call", "execute", &arguments], |client| {
            let said = data(client.run("say"));
            assert_eq!(world.files("project/.ai/tools").len(), 1);
            said != old
        });
    }
}

#[test]
#[ignore = "needs strace"]
fn a_killed_sign_leaves_the_item_unsigned_or_signed_and_a_first_key_usable() {
    let world = World::new(&format!(">>> project/.ai/tools/say.sh\n{}", says(1)));
    kill_at_each_write(&world, &["call", "sign", r#"{"item_id": "say"}"#], |client| {
        let result = client.run("say");
        assert!(result["data"] == 1 || result["code"] == "unsigned", "{result}");
        assert!(world.read("project/.ai/tools/say.sh").ends_with(&says(1)));
        client.sign("say");
        assert_eq!(data(client.run("say")), 1);
        result["data"] == 1
    });
}

#[test]
#[ignore = "needs strace"]
fn a_killed_approval_keeps_the_earlier_ones_and_is_given_or_not() {
    let world = World::new(&["first", "second"].map(|id| shell_tool(id, "{write: [out]}", "echo 1")).concat());
    refusal(world.signed().run("second"), "needs_approval");
    world.approve("first");
    kill_at_each_write(&world, &["approve", "second", "--yes"], |client| {
        let result = client.run("second");
        assert!(result["data"] == 1 || result["code"] == "needs_approval", "{result}");
        assert_eq!(data(client.run("first")), 1);
        result["data"] == 1
    });
}

#[test]
#[ignore = "needs strace"]
fn a_killed_add_or_update_leaves_the_old_extension_or_the_new() {
    let (world, source) = (World::new(""), |word: u8| {
        let function = |name| format!("def {name}() -> int:\n    'Say a word'\n    return {word}\n");
        function("one") + &function("two")
    });
    let said = |client: &mut Client| {
        let [one, two] = ["kit/one", "kit/two"].map(|id| client.run(id));
        assert!(one["data"] == two["data"] && one["code"] == two["code"], "{one} {two}");
        assert!(one["data"].is_u64() || one["code"] == "not_found", "{one}");
        // Whatever is left, the command works when it is given again.
        world.add("--name kit {root}/kit.py");
        one["data"].clone()
    };
    world.write("kit.py", source(1));
    let path = world.path("kit.py").display().to_string();
    kill_at_each_write(&world, &["add", "--yes", "--name", "kit", &path], |client| said(client) == 1);
    world.write("kit.py", source(2));
    kill_at_each_write(&world, &["update", "kit", "--yes"], |client| {
        let word = said(client);
        assert_ne!(word, Value::Null);
        word == 2
    });
}

#[test]
#[ignore = "needs strace"]
fn a_directive_killed_at_any_write_runs_no_step_twice_in_silence() {
    let step = |name: &str| format!(r#"<step name="{name}" type="command">echo {name} >> out/log</step>"#);
    let world =
        World::new(&(directive("order", "", WRITES, &["pay", "ship"].map(step).concat()) + "\n>>> project/out/log"));
    world.write("project/out/log", "");
    world.signed();
    world.approve("order");
    let answered = std::cell::Cell::new(0);
    kill_at_each_write(&world, &["call", "execute", r#"{"item_id": "order"}"#], |client| {
        let (before, mut result) = (world.read("project/out/log"), client.run("order"));
        if result["status"] == "error" {
            assert!(refusal(result.clone(), "failed").contains("may have taken effect"));
            assert_eq!(world.read("project/out/log"), before);
            let (token, has_run) = (result["resume"].take(), before.contains(result["step"].as_str().unwrap()));
            result = client.call("execute", json!({"item_id": "order", "resume": token}));
            client.call("help", json!({}));
            // The log of a run whose token was given out is kept, so that the token can be sent again.
            std::fs::remove_file(world.path(&format!("home/.local/state/rye/runs/{}.jsonl", token.as_str().unwrap())))
                .unwrap();
            if has_run {
                data(result);
                assert_eq!(world.read("project/out/log").lines().count(), 3);
                return true;
            }
        }
        data(result);
        // A caller that has had its answer is placing a second order.
        if world.read("project/out/log") != "pay\nship\n" {
            assert!(world.read("printed").contains("success"));
            assert_eq!(world.read("project/out/log"), "pay\nship\n".repeat(2));
            answered.set(answered.get() + 1);
        }
        !before.is_empty()
    });
    assert!(answered.get() > 0);
}

#[test]
#[ignore = "needs strace"]
fn an_install_is_flushed_before_it_is_reported() {
    let world = World::new(">>> kit.py\ndef one() -> int:\n    'Say a word'\n    return 1");
    let (ours, mut strace) = (world.command(), std::process::Command::new("strace"));
    strace
        .env_clear()
        .envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env("RYE_UNATTENDED", "1");
    strace.args([
        "-y",
        "-e",
        "trace=fsync,fdatasync,syncfs,write",
        PROGRAM,
        "add",
        "--yes",
        "--name",
        "kit",
        "../kit.py",
    ]);
    let trace = String::from_utf8(strace.current_dir(world.path("project")).output().unwrap().stderr).unwrap();
    let (before, _) = trace.split_once("\"Added kit").unwrap();
    let flushed = Vec::from_iter(before.lines().filter(|line| line.contains("sync")));
    let has = |part: &str| flushed.iter().any(|line| line.starts_with("syncfs") || line.contains(part));
    assert!(has("tool.yaml") && has("/.ai/tools>"), "{flushed:#?}");
}
