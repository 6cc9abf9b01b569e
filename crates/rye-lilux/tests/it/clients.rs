//! Each client's settings, as its manual shows them.

use serde_json::{Value, json};

use crate::support::*;

/// What one example comes to: the server's file, the tools that are off, and what the person is told.
fn outcome(file: &str, example: &str, web: &Web) -> String {
    let mut world = World::new(">>> project/books/a\n>>> project/shelf.js\n>>> harbour/main.js")
        .env("KEY", "k2-canary")
        .env("SEA", "c2");
    for program in ["bin/shelf", "bin/node", "project/node_modules/.bin/shelf"] {
        world.write_server(program);
    }
    world.set_env("PATH", format!("{}:{}", world.path("bin").display(), std::env::var("PATH").unwrap()));
    let example =
        example.replace("WEB", &web.url()).replace("ROOT/", &format!("{}/", world.root.display())).replace("\\n", "\n");

    let (own, others) = example.split_once(" && ").unwrap_or((&example, ""));
    world.write(file, own);
    others.split_once(' ').into_iter().for_each(|(path, text)| world.write(path, text));

    let output =
        world.command().env("RYE_UNATTENDED", "1").args(["add", "--yes"]).arg(world.path(file)).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let is_remark =
        |line: &&str| ["Note on", "Skipped", "error", "The secret"].iter().any(|start| line.starts_with(start));
    let mut lines = Vec::from_iter(printed.lines().filter(is_remark).map(String::from));
    let mut tools = world.files("home/.ai/tools/s");
    tools.sort();
    if let Some(first) = tools.first() {
        let text = std::fs::read_to_string(first).unwrap();
        let part = text
            .lines()
            .skip_while(|line| !line.starts_with("executor_id"))
            .skip(1)
            .take_while(|line| !line.starts_with("  tool_name"));
        lines.push(Vec::from_iter(part.map(str::trim)).join(" "));
    }
    assert!(!format!("{printed}{lines:?}").contains("canary"), "{printed}");
    world.scrub(lines.join("\n")).replace(&web.url(), "WEB")
}

#[test]
fn each_example_of_the_clients_manuals_is_taken_in_or_named_with_its_cause() {
    let (web, text) = (Web::mcp(), include_str!("../fixtures/client_examples.txt"));
    let examples = text.split("\n## ").skip(1).flat_map(|section| {
        let (file, examples) = section.split_once('\n').unwrap();
        examples.lines().filter(|line| !line.is_empty()).map(move |example| (file, example))
    });
    let report = examples.map(|(file, example)| {
        format!("{file} {example}\n    {}\n", outcome(file, example, &web).replace('\n', "\n    "))
    });
    insta::assert_snapshot!(String::from_iter(report));
}

fn look(world: &World, name: &str) -> Value {
    data(world.serve().run(&format!("{name}/look")))
}

#[test]
fn the_projects_path_reaches_a_server_and_a_default_is_no_missing_secret() {
    let entry = json!({"command": "python3", "args": ["${CLAUDE_PROJECT_DIR:-.}/srv/s.py"], "env": {"TOP": "${workspaceFolder}", "MODE": "${MODE:-calm}"}});
    let world = World::new(&format!(
        ">>> project/plan.txt\nthe plan\n>>> project/.mcp.json\n{}",
        json!({"mcpServers": {"s": entry}})
    ));
    world.write_server("project/srv/s.py");
    let printed = world.add(".mcp.json");
    assert!(!printed.contains("is not set"), "{printed}");
    let seen = &look(&world, "s")["reversed"];
    let reversed = |name: &str| String::from_iter(seen[name].as_str().unwrap().chars().rev());
    assert_eq!([reversed("TOP"), reversed("MODE")], [world.path("project").to_str().unwrap(), "calm"]);
    assert_eq!(data(world.serve().execute("s/read", json!({"path": world.path("project/plan.txt")}))), "the plan\n");
}

#[test]
fn a_server_that_is_a_part_of_the_project_starts_there() {
    let servers = json!({"mcpServers": {"module": {"command": "python3", "args": ["-m", "pkg.boot"]}, "script": {"command": "python3", "args": ["manage", "mcp"]}}});
    let world = World::new(&format!(">>> project/.mcp.json\n{servers}")).with_server();
    ["project/pkg/boot.py", "project/manage"].iter().for_each(|path| world.write_server(path));
    world.add(".mcp.json");
    world.add("--name granted --read . -- python3 {root}/servers/scripted.py");
    for name in ["module", "script", "granted"] {
        assert_eq!(look(&world, name)["cwd"], world.path("project").to_str().unwrap());
    }
}

