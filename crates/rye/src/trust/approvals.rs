//! What people have approved. Each approval is one file in the state folder, replaced whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::SystemTime,
};

use lilux::{Call, Chain, Code, Digest, Error, Item, Library, Needs, Result, Space};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{audit, prompt, review::shown, waiting};
use crate::signature;

const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "to", rename_all = "snake_case")]
pub(crate) enum Subject {
    /// An item may run with its permissions.
    Run { kind: String, space: Space },
    /// A draft's item may run, for its tests or to list a server's tools.
    Try,
    /// The items of an extension may run.
    Extension { space: Space },
    /// A bundled tool may itself reach what the permissions name.
    Access { digest: String },
    /// Tools may work in the project.
    EnterFolder,
    /// One signing, write, install or call, of exactly this content.
    ActOnce { digest: String },
}

/// A link of a chain. A bundled one counts by its id alone, so that upgrades void nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pin {
    pub(super) id: String,
    pub(super) source: Space,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) digest: Option<String>,
}

/// The chain down to its first bundled link. What lies below that is the program's business.
pub(super) fn pins(chain: &Chain, library: &Library) -> Vec<Pin> {
    let own = chain.links().iter().take_while(|link| link.item.space() != Space::Bundled).count();
    let pin = |link: &lilux::Link| {
        let is_own = link.item.space() != Space::Bundled;
        let (version, digest) = (
            link.definition.version.clone().filter(|_| is_own),
            is_own.then(|| signature::digest(&link.item, library)),
        );
        Pin { id: link.item.id().to_string(), source: link.item.space(), version, digest }
    };
    chain.links().iter().take(own + 1).map(pin).collect()
}

/// An item's files as a person should compare them, by label.
pub(super) fn texts(item: &Item, library: &Library) -> BTreeMap<String, String> {
    let entry =
        (format!("{}.{}", item.id(), item.extension()), shown(signature::unsigned_text(item, library).as_bytes()));
    item.helpers().map(|(name, bytes)| (format!("{}/{name}", item.id()), shown(&bytes))).chain([entry]).collect()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(super) version: u32,
    pub(crate) subject: Subject,
    /// What `approve` and `revoke` call it. For a folder, the tool that asked.
    pub(crate) id: String,
    /// Where it holds. `None` is everywhere.
    pub(crate) project: Option<PathBuf>,
    pub(crate) permissions: Value,
    pub(super) bindings: Vec<String>,
    pub(super) chain: Vec<Pin>,
    pub(crate) any_version: bool,
    /// For an extension: the fingerprint of each item.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) items: BTreeSet<String>,
    /// For an extension: whether a tool that writes must ask each time.
    #[serde(default)]
    pub(crate) read_only: bool,
    pub(crate) time: String,
    /// What the person saw, for the next diff.
    pub(super) files: BTreeMap<String, String>,
}

pub(super) fn folder(library: &Library) -> PathBuf {
    library.places().state.join("approvals")
}

/// The records in a folder of the state, less any that this version cannot read.
pub(super) fn records<T: serde::de::DeserializeOwned>(folder: &Path) -> Vec<(PathBuf, T)> {
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    files.filter_map(|path| Some((record(&path)?, path))).map(|(record, path)| (path, record)).collect()
}

fn record<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    parse(&std::fs::read(path).ok()?)
}

pub(super) fn parse<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let value: Value = serde_json::from_slice(bytes).ok()?;
    T::deserialize(&value).ok().filter(|_| value["version"] == FORMAT_VERSION)
}

impl Approval {
    pub(super) fn new(subject: Subject, id: &str, project: Option<&Path>) -> Self {
        let (permissions, bindings, chain, any_version, items, read_only, time, files) = Default::default();
        let (version, id, project) = (FORMAT_VERSION, id.into(), project.map(Path::to_owned));
        Self { version, subject, id, project, permissions, bindings, chain, any_version, items, read_only, time, files }
    }

    pub(crate) fn run(chain: &Chain, needs: &Needs, library: &Library) -> Self {
        let item = &chain.head().item;
        let project = library.project().filter(|_| item.space() == Space::Project || needs.names_project_path);
        let own = chain.links().iter().filter(|link| link.item.space() != Space::Bundled);
        Self {
            permissions: json!(needs.permissions),
            bindings: [&needs.bindings[..], &needs.extras].concat(),
            chain: pins(chain, library),
            files: own.flat_map(|link| texts(&link.item, library)).collect(),
            ..Self::new(Subject::Run { kind: item.kind().into(), space: item.space() }, item.id().as_str(), project)
        }
    }

