//! A script's metadata: top-level literals, or a comment header.

mod dependencies;
mod javascript;
mod literal;
mod python;
mod typescript;

use std::{
    ops::ControlFlow,
    time::{Duration, Instant},
};

use lilux_core::{Object, Problem};
use tree_sitter::{Language, Node, ParseOptions, Parser, Tree};

pub use self::{dependencies::declared_packages, typescript::strip_types};

use self::literal::Literals;
use super::Syntax;
use super::{slips::slips, yaml};

/// A script's names for the keys of a YAML tool.
const NAMES: [(&str, &str); 11] = [
    ("__version__", "version"),
    ("__tool_type__", "tool_type"),
    ("__executor_id__", "executor_id"),
    ("__category__", "category"),
    ("__tool_description__", "description"),
    ("__effects__", "effects"),
    ("INPUT_SCHEMA", "input_schema"),
    ("CONFIG_SCHEMA", "input_schema"),
    ("CONFIG", "config"),
    ("ENV_CONFIG", "env_config"),
    ("PERMISSIONS", "permissions"),
];

/// Recovering from syntax errors can take a parser very long.
const PARSE_LIMIT: Duration = Duration::from_secs(3);
/// How far down a comment header may start.
const HEADER_WITHIN: usize = 40;

#[derive(Default)]
pub(crate) struct Script {
    /// Under the keys of a YAML tool.
    pub(crate) fields: Object,
    /// A docstring, or the opening comment.
    pub(crate) summary: Option<String>,
    /// Whether it offers an `execute` function. `None` for a language that is not parsed.
    pub(crate) has_execute: Option<bool>,
    /// Whether it is an ECMAScript module.
    pub(crate) is_module: bool,
    pub(crate) problems: Vec<Problem>,
    pub(crate) warnings: Vec<String>,
}

/// `comment` is what starts a comment in this type of file.
pub(crate) fn read(text: &str, syntax: Syntax, comment: &str) -> Result<Script, Problem> {
    let mut script = match syntax {
        Syntax::Python => parsed(text, &tree_sitter_python::LANGUAGE.into(), python::read)?,
        Syntax::Javascript => parsed(text, &tree_sitter_javascript::LANGUAGE.into(), javascript::read)?,
        Syntax::Typescript => parsed(&strip_types(text)?, &tree_sitter_javascript::LANGUAGE.into(), javascript::read)?,
        _ => Script::default(),
    };
    let comments = || text.lines().map(|line| line.trim_start().strip_prefix(comment));
    let header = header(comments())?;
    let is_key =
        |line: &str| ["input_schema:", "permissions:", "executor_id:"].iter().any(|key| line.trim().starts_with(key));
    if header.is_empty() && comments().take(HEADER_WITHIN).flatten().any(is_key) {
        script.warnings.push("keys in a comment count only between two `---` comment lines".into());
    }
    script.fields.extend(header);
    let opening = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("#!"));
    let opening = opening.map_while(|line| line.strip_prefix(comment)).map(str::trim);
    let is_pragma =
        |line: &str| ["-*-", "shellcheck ", "SPDX-", "@ts-", "eslint"].iter().any(|start| line.starts_with(start));
    let sentence = opening
        .take_while(|line| !matches!(*line, "---" | "/// script"))
        .find(|line| line.contains(char::is_alphabetic) && !is_pragma(line));
    script.summary = script.summary.or(sentence.map(String::from));
    Ok(script)
}

/// The YAML between two `---` comment lines.
fn header<'a>(mut comments: impl Iterator<Item = Option<&'a str>>) -> Result<Object, Problem> {
    let is_rule = |line: &str| line.trim() == "---";
    let Some(start) = comments.by_ref().take(HEADER_WITHIN).position(|line| line.is_some_and(is_rule)) else {
        return Ok(Object::new());
    };
    let mut closed = false;
    let lines: Vec<_> = comments
        .map_while(|line| line)
        .take_while(|line| {
            closed = is_rule(line);
            !closed
        })
        .collect();
    let is_key = |line: &&str| {
        let key = line.split_once(':').map(|(key, _)| key.trim().to_lowercase()).unwrap_or_default();
        NAMES.iter().any(|(_, ours)| *ours == key)
            || ["name", "executor", "parameters", "config_schema"].contains(&key.as_str())
    };
    // People also draw rules around a title.
    if !lines.iter().any(is_key) {
        return Ok(Object::new());
    } else if !closed {
        return Err(Problem::new(start + 1, "the comment header is never closed", "End it with a `---` comment line."));
    }
    let indent = lines
        .iter()
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.len() - line.trim_start_matches([' ', '\t']).len())
        .min();
    let lines: Vec<_> = lines.iter().map(|line| line.get(indent.unwrap_or(0)..).unwrap_or("")).collect();
    yaml::mapping(&lines.join("\n"), start + 2)
}

/// Tree-sitter keeps its own stack, so no input can overflow ours.
fn parse(text: &str, language: &Language) -> Result<Tree, Problem> {
    let (mut parser, started) = (Parser::new(), Instant::now());
    parser.set_language(language).expect("the grammar fits the parser");
    let mut watch = |_: &_| {
        if started.elapsed() > PARSE_LIMIT { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut watch);
    let tree =
        parser.parse_with_options(&mut |at, _| text.as_bytes().get(at..).unwrap_or_default(), None, Some(options));
    tree.ok_or_else(|| {
        Problem::new(1, "the file takes too long to parse", "Check that it is source code, and split it.")
    })
}

fn first_error(mut node: Node<'_>) -> Option<Problem> {
    node.has_error().then_some(())?;
    while let Some(inner) = node.children(&mut node.walk()).find(Node::has_error) {
        node = inner;
    }
    Some(Problem::new(
        node.start_position().row + 1,
        "there is a syntax error",
        "Mend the code on or just before that line.",
    ))
}

fn parsed(text: &str, language: &Language, read: fn(Node<'_>, &mut Literals<'_>) -> Script) -> Result<Script, Problem> {
    let (tree, mut literals) = (parse(text, language)?, Literals::new(text));
    let mut script = read(tree.root_node(), &mut literals);
    script.warnings.extend(slips(literals.names(), &NAMES.map(|(name, _)| name)));
    for (name, key) in NAMES {
        match literals.take(name) {
            Some(Ok(value)) => drop(script.fields.insert(key.into(), value)),
            Some(Err((line, why))) => {
                let remedy = "Write it with only strings, numbers, booleans, lists and mappings: it is read without running the file.";
                script.problems.push(Problem::new(line, format!("`{name}` {why}"), remedy));
            }
            None => {}
        }
    }
    script.problems.extend(first_error(tree.root_node()));
    Ok(script)
}

/// A node's children, less comments.
fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}
