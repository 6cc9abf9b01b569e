//! Each path at or below a folder of the project, in order. A library's walker would follow a
//! `.gitignore` that links out of the project.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use lilux::{Call, Code, Error, Result};

const MAX_RULES_BYTES: u64 = 1 << 20;
const MAX_VISITED: usize = 1_000_000;

pub(super) struct Entry {
    pub(super) path: PathBuf,
    pub(super) is_folder: bool,
    /// Why it is neither shown nor entered.
    pub(super) left_out: Option<LeftOut>,
}

pub(super) enum LeftOut {
    Ignored,
    Hidden,
    Unreadable(String),
}

impl LeftOut {
    pub(super) fn reason(&self) -> &str {
        match self {
            Self::Ignored => "Git ignores it. Give it as `path` to search it.",
            Self::Hidden => "It may hold secrets, or leads out of the project.",
            Self::Unreadable(cause) => cause,
        }
    }

    /// The reason, unless it is a rule.
    pub(super) fn fault(&self) -> Option<&str> {
        matches!(self, Self::Unreadable(_)).then(|| self.reason())
    }
}

/// The rules of the folders above a path, nearest first.
type Rules = Vec<Rc<Gitignore>>;

pub(super) struct Walk<'a> {
    pending: Vec<(PathBuf, usize, Rules)>,
    depth: Option<usize>,
    visited: usize,
    call: &'a Call,
}

fn rules(folder: &Path, call: &Call) -> Option<Rc<Gitignore>> {
    let mut rules = GitignoreBuilder::new(folder);
    let text = call.library().disk().read(&folder.join(".gitignore"), MAX_RULES_BYTES).ok()?;
    // Git passes over a line that is no pattern, too.
    String::from_utf8_lossy(&text)
        .trim_start_matches('\u{feff}')
        .lines()
        .for_each(|line| _ = rules.add_line(None, line));
    rules.build().ok().map(Rc::new)
}

impl<'a> Walk<'a> {
    pub(super) fn new(root: &Path, depth: Option<usize>, call: &'a Call) -> Self {
        let above = root
            .ancestors()
            .skip(1)
            .take_while(|folder| call.library().project().is_some_and(|top| folder.starts_with(top)));
        let pending = vec![(root.to_owned(), 0, above.filter_map(|folder| rules(folder, call)).collect())];
        Self { pending, depth, visited: 0, call }
    }

    /// Fails if the walk ended early by itself, so that a part never passes for the whole.
    pub(super) fn finish(self) -> Result<()> {
        self.call.check_cancelled()?;
        let too_many = || {
            Error::new(Code::TooLarge, format!("There are more than {MAX_VISITED} files."), "Give a narrower `path`.")
        };
        if self.visited > MAX_VISITED { Err(too_many()) } else { Ok(()) }
    }

    fn enter(&mut self, folder: &Path, level: usize, mut above: Rules) -> std::io::Result<()> {
        above.splice(..0, rules(folder, self.call));
        let mut paths = std::fs::read_dir(self.call.with_held_writes(folder))?
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<Vec<_>>>()?;
        paths.extend(self.call.held_in(folder));
        paths.retain(|path| Some(self.call.with_held_writes(path)).is_some_and(|seen| seen == *path || seen.exists()));
        paths.sort();
        paths.dedup();
        let inner = paths.into_iter().rev().filter(|path| !path.ends_with(".git"));
        self.pending.extend(inner.map(|path| (path, level + 1, above.clone())));
        Ok(())
    }
}

impl Iterator for Walk<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        self.visited += 1;
        let (path, level, above) =
            self.pending.pop().filter(|_| self.visited <= MAX_VISITED && self.call.check_cancelled().is_ok())?;
        let is_folder = self.call.with_held_writes(&path).is_dir();
        let ruling = above.iter().map(|rules| rules.matched(&path, is_folder)).find(|ruling| !ruling.is_none());
        let left_out = if level > 0 && ruling.is_some_and(|ruling| ruling.is_ignore()) {
            Some(LeftOut::Ignored)
        } else if self.call.library().disk().readable(&path).is_err() {
            Some(LeftOut::Hidden)
        } else if path.to_str().is_none() {
            Some(LeftOut::Unreadable("Its name is not UTF-8.".into()))
        } else if is_folder && !path.is_symlink() && self.depth.is_none_or(|depth| level < depth) {
            self.enter(&path, level, above).err().map(|error| LeftOut::Unreadable(error.to_string()))
        } else {
            None
        };
        if level == 0 && is_folder && left_out.is_none() {
            self.next()
        } else {
            Some(Entry { path, is_folder, left_out })
        }
    }
}
