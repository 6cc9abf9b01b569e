//! `tools: {deny, ask, expose}` in the settings.

use serde_json::json;

use crate::support::*;

fn world(rules: &str) -> World {
    let tools = ["ops/wipe", "ops/look", "other"].map(|id| shell_tool(id, "{}", &format!("echo '\"{id}\"'"))).concat();
    let step = directive("flow", "", "", r#"<step name="it" type="tool" tool="ops/wipe"/>"#);
    let command = directive("line", "", "", r#"<step name="it" type="command">true</step>"#);
    let thread = directive(
        "job",
        "",
        r#"<permissions><execute resource="tool" id="ops/*"/></permissions>"#,
        "<step>Wipe.</step>",
    );
    let base = "\n>>> project/.ai/tools/base.yaml\ndescription: A base\nconfig: {command: echo, args: ['1']}";
    let wrapper = "\n>>> project/.ai/tools/wrapper.yaml\ndescription: Another name for it\nexecutor_id: base";
    let world = World::new(&[&tools, &step, &command, &thread, base, wrapper].concat());
    world.signed();
    world.write("home/.ai/config.yaml", rules);
    world
}

#[test]
fn a_denied_tool_runs_by_no_path_and_shows_in_no_search() {
    let model =
        provider(
            |turn, _| {
                if turn.number == 0 { Say::execute([("ops/wipe", json!({}))]) } else { Say::text(&turn.results[0]) }
            },
        );
    let world = world("tools:\n  deny: [OPS/w*, base]\n  expose: ['ops/*']").env("OPENAI_BASE_URL", model.url());
    world.approve("llm/openai");
    let mut client = world.serve();
    assert!(
        data(client.execute("threads/create", json!({"directive": "job"})))["result"]
            .to_string()
            .contains("tools.deny")
    );
    for id in ["ops/wipe", "wipe", "flow", "wrapper"] {
        assert!(refusal(client.run(id), "denied").contains("tools.deny"), "{id}");
    }
    refusal(client.call("execute", json!({"item_id": "ops/wipe", "dry_run": true})), "denied");
    assert!(
        client.execute("core/code", json!({"code": "return call('ops/wipe', {})"})).to_string().contains("tools.deny")
    );
    refusal(client.call("ops_wipe", json!({})), "not_found");
    assert_eq!(client.listed("tools")[5..], ["ops_look"]);
    assert_eq!(data(client.run("ops/look")), "ops/look");
    for query in ["ops/wipe", "wipe", "the tool ops", "*"] {
        assert!(
            !client.call("search", json!({"query": query, "limit": 100})).to_string().contains("\"ops/wipe\""),
            "{query}"
        );
    }
    let found = client.execute("core/code", json!({"code": "return search('wipe')"}));
    assert!(!data(found).to_string().contains("\"ops/wipe\""));

    world.write("home/.ai/config.yaml", "tools: {deny: [primitives/subprocess]}");
    ["line", "other"].iter().for_each(|id| _ = refusal(client.run(id), "denied"));
    world.write("home/.ai/config.yaml", "tools: {denny: [other]}");
    assert!(refusal(client.run("other"), "failed").contains("denny"));
    assert_eq!(client.listed("tools").len(), 5);
}

#[test]
fn a_denied_server_gives_no_tool_prompt_or_resource_even_to_a_drafts_test() {
    let world = World::new(">>> home/.ai/config.yaml\ntools: {deny: [s]}");
    world.add_talkative("s", false);
    let mut client = world.serve();
    refusal(client.run("s/count"), "denied");
    refusal(client.call("load", json!({"item_id": "s", "uri": "memo://a"})), "denied");
    assert!(client.listed("prompts").is_empty());
    let case = "- {tool: review, expect: {done: review}}";
    data(client.execute("smith/edit", json!({"extension": "s", "path": "tests/cases.yaml", "content": case})));
    let verified = client.execute("smith/verify", json!({"extension": "s"}));
    assert!(verified.to_string().contains("tools.deny"), "{verified}");
}

#[test]
fn a_listed_tool_asks_at_each_call_on_each_path() {
    let world = world("tools: {ask: [ops/wipe], expose: [ops/wipe]}");
    let mut client = world.serve_person(Era::Modern);
    data(client.run("ops/look"));
    for _ in 0..2 {
        data(client.run("ops/wipe"));
    }
    data(client.run("flow"));
    data(client.call("ops_wipe", json!({})));
    data(client.execute("core/code", json!({"code": "return call('ops/wipe', {})"})));
    assert_eq!(client.prompts.len(), 5);
    assert!(client.prompts.iter().all(|prompt| prompt.contains("tools.ask")));

    // With no dialog one answer at a terminal lets one call through, even under an approval that asks too.
    world.add_talkative("s", false);
    world.operate(&["revoke", "s"]);
    world.operate(&["approve", "s", "--yes", "--read-only"]);
    world.write("home/.ai/config.yaml", "tools: {ask: [s/*]}");
    let mut client = world.serve();
    refusal(client.run("s/review"), "needs_approval");
    world.approve("s/review");
    data(client.run("s/review"));
    refusal(client.run("s/review"), "needs_approval");
}

#[test]
fn a_project_tightens_the_rules_and_cannot_loosen_them() {
    let world = world("tools: {deny: [ops/wipe], expose: [ops/look, base]}");
    world.write(
        "project/.ai/config.yaml",
        "\u{feff}tools:\r\n  deny: [core/system]\r\n  ask: []\r\n  expose: [other, ops/*]\r\n",
    );
    let mut client = world.serve();
    ["ops/wipe", "core/system"].iter().for_each(|id| _ = refusal(client.run(id), "denied"));
    refusal(client.call("execute", json!({"item_id": "core/system", "project_path": world.path("home")})), "denied");
    assert_eq!(client.listed("tools")[5..], ["ops_look"]);
    world.write("project/.ai/config.yaml", "tools: [");
    assert!(refusal(client.run("other"), "failed").contains(".ai/config.yaml"));
}

#[test]
fn an_exposed_tool_takes_the_one_path_and_the_client_hears_of_a_change() {
    let world = world("");
    let mut client = Client::start(world.command(), Era::Legacy("2025-11-25"), false);
    assert_eq!(client.listed("tools").len(), 5);
    world.write("home/.ai/config.yaml", "tools: {expose: [other]}");
    client.hear("notifications/tools/list_changed");
    assert_eq!(client.request("tools/list", json!({}))["tools"][5]["description"], "The tool other");
    assert_eq!(data(client.call("other", json!({}))), "other");
    world.edit("project/.ai/tools/other.sh", "echo", "echo ");
    refusal(client.call("other", json!({})), "modified");
    assert_eq!(client.listed("tools").len(), 5);
}

#[test]
fn a_slip_in_the_rules_never_lets_a_tool_run_in_silence() {
    let world = world("");
    let mut client = world.serve();
    for file in ["home/.ai/config.yaml", "project/.ai/config.yaml"] {
        for (rules, code, cause) in [
            ("tools:\ndeny: [ops/wipe]", "failed", "indent it below `tools:`"),
            ("tools: {deny: ['ops/wipe, other']}", "failed", "list each by itself"),
            ("tools:\n  deny: [*/wipe]", "failed", "put quotes"),
            ("tools: {deny: [ops_wipe]}", "denied", "tools.deny"),
            ("tools: {deny: [ops.wipe]}", "denied", "tools.deny"),
            ("tools: {deny: [ops/]}", "denied", "tools.deny"),
        ] {
            world.write(file, rules);
            assert!(refusal(client.run("ops/wipe"), code).contains(cause), "{rules}");
        }
        world.write(file, "tools: {deny: [ops/wpie, other]}");
    }
    let report = world.command().arg("doctor").output().unwrap().stdout;
    assert!(String::from_utf8_lossy(&report).contains(r#"match no item: ["ops/wpie"]"#));
}

#[test]
fn a_servers_prompt_takes_one_question() {
    let world = World::new(">>> home/.ai/config.yaml\ntools: {ask: [s]}");
    world.add_talkative("s", false);
    let mut client = world.serve_person(Era::Modern);
    let order = json!({"item_type": "directive", "item_id": "s/review", "parameters": {"code": "a"}});
    assert_eq!(client.call("execute", order)["status"], "ready");
    assert_eq!(client.prompts.len(), 1);
}

#[test]
fn a_rule_for_a_primitive_asks_about_a_typed_step_too() {
    let world = world("tools: {ask: [primitives/subprocess]}");
    let mut client = world.serve_person(Era::Modern);
    data(client.run("line"));
    assert_eq!(client.prompts.len(), 1);
}
