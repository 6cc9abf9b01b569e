//! Gathers the held writes of one call and of all that it calls, and settles them at its end.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};

use super::Request;
use crate::{Call, Error, Object, Permissions, Result, held::Held};

/// A result lists no more changes than this.
const MAX_LISTED: usize = 200;

/// What a call and all that it calls have written without a grant.
pub(crate) struct Holding {
    asked: String,
    /// Set for a directive's run, whose later calls find the changes again.
    name: Option<String>,
    pub(crate) held: Option<Held>,
}

impl Holding {
    pub(super) fn new(asked: &str) -> Arc<Mutex<Self>> {
        Mutex::new(Self { asked: asked.into(), name: None, held: None }).into()
    }

    pub(crate) fn get_or_start(&mut self, project: &Path, call: &Call) -> Result<&mut Held> {
        let held = match self.held.take() {
            Some(held) => held,
            None => Held::new(self.name.as_deref(), &self.asked, project, call.library.disk())?,
        };
        Ok(self.held.insert(held))
    }
}

/// The fields that list the changes in a result.
fn listed(held: &Held) -> Object {
    let total = held.changes().count();
    let changes = ("changes".into(), serde_json::json!(Vec::from_iter(held.changes().take(MAX_LISTED))));
    [changes].into_iter().chain((total > MAX_LISTED).then(|| ("total_changes".into(), total.into()))).collect()
}

fn with_fields(error: Error, fields: Object) -> Error {
    let name = |name: &str| if name == "hint" { "then".into() } else { name.to_owned() };
    fields
        .into_iter()
        .filter(|(field, _)| field != "status")
        .fold(error, |error, (field, value)| error.with(&name(&field), value))
}

impl Call {
    pub(crate) fn holding(&self) -> Option<MutexGuard<'_, Holding>> {
        self.holding.as_deref().map(Mutex::lock)
    }

    /// Has this call go on with the changes that an earlier one held under `name`, which has only letters and digits.
    pub fn hold_writes_as(&self, name: &str) -> Result<()> {
        if let Some(mut holding) = self.holding().filter(|holding| holding.name.is_none() && holding.held.is_none()) {
            (holding.name, holding.held) = (Some(name.into()), Held::named(name, self.library.disk())?);
        }
        Ok(())
    }

    /// If one of `tools` is what was asked for, whatever this call executes settles its own writes, under its own name.
    pub fn leaving_writes_to_callees(mut self, tools: &[&str]) -> Self {
        self.holding.take_if(|holding| tools.contains(&holding.lock().asked.as_str()));
        self
    }

    /// Where this call finds the project's file or folder at `path`: elsewhere, if a write to it is held.
    pub fn with_held_writes(&self, path: &Path) -> PathBuf {
        let stand_in = || self.holding()?.held.as_ref()?.stand_in(path.strip_prefix(self.library.project()?).ok()?);
        stand_in().unwrap_or_else(|| path.into())
    }

    /// The paths in the project's `folder` that held writes add or change.
    pub fn held_in(&self, folder: &Path) -> Vec<PathBuf> {
        let within = self.library.project().and_then(|project| folder.strip_prefix(project).ok());
        let paths =
            |within| Some(self.holding()?.held.as_ref()?.names_in(within).map(|name| folder.join(name)).collect());
        within.and_then(paths).unwrap_or_default()
    }

    /// Asks about the changes so far, unless `reader` wrote them, or their writers could themselves do all that `permissions` allow. A
    /// program with more rights would otherwise run what a tool without them wrote, which nobody has reviewed.
    pub(crate) fn settle_writes_before(&self, reader: Option<&crate::Chain>, permissions: &Permissions) -> Result<()> {
        let held = self
            .holding()
            .and_then(|mut holding| holding.held.take_if(|held| !held.is_written_with(reader, permissions)));
        held.map_or(Ok(()), |held| self.decide(&held).map_err(|error| with_fields(error, listed(&held))))
    }

    fn decide(&self, held: &Held) -> Result<()> {
        if held.is_empty() {
            return held.discard();
        }
        self.check_cancelled()?;
        if held.replace_earlier()? {
            self.warn(
                "These changes replace those of an earlier call to the same files, which were held and never applied.",
            );
        }
        self.policy("apply changes")?.authorize(Request::Apply { held }, self)
    }

    /// Puts the one question at the end of a call, and adds what became of the changes to its `fields` or its error.
    pub(super) fn settle_writes<T>(&self, outcome: Result<(T, Object)>) -> Result<(T, Object)> {
        let Some(held) = self.holding().and_then(|mut holding| holding.held.take()) else { return outcome };
        let changes = if held.is_empty() { Object::new() } else { listed(&held) };
        match (outcome, self.decide(&held)) {
            (Ok((status, fields)), Ok(())) => Ok((status, fields.into_iter().chain(changes).collect())),
            (Ok((_, fields)), Err(error)) => Err(with_fields(error, fields.into_iter().chain(changes).collect())),
            (Err(failure), Ok(())) => Err(with_fields(failure, changes)),
            (Err(failure), Err(error)) => {
                let fate = match error.to_json()["command"].as_str() {
                    Some(command) => format!("They are held. To apply them, the person runs: {command}"),
                    None => error.to_string(),
                };
                Err(with_fields(failure, changes).with("changes_not_applied", fate))
            }
        }
    }
}
