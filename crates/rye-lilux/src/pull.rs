//! `rye-lilux pull`: the line that a registry's page gives, to be pasted.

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
    #[serde(default)]
    with: Vec<Self>,
}

fn act(mut parameters: Value, call: &Call) -> Result<Value> {
    parameters.as_object_mut().into_iter().for_each(|all| all.retain(|_, value| !value.is_null()));
    Ok(call.run(Execute::bundled("core/registry", parameters))?.into_data())
}

/// Returns whether the person has now logged in.
fn log_in(call: &Call, terminal: &Terminal) -> Result<bool> {
    let state = |action: &str| act(json!({"action": action}), call).map(|data| Account::deserialize(data).ok());
    if !terminal.is_at_hand() || !matches!(state("whoami")?, Some(Account::LoggedOut { .. })) {
        return Ok(false);
    } else if let Some(Account::Pending { verification_uri, user_code, .. }) = state("login")? {
        let page = visible(&verification_uri);
        terminal.tell(&format!(
            "No such item is public. To log in, approve the code {user_code} here, or else press Ctrl-C:\n{page}"
        ));
    }
    while matches!(state("login")?, Some(Account::Pending { .. })) {}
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
    for Pulled { id, r#type, version, source, warnings, replaced_copy, .. } in [&pulled].into_iter().chain(&pulled.with)
    {
        lines.push(format!("Pulled the {type} {id} {version} into the {source} space."));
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
