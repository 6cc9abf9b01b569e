//! The program: the kernel with RYE and the Smith, and the commands that only a person may use.
#![allow(clippy::print_stdout, clippy::print_stderr, reason = "commands talk to a terminal")]

mod arguments;
mod clean;
mod console;
mod doctor;
mod extensions;
mod grants;
mod pull;
mod run;
mod screen;
mod secrets;
mod setup;
mod show;
mod status;
mod terminal;
mod tour;
mod wording;

use std::{io::IsTerminal, path::PathBuf, process::ExitCode, sync::Arc};

use clap::{CommandFactory, Parser};
use lilux::{Builder, Call, Code, Error, Kernel, Result, visible};
use rye::{extension::Installed, operator, overview};
use serde::Serialize;
use smith::operator::Person;

use crate::{
    arguments::{Arguments, Command, Format, SecretCommand},
    status::Status,
    terminal::Terminal,
};

fn main() -> ExitCode {
    let builder = Builder::new("rye-lilux").extend(rye::register).extend(smith::register).policy(rye::Trust::default());
    let Arguments { project, project_env, user_space, state, diff, command } = Arguments::parse();
    let kernel = builder.projects(project.clone()).project_env(project_env).folders(user_space, state).build();
    let command = command.unwrap_or(Command::Serve { http: None, allow_host: Vec::new() });
    let library = kernel.as_ref().ok().map(Kernel::library);
    kernel.and_then(|kernel| run(command, &project, project_env, diff, kernel)).unwrap_or_else(|error| {
        let hint = library.map_or_else(|| error.hint().into(), |library| wording::hint(error.hint(), &library));
        eprintln!("error: {}\nhint: {}", visible(&error.to_string()), visible(&hint));
        ExitCode::FAILURE
    })
}

fn run(command: Command, projects: &[PathBuf], project_env: bool, diff: bool, kernel: Kernel) -> Result<ExitCode> {
    let mut terminal = Terminal::new(command.answering(), kernel.library());
    terminal.asks_on_stderr = matches!(command, Command::Call { .. } | Command::Clean { .. } | Command::Run(_));
    terminal.shows_progress = !matches!(command, Command::Run(_));
    (terminal.shows_all, terminal.always) = (diff, matches!(command, Command::Approve { always: true, .. }));
    let terminal = Arc::new(terminal);
    if matches!(
        command,
        Command::Add(_)
            | Command::Update { .. }
            | Command::Setup(setup::Setup { moves: true, .. })
            | Command::Clean { yes: true, .. }
    ) && !terminal.can_answer()
    {
        let message = "This needs a person's approval, and there is no terminal to ask at.";
        return Err(Error::new(Code::NeedsApproval, message, "Run this command in a terminal."));
    }
    let (call, person): (_, Arc<dyn Person>) = (kernel.begin(terminal.clone()), terminal.clone());
    let (library, silently) = (call.library(), |()| Vec::new());
    let lines = match command {
        Command::Serve { http, allow_host } => {
            return serve(http.as_deref(), allow_host, kernel).map(|()| ExitCode::SUCCESS);
        }
        Command::Doctor => {
            return Ok(if doctor::run(&kernel, &terminal) { ExitCode::SUCCESS } else { ExitCode::FAILURE });
        }
        Command::Call { tool, json, .. } => return call_tool(&tool, &json, &kernel, &terminal),
        Command::Run(options) => return run::run(&options, &call),
        Command::Console { addr, no_open } => {
            console::serve(addr.as_deref().unwrap_or("0"), !no_open, kernel.clone()).map(silently)
        }
        Command::Setup(setup) => setup::run(&setup, projects, project_env, &kernel, &terminal).map(silently),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "rye-lilux", &mut script);
            // For bash, the generator spells a name with a dash in two ways, which then never match.
            Ok(vec![String::from_utf8_lossy(&script).replace("rye__subcmd__lilux", "rye__lilux")])
        }
        Command::Tour => tour::run().map(silently),
        Command::Status(format) => format.render(&Status::of(&call)?, |status| show::status(status, library)),
        Command::Show { id, kind, all, format } => {
            match Installed::named(&id, None, library)?.filter(|_| kind.is_none()) {
                Some(extension) => {
                    let count = if all || format.json { usize::MAX } else { show::MEMBERS };
                    format.render(&smith::operator::describe(&extension, "", 0..count, &call)?, |detail| {
                        show::extension(detail, library)
                    })
                }
                None => format
                    .render(&overview::item(kind.as_deref(), &id, None, &call)?, |item| show::item(item, all, &call)),
            }
        }
        Command::Log(options) => show::log::run(&options, &call).map(silently),
        Command::List(format) => format.render(&smith::operator::list(&call)?, |all| wording::extensions(all)),
        Command::Find { query, limit, format } => format
            .render(&smith::operator::find(&query.join(" "), limit, &kernel, &person)?, |found| {
                wording::matches(found, library)
            }),
        Command::Clean { format, .. } => clean::run(format.json, &call, &terminal).map(silently),
        Command::Approve { id, .. } => approve(id.as_deref(), &call, &kernel, &terminal).map(silently),
        Command::Pull(options) => pull::run(&options, &call, &terminal),
        Command::Sync { update, to, .. } => pull::sync(update, to.as_deref(), &call),
        Command::Add(add) => extensions::add(*add, &kernel, &person).map(silently),
        Command::Update { name, options } => {
            extensions::update(name.as_deref(), &options, &kernel, &person).map(silently)
        }
        Command::Remove { name, .. } => {
            Ok(wording::removed(&name, smith::operator::remove(&Installed::find(&name, None, library)?, &call)?))
        }
        Command::Allow { id, grant, .. } => grants::allow(&id, &grant.something(library)?, &call),
        Command::Revoke { id, grant, .. } => grants::revoke(&id, &grant.permissions(library)?, &call),
        Command::Disable { id } => Ok(vec![wording::enabled(&operator::set_enabled(&id, false, &call)?, false)]),
        Command::Enable { id } => Ok(vec![wording::enabled(&operator::set_enabled(&id, true, &call)?, true)]),
        Command::Trust { key: Some(key) } => Ok(wording::trusted(&operator::trust(&key, &call)?)),
        Command::Trust { key: None } => Ok(wording::keys(operator::own_key(&call)?, &operator::trusted_keys(&call))),
        Command::Secret(SecretCommand::Set { name, extension }) => {
            secrets::set_from_input(&name, extension.as_deref(), &call)
        }
        Command::Secret(SecretCommand::List(format)) => {
            format.render(&overview::secrets(&call)?, |all| secrets::listed(all, library))
        }
        Command::Secret(SecretCommand::Remove { name, extension, .. }) => {
            Ok(secrets::removed(&overview::remove_secret(&name, extension.as_deref(), &call)?))
        }
        Command::Index { rebuild } => {
            call.index().update(rebuild).and_then(|()| Ok(vec![screen::json(&call.index().status()?, true)?]))
        }
    };
    call.index().update_map();
    lines?.iter().try_for_each(|line| terminal.print(line))?;
    Ok(ExitCode::SUCCESS)
}

