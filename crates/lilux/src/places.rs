//! The folders that the server uses, and which folders may be a project.

use std::{
    env,
    path::{Component, Path, PathBuf},
};

use crate::{Code, Error, Result};

/// The user's folders, with symbolic links resolved. They need not exist yet.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Places {
    /// The home folder.
    pub home: PathBuf,
    /// The user space.
    pub user: PathBuf,
    /// Keys, approvals and logs.
    pub state: PathBuf,
    /// What can be deleted at any time.
    pub cache: PathBuf,
    /// `user`, `state` and `cache` as they were named, perhaps through links.
    pub(crate) named: [PathBuf; 3],
    /// What a command needs in order to use the same folders. A client may have given the server
    /// variables that the person's terminal lacks.
    pub(crate) flags: Vec<String>,
}

impl Places {
    /// `user` and `state` override the variables.
    pub(crate) fn new(user: Option<PathBuf>, state: Option<PathBuf>) -> Result<Self> {
        let home = env::home_dir()
            .filter(|home| home.is_absolute())
            .ok_or_else(|| Error::new(Code::Failed, "There is no home folder.", "Set HOME to an absolute path."))?;
        let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let (usual_state, cache) = if cfg!(target_os = "macos") {
            (home.join("Library/Application Support/rye"), home.join("Library/Caches/lilux"))
        } else if cfg!(windows) {
            let local = absolute("LOCALAPPDATA").unwrap_or_else(|| home.join("AppData/Local"));
            (local.join("rye"), local.join("lilux/Cache"))
        } else {
            (home.join(".local/state/rye"), home.join(".cache/lilux"))
        };
        let state =
            state.or_else(|| Some(absolute("XDG_STATE_HOME")?.join("rye"))).unwrap_or_else(|| usual_state.clone());
        let cache = absolute("XDG_CACHE_HOME").map_or(cache, |folder| folder.join("lilux"));
        let user = user.or_else(|| Some(env::var_os("USER_SPACE").filter(|path| !path.is_empty())?.into()));
        let user = user.map_or_else(|| home.join(".ai"), |user| expand_home(&user, &home));
        let chosen = [("--user-space", &user, home.join(".ai")), ("--state", &state, usual_state)];
        let unusual = chosen.into_iter().filter(|(_, folder, usual)| *folder != usual);
        let flags =
            unusual.flat_map(|(flag, folder, _)| [flag.into(), real_path(folder).to_string_lossy().into()]).collect();
        Ok(Self {
            home: real_path(&home),
            user: real_path(&user),
            state: real_path(&state),
            cache: real_path(&cache),
            named: [user, state, cache],
            flags,
        })
    }

    /// The project at `path`, or `None` for a folder that can never be one.
    pub(crate) fn project(&self, path: &Path) -> Result<Option<PathBuf>> {
        let folder = real_path(&expand_home(path, &self.home));
        if !folder.is_dir() {
            return Err(Error::parameters(
                format!("The project {} is not a folder.", crate::error::shorten(&path.to_string_lossy(), 300)),
                "Give the absolute path of an existing folder, or leave the project out.",
            ));
        }
        let ours = [&self.user, &self.state, &self.cache].iter().any(|place| folder.starts_with(place));
        Ok((!ours && !self.home.starts_with(&folder)).then_some(folder))
    }

    /// Holds off every other process that locks this name in the `state` folder, until the file is dropped.
    pub(crate) fn lock(state: &Path, name: &str) -> Result<std::fs::File> {
        let path = state.join(format!("{name}.lock"));
        let failed = |error| Error::io("lock", &path, &error);
        let file = lock_file(&path).or_else(|_| {
            Self::private_folder(state.into())?;
            lock_file(&path).map_err(failed)
        })?;
        file.lock().map(|()| file).map_err(failed)
    }

    /// Holds a folder for each warden.
    pub(crate) fn wardens(&self) -> PathBuf {
        self.cache.join("run")
    }

    /// Makes a folder of the cache or state that only the user can open.
    pub(crate) fn private_folder(folder: PathBuf) -> Result<PathBuf> {
        let mut builder = std::fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder).map_err(|error| Error::io("create", &folder, &error))?;
        Ok(folder)
    }
}

/// `canonicalize`, without the `\\?\` that Windows puts in front and that most other programs cannot read.
pub trait Canonical {
    /// The path, absolute and with every link resolved. It must exist.
    fn canonical(&self) -> std::io::Result<PathBuf>;
}

impl Canonical for Path {
    fn canonical(&self) -> std::io::Result<PathBuf> {
        dunce::canonicalize(self)
    }
}

/// Opens a file that is only there to be locked. Windows cannot lock one that is open for appending alone.
pub(crate) fn lock_file(path: &Path) -> std::io::Result<std::fs::File> {
    std::fs::File::open(path).or_else(|_| std::fs::File::options().create(true).truncate(false).write(true).open(path))
}

/// The path of this program's own file.
pub(crate) fn program() -> std::io::Result<String> {
    let path = env::current_exe()?.to_string_lossy().into_owned();
    // Linux marks the path once an upgrade has replaced the file.
    Ok(path.strip_suffix(" (deleted)").unwrap_or(&path).into())
}

pub(crate) fn expand_home(path: &Path, home: &Path) -> PathBuf {
    path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest))
}

/// The folders above `path` that do not exist yet, innermost first.
pub(crate) fn missing_folders(path: &Path) -> Vec<PathBuf> {
    path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned).collect()
}

/// `path` made absolute, with links resolved as far as it exists.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    if is_surely_real(path) {
        return path.components().collect();
    }
    path.canonical().unwrap_or_else(|_| {
        let mut real = PathBuf::new();
        for part in std::path::absolute(path).as_deref().unwrap_or(path).components() {
            match part {
                Component::ParentDir => drop(real.pop()),
                _ => real.push(part),
            }
            real = real.canonical().unwrap_or(real);
        }
        real
    })
}

/// Whether `path` is absolute, with no link and no `..` in it. Linux can say so in one system call,
/// where resolving takes one for each part.
pub(crate) fn is_surely_real(path: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if path.is_absolute() && !path.components().any(|part| part == Component::ParentDir) {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        let opened = openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        return matches!(opened, Ok(_) | Err(rustix::io::Errno::NOENT));
    }
    let _ = path;
    false
}

/// Whether inotify sees every change below `path`.
#[cfg(target_os = "linux")]
pub(crate) fn is_on_local_disk(path: &Path) -> bool {
    /// NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph and VirtualBox: others can edit these unseen.
    const SHARED_FILE_SYSTEMS: [u32; 8] =
        [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x6573_5546, 0x0102_1997, 0x00c3_6400, 0x786f_4256];
    rustix::fs::statfs(path).is_ok_and(|system| !SHARED_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

#[cfg(all(test, unix))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_real_path_is_the_same_however_it_is_found(parts in r"(/(folder|link|dangling|missing|\.|\.\.|)){0,5}") {
            let root = tempfile::tempdir().unwrap();
            let root = root.path().canonical().unwrap();
            std::fs::create_dir(root.join("folder")).unwrap();
            for (link, target) in [("link", "folder"), ("folder/link", ".."), ("dangling", "missing")] {
                std::os::unix::fs::symlink(target, root.join(link)).unwrap();
            }
            // A `..` in the path forces `real_path` to resolve it part by part.
            let [quick, slow] = ["", "/folder/.."].map(|detour| real_path(format!("{}{detour}{parts}", root.display()).as_ref()));
            prop_assert_eq!(quick.as_os_str(), slow.as_os_str());
        }
    }
}
