//! Finds the run that a call means: a new one, the one that its token names, or the one that the
//! same call left unfinished.

use std::time::Duration;

use lilux::{Call, Code, Error, Object, Result, Run, request::Execute};

use super::{
    Directive,
    claim::{self, Claim},
    progress::{Event, Progress},
};

/// Ends a token that gives up its run for a new one.
const AFRESH: &str = "afresh";
/// After this long, what a run has read may be stale, so the caller chooses whether it goes on.
const FRESH_FOR: Duration = Duration::from_secs(3600);

pub(super) struct Start {
    pub(super) progress: Progress,
    /// The index of the step that the call's parameters answer.
    pub(super) answered: Option<usize>,
    /// Held for as long as a call without a token runs.
    pub(super) claim: Option<Claim>,
}

/// The claims of the calls above this one.
struct Held(Vec<std::path::PathBuf>);

/// `call`, for the steps of a run with these inputs.
pub(super) fn within(run: &Run<'_>, inputs: &Object, call: Call) -> Call {
    let mut held = call.inherited::<Held>().map(|held| held.0.clone()).unwrap_or_default();
    held.push(claim::path(run.chain(), inputs, call.library()));
    call.with_inherited(Held(held).into())
}

pub(super) fn find(directive: &Directive, run: &Run<'_>, call: &Call) -> Result<Start> {
    match run.resume().map(|token| token.split_once('-').unwrap_or((token, ""))) {
        None => claimed(directive, run.parameters(), None, run, call),
        Some((id, AFRESH)) => claimed(directive, &Progress::inputs_of(id, call)?, Some(id), run, call),
        // A token that ends in a step's index comes with the model's answer to that step.
        Some((id, index)) => {
            Ok(Start { progress: Progress::open(id, run.chain(), call)?, answered: index.parse().ok(), claim: None })
        }
    }
}

fn claimed(
    directive: &Directive,
    inputs: &Object,
    given_up: Option<&str>,
    run: &Run<'_>,
    call: &Call,
) -> Result<Start> {
    let path = claim::path(run.chain(), inputs, call.library());
    if call.inherited::<Held>().is_some_and(|held| held.0.contains(&path)) {
        let message = format!("`{}` calls itself with the same inputs.", run.chain().head().item.id());
        return Err(Error::new(Code::Limit, message, "Take that call out of its steps."));
    }
    let mut claim = Claim::take(path, call)?;
    let earlier = claim.run()?;
    if given_up.is_some() && earlier.is_none() {
        return Err(Error::new(
            Code::NotFound,
            "That run is over, or has been given up already.",
            "Call again without `resume`.",
        ));
    }
    if let Some((id, age)) = earlier.filter(|(id, _)| Some(id.as_str()) != given_up) {
        match Progress::open(&id, run.chain(), call) {
            Ok(progress) if progress.next == 0 && !progress.is_open => {
                return Ok(Start { progress, answered: None, claim: Some(claim) });
            }
            Ok(progress) if !progress.is_open && age < FRESH_FOR => {
                let done = progress.next;
                let next =
                    directive.steps.get(done).map_or("its end".into(), |step| format!("the step `{}`", step.name()));
                call.warn(format!(
    "This goes on with the run of an earlier, equal call, from {next}. Its {done} finished step(s) were not run again. To run them anew, repeat the call."
));
                return Ok(Start { progress, answered: None, claim: Some(claim) });
            }
            Ok(progress) => return Err(unfinished(directive, progress, run, call)?),
            Err(error) if error.code() == Code::Modified => {
                let message =
                    "An earlier, equal call was stopped part of the way, and the directive has changed since.";
                let afresh = format!("{id}-{AFRESH}");
                let hint = format!(
                    "Check what it did. To run all steps: {}",
                    call.library().spell_call(resuming(&afresh, run))
                );
                return Err(Error::new(Code::Failed, message, hint).with("afresh", afresh));
            }
            Err(error) if error.code() != Code::NotFound => return Err(error),
            Err(_) => {}
        }
    }
    // The claim comes first, so that a crash leaves no log that nothing leads to.
    let id = crate::journal::new_id()?;
    claim.set(&id)?;
    Ok(Start { progress: Progress::create(id, run.chain(), inputs, call)?, answered: None, claim: Some(claim) })
}

/// The call that goes on with a run.
pub(super) fn resuming(token: &str, run: &Run<'_>) -> Execute {
    Execute { resume: Some(token.into()), ..Execute::new("directive", run.chain().head().item.id().as_str()) }
}

/// Tells the caller, after which the step that was under way may be tried again.
fn unfinished(directive: &Directive, mut progress: Progress, run: &Run<'_>, call: &Call) -> Result<Error> {
    let step = directive.steps.get(progress.next).map(|step| step.name());
    let state = match step {
        Some(step) if progress.is_open => format!("during the step `{step}`, which may have taken effect"),
        Some(step) => format!("before the step `{step}`"),
        None => "after its last step".into(),
    };
    if progress.is_open {
        progress.record(Event::Stopped, call)?;
    }
    let message =
        format!("An earlier, equal call was stopped {state}. Nothing was run now. The finished steps are in `steps`.");
    let [go_on, afresh] = [progress.id.clone(), format!("{}-{AFRESH}", progress.id)]
        .map(|token| call.library().spell_call(resuming(&token, run)));
    let hint = format!("To go on from there: {go_on}. To run all steps again: {afresh}");
    Ok(Error::new(Code::Failed, message, hint)
        .with("step", step)
        .with("steps", &progress.results)
        .with("resume", &progress.id)
        .with("afresh", format!("{}-{AFRESH}", progress.id)))
}
