//! What a person is asked. An item's or a model's words are in quotes, or in `review`'s margin.

use std::{collections::BTreeMap, path::Path};

use lilux::{Answer, Chain, Effects, Item, Library, Needs, Network, Object, Permissions, Question, Space};
use serde::{Deserialize, Serialize};

use super::{
    approvals::{Approval, Subject, texts},
    grant,
    review::{diff, margin, spelled_out},
};

/// How much of a diff fits in a client's dialog, and at a terminal.
const DIALOG_LINES: usize = 40;
const TERMINAL_LINES: usize = 5000;

/// The ways to say yes.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Offer {
    Plain,
    AnyVersion,
    Levels,
    /// A plain yes keeps the level that the person picked before.
    ReadOnlyFirst,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Prompt {
    /// One sentence, for the model.
    pub(super) summary: String,
    lines: Vec<String>,
    /// The text under review, with its heading.
    review: Vec<String>,
    offer: Offer,
    /// Whether a plain yes lets nothing be changed.
    #[serde(default)]
    only_reads: bool,
}

impl Prompt {
    pub(super) fn in_full(&self) -> Question {
        self.question(TERMINAL_LINES, String::new())
    }

    pub(super) fn abridged(&self, command: &str) -> Question {
        self.question(DIALOG_LINES, format!(" To read them, run: {}", spelled_out(command)))
    }

    /// The permissions come last, next to the answer, where a long diff cannot scroll them away.
    fn question(&self, room: usize, way_to_more: String) -> Question {
        let hidden = self.review.len().saturating_sub(room);
        let more = (hidden > 0).then(|| format!("{hidden} more lines are not shown.{way_to_more}"));
        let lines = self.lines[..1].iter().chain(self.review.iter().take(room)).chain(&more).chain(&self.lines[1..]);
        let answers: &[_] = match self.offer {
            Offer::Plain => &[Answer::Approve],
            Offer::AnyVersion => &[Answer::Approve, Answer::AnyVersion],
            Offer::Levels => &[Answer::Approve, Answer::ReadOnly],
            Offer::ReadOnlyFirst => &[Answer::ReadOnly, Answer::Approve],
        };
        let mut question = Question::new(lines.map(String::as_str).collect::<Vec<_>>().join("\n"), answers);
        question.only_reads = self.only_reads;
        question
    }
}

fn name(item: &Item) -> String {
    format!("the {} {:?} ({} space)", item.kind(), item.id().as_str(), item.space())
}

fn abilities(permissions: &Permissions, library: &Library) -> Vec<String> {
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
    abilities
}

/// The lines that say what it can do and where, and the same in a sentence for the model.
fn terms(needs: &Needs, wanted: &Approval, until: &str, library: &Library) -> (Vec<String>, String) {
    let mut abilities = abilities(&needs.permissions, library);
    abilities.extend(needs.extras.iter().map(|extra| spelled_out(extra)));
    let mut lines = vec![String::new(), "It will be able to:".into()];
    lines.extend(abilities.iter().map(|ability| format!("- {ability}")));
    if needs.reads_project && !needs.permissions.unconfined {
        lines.push("- read the project, as every tool can".into());
    } else if abilities.is_empty() {
        lines.push("- do nothing outside its sandbox".into());
    }
    lines.extend(needs.caveats.iter().map(|caveat| format!("Note: {}", spelled_out(caveat))));
    let in_one = |project| format!("in the project {project:?}");
    lines.push(format!(
        "An approval holds {}, {until}.",
        wanted.project.as_ref().map_or_else(|| "in every project".into(), in_one)
    ));
    let asks: Vec<_> = abilities.iter().map(|ability| ability.lines().next().unwrap_or_default()).collect();
    let asks = if asks.is_empty() { String::new() } else { format!("It asks to: {}. ", asks.join("; ")) };
    (lines, format!("{asks}{}", needs.caveats.join(" ")))
}

/// Whether it can write no file, and says that it only reads if it can reach a host.
fn only_reads(chain: &Chain, permissions: &Permissions) -> bool {
    let is_offline = permissions.network == Network::default();
    permissions.write.is_empty()
        && !permissions.unconfined
        && (is_offline || chain.head().definition.effects == Some(Effects::Read))
}

pub(super) fn run(chain: &Chain, needs: &Needs, wanted: &Approval, library: &Library) -> Prompt {
    let item = &chain.head().item;
    let name = if wanted.subject == Subject::Try { format!("the draft {:?}", item.id().as_str()) } else { name(item) };
    let mut lines = vec![format!("May {name} run?"), String::new(), "It describes itself as:".into()];
    lines
        .extend(margin(&chain.head().definition.description.chars().take(300).collect::<String>()).into_iter().take(5));
    let (terms, asks) = terms(needs, wanted, "until the tool is edited", library);
    lines.extend(terms);

    // If the store cannot be read, the whole text is shown, and storing the answer names the fault.
    let last = wanted.stored(library).unwrap_or_default();
    if let Some(last) = last.as_ref().filter(|last| last.permissions != wanted.permissions) {
        lines.push(format!("These permissions differ from those approved on {}.", last.time));
    }
    let review = match last {
        Some(last) => diff("Changes since you last approved it:", &last.files, &wanted.files),
        None => diff("Its text:", &BTreeMap::new(), &wanted.files),
    };
    let summary = format!("A person must approve {name} before it runs. {asks}");
    Prompt {
        summary: summary.trim_end().into(),
        lines,
        review,
        offer: Offer::AnyVersion,
        only_reads: only_reads(chain, &needs.permissions),
    }
}

