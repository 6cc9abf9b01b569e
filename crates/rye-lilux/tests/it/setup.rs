//! `setup`, `doctor` and completions.

use crate::support::*;

#[test]
fn each_client_gets_the_server_once_in_a_file_that_did_not_exist() {
    let world = World::new("");
    let files = [
        ("claude-code", "home/.claude.json"),
        ("claude-desktop", "home/.config/Claude/claude_desktop_config.json"),
        ("Cursor", "home/.cursor/mcp.json"),
        ("vscode", "project/.vscode/mcp.json"),
        ("codex", "home/.codex/config.toml"),
    ];
    let written = files.map(|(client, file)| {
        world.operate(&["setup", client]);
        assert!(world.operate(&["setup", client]).contains("already"));
        world.scrub(world.read(file))
    });
    assert_eq!(
        world.files("").len() - world.files("home/.local/state").len() - world.files("home/.cache").len(),
        files.len()
    );
    insta::assert_snapshot!(written.join("\n"));
}

#[test]
fn the_rest_of_a_file_stays_byte_for_byte_and_is_backed_up() {
    let json = "\u{feff}// Mine\r\n{\r\n\t\"servers\": {\r\n\t\t/* kept */ \"rye\": {\"command\": \"other\"},\r\n\t},\r\n\t\"n\": 1.50\r\n}\r\n";
    let toml = "\u{feff}# Mine\r\nmodel = 'x' # kept\r\n\r\n[mcp_servers.rye]\r\ncommand = \"other\"\r\n\r\n[z]\r\nn = 1.50\r\n";
    for (client, file, text) in
        [("vscode", "project/.vscode/mcp.json", json), ("codex", "home/.codex/config.toml", toml)]
    {
        let world = World::new("");
        world.write("dotfiles/settings", text);
        world.link(file, world.path("dotfiles/settings"));
        let printed = world.operate(&["setup", client]);
        assert!(printed.contains("\"rye-2\"") && printed.contains(" add "), "{printed}");
        let new = world.read("dotfiles/settings");
        let mut rest = new.chars();
        assert!(
            text.chars().all(|old| rest.any(|new| new == old)) && !new.replace("\r\n", "").contains('\n'),
            "{new:?}"
        );
        let backup = printed.lines().find_map(|line| line.strip_prefix("The file as it was: ")).unwrap();
        assert_eq!(std::fs::read_to_string(backup).unwrap(), text);
        assert!(std::path::Path::new(backup).starts_with(world.path("home/.local/state/rye")));
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(backup).unwrap()) & 0o077, 0);

        world.operate(&["setup", client, "--project", "."]);
        let chosen = world.read(file);
        world.operate(&["setup", client]);
        assert!(chosen.contains(world.path("project").to_str().unwrap()) && world.read(file) == chosen, "{chosen}");
        assert_eq!(world.files("dotfiles").len(), 1);
    }
}

#[test]
fn an_earlier_entry_keeps_its_launcher_and_its_other_arguments() {
    let entry = |project: &str| serde_json::json!({"mcpServers": {"mine": {"command": "uvx", "args": ["rye-lilux@0.1.0", "--state", "/s", "--project", project]}}});
    let world = World::new(&format!(">>> home/.claude.json\n{}", entry("/old")));
    world.operate(&["setup", "claude-code", "--project", "."]);
    let written: serde_json::Value = serde_json::from_str(&world.read("home/.claude.json")).unwrap();
    assert_eq!(written, entry(world.path("project").to_str().unwrap()));
}

#[test]
fn a_file_that_cannot_be_understood_is_left_alone() {
    let deep = "[".repeat(100_000);
    for text in ["{\"mcpServers\": {", "[]", "{\"a\": 1 \"b\": 2}", "{\"mcpServers\": 1}", &deep] {
        let world = World::new("");
        world.write("home/.claude.json", text);
        assert!(world.fail(&["setup", "claude-code"]).contains("left as it is"));
        assert_eq!((world.read("home/.claude.json"), world.files("").len()), (text.into(), 1));
    }
}

#[test]
fn the_servers_that_are_there_are_taken_in_on_a_yes() {
    let settings = r#"{"mcpServers": {"s": {"command": "python3", "args": ["{root}/servers/scripted.py"]}}}"#;
    let world = World::new(&format!(">>> home/.cursor/mcp.json\n{settings}")).with_server();
    world.operate(&["setup", "cursor", "--yes"]);
    assert_eq!(data(world.serve().run("s/search"))["name"], "search");
    assert!(!world.operate(&["setup", "cursor"]).contains("other servers"));
}

