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

#[test]
fn approvals_outlast_the_calls_that_fill_the_log() {
    let (world, log) = (World::new(TOOL), "home/.local/state/rye/audit.jsonl");
    let mut client = world.signed();
    world.approve("net");
    client.run("net");
    let call = world.read(log).lines().last().unwrap().replace("net", "early") + "\n";
    for _ in 0..3 {
        world.write(log, world.read(log) + &call.repeat(4_100_000 / call.len()));
        client.run("net");
    }
    let approvals = data(client.execute("core/audit", json!({"action": "approval"})))["entries"].take();
    assert!(approvals.as_array().unwrap().iter().any(|entry| entry["id"] == "net"), "{approvals}");
    let sizes = world.files("home/.local/state/rye").into_iter().map(|file| file.metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 5_000_000);
}

#[test]
fn a_gap_in_the_log_shows_in_the_result_the_doctor_and_the_log() {
    let (world, log) = (World::new(TOOL), "home/.local/state/rye/audit.jsonl");
    let mut client = world.signed();
    world.approve("net");
    assert_eq!(client.run("net")["warnings"], json!(null));
    std::fs::remove_file(world.path(log)).unwrap();
    std::fs::create_dir(world.path(log)).unwrap();
    for _ in 0..2 {
        assert!(client.run("net")["warnings"].to_string().contains("missing from the audit log"));
    }
    drop(client);
    std::fs::remove_dir(world.path(log)).unwrap();
    let mut client = world.serve();
    client.run("net");
    let entries = data(client.run("core/audit"))["entries"].take();
    assert_eq!([&entries[1]["action"], &entries[1]["missing"]], [&json!("gap"), &json!(2)], "{entries}");

    std::fs::remove_file(world.path(log)).unwrap();
    std::fs::create_dir(world.path(log)).unwrap();
    assert!(world.fail(&["doctor"]).contains("audit.jsonl, cannot be written"));
}
