//! Looking without installing: `search` and `show`, which also serve `source: "registry"`.

use lilux::{
    Call, Code, Error, Object, Page, Result, Signature, Space,
    reply::{Reply, SearchType},
    request::Execute,
};
use reqwest::Method;
use rye_format::api::{self, Details, Visibility};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Name, Parameters, Registry, TOOL, TYPES, authors, clip,
    fetch::{self, get},
    spell,
};
use crate::extension::Manifest;

/// It has the shape of the `search` tool's result.
#[derive(Serialize)]
pub(super) struct Found {
    results: Vec<Hit>,
    total: usize,
    search_type: SearchType,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<usize>,
    hint: String,
}

#[derive(Serialize)]
struct Hit {
    id: String,
    r#type: String,
    source: &'static str,
    description: String,
    version: String,
    visibility: Visibility,
    signature: Signature,
    score: f64,
}

/// It has the shape of the `load` tool's result.
#[derive(Serialize)]
pub(super) struct Shown {
    id: String,
    r#type: String,
    source: &'static str,
    path: String,
    signature: Signature,
    key: String,
    yanked: bool,
    files: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    requires: Vec<rye_format::requirements::Requirement>,
    metadata: Metadata,
    #[serde(flatten)]
    page: Page,
}

#[derive(Serialize)]
struct Metadata {
    name: String,
    version: String,
    description: String,
    #[serde(flatten)]
    more: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    permissions: Option<lilux::Permissions>,
}

/// As a call of `core/registry`, so that it is allowed and recorded as one.
pub(super) fn as_source(tool: &str, arguments: &Object, call: &Call) -> Result<Value> {
    let mut parameters = arguments.clone();
    parameters.retain(|key, _| !["source", "project_path", "also"].contains(&key.as_str()));
    let loading = if parameters.contains_key("destination") { "pull" } else { "show" };
    parameters.insert("action".into(), if tool == "search" { tool } else { loading }.into());
    match call.pass_on(Execute { parameters, ..Execute::new("tool", TOOL) })? {
        Reply::Executed(executed) => Ok(executed.into_data()),
        other => Ok(other.into()),
    }
}

/// The item that `item_id` names as `owner/id`.
pub(super) fn name(parameters: &Parameters, registry: &Registry<'_>) -> Result<Name> {
    let (owner, id) = parameters.required("item_id", &parameters.item_id)?.split_once('/').ok_or_else(|| {
        Error::new(Code::InvalidParameters, "In a registry an item is `owner/id`.", "Take the `id` from a search.")
    })?;
    find(owner, parameters.item_type.as_deref(), id, registry)
}

pub(super) fn find(owner: &str, kind: Option<&str>, id: &str, registry: &Registry<'_>) -> Result<Name> {
    if let Some(kind) = kind {
        return Name::new(owner, kind, id);
    }
    let (mut found, mut absent) = (Vec::new(), None);
    for kind in TYPES {
        let name = Name::new(owner, kind, id)?;
        match get::<Details>(&name, None, registry) {
            Ok(_) => found.push(name),
            Err(error) if error.code() == Code::NotFound => absent = Some(error),
            Err(error) => return Err(error),
        }
    }
    let kinds = Vec::from_iter(found.iter().map(|name| name.kind.as_str())).join(" or ");
    match (found.pop(), absent) {
        (Some(only), _) if found.is_empty() => Ok(only),
        (None, Some(absent)) => Err(absent),
        _ => Err(Error::new(Code::Ambiguous, format!("`{owner}/{id}` could be the {kinds}."), "Give the `item_type`.")),
    }
}

pub(super) fn search(parameters: &Parameters, registry: &Registry<'_>) -> Result<Found> {
    let (limit, offset) = (parameters.limit.min(50), parameters.offset);
    let named = [("q", &parameters.query), ("type", &parameters.item_type), ("owner", &parameters.owner)];
    let request =
        registry.request(Method::GET, &["search"])?.query(&named).query(&[("limit", limit), ("offset", offset)]);
    let api::Found { results, total, next_offset, .. } = registry.send(request)?;
    let hit = |found: api::Hit| Hit {
        id: format!("{}/{}", clip(&found.name.owner, 64), clip(&found.name.id, 512)),
        r#type: clip(&found.name.kind, 16),
        source: "registry",
        description: clip(&found.description, 200),
        version: clip(&found.version, 64),
        visibility: found.visibility,
        // A search hit's signature has not been checked.
        signature: Signature::Untrusted,
        score: found.score,
    };
    let results: Vec<_> = results.into_iter().take(limit).map(hit).collect();
    let hint = match results.first() {
        Some(first) => {
            let pull = json!({"action": "pull", "item_type": first.r#type, "item_id": first.id});
            format!("To install one: {}", spell(pull, registry.call))
        }
        None if registry.has_token() => "Nothing matches. Try other words.".into(),
        None => "Nothing public matches. Try other words, or log in to see more.".into(),
    };
    Ok(Found { results, total, search_type: SearchType::Keyword, next_offset, hint })
}

pub(super) fn show(parameters: &Parameters, registry: &Registry<'_>) -> Result<Shown> {
    let name = name(parameters, registry)?;
    let fetch::Fetched { release, contents, is_yanked } =
        fetch::fetch(&name, parameters.version.as_deref(), Space::User, registry)?;
    let entry = || match &contents.bundle {
        Some(_) => contents.files.get(Manifest::PATH).map(Vec::as_slice),
        None => Some(contents.items[0].text().as_bytes()),
    };
    let content = parameters.file.as_deref().map_or_else(entry, |file| {
        let in_folder = format!("{}/{file}", name.id.rsplit('/').next().unwrap_or_default());
        contents.files.get(file).or(contents.files.get(&in_folder)).map(Vec::as_slice)
    });
    let absent =
        || Error::new(Code::NotFound, format!("`{name}` has no such file."), "Leave `file` out to see its `files`.");
    let is_known = authors::is_known(&name.owner, &release.key, registry)?;
    let definition = contents.bundle.is_none().then(|| registry.library().define(&contents.items[0])).transpose()?;
    let (more, permissions) = definition.map(|definition| (definition.metadata, definition.permissions)).unzip();
    let not_text =
        |_| Error::new(Code::InvalidItem, "That file is not text.", "Pull the item, and read it with a tool.");
    let page = registry
        .call
        .exit()
        .page(std::str::from_utf8(content.ok_or_else(absent)?).map_err(not_text)?, parameters.offset)?;
    let (more, description) = (more.unwrap_or_default(), contents.description);
    Ok(Shown {
        id: name.to_string(),
        path: registry.page(&name),
        r#type: name.kind,
        source: "registry",
        signature: if is_known { Signature::Valid } else { Signature::Untrusted },
        key: release.key,
        yanked: is_yanked,
        files: contents.files.into_keys().collect(),
        requires: contents.requires,
        metadata: Metadata { name: name.id, version: release.version, description, more, permissions },
        page,
    })
}
