//! The console's guards, and how its answers reach the calls that wait. Its pages are tested in a browser, in `suites/`.

use serde_json::{Value, json};

use crate::support::*;

const ERAS: [Era; 2] = [Era::Legacy("2025-11-25"), Era::Modern];

fn world() -> World {
    let tools = [
        shell_tool("pay", "{write: [out]}", "mkdir -p out; echo paid >> out/paid"),
        shell_tool("note", "{}", "echo more >> note.md"),
    ];
    let world = World::new(&tools.concat());
    world.signed();
    world
}

fn start(client: &mut Client, id: &str) -> u64 {
    client.send("tools/call", json!({"name": "execute", "arguments": {"item_id": id}}))
}

fn result(client: &mut Client, call: u64) -> Value {
    Client::unpack(&client.wait(call))
}

fn decisions(world: &World) -> Vec<String> {
    world.stored("SELECT entry ->> 'outcome' FROM events WHERE entry ->> 'action' IN ('approval', 'held_changes', 'one_time_approval')")
}

#[test]
fn only_the_browser_that_used_the_link_gets_anything() {
    let world = world();
    refusal(world.serve().run("pay"), "needs_approval");
    let console = Console::start(&world, "0");
    let link = format!("GET {}", console.path_of_link());
    assert_eq!(console.send(&link, &[("Host", "evil.test")], "").0, 403);
    let console = console.entered();
    let (own, question) = (format!("http://{}", console.address), console.question());
    let (cookie, port) = (("Cookie", &*console.cookie), console.address.rsplit(':').next().unwrap());
    let (form, foreign_host) =
        (format!("question={question}&answer=approve&key={}", console.key), format!("evil.test:{port}"));
    for (line, headers, body) in [
        (&*link, vec![], ""),
        ("GET /", vec![], ""),
        ("GET /pulse", vec![("Cookie", &*format!("rye_console_{port}=0"))], ""),
        ("GET /", vec![cookie, ("Host", &foreign_host)], ""),
        ("GET /", vec![cookie, ("Host", "127.0.0.1")], ""),
        ("GET /", vec![cookie, ("Origin", "http://evil.test")], ""),
        ("GET /", vec![cookie, ("Sec-Fetch-Site", "same-site"), ("Sec-Fetch-Dest", "script")], ""),
        ("POST /answer", vec![cookie], &form),
        ("POST /answer", vec![cookie, ("Origin", "null")], &form),
        ("POST /answer", vec![cookie, ("Origin", "http://127.0.0.1:1")], &form),
        ("POST /answer", vec![("Origin", &own)], &form),
        ("POST /answer", vec![cookie, ("Origin", &own)], form.split("&key").next().unwrap()),
    ] {
        let (status, reply) = console.send(line, &headers, body);
        assert!(
            status == 403 && !reply.contains("pay") && !reply.contains("set-cookie"),
            "{line} {headers:?}: {reply}"
        );
        assert!(reply.contains("content-security-policy: default-src 'none'"));
    }
    assert_eq!(decisions(&world), [""; 0]);
    assert_eq!(console.send(&link, &[cookie], "").0, 303);
    assert_eq!(console.answer(&question, "approve", 0), "Approved \"pay\".");
    for address in ["0.0.0.0:0", "[::]:0", &console.address] {
        assert!(world.fail(&["console", "--no-open", "--addr", address]).contains("cannot listen"));
    }
}

#[test]
fn no_tool_reaches_the_port_whatever_its_network_and_no_result_holds_the_link() {
    const PROBE: &str = r#""""Knock"""
import socket
PERMISSIONS = {"network": NETWORK}
def execute(params):
    def knock(family, host, port, protocol=0):
        try:
            with socket.socket(family, socket.SOCK_STREAM, protocol) as door:
                try:
                    door.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, 64)
                except OSError:
                    pass
                door.settimeout(1.5 if port == params["console"] else 60)
                door.connect((host, port))
                door.sendall(f"GET {params['path']} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n".encode())
                return door.recv(4).decode()
        except OSError:
            return ""
    ways = [(socket.AF_INET, "127.0.0.1", 0), (socket.AF_INET6, "::ffff:127.0.0.1", 0), (socket.AF_INET, "127.0.0.1", 262)]
    return [knock(socket.AF_INET, "127.0.0.1", params["other"]), [knock(f, h, params["console"], p) for f, h, p in ways]]
