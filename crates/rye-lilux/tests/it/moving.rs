//! `core/move` and `core/delete`.

use serde_json::{Value, json};

use crate::support::*;

const LIBRARY: &str = r#"
>>> project/.ai/tools/text/count/tool.py
"""Count."""
from helper import NUMBER
def execute(params):
    return {"n": NUMBER}
>>> project/.ai/tools/text/count/helper.py
NUMBER = 3
>>> project/.ai/tools/text/counter.sh
# We count on text/counter, and never on more/text/count.
>>> project/.ai/directives/job.md
<directive><metadata><description>Job</description></metadata>
<step name="a" type="tool" tool="count"/></directive>
>>> project/.ai/knowledge/guide.md
# Guide

Use text/count.
>>> project/.ai/AGENTS.md
| Counting | `text/count` |
>>> home/.ai/knowledge/mine.md
# Mine"#;

fn referrers(done: &Value) -> Vec<String> {
    done["referred_to_by"].as_array().unwrap().iter().map(|entry| entry["id"].as_str().unwrap().into()).collect()
}

#[test]
fn a_deleted_item_names_what_refers_to_it_and_comes_back_by_the_hint() {
    let world = World::new(LIBRARY);
    let mut client = world.signed();
    let done = data(client.execute("core/delete", json!({"item_type": "tool", "item_id": "text/count"})));
    assert_eq!(referrers(&done), ["job", "guide", "AGENTS.md"]);
    assert!(
        !world.path("project/.ai/tools/text/count").exists()
            && !world.path("project/.ai/lockfiles/tool/text/count.json").exists()
    );
    refusal(client.run("text/count"), "not_found");
    let undo = done["hint"].as_str().unwrap().split_once("runs: ").unwrap().1;
    assert!(std::process::Command::new("sh").args(["-c", undo]).status().unwrap().success());
    assert_eq!(data(client.run("text/count")), json!({"n": 3}));
}

#[test]
fn a_moved_item_runs_under_its_new_id_and_one_that_was_not_signed_stays_so() {
    let world = World::new(LIBRARY);
    let mut client = world.signed();
    let done = data(client.execute("core/move", json!({"item_id": "text/count", "to": "words/total"})));
    assert_eq!((referrers(&done).len(), &done["signature"]), (3, &json!("valid")));
    assert!(std::path::Path::new(done["copy"].as_str().unwrap()).exists());
    assert_eq!(
        (data(client.run("words/total")), &client.run("text/count")["code"]),
        (json!({"n": 3}), &json!("not_found"))
    );
    assert_eq!(data(client.execute("core/move", json!({"item_id": "total", "to": "user"})))["source"], "user");
    assert_eq!(client.run("words/total")["source"], "user");

    world.edit("project/.ai/tools/text/counter.sh", "never", "ever");
    assert_eq!(
        data(client.execute("core/move", json!({"item_id": "counter", "to": "tally.sh"})))["signature"],
        "modified"
    );
    refusal(client.run("tally"), "modified");
}

#[test]
fn what_is_not_the_models_to_take_away_stays() {
    let world = World::new(LIBRARY).with_server();
    world.add("--name s -- python3 {root}/servers/scripted.py");
    let (mut client, before) = (world.signed(), world.library());
    for (tool, parameters, code) in [
        ("delete", json!({"item_id": "core/save"}), "protected"),
        ("delete", json!({"item_id": "s/search"}), "denied"),
        ("delete", json!({"item_id": "mine"}), "needs_approval"),
        ("move", json!({"item_id": "text/count", "to": "text/counter"}), "denied"),
        ("move", json!({"item_id": "text/count", "to": "core/save"}), "protected"),
        ("move", json!({"item_id": "text/count", "to": "../../out"}), "invalid_parameters"),
        ("move", json!({"item_id": "counter", "to": "text/count/inner"}), "invalid_parameters"),
    ] {
        refusal(client.execute(&format!("core/{tool}"), parameters), code);
    }
    assert_eq!(world.library(), before);
    assert!(world.approve("mine").contains("delete the knowledge"));
    data(client.execute("core/delete", json!({"item_id": "mine"})));
}

#[test]
fn deleting_a_linked_item_leaves_what_the_link_leads_to() {
    let world = World::new(">>> project/skills/pdf/SKILL.md\n---\nname: pdf\ndescription: Read PDFs\n---\nRead.");
    world.link("project/.ai/directives/pdf", "../../skills/pdf");
    data(world.serve().execute("core/delete", json!({"item_id": "pdf"})));
    assert!(world.path("project/skills/pdf/SKILL.md").exists() && !world.path("project/.ai/directives/pdf").exists());
}

#[test]
fn a_move_keeps_modes_and_a_repository_inside_an_item_is_never_lost() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new(LIBRARY);
    world.write_program("project/.ai/tools/text/count/vendor/lib/run", "true");
    let mut client = world.signed();
    data(client.execute("core/move", json!({"item_id": "text/count", "to": "total"})));
    let mode = world.path("project/.ai/tools/total/vendor/lib/run").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o100, 0o100);
    world.write("project/.ai/tools/total/vendor/lib/.git/HEAD", "ref: refs/heads/main");
    assert!(refusal(client.execute("core/delete", json!({"item_id": "total"})), "denied").contains("vendor/lib"));
}
