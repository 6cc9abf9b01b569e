//! An interpreter's own word on where it is. Asking once spares every call a version manager's shim, which can take
//! ten times as long as the interpreter.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Call, Canonical, Digest, Overwrite, places::real_path, stamp::Stamp};

const PATIENCE: Duration = Duration::from_secs(20);
/// In the cache, which no tool can write.
const FOLDER: &str = "interpreters-v1";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Located {
    pub(super) program: PathBuf,
    pub(super) read: Vec<PathBuf>,
    pub(super) env: BTreeMap<String, String>,
}

/// An answer, for the next server.
#[derive(Serialize, Deserialize)]
struct Kept {
    circumstances: String,
    located: Located,
}

/// `arguments` make the program print a [`Located`].
pub(super) fn locate(program: &Path, arguments: &[String], call: &Call) -> Option<Arc<Located>> {
    static KNOWN: LazyLock<Mutex<HashMap<PathBuf, Arc<Located>>>> = LazyLock::new(Mutex::default);
    if let Some(known) = KNOWN.lock().get(program).filter(|known| known.program.exists()) {
        return Some(known.clone());
    }
    let mut located = recall_or_ask(program, arguments, call)?;
    located.read = located.read.iter().filter_map(|path| path.canonical().ok()).collect();
    let located = Arc::new(located);
    KNOWN.lock().insert(program.into(), located.clone());
    Some(located)
}

fn recall_or_ask(program: &Path, arguments: &[String], call: &Call) -> Option<Located> {
    let name = Digest::of([program.as_os_str().as_encoded_bytes()]).to_string();
    let (disk, file) = (call.library.disk(), call.library.places().cache.join(FOLDER).join(&name[..32]));
    let now = circumstances(program, arguments);
    let kept = disk.read(&file, 1 << 16).ok().and_then(|bytes| serde_json::from_slice::<Kept>(&bytes).ok());
    if let Some(kept) = kept.filter(|kept| Some(&kept.circumstances) == now.as_ref()) {
        return Some(kept.located);
    }
    let located: Located = serde_json::from_slice(&ask(program, arguments, call)?).ok()?;
    // A shim chooses by settings that we do not know, so each server asks it anew.
    if let Some(circumstances) = now.filter(|_| real_path(&located.program) == real_path(program)) {
        let kept = serde_json::to_vec(&Kept { circumstances, located: located.clone() }).ok()?;
        // A cache that cannot be written costs only time.
        let _ = disk.write_anywhere(&file, &kept, Overwrite::Yes);
    }
    Some(located)
}

/// All that the answer of a real interpreter depends on. `None` while its file is too fresh to tell a change.
fn circumstances(program: &Path, arguments: &[String]) -> Option<String> {
    let file = (real_path(program), Stamp::of(&program.metadata().ok()?)?);
    let environments = program.ancestors().skip(1).take(2).map(|folder| std::fs::read(folder.join("pyvenv.cfg")).ok());
    let counts = |name: &str| ["HOME", "APPDATA", "USERPROFILE"].contains(&name) || name.starts_with("PYTHON");
    let variables = BTreeMap::from_iter(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(counts)));
    Some(Digest::of([format!("{:?}", (file, Vec::from_iter(environments), variables, arguments))]).to_string())
}

/// Runs one of the person's own programs outside the sandbox, to learn where something is.
pub(super) fn ask(program: &Path, arguments: &[impl AsRef<std::ffi::OsStr>], call: &Call) -> Option<Vec<u8>> {
    let output = async {
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        Ok(tokio::time::timeout(PATIENCE, command.output()).await)
    };
    Some(call.wait(output).ok()?.ok()?.ok()?.stdout)
}
