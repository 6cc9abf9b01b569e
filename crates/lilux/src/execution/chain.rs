//! A tool, its executor, and so on down to a primitive.

use std::sync::Arc;

use serde_json::Value;

use super::{MCP, Needs, Part, context::Native, parameters};
use crate::{
    Call, Code, Definition, Error, Item, Library, Object, Permissions, Primitive, Problem, Result, Space,
    error::shorten, memo::Memo,
};

const MAX_LINKS: usize = 10;

/// One item of a chain.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Link {
    /// Its bytes.
    pub item: Item,
    /// What they say.
    pub definition: Definition,
}

/// What finally does the work.
#[derive(Clone)]
pub(crate) enum End {
    Native(Native),
    Primitive(Arc<dyn Primitive>),
    /// The item's kind hands it to the model.
    Presented,
}

/// An item and the executors below it. An item that needs none is a chain of one.
#[derive(Clone)]
pub struct Chain {
    links: Vec<Link>,
    config: Object,
    pub(crate) end: End,
    /// For what depends on the chain alone.
    pub(crate) memos: Memo,
}

impl Chain {
    /// The item that was asked for.
    pub fn head(&self) -> &Link {
        &self.links[0]
    }

    /// The head, then each executor in turn.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// The links' configuration, merged from the primitive up. The head wins.
    pub fn config(&self) -> &Object {
        &self.config
    }

    /// Whether it ends in a primitive, rather than in the server's own code or in the model.
    pub fn is_program(&self) -> bool {
        matches!(self.end, End::Primitive(_))
    }

    pub(crate) fn declares(&self, parameter: &str) -> bool {
        self.head().definition.input_schema.as_ref().is_some_and(|schema| schema["properties"].get(parameter).is_some())
    }

    /// Whether a parameter of this name fills placeholders. A server's configuration has none:
    /// it outlives the call.
    pub(crate) fn fills(&self, parameter: &str) -> bool {
        self.declares(parameter) && !self.is_server()
    }

    pub(crate) fn is_server(&self) -> bool {
        self.links.iter().any(|link| link.definition.executor.as_deref() == Some(MCP))
    }

    /// Follows the executors from `head`. Each link passes `admit` before it is parsed.
    pub(crate) fn resolve(head: &Item, library: &Library, admit: &dyn Fn(&Item) -> Result<()>) -> Result<Self> {
        let (chain, problems) = Self::follow(head, library, admit)?;
        if problems.is_empty() { Ok(chain) } else { Err(Error::invalid(head.path(), &problems)) }
    }

    /// Everything that `sign` asks of an item. All of its problems come in one error.
    pub(crate) fn validate(head: &Item, library: &Library, admit: &dyn Fn(&Item) -> Result<()>) -> Result<Self> {
        let (chain, mut problems) = Self::follow(head, library, admit)?;
        let definition = &chain.head().definition;
        if definition.description.trim().is_empty() {
            let remedy = "Say in a sentence what it is for: a `description`, a docstring, or a first heading.";
            problems.push(Problem::new(1, "there is no description", remedy));
        }
        problems.extend(definition.input_schema.as_ref().and_then(|schema| parameters::compile(schema, head).err()));
        problems.sort_by_key(|problem| problem.line);
        if problems.is_empty() { Ok(chain) } else { Err(Error::invalid(head.path(), &problems)) }
    }

