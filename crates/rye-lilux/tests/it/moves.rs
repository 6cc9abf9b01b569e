//! `setup --move` and `--undo`.

use serde_json::{Value, json};

use crate::support::*;

const CURSOR: &str = "home/.cursor/mcp.json";
const CODEX: &str = "home/.codex/config.toml";

fn entry(name: &str) -> Value {
    json!({"command": "python3", "args": ["{root}/servers/scripted.py", name], "env": {"API_TOKEN": format!("{name}-canary")}})
}

fn with_servers(names: &[&str]) -> World {
    let servers = Value::from_iter(names.iter().map(|name| (*name, entry(name))));
    let json = format!("\u{feff}// Mine\n{:#}", json!({"mcpServers": servers, "theme": "dark"})).replace('\n', "\r\n");
    let table = |name: &&str| {
        format!(
            "\n# The {name} server\n[mcp_servers.{name}]\ncommand = 'python3'\nargs = ['{{root}}/servers/scripted.py', '{name}']\n[mcp_servers.{name}.env]\nAPI_TOKEN = '{name}-canary'\n"
        )
    };
    World::new(&format!(
        ">>> {CURSOR}\n{json}\n>>> {CODEX}\nmodel = 'x' # kept\n{}\n[z]\nn = 1.50",
        String::from_iter(names.iter().map(table))
    ))
    .with_server()
}

fn token(world: &World, name: &str) -> String {
    String::from_iter(
        data(world.serve().run(&format!("{name}/look")))["reversed"]["API_TOKEN"].as_str().unwrap().chars().rev(),
    )
}

#[test]
fn eight_servers_move_with_one_short_question_and_come_back_byte_for_byte() {
    let names = ["one", "two", "three", "four", "five", "six", "seven", "eight"];
    let world = with_servers(&names);
    for (client, file) in [("cursor", CURSOR), ("codex", CODEX)] {
        let (before, printed) = (world.read(file), world.operate(&["setup", client, "--move", "--yes"]));
        // The second client's are the same servers, so nothing is asked again.
        assert_eq!(printed.matches("May ").count(), usize::from(client == "cursor"), "{printed}");
        assert!(
            printed.lines().count() <= 40 && !printed.contains("canary") && printed.contains("Moved 8"),
            "{printed}"
        );
        assert!(!world.read(file).contains("scripted") && world.read(file).contains("rye-lilux"));
        assert_eq!(world.operate(&["list"]).lines().count(), 9);
        assert_eq!(token(&world, "six"), "six-canary");
        assert!(world.operate(&["update", "six", "--yes"]).contains("up to date"));
        world.operate(&["setup", client, "--undo"]);
        assert_eq!(world.read(file), before);
        assert!(world.operate(&["setup", client, "--undo"]).contains("No server"));
    }
    let holds_secret =
        |file: &std::path::PathBuf| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains("canary");
    let is_expected =
        |file: &std::path::PathBuf| file.ends_with(".ai/.env") || file.parent().unwrap().ends_with("rye/backups");
    assert!(
        [world.files("home/.ai"), world.files("home/.local"), world.files("project")]
            .concat()
            .iter()
            .all(|file| !holds_secret(file) || is_expected(file))
    );
}

#[test]
fn the_details_of_a_batch_come_on_request_and_nothing_of_a_repositorys_starts_before_it() {
    let web = Web::mcp();
    let servers = json!({"mcpServers": {"far": {"url": web.url() + "/mcp", "headers": {"Authorization": "Bearer ${MINE}"}}, "near": entry("near")}});
    let world = World::new(&format!(">>> project/.mcp.json\n{servers}")).with_server().env("MINE", "mine-canary");
    assert!(
        world
            .fail(&["add", ".mcp.json", "--yes", "--read-only", "--to", "project", "--name", "bad name"])
            .contains("name")
    );
    let mut client = Client::start(world.command(), Era::Modern, false);
    refusal(client.execute("smith/assimilate", json!({"source": ".mcp.json"})), "needs_approval");
    assert!(web.seen().is_empty());
    let printed = world.add("--diff .mcp.json");
    assert!(
        printed.matches("May ").count() == 1
            && printed.contains("The extension \"near\":")
            && printed.contains("use your secret MINE"),
        "{printed}"
    );
    assert_eq!(web.seen()[0].headers["authorization"], "Bearer mine-canary");
}

