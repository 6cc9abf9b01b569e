//! `rye-lilux pull`, which is the line that a registry's page gives, and `sync`.

use lilux::{Call, Code, Result, request::Execute, visible};
use rye::registry::Account;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{arguments::Pull, screen::one_line, terminal::Terminal};

#[derive(Deserialize)]
struct Pulled {
    id: String,
    r#type: String,
    version: String,
    source: String,
    #[serde(default)]
    warnings: Vec<String>,
    replaced_copy: Option<String>,
    changes: Vec<Value>,
    #[serde(default)]
    with: Vec<Self>,
}

fn act(mut parameters: Value, call: &Call) -> Result<Value> {
    parameters.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    Ok(call.run(Execute::bundled("core/registry", parameters))?.into_data())
}

/// Returns whether the person has now logged in.
fn log_in(call: &Call, terminal: &Terminal) -> Result<bool> {
    let state = |action: &str, wait: u32| {
        act(json!({"action": action, "wait": wait}), call).map(|data| Account::deserialize(data).ok())
    };
    if !terminal.is_at_hand() || !matches!(state("whoami", 0)?, Some(Account::LoggedOut { .. })) {
        return Ok(false);
    } else if let Some(Account::Pending { verification_uri, user_code, .. }) = state("login", 0)? {
        let page = visible(&verification_uri);
        terminal.tell(&format!(
            "No such item is public. To log in, approve the code {user_code} here, or else press Ctrl-C:\n{page}"
        ));
        while matches!(state("login", 60)?, Some(Account::Pending { .. })) {}
    }
    Ok(true)
}

pub(crate) fn run(pull: &Pull, call: &Call, terminal: &Terminal) -> Result<Vec<String>> {
    let (id, version) =
        pull.item.rsplit_once('@').filter(|(_, version)| version.starts_with(|c: char| c.is_ascii_digit())).unzip();
    let call = &pull.registry.iter().fold(call.clone(), |call, url| rye::registry::at(url, call));
    let parameters = json!({
        "action": "pull", "item_id": id.unwrap_or(&pull.item), "version": version, "item_type": pull.kind,
        "destination": pull.to, "overwrite": pull.overwrite, "accept_key": pull.accept_key,
    });
    let data = match act(parameters.clone(), call) {
        Err(error) if error.code() == Code::NotFound && log_in(call, terminal)? => act(parameters, call)?,
        outcome => outcome?,
    };
    let (pulled, mut lines) = (Pulled::deserialize(data).expect("it is the result of a pull"), Vec::new());
    for Pulled { id, r#type, version, source, warnings, replaced_copy, changes, .. } in
        [&pulled].into_iter().chain(&pulled.with)
    {
        lines.push(match changes.is_empty() {
            true => format!("The {source} space has the {type} {id} {version} already."),
            false => format!("Pulled the {type} {id} {version} into the {source} space."),
        });
        lines.extend(replaced_copy.iter().map(|copy| format!("  Yours is kept in {copy}")));
        lines.extend(warnings.iter().map(|warning| format!("  warning: {warning}")));
    }
    let is_unset = call.library().secrets().variable("RYE_REGISTRY_URL").is_none();
    let file = call.library().places().user.join(".env");
    lines.extend(
        pull.registry
            .iter()
            .filter(|_| is_unset)
            .map(|url| format!("To sync and search there, put RYE_REGISTRY_URL={url} in {}", file.display())),
    );
    Ok(lines.iter().map(|line| one_line(line)).collect())
}

pub(crate) fn sync(update: bool, space: Option<&str>, call: &Call) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Synced {
        items: Vec<Entry>,
        #[serde(default)]
        warnings: Vec<String>,
    }
    #[derive(Deserialize)]
    struct Entry {
        id: String,
        version: String,
        state: String,
        available: Option<String>,
    }
    let data = act(json!({"action": "sync", "update": update, "destination": space}), call)?;
    let Synced { items, warnings } = Synced::deserialize(data).expect("it is the result of a sync");
    if items.is_empty() {
        return Ok(vec!["Nothing was pulled here.".into()]);
    }
    let row = |Entry { id, version, state, available }| {
        [id, version, state, available.unwrap_or_default()].map(|cell| one_line(&cell))
    };
    let warnings = warnings.iter().map(|warning| one_line(&format!("warning: {warning}")));
    Ok(crate::screen::table(["ITEM", "VERSION", "STATE", "NEWER"], items.into_iter().map(row))
        .into_iter()
        .chain(warnings)
        .collect())
}
