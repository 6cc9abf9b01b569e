//! The one definition of the five tools, from which come both their schemas and the checks.

use serde_json::{Value, json};

use crate::{
    Code, Error, Library, Object, Result,
    error::{nearest, shorten},
    mcp::{ToolDefinition, UNREADABLE},
    request::ToolCall,
    search::map,
};

struct Tool {
    name: &'static str,
    description: &'static str,
    read_only: bool,
    /// Name, JSON type and description. A name that ends in `*` is required.
    arguments: &'static [(&'static str, &'static str, &'static str)],
}

const MAX_NESTING: usize = 64;
/// Some clients cut a server's instructions at 2 KB.
const MAX_INSTRUCTIONS: usize = 2000;

const ITEM_TYPE: (&str, &str, &str) = ("item_type", "string", "");

/// The list must stay within 2,600 bytes: every client pays for it in every conversation.
const TOOLS: [Tool; 5] = [
    Tool {
        name: "search",
        description: "Find workflows, tools and knowledge. Start any task here, in plain words, and give `also`. \
                      A hit's `inputs` are usually enough to execute it.",
        read_only: true,
        arguments: &[
            ("query*", "string", ""),
            ("also", "array", "Two other phrasings, in English, as a tool would describe itself"),
            ITEM_TYPE,
            ("source", "string", "project, user, bundled or registry"),
            ("limit", "integer", "Default 10"),
        ],
    },
    Tool {
        name: "load",
        description: "Read an item's text and input schema, or copy it to another space.",
        read_only: false,
        arguments: &[
            ("item_id*", "string", ""),
            ITEM_TYPE,
            ("source", "string", "As in search"),
            ("destination", "string", "Copy to project or user"),
            ("version", "string", ""),
            ("file", "string", "Another file in the item's folder"),
            ("uri", "string", "A resource of that MCP server"),
            ("offset", "integer", "A result's next_offset"),
        ],
    },
    Tool {
        name: "execute",
        description: "Run a tool, get a directive's steps to follow, or read knowledge. Only signed items run.",
        read_only: false,
        arguments: &[
            ("item_id*", "string", "From search, e.g. ops/deploy"),
            ITEM_TYPE,
            ("parameters", "object", "The item's inputs"),
            ("dry_run", "boolean", "Check only"),
            ("resume", "string", "A result's resume token"),
        ],
    },
    Tool {
        name: "sign",
        description: "Check new or edited items and sign them, so they can run.",
        read_only: false,
        arguments: &[("item_id*", "string", "* matches many"), ITEM_TYPE, ("source", "string", "project or user")],
    },
    Tool {
        name: "help",
        description: "The manual. With no topic: an overview and this project's instructions.",
        read_only: true,
        arguments: &[("topic", "string", "")],
    },
];

pub(crate) fn definitions(library: &Library) -> Vec<ToolDefinition> {
    let define = |tool @ &Tool { name, description, read_only, .. }: &Tool| ToolDefinition {
        name,
        description,
        read_only,
        schema: tool.schema(library),
    };
    TOOLS.iter().map(define).collect()
}

pub(crate) fn instructions(library: &Library) -> String {
    let own = "Five tools stand in front of a library. Before you do a task by hand, `search` for it; then `execute` \
               the best hit with its `inputs` in `parameters`. `load` shows an item whole. Every error has a `hint` \
               with the next step. `project_path` is the project's folder; leave it out for the launch folder.";
    let fixed =
        [own].iter().chain(&library.extensions().instructions).copied().collect::<Vec<_>>().join("\n\n") + "\n\n";
    let map = map::cached(&library.afresh(), MAX_INSTRUCTIONS.saturating_sub(fixed.len()).max(MAX_INSTRUCTIONS / 2));
    (fixed + &map).trim_end().into()
}

impl Tool {
    fn arguments(&self) -> impl Iterator<Item = (&'static str, bool, &'static str, &'static str)> {
        let all = self.arguments.iter().chain([&("project_path", "string", "")]);
        all.map(|&(name, kind, about)| (name.trim_end_matches('*'), name.ends_with('*'), kind, about))
    }

    /// Flat, with a plain `type` on each property: older clients drop the whole list otherwise.
    fn schema(&self, library: &Library) -> Object {
        let mut properties = Object::new();
        for (name, _, kind, about) in self.arguments() {
            let mut property = json!({"type": kind});
            if name == ITEM_TYPE.0 && library.kinds().next().is_some() {
                property["enum"] = library.kinds().map(|kind| kind.name()).collect();
            } else if !about.is_empty() {
                property["description"] = about.into();
            }
            if kind == "array" {
                property["items"] = json!({"type": "string"});
            }
            properties.insert(name.into(), property);
        }
        let required: Vec<_> = self.arguments().filter(|(_, required, ..)| *required).map(|(name, ..)| name).collect();
        let mut schema =
            Object::from_iter([("type".into(), "object".into()), ("properties".into(), properties.into())]);
        schema.extend((!required.is_empty()).then(|| ("required".into(), required.into())));
        schema
    }
}

