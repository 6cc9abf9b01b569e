//! `capabilities/list` and `capabilities/check`. Neither asks anyone, or grants anything.

use std::collections::BTreeMap;

use lilux::{Call, Code, Effects, Error, Object, Permissions, Result};
use serde_json::{Value, json};

use super::text;
use crate::extension::Installed;
use crate::trust::{
    approvals::{Approval, Subject},
    grant, waiting,
};

pub(super) fn list(_: &Object, call: &Call) -> Result<Value> {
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
        for tag in extension.manifest(library).map(|manifest| manifest.capabilities).unwrap_or_default() {
            provided.entry(tag).or_default().push(extension.name().to_owned());
        }
    }
    Ok(json!({
        "provided": provided,
        "default": "Read its own files, its interpreter and the project (less .env files); write to $TMPDIR.",
        "permissions": {
            "read": "More paths to read",
            "write": "Paths to read and write",
            "network": "true, or a list of host or host:port",
            "secrets": "Names of secrets, given as environment variables",
            "calls": "For directives and saved scripts: calls of the five tools, as tool:item_type:id",
            "unconfined": "No sandbox",
        },
        "sandbox": library.sandbox(),
        "approved": Value::from_iter(Approval::all(library).iter().map(entry)),
        "waiting": Value::from_iter(waiting::all(library).iter().map(|waiting| entry(&waiting.approval))),
    }))
}

pub(super) fn check(parameters: &Object, call: &Call) -> Result<Value> {
    let library = call.library();
    let item = library.find(text(parameters, "item_type"), text(parameters, "item_id").unwrap_or_default(), None)?;
    let (chain, needs) = call.examine(&item)?;
    let folder = library
        .project()
        .filter(|_| needs.reads_project && library.is_foreign())
        .map(|folder| Approval::folder(folder, ""));
    let grant = grant::covering(&chain, &needs, library);
    let own = (!needs.is_default() && grant.is_none()).then(|| Approval::run(&chain, &needs, library));
    let required: Vec<_> = folder.into_iter().chain(own).collect();
    let missing = required.iter().find(|approval| approval.granted(library).is_none());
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

    let declared = &chain.head().definition.permissions;
    let held = if chain.is_program() {
        needs.permissions.clone()
    } else {
        declared.resolve(library).unwrap_or_else(|_| declared.clone())
    };
    let mut report = json!({"id": item.id(), "type": item.kind(), "source": item.space(), "permissions": held, "approval": approval});
    report["allowed"] = missing.is_none().into();
    if let Some(asked) = parameters.get("permissions") {
        let wrong = |cause| {
            Error::new(Code::InvalidParameters, cause, r#"Give them as a tool declares them: {"write": ["out"]}."#)
        };
        let is_covered =
            Permissions::parse(asked).map_err(wrong)?.resolve(library).is_ok_and(|asked| held.covers(&asked));
        (report["declared"], report["allowed"]) = (is_covered.into(), (is_covered && missing.is_none()).into());
    }
    if !needs.caveats.is_empty() {
        report["caveats"] = needs.caveats.into();
    }
    if let Some(missing) = missing {
        let id = if missing.subject == Subject::EnterFolder { "." } else { item.id().as_str() };
        report["command"] = library.spell_command(&["approve", id]).into();
    }
    Ok(report)
}
