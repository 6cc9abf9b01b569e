//! Which provider and model a request goes to.

use lilux::{Call, Chain, Code, Error, Result};
use serde_json::json;

use super::{Model, Provider, Settings};

/// What a caller says of the model. All of it may be left to the settings.
#[derive(Default)]
pub(crate) struct Wish<'a> {
    pub(crate) provider: Option<&'a str>,
    pub(crate) model: Option<&'a str>,
    pub(crate) tier: Option<&'a str>,
    /// The provider and the model of the thread above.
    pub(crate) inherited: Option<(&'a String, &'a String)>,
}

pub(crate) struct Choice {
    pub(crate) provider: String,
    pub(crate) name: String,
    pub(crate) model: Model,
}

/// When no provider is named, the first by rank is taken of which one of these variables is set.
#[derive(serde::Deserialize)]
struct Chosen {
    rank: u32,
    by: Vec<String>,
}

fn bundled(call: &Call) -> impl Iterator<Item = &str> {
    let ids = call.library().bundled().filter_map(|path| path.strip_prefix("tools/")?.strip_suffix(".yaml"));
    ids.filter(|id| id.starts_with("llm/"))
}

fn provider(id: &str, call: &Call) -> Result<Chain> {
    let id = if id.contains('/') { id.into() } else { format!("llm/{}", id.to_lowercase()) };
    let (chain, _) = call.examine(&call.library().find(Some("tool"), &id, None)?)?;
    if chain.links().iter().any(|link| link.definition.executor.as_deref() == Some(super::PRIMITIVE)) {
        return Ok(chain);
    }
    let hint =
        format!("Use one of {}, or a tool that has one as its executor.", Vec::from_iter(bundled(call)).join(", "));
    Err(Error::parameters(format!("`{id}` is not a provider."), hint))
}

/// The first bundled provider that the person has set a variable for.
fn usual(call: &Call) -> Result<Chain> {
    let library = call.library();
    let candidate = |id| {
        let item = library.find(Some("tool"), id, None).ok()?;
        let chosen: Chosen = serde_json::from_value(library.define(&item).ok()?.config.shift_remove("chosen")?).ok()?;
        Some((chosen, item))
    };
    let mut candidates = Vec::from_iter(bundled(call).filter_map(candidate));
    candidates.sort_by_key(|(chosen, _)| chosen.rank);
    match candidates.iter().find(|(chosen, item)| chosen.by.iter().any(|name| library.vault_of(item).has(name))) {
        Some((_, item)) => provider(item.id().as_str(), call),
        None => {
            let names = Vec::from_iter(candidates.iter().flat_map(|(chosen, _)| chosen.by.clone())).join(", ");
            let hint = format!(
                "Ask the person to set one of {names}, as with: {}",
                library.spell_command(&["secret", "set", "NAME"])
            );
            Err(Error::new(Code::Failed, "No provider has a key.", hint))
        }
    }
}

/// The provider and the model: as given, or by the tier's setting, or the parent's, or the provider's for that tier.
pub(crate) fn choose(wish: Wish<'_>, call: &Call) -> Result<Choice> {
    let settings = Settings::read(call.library())?;
    let named = wish.provider.map(|id| provider(id, call)).transpose()?;
    let id_of = |chain: &Chain| chain.head().item.id().to_string();
    let fits = |id: Option<&String>| {
        named
            .as_ref()
            .zip(id)
            .is_none_or(|(named, id)| provider(id, call).is_ok_and(|found| id_of(&found) == id_of(named)))
    };
    let set = |tier: &str| {
        settings.tiers.get(tier).map(|choice| (choice.provider.as_ref().or(settings.provider.as_ref()), &choice.model))
    };
    let choices =
        [wish.tier.and_then(set), wish.inherited.map(|(provider, model)| (Some(provider), model)), set("default")];
    let choice = choices.into_iter().flatten().find(|(id, _)| fits(*id));
    let chain = match (named.clone(), choice.and_then(|(id, _)| id).or(settings.provider.as_ref())) {
        (Some(chain), _) => chain,
        (None, Some(id)) => provider(id, call)?,
        (None, None) => usual(call)?,
    };
    let (id, provider) = (id_of(&chain), Provider::of(&chain, call.library())?);
    let own = wish.tier.and_then(|tier| provider.tiers.get(tier)).or(provider.tiers.get("default"));
    let name = wish.model.or(choice.map(|(_, model)| model).or(own).map(String::as_str)).ok_or_else(|| {
        let setting = json!({"threads": {"tiers": {"default": {"provider": id, "model": "NAME"}}}});
        Error::parameters(
            format!("`{id}` has no default model."),
            format!("Name the model, or put it in config.yaml: {setting}"),
        )
    })?;
    Ok(Choice { provider: id, name: name.into(), model: provider.model(name, &settings) })
}
