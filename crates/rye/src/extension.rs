//! Extensions: folders of items with a manifest, installed all or nothing under one approval.
//!
//! The items of the extension `NAME` have the ids `NAME/…`. In a space they are plain files in
//! `tools/NAME/` and its like. The manifest and all other files go to `extensions/NAME/`, and
//! `lockfiles/extension/NAME.json` pins them. Installing, rolling back and removing each change the
//! items, the lockfile and the approval in one step.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use lilux::{Answer, Call, Caveat, Code, Error, Library, Result, Space};
use rayon::prelude::*;
pub use rye_format::archive::{Files, check_files, check_path};
use rye_format::archive::{pack, unpack};
use serde_json::json;

pub use crate::{
    bundle::{Bundle, Installed, Manifest, Survey, check_name},
    trust::batch,
};
use crate::{
    bundle::{Lockfile, Site, label},
    signature,
    trust::{
        approvals::{APPROVALS, Approval},
        audit, extension_approval, failures,
    },
};

const KEPT_VERSIONS: usize = 5;
/// In the archive of an earlier version, the approval that it had.
const GRANT: &str = "approval.json";

pub(crate) fn bundle_api(context: &mut lilux::Context) {
    macro_rules! bundle {
        ($($path:literal),*) => { $(context.bundle(concat!("api/rye/", $path), include_bytes!($path));)* };
    }
    bundle!("extension.rs", "native.rs", "bundle/mod.rs", "bundle/installed.rs", "bundle/survey.rs");
    rye_format::API.iter().for_each(|(name, text)| context.bundle(&format!("api/rye/{name}"), text.as_bytes()));
}

pub(crate) fn as_area(name: &str, space: Space, library: &Library) -> Option<lilux::Area> {
    let installed = Installed::at(name, space, library).ok()??;
    let description = installed.manifest(library).map(|manifest| manifest.description.clone()).unwrap_or_default();
    Some(lilux::Area { description, is_approved: matches!(installed.approval(library), Ok(Some(_))) })
}

impl Installed {
    /// How far a person has approved it: [`Answer::Approve`], [`Answer::ReadOnly`], or not at all.
    pub fn approval(&self, library: &Library) -> Result<Option<Answer>> {
        let grant = extension_approval::current(self.name(), self.space(), library)?;
        Ok(grant.map(|grant| if grant.read_only { Answer::ReadOnly } else { Answer::Approve }))
    }
}

/// What goes with a bundle when it is installed.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Terms {
    /// Stored for this extension alone.
    pub secrets: BTreeMap<String, String>,
    /// What else the person is told, and so approves: a sentence each.
    pub notes: Vec<String>,
    /// The answer to a question that has covered it with others.
    pub consent: Option<batch::Consent>,
}

/// Validates and signs the bundle's items, asks a person to approve them, and puts them in
/// `space` in place of any earlier version.
pub fn install(bundle: &Bundle, space: Space, terms: &Terms, call: &Call) -> Result<Installed> {
    let (library, prepared, mut change) = (call.library(), prepare(bundle, space, terms, call)?, Change::default());
    let _held = library.disk().lock("extensions")?;
    let installed = prepared.add_to(&mut change, library)?;
    let vault = library.vault(installed.space(), installed.name());
    terms.secrets.iter().try_for_each(|(secret, value)| vault.store(secret, value).map(drop))?;
    change.apply("promote", &installed.site, Some(&installed.lock), call).map(|()| installed)
}

/// An install that is approved and signed, and not yet written.
pub(crate) struct Prepared {
    site: Site,
    /// What lay in its place, and whether that was an earlier version.
    old: Files,
    is_update: bool,
    files: Files,
    grant: Approval,
    lock: Lockfile,
}

