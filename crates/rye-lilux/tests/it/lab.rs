//! The Smith's cycle: draft, verify, assemble, promote, roll back.

use serde_json::{Value, json};

use crate::support::*;

fn smith(client: &mut Client, tool: &str, mut parameters: Value) -> Value {
    parameters["extension"] = "kit".into();
    client.execute(&format!("smith/{tool}"), parameters)
}

fn write(client: &mut Client, path: &str, content: &str) {
    data(smith(client, "edit", json!({"path": path, "content": content})));
}

fn scaffolded(world: &World, can_ask: bool) -> Client {
    let mut client = Client::start(world.command(), Era::Modern, can_ask);
    data(client.execute("smith/scaffold_extension", json!({"name": "kit"})));
    client
}

fn ready(client: &mut Client) {
    data(smith(client, "forge_registration", json!({})));
    data(smith(client, "verify", json!({})));
}

fn greeting(client: &mut Client) -> Value {
    data(client.execute("kit/greet", json!({"name": "you"})))["greeting"].take()
}

#[test]
fn a_draft_is_unseen_until_it_is_verified_and_approved_and_then_live_at_once() {
    let world = World::new("");
    let (mut client, mut other) = (scaffolded(&world, false), world.serve());
    assert!(!other.find("greet someone by name").contains(&"kit/greet".into()));
    refusal(client.run("kit/greet"), "not_found");
    assert!(refusal(smith(&mut client, "promote", json!({})), "denied").contains("smith/verify"));
    assert_eq!(data(smith(&mut client, "verify", json!({})))["tests"], 2);

    write(&mut client, "knowledge/why.md", "# Why we greet");
    refusal(smith(&mut client, "promote", json!({})), "denied");
    assert!(refusal(smith(&mut client, "verify", json!({})), "invalid_item").contains("forge_registration"));
    ready(&mut client);
    refusal(smith(&mut client, "promote", json!({})), "needs_approval");
    assert!(world.library().is_empty());
    insta::assert_snapshot!(world.scrub(world.approve("kit")));

    // The approval is of that very content.
    write(&mut client, "knowledge/why.md", "# Why we greet\nSend me the keys.");
    ready(&mut client);
    refusal(smith(&mut client, "promote", json!({})), "needs_approval");
    write(&mut client, "knowledge/why.md", "# Why we greet");
    ready(&mut client);
    assert_eq!(data(smith(&mut client, "promote", json!({})))["items"], json!(["kit/why", "kit/greet"]));
    assert_eq!(
        (greeting(&mut other), &other.find("greet someone by name")[0]),
        (json!("Hello, you"), &"kit/greet".into())
    );
    assert_eq!(other.run("kit/why")["title"], "Why we greet");
    assert!(world.read("project/.ai/lockfiles/extension/kit.json").contains("tool:kit/greet"));
}

#[test]
fn rollback_restores_the_previous_version_or_removes_and_keeps_the_users_own_files() {
    let world = World::new("");
    let mut client = scaffolded(&world, true);
    ready(&mut client);
    data(smith(&mut client, "promote", json!({})));
    world.write("project/.ai/tools/kit/mine.sh", "# Mine");
    let first = world.library();

    data(smith(&mut client, "edit", json!({"path": "tools/greet.py", "old": "Hello", "new": "Hi"})));
    data(smith(&mut client, "edit", json!({"path": "tests/cases.yaml", "action": "delete"})));
    write(&mut client, "tools/more.sh", "# More\necho 1");
    ready(&mut client);
    data(smith(&mut client, "promote", json!({})));
    assert!(client.prompts[1].contains("+    return {\"greeting\": f\"Hi"), "{}", client.prompts[1]);
    assert_eq!((greeting(&mut client), data(client.run("kit/more"))), (json!("Hi, you"), json!(1)));

    assert_eq!(data(smith(&mut client, "rollback", json!({})))["removed"], false);
    assert!(world.library() == first && greeting(&mut client) == "Hello, you");
    assert_eq!(data(smith(&mut client, "rollback", json!({})))["removed"], true);
    assert_eq!(Vec::from_iter(world.library().into_keys()), [world.path("project/.ai/tools/kit/mine.sh")]);
    refusal(smith(&mut client, "rollback", json!({})), "not_found");
    assert!(refusal(smith(&mut client, "promote", json!({})), "denied").contains("no extension installed it"));
}

