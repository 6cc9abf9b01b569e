//! Code Mode: a JavaScript function body that calls library tools. Only its result and logs go back.

mod engine;
mod message;
mod names;
mod pool;
mod script;
mod typescript;

use std::time::Duration;

use lilux::{
    Call, Caveat, Chain, Context, Error, Needs, Object, Permissions, Primitive, Result, Run, Sandbox, reply::Executed,
    request::Execute,
};
use serde_json::{Value, json};

use self::script::Script;

const MAX_SECONDS: f64 = 3600.0;

pub(crate) fn register(context: &mut Context) {
    context.worker(pool::WORKER, engine::serve);
    context.primitive("primitives/code", CodeMode);
}

struct CodeMode;

/// `core/code` takes its script as a parameter. Any other tool's script is its own file.
fn is_ad_hoc(chain: &Chain) -> bool {
    chain.head().item.space() == lilux::Space::Bundled && chain.head().item.id().as_str() == "core/code"
}

fn time_limit(seconds: Option<&Value>) -> Duration {
    Duration::from_secs_f64(seconds.and_then(Value::as_f64).unwrap_or(30.0).clamp(0.001, MAX_SECONDS))
}

impl Primitive for CodeMode {
    fn check(&self, chain: &Chain) -> Vec<lilux::Problem> {
        let mut others = chain.head().definition.permissions.clone();
        others.calls.clear();
        let remedy = "A script can only call tools: list those under `calls`, and take the other permissions out.";
        let line = chain.head().item.line_of("permissions");
        (!others.is_empty())
            .then(|| lilux::Problem::new(line, "it asks for more than `calls`", remedy))
            .into_iter()
            .collect()
    }

    /// Its `calls` only narrow what its caller could do, so nobody need approve them.
    fn imply(&self, _: &Chain, needs: &mut Needs, _: &Call) -> Result<()> {
        needs.permissions = Permissions::default();
        if !Sandbox::here().confines {
            needs.permissions.unconfined = true;
            needs.caveats.push(Caveat::EngineOnly);
        }
        Ok(())
    }

    fn run(&self, run: &Run<'_>, call: &Call) -> Result<Value> {
        let (chain, parameters) = (run.chain(), run.parameters());
        if is_ad_hoc(chain) {
            return ad_hoc(parameters, call);
        }
        let (head, limit) = (chain.head(), time_limit(chain.config().get("timeout")));
        let call = call.narrowed(head.item.id().as_str(), &head.definition.permissions);
        let finished = Script::run(head.item.text(), &parameters.clone().into(), limit, &call)?;
        finished.logs.iter().for_each(|line| call.exit().add_beside("stderr", format!("{line}\n").into()));
        Ok(finished.result)
    }
}

fn ad_hoc(parameters: &Object, call: &Call) -> Result<Value> {
    let mut data = json!({});
    if let Some(ids) = parameters.get("signatures").and_then(Value::as_array) {
        data["signatures"] = typescript::declarations(ids.iter().filter_map(Value::as_str), call)?.into();
    }
    let Some(code) = parameters.get("code").and_then(Value::as_str) else {
        let missing = || Error::parameters("There is no `code`.", "Give the body of a JavaScript function.");
        return if data.get("signatures").is_some() { Ok(data) } else { Err(missing()) };
    };
    let given = parameters.get("params").cloned().unwrap_or_else(|| json!({}));
    let finished = Script::run(code, &given, time_limit(parameters.get("timeout")), call)?;
    (data["result"], data["logs"]) = (finished.result, finished.logs.into());
    if let Some(save) = parameters.get("save") {
        // The script has run, so its result must come back even if saving it fails.
        let saved = call.run(saving(code, save, &finished.used, &given, parameters.get("timeout")));
        data["saved"] = saved.map_or_else(|error| error.to_json(), Executed::into_data);
    }
    Ok(data)
}

/// The call of `core/save` that makes the script a tool.
fn saving(code: &str, save: &Value, used: &[String], given: &Value, timeout: Option<&Value>) -> Execute {
    let calls = save.get("tools").cloned().unwrap_or_else(|| used.into());
    let kind = |value: &Value| match value {
        Value::Null => json!({}),
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::Number(_) => json!({"type": "number"}),
        Value::String(_) => json!({"type": "string"}),
        Value::Array(_) => json!({"type": "array"}),
        Value::Object(_) => json!({"type": "object"}),
    };
    let examples = || given.as_object().into_iter().flatten();
    let properties: Value = examples().map(|(name, value)| (name, kind(value))).collect();
    let implied = json!({"type": "object", "properties": properties, "required": Value::from_iter(examples().map(|(name, _)| name.as_str()))});
    let header = [
        ("description", save["description"].clone()),
        ("executor_id", "primitives/code".into()),
        ("input_schema", save.get("input_schema").cloned().unwrap_or(implied)),
        ("permissions", json!({"calls": calls})),
        ("config", json!({"timeout": time_limit(timeout).as_secs_f64()})),
    ];
    // JSON leaves U+2028 and U+2029 unescaped, and JavaScript would end the comment at them.
    let line = |(key, value): &(_, Value)| {
        format!("// {key}: {value}\n").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
    };
    let content = format!("// ---\n{}// ---\n{}\n", header.iter().map(line).collect::<String>(), code.trim_end());
    let mut parameters =
        json!({"item_type": "tool", "item_id": save["item_id"], "file_type": "js", "content": content});
    ["destination", "overwrite"]
        .into_iter()
        .filter(|key| save.get(key).is_some())
        .for_each(|key| parameters[key] = save[key].clone());
    Execute::bundled("core/save", parameters)
}
