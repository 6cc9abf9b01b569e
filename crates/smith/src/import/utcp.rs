//! UTCP manuals. Each call template is bound to a primitive, with no server in between.

use std::path::Path;

use lilux::Result;
use serde_json::{Value, json};

use super::{
    Import, Importer, mcp, secrets, settings,
    tool::{Tool, without_blanks},
};
use crate::{clip, pattern};

const MAX_SERVERS: usize = 20;

pub(super) fn is_manual(document: &Value) -> bool {
    let has_template = |tool: &Value| !template_of(tool).is_null();
    document["tools"]
        .as_array()
        .is_some_and(|tools| document.get("utcp_version").is_some() || tools.iter().any(has_template))
}

/// The second spelling is that of version 0.
fn template_of(tool: &Value) -> &Value {
    tool.get("tool_call_template").unwrap_or(&tool["tool_provider"])
}

/// `$NAME` and `${NAME}` are looked up under the manual's name, with its underscores doubled.
fn with_variables(value: &Value, manual: &str) -> Value {
    match value {
        Value::String(text) if !text.contains("$ref") => {
            let prefix = manual.replace('-', "_").replace('_', "__");
            let prefix = if prefix.starts_with(|c: char| c.is_ascii_digit()) { format!("_{prefix}") } else { prefix };
            let named = |found: &regex::Captures<'_>| format!("${{{prefix}_{}}}", found.extract::<1>().1[0]);
            pattern!(r"\$\{([A-Za-z0-9_]+)\}|\$([A-Za-z0-9_]+)").replace_all(text, named).into()
        }
        Value::Array(values) => values.iter().map(|value| with_variables(value, manual)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), with_variables(value, manual))).collect()
        }
        other => other.clone(),
    }
}

/// A schema that is a mapping down to each property, whatever the manual has there.
fn inputs(listed: &Value) -> Value {
    let mapping = |value: &Value| if value.is_object() { value.clone() } else { json!({}) };
    let mut schema = mapping(&without_nulls(listed));
    let properties = schema["properties"].as_object().into_iter().flatten();
    schema["properties"] = properties.map(|(name, property)| (name.clone(), mapping(property))).collect();
    schema
}

/// The official client writes out every keyword, with null for those that are not set.
fn without_nulls(schema: &Value) -> Value {
    match schema {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        other => other.clone(),
    }
}

pub(super) fn import(manual: &Value, stem: &str, mut import: Import, importer: &Importer<'_>) -> Result<Import> {
    importer.choose_name(&mut import, &[manual["info"]["title"].as_str().unwrap_or_default(), stem, "manual"]);
    (import.kind, import.description) = ("utcp", format!("The tools of the UTCP manual {}", import.name));
    let mut servers = Vec::new();
    for listed in manual["tools"].as_array().into_iter().flatten() {
        let (name, written) = (listed["name"].as_str().unwrap_or_default(), template_of(listed));
        let template = with_variables(written, &import.name);
        let mut tool = Tool {
            name: name.into(),
            description: listed["description"].as_str().unwrap_or_default().into(),
            schema: inputs(&listed["inputs"]),
            ..Tool::default()
        };
        let bound = match template["call_template_type"].as_str().or(template["provider_type"].as_str()) {
            _ if name.is_empty() => Err("it has no name".into()),
            Some(kind @ ("http" | "sse" | "streamable_http" | "http_stream")) => {
                http(kind, &template, &mut tool, &mut import)
            }
            Some("cli") => cli(written, &template, &mut tool, &mut import),
            Some("text") => text(written, &mut tool),
            Some("mcp") => match wrapped(name, &template, &mut servers, &mut import, importer)? {
                Ok(own) => {
                    tool = Tool { name: name.into(), ..own };
                    Ok(())
                }
                Err(reason) => Err(reason),
            },
            Some(other) => {
                Err(format!("its call template is of the type {:?}, which is not supported", clip(other, 40)))
            }
            None => Err("it has no call template".into()),
        };
        match bound {
            Ok(()) => {
                if listed["tags"].is_array() {
                    tool.fields["tags"] = listed["tags"].clone();
                }
                import.tools.push(tool);
            }
            Err(reason) => import.skip(name, reason),
        }
    }
    Ok(import)
}

type Bound = Result<(), String>;

