//! `capabilities/list` and `capabilities/check`. Neither asks anyone, or grants anything.

use std::collections::BTreeMap;

use lilux::{Call, End, Error, Item, Object, Permissions, Result, Sandbox, Space};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    directive,
    extension::Installed,
    native::as_mapping,
    trust::{
        approvals::{Approval, Subject},
        extension_approval, grants, waiting,
    },
};

const PERMISSIONS: [(&str, &str); 6] = [
    ("read", "More paths to read"),
    ("write", "Paths to read and write"),
    ("network", "true, or a list of host or host:port"),
    ("secrets", "Names of secrets, given as environment variables"),
    ("calls", "For directives and saved scripts: calls of the five tools, as tool:item_type:id"),
    ("unconfined", "No sandbox"),
];

/// How deep the tools that an item calls, and those that they call, are looked into.
const MAX_DEPTH: usize = 3;

/// List the permissions that an item can ask for, what the sandbox enforces here, what is approved, what waits for
/// approval, and which extensions provide each capability tag.
#[derive(Deserialize, JsonSchema)]
pub(super) struct List {}

#[derive(Serialize)]
pub(super) struct Listing {
    /// The extensions that provide each tag.
    provided: BTreeMap<String, Vec<String>>,
    default: &'static str,
    #[serde(serialize_with = "as_mapping")]
    permissions: [(&'static str, &'static str); 6],
    sandbox: Sandbox,
    approved: Vec<Entry>,
    waiting: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Folder { folder: Option<std::path::PathBuf> },
    Once { id: String, once: bool },
    Access { id: String, r#type: &'static str, permissions: Option<Permissions> },
    Extension { id: String, r#type: &'static str, permissions: Option<Permissions>, read_only: bool },
    Item { id: String, r#type: String, permissions: Option<Permissions>, any_version: bool },
}

impl From<Approval> for Entry {
    fn from(Approval { subject, id, project, permissions, read_only, any_version, .. }: Approval) -> Self {
        match subject {
            Subject::EnterFolder => Self::Folder { folder: project },
            Subject::ActOnce { .. } => Self::Once { id, once: true },
            Subject::Try => Self::Access { id, r#type: "draft", permissions },
            Subject::Access { .. } => Self::Access { id, r#type: "tool", permissions },
            Subject::Sample { .. } => Self::Access { id, r#type: "sampling", permissions },
            Subject::Grant { .. } => Self::Access { id, r#type: "grant", permissions },
            Subject::Extension { .. } => Self::Extension { id, r#type: "extension", permissions, read_only },
            Subject::Run { kind, .. } => Self::Item { id, r#type: kind, permissions, any_version },
        }
    }
}

pub(super) fn list(_: &List, call: &Call) -> Result<Listing> {
    let library = call.library();
    let mut provided = BTreeMap::<_, Vec<_>>::new();
    for extension in Installed::all(library)? {
        let manifest = extension.manifest(library).inspect_err(|error| call.warn(error));
        for tag in manifest.map(|manifest| manifest.capabilities.clone()).unwrap_or_default() {
            provided.entry(tag).or_default().push(extension.name().to_owned());
        }
    }
    Ok(Listing {
        provided,
        default: "Read its own files, its toolchain and the project (less its secret files); write to $TMPDIR. Where `holds_writes` is true, its writes to the project are held for the person to review.",
        permissions: PERMISSIONS,
        sandbox: Sandbox::here(),
        approved: Approval::all(library)?.into_iter().chain(grants::all(library)?).map(Entry::from).collect(),
        waiting: waiting::here(library)?.into_iter().map(|stored| stored.approval.into()).collect(),
    })
}

/// Check what an item is allowed to do and whether it still needs approval, without running it or asking anyone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Check {
    item_id: String,
    item_type: Option<String>,
    #[schemars(
        with = "Option<Object>",
        description = r#"Also check whether it has these, such as {"network": ["example.com"]}"#
    )]
    permissions: Option<Value>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    id: String,
    r#type: &'static str,
    source: Space,
    pub(crate) permissions: Permissions,
    pub(crate) approval: Standing,
    allowed: bool,
    /// Whether it has the permissions that were asked about.
    #[serde(skip_serializing_if = "Option::is_none")]
    declared: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    abilities: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    caveats: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Called>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
}

/// Whether an item has the approval that it needs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It, or a tool that it calls, has not.
    Needed,
    /// The person is asked at each call.
    AsksEachTime,
    /// It stays within the confined default.
    NotNeeded,
    /// It has.
    Granted,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Called {
    Checked(Box<Report>),
    Broken { id: String, allowed: bool, error: String, hint: String },
}

pub(super) fn check(parameters: &Check, call: &Call) -> Result<Report> {
    let library = call.library();
    let item = library.find(parameters.item_type.as_deref(), &parameters.item_id, None)?;
    report(&item, parameters.permissions.as_ref(), 0, call)
}

/// The report on each tool that `calls` names outright.
fn called(calls: &std::collections::BTreeSet<String>, depth: usize, call: &Call) -> Vec<Called> {
    let ids = calls
        .iter()
        .filter_map(|named| named.strip_prefix("execute:tool:"))
        .filter(|id| !id.contains('*') && depth < MAX_DEPTH);
    let each = |id: &str| {
        let found = call.library().find(Some("tool"), id, None).and_then(|tool| report(&tool, None, depth + 1, call));
        let broken = |error: Error| Called::Broken {
            id: id.into(),
            allowed: false,
            error: error.to_string(),
            hint: error.hint().into(),
        };
        found.map_or_else(broken, |report| Called::Checked(report.into()))
    };
    ids.map(each).collect()
}

pub(crate) fn report(item: &Item, asked: Option<&Value>, depth: usize, call: &Call) -> Result<Report> {
    let (library, (chain, needs)) = (call.library(), call.examine(item)?);
    let folder = library
        .project()
        .filter(|_| needs.reads_project && library.is_foreign())
        .map(|folder| Approval::folder(folder, ""));
    let grant = crate::trust::approval_of(&chain, &needs, library)?;
    let own = (!needs.is_default() && grant.is_none()).then(|| Approval::run(&chain, &needs, library));
    let required: Vec<_> = folder.into_iter().chain(own).collect();
    let granted = required.iter().map(|approval| approval.granted(library)).collect::<Result<Vec<_>>>()?;
    let missing = required.iter().zip(granted).find_map(|(approval, granted)| granted.is_none().then_some(approval));
    let (mut calls, mut held) = (chain.declared().calls, needs.permissions.clone());
    if *chain.end() == End::Presented && item.kind() == "directive" {
        calls.extend(directive::of(&chain, library).calls());
    }
    held.calls.extend(calls.iter().cloned());
    held.add(&grants::of(&chain, library)?);
    if !chain.is_program() {
        // A directive's declared permissions bind its thread, even where no typed step uses them.
        let declared = &chain.head().definition.permissions;
        held.add(&library.disk().resolve(declared).unwrap_or_else(|_| declared.clone()));
    }
    let tools = called(&calls, depth, call);
    let approval = if missing.is_some()
        || tools.iter().any(|tool| matches!(tool, Called::Checked(tool) if tool.approval == Standing::Needed))
    {
        Standing::Needed
    } else if grant.as_ref().is_some_and(|grant| extension_approval::asks_each_time(grant, &chain)) {
        Standing::AsksEachTime
    } else if required.is_empty() && grant.is_none() {
        Standing::NotNeeded
    } else {
        Standing::Granted
    };
    let wrong = |cause| Error::parameters(cause, r#"Give them as a tool declares them: {"write": ["out"]}."#);
    let asked = asked.map(Permissions::parse).transpose().map_err(wrong)?;
    let declared = asked.map(|asked| library.disk().resolve(&asked).is_ok_and(|asked| held.covers(&asked)));
    let subject = |missing: &Approval| if missing.subject == Subject::EnterFolder { "." } else { item.id().as_str() };
    Ok(Report {
        id: item.id().to_string(),
        r#type: item.kind(),
        source: item.space(),
        permissions: held,
        approval,
        allowed: missing.is_none()
            && declared != Some(false)
            && tools.iter().all(|tool| matches!(tool, Called::Checked(tool) if tool.allowed)),
        declared,
        abilities: needs.abilities.iter().map(ToString::to_string).collect(),
        caveats: needs.caveats.iter().map(ToString::to_string).collect(),
        tools,
        command: missing.map(|missing| library.spell_command(&["approve", subject(missing)])),
    })
}
