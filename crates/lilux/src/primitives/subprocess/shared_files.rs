//! `files_of`: a tool that runs among the files of another item, so that several tools need only one copy.

use std::path::Path;

use serde::Deserialize;

use crate::{Chain, Code, Error, Item, Library, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FilesOf {
    #[serde(rename = "type")]
    kind: String,
    pub(super) id: String,
    /// It puts those files under the tool's own signature.
    digest: String,
}

impl FilesOf {
    /// The item, if its files are those that the tool names.
    pub(super) fn read(&self, chain: &Chain, library: &Library) -> Result<Item> {
        let tool = &chain.head().item;
        let item = library.find(Some(&self.kind), &self.id, Some(tool.space()))?;
        let is_signed = library.is_draft(&item) || library.signature(&item) == crate::Signature::Valid;
        if item.helpers_digest().to_string() != self.digest {
            let hint =
                item.id().folder().map_or("Review them, mend the tool's `files_of`, and sign it.".into(), |name| {
                    format!(
                        "Make the change in its source, and have the person run: {}",
                        library.spell_command(&["update", name])
                    )
                });
            let message = format!("The files of `{}`, which `{}` runs, have been changed.", item.id(), tool.id());
            Err(Error::new(Code::Modified, message, hint))
        } else if is_signed {
            Ok(item)
        } else {
            let message = format!("`{}`, whose files `{}` runs, is not signed as it is now.", item.id(), tool.id());
            let sign = library.spell_call(crate::request::Sign::of(&item));
            Err(Error::new(Code::Modified, message, format!("Review it with `load`. If it is as it should be: {sign}")))
        }
    }
}

/// The item's own text names its files by their paths within it. An argument that is such a path, and
/// names nothing where the tool works, means the file in `code`.
pub(super) fn point_at_files(args: &mut [String], item: &Item, code: &Path, cwd: &Path) {
    for arg in args {
        let name = arg.trim_start_matches("./").trim_end_matches('/');
        let is_meant =
            |file: &String| file == name || file.strip_prefix(name).is_some_and(|rest| rest.starts_with('/'));
        if name.contains('/') && item.stored_helpers().keys().any(is_meant) && !cwd.join(name).exists() {
            *arg = code.join(name).to_string_lossy().into();
        }
    }
}
