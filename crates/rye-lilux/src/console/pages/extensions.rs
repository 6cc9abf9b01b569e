//! Extensions: how each is doing, and the stored secrets.

use lilux::Result;
use maud::{Markup, html};
use rye::overview;
use rye_pages::{Tone, block, empty, heading, id, link, pill, text};

use super::{View, parts::state};
use crate::{secrets, wording};

pub(super) fn page(view: &View<'_>) -> Result<(String, Markup)> {
    let (extensions, stored) = (smith::operator::list(&view.call)?, overview::secrets(&view.call)?);
    let content = html! {
        (heading(html! { "Extensions" }, "The servers, APIs, scripts and skills that you have added.", html! {}))
        @if extensions.is_empty() {
            (empty("No extension is installed", html! {
                p { "Add one in a terminal, or move all of a client's servers here:" }
                (block("rye-lilux add -- uvx mcp-server-time\nrye-lilux setup cursor --move"))
            }))
        } @else {
            ul.list aria-label="Extensions" {
                @for extension in &extensions {
                    li {
                        div {
                            a.name href=(link("/extension", &[("name", &extension.name), ("source", &extension.space.to_string())])) { (text(&extension.name)) }
                            span.muted.small { " " (text(&extension.version)) " · " (wording::count(extension.items, "item")) }
                            p.muted { (text(&lilux::shorten(&extension.description, 200))) }
                        }
                        div.row { (pill(Tone::Plain, extension.space)) (state(wording::health(extension.health))) }
                    }
                }
            }
        }
        section.card {
            h2 { "Secrets" }
            p.muted { "A value can be set and removed, and is never shown." }
            ul.list {
                @for secret in &stored {
                    li {
                        div { (id(&secret.name)) p.muted.small { (text(&format!("For {} · used by {}", secrets::owner(secret), secrets::users(secret)))) } }
                        @if !secret.is_elsewhere {
                            (view.form("/secrets/remove", &[("name", &secret.name), ("extension", secret.extension.as_deref().unwrap_or_default())], html! {
                                button.slim.danger aria-label={ "Remove " (secret.name) " for " (secrets::owner(secret)) } { "Remove" }
                            }))
                        }
                    }
                }
            }
            div.spaced {
                (view.form("/secrets/set", &[], html! {
                    input.grow name="name" aria-label="Secret's name" placeholder="NAME" required pattern="[A-Za-z_][A-Za-z0-9_]*" autocomplete="off";
                    input.grow type="password" name="value" aria-label="Secret's value" placeholder="Value" required autocomplete="new-password";
                    button { "Store" }
                }))
            }
        }
    };
    Ok(("Extensions".into(), content))
}
