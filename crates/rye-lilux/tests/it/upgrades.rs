//! What a release stored opens whole. `bench/fixture.py` wrote the fixture with that release's programs.

use std::{fs::File, process::Command};

use serde_json::{Value, json};

use crate::support::*;

/// Approvals name the project's path, so the fixture works only where it was written.
const ROOT: &str = "/tmp/rye-fixture";
const STATE: &str = "home/.local/state/rye";

/// The unpacked fixture. One test has it at a time.
struct Fixture {
    world: World,
    /// What the program that wrote it was told, and its audit log.
    written: Value,
    _alone: File,
}

impl Fixture {
    fn new() -> Self {
        let alone = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1.tar.gz")).unwrap();
        alone.lock().unwrap();
        let mut fixture = Self { world: World::new(""), written: Value::Null, _alone: alone };
        fixture.world.root = ROOT.into();
        fixture.unpack();
        fixture.written = serde_json::from_str(&fixture.world.read("written.json")).unwrap();
        for (name, value) in fixture.written["variables"].as_object().unwrap() {
            fixture.world.set_env(name, value.as_str().unwrap());
        }
        fixture
    }

    fn unpack(&self) {
        let line = "rm -rf $0 && mkdir -m 700 $0 && tar -xzpf tests/fixtures/v1.tar.gz --no-same-owner -C $0";
        assert!(Command::new("sh").args(["-c", line, ROOT]).status().unwrap().success());
    }

    /// Every record and entry that was taken in from a file.
    fn imported(&self) -> Vec<String> {
        let select = "SELECT name || key || value FROM records WHERE name <> 'imports'
            UNION ALL SELECT number || entry FROM events UNION ALL SELECT number || entry FROM learned ORDER BY 1";
        self.world.stored(select)
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(ROOT);
    }
}

#[test]
fn all_that_version_1_stored_opens_and_nothing_asks_again() {
    let Fixture { world, written, .. } = &Fixture::new();
    let said = json!({"choices": [{"delta": {"content": "thought"}, "finish_reason": "stop"}]});
    let _web = Web::at(27401, move |request, _| match &*request.url {
        "/n" => Response::new(200, 7),
        _ => Response::new(200, format!("data: {said}\n\n")).header("Content-Type", "text/event-stream"),
    });
    let (library, mut client) = (world.library(), world.serve());
    let audit = data(client.execute("core/audit", json!({"limit": 200, "all_projects": true})))["entries"].take();
    assert!(audit.as_array().unwrap().iter().rev().eq(written["audit"].as_array().unwrap()), "{audit:#}");
    assert_eq!(client.search("zeppelin")["results"][0]["id"], "note");

    std::fs::remove_file(world.path("project/out/note")).unwrap();
    data(client.run("note"));
    assert_eq!(world.read("project/out/note"), "token-of-the-shop\n");
    for (id, result) in
        [("kit/version", json!(2)), ("clock/now", json!("noon")), ("shop/stock", json!(7)), ("weather/rain", json!(7))]
    {
        assert_eq!(data(client.run(id)), result, "{id}");
    }
    assert_eq!(client.run("forms/pdf")["status"], "ready");
    assert_eq!(world.library(), library);

    let resume = json!({"item_id": "job", "resume": written["resume"], "parameters": {"word": "last"}});
    data(client.call("execute", resume));
    assert_eq!(world.read("project/out/log"), "first\nlast\n");
    let thread = json!({"thread_id": written["thread_id"]});
    assert_eq!(data(client.execute("threads/get", thread.clone()))["state"], "interrupted");
    assert_eq!(data(client.execute("threads/resume", thread))["result"], "thought");

    assert!(world.operate(&["approve", "--yes"]).contains("pending"));
    assert_eq!(data(client.run("pending")), 1);
    world.operate(&[
        "call",
        "--yes",
        "execute",
        r#"{"item_id": "smith/promote", "parameters": {"extension": "draft"}}"#,
    ]);
    world.operate(&[
        "call",
        "--yes",
        "execute",
        r#"{"item_id": "smith/rollback", "parameters": {"extension": "kit"}}"#,
    ]);
    assert_eq!(data(client.run("kit/version")), 1);

    let mut registry = Command::new(world.program.with_file_name("rye-registry"));
    registry.args(["serve", "--addr", "127.0.0.1:27402"]).current_dir(ROOT).stderr(std::process::Stdio::null());
    let mut registry = registry.spawn().unwrap();
    eventually(|| std::net::TcpStream::connect("127.0.0.1:27402").is_ok());
    let pulled = client.call("load", json!({"item_id": "team/retry", "source": "registry", "destination": "user"}));
    let found = client.call("search", json!({"query": "retry", "source": "registry"}));
    registry.kill().and_then(|()| registry.wait()).unwrap();
    assert_eq!(found["results"][0]["id"], "team/retry", "{found:#}");
    assert_eq!([&pulled["version"], &pulled["changes"]], [&json!("1.0.0"), &json!([])], "{pulled:#}");
}

#[test]
fn programs_that_start_at_once_migrate_once() {
    let fixture = Fixture::new();
    fixture.world.operate(&["list"]);
    let expected = fixture.imported();
    assert!(expected.len() > fixture.written["audit"].as_array().unwrap().len() + 8);
    for _ in 0..3 {
        fixture.unpack();
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| fixture.world.operate(&["list"])))));
        assert_eq!(fixture.imported(), expected);
    }
}

#[test]
#[ignore = "needs strace"]
fn a_killed_migration_loses_nothing_and_doubles_nothing() {
    let fixture = Fixture::new();
    let outcome = || {
        fixture.world.operate(&["list"]);
        (fixture.imported(), std::collections::BTreeSet::from_iter(fixture.world.files(STATE)))
    };
    let (expected, mut kills) = (outcome(), 0);
    for call in CHANGES {
        for count in 1.. {
            fixture.unpack();
            if fixture.world.kill_at(call, count, &["list"]) {
                break;
            }
            kills += 1;
            assert_eq!(outcome(), expected, "{call} {count}");
        }
    }
    assert!(kills > 30, "{kills}");
}

#[test]
fn a_store_of_a_later_version_is_refused_and_left_as_it_is() {
    let world = World::new(&shell_tool("net", "{network: true}", "echo 1"));
    world.signed();
    world.approve("net");
    world.store().execute_batch("PRAGMA user_version = 2").unwrap();
    world.write(&format!("{STATE}/learned.jsonl"), "{}\n");
    let files = || ["state.db", "learned.jsonl"].map(|file| std::fs::read(world.path(STATE).join(file)).unwrap());
    let (before, records) = (files(), world.stored("SELECT value FROM records"));
    assert!(refusal(world.serve().run("net"), "failed").contains("later version"));
    assert!(world.fail(&["approve", "net", "--yes"]).contains("Upgrade this program"));
    assert!((before, records) == (files(), world.stored("SELECT value FROM records")));
}
