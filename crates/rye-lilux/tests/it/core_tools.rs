//! What a client with no file tools needs.

use serde_json::json;

use crate::support::*;

#[test]
fn started_in_the_root_folder_a_tool_takes_one_save_and_one_execute() {
    let world = World::new("");
    let mut command = world.command();
    command.current_dir("/");
    let mut client = Client::start(command, Era::Modern, false);
    let save = json!({"item_type": "tool", "item_id": "math/double", "content": "'Double'\ndef execute(params, project_path):\n    return params['n'] * 2\n"});
    assert_eq!(data(client.execute("core/save", save))["source"], "user");
    assert_eq!(data(client.execute("double", json!({"n": 21}))), 42);
}

#[test]
fn save_writes_nothing_invalid_and_overwrites_only_when_told() {
    let world = World::new("");
    let mut client = world.serve();
    let mut save = |id: &str, file_type: &str, content: &str, overwrite: bool| {
        client.execute("core/save", json!({"item_type": "tool", "item_id": id, "file_type": file_type, "content": content, "overwrite": overwrite}))
    };
    refusal(save("n", "sh", "echo no description", false), "invalid_item");
    refusal(save("../n", "sh", "# N", false), "invalid_parameters");
    refusal(save("n", "sh/../../../x.sh", "# N", false), "invalid_parameters");
    refusal(save("group/tool", "sh", "# N", false), "invalid_parameters");
    refusal(save("core/files", "sh", "# N", true), "protected");
    assert!(world.files("project").is_empty());

    data(save("n", "shell", "# N\necho 1", false));
    refusal(save("n", "py", "'N'\nprint(2)", false), "denied");
    refusal(save("n", "py", "'N'\nprint(2", true), "invalid_item");
    assert_eq!(data(world.serve().run("n")), 1);
    data(save("n", "py", "'N'\nprint(2)", true));
    assert_eq!(data(world.serve().run("n")), 2);
}

#[test]
fn create_space_keeps_what_is_there_and_help_shows_it() {
    let world = World::new(">>> home/.ai/AGENTS.md\nBe brief.");
    world.write("project/.ai/AGENTS.md", "Use tabs.\r\n");
    let mut client = world.serve();
    for id in ["ops/deploy", "ops/undo", "ops/deploy"] {
        data(client.execute("core/create_space", json!({"dispatch": [{"when": "a |\nb", "item_id": id}]})));
    }
    let table = "| When the request is to | Execute |\r\n|---|---|\r\n| a \\| b | `ops/deploy` |\r\n| a \\| b | `ops/undo` |\r\n";
    assert_eq!(world.read("project/.ai/AGENTS.md"), format!("Use tabs.\r\n\r\n{table}"));
    assert!(["directives", "tools", "knowledge"].iter().all(|name| world.path("project/.ai").join(name).is_dir()));
    let help = world.scrub(client.call("help", json!({}))["content"].as_str().unwrap());
    insta::assert_snapshot!(help[help.find("Topics for").unwrap()..]);
}

#[test]
fn files_shows_what_a_confined_tool_could_read() {
    let world = World::new(
        ">>> project/src/a.py\none\nneedle two\n>>> project/b.txt\nneedle\n>>> project/build/c.py\nneedle\n>>> project/.gitignore\nbuild
>>> project/.env.local\nneedle\n>>> project/.ai/.env\nneedle\n>>> home/private\nneedle",
    );
    world.link("project/out", world.path("home/private"));
    world.link("project/src/.gitignore", "/dev/stdin");
    let mut client = world.serve();
    let mut files = |parameters| client.execute("core/files", parameters);
    assert_eq!(data(files(json!({}))), json!({"files": [".ai/", ".gitignore", "b.txt", "src/", "src/a.py"]}));
    assert_eq!(data(files(json!({"path": "src/a.py"})))["content"], "one\nneedle two\n");
    assert_eq!(data(files(json!({"pattern": "ne+dle"})))["matches"].as_array().unwrap().len(), 2);
    assert_eq!(
        data(files(json!({"pattern": "needle", "glob": "**/*.py"}))),
        json!({"matches": [{"path": "src/a.py", "line": 2, "text": "needle two"}]})
    );
    assert_eq!(data(files(json!({"glob": "**/{c,a}.py"})))["files"], json!(["src/a.py"]));
    assert_eq!(data(files(json!({"glob": "**/txt"})))["files"], json!([]));
    for path in [".env.local", ".ai/.env", "src/../.env.local", "out", "../home/private"] {
        refusal(files(json!({"path": path})), "denied");
    }
    refusal(files(json!({"pattern": "("})), "invalid_parameters");

    (0..250).for_each(|n| world.write(&format!("project/many/{n:03}"), ""));
    assert_eq!(data(files(json!({"path": "many"})))["next_offset"], 200);
    assert_eq!(data(files(json!({"path": "many", "offset": 249}))), json!({"files": ["many/249"]}));
}

#[test]
fn a_native_tool_takes_whatever_its_schema_allows() {
    let world = World::new(">>> project/a.txt\nabcdef");
    let mut client = world.serve();
    let read = |client: &mut Client, parameters: &str| client.execute("core/files", parameters.parse().unwrap());
    assert_eq!(
        data(read(&mut client, r#"{"path": "a.txt", "offset": 2.0, "depth": 1e30, "glob": null}"#))["content"],
        "cdef\n"
    );
    let wrong = refusal(read(&mut client, r#"{"action": "write", "offset": -1}"#), "invalid_parameters");
    assert!(wrong.contains("action?: 'list'|'read'|'search'") && wrong.contains("`offset`"), "{wrong}");
}
