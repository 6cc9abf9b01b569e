//! Takes a directive as far as the server can: to its end, or to the next steps that are the model's.

use lilux::{
    Call, Code, Error, Object, Permissions, Result, Run,
    request::{Execute, Load},
};
use rye_format::directive::{Typed, Values, steps_named};
use serde_json::{Value, json};

use super::{
    Directive, Step, claim,
    progress::{Event, Progress},
    start::{self, Start},
    step,
};
use crate::watcher::{self, Happening};

pub(super) const PREAMBLE: &str = "Carry out the steps in `process` yourself, in order.";

/// What each directive that runs above a call declares. A step may do only what all of them may.
#[derive(Clone, Default)]
struct Bounds(Vec<(String, Permissions)>);

/// `call`, with no more than `holder` declares: for its calls, and for the steps of directives below it.
pub(crate) fn confine(holder: &str, permissions: &Permissions, call: &Call) -> Call {
    let mut bounds = call.inherited::<Bounds>().as_deref().cloned().unwrap_or_default();
    bounds.0.push((holder.into(), permissions.clone()));
    call.narrowed(holder, permissions).with_inherited(bounds.into())
}

impl Bounds {
    fn check(&self, run: &Run<'_>, call: &Call) -> Result<()> {
        let mut wanted = run.needs().permissions.clone();
        // What a system cannot confine is for the person to approve, not for a directive to declare.
        wanted.unconfined = false;
        wanted.calls.clear();
        let allows = |held: &Permissions| {
            wanted.is_empty() || call.library().disk().resolve(held).is_ok_and(|resolved| resolved.covers(&wanted))
        };
        self.0.iter().find(|(_, held)| !allows(held)).map_or(Ok(()), |(holder, _)| {
            let message = format!("Its steps need {}, which `{holder}` does not declare.", json!(wanted));
            Err(Error::new(Code::Denied, message, "Use only what its permissions allow, or have its author add this."))
        })
    }
}

pub(super) fn advance(directive: &Directive, run: &Run<'_>, call: &Call) -> Result<Object> {
    let (chain, library) = (run.chain(), call.library());
    if run.resume().is_none() && directive.typed().next().is_none() {
        return brief(directive, &directive.steps, &directive.values(run.parameters()), run, call);
    }
    call.inherited::<Bounds>().map_or(Ok(()), |bounds| bounds.check(run, call))?;
    let Start { mut progress, answered, claim } = start::find(directive, run, call)?;
    watcher::tell(Happening::Started(&progress.id), call);
    call.hold_writes_as(&progress.id)?;
    let outcome = go_on(directive, &mut progress, answered, run, call);

    // Until the caller knows how the run ended, the same call must find it. One that waits for a person has not ended.
    let is_waiting = outcome
        .as_ref()
        .is_err_and(|error| error.code() == Code::NeedsApproval || error.cause::<lilux::Missing>().is_some());
    if !is_waiting && !progress.is_open && call.check_cancelled().is_ok() {
        let is_spent = run.resume().is_none() && outcome.as_ref().is_ok_and(|result| !result.contains_key("resume"));
        let (path, caller) = (claim::path(chain, &progress.inputs, library), call.clone());
        call.exit().on_delivery(move || {
            // In this order a crash leaves a claim that leads nowhere, which the next equal call takes over.
            if is_spent {
                progress.journal.discard();
            }
            claim::release(&path, &progress.id, &caller);
            drop(claim);
        });
    }
    outcome
}

fn go_on(
    directive: &Directive,
    progress: &mut Progress,
    answered: Option<usize>,
    run: &Run<'_>,
    call: &Call,
) -> Result<Object> {
    let (chain, library) = (run.chain(), call.library());
    let models = |from: usize| {
        let count = directive.steps[from..].iter().take_while(|step| step.typed.is_none()).count();
        &directive.steps[from..from + count]
    };
    if answered.is_some_and(|index| index <= progress.next && models(index).len() > progress.next - index) {
        let (due, given) = (models(progress.next), run.parameters());
        let is_by_name = due.iter().any(|step| given.contains_key(step.name()));
        let answer = |step: &Step| {
            given.get(step.name()).cloned().or_else(|| (!is_by_name && !given.is_empty()).then(|| json!(given)))
        };
        let used: Vec<_> = directive.typed().flat_map(Typed::templates).flat_map(steps_named).collect();
        if let Some(step) = due.iter().find(|step| answer(step).is_none() && used.contains(&step.name())) {
            let hint =
                format!("Call again with the same `resume`, and with {} in `parameters`.", json!({step.name(): "…"}));
            return Err(Error::new(
                Code::InvalidParameters,
                format!("A later step needs the answer to `{}`.", step.name()),
                hint,
            ));
        }
        // An answer cannot be replaced, so one that a later step would refuse must not be stored.
        let taken = due.iter().filter(|step| used.contains(&step.name()));
        taken.filter_map(answer).try_for_each(|data| call.exit().refuse_markers(&data))?;
        for step in due {
            progress.record(
                Event::Finished { step: step.name().into(), data: answer(step).unwrap_or_default(), printed: None },
                call,
            )?;
        }
    }
    let mut permissions = directive.definition.permissions.clone();
    for id in directive.typed().filter_map(Typed::literal_tool) {
        let found = library.find(Some("tool"), id, None).map(|tool| tool.id().to_string());
        permissions.calls.insert(format!("execute:tool:{}", found.as_deref().unwrap_or(id)));
    }
    let narrowed = start::within(run, &progress.inputs, confine(chain.head().item.id().as_str(), &permissions, call));
    while let Some((step, typed)) =
        directive.steps.get(progress.next).and_then(|step| Some((step, step.typed.as_ref()?)))
    {
        call.client().progress(step.name(), progress.next, directive.steps.len());
        watcher::tell(
            Happening::Step { name: step.name(), number: progress.next + 1, of: directive.steps.len() },
            call,
        );
        if let Err(error) = perform(step, typed, directive, progress, run, &narrowed) {
            let message = format!("The step `{}` failed: {error}", step.name());
            let again = "To try that step again without repeating the earlier ones, execute with this `resume`.";
            let error = error.saying(message).with("step", step.name()).with("steps", &progress.results);
            return Err(error.with("resume", &progress.id).with("more", again));
        }
    }

    let (due, values) = (models(progress.next), values(directive, progress));
    let mut result = Object::new();
    if due.is_empty() && !directive.steps.is_empty() {
        result.insert("status".into(), "success".into());
        result.extend(progress.results.values().next_back().map(|last| ("data".into(), last.clone())));
    } else {
        result = brief(directive, due, &values, run, call)?;
    }
    result.extend(directive.typed().next().map(|_| ("steps".into(), progress.results.clone().into())));
    if progress.next + due.len() < directive.steps.len() {
        let token = format!("{}-{}", progress.id, progress.next);
        let (parameters, same) = (Object::from_iter([("answer".into(), "…".into())]), start::resuming(&token, run));
        let again = library.spell_call(Execute { parameters, ..same });
        let hint = format!("More steps follow. When these are done, give your answer: {again}");
        result.extend([("resume".into(), token.into()), ("hint".into(), hint.into())]);
    }
    Ok(result)
}

