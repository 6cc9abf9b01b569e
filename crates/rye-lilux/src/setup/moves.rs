//! What `--move` has taken out of a client's files, and the way back.
//!
//! A move is recorded before its file is replaced, and forgotten after that is restored. So after a kill at any point,
//! each server is in the client, or in the library with a record that leads back.

use std::path::PathBuf;

use lilux::{Code, Digest, Error, Library, Result, Table};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smith::clients::Client;

use super::{edit::Settings, file::File};

/// By the path of the copy.
const MOVES: Table<Move> = Table::new("moves");

/// It holds no part of an entry, since that may be a secret.
#[derive(Serialize, Deserialize)]
struct Move {
    client: String,
    file: PathBuf,
    /// The file as it was.
    copy: PathBuf,
    /// The digest of the file as the move left it.
    after: String,
    /// The keys of each entry that was taken out.
    servers: Vec<Vec<String>>,
    /// The keys and the digest of this program's entry, if the move added it.
    added: Option<(Vec<String>, String)>,
}

fn digest(text: impl ToString) -> String {
    Digest::of([text.to_string()]).to_string()
}

/// To be called before `file` is replaced by `after`. `added` are the keys of a new entry for this program.
pub(super) fn record(
    client: &Client,
    (file, copy): (&File, PathBuf),
    after: &Settings,
    servers: Vec<Vec<String>>,
    added: Option<&[String]>,
    library: &Library,
) -> Result<()> {
    let added = added.map(|keys| (keys.into(), digest(after.get(keys))));
    let made = Move {
        client: client.name.clone(),
        file: file.path.clone(),
        copy,
        after: digest(after.text()),
        servers,
        added,
    };
    MOVES.set(&made.copy.to_string_lossy(), &made, library.state())
}

/// Undoes each move of the client, the last first. With `only`, those of that file. Returns what to tell the person.
pub(super) fn undo(client: &Client, only: Option<&File>, is_toml: bool, library: &Library) -> Result<Vec<String>> {
    let mut all = MOVES.all(library.state())?;
    all.retain(|(_, made)| made.client == client.name && only.is_none_or(|file| file.path == made.file));
    let (mut lines, mut gone) = (Vec::new(), Vec::new());
    for (key, Move { file, copy, after, servers, added, .. }) in all.into_iter().rev() {
        let (now, before) = (File::read(&file, is_toml)?, File::read(&copy, is_toml)?);
        let Some(mut text) = before.text.clone() else {
            gone.push(format!("The copy {} is gone, so its servers are not put back.", copy.display()));
            continue;
        };
        let mut restored = servers.clone();
        if now.text.as_ref().is_some_and(|now| digest(now) != after && *now != text) {
            let (mut settings, mut earlier) = (now.settings()?, before.settings()?);
            restored.clear();
            for keys in servers {
                match settings.get(&keys) {
                    Value::Null => settings
                        .restore(&keys, &mut earlier)
                        .map(|()| restored.push(keys))
                        .map_err(|cause| now.fault(cause))?,
                    same if same == earlier.get(&keys) => {}
                    _ => lines.push(format!(
                        "Your later {:?} stays. The earlier one is in {}.",
                        keys[keys.len() - 1],
                        copy.display()
                    )),
                }
            }
            let is_untouched = |(keys, entry): &(Vec<String>, String)| digest(settings.get(keys)) == *entry;
            added
                .filter(is_untouched)
                .iter()
                .try_for_each(|(keys, _)| settings.remove(keys))
                .map_err(|cause| now.fault(cause))?;
            text = settings.text();
        }
        if now.text.as_ref() != Some(&text) {
            now.check_writable().and_then(|()| now.replace(&text, library))?;
        }
        library.state().apply([MOVES.remove(&key)])?;
        let names = Vec::from_iter(restored.iter().filter_map(|keys| keys.last()));
        lines.push(format!("Put {names:?} back in {}.", file.display()));
    }
    if lines.is_empty() && !gone.is_empty() {
        return Err(Error::new(Code::NotFound, gone.join("\n"), "Add the servers to the client again."));
    }
    lines.append(&mut gone);
    lines.push(match lines.is_empty() {
        true => "No server of that client has been moved.".into(),
        false => "Restart the client. The library has those servers too, until you `remove` them.".into(),
    });
    Ok(lines)
}