pub(super) fn extension(
    question: String,
    items: &[&(Chain, Needs)],
    needs: &Needs,
    wanted: &Approval,
    review: Vec<String>,
    library: &Library,
) -> Prompt {
    let is_writer = |(chain, needs): &&&(Chain, Needs)| {
        !needs.is_default() && chain.head().definition.effects != Some(Effects::Read)
    };
    let writers = items.iter().filter(is_writer).count();
    let (terms, asks) = terms(needs, wanted, "for each item until it is edited", library);
    let of_them = if writers == 0 { String::new() } else { format!(", of which {writers} may change something") };
    let mut lines = vec![question, String::new(), format!("It has {} item(s){of_them}.", items.len())];
    lines.extend(terms);
    let last = [Space::Project, Space::User].into_iter().find(|&space| wanted.subject == Subject::Extension { space });
    let last = last.and_then(|space| grant::current(&wanted.id, space, library).unwrap_or_default());
    if let Some(last) = last.as_ref().filter(|last| last.permissions != wanted.permissions) {
        lines.push(format!("These permissions differ from those approved on {}.", last.time));
    }
    let offer = match last {
        Some(last) if last.read_only => Offer::ReadOnlyFirst,
        _ if writers > 0 => Offer::Levels,
        _ => Offer::Plain,
    };
    let summary = format!("A person must approve the extension {:?}. {asks}", wanted.id);
    Prompt {
        summary: summary.trim_end().into(),
        lines,
        review,
        offer,
        only_reads: items.iter().all(|(chain, needs)| needs.is_default() || only_reads(chain, &needs.permissions)),
    }
}

pub(super) fn write(chain: &Chain, parameters: &Object) -> Prompt {
    let name = name(&chain.head().item);
    // Not redacted: they are the model's own words, and it could pass any of them off as a secret.
    let values = format!("{:#}", serde_json::json!(parameters));
    let review = [String::new(), "Its parameters:".into()].into_iter().chain(margin(&values)).collect();
    let why = "It may change something, and you chose to be asked before each write.";
    let summary = format!("The person asked to approve each call of {name}, since it may change something.");
    Prompt {
        summary,
        lines: vec![format!("May {name} run once?"), String::new(), why.into()],
        review,
        offer: Offer::Plain,
        only_reads: false,
    }
}

pub(super) fn access(tool: &str, permissions: &Permissions, library: &Library) -> Prompt {
    let abilities = abilities(permissions, library);
    let mut lines = vec![format!("May {tool:?} do this for the model?"), String::new()];
    lines.extend(abilities.iter().map(|ability| format!("- {ability}")));
    let summary = format!("A person must approve before {tool:?} may {}.", abilities.join("; "));
    Prompt { summary, lines, review: Vec::new(), offer: Offer::Plain, only_reads: permissions.write.is_empty() }
}

pub(super) fn consent(action: &str, details: &str) -> Prompt {
    let (action, review) = (spelled_out(action), [String::new()].into_iter().chain(margin(details)).collect());
    let lines = vec![format!("May the model {action}?"), String::new(), "An approval holds for this once.".into()];
    Prompt {
        summary: format!("A person must approve before you {action}."),
        lines,
        review,
        offer: Offer::Plain,
        only_reads: false,
    }
}

pub(super) fn rollback(name: &str) -> Prompt {
    let question = format!("May the model roll back the extension {name:?} (user space)?");
    let why = "Its items are used in every project. With no earlier version, it is removed.";
    let summary = format!("A person must approve before you roll back {name:?}.");
    Prompt {
        summary,
        lines: vec![question, String::new(), why.into()],
        review: Vec::new(),
        offer: Offer::Plain,
        only_reads: false,
    }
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

pub(super) fn folder(folder: &Path, tool: Option<&str>) -> Prompt {
    let lines = vec![
        format!("May tools work in the folder {folder:?}?"),
        tool.map(|tool| format!("The model chose it as the project for {tool:?}; the server was not started there."))
            .unwrap_or_default(),
        "Every signed tool will be able to read all of it but its secret files, and items can be saved in its .ai/."
            .into(),
    ];
    let summary = format!("The server was not started in {folder:?}, so a person must approve that folder once.");
    Prompt { summary, lines, review: Vec::new(), offer: Offer::Plain, only_reads: false }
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
    Prompt {
        summary,
        lines,
        review: diff("Their text:", &BTreeMap::new(), &files),
        offer: Offer::Plain,
        only_reads: false,
    }
}

pub(super) fn store(item: &Item, replaces: Option<&Item>, library: &Library) -> Prompt {
    let (verb, heading) = if replaces.is_some() { ("replace", "The changes:") } else { ("save", "Its text:") };
    let old = replaces.map(|old| texts(old, library)).unwrap_or_default();
    let reach = if item.space() == Space::User { " Models will use it in every project." } else { "" };
    let lines = vec![
        format!("May the model {verb} {}?", name(item)),
        String::new(),
        format!("It goes to {:?}.{reach}", item.path()),
    ];
    let summary = format!("A person must approve before you {verb} {}.", name(item));
    Prompt {
        summary,
        lines,
        review: diff(heading, &old, &texts(item, library)),
        offer: Offer::Plain,
        only_reads: false,
    }
}