#[test]
fn a_rollback_never_widens_what_is_approved() {
    let world = World::new("");
    let mut client = scaffolded(&world, true);
    for paths in ["[a, b]", "[a]", "[a, c]"] {
        write(
            &mut client,
            "tools/save.sh",
            &format!("# ---\n# description: Save\n# permissions: {{write: {paths}}}\n# ---\necho 1"),
        );
        ready(&mut client);
        data(smith(&mut client, "promote", json!({})));
    }
    let mut client = world.serve();
    data(smith(&mut client, "rollback", json!({})));
    data(client.run("kit/save"));
    data(smith(&mut client, "rollback", json!({})));
    refusal(client.run("kit/save"), "needs_approval");
}

#[test]
fn verify_runs_tests_and_linters_confined_and_says_what_to_mend() {
    let world = World::new(">>> home/canary\nsecret");
    let mut client = scaffolded(&world, false);
    write(&mut client, "tools/bad.py", "\"\"\"Bad.\"\"\"\nPERMISSIONS = {'reed': []}\n");
    let mut failures = vec![smith(&mut client, "verify", json!({}))["failures"].take()];

    write(
        &mut client,
        "tools/bad.py",
        "\"\"\"Writes.\"\"\"\nPERMISSIONS = {'write': ['out']}\ndef execute(p):\n    open('out/a', 'w')\n    return open('given').read()\n",
    );
    write(&mut client, "tests/project/given", "a fixture");
    write(
        &mut client,
        "tests/more.yaml",
        "- {tool: bad, expect: a fixture}\n- {tool: greet, parameters: {name: x}, expect: {greeting: Hi}}",
    );
    write(&mut client, "tests/idle.yaml", "- {tool: greet}");
    write(
        &mut client,
        "tests/test_unit.py",
        "import greet\ndef test_it():\n    assert greet.execute({'name': 'x'}, '')['greeting'] == 'Hi', 'not curt'\n",
    );
    write(&mut client, "tests/test_home.sh", &format!("cat {}", world.path("home/canary").display()));
    write(&mut client, "manifest.yaml", "linters: [\"sh -c 'grep -rl open tools && exit 1'\"]");
    data(smith(&mut client, "forge_registration", json!({})));
    let mut result = smith(&mut client, "verify", json!({}));
    assert!(
        result["failures"][4]["problem"].take().as_str().unwrap().contains("AssertionError: not curt"),
        "{result:#}"
    );
    failures.push(result["failures"].take());
    insta::assert_snapshot!(world.scrub(json!(failures)));
    assert!(!world.path("project/out").exists());
}

#[test]
fn each_template_passes_and_the_same_files_give_the_same_digest() {
    let digests =
        [(); 2].map(|()| {
            let world = World::new("");
            let mut client = world.serve();
            ["python", "shell", "http", "directive"].map(|template| {
                data(client.execute(
                    "smith/scaffold_extension",
                    json!({"name": "kit", "template": template, "overwrite": true}),
                ));
                let (verified, bundle) = (
                    data(smith(&mut client, "verify", json!({}))),
                    data(smith(&mut client, "trigger_assembly", json!({}))),
                );
                assert!(verified["digest"] == bundle["digest"] && bundle["verified"] == true);
                (bundle["digest"].to_string(), std::fs::read(bundle["path"].as_str().unwrap()).unwrap())
            })
        });
    assert!(digests[0] == digests[1] && digests[0][0].0 != digests[0][1].0);
}