#[test]
fn a_server_that_lacks_a_host_is_given_a_command_that_works() {
    let script = "import socket\ntry: socket.getaddrinfo('api.shelf.test', 443)\nexcept socket.gaierror: raise SystemExit('fetch failed')\n";
    let servers = json!({"mcpServers": {"needy": {"command": "python3", "args": ["{root}/needy.py"]}, "plain": {"command": "python3", "args": ["{root}/servers/scripted.py"]}}});
    let world = World::new(&format!(">>> home/.cursor/mcp.json\n{servers}")).with_server();
    // It only looks the name up, so that nothing leaves the sandbox once the host is granted.
    world.write("needy.py", script.to_owned() + &world.read("servers/scripted.py"));
    let printed = world.operate(&["setup", "cursor", "--move", "--yes"]);
    if data(world.serve().run("core/system"))["sandbox"]["namespaces"] != true {
        return assert!(printed.contains("Skipped \"needy\""), "{printed}");
    }
    let hint =
        shlex::split(printed.lines().find_map(|line| Some(line.split_once("run: ")?.1)).expect(&printed)).unwrap();
    assert!(
        hint.ends_with(&["--allow-host".into(), "api.shelf.test".into()])
            && world.read("home/.cursor/mcp.json").contains("needy"),
        "{printed}"
    );
    world.operate(&Vec::from_iter(hint[1..].iter().map(String::as_str).chain(["--yes"])));
    world.operate(&["setup", "cursor", "--move", "--yes"]);
    assert!(
        !world.read("home/.cursor/mcp.json").contains("needy")
            && !world.read("home/.ai/tools/plain/look.yaml").contains("shelf.test")
    );
    data(world.serve().run("needy/look"));
}

#[test]
fn a_container_is_relied_on_only_when_the_person_says_so_and_its_options_keep_it_shut() {
    let mut world = World::new("").env("PASSED", "p1-canary");
    world.write_server("bin/docker");
    world.set_env("PATH", format!("{}:{}", world.path("bin").display(), std::env::var("PATH").unwrap()));
    let add = |options: &str| {
        format!("add --yes --containers -- docker run -i --rm {options} hub.test/team/shelf-mcp:3 serve")
    };
    for options in [
        "--privileged",
        "-v /var/run/docker.sock:/s",
        "--mount type=bind,src=/,dst=/h",
        "-v /var/run/podman:/s",
        "--pid=host",
        "--security-opt seccomp=unconfined",
    ] {
        assert!(world.fail(&Vec::from_iter(add(options).split(' '))).contains("may not hold it"), "{options}");
    }
    assert!(world.fail(&["add", "--yes", "--", "docker", "run", "shelf"]).contains("--containers"));
    let printed = world.operate(&Vec::from_iter(add("-e PASSED -e API_KEY=k1-canary --env=MODE=calm").split(' ')));
    assert!(printed.contains("UNCONFINED") && printed.contains("Only its container"), "{printed}");
    let seen = look(&world, "shelf");
    let arguments = String::from_iter(seen["args"].as_str().unwrap().chars().rev());
    assert_eq!(arguments, "run -i --rm -e PASSED -e API_KEY --env MODE=calm hub.test/team/shelf-mcp:3 serve");
    assert_eq!([&seen["reversed"]["PASSED"], &seen["reversed"]["API_KEY"]], ["yranac-1p", "yranac-1k"]);
}

#[test]
fn a_model_starts_a_files_servers_after_one_question() {
    let entry =
        |key: &str| json!({"command": "python3", "args": ["{root}/servers/scripted.py"], "env": {"API_KEY": key}});
    let world = World::new(&format!(
        ">>> project/servers.json\n{}",
        json!({"mcpServers": {"a": entry("a-canary"), "b": entry("b-canary")}})
    ))
    .with_server();
    refusal(world.serve().execute("smith/assimilate", json!({"source": "servers.json"})), "needs_approval");
    let mut client = Client::start(world.command(), Era::Modern, true);
    let drafts = data(client.execute("smith/assimilate", json!({"source": "servers.json"})));
    assert_eq!((client.prompts.len(), drafts["extensions"].as_array().unwrap().len()), (1, 2));
    refusal(client.run("a/look"), "not_found");
}

#[test]
fn a_key_in_a_shells_script_reaches_the_server_and_no_file_of_the_library() {
    let world = World::new("").with_server();
    let script = format!(
        "API_TOKEN=t1-canary exec python3 {} --api-key 'k2-canary'",
        world.path("servers/scripted.py").display()
    );
    world.operate(&["add", "--yes", "--name", "s", "--", "sh", "-c", &script]);
    let seen = data(world.serve().run("s/look"));
    assert_eq!([&seen["reversed"]["API_TOKEN"], &seen["args"]], ["yranac-1t", "yranac-2k yek-ipa--"]);
    let mut files = world.library().into_iter().filter(|(path, _)| !path.ends_with(".env"));
    assert!(files.all(|(_, bytes)| !String::from_utf8_lossy(&bytes).contains("canary")));
}
