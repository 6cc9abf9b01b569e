//! What several pages show alike.

use std::ops::Range;

use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rye_format::{Needs, Network, api::Visibility, release::Name};
use rye_pages::{Tone, pill};

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b':').remove(b'_').remove(b'-').remove(b'.');

/// The address of an item's page.
pub(super) fn path(name: &Name) -> String {
    name.route(None).iter().map(|segment| format!("/{}", utf8_percent_encode(segment, SEGMENT))).collect()
}

pub(super) fn tags(name: &Name, version: Option<&str>, visibility: Visibility) -> Markup {
    html! {
        div.row {
            (pill(Tone::Plain, &name.kind))
            (version.map_or_else(|| pill(Tone::Bad, "none on offer"), |version| pill(Tone::Plain, version)))
            (pill(if visibility == Visibility::Public { Tone::Good } else { Tone::Warn }, visibility))
        }
    }
}

pub(super) fn day(time: &str) -> Markup {
    html! { time datetime=(time) title=(time) { (time.split('T').next().unwrap_or_default()) } }
}

/// All that an approval of the item will ask for, and the calls that it makes: one line for each.
pub(super) fn permissions(Needs { permissions, abilities, .. }: &Needs) -> Vec<String> {
    let hosts = match &permissions.network {
        Network::Hosts(hosts) => hosts.clone(),
        Network::Any => ["any host".into()].into(),
    };
    let lists = [
        ("read", &permissions.read),
        ("write", &permissions.write),
        ("network", &hosts),
        ("secret", &permissions.secrets),
        ("call", &permissions.calls),
    ];
    let lines = lists.into_iter().flat_map(|(name, list)| list.iter().map(move |entry| format!("{name}: {entry}")));
    permissions
        .unconfined
        .then(|| "unconfined".into())
        .into_iter()
        .chain(lines)
        .chain(abilities.iter().map(ToString::to_string))
        .collect()
}

/// The part of a list that a page shows, and the links to the others. `address` gives that of a page, from 0.
pub(super) fn paged(
    total: usize,
    size: usize,
    page: usize,
    what: &str,
    address: impl Fn(&str) -> String,
) -> (Range<usize>, Markup) {
    let (last, to) = (total.saturating_sub(1) / size, |page: usize| address(&page.to_string()));
    let page = page.min(last);
    let links = html! {
        @if last > 0 {
            nav.row.spaced aria-label={ "Pages of " (what) } {
                @if page > 0 { a href=(to(page - 1)) { "← Previous " (what) } }
                span.muted { (page + 1) " of " (last + 1) }
                @if page < last { a href=(to(page + 1)) { "More " (what) " →" } }
            }
        }
    };
    (page * size..total.min((page + 1) * size), links)
}
