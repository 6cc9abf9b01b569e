//! Gets vectors ready without making a search wait, and says why when they are not.

mod backend;
mod fill;
mod local;

mod postgres;
mod remote;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use lilux_search::{Meaning, Model};
use parking_lot::{Condvar, Mutex};

pub(super) use self::backend::Backend;
use self::backend::Choice;
pub(super) use self::local::unused_models;
use super::SharedIndex;
use crate::{
    Call, Client, Code, Error, Library, Overwrite, Result,
    error::shorten,
    reply::{Method, SearchType},
};

/// How long a search waits for a model and vectors that are on disk already.
const WARM_UP: Duration = Duration::from_millis(200);
/// Keywords find little across languages, so searches wait until the second model has been at work for this long.
const FOREIGN_PATIENCE: Duration = Duration::from_secs(20);
/// In the cache. It tells `index` that someone has searched in another language.
const NEED_FILE: &str = "vectors/multilingual";
/// How long a back end that failed is left alone.
const RESPITE: Duration = Duration::from_secs(15);
/// A search embeds this many texts itself, so that a few edits do not cost it its vectors. A
/// command has no background, and takes on more.
const INLINE_TEXTS: usize = 8;
const COMMAND_TEXTS: usize = 256;

/// Why a search is by keyword alone.
#[derive(Clone)]
pub(super) enum KeywordOnly {
    TurnedOff,
    NotYet(String),
    Failure(String),
}

impl KeywordOnly {
    /// How a search is done, given whether the vectors are at hand.
    pub(super) fn method<T>(vectors: &Result<T, Self>) -> Method {
        let mut method = Method::default();
        match vectors {
            Ok(_) => method.search_type = SearchType::Hybrid,
            Err(Self::TurnedOff) => {}
            Err(Self::NotYet(why)) => method.notice = Some(shorten(&format!("Searched by keyword only: {why}."), 300)),
            Err(Self::Failure(why)) => method.warning = Some(shorten(&format!("Searched by keyword only. {why}"), 300)),
        }
        method
    }
}

#[derive(Default)]
struct Work {
    backend: Option<Arc<Backend>>,
    /// When the back end last failed, and why, without secrets.
    failure: Option<(Instant, String)>,
    /// Folders for the background thread to fill, each with the library that can read it.
    queue: Vec<(SharedIndex, Library)>,
    /// When the background thread started, if it runs.
    running: Option<Instant>,
    /// Set while the work is the slow sort: what, and how far along.
    slow: Option<String>,
}

pub(super) struct Vectors {
    model: Model,
    choice: OnceLock<Option<Choice>>,
    has_background: AtomicBool,
    work: Mutex<Work>,
    changed: Condvar,
    /// Held while a back end starts, so that only one does.
    starting: Mutex<()>,
}

/// The background thread's stand-in for a client: progress becomes the notice that searches give.
struct Notices(Library, Model);

impl Client for Notices {
    fn name(&self) -> String {
        "indexer".into()
    }

    fn progress(&self, task: &str, done: usize, total: usize) {
        let vectors = self.0.shared().service::<super::State>().of(self.1);
        vectors.work.lock().slow = Some(format!("{task} in the background ({done} of {total})"));
        vectors.changed.notify_all();
    }
}

impl Vectors {
    pub(super) fn new(model: Model) -> Self {
        let (choice, has_background, work, changed, starting) = Default::default();
        Self { model, choice, has_background, work, changed, starting }
    }

    pub(super) fn is_on(&self, library: &Library) -> bool {
        self.choice(library).is_some()
    }

    pub(super) fn was_needed(&self, library: &Library) -> bool {
        library.places().cache.join(NEED_FILE).exists()
    }

    pub(super) fn note_need(&self, library: &Library) {
        if !self.was_needed(library) {
            let _ = library.disk().write_anywhere(&library.places().cache.join(NEED_FILE), b"", Overwrite::Yes);
        }
    }

    pub(super) fn work_in_background(&self) {
        self.has_background.store(true, Ordering::Relaxed);
    }

    fn choice(&self, library: &Library) -> Option<&Choice> {
        self.choice.get_or_init(|| Choice::of(self.model, library)).as_ref()
    }

    /// The model and the store, unless vectors are turned off.
    pub(super) fn describe(&self, library: &Library) -> Option<(String, &'static str)> {
        self.choice(library).map(|choice| (choice.model().into(), choice.store()))
    }

    fn backend(&self, choice: &Choice, call: &Call) -> Result<Arc<Backend>> {
        let _alone = self.starting.lock();
        let known = self.work.lock().backend.clone();
        let backend = known.map_or_else(|| Backend::start(choice, call).map(Arc::new), Ok)?;
        self.work.lock().backend = Some(backend.clone());
        Ok(backend)
    }

    fn fail(&self, error: Error, call: &Call) -> KeywordOnly {
        let why = call.library.secrets().redact(&format!("{error} {}", error.hint()));
        if call.check_cancelled().is_ok() {
            tracing::warn!("Search is by keyword only for now. {why}");
            self.work.lock().failure = Some((Instant::now(), why.clone()));
        }
        KeywordOnly::Failure(why)
    }

    fn recent_failure(&self) -> Option<KeywordOnly> {
        let work = self.work.lock();
        let (_, why) = work.failure.as_ref().filter(|(time, _)| time.elapsed() < RESPITE)?;
        Some(KeywordOnly::Failure(why.clone()))
    }

