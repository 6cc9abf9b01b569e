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
    assert!(!world.stored("SELECT entry FROM events").concat().contains("private"));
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
fn the_log_is_bounded_and_approvals_outlast_the_calls_that_fill_it() {
    let world = World::new(TOOL);
    let mut client = world.signed();
    world.approve("net");
    client.run("net");
    let call = world.stored("SELECT entry FROM events ORDER BY number").pop().unwrap();
    let fill = "WITH RECURSIVE all_calls(number) AS (SELECT max(number) + 1 FROM events
        UNION ALL SELECT number + 1 FROM all_calls WHERE number < ?2) INSERT INTO events SELECT number, ?1 FROM all_calls";
    for round in 1..=2 {
        world.store().execute(fill, (call.replace("net", &format!("round{round}")), round * 25_000 - 1)).unwrap();
        client.run("net");
    }
    let kept = world.stored("SELECT entry FROM events");
    assert_eq!((kept.len(), kept.iter().any(|entry| entry.contains("round1"))), (20_001, false));
    let entries = data(client.execute("core/audit", json!({"limit": 2})))["entries"].take();
    assert_eq!([&entries[0]["id"], &entries[1]["id"]], ["net", "round2"]);
    let approvals = data(client.execute("core/audit", json!({"action": "approval"})))["entries"].take();
    assert!(approvals.as_array().unwrap().iter().any(|entry| entry["id"] == "net"), "{approvals}");
}

#[test]
fn a_gap_in_the_log_shows_in_the_result_the_doctor_and_the_log() {
    let world = World::new(TOOL);
    let mut client = world.signed();
    world.approve("net");
    assert_eq!(client.run("net")["warnings"], json!(null));
    let jam = "CREATE TRIGGER jam BEFORE INSERT ON events BEGIN SELECT raise(FAIL, 'no room'); END";
    world.store().execute_batch(jam).unwrap();
    for _ in 0..2 {
        assert!(client.run("net")["warnings"].to_string().contains("missing from the audit log"));
    }
    drop(client);
    world.store().execute_batch("DROP TRIGGER jam").unwrap();
    let mut client = world.serve();
    client.run("net");
    let entries = data(client.run("core/audit"))["entries"].take();
    assert_eq!([&entries[1]["action"], &entries[1]["missing"]], [&json!("gap"), &json!(2)], "{entries}");

    drop(client);
    world.store().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    world.write("home/.local/state/rye/state.db", "Not a database at all, but a text of some length.");
    assert!(world.fail(&["doctor"]).contains("state.db, cannot be used"));
}
