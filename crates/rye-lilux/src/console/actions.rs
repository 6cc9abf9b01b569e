//! What the forms do. Each ends by sending the browser to a page, so that a reload repeats nothing.

use std::{
    collections::VecDeque,
    sync::{Arc, OnceLock},
};

use axum::response::{IntoResponse, Redirect, Response};
use lilux::{
    Answer, Call, Code, Digest, Error, Result,
    request::{Execute, Sign, ToolCall},
};
use parking_lot::Mutex;
use rye::{
    extension::Installed,
    operator::{self, Answered, Decision, Declined},
    overview,
};
use rye_pages::{Tone, link};
use serde::Deserialize;
use serde_json::{Value, json};
use smith::operator::{Person, Source};

use super::{Console, parameters, request::Request};
use crate::{grants, secrets, wording};

const MAX_KEPT: usize = 200;

/// Where a form has led.
#[derive(Clone)]
struct Outcome {
    /// `None` is the page that the form was on.
    page: Option<String>,
    notice: Option<(Tone, String)>,
    job: Option<String>,
}

impl Outcome {
    fn saying(tone: Tone, lines: Vec<String>) -> Self {
        Self { page: None, notice: Some((tone, lines.join("\n"))), job: None }
    }

    fn of_job(id: String) -> Self {
        Self { page: None, notice: None, job: Some(id) }
    }
}

/// The outcomes of the latest forms, by a digest of all that was sent. A page's script gives each form a number of its
/// own, so only a double click or a repeated request has the same digest.
#[derive(Default)]
pub(super) struct Outcomes(Mutex<VecDeque<(String, Arc<OnceLock<Outcome>>)>>);

impl Outcomes {
    fn slot(&self, id: &str) -> Arc<OnceLock<Outcome>> {
        let mut all = self.0.lock();
        let known = all.iter().find(|(other, _)| other == id).map(|(_, slot)| slot.clone());
        known.unwrap_or_else(|| {
            all.truncate(MAX_KEPT - 1);
            all.push_front((id.into(), Arc::default()));
            all[0].1.clone()
        })
    }

    /// A notice's words are never in an address, where another site could choose them.
    pub(super) fn notice(&self, id: &str) -> Option<(Tone, String)> {
        self.0.lock().iter().find(|(other, _)| other == id)?.1.get()?.notice.clone()
    }
}

pub(super) fn perform(request: &Request, console: &Console) -> Response {
    let sent = request.fields.iter().flat_map(|(name, value)| [name, value]).chain([&request.path]);
    let id = &Digest::of(sent).to_string()[..16];
    let work = || {
        let call = console.call();
        let outcome = act(request, console, &call);
        call.index().update_map();
        outcome.unwrap_or_else(|error| {
            Outcome::saying(Tone::Bad, vec![error.to_string(), wording::hint(error.hint(), console.call().library())])
        })
    };
    let Outcome { page, notice, job } = console.outcomes.slot(id).get_or_init(work).clone();
    let page = page
        .unwrap_or_else(|| Some(request.get("back")).filter(|back| rye_pages::is_local(back)).unwrap_or("/").into());
    let more = link("", &[("job", &job.unwrap_or_default()), ("notice", if notice.is_some() { id } else { "" })]);
    let more = if page.contains('?') { more.replace('?', "&") } else { more };
    Redirect::to(&format!("{page}{more}")).into_response()
}

