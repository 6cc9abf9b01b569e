//! Adding, updating and removing extensions, for a person at a terminal. No tool reaches these.

use std::{path::PathBuf, sync::Arc};

use lilux::{Answer, Call, Client, Code, Error, Kernel, Prompt, Result, Space};
use rye::extension::{self, Installed};

pub use crate::import::Source;
use crate::{
    import::{Import, Importer, Recipe, Skipped},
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
    /// The secrets that it needs, and that are not stored.
    pub missing_secrets: Vec<String>,
}

/// One extension of [`list`].
#[derive(Debug)]
pub struct Listing {
    /// The extension.
    pub extension: Installed,
    /// The source that it was made from, or the registry's release. `None` for one from the Lab.
    pub source: Option<String>,
    /// How far it is approved.
    pub approval: Option<Answer>,
    /// Whether its source no longer matches it.
    pub is_outdated: bool,
    /// How many of its items have been edited.
    pub edited: usize,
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

    /// Asks for a secret's value. `None` if they give none, or cannot be asked.
    fn secret(&self, name: &str) -> Option<String>;
}

/// Agrees to fetch or to start, confined, the very source that the person named.
struct Typed(Arc<dyn Person>);

impl Client for Typed {
    fn name(&self) -> String {
        self.0.name()
    }

    fn ask(&self, _: &Prompt) -> Option<Answer> {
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
    take_in(source.name.take().as_deref(), Recipe::of(source)?, space, true, kernel, person)
}

/// Reads the source of one extension or of all again, and promotes what has changed. `options`
/// are added to those that it was made with.
pub fn update(name: Option<&str>, options: Source, kernel: &Kernel, person: &Arc<dyn Person>) -> Result<()> {
    let (call, more) = (kernel.begin(person.clone()), Recipe::of(options)?);
    let library = call.library();
    let refresh = |installed: &Installed| {
        let recipe = Recipe::of_installed(installed, library)?;
        // A model or a repository may have written the manifest, so its source counts as approved only if the person
        // typed it.
        let is_typed = Lab::open(library)?.was_typed(&recipe.digest())?;
        take_in(Some(installed.name()), recipe.with(more.clone()), installed.space(), is_typed, kernel, person)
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
    match &outcomes.filter_map(report).collect::<Vec<_>>()[..] {
        [] => Ok(()),
        names => Err(Error::new(Code::Failed, format!("Not done: {}.", names.join(", ")), "The reasons are above.")),
    }
}

fn take_in(
    name: Option<&str>,
    recipe: Recipe,
    space: Space,
    is_typed: bool,
    kernel: &Kernel,
    person: &Arc<dyn Person>,
) -> Result<()> {
    let (call, typed) = (kernel.begin(person.clone()), kernel.begin(Arc::new(Typed(person.clone()))));
    let library = call.library();
    library.disk().recover()?;
    let space = if library.root(space).is_some() { space } else { Space::User };
    let ask_secret = |secret: &str| person.secret(secret);
    let importer = Importer {
        typed: is_typed.then_some(&typed),
        ask_secret: &ask_secret,
        ..Importer::new(space, "smith/assimilate", &call)
    };
    let mut outcome = importer.import(name, recipe)?;
    for import in outcome.imports.iter().filter(|_| is_typed) {
        Lab::open(library)?.set_typed(&import.recipe.digest())?;
    }
    tell_skipped(&outcome.skipped, person);
    let finish = |import: &mut Import| finish(import, name.is_some(), space, &call, person);
    match &mut outcome.imports[..] {
        [only] => finish(only),
        all => each(all.iter_mut().map(|import| (import.name.clone(), finish(import))), person),
    }
}

fn tell_skipped(skipped: &[Skipped], person: &Arc<dyn Person>) {
    skipped.iter().for_each(|Skipped { name, reason }| person.report(Report::Skipped { name, reason }));
}

fn finish(import: &mut Import, is_named: bool, space: Space, call: &Call, person: &Arc<dyn Person>) -> Result<()> {
    let (library, name, lab) = (call.library(), import.name.clone(), Lab::open(call.library())?);
    let earlier = Installed::named(&name, Some(space), library)?;
    let is_same =
        |earlier: &Installed| Recipe::of_installed(earlier, library).is_ok_and(|recipe| recipe.is_from(&import.recipe));
    if !is_named && earlier.as_ref().is_some_and(|earlier| !is_same(earlier)) {
        let hint = format!("Give it another with --name, or replace that one with --name {name}.");
        return Err(Error::new(Code::Denied, format!("An extension from another source has the name `{name}`."), hint));
    }
    let bundle = import.draft(earlier.as_ref(), &lab, call)?;
    tell_skipped(&import.skipped, person);
    let is_unchanged = |earlier: &&Installed| earlier.files(library).is_ok_and(|files| files == *bundle.files());
    if let Some(earlier) = earlier.as_ref().filter(is_unchanged)
        && earlier.approval(library)?.is_some()
    {
        import
            .secrets
            .iter()
            .try_for_each(|(secret, value)| library.vault(space, &name).store(secret, value).map(drop))?;
        earlier.mark_outdated(false, library)?;
        person.report(Report::UpToDate(earlier));
        return Ok(());
    }
    verify::verify(&bundle, &lab, call)?;
    let declined = |error: Error| match std::error::Error::source(&error) {
        Some(cause) if cause.is::<rye::operator::Declined>() => {
            Error::new(Code::Denied, "Not approved.", "The library is as it was.")
        }
        _ => error,
    };
    let (installed, commands) = promote::promote(&bundle, space, &lab, call).map_err(declined)?;
    let (is_update, missing_secrets) = (earlier.is_some(), promote::missing_secrets(&installed, library)?);
    person.report(Report::Installed(Added {
        extension: &installed,
        is_update,
        commands,
        notes: &import.notes,
        missing_secrets,
    }));
    Ok(())
}

/// The installed extensions.
pub fn list(call: &Call) -> Result<Vec<Listing>> {
    let library = call.library();
    let describe = |extension: Installed| {
        let recipe = Recipe::of_installed(&extension, library);
        Ok(Listing {
            source: recipe.map_or_else(|_| extension.origin(library), |recipe| Some(recipe.origin())),
            approval: extension.approval(library)?,
            is_outdated: extension.is_outdated(library),
            edited: extension.edited(library).len(),
            extension,
        })
    };
    Installed::all(library)?.into_iter().map(describe).collect()
}

/// Removes an extension with its approval, its own secrets and its sign-in. A server's data stays.
pub fn remove(name: &str, call: &Call) -> Result<Removed> {
    let library = call.library();
    let installed = Installed::find(name, None, library)?;
    let space = installed.space();
    let address = |label: &str| {
        let item = library.find(Some("tool"), label.strip_prefix("tool:")?, Some(space)).ok()?;
        let config = library.define(&item).ok()?.config;
        config.get("url").filter(|_| config.contains_key("tool_name"))?.as_str().map(String::from)
    };
    let address = installed.items().next().and_then(address);
    let archive = extension::remove(&installed, call)?;
    address.iter().try_for_each(|address| library.auth_store().sign_out(address))?;
    let (commands, _) = Units::open(library)?.roll_back(&installed, None)?;
    Ok(Removed {
        space,
        archive,
        commands,
        server_data: Some(library.server_homes(space, name)).filter(|homes| homes.exists()),
    })
}
