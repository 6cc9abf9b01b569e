//! Follows an item's executors down to what runs it.

use super::parameters;
use crate::{
    Call, Chain, Code, End, Error, Item, Library, Link, Needs, Part, Permissions, Problem, Result, Space,
    chain::MAX_LINKS, error::shorten,
};

/// Each link passes this before it is parsed.
type Admit<'a> = &'a dyn Fn(&Item) -> Result<()>;

/// Follows the executors from `head`.
pub(super) fn resolve(head: &Item, library: &Library, admit: Admit<'_>) -> Result<Chain> {
    let (chain, problems) = follow(head, library, admit)?;
    if problems.is_empty() { Ok(chain) } else { Err(Error::invalid(head.path(), &problems)) }
}

/// Everything that `sign` asks of an item. All of its problems come in one error.
pub(crate) fn validate(head: &Item, library: &Library, admit: Admit<'_>) -> Result<Chain> {
    let (chain, mut problems) = follow(head, library, admit)?;
    let definition = &chain.head().definition;
    problems.extend(definition.missing_description());
    problems.extend(definition.input_schema.as_ref().and_then(|schema| parameters::compile(schema, head).err()));
    problems.sort_by_key(|problem| problem.line);
    if problems.is_empty() { Ok(chain) } else { Err(Error::invalid(head.path(), &problems)) }
}

fn follow(head: &Item, library: &Library, admit: Admit<'_>) -> Result<(Chain, Vec<Problem>)> {
    let context = library.extensions();
    admit(head)?;
    let definition = library.define(head)?;
    let mut problems = definition.problems.clone();
    let mut links = vec![Link { item: head.clone(), definition }];
    let end = loop {
        let Link { item, definition } = &links[links.len() - 1];
        let (is_head, id) = (links.len() == 1, item.id().as_str());
        let executor = match (item.space(), &definition.executor) {
            (Space::Bundled, _) if is_head && context.native(item).is_some() => break Ok(End::Native),
            (Space::Bundled, _) if !is_head && context.primitives.contains_key(id) => {
                break Ok(End::Primitive(id.into()));
            }
            (_, None) if is_head || library.handler(item).inherits() => break Ok(End::Presented),
            (_, None) => break Err(format!("`{id}` cannot be an executor: it leads to no primitive")),
            (_, Some(executor)) => executor,
        };
        let is_primitive = context.primitives.contains_key(executor.as_str());
        let spaces = if is_primitive { Space::Bundled } else { item.space() }.onward();
        let next = match library.resolve(&[library.kind(item.kind())?], executor, spaces) {
            Ok(found) => found.listed,
            Err(_) if is_primitive => break Ok(End::Primitive(executor.clone())),
            Err(error) if matches!(error.code(), Code::NotFound | Code::InvalidParameters) => {
                let (executor, space) = (shorten(executor, 100), item.space());
                break Err(format!("the executor `{executor}` does not exist in the {space} space or a later one"));
            }
            Err(error) => return Err(error),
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
    let chain = Chain::new(links, end);
    if let End::Primitive(id) = chain.end() {
        problems.extend(context.primitive(id)?.check(&chain));
    }
    Ok((chain, problems))
}

/// What the chain would be able to do here.
pub(super) fn needs(chain: &Chain, call: &Call) -> Result<Needs> {
    needs_with(chain, &Permissions::default(), call)
}

/// The same if it declared `granted` too.
pub(super) fn needs_with(chain: &Chain, granted: &Permissions, call: &Call) -> Result<Needs> {
    let (library, disk) = (&call.library, call.library.disk());
    let primitive = match chain.end() {
        End::Primitive(id) => library.extensions().primitive(id)?,
        End::Native => return Ok(Needs::default()),
        End::Presented => return library.handler(&chain.head().item).needs(chain, call),
    };
    let mut declared = chain.declared();
    declared.add(granted);
    let mut needs = Needs { names_project_path: declared.names_project_path(), ..Needs::default() };
    needs.permissions = disk.resolve_for(&declared, !chain.is_server())?;
    primitive.imply(chain, &mut needs, call)?;
    // Secrets that a primitive inferred must pass the same check as those that the item declared.
    disk.resolve(&Permissions { secrets: needs.permissions.secrets.clone(), ..Permissions::default() })?;
    Ok(needs)
}

impl Call {
    /// What `part` would need, with the permissions that `chain` declares.
    pub fn needs_of(&self, chain: &Chain, part: &Part) -> Result<Needs> {
        Ok(Needs { primitives: vec![part.primitive], ..needs(&chain.of_part(part), self)? })
    }
}
