//! Tells what kind of source it is, and hands it on.

use std::path::{Path, PathBuf};

use lilux::{Canonical, Code, Error, Result};
use rye::extension::check_name;
use serde_json::{Value, json};

use super::{
    Import, Importer, Outcome, Recipe, Skipped, document, mcp, mcpb, openapi, registry, script, settings, skills, tool,
    utcp,
};
use crate::{clip, pattern, wrong};

const KINDS: &str = "A source is a Python, JavaScript or shell script, an OpenAPI description, a UTCP manual, a \
    client's settings file, a folder of skills, a plugin, or an MCP server: its URL, its command, its MCPB file or its \
    name in the MCP Registry.";

/// Words that say nothing of what a source is about.
const FILLER: [&str; 14] = [
    "mcp", "server", "api", "rest", "openapi", "swagger", "the", "www", "index", "main", "dist", "build", "src", "utcp",
];

/// The cause of the error for a document that is no source.
#[derive(Debug)]
pub(crate) struct UnknownKind;

impl std::fmt::Display for UnknownKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("It is of no known kind.")
    }
}

impl std::error::Error for UnknownKind {}

impl Importer<'_> {
    pub(crate) fn import(&self, name: Option<&str>, mut recipe: Recipe) -> Result<Outcome> {
        name.iter().try_for_each(|name| check_name(name, self.call.library()))?;
        let base = recipe.directory.as_ref().map_or_else(|| self.base(), PathBuf::from);
        let is_url = |source: &str| pattern!(r"^(?i-u:https?://)|^\$\{").is_match(source);
        let is_name = |source: &str| registry::is_name(source) && !self.locate(source, &base).exists();
        match recipe.source.clone() {
            Some(_) if !recipe.command.is_empty() => {
                return Err(wrong("There is both a source and a command.", "Give one."));
            }
            Some(source) if is_url(&source) || is_name(&source) => {}
            Some(source) => {
                let path = self.locate(&source, &base);
                let is_program = |words: &Vec<String>| words.first().is_some_and(|first| which::which(first).is_ok());
                match shlex::split(&source).filter(|words| !path.exists() && is_program(words)) {
                    Some(words) => (recipe.source, recipe.command) = (None, words),
                    None => recipe.source = Some(path.to_string_lossy().into()),
                }
            }
            None if recipe.command.is_empty() => return Err(wrong("There is no source.", KINDS)),
            None => {}
        }
        let secrets = recipe.conceal();
        secrets.iter().for_each(|(name, value)| self.call.library().secrets().note(name, value));
        let import = Import { name: name.unwrap_or_default().into(), recipe, secrets, ..Import::default() };
        let mut outcome = match import.recipe.source.clone() {
            None => mcp::of_recipe(import, &base, self).map(Outcome::one),
            Some(source) if is_url(&source) => self.of_url(&source, import),
            Some(source) if is_name(&source) => {
                self.of_server(import, |import| registry::import(&registry::read(&source, self)?, import, self))
            }
            Some(source) if import.recipe.entry.is_some() && !Path::new(&source).exists() => {
                settings::moved(import, self)
            }
            Some(source) => self.of_path(source.as_ref(), import),
        }?;
        for import in outcome.imports.iter_mut().filter(|_| self.may_run) {
            let tools = import.tools.iter().flat_map(|tool| super::secrets::required(&tool.unpacked().fields));
            let wanted = json!({"permissions": {"secrets": tools.collect::<std::collections::BTreeSet<_>>()}});
            if import.kind != "mcp" {
                self.complete_secrets(&wanted, import);
            }
            if !import.unset.is_empty() {
                import.note(format!(
                    "These optional values are not set: {}. `update` takes each with --env or --secret.",
                    import.unset.join(", ")
                ));
            }
            import.is_typed = self.typed.is_some();
        }
        Ok(outcome)
    }

    /// A server as it was taken in, whatever its source says by now.
    pub(crate) fn import_again(&self, name: &str, recipe: Recipe) -> Result<Outcome> {
        match recipe.has_entry() {
            true => settings::moved(Import { name: name.into(), recipe, ..Import::default() }, self),
            false => self.import(Some(name), recipe),
        }
    }

    fn of_server(&self, mut import: Import, read: impl FnOnce(&mut Import) -> Result<()>) -> Result<Outcome> {
        read(&mut import).map(|()| Outcome::one(import))
    }

    /// Skills and commands are one extension, and each server of a plugin is another.
    fn of_folder(&self, path: &Path, mut import: Import) -> Result<Outcome> {
        let whole = Import {
            recipe: import.recipe.clone(),
            secrets: import.secrets.clone(),
            name: import.name.clone(),
            ..Import::default()
        };
        let is_update = std::mem::replace(&mut import.recipe.without_servers, true);
        let extension = Some(path.join("gemini-extension.json")).filter(|file| file.is_file() && !is_update);
        let (skills, files) = match skills::import(path, import, self) {
            Err(error) if error.code() == Code::NotFound && extension.is_some() => Default::default(),
            found => found?,
        };
        let mut outcome = skills.map(Outcome::one).unwrap_or_default();
        outcome
            .imports
            .iter_mut()
            .for_each(|skills| skills.recipe.without_servers = is_update || !files.is_empty() || extension.is_some());
        for file in files.into_iter().chain(extension).filter(|_| !is_update) {
            let name = if outcome.imports.is_empty() { whole.name.clone() } else { String::new() };
            let mut own =
                Import { name, recipe: whole.recipe.clone(), secrets: whole.secrets.clone(), ..Import::default() };
            own.recipe.source = Some(file.to_string_lossy().into());
            match self.of_path(&file, own) {
                Ok(servers) => outcome.join(servers),
                Err(error) => outcome.skipped.push(Skipped::new(&file.to_string_lossy(), error)),
            }
        }
        Ok(outcome)
    }

    /// Gives the import a name from the first of `hints` that says anything, unless it has one.
    pub(super) fn choose_name(&self, import: &mut Import, hints: &[&str]) {
        let name = |hint: &&str| {
            let words = pattern!("[a-z0-9_]+")
                .find_iter(&hint.to_lowercase())
                .map(|word| word.as_str().to_owned())
                .collect::<Vec<_>>();
            let is_version = |word: &str| pattern!("^v?[0-9]+$").is_match(word);
            let telling = words.into_iter().filter(|word| !FILLER.contains(&word.as_str()) && !is_version(word));
            let name = clip(&telling.take(3).collect::<Vec<_>>().join("-"), 50).replace('…', "");
            Some(name.trim_start_matches('_').to_owned()).filter(|name| !name.is_empty())
        };
        if import.name.is_empty() {
            let name = hints.iter().find_map(name).unwrap_or_else(|| "imported".into());
            import.name = if check_name(&name, self.call.library()).is_ok() { name } else { format!("{name}-tools") };
        }
    }

    fn of_path(&self, path: &Path, import: Import) -> Result<Outcome> {
        let is_skill_file = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md"));
        let path = if is_skill_file { path.parent().unwrap_or(path) } else { path };
        self.admit(path)?;
        if path.is_dir() {
            return self.of_folder(path, import);
        } else if mcpb::is_bundle(path) {
            let real = path.canonical().map_err(|error| Error::io("read", path, &error))?;
            let archive = lilux::Archive::new(self.call.library().disk().read(&real, lilux::Archive::MAX_BYTES)?);
            return self.of_server(import, |import| mcpb::import(&archive, import, self));
        }
        let bytes = self.read(path).map_err(|error| match error.code() {
            Code::TooLarge => {
                Error::new(Code::TooLarge, format!("{} is larger than 64 MiB.", path.display()), "Split it.")
            }
            Code::NotFound if path.extension().is_none() => {
                let find = self
                    .call
                    .library()
                    .spell_command(&["find", &path.file_name().unwrap_or_default().to_string_lossy()]);
                Error::new(Code::NotFound, error.to_string(), format!("{KINDS} To look there: {find}"))
            }
            Code::NotFound => Error::new(Code::NotFound, error.to_string(), KINDS),
            _ => error,
        })?;
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let hint = "Save it as UTF-8. To wrap a program that is an MCP server, give it as the command, after `--`.";
        let text =
            text.ok_or_else(|| Error::new(Code::InvalidItem, format!("{} is not UTF-8 text.", path.display()), hint))?;
        self.of_text(&text, path, true, import)
    }

    fn of_text(&self, text: &str, path: &Path, is_local: bool, import: Import) -> Result<Outcome> {
        let text = text.trim_start_matches('\u{feff}');
        if let Some(language) = script::Language::of(path, text) {
            return script::import(&script::Script::new(language, path, text, is_local), import, self)
                .map(Outcome::one);
        }
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if ["ts", "mts", "rb", "go", "rs", "php", "pl", "ps1"].contains(&extension.as_str()) {
            let hint =
                format!("Call it from a shell script or, if it is a server, give its command after `--`. {KINDS}");
            return Err(Error::new(Code::InvalidItem, format!("A .{extension} file is not a source."), hint));
        }
        let parsed = document::parse(text, &extension).map_err(|cause| {
            Error::new(
                Code::InvalidItem,
                format!("{} is {}.", import.recipe.origin(), clip(&cause, 300)),
                format!("Mend it. {KINDS}"),
            )
        })?;
        self.of_document(parsed, path, import)
    }

    fn of_document(&self, document: Value, path: &Path, import: Import) -> Result<Outcome> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        if document.get("openapi").or(document.get("swagger")).is_some() {
            openapi::import(document, &stem, import, self).map(Outcome::one)
        } else if utcp::is_manual(&document) && !settings::is_settings(&document) {
            utcp::import(&document, &stem, import, self).map(Outcome::one)
        } else if document["$schema"].as_str().is_some_and(|schema| schema.ends_with("/server.schema.json")) {
            self.of_server(import, |import| registry::import(&json!({"server": document}), import, self))
        } else if settings::is_settings(&document) || import.recipe.client.is_some() || import.recipe.entry.is_some() {
            settings::import(&document, path, &import, self)
        } else {
            let keys =
                "none of the keys `openapi`, `swagger` and `tools`, and no mapping of servers such as `mcpServers`";
            Err(Error::new(Code::InvalidItem, format!("{} has {keys}.", import.recipe.origin()), KINDS)
                .caused_by(UnknownKind))
        }
    }

    /// What does not give a description when fetched is taken for an MCP server.
    fn of_url(&self, address: &str, mut import: Import) -> Result<Outcome> {
        let path = PathBuf::from(url::Url::parse(address).map(|url| url.path().to_owned()).unwrap_or_default());
        if path.ends_with("mcp") || path.ends_with("sse") {
            return mcp::of_recipe(import, Path::new(""), self).map(Outcome::one);
        } else if mcpb::is_bundle(&path) {
            return self.of_server(import, |import| mcpb::import(&self.download(address)?, import, self));
        }
        let recipe = &import.recipe;
        let mut headers = json!({"Accept": "application/json, application/yaml, text/plain"});
        recipe.headers.iter().for_each(|(name, value)| headers[name] = value.as_str().into());
        // An address that a person typed may redirect to any host. Credentials never follow a redirect.
        let permissions = json!({"network": self.typed.is_some()});
        let config = json!({"url": address, "headers": headers, "retry": {"max_attempts": 1}, "timeout": if path.extension().is_some() { 25 } else { 10 }});
        let fetch = json!({"description": "Fetch a source for the Smith to read", "permissions": tool::without_blanks(permissions), "config": config});
        let folder = if import.name.is_empty() { "source" } else { &import.name }.to_owned();
        self.complete_secrets(&fetch, &mut import);
        let is_document = path.extension().is_some();
        match self.run_once(&folder, "fetch", &fetch, &import.secrets) {
            Ok(Value::String(text)) if is_document || pattern!("(?m)^(openapi|swagger|tools):").is_match(&text) => {
                self.of_text(&text, &path, false, import)
            }
            Ok(document @ Value::Object(_))
                if is_document
                    || utcp::is_manual(&document)
                    || document.get("openapi").or(document.get("swagger")).is_some() =>
            {
                self.of_document(document, &path, import)
            }
            // A stream of events never ends.
            Err(error) if !is_document && error.code() == Code::Timeout => {
                mcp::of_recipe(import, Path::new(""), self).map(Outcome::one)
            }
            Err(error) if is_document || error.to_json()["http_status"].is_null() => Err(match error.code() {
                Code::Timeout | Code::TooLarge => {
                    let hint =
                        "Download it, and add the file. If it is an MCP server, its address usually ends in /mcp.";
                    Error::new(error.code(), error.to_string(), hint)
                }
                _ => error,
            }),
            _ => mcp::of_recipe(import, Path::new(""), self).map(Outcome::one),
        }
    }
}
