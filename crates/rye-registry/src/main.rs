//! A server on which a team publishes and finds signed items.
#![allow(clippy::print_stdout, clippy::print_stderr, reason = "commands talk to a terminal")]

mod accounts;
mod api;
mod database;
mod device;
mod items;
mod pages;
mod refusal;
mod request;
mod search;
mod server;
mod site;
#[cfg(test)]
mod tests;
mod tokens;
mod words;

use std::{io::IsTerminal, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::{
    database::Database,
    refusal::{Refusal, Result},
};

/// A registry of signed directives, tools, knowledge and extensions.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// A SQLite file, or a postgres:// URL [default: $RYE_REGISTRY_DATABASE, else registry.db]
    #[arg(long, global = true, value_name = "URL")]
    database: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the API and the pages
    Serve(server::Options),
    /// Print a new token for an account, making the account if need be
    Token {
        /// The account
        name: String,
        /// What it may do
        #[arg(long, value_delimiter = ',', default_value = "read,publish,account")]
        scopes: Vec<String>,
        /// Its name in the account's list of tokens
        #[arg(long, default_value = "from the operator")]
        label: String,
        /// How long it lasts [default: until it is revoked]
        #[arg(long)]
        days: Option<i64>,
    },
    /// Set an account's password from standard input, making the account if need be. Replacing one ends all its tokens
    Account {
        /// The account
        name: String,
    },
    /// Lock an account out: revoke its tokens and remove its password. Its items stay
    Lock {
        /// The account
        name: String,
    },
}

fn main() -> ExitCode {
    tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(std::io::stderr).init();
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(refusal) => {
            eprintln!("error: {}\nhint: {}", refusal.cause.unwrap_or(refusal.message), refusal.hint);
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { database, command }: Arguments) -> Result<()> {
    let url = database.or_else(|| std::env::var("RYE_REGISTRY_DATABASE").ok());
    let database = Database::open(url.as_deref().unwrap_or("registry.db"))?;
    match command {
        Command::Serve(options) => server::serve(options, database)?,
        Command::Token { name, scopes, label, days } => {
            let (db, scopes) = (&mut database.connect()?, tokens::scopes(&scopes)?);
            let account = accounts::create(&name, db)?;
            println!("{}", tokens::issue(&account, &scopes, tokens::label(&label)?, tokens::end_after(days)?, db)?);
        }
        Command::Account { name } => {
            let typed = match std::io::stdin().is_terminal() {
                true => rpassword::prompt_password("Password: "),
                false => std::io::read_to_string(std::io::stdin()),
            };
            let typed = typed.map_err(Refusal::fault)?;
            let password = typed.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            println!("{} can now sign in.", accounts::set_password(&name, password, &mut *database.connect()?)?);
        }
        Command::Lock { name } => accounts::lock(&name, &mut *database.connect()?)?,
    }
    Ok(())
}

/// Seconds since 1970.
fn now() -> i64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64
}

fn spell_time(seconds: i64) -> String {
    let time = std::time::SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds.unsigned_abs());
    humantime::format_rfc3339_seconds(time).to_string()
}
