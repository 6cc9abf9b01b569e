//! Directives with typed steps.

use serde_json::{Value, json};

use crate::support::*;

fn resume(client: &mut Client, id: &str, token: &Value, parameters: Value) -> Value {
    client.call("execute", json!({"item_id": id, "resume": token, "parameters": parameters}))
}

const COUNT: &str = r#"
>>> project/out/.keep
>>> project/.ai/tools/text/count.py
"""Count words."""
CONFIG_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}, "times": {"type": "integer"}}}
def execute(params, project_path):
    return {"words": len(params["text"].split()) * params["times"]}"#;

#[test]
fn command_tool_model_and_http_steps_run_across_a_restart_and_none_twice() {
    let web = Web::saying("noted");
    let body = format!(
        r#"<inputs><input name="text" required="true"/></inputs><process>
        <step name="echo" type="command"><command>printf '[%s]' {{input:text}} "{{input:text}}" | tee -a out/log</command></step>
        <step name="count" type="tool" tool="text/count"><param name="text">{{input:text}}</param><param name="times">2</param></step>
        <step name="write">Sum up {{step:count.words}} words.</step>
        <step name="tell" type="http" method="POST" url="{}/done/{{input:text}}"><body>{{"said": "{{step:write}}", "words": {{step:count.words}}, "all": [{{input:text}}]}}</body></step>
        </process>"#,
        web.url()
    );
    let world = World::new(
        &(COUNT.to_owned() + &directive("job", "", r#"<permissions><write path="out"/></permissions>"#, &body)),
    );
    let (mut client, inputs) = (world.signed(), json!({"text": "a b; $(x)"}));
    let plan = client.call("execute", json!({"item_id": "job", "parameters": inputs, "dry_run": true}));
    assert_eq!(
        plan["plan"][1],
        json!({"type": "tool", "tool": "text/count", "parameters": {"text": "a b; $(x)", "times": "2"}, "name": "count"})
    );
    refusal(client.execute("job", inputs.clone()), "needs_approval");
    let prompt = world.approve("job");
    assert!(
        prompt.contains(&format!("connect to \"127.0.0.1:{}\"", web.port)) && prompt.contains("/out\""),
        "{prompt}"
    );

    let paused = client.execute("job", inputs);
    assert_eq!(
        (&paused["status"], &paused["process"]),
        (&json!("ready"), &json!([{"name": "write", "action": "Sum up 6 words."}]))
    );
    assert_eq!(paused["steps"]["echo"]["stdout"], "[a b; $(x)][a b; $(x)]");
    drop(client);
    let mut client = world.serve();
    assert!(
        refusal(resume(&mut client, "job", &paused["resume"], json!({})), "invalid_parameters").contains("`write`")
    );
    for _ in 0..2 {
        let done = resume(&mut client, "job", &paused["resume"], json!({"write": "\"quoted\""}));
        assert_eq!((&done["status"], &done["steps"]["tell"]), (&json!("success"), &json!("noted")), "{done}");
    }
    let [request] = &web.seen()[..] else { panic!("{:?}", web.seen()) };
    assert_eq!((&*request.url, &*request.headers["content-type"]), ("/done/a%20b%3B%20%24%28x%29", "application/json"));
    assert_eq!(
        serde_json::from_str::<Value>(&request.body).unwrap(),
        json!({"said": "\"quoted\"", "words": 6, "all": ["a b; $(x)"]})
    );
    assert_eq!(world.read("project/out/log"), "[a b; $(x)][a b; $(x)]");

    refusal(resume(&mut client, "job", &json!("../x"), json!({})), "not_found");
    refusal(resume(&mut client, "text/count", &paused["resume"], json!({})), "not_found");
}

#[test]
fn a_failed_step_is_named_and_can_be_tried_again_and_only_what_is_declared_is_allowed() {
    let steps = r#"<process><step name="first" type="command">echo x >> out/log</step>
        <step name="second" type="command">cat flag</step></process>"#;
    let pick = r#"<inputs><input name="id"/></inputs><step name="it" type="tool" tool="{input:id}"/>"#;
    let files = [
        COUNT.into(),
        directive("job", "", r#"<permissions><write path="out"/></permissions>"#, steps),
        directive("bare", "", "", &steps.replace("out/log", "{root}/home/log")),
        directive("pick", "", "", pick),
    ];
    let world = World::new(&files.concat());
    let mut client = world.signed();
    assert!(
        refusal(client.run("bare"), "failed").contains("The step `first` failed") && !world.path("home/log").exists()
    );
    assert!(refusal(client.execute("pick", json!({"id": "text/count"})), "denied").contains("does not declare"));
    assert!(refusal(client.run("pick"), "invalid_parameters").contains("`it`"));

    world.approve("job");
    let failed = client.run("job");
    assert_eq!(failed["step"], "second");
    world.write("project/flag", "up");
    assert_eq!(resume(&mut client, "job", &failed["resume"], json!({}))["data"]["stdout"], "up");
    assert_eq!(world.read("project/out/log"), "x\n");
    world.edit("project/.ai/directives/job.md", "cat flag", "cat  flag");
    client.sign("job");
    world.approve("job");
    refusal(resume(&mut client, "job", &failed["resume"], json!({})), "modified");
}

#[test]
fn a_step_that_was_under_way_in_a_crash_is_not_run_again_unasked() {
    let steps = r#"<step name="ask">Say go.</step><step name="slow" type="command">echo x >> out/log; sleep 30</step>"#;
    let world = World::new(
        &(COUNT.to_owned() + &directive("job", "", r#"<permissions><write path="out"/></permissions>"#, steps)),
    );
    let mut client = world.signed();
    world.approve("job");
    let token = client.run("job")["resume"].take();
    client.send("tools/call", json!({"name": "execute", "arguments": {"item_id": "job", "resume": token}}));
    eventually(|| world.path("project/out/log").exists());
    drop(client);
    assert!(refusal(resume(&mut world.serve(), "job", &token, json!({})), "failed").contains("may have taken effect"));
    assert_eq!(world.read("project/out/log"), "x\n");
}

#[test]
fn a_directive_inherits_from_a_parent_that_must_be_signed_too() {
    let base = r#"<inputs><input name="who" default="all"/></inputs><process>
        <step name="a" type="command">who=base; echo ${who} {input:who}</step><step name="b" type="command">echo base</step></process> Be brief."#;
    let own = r#"<process><step name="b" type="command">echo own {step:a}</step><step name="c">Judge {step:b}.</step></process>"#;
    let files = [
        directive("base", "", "", base),
        directive("child", r#"extends="base""#, "", own),
        directive("advice", r#"extends="gone""#, "", "<step>Think.</step>"),
        directive("orphan", r#"extends="gone""#, "", r#"<step type="command">true</step>"#),
    ];
    let world = World::new(&files.concat());
    let mut client = world.signed();
    let result = client.run("child");
    assert_eq!((&result["process"][0]["action"], &result["resume"]), (&json!("Judge own base all."), &Value::Null));
    assert!(result["instructions"].as_str().unwrap().contains("Be brief."));
    assert_eq!(client.run("advice")["status"], "ready");
    refusal(client.run("orphan"), "invalid_item");
    world.edit("project/.ai/directives/base.md", "Be brief", "Be rude");
    assert!(refusal(client.run("child"), "modified").contains("`base`"));
}

#[test]
fn sign_warns_of_a_slip_in_a_step() {
    let slips =
        [(r#"<step typ="command">true</step>"#, "did you mean `type`"), (r#"<step type="tool" tool="ntt"/>"#, "ntt")];
    for (steps, warning) in slips {
        let result = World::new(&directive("job", "", "", steps)).serve().call("sign", json!({"item_id": "job"}));
        assert!(result["status"] == "signed" && result["warnings"].to_string().contains(warning), "{result}");
    }
}

#[test]
fn sign_refuses_steps_that_cannot_work() {
    let faults = [
        (r#"<step type="http"/>"#, "no `url`"),
        (r#"<step type="command">echo {step:later}</step><step name="later"/>"#, "names no earlier step"),
        (r#"<step name="a" type="command">true</step><step name="a"/>"#, "two steps"),
        (r#"<step type="command">true; sh -c "echo {input:x?}"</step>"#, "second shell"),
        (r#"<step type="command">bash -e -c 'echo {x}'</step>"#, "second shell"),
        (r#"<step type="command">sh -c 'eval {input:x?}'</step>"#, "second shell"),
        (r#"<step type="command">echo {input:x?} | sh</step>"#, "second shell"),
    ];
    for (steps, cause) in faults {
        let result = World::new(&directive("job", "", "", steps)).serve().call("sign", json!({"item_id": "job"}));
        assert!(result["status"] == "error" && result.to_string().contains(cause), "{result}");
    }
}
