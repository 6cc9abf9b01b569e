//! A batch of extensions, as one line for each.

use std::{collections::BTreeSet, path::Path};

use lilux::{Ability, Caveat, Library, Needs, Network};

use super::quoting::spelled_out;
use crate::question::Row;

/// A confined program can do no more than its line says, so the rest of its command is a detail.
const COMMAND_WIDTH: usize = 48;
const PACKAGES_NAMED: usize = 3;

fn listed(verb: &str, all: impl IntoIterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(all)).filter(|all| !all.is_empty()).map(|all| format!("{verb} {}", all.join(", ")))
}

/// A command that is too long loses the folders of its quoted paths first, since they say the least.
fn shortened(words: &[String]) -> String {
    let whole = spelled_out(&words.join(" "));
    if whole.chars().count() <= COMMAND_WIDTH {
        return whole;
    }
    let last_part = |word: &String| match word.rsplit_once('/') {
        Some((_, name)) if word.starts_with("\"/") && name.len() > 1 => format!("\"…/{name}"),
        _ => word.clone(),
    };
    let line = spelled_out(&Vec::from_iter(words.iter().map(last_part)).join(" "));
    line.char_indices().nth(COMMAND_WIDTH).map_or_else(|| line.clone(), |(at, _)| format!("{}…", &line[..at]))
}

fn touches(Needs { permissions, abilities, reads_project, .. }: &Needs, library: &Library) -> String {
    let home = &library.places().home;
    let path = |path: &String| match Path::new(path).strip_prefix(home) {
        _ if home.starts_with(path) => format!("{path:?} (YOUR WHOLE HOME)"),
        Ok(within) => format!("{:?}", Path::new("~").join(within)),
        Err(_) => format!("{path:?}"),
    };
    let installs = abilities
        .iter()
        .filter_map(|ability| if let Ability::Install(packages) = ability { Some(packages) } else { None });
    let packages = BTreeSet::from_iter(installs.clone().flat_map(|packages| packages.npm.iter().chain(&packages.pypi)));
    let more = (packages.len() > PACKAGES_NAMED).then(|| format!("{} more", packages.len() - PACKAGES_NAMED));
    let mut parts = vec![
        permissions.unconfined.then(|| "runs UNCONFINED".into()),
        listed("installs", packages.iter().take(PACKAGES_NAMED).map(|spec| format!("{spec:?}")).chain(more)),
        listed(
            "from",
            BTreeSet::from_iter(
                installs.clone().flat_map(|packages| packages.addresses()).map(|address| format!("{address:?}")),
            ),
        ),
    ];
    let command =
        abilities.iter().find_map(|ability| if let Ability::Serve(words) = ability { Some(words) } else { None });
    parts.extend(command.filter(|_| packages.is_empty() || permissions.unconfined).map(|words| {
        let words = Vec::from_iter(words.iter().map(|word| word.replace("${RYE_PACKAGES}/archive/", "")));
        let line = if permissions.unconfined { spelled_out(&words.join(" ")) } else { shortened(&words) };
        Some(format!("starts {line}"))
    }));
    let is_written = |read: &&String| permissions.write.iter().any(|tree| Path::new(read).starts_with(tree));
    let read = permissions.read.iter().filter(|read| !is_written(read)).map(path);
    let logins = installs.flat_map(|packages| packages.secrets());
    parts.extend([
        listed("reads", read.chain(reads_project.then(|| "the project".into()))),
        listed("writes", permissions.write.iter().map(path)),
        match &permissions.network {
            Network::Any => Some("reaches any host".into()),
            Network::Hosts(hosts) => listed("reaches", hosts.iter().map(|host| format!("{host:?}"))),
        },
        listed("uses", BTreeSet::from_iter(permissions.secrets.iter().cloned().chain(logins))),
        listed("calls", permissions.calls.iter().map(|call| format!("{call:?}"))),
    ]);
    let others = abilities
        .iter()
        .filter(|ability| !matches!(ability, Ability::Install(_) | Ability::Serve(_) | Ability::SignIn));
    parts.extend(others.map(|ability| Some(format!("may {}", spelled_out(&ability.to_string())))));
    Some(Vec::from_iter(parts.into_iter().flatten()).join("; "))
        .filter(|line| !line.is_empty())
        .unwrap_or("nothing".into())
}

/// The table, and each caveat once, with those that it concerns.
pub(super) fn lines(rows: &[Row], library: &Library) -> Vec<String> {
    let name = |row: &Row| match row.counts {
        Some((items, writers)) => format!("{} ({items} items, {writers} may write)", row.name),
        None => row.name.clone(),
    };
    let width = rows.iter().map(|row| name(row).chars().count()).max().unwrap_or(0);
    let mut lines = Vec::from_iter(
        rows.iter().map(|row| format!("  {:width$}  {}", name(row), touches(&row.terms.needs, library))),
    );
    let mut told: Vec<&Caveat> = Vec::new();
    for caveat in rows.iter().flat_map(|row| &row.terms.needs.caveats) {
        if !told.contains(&caveat) {
            let concerned =
                rows.iter().filter(|row| row.terms.needs.caveats.contains(caveat)).map(|row| row.name.as_str());
            lines.push(format!(
                "Note on {}: {}",
                Vec::from_iter(concerned).join(", "),
                spelled_out(&caveat.to_string())
            ));
            told.push(caveat);
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_command_keeps_the_names_of_its_files() {
        let words =
            [r#""/home/a/projects/notes/.venv/bin/python3""#, r#""/home/a/projects/notes/server.py""#, r#""-v""#];
        assert_eq!(super::shortened(&words.map(String::from)), r#""…/python3" "…/server.py" "-v""#);
    }
}