fn act(request: &Request, console: &Console, call: &Call) -> Result<Outcome> {
    let (library, id) = (call.library(), request.get("id"));
    let done = |lines| Outcome::saying(Tone::Good, lines);
    let grant = || grants::Grant::of_part(request.get("option"), request.get("value"), library);
    let start = |order: ToolCall| {
        let job = console.jobs.start(&request.fields, &console.kernel, move |kernel, job| {
            kernel.call(order.tool(), order.arguments(), job)
        });
        job.map(Outcome::of_job)
    };
    match &*request.path {
        "/answer" => answer(request, call),
        "/approve" => Ok(asked(operator::approve(Some(id), call)?, request)),
        "/allow" if request.get("value").trim().is_empty() => {
            Err(Error::parameters("There is nothing to grant.", "Give a path, a host or a secret's name."))
        }
        "/allow" => Ok(asked(vec![operator::allow(id, &grant().something(library)?, call)?], request)),
        "/revoke" => grants::revoke(id, &grant().permissions(library)?, call).map(done),
        "/enable" => {
            let is_enabled = request.get("enabled") == "true";
            Ok(done(vec![wording::enabled(&operator::set_enabled(id, is_enabled, call)?, is_enabled)]))
        }
        "/secrets/set" => {
            secrets::set(request.get("name").trim(), request.get("value"), request.given("extension"), call).map(done)
        }
        "/secrets/remove" => {
            Ok(done(secrets::removed(&overview::remove_secret(request.get("name"), request.given("extension"), call)?)))
        }
        "/remove" => {
            let removed = smith::operator::remove(&Installed::find(id, request.space(), library)?, call)?;
            Ok(Outcome { page: Some("/extensions".into()), ..done(wording::removed(id, removed)) })
        }
        "/sign" => start(
            Sign {
                item_type: Some(request.get("type").into()),
                item_id: id.into(),
                source: request.given("source").map(String::from),
            }
            .into(),
        ),
        "/try" => {
            let schema = overview::item(request.given("type"), id, None, call)?.input_schema.unwrap_or_default();
            match parameters::read(&schema, &request.fields) {
                Ok(parameters) => start(
                    Execute {
                        parameters,
                        dry_run: request.given("check").is_some(),
                        ..Execute::new(request.get("type"), id)
                    }
                    .into(),
                ),
                // It becomes a job too, so that the form keeps what was typed.
                Err(error) => console
                    .jobs
                    .start(&request.fields, &console.kernel, move |_, _| error.to_json())
                    .map(Outcome::of_job),
            }
        }
        "/update" => {
            let name = id.to_owned();
            let job = console.jobs.start(&[], &console.kernel, move |kernel, job| {
                let updated =
                    smith::operator::update(Some(&name), Source::default(), kernel, &(job as Arc<dyn Person>));
                updated.map_or_else(|error| error.to_json(), |()| json!({}))
            })?;
            Ok(Outcome { page: Some(link("/extension", &[("name", id)])), ..Outcome::of_job(job) })
        }
        _ => Err(Error::new(Code::NotFound, "The console has no such form.", "Reload the page.")),
    }
}

/// Leads to the question that a form has raised, so that the person sees its terms before anything is granted.
fn asked(decisions: Vec<Decision>, request: &Request) -> Outcome {
    match decisions.iter().find_map(|decision| if let Decision::Waiting(id) = decision { Some(id) } else { None }) {
        Some(id) => Outcome {
            page: Some(link("/question", &[("id", id), ("back", request.get("back"))])),
            notice: None,
            job: None,
        },
        None => Outcome::saying(Tone::Plain, decisions.into_iter().flat_map(wording::decision).collect()),
    }
}

/// What became of a question that is not open.
pub(super) fn fate(question_id: &str, call: &Call) -> Result<String> {
    Ok(match operator::answer_to(question_id, call)? {
        Some(Answered { failure: Some((cause, hint)), .. }) => {
            format!("That question has been answered already, but the answer could not be carried out. {cause} {hint}")
        }
        Some(Answered { answer, who, .. }) => {
            format!("That question has been answered already, in {who:?}: {answer}. Only the first answer counts.")
        }
        None => {
            "That question has changed or is closed, so nothing was decided. If it is asked again, it is under Waiting."
                .into()
        }
    })
}

fn answer(request: &Request, call: &Call) -> Result<Outcome> {
    let id = request.get("question");
    let late = || Ok(Outcome::saying(Tone::Warn, vec![fate(id, call)?]));
    let answer = Answer::deserialize(Value::from(request.get("answer")));
    let answer =
        answer.map_err(|_| Error::parameters("The form has no answer.", "Press one of the question's buttons."))?;
    let Some(pending) = operator::pending(id, call)? else { return late() };
    let is_outdated = pending.is_outdated(call) && answer == Answer::Approve;
    match operator::decide(&pending, answer, call) {
        Ok(target) if is_outdated => Ok(Outcome::saying(
            Tone::Warn,
            vec![format!(
                "Approved {target} as it was shown. It has been edited since, and the new version is not approved."
            )],
        )),
        Ok(target) => Ok(Outcome::saying(Tone::Good, wording::decision(Decision::Approved(target)))),
        Err(error) if error.cause::<Declined>().is_some() => Ok(Outcome::saying(Tone::Plain, vec![error.to_string()])),
        Err(error) if error.cause::<operator::TooLate>().is_some() => late(),
        Err(error) => Err(error),
    }
}
