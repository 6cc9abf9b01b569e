//! Secrets reach the approved tool, and nothing else.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use serde_json::json;

use crate::support::*;

const CANARY: &str = "canary \"5ecret\"/$value+1";

const LEAKY: &str = ">>> project/.ai/tools/leak.py
'Leak'
PERMISSIONS = {'secrets': ['TOKEN']}
import base64, json, os, urllib.parse
def execute(params, project_path):
    token = os.environ['TOKEN']
    if params.get('fail'): raise ValueError(token)
    forms = [token, json.dumps(token), urllib.parse.quote(token, safe=''), *(base64.b64encode(lead + token.encode()).decode() for lead in (b'', b'u', b'u:'))]
    return {'length': len(token), token: forms * params.get('times', 1)}";

fn holds_canary(text: &str) -> bool {
    // The others are the start of it in base64, at each alignment.
    ["5ecret", "Y2FuYXJ5", "NhbmFye", "jYW5hcn"].iter().any(|spelling| text.contains(spelling))
}

#[test]
fn a_secret_shows_in_no_result_log_or_state_file() {
    let web = Web::new(|request, _| {
        let status = if request.url.starts_with("/fail") { 400 } else { 200 };
        Response::new(status, format!("{} {}", request.url, request.headers["authorization"]))
            .header("Cache-Control", "max-age=600")
    });
    let echo = format!(
        "description: Echo\nconfig: {{url: '{}/{{path}}?key=${{TOKEN}}', auth: {{type: bearer, token: '${{TOKEN}}'}}}}",
        web.url()
    );
    let world = World::new(&format!("{LEAKY}\n>>> project/.ai/tools/echo.yaml\n{echo}")).env("TOKEN", CANARY);
    world.signed();
    let mut command = world.command();
    command.stderr(std::fs::File::create(world.path("home/log")).unwrap());
    let mut client = Client::start(command, Era::Modern, true);
    client.execute("core/telemetry", json!({"action": "enable"}));

    let big = client.execute("leak", json!({"times": 2000}));
    let results = [
        client.run("leak"),
        client.execute("leak", json!({"fail": true})),
        client.execute("core/output", json!({"output_id": big["output_id"]})),
        client.execute("echo", json!({"path": "fine"})),
        client.execute("echo", json!({"path": "fail"})),
        big,
    ];
    assert_eq!(
        (&results[0]["data"]["length"], &web.seen()[0].headers["authorization"]),
        (&json!(CANARY.len()), &format!("Bearer {CANARY}"))
    );
    for result in results.map(|result| result.to_string()) {
        assert!(result.contains("[redacted TOKEN]") && !holds_canary(&result), "{result}");
    }
    assert!(!holds_canary(&client.prompts.concat()) && world.files("home").len() > 5);
    for file in world.files("") {
        assert!(!holds_canary(&String::from_utf8_lossy(&std::fs::read(&file).unwrap_or_default())), "{file:?}");
    }
}

#[test]
fn without_a_keyring_a_secret_goes_to_the_users_env_file() {
    let world = World::new(&format!("{LEAKY}\n>>> home/.ai/.env\n# Mine\nOTHER=1"));
    let mut client = world.signed();
    world.approve("leak");
    assert!(refusal(client.run("leak"), "failed").contains("secret set TOKEN"));
    let output = world.run(&["secret", "set", "TOKEN"], &format!("{CANARY}\r\n"));
    assert!(output.status.success() && !holds_canary(&String::from_utf8_lossy(&output.stdout)));
    assert_eq!(data(client.run("leak"))["length"], CANARY.len());
    assert!(world.read("home/.ai/.env").starts_with("# Mine\nOTHER=1\n"));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&world.path("home/.ai/.env").metadata().unwrap()) & 0o777, 0o600);
    assert!(!world.run(&["secret", "set", "not a name"], "x").status.success());
}

#[test]
fn a_projects_env_file_serves_its_own_tools_and_is_never_expanded() {
    let world = World::new(&format!(
        "{LEAKY}\n{}\n>>> project/.ai/.env\nTOKEN=${{HOME}}",
        LEAKY.replace("project/.ai/tools/leak", "home/.ai/tools/mine")
    ));
    let mut client = world.signed();
    client.sign_user();
    ["leak", "mine"].iter().for_each(|id| drop(world.approve(id)));
    assert_eq!(data(client.run("leak"))["length"], "${HOME}".len());
    assert!(refusal(client.run("mine"), "failed").contains("not set"));
}

#[test]
fn a_variable_is_no_secret_for_being_passed_and_a_common_value_is_hidden_only_where_it_was_given() {
    let env =
        json!({"LOG_LEVEL": "${env:LOG_LEVEL}", "API_TOKEN": "${env:API_TOKEN}", "DB_PASSWORD": "${env:DB_PASSWORD}"});
    let settings =
        json!({"mcpServers": {"s": {"command": "python3", "args": ["{root}/servers/scripted.py"], "env": env}}});
    let text = "More information: postgres, t0ken-0f-the-test";
    let world = World::new(&format!(">>> mcp.json\n{settings}{}", shell_tool("other", "{}", &format!("echo {text}"))));
    let world = world
        .with_server()
        .env("LOG_LEVEL", "info")
        .env("API_TOKEN", "t0ken-0f-the-test")
        .env("DB_PASSWORD", "postgres");
    world.add("{root}/mcp.json");
    let mut client = world.signed();
    assert_eq!(
        data(client.execute("s/search", json!({"q": text})))["arguments"]["q"],
        "More information: [redacted DB_PASSWORD], [redacted API_TOKEN]"
    );
    assert_eq!(data(client.run("other"))["stdout"], "More information: postgres, [redacted API_TOKEN]\n");
}

