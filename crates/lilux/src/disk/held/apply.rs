//! Makes held changes in the project: all of them, or none.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use super::{
    Entry, Held, RECORDS,
    nodes::{self, Found, Node},
};
use crate::{
    Code, Error, Result,
    disk::{
        journal::{Journal, beside, flush_all},
        pinned::Pinned,
    },
    secret_files::keep_hidden,
    stamp,
};

const CONFLICTS_NAMED: usize = 5;

type Entries<'a> = BTreeMap<&'a Path, &'a Entry>;

impl Entry {
    /// Whether only a folder's mode changes, so that the folder itself stays.
    fn keeps_folder(&self) -> bool {
        self.before.as_ref().is_some_and(Found::is_folder) && matches!(self.after, Some(Node::Folder { .. }))
    }
}

impl Held {
    /// Fails, and discards the changes, if the project has changed at one of their paths. A kill on the way
    /// leaves all of them or none, once the next call has begun.
    pub fn apply(&self) -> Result<()> {
        let (project, disk) = (&self.record.project, &self.disk);
        let _lock = disk.begin_change()?;
        let is_done = |(path, entry): &(&PathBuf, &Entry)| self.is_in_place(path, entry);
        let due = Entries::from_iter(
            self.record.entries.iter().filter(|entry| !is_done(entry)).map(|(path, entry)| (&**path, entry)),
        );
        self.check(&due)?;
        if due.keys().any(|path| path.ends_with("index")) {
            // A file that git's index lists counts as no secret, so a tool's index must not uncover one.
            disk.secret_files().files.iter().try_for_each(|file| keep_hidden(file, &disk.machine.state))?;
        }

        // What lies below a folder that comes or goes is staged, or removed, along with it.
        let top_of = |path: &Path| {
            let replaced = path.ancestors().filter(|above| due.get(above).is_some_and(|entry| !entry.keeps_folder()));
            replaced.last().map(Path::to_owned)
        };
        let tops = due.iter().filter(|(path, _)| top_of(path).as_deref() == Some(**path));
        let targets = tops.map(|(path, entry)| (project.join(path), entry.after.is_some())).collect();
        let mode = |(path, entry): (&&Path, &&Entry)| match entry.after {
            Some(Node::Folder { mode }) => Some((project.join(path), mode)),
            _ => None,
        };
        disk.carry_out(Journal::without_links(targets, due.iter().rev().filter_map(mode).collect()), |journal| {
            let mut written = journal.holders();
            for (path, node) in due.iter().filter_map(|(path, entry)| Some((path, entry.after.as_ref()?))) {
                let Some(top) = top_of(path) else { continue };
                let at: PathBuf =
                    beside(&project.join(&top), "new").iter().chain(path.iter().skip(top.iter().count())).collect();
                self.stage(node, &at).map_err(|error| Error::io("write", &project.join(path), &error))?;
                written.extend(matches!(node, Node::Folder { .. }).then_some(at));
            }
            flush_all(written)?;
            // Staging many files takes a while, in which the person may have saved one.
            self.check(&due).map(|()| Some(vec![RECORDS.remove(&self.name)]))
        })?;
        let _ = fs::remove_dir_all(&self.folder);
        Ok(())
    }

    fn found(&self, path: &Path) -> Option<(Pinned, fs::Metadata)> {
        let pinned = Pinned::new(&self.record.project.join(path)).ok()?;
        pinned.symlink_metadata().ok().map(|found| (pinned, found))
    }

    /// Whether the project has the change already, as after the same changes of an earlier call.
    fn is_in_place(&self, path: &Path, entry: &Entry) -> bool {
        let (Some((at, found)), Some(after)) = (self.found(path), &entry.after) else {
            return entry.after.is_none() && self.found(path).is_none();
        };
        match after {
            Node::Folder { mode } => found.is_dir() && Found::of(&found).mode == *mode,
            Node::Link(target) => at.read_link().is_ok_and(|now| now == *target),
            Node::File { mode, length, digest: wanted, .. } => {
                found.is_file()
                    && (Found::of(&found).mode, found.len()) == (*mode, *length)
                    && stamp::hash_file(&at).is_ok_and(|now| now == *wanted)
            }
        }
    }

    fn check(&self, due: &Entries<'_>) -> Result<()> {
        let is_as_it_was = |path: &Path, entry: &Entry| {
            let (now, parent) = (self.found(path), path.parent().unwrap_or(path));
            let is_known =
                |name: io::Result<fs::DirEntry>| name.is_ok_and(|name| due.contains_key(&*path.join(name.file_name())));
            let has_place = due.contains_key(parent) || Pinned::new(&self.record.project.join(path)).is_ok();
            let loses_nothing = now
                .as_ref()
                .filter(|(_, found)| found.is_dir() && !entry.keeps_folder())
                .is_none_or(|(at, _)| fs::read_dir(&**at).is_ok_and(|mut names| names.all(is_known)));
            has_place && loses_nothing && now.map(|(_, found)| Found::of(&found)) == entry.before
        };
        let conflicts =
            BTreeSet::from_iter(due.iter().filter(|(path, entry)| !is_as_it_was(path, entry)).map(|(path, _)| path));
        if conflicts.is_empty() {
            return Ok(());
        }
        self.discard()?;
        let mut named = Vec::from_iter(conflicts.iter().take(CONFLICTS_NAMED).map(|path| format!("{path:?}")));
        named
            .extend((conflicts.len() > CONFLICTS_NAMED).then(|| format!("{} more", conflicts.len() - CONFLICTS_NAMED)));
        let message = format!(
            "No change of that call was applied, because the project has changed since it ran: {}.",
            named.join(", ")
        );
        Err(Error::new(Code::Modified, message, format!("Run `{}` again, on the files as they are now.", self.asked())))
    }

    fn stage(&self, node: &Node, at: &Path) -> io::Result<()> {
        let at = Pinned::new(at)?;
        match node {
            Node::Folder { .. } => fs::create_dir(&*at),
            Node::Link(target) => nodes::make_link(target, &at),
            Node::File { number, mode, digest: wanted, .. } => {
                if stamp::hash_file(&self.file(*number))? != *wanted {
                    return Err(io::Error::other("its held copy is damaged"));
                }
                let (mut source, mut copy) = (File::open(self.file(*number))?, File::create_new(&*at)?);
                #[cfg(unix)]
                copy.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(*mode))?;
                #[cfg(not(unix))]
                let _ = mode;
                io::copy(&mut source, &mut copy)?;
                copy.set_modified(source.metadata()?.modified()?)?;
                copy.sync_all()
            }
        }
    }
}
