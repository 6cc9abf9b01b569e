//! The text of units. Quadlet copies a value into a command line, where systemd expands `%` and `$`.

use std::{collections::BTreeSet, fmt::Write, path::Path};

use serde_json::json;

use super::spec::{FIRST_OPEN_PORT, Rune, Source};

const HEADER: &str = "# Written by the Smith, and replaced at each promotion. Put changes in a drop-in folder.\n";
/// Quadlet drops an empty word with all that follows it, and passes on a lone `;`, at which systemd would
/// start a second command on the host. Behind this variable, which is empty, each stays one argument.
const NOTHING: &str = "RYE_NOTHING";

pub(super) fn service(extension: &str, rune: &str) -> String {
    // No name has a dot in it, so no two services get the same unit name.
    format!("rye-{extension}.{rune}")
}

pub(super) fn target(coven: &str) -> String {
    format!("rye-coven-{coven}.target")
}

pub(super) fn secret(extension: &str, name: &str) -> String {
    format!("rye-{extension}.{name}")
}

fn literal(text: &str) -> String {
    text.replace('%', "%%").replace('$', "$$")
}

/// For the keys whose value Quadlet splits into words.
fn word(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    let lead = if text.is_empty() || text == ";" { format!("${{{NOTHING}}}") } else { String::new() };
    format!("\"{lead}{}\"", literal(text).chars().map(escape).collect::<String>())
}

/// `after` are the services that must have stopped before this one starts, or the other way round.
pub(super) fn container(extension: &str, name: &str, rune: &Rune, after: &[String], home: &Path) -> String {
    let (mut unit, coven) = (format!("{HEADER}[Unit]\n"), target(rune.coven(extension)));
    let mut put = |key: &str, value: &dyn std::fmt::Display| {
        let _ = if key.is_empty() { writeln!(unit, "\n[{value}]") } else { writeln!(unit, "{key}={value}") };
    };
    // A description has no escapes, and a backslash at its end would swallow the next line.
    let description = rune.description.replace(char::is_control, " ").replace('%', "%%");
    put("Description", &format!("{description} ({extension}/{name})").trim_start());
    put("PartOf", &coven);
    after.iter().for_each(|other| put("After", &format!("{other}.service")));

    put("", &"Container");
    put("Image", &rune.image);
    put("ContainerName", &service(extension, name));
    if !rune.command.is_empty() {
        put("Exec", &rune.command.iter().map(|argument| word(argument)).collect::<Vec<_>>().join(" "));
    }
    rune.env.iter().for_each(|(name, value)| put("Environment", &word(&format!("{name}={value}"))));
    put("NoNewPrivileges", &true);
    put("DropCapability", &"all");
    if rune.ports().any(|(_, inner)| inner < FIRST_OPEN_PORT) {
        put("AddCapability", &"CAP_NET_BIND_SERVICE");
    }
    put("ReadOnly", &!rune.writable);
    put("PidsLimit", &2048);
    for (key, id) in ["User", "Group"].into_iter().zip(rune.user.split_terminator(':')) {
        put(key, &id);
    }
    if !rune.has_network() {
        put("Network", &"none");
    }
    rune.ports().for_each(|(host, inner)| put("PublishPort", &format!("127.0.0.1:{host}:{inner}")));
    for volume in rune.volumes(home) {
        let source = match volume.source {
            Source::Named(name) => format!("rye-{extension}.{name}.data"),
            Source::Host(path) => path.to_string_lossy().into(),
        };
        put(
            "Volume",
            &literal(&format!("{source}:{}:{}", volume.target, if volume.is_writable { "rw" } else { "ro" })),
        );
    }
    rune.devices.iter().for_each(|device| put("AddDevice", device));
    for (names, kind) in [(&rune.secrets, "env"), (&rune.secret_files, "mount")] {
        names.iter().for_each(|name| put("Secret", &format!("{},type={kind},target={name}", secret(extension, name))));
    }
    if !rune.health.is_empty() {
        // Podman runs a command that is given as JSON without a shell.
        put("HealthCmd", &literal(&json!(rune.health).to_string()));
        put("HealthInterval", &"30s");
        put("HealthStartPeriod", &"60s");
        put("HealthOnFailure", &"kill");
    }

    put("", &"Service");
    put("Restart", &"on-failure");
    // The first start pulls the image.
    put("TimeoutStartSec", &900);
    if rune.memory_mb > 0 {
        put("MemoryMax", &format!("{}M", rune.memory_mb));
    }
    if rune.command.iter().any(|argument| argument.is_empty() || argument == ";") {
        put("Environment", &format!("{NOTHING}="));
    }
    put("", &"Install");
    put("WantedBy", &coven);
    unit
}

pub(super) fn coven(name: &str, rivals: &BTreeSet<&str>) -> String {
    let conflicts: String = rivals.iter().map(|rival| format!("Conflicts={}\n", target(rival))).collect();
    format!("{HEADER}[Unit]\nDescription=The coven {name}\n{conflicts}\n[Install]\nWantedBy=default.target\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_value_adds_a_line_or_an_expansion(text in "(\n|\r|\\\\|\"|'|%h|%|\\$|\\$\\{A\\}|;| |#|\\[Service\\]|\u{85}){0,8}") {
            let unit = |text: &str| {
                let fields = json!({"description": text, "command": ["", text], "env": {"A": text}, "health": [text]});
                container("e", "n", &serde_json::from_value(fields).unwrap(), &[], Path::new("/"))
            };
            let (plain, odd) = (unit("x"), unit(&text));
            let keys = |unit: &str| unit.split(['\n', '\r']).map(|line| line.split('=').next().map(String::from)).collect::<Vec<_>>();
            prop_assert_eq!(keys(&plain), keys(&odd));
            prop_assert!(odd.lines().all(|line| !line.ends_with('\\')) && !odd.replace("%%", "").contains('%'));
            let commands: String = odd.lines().filter(|line| !line.starts_with("Description")).collect();
            let expands = commands.replace("$$", "").replace("${RYE_NOTHING}", "").contains('$');
            prop_assert!(!expands);
        }
    }
}