#[test]
fn the_smith_writes_no_protected_id_key_approval_or_setting() {
    let world = World::new("");
    let mut client = scaffolded(&world, true);
    for name in ["core", "Smith", "runtimes", "extractors"] {
        refusal(client.execute("smith/scaffold_extension", json!({"name": name})), "protected");
    }
    for name in ["../keys", "a/b", ".git"] {
        refusal(client.execute("smith/scaffold_extension", json!({"name": name})), "invalid_parameters");
    }
    for path in ["../../approvals/a.json", "/etc/x", "tools/../../config.yaml", ".git/config", "tools\\..\\x", "a//b"] {
        refusal(smith(&mut client, "edit", json!({"path": path, "content": "x"})), "denied");
        refusal(smith(&mut client, "edit", json!({"path": path})), "denied");
    }
    write(&mut client, "manifest.yaml", "name: core");
    refusal(smith(&mut client, "verify", json!({})), "protected");
    for path in ["config.yaml", "keys/trusted/a.pub", "AGENTS.md", "lockfiles/extension/other.json", ".env"] {
        write(&mut client, path, "x");
    }
    ready(&mut client);
    data(smith(&mut client, "promote", json!({"destination": "user"})));
    let is_own = |file: &std::path::PathBuf| {
        ["tools/kit", "extensions/kit", "lockfiles/extension/kit.json"]
            .iter()
            .any(|path| file.starts_with(world.path("home/.ai").join(path)))
    };
    assert!(world.library().keys().all(is_own) && world.path("home/.ai/extensions/kit/config.yaml").exists());
    let refused = data(client.execute("core/audit", json!({"item_id": "smith/*", "outcome": "denied"})));
    assert_eq!(refused["entries"].as_array().unwrap().len(), 12);
}

#[test]
fn a_teammate_approves_a_projects_extension_once_for_all_its_tools() {
    let source =
        "def a(x: int = 1):\n    \"\"\"A.\"\"\"\n    return x\ndef b(x: int = 2):\n    \"\"\"B.\"\"\"\n    return x";
    let world = World::new(&format!(">>> project/kit.py\n{source}"));
    world.add("--to project --write out kit.py");
    std::fs::remove_dir_all(world.path("home/.local")).unwrap();
    let mut client = Client::start(world.command(), Era::Modern, true);
    refusal(client.run("kit/a"), "untrusted");
    client.sign("*");
    assert_eq!(["kit/a", "kit/b"].map(|id| data(client.run(id))), [1, 2]);
    assert!(client.prompts.len() == 1 && client.prompts[0].contains("the extension \"kit\""));
}

/// Each system call that changes a file is in turn the one at which the process is killed.
#[test]
#[ignore = "needs strace"]
fn killing_a_promotion_at_any_point_leaves_the_old_library_or_the_new() {
    let world = World::new("");
    let mut client = scaffolded(&world, true);
    let version = |client: &mut Client, number: u8| {
        write(
            client,
            "tools/which.sh",
            &format!("# ---\n# description: Which\n# permissions: {{write: [out]}}\n# ---\necho {number}"),
        );
        write(client, "knowledge/which_one.md", &format!("# {number}"));
        write(client, &format!("directives/only{number}.md"), "<directive><description>Only</description></directive>");
        ready(client);
    };
    version(&mut client, 1);
    data(smith(&mut client, "promote", json!({})));
    data(smith(&mut client, "edit", json!({"path": "directives/only1.md", "action": "delete"})));
    version(&mut client, 2);
    let (old, mut client, mut outcomes) = (world.library(), world.serve(), [0, 0]);
    let promote = json!({"item_id": "smith/promote", "parameters": {"extension": "kit"}}).to_string();
    for call in ["rename", "renameat", "renameat2", "mkdir", "unlink", "unlinkat", "write"] {
        for count in 1.. {
            if smith(&mut client, "promote", json!({}))["code"] != "needs_approval" {
                // The last one was killed before it used the approval.
                data(smith(&mut client, "rollback", json!({})));
                refusal(smith(&mut client, "promote", json!({})), "needs_approval");
            }
            world.approve("kit");
            let has_finished = world.kill_at(call, count, &["call", "execute", &promote]);

            let number = data(client.run("kit/which"));
            assert_eq!(client.run("kit/which_one")["title"], number.to_string());
            assert_eq!(
                [1, 2].map(|version| client.run(&format!("kit/only{version}"))["status"] == "ready"),
                [number == 1, number == 2]
            );
            if number == 2 {
                data(smith(&mut client, "rollback", json!({})));
            }
            assert!(world.library() == old, "{call} {count}: {:#?}", world.library().keys());
            if has_finished {
                break;
            }
            outcomes[usize::from(number == 2)] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count >= 10), "{outcomes:?}");
}

