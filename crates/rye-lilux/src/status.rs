//! Whether anything is wrong, and what to do about it.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use lilux::{
    Call, Code, ConsolePort, Library, Result, Space,
    request::{Sign, ToolCall},
};
use rye::{
    operator::{self, Open},
    overview::{self, Census, Failure, Fault},
};
use serde::Serialize;
use smith::operator::{Health, Listing};

use crate::wording::count;

#[derive(Serialize)]
pub(crate) struct Status {
    /// Whether nothing waits and there is no problem.
    pub(crate) ok: bool,
    pub(crate) waiting: Vec<Open>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) spaces: Vec<Contents>,
    pub(crate) extensions: Vec<Listing>,
    /// The ids that are turned off.
    pub(crate) disabled: Vec<String>,
    pub(crate) console_is_open: bool,
}

#[derive(Serialize)]
pub(crate) struct Contents {
    pub(crate) space: Space,
    pub(crate) path: PathBuf,
    /// By kind.
    pub(crate) items: BTreeMap<String, usize>,
    /// When its items were checked.
    pub(crate) checked: String,
    #[serde(skip)]
    pub(crate) is_fresh: bool,
}

#[derive(Serialize)]
pub(crate) struct Problem {
    pub(crate) kind: Kind,
    /// The item or the extension.
    pub(crate) id: Option<String>,
    #[serde(skip)]
    pub(crate) is_of_extension: bool,
    pub(crate) problem: String,
    pub(crate) command: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Installation,
    ChangedUpstream,
    NotApproved,
    MissingSecret,
    Failing,
    Invalid,
    Unsigned,
}

fn needs_signing(fault: Code) -> bool {
    matches!(fault, Code::Modified | Code::Untrusted | Code::Unsigned)
}

fn sign_command(kind: Option<&str>, id: &str, space: Space, library: &Library) -> String {
    let sign = Sign { item_type: kind.map(String::from), item_id: id.into(), source: Some(space.to_string()) };
    let arguments = serde_json::Value::from(ToolCall::from(sign).arguments());
    library.spell_command(&["call", "sign", &arguments.to_string()])
}

impl Problem {
    fn new(kind: Kind, id: Option<&str>, problem: String, command: &[&str], library: &Library) -> Self {
        Self {
            kind,
            id: id.map(String::from),
            is_of_extension: false,
            problem,
            command: library.spell_command(command),
        }
    }

    fn failing(name: &str, failure: &Failure, library: &Library) -> Self {
        let mut lines = failure.error.lines();
        let first = lines.next().unwrap_or_default();
        // A line that ends in a colon says nothing without the next.
        let cause = lilux::shorten(
            &[first].into_iter().chain(lines.next().filter(|_| first.ends_with(':'))).collect::<Vec<_>>().join(" "),
            200,
        );
        Self::new(
            Kind::Failing,
            Some(name),
            format!("The last call of {:?} failed: {cause}", failure.id),
            &["show", name],
            library,
        )
    }

    fn of_extension(extension: &Listing, library: &Library) -> Option<Self> {
        let name = extension.name.as_str();
        let new = |kind, what: &str, command: &[&str]| {
            Self::new(kind, Some(name), format!("The extension {name:?} {what}."), command, library)
        };
        Some(match extension.health {
            Health::ChangedUpstream => {
                new(Kind::ChangedUpstream, "has changed upstream, so a tool of it is blocked", &["update", name])
            }
            Health::NotApproved => new(Kind::NotApproved, "is not approved here", &["approve", name]),
            Health::MissingSecret => {
                let secret = &extension.secrets.iter().find(|secret| secret.is_required && !secret.is_set)?.name;
                new(
                    Kind::MissingSecret,
                    &format!("lacks the secret {secret}"),
                    &["secret", "set", secret, "--extension", name],
                )
            }
            Health::Failing => Self::failing(name, extension.last_error.as_ref()?, library),
            Health::Ok => return None,
        })
    }