fn values<'a>(directive: &'a Directive, progress: &'a Progress) -> Values<'a> {
    Values {
        declared: &directive.inputs,
        inputs: &progress.inputs,
        results: &progress.results,
        printed: &progress.printed,
    }
}

fn perform(
    step: &Step,
    typed: &Typed,
    directive: &Directive,
    progress: &mut Progress,
    run: &Run<'_>,
    call: &Call,
) -> Result<()> {
    if progress.is_open {
        progress.record(Event::Stopped, call)?;
        if !watcher::may_repeat_open_step(call) {
            let message = "It was under way when the run was stopped, and may have taken effect.";
            return Err(Error::new(Code::Failed, message, "Check whether it did, before it is tried again."));
        }
    }
    call.check_cancelled()?;
    progress.record(Event::Started, call)?;
    // Output must be exact text only if a later step uses it.
    let is_used = directive.typed().flat_map(Typed::templates).flat_map(steps_named).any(|name| name == step.name());
    let reader = if is_used { call.for_program() } else { call.clone() };
    let perform = |call: &Call| step::perform(typed, &values(directive, progress), run, call);
    let outcome = if matches!(typed, Typed::Tool { .. }) {
        perform(&reader)
    } else {
        step::logged(step.name(), &reader, perform)
    };
    match outcome {
        Ok((data, printed)) => {
            let recorded = progress.record(Event::Finished { step: step.name().into(), data, printed }, call);
            recorded.map_err(|error| error.clone().saying(format!("It ran, but its result could not be kept. {error}")))
        }
        // A step that was cut short has no known outcome, as after a crash.
        Err(error) if call.check_cancelled().is_err() => Err(error),
        Err(error) => {
            progress.record(Event::Stopped, call).unwrap_or_else(|fault| call.warn(fault));
            Err(error)
        }
    }
}

/// The `process` and `instructions` for `steps`.
pub(super) fn own_words(directive: &Directive, steps: &[Step], values: &Values<'_>) -> Object {
    let fill = |(key, value): (&String, &Value)| {
        (key.clone(), value.as_str().map_or(value.clone(), |text| values.fill(text).into()))
    };
    let preamble = if steps.is_empty() { "" } else { PREAMBLE };
    let instructions = format!("{preamble}\n\n{}", values.fill(&directive.instructions));
    let process = steps.iter().map(|step| step.fields.iter().map(fill).collect::<Value>()).collect();
    Object::from_iter([("process".into(), process), ("instructions".into(), instructions.trim().into())])
}

/// What the model needs for `steps`.
fn brief(directive: &Directive, steps: &[Step], values: &Values<'_>, run: &Run<'_>, call: &Call) -> Result<Object> {
    let (item, definition) = (&run.chain().head().item, &directive.definition);
    let mut result = Object::from_iter([("description".into(), definition.description.as_str().into())]);
    result.extend((!values.inputs.is_empty()).then(|| ("inputs".into(), values.inputs.clone().into())));
    result.extend(definition.metadata.get("extends").map(|parent| ("extends".into(), parent.clone())));
    if super::missing_parent(run.chain()).is_err() {
        result
            .insert("warning".into(), "A directive that it extends is not installed, so its steps are missing.".into());
    }
    result.extend(own_words(directive, steps, values));
    if let Some(prompt) = &directive.prompt {
        result["instructions"] = super::prompt::fetch(prompt, values.inputs, call)?.into();
        result.insert("from_server".into(), prompt.server.as_str().into());
    }
    let files: Vec<_> = item.helpers().map(|(name, _)| name).collect();
    if !files.is_empty() {
        let arguments = Load { file: Some(files[0].into()), ..Load::new("directive", item.id().as_str()) };
        let hint = format!("Read one of its files with: {}", call.library().spell_call(arguments));
        result.extend([("files".into(), files.into()), ("hint".into(), hint.into())]);
    }
    Ok(result)
}