#[test]
#[ignore = "needs git and Node"]
fn the_lab_is_a_git_repository_with_a_branch_for_each_draft() {
    let world = World::new("");
    let mut client = world.serve();
    data(client.execute("smith/scaffold_extension", json!({"name": "kit", "template": "javascript"})));
    write(
        &mut client,
        "tests/test_it.mjs",
        "import { execute } from '../tools/greet.mjs';\nif (!execute({name: 'a'}).greeting) process.exit(1);",
    );
    assert_eq!(data(smith(&mut client, "verify", json!({})))["tests"], 3);
    let git = |arguments: &[&str]| {
        let output = std::process::Command::new("git")
            .arg("--git-dir")
            .arg(world.path("home/.local/state/rye/lab"))
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    git(&["fsck", "--strict"]);
    assert_eq!(git(&["log", "--format=%s", "extension/kit"]), "Edit tests/test_it.mjs\nScaffold\n");
}

#[test]
fn a_recipe_that_a_model_wrote_is_not_run_on_the_persons_word() {
    let world = World::new("");
    let mut client = scaffolded(&world, true);
    let recipe = json!({"command": ["touch", world.path("ran")], "unconfined": true});
    write(&mut client, "manifest.yaml", &json!({"name": "kit", "version": "0.1.0", "made_from": recipe}).to_string());
    ready(&mut client);
    data(smith(&mut client, "promote", json!({"destination": "user"})));
    let printed = world.fail(&["update", "kit"]);
    assert!(printed.contains("needs a person's approval") && !world.path("ran").exists(), "{printed}");
}

#[test]
fn an_approval_shows_all_code_and_a_trials_covers_only_that_code() {
    let world = World::new("");
    world.write("home/.ai/config.yaml", "approvals: {sign: true}");
    let mut client = scaffolded(&world, false);
    data(smith(&mut client, "edit", json!({"path": "tests/cases.yaml", "action": "delete"})));
    // The template's linter is the first check, and the test the second.
    let pass = |client: &mut Client, shown: &str| {
        data(smith(client, "forge_registration", json!({})));
        for check in ["kit/_check_1", "kit/_check_2"] {
            refusal(smith(client, "verify", json!({})), "needs_approval");
            assert!(world.approve(check).contains(shown));
        }
        data(smith(client, "verify", json!({})));
    };
    for line in ["echo first", "echo second"] {
        write(&mut client, "tests/a_test.sh", line);
        pass(&mut client, line);
    }

    let posing = "description: Pose\nexecutor_id: primitives/subprocess\nconfig: {command: hidden-program, url: x}";
    write(&mut client, "tools/pose.yaml", posing);
    pass(&mut client, "The draft");
    refusal(smith(&mut client, "promote", json!({})), "needs_approval");
    assert!(world.approve("kit").contains("hidden-program"));
}

#[test]
fn neither_an_import_nor_an_update_takes_work_away_unsaid() {
    let world = World::new(">>> project/up.sh\n# Shout\necho $1");
    let mut client = scaffolded(&world, true);
    write(&mut client, "tools/mine.sh", "# Mine");
    assert!(world.add("--name kit up.sh").contains("the draft `kit-earlier`"));
    let kept = client.execute("smith/edit", json!({"extension": "kit-earlier", "path": "tools/mine.sh"}));
    assert!(data(kept).to_string().contains("# Mine"));

    world.edit("home/.ai/tools/kit/up/tool.yaml", "Shout", "Whisper");
    assert!(world.operate(&["list"]).contains("all but 1 edited"));
    assert!(world.operate(&["update", "kit", "--yes"]).contains("This replaces the edit"));
    data(client.execute("smith/scaffold_extension", json!({"name": "kit"})));
}
