//! The top level of a JavaScript file, as a module or as CommonJS.

use lilux_core::Problem;
use tree_sitter::Node;

use super::{Literals, Script, parts};
use crate::syntax::line_at;

pub(super) fn read(program: Node<'_>, literals: &mut Literals<'_>) -> Script {
    let comment = program
        .named_children(&mut program.walk())
        .take(8)
        .map(|node| literals.text(node))
        .find(|text| text.starts_with("/*"));
    let mut script = Script { summary: comment.and_then(block_comment), ..Script::default() };
    let mut exported = Vec::new();
    for statement in parts(program) {
        let is_export = statement.kind() == "export_statement";
        script.is_module |= is_export || statement.kind() == "import_statement";
        let inner = match statement.kind() {
            "export_statement" | "expression_statement" => parts(statement).first().copied().unwrap_or(statement),
            _ => statement,
        };
        let field = |name| inner.child_by_field_name(name);
        let is_function = |node: Node<'_>| node.kind().contains("function");
        let is_default = is_export && literals.text(statement).starts_with("export default") && is_function(inner);
        let is_module = field("left").is_some_and(|target| literals.text(target) == "module.exports");
        exported.extend((is_default || (is_module && field("right").is_some_and(is_function))).then_some("execute"));
        let mut members = Vec::new();
        match (inner.kind(), field("left").map(|target| literals.text(target))) {
            ("lexical_declaration" | "variable_declaration" | "export_clause" | "object", _) => members = parts(inner),
            ("function_declaration", _) => members.push(inner),
            ("assignment_expression", Some("module.exports")) => {
                members = field("right").map(parts).unwrap_or_default()
            }
            ("assignment_expression", Some(target)) => {
                if let Some((name, value)) =
                    target.trim_start_matches("module.").strip_prefix("exports.").zip(field("right"))
                {
                    literals.assign(name, value);
                    exported.push(name);
                }
            }
            _ => {}
        }
        for member in members {
            let name =
                ["alias", "name", "key"].iter().find_map(|field| member.child_by_field_name(field)).unwrap_or(member);
            let name = literals.text(name).trim_matches(['"', '\'']);
            member.child_by_field_name("value").into_iter().for_each(|value| literals.assign(name, value));
            exported.extend((is_export || inner.kind() == "assignment_expression").then_some(name));
        }
    }
    script.has_execute = Some(exported.contains(&"execute"));
    let source = literals.text(program);
    if let Some(at) = source
        .find("function execute(")
        .filter(|_| !exported.contains(&"execute") && source.matches("execute").count() == 1)
    {
        let line = program.start_position().row + line_at(source, at);
        script.problems.push(Problem::new(line, "`execute` is neither exported nor called", "Put `export` before it."));
    }
    script
}

fn block_comment(text: &str) -> Option<String> {
    let lines =
        text.trim_start_matches('/').trim_end_matches('/').lines().map(|line| line.trim().trim_matches('*').trim());
    let text = lines.take_while(|line| !line.starts_with('@')).collect::<Vec<_>>().join("\n");
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
