//! An author's Markdown as a part of our page. Their markup stays text, and nothing is fetched from elsewhere.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use rye_pages::visible;

/// Read as Markdown, a directive's steps outside a code block would lose characters that count in a command.
pub(super) fn has_bare_steps(markdown: &str) -> bool {
    Parser::new(markdown).any(
        |event| matches!(event, Event::Html(tag) | Event::InlineHtml(tag) if tag.to_lowercase().contains("<directive")),
    )
}

/// `file` gives the address of a link to another of the release's files.
pub(super) fn render(markdown: &str, file: impl Fn(&str) -> Option<String>) -> Markup {
    let markdown = markdown.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let markdown = visible(&markdown);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    // The page's own headings go down to the second level, and none may be skipped.
    let (mut level, mut are_links) = (2, Vec::new());
    let ours = |level: usize| HeadingLevel::try_from(level).unwrap_or(HeadingLevel::H6);
    let adapt = |event| match event {
        Event::Start(Tag::Heading { level: own, .. }) => {
            level = (own as usize + 2).min(level + 1);
            Some(Event::Start(Tag::Heading { level: ours(level), id: None, classes: Vec::new(), attrs: Vec::new() }))
        }
        Event::End(TagEnd::Heading(_)) => Some(Event::End(TagEnd::Heading(ours(level)))),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Some(Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))),
        Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::CodeBlock)),
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        // An alignment would be an inline style, which the content policy refuses.
        Event::Start(Tag::Table(columns)) => Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))),
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            let is_web = ["https://", "http://", "mailto:"].iter().any(|scheme| dest_url.starts_with(scheme));
            let address = if is_web { Some(dest_url) } else { file(&dest_url).map(Into::into) }
                .filter(|_| !are_links.contains(&true));
            are_links.push(address.is_some());
            address.map(|dest_url| {
                Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, title: "".into(), id: "".into() })
            })
        }
        Event::End(TagEnd::Link | TagEnd::Image) => are_links.pop()?.then_some(Event::End(TagEnd::Link)),
        other => Some(other),
    };
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, Parser::new_ext(&markdown, options).filter_map(adapt));
    PreEscaped(html)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn prose_is_rendered_and_only_links_to_the_web_and_to_its_own_files_stay() {
        let source = "---\ntitle: x\n---\n### A\n[a](https://a.test) [b](javascript:x) ![c](own.png) <b>d</b>";
        let html = render(source, |path| (path == "own.png").then(|| "/own".into())).0;
        assert_eq!(
            html,
            "<h3>A</h3>\n<p><a href=\"https://a.test\">a</a> b <a href=\"/own\">c</a> &lt;b&gt;d&lt;/b&gt;</p>\n"
        );
    }

    proptest! {
        #[test]
        fn no_text_makes_a_tag_or_an_attribute_of_its_own(
            source in r#"(<script>|<img src=x>|<!--|-->|!?\[|\]\(|\)|javascript:|https://a|"|`{1,3}|\n\n?|# |\|:-\|| onx=|<a@b.c>|\{\.c\}){0,14}"#,
        ) {
            let html = render(&source, |_| None).0;
            for tag in html.split('<').skip(1).map(|rest| rest.split('>').next().unwrap()) {
                let is_link = tag.strip_prefix("a href=\"https://").is_some_and(|rest| rest.find('"') == Some(rest.len() - 1));
                let known = "p pre code a h3 h4 h5 h6 table thead tbody tr th td em strong br hr blockquote ul ol li";
                prop_assert!(is_link || known.split(' ').any(|name| name == tag.trim_matches(['/', ' '])), "{html}");
            }
        }
    }
}
