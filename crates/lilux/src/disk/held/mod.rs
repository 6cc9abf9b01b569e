//! Changes that tools made to a project without a grant. They wait here until a person applies or discards them.
//!
//! The state store has the list of changes, and a folder beside it has the new files. A lock on that folder tells
//! changes that a call is still adding to, or asking about, from those that wait.

mod apply;
mod capture;
mod nodes;
mod view;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    ops::Bound,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

pub(crate) use self::capture::{Capture, Fate};
pub(super) use self::nodes::set_folder_mode;
use self::nodes::{Found, Node};
use crate::{Chain, Digest, Disk, Error, Permissions, Places, Result, Space, Table};

/// By the name of their folder.
const RECORDS: Table<Record> = Table::new("held_changes");
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);
/// A model can call without end, so only the newest sets of changes are kept.
const MAX_WAITING: usize = 20;
/// Beyond this many folders, a grant names only the project's top-level ones.
const MAX_FOLDERS: usize = 6;

#[derive(Serialize, Deserialize)]
struct Record {
    project: PathBuf,
    asked: String,
    made: SystemTime,
    writers: Vec<Writer>,
    /// By their paths in the project.
    entries: BTreeMap<PathBuf, Entry>,
    left_out: BTreeSet<PathBuf>,
    /// How many runs have added to it, and how many files they have.
    runs: u32,
    files: u32,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    before: Option<Found>,
    after: Option<Node>,
    /// The number of the run that made it.
    run: u32,
}

/// An item whose program made some of the changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Writer {
    /// The name of its kind.
    pub kind: String,
    /// Its id.
    pub id: String,
    /// Its space.
    pub space: Space,
    content: String,
    permissions: Permissions,
}

/// The digest of all files of a chain that are not bundled.
pub(crate) fn content_of(chain: &Chain) -> String {
    struct Content(String);
    let own = || chain.links().iter().map(|link| &link.item).filter(|item| item.space() != Space::Bundled);
    let of_item = |item: &crate::Item| {
        let helpers = item.stored_helpers().iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
        Digest::of([item.text().as_bytes()].into_iter().chain(helpers)).to_string()
    };
    chain.memo(|| Content(Digest::of(own().map(of_item)).to_string())).0.clone()
}

impl Writer {
    pub(crate) fn new(chain: &Chain, permissions: &Permissions) -> Self {
        let (item, content) = (&chain.head().item, content_of(chain));
        Self {
            kind: item.kind().into(),
            id: item.id().to_string(),
            space: item.space(),
            content,
            permissions: permissions.clone(),
        }
    }

    /// Whether `chain` is still what ran.
    pub fn is(&self, chain: &Chain) -> bool {
        self.content == content_of(chain)
    }
}

/// What would happen to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum How {
    Added,
    Modified,
    Deleted,
}

/// One path that would change.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Change<'a> {
    /// From the project's top.
    pub path: &'a Path,
    /// What would happen to it.
    pub change: How,
}

/// What lies at a path, before or after a change.
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant's doc covers its fields")]
pub enum Content {
    /// A file, which can be read at this place.
    File { at: PathBuf, mode: u32 },
    /// A link to this target.
    Link(PathBuf),
    /// A folder.
    Folder { mode: u32 },
}

/// The held changes of one call. No other call or command can open them while this exists, unless it lets go.
pub struct Held {
    name: String,
    folder: PathBuf,
    record: Record,
    disk: Disk,
    lock: File,
}

fn root(disk: &Disk) -> PathBuf {
    disk.machine.places.state.join("held-v1")
}

/// `None` if the folder is gone, or in use.
fn lock(folder: &Path) -> Option<File> {
    File::open(folder).ok().filter(|lock| lock.try_lock().is_ok())
}

fn is_old(time: SystemTime) -> bool {
    time.elapsed().is_ok_and(|age| age > KEPT_FOR)
}

impl Held {
    /// `name` holds only letters and digits, and is passed over if other changes have it. `asked` is the id that
    /// the client executed.
    pub(crate) fn new(name: Option<&str>, asked: &str, project: &Path, disk: &Disk) -> Result<Self> {
        let name =
            name.filter(|name| !root(disk).join(name).exists()).map_or_else(crate::digest::random_token, String::from);
        Self::sweep(MAX_WAITING - 1, disk)?;
        let folder = Places::private_folder(root(disk).join(&name))?;
        let lock = File::open(&folder)
            .and_then(|lock| lock.lock().map(|()| lock))
            .map_err(|error| Error::io("lock", &folder, &error))?;
        let (writers, entries, left_out, runs, files) = Default::default();
        let (project, asked, made) = (project.into(), asked.into(), SystemTime::now());
        let record = Record { project, asked, made, writers, entries, left_out, runs, files };
        Ok(Self { name, folder, record, disk: disk.clone(), lock })
    }

