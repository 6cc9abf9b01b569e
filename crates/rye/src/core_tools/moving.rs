//! `core/move` and `core/delete`. Both keep a copy, and name what refers to the item.

use std::path::PathBuf;

use lilux::{Call, Code, Error, Item, ItemId, Library, Result, Signature, Space};
use rayon::prelude::*;
use regex::Regex;
use rye_format::archive::files_of;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{bundle::Installed, file_types, native::Writable, origin, replaced, trust};

const MAX_REFERENCES: usize = 100;

/// Delete a directive, tool or knowledge entry from the library. A copy is kept, and the items that refer to it are named.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Delete {
    /// directive, tool or knowledge
    item_type: Option<String>,
    item_id: String,
    /// Default: the first space that has it
    source: Option<Writable>,
}

/// Rename a library item, or move it between the project and the user space. It stays signed, a copy is kept, and the
/// items that refer to it are named.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Move {
    /// directive, tool or knowledge
    item_type: Option<String>,
    item_id: String,
    /// The new id; or project or user, to keep the id
    to: String,
    /// Default: the first space that has it
    source: Option<Writable>,
    /// Default: the space that it is in
    destination: Option<Writable>,
}

#[derive(Serialize)]
struct Reference {
    id: String,
    r#type: &'static str,
    source: Space,
    /// The first line that names the item.
    file: String,
    line: usize,
}

#[derive(Serialize)]
pub(super) struct Done {
    id: ItemId,
    r#type: &'static str,
    source: Space,
    #[serde(flatten)]
    moved: Option<Moved>,
    /// A tar file of the item as it was.
    copy: String,
    referred_to_by: Vec<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_references: Option<usize>,
    hint: String,
}

#[derive(Serialize)]
struct Moved {
    from: ItemId,
    path: String,
    signature: Signature,
}

