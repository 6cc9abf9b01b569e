//! Where packages come from: what an item names, and else what the person's package managers are set to.
//!
//! An address is never left out, since a public package of the same name would then be installed.
//! Credentials are kept apart, for a step in which no package's code runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::{Captures, Regex};
use url::{Position, Url};

use crate::{Packages, secrets::in_environment};

const OF_UV: [&str; 9] = [
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX_STRATEGY",
    "UV_NATIVE_TLS",
    "UV_SYSTEM_CERTS",
    "UV_TLS_CA_STORE",
    "UV_INSECURE_HOST",
];

/// An address's scheme, its credentials if it has any, and its host and port.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(https?://)(?:[[:graph:]&&[^/"']]*@)?([[:word:].:\[\]-]+)"#).expect("the pattern is valid")
});

/// Variables, and files that variables name.
#[derive(Default, Clone)]
pub(super) struct Settings {
    pub(super) variables: BTreeMap<String, String>,
    /// The text of each file, by its variable.
    pub(super) files: BTreeMap<&'static str, String>,
}

#[derive(Default)]
pub(super) struct Registries {
    pub(super) options: Vec<String>,
    pub(super) settings: Settings,
    /// The same with the person's credentials, if they have any.
    pub(super) signed_in: Option<Settings>,
    /// Whether those are for a registry that is named here. Others may be for the public one.
    pub(super) needs_login: bool,
    /// Files of certificates that the settings name.
    pub(super) certificates: Vec<PathBuf>,
    /// A proxy that the settings name, and the hosts that it is not for.
    pub(super) proxy: Option<(String, String)>,
}

/// Each address with its token, or its `user:password`.
pub(super) type Logins = Vec<(Url, String)>;

fn without_credentials(text: &str) -> String {
    ADDRESS.replace_all(text, "$1$2").into()
}

fn read(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

pub(super) fn is_registry_key(key: &str) -> bool {
    key == "registry" || (key.starts_with('@') && key.ends_with(":registry"))
}

/// The keys and values of an `.npmrc`, in order.
pub fn npm_settings(npmrc: &str) -> impl Iterator<Item = (String, String)> {
    let lines = npmrc.trim_start_matches('\u{feff}').lines().map(str::trim);
    let plain = |value: &str| match value.strip_prefix(['"', '\'']) {
        Some(quoted) => quoted.split(['"', '\'']).next().unwrap_or_default().to_owned(),
        None => value.split([';', '#']).next().unwrap_or_default().trim().to_owned(),
    };
    let entries = lines.filter(|line| !line.starts_with([';', '#'])).filter_map(|line| line.split_once('='));
    entries.map(move |(key, value)| (key.trim().to_owned(), plain(value.trim())))
}

/// The keys of pip's settings that hold for `pip install`. A value may go on over indented lines.
fn pip_settings(home: &Path, config: &Path) -> BTreeMap<String, String> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(?:\[(.*)\]|([\w-]+)[ \t]*[=:](.*(?:\n[ \t]+\S.*)*))").expect("the pattern is valid")
    });
    let usual = ["/etc/pip.conf".into(), home.join(".pip/pip.conf"), config.join("pip/pip.conf")];
    let mut all = BTreeMap::new();
    for text in
        usual.into_iter().chain(in_environment("PIP_CONFIG_FILE").map(PathBuf::from)).filter_map(|file| read(&file))
    {
        let mut holds = false;
        for entry in ENTRY.captures_iter(&crate::item::normalize(&text)) {
            match entry.get(1) {
                Some(section) => holds = ["global", "install"].contains(&section.as_str()),
                None => all.extend(holds.then(|| (entry[2].replace('_', "-"), entry[3].trim().to_owned()))),
            }
        }
    }
    let of_variable =
        |(name, value): (String, _)| Some((name.strip_prefix("PIP_")?.to_lowercase().replace('_', "-"), value));
    all.extend(variables().filter_map(of_variable));
    all.retain(|_, value| !value.is_empty());
    all
}