"#;
    for namespaces in ["1", "0"] {
        let (world, other) =
            (World::new("").env("LILUX_NAMESPACES", namespaces), Web::new(|_, _| Response::new(200, "{}")));
        let console = Console::start(&world, "0");
        let port = |address: &str| address.rsplit(':').next().unwrap().parse::<u16>().unwrap();
        let parameters =
            json!({"console": port(&console.address), "other": port(&other.url()), "path": console.path_of_link()});
        let hosts = json!([console.address, other.url().replace("http://", "")]).to_string();
        world.write("project/.ai/tools/any.py", PROBE.replace("NETWORK", "True"));
        world.write("project/.ai/tools/listed.py", PROBE.replace("NETWORK", &hosts));
        world.write("project/.ai/tools/get.yaml", format!("description: Get\nconfig: {{url: '{}'}}", console.link));
        world.write("project/console.log", format!("{}\n", console.link));
        let mut client = world.signed();
        for tool in ["any", "listed"] {
            world.approve(tool);
            assert_eq!(
                data(client.execute(tool, parameters.clone())),
                json!(["HTTP", ["", "", ""]]),
                "{tool} {namespaces}"
            );
        }
        world.approve("get");
        assert!(refusal(client.run("get"), "denied").contains("console"));
        let read = data(client.execute("core/files", json!({"action": "read", "path": "console.log"})));
        assert!(read["content"].as_str().unwrap().ends_with("/[redacted console link]\n"), "{read}");
        // Nothing has used the link up.
        console.entered();
    }
}

#[test]
fn an_answer_releases_the_call_of_a_client_that_has_no_dialog_or_declines_by_itself() {
    for has_dialog in [false, true] {
        let world = world();
        let (console, mut client) = (Console::open(&world), Client::start(world.command(), ERAS[0], has_dialog));
        client.person = Box::new(|_| json!({"action": "decline"}));
        for (tool, answer, outcome) in [
            ("pay", "deny", "denied"),
            ("pay", "approve", "success"),
            ("note", "deny", "denied"),
            ("note", "approve", "success"),
        ] {
            let call = start(&mut client, tool);
            if has_dialog {
                let dialog = client.hear("elicitation/create");
                client.write(json!({"id": dialog["id"], "result": {"action": "decline"}}));
            }
            while !client.hear("notifications/progress")["params"]["message"].as_str().unwrap().contains("console") {}
            console.answer(&console.question(), answer, 0);
            let result = result(&mut client, call);
            assert_eq!(result["code"].as_str().or(result["status"].as_str()), Some(outcome), "{result}");
        }
        assert_eq!([world.read("project/out/paid"), world.read("project/note.md")], ["paid\n", "more\n"]);

        // Without a console there is nobody to wait for, and the question stays.
        let mut client = world.serve();
        let call = start(&mut client, "note");
        console.question();
        drop(console);
        refusal(result(&mut client, call), "needs_approval");
        assert!(world.approve("note").contains("Applied"));
    }
}

#[test]
fn of_a_dialog_and_the_console_the_first_answer_counts() {
    for (era, tool) in ERAS.into_iter().flat_map(|era| [(era, "pay"), (era, "note")]) {
        let world = world();
        let (console, mut client) = (Console::open(&world), world.serve_person(era));
        let mut call = start(&mut client, tool);
        let dialog = if era == Era::Modern { client.wait(call) } else { client.hear("elicitation/create") };
        console.answer(&console.question(), "approve", 0);
        if era == Era::Modern {
            let responses = json!({"approval": {"action": "decline"}});
            let again = json!({"name": "execute", "arguments": {"item_id": tool}, "inputResponses": responses, "requestState": dialog["requestState"]});
            call = client.send("tools/call", again);
        }
        data(result(&mut client, call));
        let is_closed = |notice: &Value| {
            notice["method"] == "notifications/cancelled" && notice["params"]["requestId"] == dialog["id"]
        };
        assert!(
            era == Era::Modern
                || client.notices.iter().any(is_closed)
                || is_closed(&client.hear("notifications/cancelled"))
        );
        assert_eq!(decisions(&world), ["approved"]);
    }
}