pub(crate) fn prepare(bundle: &Bundle, space: Space, terms: &Terms, call: &Call) -> Result<Prepared> {
    let Terms { secrets, notes, consent } = terms;
    let (library, name, digest) = (call.library(), &bundle.manifest().name, bundle.digest());
    let space = if library.root(space).is_some() { space } else { Space::User };
    if space == Space::Project {
        call.enter_project(name)?;
    }
    let site = Site::new(name, space, library).expect("a bundle's name is checked, and there is a user space");
    let (old_lock, old) = (site.lock(library)?, site.read(library)?);
    if let Some(path) = old.keys().next().filter(|_| old_lock.is_none()) {
        let message = format!("{} is already there, and no extension installed it.", site.root.join(path).display());
        return Err(Error::new(Code::Denied, message, "Give the extension another name."));
    }
    let mut draft = bundle.draft(space, library);
    (draft.secrets, draft.is_installing) = (secrets.clone(), true);
    let survey = Survey::of(name, space, &call.preview(draft)?)?;
    let mut files = bundle.draft(space, library).files;
    if let Some((_, error)) = survey.failures().first() {
        return Err(error.clone());
    }

    let unsigned = |(path, bytes): (&String, &Vec<u8>)| (path.clone(), signature::strip(path, bytes.clone(), library));
    let is_ours =
        |path: &String| old_lock.as_ref().is_some_and(|lock| lock.owns(path, library)) || files.contains_key(path);
    let (replaced, kept): (Files, Files) = old.clone().into_iter().partition(|(path, _)| is_ours(path));
    let shown = [&replaced, &files].map(|files| files.iter().map(unsigned).collect());
    drop(replaced);
    let edited = Installed::at(name, space, library)?.map(|earlier| earlier.edited(library)).unwrap_or_default();
    let stored = secrets.keys().filter(|secret| library.vault(space, name).has_own(secret)).cloned();
    let caveats = edited.into_iter().take(5).map(Caveat::ReplacesEdit).chain(stored.map(Caveat::ReplacesSecret));
    let caveats = caveats.chain(notes.iter().cloned().map(Caveat::Other)).collect();
    let grant = extension_approval::for_install(
        bundle.manifest(),
        &digest,
        space,
        &survey,
        &shown,
        (caveats, consent.as_ref()),
        call,
    )?;
    drop(shown);
    let mut items = BTreeMap::new();
    let mut others: std::collections::BTreeSet<_> = files.keys().cloned().collect();
    // The first signature may make the key, which the threads below must not race to do.
    signature::keys::signing_key(library)?;
    let sign = |(chain, _): (lilux::Chain, _)| {
        let item = &chain.head().item;
        let path = item.path().strip_prefix(&site.root).unwrap_or(item.path()).to_string_lossy().replace('\\', "/");
        Ok((path, signature::sign(item, library)?, label(item.kind(), item.id()), signature::digest(item, library)))
    };
    for (path, text, label, digest) in survey.items.into_par_iter().map(sign).collect::<Result<Vec<_>>>()? {
        others.remove(&path);
        files.extend(text.map(|text| (path, text.into_bytes())));
        items.insert(label, digest);
    }
    let lock = Lockfile::new(bundle, digest, items, others.into_iter().collect());
    files.extend(kept);
    files.insert(site.lock_path(), format!("{:#}\n", json!(lock)).into_bytes());
    Ok(Prepared { site, old, is_update: old_lock.is_some(), files, grant, lock })
}

impl Prepared {
    /// The caller holds the lock on extensions. Any tie to a registry ends, unless the caller puts its lockfile in too.
    pub(crate) fn add_to(self, change: &mut Change, library: &Library) -> Result<Installed> {
        let Self { site, old, is_update, files, grant, lock } = self;
        if site.read(library)? != old {
            let message = format!("The files of `{}` changed while this waited for an answer.", site.name);
            return Err(Error::new(Code::Modified, message, "Promote it again, to see the difference as it is now."));
        }
        change.replace(&site, files, Some(grant), library)?;
        let versions = versions(&site, library);
        if is_update {
            let next = versions.last().map_or(1, |(number, _)| number + 1);
            change.put(site.records(library).join(format!("{next}.tar")), Some(snapshot(&site, old, library)?));
        }
        let kept = if is_update { KEPT_VERSIONS - 1 } else { 0 };
        versions.into_iter().rev().skip(kept).for_each(|(_, path)| change.put(path, None));
        Ok(Installed { site, lock: lock.into() })
    }
}

