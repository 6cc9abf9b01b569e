//! The last failures of each folder's items, for the person who wants to know what is broken.

use lilux::{Call, Code, Digest, Library, Record, Result, Space, Table, shorten};
use serde::{Deserialize, Serialize};

/// By [`key`], oldest first.
const FAILURES: Table<Vec<Failure>> = Table::new("failures");
const KEPT: usize = 5;
const MAX_BYTES: usize = 1500;

/// The last failure of an item.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    /// The item's id.
    pub id: String,
    /// When, as in RFC 3339.
    pub time: String,
    /// Its code.
    pub code: Code,
    /// What the model was told, without secrets.
    pub error: String,
    /// The next step that it was given.
    pub hint: String,
    /// Whether the item has run well since. For a wrapped server's tool, any of that server's will do.
    pub is_mended: bool,
}

fn root(space: Space, library: &Library) -> Option<String> {
    Some(Digest::of([library.root(space)?.as_os_str().as_encoded_bytes()]).to_string()[..16].into())
}

fn key(id: &str, space: Space, library: &Library) -> Option<String> {
    Some(format!("{}/{}", root(space, library)?, id.split('/').next()?))
}

pub(super) fn note(record: &Record<'_>, call: &Call) -> Result<()> {
    let library = call.library();
    let Some(item) = record.item.filter(|item| record.action == "execute" && !library.is_draft(item)) else {
        return Ok(());
    };
    let (id, state) = (item.id().as_str(), library.state());
    let Some(key) = key(id, item.space(), library) else { return Ok(()) };
    let earlier = FAILURES.get(&key, state)?;
    let mut all = match record.failure {
        None if earlier.iter().flat_map(|all| all.iter()).all(|failure| failure.is_mended) => return Ok(()),
        _ => earlier.as_deref().cloned().unwrap_or_default(),
    };
    match record.failure {
        None => {
            let is_server = || library.define(item).is_ok_and(|own| own.executor.as_deref() == Some(lilux::chain::MCP));
            let mended = all.iter_mut().filter(|failure| !failure.is_mended && (failure.id == id || is_server()));
            if mended.map(|failure| failure.is_mended = true).count() == 0 {
                return Ok(());
            }
        }
        // The other codes tell of the caller or of the person, and not of the item.
        Some(error)
            if matches!(error.code(), Code::Failed | Code::Timeout | Code::TooLarge)
                && call.check_cancelled().is_ok() =>
        {
            let printed = error.data()["stderr"]
                .as_str()
                .or(error.data().as_str())
                .filter(|text| !error.to_string().contains(text));
            let printed = call.exit().redact_text(printed.unwrap_or_default());
            let said = call.exit().redact_text(&error.to_string());
            let said = said
                .split_inclusive(['.', '\n'])
                .filter(|sentence| !sentence.contains("in `data`"))
                .collect::<String>();
            let end = &printed[printed.ceil_char_boundary(printed.len().saturating_sub(MAX_BYTES))..];
            all.retain(|failure| failure.id != id);
            all.drain(..all.len().saturating_sub(KEPT - 1));
            all.push(Failure {
                id: id.into(),
                time: super::audit::now(),
                code: error.code(),
                error: format!("{}\n{end}", shorten(said.trim_end(), MAX_BYTES)).trim_end().into(),
                hint: shorten(&call.exit().redact_text(error.hint()), MAX_BYTES),
                is_mended: false,
            });
        }
        Some(_) => return Ok(()),
    }
    state.note(FAILURES.put(&key, &all)?)
}

/// Those of the items whose ids start as `id` does, oldest first.
pub(crate) fn of_folder(id: &str, space: Space, library: &Library) -> Result<Vec<Failure>> {
    let stored = key(id, space, library).map(|key| FAILURES.get(&key, library.state())).transpose()?.flatten();
    Ok(stored.as_deref().cloned().unwrap_or_default())
}

/// Those of one space.
pub(crate) fn of_space(space: Space, library: &Library) -> Result<Vec<Failure>> {
    let Some(root) = root(space, library) else { return Ok(Vec::new()) };
    Ok(FAILURES
        .all(library.state())?
        .into_iter()
        .filter(|(key, _)| key.starts_with(&root))
        .flat_map(|(_, all)| all)
        .collect())
}

/// The edit that forgets an extension's, as its removal or update must.
pub(crate) fn removal(name: &str, space: Space, library: &Library) -> Option<lilux::Edit> {
    key(name, space, library).map(|key| FAILURES.remove(&key))
}

/// Forgets those that came of a secret which has now been stored.
pub(crate) fn forget_lack_of(secret: &str, library: &Library) -> Result<()> {
    let (lack, mut edits) = (library.missing_secret(secret).to_string(), Vec::new());
    for (key, mut all) in FAILURES.all(library.state())? {
        if all.extract_if(.., |failure| failure.error.contains(&lack)).count() > 0 {
            edits.push(FAILURES.put(&key, &all)?);
        }
    }
    library.state().apply(edits).map(drop)
}
