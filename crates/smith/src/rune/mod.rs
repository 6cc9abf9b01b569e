//! Runes: the services that an extension needs, as rootless Podman Quadlet units.
//!
//! A draft holds a [`Rune`], never a unit, since a unit can run anything outside any sandbox.
//! Units are written from it, once a person has approved it.

mod parameters;
mod spec;
mod text;
mod units;

use std::collections::BTreeMap;

use lilux::{Call, Code, Error, Library, Result};
use rye::extension::{Files, Manifest};
use serde::{Deserialize, Serialize};

pub(crate) use self::units::Units;
use self::{parameters::Service, spec::Rune};
use crate::{document, hint::next, lab::Lab, manifest, wrong};

const FOLDER: &str = "runes/";
const MAX_RUNES: usize = 16;
pub(crate) const REMEDY: &str = "Write it with `smith/generate_rune`, or see the topic `runes`.";

/// An extension's runes, by name.
type Runes = BTreeMap<String, Rune>;

pub(crate) struct Fault {
    pub(crate) file: String,
    pub(crate) cause: String,
}

impl From<Fault> for Error {
    fn from(Fault { file, cause }: Fault) -> Self {
        Self::new(Code::InvalidItem, format!("{file}: {cause}"), REMEDY)
    }
}

pub(crate) fn of_files(files: &Files, library: &Library) -> Result<Runes, Fault> {
    let read = |(count, (path, bytes)): (usize, (&String, &Vec<u8>))| {
        let parse = || {
            let (name, ending) = path[FOLDER.len()..].rsplit_once('.').unwrap_or_default();
            if !["yaml", "yml"].contains(&ending.to_lowercase().as_str()) || !spec::is_name(name) {
                return Err("this folder takes only runes, as NAME.yaml; a unit file is never installed".into());
            } else if ending == "yml" && files.contains_key(&format!("{FOLDER}{name}.yaml")) {
                return Err(format!("{name}.yaml is a rune of the same name"));
            } else if count == MAX_RUNES {
                return Err(format!("an extension has at most {MAX_RUNES} runes"));
            }
            let fields = document::yaml(&String::from_utf8_lossy(bytes))?;
            Ok((name.to_owned(), Rune::deserialize(fields).map_err(|error| error.to_string())?.checked(library)?))
        };
        parse().map_err(|cause| Fault { file: path.clone(), cause })
    };
    let own = files.iter().filter(|(path, _)| path.to_lowercase().starts_with(FOLDER));
    let runes: Runes = own.enumerate().map(read).collect::<Result<_, _>>()?;
    for (at, (name, rune)) in runes.iter().enumerate() {
        // Runes that share a device may be in covens that never run at once.
        for (earlier, other) in runes.iter().take(at).filter(|(_, other)| !other.shares_device(rune)) {
            if let Some((port, _)) = rune.ports().find(|(port, _)| other.ports().any(|(taken, _)| taken == *port)) {
                return Err(Fault {
                    file: format!("{FOLDER}{name}.yaml"),
                    cause: format!("the rune {earlier} has the port {port} too"),
                });
            }
        }
    }
    Ok(runes)
}

/// The commands that make its own images, from the `Containerfile` that is installed in `folder`.
pub(crate) fn builds(runes: &Runes, files: &Files, folder: &std::path::Path) -> Vec<String> {
    let images = runes
        .values()
        .map(|rune| &rune.image)
        .filter(|image| image.starts_with("localhost/") && files.contains_key("Containerfile"));
    images
        .filter_map(|image| shlex::try_join(["podman", "build", "-t", image, &folder.to_string_lossy()]).ok())
        .collect()
}

/// For the person who approves them.
pub(crate) fn notes(runes: &Runes, library: &Library) -> Vec<String> {
    runes
        .iter()
        .map(|(name, rune)| format!("It installs the service {name:?}, for you to start. {}", rune.reach(library)))
        .collect()
}

#[derive(Serialize)]
pub(crate) struct Generated {
    extension: String,
    path: String,
    coven: String,
    conflicts: Vec<String>,
    /// The text of each unit, by its file's name.
    files: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
    next: String,
}

pub(crate) fn generate(service: &Service, call: &Call) -> Result<Generated> {
    let (library, extension, name, rune) = (call.library(), service.extension.as_str(), &service.name, service.rune());
    let rune = match rune.has_network() && service.network == Some(false) {
        true => Err("a service with ports has a network".into()),
        false => rune.checked(library),
    };
    let rune = rune.map_err(|cause| wrong(format!("The rune is wrong: {cause}."), "See the topic `runes`."))?;
    let path = format!("{FOLDER}{name}.yaml");
    let runes = Lab::open(library)?.change(extension, &format!("Generate {path}"), |files| {
        files.insert(path.clone(), document::to_yaml(&rune.stored()));
        let tag = |manifest: &mut Manifest| {
            manifest.capabilities.retain(|capability| !rune.capabilities.contains(capability));
            manifest.capabilities.extend(rune.capabilities.clone());
        };
        manifest::update(extension, files, tag, call)?;
        Ok(of_files(files, library)?)
    })?;
    let (files, conflicts) = Units::open(library)?.preview(extension, runes);
    let warning = (!rune.has_registry())
        .then_some("The image's name has no registry, and a service cannot ask which one is meant.");
    let (coven, next) = (rune.coven(extension).into(), next("verify", extension, call));
    Ok(Generated {
        extension: extension.into(),
        path,
        coven,
        conflicts: conflicts.into_iter().collect(),
        files,
        warning,
        next,
    })
}
