//! Reading and writing files, within the bounds that a project's links may not cross.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{Code, Error, Library, Places, Result, item::too_large, places::real_path};

/// Whether a write may replace what is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    /// Fail if the file exists.
    No,
    /// Replace it.
    Yes,
}

struct Paths {
    sealed: Arc<[PathBuf]>,
    guarded: Arc<[PathBuf]>,
}

struct EnvFiles(Arc<[PathBuf]>);

fn is_env_file(path: &Path) -> bool {
    path.file_name().and_then(|name| name.as_encoded_bytes().get(..4)).is_some_and(|s| s.eq_ignore_ascii_case(b".env"))
}

fn entries(folder: &Path) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten()
}

impl Library {
    fn paths(&self) -> Arc<Paths> {
        self.memo(|| {
            let Places { user, state, cache, .. } = self.places();
            let mut sealed = vec![state.clone(), cache.clone(), real_path(&user.join(".env"))];
            let files = self.parts().context.reserved.iter().filter(|name| name.ends_with("_FILE"));
            sealed.extend(files.filter_map(|name| self.secrets().variable(name)).map(|file| real_path(file.as_ref())));
            // People keep parts of the user space in a dotfiles repository, behind links.
            let links = entries(user).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            let mut guarded: Vec<_> = links.map(|link| real_path(&link.path())).collect();
            guarded.extend(sealed.iter().chain([user]).cloned());
            Paths { sealed: sealed.into(), guarded: guarded.into() }
        })
    }

    /// What no permission lets a tool read.
    pub(crate) fn sealed(&self) -> Arc<[PathBuf]> {
        self.paths().sealed.clone()
    }

    /// What no permission lets a tool write.
    pub(crate) fn guarded(&self) -> Arc<[PathBuf]> {
        self.paths().guarded.clone()
    }

    /// Where the project's `.env*` files really are.
    pub(crate) fn env_files(&self) -> Arc<[PathBuf]> {
        let files = self.memo(|| {
            // A model could otherwise reach a project's secrets by choosing the folder above it.
            let projects = self
                .project()
                .into_iter()
                .chain(self.parts().named_projects.iter().map(PathBuf::as_path).filter(|_| self.is_foreign()));
            let folders = projects.flat_map(|project| [project.to_owned(), project.join(".ai")]);
            let files = folders.flat_map(|folder| entries(&folder)).map(|entry| entry.path());
            let files = files.filter(|path| is_env_file(path)).map(|path| real_path(&path));
            // A link must not be able to hide anything outside the project, or the project itself.
            EnvFiles(
                files.filter(|file| file.parent().zip(self.project()).is_some_and(|(a, b)| a.starts_with(b))).collect(),
            )
        });
        files.0.clone()
    }

    /// The real path of something in the project that a confined tool could read. A relative
    /// `path` starts at the project.
    pub fn readable(&self, path: &Path) -> Result<PathBuf> {
        let project = self.project().ok_or_else(|| {
            Error::parameters("There is no project here.", "Call again with `project_path`, the project's folder.")
        })?;
        let real = real_path(&project.join(path));
        let denied = |why: &str, hint| Err(Error::new(Code::Denied, format!("{} {why}.", path.display()), hint));
        if !real.starts_with(project) {
            return denied("leads out of the project", "Links are followed only within the project: copy it in.");
        }
        if real.is_symlink() {
            return denied("is a link that leads to no file", "Mend or remove the link.");
        }
        let in_env_file = real.ancestors().any(|step| {
            is_env_file(step) && step.parent().is_some_and(|folder| folder == project || folder == project.join(".ai"))
        });
        if in_env_file || self.env_files().iter().chain(&*self.guarded()).any(|hidden| real.starts_with(hidden)) {
            return denied("may hold secrets, and is hidden from tools", "Name the secret in a tool's permissions.");
        }
        Ok(real)
    }

