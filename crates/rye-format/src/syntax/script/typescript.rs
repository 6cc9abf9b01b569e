//! TypeScript as JavaScript. Types become spaces, so that each line and column of the code stays where it was.

use std::ops::Range;

use lilux_core::Problem;
use tree_sitter::Node;

use super::{first_error, parse, parts};

/// Each of these is only about types, all the way down.
const TYPES: [&str; 9] = [
    "type_annotation",
    "type_parameters",
    "type_arguments",
    "type_predicate_annotation",
    "asserts_annotation",
    "implements_clause",
    "accessibility_modifier",
    "override_modifier",
    "readonly",
];
/// The same for whole statements and members.
const DECLARATIONS: [&str; 7] = [
    "interface_declaration",
    "type_alias_declaration",
    "ambient_declaration",
    "function_signature",
    "method_signature",
    "abstract_method_signature",
    "index_signature",
];
/// In these, `?` and `!` mark something as optional or as assigned.
const MARKED: [&str; 5] = [
    "optional_parameter",
    "public_field_definition",
    "method_definition",
    "variable_declarator",
    "non_null_expression",
];

/// A part of the text, and what comes at the start of the spaces that replace it.
type Edit = (Range<usize>, String);

/// Takes the types out. An import that is only of types must say `import type`, as Node itself requires.
pub fn strip_types(text: &str) -> Result<String, Problem> {
    let tree = parse(text, &tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into())?;
    first_error(tree.root_node()).map_or(Ok(()), Err)?;
    let (mut edits, mut pending) = (Vec::new(), vec![(tree.root_node(), "")]);
    while let Some((node, parent)) = pending.pop() {
        if look_at(node, parent, text, &mut edits)? {
            pending.extend(node.children(&mut node.walk()).map(|child| (child, node.kind())));
        }
    }
    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let (mut code, mut done) = (String::with_capacity(text.len()), 0);
    for (range, start) in edits.into_iter().filter(|(range, _)| range.end <= text.len()) {
        let gone = text.get(range.start.max(done)..range.end).unwrap_or_default();
        code.extend([text.get(done..range.start).unwrap_or_default(), &start]);
        let mut used = start.chars().count();
        code.extend(gone.chars().filter_map(|c| match c {
            '\n' | '\r' => Some(c),
            _ if used > 0 => {
                used -= 1;
                None
            }
            _ => Some(' '),
        }));
        done = done.max(range.end);
    }
    Ok(code + &text[done..])
}

/// Adds the edits for `node` itself, and returns whether its children are to be looked at.
fn look_at(node: Node<'_>, parent: &str, text: &str, edits: &mut Vec<Edit>) -> Result<bool, Problem> {
    let has = |kind: &str| node.children(&mut node.walk()).any(|child| child.kind() == kind && !child.is_named());
    let field = |name: &str| node.child_by_field_name(name);
    let with_comma =
        || node.start_byte()..node.next_sibling().filter(|next| next.kind() == ",").unwrap_or(node).end_byte();
    let is_type = |inner: Node<'_>| DECLARATIONS.contains(&inner.kind());
    // A semicolon keeps the statements on both sides of a declaration apart.
    let (range, start) = match node.kind() {
        _ if is_type(node) => (node.byte_range(), ";".into()),
        "export_statement" if has("type") || field("declaration").is_some_and(is_type) => {
            (node.byte_range(), ";".into())
        }
        "import_statement" if has("type") => (node.byte_range(), ";".into()),
        "public_field_definition" if has("declare") || has("abstract") => (node.byte_range(), ";".into()),
        "import_specifier" | "export_specifier" if has("type") => (with_comma(), String::new()),
        "required_parameter" if field("pattern").is_some_and(|name| name.kind() == "this") => {
            (with_comma(), String::new())
        }
        "abstract" if parent == "abstract_class_declaration" => (node.byte_range(), String::new()),
        "?" | "!" if MARKED.contains(&parent) => (node.byte_range(), String::new()),
        // JavaScript allows no line break before an arrow, so the closing bracket moves down to it.
        "type_annotation" if parent == "arrow_function" && text[node.byte_range()].contains('\n') => {
            let bracket = node.prev_sibling().unwrap_or(node).end_byte() - 1;
            edits.push((bracket..node.end_byte(), String::new()));
            (node.end_byte()..node.end_byte(), ")".into())
        }
        kind if TYPES.contains(&kind) => (node.byte_range(), String::new()),
        "as_expression" | "satisfies_expression" => {
            let value = parts(node).first().map_or(node.end_byte(), Node::end_byte);
            edits.push((value..node.end_byte(), String::new()));
            return Ok(true);
        }
        "method_definition" => {
            edits.extend(assigned_parameters(node, text));
            return Ok(true);
        }
        "enum_declaration" => (node.byte_range(), enumeration(node, text)),
        "internal_module" | "module" | "import_alias" | "import_require_clause" | "decorator" if node.is_named() => {
            let remedy = "Use `import` and `export`, and plain functions.";
            return Err(Problem::new(
                node.start_position().row + 1,
                "namespaces, `import =` and decorators need a compiler",
                remedy,
            ));
        }
        _ => return Ok(true),
    };
    edits.push((range, start));
    Ok(false)
}

/// A constructor's `private name` also sets `this.name`, right after any call of `super`.
fn assigned_parameters(method: Node<'_>, text: &str) -> Option<Edit> {
    let is_property = |parameter: &Node<'_>| {
        parameter
            .children(&mut parameter.walk())
            .any(|child| ["accessibility_modifier", "readonly"].contains(&child.kind()))
    };
    let names = parts(method.child_by_field_name("parameters")?).into_iter().filter(is_property);
    let names = names.filter_map(|parameter| Some(&text[parameter.child_by_field_name("pattern")?.byte_range()]));
    let (code, body) =
        (String::from_iter(names.map(|name| format!(";this.{name} = {name};"))), method.child_by_field_name("body")?);
    let call = parts(body).into_iter().find(|statement| text[statement.byte_range()].starts_with("super("));
    let at = call.map_or(body.start_byte() + 1, |call| call.end_byte());
    (!code.is_empty()).then_some((at..at, code))
}

/// An object that maps each name to its value, and each number back to its name.
fn enumeration(node: Node<'_>, text: &str) -> String {
    let words = |node: Node<'_>| text[node.byte_range()].replace(['\r', '\n'], " ");
    let mut code = String::new();
    for member in node.child_by_field_name("body").map(parts).unwrap_or_default() {
        let name = member.child_by_field_name("name").unwrap_or(member);
        let value = member.child_by_field_name("value").map_or_else(|| "$last + 1".into(), words);
        // A later member's value may name an earlier member.
        let (key, local) = match name.kind() {
            "string" => (words(name), String::new()),
            _ => (format!("\"{}\"", words(name)), format!("const {} = $last;", words(name))),
        };
        code +=
            &format!("$all[{key}] = $last = {value}; if (typeof $last === \"number\") $all[$last] = {key}; {local}");
    }
    let name = node.child_by_field_name("name").map(words).unwrap_or_default();
    format!("var {name} = (($all, $last) => {{ {code} return $all; }})({{}}, -1);")
}
