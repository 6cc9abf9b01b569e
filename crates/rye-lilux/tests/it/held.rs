//! Writes to the project without a grant: held, shown, and applied or discarded.

use std::{
    collections::BTreeMap,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use proptest::{prelude::*, sample::select};
use serde_json::{Value, json};

use crate::support::*;

const FILES: &str = ">>> project/src/a.txt\nold\n>>> project/src/deep/b.txt\nold\n>>> project/README\nold";

fn world(more: &str) -> World {
    World::new(&format!("{FILES}{}{more}", shell_tool("do", "{}", "eval \"$RYE_PARAM_do\"")))
}

fn run(client: &mut Client, line: &str) -> Value {
    client.execute("do", json!({"do": line}))
}

fn asking(world: &World, answer: &'static str) -> Client {
    drop(world.signed());
    let mut client = Client::start(world.command(), Era::Modern, true);
    client.person = Box::new(move |_| match answer {
        "no" => json!({"action": "decline"}),
        answer => json!({"action": "accept", "content": {"answer": answer}}),
    });
    client
}

/// Each path below `top` but `.ai/`, with its mode and its content or target.
fn tree(top: &Path) -> BTreeMap<PathBuf, String> {
    let (mut pending, mut found) = (vec![top.to_owned()], BTreeMap::new());
    while let Some(path) = pending.pop() {
        let facts = path.symlink_metadata().unwrap();
        let content = match path.read_link() {
            Ok(target) => format!("-> {target:?}"),
            Err(_) if facts.is_dir() => {
                pending.extend(
                    path.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".ai")),
                );
                "/".into()
            }
            Err(_) => String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into(),
        };
        found.insert(path.strip_prefix(top).unwrap().into(), format!("{:o} {content}", facts.permissions().mode()));
    }
    found
}

#[test]
fn a_write_waits_for_the_person_and_is_applied_without_running_the_tool_again() {
    let world = world("");
    let (mut client, before) = (world.signed(), tree(&world.path("project")));
    let held =
        run(&mut client, "echo $RANDOM$RANDOM | tee src/a.txt; rm README; echo new > src/c.txt; touch src/deep/b.txt");
    let changes = json!([
        {"path": "README", "change": "deleted"}, {"path": "src/a.txt", "change": "modified"}, {"path": "src/c.txt", "change": "added"}
    ]);
    assert_eq!((&held["code"], &held["changes"]), (&json!("needs_approval"), &changes), "{held:#}");
    assert_eq!(tree(&world.path("project")), before);
    drop(client);

    let shown = world.scrub(world.approve("do")).replace(&held["data"].to_string(), "NUMBER");
    insta::assert_snapshot!(shown);
    assert_eq!(world.read("project/src/a.txt"), format!("{}\n", held["data"]));
    assert!(!world.path("project/README").exists() && world.files("home/.local/state/rye/held-v1").is_empty());
    assert!(world.operate(&["approve"]).contains("Nothing is waiting"));
}

#[test]
fn a_dialog_applies_once_or_for_good_or_discards() {
    let world = world("");
    let mut client = asking(&world, "no");
    let refused = run(&mut client, "echo 1 | tee src/a.txt");
    assert_eq!(
        (&refused["code"], &refused["data"], world.read("project/src/a.txt")),
        (&json!("denied"), &json!(1), "old\n".into())
    );
    assert!(world.operate(&["approve"]).contains("Nothing is waiting"));

    let mut client = asking(&world, "approve");
    for line in ["1", "2"] {
        assert_eq!(run(&mut client, &format!("echo {line} > src/a.txt"))["changes"][0]["path"], "src/a.txt");
        assert_eq!(world.read("project/src/a.txt").trim(), line);
    }
    assert_eq!(client.prompts.len(), 2);

    let mut client = asking(&world, "approve, and always allow these folders");
    for line in ["echo 3 > src/a.txt", "echo 4 > src/deep/b.txt"] {
        data(run(&mut client, line));
    }
    assert_eq!((client.prompts.len(), world.read("project/src/deep/b.txt")), (1, "4\n".into()));
    // What lies outside those folders is still held, and an edit voids the grant.
    let mut client = world.serve();
    assert_eq!(
        run(&mut client, "echo 5 | tee README src/a.txt")["changes"],
        json!([{"path": "README", "change": "modified"}])
    );
    world.edit("project/.ai/tools/do.sh", "eval", "true; eval");
    client.sign("do");
    refusal(run(&mut client, "echo 6 > src/a.txt"), "needs_approval");
    world.operate(&["approve", "--always", "--yes"]);
    data(run(&mut client, "echo 7 > src/a.txt"));
}