impl Format {
    fn render<T: Serialize>(&self, value: &T, in_words: impl FnOnce(&T) -> Vec<String>) -> Result<Vec<String>> {
        Ok(if self.json { vec![screen::json(value, true)?] } else { in_words(value) })
    }
}

fn call_tool(tool: &str, arguments: &str, kernel: &Kernel, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    let print = |result: serde_json::Value| {
        terminal.print(&screen::json(&result, true)?)?;
        Ok(if result["status"] == "error" { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    };
    match serde_json::from_str(arguments) {
        Ok(arguments) => kernel.call_and_send(tool, arguments, terminal.clone(), print),
        Err(error) => {
            let field = match tool {
                "search" => "query",
                "help" => "topic",
                _ => "item_id",
            };
            let hint = format!(r#"Quote them, as in '{{"{field}": "deploy"}}'."#);
            print(Error::parameters(format!("The arguments are not a JSON object: {error}"), hint).to_json())
        }
    }
}

fn approve(id: Option<&str>, call: &Call, kernel: &Kernel, terminal: &Arc<Terminal>) -> Result<()> {
    if terminal.can_answer() && extensions::approve_changes(id, call, kernel, &(terminal.clone() as Arc<dyn Person>))? {
        return Ok(());
    }
    for decision in operator::approve(id, call)? {
        match decision {
            operator::Decision::Failed(error) => return Err(error),
            decision => wording::decision(decision).iter().for_each(|line| terminal.tell(line)),
        }
    }
    Ok(())
}

fn serve(address: Option<&str>, hosts: Vec<String>, kernel: Kernel) -> Result<()> {
    let Some(address) = address else {
        if std::io::stdin().is_terminal() {
            eprintln!("Serving MCP on standard input. For the commands, see --help; to leave, press Ctrl-D.");
        }
        return kernel.serve_stdio();
    };
    kernel.listen(address)?.allow_hosts(hosts).serve(|server| {
        eprintln!("Serving MCP at http://{0}/mcp and UTCP at http://{0}/utcp", server.address());
        if let Some(token) = server.new_token() {
            eprintln!("No token was set, so this one holds until the server stops: RYE_HTTP_TOKEN={token}");
        }
        if !server.address().ip().is_loopback() {
            eprintln!("Other machines can reach this address, and there is no TLS: the token travels in the clear.");
        }
    })
}
