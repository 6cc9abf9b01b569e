//! The look that the console and the registry share: one style sheet, and the parts that their pages are made of.
//!
//! This crate is internal and its items may change in any release. `maud` escapes all that is put into a page.
#![doc(hidden)]

mod lines;

pub use lilux_core::error::visible;
use maud::{DOCTYPE, Markup, html};

pub use self::lines::{diff, numbered};

/// Each file that a page needs: its path, its type and its content.
pub const ASSETS: [(&str, &str, &str); 2] =
    [("/style.css", "text/css", include_str!("style.css")), ("/icon.svg", "image/svg+xml", include_str!("icon.svg"))];

/// What is the same on every page of a site.
pub struct Frame<'a> {
    /// The site's name.
    pub brand: &'a str,
    /// The links beside that.
    pub navigation: Markup,
    /// The path of its script, if it has one.
    pub script: Option<&'a str>,
}

impl Frame<'_> {
    /// A whole page.
    pub fn page(&self, title: &str, content: Markup) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (visible(title)) " · " (self.brand) }
                    link rel="stylesheet" href="/style.css";
                    link rel="icon" href="/icon.svg";
                    @if let Some(script) = self.script { script src=(script) defer {} }
                }
                body {
                    header.top {
                        a.skip href="#main" { "Skip to the content" }
                        a.brand href="/" { img src="/icon.svg" alt="" width="24" height="24"; (self.brand) }
                        nav aria-label="Pages" { (self.navigation) }
                    }
                    main #main tabindex="-1" { (content) }
                }
            }
        };
        page.into_string()
    }
}

/// How a state is coloured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    /// It is neither good nor bad.
    Plain,
    /// All is well.
    Good,
    /// It wants a look.
    Warn,
    /// It has failed.
    Bad,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

/// Somebody's words, with nothing hidden in them. A line may break within a path or an id only where a part ends.
pub fn text(words: &str) -> Markup {
    let words = visible(words);
    let mut parts = words.split_inclusive(['/', '_']).peekable();
    html! { @while let Some(part) = parts.next() { (part) @if parts.peek().is_some() { wbr; } } }
}

/// An id or a path.
pub fn id(name: &str) -> Markup {
    html! { span.mono { (text(name)) } }
}

/// Text whose lines and spaces count.
pub fn block(lines: &str) -> Markup {
    html! { pre { (text(&lines.replace("\r\n", "\n"))) } }
}

/// A state in a word or two.
pub fn pill(tone: Tone, words: impl ToString) -> Markup {
    html! { span.pill.(tone.class()) { (visible(&words.to_string())) } }
}

/// What has just happened, or what is amiss.
pub fn notice(tone: Tone, words: &str) -> Markup {
    html! { p.notice.(tone.class()) role=(if tone == Tone::Bad { "alert" } else { "status" }) { (text(words)) } }
}

/// A page's title, a line below it, and what stands beside both.
pub fn heading(title: Markup, lead: &str, beside: Markup) -> Markup {
    html! { div.heading { div { h1 { (title) } @if !lead.is_empty() { p { (text(lead)) } } } (beside) } }
}

/// Stands in for a list that has nothing, and says what to do.
pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { section.card.empty #empty { h2 { (title) } (advice) } }
}

/// A choice among `options`, each a value and its label.
pub fn select<'a>(
    name: &str,
    label: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
    chosen: &str,
) -> Markup {
    html! {
        select name=(name) aria-label=(label) {
            @for (value, words) in options { option value=(value) selected[value == chosen] { (visible(words)) } }
        }
    }
}

/// A form's values that nobody types.
pub fn hidden(fields: &[(&str, &str)]) -> Markup {
    html! { @for (name, value) in fields { input type="hidden" name=(name) value=(value); } }
}

/// An address with the parts of `query` that have a value.
pub fn link(path: &str, query: &[(&str, &str)]) -> String {
    match serde_urlencoded::to_string(Vec::from_iter(query.iter().filter(|(_, value)| !value.is_empty()))) {
        Ok(query) if !query.is_empty() => format!("{path}?{query}"),
        _ => path.into(),
    }
}

/// Whether a browser that is sent to `address` stays on this site.
pub fn is_local(address: &str) -> bool {
    address.starts_with('/')
        && !address.starts_with("//")
        && address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
}
