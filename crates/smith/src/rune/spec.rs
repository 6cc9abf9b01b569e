//! What a service is given. Everything in a checked [`Rune`] can be written into a unit as text.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use lilux::{Canonical, Library};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{clip, pattern};

const FORMAT_VERSION: u32 = 1;
/// Podman and systemd read a unit's line whole.
const MAX_BYTES: usize = 32 << 10;
/// Below this, a port needs a privilege.
pub(super) const FIRST_OPEN_PORT: u16 = 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Rune {
    pub(super) rune_version: u32,
    pub(super) image: String,
    pub(super) description: String,
    pub(super) capabilities: Vec<String>,
    pub(super) coven: String,
    pub(super) command: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) ports: Vec<Value>,
    pub(super) volumes: Vec<String>,
    pub(super) devices: Vec<String>,
    pub(super) secrets: Vec<String>,
    pub(super) secret_files: Vec<String>,
    pub(super) health: Vec<String>,
    pub(super) user: String,
    pub(super) network: bool,
    pub(super) writable: bool,
    pub(super) memory_mb: u32,
}

#[derive(PartialEq)]
pub(super) enum Source {
    Named(String),
    Host(PathBuf),
}

#[derive(PartialEq)]
pub(super) struct Volume {
    pub(super) source: Source,
    pub(super) target: String,
    pub(super) is_writable: bool,
}

pub(super) fn is_name(name: &str) -> bool {
    pattern!("^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$").is_match(name)
}

fn port(entry: &Value) -> Option<(u16, u16)> {
    let text = lilux::json::plain(entry);
    let text = text.trim().trim_start_matches("127.0.0.1:");
    let (host, inner) = text.split_once(':').unwrap_or((text, text));
    Some((host.parse().ok()?, inner.parse().ok()?)).filter(|(host, inner)| *host >= FIRST_OPEN_PORT && *inner > 0)
}

fn volume(entry: &str, home: &Path) -> Option<Volume> {
    let parts = pattern!(r"^([^:,\\\pC]+):(/[^:,\\\pC]+)(?::(ro|rw))?$").captures(entry)?;
    let path = Path::new(&parts[1]).strip_prefix("~").map_or_else(|_| parts[1].into(), |rest| home.join(rest));
    let source = match &parts[1] {
        name if is_name(name) => Source::Named(name.into()),
        _ if path.has_root() && !path.components().any(|part| part == Component::ParentDir) => Source::Host(path),
        _ => return None,
    };
    let is_writable = parts.get(3).map_or(matches!(source, Source::Named(_)), |mode| mode.as_str() == "rw");
    Some(Volume { source, target: parts[2].into(), is_writable })
}

/// Whether a service that had this path could take over the account: by its keys, its units or its sockets.
fn is_guarded(path: &Path, library: &Library) -> bool {
    let real = |path: &Path| {
        let known = path.ancestors().find_map(|above| Some((above.canonical().ok()?, path.strip_prefix(above).ok()?)));
        known.map_or_else(|| path.to_owned(), |(above, rest)| above.join(rest))
    };
    let (places, config, path) = (library.places(), super::units::config_folder(library), real(path));
    let own = [config.join("containers"), config.join("systemd"), places.home.join(".local/share/containers")];
    let all = [&places.user, &places.state, &places.cache].into_iter().cloned().chain(own);
    let mut all = all.chain(["/run", "/proc", "/sys", "/dev"].map(PathBuf::from)).map(|path| real(&path));
    all.any(|guarded| guarded.starts_with(&path) || path.starts_with(&guarded))
}

