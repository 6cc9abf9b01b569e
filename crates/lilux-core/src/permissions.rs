//! The one permission model, for tools, directives and threads.

use std::{collections::BTreeSet, path::Path};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use url::Host;
use wildmatch::WildMatch;

use crate::error::shorten;

/// The most entries in any one list. A person has to read them all.
const MAX_ENTRIES: usize = 64;

/// As a file name in `read`, stands for all the `.env` files in that folder.
pub const ENV_FILES: &str = ".env*";

/// What an item may do beyond the confined default. An author's declaration is read by [`parse`](Self::parse),
/// which checks it. Deserializing is for what this program has stored.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permissions {
    /// Paths to read: relative to the project, or starting with `~` or `/`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub read: BTreeSet<String>,
    /// Paths to read and write.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub write: BTreeSet<String>,
    /// Hosts to reach.
    #[serde(skip_serializing_if = "Network::is_closed")]
    pub network: Network,
    /// Names of secrets.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<String>,
    /// Calls of the five tools, as `tool:item_type:id`, where `*` matches anything.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub calls: BTreeSet<String>,
    /// All of the user's rights over files and the network.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unconfined: bool,
}

/// The hosts that an item may reach.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Network {
    /// These, each as `host` or `host:port`. The default is none.
    Hosts(BTreeSet<String>),
    /// All.
    Any,
}

impl Default for Network {
    fn default() -> Self {
        Self::Hosts(BTreeSet::new())
    }
}

impl Serialize for Network {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Hosts(hosts) => hosts.serialize(serializer),
            Self::Any => true.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(true) => Ok(Self::Any),
            hosts => BTreeSet::deserialize(hosts).map(Self::Hosts).map_err(serde::de::Error::custom),
        }
    }
}

impl Network {
    /// Whether it has no host at all.
    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Hosts(hosts) if hosts.is_empty())
    }

    /// Whether this port of the host may be reached or, without one, all of its ports.
    pub fn allows(&self, host: &Host, port: Option<u16>) -> bool {
        let Self::Hosts(hosts) = self else { return true };
        let mut granted = hosts.iter().filter_map(|entry| host_and_port(entry));
        granted.any(|(granted, only)| granted == *host && (only.is_none() || only == port))
    }
}

/// Reads an entry of `network`.
pub fn host_and_port(entry: &str) -> Option<(Host, Option<u16>)> {
    let (host, port) = match entry.rsplit_once(':').filter(|_| !entry.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok().filter(|&port| port != 0)?)),
        None => (entry, None),
    };
    let host = Host::parse(host).ok()?;
    let plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    (!matches!(&host, Host::Domain(name) if !plain(name))).then_some((host, port))
}

/// Whether an environment variable can have this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl Permissions {
    /// Reads a declaration such as `{"write": ["out"], "network": ["example.com"]}`. The error
    /// says what is wrong with it.
    pub fn parse(declared: &Value) -> Result<Self, String> {
        let mut permissions = Self::default();
        let fields = match declared {
            Value::Object(fields) => fields,
            Value::Null => return Ok(permissions),
            Value::Array(list) if list.is_empty() => return Ok(permissions),
            _ => return Err("permissions must be a mapping".into()),
        };
        for (key, value) in fields {
            let list = |what, clean: fn(&str) -> Option<String>| entries(key, value, what, clean);
            let path = |path: &str| (!path.is_empty() && !path.contains('\0')).then(|| path.into());
            match (key.as_str(), value) {
                ("read", _) => permissions.read = list("a path", path)?,
                ("write", _) => permissions.write = list("a path", path)?,
                ("secrets", _) => {
                    permissions.secrets = list("a variable name", |name| is_variable_name(name).then(|| name.into()))?;
                }
                ("calls", _) => {
                    let call = |call: &str| match call.matches(':').count() {
                        0 => Some(format!("execute:tool:{call}")),
                        colons => (colons == 2).then(|| call.into()),
                    };
                    permissions.calls = list("a tool's id, or `tool:item_type:id`", call)?;
                }
                ("network", Value::Bool(true)) => permissions.network = Network::Any,
                ("network", Value::Bool(false)) => {}
                ("network", _) => {
                    let host = |entry: &str| match host_and_port(entry)? {
                        (host, Some(port)) => Some(format!("{host}:{port}")),
                        (host, None) => Some(host.to_string()),
                    };
                    permissions.network = Network::Hosts(list("`host` or `host:port`", host)?);
                }
                ("unconfined", Value::Bool(flag)) => permissions.unconfined = *flag,
                ("unconfined", _) => return Err("`unconfined` must be true or false".into()),
                _ => return Err(format!("unknown permission `{}`", shorten(key, 60))),
            }
        }
        Ok(permissions)
    }

    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether everything in `wanted` is allowed by these. Paths are compared as written, so
    /// both must have been resolved.
    pub fn covers(&self, wanted: &Self) -> bool {
        let within =
            |path: &String, roots: &BTreeSet<String>| roots.iter().any(|root| Path::new(path).starts_with(root));
        let network = match &wanted.network {
            Network::Any => self.network == Network::Any,
            Network::Hosts(hosts) => hosts
                .iter()
                .all(|entry| host_and_port(entry).is_some_and(|(host, port)| self.network.allows(&host, port))),
        };
        let confined = !wanted.unconfined
            && network
            && wanted.write.iter().all(|path| within(path, &self.write))
            && wanted.read.iter().all(|path| within(path, &self.read) || within(path, &self.write));
        (self.unconfined || confined)
            && wanted.secrets.is_subset(&self.secrets)
            && wanted.calls.iter().all(|call| self.calls.iter().any(|pattern| WildMatch::new(pattern).matches(call)))
    }

    /// Adds all that `other` allows.
    pub fn add(&mut self, other: &Self) {
        self.read.extend(other.read.iter().cloned());
        self.write.extend(other.write.iter().cloned());
        self.secrets.extend(other.secrets.iter().cloned());
        self.calls.extend(other.calls.iter().cloned());
        self.unconfined |= other.unconfined;
        match (&mut self.network, &other.network) {
            (Network::Hosts(ours), Network::Hosts(theirs)) => ours.extend(theirs.iter().cloned()),
            _ => self.network = Network::Any,
        }
    }

    /// Whether any of its paths is relative to the project.
    pub fn names_project_path(&self) -> bool {
        self.read.iter().chain(&self.write).any(|path| !Path::new(path).has_root() && !Path::new(path).starts_with("~"))
    }
}

