//! Knowledge: Markdown with optional front matter.

use lilux::{Call, Definition, Item, Kind, Layout, Library, Object, Problem, Result};

use crate::{
    formats::{markdown, text_of, words_of},
    signature,
};

pub(crate) struct Knowledge;

impl Kind for Knowledge {
    fn name(&self) -> &'static str {
        "knowledge"
    }

    fn folder(&self) -> &'static str {
        "knowledge"
    }

    fn layout(&self, _: &Library) -> Layout {
        Layout::files(["md", "markdown"])
    }

    fn read(&self, item: &Item, library: &Library) -> Result<Definition, Problem> {
        let document = markdown::split(&signature::blanked(item, library))?;
        let fields = document.fields.unwrap_or_default();
        let title = text_of(&fields, &["title"]).or_else(|| markdown::first_heading(&document.body));

        let mut definition = Definition::default();
        definition.name = text_of(&fields, &["name", "id", "zettel_id"]).unwrap_or_default();
        definition.version = text_of(&fields, &["version"]);
        definition.description = text_of(&fields, &["description"]).or(title.clone()).unwrap_or_default();
        definition.keywords = title.clone().map(|title| title + " ").unwrap_or_default();
        fields.get("tags").into_iter().for_each(|tags| words_of(tags, &mut definition.keywords));
        definition.metadata.insert("title".into(), title.unwrap_or_else(|| item.id().name().into()).into());
        let kept = ["tags", "entry_type", "category", "references"];
        definition.metadata.extend(fields.into_iter().filter(|(key, _)| kept.contains(&key.as_str())));
        definition.body = document.body;
        definition.is_prose = true;
        Ok(definition)
    }

    fn present(&self, run: &lilux::Run<'_>, _: &Call) -> Result<Object> {
        let Definition { mut metadata, body, .. } = run.chain().head().definition.clone();
        metadata.retain(|key, _| key == "title" || key == "references");
        metadata.insert("content".into(), body.into());
        Ok(metadata)
    }
}
