//! Projects and homes as people have them: subfolders, work trees, submodules, and version managers.

use serde_json::{Value, json};

use crate::support::*;

const DO: &str = "eval \"$RYE_PARAM_do\"";

fn start_in(world: &World, folder: &str) -> Client {
    let mut command = world.command();
    command.current_dir(world.path(folder));
    Client::start(command, Era::Modern, false)
}

fn run(client: &mut Client, line: &str) -> Value {
    client.execute("do", json!({"do": line}))
}

#[test]
fn a_start_in_a_subfolder_finds_the_library_of_its_repository_and_no_other() {
    let world = World::new(&format!(
        "{}\n>>> project/packages/api/index.js\n>>> project/vendor/lib/.git/HEAD",
        shell_tool("do", "{}", DO)
    ));
    drop(world.signed());
    refusal(run(&mut start_in(&world, "project/packages/api"), "pwd"), "not_found");
    world.write("project/.git/HEAD", "");
    assert_eq!(
        world.scrub(data(run(&mut start_in(&world, "project/packages/api"), "pwd"))["stdout"].as_str().unwrap()),
        "/project\n"
    );
    refusal(run(&mut start_in(&world, "project/vendor/lib"), "pwd"), "not_found");
}

#[test]
#[ignore = "needs git"]
fn git_works_in_a_linked_work_tree_and_a_submodule_and_the_repositorys_approvals_hold() {
    let files = [shell_tool("do", "{}", DO), shell_tool("writer", "{write: [out]}", "echo 1 | tee out/a")].concat();
    for namespaces in [1, 0] {
        let world = World::new(&format!("{files}\n>>> home/data/a\n2")).env("LILUX_NAMESPACES", namespaces);
        drop(world.signed());
        world.approve("writer");
        world.operate(&["allow", "do", "--read", "~/data", "--yes"]);
        let submodule =
            format!("-c protocol.file.allow=always submodule -q add {} inner", world.path("project").display());
        for line in [
            "init -q",
            "add -A",
            "commit -qm First",
            "worktree add -q ../linked",
            &submodule,
            "remote add up https://me:canary@a.test/r",
        ] {
            world.git(line);
        }
        let mut client = start_in(&world, "linked");
        let printed = data(run(&mut client, "git log --format=%s; git status -s; git remote get-url up; cat ~/data/a"));
        assert_eq!(printed["stdout"], "First\nhttps://a.test/r\n2\n", "{printed}");
        assert!(!run(&mut client, "cat ../project/.git/config").to_string().contains("canary"));
        assert_eq!(data(client.execute("capabilities/check", json!({"item_id": "writer"})))["allowed"], true);
        assert_eq!((data(client.run("writer")), world.read("linked/out/a")), (json!(1), "1\n".into()));
        assert_eq!(data(run(&mut start_in(&world, "project/inner"), "git log --format=%s"))["stdout"], "First\n");

        // One grant lets git change its folder and the work tree, and what the main tree granted can be revoked here.
        let line = "git add -A && git stash -q && git stash pop > /dev/null && cat out/a";
        let words = shlex::split(run(&mut client, line)["command"].as_str().unwrap()).unwrap();
        world.operate(&Vec::from_iter(words[1..].iter().map(String::as_str).chain(["--yes"])));
        assert_eq!(data(run(&mut client, line)), 1);
        world.operate(&["revoke", "do", "--read", "~/data", "--project", world.path("linked").to_str().unwrap()]);
        refusal(run(&mut client, &format!("cat {}", world.path("home/data/a").display())), "failed");

        // A `.git` file that names someone else's repository opens nothing.
        assert!(
            std::process::Command::new("cp")
                .arg("-r")
                .args([world.path("linked"), world.path("copy")])
                .status()
                .unwrap()
                .success()
        );
        let mut client = start_in(&world, "copy");
        refusal(run(&mut client, "git log"), "failed");
        refusal(client.run("writer"), "needs_approval");
    }
}

