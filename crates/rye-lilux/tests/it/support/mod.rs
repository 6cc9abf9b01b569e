//! A machine in a temporary folder, a client, and a web server.

mod client;
mod console;
mod packages;
mod provider;
mod web;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) use self::{
    client::{Client, Era},
    console::Console,
    packages::zip,
    provider::{Say, billed, provider},
    web::{Request, Response, Web},
};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_rye-lilux");

/// Each system call with which the program changes a file.
pub(crate) const CHANGES: [&str; 13] = [
    "write",
    "pwrite64",
    "rename",
    "renameat",
    "renameat2",
    "link",
    "linkat",
    "mkdir",
    "unlink",
    "unlinkat",
    "rmdir",
    "fsync",
    "fdatasync",
];

/// A `project/` and a `home/`, whose `.ai/` is the user space.
pub(crate) struct World {
    _folder: TempDir,
    pub(crate) root: PathBuf,
    pub(crate) program: PathBuf,
    pub(crate) user: Option<u32>,
    env: Vec<(String, String)>,
}

impl World {
    /// Each file starts with a line `>>> path`. `{root}` stands for the world's folder.
    pub(crate) fn new(files: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["home", "project"].iter().for_each(|name| std::fs::create_dir(root.join(name)).unwrap());
        let world = Self { _folder: folder, root, program: PROGRAM.into(), user: None, env: Vec::new() };
        for file in format!("\n{files}").split("\n>>> ").skip(1) {
            let (path, content) = file.split_once('\n').unwrap_or((file, ""));
            world.write(path, format!("{}\n", content.trim_end()).replace("{root}", world.root.to_str().unwrap()));
        }
        world
    }

