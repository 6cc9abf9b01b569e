//! The steps that the server runs itself. A value never becomes part of a command or a request
//! here: it becomes a parameter, which the primitive escapes for its place.

use std::sync::LazyLock;

use lilux_core::{
    Object, Part, Problem,
    chain::{HTTP, SUBPROCESS},
    json::strings,
};
use regex::Regex;
use serde_json::{Value, json};

use super::placeholders::{Piece, Values};
use crate::syntax::markup::Element;

/// What a typed step does.
pub enum Typed {
    /// A primitive, and its configuration with the directive's placeholders still in it.
    Part(&'static str, Value),
    /// A call of a tool.
    Tool {
        /// Its id.
        id: String,
        /// Each parameter's name and text.
        parameters: Vec<(String, String)>,
    },
}

fn named(step: Element<'_>, tag: &str) -> Result<Vec<(String, String)>, Problem> {
    let pair = |child: Element<'_>| {
        let nameless = || Problem::new(child.line(), format!("a <{tag}> has no name"), r#"Add name="…"."#);
        Ok((child.attribute("name").ok_or_else(nameless)?, child.attribute("value").unwrap_or_else(|| child.text())))
    };
    step.children().filter(|child| child.is(tag)).map(pair).collect()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

const PLACEHOLDER: &str = r"\{(?:input:|step:)[^{}]*\}|\$\{inputs\.[^{}]*\}|\{\w+\}";

fn command(line: &str) -> Result<Value, &'static str> {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?:^|[^$])(?:{PLACEHOLDER})")));
    static SHELL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?:^|[\s;&|(/])(?:(?:ba|da|z|k)?sh(?:\s+-\w+)*\s+-\w*c|eval)\s|\|\s*(?:ba|da|z|k)?sh\s*(?:$|[;&|])")
    });
    let words = shlex::split(line).unwrap_or_default();
    let (shell, script) = match &words[..] {
        [shell, flag, script] if ["sh", "bash"].contains(&shell.as_str()) && flag == "-c" => (&**shell, &**script),
        _ => ("sh", line),
    };
    if VALUE.is_match(script) && SHELL.is_match(script) {
        return Err("a second shell would read this command's values as code");
    }
    Ok(json!({"command": shell, "args": ["-c", script], "parse_output": false}))
}

/// JSON becomes a mapping or a list, in which each value keeps to its place, quoted or not.
fn body(text: String) -> Value {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#""(?:[^"\\]|\\.)*"|({PLACEHOLDER})"#)));
    let quote =
        |found: &regex::Captures<'_>| found.get(1).map_or(found[0].into(), |bare| json!(bare.as_str()).to_string());
    let parsed = serde_json::from_str(&TOKEN.replace_all(&text, quote)).ok();
    parsed.filter(|value: &Value| value.is_object() || value.is_array()).unwrap_or(text.into())
}

fn rewritten(value: &Value, rewrite: &mut dyn FnMut(&str) -> String) -> Value {
    match value {
        Value::String(text) => rewrite(text).into(),
        Value::Array(all) => all.iter().map(|member| rewritten(member, rewrite)).collect(),
        Value::Object(all) => all.iter().map(|(key, member)| (key, rewritten(member, rewrite))).collect(),
        other => other.clone(),
    }
}

