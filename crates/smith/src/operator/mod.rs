//! Adding, updating and removing extensions, for a person at a terminal. No tool reaches these.

mod batch;
mod clean;
mod listing;
mod twins;

use std::{path::PathBuf, sync::Arc};

use lilux::{Answer, Call, Client, Code, Error, Kernel, Prompt, Result, Space};
use rye::extension::{self, Bundle, Installed, Terms, batch::Consent};

pub use self::{
    clean::{Leftovers, leftovers},
    listing::{ExtensionDetail, Health, Listing, Member, WantedSecret, describe, list, list_with},
};
pub use crate::import::{Listed, Matches, Published, Source, Wanted};
use crate::{
    clients,
    import::{Import, Importer, Outcome, Recipe},
    lab::Lab,
    rune::Units,
    tools::{promote, verify},
};

/// What the person should know of, as [`add`] or [`update`] goes on.
#[derive(Debug)]
pub enum Report<'a> {
    /// A part of the source cannot become a tool.
    Skipped {
        /// What the source calls it.
        name: &'a str,
        /// Why not.
        reason: &'a str,
    },
    /// One of several extensions failed, and the others go on.
    Failed(&'a str, &'a Error),
    /// A server is one that the library has already.
    Shared {
        /// What its client calls it.
        name: &'a str,
        /// The one that has it.
        extension: &'a Installed,
    },
    /// No installed extension has a source to read again.
    NothingToUpdate,
    /// Its source has not changed.
    UpToDate(&'a Installed),
    /// It is in the library now.
    Installed(Added<'a>),
}

/// An extension that has just been installed.
#[derive(Debug)]
pub struct Added<'a> {
    /// The extension.
    pub extension: &'a Installed,
    /// Whether it replaced an earlier version.
    pub is_update: bool,
    /// What the person must run for its services.
    pub commands: Vec<String>,
    /// What its importer has to remark.
    pub notes: &'a [String],
    /// Whether it came with others.
    pub is_in_batch: bool,
    /// The secrets that it needs, and that are not stored.
    pub missing_secrets: Vec<String>,
}

/// What is left of an extension after [`remove`].
#[derive(Debug)]
pub struct Removed {
    /// Where it was.
    pub space: Space,
    /// A copy of its files.
    pub archive: PathBuf,
    /// What the person must run to stop its services.
    pub commands: Vec<String>,
    /// Its servers' data, if they had any.
    pub server_data: Option<PathBuf>,
}

