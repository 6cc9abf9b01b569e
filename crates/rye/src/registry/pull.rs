//! `pull`: fetch a release, check it against all that this machine knows, and install it.

use base64::{Engine, prelude::BASE64_STANDARD};
use lilux::{Code, Error, Library, Overwrite, Result, Space};
use rye_format::{
    api::{Download, KeyState},
    release::{Release, version},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Lock, Name, Parameters, Registry, authors, browse,
    contents::Contents,
    destination,
    pulled::{self, Local, extent, prints},
    spell,
};
use crate::{
    extension::{self, Files, Terms},
    origin::lock_path,
    replaced::keep_copy,
    signature::{self, keys},
    trust::audit,
};

const FILES_SHOWN: usize = 20;
const DIFF_SHOWN: usize = 1500;

#[derive(Serialize)]
pub(super) struct Pulled {
    id: String,
    r#type: String,
    owner: String,
    version: String,
    source: Space,
    digest: String,
    changes: Vec<Change>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replaced_copy: Option<String>,
}

/// What a pull did to one file.
#[derive(Serialize)]
pub(super) struct Change {
    file: String,
    change: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

/// A release that is what it says, and what was asked for.
pub(super) struct Fetched {
    pub(super) release: Release,
    pub(super) contents: Contents,
    pub(super) is_yanked: bool,
}

pub(super) fn fetch(name: &Name, wanted: Option<&str>, space: Space, registry: &Registry<'_>) -> Result<Fetched> {
    let wanted = wanted
        .filter(|text| *text != "latest")
        .map(|text| version(text).map(|parsed| parsed.to_string()))
        .transpose()?;
    let reply: Download = browse::get(name, Some(wanted.as_deref().unwrap_or("latest")), registry)?;
    let is_asked =
        |release: &Release| release.name == *name && wanted.as_ref().is_none_or(|wanted| *wanted == release.version);
    let release =
        Some(reply.published.release(&reply.name)).filter(is_asked).filter(|release| version(&release.version).is_ok());
    let archive = BASE64_STANDARD.decode(&reply.archive).ok();
    let (release, archive) = release.zip(archive).ok_or_else(|| {
        let message = format!("The registry sent something other than `{name}`.");
        Error::new(Code::Modified, message, "Do not use it. Tell the registry's operator.")
    })?;
    if reply.published.key_state == KeyState::Revoked {
        return Err(revoked(name, &release.version, &release.key, registry.library()));
    }
    Ok(Fetched {
        contents: Contents::of(&release, &archive, space, registry.call)?,
        release,
        is_yanked: reply.published.yanked,
    })
}

pub(super) fn revoked(name: &Name, version: &str, key: &str, library: &Library) -> Error {
    let message = format!("The key that signed `{name}` {version} has been revoked.");
    let file = keys::trusted_file(&keys::parse_public(key).unwrap_or_default(), library);
    let more = file.exists().then(|| format!(" What it signed runs here until the person deletes {}.", file.display()));
    Error::new(Code::Untrusted, message, format!("Pull a version with another key.{}", more.unwrap_or_default()))
}

pub(super) fn altered(lock: &Lock) -> Error {
    let message = format!("The registry's `{}` {} is not the one in the lockfile.", lock.name, lock.version);
    Error::new(Code::Modified, message, "A version never changes. Tell its author and the registry's operator.")
}

pub(super) fn pull(parameters: &Parameters, registry: &Registry<'_>) -> Result<Pulled> {
    let (call, library) = (registry.call, registry.library());
    let (space, name) = (destination(parameters, call)?, browse::name(parameters, registry)?);
    let (wanted, overwrites) = (parameters.version.as_deref().filter(|text| *text != "latest"), parameters.overwrite);
    let fetched = fetch(&name, wanted, space, registry)?;
    let (release, lock) = (&fetched.release, Lock::read(&name.kind, &name.id, space, library)?);
    let again = |key: &str, value: Value| {
        let mut more = json!(parameters);
        more[key] = value;
        spell(more, call)
    };
    let denied = |message: String, hint: String| Err(Error::new(Code::Denied, message, hint));
    let same_origin = lock.as_ref().filter(|lock| lock.registry == registry.url && lock.name == name);
    match (&lock, same_origin) {
        (_, Some(lock)) if wanted.is_none() && version(&release.version)? < version(&lock.version)? => {
            let message =
                format!("The newest `{name}` on offer is {}, and you have {}.", release.version, lock.version);
            return denied(message, format!("If you mean to go back: {}", again("version", json!(release.version))));
        }
        (_, Some(lock)) if lock.version == release.version => {}
        _ if fetched.is_yanked => {
            return denied(format!("`{name}` {} is yanked.", release.version), "Leave `version` out.".into());
        }
        (Some(lock), None) if !overwrites => {
            let message = format!("`{}` here came from `{}` at {}.", name.id, lock.name, lock.registry);
            return denied(message, format!("To ask the person to replace it: {}", again("overwrite", true.into())));
        }
        _ => {}
    }
    let local = Local::of(&name, space, library)?;
    let is_edited = local.is_edited(&name, lock.as_ref(), library)?
        && prints(&local.files, library) != prints(&fetched.contents.files, library);
    if is_edited && !overwrites {
        let message = format!("The {space} space has its own or an edited `{}`.", name.id);
        return denied(message, format!("To replace it, keeping a copy: {}", again("overwrite", true.into())));
    }
    check(release, same_origin, parameters.accept_key.as_deref(), registry)?;
    if let Some(lock) = lock.as_ref().filter(|_| same_origin.is_none()) {
        let action = format!("replace `{}` from {} by `{name}` from {}", lock.name, lock.registry, registry.url);
        super::consent(&action, &release.digest, registry.call)?;
    }
    let replaced_copy = is_edited.then(|| keep_copy(&local.files, library)).transpose()?;
    let changes = install(&fetched, &local, space, registry)?;
    let remarks = |item| {
        call.writer()
            .validate(item)
            .map_or_else(|error| vec![error.to_string()], |chain| chain.head().definition.warnings.clone())
    };
    let warnings =
        Vec::from_iter(fetched.contents.items.iter().filter(|_| fetched.contents.bundle.is_none()).flat_map(remarks));
    let Release { name: Name { owner, kind, id }, version, digest, .. } = fetched.release;
    Ok(Pulled { id, r#type: kind, owner, version, source: space, digest, changes, warnings, replaced_copy })
}

/// Holds a release to the lockfile and to the author's known keys.
pub(super) fn check(
    release: &Release,
    lock: Option<&Lock>,
    accepted: Option<&str>,
    registry: &Registry<'_>,
) -> Result<()> {
    match lock {
        Some(lock) if lock.version == release.version && lock.digest != release.digest => Err(altered(lock)),
        _ => authors::admit(release, lock.map(|lock| lock.key.as_str()), accepted, registry),
    }
}

/// Puts the release and its lockfile in place of `local`, all or nothing. Returns what changed.
pub(super) fn install(fetched: &Fetched, local: &Local, space: Space, registry: &Registry<'_>) -> Result<Vec<Change>> {
    let (Fetched { release, contents, .. }, call, library) = (fetched, registry.call, registry.library());
    let (name, root) = (&release.name, library.root(space).unwrap_or_default());
    let lock = Lock::new(&registry.url, release, prints(&contents.files, library));
    let lock_file = root.join(lock_path(&name.kind, &name.id));
    pulled::remember(&lock, library)?;
    let is_sound = |item: &lilux::Item| {
        let here = library.find(Some(item.kind()), item.id().as_str(), Some(space));
        here.is_ok_and(|here| library.signature(&here) == lilux::Signature::Valid)
    };
    if prints(&local.files, library) == lock.files && contents.items.iter().all(is_sound) {
        return library.disk().write(&lock_file, &lock.to_bytes(), Overwrite::Yes).map(|()| Vec::new());
    } else if let Some(bundle) = &contents.bundle {
        let mut terms = Terms { origin: Some(lock.to_bytes()), ..Terms::default() };
        terms.notes.push(format!("It is {:?} {} from {}.", name.to_string(), release.version, registry.url));
        extension::install(bundle, space, &terms, call)?;
    } else {
        let item = &contents.items[0];
        call.writer().request_store(item)?;
        let _held = library.disk().lock("extensions")?;
        if Local::of(name, space, library)?.files != local.files {
            let message = format!("`{}` changed while this waited.", name.id);
            return Err(Error::new(Code::Modified, message, "Call again."));
        }
        // A tool that was signed here has a lockfile for its chain, which would now be stale.
        let stale = root.join(format!("lockfiles/{}/{}.json", name.kind, name.id));
        let mut targets = vec![lock_file.clone(), stale, extent(item)];
        targets.extend(local.path.clone().filter(|old| *old != extent(item)));
        let files = contents.files.iter().map(|(path, bytes)| (extent(item).with_file_name(path), bytes.clone()));
        library.disk().replace(&targets, &files.chain([(lock_file, lock.to_bytes())]).collect(), Vec::new())?;
    }
    audit::append(audit::Event::done("pull", &name.kind, &name.to_string(), Some(space), Some(&release.digest)), call);
    Ok(changes(&local.files, &contents.files, library))
}

fn changes(old: &Files, new: &Files, library: &Library) -> Vec<Change> {
    let (before, after) = (prints(old, library), prints(new, library));
    let paths = after.keys().chain(before.keys().filter(|path| !after.contains_key(*path)));
    let text = |files: &Files, path: &str| {
        String::from_utf8_lossy(&signature::strip(path, files[path].clone(), library)).replace("\r\n", "\n")
    };
    let describe = |path: &String| match (before.contains_key(path), after.contains_key(path)) {
        (false, _) => Change { file: path.clone(), change: "added", diff: None },
        (_, false) => Change { file: path.clone(), change: "removed", diff: None },
        _ => {
            let (old, new) = (text(old, path), text(new, path));
            let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
            let diff: String = diff.unified_diff().context_radius(1).to_string().chars().take(DIFF_SHOWN).collect();
            Change { file: path.clone(), change: "changed", diff: Some(diff) }
        }
    };
    paths.filter(|path| before.get(*path) != after.get(*path)).take(FILES_SHOWN).map(describe).collect()
}
