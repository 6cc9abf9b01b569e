//! MCP servers: how one is started on trial, so that it tells what it offers.

use std::path::Path;

use lilux::{Draft, Result};
use serde_json::{Value, json};

use super::{
    Import, Importer, Recipe,
    launcher::{self, Launcher},
    offer::Offer,
    server::{Filter, Server},
    tool::{Tool, without_blanks},
};

/// A server that is ready to be started, so that it lists its tools.
pub(crate) struct Trial {
    /// What its tools will have.
    pub(crate) config: Value,
    permissions: Value,
    /// The paths that it is offered for writing. On trial it only reads them, since nobody has agreed to more.
    stores: Vec<String>,
    pub(crate) filter: Filter,
    /// Whether the person has written its entry themselves, or has approved this very one before.
    pub(crate) is_vouched: bool,
}

pub(super) fn of_recipe(mut import: Import, base: &Path, importer: &Importer<'_>) -> Result<Import> {
    let server =
        Server { command: import.recipe.command.clone(), url: import.recipe.source.clone(), ..Server::default() };
    import.recipe.directory = server.url.is_none().then(|| base.to_string_lossy().into());
    import.kind = "mcp";
    import.tools = tools(server, base, &mut import, importer)?;
    Ok(import)
}

/// Starts the server on trial, and lists its tools.
pub(super) fn tools(server: Server, base: &Path, import: &mut Import, importer: &Importer<'_>) -> Result<Vec<Tool>> {
    Trial::plan(server, base, import, importer)?.run(import, importer)
}

/// For a server that writes as it starts: `config`, with its scratch folder in place of each of its `stores`.
fn with_stand_ins(mut config: Value, stores: &[String]) -> Value {
    let stand_in = |text: &str| {
        let store = stores.iter().find(|store| text == *store || text.ends_with(&format!("={store}")))?;
        let name = Path::new(store)
            .file_name()
            .filter(|_| Path::new(store).extension().is_some() && !Path::new(store).is_dir());
        Some(format!("{}${{TMPDIR}}/{}", text.strip_suffix(store)?, name.unwrap_or_default().to_string_lossy()))
    };
    for (key, part) in config.as_object_mut().into_iter().flatten() {
        let values: Vec<_> = match (key.as_str(), part) {
            ("args", Value::Array(args)) => args.iter_mut().collect(),
            ("env", Value::Object(env)) => env.values_mut().collect(),
            _ => continue,
        };
        values
            .into_iter()
            .for_each(|value| *value = value.as_str().and_then(stand_in).map_or_else(|| value.clone(), Value::from));
    }
    config
}

impl Trial {
    /// For a server that a source only names. It waits in `import` for one question with the others.
    pub(super) fn defer(
        server: Server,
        base: &Path,
        is_users: bool,
        import: &mut Import,
        importer: &Importer<'_>,
    ) -> Result<()> {
        let kept = (Some(server.clone()), Some(base.to_string_lossy().into_owned()));
        let is_known = (&import.recipe.entry, &import.recipe.directory) == (&kept.0, &kept.1);
        (import.kind, (import.recipe.entry, import.recipe.directory)) = ("mcp", kept);
        rye::extension::check_name(&import.name, importer.call.library())?;
        let mut trial = Self::plan(server, base, import, importer)?;
        trial.is_vouched = importer.typed.is_some() && (is_users || is_known);
        if importer.may_run {
            import.trial = Some(trial);
            return Ok(());
        }
        trial.run(import, importer).map(drop)
    }

    /// The recipe's options are added to `server`'s.
    fn plan(mut server: Server, base: &Path, import: &mut Import, importer: &Importer<'_>) -> Result<Self> {
        launcher::unwrap(&mut server);
        let mut stores = Vec::new();
        let (mut config, permissions) = if let Some(url) = &server.url {
            if url.trim_end_matches('/').ends_with("/sse") {
                server.config.entry("transport").or_insert("sse".into());
            }
            let Recipe { oauth_client_id, oauth_client_secret, oauth_scopes, oauth_callback_port, .. } = &import.recipe;
            let given = json!({"oauth_client_id": oauth_client_id, "oauth_client_secret": oauth_client_secret, "oauth_scopes": oauth_scopes, "oauth_callback_port": oauth_callback_port});
            server.config.extend(without_blanks(given).as_object().cloned().unwrap_or_default());
            let host = url::Url::parse(url).ok().and_then(|url| url.domain().map(String::from)).unwrap_or_default();
            importer.choose_name(import, &[host.rsplit('.').nth(1).unwrap_or_default(), "remote"]);
            server.headers.extend(import.recipe.headers.clone());
            let used = super::secrets::named(&json!([url, server.headers, server.config]));
            let bearer = import.recipe.secrets.iter().find(|secret| !used.contains(secret));
            let auth = bearer.map(|secret| json!({"type": "bearer", "token": format!("${{{secret}}}")}));
            (json!({"url": url, "headers": server.headers, "auth": auth}), json!({}))
        } else {
            // A server has no project, so its paths must hold wherever it is called from.
            let here = importer.base();
            for path in import.recipe.read.iter_mut().chain(&mut import.recipe.write) {
                *path = importer.locate(path, &here).to_string_lossy().into();
            }
            server.env.extend(import.recipe.env.clone());
            let launcher = Launcher::of(&mut server, base, import, importer)?;
            importer.choose_name(import, &Vec::from_iter(launcher.names.iter().map(String::as_str)));
            let (mut granted, text) =
                (import.recipe.clone(), |path: &std::path::PathBuf| path.to_string_lossy().into_owned());
            granted.read.extend(launcher.read.iter().map(text));
            granted.allow_hosts.extend(server.allow_hosts.clone());
            granted.unconfined |= launcher.is_container;
            stores.extend(launcher.write.iter().map(text));
            let config = json!({"packages": launcher.packages, "command": launcher.command, "args": launcher.args, "cwd": launcher.cwd, "env": server.env});
            (config, granted.permissions())
        };
        server.config.into_iter().for_each(|(key, value)| config[key] = value);
        server.tools.narrow(&import.recipe.tools);
        Ok(Self {
            config: without_blanks(config),
            permissions: without_blanks(permissions),
            stores,
            filter: server.tools,
            is_vouched: false,
        })
    }

