//! Finds the secrets in a server's settings, and puts a `${NAME}` in the place of each.
//!
//! It goes by names and by the look of a value. Not every value can be a secret, since secrets are
//! redacted from results.

use std::collections::{BTreeMap, BTreeSet};

use lilux::{is_secret_name, looks_secret};
use serde_json::Value;

use crate::{lab::Secrets, pattern};

pub(super) fn variable_name(text: &str) -> String {
    let name = pattern!("[^A-Za-z0-9]+").replace_all(text, "_").trim_matches('_').to_uppercase();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("SECRET_{name}") }
}

fn is_literal(value: &str) -> bool {
    let is_plain = value.len() < 4 || ["true", "false", "none"].contains(&value.to_lowercase().as_str());
    !value.contains("${") && !is_plain
}

/// Returns the placeholder.
pub(super) fn keep(name: &str, value: &str, found: &mut Secrets) -> String {
    let mut names = (1..).map(|number| if number == 1 { name.to_owned() } else { format!("{name}_{number}") });
    let name = names.find(|name| found.get(name).is_none_or(|known| known == value)).unwrap_or_default();
    found.insert(name.clone(), value.into());
    format!("${{{name}}}")
}

fn is_secret(name: &str, value: &str) -> bool {
    let is_path =
        value.starts_with(['/', '~']) && std::path::Path::new(value).parent().is_some_and(|folder| folder.exists());
    is_literal(value) && !is_path && (is_secret_name(name) || looks_secret(value))
}

/// In the address of a package registry only the login is hidden, since the rest decides what is installed.
/// `label` is the option or the variable that gives it. Returns whether it is such an address.
pub(super) fn of_registry(label: &str, address: &mut String, found: &mut Secrets) -> bool {
    let is_registry = pattern!(
        r"(?i)^(-i|--(extra-|default-)?index(-url)?|(--|npm_config_)?(@.*:)?reg(istry)?|(uv|pip)_\w*index(_url)?)$"
    )
    .is_match(label);
    if is_registry {
        let hide = |login: &regex::Captures<'_>| {
            let plain = percent_encoding::percent_decode_str(&login[1]).decode_utf8_lossy();
            format!("://{}@", keep("REGISTRY_LOGIN", &plain, found))
        };
        *address = pattern!(r"://([^/\s{]+)@").replace_all(address, hide).into();
    }
    is_registry && address.contains("://")
}

pub(super) fn of_variable(name: &str, value: &mut String, found: &mut Secrets) {
    if of_registry(name, value, found) {
        return;
    }
    // Headers are often given as JSON in one variable, and keys in an address.
    let has_inner = || pattern!(r"(?i-u)bearer |[?&][a-z_-]*(key|token|secret)=").is_match(value) && is_literal(value);
    if is_secret(name, value) || has_inner() {
        *value = keep(name, value, found);
    } else {
        of_url(value, found);
    }
}

/// The secret of an OAuth client, whatever it looks like.
pub(super) fn of_client(value: &mut String, found: &mut Secrets) {
    if is_literal(value) {
        *value = keep("OAUTH_CLIENT_SECRET", value, found);
    }
}

pub(super) fn of_header(name: &str, value: &mut String, found: &mut Secrets) {
    let scheme = pattern!(r"^(?i-u:bearer|basic|token) ").find(value).map_or("", |scheme| scheme.as_str());
    let credential = value[scheme.len()..].trim();
    if is_secret(name, credential) || (!scheme.is_empty() && is_literal(credential)) {
        *value = format!("{scheme}{}", keep(&variable_name(name), credential, found));
    }
}

