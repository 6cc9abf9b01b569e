//! The options of `allow` and `revoke`.

use std::path::{Path, PathBuf};

use clap::Args;
use lilux::{Call, Error, Library, Network, Permissions, Result};
use rye::operator;
use serde_json::json;

#[derive(Args, Default)]
pub(crate) struct Grant {
    /// A file or folder to read
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// A file or folder to read and write
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// A host to reach, as HOST or HOST:PORT; '*' is all
    #[arg(long, value_name = "HOST")]
    allow_host: Vec<String>,
    /// A secret to get as a variable
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
}

/// A path to read may come into being later, but is more often mistyped.
pub(crate) fn allow(id: &str, permissions: &Permissions, call: &Call) -> Result<Vec<String>> {
    let lines = crate::wording::decision(operator::allow(id, permissions, call)?);
    let absent = call.library().disk().resolve(permissions)?.read.into_iter().filter(|path| !Path::new(path).exists());
    Ok(lines.into_iter().chain(absent.map(|path| format!("There is nothing at {path:?} yet."))).collect())
}

/// Takes back `permissions`, or with none all approvals and grants.
pub(crate) fn revoke(id: &str, permissions: &Permissions, call: &Call) -> Result<Vec<String>> {
    Ok(match permissions.is_empty() {
        true => operator::revoke(id, call)?.iter().map(crate::wording::revoked).collect(),
        false => operator::revoke_grant(id, permissions, call)?
            .iter()
            .map(|target| format!("Took that back from {target}."))
            .collect(),
    })
}

/// Each single thing in `permissions`: the option of `allow` that grants it, and that option's value.
pub(crate) fn parts(permissions: &Permissions) -> Vec<(&'static str, &str)> {
    let hosts = match &permissions.network {
        Network::Any => vec!["*"],
        Network::Hosts(hosts) => hosts.iter().map(String::as_str).collect(),
    };
    let lists = [("read", &permissions.read), ("write", &permissions.write), ("secret", &permissions.secrets)];
    let named = lists.into_iter().flat_map(|(option, all)| all.iter().map(move |value| (option, value.as_str())));
    named.chain(hosts.into_iter().map(|host| ("allow-host", host))).collect()
}

impl Grant {
    /// One of [`parts`]. A relative path starts at the project.
    pub(crate) fn of_part(option: &str, value: &str, library: &Library) -> Self {
        let (mut grant, value) = (Self::default(), value.trim());
        let path = library
            .project()
            .filter(|_| !value.starts_with('~'))
            .map_or_else(|| value.into(), |project| project.join(value));
        match option {
            _ if value.is_empty() => {}
            "read" => grant.read.push(path),
            "write" => grant.write.push(path),
            "secret" => grant.secret.push(value.into()),
            _ => grant.allow_host.push(value.into()),
        }
        grant
    }

    /// Its permissions, of which it must have some.
    pub(crate) fn something(&self, library: &Library) -> Result<Permissions> {
        let nothing =
            || Error::parameters("There is nothing to grant.", "Add --read, --write, --allow-host or --secret.");
        Some(self.permissions(library)?).filter(|permissions| !permissions.is_empty()).ok_or_else(nothing)
    }

    /// A relative path starts at the working folder, unless `--project` names a project that does not hold that.
    pub(crate) fn permissions(&self, library: &Library) -> Result<Permissions> {
        let here = std::env::current_dir().unwrap_or_default();
        let base = library.project().filter(|project| !here.starts_with(project)).unwrap_or(&here);
        let full = |path: &PathBuf| if path.starts_with("~") { path.clone() } else { base.join(path) };
        let [read, write] =
            [&self.read, &self.write].map(|paths| Vec::from_iter(paths.iter().map(full).map(|path| text(&path))));
        let network = if self.allow_host.iter().any(|host| host == "*") { json!(true) } else { json!(self.allow_host) };
        Permissions::parse(&json!({"read": read, "write": write, "network": network, "secrets": self.secret})).map_err(
            |cause| {
                Error::parameters(
                    format!("That cannot be granted: {cause}."),
                    "Give a host without https:// or a path, and a secret by its name.",
                )
            },
        )
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}
