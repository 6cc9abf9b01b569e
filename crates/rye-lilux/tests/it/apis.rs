//! OpenAPI descriptions and UTCP manuals, and the requests that their tools make.

use serde_json::{Value, json};

use crate::support::*;

/// A request in one line, with the headers that a tool chose.
fn wire(request: &Request) -> String {
    let usual = |name: &&String| ["host", "user-agent", "accept-encoding", "content-length"].contains(&name.as_str());
    let chosen = request.headers.iter().filter(|(name, value)| !usual(name) && *value != "*/*");
    let line = format!(
        "{} {} {:?} {}",
        request.method,
        request.url,
        Vec::from_iter(chosen),
        request.body.replace("\r\n", "⏎")
    );
    let boundary = request.headers.get("content-type").and_then(|kind| kind.split_once("boundary="));
    boundary.map_or(line.clone(), |(_, boundary)| line.replace(boundary, "B"))
}

fn record(client: &mut Client, web: &Web, calls: &[(&str, Value)]) -> String {
    let before = web.seen().len();
    calls.iter().for_each(|(id, parameters)| drop(data(client.execute(id, parameters.clone()))));
    web.seen()[before..].iter().map(|request| wire(request).trim_end().to_owned() + "\n").collect()
}

const OPENAPI: &str = r##"
openapi: 3.0.3
info: {title: The Shop API}
servers: [{url: "https://{region}.shop.example/v1", variables: {region: {default: eu}}}]
security: [{key: []}]
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Key}
    plain: {type: http, scheme: basic}
    legacy: {type: http, scheme: digest}
    machine: {type: oauth2, flows: {clientCredentials: {tokenUrl: "TOKEN_URL", scopes: {}}}}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
  schemas:
    Node:
      type: object
      required: [serial, name]
      properties:
        serial: {type: integer, readOnly: true}
        name: {type: string}
        state: {type: string, enum: [on, off], nullable: true}
        private: {type: boolean, default: false}
        children: {type: array, items: {$ref: "#/components/schemas/Node"}}
paths:
  /users/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: users/get
      summary: Get a user
      responses: {200: {content: {application/json: {}}}}
      parameters:
        - {name: id, in: query, schema: {type: integer}}
        - {name: tags, in: query, explode: false, schema: {type: array}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: page, in: query, schema: {type: integer, default: 1}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: theme, in: cookie, schema: {type: string}}
    put:
      operationId: users/put
      requestBody: {required: true, content: {application/json: {schema: {properties: {id: {type: integer}}}}}}
    delete: {security: [{plain: []}]}
    patch: {security: [{legacy: []}]}
    head: {parameters: [{$ref: "other.yaml#/p"}]}
  /nodes:
    post:
      operationId: addNode
      security: [{machine: [write]}]
      requestBody: {required: true, content: {application/json: {schema: {allOf: [{$ref: "#/components/schemas/Node"}]}}}}
  /login:
    post:
      operationId: login
      security: []
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {user: {}, roles: {type: array}}}}}}
  /files:
    post:
      operationId: upload
      requestBody: {content: {multipart/form-data: {schema: {properties: {file: {type: string, format: binary}, meta: {type: object}}}}}}
    put:
      operationId: replace
      requestBody: {content: {application/octet-stream: {}}}
"##;

