//! What a script seems to need, going by its text. It is only ever reported: a guess grants nothing.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Script;
use crate::{
    import::{Import, tool::without_blanks},
    pattern,
};

/// `target` is what `update` takes to grant it more, and `recipe` what it has.
pub(super) fn note(
    script: &Script<'_>,
    imports: &[String],
    (target, recipe): (&str, &crate::import::Recipe),
    import: &mut Import,
) {
    let code: String = script
        .text
        .lines()
        .filter(|line| !pattern!(r"^\s*(#|//|\*)").is_match(line))
        .flat_map(|line| [line, "\n"])
        .collect();
    let uses_network = pattern!(
        r"\b(requests|httpx|aiohttp|urllib3|urlopen|urllib\.request|http\.client|create_connection|AF_INET6?|smtplib|axios|curl|wget)\b|\bfetch\(|node:https?|\(.https?.\)"
    );
    let hosts: BTreeSet<_> = pattern!(r"https?://([A-Za-z0-9.-]+(?::[0-9]+)?)")
        .captures_iter(&code)
        .map(|found| found[1].to_owned())
        .take(20)
        .collect();
    let network = match uses_network.is_match(&code) {
        true if hosts.is_empty() => json!(true),
        true => json!(hosts),
        false => Value::Null,
    };
    let variables = pattern!(
        r#"(?:environ(?:\.get)?|getenv|process\.env)[.(\[]\s*["']?([A-Za-z_][A-Za-z0-9_]*)|\$\{?([A-Z][A-Z0-9_]+)"#
    )
    .captures_iter(&code);
    let secrets: BTreeSet<_> =
        variables.map(|found| found.extract::<1>().1[0]).filter(|name| lilux::is_secret_name(name)).take(20).collect();
    let writes = pattern!(
        r#"open\([^)\n]*["'][wax]b?\+?["']|\.write_(text|bytes)\(|\b(writeFile|appendFile|mkdir|makedirs|rmtree|unlink|createWriteStream)|(?m:^\s*(rm|mv|cp|touch|tee) )"#
    );
    let write = writes.is_match(&code).then_some(["."]);
    let likely = without_blanks(json!({"network": network, "secrets": secrets, "write": write}));

    let mut flags = Vec::new();
    if recipe.allow_hosts.is_empty() && !network.is_null() {
        flags.extend(
            hosts
                .iter()
                .map(String::as_str)
                .chain(hosts.is_empty().then_some("HOST"))
                .map(|host| format!("--allow-host {host}")),
        );
    }
    let is_given = |name: &str| recipe.secrets.iter().chain(recipe.env.keys()).any(|given| given == name);
    flags.extend(secrets.iter().filter(|name| !is_given(name)).map(|name| format!("--secret {name}")));
    // Where a write is held for review, it needs no grant.
    flags.extend(
        write
            .filter(|_| recipe.write.is_empty() && !lilux::Sandbox::here().holds_writes)
            .map(|_| "--write PATH".into()),
    );
    let name = script.path.file_name().unwrap_or_default().to_string_lossy();
    if !flags.is_empty() && !recipe.unconfined {
        import.note(format!(
            "{name} seems to {}. If so: update {} {}",
            if flags[0].starts_with("--allow-host") { "use the network" } else { "need more than it was granted" },
            target,
            flags.join(" ")
        ));
    }
    let named: BTreeSet<_> = imports.iter().filter(|module| !module.starts_with('.')).take(100).collect();
    import.imports.extend(named.into_iter().cloned());
    super::unite(&mut import.likely, likely);
}

/// A data file may hold anything, so it is never copied unasked.
pub(super) fn note_left_behind(script: &Script<'_>, copied: &rye::extension::Files, import: &mut Import) {
    if !script.is_local || !pattern!(r"__file__|__dirname|import\.meta|dirname|BASH_SOURCE").is_match(&script.text) {
        return;
    }
    for found in pattern!(r#"["'/]([\w-]*\.\w+)["'\s]"#).captures_iter(&script.text).take(1000) {
        let path = script.path.with_file_name(&found[1]);
        if path.is_file() && !copied.contains_key(&format!("src/{}", &found[1])) {
            let remedy = "Have it take that file as a parameter, or a secret by --secret.";
            import.note(format!("{} is named by the script, and is not copied with it. {remedy}", &found[1]));
        }
    }
}