    /// Items that only lack a signature count as one problem, since a new library has many.
    fn of_items(census: &Census, space: Space, library: &Library) -> Vec<Self> {
        let (unsigned, others): (Vec<_>, Vec<_>) = census.faults.iter().partition(|fault| fault.code == Code::Unsigned);
        let one = |Fault { item, code, error, .. }: &Fault| {
            let cause = error.lines().next().unwrap_or_default().to_owned();
            match (item, code) {
                (Some((kind, id)), Code::Untrusted) if rye::registry::was_pulled(kind, id, space, library) => {
                    let problem = format!("{id:?} was pulled, and its author is not trusted here yet.");
                    Self::new(Kind::Unsigned, Some(id), problem, &["sync", "--to", &space.to_string()], library)
                }
                (Some((kind, id)), code) if needs_signing(*code) => Self {
                    kind: Kind::Unsigned,
                    id: Some(id.clone()),
                    is_of_extension: false,
                    problem: format!("{cause} Read it, then sign it."),
                    command: sign_command(Some(kind), id, space, library),
                },
                (Some((kind, id)), _) => {
                    Self::new(Kind::Invalid, Some(id), cause, &["show", id, "--type", kind], library)
                }
                (None, _) => Self::new(Kind::Invalid, None, cause, &["doctor"], library),
            }
        };
        let (mut problems, rest) =
            (Vec::from_iter(others.iter().copied().map(one)), census.total_faults - others.len());
        match unsigned[..] {
            [only] if rest == 1 => problems.push(one(only)),
            [_, ..] => {
                let problem = format!(
                    "{rest} items of the {space} space are not signed, so they cannot run. Read them, then sign them."
                );
                let command = sign_command(None, "*", space, library);
                problems.push(Self { kind: Kind::Unsigned, id: None, is_of_extension: false, problem, command });
            }
            [] if rest > 0 => {
                let problem = format!("{} of the {space} space cannot run either.", count(rest, "more item"));
                problems.push(Self::new(Kind::Invalid, None, problem, &["doctor"], library));
            }
            [] => {}
        }
        problems
    }
}

impl Status {
    pub(crate) fn of(call: &Call) -> Result<Self> {
        let library = call.library();
        library.disk().recover()?;
        let unwritten = Some(overview::unwritten_entries(library)).filter(|entries| *entries > 0);
        let unwritten = unwritten
            .map(|entries| format!("The audit log could not be written, and lacks {}.", count(entries, "call")));
        let faults = library
            .check_settings()
            .into_iter()
            .map(|fault| fault.to_string())
            .chain(unwritten)
            .chain(crate::setup::broken(library));
        let mut problems =
            Vec::from_iter(faults.map(|fault| Problem::new(Kind::Installation, None, fault, &["doctor"], library)));
        let roots = [Space::Project, Space::User].into_iter().filter_map(|space| Some((space, library.root(space)?)));
        let roots = Vec::from_iter(roots);
        let mut censuses = roots
            .iter()
            .map(|(space, _)| Ok((*space, Census::of(*space, call)?)))
            .collect::<Result<HashMap<_, _>>>()?;
        let (extensions, waiting) = (smith::operator::list_with(&mut censuses, call)?, operator::open_questions(call)?);
        let is_asked = |extension: &&Listing| {
            extension.health == Health::NotApproved && waiting.iter().any(|open| open.id == extension.name)
        };
        problems.extend(
            extensions
                .iter()
                .filter(|extension| !is_asked(extension))
                .filter_map(|extension| Problem::of_extension(extension, library))
                .map(|problem| Problem { is_of_extension: true, ..problem }),
        );
        let mut spaces = Vec::new();
        for (space, path) in roots {
            let (census, failing) = (&censuses[&space], Census::failing(space, call)?);
            let is_own = |failure: &&Failure| {
                !extensions
                    .iter()
                    .any(|extension| extension.space == space && failure.id.split('/').next() == Some(&extension.name))
            };
            problems
                .extend(failing.iter().filter(is_own).map(|failure| Problem::failing(&failure.id, failure, library)));
            problems.extend(Problem::of_items(census, space, library));
            let checked = format!("{:.0}", jiff::Timestamp::try_from(census.time).unwrap_or_default());
            spaces.push(Contents { space, path, items: census.counts.clone(), checked, is_fresh: census.is_fresh });
        }
        let (ok, console_is_open) =
            (waiting.is_empty() && problems.is_empty(), ConsolePort::is_any_open(library.places()));
        Ok(Self { ok, waiting, problems, spaces, extensions, disabled: library.disabled()?, console_is_open })
    }
}
