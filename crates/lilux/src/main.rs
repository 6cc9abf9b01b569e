//! The kernel alone: it finds and loads files as plain text.

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use lilux::{Builder, Context, Definition, Item, Kind, Layout, Library, Problem};

/// Serves the files in .ai/ folders over MCP, with no content layer.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// The project's folder [default: the working folder]
    #[arg(long, value_name = "DIR")]
    project: Vec<PathBuf>,
    /// Take the server's own variables from the project's .ai/.env too
    #[arg(long)]
    project_env: bool,
}

/// Any text file in one folder, described by its first line of prose.
struct PlainText {
    name: &'static str,
    folder: &'static str,
}

impl Kind for PlainText {
    fn name(&self) -> &'static str {
        self.name
    }

    fn folder(&self) -> &'static str {
        self.folder
    }

    fn layout(&self, _: &Library) -> Layout {
        Layout::default()
    }

    fn read(&self, item: &Item, _: &Library) -> Result<Definition, Problem> {
        let is_prose =
            |line: &&str| line.contains(char::is_alphanumeric) && line.split(' ').all(|word| word.len() < 64);
        let first_line = item.text().lines().find(is_prose).unwrap_or_default();
        let mut definition = Definition::default();
        definition.description = first_line.trim().chars().take(200).collect();
        definition.body = item.text().into();
        definition.is_prose = true;
        Ok(definition)
    }
}

fn register(context: &mut Context) {
    for (name, folder) in [("directive", "directives"), ("tool", "tools"), ("knowledge", "knowledge")] {
        context.kind(PlainText { name, folder });
    }
}

#[expect(clippy::print_stderr, reason = "the program's own last word")]
fn main() -> ExitCode {
    let builder = Builder::new("lilux").extend(register);
    let arguments = Arguments::parse();
    let kernel = builder.projects(arguments.project).project_env(arguments.project_env).build();
    match kernel.and_then(lilux::Kernel::serve_stdio) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}\nhint: {}", error.hint());
            ExitCode::FAILURE
        }
    }
}