    pub(crate) fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.set_env(name, value);
        self
    }

    pub(crate) fn set_env(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.into(), value.to_string()));
    }

    /// The state store, behind the program's back.
    pub(crate) fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("home/.local/state/rye/state.db")).unwrap()
    }

    /// The one column of text that `select` reads from the state store.
    pub(crate) fn stored(&self, select: &str) -> Vec<String> {
        self.store().prepare(select).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    pub(crate) fn write_program(&self, path: &str, script: &str) {
        self.write(path, format!("#!/bin/sh\n{script}\n"));
        std::fs::set_permissions(self.path(path), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    pub(crate) fn edit(&self, path: &str, from: &str, to: &str) {
        assert!(self.read(path).contains(from), "{path} lacks {from}");
        self.write(path, self.read(path).replace(from, to));
    }

    pub(crate) fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    /// Every file below a folder.
    pub(crate) fn files(&self, folder: &str) -> Vec<PathBuf> {
        let (mut pending, mut files) = (vec![self.path(folder)], Vec::new());
        while let Some(path) = pending.pop() {
            match std::fs::read_dir(&path) {
                Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => files.extend(path.is_file().then_some(path)),
            }
        }
        files
    }

    /// The program, cut off from the real home, keyring and model hub.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().current_dir(self.path("project")).env("HOME", self.path("home"));
        command.envs(["PATH", "PYENV_ROOT"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", self.path("no-bus").display()));
        command.env("EMBEDDING_MODEL", "none").envs(self.env.clone());
        if let Some(user) = self.user {
            std::os::unix::process::CommandExt::gid(std::os::unix::process::CommandExt::uid(&mut command, user), user);
        }
        command
    }

    pub(crate) fn serve(&self) -> Client {
        Client::start(self.command(), Era::Modern, false)
    }

    /// A server whose project has been signed.
    pub(crate) fn signed(&self) -> Client {
        let mut client = self.serve();
        let result = client.sign("*");
        assert_eq!(result["failed"], serde_json::json!([]), "{result:#}");
        client
    }

    pub(crate) fn run(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = self.command();
        let mut child = command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// Runs a command that must succeed, as an unattended script would. Returns what it printed.
    pub(crate) fn operate(&self, arguments: &[&str]) -> String {
        let output = self.command().env("RYE_UNATTENDED", "1").args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs git in the project. Returns what it printed.
    pub(crate) fn git(&self, arguments: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.test"]).args(arguments.split(' '));
        let output = git.current_dir(self.path("project")).env("HOME", self.path("home")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command as an unattended script would, and kills it as it enters `call` for the `count`th time.
    /// Returns whether it ended before that. What it printed is in the file `printed`.
    pub(crate) fn kill_at(&self, call: &str, count: usize, arguments: &[&str]) -> bool {
        let (ours, mut strace) = (self.command(), Command::new("strace"));
        strace.env_clear().envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        strace.env("RYE_UNATTENDED", "1").current_dir(self.path("project"));
        strace.args(["-o", "/dev/null", "-e", &format!("inject=?{call}:signal=KILL:when={count}"), PROGRAM]);
        let output = strace.args(arguments).output().unwrap();
        assert!(output.status.code().is_none_or(|code| code == 0), "{call} {count}: {output:?}");
        self.write("printed", &output.stdout);
        output.status.success()
    }

    /// Runs a command that must fail, as an unattended script would. Returns all that it printed.
    pub(crate) fn fail(&self, arguments: &[&str]) -> String {
        let output = self.command().env("RYE_UNATTENDED", "1").args(arguments).output().unwrap();
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(1), "{printed}");
        printed
    }

    /// `add --yes`, with the words of `line`. `{root}` stands for the world's folder.
    pub(crate) fn add(&self, line: &str) -> String {
        let line = line.replace("{root}", self.root.to_str().unwrap());
        self.operate(&["add", "--yes"].into_iter().chain(line.split(' ')).collect::<Vec<_>>())
    }

    /// Every file of both spaces, with its content.
    pub(crate) fn library(&self) -> std::collections::BTreeMap<PathBuf, Vec<u8>> {
        let files = [self.files("home/.ai"), self.files("project/.ai")].concat();
        files.into_iter().map(|file| (file.clone(), std::fs::read(file).unwrap())).collect()
    }

    /// With the scripted MCP server in `servers/`.
    pub(crate) fn with_server(self) -> Self {
        self.write("servers/scripted.py", include_str!("scripted.py"));
        self
    }

    /// Adds the talkative MCP server as `name`. The file `changes.json` alters what it offers.
    pub(crate) fn add_talkative(&self, name: &str, is_modern: bool) -> String {
        self.write("servers/talkative.py", include_str!("talkative.py"));
        self.write("servers/changes.json", "{}");
        let (options, era) = (
            "--read {root}/servers --env CHANGES={root}/servers/changes.json",
            if is_modern { "modern" } else { "legacy" },
        );
        self.add(&format!("--name {name} {options} -- python3 {{root}}/servers/talkative.py {era}"))
    }

    /// A client that has a dialog.
    pub(crate) fn serve_person(&self, era: Era) -> Client {
        Client::start(self.command(), era, true)
    }

    /// The scripted MCP server as a program.
    pub(crate) fn write_server(&self, path: &str) {
        self.write_program(path, "");
        self.write(path, concat!("#!/usr/bin/env python3\n", include_str!("scripted.py")));
    }

    pub(crate) fn approve(&self, id: &str) -> String {
        self.operate(&["approve", id, "--yes"])
    }

    /// For snapshots: without this run's paths.
    pub(crate) fn scrub(&self, text: impl std::fmt::Display) -> String {
        let program = self.program.to_str().unwrap();
        format!("{text:#}")
            .replace(&format!("'{program}'"), program)
            .replace(program, "rye-lilux")
            .replace(self.root.to_str().unwrap(), "")
    }
}

/// A directive of the project, for [`World::new`].
pub(crate) fn directive(id: &str, attributes: &str, metadata: &str, body: &str) -> String {
    format!(
        "\n>>> project/.ai/directives/{id}.md\n<directive {attributes}><metadata><description>The job {id}</description>{metadata}</metadata>{body}</directive>"
    )
}

/// A shell tool of the project, for [`World::new`].
pub(crate) fn shell_tool(id: &str, permissions: &str, script: &str) -> String {
    format!(
        "\n>>> project/.ai/tools/{id}.sh\n# ---\n# description: The tool {id}\n# permissions: {permissions}\n# ---\n{script}"
    )
}

/// The `data` of a success.
#[track_caller]
pub(crate) fn data(mut result: Value) -> Value {
    assert_eq!(result["status"], "success", "{result:#}");
    result["data"].take()
}

/// Asserts a failure with this code, and returns its message, what it printed to standard error, and its hint.
#[track_caller]
pub(crate) fn refusal(result: Value, code: &str) -> String {
    assert_eq!(result["code"], code, "{result:#}");
    assert!(result["hint"].as_str().is_some_and(|hint| !hint.is_empty()), "{result:#}");
    let printed = result["data"]["stderr"].as_str().or(result["data"].as_str());
    let printed = printed.filter(|_| result["error"].as_str().unwrap().ends_with("in `data`."));
    Vec::from_iter([result["error"].as_str(), printed, result["hint"].as_str()].into_iter().flatten()).join("\n")
}

/// Waits for something that another process is doing. The bound only ends a test that has failed.
#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(30), "it never came to hold");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// How many processes have `marker` in their command line.
pub(crate) fn processes(marker: &str) -> usize {
    let lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
    lines.filter(|line| String::from_utf8_lossy(line).contains(marker)).count()
}
