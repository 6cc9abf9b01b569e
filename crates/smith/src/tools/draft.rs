//! `smith/scaffold_extension` and `smith/edit`.

use lilux::{Call, Code, Error, Object, Result};
use rye::extension::{Files, Installed, Manifest, check_name, check_path};
use serde_json::{Value, json};

use super::{extension, next, text};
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

pub(super) fn scaffold(parameters: &Object, call: &Call) -> Result<Value> {
    let (library, name) = (call.library(), text(parameters, "name").unwrap_or_default());
    check_name(name, library)?;
    let lab = Lab::open(library)?;
    let installed = Installed::find(name, None, library);
    if lab.has_own_work(name, installed.as_ref().ok()) && parameters["overwrite"] != true {
        let hint = format!("Go on with {}, or start afresh with `overwrite: true`.", next("edit", name, call));
        return Err(Error::new(Code::Denied, format!("The Lab has a draft `{name}` already."), hint));
    }
    let (mut files, from) = match (text(parameters, "template"), installed) {
        (None, Ok(installed)) => (installed.files(library)?, "the installed version".into()),
        (named, _) => (
            template(named.unwrap_or("python"))?,
            format!("the template {}", named.unwrap_or("python, as no such extension is installed")),
        ),
    };
    let describe = |manifest: &mut Manifest| {
        text(parameters, "description").into_iter().for_each(|description| manifest.description = description.into());
    };
    manifest::update(name, &mut files, describe, call)?;
    lab.write(name, &files, "Scaffold")?;
    Lab::hold_secrets(name, Default::default());
    let steps = format!(
        "Read and write its files with `smith/edit`. Then: {}, and `smith/verify` and `smith/promote` likewise.",
        next("forge_registration", name, call)
    );
    Ok(json!({"extension": name, "from": from, "branch": Lab::branch(name), "files": listing(&files), "next": steps}))
}

fn listing(files: &Files) -> Vec<String> {
    let more = (files.len() > FILES_SHOWN).then(|| format!("and {} more", files.len() - FILES_SHOWN));
    files.keys().take(FILES_SHOWN).cloned().chain(more).collect()
}

pub(super) fn edit(parameters: &Object, call: &Call) -> Result<Value> {
    let (lab, name) = (Lab::open(call.library())?, extension(parameters));
    let (content, old) = (text(parameters, "content"), text(parameters, "old"));
    let implied = if content.is_some() || old.is_some() { "write" } else { "read" };
    let action = text(parameters, "action").unwrap_or(implied);
    let Some(path) = text(parameters, "path").map(|path| path.trim_start_matches("./")).filter(|_| action != "list")
    else {
        return match action {
            "read" | "list" => Ok(json!({"extension": name, "files": listing(&lab.read(name)?)})),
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
    if action == "read" {
        return call.page(&as_text(&lab.read(name)?)?, parameters["offset"].as_u64().unwrap_or(0) as usize);
    }
    lab.change(name, &format!("{} {path}", if action == "delete" { "Delete" } else { "Edit" }), |files| {
        let text = match (action, content, old.zip(text(parameters, "new"))) {
            ("delete", ..) => return files.remove(path).map(drop).ok_or_else(absent),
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
    Ok(json!({"extension": name, "path": path, "action": action}))
}
