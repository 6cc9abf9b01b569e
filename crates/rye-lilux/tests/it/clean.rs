//! `clean`.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::support::*;

fn stores(world: &World) -> usize {
    let all = std::fs::read_dir(world.path("home/.cache/lilux/packages-v1")).unwrap().flatten();
    all.filter(|entry| entry.file_name().len() == 32).count()
}

fn freed(world: &World) -> usize {
    let before = stores(world);
    world.operate(&["clean", "--yes"]);
    before - stores(world)
}

#[test]
fn only_what_is_past_its_time_goes_and_only_when_a_person_says_so() {
    let world = World::new("");
    let old = ["models/sentence-transformers--all-MiniLM-L6-v2", "kept-v1/a", "packages-v1/unfinished/b"];
    let kept = ["models/Xenova--all-MiniLM-L6-v2", "models/loaded--lately", "kept-v1/fresh"];
    for folder in old.iter().chain(&kept).map(|name| format!("home/.cache/lilux/{name}")) {
        world.write(&format!("{folder}/file"), [0; 2000]);
        let age =
            Duration::from_secs(if folder.ends_with("lately") || folder.ends_with("fresh") { 0 } else { 40 * 86_400 });
        std::fs::File::open(world.path(&folder)).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }
    let shown = world.operate(&["clean"]);
    assert!(!world.run(&["clean", "--yes"], "").status.success());
    assert_eq!(serde_json::from_str::<Value>(&world.operate(&["clean", "--json"])).unwrap()["bytes"], 6000);
    insta::assert_snapshot!(world.scrub(shown + &world.operate(&["clean", "--yes"])));
    let exists = |name: &&str| world.path(&format!("home/.cache/lilux/{name}")).exists();
    assert!(kept.iter().all(exists) && !old.iter().any(exists));
}

#[test]
#[ignore = "needs uv"]
fn packages_stay_for_an_item_of_any_project_a_rollback_and_a_running_server() {
    let mut world = World::new("");
    let server = format!(
        "def main():\n    exec({}, {{'__name__': '__main__'}})",
        Value::from(include_str!("support/scripted.py"))
    );
    let index = Web::index(&world, "inhouse", &server, None);
    world.set_env("UV_DEFAULT_INDEX", index.url());
    let script = |wanted: &str| {
        format!(
            "# /// script\n# dependencies = [\"{wanted}\"]\n# ///\n\"\"\"Use it.\"\"\"\nimport inhouse\ndef execute(params):\n    return [1]\n"
        )
    };

    world.write("other/.ai/tools/use.py", script("inhouse>=0.1"));
    let other = world.path("other").display().to_string();
    let there = |arguments: &[&str]| world.operate(&[arguments, &["--project", &other]].concat());
    there(&["call", "sign", r#"{"item_id": "use"}"#]);
    there(&["call", "--yes", "execute", r#"{"item_id": "use"}"#]);
    assert_eq!((stores(&world), freed(&world)), (1, 0));
    world.edit("other/.ai/tools/use.py", "dependencies = [", "dependencies = [[");
    assert_eq!(freed(&world), 0);
    std::fs::remove_file(world.path("other/.ai/tools/use.py")).unwrap();
    assert_eq!(freed(&world), 1);

    for wanted in ["inhouse>=0.2", "inhouse>=0.3"] {
        world.write("project/use.py", script(wanted));
        world.add("--name kit {root}/project/use.py");
        data(world.serve().run("kit/use"));
    }
    assert_eq!((stores(&world), freed(&world)), (2, 0));
    world.operate(&["remove", "kit"]);
    assert_eq!(freed(&world), 2);

    world.add("--name s -- uvx inhouse");
    let mut client = world.serve();
    data(client.run("s/search"));
    client.send(
        "tools/call",
        serde_json::json!({"name": "execute", "arguments": {"item_id": "s/nap", "parameters": {"seconds": 600}}}),
    );
    client.hear("notifications/progress");
    world.operate(&["remove", "s"]);
    assert_eq!((stores(&world), freed(&world)), (1, 0));
    drop(client);
    eventually(|| freed(&world) == 1);
}
