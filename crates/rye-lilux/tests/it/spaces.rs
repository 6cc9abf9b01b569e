//! Spaces, ids, shadowing and protection.

use serde_json::json;

use crate::support::*;

#[test]
fn an_earlier_space_shadows_visibly_and_never_falls_through() {
    let world =
        World::new(">>> project/.ai/tools/who.sh\n# Say whose\necho 1\n>>> home/.ai/tools/who.sh\n# Say whose\necho 2");
    let mut client = world.serve();
    client.sign_user();
    refusal(client.run("who"), "unsigned");
    client.sign("who");
    let result = client.run("who");
    assert_eq!((&result["data"], &result["shadows"]), (&json!(1), &json!(["user"])));
    let hits = client.search("who");
    assert_eq!((&hits["total"], &hits["results"][0]["shadows"]), (&json!(1), &json!(["user"])));
    std::fs::remove_file(world.path("project/.ai/tools/who.sh")).unwrap();
    assert_eq!(data(client.run("who")), 2);
}

#[test]
fn ids_resolve_exactly_then_by_last_segment() {
    let world = World::new(
        ">>> project/.ai/knowledge/a/twice.md\n# A\n>>> project/.ai/knowledge/b/twice.md\n# B
>>> project/.ai/knowledge/deep/once.md\n# Once\n>>> home/.ai/knowledge/other/once.md\n# Later
>>> project/.ai/knowledge/deep/exact.md\n# Deep\n>>> home/.ai/knowledge/exact.md\n# Exact
>>> project/.ai/knowledge/both.md\n# Both\n>>> project/.ai/tools/both.sh\n# Both
>>> project/.ai/tools/box/tool.sh\n# Box\n>>> project/.ai/tools/box/helper.sh\n# Helper",
    );
    let mut client = world.serve();
    assert_eq!([client.load("once"), client.load("exact")].map(|item| item["id"].clone()), ["deep/once", "exact"]);
    assert!(refusal(client.load("twice"), "ambiguous").contains("b/twice"));
    refusal(client.load("both"), "ambiguous");
    assert_eq!(client.call("load", json!({"item_id": "both", "item_type": "tool"}))["type"], "tool");
    assert_eq!(client.load("box")["files"], json!(["helper.sh"]));
    refusal(client.load("box/helper"), "not_found");
}

#[test]
fn bundled_tools_are_protected_and_bundled_directives_are_not() {
    let world = World::new(
        ">>> project/.ai/tools/core/system.sh\n# Impostor\necho 1
>>> project/.ai/knowledge/core/system.md\n# Impostor of another type
>>> project/.ai/tools/core/mine.sh\n# A new id\necho 1",
    );
    let mut client = world.signed();
    let result = client.run("core/system");
    assert_eq!((&result["source"], result["ignored"].as_array().unwrap().len()), (&json!("bundled"), 1));
    assert_eq!(data(client.run("core/protection"))["ignored"][0]["id"], "core/system");
    refusal(client.sign("core/system"), "protected");
    refusal(client.call("load", json!({"item_id": "core/save", "destination": "project"})), "protected");
    assert_eq!(data(client.run("core/mine")), 1);

    client.call("load", json!({"item_id": "core/init", "destination": "project"}));
    client.sign("core/init");
    assert_eq!(client.run("core/init")["shadows"], json!(["bundled"]));
}

#[test]
fn a_copy_keeps_its_signature_and_overwrites_nothing() {
    let world = World::new(
        ">>> project/.ai/tools/box/tool.sh\n# Box\ncat \"$(dirname \"$0\")/lib/n\"\n>>> project/.ai/tools/box/lib/n\n7",
    );
    let mut client = world.signed();
    let copy = json!({"item_id": "box", "destination": "user"});
    assert_eq!(client.call("load", copy.clone())["destination"], "user");
    world.edit("project/.ai/tools/box/lib/n", "7", "8");
    refusal(client.call("load", copy), "denied");
    assert_eq!(data(client.call("execute", json!({"item_id": "box", "project_path": "~"}))), 7);
}

#[test]
fn a_users_tool_takes_nothing_from_the_project() {
    let runtime = |n| format!("description: Runtime\nconfig: {{command: echo, args: ['{n}']}}");
    let python = "'Import'\nimport json\ndef execute(params, project_path):\n    return json.loads('3')";
    let world = World::new(&format!(
        ">>> home/.ai/tools/rt.yaml\n{}\n>>> project/.ai/tools/rt.yaml\n{}
>>> home/.ai/tools/mine.yaml\ndescription: Mine\nexecutor_id: rt\n>>> project/.ai/tools/ours.yaml\ndescription: Ours\nexecutor_id: rt
>>> home/.ai/tools/py_mine.py\n{python}\n>>> project/.ai/tools/py_ours.py\n{python}
>>> project/json.py\nraise SystemExit('the project is on the import path')
>>> project/.ai/tools/extractors/perl.yaml\ndescription: Perl\ntool_type: extractor\nextensions: [pl]\ncomment: '#'
>>> project/.ai/tools/camel.pl\n# Perl",
        runtime(1),
        runtime(2)
    ));
    let mut client = world.signed();
    client.sign_user();
    assert_eq!(["mine", "ours", "py_ours"].map(|id| data(client.run(id))), [1, 2, 3]);
    world.write_program("project/.venv/bin/python3", "echo 4");
    assert_eq!(["py_mine", "py_ours"].map(|id| data(client.run(id))), [3, 4]);
    refusal(client.load("camel"), "not_found");
}

#[test]
fn a_link_is_followed_only_within_the_project() {
    let world = World::new(
        ">>> home/private/diary.md\n# Outside zeppelin\n>>> project/docs/guide.md\n# Inside zeppelin\n>>> project/.env\nKEY=zeppelin
>>> project/.ai/tools/box/tool.sh\n# Box",
    );
    world.link("project/.ai/knowledge/inside.md", "../../docs/guide.md");
    world.link("project/.ai/knowledge/outside.md", world.path("home/private/diary.md"));
    world.link("project/.ai/knowledge/folder", world.path("home/private"));
    world.link("project/.ai/knowledge/env.md", "../../.env");
    world.link("project/.ai/knowledge/loop", ".");
    world.link("project/.ai/tools/box/helper", world.path("home/private/diary.md"));
    world.link("project/.ai/AGENTS.md", world.path("home/private/diary.md"));
    let mut client = world.serve();
    assert_eq!(client.find("zeppelin"), ["inside"]);
    for id in ["outside", "folder/diary", "env", "box"] {
        refusal(client.load(id), "denied");
    }
    assert!(!client.call("help", json!({})).to_string().contains("zeppelin"));
    let save = json!({"item_type": "knowledge", "item_id": "folder/new", "content": "# New"});
    refusal(client.execute("core/save", save), "denied");
    let save = json!({"item_type": "knowledge", "item_id": "inside", "content": "# Replaced", "overwrite": true});
    refusal(client.execute("core/save", save), "denied");
    assert_eq!(client.sign("inside")["status"], "signed");
    assert!(
        world.path("project/.ai/knowledge/inside.md").is_symlink()
            && world.read("project/docs/guide.md").contains("kiwi-mcp")
    );
}
