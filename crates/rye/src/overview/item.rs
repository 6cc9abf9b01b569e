//! All about one item, and what the state knows of one extension.

use std::path::PathBuf;

use lilux::{Call, Effects, Library, Permissions, Result, Rule, Signature, Space};
use serde::Serialize;
use serde_json::Value;

use super::{Failure, Fault, Standing};
use crate::{
    bundle::Installed,
    core_tools::capabilities,
    dialog, operator,
    trust::{extension_approval, failures, grants},
};

/// One item, as a person checks it.
#[derive(Debug, Serialize)]
pub struct ItemDetail {
    /// Its id.
    pub id: String,
    /// The name of its kind.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// Its space.
    pub source: Space,
    /// Its entry file.
    pub path: PathBuf,
    /// What it says that it is for.
    pub description: String,
    /// Its version, if it has one.
    pub version: Option<String>,
    /// Its standing with this machine's keys.
    pub signature: Signature,
    /// Whether it changes anything, if that is known.
    pub effects: Option<Effects>,
    /// The extension that installed it, if any.
    pub extension: Option<String>,
    /// Whether it is approved. `None` if it has a `fault`.
    pub approval: Option<Standing>,
    /// All that it declares or implies, and has been granted.
    pub permissions: Permissions,
    /// What it declares or implies, in words.
    pub abilities: Vec<String>,
    /// What a person has granted it besides.
    pub grants: Permissions,
    /// The person's rule for it, if any.
    pub rule: Option<Rule>,
    /// Why it cannot run, if it cannot.
    pub fault: Option<Fault>,
    /// Its last failure, if any.
    pub last_error: Option<Failure>,
    /// The JSON Schema of its parameters.
    pub input_schema: Option<Value>,
    /// The other files of its folder.
    pub files: Vec<String>,
    /// The text of its entry file, without secrets.
    pub content: String,
}

/// Describes the item `id`. Nothing runs, and nobody is asked.
pub fn item(kind: Option<&str>, id: &str, space: Option<Space>, call: &Call) -> Result<ItemDetail> {
    let library = call.library();
    library.disk().recover()?;
    library.auth_store().learn();
    let item =
        if kind.is_none() && space.is_none() { operator::item_named(id, call) } else { library.find(kind, id, space) }?;
    let (defined, examined) = (library.define(&item), call.examine(&item));
    let valid = examined.clone().or_else(|_| {
        let chain = call.writer().validate(&item)?;
        let needs = lilux::Needs { permissions: chain.declared(), ..Default::default() };
        Result::Ok((chain, needs))
    });
    let (report, definition) = (capabilities::report(&item, None, 0, call).ok(), defined.unwrap_or_default());
    let needs = valid.as_ref().map(|(_, needs)| needs.clone()).unwrap_or_default();
    let fault = valid.as_ref().and(examined.as_ref()).err();
    let last_error = failures::of_folder(item.id().as_str(), item.space(), library)?
        .into_iter()
        .rfind(|failure| failure.id == item.id().as_str());
    Ok(ItemDetail {
        id: item.id().to_string(),
        kind: item.kind(),
        source: item.space(),
        path: item.path().into(),
        description: library.secrets().redact(&definition.description),
        version: definition.version,
        signature: library.signature(&item),
        effects: definition.effects,
        extension: Installed::listing(&item, library).map(|extension| extension.name().into()),
        approval: report.as_ref().map(|report| report.approval),
        abilities: dialog::all_abilities(&needs, library),
        permissions: report.map_or(needs.permissions, |report| report.permissions),
        grants: examined.as_ref().map_or(Ok(Permissions::default()), |(chain, _)| grants::of(chain, library))?,
        rule: library.rule(item.id())?,
        fault: fault.map(|error| Fault {
            item: None,
            code: error.code(),
            error: error.to_string(),
            hint: error.hint().into(),
        }),
        last_error,
        input_schema: definition.input_schema,
        files: item.stored_helpers().keys().cloned().collect(),
        content: library.secrets().redact(item.text()),
    })
}

/// What a person has granted an extension or one of its items.
#[derive(Debug, Serialize)]
pub struct Grant {
    /// What `allow` and `revoke` call its holder.
    pub id: String,
    /// What it has.
    pub permissions: Permissions,
}

impl Installed {
    /// All that its approval covers.
    pub fn approved(&self, library: &Library) -> Result<Option<Permissions>> {
        Ok(extension_approval::current(self.name(), self.space(), library)?
            .and_then(|approval| approval.permissions.clone()))
    }

    /// The grants that it and its items have in this project.
    pub fn grants(&self, library: &Library) -> Result<Vec<Grant>> {
        let all = grants::of_extension(self.name(), self.space(), library)?.0.into_iter();
        let here = all.filter(|grant| grant.project.is_none() || grant.project.as_deref() == library.project());
        Ok(here.filter_map(|grant| Some(Grant { id: grant.id, permissions: grant.permissions? })).collect())
    }

    /// The last failure of any of its items.
    pub fn last_error(&self, library: &Library) -> Result<Option<Failure>> {
        Ok(failures::of_folder(self.name(), self.space(), library)?.pop())
    }
}
