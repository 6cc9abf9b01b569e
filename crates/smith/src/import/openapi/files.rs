//! A description that is split over several files, as one document.

use std::{collections::HashMap, path::Path};

use lilux::{Canonical, Result};
use serde_json::{Value, json};
use url::Url;

use crate::{
    clip, document,
    import::{Import, Importer, MAX_SOURCE_BYTES},
    wrong,
};

/// The key under which the other files join the document.
const JOINED: &str = "x-joined-files";
const MAX_FILES: usize = 5000;

/// Visits the text of each reference that could matter to a request.
fn references(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    let mut pending = vec![(value, false)];
    while let Some((value, has_names)) = pending.pop() {
        match value {
            Value::Array(members) => pending.extend(members.iter_mut().map(|member| (member, false))),
            Value::Object(fields) => {
                for (key, field) in fields {
                    match (key.as_str(), field) {
                        ("$ref", Value::String(reference)) => visit(reference),
                        ("example" | "examples" | "x-codeSamples" | "x-code-samples", _) if !has_names => {}
                        (key, field) => {
                            pending.push((field, !has_names && ["properties", "schemas", "definitions"].contains(&key)))
                        }
                    }
                }
            }
            _ => {}
        }
    }
}

/// A description may name any file or address, so it gets only what lies with it: on its origin, or in its folder,
/// its repository or its project.
fn read(address: &Url, home: &Url, import: &Import, importer: &Importer<'_>) -> Result<Value> {
    let refusal = |cause: &str| Err(wrong(cause, ""));
    let text = match (address.to_file_path(), home.to_file_path()) {
        (Ok(path), Ok(own)) if address.scheme() == "file" && home.scheme() == "file" => {
            let (real, library) =
                (path.canonical().map_err(|error| lilux::Error::io("read", &path, &error))?, importer.call.library());
            let folders = || own.ancestors().skip(1).take_while(|folder| !library.places().home.starts_with(folder));
            let top = folders().find(|folder| folder.join(".git").exists() || Some(*folder) == library.project());
            let is_beside = [top, own.parent(), folders().nth(1)]
                .into_iter()
                .flatten()
                .filter_map(|folder| folder.canonical().ok())
                .any(|folder| {
                    real.strip_prefix(folder)
                        .is_ok_and(|within| within.iter().all(|part| !part.to_string_lossy().starts_with('.')))
                });
            if !is_beside || importer.is_secret_file(&path) {
                return refusal("It does not lie with the description.");
            }
            importer.admit(&path)?;
            String::from_utf8_lossy(&importer.read(&path)?).into_owned()
        }
        _ if address.origin() != home.origin() => return refusal("It is on another origin."),
        _ => {
            let fetch = json!({"description": "Fetch a part of a description for the Smith to read", "config": {"url": address.as_str().replace('{', "%7B"), "headers": import.recipe.headers, "timeout": 25}});
            match importer.run_once(&import.name, "fetch", &fetch, &import.secrets)? {
                Value::String(text) => text,
                parsed => return Ok(parsed),
            }
        }
    };
    let extension = Path::new(address.path()).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    document::parse(&text, &extension).map_err(|cause| wrong(format!("It is {}.", clip(&cause, 200)), ""))
}

/// Afterwards each reference that could be followed leads within `document`.
pub(super) fn join(document: &mut Value, import: &mut Import, importer: &Importer<'_>) -> Result<()> {
    let source = import.recipe.source.as_deref().unwrap_or_default();
    let Some(home) = Url::from_file_path(source).ok().or_else(|| Url::parse(source).ok()) else { return Ok(()) };
    // The pointer to each file's content, or `None` for one that cannot be had.
    let mut known = HashMap::from([(home.clone(), Some(String::new()))]);
    let (mut files, mut room, mut failure) = (vec![(home.clone(), document.take())], MAX_SOURCE_BYTES as usize, None);
    let mut at = 0;
    while at < files.len() {
        let (own, mut content) = (files[at].0.clone(), files[at].1.take());
        references(&mut content, &mut |reference| {
            let file = reference.split('#').next().unwrap_or_default();
            let Some(address) = own.join(file).ok().filter(|_| failure.is_none() && (at > 0 || !file.is_empty()))
            else {
                return;
            };
            let place = known.entry(address.clone()).or_insert_with(|| {
                let size = |content: &Value| content.to_string().len();
                match read(&address, &home, import, importer) {
                    Ok(content) if files.len() <= MAX_FILES && size(&content) <= room => {
                        room -= size(&content);
                        files.push((address, content));
                        return Some(format!("/{JOINED}/{}", files.len() - 2));
                    }
                    Ok(_) => {
                        failure = Some(lilux::Error::new(
                            lilux::Code::TooLarge,
                            format!("It has more than {MAX_FILES} files or 64 MiB."),
                            "Split it.",
                        ))
                    }
                    Err(error) if error.code() == lilux::Code::NeedsApproval => failure = Some(error),
                    Err(error) => import.note(format!(
                        "The reference to {:?} is not followed. {}",
                        clip(file, 100),
                        clip(&error.to_string(), 300)
                    )),
                }
                None
            });
            place.iter().for_each(|place| {
                *reference = format!("#{place}{}", reference.split_once('#').map_or("", |(_, pointer)| pointer))
            });
        });
        files[at].1 = content;
        at += 1;
    }
    let mut contents = files.into_iter().map(|(_, content)| content);
    *document = contents.next().unwrap_or_default();
    document[JOINED] = contents.collect();
    failure.map_or(Ok(()), Err)
}
