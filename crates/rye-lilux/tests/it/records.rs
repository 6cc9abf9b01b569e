//! The audit log and telemetry.

use serde_json::json;

use crate::support::*;

const TOOL: &str = ">>> project/.ai/tools/net.sh\n# ---\n# description: Net\n# permissions: {network: true}\n# ---\nexit ${RYE_PARAM_code:-0}";

#[test]
fn executions_refusals_and_approvals_are_logged_without_parameters() {
    let world = World::new(TOOL);
    let mut client = world.serve();
    let parameters = json!({"note": "private words"});
    client.execute("net", parameters.clone());
    client.sign("net");
    client.execute("net", parameters.clone());
    world.approve("net");
    client.execute("net", parameters);
    world.operate(&["revoke", "net"]);
    let entries = data(client.execute("core/audit", json!({"item_id": "net"})))["entries"].as_array().unwrap().clone();
    let story: Vec<_> = entries
        .iter()
        .rev()
        .map(|entry| ["who", "action", "outcome"].map(|field| entry[field].as_str().unwrap()).join(" "))
        .collect();
    let expected = [
        "test execute unsigned",
        "test sign success",
        "test execute needs_approval",
        "command line approval approved",
        "test execute success",
        "command line approval revoked",
    ];
    assert_eq!(story, expected);
    assert!(
        entries
            .iter()
            .all(|entry| { world.read("project/.ai/tools/net.sh").contains(entry["digest"].as_str().unwrap()) })
    );
    assert!(!world.read("home/.local/state/rye/audit.jsonl").contains("private"));
}

#[test]
fn the_log_is_bounded() {
    let world = World::new(TOOL);
    let mut client = world.signed();
    for round in 0..2 {
        world.write("home/.local/state/rye/audit.jsonl", format!("{{\"round\":{round}}}\n").repeat(400_000));
        client.run("net");
    }
    assert_eq!(world.read("home/.local/state/rye/audit.jsonl").lines().count(), 1);
    assert!(!world.read("home/.local/state/rye/audit.1.jsonl").contains("\"round\":0"));
    let entries = data(client.execute("core/audit", json!({"limit": 2, "all_projects": true})))["entries"].take();
    assert_eq!((&entries[0]["id"], &entries[1]), (&json!("net"), &json!({"round": 1})));
}

#[test]
fn telemetry_is_opt_in_and_servers_lose_no_count() {
    let world = World::new(TOOL);
    let mut client = world.signed();
    world.approve("net");
    client.run("net");
    assert!(!world.path("home/.local/state/rye/telemetry.yaml").exists());
    client.execute("core/telemetry", json!({"action": "enable"}));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                (0..4)
                    .fold(world.serve(), |mut client, code| {
                        (client.execute("net", json!({"code": code % 2})), client).1
                    })
                    .server
                    .id()
            });
        }
    });
    let counts = data(client.execute("core/telemetry", json!({"action": "disable"})))["items"]["tool:net"].take();
    assert_eq!([&counts["runs"], &counts["failures"]], [12, 6]);
    client.run("net");
    assert_eq!(data(client.run("core/telemetry"))["items"]["tool:net"], counts);
    assert_eq!(data(client.execute("core/telemetry", json!({"action": "clear"})))["items"], json!({}));
}
