//! The units that are installed. They are written from the state folder's record of what people
//! approved, and never from a space, which a repository can edit.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    path::PathBuf,
};

use lilux::{Code, Error, Library, Result, Space, Table};
use rye::extension::Installed;
use serde::{Deserialize, Serialize};

use super::{Runes, spec::Rune, text};

const RUNES: Table<Record> = Table::new("runes");
/// More than an extension can be rolled back through.
const KEPT_VERSIONS: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Entry {
    /// The space in which its extension is.
    root: PathBuf,
    runes: Runes,
    /// By the bundle's digest, oldest first.
    approved: Vec<(String, Runes)>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    extensions: BTreeMap<String, Entry>,
    /// What has been written, and so may be replaced.
    files: BTreeSet<PathBuf>,
}

pub(crate) struct Units<'a> {
    record: Record,
    library: &'a Library,
    _held: File,
}

pub(super) fn config_folder(library: &Library) -> PathBuf {
    let named = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.unwrap_or_else(|| library.places().home.join(".config"))
}

impl Record {
    /// Each with its extension and its name.
    fn runes(&self) -> impl Iterator<Item = (&str, &str, &Rune)> {
        self.extensions
            .iter()
            .flat_map(|(extension, entry)| entry.runes.iter().map(|(name, rune)| (&**extension, &**name, rune)))
    }

    /// Those of other covens that need one of its devices.
    fn rivals(&self, coven: &str, rune: &Rune) -> impl Iterator<Item = (&str, &str, &Rune)> {
        self.runes().filter(move |(extension, _, other)| other.coven(extension) != coven && other.shares_device(rune))
    }

    /// Each coven, with those that it conflicts with.
    fn covens(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut covens = BTreeMap::<_, BTreeSet<_>>::new();
        for (extension, _, rune) in self.runes() {
            let rivals = self.rivals(rune.coven(extension), rune).map(|(extension, _, other)| other.coven(extension));
            covens.entry(rune.coven(extension)).or_default().extend(rivals);
        }
        covens
    }

    /// By file name.
    fn units(&self, library: &Library) -> BTreeMap<String, String> {
        let container = |(extension, name, rune): (&str, &str, &Rune)| {
            let own = text::service(extension, name);
            // A stop comes before a start whichever way two units are ordered, and one way makes no cycle.
            let rivals =
                self.rivals(rune.coven(extension), rune).map(|(extension, name, _)| text::service(extension, name));
            let after: Vec<_> = rivals.filter(|other| *other < own).collect();
            (format!("{own}.container"), text::container(extension, name, rune, &after, &library.places().home))
        };
        let covens = self.covens().into_iter().map(|(name, rivals)| (text::target(name), text::coven(name, &rivals)));
        self.runes().map(container).chain(covens).collect()
    }

    fn placed(&self, library: &Library) -> BTreeMap<PathBuf, Vec<u8>> {
        let folder = |name: &str| if name.ends_with(".target") { "systemd/user" } else { "containers/systemd" };
        let place =
            |(name, text): (String, String)| (config_folder(library).join(folder(&name)).join(name), text.into());
        self.units(library).into_iter().map(place).collect()
    }

    fn with(&self, extension: &str, runes: Runes) -> Self {
        let mut record = self.clone();
        record.extensions.entry(extension.into()).or_default().runes = runes;
        record
    }
}

impl<'a> Units<'a> {
    pub(crate) fn open(library: &'a Library) -> Result<Self> {
        let _held = library.disk().lock("runes")?;
        Ok(Self { record: RUNES.get("", library.state())?.as_deref().cloned().unwrap_or_default(), library, _held })
    }

    /// The units that an extension would have, and the covens that its own would conflict with.
    pub(super) fn preview(&self, extension: &str, runes: Runes) -> (BTreeMap<String, String>, BTreeSet<String>) {
        let covens: BTreeSet<_> = runes.values().map(|rune| rune.coven(extension).to_owned()).collect();
        let containers = runes.keys().map(|name| format!("{}.container", text::service(extension, name)));
        let own: BTreeSet<_> = containers.chain(covens.iter().map(|coven| text::target(coven))).collect();
        let record = self.record.with(extension, runes);
        let rivals =
            record.covens().into_iter().filter(|(coven, _)| covens.contains(*coven)).flat_map(|(_, rivals)| rivals);
        (
            record.units(self.library).into_iter().filter(|(name, _)| own.contains(name)).collect(),
            rivals.map(String::from).collect(),
        )
    }

    fn root(&self, space: Space) -> PathBuf {
        self.library.root(space).unwrap_or_else(|| self.library.places().user.clone())
    }

