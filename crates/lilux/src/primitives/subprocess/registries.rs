//! Where packages come from: what an item names, and else what the person's package managers are set to.
//!
//! An address is never left out, since a public package of the same name would then be installed.
//! Only its credentials are, because install scripts could read them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use crate::Packages;

const OF_UV: [&str; 5] = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_INDEX_STRATEGY"];

/// An address's scheme, its credentials if it has any, and its host and port.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(https?://)(?:[[:graph:]&&[^/"']]*@)?([[:word:].:\[\]-]+)"#).expect("the pattern is valid")
});

#[derive(Default)]
pub(super) struct Registries {
    pub(super) options: Vec<String>,
    pub(super) variables: BTreeMap<String, String>,
    /// A settings file for uv.
    pub(super) settings: Option<String>,
}

fn without_credentials(text: &str) -> String {
    ADDRESS.replace_all(text, "$1$2").into()
}

fn read(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

pub(super) fn is_registry_key(key: &str) -> bool {
    key == "registry" || (key.starts_with('@') && key.ends_with(":registry"))
}

/// The `registry` and `@scope:registry` lines of an `.npmrc`.
pub fn npm_registries(npmrc: &str) -> impl Iterator<Item = (String, String)> {
    let entries = npmrc.trim_start_matches('\u{feff}').lines().filter_map(|line| line.split_once('='));
    let address =
        |value: &str| value.split_whitespace().next().unwrap_or_default().trim_matches(['"', '\'']).to_owned();
    entries
        .filter(|(key, _)| is_registry_key(key.trim()))
        .map(move |(key, value)| (key.trim().to_owned(), address(value)))
}

impl Registries {
    /// `npm` is the program, beside whose installation its global settings lie.
    pub(super) fn of_npm(packages: &Packages, npm: &Path, home: &Path) -> Self {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables: BTreeMap<_, _> = variables
            .filter_map(|(name, value)| Some((name.to_lowercase().strip_prefix("npm_config_")?.to_owned(), value)))
            .collect();
        let named = |key: &str| variables.get(key).map(PathBuf::from);
        let global = named("globalconfig").or_else(|| Some(npm.parent()?.parent()?.join("etc/npmrc")));
        let files = ["/etc/npmrc".into()]
            .into_iter()
            .chain(global)
            .chain([named("userconfig").unwrap_or_else(|| home.join(".npmrc"))]);
        let mut all: BTreeMap<_, _> =
            files.filter_map(|file| read(&file)).flat_map(|text| Vec::from_iter(npm_registries(&text))).collect();
        all.extend(
            variables.iter().filter(|(key, _)| is_registry_key(key)).map(|(key, value)| (key.clone(), value.clone())),
        );
        all.extend(packages.npm_registries.clone());
        let option = |(key, address): (String, String)| format!("--{key}={}", without_credentials(&address));
        Self {
            options: all.into_iter().filter(|(_, address)| !address.is_empty()).map(option).collect(),
            ..Self::default()
        }
    }

    pub(super) fn of_uv(packages: &Packages, home: &Path) -> Self {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let mut variables: BTreeMap<_, _> =
            OF_UV.iter().filter_map(|&name| Some((name.to_owned(), variable(name)?))).collect();
        if !OF_UV[..2].iter().any(|&name| variables.contains_key(name)) {
            variables.extend(variable("PIP_INDEX_URL").map(|address| (OF_UV[1].into(), address)));
        }
        variables.values_mut().for_each(|value| *value = without_credentials(value));
        let folder = variable("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
        let files = variable("UV_CONFIG_FILE")
            .map(PathBuf::from)
            .into_iter()
            .chain([folder.join("uv/uv.toml"), "/etc/uv/uv.toml".into()]);
        let settings =
            files.filter_map(|file| read(&file)).find(|text| text.contains("index") || text.contains("find-links"));
        let default = packages.pypi_index.iter().map(|address| format!("--default-index={address}"));
        let options =
            default.chain(packages.pypi_extra_indexes.iter().map(|address| format!("--index={address}"))).collect();
        Self { options, variables, settings: settings.map(|text| without_credentials(&text)) }
    }

    /// Each as `host:port`.
    pub(super) fn hosts(&self) -> BTreeSet<String> {
        let texts = self.options.iter().chain(self.variables.values()).chain(&self.settings);
        let addresses =
            texts.flat_map(|text| ADDRESS.find_iter(text)).filter_map(|found| url::Url::parse(found.as_str()).ok());
        addresses.filter_map(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))).collect()
    }
}
