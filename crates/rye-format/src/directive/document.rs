//! Reads a `<directive>`, whether its `<process>` is inside it or follows it.

use std::sync::LazyLock;

use lilux_core::{Object, Problem};
use regex::Regex;
use serde_json::{Value, json};

use super::{Directive, Step, permissions, typed::Typed};
use crate::{
    syntax::{
        is_yes, line_at, markdown,
        markup::{Element, Markup, readable, without},
        slips::slips,
    },
    tool::Parameter,
};

const MAX_STEPS: usize = 1000;
const MAX_INPUTS: usize = 200;

/// Metadata that `load` reports, and that only distracts a model that follows the steps.
const BOOKKEEPING: [&str; 8] =
    ["description", "category", "author", "version", "model", "model_class", "limits", "permissions"];

/// The offset of the root element. One at the start of a line wins over one mentioned in prose.
pub(super) fn root(text: &str) -> Option<usize> {
    let is_root = |at: &usize| {
        let name = text.as_bytes().get(at + 1..at + 11).unwrap_or_default();
        matches!(name, [name @ .., b' ' | b'\t' | b'\n' | b'>' | b'/'] if name.eq_ignore_ascii_case(b"directive"))
    };
    let roots = || text.match_indices('<').map(|(at, _)| at).filter(is_root);
    let starts_line =
        |at: &usize| text[..*at].trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|c| c == '\n');
    roots().find(starts_line).or_else(|| roots().find(|at| !text[..*at].ends_with('`')))
}

fn unclosed(element: Element<'_>) -> Problem {
    let name = element.name();
    let remedy = format!("End it with </{name}>. Put tags that are only mentioned in `backticks` or CDATA.");
    Problem::new(element.line(), format!("<{name}> is never closed"), remedy)
}

pub(super) fn read(text: &str, start: usize) -> Result<Directive, Problem> {
    let markup = Markup::scan(text, start)?;
    let root = markup.within(start..text.len()).next().filter(|root| root.span().start == start);
    let root = root.ok_or_else(|| {
        Problem::new(line_at(text, start), "the <directive> tag is malformed", "Check its quotes and its `>`.")
    })?;
    if !root.is_closed() {
        return Err(unclosed(root));
    }
    let sections: Vec<_> = root.children().chain(markup.within(root.span().end..text.len())).collect();
    let section = |name: &str| sections.iter().copied().find(|section| section.is(name));
    let fact = |name: &str| section("metadata").and_then(|metadata| metadata.child(name)).or_else(|| root.child(name));

    let mut directive = Directive::default();
    let definition = &mut directive.definition;
    definition.problems.extend(
        ["metadata", "inputs", "process"].into_iter().filter_map(section).filter(|s| !s.is_closed()).map(unclosed),
    );
    definition.name = root.attribute("name").unwrap_or_default();
    definition.version = root.attribute("version").or_else(|| Some(fact("version")?.text()));
    let title = markdown::first_heading(&text[..start]);
    let described = fact("description")
        .map(Element::text)
        .or_else(|| root.attribute("description"))
        .filter(|text| !text.is_empty());
    definition.description =
        described.or(title.clone()).or_else(|| markdown::first_paragraph(&text[..start])).unwrap_or_default();
    definition.keywords = title
        .into_iter()
        .chain(["category", "tags"].into_iter().filter_map(fact).map(Element::text))
        .collect::<Vec<_>>()
        .join(" ");
    definition.metadata.extend(root.attribute("extends").map(|parent| ("extends".into(), parent.into())));
    let tier = fact("model").or_else(|| fact("model_class")).and_then(|model| model.attribute("tier"));
    definition.metadata.extend(tier.map(|tier| ("model_tier".into(), tier.into())));
    definition.metadata.extend(fact("limits").map(|limits| ("limits".into(), read_limits(limits).into())));
    match fact("permissions").map(permissions::read).transpose() {
        Ok(declared) => definition.permissions = declared.unwrap_or_default(),
        Err(cause) => definition.warnings.push(format!("its <permissions> allow nothing, because {cause}")),
    }
    if markup.outermost("hook", root.span()).next().is_some() {
        definition.warnings.push("hooks are not evaluated; the model sees them as text".into());
    }

    let inputs: Vec<_> = section("inputs")
        .into_iter()
        .flat_map(Element::children)
        .filter(|child| child.is("input"))
        .take(MAX_INPUTS + 1)
        .collect();
    let process = section("process")
        .filter(|process| process.is_closed())
        .map_or(root.inside().start..text.len(), Element::inside);
    let steps: Vec<_> = markup.outermost("step", process.clone()).take(MAX_STEPS + 1).collect();
    if let Some(extra) = inputs.get(MAX_INPUTS).or(steps.get(MAX_STEPS)) {
        return Err(Problem::new(
            extra.line(),
            format!("there are more than {MAX_STEPS} steps or {MAX_INPUTS} inputs"),
            "Split the directive.",
        ));
    }
    for &element in &inputs {
        definition
            .warnings
            .extend(slips(element.attributes().map(|(name, _)| name), &["type", "required", "default", "values"]));
        match input(element) {
            Ok(input) if directive.inputs.iter().all(|other| other.name != input.name) => directive.inputs.push(input),
            Ok(input) => definition.problems.push(Problem::new(
                element.line(),
                format!("the input `{}` is declared twice", input.name),
                "Remove one.",
            )),
            Err(problem) => definition.problems.push(problem),
        }
    }
    definition.problems.extend(steps.iter().copied().filter(|step| !step.is_closed()).take(10).map(unclosed));
    definition.metadata.insert("steps".into(), steps.iter().filter_map(|step| step.attribute("name")).collect());
    definition.warnings.extend(slips(markup.within(process.clone()).map(Element::name), &["step"]));
    let named = text.split("{input:").skip(1).filter_map(|rest| rest.split_once('}')).map(|(name, _)| name);
    let undeclared = named.filter(|name| {
        name.chars().all(|c| c.is_alphanumeric() || c == '_')
            && directive.inputs.iter().all(|input| input.name != *name)
    });
    definition.warnings.extend(undeclared.take(3).map(|name| format!("`{{input:{name}}}` names no declared input")));
    let groups: Vec<_> = markup.within(process).filter(|group| group.is("wave") || group.is("phase")).collect();
    for (index, &element) in steps.iter().enumerate() {
        let typed = Typed::of(element).unwrap_or_else(|problem| {
            definition.problems.push(problem);
            None
        });
        definition.warnings.extend(slips(element.attribute("type"), &["command", "tool", "http"]));
        definition.warnings.extend(slips(element.attributes().map(|(name, _)| name), &["type"]));
        let known =
            ["name", "type", "tool", "command", "url", "method", "body", "timeout", "ok_exit_codes", "description"];
        let unknown =
            element.attributes().map(|(name, _)| name).filter(|name| typed.is_some() && !known.contains(&&**name));
        definition
            .warnings
            .extend(unknown.map(|name| format!("`{name}` has no effect on the step at line {}", element.line())));
        directive.steps.push(Step { fields: step(element, index, &groups, text), typed, line: element.line() });
    }
    let outputs = section("outputs").into_iter().flat_map(Element::children).filter(|child| child.is("output"));
    directive.outputs = outputs.take(MAX_INPUTS).filter_map(output).collect();

    let facts = section("metadata")
        .into_iter()
        .flat_map(Element::children)
        .filter(|fact| BOOKKEEPING.contains(&fact.name().as_str()));
    let mut cuts: Vec<_> = steps.iter().copied().chain(inputs).chain(facts).map(Element::span).collect();
    cuts.sort_by_key(|cut| cut.start);
    directive.instructions = readable(&without_husks(without(text, 0..text.len(), cuts)));
    Ok(directive)
}