    /// Starts loading the model while the keyword index is brought up to date. Returns the time.
    pub(super) fn warm_up(&self, call: &Call) -> Instant {
        let is_cold = self.choice(&call.library).is_some() && self.work.lock().backend.is_none();
        if is_cold && self.has_background.load(Ordering::Relaxed) && self.recent_failure().is_none() {
            self.enqueue(&[], &call.library);
        }
        Instant::now()
    }

    /// The back end, if every item on `folders` has its vectors.
    pub(super) fn prepare(
        &self,
        folders: &[SharedIndex],
        started: Instant,
        call: &Call,
    ) -> Result<Arc<Backend>, KeywordOnly> {
        let choice = self.choice(&call.library).ok_or(KeywordOnly::TurnedOff)?;
        self.recent_failure().map_or(Ok(()), Err)?;
        let backlog = || folders.iter().map(|folder| folder.read().waiting(self.model).len()).sum::<usize>();
        let fill =
            |backend: &Backend, most| folders.iter().try_for_each(|folder| fill::fill(folder, backend, most, call));
        if !self.has_background.load(Ordering::Relaxed) {
            let advice = || {
                KeywordOnly::NotYet(format!(
                    "the vectors are not ready. To make them, run: {}",
                    call.library.spell_command(&["index"])
                ))
            };
            let backend = choice.is_at_hand(&call.library).then(|| self.backend(choice, call)).ok_or_else(advice)?;
            let backend = backend
                .and_then(|backend| fill(&backend, COMMAND_TEXTS).map(|()| backend))
                .map_err(|error| self.fail(error, call))?;
            return if backlog() == 0 { Ok(backend) } else { Err(advice()) };
        }
        let idle = Some(self.work.lock()).filter(|work| work.running.is_none()).and_then(|work| work.backend.clone());
        if let Some(backend) = idle.filter(|_| (1..=INLINE_TEXTS).contains(&backlog())) {
            fill(&backend, INLINE_TEXTS).map_err(|error| self.fail(error, call))?;
        }
        let is_ready = || backlog() == 0 && self.work.lock().backend.is_some();
        if !is_ready() {
            self.enqueue(folders, &call.library);
            let (mut work, is_patient) = (self.work.lock(), self.model == Model::Multilingual);
            let until = work.running.filter(|_| is_patient).map_or(started + WARM_UP, |since| since + FOREIGN_PATIENCE);
            self.changed.wait_while_until(
                &mut work,
                |work| work.running.is_some() && (is_patient || work.slow.is_none()),
                until,
            );
            drop(work);
            self.recent_failure().map_or(Ok(()), Err)?;
        }
        let (is_ready, work) = (is_ready(), self.work.lock());
        let not_yet = || {
            KeywordOnly::NotYet(
                work.slow.clone().unwrap_or_else(|| "the embedding model and its vectors are loading".into()),
            )
        };
        work.backend.clone().filter(|_| is_ready).ok_or_else(not_yet)
    }

    pub(super) fn meanings(
        &self,
        backend: &Backend,
        queries: &[String],
        call: &Call,
    ) -> Result<Vec<Arc<Meaning>>, KeywordOnly> {
        backend.of_queries(queries, call).map_err(|error| self.fail(error, call))
    }

    /// Does all that is left, on the caller's time.
    pub(super) fn complete(&self, folders: &[SharedIndex], call: &Call) -> Result<()> {
        let Some(choice) = self.choice(&call.library) else { return Ok(()) };
        let filled = self
            .backend(choice, call)
            .and_then(|backend| folders.iter().try_for_each(|folder| fill::fill(folder, &backend, usize::MAX, call)));
        self.work.lock().failure = None;
        lilux_sandbox::release_memory();
        filled.map_err(|error| {
            let message = call
                .library
                .secrets()
                .redact(&format!("Keyword search is up to date, but the vectors are not. {error}"));
            Error::new(Code::Failed, message, error.hint())
        })
    }

    fn enqueue(&self, folders: &[SharedIndex], library: &Library) {
        let mut work = self.work.lock();
        for folder in folders {
            if !work.queue.iter().any(|(queued, _)| Arc::ptr_eq(queued, folder)) {
                work.queue.push((folder.clone(), library.clone()));
            }
        }
        if work.running.is_none() {
            work.running = Some(Instant::now());
            let (call, model) =
                (Call::new(library.clone(), Arc::new(Notices(library.clone(), self.model))), self.model);
            std::thread::spawn(move || call.index().state.of(model).run(&call));
        }
    }

    fn run(&self, call: &Call) {
        let Some(choice) = self.choice(&call.library) else { return };
        let mut outcome = self.backend(choice, call);
        loop {
            if let Err(error) = &outcome {
                self.fail(error.clone(), call);
            }
            let mut work = self.work.lock();
            let (Ok(backend), Some((folder, library))) = (outcome, work.queue.pop()) else {
                (work.queue, work.running, work.slow) = (Vec::new(), None, None);
                self.changed.notify_all();
                drop(work);
                return lilux_sandbox::release_memory();
            };
            drop(work);
            let mut call = call.clone();
            call.library = library;
            outcome = fill::fill(&folder, &backend, usize::MAX, &call).map(|()| backend);
        }
    }
}
