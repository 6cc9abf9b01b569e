//! `publish`, `yank` and `set_visibility`: all that changes what others can get.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use lilux::{Call, Code, Error, Item, Library, Result, Space};
use regex::Regex;
use reqwest::Method;
use rye_format::{
    api::{AddKey, Details, KeyState, Keys, Me, Published, SetVisibility, SetYanked, Upload, Visibility},
    archive::{files_of, pack},
    release::{MAX_ARCHIVE, Release, version},
};
use semver::Version;
use serde::Serialize;
use serde_json::json;

use super::{
    EXTENSION, Name, Parameters, Registry, TOOL, browse,
    contents::{Contents, items_below},
    pulled::prints,
};
use crate::{
    extension::{Files, Installed},
    signature::{self, keys},
    trust::audit,
};

const FILES_SHOWN: usize = 200;

/// An item, and what has become of it.
#[derive(Serialize)]
pub(super) struct Changed {
    id: String,
    r#type: String,
    #[serde(flatten)]
    change: Change,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Change {
    Published { version: String, visibility: Visibility, digest: String, key: String, page: String },
    Unchanged { version: String, visibility: Visibility, unchanged: bool },
    Yanked { version: String, yanked: bool },
    Visible { visibility: Visibility },
}

impl Changed {
    fn new(name: &Name, change: Change) -> Self {
        Self { id: name.to_string(), r#type: name.kind.clone(), change }
    }
}

/// What would leave the machine.
struct Parcel {
    kind: &'static str,
    id: String,
    space: Space,
    version: Option<String>,
    files: Files,
}

/// The text of an item that could run here, signed by this machine's key.
fn own_text(item: &Item, call: &Call) -> Result<String> {
    call.examine(item)?;
    if item.space() == Space::Bundled {
        return Err(Error::new(Code::Protected, "Everyone has the bundled items.", "Publish one of your own."));
    }
    signature::as_own(item, call.library())
}

impl Parcel {
    fn of(kind: Option<&str>, id: &str, call: &Call) -> Result<Self> {
        let library = call.library();
        let installed = match kind {
            Some(EXTENSION) => Installed::find(id, None, library)?,
            _ => match (library.find(kind, id, None), Installed::find(id, None, library)) {
                (Ok(item), Ok(installed)) if kind.is_none() && item.id().as_str() != id => installed,
                (Err(_), Ok(installed)) if kind.is_none() => installed,
                (item, _) => {
                    let item = item?;
                    let (files, version) = (files_of(&item, &own_text(&item, call)?), library.define(&item)?.version);
                    return Ok(Self {
                        kind: item.kind(),
                        id: item.id().to_string(),
                        space: item.space(),
                        version,
                        files,
                    });
                }
            },
        };
        let (space, mut files) = (installed.space(), installed.own_files(library)?);
        let root = library.root(space).unwrap_or_default();
        for item in items_below(id, space, library)? {
            let path = item.path().strip_prefix(&root).unwrap_or(item.path()).to_string_lossy().replace('\\', "/");
            if let Some(entry) = files.get_mut(&path.replacen(&format!("/{id}/"), "/", 1)) {
                *entry = own_text(&item, call)?.into();
            }
        }
        Ok(Self { kind: EXTENSION, id: id.into(), space, version: Some(installed.version().into()), files })
    }

