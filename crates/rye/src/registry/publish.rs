//! `publish`, `yank` and `set_visibility`: all that changes what others can get.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use lilux::{Call, Code, Error, Item, Library, Result, Space};
use regex::Regex;
use reqwest::Method;
use semver::Version;
use serde_json::{Value, json};

use super::{
    EXTENSION, Name, Parameters, Registry, TOOL, browse,
    pulled::prints,
    release::{MAX_ARCHIVE, Release, items_below, version},
};
use crate::{
    archive::{files_of, pack},
    extension::{Files, Installed},
    signature::{self, keys},
    trust::audit,
};

const FILES_SHOWN: usize = 200;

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
        let known = library.find_secret(&texts).map(|(at, name)| (at, format!("the value of {name}")));
        let shaped =
            || texts.iter().position(|text| SHAPES.is_match(text)).map(|at| (at, "a private key or a token".into()));
        let env = || self.files.keys().position(|path| is_env(path)).map(|at| (at, "secrets, by its name".into()));
        let Some((at, what)) = known.or_else(shaped).or_else(env) else { return Ok(()) };
        let message =
            format!("Nothing was sent: {:?} holds {what}.", self.files.keys().nth(at).map_or("", |path| path));
        Err(Error::new(Code::Denied, message, "Take the value out, name the secret in `permissions`, and sign again."))
    }
}

fn audience(visibility: &str) -> &'static str {
    match visibility {
        "public" => "public, for anyone who can reach the registry",
        "internal" => "internal, for every account",
        _ => "private, for your account alone",
    }
}

pub(super) fn publish(parameters: &Parameters, registry: &Registry<'_>) -> Result<Value> {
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
    let me = registry.get(&["me"])?;
    let name = Name::new(me["account"].as_str().unwrap_or_default(), parcel.kind, &parcel.id)?;
    if parameters.owner.as_deref().is_some_and(|owner| !owner.eq_ignore_ascii_case(&name.owner)) {
        return Err(Error::new(
            Code::Denied,
            format!("You can publish only as `{}`.", name.owner),
            "Leave `owner` out.",
        ));
    }
    let details = match browse::get(&name, None, registry) {
        Err(error) if error.code() == Code::NotFound => Value::Null,
        details => details?,
    };
    let taken = details["versions"].as_array().into_iter().flatten();
    let taken: Vec<_> = taken.filter_map(|release| version(release["version"].as_str()?).ok()).collect();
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
    release.open(&archive, parcel.space, call)?;
    let visibility = parameters.visibility.as_deref().or(details["visibility"].as_str()).unwrap_or("private");
    let previous =
        details["versions"].as_array().into_iter().flatten().find(|listed| listed["version"] == details["latest"]);
    let is_same = |listed: &&Value| listed["digest"] == release.digest && details["visibility"] == visibility;
    if let Some(same) = previous.filter(is_same).filter(|_| parameters.version.is_none()) {
        return Ok(
            json!({"id": name.to_string(), "type": name.kind, "version": same["version"], "visibility": visibility, "unchanged": true}),
        );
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
    let action = format!(
        "publish the {} {:?} {version} to {} as {}",
        name.kind,
        name.to_string(),
        registry.url,
        audience(visibility).split(',').next().unwrap_or_default()
    );
    super::consent(&action, &review, registry.call)?;

    if is_new_key {
        registry.write(Method::POST, &["keys"], &json!({"key": release.key}))?;
    }
    let mut body = json!(release);
    (body["archive"], body["visibility"]) = (BASE64_STANDARD.encode(archive).into(), visibility.into());
    registry.write(Method::PUT, &name.route(Some(&release.version)), &body)?;
    audit::append(audit::Event::done("publish", &name.kind, &name.to_string(), None, Some(&release.digest)), call);
    let page = registry.page(&name);
    Ok(
        json!({"id": name.to_string(), "type": name.kind, "version": release.version, "visibility": visibility, "digest": release.digest, "key": release.key, "page": page}),
    )
}

/// Fails, before a person is asked, if this token and key could not publish.
fn is_new_key(release: &Release, me: &Value, registry: &Registry<'_>) -> Result<bool> {
    let listed = registry.get(&["accounts", &release.name.owner, "keys"])?;
    let state =
        listed["keys"].as_array().into_iter().flatten().find(|key| key["key"] == release.key).map(|key| &key["state"]);
    let lacks = |scope: &str| !me["scopes"].as_array().into_iter().flatten().any(|held| held == scope);
    let (message, hint) = match state {
        _ if lacks("publish") || lacks("read") => {
            ("Publishing takes the scopes `read` and `publish`.", "Use a token that has them.")
        }
        None if lacks("account") => (
            "This machine's key is not one of the account's, and adding it takes the scope `account`.",
            "Ask the person to run `keys` with `add` once under such a token, or to set SIGNING_KEY to a known key.",
        ),
        Some(state) if state != "active" => (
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

pub(super) fn yank(parameters: &Parameters, registry: &Registry<'_>) -> Result<Value> {
    let (name, version) =
        (own_name(parameters, registry)?, version(parameters.required("version", &parameters.version)?)?.to_string());
    let is_yanked = !parameters.undo;
    if !is_yanked {
        let action = format!("offer {:?} {version} again at {}", name.to_string(), registry.url);
        super::consent(&action, "", registry.call)?;
    }
    registry.write(Method::PATCH, &name.route(Some(&version)), &json!({"yanked": is_yanked}))?;
    Ok(json!({"id": name.to_string(), "type": name.kind, "version": version, "yanked": is_yanked}))
}

pub(super) fn set_visibility(parameters: &Parameters, registry: &Registry<'_>) -> Result<Value> {
    let (name, visibility) =
        (own_name(parameters, registry)?, parameters.required("visibility", &parameters.visibility)?);
    let rank = |level: Option<&str>| super::parameters::VISIBILITIES.iter().position(|known| Some(*known) == level);
    if rank(Some(visibility)) > rank(browse::get(&name, None, registry)?["visibility"].as_str()) {
        let action =
            format!("make every version of {:?} at {} {}", name.to_string(), registry.url, audience(visibility));
        super::consent(&action, "", registry.call)?;
    }
    registry.write(Method::PATCH, &name.route(None), &json!({"visibility": visibility}))?;
    Ok(json!({"id": name.to_string(), "type": name.kind, "visibility": visibility}))
}
