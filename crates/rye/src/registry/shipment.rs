//! Works out what a publish must send: the item, and all that it needs and the registry lacks.

use std::collections::BTreeMap;

use lilux::{Code, Error, Result, Space};
use rye_format::{
    api::{Details, KeyState, Me, Published, Visibility},
    release::{MAX_ARCHIVE, Release, version},
    requirements::{self, Requirement},
};
use semver::Version;

use super::{
    Lock, Name, Registry,
    contents::Contents,
    fetch::{self, fetch},
    parcel::{Origin, Parcel},
    pulled::{Local, prints},
};
use crate::{origin::Prints, signature::keys};

/// Each level is a call within a call.
const MAX_DEPTH: usize = 50;

/// A release that is signed, and not yet sent.
pub(super) struct Outgoing {
    pub(super) release: Release,
    pub(super) archive: Vec<u8>,
    pub(super) visibility: Visibility,
    pub(super) prints: Prints,
    pub(super) sizes: BTreeMap<String, usize>,
    /// What else the person should know of it.
    pub(super) notes: Vec<String>,
}

pub(super) struct Shipment<'a> {
    registry: &'a Registry<'a>,
    pub(super) me: Me,
    /// Who must be able to get all of it.
    pub(super) visibility: Visibility,
    /// Each after those that it needs.
    pub(super) outgoing: Vec<Outgoing>,
    /// The account's items that are published already, but to fewer.
    pub(super) widened: Vec<Name>,
    /// By type and id. `None` while its own needs are worked out, which is what ends a circle.
    seen: BTreeMap<(&'static str, String), Option<Requirement>>,
    followed: Vec<(Name, String)>,
}

impl<'a> Shipment<'a> {
    pub(super) fn new(visibility: Visibility, registry: &'a Registry<'a>) -> Result<Self> {
        let (outgoing, widened, seen, followed) = Default::default();
        Ok(Self { registry, me: registry.get(&["me"])?, visibility, outgoing, widened, seen, followed })
    }

    /// Its name in the account, and what is published under that.
    pub(super) fn look_up(&self, origin: &Origin) -> Result<(Name, Details)> {
        let name = Name::new(&self.me.account, origin.place().0, origin.place().1)?;
        match fetch::get(&name, None, self.registry) {
            Err(error) if error.code() == Code::NotFound => Ok((name, Details::default())),
            details => Ok((name, details?)),
        }
    }

    /// Sees to it that a published version and all that it needs reach this shipment's audience.
    pub(super) fn widen(&mut self, name: &Name, version: Option<&str>) -> Result<()> {
        let mut open = Vec::from_iter(version.map(|version| (name.clone(), version.to_owned())));
        while let Some(next) = open.pop() {
            if self.followed.contains(&next) {
                continue;
            }
            let (name, version) = &next;
            let own = fetch::get::<Details>(name, None, self.registry)?.visibility;
            if own < self.visibility && name.owner != self.me.account {
                let message = format!("It needs `{name}`, which is {own}, so it cannot be {}.", self.visibility);
                return Err(Error::new(
                    Code::Denied,
                    message,
                    format!("Give `visibility`: \"{own}\", or ask that author to widen it."),
                ));
            } else if own < self.visibility && !self.widened.contains(name) {
                self.widened.push(name.clone());
            }
            let requires = fetch(name, Some(version), Space::User, self.registry)?.contents.requires;
            open.extend(requires.into_iter().map(|required| (required.name, required.version)));
            self.followed.push(next);
        }
        Ok(())
    }

    /// The release of an item that was pulled and is unchanged, or else that which [`add`](Self::add) gives.
    fn need(&mut self, origin: &Origin) -> Result<Option<Requirement>> {
        let (library, (kind, id, space)) = (self.registry.library(), origin.place());
        if let Some(known) = self.seen.get(&(kind, id.into())) {
            return Ok(known.clone());
        }
        let lock = Lock::read(kind, id, space, library)?.filter(|lock| lock.registry == self.registry.url);
        let Some(Lock { name, version, digest, files, .. }) = lock else { return self.add(origin, None).map(Some) };
        if prints(&Local::of(&name, space, library)?.files, library) != files {
            return self.add(origin, None).map(Some);
        }
        self.widen(&name, Some(&version))?;
        Ok(self.seen.entry((kind, id.into())).or_insert(Some(Requirement { name, version, digest })).clone())
    }

