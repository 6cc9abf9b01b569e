//! Markdown: front matter and headings.

use lilux_core::{Object, Problem};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::{line_at, lines, yaml};

const KEYS: [&str; 9] =
    ["title", "description", "name", "id", "zettel_id", "tags", "entry_type", "version", "references"];

/// How many lines of title may stand above the front matter.
const MAX_TITLE_LINES: usize = 3;

/// A document's front matter, if it has any, and the rest.
pub(crate) struct Document {
    pub(crate) fields: Option<Object>,
    pub(crate) body: String,
}

/// The front matter is between `---` lines, or in a leading `yaml` fence.
pub(crate) fn split(text: &str) -> Result<Document, Problem> {
    let mut written = lines(text).filter(|(_, line)| !line.trim().is_empty());
    let whole = || Ok(Document { fields: None, body: text.trim().into() });
    let opens = |line: &str| ["---", "```yaml", "```yml"].iter().any(|opener| line.trim().eq_ignore_ascii_case(opener));
    let Some((above, (start, opener))) =
        written.by_ref().take(MAX_TITLE_LINES + 1).enumerate().find(|(_, (_, line))| opens(line))
    else {
        return whole();
    };
    let (from, is_fence) = (start + opener.len(), opener.contains('`'));
    let closer = written
        .find(|(_, line)| if is_fence { line.trim_end() == "```" } else { matches!(line.trim_end(), "---" | "...") });
    let block = &text[from..closer.map_or(text.len(), |(end, _)| end)];

    // A horizontal rule or a code sample can look like front matter, so the block must also have known keys.
    let keys = || block.lines().filter_map(|line| line.split_once(':')).map(|(key, _)| key.to_lowercase());
    let ours = keys().filter(|key| KEYS.contains(&key.as_str())).count();
    let starts_with_key =
        block.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#')).is_none_or(|line| {
            line.split_once(':')
                .is_some_and(|(key, _)| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)))
        });
    if ours < usize::from(above > 0) + usize::from(is_fence) || (!starts_with_key && (above > 0 || ours == 0)) {
        return whole();
    }
    let Some((end, closer)) = closer else {
        let unclosed =
            Problem::new(line_at(text, start), "the front matter is never closed", "End it with a `---` line.");
        return if above == 0 && ours > 0 { Err(unclosed) } else { whole() };
    };
    let body = [text[..start].trim(), text[end + closer.len()..].trim()].join("\n\n");
    Ok(Document { fields: Some(yaml::mapping(block, line_at(text, from))?), body: body.trim().into() })
}

/// The text of the first heading.
pub(crate) fn first_heading(text: &str) -> Option<String> {
    first(text, |tag| matches!(tag, Tag::Heading { .. }))
}

/// The text of the first paragraph.
pub(crate) fn first_paragraph(text: &str) -> Option<String> {
    first(text, |tag| matches!(tag, Tag::Paragraph))
}

fn first(text: &str, wanted: fn(&Tag<'_>) -> bool) -> Option<String> {
    let mut events = Parser::new(&text[..text.floor_char_boundary(16 << 10)]);
    events.find(|event| matches!(event, Event::Start(tag) if wanted(tag)))?;
    let mut found = String::new();
    for event in events {
        match event {
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => found += &text,
            Event::SoftBreak | Event::HardBreak => found.push(' '),
            Event::End(TagEnd::Heading(_) | TagEnd::Paragraph) => break,
            _ => {}
        }
    }
    Some(found).filter(|found| !found.trim().is_empty())
}
