//! What a tool cannot read or write unless its grant names it.

use serde_json::{Value, json};

use crate::support::*;

const SECRET_FILES: [&str; 9] = [
    ".env",
    "packages/api/.env",
    "apps/web/.env.local",
    ".npmrc",
    "certs/server.key",
    "deploy/prod.env",
    "deploy/keys/id_ed25519",
    "a/b/c/d/e/f/.pypirc",
    "infra/terraform.tfstate",
];

/// A shell with each set of permissions, approved, with and without namespaces.
fn shells(tools: &[(&str, &str)]) -> [(World, Client); 2] {
    let files =
        String::from_iter(tools.iter().map(|(id, permissions)| shell_tool(id, permissions, r#"eval "$RYE_PARAM_do""#)));
    [1, 0].map(|namespaces| {
        let world = World::new(&files).env("LILUX_NAMESPACES", namespaces);
        let client = world.signed();
        tools.iter().filter(|(_, permissions)| *permissions != "{}").for_each(|(id, _)| drop(world.approve(id)));
        (world, client)
    })
}

fn run(client: &mut Client, tool: &str, line: &str) -> Value {
    client.execute(tool, json!({"do": line}))
}

#[track_caller]
fn printed(client: &mut Client, tool: &str, line: &str) -> String {
    data(run(client, tool, &format!("printf x; {line}")))["stdout"].as_str().unwrap()[1..].into()
}

#[test]
fn secret_files_at_any_depth_need_a_grant_from_the_moment_that_they_exist() {
    let granted = json!({"read": SECRET_FILES}).to_string();
    for (world, mut client) in shells(&[("plain", "{}"), ("writer", "{write: [.]}"), ("granted", &granted)]) {
        world.write("project/packages/api/index.js", "visible");
        assert_eq!(printed(&mut client, "plain", "cat packages/api/index.js"), "visible");
        for file in SECRET_FILES {
            world.write(&format!("project/{file}"), "TOKEN=canary");
            for tool in ["plain", "writer"] {
                let result = run(&mut client, tool, &format!("cat {file}; grep -rs canar[y] ."));
                assert!(!result.to_string().contains("canary"), "{tool} {file}: {result}");
            }
            refusal(client.execute("core/files", json!({"path": file})), "denied");
            assert_eq!(printed(&mut client, "granted", &format!("cat {file}")), "TOKEN=canary");
        }
        assert_eq!(data(client.execute("core/files", json!({"pattern": "canary"})))["matches"], json!([]));
        assert_eq!(printed(&mut client, "plain", "cat packages/api/index.js"), "visible");

        // A secret file stays hidden when its folder is moved, by the person or by a tool.
        std::fs::rename(world.path("project/packages"), world.path("project/libs")).unwrap();
        for line in [
            "cat libs/api/.env",
            "ln libs/api/.env copy; cat copy",
            "mv libs/api/.env moved; cat moved",
            "mv libs other; cat other/api/.env",
        ] {
            let results = [run(&mut client, "writer", line), run(&mut client, "plain", "grep -rs canar[y] .")];
            assert!(!json!(results).to_string().contains("canary"), "{line}: {results:?}");
        }
    }
}

#[test]
#[ignore = "needs git"]
fn git_tells_the_truth_and_its_credentials_stay_hidden() {
    for (world, mut client) in shells(&[("plain", "{}"), ("writer", "{write: [.]}")]) {
        for (file, content) in [
            (".gitignore", ".env\n.ai\n"),
            (".env.example", "TOKEN=\n"),
            ("api/.env.test", "A=1\n"),
            ("notes", "old\n"),
        ] {
            world.write(&format!("project/{file}"), content);
        }
        for line in
            ["init -q", "add -A", "commit -qm First", "remote add origin https://me:canary@example.test/repo.git"]
        {
            world.git(line);
        }
        world.write("project/api/.env", "TOKEN=canary");
        world.write("project/notes", "new\n");
        world.write("project/.env.example", "TOKEN=\nOTHER=\n");
        for tool in ["plain", "writer"] {
            for line in ["status --short", "diff", "log --format=%s", "diff --stat HEAD"] {
                assert_eq!(printed(&mut client, tool, &format!("git {line}")), world.git(line), "{tool}");
            }
            assert_eq!(printed(&mut client, tool, "git remote get-url origin"), "https://example.test/repo.git\n");
            let result = run(&mut client, tool, "cat .git/config api/.env; git config --list");
            assert!(!result.to_string().contains("canary"), "{result}");
        }
        assert!(!client.execute("core/files", json!({"path": ".git/config"})).to_string().contains("canary"));
    }
}

#[test]
fn writing_the_project_leaves_out_what_later_runs_unconfined_unless_that_is_named() {
    const FILES: [&str; 9] = [
        ".git/hooks/pre-commit",
        ".git/config",
        ".mcp.json",
        ".vscode/tasks.json",
        ".claude/settings.json",
        ".envrc",
        "packages/api/.envrc",
        ".ai/knowledge/new.md",
        ".cursor/mcp.json",
    ];
    let named = json!({"write": ([&FILES[..], &["."]].concat())}).to_string();
    for (world, mut client) in shells(&[("all", "{write: [.]}"), ("named", &named)]) {
        for file in
            [".git/HEAD", ".git/config", ".git/hooks/pre-push.sample", ".vscode/tasks.json", "packages/api/index.js"]
        {
            world.write(&format!("project/{file}"), "");
        }
        let write = |file: &str| format!("mkdir -p $(dirname {file}); echo planted > {file}");
        let is_planted = |file: &str| {
            std::fs::read_to_string(world.path("project").join(file)).is_ok_and(|text| text.contains("planted"))
        };
        for file in FILES {
            let top = file.split('/').next().unwrap();
            let by_moving = format!(
                "rm -rf new; {}; mv {top} old; mv -T new/{top} {top}; mv old {top}",
                write(&format!("new/{file}"))
            );
            for line in [
                write(file),
                format!("echo planted > new.txt; mv new.txt {file}"),
                format!("ln -sf \"$PWD/new.txt\" {file}"),
            ]
            .into_iter()
            .chain((top != "packages").then_some(by_moving))
            {
                run(&mut client, "all", &line);
                assert!(!is_planted(file), "{line}");
            }
        }
        for file in ["README", "src/new/main.rs", "packages/api/index.js"] {
            data(run(&mut client, "all", &write(file)));
            assert!(is_planted(file));
        }
        for file in FILES {
            data(run(&mut client, "named", &write(file)));
            assert!(is_planted(file), "{file}");
        }
    }
}

#[test]
fn a_granted_path_that_is_missing_becomes_what_the_tool_makes_of_it() {
    for (world, mut client) in shells(&[("maker", "{write: [Makefile, justfile, build, out.d, unused]}")]) {
        data(run(
            &mut client,
            "maker",
            "echo all: > Makefile && echo a: > justfile && mkdir -p build out.d && touch build/a out.d/a",
        ));
        assert_eq!([world.read("project/Makefile"), world.read("project/justfile")], ["all:\n", "a:\n"]);
        assert!(world.path("project/build/a").is_file() && world.path("project/out.d/a").is_file());
        assert!(!world.path("project/unused").exists());
        assert_eq!(run(&mut client, "maker", "echo x > Dockerfile")["status"], "error");
        assert!(!world.path("project/Dockerfile").exists());
    }
}

#[test]
#[ignore = "needs git"]
fn a_refused_change_is_never_silent_and_its_hint_works() {
    for namespaces in [1, 0] {
        for (line, granted) in [
            ("echo new > new.txt && mv new.txt .env", "."),
            ("rm apps/web/.env", "."),
            ("mv apps/web apps/site", "."),
            ("git config user.name Z", "."),
            ("git checkout -q other", "."),
            ("git init -q --template= inner", "."),
            ("git config user.name Z", ".git"),
        ] {
            let files = ">>> project/.gitignore\n.env\n.ai\n>>> project/.env\nold\n>>> project/apps/web/.env\nold
>>> project/docs/a.md\nold\n>>> project/.vscode/settings.json\nold";
            let world = World::new(&(files.to_owned() + &shell_tool("do", &format!("{{write: [{granted}]}}"), line)));
            let world = world.env("LILUX_NAMESPACES", namespaces);
            ["init -q -b main", "add -A", "commit -qm First", "checkout -qb other"]
                .iter()
                .for_each(|line| drop(world.git(line)));
            world.write("project/.vscode/settings.json", "new");
            ["commit -qam Second", "checkout -q main"].iter().for_each(|line| drop(world.git(line)));
            let mut client = world.signed();
            world.approve("do");

            let result = client.run("do");
            let advice = result["hint"]
                .as_str()
                .or(result["warnings"][0].as_str())
                .unwrap_or_else(|| panic!("{line}: {result}"));
            let wanted = advice.split_once(r#"{"write":["#).and_then(|(_, rest)| rest.split_once(']'));
            world.edit(
                "project/.ai/tools/do.sh",
                "write: [",
                &format!("write: [{}, ", wanted.unwrap_or_else(|| panic!("{advice}")).0),
            );
            world.git("checkout -qf main");
            client.sign("do");
            world.approve("do");
            let result = client.run("do");
            assert_eq!((&result["status"], &result["warnings"]), (&json!("success"), &Value::Null), "{line}: {result}");
        }
    }
}