    /// Whether a file belongs to the project, and so may have been put there by anyone.
    fn is_in_project(&self, path: &Path) -> bool {
        let Places { user, state, cache, .. } = self.places();
        self.project().is_some_and(|project| path.starts_with(project))
            && ![user, state, cache].iter().any(|place| path.starts_with(place))
    }

    /// Reads a regular file of at most `limit` bytes. In the project, links are followed only to
    /// what is [`readable`](Self::readable).
    pub fn read(&self, path: &Path, limit: u64) -> Result<Vec<u8>> {
        let failed = |error| Error::io("read", path, &error);
        let file = if self.is_in_project(path) {
            let direct = cfg!(target_os = "linux").then(|| open(path, false).ok()).flatten();
            direct.map_or_else(|| open(&self.readable(path)?, false).map_err(failed), Ok)?
        } else {
            open(path, true).map_err(failed)?
        };
        let metadata = file.metadata().map_err(failed)?;
        if !metadata.is_file() {
            return Err(failed(io::Error::other("not a regular file")));
        }
        if metadata.len() > limit {
            return Err(too_large(path, limit));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        file.take(limit + 1).read_to_end(&mut bytes).map_err(failed)?;
        if bytes.len() as u64 > limit { Err(too_large(path, limit)) } else { Ok(bytes) }
    }

    /// Writes a file all at once: a reader, or a crash, finds the old content or the new. Folders
    /// are made as needed, and an existing file keeps its mode. New state is private to the user.
    /// In the project, nothing is written outside `.ai/`, wherever its links lead.
    pub fn write(&self, path: &Path, content: &[u8], overwrite: Overwrite) -> Result<()> {
        self.check_writable(path)?;
        self.write_through_links(path, content, overwrite)
    }

    pub(super) fn check_writable(&self, path: &Path) -> Result<()> {
        if self.is_in_project(path)
            && self.project().is_some_and(|project| !real_path(path).starts_with(project.join(".ai")))
        {
            let message = format!("{} leads out of the project's .ai/ folder.", path.display());
            return Err(Error::new(Code::Denied, message, "Edit the file where it really is, then sign it."));
        }
        Ok(())
    }

    /// For signing, which adds only a comment to a file that has been validated as an item.
    pub(crate) fn write_through_links(&self, path: &Path, content: &[u8], overwrite: Overwrite) -> Result<()> {
        let real = if self.is_in_project(path) { self.readable(path)? } else { real_path(path) };
        let folder = real.parent().unwrap_or(&real);
        let is_cache = real.starts_with(&self.places().cache);
        let private = is_cache || real.starts_with(&self.places().state);
        if private {
            Places::private_folder(folder.into())?;
        }
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if private { 0o600 } else { 0o666 }));
            let mut file = builder.prefix(".lilux-").suffix(".tmp").tempfile_in(folder)?;
            file.write_all(content)?;
            if let Ok(existing) = real.metadata() {
                file.as_file().set_permissions(existing.permissions())?;
                // Only a replacement has something to lose in a power cut.
                if !is_cache {
                    file.as_file().sync_data()?;
                }
            }
            match overwrite {
                Overwrite::Yes => file.persist(&real)?,
                Overwrite::No => file.persist_noclobber(&real)?,
            };
            Ok(())
        };
        write().map_err(|error: io::Error| Error::io("write", path, &error))
    }
}

/// Never waits on a named pipe. On Linux the kernel itself refuses links, so none can be swapped
/// in after a check.
fn open(path: &Path, follow_links: bool) -> io::Result<File> {
    #[cfg(unix)]
    {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        #[cfg(target_os = "linux")]
        if !follow_links {
            match rustix::fs::openat2(
                rustix::fs::CWD,
                path,
                flags,
                Mode::empty(),
                rustix::fs::ResolveFlags::NO_SYMLINKS,
            ) {
                Err(rustix::io::Errno::NOSYS) if real_path(path) == path => {}
                file => return Ok(file?.into()),
            }
        }
        let flags = if follow_links { flags } else { flags | OFlags::NOFOLLOW };
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }
    #[cfg(not(unix))]
    {
        let _ = follow_links;
        File::open(path)
    }
}