fn entries(
    key: &str,
    value: &Value,
    what: &str,
    clean: fn(&str) -> Option<String>,
) -> Result<BTreeSet<String>, String> {
    let values = match value {
        Value::Array(values) => values.as_slice(),
        Value::Null => &[],
        one => std::slice::from_ref(one),
    };
    if values.len() > MAX_ENTRIES {
        return Err(format!("`{key}` has more than {MAX_ENTRIES} entries"));
    }
    let entry = |value: &Value| {
        let cleaned = value.as_str().filter(|text| text.len() <= 1024).and_then(clean);
        cleaned.ok_or_else(|| format!("{} in `{key}` is not {what}", shorten(&value.to_string(), 80)))
    };
    values.iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::subsequence};
    use serde_json::json;

    use super::*;

    fn permissions() -> impl Strategy<Value = Permissions> {
        let some = |all: &'static [&'static str]| subsequence(all, 0..3);
        let paths = || some(&["/a", "/a/b", "/ab", "/c"]);
        let hosts = some(&["a.test", "a.test:80", "a.test:81", "[::1]:80"]).prop_map(|hosts| json!(hosts));
        let calls = some(&["*:*:*", "execute:tool:a/*", "execute:tool:a/b", "load:*:*"]);
        let network = prop_oneof![5 => hosts, 1 => Just(json!(true))];
        (paths(), paths(), network, some(&["A", "B"]), calls, prop::bool::weighted(0.1)).prop_map(|all| {
            let declared = json!({
                "read": all.0, "write": all.1, "network": all.2, "secrets": all.3, "calls": all.4, "unconfined": all.5
            });
            Permissions::parse(&declared).unwrap()
        })
    }

    proptest! {
        #[test]
        fn a_union_is_the_least_that_covers_both(a in permissions(), b in permissions(), c in permissions()) {
            let mut both = a.clone();
            both.add(&b);
            prop_assert!(both.covers(&a) && both.covers(&b));
            prop_assert_eq!(c.covers(&both), c.covers(&a) && c.covers(&b));
            prop_assert!(!a.covers(&c) || both.covers(&c));
        }

        #[test]
        fn declaring_nothing_allows_nothing(wanted in permissions()) {
            prop_assert_eq!(Permissions::default().covers(&wanted), wanted.is_empty());
        }

        #[test]
        fn what_is_shown_reads_back_the_same(declared in permissions()) {
            prop_assert_eq!(Permissions::parse(&json!(declared)), Ok(declared));
        }
    }

    #[test]
    fn a_grant_does_not_cover_its_neighbours() {
        let granted = Permissions::parse(&json!({"read": "/a", "network": ["A.test:80"]})).unwrap();
        let covers = |wanted| granted.covers(&Permissions::parse(&wanted).unwrap());
        assert!(covers(json!({"read": "/a/b", "network": "a.test:80"})));
        for wanted in [json!({"read": "/ab"}), json!({"write": "/a"}), json!({"network": "a.test"})] {
            assert!(!covers(wanted));
        }
        for host in ["https://a.test", "*.a.test", "a.test/x", "a.test:0", "a b"] {
            assert!(Permissions::parse(&json!({"network": [host]})).is_err(), "{host}");
        }
    }
}