/// Matches the id. A plain word matches only where an id would stand, since prose is full of such words.
fn pattern(item: &Item, library: &Library) -> Regex {
    let (id, name) = (item.id(), regex::escape(item.id().name()));
    let mut ways =
        Vec::from_iter(id.folder().map(|_| format!(r"(^|[^\w/.-]){}($|[^\w/-])", regex::escape(id.as_str()))));
    if library.find(Some(item.kind()), id.name(), None).is_ok_and(|found| found.id() == id) {
        ways.push(format!(r#"["'`]{name}["'`]|(executor_id: *|extends: *|:{}:){name}($|[^\w/-])|^\s*- +{name}\s*$|[\[,] *{name} *[\],]"#, item.kind()));
    }
    Regex::new(&format!("(?m){}", ways.join("|"))).expect("the id is escaped")
}

fn references(item: &Item, library: &Library) -> Vec<Reference> {
    let pattern = pattern(item, library);
    let line = |text: &str| pattern.find(text).map(|found| text[..found.end()].trim_end().matches('\n').count() + 1);
    let mut all = Vec::new();
    for source in [Space::Project, Space::User] {
        let in_item = |listed: &lilux::Listed| {
            let other = library.open(listed).ok().filter(|other| other.path() != item.path())?;
            let helpers = other.stored_helpers().iter().filter_map(|(name, bytes)| {
                Some((other.path().with_file_name(name), std::str::from_utf8(bytes).ok()?))
            });
            let (file, line) = [(other.path().to_owned(), other.stored())]
                .into_iter()
                .chain(helpers)
                .find_map(|(file, text)| Some((file, line(text)?)))?;
            Some(Reference {
                id: other.id().to_string(),
                r#type: other.kind(),
                source,
                file: file.to_string_lossy().into(),
                line,
            })
        };
        all.par_extend(library.walk(source).items.par_iter().filter_map(in_item));
        let in_instructions = |file: PathBuf| {
            let line = line(&String::from_utf8_lossy(&library.disk().read(&file, 1 << 20).ok()?))?;
            Some(Reference {
                id: "AGENTS.md".into(),
                r#type: "instructions",
                source,
                file: file.to_string_lossy().into(),
                line,
            })
        };
        all.extend(library.root(source).and_then(|root| in_instructions(root.join("AGENTS.md"))));
    }
    all
}

/// The item, if it is the model's to take away, and the lockfiles that would be stale without it.
fn removable(
    tool: &str,
    (kind, id, space): (Option<&str>, &str, Option<Writable>),
    call: &Call,
) -> Result<(Item, Vec<PathBuf>)> {
    let library = call.library();
    let item = library.find(kind, id, space.map(Space::from))?;
    let (kind, id) = (item.kind(), item.id().as_str());
    let Some(root) = library.root(item.space()) else {
        return Err(Error::new(
            Code::Protected,
            format!("`{id}` is bundled with the program."),
            "Leave it. `load` with a `destination` makes a copy of one that is not protected.",
        ));
    };
    if let Some(extension) = Installed::listing(&item, library) {
        let [disable, remove] =
            [["disable", id], ["remove", extension.name()]].map(|words| library.spell_command(&words));
        let hint = format!("The person can turn it off: {disable}\nOr remove the whole extension: {remove}");
        return Err(Error::new(
            Code::Denied,
            format!("`{id}` is a part of the extension `{}`, whose next update would bring it back.", extension.name()),
            hint,
        ));
    } else if item.space() == Space::Project {
        call.enter_project(tool)?;
    }
    let lockfiles =
        [format!("lockfiles/{kind}/{id}.json"), origin::lock_path(kind, id)].map(|path| root.join(path)).into();
    Ok((item, lockfiles))
}

fn done(item: &Item, copy: String, mut references: Vec<Reference>, hint: &str) -> Done {
    let total_references = (references.len() > MAX_REFERENCES).then_some(references.len());
    references.truncate(MAX_REFERENCES);
    let mend = if references.is_empty() { "" } else { "Mend each file in `referred_to_by`, and sign it. " };
    let (id, r#type, source, hint) = (item.id().clone(), item.kind(), item.space(), format!("{mend}{hint}"));
    Done { id, r#type, source, moved: None, copy, referred_to_by: references, total_references, hint }
}

pub(super) fn delete(Delete { item_type, item_id, source }: &Delete, call: &Call) -> Result<Done> {
    let (library, (item, lockfiles)) =
        (call.library(), removable("core/delete", (item_type.as_deref(), item_id, *source), call)?);
    trust::removal(
        &item,
        &format!("delete the {} {:?} ({} space)", item.kind(), item.id().as_str(), item.space()),
        false,
        call,
    )?;
    let (references, copy) =
        (references(&item, library), replaced::keep_copy(&files_of(&item, item.stored()), library)?);
    call.writer().delete(&item, &lockfiles)?;
    let folder =
        item.path().ancestors().nth(1 + usize::from(item.is_folder())).unwrap_or(item.path()).to_string_lossy();
    let undo = shlex::try_join(["tar", "-xf", &copy, "-C", &folder]).unwrap_or_default();
    Ok(done(&item, copy.clone(), references, &format!("To bring it back, the person runs: {undo}")))
}

pub(super) fn relocate(Move { item_type, item_id, to, source, destination }: &Move, call: &Call) -> Result<Done> {
    let (library, (item, lockfiles)) =
        (call.library(), removable("core/move", (item_type.as_deref(), item_id, *source), call)?);
    let as_space =
        Writable::deserialize(serde_json::Value::from(to.to_lowercase())).ok().filter(|_| destination.is_none());
    // An id is often given as a file's name.
    let as_file = to.rsplit_once('.').filter(|(_, ending)| file_types::of(library).knows(&ending.to_lowercase()));
    let id = if as_space.is_some() { item.id().clone() } else { ItemId::new(as_file.map_or(to, |(stem, _)| stem))? };
    let space = destination.or(as_space).map_or(item.space(), Space::from);
    if space == Space::Project {
        call.enter_project("core/move")?;
    }
    let action = format!(
        "move the {} {:?} ({} space) to {:?} ({space} space)",
        item.kind(),
        item.id().as_str(),
        item.space(),
        id.as_str()
    );
    trust::removal(&item, &action, true, call)?;
    // An item of the user space cannot name one of a project.
    let is_broken =
        |reference: &Reference| id != *item.id() || (space == Space::Project && reference.source == Space::User);
    let references = references(&item, library).into_iter().filter(is_broken).collect();
    let copy = replaced::keep_copy(&files_of(&item, item.stored()), library)?;
    let new = call.writer().relocate(&item, &id, space, &lockfiles)?;
    let moved = Moved {
        from: item.id().clone(),
        path: new.path().to_string_lossy().into(),
        signature: library.signature(&new),
    };
    Ok(Done {
        moved: Some(moved),
        ..done(&new, copy, references, "Approvals and grants go by the id and the space, so the person is asked again.")
    })
}
