//! The spellings of kiwi-mcp and ryeos, in today's terms.

use lilux_core::{Definition, ItemId};
use serde_json::json;

pub(super) fn executor(named: &str) -> String {
    match named.strip_prefix("rye/core/").unwrap_or(named) {
        "python_runtime" => "runtimes/python_flags",
        "runtimes/python/script" => "runtimes/python_script",
        "runtimes/python/function" | "runtimes/python_function_runtime" => "runtimes/python",
        "node_runtime" | "runtimes/node/node" => "runtimes/node",
        "bash_runtime" | "runtimes/bash/bash" => "runtimes/shell",
        "subprocess" | "primitives/subprocess" => "primitives/subprocess",
        "http_client" | "primitives/http_client" => "primitives/http_client",
        _ => named,
    }
    .into()
}

/// A server had a file of its own, and each tool's file named it. Here the server is the executor.
pub(super) fn mcp(tool_type: Option<&str>, id: &ItemId, definition: &mut Definition) {
    let config = &mut definition.config;
    match tool_type {
        Some("mcp_server") => {
            config.entry("server").or_insert_with(|| id.as_str().into());
            definition.executor = Some("primitives/mcp".into());
        }
        Some("mcp" | "mcp_tool") => {
            if let Some(name) = ["mcp_tool_name", "tool"].into_iter().find_map(|key| config.shift_remove(key)) {
                config.entry("tool_name").or_insert(name);
            }
            config.shift_remove("server_config_path");
            let is_whole = config.contains_key("url") || config.contains_key("command");
            let server = config.get("server").and_then(|server| server.as_str()).map(String::from);
            let own = if is_whole { Some("primitives/mcp".into()) } else { server };
            definition.executor = own.or(definition.executor.take());
        }
        _ => {}
    }
}

pub(super) fn config(definition: &mut Definition) {
    let config = &mut definition.config;
    for (earlier, key) in [("url_template", "url"), ("body_template", "body")] {
        if let Some(value) = config.shift_remove(earlier) {
            config.entry(key).or_insert(value);
        }
    }
    // For the shell runtime, `command` is a script rather than a program.
    if definition.executor.as_deref() == Some("runtimes/shell")
        && let Some(script) = config.shift_remove("command")
    {
        let mut args = vec![json!("-c"), script, json!("{tool_path}")];
        args.extend(config.get("args").and_then(|args| args.as_array()).into_iter().flatten().cloned());
        config.insert("args".into(), args.into());
    }
}
