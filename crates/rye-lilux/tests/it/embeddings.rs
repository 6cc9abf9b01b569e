//! The back ends of hybrid search. The real model and PostgreSQL are tried in `suites/`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use serde_json::{Value, json};

use crate::support::*;

const LIBRARY: &str =
    ">>> project/.ai/tools/fly.sh\n# Pilot the zeppelin\n>>> project/.ai/tools/sail.sh\n# Steer the schooner";

/// A model that knows two subjects, and puts any other text on an axis of its own.
fn embeddings(request: &Request) -> Response {
    let body: Value = serde_json::from_str(&request.body).unwrap();
    let entry = |(index, text): (usize, &Value)| {
        let text = text.as_str().unwrap();
        let subject = [["zeppelin", "airship"], ["schooner", "boat"]]
            .iter()
            .position(|words| words.iter().any(|word| text.contains(word)));
        let axis = subject.unwrap_or(2 + text.len().min(90));
        json!({"index": index, "embedding": (0..96).map(|n| u8::from(n == axis)).collect::<Vec<_>>()})
    };
    Response::new(
        200,
        json!({"data": body["input"].as_array().unwrap().iter().enumerate().map(entry).rev().collect::<Vec<_>>()}),
    )
}

fn world(web: &Web) -> World {
    World::new(LIBRARY)
        .env("EMBEDDING_URL", format!("{}/v1", web.url()))
        .env("EMBEDDING_MODEL", "one")
        .env("EMBEDDING_API_KEY", "canary-key")
}

fn hybrid(client: &mut Client, query: &str) -> Value {
    let mut result = Value::Null;
    eventually(|| {
        result = client.call("search", json!({"query": query, "source": "project"}));
        result["search_type"] == "hybrid"
    });
    result["results"].as_array().unwrap().iter().map(|hit| hit["id"].clone()).collect()
}

fn times_embedded(web: &Web, text: &str) -> usize {
    web.seen().iter().map(|request| request.body.matches(text).count()).sum()
}

#[test]
fn an_endpoint_finds_by_meaning_and_nothing_is_embedded_twice() {
    let web = Web::new(|request, _| embeddings(request));
    let world = world(&web).env("EMBEDDING_AUTH_HEADER", "api-key").env("EMBEDDING_AUTH_FORMAT", "Key {key}");
    let mut client = world.serve();
    assert_eq!([hybrid(&mut client, "airship"), hybrid(&mut client, "bread")], [json!(["fly"]), json!([])]);
    assert_eq!([&web.seen()[0].url, &web.seen()[0].headers["api-key"]], ["/v1/embeddings", "Key canary-key"]);

    world.edit("project/.ai/tools/sail.sh", "Steer the schooner", "Moor the zeppelin");
    assert_eq!(hybrid(&mut client, "airship"), json!(["fly", "sail"]));
    client.sign("*");
    assert_eq!(hybrid(&mut world.serve(), "boat"), json!([]));
    assert_eq!([times_embedded(&web, "Pilot"), times_embedded(&web, "Moor")], [1, 1]);

    hybrid(&mut world.env("EMBEDDING_MODEL", "two").serve(), "airship");
    assert_eq!(times_embedded(&web, "Pilot"), 2);
}

#[test]
fn batches_shrink_and_rate_limits_are_waited_out() {
    let web = Web::new(|request, earlier| {
        match serde_json::from_str::<Value>(&request.body).unwrap()["input"].as_array().unwrap().len() {
            _ if earlier == 2 => Response::new(429, "slow down").header("Retry-After", 1),
            17.. => Response::new(413, "too many"),
            _ if request.body.contains("the far end") => Response::new(400, "too long"),
            _ => embeddings(request),
        }
    });
    let world = world(&web);
    (0..100).for_each(|n| world.write(&format!("project/.ai/tools/t{n}.sh"), "# Filler\n"));
    world.write("project/.ai/tools/long.sh", format!("# {}the far end\n", "Filler ".repeat(30)));
    let status: Value = serde_json::from_str(&world.operate(&["index"])).unwrap();
    assert_eq!((&status["search_type"], &status["items_with_vectors"]), (&json!("hybrid"), &status["items"]));
    assert!(web.seen().len() < status["items"].as_u64().unwrap() as usize);
    assert!(world.operate(&["call", "search", r#"{"query": "airship"}"#]).contains("fly"));
}

#[test]
fn a_back_end_that_fails_degrades_to_keywords_with_a_warning() {
    let is_down = Arc::new(AtomicBool::new(false));
    let switch = is_down.clone();
    let web = Web::new(move |request, _| {
        if switch.load(Ordering::SeqCst) { Response::new(401, "bad key canary-key") } else { embeddings(request) }
    });
    let world = world(&web);
    let mut client = world.serve();
    hybrid(&mut client, "airship");
    is_down.store(true, Ordering::SeqCst);
    let result = client.call("search", json!({"query": "schooner", "source": "project"}));
    assert_eq!([&result["search_type"], &result["results"][0]["id"]], ["keyword", "sail"]);
    assert!(result["warning"].as_str().unwrap().contains("401") && !result.to_string().contains("canary"), "{result}");
    assert!(!world.run(&["index"], "").status.success());

    is_down.store(false, Ordering::SeqCst);
    data(client.execute("core/rag", json!({"action": "reindex"})));
    assert_eq!(hybrid(&mut client, "boat"), json!(["sail"]));
}

#[test]
fn a_download_never_holds_a_search_up_and_a_wrong_hash_is_discarded() {
    let (release, held) = std::sync::mpsc::channel::<()>();
    let hub = Web::new(move |_, _| {
        let _ = held.recv();
        Response::new(200, "{}")
    });
    let world = World::new(LIBRARY).env("EMBEDDING_MODEL", "").env("HF_ENDPOINT", hub.url());
    let mut client = world.serve();
    eventually(|| client.search("zeppelin")["notice"].as_str().unwrap().contains("downloading the embedding model"));
    assert_eq!(client.find("zeppelin"), ["fly"]);
    drop(release);
    eventually(|| client.search("zeppelin")["warning"].as_str().is_some_and(|warning| warning.contains("wrong hash")));
    assert!(world.files("home/.cache/lilux/models").iter().all(|file| file.ends_with("download.lock")));
}

#[test]
fn a_project_names_the_endpoint_only_under_project_env() {
    let web = Web::new(|request, _| embeddings(request));
    let world = World::new(&format!("{LIBRARY}\n>>> project/.ai/.env\nEMBEDDING_URL={}", web.url()))
        .env("EMBEDDING_MODEL", "/no/model");
    assert!(!world.run(&["index"], "").status.success() && web.seen().is_empty());
    world.operate(&["index", "--project-env"]);
    assert_eq!(times_embedded(&web, "Pilot"), 1);
}