impl Typed {
    pub(super) fn of(step: Element<'_>) -> Result<Option<Self>, Problem> {
        let given = |name: &str| step.attribute(name).or_else(|| Some(step.child(name)?.text()));
        let required = |name: &str, value: Option<String>| {
            let absent =
                || Problem::new(step.line(), format!("the step has no `{name}`"), "Add it, or take `type` out.");
            value.filter(|text| !text.trim().is_empty()).ok_or_else(absent)
        };
        let (primitive, mut config) = match step.attribute("type").unwrap_or_default().trim().to_lowercase().as_str() {
            "tool" => {
                return Ok(Some(Self::Tool {
                    id: required("tool", given("tool"))?,
                    parameters: named(step, "param")?,
                }));
            }
            "command" => {
                if step.children().filter(|child| child.is("command")).count() > 1 {
                    return Err(Problem::new(step.line(), "the step has several commands", "Join them with &&."));
                }
                let line = given("command").or_else(|| step.children().next().is_none().then(|| step.text()));
                let remedy = "Write the inner command by itself: pipes and redirections work there.";
                let config = command(&required("command", line)?);
                (SUBPROCESS, config.map_err(|cause| Problem::new(step.line(), cause, remedy))?)
            }
            "http" => {
                let (method, fields) = (given("method"), Value::from_iter(named(step, "param")?));
                let headers = Value::from_iter(named(step, "header")?);
                let mut config = json!({"url": required("url", given("url"))?, "method": method, "headers": headers});
                let body = given("body").map(body);
                let takes_body =
                    method.is_some_and(|method| !["GET", "HEAD", "DELETE"].contains(&&*method.to_uppercase()));
                let has_fields = fields.as_object().is_some_and(|all| !all.is_empty());
                config[if takes_body && has_fields && body.is_none() { "body" } else { "query" }] = fields;
                body.into_iter().for_each(|body| config["body"] = body);
                (HTTP, config)
            }
            _ => return Ok(None),
        };
        if let Some(seconds) = step.attribute("timeout") {
            let wrong = |_| Problem::new(step.line(), "`timeout` is not a number", "Give it in seconds.");
            config["timeout"] = seconds.trim().parse::<f64>().map_err(wrong)?.into();
        }
        if let Some(codes) = step.attribute("ok_exit_codes") {
            let wrong =
                |_| Problem::new(step.line(), "`ok_exit_codes` is not a list of numbers", r#"Write it as "1, 5"."#);
            let codes = codes.split([',', ' ', '[', ']']).filter(|code| !code.is_empty()).map(str::parse::<i32>);
            config["ok_exit_codes"] = codes.collect::<Result<Vec<_>, _>>().map_err(wrong)?.into();
        }
        Ok(Some(Self::Part(primitive, config)))
    }

    /// Each of its texts in which a placeholder can stand.
    pub fn templates(&self) -> Vec<&str> {
        match self {
            Self::Part(_, config) => strings(config),
            Self::Tool { id, parameters } => {
                parameters.iter().map(|(_, value)| value).chain([id]).map(String::as_str).collect()
            }
        }
    }

    /// The tool that it names outright, and so may call.
    pub fn literal_tool(&self) -> Option<&str> {
        let Self::Tool { id, .. } = self else { return None };
        (!id.contains(['{', '*', '?', ':'])).then(|| id.trim())
    }

    /// Its use of a primitive, unless it calls a tool, and the first placeholder that has no value.
    pub fn part(&self, values: &Values<'_>) -> Option<(Part, Option<String>)> {
        let Self::Part(primitive, config) = self else { return None };
        let (mut parameters, mut missing) = (Object::new(), None);
        let mut spell = |before: &str, piece: Piece<'_>, is_alone: bool| match piece {
            Piece::Text(text) => text.to_owned(),
            // `${name}` is a shell's variable or a secret, even if an input has that name.
            Piece::Value(written, _) if before.ends_with('$') && !written.contains([':', '.']) => written.into(),
            Piece::Value(written, value) => {
                let name = format!("step_value_{}", parameters.len());
                missing = missing.take().or(value.is_none().then(|| written.to_owned()));
                // Only in JSON does a value keep its type.
                let printed = values.as_printed(written).filter(|_| *primitive == SUBPROCESS || !is_alone);
                parameters.insert(name.clone(), printed.map(Value::from).or(value).unwrap_or_default());
                format!("{{{name}}}")
            }
        };
        let config = rewritten(config, &mut |text| {
            let pieces = values.pieces(text);
            let is_alone = pieces.len() == 1;
            pieces.into_iter().fold(String::new(), |mut whole, piece| {
                let next = spell(&whole, piece, is_alone);
                whole += &next;
                whole
            })
        });
        Some((Part { primitive, config: config.as_object().cloned().unwrap_or_default(), parameters }, missing))
    }

    /// For a dry run.
    pub fn describe(&self, values: &Values<'_>) -> Value {
        match self {
            Self::Part(SUBPROCESS, config) => {
                let quote = |piece| match piece {
                    Piece::Text(text) | Piece::Value(text, None) => text.to_owned(),
                    Piece::Value(written, _) => shlex::try_quote(&values.fill(written)).unwrap_or_default().into(),
                };
                let line = values.pieces(config["args"][1].as_str().unwrap_or_default());
                json!({"type": "command", "command": line.into_iter().map(quote).collect::<String>()})
            }
            Self::Part(_, config) => {
                json!({"type": "http", "request": rewritten(config, &mut |text| values.fill(text))})
            }
            Self::Tool { id, parameters } => {
                let filled: Value = parameters.iter().map(|(name, text)| (name, values.fill(text))).collect();
                json!({"type": "tool", "tool": values.fill(id), "parameters": filled})
            }
        }
    }
}