#[test]
fn each_operation_is_a_direct_tool_that_is_right_on_the_wire() {
    let web = Web::new(|request, _| {
        Response::new(200, if request.url == "/token" { r#"{"access_token": "issued"}"# } else { "{}" })
    });
    let world = World::new(">>> project/photo.txt\npixels\n>>> project/.env\nA=canary").env("KEY", "k-1234");
    let world = [
        ("SHOP_PLAIN_USERNAME", "user"),
        ("SHOP_PLAIN_PASSWORD", "pass"),
        ("SHOP_MACHINE_CLIENT_ID", "client"),
        ("SHOP_MACHINE_CLIENT_SECRET", "s3cret"),
    ]
    .into_iter()
    .fold(world, |world, (name, value)| world.env(name, value));
    world.write("project/shop.yml", OPENAPI.replace("TOKEN_URL", &format!("{}/token", web.url())));
    let printed = world.add(&format!("--base-url {}/v1/ --secret KEY shop.yml", web.url()));
    assert!(
        printed.contains("Skipped \"PATCH /users/{id}\": its kind of auth")
            && printed.contains("Skipped \"HEAD /users/{id}\""),
        "{printed}"
    );
    let mut client = world.serve();
    let node = json!({"name": "a", "state": null, "children": [{"name": "b", "children": [{"name": "c"}]}]});
    let calls = [
        (
            "shop/users_get",
            json!({"id": "a/b?c#d", "query_id": 7, "tags": ["x", "y,z"], "filter": {"a": "&"}, "X-Trace": "t", "theme": "a; b"}),
        ),
        ("shop/users_put", json!({"id": "outer", "body": {"id": 5}})),
        ("shop/delete_users_id", json!({"id": "1"})),
        ("shop/addNode", node.clone()),
        ("shop/addNode", json!({"name": "again"})),
        ("shop/login", json!({"user": "a&b", "roles": [1, 2]})),
        ("shop/upload", json!({"file": {"path": "photo.txt", "filename": "a\"\r\n.txt"}, "meta": {"k": 1}})),
        ("shop/replace", json!({"body": {"base64": "Ynl0ZXM="}})),
    ];
    insta::assert_snapshot!(record(&mut client, &web, &calls));
    for (id, wrong) in [
        ("users_get", json!({"id": ".."})),
        ("users_get", json!({"id": ""})),
        ("addNode", json!({"name": "a", "state": "idle"})),
    ] {
        refusal(client.execute(id, wrong), "invalid_parameters");
    }
    refusal(client.execute("upload", json!({"file": {"path": ".env"}})), "denied");
    let effects = ["shop/users_get", "shop/users_put"].map(|id| client.load(id)["metadata"]["effects"].take());
    assert_eq!(effects, ["read", "write"]);

    world.add("--name real shop.yml");
    assert!(world.read("home/.ai/tools/real/login.yaml").contains("url: https://eu.shop.example/v1/login"));
}

#[test]
fn a_swagger_2_description_is_fetched_and_its_tools_call_where_it_came_from() {
    let swagger = json!({
        "swagger": "2.0", "info": {"title": "Pets"}, "basePath": "/api",
        "securityDefinitions": {"key": {"type": "apiKey", "in": "query", "name": "key"}},
        "definitions": {"Pet": {"properties": {"name": {"type": "string", "x-nullable": true}, "age": {"type": "integer", "minimum": 0, "exclusiveMinimum": true}}}},
        "paths": {"/pets": {
            "get": {"operationId": "find", "security": [{"key": []}, {}], "parameters": [
                {"name": "a", "in": "query", "type": "array", "items": {"type": "string"}},
                {"name": "b", "in": "query", "type": "array", "collectionFormat": "multi"},
                {"name": "c", "in": "query", "type": "array", "collectionFormat": "pipes", "required": true},
            ]},
            "post": {"operationId": "add", "parameters": [{"name": "pet", "in": "body", "required": true, "schema": {"$ref": "#/definitions/Pet"}}]},
            "put": {"operationId": "photo", "parameters": [{"name": "file", "in": "formData", "type": "file"}, {"name": "note", "in": "formData", "type": "string"}]},
        }},
    });
    let web = Web::new(move |request, _| {
        Response::new(200, if request.url == "/v2/api-docs" { swagger.to_string() } else { "[]".into() })
    });
    let world = World::new("");
    world.add(&format!("{}/v2/api-docs", web.url()));
    let mut client = world.serve();
    let find = ("pets/find", json!({"a": ["1", "2"], "b": [1, 2], "c": [1, 2]}));
    let mut requests = record(
        &mut client,
        &web,
        &[
            find.clone(),
            ("pets/add", json!({"name": null})),
            ("pets/add", json!({})),
            ("pets/photo", json!({"file": "text", "note": "n"})),
        ],
    );
    refusal(client.execute("pets/add", json!({"age": 0})), "invalid_parameters");
    assert!(world.run(&["secret", "set", "PETS_KEY"], "k&1234").status.success());
    requests += &record(&mut client, &web, &[find]);
    insta::assert_snapshot!(requests);
}

#[test]
fn each_template_of_a_utcp_manual_is_bound_to_a_primitive() {
    let web = Web::new(|request, _| match request.url.as_str() {
        "/events?n=1" => {
            Response::new(200, "event: tick\ndata: {\"n\": 1}\n\ndata: other\n\nevent: tick\ndata: two\n\n")
                .header("Content-Type", "text/event-stream")
        }
        "/lines" => Response::new(200, "{\"a\": 1}\n{\"a\": 2}\n").header("Content-Type", "application/x-ndjson"),
        _ => Response::new(200, "{}"),
    });
    let tool = |name: &str, template: Value| json!({"name": name, "description": name, "inputs": {"type": "object", "properties": null}, "tool_call_template": template});
    let auth = json!({"auth_type": "api_key", "api_key": "Bearer ${KEY}", "var_name": "Authorization"});
    let commands =
        json!([{"command": "printf '%s' 'UTCP_ARG_text_UTCP_END'"}, {"command": "echo \"<$CMD_0_OUTPUT>\" $MARK"}]);
    let manual = json!({"utcp_version": "1.0.1", "tools": [
        tool("post", json!({"call_template_type": "http", "http_method": "POST", "url": format!("{}/u/{{id}}", web.url()), "header_fields": ["X-A"], "auth": auth})),
        tool("events", json!({"call_template_type": "sse", "url": format!("{}/events", web.url()), "event_type": "tick"})),
        tool("lines", json!({"call_template_type": "streamable_http", "url": format!("{}/lines", web.url()), "auth": {"auth_type": "basic", "username": "u", "password": "literal-canary"}})),
        tool("shell", json!({"call_template_type": "cli", "commands": commands, "env_vars": {"MARK": "end"}})),
        tool("note", json!({"call_template_type": "text", "content": "Costs $5 {id} ${KEY}"})),
        tool("book.search", json!({"call_template_type": "mcp", "config": {"mcpServers": {"book": {"command": "python3", "args": ["../servers/scripted.py"]}}}})),
        tool("socket", json!({"call_template_type": "websocket"})),
    ]});
    let world = World::new(&format!(">>> project/manual.json\n{manual}")).with_server().env("web__api_KEY", "k-1234");
    assert!(world.add("--name web_api manual.json").contains("Skipped \"socket\""));
    let mut client = world.serve();
    let post = ("web_api/post", json!({"id": "a/b", "body": {"k": [1]}, "X-A": "h", "q": ["x", "y"]}));
    let sent = r#"POST /u/a%2Fb?q=x&q=y [("authorization", "Bearer k-1234"), ("content-type", "application/json"), ("x-a", "h")] {"k":[1]}"#;
    assert_eq!(record(&mut client, &web, &[post]).trim(), sent);
    assert_eq!(data(client.execute("web_api/events", json!({"n": 1}))), json!([{"n": 1}, "two"]));
    assert_eq!(data(client.run("web_api/lines")), json!([{"a": 1}, {"a": 2}]));
    assert!(!world.read("home/.ai/tools/web_api/lines.yaml").contains("canary"));
    assert_eq!(
        data(client.execute("web_api/shell", json!({"text": "a'; $(x) \"b"})))["stdout"],
        "<a'; $(x) \"b> end\n"
    );
    assert_eq!(data(client.execute("web_api/note", json!({"id": 1}))), "Costs $5 {id} ${KEY}");
    assert_eq!(data(client.run("web_api/book.search"))["name"], "search");
}