#[test]
fn caches_need_no_question_stay_out_of_the_project_and_are_kept_for_the_same_tool() {
    let world = world(&format!(
        "{}\n>>> home/.ai/config.yaml\nsandbox: {{caches: [.mine]}}",
        shell_tool("other", "{}", "cat .ruff_cache/n")
    ));
    let (mut client, before) = (world.signed(), tree(&world.path("project")));
    let count = "for d in .ruff_cache src/deep/__pycache__ .mine target ~/.cache; do mkdir -p $d; echo x >> $d/n; cat $d/n; done | wc -l; touch target/CACHEDIR.TAG";
    assert_eq!([(); 2].map(|()| data(run(&mut client, count))), [5, 10]);
    assert_eq!(data(run(&mut world.serve(), count)), 15);
    assert_eq!(tree(&world.path("project")), before);
    refusal(client.run("other"), "failed");

    // A kept cache does not bring back the folder that held it.
    std::fs::remove_dir_all(world.path("project/src/deep")).unwrap();
    assert_eq!(data(run(&mut client, "ls src"))["stdout"], "a.txt\n");
    // Another version could have planted anything there.
    world.edit("project/.ai/tools/do.sh", "eval", "true; eval");
    client.sign("do");
    refusal(run(&mut client, "cat .ruff_cache/n"), "failed");
    // Without git's word for it, `build/` may be the person's own.
    refusal(run(&mut client, "mkdir build; echo x > build/a"), "needs_approval");
}

#[test]
#[ignore = "needs git"]
fn build_output_is_what_git_ignores_and_reading_with_git_changes_nothing() {
    let world = world("\n>>> project/.gitignore\ndist/\nbuild/\nnode_modules\n>>> project/build/kept.sh\nold");
    ["init -q", "add -Af", "commit -qm First"].iter().for_each(|line| drop(world.git(line)));
    world.write("project/README", "old\n");
    let mut client = world.signed();
    let built = run(&mut client, "mkdir dist; echo x > dist/a; git status -s; git diff; git describe --always --dirty");
    assert_eq!((&built["status"], &built["kept_out_of_project"]), (&json!("success"), &json!(["dist"])), "{built:#}");
    assert!(!world.path("project/dist").exists());
    assert_eq!(run(&mut client, "echo new > build/kept.sh")["changes"][0]["path"], "build/kept.sh");
    world.operate(&["allow", "do", "--write", "dist", "--yes"]);
    assert!(
        run(&mut client, "echo x > dist/a")["kept_out_of_project"].is_null() && world.path("project/dist/a").exists()
    );
    // A package's own `dist/` is no output of this project.
    world.write("project/node_modules/a/package.json", "{}");
    let installed = run(&mut client, "mkdir node_modules/a/dist; echo x > node_modules/a/dist/a.js");
    assert_eq!(installed["changes"][0]["path"], "node_modules/a/dist/a.js");
}

#[test]
fn changes_are_refused_if_the_person_changed_the_same_files() {
    type Meanwhile = fn(&World);
    let cases: [(&str, Meanwhile); 5] = [
        ("echo tool > src/a.txt", |world| world.write("project/src/a.txt", "mine")),
        ("echo tool > src/new", |world| world.write("project/src/new", "mine")),
        ("rm src/a.txt", |world| world.write("project/src/a.txt", "mine")),
        ("rm -r src/deep", |world| world.write("project/src/deep/new", "mine")),
        ("echo tool > src/deep/new", |world| {
            std::fs::rename(world.path("project/src/deep"), world.path("home/deep")).unwrap();
            world.link("project/src/deep", world.path("home/deep"));
        }),
    ];
    for (line, meanwhile) in cases {
        let world = world("");
        refusal(run(&mut world.signed(), &format!("{line}; echo tool > README")), "needs_approval");
        meanwhile(&world);
        let before = tree(&world.path("project"));
        assert!(world.fail(&["approve", "--yes"]).contains("the project has changed since"), "{line}");
        assert!(tree(&world.path("project")) == before && !world.path("home/deep/new").exists(), "{line}");
    }
}

