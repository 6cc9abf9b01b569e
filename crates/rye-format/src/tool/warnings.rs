//! What is allowed in a tool, but is probably not what its author meant.

use std::sync::LazyLock;

use lilux_core::{Definition, Object, template::BUILT_IN};
use regex::Regex;

use crate::syntax::{slips::slips, words_of};

const KEYS: [&str; 10] = [
    "description",
    "version",
    "executor_id",
    "input_schema",
    "config_schema",
    "parameters",
    "permissions",
    "config",
    "env_config",
    "effects",
];
const CONFIG_KEYS: [&str; 13] = [
    "command",
    "args",
    "env",
    "cwd",
    "input_data",
    "timeout",
    "ok_exit_codes",
    "url",
    "method",
    "headers",
    "body",
    "auth",
    "retry",
];

pub(super) fn of(fields: &Object, definition: &Definition) -> Vec<String> {
    static PLACEHOLDER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)(?:^|[\x00-#%-\x7f])\{([A-Za-z_]\w*)\}").expect("the pattern is valid"));
    let mut warnings = [slips(fields.keys(), &KEYS), slips(definition.config.keys(), &CONFIG_KEYS)].concat();
    let declared = definition.input_schema.as_ref().and_then(|schema| schema["properties"].as_object());
    let mut templates = String::new();
    definition.config.values().for_each(|value| words_of(value, &mut templates));
    let is_placed = |name: &str| {
        definition
            .config
            .get("parameters")
            .and_then(|all| all.as_array())
            .is_some_and(|all| all.iter().any(|entry| entry["name"] == name))
    };
    if let Some(declared) = declared.filter(|_| templates.contains('{')) {
        let names = PLACEHOLDER.captures_iter(&templates).map(|found| found.extract::<1>().1[0]);
        let unknown =
            names.filter(|name| !declared.contains_key(*name) && !BUILT_IN.contains(name) && !is_placed(name));
        warnings.extend(
            unknown.take(10).map(|name| format!("`{{{name}}}` is not a declared parameter, so it may stay as written")),
        );
    }
    warnings
}
