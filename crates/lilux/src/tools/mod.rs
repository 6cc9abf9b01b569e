//! The five tools: their arguments, and the one exit through which results leave.

mod arguments;
mod load;
mod sign;
mod store;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use self::arguments::Arguments;
pub(crate) use self::arguments::{definitions, instructions};
use crate::{
    Call, Code, Error, Object, Result,
    execution::{self, Order},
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

pub(crate) fn dispatch(tool: &str, arguments: Object, call: &Call) -> Result<Value> {
    let mut arguments = Arguments::check(tool, arguments)?;
    let mut call = call.clone();
    call.library.recover()?;
    if call.library.is_preview() && !["execute", "load"].contains(&tool) {
        call.library = call.library.in_project(call.library.project().map(Path::to_owned));
    }
    if let Some(path) = arguments.text("project_path") {
        let project = call.library.places().project(Path::new(path));
        let is_among = |known: &[PathBuf]| {
            project.as_ref().is_ok_and(|found| found.as_ref().is_some_and(|folder| known.contains(folder)))
        };
        if call.is_remote && !is_among(&call.library.shared().projects.remote) {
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
    let source = arguments.text("source").filter(|_| tool != "sign").map(str::to_lowercase);
    if let Some(answer) = source.and_then(|name| call.library.extensions().sources.get(&*name)) {
        return answer(tool, arguments.all(), &call);
    }
    let (parameters, kind) = (arguments.take_parameters(), arguments.text("item_type"));
    match tool {
        "search" => {
            let limit = arguments.number("limit").unwrap_or(10);
            let kinds = call.library.kinds_named(kind)?;
            kinds.iter().try_for_each(|kind| call.authority.check("search", kind.name(), "*"))?;
            call.index().search(arguments.required("query"), kind, arguments.space("source")?, limit)
        }
        "load" => load::load(&arguments, &call),
        "sign" => sign::sign(&arguments, &call),
        "help" => {
            // Any caller may read the manual, however narrow its authority.
            call.authority = Default::default();
            help(arguments.text("topic"), &call)
        }
        _ => {
            let (id, dry_run) = (arguments.required("item_id"), arguments.flag("dry_run"));
            let resume = arguments.text("resume");
            execution::execute(Order { kind, id, parameters, dry_run, resume }, &call, |item| {
                let learned = call.index().note_success(item);
                learned.unwrap_or_else(|error| call.warn(format!("Search learned nothing from this call. {error}")));
            })
        }
    }
}

fn help(topic: Option<&str>, call: &Call) -> Result<Value> {
    let content = match (topic, &call.library.extensions().help) {
        (Some("problems"), _) => match &call.index().problems()?[..] {
            [] => "Every item can be read.".into(),
            problems => {
                format!("# Files that cannot be read as items\n\n- {}\n", problems.join("\n- "))
            }
        },
        (_, Some(help)) => help(topic, call)?,
        (_, None) => OVERVIEW.into(),
    };
    Ok(json!({"content": content}))
}