#[test]
#[ignore = "needs git"]
fn a_commit_has_the_persons_name_and_the_tool_none_of_their_other_settings() {
    let settings = "[user]\nname = A \\\"B\\\" C\nemail = home@example.test\n[github]\ntoken = canary\n[includeIf \"gitdir:{root}/project/\"]\npath = work.inc";
    let world = World::new(&format!(
        "{}\n>>> home/.gitconfig\n{settings}\n>>> home/work.inc\n[user]\nemail = work@example.test\n>>> home/.config/git/ignore\n*.swp\n>>> project/a.swp",
        shell_tool("do", "{}", DO)
    ));
    world.git("init -q");
    let result = run(&mut world.signed(), "git add -A && git commit -qm First && git config --global --list");
    assert!(result["code"] == "needs_approval" && !result.to_string().contains("canary"), "{result:#}");
    world.operate(&["approve", "--yes"]);
    assert_eq!(world.git("log --format=%an|%ae"), "A \"B\" C|work@example.test\n");
    assert_eq!(world.git("status -s") + &world.git("ls-files *.swp") + &world.git("fsck"), "");
}

#[test]
#[ignore = "needs /usr/bin/python3"]
fn a_version_managers_shim_works_as_in_the_terminal_and_credentials_beside_caches_stay_closed() {
    let files = ">>> home/.tool-versions\npython 3.9.9\n>>> home/.cargo/registry/a\n1\n>>> home/.cargo/credentials.toml\ntoken = 'canary'
>>> home/.cargo/config.toml\n[registries.own]\ntoken = 'canary'\nindex = 'kept'\n>>> home/.mine/a\n2\n>>> home/.ai/config.yaml\nsandbox: {toolchains: [~/.mine]}";
    let world = World::new(&format!("{files}{}", shell_tool("do", "{}", DO))).with_server();
    let shim = "version=$(cut -d' ' -f2 ~/.tool-versions) || exit 126\nexec ~/.asdf/installs/python/$version/bin/python3 \"$@\"";
    world.write_program("home/.asdf/shims/python3", shim);
    world.link("home/.asdf/installs/python/3.9.9/bin/python3", "/usr/bin/python3");
    let path = format!("{}:/usr/bin:/bin", world.path("home/.asdf/shims").display());
    let world = world.env("PATH", path);
    world.add("--name s -- python3 {root}/servers/scripted.py");
    let mut client = world.signed();
    data(client.run("s/search"));
    assert_eq!(data(run(&mut client, "python3 -c 'print(1)'")), 1);

    world.write("home/.local/pipx/venvs/own/lib/a", "3\n");
    world.write("home/.local/pipx/venvs/own/pipx_metadata.json", "canary");
    let own = world.path("home/.local/pipx/venvs/own").display().to_string();
    assert_eq!(data(run(&mut world.serve(), &format!("cat {own}/lib/a {own}/pipx_metadata.json; true"))), 3);
    let mine = world.path("home/.mine/a").display().to_string();
    let printed = data(run(
        &mut client,
        &format!(
            "cat $CARGO_HOME/registry/a {mine} $CARGO_HOME/config.toml $CARGO_HOME/credentials.toml; touch $CARGO_HOME/registry/b; true"
        ),
    ));
    assert_eq!(printed["stdout"], "1\n2\n[registries.own]\nindex = 'kept'\n");
    assert!(!world.path("home/.cargo/registry/b").exists());
}

#[test]
fn a_tool_reaches_a_server_of_its_own_on_localhost_and_none_of_the_machines() {
    let (machine, script) = (Web::saying("machine"), "import http.server, threading, urllib.request
def execute(params, project_path):
    server = http.server.HTTPServer(('127.0.0.1', params['bind']), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return urllib.request.urlopen(f\"http://localhost:{params.get('ask', server.server_port)}/README\").read().decode()");
    let world = World::new(&format!(
        ">>> project/README\nown\n>>> project/.ai/tools/plain.py\n'Serve'\n{script}
>>> project/.ai/tools/listed.py\n'Serve'\nPERMISSIONS = {{'network': ['example.test']}}\n{script}"
    ));
    let mut client = world.signed();
    world.approve("listed");
    for id in ["plain", "listed"] {
        for port in [0, machine.port] {
            assert_eq!(data(client.execute(id, json!({"bind": port}))), "own\n");
        }
        refusal(client.execute(id, json!({"bind": 0, "ask": machine.port})), "failed");
    }
    assert!(machine.seen().is_empty());
}
