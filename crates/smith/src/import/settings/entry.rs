//! One server's entry, by the meaning that its client gives each key.

use std::{collections::BTreeMap, path::Path};

use lilux::json::plain;
use lilux::{Code, Error, Result};
use serde_json::{Value, json};

use super::variables::{Scope, read_values};
use crate::{
    clients::{Meaning, Place},
    import::{Import, Importer, server::Server},
};

const MAX_SECONDS: f64 = 86_400.0;

/// Each known key with its value. The names of the others go to `unknown`.
fn keys<'a>(
    entry: &'a Value,
    above: &str,
    known: &BTreeMap<String, Meaning>,
    unknown: &mut Vec<String>,
) -> Vec<(Meaning, &'a Value)> {
    let mut found = Vec::new();
    for (key, value) in entry.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        let (path, inner) = (format!("{above}{key}"), format!("{above}{key}/"));
        match known.get(&path) {
            _ if value.is_object() && known.keys().any(|key| key.starts_with(&inner)) => {
                found.extend(keys(value, &inner, known, unknown))
            }
            Some(meaning) => found.push((*meaning, value)),
            None if [json!([]), json!({}), json!(false), json!("")].contains(value) => {}
            None => unknown.push(format!("{:?}", crate::clip(&path.replace('/', "."), 40))),
        }
    }
    found
}

pub(super) fn is_turned_off(entry: &Value) -> bool {
    entry["disabled"] == true || entry["enabled"] == false
}

