//! XML-like markup in prose.
//!
//! Real directives are often not well-formed: they hold `a < b`, `<placeholders>` and quoted
//! examples. An XML parser would refuse them or lose text. This finds the tags that do pair up,
//! and leaves everything else as it is written.

use std::{collections::HashMap, ops::Range};

use html_escape::decode_html_entities;
use lilux_core::Problem;

use super::{MAX_NESTING, line_at};

/// Bounds the search for the end of a tag or a code span.
const MAX_TAG: usize = 8 << 10;

struct Tag<'a> {
    name: &'a str,
    attributes: &'a str,
    /// The opening tag.
    open: Range<usize>,
    /// The closing tag: empty for `<a/>`, and `None` if there is none.
    close: Option<Range<usize>>,
}

pub(crate) struct Markup<'a> {
    text: &'a str,
    tags: Vec<Tag<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    markup: &'a Markup<'a>,
    index: usize,
}

impl<'a> Markup<'a> {
    /// Scans `text` from the byte at `from`.
    pub(crate) fn scan(text: &'a str, from: usize) -> Result<Self, Problem> {
        let (mut tags, mut at) = (Vec::<Tag<'_>>::new(), from);
        let mut unclosed: HashMap<String, Vec<usize>> = HashMap::new();
        // A closer that was not found once will not be found later.
        let mut exhausted: Vec<&str> = Vec::new();
        while let Some(skip) = text[at..].find(['<', '`']) {
            at += skip;
            let rest = &text[at..];
            let in_step = unclosed.get("step").is_some_and(|open| !open.is_empty());
            let quoted = [("<![CDATA[", "]]>"), ("<!--", "-->"), ("```", "```")]
                .into_iter()
                .find(|(opener, _)| rest.starts_with(opener));
            if let Some((opener, closer)) = quoted {
                let counts = (opener != "```" || in_step) && !exhausted.contains(&closer);
                let end = counts.then(|| rest[opener.len()..].find(closer)).flatten();
                exhausted.extend((counts && end.is_none()).then_some(closer));
                at += opener.len() + end.map_or(0, |end| end + closer.len());
            } else if let Some(span) = rest.strip_prefix('`') {
                let end = span.bytes().take(MAX_TAG).take_while(|&byte| byte != b'\n').position(|byte| byte == b'`');
                at += 1 + end.map_or(0, |end| end + 1);
            } else if let Some((name, attributes, length)) = tag(rest) {
                let span = at..at + length;
                at = span.end;
                let open = unclosed.entry(name.to_lowercase()).or_default();
                if rest.starts_with("</") {
                    open.pop().into_iter().for_each(|index| tags[index].close = Some(span.clone()));
                } else {
                    let close = attributes.ends_with('/').then_some(at..at);
                    open.extend(close.is_none().then_some(tags.len()));
                    tags.push(Tag { name, attributes, open: span, close });
                }
            } else {
                at += 1;
            }
        }
        let mut ends: Vec<usize> = Vec::new();
        for tag in &tags {
            ends.retain(|&end| end > tag.open.start);
            ends.extend(tag.close.as_ref().map(|close| close.start));
            if ends.len() > MAX_NESTING {
                let cause = format!("elements nest more than {MAX_NESTING} deep");
                return Err(Problem::new(line_at(text, tag.open.start), cause, "Flatten them."));
            }
        }
        Ok(Self { text, tags })
    }

    /// The outermost elements that start within `range`. An unclosed tag is an empty element.
    pub(crate) fn within(&'a self, range: Range<usize>) -> impl Iterator<Item = Element<'a>> {
        let after = |offset: usize| self.tags.partition_point(|tag| tag.open.start < offset);
        let mut index = after(range.start);
        std::iter::from_fn(move || {
            self.tags.get(index).filter(|tag| tag.open.start < range.end)?;
            let element = Element { markup: self, index };
            index = if element.span().end <= range.end { after(element.span().end) } else { index + 1 };
            Some(element)
        })
    }

    /// The outermost elements called `name` within `range`, however deep in others they lie.
    pub(crate) fn outermost(&'a self, name: &'a str, range: Range<usize>) -> impl Iterator<Item = Element<'a>> {
        let mut from = range.start;
        let first = self.tags.partition_point(|tag| tag.open.start < from);
        let all = (first..self.tags.len()).map(|index| Element { markup: self, index });
        all.take_while(move |element| element.span().start < range.end).filter(move |element| {
            let is_next = element.is(name) && element.span().start >= from;
            from = if is_next { element.span().end } else { from };
            is_next
        })
    }
}

/// The name, attributes and length of the tag at the start of `text`.
fn tag(text: &str) -> Option<(&str, &str, usize)> {
    let inner = text.strip_prefix("</").unwrap_or(&text[1..]);
    let name = &inner[..inner.find(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))?];
    let rest = &inner[name.len()..];
    if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        || !rest.starts_with([' ', '\t', '\n', '/', '>'])
    {
        return None;
    }
    let (mut quote, mut previous) = (None, b' ');
    for (at, byte) in rest.bytes().take(MAX_TAG).enumerate() {
        match (quote, byte) {
            (None, b'>') => {
                return Some((name, rest[..at].trim(), text.len() - rest.len() + at + 1));
            }
            (None, b'<') => return None,
            (None, b'"' | b'\'') if previous == b'=' => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
        previous = if byte.is_ascii_whitespace() { previous } else { byte };
    }
    None
}

impl<'a> Element<'a> {
    fn tag(self) -> &'a Tag<'a> {
        &self.markup.tags[self.index]
    }

