//! Runs a directive to its end for a person or a script: as a thread if it has steps for a model.

use std::sync::Arc;

use lilux::{Call, Code, Error, Object, Result, request::Execute};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{directive, threads, watcher::Watcher};
pub use crate::{threads::Usage, watcher::Happening};

/// What to run.
pub struct Order<'a> {
    /// Its id.
    pub directive: &'a str,
    /// As they were typed. The directive's types say what each stands for.
    pub inputs: &'a [(String, String)],
    /// For a thread. Default: by the settings.
    pub provider: Option<&'a str>,
    /// For a thread. Default: by the directive's tier.
    pub model: Option<&'a str>,
    /// The run or the thread to go on with.
    pub resume: Option<&'a str>,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// With its result.
    Done,
    /// With an error.
    Failed,
    /// It needs a person's approval or grant.
    Waiting,
    /// It reached a limit or a ceiling.
    Limit,
}

/// A run's end, without secrets.
#[derive(Serialize)]
pub struct Ran {
    /// How it ended.
    pub state: End,
    /// Its declared outputs, else the model's answer or the last step's result.
    pub result: Value,
    /// Why it is not done.
    #[serde(flatten)]
    pub stop: Stop,
    /// A thread's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What the person should know of a thread's cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// Why a run stopped, and the ways on.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stop {
    /// The error's code.
    pub code: Option<Code>,
    /// The error.
    pub error: Option<String>,
    /// What to do about it.
    pub hint: Option<String>,
    /// What the person must run first.
    pub command: Option<String>,
    /// What has become of the writes of a run that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes_not_applied: Option<String>,
    /// The token that goes on with it.
    pub resume: Option<String>,
    /// The token that gives up an earlier, unfinished run for a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub afresh: Option<String>,
}

/// What `threads/create` and `threads/resume` tell, less why it stopped.
#[derive(Deserialize)]
struct Thread {
    thread_id: String,
    state: threads::State,
    result: Value,
    usage: Usage,
    warning: Option<String>,
    next: Option<String>,
}

impl Ran {
    fn done(result: Value) -> Self {
        Self { state: End::Done, result, stop: Stop::default(), usage: None, warning: None }
    }

    fn stopped(stop: Stop) -> Self {
        let state = match stop.code {
            Some(Code::Limit) => End::Limit,
            Some(Code::NeedsApproval | Code::ChangedUpstream) => End::Waiting,
            _ if stop.command.is_some() => End::Waiting,
            _ => End::Failed,
        };
        Self { state, stop, ..Self::done(Value::Null) }
    }
}

/// `tell` hears of its progress.
pub fn run(order: &Order<'_>, tell: impl Fn(Happening<'_>) + Send + Sync + 'static, call: &Call) -> Ran {
    let watcher = Watcher { tell: Box::new(tell), repeats_open_step: order.resume.is_some().into() };
    call.library().auth_store().learn();
    attempt(order, &call.clone().with_inherited(Arc::new(watcher))).unwrap_or_else(|error| {
        let mut fields = error.to_json();
        call.exit().redact(&mut fields);
        Ran::stopped(Stop::deserialize(fields).unwrap_or_default())
    })
}

fn typed_inputs(given: &[(String, String)], schema: &Value) -> Result<Object> {
    let mut inputs = Object::new();
    for (name, text) in given {
        let is_text = schema["properties"][name]["type"].as_str().is_none_or(|kind| kind == "string");
        // What is not JSON stays text, and the check of the inputs then names the type that it lacks.
        let value = serde_json::from_str(text).ok().filter(|_| !is_text).unwrap_or_else(|| text.as_str().into());
        if inputs.insert(name.clone(), value).is_some() {
            return Err(Error::parameters(format!("The input {name:?} is given twice."), "Give a list as JSON."));
        }
    }
    Ok(inputs)
}

fn attempt(order: &Order<'_>, call: &Call) -> Result<Ran> {
    let library = call.library();
    let item = library.find(Some("directive"), order.directive, None).map_err(|error| match library.project() {
        _ if error.code() == Code::NotFound && library.has("tool", order.directive) => error
            .hinting(format!("A tool is called with: {}", library.spell_call(Execute::new("tool", order.directive)))),
        None if error.code() == Code::NotFound => {
            error.hinting("If it is a project's, name that folder with --project.")
        }
        _ => error,
    })?;
    let (chain, _) = call.examine(&item)?;
    let (id, directive) = (chain.head().item.id().as_str(), directive::of(&chain, library));
    let inputs = typed_inputs(order.inputs, &rye_format::tool::schema(&directive.inputs))?;
    let (outputs, last) =
        (threads::outputs::schema(&directive), directive.steps.last().filter(|step| step.typed.is_some()));
    // Without declared outputs a script wants what came last, and not every step's result.
    let shown = |mut result: Value| match last.filter(|_| outputs.is_null()) {
        Some(step) if result.get(step.name()).is_some() => result[step.name()].take(),
        _ => result,
    };
    if last.is_some() && directive.steps.iter().all(|step| step.typed.is_some()) {
        let execute =
            Execute { parameters: inputs, resume: order.resume.map(String::from), ..Execute::new("directive", id) };
        let mut steps = call.run(execute)?.fields.shift_remove("steps").unwrap_or_default();
        call.exit().redact(&mut steps);
        return threads::outputs::of_steps(steps, Object::new(), &outputs).map(shown).map(Ran::done);
    }
    let report = match order.resume {
        Some(thread) => {
            if call.execute("tool", "threads/get", json!({"thread_id": thread}))?["directive"] != id {
                return Err(Error::parameters(
                    format!("The thread {thread} is not one of `{id}`."),
                    "Name its own directive.",
                ));
            }
            call.execute("tool", "threads/resume", json!({"thread_id": thread}))?
        }
        None => {
            let mut create =
                json!({"directive": id, "inputs": inputs, "provider": order.provider, "model": order.model});
            create.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
            // A slip in a step's `type` makes it a model's, which its author may never have meant.
            let for_model = directive.steps.iter().find(|step| step.typed.is_none());
            call.execute("tool", "threads/create", create).map_err(|error| match for_model {
                Some(step) if error.code() == Code::Failed => {
                    let message = format!("{error} The step `{}` is for a model.", step.name());
                    error.saying(message)
                }
                _ => error,
            })?
        }
    };
    let Thread { thread_id, state, result, usage, warning, next } =
        Thread::deserialize(&report).expect("it is a thread's report");
    let stop = Stop { resume: next.map(|_| thread_id), ..Stop::deserialize(&report).unwrap_or_default() };
    let ran = match state {
        threads::State::Completed => Ran::done(shown(result)),
        threads::State::Cancelled => Ran::stopped(Stop { error: Some("The thread was cancelled.".into()), ..stop }),
        _ => Ran::stopped(stop),
    };
    Ok(Ran { usage: Some(usage), warning, ..ran })
}
