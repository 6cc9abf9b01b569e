//! A client's settings file on the disk, and the copies that are kept of it.

use std::{
    io,
    path::{Path, PathBuf},
};

use lilux::{Canonical, Code, Error, Library, Overwrite, Result};

use super::edit::Settings;

pub(super) struct File {
    pub(super) path: PathBuf,
    /// `None` if it does not exist.
    pub(super) text: Option<String>,
    is_toml: bool,
}

impl File {
    pub(super) fn read(named: &Path, is_toml: bool) -> Result<Self> {
        // Settings are often links into a repository of dotfiles.
        let path = named.canonical().or_else(|_| std::path::absolute(named)).unwrap_or_else(|_| named.into());
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| Error::io("read", &path, &error))?),
        };
        Ok(Self { path, text, is_toml })
    }

    pub(super) fn fault(&self, cause: String) -> Error {
        Error::new(
            Code::Failed,
            format!("{} was left as it is: {cause}", self.path.display()),
            "Mend it, and run this again.",
        )
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        Settings::parse(self.text.as_deref().unwrap_or_default(), self.is_toml).map_err(|cause| self.fault(cause))
    }

    pub(super) fn check_writable(&self) -> Result<()> {
        match self.path.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
            true => Err(Error::new(
                Code::Denied,
                format!("{} is read-only.", self.path.display()),
                "Make it writable, and run this again.",
            )),
            false => Ok(()),
        }
    }

    /// A copy that overwrites no earlier one. It lies in the state folder, since the file may hold a token and be
    /// ignored by git under its own name only. That folder may be in a repository of dotfiles too.
    pub(super) fn back_up(&self, library: &Library) -> Result<Option<PathBuf>> {
        let Some(text) = &self.text else { return Ok(None) };
        let (folder, name) =
            (library.places().state.join("backups"), self.path.file_name().unwrap_or_default().display());
        library.disk().write_anywhere(&folder.join(".gitignore"), b"*\n", Overwrite::Yes)?;
        // A record of a move names its copy, so the name of one that was deleted must not be given again.
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let mut names = (now..).map(|number| folder.join(format!("{number}-{name}")));
        let backup = names.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
        library.disk().write_anywhere(&backup, text.as_bytes(), Overwrite::No).map(|()| Some(backup))
    }

    pub(super) fn replace(&self, text: &str, library: &Library) -> Result<()> {
        library.disk().write_anywhere(&self.path, text.as_bytes(), Overwrite::Yes)
    }
}
