//! `rye-lilux setup`: add this program to a client's settings.

mod edit;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::{Args, ValueEnum};
use lilux::{Answer, Code, Error, Kernel, Library, Overwrite, Prompt, Result, Space};

use self::edit::{Edited, Entry, Listed};
use crate::terminal::Terminal;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
}

#[derive(Args)]
pub(crate) struct Setup {
    /// The client
    #[arg(ignore_case = true)]
    client: Client,
    /// Its settings file, such as a project's .mcp.json [default: its usual one]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Take in the servers that are there, and approve them, without asking; this too needs a terminal
    #[arg(long)]
    pub(crate) yes: bool,
}

impl Client {
    fn file(self, library: &Library) -> PathBuf {
        let (home, named) = (&library.places().home, |name| {
            std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
        });
        let applications = match std::env::consts::OS {
            "macos" => home.join("Library/Application Support"),
            "windows" => named("APPDATA").unwrap_or_else(|| home.join("AppData/Roaming")),
            _ => named("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")),
        };
        match (self, library.project()) {
            (Self::ClaudeCode, _) => named("CLAUDE_CONFIG_DIR").unwrap_or_else(|| home.clone()).join(".claude.json"),
            (Self::ClaudeDesktop, _) => applications.join("Claude/claude_desktop_config.json"),
            (Self::Cursor, _) => home.join(".cursor/mcp.json"),
            (Self::Vscode, Some(project)) => project.join(".vscode/mcp.json"),
            (Self::Vscode, None) => applications.join("Code/User/mcp.json"),
            (Self::Codex, _) => named("CODEX_HOME").unwrap_or_else(|| home.join(".codex")).join("config.toml"),
        }
    }

    fn edit(self, text: &str, entry: &Entry) -> std::result::Result<Edited, String> {
        match self {
            Self::Codex => edit::toml(text, entry),
            Self::Vscode => edit::json(text, "servers", entry),
            _ => edit::json(text, "mcpServers", entry),
        }
    }

    /// `projects` are those that the person named. The terminal clients start a server in the project anyway.
    fn entry(self, projects: &[PathBuf], project_env: bool, library: &Library) -> Entry {
        let mut words = shlex::split(&library.spell_command(&[])).unwrap_or_default();
        let (mut args, command) = (words.split_off(3), words.remove(0));
        let absolute =
            |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone()).display().to_string();
        args.extend(projects.iter().flat_map(|project| ["--project".into(), absolute(project)]));
        args.extend(project_env.then(|| "--project-env".into()));
        let is_chosen = !projects.is_empty();
        if projects.is_empty() && (self == Self::Cursor || (self == Self::Vscode && library.project().is_some())) {
            args.extend(["--project".into(), "${workspaceFolder}".into()]);
        }
        Entry { command, args, is_chosen, has_type: matches!(self, Self::ClaudeCode | Self::Vscode) }
    }
}

/// Each client's usual file that has this program, with the client's name and the command there.
pub(crate) fn found(library: &Library) -> Vec<(String, PathBuf, String)> {
    let look = |client: &Client| {
        let (file, entry) = (client.file(library), client.entry(&[], false, library));
        let command = client.edit(&std::fs::read_to_string(&file).ok()?, &entry).ok()?.was.command;
        Some((client.to_possible_value()?.get_name().into(), file, command)).filter(|found| !found.2.is_empty())
    };
    Client::value_variants().iter().filter_map(look).collect()
}

/// A copy that overwrites no earlier one. It lies in the state folder, since the file may hold a token
/// and be ignored by git under its own name only.
fn back_up(file: &Path, text: &str, library: &Library) -> Result<PathBuf> {
    let (folder, name) = (library.places().state.join("backups"), file.file_name().unwrap_or_default().display());
    let mut names = (1..).map(|number| folder.join(format!("{number}-{name}")));
    let backup = names.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
    library.disk().write_anywhere(&backup, text.as_bytes(), Overwrite::No).map(|()| backup)
}

pub(crate) fn run(
    setup: &Setup,
    projects: &[PathBuf],
    project_env: bool,
    kernel: &Kernel,
    person: &Arc<Terminal>,
) -> Result<()> {
    let (call, client) = (kernel.begin(person.clone()), setup.client);
    let (library, named) = (call.library(), setup.file.clone().unwrap_or_else(|| client.file(call.library())));
    // Settings are often links into a repository of dotfiles.
    let file = named.canonicalize().or_else(|_| std::path::absolute(&named)).unwrap_or(named);
    let old = match std::fs::read_to_string(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        read => Some(read.map_err(|error| Error::io("read", &file, &error))?),
    };
    let (entry, text) = (client.entry(projects, project_env, library), old.as_deref().unwrap_or_default());
    let Edited { text: new, was: Listed { name, is_off, .. }, others } =
        client.edit(text, &entry).map_err(|cause| {
            Error::new(
                Code::Failed,
                format!("{} was left as it is: {cause}", file.display()),
                "Mend it, and run this again.",
            )
        })?;
    if new == text {
        person.tell(&format!("{} has the server {name:?} already.", file.display()));
    } else if file.metadata().is_ok_and(|metadata| metadata.permissions().readonly()) {
        return Err(Error::new(
            Code::Denied,
            format!("{} is read-only.", file.display()),
            "Make it writable, and run this again.",
        ));
    } else {
        let backup = old.as_ref().map(|old| back_up(&file, old, library)).transpose()?;
        library.disk().write_anywhere(&file, new.as_bytes(), Overwrite::Yes)?;
        person.tell(&format!("Put the server {name:?} in {}. Restart the client to use it.", file.display()));
        backup.into_iter().for_each(|backup| person.tell(&format!("The file as it was: {}", backup.display())));
        if library.project().is_none() && !projects.is_empty() {
            person.tell("The home folder, and those above it, are never a project. It has the user space only.");
        } else if client == Client::ClaudeDesktop && projects.is_empty() {
            person.tell("It has the user space only. To give it a project, run this again with --project DIR.");
        }
    }
    if is_off {
        person.tell("That entry is turned off. Turn it on in the client.");
    }
    if Path::new(&entry.command).iter().any(|part| part.to_string_lossy().starts_with("archive-v")) {
        person.tell("This program is in uv's cache, which can be cleared. Install it with `uv tool install`, and run this again.");
    }
    offer(&others, &file, kernel, person)
}

fn offer(others: &[String], file: &Path, kernel: &Kernel, person: &Arc<Terminal>) -> Result<()> {
    let call = kernel.begin(person.clone());
    let is_new = |name: &&String| rye::extension::Installed::find(name, None, call.library()).is_err();
    let (names, source) = (Vec::from_iter(others.iter().filter(is_new)), file.display().to_string());
    if names.is_empty() {
        return Ok(());
    }
    let question = format!(
        "The file has other servers: {names:?}. The Smith can turn them into library tools, which cost no context."
    );
    if call.client().ask(&Prompt::new(question, &[Answer::Approve])) != Some(Answer::Approve) {
        person.tell(&format!("To take them in later: {}", call.library().spell_command(&["add", &source])));
        return Ok(());
    }
    let source = smith::operator::Source { source: Some(source), ..Default::default() };
    smith::operator::add(source, Space::User, kernel, &(person.clone() as _))?;
    person.tell("They are still in the client's settings. Remove them there once their tools work for you.");
    Ok(())
}
