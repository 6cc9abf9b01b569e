//! Adds a new kind of item through the public API.
//!
//! A checklist is a file such as `.ai/checklists/release.todo`:
//!
//! ```text
//! Before a release
//! [x] Run the tests
//! [ ] Tag the commit
//! ```
//!
//! `cargo run --example checklist` serves the five tools. They find, load and sign checklists like
//! any other item, and `execute` returns the tasks that are still open.

use lilux::{Builder, Call, Context, Definition, Item, Kind, Layout, Library, Object, Problem, Result};
use serde_json::{Value, json};

/// Tells RYE how a `.todo` file carries its signature.
const EXTRACTOR: &str = r##"
description: Extractor for checklists.
tool_type: extractor
extensions: [todo]
syntax: other
comment: "#"
"##;

/// The description and schema of the native tool below.
const COUNT: &str = "
description: Count the open tasks of a checklist.
input_schema: {type: object, required: [checklist], properties: {checklist: {type: string}}}
";

struct Checklists;

/// The lines that are neither blank nor comments, with their numbers.
fn lines(item: &Item) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(item.text().lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

impl Kind for Checklists {
    fn name(&self) -> &'static str {
        "checklist"
    }

    fn folder(&self) -> &'static str {
        "checklists"
    }

    fn layout(&self, _: &Library) -> Layout {
        Layout::files(["todo"])
    }

    fn read(&self, item: &Item, _: &Library) -> Result<Definition, Problem> {
        let mut lines = lines(item);
        let (_, title) = lines.next().ok_or_else(|| Problem::new(1, "the file is empty", "Start with a title."))?;
        let mut definition = Definition::default();
        definition.description = title.into();
        for (number, line) in lines {
            match line.strip_prefix("[ ]").or(line.strip_prefix("[x]")) {
                Some(task) => definition.body += task,
                None => definition.problems.push(Problem::new(number, "this is not a task", "Start it with [ ].")),
            }
        }
        Ok(definition)
    }

    // Called only for an item that has passed verification.
    fn present(&self, run: &lilux::Run<'_>, _: &Call) -> Result<Object> {
        let open = lines(&run.chain().head().item).filter_map(|(_, line)| line.strip_prefix("[ ]")).map(str::trim);
        Ok(Object::from_iter([("open".into(), open.collect())]))
    }
}

/// A native tool reaches other items through its call, so it gets no shortcut past the signature.
fn count(parameters: &Object, call: &Call) -> Result<Value> {
    let checklist = call.execute("checklist", parameters["checklist"].as_str().unwrap_or_default(), json!({}))?;
    Ok(json!({"open": checklist["open"].as_array().map_or(0, Vec::len)}))
}

fn register(context: &mut Context) {
    context.kind(Checklists);
    context.bundle("tools/extractors/checklist.yaml", EXTRACTOR.as_bytes());
    context.bundle("tools/checklists/count.yaml", COUNT.as_bytes());
    context.native("tool", "checklists/count", count);
}

fn main() -> Result<()> {
    let builder = Builder::new("checklists").extend(rye::register).extend(register);
    builder.policy(rye::Trust::default()).build()?.serve_stdio()
}
