//! JavaScript: exported functions, described by their JSDoc.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use lilux::Result;
use rye::extension::Files;
use serde_json::{Value, json};
use tree_sitter::{Node, ParseOptions, Parser};

use super::{Entry, Interface, Script};
use crate::{import::Importer, pattern};

const PARSE_LIMIT: Duration = Duration::from_secs(3);

fn parts(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.is_extra()).collect()
}

fn is_function(node: Node<'_>) -> bool {
    node.kind().contains("function") || node.kind() == "method_definition"
}

/// The error is a line, and what is wrong there.
pub(super) fn read(text: &str) -> Result<Interface, (usize, String)> {
    let (mut parser, started) = (Parser::new(), Instant::now());
    parser.set_language(&tree_sitter_javascript::LANGUAGE.into()).expect("the grammar fits the parser");
    let mut watch =
        |_: &_| if started.elapsed() > PARSE_LIMIT { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let options = Some(ParseOptions::new().progress_callback(&mut watch));
    let tree = parser.parse_with_options(&mut |at, _| text.as_bytes().get(at..).unwrap_or_default(), None, options);
    let tree = tree.ok_or((1, "the file takes too long to parse".into()))?;
    let mut node = tree.root_node();
    if node.has_error() {
        while let Some(inner) = node.children(&mut node.walk()).find(Node::has_error) {
            node = inner;
        }
        return Err((node.start_position().row + 1, "there is a syntax error".into()));
    }

    let source = |node: Node<'_>| &text[node.byte_range()];
    let comment = |node: Node<'_>| node.prev_sibling().filter(|before| before.kind() == "comment").map_or("", source);
    // Each function with its comment, by its name in the file; and each export with that name.
    let (mut defined, mut exported) = (HashMap::new(), Vec::new());
    let mut interface = Interface::default();
    for statement in parts(tree.root_node()) {
        let is_export = statement.kind() == "export_statement";
        let is_wrapped = is_export || statement.kind() == "expression_statement";
        let inner = parts(statement).first().copied().filter(|_| is_wrapped).unwrap_or(statement);
        let (target, value) =
            (inner.child_by_field_name("left").map_or("", source), inner.child_by_field_name("right"));
        let named = |member: Node<'_>| {
            let name = ["name", "key"].iter().find_map(|field| member.child_by_field_name(field)).unwrap_or(member);
            source(name).trim_matches(['"', '\''])
        };
        let members = match (inner.kind(), value) {
            _ if is_export && source(statement).starts_with("export default") && inner.kind() != "object" => {
                vec![("default", inner, statement, true)]
            }
            ("function_declaration", _) => vec![(named(inner), inner, statement, is_export)],
            ("lexical_declaration" | "variable_declaration", _) => parts(inner)
                .into_iter()
                .map(|declarator| {
                    (
                        named(declarator),
                        declarator.child_by_field_name("value").unwrap_or(declarator),
                        statement,
                        is_export,
                    )
                })
                .collect(),
            ("export_clause", _) => (parts(inner).into_iter())
                .filter_map(|specifier| {
                    Some((
                        specifier.child_by_field_name("alias").map_or(named(specifier), source),
                        specifier.child_by_field_name("name")?,
                        specifier,
                        true,
                    ))
                })
                .collect(),
            ("object", _) | (_, Some(_))
                if is_export || (target == "module.exports" && value.is_some_and(|node| node.kind() == "object")) =>
            {
                let members = parts(value.unwrap_or(inner)).into_iter();
                members
                    .map(|member| (named(member), member.child_by_field_name("value").unwrap_or(member), member, true))
                    .collect()
            }
            (_, Some(value)) if target == "module.exports" => vec![("default", value, statement, true)],
            (_, Some(value)) if let Some(name) = target.trim_start_matches("module.").strip_prefix("exports.") => {
                vec![(name, value, statement, true)]
            }
            (kind, _) => {
                interface.is_program |=
                    !["import_statement", "class_declaration", "string", "hash_bang_line"].contains(&kind);
                Vec::new()
            }
        };
        for (name, value, holder, is_exported) in members {
            let local = if is_function(value) { name } else { source(value) };
            if is_function(value) {
                defined.insert(name, (value, comment(holder)));
            }
            exported.extend(is_exported.then_some((name, local)));
        }
    }
    for (name, local) in exported.into_iter().filter(|(name, _)| !name.starts_with('_')) {
        match defined.get(local).map(|(function, comment)| entry(name, *function, comment, text)) {
            Some(_) if name == "execute" => interface.is_tool = true,
            Some(Some(entry)) => interface.functions.push(entry),
            Some(None) => interface.skipped.push((name.into(), "one of its parameters has no name".into())),
            None => {}
        }
    }
    let first =
        tree.root_node().named_children(&mut tree.root_node().walk()).take(2).find(|node| node.kind() == "comment");
    let is_own = |first: &Node<'_>| {
        !interface.functions.is_empty() && defined.values().any(|(_, comment)| *comment == source(*first))
    };
    interface.description = first.filter(|first| !is_own(first)).map(|first| prose(source(first))).unwrap_or_default();
    interface.imports = imports(text);
    interface.is_server = text.contains("StdioServerTransport")
        && interface.imports.iter().any(|module| module.starts_with("@modelcontextprotocol/"));
    Ok(interface)
}