    fn check_secrets(&self, library: &Library) -> Result<()> {
        static SHAPES: LazyLock<Regex> = LazyLock::new(|| {
            let key = r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)*[A-Za-z0-9+/]{40}";
            let token = r"(?-u:\b)(gh[pousr]_[A-Za-z0-9]{36}|github_pat_[A-Za-z0-9_]{60}|glpat-[A-Za-z0-9_-]{20}|xox[abp]-[0-9]{8,}-|sk-(ant|proj)-[A-Za-z0-9_-]{40}|rye_[0-9a-f]{64})";
            Regex::new(&format!("{key}|{token}")).expect("the pattern is valid")
        });
        let texts: Vec<_> = self.files.values().map(|bytes| String::from_utf8_lossy(bytes)).collect();
        let is_env = |path: &str| path.rsplit('/').next() == Some(".env");
        let known = library.auth_store().find(&texts).map(|(at, name)| (at, format!("the value of {name}")));
        let shaped =
            || texts.iter().position(|text| SHAPES.is_match(text)).map(|at| (at, "a private key or a token".into()));
        let env = || self.files.keys().position(|path| is_env(path)).map(|at| (at, "secrets, by its name".into()));
        let Some((at, what)) = known.or_else(shaped).or_else(env) else { return Ok(()) };
        let message =
            format!("Nothing was sent: {:?} holds {what}.", self.files.keys().nth(at).map_or("", |path| path));
        Err(Error::new(Code::Denied, message, "Take the value out, name the secret in `permissions`, and sign again."))
    }
}

fn audience(visibility: Visibility) -> &'static str {
    match visibility {
        Visibility::Public => "public, for anyone who can reach the registry",
        Visibility::Internal => "internal, for every account",
        Visibility::Private => "private, for your account alone",
    }
}

pub(super) fn publish(parameters: &Parameters, registry: &Registry<'_>) -> Result<Changed> {
    let (call, library) = (registry.call, registry.library());
    call.enter_project(TOOL)?;
    let parcel =
        Parcel::of(parameters.item_type.as_deref(), parameters.required("item_id", &parameters.item_id)?, call)?;
    let signing_key = keys::signing_key(library)?;
    parcel.check_secrets(library)?;
    let archive = pack(&parcel.files);
    if archive.len() > MAX_ARCHIVE {
        let message = format!("`{}` is larger than {} MiB.", parcel.id, MAX_ARCHIVE >> 20);
        return Err(Error::new(Code::TooLarge, message, "Split it, or leave bulky data out."));
    }
    let me: Me = registry.get(&["me"])?;
    let name = Name::new(&me.account, parcel.kind, &parcel.id)?;
    if parameters.owner.as_deref().is_some_and(|owner| !owner.eq_ignore_ascii_case(&name.owner)) {
        return Err(Error::new(
            Code::Denied,
            format!("You can publish only as `{}`.", name.owner),
            "Leave `owner` out.",
        ));
    }
    let details = match browse::get(&name, None, registry) {
        Err(error) if error.code() == Code::NotFound => Details::default(),
        details => details?,
    };
    let taken: Vec<_> = details.versions.iter().filter_map(|listed| version(&listed.version).ok()).collect();
    let next = taken
        .iter()
        .max()
        .map_or(Version::new(1, 0, 0), |last| Version::new(last.major, last.minor, last.patch.saturating_add(1)));
    let version = parameters.version.as_deref().or(parcel.version.as_deref()).map_or(Ok(next.clone()), version)?;
    if taken.contains(&version) {
        let message = format!("`{name}` {version} is published already, and a version never changes.");
        return Err(Error::new(
            Code::Denied,
            message,
            format!("Raise the item's version, or give `version`: \"{next}\"."),
        ));
    }
    let release = Release::sign(name.clone(), &version, &archive, &signing_key);
    Contents::of(&release, &archive, parcel.space, call)?;
    let visibility = parameters.visibility.unwrap_or(details.visibility);
    let previous = details.versions.iter().find(|listed| Some(&listed.version) == details.latest.as_ref());
    let is_same = |listed: &&Published| listed.digest == release.digest && details.visibility == visibility;
    if let Some(same) = previous.filter(is_same).filter(|_| parameters.version.is_none()) {
        return Ok(Changed::new(
            &name,
            Change::Unchanged { version: same.version.clone(), visibility, unchanged: true },
        ));
    }
    let is_new_key = is_new_key(&release, &me, registry)?;

    // The question shows the files' content, which unlike a fresh signature is the same at the next call.
    let mut review = format!("It will be {}.\n", audience(visibility));
    review.extend(is_new_key.then(|| format!("This machine's key is added to your account:\n{}\n", release.key)));
    review += &format!(
        "{} file(s), content {}:\n",
        parcel.files.len(),
        &lilux::Digest::of([json!(prints(&parcel.files, library)).to_string()]).to_string()[..32]
    );
    review
        .extend(parcel.files.iter().take(FILES_SHOWN).map(|(path, bytes)| format!("{path} ({} bytes)\n", bytes.len())));
    let action =
        format!("publish the {} {:?} {version} to {} as {visibility}", name.kind, name.to_string(), registry.url);
    super::consent(&action, &review, registry.call)?;

    if is_new_key {
        registry.write(Method::POST, &["keys"], &AddKey { key: release.key.clone() })?;
    }
    let Release { version, digest, key, signature, .. } = release;
    let upload =
        Upload { archive: BASE64_STANDARD.encode(archive), digest, key, signature, visibility: Some(visibility) };
    registry.write(Method::PUT, &name.route(Some(&version)), &upload)?;
    let Upload { digest, key, .. } = upload;
    audit::append(audit::Event::done("publish", &name.kind, &name.to_string(), None, Some(&digest)), call);
    Ok(Changed::new(&name, Change::Published { version, visibility, digest, key, page: registry.page(&name) }))
}