/// The person who typed the command.
pub trait Person: Client {
    /// Tells them how the work goes.
    fn report(&self, report: Report<'_>);

    /// Asks for a value. `None` if they give none, or cannot be asked.
    fn value(&self, wanted: Wanted<'_>) -> Option<String>;
}

/// Agrees to fetch or to start, confined, the very source that the person named.
struct Typed(Arc<dyn Person>);

impl Client for Typed {
    fn name(&self) -> String {
        self.0.name()
    }

    fn ask(&self, _: &Prompt, _: &dyn Fn() -> bool) -> Option<Answer> {
        Some(Answer::Approve)
    }

    fn is_terminal(&self) -> bool {
        true
    }

    fn browse(&self, url: &str) {
        self.0.browse(url);
    }

    fn progress(&self, task: &str, done: usize, total: usize) {
        self.0.progress(task, done, total);
    }
}

/// Assimilates, verifies and promotes.
pub fn add(mut source: Source, space: Space, kernel: &Kernel, person: &Arc<dyn Person>) -> Result<()> {
    Session::new(space, kernel, person)?.take_in(source.name.take().as_deref(), Recipe::of(source)?, true)
}

/// Takes in the servers of a client's `files`. Returns the entries of those that have started and are in the library.
/// With `is_moving`, the person has asked for it, so those of their own files start before the question.
pub fn take_servers(
    client: &clients::Client,
    files: &[PathBuf],
    options: &Source,
    is_moving: bool,
    kernel: &Kernel,
    person: &Arc<dyn Person>,
) -> Result<Vec<Listed>> {
    let (session, mut all) = (Session { is_moving, ..Session::new(Space::User, kernel, person)? }, Outcome::default());
    let ask = |wanted: Wanted<'_>| person.value(wanted);
    let importer = session.importer(true, &ask);
    for file in files {
        let mut recipe = Recipe::of(Source { source: Some(file.to_string_lossy().into()), ..options.clone() })?;
        let library = session.call.library();
        let mut usual = client.user_files(library).into_iter().chain(client.project_files(library));
        recipe.client = (!usual.any(|usual| usual == *file)).then(|| client.name.clone());
        // A client's file need not list any server.
        match importer.import(None, recipe) {
            Err(error) if error.cause::<crate::import::UnknownKind>().is_some() => {}
            outcome => all.join(outcome?),
        }
    }
    all.imports.iter_mut().flat_map(|import| &mut import.trial).for_each(|trial| trial.is_vouched &= is_moving);
    let taken = session.take_all(all, false, &importer)?;
    session.tell_skipped(&taken.left.skipped);
    Ok(taken.listed)
}

/// Searches the MCP Registry, for at most `limit` servers.
pub fn find(query: &str, limit: usize, kernel: &Kernel, person: &Arc<dyn Person>) -> Result<Matches> {
    crate::import::find(query, limit, &Session::new(Space::User, kernel, person)?.importer(true, &|_| None))
}

/// Reads the source of one extension or of all again, and promotes what has changed. `options`
/// are added to those that it was made with: under the name `EXTENSION/SKILL`, to that skill's alone.
pub fn update(name: Option<&str>, options: Source, kernel: &Kernel, person: &Arc<dyn Person>) -> Result<()> {
    let (call, more) = (kernel.begin(person.clone()), Recipe::of(options)?);
    let library = call.library();
    let (name, part) =
        name.map(|name| name.split_once('/').map_or((name, None), |(name, part)| (name, Some(part)))).unzip();
    let more = match part.flatten() {
        Some(part) if !library.has("directive", &format!("{}/{part}", name.unwrap_or_default())) => {
            return Err(Error::new(
                Code::NotFound,
                format!("It has no skill {part:?}."),
                "Name the extension, or one of its skills.",
            ));
        }
        Some(part) => more.for_part(part)?,
        None => more,
    };
    let refresh = |installed: &Installed| {
        let recipe = Recipe::of_installed(installed, library)?;
        // A model or a repository may have written the manifest, so its source counts as approved only if the person
        // typed it.
        let is_typed = Lab::open(library)?.was_typed(&recipe.digest())?;
        Session::new(installed.space(), kernel, person)?.take_in(
            Some(installed.name()),
            recipe.with(more.clone()),
            is_typed,
        )
    };
    if let Some(name) = name {
        return refresh(&Installed::find(name, None, library)?);
    } else if more != Recipe::default() {
        return Err(crate::wrong("These options need an extension to apply to.", "Name it."));
    }
    let mut all = Installed::all(library)?;
    all.retain(|installed| Recipe::of_installed(installed, library).is_ok());
    if all.is_empty() {
        person.report(Report::NothingToUpdate);
    }
    each(all.iter().map(|installed| (installed.name().into(), refresh(installed))), person)
}

/// Goes on after a failure, and fails at the end.
fn each(outcomes: impl Iterator<Item = (String, Result<()>)>, person: &Arc<dyn Person>) -> Result<()> {
    let report = |(name, outcome): (String, Result<()>)| {
        outcome.err().inspect(|error| person.report(Report::Failed(&name, error))).map(|_| name)
    };
    none_failed(&outcomes.filter_map(report).collect::<Vec<_>>())
}

fn none_failed(names: &[String]) -> Result<()> {
    match names {
        [] => Ok(()),
        names => Err(Error::new(Code::Failed, format!("Not done: {}.", names.join(", ")), "The reasons are above.")),
    }
}

fn declined(error: Error) -> Error {
    match error.cause::<rye::operator::Declined>() {
        Some(_) => error.saying("Not approved.").hinting("The library is as it was."),
        None => error,
    }
}

/// One command's work on one space.
struct Session<'a> {
    call: Call,
    /// The same, consenting to what the person has typed.
    typed: Call,
    space: Space,
    /// Whether the servers are to leave their client.
    is_moving: bool,
    person: &'a Arc<dyn Person>,
}

impl<'a> Session<'a> {
    fn new(space: Space, kernel: &Kernel, person: &'a Arc<dyn Person>) -> Result<Self> {
        let (call, typed) = (kernel.begin(person.clone()), kernel.begin(Arc::new(Typed(person.clone()))));
        call.library().disk().recover()?;
        let space = if call.library().root(space).is_some() { space } else { Space::User };
        Ok(Self { call, typed, space, is_moving: false, person })
    }

