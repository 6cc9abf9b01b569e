//! What a chain's configuration asks for without declaring it: the secrets that it names, the host of
//! its address, its packages. It is the same on any machine, so a registry can show it too.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use url::Url;

use crate::{
    Ability, Chain, Needs, Network, Permissions, Problem, json,
    template::{BUILT_IN, Piece, pieces},
};

/// The variables that are set for every program.
pub const PROVIDED: [&str; 6] = ["PATH", "HOME", "TMPDIR", "TMP", "TEMP", "RYE_PROJECT_PATH"];
/// For a program with `packages`, the variable that names the folder in which they are installed.
pub const PACKAGES: &str = "RYE_PACKAGES";
/// The variables that a program gets from the server's environment.
pub const INHERITED: [&str; 9] =
    ["LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "SYSTEMROOT", "COMSPEC", "PATHEXT"];

/// The names of secrets, each with whether it must exist because some use of it has no default.
pub type Named = BTreeMap<String, bool>;

/// The `env` entries of a chain, from the primitive up.
pub fn env_entries(chain: &Chain) -> impl Iterator<Item = (&String, &Value)> {
    let of_links = chain.links().iter().rev().map(|link| link.definition.env_config.get("env"));
    of_links.chain([chain.config().get("env")]).filter_map(|env| env?.as_object()).flatten()
}

/// Each `${NAME}` in the chain's `env` and in `templates` that is neither one of the `known` variables nor a parameter.
pub fn secrets<'a>(
    chain: &'a Chain,
    known: impl IntoIterator<Item = &'a str>,
    templates: impl IntoIterator<Item = &'a Value>,
) -> Named {
    let (mut known, mut secrets) = (BTreeSet::from_iter(known), Named::new());
    let definitions = env_entries(chain).map(|(name, value)| (Some(name.as_str()), value));
    for (defined, value) in definitions.chain(templates.into_iter().map(|value| (None, value))) {
        for (piece, _) in json::strings(value).into_iter().flat_map(pieces) {
            if let Piece::Variable(name, default) = piece
                && !known.contains(name)
                && !BUILT_IN.contains(&name)
                && !chain.fills(name)
            {
                *secrets.entry(name.to_owned()).or_default() |= default.is_none();
            }
        }
        known.extend(defined);
    }
    secrets
}

fn args(chain: &Chain) -> &[Value] {
    chain.config().get("args").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The index in `args` of the argument that a shell will read as a script, if there is one.
pub fn shell_script(chain: &Chain) -> Option<usize> {
    let is_shell = |word: &str| {
        ["sh", "bash", "dash", "zsh", "ksh", "${RYE_SHELL}"].contains(&word.rsplit('/').next().unwrap_or(word))
    };
    let command = chain.config().get("command").unwrap_or(&Value::Null);
    let words: Vec<_> = [command].into_iter().chain(args(chain)).map(|word| word.as_str().unwrap_or("")).collect();
    let script_of = |shell: usize| {
        let (mut has_flag, mut rest) = (false, words.iter().enumerate().skip(shell + 1));
        while let Some((at, word)) = rest.next() {
            if word.starts_with("--") {
                rest.by_ref().take(["--rcfile", "--init-file"].contains(word).into()).for_each(drop);
            } else if word.starts_with(['-', '+']) {
                has_flag |= word.contains('c');
                rest.by_ref().take(word.matches(['o', 'O']).count()).for_each(drop);
            } else if has_flag {
                return Some(at - 1);
            } else if ((shell == 0 || at == shell + 1) && (word.contains("{tool_") || word.ends_with(".sh")))
                || (shell == 0 && word.starts_with(|c| c != '{' && c != '$'))
            {
                // What follows a script's file is that script's own. Where the shell is not the command, a word may be
                // another program's, as in `--entrypoint sh -v {tool_dir}:/t IMAGE -c`.
                return None;
            }
        }
        None
    };
    (0..words.len()).filter(|at| is_shell(words[*at])).find_map(script_of)
}

/// The secrets that a program's configuration names. In a shell script, `${NAME}` is the shell's own.
pub fn secrets_of_program(chain: &Chain) -> Named {
    struct OfProgram(Named);
    let find = || {
        let interpreter = chain.links().iter().find_map(|link| link.definition.env_config.get("interpreter"));
        let known = PROVIDED.into_iter().chain(INHERITED).chain(interpreter.and_then(|spec| spec.get("var")?.as_str()));
        let (known, script) = (known.chain([PACKAGES]), shell_script(chain));
        let args = args(chain).iter().enumerate().filter(|(index, _)| Some(*index) != script).map(|(_, arg)| arg);
        let others = ["command", "cwd", "input_data"].into_iter().filter_map(|key| chain.config().get(key));
        OfProgram(secrets(chain, known, args.chain(others)))
    };
    chain.memo(find).0.clone()
}

/// The secrets that a request's configuration names.
pub fn secrets_of_request(chain: &Chain) -> Named {
    let keys = [
        "url",
        "method",
        "headers",
        "query",
        "cookies",
        "body",
        "fields",
        "auth",
        "oauth_client_id",
        "oauth_client_secret",
    ];
    secrets(chain, [], keys.into_iter().filter_map(|key| chain.config().get(key)))
}

/// `text`, if it is an HTTP or HTTPS address with a host.
pub fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host())
}