    fn follow(head: &Item, library: &Library, admit: &dyn Fn(&Item) -> Result<()>) -> Result<(Self, Vec<Problem>)> {
        let context = library.extensions();
        admit(head)?;
        let definition = library.define(head)?;
        let mut problems = definition.problems.clone();
        let mut links = vec![Link { item: head.clone(), definition }];
        let end = loop {
            let Link { item, definition } = &links[links.len() - 1];
            let is_head = links.len() == 1;
            let native =
                context.natives.iter().find(|((kind, id), _)| *kind == item.kind() && *id == item.id().as_str());
            let primitive = context.primitives.get(item.id().as_str());
            let executor = match (item.space(), native, primitive, &definition.executor) {
                (Space::Bundled, Some((_, native)), ..) if is_head => {
                    break Ok(End::Native(native.clone()));
                }
                (Space::Bundled, _, Some(primitive), _) if !is_head => {
                    break Ok(End::Primitive(primitive.clone()));
                }
                (.., None) if is_head || library.handler(item).inherits() => break Ok(End::Presented),
                (.., None) => {
                    break Err(format!("`{}` cannot be an executor: it leads to no primitive", item.id()));
                }
                (.., Some(executor)) => executor,
            };
            let primitive = context.primitives.get(executor.as_str());
            let spaces = if primitive.is_some() { Space::Bundled } else { item.space() }.onward();
            let next = match (library.resolve(&[library.kind(item.kind())?], executor, spaces), primitive) {
                (Ok(found), _) => found.listed,
                (Err(_), Some(primitive)) => break Ok(End::Primitive(primitive.clone())),
                (Err(error), _) if matches!(error.code(), Code::NotFound | Code::InvalidParameters) => {
                    let (executor, space) = (shorten(executor, 100), item.space());
                    break Err(format!("the executor `{executor}` does not exist in the {space} space or a later one"));
                }
                (Err(error), _) => return Err(error),
            };
            let route = || links.iter().map(|link| format!("{} → ", link.item.id())).collect::<String>();
            if links.iter().any(|link| link.item.path() == next.path) {
                break Err(format!("the executors form a cycle: {}{}", route(), next.id));
            } else if links.len() == MAX_LINKS {
                break Err(format!("the chain is longer than {MAX_LINKS}: {}{}", route(), next.id));
            }
            let item = library.open(&next)?;
            admit(&item)?;
            let definition = library.define(&item)?;
            if !definition.problems.is_empty() {
                return Err(Error::invalid(item.path(), &definition.problems));
            }
            links.push(Link { item, definition });
        };
        let end = end.unwrap_or_else(|cause| {
            let remedy = r#"Name an executor that leads to a primitive; help {"topic":"tools"} lists them."#;
            problems.push(Problem::new(head.line_of("executor"), cause, remedy));
            End::Presented
        });
        let mut config = Object::new();
        links.iter().rev().for_each(|link| merge(&mut config, &link.definition.config));
        let chain = Self { links, config, end, memos: Memo::default() };
        if let End::Primitive(primitive) = &chain.end {
            problems.extend(primitive.check(&chain));
        }
        Ok((chain, problems))
    }

    /// The head, with the permissions of all links, as if it were configured for one primitive.
    pub(super) fn of_part(&self, part: &Part, library: &Library) -> Result<Self> {
        let primitive = library.extensions().primitives.get(part.primitive.as_str()).ok_or_else(|| {
            Error::new(Code::NotFound, format!("There is no primitive `{}`.", part.primitive), "Upgrade this program.")
        })?;
        let properties: Value = part.parameters.keys().map(|name| (name, serde_json::json!({}))).collect();
        let mut definition =
            Definition { input_schema: Some(serde_json::json!({"properties": properties})), ..Definition::default() };
        self.links.iter().for_each(|link| definition.permissions.add(&link.definition.permissions));
        definition.permissions.calls.clear();
        let links = vec![Link { item: self.head().item.clone(), definition }];
        Ok(Self { links, config: part.config.clone(), end: End::Primitive(primitive.clone()), memos: Memo::default() })
    }

    /// What it asks for wherever it runs: what its links declare, and what its configuration
    /// implies. Nothing of this machine is in it, so it can be shown to others.
    pub fn requests(&self, library: &Library) -> Result<Needs> {
        let mut needs = Needs::default();
        self.links.iter().for_each(|link| needs.permissions.add(&link.definition.permissions));
        match &self.end {
            End::Primitive(primitive) => primitive.request(self, &mut needs, library)?,
            End::Presented => needs.add(&library.handler(&self.head().item).requests(self, library)?),
            End::Native(_) => {}
        }
        Ok(needs)
    }

    pub(crate) fn needs(&self, call: &Call) -> Result<Needs> {
        let primitive = match &self.end {
            End::Primitive(primitive) => primitive,
            End::Native(_) => return Ok(Needs::default()),
            End::Presented => return call.library.handler(&self.head().item).needs(self, call),
        };
        let mut declared = Permissions::default();
        self.links.iter().for_each(|link| declared.add(&link.definition.permissions));
        let mut needs = Needs { names_project_path: declared.names_project_path(), ..Needs::default() };
        needs.permissions = declared.resolve_for(!self.is_server(), &call.library)?;
        primitive.imply(self, &mut needs, call)?;
        // Secrets that a primitive inferred must pass the same check as those that the item declared.
        Permissions { secrets: needs.permissions.secrets.clone(), ..Permissions::default() }.resolve(&call.library)?;
        Ok(needs)
    }
}

/// Mappings such as `headers` merge key by key. Half of one `auth` and half of another is neither.
fn merge(base: &mut Object, over: &Object) {
    for (key, value) in over {
        match (base.get_mut(key), value) {
            (Some(Value::Object(base)), Value::Object(over)) if key != "auth" => base.extend(over.clone()),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}
