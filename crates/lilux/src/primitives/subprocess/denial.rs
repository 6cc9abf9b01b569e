//! Recognizes a sandbox denial in what a failed tool printed, and names the permission to declare.
//!
//! The kernel does not tell an unprivileged process what it denied, so this reads error messages.
//! It only ever shapes a hint.

use std::path::Path;

use lilux_sandbox::{Confinement, Job};
use serde_json::{Value, json};

use super::relay::Relay;
use crate::{Library, Network, Permissions, places::real_path};

const WRITING: [&str; 5] = ["read-only file system", "erofs", "cannot create", "cannot touch", "mkdir"];
const FILES: [&str; 4] = ["permission denied", "eacces", "read-only file system", "erofs"];
const NETWORK: [&str; 12] = [
    "operation not permitted",
    "eperm",
    "name resolution",
    "getaddrinfo",
    "could not resolve",
    "eai_again",
    "enotfound",
    "network is unreachable",
    "connection refused",
    "econnrefused",
    "connect to server",
    "fetch failed",
];

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

pub(super) fn explain(
    text: &str,
    job: &Job,
    granted: &Permissions,
    relay: &Relay,
    library: &Library,
) -> Option<String> {
    let confinement = job.confinement.as_ref()?;
    let refused = relay.refused();
    let wanted = if !refused.is_empty() {
        json!({"network": refused})
    } else if let Some(line) = text.lines().rev().find(|line| mentions(line, &FILES)) {
        match file_permission(line, job, confinement, library) {
            Some(wanted) => wanted,
            None => {
                return Some(
                    "The sandbox denied a file. Declare it in the tool's `read` or `write` permissions.".into(),
                );
            }
        }
    } else if granted.network != Network::Any && mentions(text, &NETWORK) {
        json!({"network": ["HOST:PORT"]})
    } else {
        return None;
    };
    Some(match Permissions::parse(&wanted).map(|wanted| wanted.resolve(library)) {
        Ok(Err(never)) => format!("The sandbox denied this, and no permission allows it. {never}"),
        _ => format!(
            "The sandbox seems to have denied this. If the tool needs it, add {wanted} to its permissions \
             (`PERMISSIONS` or `permissions:`), sign it, and call again; the person will be asked to approve. \
             Temporary files can go in $TMPDIR."
        ),
    })
}

/// The path is in quotes (Python, Node, coreutils) or just before the reason (shells).
fn file_permission(line: &str, job: &Job, confinement: &Confinement, library: &Library) -> Option<Value> {
    let quoted = line.split(['\'', '‘', '’']).nth(1);
    let named = quoted.or_else(|| line.rsplit(": ").nth(1).map(|part| part.trim_start_matches("cannot create ")))?;
    let path = real_path(&job.cwd.join(named.trim()));
    let within = |roots: &[std::path::PathBuf]| roots.iter().any(|root| path.starts_with(root));
    let is_readable = library.readable(&path).is_ok() || (within(&confinement.read) && !within(&confinement.hidden));
    let access = if mentions(line, &WRITING) || is_readable || !path.exists() { "write" } else { "read" };
    let in_project = library.project().and_then(|project| path.strip_prefix(project).ok()).map(Path::to_owned);
    let in_home = || Some(Path::new("~").join(path.strip_prefix(&library.places().home).ok()?));
    let shown = in_project.or_else(in_home).unwrap_or(path);
    Some(json!({access: [shown.to_str().filter(|shown| !shown.is_empty()).unwrap_or(".")]}))
}
