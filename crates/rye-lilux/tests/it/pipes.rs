//! What a wrapped server may do on its pipes.

use serde_json::{Value, json};

use crate::support::*;

fn unruly() -> (World, Client) {
    let world = World::new("");
    world.write("servers/unruly.py", include_str!("support/unruly.py"));
    world.add("--name s -- python3 {root}/servers/unruly.py");
    let client = world.serve();
    (world, client)
}

fn act(client: &mut Client, how: &str) -> Value {
    client.execute("s/act", json!({"how": how}))
}

#[test]
fn its_logs_are_passed_over_and_its_requests_answered() {
    let (_world, mut client) = unruly();
    assert_eq!(data(act(&mut client, "logs"))["how"], "logs");
    let heard = data(act(&mut client, "asks"))["heard"].take();
    assert_eq!((&heard[0]["result"], &heard[1]["error"]["code"]), (&json!({}), &json!(-32601)));
}

#[test]
fn a_reply_that_cannot_be_used_is_named_at_once_and_the_next_call_works() {
    let (_world, mut client) = unruly();
    for (how, code, cause) in [
        ("huge", "too_large", "16 MiB"),
        ("deep", "failed", "recursion limit"),
        ("surrogate", "failed", "cannot be read"),
        ("no object", "failed", "malformed"),
        ("odd block", "failed", "malformed"),
        ("wants input", "failed", "needs input"),
    ] {
        let message = refusal(act(&mut client, how), code);
        assert!(message.contains(cause), "{message}");
        assert_eq!(data(act(&mut client, "well"))["how"], "well");
    }
}

#[test]
fn calls_pass_one_that_is_held_and_its_cancellation_reaches_the_server() {
    let (_world, mut client) = unruly();
    let hold = json!({"item_id": "s/act", "parameters": {"how": "hold"}});
    let id = client.send("tools/call", json!({"name": "execute", "arguments": hold}));
    eventually(|| data(act(&mut client, "well"))["held"][0].is_u64());
    client.write(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    eventually(|| {
        let facts = data(act(&mut client, "well"));
        facts["heard"] == facts["held"]
    });
}
