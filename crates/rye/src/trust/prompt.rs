//! What a person is shown before they approve.
//!
//! Whatever an item or a model wrote is either in quotes on one line, or behind a `|` margin,
//! with every control and invisible character spelled out. So it cannot pass for our words.

use std::{collections::BTreeMap, path::Path, time::Duration};

use lilux::{Chain, Item, Library, Needs, Network, Question};
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use super::approvals::{Approval, RUN_ANSWERS, texts};

/// A longer line is broken, so that a terminal never wraps it out of the margin.
const WIDTH: usize = 74;
/// How much of a diff fits in a client's dialog.
const DIALOG_LINES: usize = 40;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Prompt {
    /// One sentence, for the model.
    pub(super) summary: String,
    lines: Vec<String>,
    /// The text under review, with its heading.
    review: Vec<String>,
    offers_any_version: bool,
}

impl Prompt {
    pub(super) fn in_full(&self) -> Question {
        self.question(&self.review)
    }

    pub(super) fn abridged(&self, command: &str) -> Question {
        let mut review = self.review.clone();
        if review.len() > DIALOG_LINES {
            let more = format!(
                "{} more lines are not shown. To read them, run: {}",
                review.len() - DIALOG_LINES,
                spelled_out(command)
            );
            review.splice(DIALOG_LINES.., [more]);
        }
        self.question(&review)
    }

    /// The permissions come last, next to the answer, where a long diff cannot scroll them away.
    fn question(&self, review: &[String]) -> Question {
        let lines = self.lines[..1].iter().chain(review).chain(&self.lines[1..]);
        let answers = &RUN_ANSWERS[..1 + usize::from(self.offers_any_version)];
        Question::new(lines.map(String::as_str).collect::<Vec<_>>().join("\n"), answers)
    }
}

fn spelled_out(text: &str) -> String {
    let spell = |c: char| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.replace('\t', "    ").chars().map(spell).collect()
}

fn margin(text: &str) -> Vec<String> {
    let broken = |line: &str| {
        let chars: Vec<_> = spelled_out(line).chars().collect();
        let rows: Vec<_> = chars.chunks(WIDTH).map(|row| format!("  | {}", String::from_iter(row))).collect();
        if rows.is_empty() { vec!["  |".into()] } else { rows }
    };
    text.split_terminator('\n').flat_map(broken).collect()
}

fn diff(heading: &str, old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> Vec<String> {
    let mut lines = vec![String::new(), heading.into()];
    for name in new.keys().chain(old.keys().filter(|name| !new.contains_key(*name))) {
        let [before, after] = [old, new].map(|files| files.get(name).map_or("", String::as_str));
        if old.get(name) != new.get(name) {
            lines.push(format!("File {name:?}:"));
            let changes = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(before, after);
            let text = if old.is_empty() {
                after.into()
            } else {
                changes.unified_diff().missing_newline_hint(false).to_string()
            };
            lines.extend(margin(&text));
        }
    }
    if lines.len() == 2 { Vec::new() } else { lines }
}

fn name(item: &Item) -> String {
    format!("the {} {:?} ({} space)", item.kind(), item.id().as_str(), item.space())
}

pub(super) fn run(chain: &Chain, needs: &Needs, wanted: &Approval, library: &Library) -> Prompt {
    let (item, permissions) = (&chain.head().item, &needs.permissions);
    let mut abilities = Vec::new();
    if permissions.unconfined {
        abilities.push(
            "run UNCONFINED: read, change or delete any of your files, keys and approvals, and use the network".into(),
        );
    } else {
        abilities
            .extend(permissions.read.iter().map(|path| format!("read {path:?}{}", whole_home(path.as_ref(), library))));
        abilities.extend(
            permissions
                .write
                .iter()
                .map(|path| format!("create, change and delete files at {path:?}{}", reach(path.as_ref(), library))),
        );
        match &permissions.network {
            Network::Any => abilities.push("connect to any host, this machine's services included".into()),
            Network::Hosts(hosts) => abilities.extend(hosts.iter().map(|host| format!("connect to {host:?}"))),
        }
    }
    abilities.extend(permissions.secrets.iter().map(|name| format!("use your secret {name}")));
    abilities.extend(permissions.calls.iter().map(|call| format!("make the calls {call:?}")));

    let mut lines = vec![format!("May {} run?", name(item)), String::new(), "It describes itself as:".into()];
    lines
        .extend(margin(&chain.head().definition.description.chars().take(300).collect::<String>()).into_iter().take(5));
    lines.extend([String::new(), "It will be able to:".into()]);
    lines.extend(abilities.iter().map(|ability| format!("- {ability}")));
    if needs.reads_project && !permissions.unconfined {
        lines.push("- read the project, as every tool can".into());
    }
    lines.extend(needs.caveats.iter().map(|caveat| format!("Note: {caveat}")));
    let place = wanted
        .project
        .as_ref()
        .map_or_else(|| "in every project".into(), |project| format!("in the project {project:?}"));
    lines.push(format!("An approval holds {place}, until the tool is edited."));

    let last = wanted.stored(library);
    if let Some(last) = last.as_ref().filter(|last| last.permissions != wanted.permissions) {
        lines.push(format!("These permissions differ from those approved on {}.", last.time));
    }
    let review = match last {
        Some(last) => diff("Changes since you last approved it:", &last.files, &wanted.files),
        None => diff("Its text:", &BTreeMap::new(), &wanted.files),
    };
    let summary = format!(
        "A person must approve {} before it runs. It asks to: {}. {}",
        name(item),
        abilities.iter().map(|ability| ability.lines().next().unwrap_or_default()).collect::<Vec<_>>().join("; "),
        needs.caveats.join(" ")
    );
    Prompt { summary: summary.trim_end().into(), lines, review, offers_any_version: true }
}

fn whole_home(path: &Path, library: &Library) -> &'static str {
    if library.places().home.starts_with(path) {
        "\n  This covers your whole home folder, with any keys and passwords in it."
    } else {
        ""
    }
}

