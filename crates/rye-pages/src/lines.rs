//! Files and their differences, a line at a time.

use maud::{Markup, html};

use crate::text;

fn line(class: Option<&str>, number: Option<usize>, content: &str) -> Markup {
    html! { div class=[class] { i aria-hidden="true" { @if let Some(number) = number { (number) } } code { (text(content)) } } }
}

/// The lines of a file, the first of which has the number `first`.
pub fn numbered<'a>(lines: impl IntoIterator<Item = &'a str>, first: usize) -> Markup {
    html! { div.lines { @for (number, content) in (first..).zip(lines) { (line(None, Some(number), content)) } } }
}

/// The lines of a unified diff without its header. The numbers are those of the new file.
pub fn diff<'a>(lines: impl IntoIterator<Item = &'a str>) -> Markup {
    let mut next = 1;
    let row = |content: &str| {
        let class = match content.as_bytes().first() {
            Some(b'@') => {
                let start = content.split_once('+').and_then(|(_, rest)| rest.split([',', ' ']).next()?.parse().ok());
                next = start.unwrap_or(next);
                return line(Some("place"), None, content);
            }
            Some(b'\\') => return line(Some("place"), None, content),
            Some(b'-') => return line(Some("removed"), None, content),
            Some(b'+') => Some("added"),
            _ => None,
        };
        next += 1;
        line(class, Some(next - 1), content)
    };
    html! { div.lines { @for row in lines.into_iter().map(row) { (row) } } }
}