/// A whole command may stand in one word, after `cmd /c` or `sh -c`.
pub(super) fn of_command(command: &mut Vec<String>, env: &mut BTreeMap<String, String>, found: &mut Secrets) {
    if let [_, flag, line] = &command[..]
        && flag.eq_ignore_ascii_case("/c")
        && let Some(words) = shlex::split(line).filter(|words| words.len() > 1)
    {
        command.splice(2.., words);
    }
    let runs_script = |words: &[String]| {
        pattern!(r"(^|/)(ba|da|z|k)?sh$").is_match(&words[0]) && pattern!("^-[a-z]*c[a-z]*$").is_match(&words[1])
    };
    let script = command.windows(3).position(runs_script).map(|shell| shell + 2);
    of_arguments(
        command.iter_mut().enumerate().skip(1).filter(|(at, _)| Some(*at) != script).map(|(_, word)| word),
        found,
    );
    if let Some(at) = script {
        of_script(&mut command[at], env, found);
    }
}

/// In a shell's script `${NAME}` is the shell's own, so each secret reaches it as a variable.
fn of_script(script: &mut String, env: &mut BTreeMap<String, String>, found: &mut Secrets) {
    let written =
        Vec::from_iter(pattern!(r#"('[^']*'|"[^"]*"|[^\s'";&|()<>])+"#).find_iter(script).map(|word| word.range()));
    let literal = |word: &str| shlex::split(word)?.pop().filter(|word| !word.contains(['$', '`', '\\', '"']));
    let plain = Vec::from_iter(written.iter().map(|range| literal(&script[range.clone()]).unwrap_or_default()));
    let mut hidden = plain.clone();
    of_arguments(&mut hidden, found);
    for ((range, _), word) in written.into_iter().zip(plain).zip(hidden).rev().filter(|((_, was), now)| was != now) {
        // Quotes around its name would keep an assignment from being one.
        let (name, value) = word.split_at(pattern!(r"^\w+=").find(&word).map_or(0, |name| name.end()));
        script.replace_range(range, &format!("{name}\"{value}\""));
        env.extend(named(&value.into()).into_iter().map(|name| (name.clone(), format!("${{{name}}}"))));
    }
}

fn of_arguments<'a>(words: impl IntoIterator<Item = &'a mut String>, found: &mut Secrets) {
    let mut flag = String::new();
    for word in words {
        let before = std::mem::take(&mut flag);
        if let Some(parts) = pattern!(r"^(-*[A-Za-z][A-Za-z0-9_.-]*)(=|: ?)([^/].*)$").captures(&word.clone()) {
            let (_, [name, joint, value]) = parts.extract();
            let mut value = value.to_owned();
            if !of_registry(name, &mut value, found) {
                of_header(name, &mut value, found);
                of_url(&mut value, found);
            }
            *word = format!("{name}{joint}{value}");
        } else if word.starts_with('-') {
            flag.clone_from(word);
        } else if of_registry(&before, word, found) {
            continue;
        } else if is_secret(&before, word) {
            *word = keep(&variable_name(if before.is_empty() { "argument" } else { &before }), word, found);
        } else {
            of_url(word, found);
        }
    }
}

/// Only the secret parts, so that a person still sees where it leads.
pub(super) fn of_url(address: &mut String, found: &mut Secrets) {
    let Some(url) = url::Url::parse(address).ok().filter(|url| url.scheme().starts_with("http")) else { return };
    if url.password().is_some() && is_literal(address) {
        return *address = keep("URL", address, found);
    }
    let (path, query) = address.split_once('?').map_or((address.as_str(), None), |(path, query)| (path, Some(query)));
    let segment = |(at, text): (usize, &str)| match at > 2 && looks_secret(text) && !text.contains(['.', '+', '=']) {
        true => keep("URL_KEY", text, found),
        false => text.into(),
    };
    let path = path.split('/').enumerate().map(segment).collect::<Vec<_>>().join("/");
    let pair = |text: &str| match url::form_urlencoded::parse(text.as_bytes()).next() {
        Some((name, value)) if is_secret(&name, &value) => {
            format!("{}={}", text.split('=').next().unwrap_or_default(), keep(&variable_name(&name), &value, found))
        }
        _ => text.into(),
    };
    let query = query.map(|query| format!("?{}", query.split('&').map(pair).collect::<Vec<_>>().join("&")));
    *address = path + &query.unwrap_or_default();
}

/// Each variable that `config` names, with a default or not.
pub(super) fn named(config: &Value) -> Vec<String> {
    pattern!(r"\$\{(\w+)").captures_iter(&config.to_string()).map(|found| found[1].into()).collect()
}

/// The secrets without which a tool of this `config` and `permissions` does not run.
pub(crate) fn required(tool: &Value) -> BTreeSet<String> {
    let mut config = tool["config"].clone();
    if config["args"].as_array().is_some_and(|args| args.iter().any(|arg| arg == "-c")) {
        config["args"].take();
    }
    let text = config.to_string();
    let named = pattern!(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}").captures_iter(&text).map(|found| found.extract::<1>().1[0]);
    let declared = tool["permissions"]["secrets"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let logins = tool["config"]["packages"]["logins"].as_object().into_iter().flat_map(|all| all.values());
    let declared = declared.chain(logins.filter_map(|login| login.as_str()?.rsplit(':').next()));
    let is_provided = |name: &&str| {
        ["HOME", "PATH", "TMPDIR", "USER", "RYE_PACKAGES"].contains(name)
            || tool["config"]["env"][name].as_str().is_some_and(|value| !value.contains("${"))
    };
    named.filter(|name| !is_provided(name)).chain(declared).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_secret_leaves_the_text_and_can_be_put_back(secret in "[a-z]{4,9}[0-9][A-Z]{1,20}") {
            let given = [
                "server".to_owned(),
                "--api-key".into(),
                secret.clone(),
                format!("--token={secret}"),
                format!("Authorization: Bearer {secret}"),
                format!("postgres://me:{secret}@db.test/app"),
                format!("https://a.test/mcp?x=1&api_key={secret}"),
                format!("--url=https://a.test/mcp?api_key={secret}"),
                "--port=8080".into(),
            ];
            let (mut words, mut found) = (given.clone(), Secrets::new());
            of_arguments(&mut words, &mut found);
            prop_assert!(!words.concat().contains(&secret), "{:?}", words);
            let fill = |word: &String| found.iter().fold(word.clone(), |word, (name, value)| word.replace(&format!("${{{name}}}"), value));
            prop_assert_eq!(words.each_ref().map(fill), given);
        }
    }

    #[test]
    fn a_key_is_found_in_a_variables_address_and_in_a_command_of_one_word() {
        let (key, mut found) = ("a1b2c3d4e5f6a7b8c9d0e1f2", Secrets::new());
        let mut address = format!("https://a.test/v2/{key}");
        of_variable("RPC_URL", &mut address, &mut found);
        assert_eq!((address.as_str(), found["URL_KEY"].as_str()), ("https://a.test/v2/${URL_KEY}", key));

        let (mut command, mut env) =
            (["cmd", "/c", "npx srv --api-key abcd1234"].map(String::from).into(), BTreeMap::new());
        of_command(&mut command, &mut env, &mut found);
        assert_eq!(command, ["cmd", "/c", "npx", "srv", "--api-key", "${API_KEY}"]);

        let mut command =
            ["bash", "-lc", "TOKEN=efgh5678 srv --api-key 'abcd1234' --secret $MINE | cat"].map(String::from).into();
        of_command(&mut command, &mut env, &mut found);
        assert_eq!(command[2], r#"TOKEN="${TOKEN}" srv --api-key "${API_KEY}" --secret $MINE | cat"#);
        assert_eq!([&env["TOKEN"], &found["TOKEN"], &env["API_KEY"]], ["${TOKEN}", "efgh5678", "${API_KEY}"]);
    }

    #[test]
    fn ordinary_settings_stay() {
        let plain = [
            ("LOG_LEVEL", "debug"),
            ("KEY_FILE", "id.pem"),
            ("AUTH", "true"),
            ("MAX_TOKENS", "4096"),
            ("AUTHOR", "someone"),
        ];
        for (name, value) in plain {
            let (mut text, mut found) = (value.to_owned(), Secrets::new());
            of_variable(name, &mut text, &mut found);
            assert_eq!((text.as_str(), found.len()), (value, 0));
        }
    }
}
