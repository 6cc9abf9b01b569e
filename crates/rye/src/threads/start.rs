//! `threads/create` and `threads/resume`.

use std::{path::PathBuf, sync::Arc};

use lilux::{Call, Code, Error, Object, Result, request::Execute};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    budget::Limits,
    record::{Charter, Entry, Event, State, THREADS},
    report::{self, Report},
    thread::{Thread, cancel_mark},
};
use crate::{
    directive, journal,
    llm::{self, Choice, Model},
    watcher::{self, Happening},
};

pub(super) fn check_price(charter: &Charter, model: &Model) -> Result<()> {
    if model.is_priced() || !charter.limits.needs_price {
        return Ok(());
    }
    let message = format!("There is a limit on spend, but no price is known for the model {:?}.", charter.model);
    let setting = json!({"threads": {"models": {&charter.model: {"input": 0, "output": 0}}}});
    let hint =
        format!("Ask the person to put its dollars for a million tokens in config.yaml. For a free model: {setting}");
    Err(Error::new(Code::Limit, message, hint))
}

/// A request with no messages sends nothing, but is authorized like any other.
fn ask_for_provider(charter: &Charter, parent: Option<&Thread>, call: &Call) -> Result<()> {
    let call = parent.map_or_else(|| call.clone(), |parent| call.with_authority_of(&parent.root_call));
    call.execute("tool", &charter.provider, json!({"model": charter.model, "messages": []})).map(drop)
}

/// Run a directive in a thread, a model loop of its own with a fresh context, within the permissions and budget that
/// the directive declares. Use it to delegate a job to a subagent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    /// Its id
    directive: String,
    inputs: Option<Object>,
    /// Such as llm/anthropic, llm/openai or llm/ollama. Default: by the settings
    provider: Option<String>,
    /// Default: by the directive's tier
    #[schemars(length(max = 200))]
    model: Option<String>,
    /// false returns at once; follow it with threads/get
    #[serde(default = "waits")]
    wait: bool,
}

fn waits() -> bool {
    true
}

pub(super) fn create(parameters: &Create, call: &Call) -> Result<Report> {
    let (library, parent) = (call.library(), call.inherited::<Thread>());
    let (id, inputs) = (parameters.directive.as_str(), parameters.inputs.clone().unwrap_or_default());
    let checked = call.run(Execute { parameters: inputs, dry_run: true, ..Execute::new("directive", id) })?.fields;
    let (chain, _) = call.examine(&library.find(Some("directive"), id, None)?)?;
    directive::missing_parent(&chain)?;
    let directive = directive::of(&chain, library);
    let above = parent.as_ref().map(|thread| thread.record.lock().charter.clone());
    let wish = llm::Wish {
        provider: parameters.provider.as_deref(),
        model: parameters.model.as_deref(),
        tier: directive.fact("model_tier").as_str(),
        inherited: above.as_ref().map(|charter| (&charter.provider, &charter.model)),
    };
    let Choice { provider, name, model } = llm::choose(wish, call)?;
    let mut charter = Charter {
        directive: chain.head().item.id().to_string(),
        project: library.project().map(PathBuf::from),
        ancestors: above
            .iter()
            .flat_map(|charter| &charter.ancestors)
            .chain(parent.iter().map(|thread| &thread.id))
            .cloned()
            .collect(),
        is_priced: model.is_priced(),
        provider,
        model: name,
        permissions: directive.definition.permissions.clone(),
        limits: above.iter().fold(Limits::of(directive.fact("limits"))?, |limits, above| limits.within(above.limits)),
        outputs: super::outputs::schema(&directive),
        run: String::new(),
    };
    check_price(&charter, &model)?;
    ask_for_provider(&charter, parent.as_deref(), call)?;
    if let Some(parent) = &parent {
        parent.budget.spawn().inspect_err(|error| *parent.stop.lock() = Some(error.clone()))?;
    }
    charter.run = directive::prepare(&chain, &checked["parameters"].as_object().cloned().unwrap_or_default(), call)?;
    let id = journal::new_id()?;
    let journal =
        THREADS.create(&id, &Entry { time: journal::now(), event: Event::Created(charter.into()) }, library)?;
    parent.iter().try_for_each(|parent| parent.log(Event::Spawned { thread_id: id.clone() }))?;
    launch(Thread::open(&id, journal, parent.as_deref(), call)?, Vec::new(), parameters.wait, call)
}

/// Go on with a thread that was interrupted, failed or was cancelled. No finished call is repeated.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Resume {
    thread_id: String,
    #[serde(default = "waits")]
    wait: bool,
}

pub(super) fn resume(parameters: &Resume, call: &Call) -> Result<Report> {
    let (library, id) = (call.library(), parameters.thread_id.as_str());
    let (charter, caller) = (super::visible(id, call)?, call.inherited::<Thread>());
    // The threads between the caller and this one still bound it, and are held meanwhile.
    let from = caller.as_ref().map_or(0, |thread| thread.record.lock().charter.ancestors.len() + 1);
    let (mut between, mut confined) = (Vec::<Arc<Thread>>::new(), call.clone());
    for ancestor in &charter.ancestors[from..] {
        let held = THREADS
            .open(ancestor, library)
            .map_err(|error| error.saying(format!("The thread {ancestor} above it is running.")))?;
        between.push(Thread::open(ancestor, held, between.last().or(caller.as_ref()).map(Arc::as_ref), call)?);
        confined = between[between.len() - 1].confine(&confined);
    }
    let parent = between.last().or(caller.as_ref()).map(Arc::as_ref);
    let thread = Thread::open(id, THREADS.open(id, library)?, parent, call)?;
    if thread.record.lock().end.as_ref().is_some_and(|(state, ..)| *state == State::Completed) {
        return report::state(id, library);
    }
    ask_for_provider(&charter, parent, call)?;
    // A crash may have come between the making of a child and its parent's note of that.
    if let Some(parent) = parent.filter(|parent| !parent.record.lock().children.iter().any(|child| child == id)) {
        parent.budget.spawn().and_then(|()| parent.log(Event::Spawned { thread_id: id.into() }))?;
    }
    between.iter().chain([&thread]).try_for_each(|held| library.disk().remove(&cancel_mark(&held.id, library)?))?;
    thread.log(Event::Resumed)?;
    launch(thread, between, parameters.wait, &confined)
}

fn launch(thread: Arc<Thread>, held: Vec<Arc<Thread>>, wait: bool, call: &Call) -> Result<Report> {
    let (id, caller) = (thread.id.clone(), call.inherited::<Thread>());
    watcher::tell(Happening::Started(&id), call);
    // A thread in the background would die with a process that ends after this call.
    let can_outlast = caller.is_some() || call.library().is_server();
    let waits = !can_outlast || wait;
    let own = if waits || caller.is_some() {
        call.branch().leaving_writes_to_callees(&["threads/create", "threads/resume"])
    } else {
        call.detached()
    };
    let work = move || {
        thread.run(&own);
        drop(held);
    };
    if waits {
        work();
    } else {
        let failed = |error: std::io::Error| {
            Error::new(Code::Limit, format!("The thread {id} cannot start: {error}"), "Resume it later.")
        };
        let handle = std::thread::Builder::new().spawn(work).map_err(failed)?;
        caller.into_iter().zip([handle]).for_each(|(caller, handle)| caller.background.lock().push(handle));
    }
    report::state(&id, call.library())
}