#[test]
fn a_file_that_the_person_saves_while_the_tool_runs_is_not_overwritten() {
    let world = world(&shell_tool(
        "slow",
        "{write: [signal]}",
        "echo tool >> README; touch signal/a; until [ -e signal/b ]; do sleep 0.02; done",
    ));
    std::fs::create_dir(world.path("project/signal")).unwrap();
    let mut client = world.signed();
    world.approve("slow");
    let call = client.send("tools/call", json!({"name": "execute", "arguments": {"item_id": "slow"}}));
    eventually(|| world.path("project/signal/a").exists());
    std::thread::sleep(std::time::Duration::from_millis(20));
    ["project/README", "project/signal/b"].iter().for_each(|path| world.write(path, "mine"));
    refusal(Client::unpack(&client.wait(call)), "needs_approval");
    world.fail(&["approve", "--yes"]);
    assert_eq!(world.read("project/README"), "mine");
}

#[test]
fn what_later_runs_unconfined_is_never_applied_and_secret_files_stay_hidden() {
    let world = world(
        "\n>>> project/.git/hooks/x\n>>> project/src/.vscode/tasks.json\n>>> project/src/deep/.env\ncanary\n>>> home/notes/a",
    );
    world.link("project/away", world.path("home/notes"));
    let (mut client, before) = (asking(&world, "approve"), tree(&world.path("project")));
    for line in [
        "echo x > .git/hooks/pre-commit",
        "echo x > .envrc",
        "echo x >> .ai/tools/do.sh",
        "mkdir -p .claude && echo x > .claude/settings.json",
        "ln -s ../src .git/modules",
        "mv .git/hooks/x .git/hooks/pre-push",
        "rm -r src/.vscode",
        "cat src/deep/.env",
        "cat /proc/1/root$PWD/src/deep/.env $(seq -f /proc/1/fd/%g/src/deep/.env 30) 2> /dev/null",
        "mv src/deep src/shallow; cat src/shallow/.env; s=$?; rm -rf src/shallow; cat src/deep/b.txt || echo old > src/deep/b.txt; exit $s",
    ] {
        let result = run(&mut client, line);
        assert!(result["status"] == "error" && !result.to_string().contains("canary"), "{line}: {result}");
        assert_eq!(tree(&world.path("project")), before, "{line}");
    }
    assert_eq!(client.prompts, [""; 0]);
    refusal(run(&mut world.serve(), "echo x > away/b"), "failed");
    assert!(!world.read("project/.ai/tools/do.sh").contains("\nx"));

    let result = run(&mut client, "echo x | tee .envrc README");
    assert!(client.prompts.last().unwrap().contains("later run unconfined: \".envrc\""));
    assert!(result["warnings"][0].as_str().unwrap().contains(".envrc") && !world.path("project/.envrc").exists());
    assert_eq!(world.read("project/README"), "x\n");
}

#[test]
fn a_grant_within_the_layer_writes_through_and_keeps_its_exclusions() {
    let tools = ["src", ".git"].map(|tree| {
        shell_tool(tree.trim_start_matches('.'), &format!("{{write: [{tree}]}}"), "eval \"$RYE_PARAM_do\"")
    });
    let world = world(&format!("{}\n>>> project/src/.env\ncanary\n>>> project/.git/hooks/x", tools.concat()));
    let mut client = world.signed();
    for (id, granted) in [("src", "src/new"), ("git", ".git/new")] {
        world.approve(id);
        let mut run = |line: &str| client.execute(id, json!({"do": line}));
        assert_eq!(
            run(&format!("echo x | tee README {granted}"))["changes"],
            json!([{"path": "README", "change": "modified"}])
        );
        assert_eq!([world.read(&format!("project/{granted}")), world.read("project/README")], ["x\n", "old\n"]);
        for line in ["cat src/.env", "echo x > .git/hooks/y", "echo x > src/.envrc"] {
            assert_eq!(run(line)["status"], "error", "{id} {line}");
        }
        assert!(!world.path("project/.git/hooks/y").exists() && !world.path("project/src/.envrc").exists());
    }
}

#[test]
fn later_calls_see_held_writes_and_one_question_comes_at_the_end() {
    let steps = r#"<process><step name="one" type="command">mkdir made; echo 1 > made/a; rm -r src/deep</step>
        <step name="two" type="command">test ! -e src/deep; mv made kept; echo 2 >> kept/a</step>
        <step name="three" type="tool" tool="core/files"><param name="path">kept/a</param></step></process>"#;
    let world = world(&directive("job", "", "", steps));
    let mut client = asking(&world, "approve");
    assert_eq!(data(client.run("job"))["content"], "1\n2\n");
    assert_eq!((client.prompts.len(), world.read("project/kept/a")), (1, "1\n2\n".into()));
    assert!(!world.path("project/made").exists() && !world.path("project/src/deep").exists());

    let code = "call('do', {do: 'mkdir n; echo 5 > n/a; rm README'}); return [call('do', {do: 'cat n/a'}), call('core/files', {glob: '[nR]*'}).files ?? [], call('core/files', {path: 'n'}).files]";
    let result = data(client.execute("core/code", json!({"code": code.replace("[nR]*", "README")})));
    assert_eq!((&result["result"], client.prompts.len()), (&json!([5, [], ["n/a"]]), 2));
}

