//! A provider's file, as it applies on this machine.

use std::collections::BTreeMap;

use lilux::{Chain, Library, Object, Part, Problem, Result};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Model, Settings,
    model::Stated,
    wire::{LengthField, Wire},
};

/// The fields that the budget and the reading of a reply depend on.
const OUR_FIELDS: [&str; 10] = [
    "model",
    "messages",
    "input",
    "tools",
    "stream",
    "n",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "background",
];

#[derive(Deserialize)]
pub(super) struct Provider {
    pub(super) wire: Wire,
    /// With neither of these two set, nothing is sent.
    pub(super) key_variable: Option<String>,
    url_variable: Option<String>,
    /// For an address that is given without a scheme or a port, as Ollama's often is.
    default_port: Option<u16>,
    length_field: Option<LengthField>,
    #[serde(default)]
    pub(super) extra_body: Object,
    #[serde(default)]
    every_model: Stated,
    #[serde(default)]
    reports_cost: bool,
    #[serde(default)]
    pub(super) tiers: BTreeMap<String, String>,

    /// The HTTP primitive reads the rest.
    #[serde(skip)]
    config: Object,
    #[serde(skip)]
    pub(super) missing_key: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Variant {
    if_set: Option<String>,
    unless_set: Option<String>,
    r#use: Object,
}

pub(super) fn reserved_field(extra_body: &Object) -> Option<&str> {
    OUR_FIELDS.into_iter().find(|name| extra_body.contains_key(*name))
}

impl Provider {
    pub(super) fn of(chain: &Chain, library: &Library) -> Result<Self> {
        let vault = library.vault_of(&chain.head().item);
        Self::read(chain, &|name| vault.get(name)).map_err(|problem| chain.invalid(problem))
    }

    pub(super) fn read(chain: &Chain, value_of: &dyn Fn(&str) -> Option<String>) -> Result<Self, Problem> {
        // A file that builds on another and has its own address or key must not get the other's through a variant.
        let mut above =
            chain.links().iter().map(|link| &link.definition.config).take_while(|own| !own.contains_key("variants"));
        let is_its_own = above.any(|own| ["wire", "url", "auth"].iter().any(|key| own.contains_key(*key)));
        let variants = chain.setting::<Vec<Variant>>("variants")?.filter(|_| !is_its_own).unwrap_or_default();
        chain.setting::<Wire>("wire")?;
        let provider = Self::with(chain.config().clone(), variants, value_of)
            .map_err(|error| chain.problem("wire", format_args!("or a setting beside it is wrong: {error}")))?;
        match reserved_field(&provider.extra_body).or(reserved_field(&provider.every_model.extra_body)) {
            Some(name) => Err(chain.problem("extra_body", format_args!("cannot set `{name}`"))),
            None if provider.every_model.is_wrong() => {
                Err(chain.problem("every_model", "needs both `input` and `output`, and nothing below 0"))
            }
            None => Ok(provider),
        }
    }

    fn with(
        mut config: Object,
        variants: Vec<Variant>,
        value_of: &dyn Fn(&str) -> Option<String>,
    ) -> serde_json::Result<Self> {
        let url = config.get("url").and_then(Value::as_str).unwrap_or_default().to_owned();
        // A variable that only repeats the default address changes nothing.
        let is_default = |value: &String| url.contains(&format!(":-{}}}", value.trim_end_matches('/')));
        let given = |name: &String| value_of(name).filter(|value| !value.is_empty() && !is_default(value));
        for Variant { if_set, unless_set, r#use } in variants {
            if if_set.iter().all(|name| given(name).is_some()) && unless_set.iter().all(|name| given(name).is_none()) {
                config.extend(r#use);
            }
        }
        config.shift_remove("variants");
        let mut provider = Self::deserialize(&config)?;
        let address = provider.url_variable.as_ref().and_then(|name| Some((name, given(name)?)));
        if let (Some((name, host)), Some(port), Some((_, path))) =
            (&address, provider.default_port, url.split_once('}'))
            && !host.contains("://")
        {
            let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let port = if has_port { String::new() } else { format!(":{port}") };
            config["url"] = format!("http://${{{name}}}{port}{path}").into();
        }
        provider.missing_key = provider.key_variable.clone().filter(|name| address.is_none() && given(name).is_none());
        config.entry("content_type").or_insert_with(|| "application/json".into());
        config.insert("body".into(), "{request}".into());
        Ok(Self { config, ..provider })
    }

    pub(super) fn part(&self, body: String) -> Part {
        let parameters = Object::from_iter([("request".into(), body.into())]);
        Part { primitive: lilux::chain::HTTP, config: self.config.clone(), parameters }
    }

    pub(super) fn model(&self, name: &str, settings: &Settings) -> Model {
        Model::of(name, settings.models.get(name), &self.every_model, self.reports_cost)
    }

    /// OpenAI's reasoning models refuse `max_tokens`, and many other servers know nothing else.
    pub(super) fn length_field(&self, model: &Model) -> LengthField {
        self.length_field.unwrap_or(if model.is_openais {
            LengthField::MaxCompletionTokens
        } else {
            LengthField::MaxTokens
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundled(name: &str, variable: &str, value: &str) -> (Wire, Value) {
        let file = crate::LIBRARY.get_file(format!("tools/llm/{name}.yaml")).unwrap();
        let config = serde_saphyr::from_slice::<Value>(file.contents()).unwrap()["config"].take();
        let variants = Option::<Vec<Variant>>::deserialize(&config["variants"]).unwrap().unwrap_or_default();
        let value_of = |name: &str| (name == variable).then(|| value.to_owned());
        let provider = Provider::with(config.as_object().unwrap().clone(), variants, &value_of).unwrap();
        (provider.wire, provider.config["url"].clone())
    }

    #[test]
    fn openai_itself_gets_responses_and_any_other_address_chat_completions() {
        for (address, wire, path) in [
            ("", Wire::Responses, "}/responses"),
            ("https://api.openai.com/v1/", Wire::Responses, "}/responses"),
            ("http://localhost:8080/v1", Wire::Openai, "}/chat/completions"),
        ] {
            let found = bundled("openai", "OPENAI_BASE_URL", address);
            assert!(found.0 == wire && found.1.as_str().unwrap().ends_with(path), "{address}");
        }
    }

    #[test]
    fn ollamas_host_needs_neither_a_scheme_nor_a_port() {
        assert_eq!(bundled("ollama", "OLLAMA_HOST", "0.0.0.0").1, "http://${OLLAMA_HOST}:11434/api/chat");
        assert_eq!(bundled("ollama", "OLLAMA_HOST", "[::1]:9").1, "http://${OLLAMA_HOST}/api/chat");
    }
}
