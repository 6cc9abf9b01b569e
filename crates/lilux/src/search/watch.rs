//! Knows, without looking, that nothing in a folder has changed.
//!
//! The kernel queues an inotify event before the edit's system call returns, and the queue is read
//! at the start of each search, so no edit can be missed by a search that follows it. A watcher
//! thread could not promise that. Where there is no inotify, or it cannot see every edit, a watch is
//! never quiet and each search compares timestamps instead.

#[cfg(target_os = "linux")]
pub(super) use linux::Watch;

#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub(super) struct Watch;

#[cfg(not(target_os = "linux"))]
impl Watch {
    pub(super) fn restart(&mut self, _root: &std::path::Path) {}

    pub(super) fn add(&mut self, _path: &std::path::Path) {}

    pub(super) fn is_quiet(&self, _root: &std::path::Path) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        collections::HashMap,
        mem::MaybeUninit,
        os::{fd::OwnedFd, unix::fs::MetadataExt},
        path::Path,
        sync::{
            Arc, LazyLock, Weak,
            atomic::{AtomicBool, Ordering},
        },
    };

    use parking_lot::Mutex;
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    /// One for the process, since a user has only 128 by default.
    static QUEUE: LazyLock<Option<OwnedFd>> =
        LazyLock::new(|| inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok());
    static WATCHERS: LazyLock<Mutex<HashMap<i32, Vec<Weak<AtomicBool>>>>> = LazyLock::new(Mutex::default);

    #[derive(Default)]
    pub(in super::super) struct Watch {
        is_quiet: Arc<AtomicBool>,
        root: Option<(u64, u64)>,
    }

    /// Catches the root's being made, or swapped by a change further up.
    fn identity(root: &Path) -> Option<(u64, u64)> {
        root.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
    }

    fn drain() {
        let Some(queue) = &*QUEUE else { return };
        let (mut watchers, mut buffer) = (WATCHERS.lock(), [MaybeUninit::uninit(); 8192]);
        let mut events = inotify::Reader::new(queue, &mut buffer);
        let wake = |flags: Vec<Weak<AtomicBool>>| {
            flags.iter().filter_map(Weak::upgrade).for_each(|flag| flag.store(false, Ordering::SeqCst))
        };
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                watchers.drain().for_each(|(_, flags)| wake(flags));
            }
            watchers.remove(&event.wd()).into_iter().for_each(wake);
        }
    }

    impl Watch {
        /// Starts afresh. Each folder must be added before it is read.
        pub(in super::super) fn restart(&mut self, root: &Path) {
            drain();
            *self = Self { is_quiet: Arc::new(AtomicBool::new(true)), root: identity(root) };
        }

        pub(in super::super) fn add(&mut self, path: &Path) {
            if self.root.is_none() {
                return;
            }
            let changes =
                WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::MOVE;
            let changes = changes | WatchFlags::CLOSE_WRITE | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
            let is_local = crate::places::is_on_local_disk(path);
            let mut watchers = WATCHERS.lock();
            match QUEUE.as_ref().filter(|_| is_local).and_then(|queue| inotify::add_watch(queue, path, changes).ok()) {
                Some(watch) => {
                    let flags = watchers.entry(watch).or_default();
                    flags.retain(|flag| flag.strong_count() > 0);
                    flags.push(Arc::downgrade(&self.is_quiet));
                }
                None => self.is_quiet.store(false, Ordering::SeqCst),
            }
        }

        pub(in super::super) fn is_quiet(&self, root: &Path) -> bool {
            drain();
            self.is_quiet.load(Ordering::SeqCst) && identity(root) == self.root
        }
    }
}