/// The `user:password` in an address.
fn login_of(address: &str) -> Option<(Url, String)> {
    let url = Url::parse(address).ok().filter(|url| !url.username().is_empty())?;
    let written = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    Some((url, percent_encoding::percent_decode_str(&written).decode_utf8_lossy().into()))
}

impl Registries {
    /// `npm` is the program, beside whose installation its global settings lie.
    pub(super) fn of_npm(packages: &Packages, logins: &Logins, npm: &Path, home: &Path) -> Self {
        static VARIABLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$\{(\w+)\??\}").expect("the pattern is valid"));
        let of_variable = |(name, value): (String, _)| {
            let key = name.get(11..).filter(|_| name[..11].eq_ignore_ascii_case("npm_config_"))?;
            Some((if key.starts_with("//") { key.to_owned() } else { key.to_lowercase().replace('_', "-") }, value))
        };
        let set: BTreeMap<_, _> = variables().filter_map(of_variable).filter(|(_, value)| !value.is_empty()).collect();
        let named = |key: &str| set.get(key).map(PathBuf::from);
        let global = named("globalconfig").or_else(|| Some(npm.parent()?.parent()?.join("etc/npmrc")));
        let own = named("userconfig").unwrap_or_else(|| home.join(".npmrc"));
        let texts = ["/etc/npmrc".into()].into_iter().chain(global).chain([own]).filter_map(|file| read(&file));
        let filled = |text: String| {
            VARIABLE
                .replace_all(&text, |found: &Captures<'_>| in_environment(&found[1]).unwrap_or_default())
                .into_owned()
        };
        let written = Vec::from_iter(texts.flat_map(|text| Vec::from_iter(npm_settings(&filled(text)))));
        let line = |key: &str, value: &str| format!("{key}={}\n", serde_json::Value::from(value));
        let authorities = written.iter().filter(|(key, _)| key == "ca" || key == "ca[]");
        let mut npmrc = String::from_iter(authorities.map(|(key, value)| line(key, &value.replace("\\n", "\n"))));
        let mut all = BTreeMap::from_iter(written.into_iter().chain(set).chain(packages.npm_registries.clone()));
        all.retain(|_, value| !value.is_empty());
        let addresses = Vec::from_iter(all.iter().filter(|(key, _)| is_registry_key(key)));
        let cafile = all.get("cafile").map(|file| crate::places::expand_home(file.as_ref(), home));
        npmrc.extend(cafile.iter().map(|file| line("cafile", &file.to_string_lossy())));
        npmrc.extend(all.get("strict-ssl").map(|value| format!("strict-ssl={}\n", value != "false")));

        let mut credentials = BTreeMap::from_iter(all.clone().into_iter().filter(|(key, _)| key.starts_with("//")));
        for (url, login) in addresses.iter().filter_map(|(_, address)| login_of(address)).chain(logins.clone()) {
            let place = format!("//{}/:", url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/'));
            credentials.retain(|key, _| !key.starts_with(&place));
            match login.contains(':') {
                true => credentials.insert(place + "_auth", BASE64_STANDARD.encode(login)),
                false => credentials.insert(place + "_authToken", login),
            };
        }
        let hosts = addresses.iter().filter_map(|(_, address)| Some(format!("//{}", &ADDRESS.captures(address)?[2])));
        let settings = |text| Settings { files: [("npm_config_userconfig", text)].into(), ..Settings::default() };
        let with_credentials = credentials.iter().fold(npmrc.clone(), |text, (key, value)| text + &line(key, value));
        Self {
            options: addresses
                .iter()
                .map(|(key, address)| format!("--{key}={}", without_credentials(address)))
                .collect(),
            needs_login: hosts.into_iter().any(|host| credentials.keys().any(|key| key.starts_with(&host))),
            signed_in: (!credentials.is_empty()).then(|| settings(with_credentials)),
            settings: settings(npmrc),
            certificates: cafile.into_iter().collect(),
            proxy: (all.get("https-proxy").or(all.get("proxy")).filter(|proxy| proxy.contains(':')))
                .map(|proxy| (proxy.clone(), all.get("noproxy").cloned().unwrap_or_default())),
        }
    }

    pub(super) fn of_uv(packages: &Packages, logins: &Logins, home: &Path) -> Self {
        let config = in_environment("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), PathBuf::from);
        let (mut own, pip) = (Settings::default(), pip_settings(home, &config));
        own.variables.extend(OF_UV.iter().filter_map(|&name| Some((name.to_owned(), in_environment(name)?))));
        let files = in_environment("UV_CONFIG_FILE")
            .map(PathBuf::from)
            .into_iter()
            .chain([config.join("uv/uv.toml"), "/etc/uv/uv.toml".into()]);
        let is_about_sources = |text: &String| {
            ["index", "find-links", "native-tls", "system-certs", "tls-ca-store", "insecure-host"]
                .iter()
                .any(|key| text.contains(key))
        };
        let text = files.filter_map(|file| read(&file)).find(is_about_sources).unwrap_or_default();
        if !OF_UV[..2].iter().any(|&name| own.variables.contains_key(name)) && !text.contains("index") {
            for (theirs, ours) in [("index-url", OF_UV[1]), ("extra-index-url", OF_UV[3])] {
                let words = pip.get(theirs).map(|value| Vec::from_iter(value.split_whitespace()).join(" "));
                words.into_iter().for_each(|words| _ = own.variables.entry(ours.into()).or_insert(words));
            }
        }
        own.files.insert("UV_CONFIG_FILE", text.trim_start_matches('\u{feff}').into());
        let bundle = pip
            .get("cert")
            .cloned()
            .or(in_environment("REQUESTS_CA_BUNDLE"))
            .filter(|_| in_environment("SSL_CERT_FILE").is_none());
        let bundle = bundle.map(|file| crate::places::expand_home(file.as_ref(), home));
        own.variables.extend(bundle.iter().map(|file| ("SSL_CERT_FILE".into(), file.to_string_lossy().into())));

        let mut settings = own.clone();
        settings
            .variables
            .values_mut()
            .chain(settings.files.values_mut())
            .for_each(|text| *text = without_credentials(text));
        let default = packages.pypi_index.iter().map(|address| format!("--default-index={address}"));
        let options =
            default.chain(packages.pypi_extra_indexes.iter().map(|address| format!("--index={address}"))).collect();
        let proxy = pip.get("proxy").map(|proxy| (proxy.clone(), String::new()));
        let public = Self { options, settings, certificates: bundle.into_iter().collect(), proxy, ..Self::default() };

        let is_login =
            |name: &str| name.starts_with("UV_INDEX_") && (name.ends_with("_USERNAME") || name.ends_with("_PASSWORD"));
        own.variables.extend(variables().filter(|(name, _)| is_login(name)));
        let machine = |(url, login): &(Url, String)| {
            let (user, password) = login.split_once(':').unwrap_or(("__token__", login));
            format!("machine {} login {user:?} password {password:?}\n", url.host_str().unwrap_or_default())
        };
        let netrc =
            read(&in_environment("NETRC").map_or_else(|| home.join(".netrc"), PathBuf::from)).unwrap_or_default();
        let (hosts, words) = (public.hosts(), Vec::from_iter(netrc.split_whitespace()));
        let is_named =
            |pair: &[&str]| pair[0] == "machine" && hosts.iter().any(|host| host.starts_with(&format!("{}:", pair[1])));
        let needs_login = !logins.is_empty()
            || words.windows(2).any(is_named)
            || own.variables != public.settings.variables
            || own.files != public.settings.files;
        own.files.insert("NETRC", format!("{netrc}\n{}", String::from_iter(logins.iter().map(machine))));
        Self { signed_in: needs_login.then_some(own), needs_login, ..public }
    }

    /// Each as `host:port`.
    pub(super) fn hosts(&self) -> BTreeSet<String> {
        let texts = self.options.iter().chain(self.settings.variables.values()).chain(self.settings.files.values());
        let addresses =
            texts.flat_map(|text| ADDRESS.find_iter(text)).filter_map(|found| Url::parse(found.as_str()).ok());
        addresses.filter_map(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))).collect()
    }
}
