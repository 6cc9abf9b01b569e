//! `rye-lilux clean`.

use lilux::{Answer, Call, Client, Prompt, Result, Unused, UnusedKind};
use serde::Serialize;
use smith::operator::{Leftovers, leftovers};

use crate::{
    screen::{self, one_line},
    terminal::Terminal,
    wording::{count, size},
};

#[derive(Serialize)]
struct Cleaned<'a> {
    #[serde(flatten)]
    found: &'a Leftovers,
    bytes: u64,
    freed_bytes: u64,
}

fn purpose(kind: UnusedKind) -> &'static str {
    match kind {
        UnusedKind::Packages => "packages that no item names",
        UnusedKind::Archive => "bundles that no item names",
        UnusedKind::Model => "embedding models not used for 30 days",
        UnusedKind::Expired => "caches and results past their time",
        UnusedKind::Unfinished => "installs that were cut short",
    }
}

fn total<'a>(all: impl IntoIterator<Item = &'a Unused>) -> u64 {
    all.into_iter().map(|unused| unused.bytes).sum()
}

fn shown(Leftovers { unused, unreadable }: &Leftovers) -> Vec<String> {
    let row = |alike: &[Unused]| [size(total(alike)), alike.len().to_string(), purpose(alike[0].kind).into()];
    let mut lines = match unused.is_empty() {
        true => vec!["There is nothing to free.".into()],
        false => screen::table(["SIZE", "COUNT", "WHAT"], unused.chunk_by(|a, b| a.kind == b.kind).map(row)),
    };
    let blocks = |file: &std::path::PathBuf| {
        format!("All packages stay, since {} may name some and cannot be read.", one_line(&file.to_string_lossy()))
    };
    lines.extend(unreadable.iter().take(3).map(blocks));
    lines
}

pub(crate) fn run(is_json: bool, call: &Call, terminal: &Terminal) -> Result<()> {
    let (found, mut freed_bytes) = (leftovers(call)?, 0);
    let bytes = total(&found.unused);
    let mut lines = if is_json { Vec::new() } else { shown(&found) };
    lines.drain(..).for_each(|line| terminal.tell(&line));
    let question = Prompt::new(format!("This frees {}.", size(bytes)), &[Answer::Approve]);
    if !found.unused.is_empty() && terminal.can_answer() && terminal.ask(&question, &|| false) == Some(Answer::Approve)
    {
        // An item may have come, or a server started, while the question waited.
        let mut still = leftovers(call)?.unused;
        still.retain(|unused| found.unused.iter().any(|shown| shown.path == unused.path));
        let mut freed = 0;
        for unused in &still {
            if unused.remove()? {
                (freed, freed_bytes) = (freed + 1, freed_bytes + unused.bytes);
            }
        }
        lines.push(format!("Freed {} in {}.", size(freed_bytes), count(freed, "place")));
    } else if !found.unused.is_empty() {
        lines.push(format!(
            "Nothing was removed. To free it, run this in a terminal: {}",
            call.library().spell_command(&["clean"])
        ));
    }
    let lines = if is_json { vec![screen::json(&Cleaned { found: &found, bytes, freed_bytes }, true)?] } else { lines };
    lines.iter().for_each(|line| terminal.tell(line));
    Ok(())
}
