//! Extractors: data files that say how a type of file carries its header and its signature.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use lilux::{Layout, Library, Object, Problem};
use serde::Deserialize;

use super::yaml;

const FOLDER: &str = "tools/extractors";

/// Where a file's metadata is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Syntax {
    /// Only in a comment header.
    #[default]
    Comments,
    Python,
    Javascript,
    Yaml,
    /// Not a tool.
    Markdown,
    /// Not a tool: a file of some other kind that only carries a signature.
    Other,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct FileType {
    extensions: Vec<String>,
    #[serde(default)]
    pub(crate) syntax: Syntax,
    /// What starts a comment.
    pub(crate) comment: String,
    /// What ends it, if not the end of the line.
    #[serde(default)]
    pub(crate) comment_end: String,
    /// The executor of a tool that names none.
    pub(crate) default_executor: Option<String>,
    /// The same, for one that has no `execute` function.
    pub(crate) script_executor: Option<String>,
}

impl FileType {
    pub(crate) fn parse(fields: Object) -> Result<Self, Problem> {
        let wrong = |cause: &dyn std::fmt::Display| {
            let remedy = r##"An extractor needs `extensions` and `comment`, such as [pl] and "#"."##;
            Problem::new(1, format!("the extractor is wrong: {cause}"), remedy)
        };
        let file_type = Self::deserialize(serde_json::Value::from(fields)).map_err(|error| wrong(&error))?;
        let is_marker = |text: &str| text.len() <= 8 && text.chars().all(|c| c.is_ascii_graphic());
        if file_type.comment.is_empty() || !is_marker(&file_type.comment) || !is_marker(&file_type.comment_end) {
            return Err(wrong(&"a comment marker is 1 to 8 characters, without spaces"));
        }
        Ok(file_type)
    }
}

/// By extension, in lower case.
#[derive(Debug, Clone, Default)]
pub(crate) struct FileTypes(BTreeMap<String, Arc<FileType>>, Layout);

impl FileTypes {
    /// The bundled extractors, then the user's. A project's are never read.
    pub(crate) fn of(library: &Library) -> Arc<Self> {
        static BUNDLED: OnceLock<Arc<FileTypes>> = OnceLock::new();
        let types = library.memo(|| {
            let bundled = BUNDLED.get_or_init(|| {
                let paths = library.bundled().filter(|path| std::path::Path::new(path).starts_with(FOLDER));
                Self::default().with(paths.filter_map(|path| library.bundled_file(path).map(Vec::from))).into()
            });
            let mut paths: Vec<_> = std::fs::read_dir(library.places().user.join(FOLDER))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.path())
                .collect();
            paths.retain(|path| {
                path.extension()
                    .is_some_and(|extension| ["yaml", "yml"].iter().any(|yaml| extension.eq_ignore_ascii_case(yaml)))
            });
            paths.sort();
            let own = paths.iter().filter_map(|path| library.read(path, 1 << 20).ok());
            if paths.is_empty() { bundled.clone() } else { Self::clone(bundled).with(own).into() }
        });
        Arc::clone(&types)
    }

    /// The first extractor of an extension keeps it. One that is wrong is reported as an item.
    fn with(mut self, files: impl Iterator<Item = Vec<u8>>) -> Self {
        let parse = |bytes: Vec<u8>| FileType::parse(yaml::mapping(std::str::from_utf8(&bytes).ok()?, 1).ok()?).ok();
        for file_type in files.filter_map(parse).map(Arc::new) {
            for extension in &file_type.extensions {
                self.0.entry(extension.trim_start_matches('.').to_lowercase()).or_insert_with(|| file_type.clone());
            }
        }
        let revision: String = self.of_tools().map(|(_, file_type)| format!("{file_type:?}")).collect();
        let layout = Layout::files(self.of_tools().map(|(extension, _)| extension));
        self.1 = layout.or_folders_with("tool").revision(lilux::Digest::of([revision]).to_string());
        self
    }

    pub(crate) fn layout_of_tools(&self) -> Layout {
        self.1.clone()
    }

    pub(crate) fn get(&self, extension: &str) -> Option<&FileType> {
        self.0.get(extension).map(AsRef::as_ref)
    }

    fn of_tools(&self) -> impl Iterator<Item = (&String, &FileType)> {
        let all = self.0.iter().map(|(extension, file_type)| (extension, &**file_type));
        all.filter(|(_, file_type)| !matches!(file_type.syntax, Syntax::Markdown | Syntax::Other))
    }
}
