//! `smith/scaffold_extension` and `smith/edit`.

use lilux::{Call, Code, Error, Result};
use rye::extension::{Files, Installed, Manifest, check_name, check_path};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::next;
use crate::{TEMPLATES, lab::Lab, manifest, wrong};

const FILES_SHOWN: usize = 300;

fn template(template: &str) -> Result<Files> {
    let template = template.trim().to_lowercase().replace([' ', '-'], "_");
    let folder = TEMPLATES.get_dir(&template).filter(|_| !template.contains('/')).ok_or_else(|| {
        let known: Vec<_> = TEMPLATES.dirs().map(|folder| folder.path().to_string_lossy()).collect();
        wrong("There is no such template.", format!("Use one of: {}.", known.join(", ")))
    })?;
    let file = |(path, content): (String, &[u8])| (path[template.len() + 1..].to_owned(), content.into());
    Ok(crate::embedded(folder).into_iter().map(file).collect())
}

/// Start a new extension in the Lab from a template, or a new version of an installed one. Nothing in the Lab can be
/// found or run until it is promoted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Scaffold {
    /// Letters, digits, _ and -. Its items get the ids name/…
    name: String,
    /// python, javascript, shell, http, directive; or an Archon: identity, vision, audio, secure_connectivity.
    /// Default: the installed version, else python
    template: Option<String>,
    description: Option<String>,
    /// Replace a draft of this name
    #[serde(default)]
    overwrite: bool,
}

#[derive(Serialize)]
pub(super) struct Scaffolded {
    extension: String,
    from: String,
    branch: String,
    files: Vec<String>,
    next: String,
}

pub(super) fn scaffold(parameters: &Scaffold, call: &Call) -> Result<Scaffolded> {
    let (library, name) = (call.library(), parameters.name.as_str());
    check_name(name, library)?;
    let lab = Lab::open(library)?;
    let installed = Installed::find(name, None, library);
    if lab.has_own_work(name, installed.as_ref().ok()) && !parameters.overwrite {
        let hint = format!("Go on with {}, or start afresh with `overwrite: true`.", next("edit", name, call));
        return Err(Error::new(Code::Denied, format!("The Lab has a draft `{name}` already."), hint));
    }
    let (mut files, from) = match (parameters.template.as_deref(), installed) {
        (None, Ok(installed)) => (installed.files(library)?, "the installed version".into()),
        (named, _) => (
            template(named.unwrap_or("python"))?,
            format!("the template {}", named.unwrap_or("python, as no such extension is installed")),
        ),
    };
    let describe = |manifest: &mut Manifest| {
        parameters.description.as_deref().into_iter().for_each(|description| manifest.description = description.into());
    };
    manifest::update(name, &mut files, describe, call)?;
    lab.write(name, &files, "Scaffold")?;
    Lab::hold_secrets(name, Default::default());
    let steps = format!(
        "Read and write its files with `smith/edit`. Then: {}, and `smith/verify` and `smith/promote` likewise.",
        next("forge_registration", name, call)
    );
    Ok(Scaffolded { extension: name.into(), from, branch: Lab::branch(name), files: listing(&files), next: steps })
}

fn listing(files: &Files) -> Vec<String> {
    let more = (files.len() > FILES_SHOWN).then(|| format!("and {} more", files.len() - FILES_SHOWN));
    files.keys().take(FILES_SHOWN).cloned().chain(more).collect()
}

/// List, read, write or delete the files of a draft extension in the Lab.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Edit {
    extension: String,
    /// Such as tools/count.py or tests/cases.yaml. Leave it out to list the files
    path: Option<String>,
    /// The whole file to write
    content: Option<String>,
    /// Text to replace, which must occur once
    #[schemars(length(min = 1))]
    old: Option<String>,
    /// What replaces it
    new: Option<String>,
    /// Needed only for delete
    action: Option<Action>,
    #[serde(default)]
    offset: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    List,
    Read,
    Write,
    Delete,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Edited {
    Listed { extension: String, files: Vec<String> },
    Read(lilux::Page),
    Changed { extension: String, path: String, action: Action },
}

pub(super) fn edit(parameters: &Edit, call: &Call) -> Result<Edited> {
    let (lab, name) = (Lab::open(call.library())?, parameters.extension.as_str());
    let (content, old) = (parameters.content.as_deref(), parameters.old.as_deref());
    let implied = if content.is_some() || old.is_some() { Action::Write } else { Action::Read };
    let action = parameters.action.unwrap_or(implied);
    let Some(path) =
        parameters.path.as_deref().map(|path| path.trim_start_matches("./")).filter(|_| action != Action::List)
    else {
        return match action {
            Action::Read | Action::List => {
                Ok(Edited::Listed { extension: name.into(), files: listing(&lab.read(name)?) })
            }
            _ => Err(wrong("`path` is missing.", "Name the file, such as tools/count.py.")),
        };
    };
    check_path(path)?;
    let absent =
        || Error::new(Code::NotFound, format!("`{name}` has no file {path:?}."), "Leave `path` out to list them.");
    let as_text = |files: &Files| {
        let bytes = files.get(path).ok_or_else(absent)?.clone();
        String::from_utf8(bytes).map_err(|_| wrong(format!("{path:?} is not text."), "Replace or delete it."))
    };
    if action == Action::Read {
        return call.exit().page(&as_text(&lab.read(name)?)?, parameters.offset).map(Edited::Read);
    }
    lab.change(name, &format!("{} {path}", if action == Action::Delete { "Delete" } else { "Edit" }), |files| {
        let text = match (action, content, old.zip(parameters.new.as_deref())) {
            (Action::Delete, ..) => return files.remove(path).map(drop).ok_or_else(absent),
            (_, Some(content), None) if old.is_none() => content.to_owned(),
            (_, None, Some((old, new))) => match (as_text(files)?, old) {
                (text, _) if text.matches(old).count() == 1 => text.replacen(old, new, 1),
                (text, _) => {
                    let message = format!("`old` occurs {} times in {path:?}.", text.matches(old).count());
                    return Err(wrong(message, "Give text that occurs exactly once."));
                }
            },
            _ => return Err(wrong("There is nothing to write.", "Give either `content`, or both `old` and `new`.")),
        };
        files.insert(path.into(), text.into_bytes());
        Ok(())
    })?;
    Ok(Edited::Changed { extension: name.into(), path: path.into(), action })
}
