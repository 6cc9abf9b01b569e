//! A question in plain text, for a client's dialog and for the terminal.
//!
//! Whatever an item or a model wrote is either in quotes on one line, or behind a `|` margin,
//! with every control and invisible character spelled out. So it cannot pass for our words.

use std::path::Path;

use lilux::{Library, Network, Permissions, Prompt, Space};

use crate::question::{Compared, FileChange, Named, Occasion, Question, Review, Shown, Terms, Topic};

/// How much of a diff fits in a client's dialog, and at a terminal.
const DIALOG_LINES: usize = 40;
const TERMINAL_LINES: usize = 5000;
/// A longer line is broken, so that a terminal never wraps it out of the margin.
const WIDTH: usize = 74;
const ITEMS_NAMED: usize = 20;

/// For the terminal.
pub(crate) fn in_full(question: &Question, library: &Library) -> Prompt {
    draw(question, TERMINAL_LINES, "", library)
}

/// For a client's dialog. `command` shows the whole.
pub(crate) fn abridged(question: &Question, command: &str, library: &Library) -> Prompt {
    draw(question, DIALOG_LINES, &format!(" To read them, run: {}", spelled_out(command)), library)
}

/// The permissions come last, next to the answer, where a long diff cannot scroll them away.
fn draw(question: &Question, room: usize, way_to_more: &str, library: &Library) -> Prompt {
    let (mut lines, mut review) = (lines(&question.topic, library), question.review.iter().flat_map(review));
    let mut shown = Vec::from_iter(review.by_ref().take(room));
    let hidden = review.count();
    shown.extend((hidden > 0).then(|| format!("{hidden} more lines are not shown.{way_to_more}")));
    lines.splice(1..1, shown);
    let mut prompt = Prompt::new(lines.join("\n"), &question.answers);
    prompt.only_reads = question.only_reads;
    prompt
}

/// The question itself, and then what an answer would mean.
fn lines(topic: &Topic, library: &Library) -> Vec<String> {
    let (question, more) = match topic {
        Topic::Run { item, is_draft, description, terms: granted } => {
            let described =
                ["It describes itself as:".into()].into_iter().chain(margin(description).into_iter().take(5));
            let more = described.chain(terms(granted, "until the tool is edited", library)).collect();
            (format!("May {} run?", name(item, *is_draft)), more)
        }
        Topic::Extension { name, space, occasion, items, writers, terms: granted } => {
            let question = match occasion {
                Occasion::Run => format!("({space} space) run"),
                Occasion::Install(version) => format!("{version:?} be installed in the {space} space"),
                Occasion::Update(version) => format!("{version:?} be updated in the {space} space"),
            };
            let of_them =
                if *writers == 0 { String::new() } else { format!(", of which {writers} may change something") };
            let count = format!("It has {items} item(s){of_them}.");
            let more = [count].into_iter().chain(terms(granted, "for each item until it is edited", library)).collect();
            (format!("May the extension {name:?} {question}?"), more)
        }
        Topic::Write(item) => {
            let why = "It may change something, and you chose to be asked before each write.";
            (format!("May {} run once?", name(item, false)), vec![why.into()])
        }
        Topic::Access { tool, permissions } => {
            let more = abilities(permissions, library).iter().map(|ability| format!("- {ability}")).collect();
            (format!("May {tool:?} do this for the model?"), more)
        }
        Topic::Consent(action) => {
            (format!("May the model {}?", spelled_out(action)), vec!["An approval holds for this once.".into()])
        }
        Topic::Rollback(name) => {
            let why = "Its items are used in every project. With no earlier version, it is removed.";
            (format!("May the model roll back the extension {name:?} (user space)?"), vec![why.into()])
        }
        Topic::Folder { folder, tool } => {
            let why =
                |tool| format!("The model chose it as the project for {tool:?}; the server was not started there.");
            let effect = "Every signed tool will be able to read all of it but its secret files, and items can be saved in its .ai/.";
            return vec![
                format!("May tools work in the folder {folder:?}?"),
                tool.as_ref().map(why).unwrap_or_default(),
                effect.into(),
            ];
        }
        Topic::Sign(items) => {
            let named = items.iter().take(ITEMS_NAMED).map(|item| format!("- {}", name(item, false)));
            let more = (items.len() > ITEMS_NAMED).then(|| format!("- and {} more", items.len() - ITEMS_NAMED));
            (
                format!("May the model sign {} new or changed item(s), so that they can run?", items.len()),
                named.chain(more).collect(),
            )
        }
        Topic::Store { item, path, is_replacement } => {
            let reach = if item.space == Space::User { " Models will use it in every project." } else { "" };
            (format!("May the model {}?", storing(item, *is_replacement)), vec![format!("It goes to {path:?}.{reach}")])
        }
        Topic::Worded(lines) if lines.is_empty() => (String::new(), Vec::new()),
        Topic::Worded(lines) => return lines.clone(),
    };
    [question, String::new()].into_iter().chain(more).collect()
}

