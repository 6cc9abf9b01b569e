//! The top level of a Python file.

use tree_sitter::Node;

use super::{Literals, Script, parts};

pub(super) fn read(module: Node<'_>, literals: &mut Literals<'_>) -> Script {
    let mut script = Script { summary: docstring(module, literals), has_execute: Some(false), ..Script::default() };
    let mut statements = parts(module);
    statements.reverse();
    while let Some(statement) = statements.pop() {
        let statement = statement.child_by_field_name("definition").unwrap_or(statement);
        let expression =
            statement.named_child(0).filter(|_| statement.kind() == "expression_statement").unwrap_or(statement);
        let field = |name| expression.child_by_field_name(name);
        let defines_execute = match expression.kind() {
            "assignment" if let Some(changed) = field("left").and_then(|left| left.child_by_field_name("value")) => {
                literals.spoil(literals.text(changed).split('[').next().unwrap_or_default(), changed);
                false
            }
            "assignment" if statement.parent() != Some(module) => {
                field("left").is_some_and(|name| literals.text(name) == "execute")
            }
            "if_statement" | "elif_clause" | "else_clause" | "try_statement" | "except_clause" | "block" => {
                statements.extend(parts(statement).into_iter().rev());
                false
            }
            "assignment" => field("left").zip(field("right")).is_some_and(|(name, value)| {
                literals.assign(literals.text(name), value);
                literals.text(name) == "execute"
            }),
            "function_definition" if field("name").is_some_and(|name| literals.text(name) == "execute") => {
                script.summary = script.summary.or_else(|| docstring(field("body")?, literals));
                true
            }
            "import_from_statement" => {
                parts(statement).iter().skip(1).any(|name| literals.text(*name).rsplit(' ').next() == Some("execute"))
            }
            _ => false,
        };
        if defines_execute {
            script.has_execute = Some(true);
        }
    }
    script
}

fn docstring(block: Node<'_>, literals: &mut Literals<'_>) -> Option<String> {
    let first = block.named_children(&mut block.walk()).find(|child| child.kind() != "comment")?;
    // The parser may fold the docstring into a syntax error that follows it.
    let string =
        first.named_child(0).filter(|_| first.kind() == "expression_statement" || first.is_error()).unwrap_or(first);
    Some(
        literals
            .evaluate(string, 0)
            .ok()?
            .as_str()?
            .lines()
            .map(str::trim)
            .collect::<Vec<_>>()
            .join("\n")
            .trim()
            .into(),
    )
}
