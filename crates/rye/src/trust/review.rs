//! The text under review in a prompt.
//!
//! Whatever an item or a model wrote is either in quotes on one line, or behind a `|` margin,
//! with every control and invisible character spelled out. So it cannot pass for our words.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use lilux::{Chain, Digest, Effects, Item, Library, Needs, Space};
use serde_json::Value;
use similar::TextDiff;

use crate::archive::Files;

/// A longer line is broken, so that a terminal never wraps it out of the margin.
const WIDTH: usize = 74;
/// A larger file is compared by its digest alone.
const MAX_DIFFED_BYTES: usize = 256 << 10;
/// Of more tools than this, only the first are listed, and without their descriptions.
const MAX_LISTED: usize = 100;

pub(super) type Texts = BTreeMap<String, String>;

pub(super) fn spelled_out(text: &str) -> String {
    let spell = |c: char| if "\"'\\".contains(c) { c.to_string() } else { c.escape_debug().to_string() };
    text.replace('\t', "    ").chars().map(spell).collect()
}

pub(super) fn margin(text: &str) -> Vec<String> {
    let broken = |line: &str| {
        let chars: Vec<_> = spelled_out(line).chars().collect();
        let rows: Vec<_> = chars.chunks(WIDTH).map(|row| format!("  | {}", String::from_iter(row))).collect();
        if rows.is_empty() { vec!["  |".into()] } else { rows }
    };
    text.split_terminator('\n').flat_map(broken).collect()
}

pub(super) fn shown(bytes: &[u8]) -> String {
    match std::str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_DIFFED_BYTES) {
        Some(text) => text.to_owned(),
        None => format!("({} bytes that cannot be shown, digest {})\n", bytes.len(), Digest::of([bytes])),
    }
}

pub(super) fn diff(heading: &str, old: &Texts, new: &Texts) -> Vec<String> {
    let (mut lines, mut seen) = (vec![String::new(), heading.into()], HashMap::new());
    for name in new.keys().chain(old.keys().filter(|name| !new.contains_key(*name))) {
        let (before, after) = (old.get(name), new.get(name));
        if before == after {
            continue;
        }
        let text = match before {
            None => after.cloned().unwrap_or_default(),
            Some(before) => {
                let mut differ = TextDiff::configure();
                let changes =
                    differ.timeout(Duration::from_secs(1)).diff_lines(before, after.map_or("", String::as_str));
                changes.unified_diff().missing_newline_hint(false).to_string()
            }
        };
        let state = if after.is_none() {
            ", removed"
        } else if before.is_none() && !old.is_empty() {
            ", new"
        } else {
            ""
        };
        match seen.get(&text) {
            Some(first) => lines.push(format!("File {name:?}{state}: as {first:?}")),
            None => {
                lines.push(format!("File {name:?}{state}:"));
                lines.extend(margin(&text));
                seen.insert(text, name);
            }
        }
    }
    if lines.len() == 2 { Vec::new() } else { lines }
}

/// A call of a server or an API has no code. Its permissions and description say all.
pub(super) fn is_summarized(chain: &Chain) -> bool {
    let (head, config) = (chain.head(), chain.config());
    let is_call = matches!(head.definition.executor.as_deref(), Some("primitives/http_client" | "primitives/mcp"));
    is_call && !head.item.is_folder() && !config.contains_key("files") && head.definition.env_config.is_empty()
}

/// The executors that `items` have outside the extension `name`. Its approval covers them too.
pub(super) fn of_outside(name: &str, items: &[&(Chain, Needs)], library: &Library) -> Vec<String> {
    let executors =
        items.iter().flat_map(|(chain, _)| chain.links().iter().skip(1).map(move |link| (chain, &link.item)));
    let is_outside = |(chain, item): &(&Chain, &Item)| {
        item.space() != Space::Bundled && (item.id().folder(), item.space()) != (Some(name), chain.head().item.space())
    };
    let distinct: BTreeMap<_, _> = executors.filter(is_outside).map(|(_, item)| (item.path(), item)).collect();
    let texts = distinct.values().flat_map(|item| super::approvals::texts(item, library));
    diff("Its executors from elsewhere:", &Texts::new(), &texts.collect())
}

/// The calls among `new`, then the difference between the texts.
pub(super) fn of_extension(new: &[&(Chain, Needs)], before: &Texts, after: &Texts) -> Vec<String> {
    let calls: Vec<_> = new.iter().map(|(chain, _)| chain).filter(|chain| is_summarized(chain)).collect();
    let mut lines = Vec::new();
    if !calls.is_empty() {
        lines.extend([String::new(), if before.is_empty() { "Its tools:" } else { "New tools:" }.into()]);
    }
    for head in calls.iter().map(|chain| chain.head()).take(MAX_LISTED) {
        let effects = if head.definition.effects == Some(Effects::Read) { "reads" } else { "may write" };
        lines.push(format!("- {:?} ({effects})", head.item.id().as_str()));
        lines.extend(margin(&head.definition.description).into_iter().filter(|_| calls.len() <= MAX_LISTED));
    }
    lines.extend((calls.len() > MAX_LISTED).then(|| format!("- and {} more", calls.len() - MAX_LISTED)));
    let variables: BTreeSet<_> =
        calls.iter().filter_map(|chain| chain.config().get("env")).map(Value::to_string).collect();
    for env in variables {
        lines.extend(["Its server's variables:".into()].into_iter().chain(margin(&env)));
    }
    lines.extend(diff(if before.is_empty() { "Its files:" } else { "The changes:" }, before, after));
    lines
}

/// `files` are the installed and the new.
pub(super) fn of_install(items: &[&(Chain, Needs)], files: &[Files; 2]) -> Vec<String> {
    let [before, mut after]: [Texts; 2] =
        files.each_ref().map(|files| files.iter().map(|(path, bytes)| (path.clone(), shown(bytes))).collect());
    let path = |chain: &Chain| format!("tools/{}.{}", chain.head().item.id(), chain.head().item.extension());
    let new: Vec<_> = items.iter().copied().filter(|(chain, _)| !before.contains_key(&path(chain))).collect();
    for (chain, _) in new.iter().filter(|(chain, _)| is_summarized(chain)) {
        after.remove(&path(chain));
    }
    // A first manifest's list of items would only repeat the above.
    let is_manifest =
        |path: &str| matches!(path.split('/').collect::<Vec<_>>()[..], ["extensions", _, "manifest.yaml"]);
    for (_, text) in after.iter_mut().filter(|(path, _)| before.is_empty() && is_manifest(path)) {
        let is_last = |at: &usize| text[at + 1..].lines().skip(1).all(|line| line.starts_with("- "));
        text.truncate(text.rfind("\nitems:\n").filter(is_last).unwrap_or(text.len()));
    }
    of_extension(&new, &before, &after)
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
