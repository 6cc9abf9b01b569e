//! Fetches a release, and checks that it is what was asked for and what its author signed.

use base64::{Engine, prelude::BASE64_STANDARD};
use lilux::{Code, Error, Library, Result, Space};
use rye_format::{
    api::{Download, KeyState},
    release::{Release, version},
};

use super::{Name, Registry, contents::Contents, spell};
use crate::signature::keys;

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
    let reply: Download = get(name, Some(wanted.as_deref().unwrap_or("latest")), registry)?;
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

pub(super) fn altered(name: &Name, version: &str, whose: &str) -> Error {
    let message = format!("The registry's `{name}` {version} is not the one {whose}.");
    Error::new(Code::Modified, message, "A version never changes. Tell its author and the registry's operator.")
}

/// An item's details or, with a version, that release.
pub(super) fn get<T: serde::de::DeserializeOwned>(
    name: &Name,
    version: Option<&str>,
    registry: &Registry<'_>,
) -> Result<T> {
    registry.get(&name.route(version)).map_err(|error| match error.code() {
        Code::NotFound => {
            let search = spell(serde_json::json!({"action": "search", "query": name.id}), registry.call);
            let login = spell(serde_json::json!({"action": "login"}), registry.call);
            let more = if registry.has_token() { String::new() } else { format!(". If it is not public: {login}") };
            Error::new(
                Code::NotFound,
                format!("`{name}`: {error}"),
                format!("Look for its full id with {search}{more}"),
            )
        }
        _ => error,
    })
}
