//! What a pull or a sync would bring: each release that was asked for, and all that those need. Nothing is written.

use lilux::{Code, Error, Result, Space};
use rye_format::{release::version, requirements::Requirement};
use serde_json::{Value, json};

use super::{
    EXTENSION, Lock, Name, Parameters, Registry,
    authors::{self, NewKey},
    fetch::{Fetched, altered, fetch},
    pulled::{Local, prints},
    spell,
};

const MAX_MEMBERS: usize = 1000;
const MAX_BYTES: usize = 512 << 20;

pub(super) struct Member {
    pub(super) fetched: Fetched,
    /// What the space has under its id now, and where that came from.
    pub(super) local: Local,
    pub(super) lock: Option<Lock>,
    /// Whether replacing that would lose anything.
    pub(super) is_edited: bool,
    /// Whether the person's edit of it stays.
    pub(super) is_left_alone: bool,
    /// `None` if it was asked for.
    pub(super) needed_by: Option<Name>,
    /// Whether its version was named by the caller or by a lockfile, and not just the newest.
    is_fixed: bool,
    /// What the other members ask of it.
    required: Vec<Requirement>,
}

pub(super) struct Plan<'a> {
    pub(super) registry: &'a Registry<'a>,
    pub(super) space: Space,
    pub(super) members: Vec<Member>,
    pub(super) warnings: Vec<String>,
    /// The members whose own needs are still to be followed.
    open: Vec<usize>,
    bytes: usize,
}

impl<'a> Plan<'a> {
    pub(super) fn new(space: Space, registry: &'a Registry<'a>) -> Self {
        Self { registry, space, members: Vec::new(), warnings: Vec::new(), open: Vec::new(), bytes: 0 }
    }

