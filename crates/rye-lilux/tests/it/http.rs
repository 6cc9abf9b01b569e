//! The HTTP primitive, against servers on loopback.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::*;

/// A world with one approved HTTP tool for each `(id, config)`. `URL` stands for the server's.
fn tools(web: &Web, configs: &[(&str, &str)]) -> (World, Client) {
    let world = World::new("").env("TOKEN", "canary-token");
    for (id, config) in configs {
        let tool = format!(
            "description: Call\nparameters: [{{name: a}}, {{name: b}}]\nconfig: {}\n",
            config.replace("URL", &web.url())
        );
        world.write(&format!("project/.ai/tools/{id}.yaml"), tool);
    }
    let mut client = world.signed();
    for (id, _) in configs {
        refusal(client.run(id), "needs_approval");
        world.approve(id);
    }
    assert!(web.seen().is_empty());
    (world, client)
}

#[test]
fn parameters_stay_data_on_the_wire() {
    let web = Web::saying(r#"{"ok": true}"#);
    let (_world, mut client) = tools(
        &web,
        &[
            ("get", "{url: 'URL/u/{a}?q=${Q}&b={b}', env: {Q: '{a}'}, auth: {type: bearer, token: '${TOKEN}'}}"),
            (
                "post",
                "{url: URL/p, method: post, headers: {X-A: '{b}'}, body: {text: 'say {a}', raw: '{a}', gone: '{b}'}, auth: {type: api_key, key: '${TOKEN}'}}",
            ),
            (
                "text",
                r#"{url: URL/t, method: PUT, body: '{"text": "{a}"}', auth: {type: basic, username: u, password: '${TOKEN}'}}"#,
            ),
        ],
    );
    assert_eq!(
        data(client.execute("get", json!({"a": "a/b?c#d&@e", "url": "http://127.0.0.1:1/"}))),
        json!({"ok": true})
    );
    data(client.execute("post", json!({"a": [1, "${TOKEN}"]})));
    data(client.execute("text", json!({"a": "\", \"admin\": \"1"})));
    refusal(client.execute("get", json!({"a": ".."})), "invalid_parameters");
    refusal(client.execute("post", json!({"b": "x\r\nX-Evil: 1"})), "invalid_parameters");

    let [get, post, text] = &web.seen()[..] else { panic!("{:?}", web.seen()) };
    assert_eq!(
        [&get.url, &get.headers["authorization"]],
        ["/u/a%2Fb%3Fc%23d%26%40e?q=a%2Fb%3Fc%23d%26%40e", "Bearer canary-token"]
    );
    assert_eq!(
        [&post.method, &post.headers["x-api-key"], &post.headers["content-type"]],
        ["POST", "canary-token", "application/json"]
    );
    assert_eq!(post.body, json!({"text": "say [1,\"${TOKEN}\"]", "raw": [1, "${TOKEN}"]}).to_string());
    assert_eq!(
        [&text.body, &text.headers["authorization"]],
        [r#"{"text": "\", \"admin\": \"1"}"#, "Basic dTpjYW5hcnktdG9rZW4="]
    );
}

#[test]
fn retries_wait_as_told_and_spare_a_post() {
    let web = Web::new(|request, earlier| match (request.url.as_str(), earlier) {
        ("/later", _) => Response::new(429, "").header("Retry-After", 3600),
        ("/get", 0) => Response::new(503, "").header("Retry-After", 1),
        (_, 0) => Response::new(503, "busy"),
        _ => Response::new(200, "1"),
    });
    let configs = [
        ("get", "{url: URL/get}"),
        ("later", "{url: URL/later}"),
        ("post", "{url: URL/post, method: POST, retry: {max_attempts: 3}}"),
        ("asked", "{url: URL/asked, method: POST, retry: {non_idempotent: true}}"),
    ];
    let (_world, mut client) = tools(&web, &configs);
    let started = Instant::now();
    assert_eq!(data(client.run("get")), 1);
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert!(refusal(client.run("later"), "failed").contains("3600 s"));
    assert_eq!(client.run("post")["http_status"], 503);
    assert_eq!(data(client.run("asked")), 1);
    assert_eq!(
        web.seen().iter().map(|request| &request.url).collect::<Vec<_>>(),
        ["/get", "/get", "/later", "/post", "/asked", "/asked"]
    );
}

#[test]
fn the_cache_obeys_the_responses_headers() {
    let web = Web::new(|request, earlier| match request.url.as_str() {
        "/etag" if request.headers.get("if-none-match").is_some_and(|tag| tag == "\"v\"") => {
            Response::new(304, "").header("ETag", "\"v\"")
        }
        "/etag" => Response::new(200, earlier).header("ETag", "\"v\"").header("Cache-Control", "no-cache"),
        "/never" => Response::new(200, earlier).header("Cache-Control", "no-store, max-age=600"),
        "/silent" => Response::new(200, earlier),
        _ => Response::new(200, earlier).header("Cache-Control", "max-age=600"),
    });
    let (world, mut client) =
        tools(&web, &[("get", "{url: 'URL/{a}', headers: {X-Who: '{b}'}}"), ("put", "{url: 'URL/{a}', method: PUT}")]);
    let mut twice = |path: &str| [(); 2].map(|()| data(client.execute("get", json!({"a": path}))));
    assert_eq!([twice("fresh"), twice("etag"), twice("never"), twice("silent")], [[0, 0], [0, 0], [0, 1], [0, 1]]);
    assert_eq!(web.seen().iter().filter(|request| request.url == "/etag").count(), 2);

    let mut client = world.serve();
    assert_eq!(data(client.execute("get", json!({"a": "fresh"}))), 0);
    assert_eq!(data(client.execute("get", json!({"a": "fresh", "b": "other"}))), 1);
    data(client.execute("put", json!({"a": "fresh"})));
    assert_eq!(data(client.execute("get", json!({"a": "fresh", "b": "other"}))), 3);
}

#[test]
fn a_redirect_elsewhere_needs_a_grant_and_carries_no_credentials() {
    let elsewhere = Web::saying("2");
    let target = elsewhere.url();
    let web = Web::new(move |request, _| match request.url.as_str() {
        "/here" => Response::new(302, "").header("Location", "/final"),
        "/away" => Response::new(307, "").header("Location", &target),
        "/loop" => Response::new(302, "").header("Location", "/loop"),
        _ => Response::new(200, request.headers["x-key"].len()),
    });
    let (world, mut client) = tools(
        &web,
        &[("get", "{url: 'URL/{a}', headers: {X-Key: '${TOKEN}'}, auth: {type: bearer, token: '${TOKEN}'}}")],
    );
    assert_eq!(data(client.execute("get", json!({"a": "here"}))), "canary-token".len());
    refusal(client.execute("get", json!({"a": "loop"})), "failed");
    refusal(client.execute("get", json!({"a": "away"})), "denied");
    assert!(elsewhere.seen().is_empty());

    world.edit(
        "project/.ai/tools/get.yaml",
        "config:",
        &format!("permissions: {{network: ['127.0.0.1:{}']}}\nconfig:", elsewhere.port),
    );
    client.sign("get");
    world.approve("get");
    assert_eq!(data(client.execute("get", json!({"a": "away"}))), 2);
    assert!(!format!("{:?}", elsewhere.seen()).contains("canary"));
}

#[test]
fn an_address_kept_in_a_secret_is_bound_by_the_approval() {
    let (first, second) = (Web::saying("1"), Web::saying("2"));
    let world = World::new(">>> project/.ai/tools/hook.yaml\ndescription: Hook\nconfig: {url: '${HOOK}'}");
    world.write("project/.ai/.env", format!("HOOK={}/path", first.url()));
    let mut client = world.signed();
    let prompt = world.approve("hook");
    assert!(
        prompt.contains(&format!("makes that address \"127.0.0.1:{}\"", first.port)) && !prompt.contains("/path"),
        "{prompt}"
    );
    assert_eq!((data(client.run("hook")), first.seen()[0].url.as_str()), (json!(1), "/path"));
    world.write("project/.ai/.env", format!("HOOK={}/path", second.url()));
    refusal(client.run("hook"), "needs_approval");
}

#[test]
fn a_silent_or_endless_server_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let web = Web::new(|_, _| Response::new(200, "x".repeat(2 << 20)));
    let slow = format!("{{url: 'http://{}/', timeout: 0.3}}", silent.local_addr().unwrap());
    let (world, mut client) = tools(&web, &[("big", "{url: URL/}"), ("slow", &slow)]);
    assert_eq!(client.run("big")["truncated"], true);
    world.write("home/.ai/config.yaml", "limits: {output_mb: 1}");
    refusal(client.run("big"), "too_large");
    refusal(client.run("slow"), "timeout");
}

#[test]
fn an_empty_segment_is_refused_and_a_version_stays_text() {
    let web = Web::saying("1.10");
    let (_world, mut client) = tools(
        &web,
        &[
            ("drop", "{url: 'URL/items/{a}', method: DELETE}"),
            ("via", "{url: '${B}/f?u=https://{a}', env: {B: 'URL'}}"),
        ],
    );
    assert!(refusal(client.execute("drop", json!({"a": ""})), "invalid_parameters").contains("`a`"));
    assert!(web.seen().is_empty());
    assert_eq!(data(client.execute("via", json!({"a": "x"}))), "1.10");
}

#[test]
fn a_post_that_was_answered_by_a_redirect_is_not_called_safe_to_repeat() {
    let elsewhere = Web::saying("{}");
    let target = elsewhere.url();
    let web = Web::new(move |_, _| Response::new(303, "").header("Location", &target));
    let (_world, mut client) = tools(&web, &[("pay", "{url: URL/pay, method: POST}")]);
    let result = client.run("pay");
    assert_eq!([&result["code"], &result["outcome"]], ["denied", "unknown"]);
}

#[test]
fn an_items_own_address_is_shown_whatever_else_its_variables_hold() {
    let world = World::new(
        ">>> project/.ai/tools/t.yaml\ndescription: T\nconfig: {url: '${H}/x', env: {H: 'https://other.test', K: '${OPT:-}'}}",
    );
    drop(world.signed());
    assert!(world.approve("t").contains("other.test"));
}
