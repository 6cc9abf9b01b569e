//! Permissions as they apply in one project: with real paths, and without what can never be granted.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{
    Code, Disk, Error, Permissions, Result,
    permissions::ENV_FILES,
    places::{expand_home, is_surely_real, real_path},
    secret_files::has_secret_name,
    secrets::SCOPED,
};

impl Disk {
    /// The same permissions, with each path absolute and free of links and patterns. Reads that every tool
    /// has are dropped. Fails for what can never be granted.
    pub fn resolve(&self, permissions: &Permissions) -> Result<Permissions> {
        self.resolve_for(permissions, true)
    }

    /// The same, for a program that may or may not read the project without asking.
    pub fn resolve_for(&self, permissions: &Permissions, reads_project: bool) -> Result<Permissions> {
        let refuse = |message: String| Error::new(Code::Denied, message, "Take it out of the item's permissions.");
        let is_reserved = |name: &&String| self.machine.reserved.contains(&name.as_str()) || name.starts_with(SCOPED);
        if let Some(name) = permissions.secrets.iter().find(is_reserved) {
            return Err(refuse(format!("{name} is the server's own, and is never given to an item.")));
        }
        let mut resolved = Permissions { read: BTreeSet::new(), write: BTreeSet::new(), ..permissions.clone() };
        for declared in &permissions.read {
            let path = locate(declared, self)?;
            if self.sealed().iter().any(|sealed| path.starts_with(sealed)) {
                return Err(refuse(format!("Reading `{declared}` would reach the server's keys, state or cache.")));
            }
            // A file counts as secret by its name alone, so that an approval does not lapse when the file comes or
            // goes.
            let is_secret = || self.project().is_some_and(|project| path != project && has_secret_name(&path, project));
            if !reads_project || is_secret() || self.readable(&path).is_err() {
                resolved.read.insert(path.to_string_lossy().into());
            }
        }
        for declared in &permissions.write {
            let path = locate(declared, self)?;
            // Replacing a link on the way to one of our folders would replace the folder.
            let on_the_way = |named: &PathBuf| {
                let mut links = named.ancestors().filter(|step| step.is_symlink());
                links.any(|link| link.parent().is_some_and(|folder| real_path(folder).starts_with(&path)))
            };
            if self.guarded().iter().any(|guarded| path.starts_with(guarded))
                || self.machine.places.named.iter().filter(|named| !is_surely_real(named)).any(on_the_way)
            {
                return Err(refuse(format!("Writing `{declared}` would reach the user space, state or cache.")));
            }
            resolved.write.insert(path.to_string_lossy().into());
        }
        Ok(resolved)
    }
}

/// The sandbox grants whole trees, so a pattern stands for the folder in which it starts.
fn locate(declared: &str, disk: &Disk) -> Result<PathBuf> {
    let literal = |part: &&std::ffi::OsStr| *part == ENV_FILES || !part.to_string_lossy().contains(['*', '?']);
    let path: PathBuf = Path::new(declared).iter().take_while(literal).collect();
    let path = expand_home(&path, &disk.machine.places.home);
    if path.has_root() {
        return Ok(real_path(&path));
    }
    let Some(project) = disk.project() else {
        let message = format!("The permission for `{declared}` is relative to a project, and there is none.");
        return Err(Error::parameters(message, "Call again with `project_path`."));
    };
    Some(real_path(&project.join(path))).filter(|path| path.starts_with(project)).ok_or_else(|| {
        let message = format!("The permission for `{declared}` leads out of the project.");
        Error::new(Code::Denied, message, "Name a path outside the project in full, starting with `~` or `/`.")
    })
}
