//! Tells a secret from a setting, by its name and the look of its value.

use std::sync::LazyLock;

use regex::Regex;

macro_rules! matches_pattern {
    ($pattern:literal, $text:expr) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));
        PATTERN.is_match($text)
    }};
}

/// Whether a variable, a header or a flag of this name usually holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    const PARTS: [&str; 10] = [
        "key",
        "token",
        "secret",
        "passw",
        "passphrase",
        "credential",
        "cookie",
        "bearer",
        "authorization",
        "signature",
    ];
    const WORDS: [&str; 7] = ["auth", "pat", "pwd", "pass", "dsn", "sig", "jwt"];
    const ABOUT_ONE: [&str; 9] = ["path", "file", "dir", "url", "uri", "header", "type", "tokens", "limit"];
    let name = name.to_ascii_lowercase();
    (PARTS.iter().any(|part| name.contains(part)) || name.split(['_', '-']).any(|word| WORDS.contains(&word)))
        && !name.rsplit_once(['_', '-']).is_some_and(|(_, last)| ABOUT_ONE.contains(&last))
}

/// Whether the value is a key as services issue them, or an address with a password in it.
pub fn looks_secret(value: &str) -> bool {
    (has_random_part(value, &['-', '_', '.']) && matches_pattern!(r"^[A-Za-z0-9+=_.-]+$", value))
        || matches_pattern!(r"^(sk|rk|gh[pousr]|github_pat|glpat|xox[abeprs])[-_][A-Za-z0-9_-]{8,}$", value)
        || matches_pattern!(r"://[^/@ ]*:[^/@ ]+@|(?i-u:password=)", value)
}

fn has_random_part(value: &str, separators: &[char]) -> bool {
    let is_mixed = |part: &str| part.contains(|c: char| c.is_ascii_digit()) && part.contains(char::is_alphabetic);
    value.split(separators).any(|part| part.len() >= 20 && is_mixed(part))
}

/// Whether a variable that was only passed on holds a secret.
pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    // A key in base64 may start with a slash, and `/` is a folder.
    let path = std::path::Path::new(value);
    let is_in_folder = || path.parent().is_some_and(|folder| folder.parent().is_some() && folder.is_dir());
    let is_path = || path.is_absolute() && (path.exists() || is_in_folder());
    let has_key_in_address = || value.contains("://") && has_random_part(value, &['/', '?', '&', '=', '.', '-', '_']);
    (is_secret_name(name) && !is_path()) || looks_secret(value) || has_key_in_address()
}

/// Whether a value that a person stored is one. People store settings in the same places.
pub(crate) fn is_stored_secret(name: &str, value: &str) -> bool {
    const SETTINGS: [&str; 20] = [
        "url", "uri", "endpoint", "host", "port", "region", "model", "file", "path", "dir", "header", "format",
        "level", "mode", "env", "name", "user", "python", "node", "shell",
    ];
    let last = name.rsplit('_').next().unwrap_or(name).to_ascii_lowercase();
    is_secret(name, value) || (is_distinctive(value) && !SETTINGS.contains(&&*last))
}

/// Whether the value would not turn up in other text by chance, as a short one or a plain word does.
pub(crate) fn is_distinctive(value: &str) -> bool {
    let is_word = value.chars().skip(1).all(char::is_lowercase) || value.chars().all(char::is_uppercase);
    let is_common =
        (is_word && value.starts_with(char::is_alphabetic)) || value.bytes().all(|byte| byte.is_ascii_digit());
    value.chars().count() >= if is_common { 12 } else { 8 }
}
