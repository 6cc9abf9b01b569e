//! The five tools.

mod arguments;
mod load;
mod moving;
mod resource;
mod sign;
mod writer;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub(crate) use self::arguments::{definitions, instructions};
pub use self::writer::Writer;
use crate::{
    Call, Code, Error, Result,
    execution::{self, Dispatch},
    reply::Reply,
    request::{Help, Load, Search, ToolCall},
};

const OVERVIEW: &str = "This is Lilux, the kernel alone. `search` finds the files in `.ai/` folders and `load` reads \
    them. `execute`, `sign` and further help need a content layer: have the client start `rye-lilux` instead.";

impl Call {
    /// The five tools for a model that stays in this project, each as `{name, description, input_schema}`.
    pub fn tools(&self) -> Vec<Value> {
        let define = |mut tool: crate::mcp::ToolDefinition| {
            tool.schema["properties"]
                .as_object_mut()
                .into_iter()
                .for_each(|all| drop(all.shift_remove("project_path")));
            json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema})
        };
        definitions(&self.library).into_iter().map(define).collect()
    }
}

pub(crate) const DISPATCH: Dispatch = Dispatch {
    loose: |tool, given, call| {
        let (request, project) = arguments::parse(tool, given)?;
        dispatch(request, project.as_deref(), call)
    },
    typed: |request, call| dispatch(request, None, call),
};

fn dispatch(request: ToolCall, project_path: Option<&str>, call: &Call) -> Result<Reply> {
    let mut call = call.clone();
    call.library.disk().recover()?;
    if call.library.is_preview() && !matches!(request, ToolCall::Execute(_) | ToolCall::Load(_)) {
        call.library = call.library.in_project(call.library.project().map(Path::to_owned));
    }
    if let Some(path) = project_path {
        let project = call.library.places().project(Path::new(path));
        let is_among = |known: &[PathBuf]| {
            project.as_ref().is_ok_and(|found| found.as_ref().is_some_and(|folder| known.contains(folder)))
        };
        if call.is_remote && !is_among(&call.library.projects().remote) {
            let message = "Over HTTP, `project_path` must be a folder that the server was started with.";
            return Err(Error::new(Code::Denied, message, "Leave it out, or ask the person to add it with --project."));
        } else if call.is_narrowed() && project.as_ref().ok().map(Option::as_deref) != Some(call.library.project()) {
            return Err(Error::new(
                Code::Denied,
                "A script or a thread stays in its own project.",
                "Leave `project_path` out.",
            ));
        }
        call.library = call.library.in_project(project?);
    }
    if let ToolCall::Search(Search { source: Some(name), .. }) | ToolCall::Load(Load { source: Some(name), .. }) =
        &request
        && let Some(answer) = call.library.extensions().sources.get(&*name.to_lowercase())
    {
        return answer(request.tool(), &request.arguments(), &call).map(Reply::Foreign);
    }
    let (outer, reply) = (call.clone(), answer(request, call));
    if outer.is_outermost() {
        outer.index().update_map();
    }
    reply
}

fn answer(request: ToolCall, mut call: Call) -> Result<Reply> {
    match request {
        ToolCall::Search(search) => {
            let kinds = call.library.kinds_named(search.item_type.as_deref())?;
            kinds.iter().try_for_each(|kind| call.authority.check("search", kind.name(), "*"))?;
            call.index().search(&search).map(Reply::Found)
        }
        ToolCall::Load(load @ Load { uri: Some(_), .. }) => resource::load(load, &call).map(Reply::Foreign),
        ToolCall::Load(load) => load::load(&load, &call).map(|loaded| Reply::Loaded(loaded.into())),
        ToolCall::Sign(sign) => sign::sign(&sign, &call).map(Reply::Signed),
        ToolCall::Help(Help { topic }) => {
            let map = if topic.is_none() && !call.is_narrowed() { call.index().map() } else { String::new() };
            // Any caller may read the manual, however narrow its authority.
            call.authority = Default::default();
            let with_map = |content| if map.is_empty() { content } else { format!("{map}\n\n---\n\n{content}") };
            help(topic.as_deref(), &call).map(|content| Reply::Help { content: with_map(content) })
        }
        ToolCall::Execute(execute) => {
            arguments::check_nesting(&execute.parameters)?;
            execution::execute(execute, &call, |item| {
                let learned = call.index().note_success(item);
                learned.unwrap_or_else(|error| call.warn(format!("Search learned nothing from this call. {error}")));
            })
            .map(Reply::Executed)
        }
    }
}

fn help(topic: Option<&str>, call: &Call) -> Result<String> {
    Ok(match (topic, &call.library.extensions().help) {
        (Some("problems"), _) => match &call.index().problems()?[..] {
            [] => "Every item can be read.".into(),
            problems => {
                format!("# Files that cannot be read as items\n\n- {}\n", problems.join("\n- "))
            }
        },
        (_, Some(help)) => help(topic, call)?,
        (_, None) => OVERVIEW.into(),
    })
}