/// An address as the `network` permission names it.
pub fn host_and_port(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

/// The scheme, host and port of the chain's `url`, as its author wrote them. No parameter may stand in them.
pub fn authority<'a>(url: &'a str, chain: &Chain) -> Result<&'a str, Problem> {
    let (mut end, mut is_literal) = (0, true);
    for (piece, source) in pieces(url) {
        match piece {
            Piece::Text(text) => {
                let from = text.find("://").filter(|at| !text[..*at].contains(['/', '?', '#'])).map_or(0, |at| at + 3);
                if let Some(length) = text[from..].find(['/', '?', '#']) {
                    end += from + length;
                    break;
                }
            }
            Piece::Variable(name, _) if !chain.fills(name) => is_literal = false,
            _ => return Err(chain.problem("url", format_args!("has {source} in its host, which must be fixed"))),
        }
        end += source.len();
    }
    if is_literal && parse_url(&url[..end]).is_none() {
        return Err(chain.problem("url", "must start with http:// or https:// and a host"));
    }
    Ok(&url[..end])
}

/// Adds what the configuration of a program implies.
pub fn by_program(chain: &Chain, needs: &mut Needs) -> Result<(), Problem> {
    needs.permissions.secrets.extend(secrets_of_program(chain).into_keys());
    needs.abilities.extend(chain.setting("packages")?.map(Ability::Install));
    Ok(())
}

/// Adds what the configuration of a request implies. An address that a secret names is given as it is written.
/// The server sends the request itself, so permissions for files and for running unconfined are dropped.
pub fn by_request(chain: &Chain, needs: &mut Needs) -> Result<(), Problem> {
    let url: String = chain.setting("url")?.ok_or_else(|| chain.problem("url", "is missing"))?;
    let (authority, mut network) = (authority(&url, chain)?, std::mem::take(&mut needs.permissions.network));
    if let Network::Hosts(hosts) = &mut network {
        let literal = parse_url(authority).filter(|_| !authority.contains("${"));
        hosts.insert(literal.map_or_else(|| authority.into(), |origin| host_and_port(&origin)));
        let auth = chain.config().get("auth").filter(|auth| auth.get("type").is_some_and(|kind| kind == "oauth2"));
        hosts.extend(auth.and_then(|auth| parse_url(auth.get("token_url")?.as_str()?)).as_ref().map(host_and_port));
    }
    let secrets = secrets_of_request(chain).into_keys().collect();
    needs.permissions = Permissions { network, secrets, ..Permissions::default() };
    Ok(())
}

/// What another MCP server can do that a program or a request cannot.
pub fn by_server(chain: &Chain) -> Ability {
    match chain.config().contains_key("url") {
        true => Ability::SignIn,
        false => {
            Ability::Serve(chain.config().get("command").into_iter().chain(args(chain)).map(Value::to_string).collect())
        }
    }
}