/// What the model is told while the question waits.
pub(crate) fn for_model(topic: &Topic, library: &Library) -> String {
    let asks = |Terms { needs, .. }: &Terms| {
        let all = all_abilities(needs, library);
        let first_lines =
            Vec::from_iter(all.iter().map(|ability| ability.lines().next().unwrap_or_default())).join("; ");
        let asks = (!all.is_empty()).then(|| format!(" It asks to: {first_lines}."));
        String::from_iter(asks.into_iter().chain(needs.caveats.iter().map(|caveat| format!(" {caveat}"))))
    };
    match topic {
        Topic::Run { item, is_draft, terms, .. } => {
            format!("A person must approve {} before it runs.{}", name(item, *is_draft), asks(terms))
        }
        Topic::Extension { name, terms, .. } => format!("A person must approve the extension {name:?}.{}", asks(terms)),
        Topic::Write(item) => {
            format!("The person asked to approve each call of {}, since it may change something.", name(item, false))
        }
        Topic::Access { tool, permissions } => {
            format!("A person must approve before {tool:?} may {}.", abilities(permissions, library).join("; "))
        }
        Topic::Consent(action) => format!("A person must approve before you {}.", spelled_out(action)),
        Topic::Rollback(name) => format!("A person must approve before you roll back {name:?}."),
        Topic::Folder { folder, .. } => {
            format!("The server was not started in {folder:?}, so a person must approve that folder once.")
        }
        Topic::Sign(_) => "The person's settings require their approval for `sign`.".into(),
        Topic::Store { item, is_replacement, .. } => {
            format!("A person must approve before you {}.", storing(item, *is_replacement))
        }
        Topic::Worded(_) => "A person must approve this.".into(),
    }
}

fn name(Named { kind, id, space }: &Named, is_draft: bool) -> String {
    if is_draft { format!("the draft {id:?}") } else { format!("the {kind} {id:?} ({space} space)") }
}

fn storing(item: &Named, is_replacement: bool) -> String {
    format!("{} {}", if is_replacement { "replace" } else { "save" }, name(item, false))
}

fn abilities(permissions: &Permissions, library: &Library) -> Vec<String> {
    let mut abilities = Vec::new();
    if permissions.unconfined {
        abilities.push(
            "run UNCONFINED: read, change or delete any of your files, keys and approvals, and use the network".into(),
        );
    } else {
        let write =
            |path: &String| format!("create, change and delete files at {path:?}{}", reach(path.as_ref(), library));
        abilities
            .extend(permissions.read.iter().map(|path| format!("read {path:?}{}", whole_home(path.as_ref(), library))));
        abilities.extend(permissions.write.iter().map(write));
        match &permissions.network {
            Network::Any => abilities.push("connect to any host, this machine's services included".into()),
            Network::Hosts(hosts) => abilities.extend(hosts.iter().map(|host| format!("connect to {host:?}"))),
        }
    }
    abilities.extend(permissions.secrets.iter().map(|name| format!("use your secret {name}")));
    abilities.extend(permissions.calls.iter().map(|call| format!("make the calls {call:?}")));
    abilities
}

fn all_abilities(needs: &lilux::Needs, library: &Library) -> Vec<String> {
    let more = needs.abilities.iter().map(|ability| spelled_out(&ability.to_string()));
    abilities(&needs.permissions, library).into_iter().chain(more).collect()
}

