//! `rye-lilux setup`: add this program to a client's settings, and move that client's servers behind it.

mod edit;
mod entry;
mod file;
mod moves;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use clap::{Args, builder::PossibleValuesParser};
use lilux::{Kernel, Library, Result};
use smith::{
    clients::Client,
    operator::{self, Listed, Person, Source},
};

use self::{entry::Entry, file::File};
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct Setup {
    /// The client
    #[arg(ignore_case = true, value_parser = PossibleValuesParser::new(Client::all().iter().map(|client| client.name.as_str())))]
    client: String,
    /// Its settings file, such as a project's .mcp.json [default: its usual one]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Take in its servers, and remove each that has started from its settings
    #[arg(long = "move")]
    pub(crate) moves: bool,
    /// Put back the servers that were moved
    #[arg(long, conflicts_with = "moves")]
    undo: bool,
    /// Take in servers that docker runs too, relying on their containers to hold them
    #[arg(long)]
    containers: bool,
    /// Take in the servers that are there, and approve them, without asking; this too needs a terminal
    #[arg(long)]
    pub(crate) yes: bool,
}

fn is_toml(client: &Client, library: &Library) -> bool {
    client.user_files(library).iter().any(|file| file.extension().is_some_and(|extension| extension == "toml"))
}

/// The file that gets this program's entry.
fn usual_file(client: &Client, library: &Library) -> PathBuf {
    let of_project = client.project_files(library).into_iter().filter(|_| client.setup.prefers_project).take(1);
    let all = Some(Vec::from_iter(of_project))
        .filter(|files| !files.is_empty())
        .unwrap_or_else(|| client.user_files(library));
    all.iter().find(|file| file.exists()).or(all.first()).cloned().unwrap_or_default()
}

/// Each client's usual file that has this program, with the client's name and the command there.
pub(crate) fn found(library: &Library) -> Vec<(String, PathBuf, String)> {
    let look = |client: &Client| {
        let file = usual_file(client, library);
        let settings = File::read(&file, is_toml(client, library)).ok()?.settings().ok()?;
        let command = entry::words(&settings.get(&entry::find(client, &settings).0)).into_iter().next()?;
        Some((client.name.clone(), file, command))
    };
    Client::all().iter().filter_map(look).collect()
}

struct Job<'a> {
    client: &'static Client,
    entry: Entry,
    library: &'a Library,
    person: &'a Terminal,
}

pub(crate) fn run(
    setup: &Setup,
    projects: &[PathBuf],
    project_env: bool,
    kernel: &Kernel,
    terminal: &Arc<Terminal>,
) -> Result<()> {
    let (call, client) =
        (kernel.begin(terminal.clone()), Client::named(&setup.client).expect("the parser has checked it"));
    let (library, person): (_, Arc<dyn Person>) = (call.library(), terminal.clone());
    let job = Job { client, entry: Entry::new(client, projects, project_env, library), library, person: terminal };
    let file = job.read(&setup.file.clone().unwrap_or_else(|| usual_file(client, library)))?;
    if setup.undo {
        let lines = moves::undo(client, setup.file.as_ref().map(|_| &file), is_toml(client, library), library)?;
        lines.iter().for_each(|line| terminal.tell(line));
        return Ok(());
    }
    let options = Source { containers: setup.containers, ..Source::default() };
    let take = |files: &[PathBuf]| operator::take_servers(client, files, &options, setup.moves, kernel, &person);
    if setup.moves {
        // A file that cannot take this program's entry must lose no server.
        file.check_writable()?;
        job.with_entry(&file)?;
        let files = if setup.file.is_some() { vec![file.path.clone()] } else { job.own_files()? };
        let taken = take(&files)?;
        job.write(&file.path, true, &taken)?;
        files.iter().filter(|other| **other != file.path).try_for_each(|other| job.write(other, false, &taken))?;
        terminal.tell(&match taken.len() {
            0 => format!("No server was moved from {}.", file.path.display()),
            count => format!(
                "Moved {count} server(s). To put them back: {}",
                library.spell_command(&["setup", &client.name, "--undo"])
            ),
        });
    } else {
        job.write(&file.path, true, &[])?;
        job.offer(&file, || take(std::slice::from_ref(&file.path)).and_then(|_| job.write_variables(&file.path)))?;
    }
    if library.project().is_none() && !projects.is_empty() {
        terminal.tell("The home folder, and those above it, are never a project. It has the user space only.");
    } else if client.setup.has_no_project && projects.is_empty() {
        terminal.tell("It has the user space only. To give it a project, run this again with --project DIR.");
    }
    if Path::new(&job.entry.command).iter().any(|part| part.to_string_lossy().starts_with("archive-v")) {
        terminal.tell("This program is in uv's cache, which can be cleared. Install it with `uv tool install`, and run this again.");
    }
    Ok(())
}

