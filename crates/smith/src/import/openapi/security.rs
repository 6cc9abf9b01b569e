//! From security schemes to a tool's `auth`, and the secrets that it names.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::schema::Spec;
use crate::import::{Import, Importer, secrets::variable_name};

/// How one scheme is met.
struct Way {
    /// Keys of `config`. Each secret is `${NAME}`.
    config: Value,
    /// Whether its secrets were named by the person, or can be found already.
    is_at_hand: bool,
}

pub(super) struct Credentials {
    ways: BTreeMap<String, Way>,
    /// For an API that says nothing of the secret which the person gave.
    fallback: Option<Value>,
}

impl Credentials {
    pub(super) fn new(spec: Spec<'_>, import: &Import, importer: &Importer<'_>) -> Self {
        let (document, recipe) = (spec.document, &import.recipe);
        let schemes =
            document["components"]["securitySchemes"].as_object().or(document["securityDefinitions"].as_object());
        let schemes: Vec<_> = schemes
            .into_iter()
            .flatten()
            .filter_map(|(name, scheme)| Some((name, spec.follow(scheme).ok()?)))
            .collect();
        let in_headers = json!(recipe.headers).to_string();
        let given: Vec<_> = recipe.secrets.iter().filter(|name| !in_headers.contains(&format!("${{{name}"))).collect();
        let vault = importer.call.library().vault(importer.space, &import.name);
        let is_set = |header: &str| recipe.headers.keys().any(|name| name.eq_ignore_ascii_case(header));

        // A given secret goes to the scheme that it is named after. The others are dealt out in order.
        let own_name = |scheme: &str| variable_name(&format!("{}_{scheme}", import.name));
        let is_named_after =
            |secret: &str, scheme: &str| secret.replace('_', "").contains(&variable_name(scheme).replace('_', ""));
        let mut spare =
            given.iter().filter(|secret| !schemes.iter().any(|(scheme, _)| is_named_after(secret, scheme))).peekable();
        let only = given.first().filter(|_| given.len() == 1 && spare.peek().is_some());
        let mut ways = BTreeMap::new();
        for (name, scheme) in &schemes {
            let (mut named, mut is_at_hand) = (given.iter().filter(|secret| is_named_after(secret, name)), true);
            let mut secret = |suffix: &str| {
                let chosen = named
                    .next()
                    .or(only.filter(|_| suffix.is_empty()))
                    .or_else(|| spare.next().filter(|_| only.is_none()));
                let usual = format!("{}{suffix}", own_name(name));
                is_at_hand &= chosen.is_some() || import.secrets.contains_key(&usual) || vault.has(&usual);
                format!("${{{}}}", chosen.map_or(&usual, |name| name))
            };
            let (kind, field) =
                (scheme["type"].as_str().unwrap_or_default(), scheme["name"].as_str().unwrap_or_default());
            let http_scheme = scheme["scheme"].as_str().unwrap_or_default().to_lowercase();
            let swaggers = scheme["tokenUrl"].as_str().filter(|_| scheme["flow"] == "application");
            let token_url = scheme["flows"]["clientCredentials"]["tokenUrl"].as_str().or(swaggers);
            let token_url = token_url.filter(|url| url.starts_with("http") && !url.contains('{') && only.is_none());
            let config = match (kind, scheme["in"].as_str(), http_scheme.as_str()) {
                ("apiKey", Some("header"), _) if is_set(field) => json!({}),
                ("apiKey", Some("header"), _) => json!({"headers": {field: secret("")}}),
                ("apiKey", Some("query"), _) => json!({"query": {field: secret("")}}),
                ("apiKey", Some("cookie"), _) => json!({"cookies": {field: secret("")}}),
                _ if is_set("authorization") => json!({}),
                ("basic", ..) | ("http", _, "basic") => {
                    json!({"auth": {"type": "basic", "username": secret("_USERNAME"), "password": secret("_PASSWORD")}})
                }
                ("oauth2", ..) if token_url.is_some() => {
                    let (id, key) = (secret("_CLIENT_ID"), secret("_CLIENT_SECRET"));
                    json!({"auth": {"type": "oauth2", "token_url": token_url, "client_id": id, "client_secret": key}})
                }
                ("oauth2" | "openIdConnect", ..) | ("http", _, "bearer") => {
                    json!({"auth": {"type": "bearer", "token": secret("")}})
                }
                _ => continue,
            };
            ways.insert((*name).clone(), Way { config, is_at_hand });
        }
        let bearer = |secret| json!({"auth": {"type": "bearer", "token": format!("${{{secret}}}")}});
        Self { ways, fallback: given.first().filter(|_| schemes.is_empty() && !is_set("authorization")).map(bearer) }
    }

    /// The keys of `config` that meet one of `requirements`: the first that is at hand, else the first.
    pub(super) fn meet(&self, requirements: &Value) -> Result<Vec<Value>, String> {
        let choices: Vec<_> = requirements.as_array().into_iter().flatten().filter_map(Value::as_object).collect();
        let is_optional = choices.iter().any(|choice| choice.is_empty());
        let known =
            |choice: &&&lilux::Object| !choice.is_empty() && choice.keys().all(|name| self.ways.contains_key(name));
        let is_at_hand = |choice: &&&lilux::Object| choice.keys().all(|name| self.ways[name].is_at_hand);
        let Some(choice) = choices.iter().filter(known).find(is_at_hand).or(choices.iter().find(known)) else {
            let is_open = choices.is_empty() || is_optional || self.fallback.is_some();
            let unknown = "its kind of authentication is not supported; --header can give the credentials";
            return if is_open { Ok(self.fallback.iter().cloned().collect()) } else { Err(unknown.into()) };
        };
        let config = |(name, scopes): (&String, &Value)| {
            let mut config = self.ways[name].config.clone();
            let scopes: Vec<_> = scopes
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .filter(|scope| !scope.contains('{'))
                .collect();
            if config["auth"]["type"] == "oauth2" && !scopes.is_empty() {
                config["auth"]["scope"] = scopes.join(" ").into();
            }
            let text = config.to_string();
            let lenient = is_optional.then(|| crate::pattern!(r"\$\{([A-Za-z0-9_]+)\}").replace_all(&text, "$${$1:-}"));
            lenient.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or(config)
        };
        Ok(choice.iter().map(config).collect())
    }
}
