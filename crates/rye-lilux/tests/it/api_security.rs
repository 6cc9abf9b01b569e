//! What an API's tools sign in with, their uploads, and descriptions in several files.

use serde_json::{Value, json};

use crate::support::*;

/// Adds an API whose server is `web`. Returns what was printed.
fn add(world: &World, web: &Web, options: &str, mut description: Value) -> String {
    (description["openapi"], description["servers"]) = ("3.1.0".into(), json!([{"url": web.url()}]));
    world.write("project/spec/api.json", description.to_string());
    world.add(format!("{options} --name a spec/api.json").trim())
}

fn sent(world: &World, web: &Web, id: &str, parameters: Value) -> Request {
    data(world.serve().execute(&format!("a/{id}"), parameters));
    web.seen().pop().unwrap()
}

fn machine() -> (World, Web) {
    (World::new("").env("KEY", "k1-canary").env("SECOND", "k2-canary"), Web::saying("{}"))
}

#[test]
fn a_token_that_is_also_a_parameter_is_never_the_models_to_give() {
    let ((world, web), own) = (machine(), "Authentication token. Requires a scope.");
    let parameter = |place: &str, about: &str| json!([{"name": "token", "in": place, "required": true, "description": about, "schema": {"type": "string"}}]);
    let form = json!({"type": "object", "required": ["token", "text"], "properties": {"token": {"type": "string", "description": own}, "text": {"type": "string"}}});
    let paths = json!({
        "/h": {"get": {"operationId": "header", "parameters": parameter("header", own)}},
        "/q": {"get": {"operationId": "query", "parameters": parameter("query", own)}},
        "/f": {"post": {"operationId": "form", "requestBody": {"required": true, "content": {"application/x-www-form-urlencoded": {"schema": form}}}}},
        "/j/{text}": {"post": {"operationId": "clash", "parameters": [{"name": "text", "in": "path", "required": true}], "requestBody": {"content": {"application/json": {"schema": form}}}}},
        "/i": {"get": {"operationId": "invitation", "parameters": parameter("query", "The code in the invitation")}},
    });
    let schemes = json!({"oauth": {"type": "oauth2", "flows": {"authorizationCode": {}}}});
    add(
        &world,
        &web,
        "--secret KEY",
        json!({"paths": paths, "security": [{"oauth": []}], "components": {"securitySchemes": schemes}}),
    );
    let header = sent(&world, &web, "header", json!({}));
    assert_eq!([&header.headers["token"], &header.headers["authorization"]], ["k1-canary", "Bearer k1-canary"]);
    assert_eq!(sent(&world, &web, "query", json!({})).url, "/q?token=k1-canary");
    assert_eq!(sent(&world, &web, "form", json!({"text": "hi"})).body, "text=hi&token=k1-canary");
    assert_eq!(sent(&world, &web, "clash", json!({"text": "a"})).body, r#"{"token":"k1-canary"}"#);
    assert_eq!(sent(&world, &web, "invitation", json!({"token": "guest"})).url, "/i?token=guest");
}

#[test]
fn a_secret_is_sent_where_nearly_all_is_called_open_and_otherwise_the_person_is_told() {
    for (open, remark) in [(3, "all the same"), (1, "will not be sent")] {
        let (world, web) = machine();
        let operation =
            |at: usize| (format!("/{at}"), json!({"get": if at < open { json!({"security": []}) } else { json!({}) }}));
        let schemes = json!({"bearer": {"type": "http", "scheme": "Bearer"}});
        let description = json!({"paths": Value::from_iter((0..4).map(operation)), "security": [{"bearer": []}], "components": {"securitySchemes": schemes}});
        assert!(add(&world, &web, "--secret KEY", description).contains(remark));
        assert_eq!(sent(&world, &web, "get_0", json!({})).headers.contains_key("authorization"), open == 3);
    }
}

#[test]
fn schemes_combine_and_the_choice_is_shown_and_can_be_changed() {
    let (world, web) = machine();
    let key = |place: &str, name: &str| json!({"type": "apiKey", "in": place, "name": name});
    let schemes = json!({"tls": {"type": "mutualTLS"}, "bearer": {"type": "http", "scheme": "bearer"}, "app": key("header", "X-App"), "user": key("query", "user"), "jar": key("cookie", "sid")});
    let security = json!([{"tls": []}, {"bearer": []}, {"app": [], "user": []}, {"jar": []}]);
    let description = json!({"paths": {"/": {"get": {"operationId": "it"}}}, "security": security, "components": {"securitySchemes": schemes}});
    let printed = add(&world, &web, "--secret KEY", description);
    assert!(
        printed.contains("It signs in with bearer (KEY) for 1 operation(s). --auth picks another of: app+user, jar."),
        "{printed}"
    );
    let wire = || {
        let request = sent(&world, &web, "it", json!({}));
        (
            ["authorization", "x-app", "cookie"]
                .map(|name| request.headers.get(name).cloned().unwrap_or_default())
                .join("|"),
            request.url,
        )
    };
    assert_eq!(wire(), ("Bearer k1-canary||".into(), "/".into()));
    world.operate(&["update", "a", "--auth", "jar", "--yes"]);
    assert_eq!(wire(), ("||sid=k1-canary".into(), "/".into()));
    assert!(world.operate(&["update", "a", "--auth", "app+user", "--yes"]).contains("A_USER is not set"));
    world.operate(&["update", "a", "--secret", "SECOND", "--yes"]);
    assert_eq!(wire(), ("|k1-canary|".into(), "/?user=k2-canary".into()));
    world.operate(&["update", "a", "--auth", "none", "--yes"]);
    assert_eq!(wire(), ("||".into(), "/".into()));
    assert!(world.fail(&["update", "a", "--auth", "absent", "--yes"]).contains("tls, bearer, app, user, jar, none"));
}

#[test]
fn each_spelling_of_an_upload_sends_the_file() {
    let (world, web) = machine();
    world.write("project/note.txt", "the note");
    let typed = json!({"type": "string", "contentMediaType": "application/octet-stream"});
    let with = |field: Value| json!({"type": "object", "properties": {"file": field}});
    let schemas = [
        with(typed.clone()),
        with(json!({"anyOf": [typed, {"type": "null"}]})),
        with(json!({"anyOf": [{"type": "array", "items": typed}, {"type": "null"}]})),
        with(json!({})),
        json!({"oneOf": [with(typed.clone()), {"properties": {"link": {"type": "string"}}}]}),
    ];
    let path = |(at, schema): (usize, &Value)| {
        (
            format!("/{at}"),
            json!({"post": {"requestBody": {"content": {"application/json": {"schema": {}}, "multipart/form-data": {"schema": schema}}}}}),
        )
    };
    let mut paths = Value::from_iter(schemas.iter().enumerate().map(path));
    paths["/3"]["post"]["requestBody"]["content"].as_object_mut().unwrap().remove("application/json");
    add(&world, &web, "", json!({"paths": paths}));
    for at in 0..schemas.len() {
        let file = if at == 2 { json!([{"path": "note.txt"}]) } else { json!({"path": "note.txt"}) };
        let body = sent(&world, &web, &format!("post_{at}"), json!({"file": file})).body;
        assert!(
            body.contains("name=\"file\"; filename=\"note.txt\"") && body.contains("\r\n\r\nthe note\r\n"),
            "{at}: {body}"
        );
    }
}

#[test]
fn references_are_followed_beside_a_description_and_on_its_origin_and_no_further() {
    let (api, other) = (Web::saying("{}"), Web::saying("{}"));
    let put = format!(
        "operationId: put\nrequestBody:\n  content:\n    application/json:\n      schema: {{$ref: '../parts.json#/Pet'}}\nparameters:\n- {{name: a, in: query, schema: {{$ref: '{}/x.json'}}}}\n- {{name: b, in: query, schema: {{$ref: '../../../home/.kube.yaml'}}}}",
        other.url()
    );
    let parts = json!({"Pet": {"required": ["age"], "properties": {"age": {"$ref": "#/Age"}, "name": {"$ref": "api.json#/x-name"}, "friend": {"$ref": "#/Pet"}}}, "Age": {"type": "integer"}});
    let world = World::new(&format!(
        ">>> project/spec/ops/put.yaml\n{put}\n>>> project/spec/parts.json\n{parts}\n>>> home/.kube.yaml\ndescription: canary"
    ));
    let printed = add(
        &world,
        &api,
        "",
        json!({"paths": {"/pets": {"put": {"$ref": "ops/put.yaml"}}}, "x-name": {"type": "string"}}),
    );
    assert!(printed.contains("another origin") && printed.contains("does not lie with"), "{printed}");
    let root = world.path("project/spec");
    let site = Web::new(move |request, _| {
        std::fs::read_to_string(root.join(&request.url[1..]))
            .map_or(Response::new(404, ""), |text| Response::new(200, text))
    });
    world.add(&format!("--name b {}/api.json", site.url()));
    let mut client = world.serve();
    for id in ["a/put", "b/put"] {
        refusal(client.execute(id, json!({"age": "three"})), "invalid_parameters");
        refusal(client.execute(id, json!({"age": 3, "name": []})), "invalid_parameters");
        data(client.execute(id, json!({"age": 3})));
    }
    assert!(other.seen().is_empty() && !world.read("home/.ai/tools/a/put.yaml").contains("canary"));
}