/// Writing these two folders leads further than the path suggests.
fn reach(path: &Path, library: &Library) -> String {
    let covers = |name: &str| {
        let of_project = library.project().is_some_and(|project| project.join(name).starts_with(path));
        of_project || path.iter().any(|part| part == name) || path.join(name).exists()
    };
    let warnings = [
        (".ai", "covers .ai/, so it can rewrite directives and tools"),
        (".git", "covers .git/, whose hooks run unconfined"),
    ];
    let warnings = warnings.iter().filter(|(name, _)| covers(name)).map(|(_, warning)| format!("\n  This {warning}."));
    warnings.chain([whole_home(path, library).into()]).collect()
}

pub(super) fn folder(folder: &Path, tool: Option<&str>) -> Prompt {
    let lines = vec![
        format!("May tools work in the folder {folder:?}?"),
        tool.map(|tool| format!("The model chose it as the project for {tool:?}; the server was not started there."))
            .unwrap_or_default(),
        "Every signed tool will be able to read all of it but the .env files at its top, and items can be saved in its .ai/.".into(),
    ];
    let summary = format!("The server was not started in {folder:?}, so a person must approve that folder once.");
    Prompt { summary, lines, review: Vec::new(), offers_any_version: false }
}

pub(super) fn sign(items: &[&Item], library: &Library) -> Prompt {
    let files = items.iter().flat_map(|item| texts(item, library)).collect();
    let mut lines = vec![
        format!("May the model sign {} new or changed item(s), so that they can run?", items.len()),
        String::new(),
    ];
    lines.extend(items.iter().take(20).map(|item| format!("- {}", name(item))));
    lines.extend((items.len() > 20).then(|| format!("- and {} more", items.len() - 20)));
    let summary = "The person's settings require their approval for `sign`.".into();
    Prompt { summary, lines, review: diff("Their text:", &BTreeMap::new(), &files), offers_any_version: false }
}

pub(super) fn store(item: &Item, replaces: Option<&Item>, library: &Library) -> Prompt {
    let (verb, heading) = if replaces.is_some() { ("replace", "The changes:") } else { ("save", "Its text:") };
    let old = replaces.map(|old| texts(old, library)).unwrap_or_default();
    let reach = if item.space() == lilux::Space::User { " Models will use it in every project." } else { "" };
    let lines = vec![
        format!("May the model {verb} {}?", name(item)),
        String::new(),
        format!("It goes to {:?}.{reach}", item.path()),
    ];
    let summary = format!("A person must approve before you {verb} {}.", name(item));
    Prompt { summary, lines, review: diff(heading, &old, &texts(item, library)), offers_any_version: false }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn quoted_text_never_leaves_its_margin(text in "[a \n\r\t\u{1b}\u{85}\u{202e}\u{2028}\u{200b}]{0,200}") {
            for line in margin(&text) {
                prop_assert!(line.starts_with("  |") && line.len() <= WIDTH + 4);
                prop_assert!(line.chars().all(|c| c == ' ' || c.is_ascii_graphic()));
            }
        }
    }
}