/// The lines that say what it can do, where, and `until` when.
fn terms(Terms { needs, project, differs_from }: &Terms, until: &str, library: &Library) -> Vec<String> {
    let (abilities, mut lines) = (all_abilities(needs, library), vec![String::new(), "It will be able to:".into()]);
    lines.extend(abilities.iter().map(|ability| format!("- {ability}")));
    if needs.reads_project && !needs.permissions.unconfined {
        lines.push("- read the project, as every tool can".into());
    } else if abilities.is_empty() {
        lines.push("- do nothing outside its sandbox".into());
    }
    lines.extend(needs.caveats.iter().map(|caveat| format!("Note: {}", spelled_out(&caveat.to_string()))));
    let place =
        project.as_ref().map_or_else(|| "in every project".into(), |project| format!("in the project {project:?}"));
    lines.push(format!("An approval holds {place}, {until}."));
    lines.extend(differs_from.iter().map(|time| format!("These permissions differ from those approved on {time}.")));
    lines
}

fn whole_home(path: &Path, library: &Library) -> &'static str {
    if library.places().home.starts_with(path) {
        "\n  This covers your whole home folder, with any keys and passwords in it."
    } else {
        ""
    }
}

/// Writing these leads further than the path suggests. A grant on a folder above them leaves them out.
fn reach(path: &Path, library: &Library) -> String {
    let is_in = |name: &str| path.iter().any(|part| part == name);
    let warning = if is_in(".ai") {
        "\n  This is in .ai/, so it can rewrite directives and tools."
    } else if is_in(".git") && ["hooks", "config"].into_iter().any(is_in) {
        "\n  Git runs what is written there, unconfined."
    } else {
        ""
    };
    format!("{warning}{}", whole_home(path, library))
}

fn review(review: &Review) -> Vec<String> {
    let headed = |heading: &str, lines: Vec<String>| [vec![String::new(), heading.into()], lines].concat();
    match review {
        Review::Files(compared, files) => {
            let heading = match compared {
                Compared::Item => "Its text:",
                Compared::Items => "Their text:",
                Compared::Extension => "Its files:",
                Compared::Executors => "Its executors from elsewhere:",
                Compared::Changes => "The changes:",
                Compared::SinceApproval => "Changes since you last approved it:",
            };
            headed(heading, files.iter().flat_map(file).collect())
        }
        Review::Tools { are_added, listed, total } => {
            let mut lines = Vec::new();
            for tool in listed {
                lines.push(format!("- {:?} ({})", tool.id, if tool.only_reads { "reads" } else { "may write" }));
                lines.extend(tool.description.iter().flat_map(|description| margin(description)));
            }
            lines.extend((*total > listed.len()).then(|| format!("- and {} more", total - listed.len())));
            headed(if *are_added { "New tools:" } else { "Its tools:" }, lines)
        }
        Review::Variables(variables) => [vec!["Its server's variables:".into()], margin(variables)].concat(),
        // They are not redacted: they are the model's own words, and it could pass any of them off as a secret.
        Review::Parameters(parameters) => {
            headed("Its parameters:", margin(&format!("{:#}", serde_json::Value::from(parameters.clone()))))
        }
        Review::Details(details) => [vec![String::new()], margin(details)].concat(),
        Review::Worded(lines) => lines.clone(),
    }
}

fn file(FileChange { name, is_new, is_removed, shown }: &FileChange) -> Vec<String> {
    let state = if *is_removed {
        ", removed"
    } else if *is_new {
        ", new"
    } else {
        ""
    };
    match shown {
        Shown::Text(text) | Shown::Diff(text) => [vec![format!("File {name:?}{state}:")], margin(text)].concat(),
        Shown::SameAs(first) => vec![format!("File {name:?}{state}: as {first:?}")],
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn quoted_text_never_leaves_its_margin(text in "[a \n\r\t\u{1b}\u{85}\u{202e}\u{2028}\u{200b}]{0,200}") {
            for line in margin(&text) {
                prop_assert!(line.starts_with("  |") && line.len() <= WIDTH + 4);
                prop_assert!(line.chars().all(|c| c == ' ' || c.is_ascii_graphic()));
            }
        }
    }
}