/// Its secrets go to the import's, and each key that is not honoured is named among its caveats.
pub(in crate::import) fn server(
    entry: &Value,
    scope: &mut Scope<'_>,
    import: &mut Import,
    importer: &Importer<'_>,
) -> Result<Server> {
    let refuse = |message: &str, hint: &str| Err(Error::new(Code::InvalidItem, message, hint));
    let (mut server, mut args, mut unknown, mut transport) = (Server::default(), None, Vec::new(), String::new());
    let (mut from_file, reference) = (BTreeMap::new(), |name: &str| format!("${{{name}:-}}"));
    for (meaning, value) in keys(entry, "", &scope.client.keys, &mut unknown) {
        let members = lilux::json::one_or_many(value);
        let fields = value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let mut words = |members: &[Value]| -> Result<Vec<_>> {
            Ok(members
                .iter()
                .map(|member| scope.words(&plain(member), import, importer))
                .collect::<Result<Vec<_>>>()?
                .concat())
        };
        let mut limit = |key: &str, unit: f64| {
            let seconds = plain(value)
                .parse::<f64>()
                .ok()
                .filter(|count| *count > 0.0)
                .map(|count| (count * unit).min(MAX_SECONDS));
            server.config.extend(seconds.map(|seconds| (key.into(), json!(seconds))));
        };
        // Gemini CLI lets a tool's name end in its arguments.
        let tools = || members.iter().map(|name| plain(name).split('(').next().unwrap_or_default().to_owned());
        match meaning {
            Meaning::Transport => transport = plain(value).to_lowercase(),
            Meaning::Command => server.command = words(members)?,
            Meaning::Args => args = Some(words(members)?),
            Meaning::Cwd => server.cwd = words(members)?.pop(),
            Meaning::Url => server.url = words(entry.get("httpUrl").map_or(members, std::slice::from_ref))?.pop(),
            Meaning::Env | Meaning::Headers => {
                let all = if meaning == Meaning::Env { &mut server.env } else { &mut server.headers };
                for (name, value) in fields {
                    let values = words(std::slice::from_ref(value))?;
                    all.extend((!values.is_empty()).then(|| (name.clone(), values.join(","))));
                }
            }
            Meaning::EnvFile => {
                for file in words(members)? {
                    from_file.extend(lilux::dotenv_values(&read_values(
                        &importer.locate(&file, &scope.base),
                        import,
                        importer,
                    )?));
                }
            }
            Meaning::EnvPassed => {
                let names = members.iter().map(|member| plain(member.get("name").unwrap_or(member)));
                from_file.extend(names.map(|name| (name.clone(), reference(&name))));
            }
            Meaning::HeaderVariables => {
                server.headers.extend(fields.map(|(header, name)| (header.clone(), reference(&plain(name)))))
            }
            Meaning::BearerVariable => {
                _ = server.headers.insert("Authorization".into(), format!("Bearer ${{{}}}", plain(value)))
            }
            Meaning::BearerToken => {
                _ = server.headers.insert("Authorization".into(), format!("Bearer {}", plain(value)))
            }
            Meaning::OnlyTools => server.tools.only = Some(tools().collect()),
            Meaning::ExceptTools => server.tools.except.extend(tools().map(|name| (String::new(), name))),
            Meaning::TimeoutSec => limit("timeout", 1.0),
            Meaning::TimeoutMs => limit("timeout", 0.001),
            Meaning::TimeoutEither => {
                limit("timeout", if plain(value).parse().ok() > Some(600.0) { 0.001 } else { 1.0 })
            }
            Meaning::StartupSec => limit("startup_timeout", 1.0),
            Meaning::StartupMs if entry.get("startup_timeout_sec").is_none() => limit("startup_timeout", 0.001),
            Meaning::OauthClientId | Meaning::OauthClientSecret => {
                let key = if meaning == Meaning::OauthClientId { "oauth_client_id" } else { "oauth_client_secret" };
                server.config.extend(words(members)?.pop().map(|word| (key.into(), word.into())))
            }
            Meaning::OauthScopes => {
                _ = server.config.insert(
                    "oauth_scopes".into(),
                    words(members)?.iter().flat_map(|all| all.split_whitespace()).collect(),
                )
            }
            Meaning::OauthCallbackPort => match plain(value).parse::<u16>() {
                Ok(port) => _ = server.config.insert("oauth_callback_port".into(), port.into()),
                Err(_) => unknown.push("its callback port".into()),
            },
            Meaning::Write => server.write = words(members)?,
            Meaning::AllowHosts => {
                let (patterns, hosts) = words(members)?.into_iter().partition::<Vec<_>, _>(|host| host.contains('*'));
                unknown.extend(patterns.iter().map(|pattern| format!("the hosts {pattern:?}")));
                server.allow_hosts = hosts;
            }
            Meaning::StartupMs | Meaning::Enabled | Meaning::Disabled | Meaning::Label => {}
        }
    }
    if let ([line], None) = (&server.command[..], &args)
        && !entry["command"].is_array()
        && !scope.base.join(line).exists()
        && !line.contains('\\')
    {
        server.command = shlex::split(line).unwrap_or_default();
    }
    server.command.extend(args.into_iter().flatten().filter(|_| server.url.is_none()));
    from_file.into_iter().for_each(|(name, value)| _ = server.env.entry(name).or_insert(value));
    if !unknown.is_empty() {
        import.caveats.push(format!("Not honoured: {}.", unknown.join(", ")));
    }
    if is_turned_off(entry) {
        return refuse("The settings turn it off.", "Turn it on to take it in.");
    } else if server.command.is_empty() == server.url.is_none() {
        return refuse(
            "It needs either a `command` or a `url`.",
            "Mend the entry. A server that an editor's extension starts stays there.",
        );
    } else if transport == "sse" {
        server.config.insert("transport".into(), "sse".into());
    }
    if let Some(scheme) = server
        .url
        .as_deref()
        .and_then(|url| url.split_once("://"))
        .map(|(scheme, _)| scheme)
        .filter(|scheme| !scheme.starts_with(['h', 'H', '$']))
    {
        return refuse(&format!("It is reached by {scheme:?}, and only HTTP is spoken."), "Leave it in the client.");
    }
    // A server that is told where the project or its plugin is, is meant to read that.
    let is_narrow = |folder: &&Path| folder.is_absolute() && !importer.call.library().places().home.starts_with(folder);
    let named = [(Place::Plugin, Some(Path::new(&scope.plugin))), (Place::Project, scope.project.as_deref())];
    for (place, folder) in named.into_iter().filter(|(place, _)| scope.named.contains(place) && server.url.is_none()) {
        let is_told =
            |folder: &&Path| place == Place::Plugin || server.env.values().any(|value| Path::new(value) == *folder);
        server
            .read
            .extend(folder.filter(is_narrow).filter(is_told).map(|folder| folder.to_string_lossy().into_owned()));
    }
    server.conceal(&mut import.secrets);
    import.secrets.iter().for_each(|(name, value)| importer.call.library().secrets().note(name, value));
    Ok(server)
}
