//! Takes a directive as far as the server can: to its end, or to the next steps that are the model's.

use lilux::{Call, Code, Error, Object, Permissions, Result, Run};
use serde_json::{Value, json};

use super::{
    Directive, Step,
    placeholders::{Values, steps_named},
    progress::{Event, Progress},
    typed::Typed,
};

const PREAMBLE: &str = "Carry out the steps in `process` yourself, in order.";

/// What each directive that runs above a call declares. A step may do only what all of them may.
#[derive(Clone, Default)]
struct Bounds(Vec<(String, Permissions)>);

/// `call`, with no more than `holder` declares: for its calls, and for the steps of directives below it.
pub(crate) fn confine(holder: &str, permissions: &Permissions, call: &Call) -> Call {
    let mut bounds = call.inherited::<Bounds>().as_deref().cloned().unwrap_or_default();
    bounds.0.push((holder.into(), permissions.clone()));
    call.narrowed(holder, permissions).bequeath(bounds.into())
}

impl Bounds {
    fn check(&self, run: &Run<'_>, call: &Call) -> Result<()> {
        let mut wanted = run.needs().permissions.clone();
        // What a system cannot confine is for the person to approve, not for a directive to declare.
        wanted.unconfined = false;
        wanted.calls.clear();
        let allows =
            |own: &Permissions| wanted.is_empty() || own.resolve(call.library()).is_ok_and(|own| own.covers(&wanted));
        self.0.iter().find(|(_, own)| !allows(own)).map_or(Ok(()), |(holder, _)| {
            let message = format!("Its steps need {}, which `{holder}` does not declare.", json!(wanted));
            Err(Error::new(Code::Denied, message, "Use only what its permissions allow, or have its author add this."))
        })
    }
}

pub(super) fn advance(directive: &Directive, run: &Run<'_>, call: &Call) -> Result<Object> {
    let (chain, library) = (run.chain(), call.library());
    // A token that ends in a step's index comes with the model's answer to that step.
    let (mut progress, answered) = match run.resume().map(|token| token.split_once('-').unwrap_or((token, ""))) {
        Some((id, index)) => (Progress::open(id, chain, library)?, index.parse().ok()),
        None if directive.typed().next().is_some() => (Progress::create(chain, run.parameters(), library)?, None),
        None => {
            let values = Values { declared: &directive.inputs, inputs: run.parameters(), results: &Object::new() };
            return Ok(brief(directive, &directive.steps, &values, run, call));
        }
    };
    call.inherited::<Bounds>().map_or(Ok(()), |bounds| bounds.check(run, call))?;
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
        for step in due {
            let mut data = answer(step).unwrap_or_default();
            library.secrets().redact_json(&mut data);
            progress.record(Event::Finished { step: step.name().into(), data })?;
        }
    }
    let mut permissions = directive.permissions().clone();
    for id in directive.typed().filter_map(Typed::literal_tool) {
        let found = library.find(Some("tool"), id, None).map(|tool| tool.id().to_string());
        permissions.calls.insert(format!("execute:tool:{}", found.as_deref().unwrap_or(id)));
    }
    let narrowed = confine(chain.head().item.id().as_str(), &permissions, call);
    while let Some((step, typed)) =
        directive.steps.get(progress.next).and_then(|step| Some((step, step.typed.as_ref()?)))
    {
        call.client().progress(step.name(), progress.next, directive.steps.len());
        let was_open = progress.is_open;
        if let Err(error) = perform(step, typed, directive, &mut progress, run, &narrowed) {
            // One that was cut short has no known outcome, as after a crash.
            if was_open || call.check_cancelled().is_ok() {
                progress.record(Event::Stopped)?;
            }
            let message = format!("The step `{}` failed: {error}", step.name());
            let again = "To try that step again without repeating the earlier ones, execute with this `resume`.";
            let error = error.saying(message).with("step", step.name()).with("steps", &progress.results);
            return Err(error.with("resume", &progress.id).with("more", again));
        }
    }

    let (due, values) = (models(progress.next), values(directive, &progress));
    let mut result = Object::new();
    if due.is_empty() && !directive.steps.is_empty() {
        result.insert("status".into(), "success".into());
        result.extend(progress.results.values().next_back().map(|last| ("data".into(), last.clone())));
    } else {
        result = brief(directive, due, &values, run, call);
    }
    result.extend(directive.typed().next().map(|_| ("steps".into(), progress.results.clone().into())));
    if progress.next + due.len() < directive.steps.len() {
        let token = format!("{}-{}", progress.id, progress.next);
        let arguments = json!({"item_type": "directive", "item_id": chain.head().item.id(), "resume": token, "parameters": {"answer": "…"}});
        let hint = format!(
            "More steps follow. When these are done, give your answer: {}",
            library.spell_call("execute", arguments)
        );
        result.extend([("resume".into(), token.into()), ("hint".into(), hint.into())]);
    } else if run.resume().is_none() {
        progress.journal.discard();
    }
    Ok(result)
}

fn values<'a>(directive: &'a Directive, progress: &'a Progress) -> Values<'a> {
    Values { declared: &directive.inputs, inputs: &progress.inputs, results: &progress.results }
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
        let message = "It was under way when the run was stopped, and may have taken effect.";
        return Err(Error::new(Code::Failed, message, "Check whether it did, before it is tried again."));
    }
    call.check_cancelled()?;
    progress.record(Event::Started)?;
    let mut data = typed.perform(&values(directive, progress), run, call)?;
    call.library().secrets().redact_json(&mut data);
    progress.record(Event::Finished { step: step.name().into(), data })
}

/// What the model needs for `steps`.
fn brief(directive: &Directive, steps: &[Step], values: &Values<'_>, run: &Run<'_>, call: &Call) -> Object {
    let (item, definition) = (&run.chain().head().item, &directive.definition);
    let fill = |(key, value): (&String, &Value)| {
        (key.clone(), value.as_str().map_or(value.clone(), |text| values.fill(text).into()))
    };
    let preamble = if steps.is_empty() { "" } else { PREAMBLE };
    let instructions = format!("{preamble}\n\n{}", values.fill(&directive.instructions));
    let mut result = Object::from_iter([("description".into(), definition.description.as_str().into())]);
    result.extend((!values.inputs.is_empty()).then(|| ("inputs".into(), values.inputs.clone().into())));
    result.extend(definition.metadata.get("extends").map(|parent| ("extends".into(), parent.clone())));
    if super::missing_parent(run.chain()).is_err() {
        result
            .insert("warning".into(), "A directive that it extends is not installed, so its steps are missing.".into());
    }
    result.insert("process".into(), steps.iter().map(|step| step.fields.iter().map(fill).collect::<Value>()).collect());
    result.insert("instructions".into(), instructions.trim().into());
    let files: Vec<_> = item.helpers().map(|(name, _)| name).take(100).collect();
    if !files.is_empty() {
        let arguments = json!({"item_type": "directive", "item_id": item.id(), "file": files[0]});
        let hint = format!("Read one of its files with: {}", call.library().spell_call("load", arguments));
        result.extend([("files".into(), files.into()), ("hint".into(), hint.into())]);
    }
    result
}
