//! From a `server.json` to a server that can be started.

use std::collections::BTreeMap;

use lilux::{Code, Error, Result};
use serde_json::Value;

use crate::{
    clip,
    import::{Import, Importer, inputs::Input, mcp::Trial, mcpb, server::Server},
    pattern,
};

fn members(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

struct Reader<'a, 'i> {
    import: &'a mut Import,
    importer: &'a Importer<'i>,
}

impl Reader<'_, '_> {
    /// `None` if it needs an optional variable that is not given. Other braces stay as they are.
    fn fill(&mut self, template: &str, variables: &Value, is_required: bool) -> Result<Option<String>> {
        let mut text = template.to_owned();
        for (name, declared) in
            variables.as_object().into_iter().flatten().filter(|(name, _)| template.contains(&format!("{{{name}}}")))
        {
            let Some(value) = self.values(name, declared, is_required)?.pop() else { return Ok(None) };
            text = text.replace(&format!("{{{name}}}"), &value);
        }
        Ok(Some(text))
    }

    fn values(&mut self, name: &str, declared: &Value, is_required: bool) -> Result<Vec<String>> {
        match declared["value"].as_str() {
            Some(fixed) => {
                Ok(Vec::from_iter(self.fill(fixed, &declared["variables"], declared["isRequired"] == true)?))
            }
            None => Input::of(name, declared, is_required).values(self.import, self.importer),
        }
    }

    /// Variables or headers.
    fn named(&mut self, list: &Value) -> Result<BTreeMap<String, String>> {
        let mut all = BTreeMap::new();
        for (name, declared) in members(list).filter_map(|declared| Some((declared["name"].as_str()?, declared))) {
            // Publishers write a header's placeholder without declaring it.
            let undeclared = declared["value"]
                .as_str()
                .filter(|_| declared["variables"].is_null())
                .and_then(|fixed| pattern!(r"^(Bearer |Basic |)\{(\w+)\}$").captures(fixed));
            let value = match undeclared.map(|found| found.extract().1) {
                Some([scheme, id]) => Input::of(id, declared, true)
                    .values(self.import, self.importer)?
                    .pop()
                    .map(|value| format!("{scheme}{value}")),
                None => self.values(name, declared, false)?.pop(),
            };
            all.extend(value.map(|value| (name.into(), value)));
        }
        Ok(all)
    }

    fn arguments(&mut self, list: &Value) -> Result<Vec<String>> {
        let mut words = Vec::new();
        for declared in members(list) {
            let (flag, is_switch) = (
                declared["name"].as_str().filter(|_| declared["type"] != "positional"),
                declared["format"] == "boolean",
            );
            let takes_nothing =
                ["value", "default", "valueHint", "description", "format"].iter().all(|key| declared[key].is_null());
            if let Some(flag) = flag.filter(|_| takes_nothing) {
                words.push(flag.into());
                continue;
            }
            for value in self.values(declared["valueHint"].as_str().or(flag).unwrap_or("argument"), declared, false)? {
                match flag {
                    Some(flag) if is_switch => words.extend((value == "true").then(|| flag.into())),
                    _ => words.extend(flag.map(String::from).into_iter().chain([value])),
                }
            }
        }
        Ok(words)
    }

    fn package(&mut self, package: &Value) -> Result<Server> {
        let field = |key: &str| package[key].as_str().filter(|text| !text.is_empty());
        let (name, env) = (field("identifier").unwrap_or_default(), self.named(&package["environmentVariables"])?);
        let (mut options, versioned) = (self.arguments(&package["runtimeArguments"])?, |joint: &str| {
            field("version").map_or(name.into(), |version| format!("{name}{joint}{version}"))
        });
        // The official registry allows only the public ones, which a company's mirror may stand in for.
        let registry = field("registryBaseUrl")
            .filter(|_| super::named(self.importer).is_some())
            .map(|address| address.trim_end_matches('/'));
        let (launcher, spec) = match field("registryType") {
            Some("npm") => {
                options.extend(registry.map(|address| format!("--registry={address}")));
                (vec!["npx".into()], versioned("@"))
            }
            Some("pypi") => {
                options.extend(registry.map(|address| {
                    format!("--index-url={address}{}", if address.matches('/').count() == 2 { "/simple" } else { "" })
                }));
                (vec!["uvx".into()], versioned("=="))
            }
            _ => {
                options.retain(|word| {
                    !["run", "-i", "--rm"].contains(&word.as_str())
                        && !name.starts_with(&format!("{word}:"))
                        && word != name
                });
                options.extend(env.keys().flat_map(|name| ["-e".into(), name.clone()]));
                let is_tagged = name.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
                (
                    ["docker", "run", "-i", "--rm"].map(String::from).into(),
                    if is_tagged { name.into() } else { versioned(":") },
                )
            }
        };
        // With one of these, the package is named already, and the arguments start with its program.
        let is_named = options.iter().any(|word| ["--from", "--package"].contains(&word.as_str()));
        let has_program = is_named && options.len() % 2 == 1;
        let command = [
            launcher,
            options,
            Vec::from_iter((!has_program).then(|| if is_named { name.into() } else { spec })),
            self.arguments(&package["packageArguments"])?,
        ];
        Ok(Server { command: command.concat(), env, ..Server::default() })
    }

    fn remote(&mut self, remote: &Value) -> Result<Server> {
        let url = self.fill(remote["url"].as_str().unwrap_or_default(), &remote["variables"], true)?;
        let config = (remote["type"] == "sse").then(|| ("transport".into(), "sse".into())).into_iter().collect();
        Ok(Server { url, headers: self.named(&remote["headers"])?, config, ..Server::default() })
    }
}

/// A package that can be confined comes first, then an address, and then a container.
pub(in crate::import) fn import(reply: &Value, import: &mut Import, importer: &Importer<'_>) -> Result<()> {
    let (entry, standing) = (&reply["server"], &reply["_meta"][super::STANDING]);
    let (owner, name) = entry["name"].as_str().and_then(|name| name.split_once('/')).unwrap_or_default();
    importer.choose_name(import, &[name, owner.rsplit('.').next().unwrap_or_default()]);
    import.description = entry["description"].as_str().unwrap_or_default().into();
    if standing["status"] == "deprecated" {
        import.caveats.push(
            format!(
                "Its publisher has deprecated it. {}",
                clip(standing["statusMessage"].as_str().unwrap_or_default(), 200)
            )
            .trim()
            .into(),
        );
    }
    let on_stdio = || {
        members(&entry["packages"])
            .filter(|package| package["transport"]["type"].as_str().is_none_or(|kind| kind == "stdio"))
    };
    let of_kind = |kinds: &[&str]| on_stdio().find(|package| kinds.iter().any(|kind| package["registryType"] == *kind));
    let remote = members(&entry["remotes"]).min_by_key(|remote| remote["type"] == "sse");
    let mut reader = Reader { import, importer };
    let mut server = match (of_kind(&["npm", "pypi"]), of_kind(&["mcpb"]), remote, of_kind(&["oci"])) {
        (Some(package), ..) | (None, None, None, Some(package)) => reader.package(package)?,
        (None, Some(bundle), None, _) => {
            let archive = importer.download(bundle["identifier"].as_str().unwrap_or_default())?;
            if bundle["fileSha256"] != archive.digest() {
                return Err(Error::new(
                    Code::Modified,
                    "The bundle does not have the digest that the registry gives.",
                    "Tell its publisher.",
                ));
            }
            return mcpb::import(&archive, import, importer);
        }
        (None, _, Some(remote), _) => reader.remote(remote)?,
        _ => {
            let hint = "Install or start it as its publisher says, and add its command or its address.";
            return Err(Error::new(
                Code::InvalidItem,
                "It has no address, and no package on stdio for npm, PyPI, MCPB or a container.",
                hint,
            ));
        }
    };
    server.conceal(&mut import.secrets);
    Trial::defer(server, &importer.call.library().places().home, false, import, importer)
}