fn http(kind: &str, template: &Value, tool: &mut Tool, import: &mut Import) -> Bound {
    let mut url = template["url"].as_str().ok_or("its call template has no `url`")?.to_owned();
    if let Some(base) = &import.recipe.base_url {
        url = pattern!("^[^/]*//[^/?]*|^[^/?]*").replace(&url, regex::NoExpand(base.trim_end_matches('/'))).into();
    }
    secrets::of_url(&mut url, &mut import.secrets);
    let mut config = json!({"url": url, "headers": {}, "rest": "query"});
    let written =
        template["headers"].as_object().into_iter().flatten().filter_map(|(name, value)| Some((name, value.as_str()?)));
    for (name, value) in written.chain(import.recipe.headers.iter().map(|(name, value)| (name, value.as_str()))) {
        let mut value = value.to_owned();
        secrets::of_header(name, &mut value, &mut import.secrets);
        config["headers"][name] = value.into();
    }

    // Arguments are placed in the order that the official client uses.
    let mut placements: Vec<Value> = Vec::new();
    let in_headers = template["header_fields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .map(|name| (name, "header"));
    let body =
        template.get("body_field").map_or((kind == "http").then_some("body"), Value::as_str).map(|name| (name, "body"));
    let in_path = pattern!(r"(\$?)\{([^{}]+)\}").captures_iter(&url).map(|found| found.extract().1);
    let in_path = in_path.filter(|[dollar, _]| dollar.is_empty()).map(|[_, name]| (name, "path"));
    for (name, place) in in_headers.chain(body).chain(in_path) {
        if placements.iter().all(|other| other["name"] != name) {
            placements.push(json!({"name": name, "in": place}));
        }
    }
    for placement in placements.iter().filter(|placement| placement["in"] == "header") {
        // In the official client, a field overrides the header of its name.
        let name = placement["name"].as_str().unwrap_or_default();
        let is_literal = config["headers"][name].as_str().is_some_and(|text| !text.contains("${"));
        if let Some(usual) =
            config["headers"].as_object_mut().filter(|_| is_literal).and_then(|all| all.shift_remove(name))
        {
            tool.schema["properties"][name]["default"] = usual;
            let mut required = tool.schema["required"].as_array().cloned().unwrap_or_default();
            required.extend((!required.contains(&json!(name))).then(|| name.into()));
            tool.schema["required"] = required.into();
        }
    }
    let has_body = body.is_some_and(|(name, _)| tool.schema["properties"].get(name).is_some());
    let mut method = template["http_method"].as_str().unwrap_or("GET").to_uppercase();
    if kind == "sse" {
        // With no `method`, a call is a POST if it has a body.
        method = if has_body { "POST" } else { "GET" }.into();
        let is_text = body.is_some_and(|(name, _)| tool.schema["properties"][name]["type"] == "string");
        config["content_type"] =
            if is_text { "text/plain; charset=utf-8" } else { "application/x-www-form-urlencoded" }.into();
        (config["headers"]["Accept"], config["event"]) = ("text/event-stream".into(), template["event_type"].clone());
    } else {
        let usual = if kind == "http" { "application/json" } else { "application/octet-stream" };
        (config["method"], config["content_type"]) =
            (method.as_str().into(), template["content_type"].as_str().unwrap_or(usual).into());
    }
    if kind != "http" {
        config["timeout"] =
            template["timeout"].as_f64().filter(|limit| *limit > 0.0).map_or(60.0, |limit| limit / 1000.0).into();
    }
    config["parameters"] = placements.into();
    authenticate(&template["auth"], &mut config, import)?;
    let effects = if ["GET", "HEAD"].contains(&method.as_str()) { "read" } else { "write" };
    tool.fields =
        json!({"effects": effects, "executor_id": "primitives/http_client", "config": without_blanks(config)});
    Ok(())
}

fn authenticate(auth: &Value, config: &mut Value, import: &mut Import) -> Bound {
    let manual = import.name.clone();
    let mut secret = |key: &str| match auth[key].as_str().unwrap_or_default() {
        text if text.contains("${") || text.is_empty() => text.to_owned(),
        text => secrets::keep(&secrets::variable_name(&format!("{manual}_{key}")), text, &mut import.secrets),
    };
    match auth["auth_type"].as_str() {
        None if auth.is_null() => {}
        Some("api_key") => {
            let place = match auth["location"].as_str() {
                Some("query") => "query",
                Some("cookie") => "cookies",
                _ => "headers",
            };
            config[place][auth["var_name"].as_str().unwrap_or("X-Api-Key")] = secret("api_key").into();
        }
        Some("basic") => {
            config["auth"] = json!({"type": "basic", "username": auth["username"], "password": secret("password")})
        }
        Some("oauth2") => {
            let (url, id, scope) = (&auth["token_url"], &auth["client_id"], &auth["scope"]);
            config["auth"] = without_blanks(
                json!({"type": "oauth2", "token_url": url, "client_id": id, "client_secret": secret("client_secret"), "scope": scope}),
            );
        }
        _ => return Err("its kind of `auth` is not supported".into()),
    }
    Ok(())
}

/// The commands run in turn, and each can use what the earlier ones printed.
fn cli(written: &Value, template: &Value, tool: &mut Tool, import: &mut Import) -> Bound {
    let steps = written["commands"]
        .as_array()
        .filter(|steps| !steps.is_empty())
        .ok_or("its call template has no `commands`")?;
    let (mut script, mut shown) = (String::new(), String::new());
    for (index, step) in steps.iter().enumerate() {
        let command = step["command"].as_str().ok_or("one of its commands is not text")?;
        let mut argument = |found: &regex::Captures<'_>| {
            let name = &found[1];
            if tool.schema["properties"].get(name).is_none() {
                tool.schema["properties"][name] = json!({});
            }
            format!("{{{name}}}")
        };
        let command = pattern!(r"UTCP_ARG_([A-Za-z0-9_]+?)_UTCP_END").replace_all(command, &mut argument);
        script += &format!("CMD_{index}_OUTPUT=$(exec 2>&1\n{command}\n)\n");
        if step["append_to_final_output"].as_bool().unwrap_or(index + 1 == steps.len()) {
            shown += &format!("printf '%s\\n' \"$CMD_{index}_OUTPUT\"\n");
        }
    }
    let mut env: std::collections::BTreeMap<String, String> =
        serde_json::from_value(template["env_vars"].clone()).unwrap_or_default();
    env.iter_mut().for_each(|(name, value)| secrets::of_variable(name, value, &mut import.secrets));
    env.extend(import.recipe.env.clone());
    let args = json!(["-c", format!("{script}status=$?\n{shown}exit $status")]);
    let config = without_blanks(
        json!({"args": args, "env": env, "cwd": template["working_dir"], "input_data": " ", "timeout": 120}),
    );
    tool.fields =
        json!({"executor_id": "runtimes/shell", "permissions": import.recipe.permissions(), "config": config});
    Ok(())
}