#[test]
fn the_doctor_names_each_trouble_with_its_remedy() {
    let files = "
>>> project/.ai/tools/out.sh
# ---
# description: Write
# permissions: {write: [out]}
# ---
>>> project/.ai/directives/core/init.md
<directive><metadata><description>Mine</description></metadata></directive>";
    let world = World::new(files).env("LILUX_NAMESPACES", 0);
    refusal(world.signed().run("out"), "needs_approval");
    world.write("project/.ai/tools/broken.yaml", "a: [");
    let report = world.scrub(world.operate(&["doctor"]));
    let expected = [
        "Partial",
        "None answers",
        "broken.yaml",
        "core/init (project) hides the bundled",
        "\"out\"",
        "→ rye-lilux approve",
    ];
    assert!(expected.iter().all(|part| report.contains(part)), "{report}");

    world.write("home/.ai/config.yaml", "limits: {memory: 1}");
    world.write("home/.claude.json", r#"{"mcpServers": {"rye": {"command": "/gone/rye-lilux"}}}"#);
    let report = world.env("RYE_NODE", "/absent").env("SIGNING_KEY", "bad").fail(&["doctor"]);
    assert!(report.contains("FAULT signing") && report.contains("→ rye-lilux setup claude-code"), "{report}");
    assert!(report.contains("FAULT settings") && report.contains("RYE_NODE names no program"), "{report}");
}

#[test]
fn bash_completes_a_command_and_a_client() {
    let mut world = World::new("");
    let script = world.operate(&["completions", "bash"]);
    world.program = "/bin/bash".into();
    let ask = "COMP_WORDS=(rye-lilux setup cl); COMP_CWORD=2; _rye__lilux rye-lilux cl setup; echo ${COMPREPLY[*]}";
    world.write("project/complete.sh", format!("{script}\n{ask}"));
    assert_eq!(world.operate(&["complete.sh"]).trim(), "claude-code claude-desktop cline");
}

#[test]
#[ignore = "needs git"]
fn git_is_given_no_copy_of_an_ignored_settings_file() {
    let settings = r#"{"servers": {"other": {"command": "x", "env": {"TOKEN": "canary"}}}}"#;
    let world =
        World::new(&format!(">>> project/.gitignore\n.vscode/mcp.json\n>>> project/.vscode/mcp.json\n{settings}"));
    world.git("init -q");
    world.operate(&["setup", "vscode"]);
    world.git("add -A");
    assert_eq!(world.git("ls-files"), ".gitignore\n");
    assert_eq!(
        world.files("home").iter().filter(|file| std::fs::read(file).unwrap().starts_with(settings.as_bytes())).count(),
        1
    );
}

#[test]
fn the_doctor_names_a_misspelt_setting() {
    let world = World::new("");
    for (settings, name) in [
        ("serach: {learn: false}", "serach"),
        ("search: {lern: false}", "lern"),
        ("threads: {modles: {}}", "modles"),
        ("approvals: {terminal: true}", "terminal"),
        ("limits: {memory: 100}", "memory"),
    ] {
        world.write("home/.ai/config.yaml", settings);
        let report = world.fail(&["doctor"]);
        assert!(
            report.lines().any(|line| line.starts_with("FAULT settings") && line.contains(&format!("`{name}`"))),
            "{report}"
        );
    }
    world.write("home/.ai/config.yaml", "search: {learn: false}\nthreads: {models: {}}");
    world.operate(&["doctor"]);
}

#[test]
fn claude_desktops_packaged_settings_come_first_once_they_exist() {
    const PACKAGED: &str = "local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json";
    let mut world = World::new("");
    world.set_env("LOCALAPPDATA", world.path("local").display());
    world.operate(&["setup", "claude-desktop", "--yes"]);
    assert!(
        world.read("home/.config/Claude/claude_desktop_config.json").contains("rye-lilux")
            && !world.path("local").exists()
    );
    world.write(PACKAGED, "{}");
    world.operate(&["setup", "claude-desktop", "--yes"]);
    assert!(world.read(PACKAGED).contains("rye-lilux"));
}
