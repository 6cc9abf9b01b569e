//! A question in plain words, which every view shares.

mod quoting;
mod review;
mod table;

use std::path::Path;

use lilux::{Ability, Library, Network, Packages, Permissions, Prompt, Space};

use self::{
    quoting::margin,
    review::{cut, review, share_of, summary},
};
pub use self::{quoting::spelled_out, review::heading};
use crate::question::{Named, Occasion, Question, Terms, Topic};

/// A question has no more lines than this, unless what it would allow takes more by itself.
const SCREEN_LINES: usize = 36;
const MIN_REVIEW_LINES: usize = 8;
const ITEMS_NAMED: usize = 20;
const PATHS_NAMED: usize = 6;

pub(crate) fn at_terminal(question: &Question, library: &Library) -> Prompt {
    draw(question, "answer d, or add --diff", library)
}

/// For a client's dialog. `command` puts the same question at a terminal.
pub(crate) fn in_client(question: &Question, command: &str, library: &Library) -> Prompt {
    draw(question, &format!("run: {} --diff", spelled_out(command)), library)
}

/// What an answer would allow comes first, and is never cut. What does not fit below it is summed up.
fn draw(question: &Question, way_to_all: &str, library: &Library) -> Prompt {
    let (lines, whole) = (lines(&question.topic, library), Vec::from_iter(question.review.iter().flat_map(review)));
    if let Topic::Batch { rows, .. } = &question.topic {
        let details = rows.iter().flat_map(|row| {
            let heading = [String::new(), format!("The extension {:?}:", row.name)];
            heading
                .into_iter()
                .chain(terms(&row.terms, "for each item until it is edited", library))
                .chain(row.review.iter().flat_map(review))
        });
        let mut prompt = Prompt::new(format!("{}\nFor the details, {way_to_all}", lines.join("\n")), &question.answers);
        (prompt.in_full, prompt.only_reads) =
            (Some(Vec::from_iter(lines.into_iter().chain(details)).join("\n")), question.only_reads);
        return prompt;
    }
    let room = SCREEN_LINES.saturating_sub(lines.len()).max(MIN_REVIEW_LINES);
    let mut prompt = Prompt::new([&lines[..], &whole].concat().join("\n"), &question.answers);
    if whole.len() > room {
        let lengths = Vec::from_iter(question.review.iter().map(|part| review(part).len()));
        let share = share_of(room - 1, &lengths).max(4);
        let shown = question.review.iter().flat_map(|part| cut(summary(part, share), share));
        let notice = format!("This is a summary of {} lines. To read them all, {way_to_all}", whole.len());
        let message = Vec::from_iter(lines.into_iter().chain(shown).chain([notice])).join("\n");
        prompt.in_full = Some(std::mem::replace(&mut prompt.message, message));
    }
    prompt.only_reads = question.only_reads;
    prompt
}

/// The first few, in quotes.
fn some_of(paths: &[std::path::PathBuf]) -> String {
    let more = (paths.len() > PATHS_NAMED).then(|| format!("and {} more", paths.len() - PATHS_NAMED));
    Vec::from_iter(paths.iter().take(PATHS_NAMED).map(|path| format!("{path:?}")).chain(more)).join(", ")
}

