//! The secret files of the projects that calls work in.

use std::{path::Path, sync::Arc};

use crate::{
    Disk,
    places::real_path,
    secret_files::{Project, SecretFiles, has_secret_name, is_template},
};

impl Disk {
    /// The secret files of the project at `root`, as they are now.
    pub(crate) fn secret_files_in(&self, root: &Path) -> Arc<SecretFiles> {
        let (shared, new) = (&self.machine, |is_lasting| Project::new(root, self.guarded().to_vec(), is_lasting));
        if self.is_scratch && self.project() == Some(root) {
            return new(false).current(root, &shared.state);
        }
        let project = shared.secret_files.get(root, &shared.projects.named, || new(self.is_server()));
        project.lock().current(root, &shared.state)
    }

    /// Those of this call's project.
    pub(crate) fn secret_files(&self) -> Arc<SecretFiles> {
        struct OfCall(Arc<SecretFiles>);
        self.memos
            .get(|| OfCall(self.project().map(|project| self.secret_files_in(project)).unwrap_or_default()))
            .0
            .clone()
    }

    /// Whether the file at `path` is one that tools may not read without a grant. Outside the project, its name decides.
    pub fn is_secret_file(&self, path: &Path) -> bool {
        let real = real_path(path);
        let by_name = |path: &Path| {
            let top = path.ancestors().nth(2).unwrap_or(path);
            !path.is_dir() && has_secret_name(path, top) && !is_template(path)
        };
        match self.project().filter(|project| real.starts_with(project)) {
            Some(_) => self.secret_files().contains(&real),
            None => by_name(path) || by_name(&real),
        }
    }
}