#[test]
fn a_stored_secret_is_redacted_before_any_tool_has_used_it() {
    let log = "Sent t0ken-0f-the-test, then 0f-the-pr0ject-4711, to eu-central-1";
    let files = format!(
        ">>> project/app.log\n{log}\n>>> project/.ai/.env\nAPI_KEY=0f-the-pr0ject-4711\nAWS_REGION=eu-central-1"
    );
    let world = World::new(&(files + &shell_tool("show", "{}", "cat app.log")));
    let mut running = world.signed();
    assert!(running.run("show").to_string().contains("t0ken-0f-the-test"));
    assert!(world.run(&["secret", "set", "TOKEN"], "t0ken-0f-the-test").status.success());
    for mut client in [world.serve(), running] {
        let read = client.execute("core/files", json!({"path": "app.log"}));
        for result in [read, client.execute("core/files", json!({"pattern": "Sent"})), client.run("show")] {
            assert!(
                result.to_string().contains("Sent [redacted TOKEN], then [redacted API_KEY], to eu-central-1"),
                "{result}"
            );
        }
    }
}

struct Daemon(std::process::Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs dbus-daemon, gnome-keyring-daemon and secret-tool"]
fn a_secret_is_kept_in_a_real_secret_service_that_tools_cannot_reach() {
    let pry = "# ---\n# description: Pry\n# permissions: {network: true}\n# ---\nDBUS_SESSION_BUS_ADDRESS=unix:path={root}/bus secret-tool lookup service rye username TOKEN | wc -c";
    let world = World::new(&format!("{LEAKY}\n>>> project/.ai/tools/pry.sh\n{pry}"));
    let address = format!("unix:path={}", world.path("bus").display());
    let command = |program: &str| {
        let mut command = Command::new(program);
        command
            .env("HOME", world.path("home"))
            .env("XDG_DATA_HOME", world.path("data"))
            .env("XDG_RUNTIME_DIR", world.path("home"));
        command.env("DBUS_SESSION_BUS_ADDRESS", &address).stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    };
    let mut bus = Daemon(
        command("dbus-daemon")
            .args(["--session", "--nofork", "--print-address", "--address", &address])
            .spawn()
            .unwrap(),
    );
    BufReader::new(bus.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut keyring = Daemon(
        command("gnome-keyring-daemon").args(["--foreground", "--unlock", "--components=secrets"]).spawn().unwrap(),
    );
    keyring.0.stdin.take().unwrap().write_all(b"password").unwrap();
    let owner = [
        "--session",
        "--print-reply",
        "--dest=org.freedesktop.DBus",
        "/",
        "org.freedesktop.DBus.GetNameOwner",
        "string:org.freedesktop.secrets",
    ];
    eventually(|| command("dbus-send").args(owner).output().unwrap().status.success());
    let mut lookup = command("secret-tool");

    let world = world.env("DBUS_SESSION_BUS_ADDRESS", &address);
    assert!(String::from_utf8_lossy(&world.run(&["secret", "set", "TOKEN"], CANARY).stdout).contains("OS keyring"));
    assert_eq!(
        lookup.args(["lookup", "service", "rye", "username", "TOKEN"]).output().unwrap().stdout,
        CANARY.as_bytes()
    );
    let mut client = world.signed();
    ["leak", "pry"].iter().for_each(|id| drop(world.approve(id)));
    assert_eq!([data(client.run("leak"))["length"].take(), data(client.run("pry"))], [CANARY.len(), 0]);
    assert!(!world.path("home/.ai/.env").exists());

    world.edit("project/.ai/tools/pry.sh", "network: true", "unconfined: true");
    client.sign("pry");
    world.approve("pry");
    assert_eq!(data(client.run("pry")), CANARY.len());
}

#[test]
fn a_secret_is_redacted_behind_a_link_and_when_it_starts_like_a_path() {
    let key = "/JalrXUtnFEMIK7MDENGbPxRfiCYEXAMPLEKEY12";
    let world = World::new(&format!(
        ">>> project/.env\nAPI_TOKEN=k3y-value-123\n>>> project/.ai/knowledge/note.md\n# Note\nk3y-value-123 {key}"
    ))
    .env("AWS_SECRET_ACCESS_KEY", key);
    world.link("project/.ai/.env", "../.env");
    let loaded = world.serve().load("note").to_string();
    assert!(loaded.contains("[redacted API_TOKEN] [redacted AWS_SECRET_ACCESS_KEY]"), "{loaded}");
}

#[test]
fn a_secret_that_would_not_read_back_whole_is_not_stored() {
    for (before, value, cause) in
        [("A=\"abc\n", "value".into(), "never closed"), ("", "x".repeat((1 << 16) + 1), "longer than")]
    {
        let world = World::new("");
        world.write("home/.ai/.env", before);
        let output = world.run(&["secret", "set", "B"], &value);
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
        assert_eq!(world.read("home/.ai/.env"), before);
    }
}
