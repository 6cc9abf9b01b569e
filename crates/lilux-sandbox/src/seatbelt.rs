//! macOS: a Seatbelt profile, applied by `sandbox-exec`. On other Unix systems the self-test
//! fails, and nothing counts as confined.

use std::{
    fmt::Write,
    io,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::Pid;

use crate::{Abilities, Confinement, Guard, Limits, Network, Outcome, job::GIT_PROGRAMS};

/// Each `sysctl` is named, since those under `kern.proc` show other processes' arguments and environments.
const BASE: &str = r#"(version 1)
(deny default)
(deny process-info*)
(allow process-fork process-exec file-read-metadata ipc-posix-sem)
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max") (sysctl-name-prefix "kern.tcsm_") (sysctl-name "kern.argmax")
  (sysctl-name "kern.hostname") (sysctl-name "kern.ngroups") (sysctl-name "kern.secure_kernel")
  (sysctl-name "kern.usrstack64") (sysctl-name "kern.version") (sysctl-name "sysctl.proc_cputype")
  (sysctl-name "vm.loadavg"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-map-executable (subpath "/System/Library") (subpath "/System/Volumes/Preboot/Cryptexes")
  (subpath "/Library/Apple") (subpath "/Library/Developer") (subpath "/Library/Frameworks")
  (subpath "/private/var/db/timezone") (subpath "/private/var/select"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;

const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow sysctl-read (sysctl-name-prefix "net.routetable."))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"#;

/// The profile, and the paths that its parameters `P0`, `P1`, … stand for. Paths go in as
/// parameters so that no file name is ever read as profile text.
fn profile(confinement: &Confinement) -> (String, Vec<&Path>) {
    let Confinement { read, write, hidden, covered, guard, scratch, network, .. } = confinement;
    let (mut text, mut paths) = (BASE.to_owned(), Vec::<&Path>::new());
    let mut parameter = |path| {
        paths.push(path);
        format!("(param \"P{}\")", paths.len() - 1)
    };
    let readable = read.iter().chain(&guard.roots).map(|root| (root, false));
    for (root, writable) in readable.chain(write.iter().chain([scratch]).map(|root| (root, true))) {
        let rights = if writable { " file-write*" } else { "" };
        let _ = write!(
            text,
            "(allow file-read* file-map-executable{rights} (require-all (subpath {})",
            parameter(root.as_path())
        );
        let mut pins = String::new();
        let is_guarded = writable && guard.roots.contains(root);
        let protected = guard.paths.iter().filter(|_| is_guarded);
        let left_out = hidden.iter().chain(covered.iter().map(|cover| &cover.path)).chain(protected);
        if is_guarded {
            let _ = write!(text, " (require-not (regex #\"{}\"))", protected_pattern(guard, root));
        }
        for path in left_out.filter(|path| *path != root && path.starts_with(root)) {
            let _ = write!(text, " (require-not (subpath {}))", parameter(path));
            // Rules go by name, so the folders above a hidden path must keep theirs.
            for folder in path.ancestors().skip(1).take_while(|folder| writable && folder.starts_with(root)) {
                let _ = writeln!(pins, "(deny file-write-unlink (literal {}))", parameter(folder));
            }
        }
        let _ = write!(text, "))\n{pins}");
    }
    if matches!(network, Network::Open) {
        text.push_str(NETWORK);
    }
    (text, paths)
}

/// Matches the protected names below `root`. A pattern sees the whole path, so it leaves out the names in `root` itself.
fn protected_pattern(guard: &Guard, root: &Path) -> String {
    let either = |names: &mut dyn Iterator<Item = &str>| {
        let below = names.filter(|name| !root.iter().any(|part| part.eq_ignore_ascii_case(name)));
        below.map(|name| name.replace('.', "\\.")).collect::<Vec<_>>().join("|")
    };
    let (names, of_git) = (either(&mut guard.names.iter().map(String::as_str)), either(&mut GIT_PROGRAMS.into_iter()));
    format!(r"/\.git$|/({names})(/|$)|/\.git/((modules|worktrees)/.+/)?({of_git})(/|$)")
}

fn command(program: &Path, confinement: &Confinement) -> Command {
    let (profile, paths) = profile(confinement);
    let mut command = Command::new("/usr/bin/sandbox-exec");
    for (index, path) in paths.iter().enumerate() {
        command.arg("-D").arg(format!("P{index}={}", path.display()));
    }
    command.arg("-p").arg(profile).arg(program);
    command
}

/// A profile needs nothing before the job or beside it.
pub(crate) struct Sandbox;

impl Sandbox {
    pub(crate) fn prepare(_: Abilities, _: &Path) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn command(&mut self, program: &Path, confinement: &Confinement, _: &UnixStream) -> io::Result<Command> {
        Ok(command(program, confinement))
    }

    pub(crate) fn attend(&mut self) -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn finish(self) {}
}

/// No warden copies the mounts here, so no copy can be out of date.
pub(crate) struct MountWatch;

impl MountWatch {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn is_quiet(&self) -> bool {
        true
    }
}

pub(crate) fn self_test() -> Abilities {
    let confines = prove(Abilities::default()).is_ok();
    Abilities { confines, guards: confines, ..Abilities::default() }
}

/// Succeeds only if a confined shell can do what it was granted, and none of what it was not.
pub(crate) fn prove(_: Abilities) -> io::Result<()> {
    let folder = tempfile::tempdir()?;
    let root = folder.path().canonicalize()?;
    std::fs::create_dir(root.join("scratch"))?;
    std::fs::write(root.join("canary"), "")?;
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let confinement = Confinement {
        read: ["/usr", "/bin"].map(PathBuf::from).into(),
        scratch: root.join("scratch"),
        ..Confinement::default()
    };
    let script = "(: >scratch/ok) && ! (: <canary) && ! (: >outside) && ! (: </dev/tcp/127.0.0.1/$0)";
    let status = command(Path::new("/bin/bash"), &confinement)
        .args(["-c", script, &listener.local_addr()?.port().to_string()])
        .current_dir(&root)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    status.success().then_some(()).ok_or_else(|| io::Error::other("the sandbox did not hold"))
}

pub(crate) fn isolated(_: Abilities, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    work()
}

/// There is no way to inherit orphans here, so the process group is all that can be ended.
pub(crate) fn kill_descendants() {}

pub(crate) fn breach(leader: Pid, limits: Limits) -> Option<Outcome> {
    let table = Command::new("/bin/ps").args(["-A", "-o", "pgid=,rss="]).output().ok()?.stdout;
    let resident = |line: &str| {
        let (group, kibibytes) = line.trim().split_once(' ')?;
        kibibytes.trim().parse::<u64>().ok().filter(|_| group.parse() == Ok(leader.as_raw_pid()))
    };
    let sizes: Vec<u64> = String::from_utf8_lossy(&table).lines().filter_map(resident).collect();
    if sizes.len() > limits.processes {
        return Some(Outcome::TooManyProcesses);
    }
    (sizes.iter().sum::<u64>() * 1024 > limits.memory).then_some(Outcome::OutOfMemory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_carves_out_hidden_paths_and_holds_no_file_name() {
        let project = PathBuf::from("/p\") (allow default) (\"");
        let confinement = Confinement {
            write: vec![project.clone()],
            hidden: vec![project.join(".env")],
            scratch: "/s".into(),
            ..Confinement::default()
        };
        let (text, paths) = profile(&confinement);
        assert_eq!(paths, [&project, &project.join(".env"), &project, Path::new("/s")]);
        assert_eq!(
            text.strip_prefix(BASE).unwrap(),
            r#"(allow file-read* file-map-executable file-write* (require-all (subpath (param "P0")) (require-not (subpath (param "P1")))))
(deny file-write-unlink (literal (param "P2")))
(allow file-read* file-map-executable file-write* (require-all (subpath (param "P3"))))
"#
        );
        assert!(profile(&Confinement { network: Network::Open, ..confinement }).0.ends_with(NETWORK));
    }
}
