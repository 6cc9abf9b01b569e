//! A directive's `<permissions>`, in each of its spellings.

use lilux_core::Permissions;
use serde_json::{Value, json};

use crate::syntax::markup::Element;

const TOOLS: [&str; 4] = ["execute", "search", "load", "sign"];
const KINDS: [&str; 3] = ["tool", "directive", "knowledge"];

pub(super) fn read(permissions: Element<'_>) -> Result<Permissions, String> {
    let mut declared = json!({"read": [], "write": [], "network": [], "secrets": [], "calls": []});
    let mut add = |key: &str, entry: Option<String>| match (declared[key].as_array_mut(), entry) {
        (_, Some(any)) if key == "network" && any == "*" => declared[key] = true.into(),
        (Some(list), Some(entry)) => list.push(Value::from(entry)),
        _ => {}
    };
    if permissions.text() == "*" {
        add("calls", Some("*:*:*".into()));
    }
    for rule in permissions.children() {
        let name = rule.name();
        match name.as_str() {
            "read" | "write" => add(&name, rule.attribute("path")),
            "network" => add("network", rule.attribute("host")),
            "secret" => add("secrets", rule.attribute("name")),
            tool if TOOLS.contains(&tool) => calls(rule, tool).into_iter().for_each(|call| add("calls", Some(call))),
            _ => {}
        }
    }
    Permissions::parse(&declared)
}

fn calls(rule: Element<'_>, tool: &str) -> Vec<String> {
    let target = rule.attribute("id").or_else(|| rule.attribute("action"));
    match (rule.attribute("resource"), target) {
        (Some(kind), Some(id)) if KINDS.contains(&kind.as_str()) => {
            vec![format!("{tool}:{kind}:{id}")]
        }
        (Some(server), Some(tool)) if server == "kiwi-mcp" && TOOLS.contains(&tool.as_str()) => {
            vec![format!("{tool}:*:*")]
        }
        _ if rule.text() == "*" => vec![format!("{tool}:*:*")],
        _ => rule.children().map(|kind| format!("{tool}:{}:{}", kind.name(), kind.text().replace('.', "/"))).collect(),
    }
}