    /// Discards what is too old, all but the newest `room`, and the folders that a crash has left.
    fn sweep(room: usize, disk: &Disk) -> Result<()> {
        let all = RECORDS.all(&disk.machine.state)?;
        for (newer, (name, record)) in all.iter().rev().enumerate() {
            let folder = root(disk).join(name);
            if (newer >= room || is_old(record.made)) && (!folder.exists() || lock(&folder).is_some()) {
                tracing::warn!(
                    "The changes that `{}` left in {} were never applied, and are dropped.",
                    record.asked,
                    record.project.display()
                );
                disk.machine.state.apply([RECORDS.remove(name)])?;
                let _ = std::fs::remove_dir_all(folder);
            }
        }
        let is_abandoned = |entry: &std::fs::DirEntry| {
            entry.metadata().and_then(|found| found.modified()).is_ok_and(is_old)
                && all.iter().all(|(name, _)| entry.file_name() != **name)
        };
        let abandoned = std::fs::read_dir(root(disk)).into_iter().flatten().flatten().filter(is_abandoned);
        abandoned.for_each(|entry| drop(std::fs::remove_dir_all(entry.path())));
        Ok(())
    }

    /// The changes that wait in this project, newest first.
    pub fn waiting(disk: &Disk) -> Result<Vec<Self>> {
        Self::sweep(MAX_WAITING, disk)?;
        Ok(Self::open_all(|_| true, disk)?.into_iter().rev().collect())
    }

    pub(crate) fn named(name: &str, disk: &Disk) -> Result<Option<Self>> {
        if root(disk).join(name).exists() { Ok(Self::open_all(|other| other == name, disk)?.pop()) } else { Ok(None) }
    }

    fn open_all(is_wanted: impl Fn(&str) -> bool, disk: &Disk) -> Result<Vec<Self>> {
        let here = || {
            let all = RECORDS.all(&disk.machine.state)?.into_iter();
            Result::Ok(all.filter(|(name, record)| is_wanted(name) && Some(&*record.project) == disk.project()))
        };
        let mut locks =
            BTreeMap::from_iter(here()?.filter_map(|(name, _)| Some((name.clone(), lock(&root(disk).join(name))?))));
        // The records are read again, since whoever had the lock may have changed them.
        let open = |(name, record): (String, Record)| {
            Some(Self { lock: locks.remove(&name)?, folder: root(disk).join(&name), name, record, disk: disk.clone() })
        };
        Ok(here()?.filter_map(open).collect())
    }

    /// Discards what waits from earlier calls of the same item, if this call has changed all of those paths again.
    /// Only one of the two could be applied. Returns whether there was any.
    pub(crate) fn replace_earlier(&self) -> Result<bool> {
        let is_replaced = |other: &Self| {
            other.asked() == self.asked()
                && other.record.entries.keys().all(|path| self.record.entries.contains_key(path))
        };
        let replaced =
            Vec::from_iter(Self::open_all(|name| name != self.name, &self.disk)?.into_iter().filter(is_replaced));
        replaced.iter().try_for_each(Self::discard).map(|()| !replaced.is_empty())
    }

    /// The projects in which changes wait.
    pub fn projects(disk: &Disk) -> Result<Vec<PathBuf>> {
        Ok(RECORDS.all(&disk.machine.state)?.into_iter().map(|(_, record)| record.project).collect())
    }

    /// Tells these changes, as they are now, from all others.
    pub fn id(&self) -> String {
        Self::id_of(&self.name, &self.record)
    }

    fn id_of(name: &str, Record { made, runs, .. }: &Record) -> String {
        Digest::of([format!("{name} {made:?} {runs}")]).to_string()[..24].into()
    }

    /// When the first of them was made.
    pub fn made(&self) -> SystemTime {
        self.record.made
    }

    /// Lets others open the changes, as they must while a person is asked about them.
    pub fn let_go(&self) {
        let _ = self.lock.unlock();
    }

    /// Whether they still wait, just as they were.
    pub fn is_current(&self) -> Result<bool> {
        Ok(RECORDS
            .get(&self.name, &self.disk.machine.state)?
            .is_some_and(|now| Self::id_of(&self.name, &now) == self.id()))
    }

