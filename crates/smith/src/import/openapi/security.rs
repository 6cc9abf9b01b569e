//! From security schemes to a tool's `auth`, and the secrets that it names.
//!
//! An operation lists alternatives, each of which is a set of schemes that go together.

use std::collections::{BTreeMap, BTreeSet};

use lilux::{Object, Result};
use serde_json::{Value, json};

use super::{operation::Operation, schema::Spec};
use crate::{
    import::{Import, Importer, secrets},
    pattern, wrong,
};

/// What `--auth` takes for no credentials at all.
const NONE: &str = "none";

/// How one scheme is met.
struct Way {
    /// Keys of `config`. Each secret is `${NAME}`.
    config: Value,
    /// Whether its secrets were named by the person, or can be found already.
    is_at_hand: bool,
}

pub(super) struct Credentials {
    ways: BTreeMap<String, Way>,
    /// The schemes that the person has picked.
    picked: Vec<String>,
    has_secret: bool,
    /// What the description says of each secret's scheme, which may be how its value must be written.
    pub(super) about: BTreeMap<String, String>,
    /// What an operation gets that asks for nothing.
    for_open: Option<Object>,
    /// A bearer token, for an API that says nothing of the secret which the person gave.
    fallback: Option<Value>,
}

fn alternatives<'a>(operation: &Operation<'a>) -> Vec<&'a Object> {
    let requirements = operation.own.get("security").unwrap_or(&operation.spec.document["security"]);
    requirements.as_array().into_iter().flatten().filter_map(Value::as_object).collect()
}

fn is_open(operation: &Operation<'_>) -> bool {
    alternatives(operation).iter().all(|choice| choice.is_empty())
}

/// Only one scheme can have this header.
fn takes_authorization(config: &Value) -> bool {
    config.get("auth").is_some()
        || config["headers"]
            .as_object()
            .is_some_and(|all| all.keys().any(|name| name.eq_ignore_ascii_case("authorization")))
}

