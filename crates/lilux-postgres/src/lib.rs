//! Reads a PostgreSQL address with its TLS options, as libpq's manual has them.
//!
//! There is one difference. Without an `sslmode`, another machine is reached only over TLS, so a
//! password goes to it in the clear only if the address says so.
//!
//! This crate is internal to Lilux, and its items may change in any release.
#![doc(hidden)]

mod tls;

use std::{collections::HashMap, fmt, net::IpAddr};

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::tls::Check;

/// The options that `tokio_postgres` lacks, or knows only some values of.
const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// Why an address cannot be used. It never holds the address, which may have a password.
#[derive(Debug)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// An error's message, with that of each cause.
fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string)).join(": ")
}

/// A database, and how to reach it.
pub struct Address {
    config: Config,
    /// The ways to connect, in the order in which they are tried.
    modes: &'static [SslMode],
    /// Whether TLS is insisted on only because the address is silent.
    is_unasked: bool,
    tls: MakeRustlsConnect,
}

/// Takes the TLS options out of a URL or of `key=value` words, and returns the rest with them.
fn split(text: &str) -> (String, HashMap<String, String>) {
    let mut options = HashMap::new();
    let mut is_ours = |key: &str, value: &str| {
        TLS_OPTIONS.contains(&key).then(|| options.insert(key.to_owned(), value.to_owned())).is_some()
    };
    let rest = if text.starts_with("postgres://") || text.starts_with("postgresql://") {
        let (start, query) = text.split_once('?').unwrap_or((text, ""));
        let is_left = |pair: &&str| {
            let (key, value) = pair.split_once('=').unwrap_or_default();
            !is_ours(key, &percent_decode_str(value).decode_utf8_lossy())
        };
        format!("{start}?{}", Vec::from_iter(query.split('&').filter(is_left)).join("&")).trim_end_matches('?').into()
    } else {
        let [word, escape] = [r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|\S)*))", r"\\(.)"]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
        let left = |found: &Captures<'_>| {
            let (whole, [key, value]) = found.extract();
            if is_ours(key, &escape.replace_all(value, "$1")) { String::new() } else { whole.into() }
        };
        word.replace_all(text, left).into()
    };
    (rest, options)
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    match config.get_hostaddrs() {
        [] => config.get_hosts().iter().all(is_here),
        addresses => addresses.iter().all(IpAddr::is_loopback),
    }
}

impl Address {
    /// An option that `text` lacks is taken from its variable, such as `PGSSLMODE`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let (rest, options) = split(text.trim());
        let config: Config = rest.parse().map_err(|error| Error(explain(&error)))?;
        let option = |key: &str| {
            options
                .get(key)
                .cloned()
                .or_else(|| std::env::var(format!("PG{}", key.to_uppercase())).ok())
                .filter(|value| !value.is_empty())
        };
        let in_home = |name: &str| {
            std::env::home_dir().map(|home| home.join(".postgresql").join(name)).filter(|file| file.exists())
        };
        let file = |key: &str, usual: &str| option(key).map(Into::into).or_else(|| in_home(usual));
        let (named, is_system) = (option("sslmode"), option("sslrootcert").is_some_and(|roots| roots == "system"));
        let roots = file("sslrootcert", "root.crt").filter(|_| !is_system);
        let usual = if is_system {
            "verify-full"
        } else if is_on_this_machine(&config) {
            "prefer"
        } else {
            "require"
        };
        let (modes, check): (&[SslMode], _) = match named.as_deref().unwrap_or(usual) {
            "verify-full" => (&[SslMode::Require], Check::AuthorityAndName),
            mode if is_system => {
                return Err(Error(format!("sslmode={mode} is too weak for sslrootcert=system; use verify-full")));
            }
            "verify-ca" if roots.is_none() => return Err(Error("sslmode=verify-ca needs an sslrootcert".into())),
            "disable" => (&[SslMode::Disable], Check::Nothing),
            "allow" => (&[SslMode::Disable, SslMode::Require], Check::Nothing),
            "prefer" => (&[SslMode::Prefer, SslMode::Disable], Check::Nothing),
            "require" | "verify-ca" => {
                (&[SslMode::Require], if roots.is_some() { Check::Authority } else { Check::Nothing })
            }
            other => {
                return Err(Error(format!(
                    "sslmode {other:?} is none of disable, allow, prefer, require, verify-ca and verify-full"
                )));
            }
        };
        let identity = file("sslcert", "postgresql.crt").zip(file("sslkey", "postgresql.key"));
        let tls = MakeRustlsConnect::new(tls::config(check, roots.as_deref(), identity)?);
        Ok(Self { config, modes, is_unasked: named.is_none() && usual == "require", tls })
    }

    /// What to connect with.
    pub fn tls(&self) -> MakeRustlsConnect {
        self.tls.clone()
    }

    /// Connect with [`Attempts::config`] until that works, or [`Attempts::failed`] gives up.
    pub fn attempts(&self) -> Attempts<'_> {
        Attempts { address: self, faults: Vec::new() }
    }
}

/// The ways to connect that an address allows, and why those tried so far failed.
pub struct Attempts<'a> {
    address: &'a Address,
    faults: Vec<String>,
}

impl Attempts<'_> {
    /// The settings of the next attempt.
    pub fn config(&self) -> Config {
        let mut config = self.address.config.clone();
        config.ssl_mode(self.address.modes[self.faults.len()]);
        config
    }

    /// Notes a failure. If no way is left, returns them all.
    pub fn failed(&mut self, error: &tokio_postgres::Error) -> Result<(), Error> {
        self.faults.push(explain(error));
        if self.faults.len() < self.address.modes.len() {
            return Ok(());
        }
        self.faults.dedup();
        let (faults, remedy) = (
            self.faults.join("; then "),
            ". To send the password and the data in the clear, add sslmode=disable to the address",
        );
        Err(Error(if self.address.is_unasked && faults.contains("support TLS") { faults + remedy } else { faults }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_is_tried_only_on_this_machine_or_when_the_address_says_so() {
        for (text, is_allowed) in [
            ("postgres://me:p@db.test/app", false),
            ("postgres://me:p@localhost,db.test/app", false),
            ("postgres://me:p@localhost/app?hostaddr=192.0.2.1", false),
            ("host=db.test user=me", false),
            ("postgres://me:p@localhost/app?sslmode=require&application_name=a", false),
            ("host=localhost sslmode = require", false),
            ("host=localhost\tsslmode='require' password='a sslmode=disable b://'", false),
            ("postgres://me:p@127.0.0.1/app", true),
            ("postgres:///app?host=/run/postgresql", true),
            ("postgres://me:p@db.test/app?sslmode=prefer", true),
            ("host=db.test sslmode=disable user=me", true),
        ] {
            assert_eq!(Address::parse(text).unwrap().modes.contains(&SslMode::Disable), is_allowed, "{text}");
        }
    }
}