/// Restores the version before the last install, and returns it. With none, removes the extension.
/// The earlier approval comes back too, unless it would allow more than the present one.
pub fn rollback(installed: &Installed, call: &Call) -> Result<Option<Installed>> {
    let (library, site) = (call.library(), &installed.site);
    let last = versions(site, library).pop();
    let mut files = last.as_ref().map(|(_, path)| open(path)).transpose()?.unwrap_or_default();
    extension_approval::for_rollback(installed, call)?;
    let Some((_, path)) = last.clone() else { return remove(installed, call).map(|_| None) };
    let _held = library.disk().lock("extensions")?;
    if versions(site, library).pop() != last {
        let message = format!("`{}` changed while this waited for an answer.", site.name);
        return Err(Error::new(Code::Modified, message, "Look at it again."));
    }
    let earlier = files.remove(GRANT).and_then(|text| serde_json::from_slice(&text).ok());
    let grant =
        earlier.map(|earlier| extension_approval::restored(earlier, site.space, library)).transpose()?.flatten();
    let mut now = site.read(library)?;
    let undone = snapshot(site, now.clone(), library)?;
    now.retain(|path, _| !installed.lock.owns(path, library));
    files.extend(now);
    let lock = files.get(&site.lock_path()).and_then(|text| serde_json::from_slice(text).ok());
    let mut change = Change::default();
    change.replace(site, files, grant, library)?;
    change.put(path, None);
    change.put(undone_path(site, &undone, library), Some(undone));
    change.apply("rollback", site, lock.as_ref(), call)?;
    Installed::at(&site.name, site.space, library)
}

/// Removes an extension, its approval and its own secrets. Files that the user added to its folders
/// stay. Returns the archive in which its last files are kept, since they may have been edited.
pub fn remove(installed: &Installed, call: &Call) -> Result<PathBuf> {
    let (library, site) = (call.library(), &installed.site);
    let _held = library.disk().lock("extensions")?;
    let mut files = site.read(library)?;
    let archive = snapshot(site, files.clone(), library)?;
    let undone = undone_path(site, &archive, library);
    let earlier = versions(site, library).into_iter().filter_map(|(_, path)| open(&path).ok());
    let manifest = |files: Files| {
        Manifest::parse(files.get(&format!("extensions/{}/{}", site.name, Manifest::PATH))?).ok().map(Arc::new)
    };
    let manifests: Vec<_> = earlier.filter_map(manifest).chain(installed.manifest(library).ok()).collect();
    files.retain(|path, _| !installed.lock.owns(path, library));
    let mut change = Change::default();
    change.replace(site, files, None, library)?;
    versions(site, library).into_iter().for_each(|(_, path)| change.put(path, None));
    change.put(undone.clone(), Some(archive));
    change
        .edits
        .extend(extension_approval::of_items(&site.name, site.space, library)?.iter().map(|key| APPROVALS.remove(key)));
    change.edits.push(crate::trust::grants::removal(&site.name, site.space, library)?);
    change.apply("remove", site, Some(&installed.lock), call)?;
    let secrets = manifests.iter().filter_map(|manifest| manifest.permissions.get("secrets")?.as_array()).flatten();
    let vault = library.vault(site.space, &site.name);
    secrets.filter_map(|secret| secret.as_str()).try_for_each(|secret| vault.forget(secret))?;
    Ok(undone)
}

/// The files of each version that a rollback could restore, of any extension in any space, as they would lie there.
pub(crate) fn all_earlier_versions(library: &Library) -> impl Iterator<Item = Result<Files>> {
    let folders = std::fs::read_dir(Site::all_records(library)).into_iter().flatten().flatten();
    folders.flat_map(|folder| versions_in(&folder.path())).map(|(_, path)| open(&path))
}

