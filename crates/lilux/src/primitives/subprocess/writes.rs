//! Where a tool's ungranted writes to the project go, and what becomes of them when it has ended.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    fs::{self, Metadata},
    path::{Path, PathBuf},
    time::SystemTime,
};

use lilux_sandbox::{Confinement, Layer};
use parking_lot::Mutex;

use super::{
    caches::{Caches, Sort, Store},
    exclusions::Exclusions,
};
use crate::{
    Call, Error, Result, Run,
    held::{Capture, Fate, Held, Writer},
    repository,
};

/// Within the scratch folder: what programs take for `~/.cache`.
pub(super) const HOME_CACHE: &str = ".cache";

/// The projects over which this system has refused to mount a layer.
static WITHOUT_LAYER: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub(super) fn note_refused_layer(project: &Path, cause: &str) {
    tracing::warn!("Writes to {} cannot be held, and will be refused: {cause}", project.display());
    WITHOUT_LAYER.lock().insert(project.into());
}

pub(super) struct Writes {
    project: PathBuf,
    pub(super) layer: Option<Layer>,
    store: Store,
    /// Where the caches are while the tool runs, and whether an earlier run left any.
    kept: PathBuf,
    had_caches: bool,
    home_cache: PathBuf,
    started: SystemTime,
    runs_seen: u32,
}

impl Writes {
    /// `folder` is the warden's.
    pub(super) fn prepare(run: &Run<'_>, project: &Path, folder: &Path, scratch: &Path, call: &Call) -> Result<Self> {
        let (library, granted) = (&call.library, &run.needs().permissions.write);
        let (store, kept, home_cache) =
            (Store::of(run.owner, project, library), folder.join("kept"), scratch.join(HOME_CACHE));
        let had_caches = store.take(&kept);
        let since = had_caches.then(|| kept.metadata().and_then(|found| found.modified()).ok()).flatten();
        if had_caches {
            let _ = fs::rename(kept.join(HOME_CACHE), &home_cache);
        }
        // A draft's tests run in a throwaway project, and there is no person to show their changes to.
        let is_held = lilux_sandbox::abilities().namespaces
            && !library.is_scratch()
            && granted.iter().all(|tree| !project.starts_with(tree))
            && !WITHOUT_LAYER.lock().contains(project);
        let (holding, mut layer) = (call.holding(), is_held.then(|| Layer::empty(project, folder)));
        let held = holding.as_ref().and_then(|holding| holding.held.as_ref());
        if let Some(layer) = &mut layer {
            let changes = kept.join("changes");
            if let Some(since) = since.filter(|_| changes.exists()) {
                let caches = Caches::of(project, library)?;
                let is_cache = |path: &Path| caches.sort_of(path, &changes.join(path)).is_some();
                // Caches that cannot be put in order are given up.
                if Held::tidy_kept(held, (&changes, project), "".as_ref(), since, &is_cache).is_ok() {
                    layer.changes = changes.clone();
                }
            }
            if let Some(held) = held.filter(|held| !held.is_empty()) {
                let earlier = layer.earlier.insert(folder.join("earlier"));
                held.write_layer(earlier).map_err(|error| Error::io("write", earlier, &error))?;
            }
        }
        let (started, runs_seen) = (SystemTime::now(), held.map_or(0, Held::runs));
        Ok(Self { project: project.into(), layer, store, kept, had_caches, home_cache, started, runs_seen })
    }

