//! Recognizes a sandbox denial in what a failed tool printed, and names the permission to declare.
//!
//! The kernel does not tell an unprivileged process what it denied, so this reads error messages.
//! It only ever shapes a hint, and a wrong hint sends a model asking for authority: when in doubt,
//! it names no path.

use std::path::{Path, PathBuf};

use lilux_sandbox::{Confinement, Job};
use serde_json::{Value, json};

use super::relay::Relay;
use crate::{Library, Network, Permissions, places::real_path};

const READ_ONLY: [&str; 2] = ["Read-only file system", "EROFS"];
const DENIED: [&str; 2] = ["Permission denied", "EACCES"];
const NO_NETWORK: [&str; 14] = [
    "fetch failed",
    "ENOTFOUND",
    "EAI_AGAIN",
    "[Errno 1] Operation not permitted",
    "socket: Operation not permitted",
    "connect EPERM",
    "name resolution",
    "Could not resolve",
    "getaddrinfo",
    "Network is unreachable",
    "Connection refused",
    "ECONNREFUSED",
    "connect to server",
    "unable to resolve host",
];

fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

pub(super) enum Denial {
    /// The permissions that would allow it.
    Of(Value),
    Unclear(&'static str),
}

pub(super) fn find(text: &str, job: &Job, granted: &Permissions, relay: &Relay, library: &Library) -> Option<Denial> {
    let confinement = job.confinement.as_ref()?;
    let (refused, scratch) = (relay.refused(), confinement.scratch.to_string_lossy());
    let is_missing_at_home = |line: &str| line.contains(&*scratch) && line.contains("No such file");
    let wanted = if !refused.is_empty() {
        json!({"network": refused})
    } else if text.contains("Author identity unknown") {
        json!({"read": ["~/.gitconfig"]})
    } else if let Some(line) = text.lines().rev().find(|line| mentions(line, &READ_ONLY) || mentions(line, &DENIED)) {
        let vague =
            "If the sandbox denied a file that the tool needs, declare it in the tool's `read` or `write` permissions.";
        match file_permission(line, job, confinement, library) {
            Some(wanted) => wanted,
            None => return Some(Denial::Unclear(vague)),
        }
    } else if granted.network != Network::Any && mentions(text, &NO_NETWORK) {
        json!({"network": ["HOST:PORT"]})
    } else if job.env.iter().any(|(name, value)| name == "HOME" && *value == scratch)
        && text.lines().any(is_missing_at_home)
    {
        return Some(Denial::Unclear(
            "In the sandbox `~` is an empty folder, until the tool declares a `read` or `write` path under `~`.",
        ));
    } else {
        return None;
    };
    Some(Denial::Of(wanted))
}

impl Denial {
    fn advice(&self, library: &Library, remedy: impl Fn(&Value) -> String) -> String {
        match self {
            Self::Unclear(advice) => (*advice).into(),
            Self::Of(wanted) => match Permissions::parse(wanted).map(|wanted| wanted.resolve(library)) {
                Ok(Err(never)) => format!("The sandbox denied this, and no permission allows it. {never}"),
                _ => format!("The sandbox seems to have denied this. {}", remedy(wanted)),
            },
        }
    }

    /// For a tool that its caller can edit.
    pub(super) fn for_author(&self, library: &Library) -> String {
        self.advice(library, |wanted| {
            let varying = " For a file whose name varies, ask for its folder, or use $TMPDIR.";
            format!(
                "If the tool needs it, add {wanted} to its permissions (`PERMISSIONS` or `permissions:`), sign it, \
                 and call again; the person will be asked to approve.{}",
                if wanted["write"].is_null() { "" } else { varying }
            )
        })
    }

    /// For a server that was imported as the extension `name`.
    pub(super) fn for_importer(&self, name: &str, library: &Library) -> String {
        self.advice(library, |wanted| {
            let flags = [("read", "--read"), ("write", "--write"), ("network", "--allow-host")];
            let entries = |(key, flag)| {
                wanted[key].as_array().into_iter().flatten().flat_map(move |own| [Some(flag), own.as_str()])
            };
            let mut words: Vec<_> = flags.into_iter().flat_map(entries).flatten().collect();
            // A file that is not there yet is often a temporary one, with another name next time.
            if let ["--write", path] = &mut words[..] {
                let folder = Path::new(*path).parent().filter(|folder| !Path::new(*path).exists() && folder.is_dir());
                let is_narrow = |folder: &&Path| folder.is_absolute() && !library.places().home.starts_with(folder);
                *path = folder.filter(is_narrow).and_then(Path::to_str).unwrap_or(path);
            }
            if library.is_preview() {
                return format!("If the server needs it, add it again with {}.", words.join(" "));
            }
            let command = library.spell_command(&[&["update", name], &words[..]].concat());
            format!("If the server needs it, the person can grant it in a terminal: {command}")
        })
    }
}

/// The path is in quotes (Python, Node, coreutils), or is the word before a colon (shells, tar).
fn named_path(line: &str, cwd: &Path) -> Option<PathBuf> {
    let line = line.replace("n't ", "not ");
    let quoted = line.split(['\'', '"', '‘', '’']).nth(1);
    let words = line.rsplit(": ").skip(1).take(2).filter_map(|part| part.rsplit(' ').next());
    let is_path = |word: &&str| word.contains(['/', '.']) || cwd.join(word).exists();
    quoted.or_else(|| words.into_iter().find(is_path)).map(|named| real_path(&cwd.join(named)))
}

fn file_permission(line: &str, job: &Job, confinement: &Confinement, library: &Library) -> Option<Value> {
    let path = named_path(line, &job.cwd)?;
    let within = |roots: &[PathBuf]| roots.iter().any(|root| path.starts_with(root));
    let reads_project = library.project().is_some_and(|project| job.cwd.starts_with(project));
    let is_readable = confinement.covered.iter().all(|cover| cover.path != path)
        && ((reads_project && library.readable(&path).is_ok())
            || (within(&confinement.read) && !within(&confinement.hidden)));
    let access = match (mentions(line, &READ_ONLY), is_readable || !path.exists()) {
        (true, _) => "write",
        (false, false) => "read",
        // With read-only mounts, a denied write would have said so.
        (false, true) if lilux_sandbox::abilities().namespaces => return None,
        (false, true) => "write",
    };
    // Git needs its whole folder, whichever file it tried first.
    let of_git =
        |folder: &&Path| folder.ends_with(".git") && access == "write" && !confinement.guard.protects(&path, folder);
    let path = path.ancestors().find(of_git).unwrap_or(&path);
    let in_project = library.project().and_then(|project| path.strip_prefix(project).ok()).map(Path::to_owned);
    let in_home = || Some(Path::new("~").join(path.strip_prefix(&library.places().home).ok()?));
    let shown = in_project.or_else(in_home).unwrap_or_else(|| path.into());
    Some(json!({access: [shown.to_str().filter(|shown| !shown.is_empty()).unwrap_or(".")]}))
}
