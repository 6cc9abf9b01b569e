//! The small readers of text, each with what must hold of its result.

use std::borrow::Cow;

use lilux_core::{ItemId, Permissions, json, template};
use lilux_search::{Fields, Words, language, text};

pub(crate) fn check(choice: u8, input: &str) {
    match choice % 5 {
        0 => output(input),
        1 => settings(input),
        2 => names(input),
        3 => search(input),
        _ => redaction(input),
    }
}

/// What a tool prints.
fn output(input: &str) {
    let mended = json::mend(input);
    let _ = json::of_output(&mended);
    let Some(value) = json::of_output(input) else { return };
    let _ = (json::to_yaml(&value), json::nests_too_deep(input), json::restore_digits(&mut value.clone(), input));
    if serde_json::from_str::<serde_json::Value>(input).is_ok() {
        assert!(matches!(mended, Cow::Borrowed(_)) || mended == input, "valid JSON was changed");
    }
    if let Ok(permissions) = Permissions::parse(&value) {
        let written = serde_json::to_value(&permissions).unwrap();
        assert_eq!(Permissions::parse(&written).ok(), Some(permissions));
    }
}

/// `.env` and `.npmrc`, which say the same with Windows' line ends.
fn settings(input: &str) {
    let values = lilux::dotenv_values(input);
    if !input.contains(['\r', '\u{feff}']) {
        let saved = input.replace('\n', "\r\n");
        assert_eq!(lilux::dotenv_values(&format!("\u{feff}{saved}")), values);
        assert!(lilux::npm_settings(&saved).eq(lilux::npm_settings(input)));
    }
}

/// Placeholders, ids and hosts.
fn names(input: &str) {
    assert_eq!(template::pieces(input).map(|(_, source)| source).collect::<String>(), input);
    let _ = lilux_core::permissions::host_and_port(input);
    if let Ok(id) = ItemId::new(input) {
        assert!(id.as_str().split('/').all(|part| !["", ".", ".."].contains(&part)));
        assert_eq!(ItemId::new(id.as_str()).ok(), Some(id));
    }
}

/// Words, stems and passages.
fn search(input: &str) {
    let all = &[input][..];
    let _ = Words::of(Fields { name: all, description: all, parameters: all, body: all, exact_names: all });
    let _ = (text::phrase(input), text::lead(input), language::is_foreign_query(input, |word| word.len() % 2 == 0));
    assert!(text::parts(input).all(|part| input.contains(part)));
}

/// A secret stays hidden whatever stands around it.
fn redaction(input: &str) {
    const SECRET: &str = "k9/Zq+é\"7 xW2mT";
    let library = super::KERNEL.library();
    library.secrets().conceal("CANARY", SECRET);
    let text = input.replace('~', SECRET);
    assert!(!library.secrets().redact(&text).contains(SECRET));
}
