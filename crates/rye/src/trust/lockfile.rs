//! Lockfiles pin a project tool's chain. They hold nothing of the machine, so they can be committed.
//! They can only stop a tool: a repository never supplies authority.

use std::path::PathBuf;

use lilux::{Chain, Code, Error, Library, Result, Space, request::Sign};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::approvals::{Pin, pins};
use crate::lockfile;

#[derive(Serialize, Deserialize)]
struct Lockfile {
    lockfile_version: u64,
    chain: Vec<Pin>,
}

fn path(chain: &Chain, library: &Library) -> Option<PathBuf> {
    let item = &chain.head().item;
    let root = library.root(Space::Project).filter(|_| chain.is_program() && item.space() == Space::Project)?;
    Some(root.join("lockfiles").join(item.kind()).join(format!("{}.json", item.id())))
}

fn sign_call(chain: &Chain, library: &Library) -> String {
    library.spell_call(Sign::of(&chain.head().item))
}

fn read(chain: &Chain, library: &Library) -> Result<Option<Vec<Pin>>> {
    let Some(path) = path(chain, library) else { return Ok(None) };
    let remedy = || format!("Write it afresh with: {}", sign_call(chain, library));
    Ok(lockfile::read(&path, 1 << 20, remedy, library)?.map(|lockfile: Lockfile| lockfile.chain))
}

/// The lockfile's path and new text, if it is out of date.
/// An item that kept its signature gets a new lockfile only if
/// there is an executor to pin, so that signing a teammate's work leaves the repository clean.
pub(super) fn update(chain: &Chain, is_newly_signed: bool, library: &Library) -> Result<Option<(PathBuf, Vec<u8>)>> {
    let Some(path) = path(chain, library) else { return Ok(None) };
    let pins = pins(chain, library);
    let is_current = match read(chain, library) {
        Ok(Some(pinned)) => pinned == pins,
        Ok(None) => !is_newly_signed && pins[1..].iter().all(|pin| pin.digest.is_none()),
        Err(error) if error.code() == Code::InvalidItem => false,
        Err(error) => return Err(error),
    };

    let text = format!("{:#}\n", json!(Lockfile { lockfile_version: lockfile::VERSION, chain: pins }));
    Ok((!is_current).then(|| (path, text.into())))
}

pub(super) fn check(chain: &Chain, library: &Library) -> Result<()> {
    let Some(pinned) = read(chain, library)? else { return Ok(()) };
    let actual = pins(chain, library);
    let Some((index, (was, now))) = pinned.iter().zip(&actual).enumerate().find(|(_, (was, now))| was != now) else {
        return Ok(());
    };
    let spell = |pin: &Pin| {
        let digest: String = pin.digest.iter().flat_map(|digest| digest.chars().take(12)).collect();
        let facts = [&pin.source.to_string(), pin.version.as_deref().unwrap_or(""), &digest].join(" ");
        format!("`{}` ({})", pin.id, facts.split_whitespace().collect::<Vec<_>>().join(", "))
    };
    let what = if index == 0 { "The tool".into() } else { format!("The runtime of `{}`", actual[0].id) };
    let message = format!("{what} differs from its lockfile: it was {}, and is now {}.", spell(was), spell(now));
    Err(Error::new(
        Code::Modified,
        message,
        format!("Review `{}` with `load`. To accept it: {}", now.id, sign_call(chain, library)),
    ))
}