    pub(crate) fn name(self) -> String {
        self.tag().name.to_lowercase()
    }

    pub(crate) fn is(self, name: &str) -> bool {
        self.tag().name.eq_ignore_ascii_case(name)
    }

    pub(crate) fn is_closed(self) -> bool {
        self.tag().close.is_some()
    }

    pub(crate) fn line(self) -> usize {
        line_at(self.markup.text, self.tag().open.start)
    }

    /// The whole element.
    pub(crate) fn span(self) -> Range<usize> {
        let Tag { open, close, .. } = self.tag();
        open.start..close.as_ref().unwrap_or(open).end
    }

    /// What lies between its tags.
    pub(crate) fn inside(self) -> Range<usize> {
        let Tag { open, close, .. } = self.tag();
        open.end..close.as_ref().map_or(open.end, |close| close.start)
    }

    pub(crate) fn children(self) -> impl Iterator<Item = Self> {
        self.markup.within(self.inside())
    }

    pub(crate) fn child(self, name: &str) -> Option<Self> {
        self.children().find(|child| child.is(name))
    }

    /// Names come in lower case.
    pub(crate) fn attributes(self) -> impl Iterator<Item = (String, String)> {
        let mut rest = self.tag().attributes.trim_end_matches('/');
        std::iter::from_fn(move || {
            let (name, after) = rest.split_once('=')?;
            let after = after.trim_start();
            let value;
            (value, rest) = match after.chars().next().filter(|c| "\"'".contains(*c)) {
                Some(quote) => after[1..].split_once(quote)?,
                None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
            };
            Some((name.split_whitespace().last()?.to_lowercase(), decode_html_entities(value).into()))
        })
    }

    pub(crate) fn attribute(self, name: &str) -> Option<String> {
        self.attributes().find(|(attribute, _)| attribute == name).map(|(_, value)| value)
    }

    /// Its content as text, inner tags included.
    pub(crate) fn text(self) -> String {
        readable(&self.markup.text[self.inside()])
    }
}

/// `range` of `text`, less the `cuts`, which are in order.
pub(crate) fn without(text: &str, range: Range<usize>, cuts: impl IntoIterator<Item = Range<usize>>) -> String {
    let (mut kept, mut at) = (String::new(), range.start);
    for cut in cuts.into_iter().filter(|cut| cut.end <= range.end) {
        kept += text.get(at..cut.start).unwrap_or_default().trim_end();
        at = at.max(cut.end);
    }
    kept + &text[at..range.end]
}

/// Markup as a reader wants it: CDATA unwrapped, entities decoded, the common indent removed.
pub(crate) fn readable(mut markup: &str) -> String {
    let mut text = String::new();
    while let Some((before, (data, after))) =
        markup.split_once("<![CDATA[").and_then(|(a, b)| Some((a, b.split_once("]]>")?)))
    {
        text.extend([&decode_html_entities(before), data]);
        markup = after;
    }
    text += &decode_html_entities(markup);
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let common = text.lines().skip(1).filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let lines: Vec<_> = text.lines().map(|line| &line[indent(line).min(common)..]).collect();
    lines.join("\n").trim().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_step_keeps_whatever_prose_it_holds(
            prose in r"((a < b|<some text>|<br>|x > y|</p>|`<step>`|`</step>`|R&D|é|<b>it's</b>|```\n</step>\n```) ){1,8}"
        ) {
            let text = format!("<process><step name='a'>{prose}</step><STEP name = \"b>\"/></process>");
            let markup = Markup::scan(&text, 0).unwrap();
            let steps: Vec<_> = markup.outermost("step", 0..text.len()).map(|step| (step.attribute("name"), step.text())).collect();
            prop_assert_eq!(steps, [(Some("a".into()), prose.trim().into()), (Some("b>".into()), String::new())]);
        }

        #[test]
        fn any_text_gives_ordered_elements(text in r#"(<|>|/|a|b| |=|"|`|é|<a>|</a>|<b>|</b>|<!--|<!\[CDATA\[|\]\]>){0,30}"#) {
            let markup = Markup::scan(&text, 0).unwrap();
            let mut end = 0;
            for element in markup.within(0..text.len()) {
                prop_assert!(element.span().start >= end && element.text().len() <= text.len());
                prop_assert!(element.attributes().count() + element.children().count() <= text.len());
                end = element.span().end;
            }
        }
    }
}