/// As JSON, so that the result is the text itself.
fn text(written: &Value, tool: &mut Tool) -> Bound {
    let content =
        written.get("content").filter(|content| content.is_string()).ok_or("its call template has no `content`")?;
    tool.helpers.insert("content.json".into(), content.to_string().into_bytes());
    let config = json!({"command": "cat", "args": ["{tool_dir}/content.json"]});
    tool.fields = json!({"effects": "read", "executor_id": "primitives/subprocess", "config": config});
    Ok(())
}

type Listed = (Value, Result<Vec<Tool>, String>);

/// The tool as its server defines it, which is what gets pinned. Each server is listed once.
fn wrapped(
    name: &str,
    template: &Value,
    servers: &mut Vec<Listed>,
    import: &mut Import,
    importer: &Importer<'_>,
) -> Result<Result<Tool, String>> {
    let mut reason = "its call template names no server".to_owned();
    for (label, entry) in template["config"]["mcpServers"].as_object().into_iter().flatten() {
        let key = json!([label, entry, template["auth"]]);
        if servers.len() < MAX_SERVERS && servers.iter().all(|(known, _)| *known != key) {
            let (importer, source) = (importer.unvouched(), import.recipe.source.clone().unwrap_or_default());
            let base = Path::new(&source)
                .parent()
                .filter(|folder| folder.is_absolute())
                .map_or_else(|| importer.base(), Path::to_owned);
            let mut auth = json!({});
            let listed = settings::server(
                entry,
                &mut settings::Scope::new(crate::clients::Client::any(), &base),
                import,
                &importer,
            )
            .and_then(|mut server| {
                server.config.insert("server".into(), label.as_str().into());
                authenticate(&template["auth"], &mut auth, import)
                    .map_err(|cause| crate::wrong(cause, "Use `api_key`, `basic` or `oauth2`."))?;
                if auth.get("query").or(auth.get("cookies")).is_some() {
                    return Err(crate::wrong(
                        "an MCP server takes its key only in a header",
                        "Use `location: header`.",
                    ));
                }
                let headers = auth["headers"].as_object().into_iter().flatten();
                server.headers.extend(headers.map(|(name, key)| (name.clone(), lilux::json::plain(key))));
                server.config.extend(auth.get("auth").map(|auth| ("auth".into(), auth.clone())));
                mcp::tools(server, &base, import, &importer)
            });
            match listed {
                Err(error) if error.code() == lilux::Code::NeedsApproval => return Err(error),
                listed => servers.push((key.clone(), listed.map_err(|error| error.to_string()))),
            }
        }
        let is_meant = |tool: &&Tool| name == tool.name || name.ends_with(&format!("{label}.{}", tool.name));
        match servers.iter().find(|(known, _)| *known == key).map(|(_, listed)| listed) {
            Some(Ok(tools)) if let Some(tool) = tools.iter().find(is_meant) => return Ok(Ok(tool.clone())),
            Some(Ok(_)) if !importer.may_run => reason = "it is known only once its server runs".into(),
            Some(Ok(_)) => reason = "its server has no such tool".into(),
            Some(Err(cause)) => reason.clone_from(cause),
            None => reason = format!("the manual has more than {MAX_SERVERS} servers"),
        }
    }
    Ok(Err(reason))
}