pub(super) fn imports(text: &str) -> Vec<String> {
    let all = pattern!(r#"(?:\bfrom|\bimport|\brequire)\s*\(?\s*["']([^"'\n]+)["']"#).captures_iter(text);
    all.map(|found| found[1].to_owned()).collect()
}

fn lines(comment: &str) -> impl Iterator<Item = &str> {
    comment.trim_end_matches("*/").lines().map(|line| line.trim().trim_start_matches(['/', '*']).trim())
}

fn prose(comment: &str) -> String {
    let text = lines(comment).take_while(|line| !line.starts_with('@')).collect::<Vec<_>>().join("\n");
    text.split(" @").next().unwrap_or_default().trim().into()
}

fn schema_of(written: &str) -> Value {
    let written = written.trim().trim_start_matches("...").trim_end_matches('=');
    let choices: Vec<_> = written.split('|').map(str::trim).collect();
    if let Some(inner) = written
        .strip_suffix("[]")
        .or(pattern!(r"^Array\.?<(.*)>$").captures(written).map(|found| found.extract::<1>().1[0]))
    {
        return json!({"type": "array", "items": if inner.len() < 80 { schema_of(inner) } else { json!({}) }});
    } else if choices.iter().all(|choice| choice.starts_with(['"', '\''])) {
        return json!({"type": "string", "enum": choices.iter().map(|choice| choice.trim_matches(['"', '\''])).collect::<Value>()});
    }
    match written.to_lowercase().as_str() {
        kind @ ("string" | "number" | "boolean" | "object" | "array" | "integer") => json!({"type": kind}),
        kind if kind.starts_with(['{']) || kind.starts_with("record<") || kind.starts_with("object<") => {
            json!({"type": "object"})
        }
        _ => json!({}),
    }
}

/// Its `call` lists its arguments: a name, `...name`, or the list of a mapping's keys.
fn entry(name: &str, function: Node<'_>, comment: &str, text: &str) -> Option<Entry> {
    let source = |node: Node<'_>| &text[node.byte_range()];
    let tags = lines(comment).collect::<Vec<_>>().join(" ");
    let tags =
        pattern!(r"@param\s+(?:\{((?:[^{}]|\{[^{}]*\})*)\}\s*)?(\[?)([A-Za-z0-9_$.]+)(?:=[^\]]*)?\]?\s*-?\s*([^@]*)")
            .captures_iter(&tags)
            .collect::<Vec<_>>();
    let (mut schema, mut required) = (json!({"properties": {}}), Vec::new());
    let mut add = |name: &str, default: Option<Node<'_>>, is_optional: bool| {
        let tag = tags.iter().find(|tag| tag[3].rsplit('.').next() == Some(name));
        let written = tag.and_then(|tag| tag.get(1)).map_or("", |found| found.as_str());
        let value: Option<Value> =
            default.and_then(|node| serde_json::from_str(&source(node).replace('\'', "\"")).ok());
        let implied = value.as_ref().map(|value| {
            if value.is_string() {
                "string"
            } else if value.is_number() {
                "number"
            } else if value.is_boolean() {
                "boolean"
            } else {
                ""
            }
        });
        let mut property = schema_of(if written.is_empty() { implied.unwrap_or_default() } else { written });
        if written.starts_with("...") {
            property = json!({"type": "array", "items": property});
        }
        tag.map(|tag| tag[4].trim())
            .filter(|about| !about.is_empty())
            .into_iter()
            .for_each(|about| property["description"] = about.into());
        value.into_iter().for_each(|value| property["default"] = value);
        let is_marked = tag.is_some_and(|tag| !tag[2].is_empty()) || written.ends_with('=');
        required.extend((default.is_none() && !is_optional && !is_marked).then(|| name.to_owned()));
        schema["properties"][name] = property;
    };
    let split = |node| {
        let field = |name| Node::child_by_field_name(&node, name);
        let value = field("value").unwrap_or(node);
        (field("key").or(field("left")).unwrap_or(node), value.child_by_field_name("right"))
    };
    let parameters = function
        .child_by_field_name("parameters")
        .map(parts)
        .or(function.child_by_field_name("parameter").map(|only| vec![only]));
    let mut call = Vec::new();
    for (pattern, default) in parameters.unwrap_or_default().into_iter().map(split) {
        call.push(match pattern.kind() {
            "identifier" | "rest_pattern" => {
                add(source(pattern).trim_start_matches("..."), default, pattern.kind() != "identifier");
                json!(source(pattern))
            }
            "object_pattern" => {
                let keys: Vec<_> =
                    parts(pattern).into_iter().filter(|part| part.kind() != "rest_pattern").map(split).collect();
                keys.iter().for_each(|(key, value)| add(source(*key), *value, default.is_some()));
                keys.iter().map(|(key, _)| source(*key)).collect()
            }
            _ => return None,
        });
    }
    schema["required"] = required.into();
    let description =
        Some(prose(comment)).filter(|text| !text.is_empty()).unwrap_or_else(|| format!("Call the function {name}"));
    Some(Entry { name: name.into(), description, schema, call: call.into() })
}

