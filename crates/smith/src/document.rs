//! JSON, YAML and TOML, as people save them.

use serde_json::Value;

/// A large API description has a million nodes. Aliases still cannot multiply it without bound.
const MAX_NODES: usize = 8_000_000;

pub(crate) fn yaml(text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}');
    let nodes = (text.len() + 250_000).min(MAX_NODES);
    let budget = serde_saphyr::budget! { max_nodes: nodes, max_events: 2 * nodes, enforce_alias_anchor_ratio: false };
    let duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    let options = serde_saphyr::options! { strict_booleans: true, budget: budget, duplicate_keys: duplicate_keys };
    let mut value =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| error.without_snippet().to_string())?;
    lilux::json::restore_digits(&mut value, text).map(|()| value)
}

pub(crate) fn to_yaml(value: &Value) -> Vec<u8> {
    lilux::json::to_yaml(value).into_bytes()
}

/// The error names the syntax that the text seems to be in, and the place of the fault.
pub(crate) fn parse(text: &str, extension: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}');
    let opening = text.trim_start();
    if extension == "toml" {
        return toml::from_str(text).map_err(|error| {
            let line = error.span().map_or(1, |span| 1 + text[..span.start].matches('\n').count());
            format!("not valid TOML: {} at line {line}", error.message())
        });
    } else if !opening.starts_with(['{', '/']) && !extension.starts_with("json") {
        return yaml(text).map_err(|cause| format!("not valid YAML: {cause}"));
    }
    serde_json::from_str(text).or_else(|error| {
        let with_comments = (!lilux::json::nests_too_deep(text))
            .then(|| jsonc_parser::parse_to_serde_value(text, &Default::default()).ok());
        with_comments.flatten().filter(Value::is_object).ok_or_else(|| format!("not valid JSON: {error}"))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]
        #[test]
        fn any_text_of_a_source_reads_back_from_a_tool_file(
            key in "(<<|y|1|null|~|[a: #-]{1,4})",
            text in "(\n|\r|\t| |#|: |- |'|\"|\\\\|\u{0}|\u{85}|\u{2028}|\u{feff}|---|1e3|0x1|null|no|word word word word word word word){0,9}",
        ) {
            let value = json!({"description": text, "nested": {key: [text, {}, 1.5, null]}});
            let written = String::from_utf8(to_yaml(&value)).unwrap();
            prop_assert!(!written.contains(['\r', '\0']));
            prop_assert_eq!(yaml(&written), Ok(value), "{}", written);
        }
    }
}