impl Rune {
    pub(super) fn checked(mut self, library: &Library) -> Result<Self, String> {
        fn all<'a>(
            mut entries: impl Iterator<Item = &'a String>,
            fits: impl Fn(&str) -> bool,
            what: &str,
        ) -> Result<(), String> {
            entries
                .find(|entry| !fits(entry))
                .map_or(Ok(()), |entry| Err(format!("{:?} is not {what}", clip(entry, 100))))
        }
        let whole = json!(self).to_string();
        let texts = self.command.iter().chain(&self.health).chain(self.env.values());
        if self.rune_version > FORMAT_VERSION {
            return Err("it is of a newer format; upgrade this program".into());
        } else if whole.len() > MAX_BYTES {
            return Err(format!("it is larger than {} KiB", MAX_BYTES >> 10));
        } else if library.secrets().redact(&whole) != whole {
            return Err("it holds a secret's value; name that in `secrets`".into());
        }
        all(texts, |text| !text.contains('\0'), "text that a program can be given")?;
        let image = pattern!(
            r"^[a-z0-9][a-z0-9._-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$"
        );
        // Quadlet takes these two endings for the names of other units.
        let is_image = |text: &str| {
            text.is_ascii() && image.is_match(text) && !text.ends_with(".image") && !text.ends_with(".build")
        };
        all([&self.image].into_iter(), is_image, "an image, such as registry.example.com/team/app:1.2")?;
        let is_tag = |text: &str| pattern!("^[A-Za-z0-9][A-Za-z0-9_.:/-]{0,63}$").is_match(text);
        all(self.capabilities.iter(), is_tag, "a tag of letters, digits and _.:/-")?;
        all(
            [&self.coven].into_iter(),
            |name| name.is_empty() || is_name(name),
            "a coven's name, of letters, digits, _ and -",
        )?;
        let is_variable = |name: &str| pattern!("^[A-Za-z_][A-Za-z0-9_]{0,63}$").is_match(name);
        all(self.env.keys().chain(&self.secrets).chain(&self.secret_files), is_variable, "a name such as API_TOKEN")?;
        all(
            [&self.user].into_iter(),
            |user| pattern!("^([0-9]{1,9}(:[0-9]{1,9})?)?$").is_match(user),
            "UID or UID:GID, such as 1000",
        )?;
        self.devices
            .iter_mut()
            .filter(|device| device.eq_ignore_ascii_case("gpu"))
            .for_each(|device| *device = "nvidia.com/gpu=all".into());
        let device =
            pattern!(r"^(/dev(/[A-Za-z0-9_][A-Za-z0-9_.-]*)+|[a-z0-9][a-z0-9.-]*/[a-z0-9_-]+=[A-Za-z0-9_.:-]+)$");
        all(self.devices.iter(), |entry| device.is_match(entry), "a device, such as gpu, /dev/dri or amd.com/gpu=0")?;
        if let Some(entry) = self.ports.iter().find(|entry| port(entry).is_none()) {
            let entry = clip(&entry.to_string(), 100);
            return Err(format!(
                "{entry} is not PORT or PORT:CONTAINER_PORT, on loopback and from {FIRST_OPEN_PORT} up, such as 8080:80"
            ));
        }
        let parse = |entry: &str| volume(entry, &library.places().home);
        let form = "NAME:/target or /absolute/path:/target, with :ro or :rw if need be, and no comma or backslash";
        all(self.volumes.iter(), |entry| parse(entry).is_some(), form)?;
        let is_open = |entry: &str| !matches!(parse(entry).map(|volume| volume.source), Some(Source::Host(path)) if is_guarded(&path, library));
        all(self.volumes.iter(), is_open, "allowed: it reaches keys, approvals, units or the system's sockets")?;
        let is_secret = |(name, value): &(&String, &String)| lilux::is_secret_name(name) && lilux::looks_secret(value);
        let targets = self.volumes(&library.places().home).into_iter().map(|volume| volume.target);
        let mut seen = std::collections::HashSet::new();
        if let Some(twice) =
            self.ports().map(|(port, _)| port.to_string()).chain(targets).find(|value| !seen.insert(value.clone()))
        {
            return Err(format!("it uses {twice} twice"));
        } else if let Some((name, _)) = self.env.iter().find(is_secret) {
            return Err(format!("{name} in `env` looks like a secret, which a unit would show; name it in `secrets`"));
        }
        Ok(Self { rune_version: FORMAT_VERSION, ..self })
    }

    /// Without the fields that say nothing.
    pub(super) fn stored(&self) -> Value {
        let (mut fields, blank) = (json!(self), json!(Self::default()));
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, value| blank[key] != *value));
        fields
    }

    /// As named, or else the first word of its first tag, or else its extension's name.
    pub(super) fn coven<'a>(&'a self, extension: &'a str) -> &'a str {
        let by_tag = self.capabilities.first().and_then(|tag| tag.split(['.', ':', '/']).next());
        Some(self.coven.as_str()).filter(|coven| !coven.is_empty()).or(by_tag).unwrap_or(extension)
    }

    pub(super) fn has_registry(&self) -> bool {
        self.image.split_once('/').is_some_and(|(first, _)| first == "localhost" || first.contains(['.', ':']))
    }

    /// Each as the host's and the container's.
    pub(super) fn ports(&self) -> impl Iterator<Item = (u16, u16)> {
        self.ports.iter().filter_map(port)
    }

    pub(super) fn volumes(&self, home: &Path) -> Vec<Volume> {
        self.volumes.iter().filter_map(|entry| volume(entry, home)).collect()
    }

    /// Podman publishes a port only from a network, which also leads out.
    pub(super) fn has_network(&self) -> bool {
        self.network || !self.ports.is_empty()
    }

    pub(super) fn shares_device(&self, other: &Self) -> bool {
        let covers = |a: &str, b: &str| match (a.split_once('='), b.split_once('=')) {
            (Some((kind, name)), Some((other_kind, other_name))) => {
                kind == other_kind && (name == "all" || name == other_name)
            }
            _ => Path::new(b).starts_with(a),
        };
        self.devices.iter().any(|a| other.devices.iter().any(|b| covers(a, b) || covers(b, a)))
    }

    /// All that it can reach, each entry completing "It can".
    pub(super) fn abilities(&self, home: &Path) -> Vec<String> {
        let on_host = |volume: Volume| match volume.source {
            Source::Host(path) => {
                Some(format!("{} {path:?}", if volume.is_writable { "read and write" } else { "read" }))
            }
            Source::Named(_) => None,
        };
        let ports = self.ports().map(|(port, _)| format!("listen on 127.0.0.1:{port}"));
        (ports.chain(self.has_network().then(|| "connect to any host".into())))
            .chain(self.volumes(home).into_iter().filter_map(on_host))
            .chain(self.devices.iter().map(|device| format!("use the device {device}")))
            .chain(self.secrets.iter().chain(&self.secret_files).map(|name| format!("use its Podman secret {name}")))
            .collect()
    }

    pub(super) fn reach(&self, library: &Library) -> String {
        let abilities = Some(self.abilities(&library.places().home).join("; ")).filter(|all| !all.is_empty());
        let abilities = abilities.unwrap_or_else(|| "reach nothing outside it".into());
        format!("The image {:?} then runs in a rootless container, and can {abilities}.", self.image)
    }
}