impl Credentials {
    pub(super) fn new(
        spec: Spec<'_>,
        operations: &[Operation<'_>],
        base: &str,
        import: &Import,
        importer: &Importer<'_>,
    ) -> Result<Self> {
        let (document, recipe) = (spec.document, &import.recipe);
        let declared = spec
            .follow(&document["components"])
            .and_then(|components| spec.follow(&components["securitySchemes"]))
            .ok();
        let schemes =
            declared.and_then(Value::as_object).or(document["securityDefinitions"].as_object()).into_iter().flatten();
        let mut schemes = Vec::from_iter(schemes.filter_map(|(name, scheme)| Some((name, spec.follow(scheme).ok()?))));
        let pick = |given: &str| {
            let known = schemes.iter().map(|(name, _)| name.as_str()).chain([NONE]);
            let hint = format!("Give one or more of: {}.", Vec::from_iter(known.clone()).join(", "));
            let found = known
                .clone()
                .find(|name| *name == given)
                .or_else(|| known.clone().find(|name| name.eq_ignore_ascii_case(given)));
            found.map(String::from).ok_or_else(|| wrong(format!("The API has no security scheme {given:?}."), hint))
        };
        let picked = recipe
            .auth
            .iter()
            .flat_map(|all| all.split([',', '+']))
            .map(|name| pick(name.trim()))
            .collect::<Result<Vec<_>>>()?;
        schemes.sort_by_key(|(name, _)| picked.iter().position(|picked| picked == *name).unwrap_or(usize::MAX));
        let together: BTreeSet<_> = operations
            .iter()
            .flat_map(alternatives)
            .filter(|choice| choice.len() > 1)
            .map(|choice| Vec::from_iter(choice.keys()))
            .collect();

        let in_headers = secrets::named(&json!(recipe.headers));
        let given: Vec<_> = recipe.secrets.iter().filter(|name| !in_headers.contains(name)).collect();
        let vault = importer.call.library().vault(importer.space, &import.name);
        let is_set = |header: &str| recipe.headers.keys().any(|name| name.eq_ignore_ascii_case(header));
        // A given secret goes to the scheme that it is named after. The others are dealt out in order.
        let is_named_after = |secret: &str, scheme: &str| {
            secret.replace('_', "").contains(&secrets::variable_name(scheme).replace('_', ""))
        };
        let is_meant = |scheme: &String| picked.is_empty() || picked.contains(scheme);
        let mut spare = given
            .iter()
            .filter(|secret| !schemes.iter().any(|(scheme, _)| is_meant(scheme) && is_named_after(secret, scheme)))
            .peekable();
        let only = given.first().filter(|_| given.len() == 1 && spare.peek().is_some());
        let (mut ways, mut about) = (BTreeMap::<String, Way>::new(), BTreeMap::new());
        for (name, scheme) in &schemes {
            let (kind, field) =
                (scheme["type"].as_str().unwrap_or_default(), scheme["name"].as_str().unwrap_or_default());
            // One secret can serve each of several alternatives, but not two keys that are sent together.
            let has_partner = |other: &String| {
                ways.get(other).is_some_and(|way| {
                    way.is_at_hand && way.config != json!({}) && (kind == "apiKey" || !takes_authorization(&way.config))
                })
            };
            let is_second = together.iter().any(|all| all.contains(name) && all.iter().any(|other| has_partner(other)));
            let (mut named, mut is_at_hand) =
                (given.iter().filter(|secret| is_meant(name) && is_named_after(secret, name)), true);
            let mut secret = |suffix: &str| {
                let chosen = named
                    .next()
                    .or(only.filter(|_| suffix.is_empty() && !is_second))
                    .or_else(|| spare.next().filter(|_| only.is_none()));
                let usual = format!("{}{suffix}", secrets::variable_name(&format!("{}_{name}", import.name)));
                is_at_hand &= chosen.is_some() || import.secrets.contains_key(&usual) || vault.has(&usual);
                format!("${{{}}}", chosen.map_or(&usual, |name| name))
            };
            let http_scheme = scheme["scheme"].as_str().unwrap_or_default();
            let swaggers = scheme["tokenUrl"].as_str().filter(|_| scheme["flow"] == "application");
            let token_url = scheme["flows"]["clientCredentials"]["tokenUrl"]
                .as_str()
                .or(swaggers)
                .filter(|url| !url.contains('{') && only.is_none());
            let token_url = token_url.and_then(|url| {
                url::Url::options().base_url(url::Url::parse(&format!("{base}/")).ok().as_ref()).parse(url).ok()
            });
            let config = match (kind, scheme["in"].as_str(), http_scheme.to_lowercase().as_str()) {
                ("apiKey", Some("header"), _) if is_set(field) => json!({}),
                ("apiKey", Some("header"), _) => json!({"headers": {field: secret("")}}),
                ("apiKey", Some("query"), _) => json!({"query": {field: secret("")}}),
                ("apiKey", Some("cookie"), _) => json!({"cookies": {field: secret("")}}),
                _ if is_set("authorization") => json!({}),
                ("basic", ..) | ("http", _, "basic") => {
                    json!({"auth": {"type": "basic", "username": secret("_USERNAME"), "password": secret("_PASSWORD")}})
                }
                ("oauth2", ..) if let Some(token_url) = token_url => {
                    let (id, key) = (secret("_CLIENT_ID"), secret("_CLIENT_SECRET"));
                    json!({"auth": {"type": "oauth2", "token_url": token_url.as_str(), "client_id": id, "client_secret": key}})
                }
                ("oauth2" | "openIdConnect", ..) | ("http", _, "bearer") => {
                    json!({"auth": {"type": "bearer", "token": secret("")}})
                }
                ("http", _, "token" | "apikey" | "key" | "ssws") => {
                    json!({"headers": {"Authorization": format!("{http_scheme} {}", secret(""))}})
                }
                _ => continue,
            };
            let said = scheme["description"].as_str().map(|text| crate::clip(text.trim(), 200));
            about.extend(secrets::named(&config).into_iter().filter_map(|secret| Some((secret, said.clone()?))));
            ways.insert((*name).clone(), Way { config, is_at_hand });
        }
        let bearer = |secret| json!({"auth": {"type": "bearer", "token": format!("${{{secret}}}")}});
        let fallback =
            given.first().filter(|_| schemes.is_empty() && picked.is_empty() && !is_set("authorization")).map(bearer);
        let mut credentials = Self { ways, picked, about, has_secret: !given.is_empty(), for_open: None, fallback };

        // Generated descriptions often call every operation open by mistake. A person who gives a secret means it to be sent.
        let is_mostly_open = 2 * operations.iter().filter(|operation| is_open(operation)).count() > operations.len();
        let set_of = |names: &[&String]| Object::from_iter(names.iter().map(|name| ((*name).clone(), json!([]))));
        let each = Vec::from_iter(schemes.iter().map(|(name, _)| set_of(&[name])));
        let usual = Vec::from_iter(
            document["security"].as_array().into_iter().flatten().filter_map(Value::as_object).chain(&each),
        );
        credentials.for_open = match &credentials.picked[..] {
            _ if !is_mostly_open => None,
            [] => credentials
                .choose(&usual)
                .filter(|choice| credentials.has_secret && credentials.is_at_hand(choice))
                .cloned(),
            picked => Some(set_of(&Vec::from_iter(picked.iter().filter(|name| credentials.ways.contains_key(*name))))),
        };
        Ok(credentials)
    }

    fn is_at_hand(&self, choice: &Object) -> bool {
        choice.keys().all(|name| self.ways[name].is_at_hand)
    }

    /// The fullest that the person has picked, else the first that is at hand, else the first that is partly.
    fn choose<'a>(&self, choices: &[&'a Object]) -> Option<&'a Object> {
        let known = choices
            .iter()
            .copied()
            .filter(|choice| !choice.is_empty() && choice.keys().all(|name| self.ways.contains_key(name)));
        known.min_by_key(|choice| {
            let picked = choice.keys().filter(|name| self.picked.contains(name)).count();
            (
                picked < choice.len(),
                std::cmp::Reverse(picked),
                !self.is_at_hand(choice),
                choice.keys().all(|name| !self.ways[name].is_at_hand),
            )
        })
    }

    /// The schemes that an operation is called with.
    fn of<'a>(&'a self, operation: &Operation<'a>) -> Option<&'a Object> {
        let chosen = if is_open(operation) { self.for_open.as_ref() } else { self.choose(&alternatives(operation)) };
        chosen.filter(|choice| !choice.is_empty() && self.picked != [NONE])
    }

    /// The keys of `config` that meet one of the operation's alternatives.
    pub(super) fn meet(&self, operation: &Operation<'_>) -> Result<Vec<Value>, String> {
        let is_optional = alternatives(operation).iter().any(|choice| choice.is_empty());
        let Some(choice) = self.of(operation) else {
            let may_lack = is_open(operation) || is_optional || self.fallback.is_some() || self.picked == [NONE];
            let unknown =
                "its kind of authentication is not supported; --auth none with --header can give the credentials";
            return if may_lack { Ok(self.fallback.iter().cloned().collect()) } else { Err(unknown.into()) };
        };
        let config = |(name, scopes): (&String, &Value)| {
            let mut config = self.ways[name].config.clone();
            let scopes = Vec::from_iter(
                scopes.as_array().into_iter().flatten().filter_map(Value::as_str).filter(|scope| !scope.contains('{')),
            );
            if config["auth"]["type"] == "oauth2" && !scopes.is_empty() {
                config["auth"]["scope"] = scopes.join(" ").into();
            }
            let text = config.to_string();
            let lenient = is_optional.then(|| pattern!(r"\$\{([A-Za-z0-9_]+)\}").replace_all(&text, "$${$1:-}"));
            lenient.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or(config)
        };
        let mut ordered = Vec::from_iter(choice);
        ordered.sort_by_key(|(name, _)| !self.ways[*name].is_at_hand);
        let (mut parts, mut is_taken) = (Vec::from_iter(ordered.into_iter().map(config)), false);
        parts.retain(|part| !takes_authorization(part) || !std::mem::replace(&mut is_taken, true));
        Ok(parts)
    }

    /// What was chosen and how to change it, wherever there was a choice or a secret goes unsent.
    pub(super) fn explain(&self, operations: &[Operation<'_>]) -> Vec<String> {
        let label = |choice: &Object| Vec::from_iter(choice.keys().map(|name| crate::clip(name, 40))).join("+");
        let mut counts = BTreeMap::<_, (usize, _)>::new();
        for operation in operations {
            let named = || {
                BTreeSet::from_iter(self.meet(operation).into_iter().flatten().flat_map(|part| secrets::named(&part)))
            };
            counts.entry(self.of(operation).map(label)).or_insert_with(|| (0, named())).0 += 1;
        }
        let offered = operations
            .iter()
            .flat_map(alternatives)
            .filter(|choice| !choice.is_empty() && choice.keys().all(|name| self.ways.contains_key(name)));
        let others = BTreeSet::from_iter(offered.map(label).filter(|name| !counts.contains_key(&Some(name.clone()))));
        let chosen = counts.iter().filter_map(|(label, (count, named))| {
            Some(format!(
                "{} ({}) for {count} operation(s)",
                label.as_ref()?,
                Vec::from_iter(named.iter().map(String::as_str)).join(", ")
            ))
        });
        let (chosen, mut notes) = (Vec::from_iter(chosen.take(6)).join("; "), Vec::new());
        if !others.is_empty() {
            let chosen = if chosen.is_empty() { "nothing" } else { &chosen };
            notes.push(format!(
                "It signs in with {chosen}. --auth picks another of: {}.",
                Vec::from_iter(others.into_iter().take(8)).join(", ")
            ));
        }
        let open = operations.iter().filter(|operation| is_open(operation)).count();
        match (&self.for_open, self.has_secret && self.fallback.is_none() && open > 0) {
            (Some(choice), _) if !choice.is_empty() => notes.push(format!(
                "{open} operation(s) say that they need no credentials. They are sent {} all the same.",
                label(choice)
            )),
            (_, true) => notes.push(format!(
                "{open} operation(s) say that they need no credentials, so the secret will not be sent to them."
            )),
            _ => {}
        }
        notes
    }
}