    /// Keeps others from the changes again. Returns whether they are [current](Self::is_current), and no call is adding to them.
    pub fn take_back(&self) -> Result<bool> {
        // Whoever only lists them has the lock for an instant.
        let mut tries = (0..40).map(|wait| std::thread::sleep(Duration::from_millis(wait)));
        Ok(tries.any(|()| self.lock.try_lock().is_ok()) && self.is_current()?)
    }

    /// The id of the item that the client executed.
    pub fn asked(&self) -> &str {
        &self.record.asked
    }

    /// Whose programs made the changes.
    pub fn writers(&self) -> &[Writer] {
        &self.record.writers
    }

    /// The paths that were changed too, and will not be applied, since what is written there later runs unconfined.
    pub fn left_out(&self) -> impl Iterator<Item = &Path> {
        self.record.left_out.iter().map(PathBuf::as_path)
    }

    /// What the writers could change directly. Discarding undoes nothing there.
    pub fn granted(&self) -> BTreeSet<&Path> {
        self.record.writers.iter().flat_map(|writer| &writer.permissions.write).map(Path::new).collect()
    }

    /// Whether each writer is `reader`, or could itself do all that `permissions` allow.
    pub(crate) fn is_written_with(&self, reader: Option<&Chain>, permissions: &Permissions) -> bool {
        let is_reader = |writer: &Writer| {
            reader.is_some_and(|chain| writer.id == chain.head().item.id().as_str() && writer.is(chain))
        };
        self.record.writers.iter().all(|writer| is_reader(writer) || writer.permissions.covers(permissions))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.record.entries.is_empty()
    }

    pub(crate) fn runs(&self) -> u32 {
        self.record.runs
    }

    /// The entries strictly below `folder`.
    fn below<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a Entry)> {
        let after = self.record.entries.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder))
    }

    /// Each change. A folder that comes or goes is listed only if nothing in it is.
    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.record.entries.iter().filter_map(|(path, Entry { before, after, .. })| {
            let change = match (before, after) {
                (Some(_), Some(_)) => How::Modified,
                _ if self.below(path).next().is_some() => return None,
                (None, _) => How::Added,
                (_, None) => How::Deleted,
            };
            Some(Change { path, change })
        })
    }

    /// What is at the path of a change now, and what would be.
    pub fn contents(&self, path: &Path) -> [Option<Content>; 2] {
        let Some(Entry { before, after, .. }) = self.record.entries.get(path) else { return [None, None] };
        let real = self.record.project.join(path);
        let before = before.as_ref().map(|found| match real.read_link() {
            Ok(target) => Content::Link(target),
            Err(_) if found.is_folder() => Content::Folder { mode: found.mode },
            Err(_) => Content::File { at: real.clone(), mode: found.mode },
        });
        let after = after.as_ref().map(|node| match node {
            Node::File { number, mode, .. } => Content::File { at: self.file(*number), mode: *mode },
            Node::Link(target) => Content::Link(target.clone()),
            Node::Folder { mode } => Content::Folder { mode: *mode },
        });
        [before, after]
    }

    fn file(&self, number: u32) -> PathBuf {
        self.folder.join(number.to_string())
    }

    /// The folders on which a grant would have let the changes through.
    pub fn folders(&self) -> BTreeSet<PathBuf> {
        let outermost = |folders: BTreeSet<&Path>| {
            let is_outermost = |folder: &&&Path| folder.ancestors().skip(1).all(|above| !folders.contains(above));
            Vec::from_iter(folders.iter().filter(is_outermost).map(|folder| folder.to_path_buf()))
        };
        fn of_entry<'a>((path, entry): (&'a PathBuf, &Entry)) -> &'a Path {
            let is_folder =
                matches!(entry.after, Some(Node::Folder { .. })) && entry.before.as_ref().is_none_or(Found::is_folder);
            // Git changes its folder and the work tree together. With only one granted, a later "no" would part them.
            let work_tree = path.ancestors().find(|folder| folder.ends_with(".git")).and_then(Path::parent);
            work_tree.or(path.parent().filter(|_| !is_folder)).unwrap_or(path)
        }
        let mut folders = outermost(self.record.entries.iter().map(of_entry).collect());
        if folders.len() > MAX_FOLDERS {
            folders = outermost(folders.iter().filter_map(|folder| folder.iter().next().map(Path::new)).collect());
        }
        folders.iter().map(|folder| self.record.project.iter().chain(folder).collect()).collect()
    }

    /// Forgets the changes. The project stays as it is.
    pub fn discard(&self) -> Result<()> {
        self.disk.machine.state.apply([RECORDS.remove(&self.name)])?;
        std::fs::remove_dir_all(&self.folder).map_err(|error| Error::io("remove", &self.folder, &error))
    }
}