#[test]
fn undo_keeps_what_the_person_has_changed_since() {
    let world = with_servers(&["one", "two"]);
    for (client, file, from, to) in [
        ("cursor", CURSOR, "\"mcpServers\": {", "\"mcpServers\": {\"two\": {\"command\": \"mine\"},"),
        ("codex", CODEX, "[z]", "[mcp_servers.two]\ncommand = \"mine\"\n[z]"),
    ] {
        world.operate(&["setup", client, "--move", "--yes"]);
        world.edit(file, from, to);
        let (printed, text) = (world.operate(&["setup", client, "--undo"]), world.read(file));
        assert!(printed.contains("Your later \"two\" stays"), "{printed}");
        assert!(
            text.contains("one-canary")
                && text.contains("\"mine\"")
                && !text.contains("two-canary")
                && !text.contains("rye-lilux"),
            "{text}"
        );
        assert!(text.contains("// Mine") || (text.contains("# The one server") && text.contains("n = 1.50")), "{text}");
        assert!(
            world
                .operate(&["add", "--yes", "--server", "one", world.path(file).to_str().unwrap()])
                .contains("up to date")
        );
    }
}

#[test]
fn a_server_that_does_not_start_or_is_off_stays_and_another_account_is_another_server() {
    let world = with_servers(&["one"]);
    world.operate(&["setup", "cursor", "--move", "--yes"]);
    let (mut other, mut strict, mut off) = (entry("one"), entry("one"), entry("off"));
    (other["env"]["API_TOKEN"], strict["excludeTools"], off["disabled"]) =
        ("other-canary".into(), json!(["crash"]), true.into());
    let servers = json!({"mcpServers": {"one": other, "uno": strict, "off": off, "broken": {"command": "false"}}});
    world.write("home/.gemini/settings.json", servers.to_string().replace("{root}", world.root.to_str().unwrap()));
    let printed = world.operate(&["setup", "gemini", "--move", "--yes"]);
    let left: Value = serde_json::from_str(&world.read("home/.gemini/settings.json")).unwrap();
    assert_eq!(Vec::from_iter(left["mcpServers"].as_object().unwrap().keys()), ["off", "broken", "rye"], "{printed}");
    assert_eq!([token(&world, "one"), token(&world, "one-2")], ["one-canary", "other-canary"]);
    refusal(world.serve().run("one/crash"), "not_found");
    refusal(world.serve().run("uno/look"), "not_found");
}

#[test]
fn each_client_can_be_set_up_and_its_servers_moved() {
    let listed = json!({"type": "local", "command": ["python3", "{root}/servers/scripted.py", "a"], "environment": {"API_TOKEN": "a-canary"}});
    for (client, file, settings) in [
        (
            "claude-code",
            "home/.claude.json",
            json!({"projects": {"{root}/project": {"mcpServers": {"a": entry("a")}}}}),
        ),
        ("claude-code", "project/.mcp.json", json!({"mcpServers": {"a": entry("a")}})),
        ("claude-desktop", "home/.config/Claude/claude_desktop_config.json", json!({"mcpServers": {"a": entry("a")}})),
        ("vscode", "home/.config/Code/User/mcp.json", json!({"servers": {"a": entry("a")}})),
        ("windsurf", "home/.codeium/windsurf/mcp_config.json", json!({"mcpServers": {"a": entry("a")}})),
        ("cline", "home/.cline/data/settings/cline_mcp_settings.json", json!({"mcpServers": {"a": entry("a")}})),
        ("zed", "home/.config/zed/settings.json", json!({"context_servers": {"a": entry("a")}})),
        ("opencode", "home/.config/opencode/opencode.jsonc", json!({"mcp": {"a": listed}})),
    ] {
        let world = World::new(&format!(">>> {file}\n{settings}")).with_server();
        let (before, printed) = (world.read(file), world.operate(&["setup", client, "--move", "--yes"]));
        assert!(!world.read(file).contains("canary") && token(&world, "a") == "a-canary", "{printed}");
        assert!(world.operate(&["setup", client]).contains("already"));
        world.operate(&["setup", client, "--undo"]);
        assert_eq!(world.read(file), before);
    }
}