/// Fails, before a person is asked, if this token and key could not publish.
fn is_new_key(release: &Release, me: &Me, registry: &Registry<'_>) -> Result<bool> {
    let listed: Keys = registry.get(&["accounts", &release.name.owner, "keys"])?;
    let state = listed.keys.iter().find(|listed| listed.key == release.key).map(|listed| listed.state);
    let lacks = |scope: &str| !me.scopes.iter().any(|held| held == scope);
    let (message, hint) = match state {
        _ if lacks("publish") || lacks("read") => {
            ("Publishing takes the scopes `read` and `publish`.", "Use a token that has them.")
        }
        None if lacks("account") => (
            "This machine's key is not one of the account's, and adding it takes the scope `account`.",
            "Ask the person to run `keys` with `add` once under such a token, or to set SIGNING_KEY to a known key.",
        ),
        Some(KeyState::Retired | KeyState::Revoked) => (
            "This machine's key is retired or revoked.",
            "Ask the person to delete signing-keys/primary.pem in the state folder, or to change SIGNING_KEY. A new key is then made.",
        ),
        _ => return Ok(state.is_none()),
    };
    Err(Error::new(Code::Denied, message, hint))
}

/// One of the account's items, named with or without the account.
fn own_name(parameters: &Parameters, registry: &Registry<'_>) -> Result<Name> {
    let (owner, given) = (registry.account()?, parameters.required("item_id", &parameters.item_id)?);
    let id = given.strip_prefix(&format!("{owner}/")).unwrap_or(given);
    let (kind, local) = (parameters.item_type.as_deref(), registry.library().find(None, id, None));
    browse::find(&owner, kind, id, registry).or_else(|error| match local {
        Ok(item) if error.code() == Code::NotFound => browse::find(&owner, kind, item.id().as_str(), registry),
        _ if error.code() == Code::NotFound => {
            let message = format!("Your account, `{owner}`, has no item {id:?}.");
            Err(Error::new(Code::NotFound, message, "You can change only your own items. Give the full id."))
        }
        _ => Err(error),
    })
}

pub(super) fn yank(parameters: &Parameters, registry: &Registry<'_>) -> Result<Changed> {
    let (name, version) =
        (own_name(parameters, registry)?, version(parameters.required("version", &parameters.version)?)?.to_string());
    let is_yanked = !parameters.undo;
    if !is_yanked {
        let action = format!("offer {:?} {version} again at {}", name.to_string(), registry.url);
        super::consent(&action, "", registry.call)?;
    }
    registry.write(Method::PATCH, &name.route(Some(&version)), &SetYanked { yanked: is_yanked })?;
    Ok(Changed::new(&name, Change::Yanked { version, yanked: is_yanked }))
}

pub(super) fn set_visibility(parameters: &Parameters, registry: &Registry<'_>) -> Result<Changed> {
    let (name, visibility) =
        (own_name(parameters, registry)?, parameters.visibility.ok_or_else(|| parameters.missing("visibility"))?);
    if visibility > browse::get::<Details>(&name, None, registry)?.visibility {
        let action =
            format!("make every version of {:?} at {} {}", name.to_string(), registry.url, audience(visibility));
        super::consent(&action, "", registry.call)?;
    }
    registry.write(Method::PATCH, &name.route(None), &SetVisibility { visibility })?;
    Ok(Changed::new(&name, Change::Visible { visibility }))
}
