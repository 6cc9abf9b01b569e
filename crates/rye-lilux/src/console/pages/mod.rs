//! The console's pages, and what they all share.

mod activity;
mod extension;
mod extensions;
mod item;
mod library;
mod parts;
mod question;
mod waiting;

use std::sync::atomic::Ordering;

use axum::{
    http::{StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
};
use lilux::{Call, Code, Digest, Result};
use maud::{Markup, html};
use rye::{
    extension::Installed,
    operator::{self, Open},
};
use rye_pages::{Frame, Tone, notice, text};
use serde::Serialize;

use super::{Console, request::Request};

const BRAND: &str = "RYE console";
const SCRIPT: (&str, &str, &str) = ("/console.js", "text/javascript", include_str!("../console.js"));
/// Each with its address, and the start of the addresses below it.
const SECTIONS: [(&str, &str, &str); 4] = [
    ("Waiting", "/", "/question"),
    ("Library", "/library", "/item"),
    ("Extensions", "/extensions", "/extension"),
    ("Activity", "/activity", "/activity"),
];

pub(super) fn assets() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    rye_pages::ASSETS.into_iter().chain([SCRIPT])
}

/// What a page is made from.
struct View<'a> {
    request: &'a Request,
    console: &'a Console,
    call: Call,
    /// The open questions, oldest first.
    open: Vec<Open>,
    /// The extensions that have changed upstream.
    changed: Vec<Installed>,
}

/// A page's script asks for this, and fetches the page again when the part that it shows has changed.
#[derive(Serialize)]
struct Pulse {
    waiting: usize,
    questions: String,
    log: i64,
    jobs: u64,
}

impl<'a> View<'a> {
    fn new(request: &'a Request, console: &'a Console) -> Result<(Self, Pulse)> {
        // What changes while the page is made must count as new, so these are read first.
        let (call, jobs) = (console.call(), console.jobs.changes.load(Ordering::Relaxed));
        call.library().disk().recover()?;
        let log = lilux::Log::EVENTS.span(call.library().state())?.map_or(0, |numbers| *numbers.end());
        let (mut open, mut changed) = (operator::open_questions(&call)?, Installed::all(call.library())?);
        open.reverse();
        changed.retain(|extension| extension.is_outdated(call.library()));
        let ids = open.iter().map(|open| open.question_id.as_str()).chain(changed.iter().map(Installed::name));
        let unasked = changed.iter().filter(|extension| open.iter().all(|open| open.id != extension.name())).count();
        let pulse =
            Pulse { waiting: open.len() + unasked, questions: Digest::of(ids).to_string()[..16].into(), log, jobs };
        Ok((Self { request, console, call, open, changed }, pulse))
    }

    /// A form that does one thing, and then comes back to this page.
    fn form(&self, action: &str, fields: &[(&str, &str)], controls: Markup) -> Markup {
        html! { form.row method="post" action=(action) { (rye_pages::hidden(fields)) (self.way_back()) (controls) } }
    }

    fn way_back(&self) -> Markup {
        rye_pages::hidden(&[("back", &self.request.address(&[("job", "")]))])
    }
}

fn frame(navigation: Markup) -> Frame<'static> {
    Frame { brand: BRAND, navigation, script: Some(SCRIPT.0) }
}

/// For a browser without a session.
pub(super) fn locked() -> String {
    let content = html! {
        section.card.narrow {
            h1 { "This console is locked" }
            p { "Each link opens it once, in one browser. For a new one, press Enter in the terminal where " code { "rye-lilux console" } " runs, or start that again." }
            p { "If this browser has opened it before: " a href="/" { "go to the console" } "." }
        }
    };
    frame(html! {}).page("Locked", content)
}

pub(super) fn show(request: &Request, console: &Console) -> Response {
    let page: fn(&View<'_>) -> Result<(String, Markup)> = match &*request.path {
        "/" | "/pulse" => waiting::page,
        "/question" => waiting::one,
        "/library" => library::page,
        "/item" => item::page,
        "/extensions" => extensions::page,
        "/extension" => extension::page,
        "/activity" => activity::page,
        // A used link and a form's address both lead here.
        _ => return Redirect::to("/").into_response(),
    };
    let (made, pulse) = match View::new(request, console) {
        Ok((_, pulse)) if request.path == "/pulse" => {
            return ([(header::CONTENT_TYPE, "application/json")], serde_json::json!(pulse).to_string())
                .into_response();
        }
        Ok((view, pulse)) => (page(&view), Some(pulse)),
        Err(error) => (Err(error), None),
    };
    let section =
        SECTIONS.iter().find(|(_, own, below)| [own, below].contains(&&&*request.path)).unwrap_or(&SECTIONS[0]);
    let (status, (title, content)) = made.map_or_else(
        |error| {
            let status = if error.code() == Code::NotFound { StatusCode::NOT_FOUND } else { StatusCode::INTERNAL_SERVER_ERROR };
            let content = html! {
                section.card.narrow { h1 { "This cannot be shown" } p { (text(&error.to_string())) } p.muted { (text(&crate::wording::hint(error.hint(), console.call().library()))) } a.button href=(section.1) { "Go to " (section.0) } }
            };
            (status, ("This cannot be shown".into(), content))
        },
        |page| (StatusCode::OK, page),
    );
    let waiting = pulse.as_ref().map(|pulse| pulse.waiting).filter(|waiting| *waiting > 0);
    let navigation = html! {
        @for (name, address, _) in SECTIONS {
            a href=(address) aria-current=[(name == section.0).then_some("page")] {
                (name) @if address == "/" { span.count { @if let Some(waiting) = waiting { (waiting) } } }
            }
        }
    };
    let content = html! {
        div #stopped hidden data-pulse=[pulse.map(|pulse| serde_json::json!(pulse))] {
            (notice(Tone::Bad, "The console has stopped. Start `rye-lilux console` again, and open its new link."))
        }
        noscript { (notice(Tone::Warn, "Without JavaScript, the console can show things but not change them.")) }
        @if let Some((tone, words)) = console.outcomes.notice(request.get("notice")) { (notice(tone, &words)) }
        (content)
    };
    (status, Html(frame(navigation).page(&title, content))).into_response()
}