/// The question itself, and then what an answer would mean.
pub fn lines(topic: &Topic, library: &Library) -> Vec<String> {
    let (question, more) = match topic {
        Topic::Run { item, is_draft, description, terms: granted } => {
            let described =
                ["It describes itself as:".into()].into_iter().chain(margin(description).into_iter().take(5));
            let more = terms(granted, "until the tool is edited", library)
                .into_iter()
                .chain([String::new()])
                .chain(described)
                .collect();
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
            let more = terms(granted, "for each item until it is edited", library).into_iter().chain([count]).collect();
            (format!("May the extension {name:?} {question}?"), more)
        }
        Topic::Batch { space, installs, rows } => {
            let what = if *installs {
                format!("be installed in the {space} space")
            } else {
                "be started, to list their tools".into()
            };
            let limits =
                "Unless its line says otherwise, each is confined, and has no network, file or secret of yours.";
            (
                if rows.len() == 1 {
                    format!("May this extension {what}?")
                } else {
                    format!("May these {} extensions {what}?", rows.len())
                },
                table::lines(rows, library).into_iter().chain([String::new(), limits.into()]).collect(),
            )
        }
        Topic::Grant { id, is_extension, is_denial, terms: granted } => {
            let until = if *is_extension { "until it is revoked" } else { "until it is edited or revoked" };
            let why = is_denial
                .then(|| "The sandbox has just denied it this. If you agree, that one call starts again.".into());
            let whom = if *is_extension { "the extension " } else { "" };
            (
                format!("May {whom}{id:?} do more from now on?"),
                terms(granted, until, library).into_iter().chain(why).collect(),
            )
        }
        Topic::Changes { asked, project, count, folders, granted: direct, left_out } => {
            let granted = folders.iter().map(|folder| format!("- write {folder:?}{}", reach(folder, library)));
            let left_out = (!left_out.is_empty())
                .then(|| format!("Not applied, since it would later run unconfined: {}.", some_of(left_out)));
            let once = match direct.is_empty() {
                true => format!("The project {project:?} is untouched so far. A no discards the changes."),
                false => format!(
                    "A no discards these changes to {project:?}, but not what it has written under its grant on {}.",
                    some_of(direct)
                ),
            };
            let more =
                [once, "If you always allow it, it will be able to:".into()].into_iter().chain(granted).chain(left_out);
            (format!("May {asked:?} change {count} file(s)?"), more.collect())
        }
        Topic::Write(item) => {
            let why = "It may change something, and you chose to be asked before each write.";
            (format!("May {} run once?", name(item, false)), vec![why.into()])
        }
        Topic::Ruled(item) => {
            (format!("May {} run once?", name(item, false)), vec!["The settings list it in `tools.ask`.".into()])
        }
        Topic::Sample { server, budget: (dollars, tokens) } => {
            let terms = format!(
                "It will be able to use up to ${dollars:.2} and {tokens} tokens a day at your provider, until this is revoked."
            );
            (format!("May the MCP server {server:?} have a model answer it?"), vec![terms, "It now asks:".into()])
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
        Topic::Batch { rows, .. } => {
            format!("A person must approve the extensions {:?}.", Vec::from_iter(rows.iter().map(|row| &row.name)))
        }
        Topic::Grant { id, terms, .. } => format!("A person must grant {id:?} more.{}", asks(terms)),
        Topic::Changes { asked, count, .. } => {
            format!(
                "{asked:?} has run, and changed {count} file(s). These changes are held, and are not in the project until a person applies them."
            )
        }
        Topic::Write(item) => {
            format!("The person asked to approve each call of {}, since it may change something.", name(item, false))
        }
        Topic::Ruled(item) => {
            format!("The person's settings want them asked about each call of {}.", name(item, false))
        }
        Topic::Sample { server, .. } => format!("A person must approve before {server:?} may have a model answer it."),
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

/// What the permissions allow, each completing "It will be able to".
pub fn abilities(permissions: &Permissions, library: &Library) -> Vec<String> {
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

pub(crate) fn all_abilities(needs: &lilux::Needs, library: &Library) -> Vec<String> {
    // Each skill of a collection has packages of its own, which one line can name together.
    let mut joined: Vec<Ability> = Vec::new();
    for ability in &needs.abilities {
        let elsewhere =
            |packages: &Packages| Packages { npm: Vec::new(), pypi: Vec::new(), python: None, ..packages.clone() };
        let alike = joined.iter_mut().find_map(|earlier| match (earlier, ability) {
            (Ability::Install(earlier), Ability::Install(own)) if elsewhere(earlier) == elsewhere(own) => {
                Some((earlier, own))
            }
            _ => None,
        });
        let Some((earlier, own)) = alike else {
            joined.push(ability.clone());
            continue;
        };
        for (all, more) in [(&mut earlier.npm, &own.npm), (&mut earlier.pypi, &own.pypi)] {
            all.retain(|spec| !more.iter().any(|other| other.eq_ignore_ascii_case(spec)));
            all.extend(more.iter().cloned());
        }
    }
    let more = joined.iter().map(|ability| spelled_out(&ability.to_string()));
    abilities(&needs.permissions, library).into_iter().chain(more).collect()
}

/// The lines that say what it can do, where, and `until` when.
fn terms(Terms { needs, project, differs_from }: &Terms, until: &str, library: &Library) -> Vec<String> {
    let (abilities, mut lines) = (all_abilities(needs, library), vec!["It will be able to:".into()]);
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