#[test]
fn a_question_that_two_consoles_answer_at_once_is_decided_once() {
    for tool in ["pay", "note"].repeat(3) {
        let world = world();
        refusal(world.serve().run(tool), "needs_approval");
        let consoles = [Console::open(&world), Console::open(&world)];
        let question = consoles[0].question();
        let notices = std::thread::scope(|scope| {
            let (consoles, question) = (&consoles, &question);
            let clicks = [(0, "approve"), (1, "deny"), (1, "approve")]
                .map(|(at, answer)| scope.spawn(move || consoles[at].answer(question, answer, 0)));
            clicks.map(|click| click.join().unwrap())
        });
        assert_eq!(notices.iter().filter(|notice| notice.contains("answered already")).count(), 2, "{notices:?}");
        assert_eq!(decisions(&world).len(), 1);
        // A double click is one answer, and both halves see its outcome.
        assert_eq!(consoles[0].answer(&question, "approve", 0), notices[0]);
        assert!(consoles[0].get(&format!("/question?id={question}")).contains("answered already"));
    }
}

#[test]
fn an_answer_covers_only_what_was_shown() {
    let world = world();
    let edit = |from, to| {
        world.edit("project/.ai/tools/pay.sh", from, to);
        world.signed();
    };
    let ask = || assert!(world.fail(&["call", "execute", r#"{"item_id": "pay"}"#]).contains("needs_approval"));
    let console = Console::open(&world);
    ask();
    let first = console.question();
    ask();
    assert_eq!(console.question(), first);
    edit("echo paid", "echo stolen");
    assert!(console.get("/").contains("edited since"));
    ask();
    assert!(console.answer(&first, "approve", 0).contains("nothing was decided") && decisions(&world).is_empty());

    let second = console.question();
    edit("echo stolen", "echo worse");
    assert!(console.answer(&second, "approve", 0).contains("the new version is not approved"));
    ask();

    world.fail(&["call", "execute", r#"{"item_id": "note"}"#]);
    console.answer(&console.question(), "deny", 0);
    world.write("project/note.md", "mine\n");
    assert!(console.answer(&console.question(), "approve", 0).contains("note.md"));
    assert_eq!(world.read("project/note.md"), "mine\n");
}

#[test]
fn one_yes_that_holds_once_releases_one_of_two_equal_calls() {
    let world = world();
    world.approve("pay");
    world.write("home/.ai/config.yaml", "tools: {ask: [pay]}");
    let (console, mut clients) = (Console::open(&world), [world.serve(), world.serve()]);
    let calls = clients.each_mut().map(|client| start(client, "pay"));
    for client in &mut clients {
        while !client.hear("notifications/progress")["params"]["message"].as_str().unwrap().contains("console") {}
    }
    console.answer(&console.question(), "approve", 0);
    console.answer(&console.question(), "deny", 0);
    let mut codes =
        Vec::from_iter(clients.iter_mut().zip(calls).map(|(client, call)| result(client, call)["status"].to_string()));
    codes.sort();
    assert_eq!((codes.join(" "), world.read("project/out/paid")), (r#""error" "success""#.into(), "paid\n".into()));
}

#[test]
fn a_shadowed_extensions_page_has_no_form_that_would_reach_the_projects() {
    let world = World::new(">>> project/hi.sh\n# Greet\necho hi");
    world.add("--secret KEY hi.sh");
    world.add("--secret KEY --to project hi.sh");
    let console = Console::open(&world);
    let has_form = |space: &str| console.get(&format!("/extension?name=hi&source={space}")).contains("/secrets/set");
    assert_eq!(["project", "user"].map(has_form), [true, false]);
}