    /// A throwaway project is another each time, so it does not count.
    pub(super) fn trial(chain: &Chain, needs: &Needs, library: &Library) -> Self {
        let project = library.project().filter(|_| !library.is_scratch() && needs.names_project_path);
        Self { subject: Subject::Try, project: project.map(Path::to_owned), ..Self::run(chain, needs, library) }
    }

    pub(super) fn access(tool: &str, permissions: &lilux::Permissions) -> Self {
        let permissions = json!(permissions);
        let digest = Digest::of([permissions.to_string()]).to_string();
        Self { permissions, ..Self::new(Subject::Access { digest }, tool, None) }
    }

    pub(crate) fn folder(folder: &Path, tool: &str) -> Self {
        Self::new(Subject::EnterFolder, tool, Some(folder))
    }

    pub(super) fn once(action: &str, id: &str, items: &[&Item], library: &Library) -> Self {
        let facts = |item: &&Item| [item.path().to_string_lossy().into(), signature::digest(item, library)];
        let digest = Digest::of(items.iter().flat_map(facts).chain([action.into()])).to_string();
        Self::new(Subject::ActOnce { digest }, id, library.project())
    }

    pub(super) fn file_name(&self) -> String {
        let id = if self.subject == Subject::EnterFolder { "" } else { &self.id };
        let project = self.project.as_deref().unwrap_or(Path::new("")).as_os_str().as_encoded_bytes();
        format!("{}.json", Digest::of([json!(self.subject).to_string().as_bytes(), id.as_bytes(), project]))
    }

    pub(crate) fn path(&self, library: &Library) -> PathBuf {
        folder(library).join(self.file_name())
    }

    /// The last approval of the same subject, whether or not it still holds.
    pub(super) fn stored(&self, library: &Library) -> Option<Self> {
        record(&self.path(library))
    }

    pub(crate) fn granted(&self, library: &Library) -> Option<Self> {
        self.stored(library).filter(|granted| {
            (&granted.permissions, &granted.bindings) == (&self.permissions, &self.bindings)
                && (granted.any_version || granted.chain == self.chain)
                && self.items.is_subset(&granted.items)
        })
    }

    /// What was granted, if it was. A one-time approval is used up, by exactly one caller.
    pub(super) fn redeem(&self, library: &Library) -> Option<Self> {
        let is_once = matches!(self.subject, Subject::ActOnce { .. });
        self.granted(library).filter(|_| !is_once || std::fs::remove_file(self.path(library)).is_ok())
    }

    /// Records a person's answer. A refusal is an error.
    pub(super) fn settle(&self, answer: &str, call: &Call) -> Result<Self> {
        let library = call.library();
        let outcome = match answer {
            prompt::APPROVE => "approved",
            prompt::ANY_VERSION => "approved_any_version",
            prompt::READ_ONLY => "approved_read_only",
            _ => {
                audit::decision(self, "declined", call);
                waiting::remove(self, library)?;
                return Err(Error::new(
                    Code::Denied,
                    "The person declined.",
                    "Do not try again unless they ask you to.",
                ));
            }
        };
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (any_version, read_only) = (answer == prompt::ANY_VERSION, answer == prompt::READ_ONLY);
        let granted = Self { any_version, read_only, time, ..self.clone() };
        let text = serde_json::to_vec_pretty(&granted)
            .map_err(|error| Error::new(Code::Failed, error.to_string(), "Use a project whose path is UTF-8."))?;
        // The record comes first, so that no crash leaves an approval that the log does not know.
        audit::decision(self, outcome, call);
        let files = [(self.path(library), text)].into();
        let stored = library.replace(&[self.path(library), waiting::path(self, library)], &files);
        stored.inspect_err(|_| audit::decision(self, "not_stored", call)).map(|()| granted)
    }

    /// Those that hold in this library's project.
    pub(crate) fn all(library: &Library) -> Vec<Self> {
        let all = records::<Self>(&folder(library)).into_iter().map(|(_, approval)| approval);
        let mut here: Vec<_> = all
            .filter(|approval| approval.project.is_none() || approval.project.as_deref() == library.project())
            .collect();
        here.sort_by(|a, b| a.id.cmp(&b.id));
        here
    }
}
