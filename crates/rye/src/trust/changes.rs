//! The question about a call's held changes, and what each answer does.

use lilux::{
    Answer, Call, Code, Error, Library, Permissions, Result,
    held::{Content, Held, How},
};

use super::{
    approvals::Declined,
    audit,
    grants::Grantee,
    review::{MAX_DIFFED_BYTES, shown, unified},
};
use crate::question::{Compared, FileChange, Question, Review, Shown, Topic};

/// Of more files than this, the rest are only named.
const MAX_DIFFED: usize = 500;

fn text(content: Option<&Content>, with_mode: bool, library: &Library) -> String {
    let (mode, text) = match content {
        None => return String::new(),
        Some(Content::Link(target)) => return format!("(a link to {target:?})\n"),
        Some(Content::Folder { mode }) => (mode, "(a folder)\n".into()),
        Some(Content::File { at, mode }) => {
            let large = |_| format!("({} bytes that cannot be shown)\n", at.metadata().map_or(0, |found| found.len()));
            (mode, library.disk().read(at, MAX_DIFFED_BYTES as u64).map_or_else(large, |bytes| shown(&bytes)))
        }
    };
    if with_mode { format!("(mode {mode:o})\n{text}") } else { text }
}

pub(super) fn question(held: &Held, library: &Library) -> Question {
    let file = |(index, change): (usize, lilux::held::Change<'_>)| {
        let contents = held.contents(change.path);
        let shows_mode = match &contents {
            [
                Some(Content::File { mode: old, .. } | Content::Folder { mode: old }),
                Some(Content::File { mode, .. } | Content::Folder { mode }),
            ] => old != mode,
            [_, Some(Content::File { mode, .. })] => mode & 0o111 != 0,
            _ => false,
        };
        let [old, new] = contents
            .each_ref()
            .map(|content| text(content.as_ref().filter(|_| index < MAX_DIFFED), shows_mode, library));
        FileChange {
            name: change.path.to_string_lossy().into(),
            is_new: change.change == How::Added,
            is_removed: change.change == How::Deleted,
            shown: if change.change == How::Added { Shown::Text(new) } else { Shown::Diff(unified(&old, &new)) },
        }
    };
    let files = Vec::from_iter(held.changes().enumerate().map(file));
    Question {
        answers: vec![Answer::Approve, Answer::Always],
        ..Question::new(topic(held, library), [Review::Files(Compared::Changes, files)])
    }
}

pub(super) fn topic(held: &Held, library: &Library) -> Topic {
    Topic::Changes {
        asked: held.asked().into(),
        project: library.project().unwrap_or("".as_ref()).into(),
        count: held.changes().count(),
        folders: held.folders().into_iter().collect(),
        granted: held.granted().into_iter().map(Into::into).collect(),
        left_out: held.left_out().map(Into::into).collect(),
    }
}

pub(super) fn discarded() -> Error {
    let message = "The person discarded the held changes.";
    Error::new(Code::Denied, message, "Do not try again unless they ask you to.").caused_by(Declined)
}

/// A refusal discards the changes, and is an error.
pub(super) fn settle(held: &Held, answer: Answer, call: &Call) -> Result<()> {
    let log = |outcome| audit::held_changes(held, outcome, call);
    if !matches!(answer, Answer::Approve | Answer::Always) {
        log("declined");
        return held.discard().and(Err(discarded()));
    }
    // The log comes first, so that no crash leaves a change that it does not know.
    log("approved");
    held.apply().inspect_err(|_| log("not_applied"))?;
    let (library, write) =
        (call.library(), held.folders().iter().map(|folder| folder.to_string_lossy().into()).collect());
    let folders = Permissions { write, ..Permissions::default() };
    for writer in held.writers().iter().filter(|_| answer == Answer::Always) {
        let item = library.find(Some(&writer.kind), &writer.id, Some(writer.space));
        match item.and_then(|item| call.examine(&item)).ok().filter(|(chain, _)| writer.is(chain)) {
            Some((chain, _)) => {
                drop(Grantee::of(&chain, library).grant(&folders, library).0.settle(Answer::Approve, call)?)
            }
            None => call.warn(format!("`{}` has been edited since it ran, so it was granted no folder.", writer.id)),
        }
    }
    Ok(())
}
