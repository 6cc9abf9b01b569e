//! `capabilities/list` and `capabilities/check`. Neither asks anyone, or grants anything.

use std::collections::BTreeMap;

use lilux::{Call, Code, Effects, Error, Item, Object, Permissions, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::extension::Installed;
use crate::trust::{
    approvals::{Approval, Subject},
    grant, waiting,
};

/// How deep the tools that an item calls, and those that they call, are looked into.
const MAX_DEPTH: usize = 3;

/// List the permissions that an item can ask for, what the sandbox enforces here, what is approved, what waits for
/// approval, and which extensions provide each capability tag.
#[derive(Deserialize, JsonSchema)]
pub(super) struct List {}

pub(super) fn list(_: &List, call: &Call) -> Result<Value> {
    let library = call.library();
    let entry = |approval: &Approval| match &approval.subject {
        Subject::EnterFolder => json!({"folder": approval.project}),
        Subject::ActOnce { .. } => json!({"id": approval.id, "once": true}),
        Subject::Try => json!({"id": approval.id, "type": "draft", "permissions": approval.permissions}),
        Subject::Access { .. } => json!({"id": approval.id, "type": "tool", "permissions": approval.permissions}),
        Subject::Extension { .. } => {
            json!({"id": approval.id, "type": "extension", "permissions": approval.permissions, "read_only": approval.read_only})
        }
        Subject::Run { kind, .. } => {
            json!({"id": approval.id, "type": kind, "permissions": approval.permissions, "any_version": approval.any_version})
        }
    };
    let mut provided = BTreeMap::<_, Vec<_>>::new();
    for extension in Installed::all(library)? {
        let manifest = extension.manifest(library).inspect_err(|error| call.warn(error));
        for tag in manifest.map(|manifest| manifest.capabilities).unwrap_or_default() {
            provided.entry(tag).or_default().push(extension.name().to_owned());
        }
    }
    Ok(json!({
        "provided": provided,
        "default": "Read its own files, its interpreter and the project (less its secret files); write to $TMPDIR.",
        "permissions": {
            "read": "More paths to read",
            "write": "Paths to read and write",
            "network": "true, or a list of host or host:port",
            "secrets": "Names of secrets, given as environment variables",
            "calls": "For directives and saved scripts: calls of the five tools, as tool:item_type:id",
            "unconfined": "No sandbox",
        },
        "sandbox": library.sandbox(),
        "approved": Value::from_iter(Approval::all(library)?.iter().map(entry)),
        "waiting": Value::from_iter(waiting::all(library)?.iter().map(|waiting| entry(&waiting.approval))),
    }))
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

pub(super) fn check(parameters: &Check, call: &Call) -> Result<Value> {
    let library = call.library();
    let item = library.find(parameters.item_type.as_deref(), &parameters.item_id, None)?;
    report(&item, parameters.permissions.as_ref(), 0, call)
}

/// The report on each tool that `calls` names outright.
fn called(calls: &std::collections::BTreeSet<String>, depth: usize, call: &Call) -> Vec<Value> {
    let ids = calls
        .iter()
        .filter_map(|named| named.strip_prefix("execute:tool:"))
        .filter(|id| !id.contains('*') && depth < MAX_DEPTH);
    let each = |id: &str| {
        let found = call.library().find(Some("tool"), id, None).and_then(|tool| report(&tool, None, depth + 1, call));
        found.unwrap_or_else(
            |error| json!({"id": id, "allowed": false, "error": error.to_string(), "hint": error.hint()}),
        )
    };
    ids.map(each).collect()
}

fn report(item: &Item, asked: Option<&Value>, depth: usize, call: &Call) -> Result<Value> {
    let (library, (chain, needs)) = (call.library(), call.examine(item)?);
    let folder = library
        .project()
        .filter(|_| needs.reads_project && library.is_foreign())
        .map(|folder| Approval::folder(folder, ""));
    let grant = grant::covering(&chain, &needs, library)?;
    let own = (!needs.is_default() && grant.is_none()).then(|| Approval::run(&chain, &needs, library));
    let required: Vec<_> = folder.into_iter().chain(own).collect();
    let granted = required.iter().map(|approval| approval.granted(library)).collect::<Result<Vec<_>>>()?;
    let missing = required.iter().zip(granted).find_map(|(approval, granted)| granted.is_none().then_some(approval));
    let approval = if missing.is_some() {
        "needed"
    } else if grant
        .as_ref()
        .is_some_and(|grant| grant.read_only && chain.head().definition.effects != Some(Effects::Read))
    {
        "asks_each_time"
    } else if required.is_empty() && grant.is_none() {
        "not_needed"
    } else {
        "granted"
    };

    let (requested, mut held) = (chain.requests(library)?.permissions, needs.permissions.clone());
    held.calls.extend(requested.calls.iter().cloned());
    if !chain.is_program() {
        // A directive's declared permissions bind its thread, even where no typed step uses them.
        let declared = &chain.head().definition.permissions;
        held.add(&declared.resolve(library).unwrap_or_else(|_| declared.clone()));
    }
    let tools = called(&requested.calls, depth, call);
    let is_allowed = missing.is_none() && tools.iter().all(|tool| tool["allowed"] == true);
    let approval = if tools.iter().any(|tool| tool["approval"] == "needed") { "needed" } else { approval };
    let mut report = json!({"id": item.id(), "type": item.kind(), "source": item.space(), "permissions": held, "approval": approval});
    report["allowed"] = is_allowed.into();
    if let Some(asked) = asked {
        let wrong = |cause| {
            Error::new(Code::InvalidParameters, cause, r#"Give them as a tool declares them: {"write": ["out"]}."#)
        };
        let is_covered =
            Permissions::parse(asked).map_err(wrong)?.resolve(library).is_ok_and(|asked| held.covers(&asked));
        (report["declared"], report["allowed"]) = (is_covered.into(), (is_covered && is_allowed).into());
    }
    let lists = [("abilities", json!(needs.extras)), ("caveats", json!(needs.caveats)), ("tools", tools.into())];
    lists.into_iter().filter(|(_, list)| *list != json!([])).for_each(|(name, list)| report[name] = list);
    if let Some(missing) = missing {
        let id = if missing.subject == Subject::EnterFolder { "." } else { item.id().as_str() };
        report["command"] = library.spell_command(&["approve", id]).into();
    }
    Ok(report)
}
