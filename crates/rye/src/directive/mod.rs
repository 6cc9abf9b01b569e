//! Directives: workflows in Markdown, and Agent Skills.

mod claim;
mod document;
mod permissions;
mod placeholders;
mod progress;
mod run;
mod skill;
mod start;
mod typed;

use lilux::{
    Call, Chain, Definition, Item, ItemId, Kind, Layout, Library, Needs, Object, Permissions, Problem, Result, Run,
    Space,
};
use serde_json::{Value, json};

use self::{placeholders::Values, typed::Typed};
pub(crate) use self::{progress::prepare, run::confine};
use crate::{signature, tool::Parameter};

const MAX_ANCESTORS: usize = 10;

pub(crate) struct Directives;

/// A directive, read.
#[derive(Default)]
pub(crate) struct Directive {
    definition: Definition,
    inputs: Vec<Parameter>,
    pub(crate) outputs: Vec<Parameter>,
    steps: Vec<Step>,
    /// All that is not a step or an input.
    instructions: String,
}

struct Step {
    /// A `name` and an `action`, and perhaps more text.
    fields: Object,
    /// `None` for a step that is the model's.
    typed: Option<Typed>,
    line: usize,
}

impl Step {
    fn name(&self) -> &str {
        self.fields["name"].as_str().unwrap_or_default()
    }
}

fn parse(item: &Item, library: &Library) -> Result<Directive, Problem> {
    let text = signature::blanked(item, library);
    match document::root(&text) {
        Some(root) if !item.is_folder() => document::read(&text, root),
        _ => skill::read(&text, item.is_folder()),
    }
}

/// `own`, each in the place of the inherited one of its name, or else after them.
fn overlay<T>(mut inherited: Vec<T>, own: Vec<T>, name: impl Fn(&T) -> &str) -> Vec<T> {
    let count = inherited.len();
    for entry in own {
        match inherited[..count].iter().position(|other| name(other) == name(&entry)) {
            Some(at) => inherited[at] = entry,
            None => inherited.push(entry),
        }
    }
    inherited
}

impl Directive {
    /// The whole of a verified chain: the head, with all that it inherits.
    pub(crate) fn of(chain: &Chain, library: &Library) -> Self {
        let each = chain.links().iter().map(|link| parse(&link.item, library).expect("a chain's links have been read"));
        each.reduce(Self::extending).expect("a chain has a head")
    }

    fn extending(mut self, parent: Self) -> Self {
        let (own, mut inherited) = (&mut self.definition, parent.definition.metadata);
        own.permissions.add(&parent.definition.permissions);
        let mut limits = inherited.remove("limits").and_then(|limits| limits.as_object().cloned()).unwrap_or_default();
        limits.extend(own.metadata.get("limits").and_then(Value::as_object).cloned().unwrap_or_default());
        own.metadata.extend((!limits.is_empty()).then(|| ("limits".into(), limits.into())));
        if let Some(tier) = inherited.remove("model_tier") {
            own.metadata.entry("model_tier").or_insert(tier);
        }
        self.inputs = overlay(parent.inputs, self.inputs, |input| &input.name);
        self.outputs = overlay(parent.outputs, self.outputs, |output| &output.name);
        self.steps = overlay(parent.steps, self.steps, Step::name);
        self.instructions = format!("{}\n\n{}", parent.instructions, self.instructions).trim().into();
        self
    }

    pub(crate) fn permissions(&self) -> &Permissions {
        &self.definition.permissions
    }

    /// Its `limits` or its `model_tier`, or null.
    pub(crate) fn fact(&self, name: &str) -> &Value {
        self.definition.metadata.get(name).unwrap_or(&Value::Null)
    }

    fn typed(&self) -> impl Iterator<Item = &Typed> {
        self.steps.iter().filter_map(|step| step.typed.as_ref())
    }

    /// Once steps are typed, a name must mean one step, and a result must come before its use.
    fn check_order(&self) -> Vec<Problem> {
        let mut earlier = std::collections::HashSet::new();
        let check = |step: &'_ Step| {
            let templates = step.typed.iter().flat_map(Typed::templates);
            let early = templates.flat_map(placeholders::steps_named).find(|name| !earlier.contains(*name));
            let (cause, remedy) = match early {
                Some(name) => (format!("`{{step:{name}}}` names no earlier step"), "Check the name and the order."),
                None if earlier.insert(step.name().to_owned()) => return None,
                None => (format!("two steps are called `{}`", step.name()), "Rename one."),
            };
            earlier.insert(step.name().to_owned());
            Some(Problem::new(step.line, cause, remedy))
        };
        if self.typed().next().is_some() { self.steps.iter().filter_map(check).collect() } else { Vec::new() }
    }
}

