//! What an item of a release asks for wherever it runs. Nothing of any machine is in it, so it can be shown to all.

use lilux_core::{
    Ability, Chain, End, Link, Needs, Problem,
    chain::{HTTP, MAX_LINKS, MCP, SUBPROCESS},
    implied,
};

use crate::{FileTypes, directive::Directive, kinds};

const LLM: &str = "primitives/llm";

/// What `head` declares with its executors among `all`, and what their configuration implies.
pub(crate) fn of(head: &Link, all: &[Link], types: &FileTypes) -> Result<Needs, Problem> {
    let next = |link: &&Link| {
        let id = link.definition.executor.as_deref()?;
        all.iter().find(|other| (other.item.kind(), other.item.id().as_str()) == (head.item.kind(), id))
    };
    let links = Vec::from_iter(std::iter::successors(Some(head), next).take(MAX_LINKS).cloned());
    let last = &links[links.len() - 1].definition;
    let outside = last.executor.clone().or_else(|| Some(last.metadata.get("extends")?.as_str()?.into()));
    let bundled = outside.as_deref().filter(|id| kinds::protected().any(|taken| taken == (head.item.kind(), id)));
    // Every bundled runtime runs a program, and declares no permission of its own.
    let primitive = bundled.map(|id| if id.starts_with("runtimes/") { SUBPROCESS } else { id });
    let primitive = primitive.filter(|id| id.starts_with("primitives/"));
    let chain = Chain::new(links, primitive.map_or(End::Presented, |id| End::Primitive(id.into())));
    let mut needs = implied_by(&chain)?;
    if head.item.kind() == "directive" {
        let directive = Directive::of(&chain, types);
        needs.permissions.calls.extend(directive.calls());
        for part in directive.parts() {
            needs.add(&implied_by(&chain.of_part(&part))?);
        }
    }
    needs.abilities.extend(outside.filter(|_| !chain.is_program()).map(Ability::UnknownExecutor));
    Ok(needs)
}

fn implied_by(chain: &Chain) -> Result<Needs, Problem> {
    let mut needs = Needs { permissions: chain.declared(), ..Needs::default() };
    let End::Primitive(primitive) = chain.end() else { return Ok(needs) };
    match primitive.as_str() {
        MCP if chain.config().contains_key("url") => implied::by_request(chain, &mut needs)?,
        HTTP | LLM => implied::by_request(chain, &mut needs)?,
        SUBPROCESS | MCP => implied::by_program(chain, &mut needs)?,
        _ => {}
    }
    needs.abilities.extend(chain.is_server().then(|| implied::by_server(chain)));
    needs.abilities.extend((primitive == LLM).then_some(Ability::Spend(None)));
    Ok(needs)
}