    /// Fails if installing `runes` would take a unit or a port that is someone else's.
    pub(crate) fn check_free(&self, extension: &str, space: Space, runes: &Runes) -> Result<()> {
        let taken = |message: String, hint: &str| Err(Error::new(Code::Denied, message, hint));
        let is_elsewhere =
            |entry: &&Entry| entry.root != self.root(space) && !entry.runes.is_empty() && entry.root.exists();
        if runes.is_empty() {
            return Ok(());
        } else if let Some(other) = self.record.extensions.get(extension).filter(is_elsewhere) {
            let message =
                format!("The services of `{extension}` are those of the extension in {}.", other.root.display());
            return taken(message, "Give this one another name, or have the person remove that one.");
        }
        let record = self.record.with(extension, runes.clone());
        let is_foreign = |path: &PathBuf| path.symlink_metadata().is_ok() && !self.record.files.contains(path);
        if let Some(path) = record.placed(self.library).into_keys().find(is_foreign) {
            return taken(
                format!("{} is there already, and is not the Smith's.", path.display()),
                "Choose another name.",
            );
        }
        let covens = record.covens();
        for (name, rune) in runes {
            // Covens that conflict never run at once.
            let is_neighbour = |(owner, other_name, other): &(&str, &str, &Rune)| {
                (*owner, *other_name) != (extension, name)
                    && !covens[rune.coven(extension)].contains(other.coven(owner))
            };
            for (owner, own, other) in record.runes().filter(is_neighbour) {
                if let Some((port, _)) = other.ports().find(|(port, _)| rune.ports().any(|(wanted, _)| wanted == *port))
                {
                    return taken(format!("The service {owner}/{own} has the port {port} already."), "Choose another.");
                }
            }
        }
        Ok(())
    }

    fn entry(&self, installed: &Installed) -> Option<Entry> {
        self.record.extensions.get(installed.name()).filter(|entry| entry.root == self.root(installed.space())).cloned()
    }

    /// Installs approved runes in place of the extension's earlier ones. Returns the commands for the person.
    pub(crate) fn promote(self, installed: &Installed, runes: Runes) -> Result<Vec<String>> {
        let mut entry = match self.entry(installed) {
            None if runes.is_empty() => return Ok(Vec::new()),
            own => own.unwrap_or_else(|| Entry { root: self.root(installed.space()), ..Entry::default() }),
        };
        self.check_free(installed.name(), installed.space(), &runes)?;
        entry.approved.retain(|(digest, _)| digest != installed.digest());
        entry.approved.push((installed.digest().into(), runes.clone()));
        entry.approved.drain(..entry.approved.len().saturating_sub(KEPT_VERSIONS));
        self.write(installed.name(), Some(Entry { runes, ..entry }))
    }

    /// Puts back the runes of the `restored` version, or removes all. Nobody is asked, so one that could reach
    /// more than the present one of its name is withheld. Returns the commands, and whether any was.
    pub(crate) fn roll_back(self, undone: &Installed, restored: Option<&Installed>) -> Result<(Vec<String>, bool)> {
        let Some(entry) = self.entry(undone) else { return Ok((Vec::new(), false)) };
        let Some(restored) = restored else { return Ok((self.write(undone.name(), None)?, false)) };
        let earlier = entry.approved.iter().find(|(digest, _)| digest == restored.digest());
        let (earlier, home) =
            (earlier.map(|(_, runes)| runes.clone()).unwrap_or_default(), &self.library.places().home);
        let is_within = |(name, rune): &(String, Rune)| {
            let held = entry.runes.get(name).map(|present| present.abilities(home));
            held.is_some_and(|held| rune.abilities(home).iter().all(|ability| held.contains(ability)))
        };
        let (runes, withheld): (Runes, Runes) = earlier.into_iter().partition(is_within);
        Ok((self.write(undone.name(), Some(Entry { runes, ..entry }))?, !withheld.is_empty()))
    }

    fn write(mut self, extension: &str, entry: Option<Entry>) -> Result<Vec<String>> {
        let new = entry.as_ref().map(|entry| entry.runes.clone()).unwrap_or_default();
        let old = match entry {
            Some(entry) => self.record.extensions.insert(extension.into(), entry),
            None => self.record.extensions.remove(extension),
        };
        let files = self.record.placed(self.library);
        let earlier = std::mem::replace(&mut self.record.files, files.keys().cloned().collect());

        let targets: BTreeSet<_> = files.keys().cloned().chain(earlier).collect();
        self.library.disk().replace(&Vec::from_iter(targets), &files, vec![RUNES.put("", &self.record)?])?;
        Ok(commands(extension, &old.map(|entry| entry.runes).unwrap_or_default(), &new))
    }
}

/// From the `old` runes to the `new`. No name in them needs quoting.
fn commands(extension: &str, old: &Runes, new: &Runes) -> Vec<String> {
    let secrets = |runes: &Runes| -> BTreeSet<_> {
        runes
            .values()
            .flat_map(|rune| rune.secrets.iter().chain(&rune.secret_files))
            .map(|name| text::secret(extension, name))
            .collect()
    };
    let stale = old.iter().filter(|(name, rune)| new.get(*name) != Some(rune));
    let stale: String = stale.map(|(name, _)| format!(" {}.service", text::service(extension, name))).collect();
    let covens: BTreeSet<_> = new.values().map(|rune| text::target(rune.coven(extension))).collect();
    let (had, needs) = (secrets(old), secrets(new));
    (needs.difference(&had).map(|name| format!("podman secret create {name} FILE_WITH_ITS_VALUE")))
        .chain((!stale.is_empty()).then(|| format!("systemctl --user stop{stale}")))
        .chain((!old.is_empty() || !new.is_empty()).then(|| "systemctl --user daemon-reload".into()))
        .chain(covens.iter().map(|target| format!("systemctl --user start {target}")))
        .collect()
}