    /// Its permissions, with `access` to its stores.
    fn permissions(&self, access: &str) -> Value {
        let (mut all, declared) =
            (self.permissions.clone(), self.permissions[access].as_array().into_iter().flatten().cloned());
        all[access] = declared.chain(self.stores.iter().map(|path| path.as_str().into())).collect();
        without_blanks(all)
    }

    /// The tools that list the server's, by id: as it is, and then with stand-ins if it has stores.
    fn listings(&self) -> Vec<(&'static str, Value)> {
        let listing = |config| json!({"description": "Start an MCP server, only to list its tools", "executor_id": "primitives/mcp", "permissions": self.permissions("read"), "config": config});
        let second = (!self.stores.is_empty())
            .then(|| ("list_tools_apart", listing(with_stand_ins(self.config.clone(), &self.stores))));
        [("list_tools", listing(self.config.clone()))].into_iter().chain(second).collect()
    }

    /// Asks for each secret that it needs, and that is nowhere to be found. It is an error if one stays unset.
    pub(crate) fn complete_secrets(&self, import: &mut Import, importer: &Importer<'_>) -> Result<()> {
        let missing = importer.complete_secrets(&self.listings()[0].1, import);
        missing.first().map_or(Ok(()), |name| {
            let command = importer.call.library().spell_command(&["secret", "set", name]);
            let about = import.about.get(name).map(|about| format!(" {about}")).unwrap_or_default();
            Err(lilux::Error::new(
                lilux::Code::Failed,
                format!("The secret {name} is not set.{about}"),
                format!("Ask the person to store it, in a terminal: {command}"),
            ))
        })
    }

    /// What a person is asked about before it starts. If it is to be installed, that includes its writes.
    pub(crate) fn proposal(&self, installs: bool, import: &Import, importer: &Importer<'_>) -> Draft {
        let mut tools = self.listings();
        let mut installed = tools[0].1.clone();
        installed["permissions"] = self.permissions("write");
        tools.extend(installs.then_some(("installed", installed)));
        importer.draft_of(&import.name, &tools, &import.secrets)
    }

    pub(crate) fn start(self, import: &mut Import, importer: &Importer<'_>) -> Result<()> {
        let importer = if self.is_vouched { *importer } else { importer.unvouched() };
        import.tools = self.list(import, &importer)?;
        Ok(())
    }

    fn run(mut self, import: &mut Import, importer: &Importer<'_>) -> Result<Vec<Tool>> {
        if importer.may_run {
            self.complete_secrets(import, importer)?;
            return self.list(import, importer);
        }
        import.likely = self.permissions("write");
        import.likely["secrets"] = json!(super::secrets::required(&self.listings()[0].1));
        import.packages = self.config["packages"].take();
        import.note("A server's tools are known only once it runs. `smith/assimilate` starts it, confined.".into());
        Ok(Vec::new())
    }

    fn list(mut self, import: &mut Import, importer: &Importer<'_>) -> Result<Vec<Tool>> {
        let (listings, permissions) = (self.listings(), self.permissions("write"));
        let list = |(id, listing): &(&str, Value)| importer.run_once(&import.name, id, listing, &import.secrets);
        let offer = match (list(&listings[0]), listings.get(1)) {
            (Err(error), Some(apart)) if error.code() == lilux::Code::Failed => {
                // What stops it even when it can write is the real fault, unless the first try has named a way on.
                let has_way_on = error.hint().contains("--write");
                list(apart).map_err(|second| if has_way_on { error } else { second })
            }
            (listed, _) => listed,
        }?;
        let mut offer = Offer::read(offer)?;
        if !offer.packages.is_null() {
            self.config["packages"] = offer.packages.take();
        }
        if offer.is_sse {
            self.config["transport"] = "sse".into();
        } else if offer.is_of_discovery {
            self.config["discovery"] = true.into();
        }
        Ok(offer.take_in(&self.config, &permissions, &self.filter, import))
    }
}
