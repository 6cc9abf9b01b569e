//! Tools as UTCP's scripts name them: `folder.tool`, with `_` for what an identifier cannot hold.

use std::{collections::BTreeSet, sync::LazyLock};

use lilux::{ItemId, Library, Space};
use regex::Regex;

fn identifier(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// As a script can write it. An id with no folder has only `call`.
pub(super) fn spell(id: &ItemId) -> Option<(String, String)> {
    id.as_str().split_once('/').map(|(folder, rest)| (identifier(folder), identifier(rest)))
}

/// The words of `code` that stand before a `.` or a `[` and name a folder of tools.
pub(super) fn folders(code: &str, library: &Library) -> Vec<String> {
    static OWNER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)(\w+)\s*(?:\??\.|\[)").expect("the pattern is valid"));
    let named: BTreeSet<_> = OWNER.captures_iter(code).map(|found| found.extract::<1>().1[0]).collect();
    let folders = Space::ALL.iter().filter(|_| !named.is_empty()).flat_map(|&space| library.folders("tool", space));
    folders.map(|folder| identifier(&folder)).filter(|name| named.contains(name.as_str())).collect()
}

/// The id that `folder.tool` means, or the nearest that there could be.
pub(super) fn resolve(path: &[&str], library: &Library) -> String {
    struct Ids(Vec<ItemId>);
    let literal = path.join("/");
    let Some((folder, rest)) = path.split_first() else { return literal };
    if library.has("tool", &literal) {
        return literal;
    }
    let all =
        || Space::ALL.iter().flat_map(|&space| library.list("tool", space).unwrap_or_default()).map(|item| item.id);
    let wanted = Some((identifier(folder), identifier(&rest.join("_"))));
    library.memo(|| Ids(all().collect())).0.iter().find(|id| spell(id) == wanted).map_or(literal, ToString::to_string)
}
