//! The options of `allow` and `revoke`.

use std::path::{Path, PathBuf};

use clap::Args;
use lilux::{Error, Library, Permissions, Result};
use serde_json::json;

#[derive(Args)]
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

impl Grant {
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