/// Checks a call's arguments. Returns the call, and its `project_path`.
pub(super) fn parse(tool: &str, mut given: Object) -> Result<(ToolCall, Option<String>)> {
    let Some(tool) = TOOLS.iter().find(|known| known.name == tool) else {
        let hint = "The tools are search, load, execute, sign and help. A library tool is run by `execute`.";
        return Err(Error::new(Code::NotFound, format!("There is no tool `{}`.", shorten(tool, 60)), hint));
    };
    let wrong = |message: String| {
        let name = |(name, required, kind, _)| format!("{name}{}: {kind}", if required { "" } else { "?" });
        let usage: Vec<_> = tool.arguments().map(name).collect();
        Error::parameters(message, format!("`{}` takes {{{}}}.", tool.name, usage.join(", ")))
    };
    if given.contains_key(UNREADABLE) {
        let message = "The arguments hold NaN, an infinity, or half of a character such as a lone \\ud83d.";
        return Err(Error::parameters(
            message,
            "JSON cannot carry those exactly. Leave them out, or give them as text.",
        ));
    }
    // Models fill in arguments that they mean to leave out.
    given.retain(|_, value| !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty()));
    // Directives that were written for kiwi-mcp tell the model to name the space to sign in as `parameters.location`.
    if tool.name == "sign"
        && let Some(parameters) = given.shift_remove("parameters")
    {
        let parameters = convert(parameters, "object");
        if let Some(name) =
            parameters.iter().filter_map(Value::as_object).flat_map(Object::keys).find(|name| *name == "dry_run")
        {
            return Err(wrong(format!("`sign` has no `{name}`.")));
        }
        let location = parameters.map(|mut parameters| parameters["location"].take());
        given.extend(location.filter(|location| !location.is_null()).map(|location| ("source".into(), location)));
    }
    let mut checked = Object::new();
    for (name, value) in given {
        let Some((_, _, kind, _)) = tool.arguments().find(|(known, ..)| *known == name) else {
            let advice = match nearest(&name, tool.arguments().map(|(name, ..)| name)).first() {
                Some(meant) => format!(" Did you mean `{meant}`?"),
                None if tool.name == "execute" => " An item's own inputs go inside `parameters`.".into(),
                None => String::new(),
            };
            return Err(wrong(format!("`{}` has no argument `{}`.{advice}", tool.name, shorten(&name, 60))));
        };
        let value = convert(value, kind).ok_or_else(|| wrong(format!("`{name}` must be {}.", described(kind))))?;
        checked.insert(name, value);
    }
    if let Some((name, ..)) = tool.arguments().find(|(name, required, ..)| *required && !checked.contains_key(*name)) {
        return Err(wrong(format!("`{name}` is missing or empty.")));
    }
    let project = checked.shift_remove("project_path").and_then(|path| Some(path.as_str()?.to_owned()));
    // The item's own parameters are moved rather than deserialized, since they can be large.
    let parameters = checked.shift_remove("parameters");
    let mut call = ToolCall::of(tool.name, checked).map_err(|error| wrong(error.to_string()))?;
    if let (ToolCall::Execute(execute), Some(Value::Object(parameters))) = (&mut call, parameters) {
        execute.parameters = parameters;
    }
    Ok((call, project))
}

pub(super) fn check_nesting(parameters: &Object) -> Result<()> {
    match parameters.values().any(|value| depth(value) >= MAX_NESTING) {
        true => {
            Err(Error::new(Code::TooLarge, format!("`parameters` nests more than {MAX_NESTING} deep."), "Flatten it."))
        }
        false => Ok(()),
    }
}

/// Some clients send every argument as a string, so a string that holds the right JSON will do.
fn convert(value: Value, kind: &str) -> Option<Value> {
    let value = match value {
        Value::String(text) if kind == "array" => {
            serde_json::from_str(&text).map_or_else(|_| json!([text]), Value::Array)
        }
        Value::String(text) if kind != "string" => serde_json::from_str(&text).ok()?,
        value => value,
    };
    match (kind, &value) {
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) | ("object", Value::Object(_)) => Some(value),
        ("array", Value::Array(all)) if all.iter().all(Value::is_string) => Some(value),
        ("integer", _) => value.as_f64().filter(|n| *n >= 0.0 && n.fract() == 0.0).map(|n| (n as u64).into()),
        _ => None,
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(values) => 1 + values.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn described(kind: &str) -> &'static str {
    match kind {
        "string" => "a string",
        "array" => "a list of strings",
        "boolean" => "true or false",
        "integer" => "a whole number, and not negative",
        _ => "a JSON object",
    }
}
