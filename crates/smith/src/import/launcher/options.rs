//! The options of `npx`, `uvx` and `uv run`, which are not run themselves.
//!
//! Each is honoured, known to change nothing here, or refused. One that was dropped unread could
//! send the installation to a public registry, where anybody may own a package of that name.

use lilux::Result;

use crate::wrong;

/// What an option says.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// The package that has the program.
    From,
    With,
    Python,
    Registry,
    Index,
    ExtraIndex,
    Directory,
    Project,
    Module,
    /// It has a value, and concerns only logs, caches or an environment that exists already.
    IgnoredValue,
    Ignored,
}
use Meaning::*;

pub(super) type Table = [(Meaning, &'static str)];

pub(super) const NPX: &Table = &[
    (From, "-p --package"),
    (Registry, "--registry --reg"),
    (IgnoredValue, "--loglevel --cache --logs-dir --logs-max"),
    (Ignored, "-y --yes -q --quiet -s --silent -d --verbose --prefer-offline --prefer-online"),
    (Ignored, "--no-audit --no-fund --no-progress --no-update-notifier --no-color"),
];

const UV: &Table = &[
    (With, "-w --with"),
    (Python, "-p --python"),
    (Index, "-i --index-url --default-index"),
    (ExtraIndex, "--index --extra-index-url"),
    (Directory, "--directory"),
    (IgnoredValue, "--color --cache-dir --link-mode --refresh-package --reinstall-package -P --upgrade-package"),
    (Ignored, "-q -qq --quiet -v -vv --verbose --no-progress --isolated --refresh --reinstall -U --upgrade"),
    (Ignored, "-n --no-cache --compile-bytecode --no-env-file --native-tls --system-certs"),
];
pub(super) const UVX: [&Table; 2] = [UV, &[(From, "--from")]];
pub(super) const UV_RUN: [&Table; 2] = [
    UV,
    &[
        (Project, "--project"),
        (Module, "-m --module"),
        (IgnoredValue, "--extra --group --package"),
        (
            Ignored,
            "--frozen --locked --no-sync --no-dev --all-extras --all-groups --all-packages --no-project -s --script",
        ),
    ],
];

#[derive(Default)]
pub(super) struct Options<'a>(Vec<(Meaning, &'a str, &'a str)>);

impl<'a> Options<'a> {
    /// Takes the options at the start of `words`, and returns the rest.
    pub(super) fn take(&mut self, mut words: &'a [String], tables: &[&Table]) -> Result<&'a [String]> {
        while let Some((word, rest)) = words.split_first().filter(|(word, _)| word.starts_with('-')) {
            words = rest;
            if word == "--" {
                break;
            }
            let (name, attached) = word.split_once('=').map_or((&**word, None), |(name, value)| (name, Some(value)));
            let listed_as = if name.starts_with("--@") && name.ends_with(":registry") { "--registry" } else { name };
            let known =
                tables.iter().copied().flatten().find(|(_, names)| names.split(' ').any(|name| name == listed_as));
            let Some(&(meaning, _)) = known else {
                return Err(wrong(
                    format!(
                        "The option {name:?} cannot be honoured, since the package is installed and started in another way."
                    ),
                    "Leave it out if the server does without it. Otherwise install the server yourself, and add its program by its path.",
                ));
            };
            let value = match (attached, words.split_first()) {
                (Some(value), _) => value,
                _ if matches!(meaning, Ignored | Module) => "",
                (None, Some((value, rest))) => {
                    words = rest;
                    value
                }
                (None, None) => return Err(wrong(format!("The option {name:?} has no value."), "Give it one.")),
            };
            self.0.push((meaning, name, value));
        }
        Ok(words)
    }

    /// The name and the value of each option that has this meaning.
    pub(super) fn named(&self, meaning: Meaning) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter(move |option| option.0 == meaning).map(|&(_, name, value)| (name, value))
    }

    pub(super) fn values(&self, meaning: Meaning) -> Vec<String> {
        self.named(meaning).map(|(_, value)| value.into()).collect()
    }
}