/// Says how Node is to read the files, and returns the packages that they import and that a
/// `package.json` beside them declares.
pub(super) fn package(
    script: &Script<'_>,
    imports: &[String],
    files: &mut Files,
    importer: &Importer<'_>,
) -> Result<Vec<String>> {
    let beside = script.path.with_file_name("package.json");
    let is_bare = |import: &&String| !import.starts_with(['.', '/']) && !import.starts_with("node:");
    let mut manifest = files.get("src/package.json").cloned();
    if script.is_local && beside.is_file() && imports.iter().any(|import| is_bare(&import)) {
        importer.admit(&beside)?;
        manifest = Some(importer.read(&beside)?);
    }
    let manifest: Value = manifest.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let is_module = pattern!(r#"(?m)^\s*(import\s*[\w{*"']|export\s)"#).is_match(&script.text);
    let code: String = files
        .iter()
        .filter(|(path, _)| path.ends_with("js"))
        .map(|(_, bytes)| String::from_utf8_lossy(bytes))
        .collect();
    // The script may read its own `package.json`, for its version.
    let copied = files.get("src/package.json").and_then(|bytes| serde_json::from_slice::<lilux::Object>(bytes).ok());
    let mut package = Value::from(copied.unwrap_or_default());
    package["type"] = json!(if is_module { "module" } else { "commonjs" });
    files.insert("src/package.json".into(), package.to_string().into_bytes());
    let is_used = |name: &str| {
        ['"', '\''].iter().any(|quote| {
            [format!("{quote}{name}{quote}"), format!("{quote}{name}/")].iter().any(|spelling| code.contains(spelling))
        })
    };
    let declared = manifest["dependencies"].as_object().into_iter().flatten().filter(|(name, _)| is_used(name));
    Ok(declared.map(|(name, range)| format!("{name}@{}", range.as_str().unwrap_or("*"))).collect())
}
