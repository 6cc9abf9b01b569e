//! Looking without installing: `search` and `show`, which also serve `source: "registry"`.

use lilux::{Call, Code, Error, Object, Result, Space};
use reqwest::Method;
use serde_json::{Value, json};

use super::{KINDS, Name, Parameters, Registry, TOOL, authors, clip, pull, spell};
use crate::extension::Manifest;

/// As a call of `core/registry`, so that it is allowed and recorded as one.
pub(super) fn as_source(tool: &str, arguments: &Object, call: &Call) -> Result<Value> {
    let mut parameters = arguments.clone();
    parameters.retain(|key, _| key != "source" && key != "project_path");
    let loading = if parameters.contains_key("destination") { "pull" } else { "show" };
    parameters.insert("action".into(), if tool == "search" { tool } else { loading }.into());
    let mut result =
        call.forward("execute", json!({"item_type": "tool", "item_id": TOOL, "parameters": parameters}))?;
    Ok(result["data"].take())
}

/// An item's details or, with a version, that release.
pub(super) fn get(name: &Name, version: Option<&str>, registry: &Registry<'_>) -> Result<Value> {
    registry.get(&name.route(version)).map_err(|error| match error.code() {
        Code::NotFound => {
            let search = spell(json!({"action": "search", "query": name.id}), registry.call);
            let login = if registry.has_token() { "" } else { ", or log in to see more" };
            Error::new(
                Code::NotFound,
                format!("`{name}`: {error}"),
                format!("Look for its full id with {search}{login}."),
            )
        }
        _ => error,
    })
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
    for kind in KINDS {
        let name = Name::new(owner, kind, id)?;
        match get(&name, None, registry) {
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

pub(super) fn search(parameters: &Parameters, registry: &Registry<'_>) -> Result<Value> {
    let (limit, offset) = (parameters.limit.min(50), parameters.offset);
    let named = [("q", &parameters.query), ("type", &parameters.item_type), ("owner", &parameters.owner)];
    let request =
        registry.request(Method::GET, &["search"])?.query(&named).query(&[("limit", limit), ("offset", offset)]);
    let reply = registry.send(request)?;
    let hit = |found: &Value| {
        json!({
            "id": format!("{}/{}", clip(&found["owner"], 64), clip(&found["id"], 512)),
            "type": clip(&found["type"], 16),
            "source": "registry",
            "description": clip(&found["description"], 200),
            "version": clip(&found["version"], 64),
            "visibility": clip(&found["visibility"], 16),
            // A search hit's signature has not been checked.
            "signature": "untrusted",
            "score": found["score"].as_f64(),
        })
    };
    let hits: Vec<_> = reply["results"].as_array().into_iter().flatten().take(limit).map(hit).collect();
    let mut result = json!({"results": hits, "total": reply["total"].as_u64(), "search_type": "keyword"});
    reply["next_offset"].as_u64().into_iter().for_each(|next| result["next_offset"] = next.into());
    result["hint"] = match hits.first() {
        Some(first) => {
            let pull = json!({"action": "pull", "item_type": first["type"], "item_id": first["id"]});
            format!("To install one: {}", spell(pull, registry.call)).into()
        }
        None if registry.has_token() => "Nothing matches. Try other words.".into(),
        None => "Nothing public matches. Try other words, or log in to see more.".into(),
    };
    Ok(result)
}

pub(super) fn show(parameters: &Parameters, registry: &Registry<'_>) -> Result<Value> {
    let name = name(parameters, registry)?;
    let pull::Fetched { release, contents, is_yanked } =
        pull::fetch(&name, parameters.version.as_deref(), Space::User, registry)?;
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
    let mut result = json!({
        "id": name.to_string(),
        "type": name.kind,
        "source": "registry",
        "path": registry.page(&name),
        "signature": if is_known { "valid" } else { "untrusted" },
        "key": release.key,
        "yanked": is_yanked,
        "files": Vec::from_iter(contents.files.keys()),
        "metadata": {"name": name.id, "version": release.version, "description": contents.summary["description"]},
    });
    if contents.bundle.is_none() {
        let definition = registry.library().define(&contents.items[0])?;
        definition.metadata.into_iter().for_each(|(key, value)| result["metadata"][key] = value);
        result["metadata"]["permissions"] = json!(definition.permissions);
    }
    let not_text =
        |_| Error::new(Code::InvalidItem, "That file is not text.", "Pull the item, and read it with a tool.");
    let page =
        registry.call.page(std::str::from_utf8(content.ok_or_else(absent)?).map_err(not_text)?, parameters.offset)?;
    page.as_object().into_iter().flatten().for_each(|(key, value)| result[key] = value.clone());
    Ok(result)
}