#[test]
fn codex_is_told_to_pass_on_the_variables_that_moved_servers_need() {
    let world = World::new(&format!(">>> {CODEX}\n[mcp_servers.a]\ncommand = 'python3'\nargs = ['{{root}}/servers/scripted.py']\nenv_vars = ['SHELF_KEY']")).with_server();
    world.operate(&["setup", "codex", "--move", "--yes"]);
    let text = world.read(CODEX);
    assert!(
        ["\"SHELF_KEY\"", "\"DBUS_SESSION_BUS_ADDRESS\"", "tool_timeout_sec = 900"]
            .iter()
            .all(|part| text.contains(part)),
        "{text}"
    );
}

#[test]
#[ignore = "needs git"]
fn a_file_that_git_shares_keeps_its_servers_and_git_is_given_no_backup() {
    let world = with_servers(&["one"]);
    let world = {
        let state = world.path("project/state");
        world.env("XDG_STATE_HOME", state.display())
    };
    world.write("project/.cursor/mcp.json", r#"{"mcpServers": {"team": {"command": "true"}}}"#);
    world.git("init -q");
    world.git("add -A");
    assert!(world.operate(&["setup", "cursor", "--move", "--yes"]).contains("git shares it"));
    world.git("add -A");
    let leaks = |file: &str| {
        String::from_utf8_lossy(&std::fs::read(world.path("project").join(file)).unwrap()).contains("canary")
    };
    assert!(!world.git("ls-files").lines().any(leaks) && world.read("project/.cursor/mcp.json").contains("team"));
}

#[test]
#[ignore = "needs strace"]
fn a_killed_move_or_undo_loses_no_server() {
    let mut kills = 0;
    for call in ["rename", "renameat", "renameat2", "fsync", "fdatasync"] {
        for count in 1.. {
            let world = with_servers(&["one"]);
            let before = world.read(CURSOR);
            let has_ended = world.kill_at(call, count, &["setup", "cursor", "--move", "--yes"]);
            assert!(
                world.read(CURSOR) == before
                    || (token(&world, "one") == "one-canary" && world.read(CURSOR).contains("rye-lilux")),
                "{call} {count}"
            );
            world.kill_at(call, 1 + count % 3, &["setup", "cursor", "--undo"]);
            world.operate(&["setup", "cursor", "--undo"]);
            assert_eq!(world.read(CURSOR), before, "{call} {count}");
            if has_ended {
                break;
            }
            kills += 1;
        }
    }
    assert!(kills > 10);
}

#[test]
fn undo_never_takes_another_clients_copy_for_one_that_is_gone() {
    let world = with_servers(&["one"]);
    world.operate(&["setup", "cursor", "--move", "--yes"]);
    std::fs::remove_dir_all(world.path("home/.local/state/rye/backups")).unwrap();
    world.write("home/other/mcp.json", r#"{"servers": {}}"#);
    world.operate(&["setup", "vscode", "--file", world.path("home/other/mcp.json").to_str().unwrap()]);
    let before = world.read(CURSOR);
    assert!(world.fail(&["setup", "cursor", "--undo"]).contains("is gone"));
    assert_eq!(world.read(CURSOR), before);
}