    /// The account's release of it as it is now, which is a new one unless the same is on offer.
    pub(super) fn add(&mut self, origin: &Origin, wanted: Option<&str>) -> Result<Requirement> {
        let (call, library, (kind, id, space)) = (self.registry.call, self.registry.library(), origin.place());
        if self.seen.values().filter(|known| known.is_none()).count() == MAX_DEPTH {
            return Err(Error::new(
                Code::Limit,
                format!("Items need each other more than {MAX_DEPTH} deep."),
                "Publish the lower ones first.",
            ));
        }
        self.seen.insert((kind, id.into()), None);
        let (parcel, mut requires) = (Parcel::of(origin, call)?, Vec::new());
        parcel.check(library).map_err(|error| error.clone().saying(format!("{error} It is a file of `{id}`.")))?;
        for needed in &parcel.needs {
            requires.extend(self.need(needed)?.filter(|required| !requires.contains(required)));
        }
        let (name, details) = self.look_up(origin)?;
        let (own, prints) =
            (wanted.or(parcel.version.as_deref()).map(version).transpose()?, prints(&parcel.files, library));
        let candidate = own.as_ref().map(Version::to_string).or(details.latest.clone());
        let is_same = |listed: &&Published| {
            let fetched = fetch(&name, Some(&listed.version), space, self.registry);
            fetched.is_ok_and(|fetched| {
                fetched.contents.requires == requires
                    && super::pulled::prints(&fetched.contents.files, library) == prints
            })
        };
        let offered = details
            .versions
            .iter()
            .filter(|listed| wanted.is_none() && !listed.yanked && listed.key_state != KeyState::Revoked);
        let (version, digest) = match offered.filter(|listed| Some(&listed.version) == candidate.as_ref()).find(is_same)
        {
            Some(same) => {
                self.widened.extend(
                    (details.visibility < self.visibility)
                        .then(|| name.clone())
                        .filter(|name| !self.widened.contains(name)),
                );
                (same.version.clone(), same.digest.clone())
            }
            None => {
                let archive = requirements::pack(&parcel.files, &requires);
                if archive.len() > MAX_ARCHIVE {
                    let message = format!("`{id}` is larger than {} MiB.", MAX_ARCHIVE >> 20);
                    return Err(Error::new(Code::TooLarge, message, "Split it, or leave bulky data out."));
                }
                let release = Release::sign(
                    name.clone(),
                    &self.next_version(&name, own, &details)?,
                    &archive,
                    &keys::signing_key(library)?,
                );
                Contents::of(&release, &archive, space, call)?;
                let mut notes = Vec::from_iter(
                    parcel.absent.iter().map(|what| format!("It names {what}, which is not here, and is not sent.")),
                );
                let pulled = Lock::read(kind, id, space, library)?
                    .filter(|lock| lock.name != name || lock.registry != self.registry.url);
                notes.extend(
                    pulled
                        .map(|lock| format!("It is your copy of {:?} from {}.", lock.name.to_string(), lock.registry)),
                );
                let is_widened = !details.versions.is_empty() && details.visibility < self.visibility;
                notes.extend(is_widened.then(|| format!("Its earlier versions become {} too.", self.visibility)));
                let sizes = parcel.files.iter().map(|(path, bytes)| (path.clone(), bytes.len())).collect();
                let own = (release.version.clone(), release.digest.clone());
                self.outgoing.push(Outgoing {
                    release,
                    archive,
                    visibility: self.visibility.max(details.visibility),
                    prints,
                    sizes,
                    notes,
                });
                own
            }
        };
        let required = Requirement { name, version, digest };
        self.seen.insert((kind, id.into()), Some(required.clone()));
        Ok(required)
    }

    /// `own`, or without one the next patch.
    fn next_version(&self, name: &Name, own: Option<Version>, details: &Details) -> Result<Version> {
        let taken = Vec::from_iter(details.versions.iter().filter_map(|listed| version(&listed.version).ok()));
        let next = taken
            .iter()
            .max()
            .map_or(Version::new(1, 0, 0), |last| Version::new(last.major, last.minor, last.patch.saturating_add(1)));
        let Some(used) = own.as_ref().filter(|own| taken.contains(own)) else { return Ok(own.unwrap_or(next)) };
        let is_asked_for = self.seen.values().filter(|known| known.is_none()).count() == 1;
        let hint = match is_asked_for {
            true => format!("Raise the item's version, or give `version`: \"{next}\"."),
            false => format!("Raise the version in `{}` to {next}, sign it, and publish again.", name.id),
        };
        Err(Error::new(
            Code::Denied,
            format!("`{name}` {used} is published already, and a version never changes."),
            hint,
        ))
    }
}
