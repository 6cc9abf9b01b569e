//! Extractors: data files that say how a type of file carries its header and its signature.

use std::{collections::BTreeMap, sync::Arc};

use lilux_core::{Layout, Object, Problem};
use serde::Deserialize;

use crate::syntax::{Syntax, yaml};

/// The bundled extractors, by file name.
pub const EXTRACTORS: [(&str, &str); 6] = [
    ("javascript.yaml", include_str!("../extractors/javascript.yaml")),
    ("markdown.yaml", include_str!("../extractors/markdown.yaml")),
    ("python.yaml", include_str!("../extractors/python.yaml")),
    ("shell.yaml", include_str!("../extractors/shell.yaml")),
    ("typescript.yaml", include_str!("../extractors/typescript.yaml")),
    ("yaml.yaml", include_str!("../extractors/yaml.yaml")),
];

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

/// The types of file that extractors describe, by extension in lower case.
#[derive(Debug, Clone, Default)]
pub struct FileTypes(BTreeMap<String, Arc<FileType>>, Layout);

impl FileTypes {
    /// Those of [`EXTRACTORS`].
    pub fn bundled() -> Self {
        Self::default().with(EXTRACTORS.iter().map(|(_, text)| text))
    }

    /// Adds extractors' files. The first extractor of an extension keeps it. One that is wrong is passed
    /// over here, and reported when it is read as an item.
    pub fn with<T: AsRef<[u8]>>(mut self, files: impl Iterator<Item = T>) -> Self {
        let parse = |bytes: T| FileType::parse(yaml::mapping(std::str::from_utf8(bytes.as_ref()).ok()?, 1).ok()?).ok();
        for file_type in files.filter_map(parse).map(Arc::new) {
            for extension in &file_type.extensions {
                self.0.entry(extension.trim_start_matches('.').to_lowercase()).or_insert_with(|| file_type.clone());
            }
        }
        let revision: String = self.of_tools().map(|(_, file_type)| format!("{file_type:?}")).collect();
        let layout = Layout::files(self.of_tools().map(|(extension, _)| extension));
        self.1 = layout.or_folders_with("tool").revision(lilux_core::Digest::of([revision]).to_string());
        self
    }

    pub(crate) fn layout_of_tools(&self) -> Layout {
        self.1.clone()
    }

    /// Whether an extractor describes files with this extension.
    pub fn knows(&self, extension: &str) -> bool {
        self.0.contains_key(extension)
    }

    /// Whether files with this extension are Markdown.
    pub fn is_markdown(&self, extension: &str) -> bool {
        self.get(extension).is_some_and(|file_type| file_type.syntax == Syntax::Markdown)
    }

    pub(crate) fn get(&self, extension: &str) -> Option<&FileType> {
        self.0.get(extension).map(AsRef::as_ref)
    }

    fn of_tools(&self) -> impl Iterator<Item = (&String, &FileType)> {
        let all = self.0.iter().map(|(extension, file_type)| (extension, &**file_type));
        all.filter(|(_, file_type)| !matches!(file_type.syntax, Syntax::Markdown | Syntax::Other))
    }
}
