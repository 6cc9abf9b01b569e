//! The five tools: their arguments, and the one exit through which results leave.

mod arguments;
mod load;
mod sign;
mod store;

use std::{
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use self::arguments::Arguments;
pub(crate) use self::arguments::{TOOLS, Tool, UNREADABLE, instructions};
use crate::{
    Call, Code, Error, Library, Object, Result,
    execution::{self, Order, output},
};

const OVERVIEW: &str = "This is Lilux, the kernel alone. `search` finds the files in `.ai/` folders and `load` reads \
    them. `execute`, `sign` and further help need a content layer: have the client start `rye-lilux` instead.";

/// A result, and the content blocks that follow it.
pub(crate) struct Answer {
    pub(crate) result: Value,
    pub(crate) media: Vec<Value>,
    pub(crate) delivery: crate::exit::Delivery,
}

impl Answer {
    /// For a caller that has no blocks: with the media in the result.
    pub(crate) fn hand_over<T>(mut self, send: impl FnOnce(Value) -> T) -> T {
        if !self.media.is_empty() {
            self.result["media"] = self.media.into();
        }
        let sent = send(self.result);
        self.delivery.confirm();
        sent
    }
}

/// Serves a client's call.
pub(crate) fn answer(tool: &str, arguments: Object, call: &Call) -> Answer {
    call.answer_with(conclude(|| dispatch(tool, arguments, call), call))
}

/// Redaction and the cap happen here and nowhere else.
pub(crate) fn conclude(work: impl FnOnce() -> Result<Value>, call: &Call) -> Value {
    call.library.learn_secrets();
    let result = std::panic::catch_unwind(AssertUnwindSafe(work));
    let crashed =
        || Error::new(Code::Failed, "The server hit a bug in this call.", "Report it, with the server's log.");
    let mut result = result.unwrap_or_else(|_| Err(crashed())).unwrap_or_else(|error| error.to_json());
    call.redact(&mut result);
    output::cap(result, &call.library)
}

pub(crate) fn dispatch(tool: &str, arguments: Object, call: &Call) -> Result<Value> {
    let mut arguments = Arguments::check(tool, arguments)?;
    let mut call = call.clone();
    call.library.recover()?;
    if call.library.is_preview() && !["execute", "load"].contains(&tool) {
        call.library = Library::new(call.library.kernel.clone(), call.library.project().map(Path::to_owned));
    }
    if let Some(path) = arguments.text("project_path") {
        let project = call.library.places().project(Path::new(path));
        let is_among =
            |known: &[PathBuf]| project.as_ref().is_ok_and(|own| own.as_ref().is_some_and(|own| known.contains(own)));
        if call.is_remote && !is_among(&call.library.parts().remote_projects) {
            let message = "Over HTTP, `project_path` must be a folder that the server was started with.";
            return Err(Error::new(Code::Denied, message, "Leave it out, or ask the person to add it with --project."));
        } else if call.is_narrowed() && project.as_ref().ok().map(Option::as_deref) != Some(call.library.project()) {
            return Err(Error::new(
                Code::Denied,
                "A script or a thread stays in its own project.",
                "Leave `project_path` out.",
            ));
        }
        call.library = Library::new(call.library.kernel.clone(), project?);
    }
    let source = arguments.text("source").filter(|_| tool != "sign").map(str::to_lowercase);
    if let Some(answer) = source.and_then(|name| call.library.parts().context.sources.get(&*name)) {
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
            // The manual is everyone's.
            call.authority = Default::default();
            help(arguments.text("topic"), &call)
        }
        _ => {
            let (id, dry_run) = (arguments.required("item_id"), arguments.flag("dry_run"));
            let resume = arguments.text("resume");
            execution::execute(Order { kind, id, parameters, dry_run, resume }, &call)
        }
    }
}

fn help(topic: Option<&str>, call: &Call) -> Result<Value> {
    let content = match (topic, &call.library.parts().context.help) {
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