/// Drops the elements and fences that the cuts have emptied, from the inside out.
fn without_husks(text: String) -> String {
    static HUSK: LazyLock<Regex> = LazyLock::new(|| {
        let names = "(?:metadata|inputs|process|wave|phase|directive)";
        Regex::new(&format!(r"\s*(?:<{names}(?: [^<>]*[^<>/])?>\s*</{names}>|```xml\s*```)"))
            .expect("the pattern is valid")
    });
    (0..4).fold(text, |text, _| HUSK.replace_all(&text, "").into())
}

fn read_limits(limits: Element<'_>) -> Object {
    let written = limits.attributes().chain(limits.children().map(|limit| (limit.name(), limit.text())));
    written
        .map(|(name, value)| {
            (name.replace("duration_seconds", "duration"), serde_json::from_str(&value).unwrap_or(value.into()))
        })
        .collect()
}

fn input(element: Element<'_>) -> Result<Parameter, Problem> {
    let name = element
        .attribute("name")
        .ok_or_else(|| Problem::new(element.line(), "an <input> has no name", r#"Add name="…"."#))?;
    let kind = element.attribute("type").unwrap_or_else(|| "string".into());
    let required = element.attribute("required").is_some_and(|flag| is_yes(&flag));
    let mut input = Parameter { name, kind, required, keywords: Object::new() };
    let kind = input.json_type();
    let typed = |text: &str| match kind {
        None | Some("string") => Some(Value::from(text)),
        Some("boolean") => Some(is_yes(text).into()),
        Some(_) => serde_json::from_str(text).ok(),
    };
    input
        .keywords
        .extend(Some(element.text()).filter(|text| !text.is_empty()).map(|text| ("description".into(), text.into())));
    if let Some(values) = element.attribute("values") {
        input
            .keywords
            .insert("enum".into(), values.split([',', '|']).filter_map(|value| typed(value.trim())).collect());
    }
    if let Some(default) = element.attribute("default") {
        let cause = || format!("the default of `{}` is not of type {}", input.name, input.kind);
        let default =
            typed(&default).ok_or_else(|| Problem::new(element.line(), cause(), "Write the default as JSON."))?;
        input.keywords.insert("default".into(), default);
    }
    Ok(input)
}

/// Unlike an input, it is required unless it says otherwise.
fn output(element: Element<'_>) -> Option<Parameter> {
    let required = element.attribute("required").is_none_or(|flag| is_yes(&flag));
    Some(Parameter { required, ..input(element).ok()? })
}

fn step(element: Element<'_>, index: usize, groups: &[Element<'_>], text: &str) -> Object {
    let name = element.attribute("name").unwrap_or_else(|| format!("step_{}", index + 1));
    let mut step = Object::from_iter([("name".into(), json!(name)), ("action".into(), element.text().into())]);
    if let Some(action) = element.child("action") {
        step["action"] = action.text().into();
        let description = element.child("description");
        step.extend(description.map(|description| ("description".into(), description.text().into())));
        let mut cuts: Vec<_> = description.into_iter().chain([action]).map(Element::span).collect();
        cuts.sort_by_key(|cut| cut.start);
        let details = readable(&without(text, element.inside(), cuts));
        step.extend((!details.is_empty()).then(|| ("details".into(), details.into())));
    }
    for (name, value) in element.attributes() {
        step.entry(name).or_insert(value.into());
    }
    let group = groups.iter().find(|group| group.inside().contains(&element.span().start));
    step.extend(group.map(|group| ("group".into(), text[group.span().start..group.inside().start].into())));
    step
}