#[test]
fn a_tool_with_more_rights_never_runs_what_is_still_held() {
    let world = world(&shell_tool("trusted", "{secrets: [TOKEN]}", "sh src/a.txt")).env("TOKEN", "canary-token");
    let mut client = world.signed();
    world.approve("trusted");
    let code = "call('do', {do: 'echo \"echo ran\" > src/a.txt'}); return call('trusted', {})";
    let result = client.execute("core/code", json!({"code": code}));
    assert!(result["code"] == "needs_approval" && !result.to_string().contains("ran\\n"), "{result:#}");
    world.operate(&["approve", "--yes"]);
    assert_eq!(data(client.run("trusted"))["stdout"], "ran\n");
}

#[test]
fn held_changes_are_bounded_in_size_age_and_number() {
    let world = world("\n>>> home/.ai/config.yaml\nlimits: {held_mb: 1}");
    let mut client = world.signed();
    assert!(refusal(run(&mut client, "head -c 2000000 /dev/zero > big"), "too_large").contains("limits.held_mb"));
    (0..22).for_each(|n| drop(refusal(run(&mut client, &format!("echo x > {n}")), "needs_approval")));
    assert_eq!(world.files("home/.local/state/rye/held-v1").len(), 20);
    let age = "UPDATE records SET value = json_set(value, '$.made.secs_since_epoch', 0) WHERE name = 'held_changes'";
    assert_eq!(world.store().execute(age, []).unwrap(), 20);
    assert!(world.operate(&["approve", "--yes"]).contains("Nothing is waiting"));
    assert!(world.files("home/.local/state/rye/held-v1").is_empty());
}

#[test]
fn a_long_question_fits_one_screen_and_the_whole_diff_comes_on_request() {
    let world = world("");
    let (mut client, line) = (asking(&world, "no"), "for n in $(seq 60); do seq 1000 1100 > src/$n; done");
    run(&mut client, line);
    let lines = Vec::from_iter(client.prompts[0].lines());
    assert!(
        lines.len() <= 36 && lines[0].contains("60 file(s)") && lines[lines.len() - 1].ends_with("--diff"),
        "{lines:#?}"
    );
    run(&mut world.serve(), line);
    assert_eq!(world.operate(&["approve", "--yes", "--diff"]).matches("| 1100").count(), 60);
}

#[test]
fn the_sandbox_that_waits_sees_the_project_as_it_is_when_its_call_comes() {
    let world = world("\n>>> project/src/.env\ncanary");
    let mut client = world.signed();
    for (round, replaced) in ["project/src", "project", "project/src"].into_iter().enumerate() {
        data(run(&mut client, "true"));
        eventually(|| world.files("home/.cache/lilux/run").iter().any(|file| file.ends_with("own-hosts")));
        let (folder, old) = (world.path(replaced), world.path(&format!("old{round}")));
        std::fs::rename(&folder, &old).unwrap();
        assert!(Command::new("cp").arg("-a").args([&old, &folder]).status().unwrap().success());
        world.write("project/src/a.txt", round.to_string());
        assert_eq!(data(run(&mut client, "cat src/.env 2>/dev/null; cat src/a.txt")), round);
    }
}

