//! The three kinds of item, and the ids that the program's own items have taken.

use lilux_core::Layout;

use crate::FileTypes;

/// Each kind's name, and its folder in a space or in an extension.
pub const KINDS: [(&str, &str); 3] = [("directive", "directives"), ("tool", "tools"), ("knowledge", "knowledge")];

/// Which files are items of this kind.
pub fn layout(kind: &str, types: &FileTypes) -> Layout {
    match kind {
        "tool" => types.layout_of_tools(),
        "directive" => Layout::files(["md", "markdown"]).or_folders_with("SKILL"),
        _ => Layout::files(["md", "markdown"]),
    }
}

/// The kind and id of each bundled item that no other can replace. A test of the program holds the list to its bundle.
pub fn protected() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("protected.txt").lines().filter_map(|line| line.split_once(':'))
}