/// What a directive that is only advice may lack, but one that runs may not.
pub(crate) fn missing_parent(chain: &Chain) -> Result<()> {
    let last = &chain.links()[chain.links().len() - 1];
    last.definition.metadata.get("extends").map_or(Ok(()), |parent| {
        let message = format!("`{}` extends {parent}, which is not in its space or a later one.", last.item.id());
        Err(lilux::Error::new(lilux::Code::InvalidItem, message, "Add that directive, or take `extends` out."))
    })
}

fn parent_of(item: &Item, directive: &Directive, library: &Library) -> Option<Item> {
    let id = directive.fact("extends").as_str().filter(|id| library.has("directive", id))?;
    let spaces = [Space::Project, Space::User, Space::Bundled].into_iter().skip_while(|&space| space != item.space());
    spaces
        .filter_map(|space| library.find(Some("directive"), id, Some(space)).ok())
        .find(|item| item.id().as_str() == id)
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

    fn inherits(&self) -> bool {
        true
    }

    fn read(&self, item: &Item, library: &Library) -> Result<Definition, Problem> {
        let mut whole = parse(item, library)?;
        let step_texts = whole.steps.iter().flat_map(|step| step.fields.values()).filter_map(Value::as_str);
        let body = step_texts.chain([whole.instructions.as_str()]).collect::<Vec<_>>().join("\n\n");
        let mut parent = parent_of(item, &whole, library);
        let executor = parent.as_ref().map(|parent| parent.id().to_string());
        if let Some(id) = whole.fact("extends").as_str().filter(|_| parent.is_none()).map(String::from) {
            whole.definition.warnings.push(format!("it extends `{id}`, which is not in its space or a later one"));
        }
        // The ancestors are verified when the chain is followed, and a cycle is found there.
        for _ in 0..MAX_ANCESTORS {
            let Some((own, item)) = parent.and_then(|item| Some((parse(&item, library).ok()?, item))) else { break };
            parent = parent_of(&item, &own, library);
            let permissions = whole.definition.permissions.clone();
            whole = whole.extending(own);
            whole.definition.permissions = permissions;
        }
        let disorder = whole.check_order();
        let Directive { mut definition, inputs, .. } = whole;
        let input = |input: &Parameter| json!({"name": input.name, "type": input.kind, "required": input.required});
        definition.problems.extend(disorder);
        definition.metadata.insert("inputs".into(), inputs.iter().map(input).collect());
        definition.metadata.entry("steps").or_insert_with(|| json!([]));
        definition.input_schema = Some(crate::tool::schema(&inputs));
        definition.metadata.insert("input_schema".into(), json!(definition.input_schema));
        (definition.body, definition.is_prose, definition.executor) = (body, true, executor);
        Ok(definition)
    }

    /// Its `calls` only narrow what its caller could do, and each tool has its own approval.
    fn needs(&self, chain: &Chain, call: &Call) -> Result<Needs> {
        let (directive, none, mut needs) = (Directive::of(chain, call.library()), Object::new(), Needs::default());
        let values = Values { declared: &directive.inputs, inputs: &none, results: &none, printed: &none };
        for typed in directive.typed() {
            missing_parent(chain)?;
            if let Some((part, _)) = typed.part(&values, |_| Ok(()))? {
                needs.add(&chain.needs_of(&part, call)?);
            }
        }
        Ok(needs)
    }

    fn requests(&self, chain: &Chain, library: &Library) -> Result<Needs> {
        let (directive, none, mut needs) = (Directive::of(chain, library), Object::new(), Needs::default());
        let values = Values { declared: &directive.inputs, inputs: &none, results: &none, printed: &none };
        for typed in directive.typed() {
            needs.permissions.calls.extend(typed.literal_tool().map(|id| format!("execute:tool:{id}")));
            if let Some((part, _)) = typed.part(&values, |_| Ok(()))? {
                needs.add(&chain.requests_of(&part, library)?);
            }
        }
        Ok(needs)
    }

    fn plan(&self, chain: &Chain, inputs: &Object, library: &Library) -> Object {
        let (directive, none) = (Directive::of(chain, library), Object::new());
        let values = Values { declared: &directive.inputs, inputs, results: &none, printed: &none };
        let describe = |step: &Step| {
            let mut entry =
                step.typed.as_ref().map_or_else(|| json!({"type": "model"}), |typed| typed.describe(&values));
            entry["name"] = step.name().into();
            entry
        };
        let plan = directive.typed().next().map(|_| ("plan".into(), directive.steps.iter().map(describe).collect()));
        plan.into_iter().collect()
    }

    fn present(&self, run: &Run<'_>, call: &Call) -> Result<Object> {
        run::advance(&Directive::of(run.chain(), call.library()), run, call)
    }
}