/// Named by its content, so that one undoing never overwrites the copy that another made.
fn undone_path(site: &Site, archive: &[u8], library: &Library) -> PathBuf {
    site.records(library).join(format!("undone-{}.tar", &lilux::Digest::of([archive]).to_string()[..12]))
}

fn open(archive: &Path) -> Result<Files> {
    std::fs::read(archive).and_then(|bytes| unpack(&bytes)).map_err(|error| Error::io("read", archive, &error))
}

/// The earlier versions that are kept, oldest first.
fn versions(site: &Site, library: &Library) -> Vec<(u64, PathBuf)> {
    versions_in(&site.records(library))
}

fn versions_in(records: &Path) -> Vec<(u64, PathBuf)> {
    let number = |path: &Path| path.file_name()?.to_str()?.strip_suffix(".tar")?.parse().ok();
    let files = std::fs::read_dir(records).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut versions: Vec<_> = files.filter_map(|path| Some((number(&path)?, path))).collect();
    versions.sort();
    versions
}

fn snapshot(site: &Site, mut files: Files, library: &Library) -> Result<Vec<u8>> {
    files.insert(site.lock_path(), library.disk().read(&site.root.join(site.lock_path()), 16 << 20)?);
    files.extend(
        library
            .disk()
            .read(&site.root.join(site.origin_path()), 16 << 20)
            .ok()
            .map(|bytes| (site.origin_path(), bytes)),
    );
    let grant = extension_approval::current(&site.name, site.space, library)?;
    files.extend(grant.map(|grant| (GRANT.into(), json!(*grant).to_string().into_bytes())));
    Ok(pack(&files))
}

/// All that one step replaces.
#[derive(Default)]
pub(crate) struct Change {
    pub(crate) targets: Vec<PathBuf>,
    pub(crate) files: BTreeMap<PathBuf, Vec<u8>>,
    pub(crate) edits: Vec<lilux::Edit>,
}

impl Change {
    /// Adds the replacing of one extension.
    fn replace(&mut self, site: &Site, files: Files, grant: Option<Approval>, library: &Library) -> Result<()> {
        // A tool that was edited and signed has a lockfile of its own, which would now be stale.
        let locks = [site.lock_path(), site.origin_path(), format!("lockfiles/tool/{}", site.name)];
        self.targets.extend(site.folders(library).iter().chain(&locks).map(|path| site.root.join(path)));
        self.targets.push(site.records(library).join("changed"));
        self.files.extend(files.into_iter().map(|(path, bytes)| (site.root.join(path), bytes)));
        let replaced = [
            extension_approval::keys(&site.name, site.space, library),
            extension_approval::of_trials(&site.name, library)?,
        ]
        .concat();
        let grant = grant.map(|grant| APPROVALS.put(&grant.key(), &grant)).transpose()?;
        self.edits.extend(
            replaced
                .iter()
                .map(|key| APPROVALS.remove(key))
                .chain(grant)
                .chain(failures::removal(&site.name, site.space, library)),
        );
        Ok(())
    }

    pub(crate) fn put(&mut self, path: PathBuf, content: Option<Vec<u8>>) {
        self.files.extend(content.map(|bytes| (path.clone(), bytes)));
        self.targets.push(path);
    }

    pub(crate) fn commit(mut self, library: &Library) -> Result<()> {
        self.targets.sort();
        self.targets.dedup();
        library.disk().replace(&self.targets, &self.files, self.edits)
    }

    fn apply(self, action: &str, site: &Site, lock: Option<&Lockfile>, call: &Call) -> Result<()> {
        self.commit(call.library())?;
        let (Site { name, space, .. }, digest) = (site, lock.map(|lock| lock.digest.as_str()));
        audit::append(audit::Event::done(action, "extension", name, Some(*space), digest), call);
        Ok(())
    }
}
