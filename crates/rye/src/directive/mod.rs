//! Directives: workflows in Markdown, and Agent Skills.

mod document;
mod permissions;
mod placeholders;
mod skill;

use lilux::{Call, Definition, Item, ItemId, Kind, Layout, Library, Object, Problem, Result};
use serde_json::{Value, json};

use crate::{signature, tool::Parameter};

const PREAMBLE: &str = "Carry out the steps in `process` yourself, in order.";

pub(crate) struct Directives;

/// A directive, read.
#[derive(Default)]
struct Directive {
    definition: Definition,
    inputs: Vec<Parameter>,
    /// Each has a `name` and an `action`, and may have more text.
    steps: Vec<Object>,
    /// All that is not a step or an input.
    instructions: String,
}

fn parse(item: &Item, library: &Library) -> Result<Directive, Problem> {
    let text = signature::blanked(item, library);
    match document::root(&text) {
        Some(root) if !item.is_folder() => document::read(&text, root),
        _ => skill::read(&text, item.is_folder()),
    }
}

impl Kind for Directives {
    fn name(&self) -> &'static str {
        "directive"
    }

    fn folder(&self) -> &'static str {
        "directives"
    }

    fn layout(&self, _: &Library) -> Layout {
        Layout::files(["md", "markdown"]).or_folders_with("SKILL")
    }

    fn protects(&self, id: &ItemId) -> bool {
        id.as_str().starts_with("smith/")
    }

    fn read(&self, item: &Item, library: &Library) -> Result<Definition, Problem> {
        let Directive { mut definition, inputs, steps, instructions } = parse(item, library)?;
        let input = |input: &Parameter| json!({"name": input.name, "type": input.kind, "required": input.required});
        definition.metadata.insert("inputs".into(), inputs.iter().map(input).collect());
        definition.metadata.entry("steps").or_insert_with(|| json!([]));
        definition.input_schema = Some(crate::tool::schema(&inputs));
        definition.metadata.insert("input_schema".into(), json!(definition.input_schema));
        let step_texts = steps.iter().flat_map(Object::values).filter_map(Value::as_str);
        definition.body = step_texts.chain([instructions.as_str()]).collect::<Vec<_>>().join("\n\n");
        definition.is_prose = true;
        Ok(definition)
    }

    fn present(&self, item: &Item, parameters: &Object, call: &Call) -> Result<Object> {
        let Directive { definition, inputs, mut steps, instructions } =
            parse(item, call.library()).expect("the execution path has read this item already");
        let fill =
            |text: &str| placeholders::fill(text, parameters, &|name| inputs.iter().any(|input| input.name == name));
        for value in steps.iter_mut().flat_map(Object::values_mut) {
            *value = value.as_str().map_or(value.clone(), |text| fill(text).into());
        }
        let instructions = if steps.is_empty() {
            fill(&instructions)
        } else {
            format!("{PREAMBLE}\n\n{}", fill(&instructions)).trim_end().into()
        };
        let mut result = Object::from_iter([("description".into(), definition.description.into())]);
        result.extend((!parameters.is_empty()).then(|| ("inputs".into(), parameters.clone().into())));
        result.extend(definition.metadata.into_iter().filter(|(key, _)| key == "extends"));
        result.insert("process".into(), steps.into());
        result.insert("instructions".into(), instructions.into());
        let files: Vec<_> = item.helpers().map(|(name, _)| name).take(100).collect();
        if !files.is_empty() {
            let load = call
                .library()
                .spell_call("load", json!({"item_type": "directive", "item_id": item.id(), "file": files[0]}));
            result.insert("files".into(), files.into());
            result.insert("hint".into(), format!("Read one of its files with: {load}").into());
        }
        Ok(result)
    }
}