    fn importer<'i>(&'i self, is_typed: bool, ask: &'i dyn Fn(Wanted<'_>) -> Option<String>) -> Importer<'i> {
        Importer {
            typed: is_typed.then_some(&self.typed),
            ask,
            ..Importer::new(self.space, "smith/assimilate", &self.call)
        }
    }

    fn take_in(&self, name: Option<&str>, recipe: Recipe, is_typed: bool) -> Result<()> {
        let ask = |wanted: Wanted<'_>| self.person.value(wanted);
        let importer = self.importer(is_typed, &ask);
        let mut outcome = importer.import(name, recipe)?;
        if let [only] = &mut outcome.imports[..]
            && only.trial.is_none()
        {
            self.tell_skipped(&outcome.skipped);
            return self.finish(only, (name.is_some(), false), None, None);
        }
        let taken = self.take_all(outcome, name.is_some(), &importer)?;
        if taken.count == 0 && taken.failed.is_empty() { Err(taken.left.failure()) } else { none_failed(&taken.failed) }
    }

    /// `drafted` is its bundle, if that has been made and verified already.
    fn finish(
        &self,
        import: &mut Import,
        (is_named, is_in_batch): (bool, bool),
        drafted: Option<Bundle>,
        consent: Option<Consent>,
    ) -> Result<()> {
        let Self { call, space, person, .. } = self;
        let (library, name, lab) = (call.library(), import.name.clone(), Lab::open(call.library())?);
        let earlier = Installed::named(&name, Some(*space), library)?;
        let is_same = |earlier: &Installed| {
            Recipe::of_installed(earlier, library).is_ok_and(|recipe| recipe.is_from(&import.recipe))
        };
        if !is_named && earlier.as_ref().is_some_and(|earlier| !is_same(earlier)) {
            let hint = format!("Give it another with --name, or replace that one with --name {name}.");
            return Err(Error::new(
                Code::Denied,
                format!("An extension from another source has the name `{name}`."),
                hint,
            ));
        }
        let is_verified = drafted.is_some();
        let bundle = drafted.map_or_else(|| import.draft(earlier.as_ref(), &lab, call), Ok)?;
        self.tell_skipped(&import.skipped);
        let is_unchanged = |earlier: &&Installed| earlier.files(library).is_ok_and(|files| files == *bundle.files());
        if let Some(earlier) = earlier.as_ref().filter(is_unchanged)
            && earlier.approval(library)?.is_some()
        {
            import
                .secrets
                .iter()
                .try_for_each(|(secret, value)| library.vault(*space, &name).store(secret, value).map(drop))?;
            earlier.mark_outdated(false, library)?;
            person.report(Report::UpToDate(earlier));
        } else {
            if !is_verified {
                verify::verify(&bundle, &lab, call)?;
            }
            let mut terms = Terms::default();
            (terms.notes, terms.consent) = (import.caveats.clone(), consent);
            let (installed, commands) = promote::promote(&bundle, *space, terms, &lab, call).map_err(declined)?;
            let (is_update, missing_secrets) =
                (earlier.is_some(), promote::missing_secrets(&installed, &bundle, library));
            person.report(Report::Installed(Added {
                extension: &installed,
                is_update,
                commands,
                notes: &import.notes,
                is_in_batch,
                missing_secrets,
            }));
        }
        // From now on its source can be read again without a question, as long as the recipe is this one.
        if import.is_typed || import.recipe.has_entry() { lab.set_typed(&import.recipe.digest()) } else { Ok(()) }
    }
}

/// Removes an extension with its approval, its own secrets and its sign-in. A server's data stays.
pub fn remove(installed: &Installed, call: &Call) -> Result<Removed> {
    let (library, name, space) = (call.library(), installed.name(), installed.space());
    let address = |label: &str| {
        let item = library.find(Some("tool"), label.strip_prefix("tool:")?, Some(space)).ok()?;
        let config = library.define(&item).ok()?.config;
        config
            .get("url")
            .filter(|_| config.contains_key("tool_name") || config.contains_key("prompts"))?
            .as_str()
            .map(String::from)
    };
    let address = installed.items().find(|label| label.starts_with("tool:")).and_then(address);
    let archive = extension::remove(installed, call)?;
    address.iter().try_for_each(|address| library.auth_store().sign_out(address))?;
    let (commands, _) = Units::open(library)?.roll_back(installed, None)?;
    Ok(Removed {
        space,
        archive,
        commands,
        server_data: Some(library.server_homes(space, name)).filter(|homes| homes.exists()),
    })
}