    /// Keeps the caches. With `holds`, also adds the other changes to the call's held ones.
    pub(super) fn settle(
        self,
        holds: bool,
        (confinement, exclusions): (&Confinement, &Exclusions),
        run: &Run<'_>,
        call: &Call,
    ) -> Result<Settled> {
        let is_used = |layer: &&Layer| fs::read_dir(&layer.changes).is_ok_and(|mut entries| entries.next().is_some());
        let (mut settled, mut has_caches) = (Ok(Settled::default()), self.had_caches);
        if let Some(layer) = self.layer.as_ref().filter(is_used) {
            let is_kept;
            (settled, is_kept) = self.sort_out(&layer.changes, holds, confinement, exclusions, run, call)?;
            let changes = self.kept.join("changes");
            if !is_kept {
                let _ = fs::rename(&changes, self.kept.with_file_name("given-up"));
            } else if layer.changes != changes {
                has_caches |= fs::create_dir_all(&self.kept).and_then(|()| fs::rename(&layer.changes, changes)).is_ok();
            }
        }
        if self.home_cache.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            has_caches |= fs::create_dir_all(&self.kept)
                .and_then(|()| fs::rename(&self.home_cache, self.kept.join(HOME_CACHE)))
                .is_ok();
        }
        if has_caches {
            self.store.put(&self.kept, !self.had_caches).unwrap_or_else(|error| call.warn(error));
        }
        settled
    }

    /// Also returns whether caches are left in `layer`, and nothing else is.
    fn sort_out(
        &self,
        layer: &Path,
        holds: bool,
        confinement: &Confinement,
        exclusions: &Exclusions,
        run: &Run<'_>,
        call: &Call,
    ) -> Result<(Result<Settled>, bool)> {
        let (project, library) = (&*self.project, &call.library);
        let (caches, output) = (Caches::of(project, library)?, RefCell::new(BTreeSet::new()));
        let fate = |path: &Path, found: &Metadata| {
            let (real, written) = (project.join(path), layer.join(path));
            // The warden mounts each granted file on an entry of the layer.
            let is_mount_point = confinement.guard.has_file(&real)
                && fs::read_dir(&written).map_or(true, |mut within| within.next().is_none());
            let is_index = || path.ends_with("index") && path.iter().any(|name| name == ".git");
            match caches.sort_of(path, &written) {
                _ if is_mount_point
                    || (is_index() && self.runs_seen == 0 && repository::stage_the_same([&real, &written])) =>
                {
                    Fate::Dropped
                }
                // It was kept before the tool had a grant there.
                Some(_) if confinement.write.iter().any(|tree| real.starts_with(tree)) => Fate::Dropped,
                Some(Sort::Output) if found.is_dir() || real.is_dir() => {
                    output.borrow_mut().insert(path.to_owned());
                    Fate::Kept
                }
                Some(_) => Fate::Kept,
                None => Fate::Held,
            }
        };
        let guard = std::cell::LazyCell::new(|| exclusions.guard(vec![project.into()]));
        let is_protected = |path: &Path, is_link: bool| {
            let (real, ours) = (project.join(path), library.disk().guarded());
            let mut fixed = guard.paths.iter().chain(&*ours).chain(&library.places().named);
            guard.protects(&real, project)
                || ours.iter().any(|ours| real.starts_with(ours))
                || (is_link && (path.iter().any(|name| name == ".git") || fixed.any(|fixed| fixed.starts_with(&real))))
        };
        let (started, runs_seen, max_mb) = (self.started, self.runs_seen, library.limits()?.held_mb);
        let capture = Capture { layer, project, started, runs_seen, max_mb, fate: &fate, is_protected: &is_protected };
        let hold = || {
            let mut holding = call.holding();
            let changed = capture.changed(holding.as_ref().and_then(|holding| holding.held.as_ref()))?;
            let mut settled = Settled { output: output.borrow().iter().cloned().collect(), ..Settled::default() };
            match changed.zip(holding.as_mut()) {
                Some((changed, holding)) if holds => {
                    let held = holding.get_or_start(project, call)?;
                    let left_out = held.add(changed, &capture, Writer::new(run.owner, &run.needs().permissions))?;
                    settled.left_out = left_out.iter().map(|path| project.join(path)).collect();
                    settled.has_changes = !held.is_empty();
                }
                changed => settled.has_changes = changed.is_some(),
            }
            Ok(settled)
        };
        Ok((hold(), capture.clear("".as_ref()).unwrap_or(false)))
    }
}

/// What a run wrote besides caches.
#[derive(Default)]
pub(super) struct Settled {
    pub(super) has_changes: bool,
    /// The protected paths that it changed, which are never applied.
    pub(super) left_out: Vec<PathBuf>,
    /// The folders of build output that stay out of the project.
    pub(super) output: Vec<PathBuf>,
}