impl Job<'_> {
    fn read(&self, path: &Path) -> Result<File> {
        File::read(path, is_toml(self.client, self.library))
    }

    /// The client's files that can be changed without changing a teammate's.
    fn own_files(&self) -> Result<Vec<PathBuf>> {
        let (of_project, mut files) = (self.client.project_files(self.library), Vec::new());
        for named in self.client.user_files(self.library).iter().chain(&of_project).filter(|file| file.is_file()) {
            let file = self.read(named)?;
            if of_project.contains(named) && self.library.is_tracked(named) {
                let command = self.library.spell_command(&[
                    "setup",
                    &self.client.name,
                    "--move",
                    "--file",
                    &named.to_string_lossy(),
                ]);
                let has_servers =
                    file.settings().is_ok_and(|settings| !entry::find(self.client, &settings).1.is_empty());
                has_servers.then(|| {
                    self.person.tell(&format!(
                        "The servers in {} stay, since git shares it with others. To move them too: {command}",
                        named.display()
                    ))
                });
            } else if let Err(error) = file.check_writable().and_then(|()| file.settings()) {
                self.person.tell(&error.to_string());
            } else if !files.contains(&file.path) && file.text.as_ref().is_some_and(|text| !text.trim().is_empty()) {
                files.push(file.path);
            }
        }
        Ok(files)
    }

    fn with_entry(&self, file: &File) -> Result<(edit::Settings, Vec<String>)> {
        let mut settings = file.settings()?;
        let keys = entry::find(self.client, &settings).0;
        self.entry.write(&mut settings, &keys, self.library).map_err(|cause| file.fault(cause))?;
        Ok((settings, keys))
    }

    /// One write adds this program, if the file `gets_entry`, and takes out the servers that have moved. The file is
    /// read afresh, since its client may have written it in the meantime.
    fn write(&self, path: &Path, gets_entry: bool, taken: &[Listed]) -> Result<()> {
        let (file, tell) = (self.read(path)?, |line: String| self.person.tell(&line));
        let (before, mut moved) = (file.settings()?, Vec::new());
        let (mut settings, own) = if gets_entry { self.with_entry(&file)? } else { (file.settings()?, Vec::new()) };
        for Listed { keys, entry, .. } in taken.iter().filter(|listed| listed.file == file.path) {
            if settings.get(keys) == *entry {
                settings.remove(keys).map_err(|cause| file.fault(cause))?;
                moved.push(keys.clone());
            } else {
                tell(format!(
                    "{:?} has been changed in the meantime, so it stays in the client too.",
                    keys[keys.len() - 1]
                ));
            }
        }
        let (text, was) = (settings.text(), before.get(&own));
        if file.text.as_ref() != Some(&text) {
            file.check_writable()?;
            let copy = file.back_up(self.library)?;
            if let Some(copy) = copy.clone().filter(|_| !moved.is_empty()) {
                moves::record(
                    self.client,
                    (&file, copy),
                    &settings,
                    moved,
                    Some(&own[..]).filter(|_| was.is_null()),
                    self.library,
                )?;
            }
            file.replace(&text, self.library)?;
            tell(match own.last() {
                Some(name) => {
                    format!("Put the server {name:?} in {}. Restart the client to use it.", file.path.display())
                }
                None => format!("Changed {}.", file.path.display()),
            });
            copy.into_iter().for_each(|copy| tell(format!("The file as it was: {}", copy.display())));
        } else if let Some(name) = own.last() {
            tell(format!("{} has the server {name:?} already.", file.path.display()));
        }
        if gets_entry && (was["disabled"] == true || was["enabled"] == false) {
            tell("That entry is turned off. Turn it on in the client.".into());
        }
        Ok(())
    }

    /// The servers that have just come in may need variables that the client does not yet pass on.
    fn write_variables(&self, path: &Path) -> Result<()> {
        let file = self.read(path)?;
        let text = self.with_entry(&file)?.0.text();
        if file.text.as_ref() == Some(&text) { Ok(()) } else { file.replace(&text, self.library) }
    }

    /// Without `--move`, the servers can be taken in, and stay in the client too.
    fn offer(&self, file: &File, take: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut names = entry::find(self.client, &file.settings()?).1;
        names.retain(|name| rye::extension::Installed::find(name, None, self.library).is_err());
        if names.is_empty() {
            return Ok(());
        }
        self.person.tell(&format!("The file has other servers: {names:?}. As library tools they cost no context."));
        match self.person.can_answer().then(take) {
            Some(Err(error)) if error.cause::<rye::operator::Declined>().is_none() => return Err(error),
            Some(Ok(())) => {}
            _ => self.person.tell(&format!(
                "To take them in: {}",
                self.library.spell_command(&["add", &file.path.to_string_lossy()])
            )),
        }
        let command =
            self.library.spell_command(&["setup", &self.client.name, "--move", "--file", &file.path.to_string_lossy()]);
        self.person.tell(&format!("To move them out of the client: {command}"));
        Ok(())
    }
}

/// The clients' settings that start a program which is not there.
pub(crate) fn broken(library: &Library) -> impl Iterator<Item = String> {
    let absent = found(library).into_iter().filter(|(.., command)| which::which(command).is_err());
    absent.map(|(_, file, command)| format!("{} starts {command}, which is not there.", file.display()))
}