    pub(super) fn same_origin<'m>(&self, member: &'m Member) -> Option<&'m Lock> {
        member
            .lock
            .as_ref()
            .filter(|lock| lock.registry == self.registry.url && lock.name == member.fetched.release.name)
    }

    /// Where a space would have it. Letter case is ignored, as a file system may.
    pub(super) fn position(&self, name: &Name) -> Option<usize> {
        let is_same = |own: &Name| own.kind == name.kind && own.id.eq_ignore_ascii_case(&name.id);
        self.members.iter().position(|member| is_same(&member.fetched.release.name))
    }

    /// Takes the place of any member of that id.
    pub(super) fn add(&mut self, fetched: Fetched, needed_by: Option<Name>, is_fixed: bool) -> Result<&mut Member> {
        let (library, release) = (self.registry.library(), &fetched.release);
        self.bytes += fetched.contents.files.values().map(Vec::len).sum::<usize>();
        if self.members.len() == MAX_MEMBERS || self.bytes > MAX_BYTES {
            let message = format!("That would bring more than {MAX_MEMBERS} releases or {} MiB.", MAX_BYTES >> 20);
            return Err(Error::new(Code::TooLarge, message, "Name one item at a time, in `item_id`."));
        }
        let name = &release.name;
        let (local, lock) =
            (Local::of(name, self.space, library)?, Lock::read(&name.kind, &name.id, self.space, library)?);
        let is_edited = local.is_edited(name, lock.as_ref(), library)?
            && prints(&local.files, library) != prints(&fetched.contents.files, library);
        let at = self.position(name).unwrap_or(self.members.len());
        let mut member =
            Member { fetched, local, lock, is_edited, is_left_alone: false, needed_by, is_fixed, required: Vec::new() };
        let release = &member.fetched.release;
        if let Some(lock) = self.same_origin(&member).filter(|lock| lock.version == release.version) {
            if lock.digest != release.digest {
                return Err(altered(&release.name, &release.version, "in the lockfile"));
            }
            member.is_left_alone = is_edited && member.needed_by.is_some();
        }
        match self.members.get_mut(at) {
            Some(earlier) => {
                *earlier = Member {
                    required: std::mem::take(&mut earlier.required),
                    needed_by: earlier.needed_by.take(),
                    ..member
                }
            }
            None => self.members.push(member),
        }
        self.open.push(at);
        Ok(&mut self.members[at])
    }

    /// Adds all that the members need.
    pub(super) fn complete(&mut self) -> Result<()> {
        let mut looked_at = 0;
        loop {
            if let Some(at) = self.open.pop() {
                let Fetched { release, contents, .. } = &self.members[at].fetched;
                let (by, requires) = (release.name.clone(), contents.requires.clone());
                let is_new = self.members[at].lock.as_ref().is_none_or(|lock| lock.digest != release.digest);
                requires.into_iter().try_for_each(|required| self.require(required, &by, is_new))?;
            } else if looked_at < self.members.len() {
                self.follow_references(looked_at)?;
                looked_at += 1;
            } else {
                return Ok(());
            }
        }
    }

    /// `is_new` if the release that requires it is not here yet.
    fn require(&mut self, required: Requirement, by: &Name, is_new: bool) -> Result<()> {
        let (Requirement { name, version: least, digest }, library) = (&required, self.registry.library());
        let lock = Lock::read(&name.kind, &name.id, self.space, library)?;
        let lock = lock
            .filter(|lock| lock.registry == self.registry.url && lock.name == *name && required.allows(&lock.version));
        let wanted = lock.as_ref().map_or(least, |lock| &lock.version);
        if let Some(member) = self.position(name).map(|at| &mut self.members[at]) {
            let release = &member.fetched.release;
            let clash = |other: String| {
                let message = format!("`{by}` needs `{name}` {least}, and a space cannot hold that beside {other}.");
                Err(Error::new(
                    Code::Denied,
                    message,
                    "Nothing was written. Tell their authors, or pull one of them into the other space.",
                ))
            };
            if release.name != *name {
                return clash(format!("`{}`", release.name));
            } else if release.version == *least && release.digest != *digest {
                return Err(altered(name, least, &format!("that `{by}` was published with")));
            } else if required.allows(&release.version) {
                member.required.push(required);
                return Ok(());
            } else if member.is_left_alone && is_new {
                let message =
                    format!("The new `{by}` needs `{name}` {least}, and you have edited {}.", release.version);
                let pull = json!({"action": "pull", "item_type": name.kind, "item_id": name.to_string(), "version": least, "overwrite": true, "destination": self.space});
                return Err(Error::new(
                    Code::Denied,
                    message,
                    format!(
                        "Nothing was written. To replace your edit, keeping a copy: {}",
                        spell(pull, self.registry.call)
                    ),
                ));
            } else if member.is_fixed && (member.is_left_alone || version(&release.version)? > version(least)?) {
                self.warnings.push(format!(
                    "`{by}` was published with `{name}` {least}, and may not work with {}.",
                    release.version
                ));
                return Ok(());
            } else if !member.required.iter().all(|other| other.allows(wanted)) {
                return clash(format!("{}, which another item needs", release.version));
            } else if version(&release.version)? > version(wanted)? {
                self.warnings.push(format!(
                    "`{name}` stays at {wanted}, since `{by}` was not published for {}.",
                    release.version
                ));
            }
        }
        let fetched = fetch(name, Some(wanted), self.space, self.registry).map_err(|error| {
            error.clone().saying(format!("Nothing was written: `{by}` needs `{name}` {least}. {error}"))
        })?;
        if wanted == least && fetched.release.digest != *digest {
            return Err(altered(name, least, &format!("that `{by}` was published with")));
        }
        self.warnings
            .extend(fetched.is_yanked.then(|| format!("`{by}` needs `{name}` {wanted}, which its author has yanked.")));
        self.add(fetched, Some(by.clone()), false)?.required.push(required);
        Ok(())
    }

    /// A release names no other that needs it in turn, and an old one names none. What it calls and nothing
    /// provides is then looked for among its author's, under the same key.
    fn follow_references(&mut self, at: usize) -> Result<()> {
        let Fetched { release, contents, .. } = &self.members[at].fetched;
        let (by, key, library) = (release.name.clone(), release.key.clone(), self.registry.library());
        for (kind, id) in contents.references.clone() {
            let mut planned = self.members.iter().flat_map(|member| &member.fetched.contents.items);
            if planned.any(|item| item.kind() == kind && [item.id().as_str(), item.id().name()].contains(&&*id))
                || self.space.onward().iter().any(|space| library.find(Some(kind), &id, Some(*space)).is_ok())
            {
                continue;
            }
            let names = [Some((kind, &*id)), id.split_once('/').map(|(folder, _)| (EXTENSION, folder))];
            let mut found = None;
            for name in names.into_iter().flatten().filter_map(|(kind, id)| Name::new(&by.owner, kind, id).ok()) {
                match (found.is_none() && self.position(&name).is_none())
                    .then(|| fetch(&name, None, self.space, self.registry))
                {
                    Some(Ok(fetched)) => found = Some(fetched).filter(|fetched| fetched.release.key == key),
                    Some(Err(error)) if error.code() != Code::NotFound => return Err(error),
                    _ => {}
                }
            }
            match found {
                Some(fetched) => _ = self.add(fetched, Some(by.clone()), false)?,
                None => self
                    .warnings
                    .push(format!("`{by}` names the {kind} `{id}`, which is neither here nor its author's to be had.")),
            }
        }
        Ok(())
    }

    /// A sentence for each item that stays, and that works with what is here but may not with what would replace it.
    fn broken_dependents(&self) -> Vec<String> {
        let (library, mut broken) = (self.registry.library(), Vec::new());
        let locks = Lock::all(self.space, library)
            .into_iter()
            .filter_map(|(kind, id)| Lock::read(kind, &id, self.space, library).ok()?);
        for lock in locks.filter(|lock| self.position(&lock.name).is_none()) {
            for required in &lock.requires {
                let Some(member) = self.position(&required.name).map(|at| &self.members[at]) else { continue };
                let (before, after) = (self.same_origin(member), &member.fetched.release.version);
                if before.is_some_and(|before| required.allows(&before.version)) && !required.allows(after) {
                    broken.push(format!(
                        "`{}` here needs `{}` {}, and may not work with {after}.",
                        lock.name, required.name, required.version
                    ));
                }
            }
        }
        broken
    }

    /// Fails with all that stands in the way. Returns the keys that the person must be asked about.
    pub(super) fn check(&self, parameters: &Parameters) -> Result<Vec<NewKey>> {
        let again = |key: &str, value: Value| {
            let mut more = json!(parameters);
            more[key] = value;
            spell(more, self.registry.call)
        };
        let clash = |member: &Member| {
            let (release, space) = (&member.fetched.release, self.space);
            let is_earlier = |lock: &&Lock| {
                member.needed_by.is_some() && version(&release.version).ok() < version(&lock.version).ok()
            };
            match (&member.lock, self.same_origin(member)) {
                (Some(lock), None) => {
                    Some(format!("`{}` here came from `{}` at {}.", lock.name.id, lock.name, lock.registry))
                }
                _ if member.is_edited && !member.is_left_alone => {
                    Some(format!("The {space} space has its own or an edited `{}`.", release.name.id))
                }
                (_, lock) => lock.filter(is_earlier).map(|lock| {
                    format!("`{}` {} is needed, and you have {}.", release.name, release.version, lock.version)
                }),
            }
        };
        let mut clashes = Vec::from_iter(self.members.iter().filter_map(clash));
        clashes.extend(self.broken_dependents());
        if !clashes.is_empty() && !parameters.overwrite {
            let hint = format!(
                "Nothing was written. To replace that, keeping a copy of what is yours: {}",
                again("overwrite", true.into())
            );
            return Err(Error::new(Code::Denied, clashes.join(" "), hint));
        }
        let mut keys: Vec<NewKey> = Vec::new();
        for member in self.members.iter().filter(|member| !member.is_left_alone) {
            let key = authors::new_key(
                &member.fetched.release,
                self.same_origin(member).map(|lock| lock.key.as_str()),
                self.registry,
            )?;
            keys.extend(key.filter(|key| !keys.contains(key)));
        }
        let accepted = parameters.accept_key.as_deref().unwrap_or_default();
        let changed = Vec::from_iter(keys.iter().filter(|key| key.is_change));
        if let Some(key) = changed.iter().find(|key| !accepted.split([',', ' ']).any(|given| given == key.spelt)) {
            let all = Vec::from_iter(changed.iter().map(|key| key.spelt.as_str())).join(",");
            let hint = format!(
                "Only if the author confirms the new key by another channel: {}",
                again("accept_key", all.into())
            );
            let message = format!("A release is signed by another key than {} used before.", key.author);
            return Err(Error::new(Code::Untrusted, message, hint));
        }
        Ok(keys)
    }
}