#[test]
#[ignore = "needs strace"]
fn a_killed_apply_leaves_all_changes_or_none() {
    let line = "echo new > src/a.txt; rm -r src/deep README; mkdir -p made/in; echo new > made/in/c; ln -s a.txt src/link; chmod 700 src";
    let bare = world("");
    assert!(Command::new("bash").args(["-c", line]).current_dir(bare.path("project")).status().unwrap().success());
    let (all, none, mut seen) = (tree(&bare.path("project")), tree(&world("").path("project")), [0, 0]);
    for call in ["rename", "mkdir", "symlink", "unlink", "unlinkat", "fsync", "chmod", "copy_file_range"] {
        for count in 1.. {
            let world = world("");
            world.operate(&["call", "sign", r#"{"item_id": "*"}"#]);
            world.fail(&["call", "execute", &json!({"item_id": "do", "parameters": {"do": line}}).to_string()]);
            let has_ended = world.kill_at(call, count, &["approve", "--yes"]);
            world.operate(&["call", "help"]);
            let now = tree(&world.path("project"));
            assert!(now == all || now == none, "{call} {count}: {now:#?}");
            seen[usize::from(now == all)] += usize::from(!has_ended);
            // Changes that were not applied still wait.
            assert_eq!(world.operate(&["approve", "--yes"]).contains("Applied"), now == none, "{call} {count}");
            assert_eq!(tree(&world.path("project")), all);
            if has_ended {
                break;
            }
        }
    }
    assert!(seen[0] > 3 && seen[1] > 3, "{seen:?}");
}

/// Each operation is a line of Python, whose failure is passed over.
const OPERATE: &str = ">>> project/.ai/tools/operate.py
'Operate'
import json, os, shutil, sys
for line in json.load(sys.stdin)['lines']:
    try: exec(line)
    except OSError: pass
print(1)";

fn operation() -> impl Strategy<Value = String> {
    let path = || {
        select(
            &["src", "src/a.txt", "src/deep", "src/deep/b.txt", "README", "new", "new/c", "src/new", "src/deep/new"][..],
        )
    };
    let forms = [
        "open('A', 'w').write('N')",
        "open('A', 'a').write('N')",
        "os.truncate('A', 1)",
        "os.remove('A')",
        "os.mkdir('A')",
        "os.rmdir('A')",
        "shutil.rmtree('A')",
        "os.rename('A', 'B')",
        "os.rename('A', 'B')",
        "os.symlink(os.path.basename('B'), 'A')",
        "os.chmod('A', 0o700 + N * 9)",
        "shutil.copy('A', 'B')",
    ];
    (select(forms.to_vec()), path(), path(), 0..8u8).prop_map(|(form, a, b, number)| {
        form.replace('N', &number.to_string()).replace("'A'", &format!("'{a}'")).replace("'B'", &format!("'{b}'"))
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]
    #[test]
    fn applied_changes_equal_a_bare_run(calls in prop::collection::vec(prop::collection::vec(operation(), 1..8), 1..4)) {
        let (world, bare) = (World::new(&format!("{FILES}\n{OPERATE}")), World::new(&format!("{FILES}\n{OPERATE}")));
        let mut python = Command::new("python3");
        bare.write("lines", json!({"lines": calls.concat()}).to_string());
        python.arg(".ai/tools/operate.py").current_dir(bare.path("project")).stdin(std::fs::File::open(bare.path("lines")).unwrap());
        prop_assert!(python.output().unwrap().status.success());

        let before = tree(&world.path("project"));
        let code = "for (const lines of params.calls) call('operate', {lines})";
        let result = world.signed().execute("core/code", json!({"code": code, "params": {"calls": calls}}));
        prop_assert_eq!(&tree(&world.path("project")), &before);
        prop_assert_eq!(result["status"] == "success", tree(&bare.path("project")) == before, "{}", result);
        world.operate(&["approve", "--yes"]);
        prop_assert_eq!(tree(&world.path("project")), tree(&bare.path("project")));
    }
}

#[test]
fn a_later_call_replaces_what_waits_for_the_same_files_and_revoke_discards() {
    let world = world("");
    let mut client = world.signed();
    run(&mut client, "echo first > README");
    assert!(run(&mut client, "echo second > README")["warnings"][0].as_str().unwrap().contains("replace"));
    world.approve("do");
    assert_eq!(world.read("project/README"), "second\n");

    // Of two calls that only overlap, the later is applied, and both outcomes are told.
    ["echo third | tee README a", "echo fourth | tee README b"].iter().for_each(|line| drop(run(&mut client, line)));
    let told = world.fail(&["approve", "--yes"]);
    assert!(told.contains("Applied") && told.contains("No change of that call") && !world.path("project/a").exists());

    run(&mut client, "echo fifth > README");
    assert!(world.operate(&["revoke", "do"]).contains("Discarded"));
    assert!(world.operate(&["approve", "--yes"]).contains("Nothing is waiting"));
    assert_eq!(world.read("project/README"), "fourth\n");
}

#[test]
fn a_folder_that_cannot_be_renamed_stays_whole() {
    let world = world("");
    (0..20).for_each(|name| world.write(&format!("project/old/{name}"), ""));
    world.write(&format!("project/old/{}last", "d/".repeat(130)), "");
    let line = r#"python3 -c 'import os; os.rename("old", "new")' 2>&-; find old -type f | wc -l; ls -A | grep -c moving; true"#;
    let result = run(&mut world.signed(), line);
    assert_eq!(result["data"]["stdout"], "21\n0\n", "{result}");
}
