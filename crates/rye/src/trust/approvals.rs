//! What people have approved.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use lilux::{Answer, Call, Chain, Code, Digest, Error, Item, Library, Needs, Permissions, Result, Space, Table};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{audit, grants, review::shown, waiting};
use crate::signature;

/// By [`Approval::key`].
pub(crate) const APPROVALS: Table<Approval> = Table::new("approvals");
/// An approval is also kept outside the store, in the archive of an extension's earlier version.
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
    /// An item of this kind, or else an extension, has the permissions besides those that it declares.
    Grant { kind: Option<String>, space: Space },
    /// A wrapped server may have the person's model answer it.
    Sample { space: Space },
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

/// Abilities or caveats in the words that a stored approval binds.
pub(super) fn words(all: &[impl ToString]) -> Vec<String> {
    all.iter().map(ToString::to_string).collect()
}

/// An item's files as a person should compare them, by label.
pub(super) fn texts(item: &Item, library: &Library) -> BTreeMap<String, String> {
    let entry =
        (format!("{}.{}", item.id(), item.extension()), shown(signature::unsigned_text(item, library).as_bytes()));
    item.helpers().map(|(name, bytes)| (format!("{}/{name}", item.id()), shown(&bytes))).chain([entry]).collect()
}

/// The same for each link of a chain that is not bundled.
pub(super) fn files(chain: &Chain, library: &Library) -> BTreeMap<String, String> {
    let links = chain.links().iter().filter(|link| link.item.space() != Space::Bundled);
    links.flat_map(|link| texts(&link.item, library)).collect()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(super) version: u32,
    pub(crate) subject: Subject,
    /// What `approve` and `revoke` call it. For a folder, the tool that asked.
    pub(crate) id: String,
    /// Where it holds. `None` is everywhere.
    pub(crate) project: Option<PathBuf>,
    pub(crate) permissions: Option<Permissions>,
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

impl Approval {
    pub(super) fn new(subject: Subject, id: &str, project: Option<&Path>) -> Self {
        let (permissions, bindings, chain, any_version, items, read_only, time, files) = Default::default();
        let (version, id, project) = (FORMAT_VERSION, id.into(), project.map(Path::to_owned));
        Self { version, subject, id, project, permissions, bindings, chain, any_version, items, read_only, time, files }
    }

    pub(crate) fn run(chain: &Chain, needs: &Needs, library: &Library) -> Self {
        let item = &chain.head().item;
        let project = library.project().filter(|_| item.space() == Space::Project || needs.names_project_path);
        Self {
            permissions: Some(needs.permissions.clone()),
            bindings: [needs.bindings.clone(), words(&needs.abilities)].concat(),
            chain: pins(chain, library),
            files: files(chain, library),
            ..Self::new(Subject::Run { kind: item.kind().into(), space: item.space() }, item.id().as_str(), project)
        }
    }

    /// A throwaway project is another each time, so it does not count.
    pub(super) fn trial(chain: &Chain, needs: &Needs, library: &Library) -> Self {
        let project = library.project().filter(|_| !library.is_scratch() && needs.names_project_path);
        Self { subject: Subject::Try, project: project.map(Path::to_owned), ..Self::run(chain, needs, library) }
    }

    pub(super) fn access(tool: &str, permissions: &Permissions) -> Self {
        let digest = Digest::of([json!(permissions).to_string()]).to_string();
        Self { permissions: Some(permissions.clone()), ..Self::new(Subject::Access { digest }, tool, None) }
    }

    pub(super) fn sampling(server: &str, space: Space, library: &Library) -> Self {
        Self::new(Subject::Sample { space }, server, library.project().filter(|_| space == Space::Project))
    }

    pub(crate) fn folder(folder: &Path, tool: &str) -> Self {
        Self::new(Subject::EnterFolder, tool, Some(folder))
    }

    pub(super) fn once(action: &str, id: &str, items: &[&Item], library: &Library) -> Self {
        let facts = |item: &&Item| [item.path().to_string_lossy().into(), signature::digest(item, library)];
        let digest = Digest::of(items.iter().flat_map(facts).chain([action.into()])).to_string();
        Self::new(Subject::ActOnce { digest }, id, library.project())
    }

    /// The same for each approval of one subject in one project.
    pub(crate) fn key(&self) -> String {
        let id = if self.subject == Subject::EnterFolder { "" } else { &self.id };
        let project = self.project.as_deref().unwrap_or(Path::new("")).as_os_str().as_encoded_bytes();
        Digest::of([json!(self.subject).to_string().as_bytes(), id.as_bytes(), project]).to_string()
    }

    /// The last approval of the same subject, whether or not it still holds.
    pub(super) fn stored(&self, library: &Library) -> Result<Option<Arc<Self>>> {
        APPROVALS.get(&self.key(), library.state())
    }

    pub(crate) fn granted(&self, library: &Library) -> Result<Option<Arc<Self>>> {
        Ok(self.stored(library)?.filter(|granted| {
            (&granted.permissions, &granted.bindings) == (&self.permissions, &self.bindings)
                && (granted.any_version || granted.chain == self.chain)
                && self.items.is_subset(&granted.items)
        }))
    }

    /// What was granted, if it was. A one-time approval is used up, by exactly one caller.
    pub(super) fn redeem(&self, library: &Library) -> Result<Option<Arc<Self>>> {
        let granted = self.granted(library)?;
        let is_once = granted.is_some() && matches!(self.subject, Subject::ActOnce { .. });
        let is_taken = is_once && library.state().apply([APPROVALS.remove(&self.key())])? == 0;
        Ok(granted.filter(|_| !is_taken))
    }

    /// Records a person's answer. A refusal is an error.
    pub(super) fn settle(&self, answer: Answer, call: &Call) -> Result<Arc<Self>> {
        let state = call.library().state();
        let outcome = match answer {
            Answer::Approve => "approved",
            Answer::AnyVersion => "approved_any_version",
            Answer::ReadOnly => "approved_read_only",
            _ => {
                audit::decision(self, "declined", call);
                state.apply([waiting::answered(self)])?;
                return Err(declined(call.library()));
            }
        };
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (any_version, read_only) = (answer == Answer::AnyVersion, answer == Answer::ReadOnly);
        let granted = Self { any_version, read_only, time, ..self.clone() };
        // The log comes first, so that no crash leaves an approval that it does not know.
        audit::decision(self, outcome, call);
        let stored = match self.subject {
            Subject::Grant { .. } => {
                grants::store(&granted, call.library()).and_then(|()| state.apply([waiting::answered(self)]))
            }
            _ => APPROVALS.put(&self.key(), &granted).and_then(|edit| state.apply([edit, waiting::answered(self)])),
        };
        stored.inspect_err(|_| audit::decision(self, "not_stored", call)).map(|_| granted.into())
    }

    /// Those that hold in this library's project.
    pub(crate) fn all(library: &Library) -> Result<Vec<Self>> {
        let all = APPROVALS.all(library.state())?.into_iter().map(|(_, approval)| approval);
        let mut here: Vec<_> = all
            .filter(|approval| approval.project.is_none() || approval.project.as_deref() == library.project())
            .collect();
        here.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(here)
    }
}

/// Some clients decline every dialog without showing it.
pub(super) fn declined(library: &Library) -> Error {
    let console = library.spell_command(&["console"]);
    let hint = format!(
        "Do not try again unless they ask you to. If they saw no question, they can answer the next one here: {console}"
    );
    Error::new(Code::Denied, Declined.to_string(), hint).caused_by(Declined)
}

/// The [`source`](std::error::Error::source) of an error that a person's "no" led to.
#[derive(Debug)]
pub struct Declined;

impl std::fmt::Display for Declined {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("The person declined.")
    }
}

impl std::error::Error for Declined {}
