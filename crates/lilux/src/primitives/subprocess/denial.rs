//! Names the permission that a tool must declare, after the sandbox has denied it something.
//!
//! The warden reports the writes that it refused. The kernel does not tell an unprivileged process
//! what it denied, so for all else this reads the tool's error messages.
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

/// A path as a permission would name it.
fn spell(path: &Path, library: &Library) -> String {
    let in_project = library.project().and_then(|project| path.strip_prefix(project).ok()).map(Path::to_owned);
    let in_home = || Some(Path::new("~").join(path.strip_prefix(&library.places().home).ok()?));
    let shown = in_project.or_else(in_home).unwrap_or_else(|| path.into());
    shown.to_str().filter(|shown| !shown.is_empty()).unwrap_or(".").into()
}

/// `refused` are the paths that the warden would not let a tool change.
pub(super) fn of_writes(refused: &[PathBuf], library: &Library) -> Option<Denial> {
    let with_parts = |path: &PathBuf| match path.ends_with(".git") {
        // A new repository needs what is protected within it too.
        true => vec![path.clone(), path.join("config"), path.join("hooks")],
        false => vec![path.clone()],
    };
    let paths = Vec::from_iter(refused.iter().flat_map(with_parts).map(|path| spell(&path, library)));
    (!paths.is_empty()).then(|| Denial::Of(json!({"write": paths})))
}

pub(super) fn find(text: &str, job: &Job, granted: &Permissions, relay: &Relay, library: &Library) -> Option<Denial> {
    let confinement = job.confinement.as_ref()?;
    let (refused, scratch) = (relay.refused(), confinement.scratch.to_string_lossy());
    let is_missing_at_home = |line: &str| line.contains(&*scratch) && line.contains("No such file");
    let wanted = if !refused.is_empty() {
        json!({"network": refused})
    } else if text.contains("Author identity unknown") {
        json!({"read": ["~/.gitconfig"]})
    } else if text.contains("unable to index file") && mentions(text, &DENIED) {
        return Some(Denial::Unclear(
            "Git tried to add a secret file, which tools cannot read. List it in .gitignore.",
        ));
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
            Self::Of(wanted) => match Permissions::parse(wanted).map(|wanted| library.disk().resolve(&wanted)) {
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
                wanted[key].as_array().into_iter().flatten().flat_map(move |value| [Some(flag), value.as_str()])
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
    if path == job.program {
        // A shell puts its own name before that of a file that it could not run.
        return None;
    }
    let is_readable = confinement.covered.iter().all(|cover| cover.path != path)
        && ((reads_project && library.disk().readable(&path).is_ok())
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
    // A file that a program makes beside a granted one, to rename it over that, has a new name each time.
    let is_beside_grant = access == "write"
        && !path.exists()
        && confinement.write.iter().any(|granted| granted.is_file() && granted.parent() == path.parent());
    let path = path.ancestors().find(of_git).or(path.parent().filter(|_| is_beside_grant)).unwrap_or(&path);
    Some(json!({access: [spell(path, library)]}))
}
