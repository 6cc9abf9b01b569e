//! Tells in which folders entries have come or gone, without looking at them.
//!
//! The kernel queues an inotify event before the change's system call returns, so a call that
//! follows a change cannot miss it.

#[cfg(target_os = "linux")]
pub(super) use linux::Watch;

/// Without inotify no folder is watched, and each is compared by its timestamp.
#[cfg(not(target_os = "linux"))]
pub(super) struct Watch;

#[cfg(not(target_os = "linux"))]
impl Watch {
    pub(super) fn new() -> Option<Self> {
        None
    }

    pub(super) fn add(&mut self, _: &std::path::Path) -> Option<i32> {
        None
    }

    pub(super) fn remove(&mut self, _: i32, _: &std::path::Path) {}

    pub(super) fn drain(&mut self, _: impl FnMut(&std::path::Path, Option<&std::ffi::OsStr>)) {}
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        collections::HashMap,
        ffi::OsStr,
        mem::MaybeUninit,
        os::{fd::OwnedFd, unix::ffi::OsStrExt},
        path::{Path, PathBuf},
    };

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    pub(in super::super) struct Watch {
        queue: OwnedFd,
        /// One folder has two paths while a move is being noticed, or under a bind mount.
        folders: HashMap<i32, Vec<PathBuf>>,
        most: usize,
    }

    impl Watch {
        pub(in super::super) fn new() -> Option<Self> {
            let limit: usize =
                std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?.trim().parse().ok()?;
            let queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
            // The person's editor and other servers draw on the same limit.
            Some(Self { queue, folders: HashMap::new(), most: limit / 4 })
        }

        /// `None` if the folder cannot be watched.
        pub(in super::super) fn add(&mut self, folder: &Path) -> Option<i32> {
            let changes = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::DELETE_SELF;
            let is_possible = self.folders.len() < self.most && crate::places::is_on_local_disk(folder);
            let flags = changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            let watch = is_possible.then(|| inotify::add_watch(&self.queue, folder, flags).ok())??;
            let paths = self.folders.entry(watch).or_default();
            paths.retain(|path| path != folder);
            paths.push(folder.into());
            Some(watch)
        }

        pub(in super::super) fn remove(&mut self, watch: i32, folder: &Path) {
            let paths = self.folders.entry(watch).or_default();
            paths.retain(|path| path != folder);
            if paths.is_empty() {
                self.folders.remove(&watch);
                // This fails only if the folder has gone, and its watch with it.
                let _ = inotify::remove_watch(&self.queue, watch);
            }
        }

        /// Reports each change since the last time: the folder, and the name if only one file came or went.
        pub(in super::super) fn drain(&mut self, mut changed: impl FnMut(&Path, Option<&OsStr>)) {
            let mut buffer = [MaybeUninit::uninit(); 8192];
            let mut events = inotify::Reader::new(&self.queue, &mut buffer);
            while let Ok(event) = events.next() {
                if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                    self.folders.values().flatten().for_each(|folder| changed(folder, None));
                }
                let file = event.file_name().filter(|_| !event.events().contains(ReadFlags::ISDIR));
                let file = file.map(|name| OsStr::from_bytes(name.to_bytes()));
                self.folders.get(&event.wd()).into_iter().flatten().for_each(|folder| changed(folder, file));
            }
        }
    }
}
