//! Adding, updating and removing extensions, for a person at a terminal. No tool reaches these.

use std::sync::Arc;

use lilux::{Call, Client, Code, Error, Kernel, Object, Question, Result, Space};
use rye::extension::{self, Installed};
use serde_json::Value;

use crate::{
    import::{Import, Importer, Recipe, Skipped},
    lab::Lab,
    rune::Units,
    tools::{promote, verify},
};

/// The person who typed the command.
pub trait Person: Client {
    /// Shows them a line.
    fn tell(&self, line: &str);

    /// Asks for a secret's value. `None` if they give none, or cannot be asked.
    fn secret(&self, name: &str) -> Option<String>;
}

/// Agrees to fetch or to start, confined, the very source that the person named.
struct Typed(Arc<dyn Person>);

impl Client for Typed {
    fn name(&self) -> String {
        self.0.name()
    }

    fn ask(&self, _: &Question) -> Option<usize> {
        Some(1)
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

/// Assimilates, verifies and promotes. `options` are the parameters of `smith/assimilate`.
pub fn add(options: &Object, space: Space, kernel: &Kernel, person: &Arc<dyn Person>) -> Result<()> {
    let name = options.get("name").and_then(Value::as_str);
    take_in(name, Recipe::of(options)?, space, true, kernel, person)
}

/// Reads the source of one extension or of all again, and promotes what has changed. `options`
/// are added to those that it was made with.
pub fn update(name: Option<&str>, options: &Object, kernel: &Kernel, person: &Arc<dyn Person>) -> Result<()> {
    let (call, more) = (kernel.begin(person.clone()), Recipe::of(options)?);
    let library = call.library();
    let refresh = |installed: &Installed| {
        let recipe = Recipe::of_installed(installed, library)?;
        // A manifest may be the word of a model or of a repository, and not the person's.
        let is_typed = Lab::open(library)?.was_typed(&recipe.digest());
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
        person.tell("No extension here was made from a source.");
    }
    each(all.iter().map(|installed| (installed.name().into(), refresh(installed))), person)
}

/// Goes on after a failure, and fails at the end.
fn each(outcomes: impl Iterator<Item = (String, Result<()>)>, person: &Arc<dyn Person>) -> Result<()> {
    let report = |(name, outcome): (String, Result<()>)| {
        outcome.err().inspect(|error| person.tell(&format!("{name}: {error}\n  hint: {}", error.hint()))).map(|_| name)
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
    library.recover()?;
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
    skipped
        .iter()
        .for_each(|Skipped { name, reason }| person.tell(&format!("Skipped {name:?}: {}", printable(reason))));
}

/// A source's words must not steer the terminal.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn finish(import: &mut Import, is_named: bool, space: Space, call: &Call, person: &Arc<dyn Person>) -> Result<()> {
    let (library, name, lab) = (call.library(), import.name.clone(), Lab::open(call.library())?);
    let earlier = Installed::named(&name, Some(space), library)?;
    let is_same =
        |earlier: &Installed| Recipe::of_installed(earlier, library).is_ok_and(|own| own.is_from(&import.recipe));
    if !is_named && earlier.as_ref().is_some_and(|earlier| !is_same(earlier)) {
        let hint = format!("Give it another with --name, or replace that one with --name {name}.");
        return Err(Error::new(Code::Denied, format!("An extension from another source has the name `{name}`."), hint));
    }
    let bundle = import.draft(earlier.as_ref(), &lab, call)?;
    tell_skipped(&import.skipped, person);
    let is_unchanged = |earlier: &&Installed| earlier.files(library).is_ok_and(|files| files == *bundle.files());
    if let Some(earlier) = earlier.as_ref().filter(is_unchanged).filter(|own| own.approval(library) != "none") {
        import
            .secrets
            .iter()
            .try_for_each(|(secret, value)| library.vault(space, &name).store(secret, value).map(drop))?;
        earlier.mark_outdated(false, library)?;
        person.tell(&format!("{name} {} is up to date.", earlier.version()));
        return Ok(());
    }
    verify::verify(&bundle, &lab, call)?;
    let declined = |error: Error| match error.to_string().as_str() {
        "The person declined." => Error::new(Code::Denied, "Not approved.", "The library is as it was."),
        _ => error,
    };
    let (installed, commands) = promote::promote(&bundle, space, &lab, call).map_err(declined)?;
    let (verb, count) = (if earlier.is_some() { "Updated" } else { "Added" }, installed.items().count());
    let example = installed.items().next().and_then(|label| label.split_once(':')).map_or("", |(_, id)| id);
    person.tell(&format!(
        "{verb} {name} {} in the {space} space: {count} item(s), such as {example}.",
        installed.version()
    ));
    commands.iter().for_each(|command| person.tell(&format!("For its services, run: {command}")));
    import.notes.iter().for_each(|note| person.tell(&format!("Note: {}", printable(note))));
    for secret in promote::missing_secrets(&installed, library)? {
        let command = library.spell_command(&["secret", "set", &secret]);
        person.tell(&format!("The secret {secret} is not set. To store it: {command}"));
    }
    Ok(())
}

/// A line for each installed extension.
pub fn list(call: &Call) -> Result<Vec<String>> {
    let library = call.library();
    let row = |installed: &Installed| {
        let source = Recipe::of_installed(installed, library)
            .map_or_else(|_| installed.origin(library).unwrap_or("the Lab".into()), |recipe| recipe.origin());
        let approval = if installed.is_outdated(library) { "changed upstream" } else { installed.approval(library) };
        let edited = Some(installed.edited(library).len()).filter(|count| *count > 0);
        let approval =
            approval.replace('_', "-") + &edited.map(|count| format!(" but {count} edited")).unwrap_or_default();
        let (space, count) = (installed.space().to_string(), installed.items().count().to_string());
        [installed.name(), installed.version(), &space, &count, &approval, &source].map(printable)
    };
    let mut rows: Vec<_> = Installed::all(library)?.iter().map(row).collect();
    if rows.is_empty() {
        return Ok(vec!["No extension is installed. `add` makes one from a script, a server or an API.".into()]);
    }
    rows.insert(0, ["NAME", "VERSION", "SPACE", "ITEMS", "APPROVED", "SOURCE"].map(String::from));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0) + 2;
    let line = |row: &[String; 6]| (0..6).map(|at| format!("{:1$}", row[at], width(at))).collect::<String>();
    Ok(rows.iter().map(|row| line(row).trim_end().into()).collect())
}

/// Removes an extension with its approval, its own secrets and its sign-in. A server's data stays.
pub fn remove(name: &str, call: &Call) -> Result<Vec<String>> {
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
    address.iter().try_for_each(|address| library.sign_out(address))?;
    let mut lines =
        vec![format!("Removed {name} from the {space} space. A copy of its files is in {}.", archive.display())];
    let (commands, _) = Units::open(library)?.roll_back(&installed, None)?;
    lines.extend(commands.iter().map(|command| format!("To stop its services, run: {command}")));
    let homes = library.server_homes(space, name);
    lines.extend(homes.exists().then(|| format!("Its server's data stays in {}.", homes.display())));
    Ok(lines)
}
