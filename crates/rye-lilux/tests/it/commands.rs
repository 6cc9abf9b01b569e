//! The program's own commands.

use serde_json::Value;

use crate::support::*;

#[test]
fn the_tour_shows_the_whole_cycle_and_leaves_the_home_alone() {
    let world = World::new("");
    let tour = world.operate(&["tour"]);
    let codes: Vec<_> = tour.lines().filter_map(|line| line.strip_prefix("    code: ")).collect();
    assert_eq!(codes, ["unsigned", "failed", "modified"]);
    assert!(tour.contains(r#"data: {"words":5}"#) && world.files("").is_empty(), "{tour}");
}

#[test]
fn call_prints_the_result_and_fails_with_it() {
    let world = World::new(">>> project/.ai/tools/one.sh\n# One\necho 1");
    let call = |tool, arguments| {
        let output = world.run(&["call", tool, arguments], "");
        (output.status.success(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let one = r#"{"item_id": "one"}"#;
    let outcomes = [call("execute", one), call("sign", one), call("execute", one), call("execute", "{")];
    let outcomes = outcomes.map(|(succeeded, result)| {
        (succeeded, result["code"].as_str().or(result["status"].as_str()).unwrap().to_owned())
    });
    assert_eq!(
        outcomes,
        [(false, "unsigned"), (true, "signed"), (true, "success"), (false, "invalid_parameters")]
            .map(|(a, b)| (a, b.to_owned()))
    );
    assert!(
        !world.run(&["trust", "not a key"], "").status.success() && !world.run(&["revoke", "one"], "").status.success()
    );
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let world = World::new(&shell_tool("t", "{}", "true"));
    drop(world.signed());
    for arguments in [&["status", "--json"][..], &["log", "--json"], &["call", "help", "{}"]] {
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        assert!(!world.command().args(arguments).stdout(full).status().unwrap().success(), "{arguments:?}");
    }
}
