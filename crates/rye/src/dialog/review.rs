//! What a person should read before they answer: in full, and summed up to fit the screen.

use super::quoting::margin;
use crate::question::{Compared, FileChange, ListedTool, Review, Shown};

/// The most lines that each of some parts may have, so that a long one cannot push another off the screen.
pub(super) fn share_of(room: usize, lengths: &[usize]) -> usize {
    (1..=room)
        .take_while(|share| lengths.iter().map(|length| length.min(share)).sum::<usize>() <= room)
        .last()
        .unwrap_or(0)
}

pub(super) fn cut(mut lines: Vec<String>, room: usize) -> Vec<String> {
    if lines.len() > room {
        let hidden = lines.drain(room.saturating_sub(1)..).count();
        lines.extend((room > 0).then(|| format!("  … and {hidden} more lines")));
    }
    lines
}

/// A line for each tool, or for each file with the first of its changed lines, unless the whole fits in `room`.
pub(super) fn summary(part: &Review, room: usize) -> Vec<String> {
    let whole = review(part);
    let entries = match part {
        _ if whole.len() <= room => return whole,
        // Of a large collection, the entries of its items say more than the first of their other files.
        Review::Files(Compared::Extension, files) if files.len() > room => {
            let is_entry = |file: &&FileChange| file.name.ends_with("/SKILL.md") || file.name.matches('/').count() == 2;
            let entries = Vec::from_iter(files.iter().filter(is_entry).map(counted));
            let others = format!("- and {} other files", files.len() - entries.len());
            entries.into_iter().chain([others]).collect()
        }
        Review::Files(_, files) => {
            let changed = Vec::from_iter(files.iter().take(room).map(changed_lines));
            let share = share_of(room.saturating_sub(2 + files.len()), &Vec::from_iter(changed.iter().map(Vec::len)));
            let excerpts = changed
                .into_iter()
                .map(|lines| cut(lines, if share > 1 { share } else { 0 }))
                .chain(std::iter::repeat(Vec::new()));
            Vec::from_iter(
                files.iter().zip(excerpts).flat_map(|(file, lines)| [counted(file)].into_iter().chain(lines)),
            )
        }
        Review::Tools { listed, total, .. } => {
            let more = (*total > listed.len()).then(|| format!("- and {} more", total - listed.len()));
            listed.iter().map(tool_line).chain(more).collect()
        }
        _ => return whole,
    };
    whole.into_iter().take(2).chain(entries).collect()
}

fn changed_lines(change: &FileChange) -> Vec<String> {
    match &change.shown {
        Shown::Text(text) => margin(text),
        Shown::Diff(diff) => diff.lines().filter(|line| line.starts_with(['+', '-'])).flat_map(margin).collect(),
        Shown::SameAs(_) => Vec::new(),
    }
}

fn counted(change: &FileChange) -> String {
    let count = |text: &str, sign| text.lines().filter(|line| line.starts_with(sign)).count();
    let size = match &change.shown {
        Shown::Text(text) => format!("{} line(s)", text.lines().count()),
        Shown::Diff(diff) => format!("+{} -{}", count(diff, '+'), count(diff, '-')),
        Shown::SameAs(first) => format!("as {first:?}"),
    };
    format!("- {:?}{}: {size}", change.name, state(change))
}

fn tool_line(tool: &ListedTool) -> String {
    format!("- {:?} ({})", tool.id, if tool.only_reads { "reads" } else { "may write" })
}

fn state(change: &FileChange) -> &'static str {
    match (change.is_removed, change.is_new) {
        (true, _) => ", removed",
        (_, true) => ", new",
        _ => "",
    }
}

/// What stands above a part of a question's review, or nothing.
pub fn heading(review: &Review) -> &'static str {
    match review {
        Review::Files(Compared::Item, _) => "Its text:",
        Review::Files(Compared::Items, _) => "Their text:",
        Review::Files(Compared::Extension, _) => "Its files:",
        Review::Files(Compared::Executors, _) => "Its executors from elsewhere:",
        Review::Files(Compared::Changes, _) => "The changes:",
        Review::Files(Compared::SinceApproval, _) => "Changes since you last approved it:",
        Review::Tools { are_added: true, .. } => "New tools:",
        Review::Tools { .. } => "Its tools:",
        Review::Variables(_) => "Its server's variables:",
        Review::Parameters(_) => "Its parameters:",
        Review::Details(_) | Review::Worded(_) => "",
    }
}

pub(super) fn review(review: &Review) -> Vec<String> {
    let headed = |lines: Vec<String>| [vec![String::new(), heading(review).into()], lines].concat();
    match review {
        Review::Files(_, files) => headed(files.iter().flat_map(file).collect()),
        Review::Tools { listed, total, .. } => {
            let mut lines = Vec::new();
            for tool in listed {
                lines.push(tool_line(tool));
                lines.extend(tool.description.iter().flat_map(|description| margin(description)));
            }
            lines.extend((*total > listed.len()).then(|| format!("- and {} more", total - listed.len())));
            headed(lines)
        }
        Review::Variables(variables) => [vec![heading(review).into()], margin(variables)].concat(),
        // They are not redacted: they are the model's own words, and it could pass any of them off as a secret.
        Review::Parameters(parameters) => headed(margin(&format!("{:#}", serde_json::Value::from(parameters.clone())))),
        Review::Details(details) => [vec![String::new()], margin(details)].concat(),
        Review::Worded(lines) => lines.clone(),
    }
}

fn file(change: &FileChange) -> Vec<String> {
    let (name, state) = (&change.name, state(change));
    match &change.shown {
        Shown::Text(text) | Shown::Diff(text) => [vec![format!("File {name:?}{state}:")], margin(text)].concat(),
        Shown::SameAs(first) => vec![format!("File {name:?}{state}: as {first:?}")],
    }
}
