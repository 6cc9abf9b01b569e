//! Command lines of `npx`, `uvx` and `uv run`, as packages to install and a program to start.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use lilux::{Code, Error, Result};
use serde_json::{Value, json};

use super::{
    Launcher,
    options::{Meaning, NPX, Options, UV_RUN, UVX},
};
use crate::{
    import::{Importer, script, tool::without_blanks},
    pattern, wrong,
};

/// The server's own variables, which the launcher would have seen too.
type Variables = BTreeMap<String, String>;

/// Registries are stored in the tool's file and shown to whoever approves it.
pub(in crate::import) fn plain_address(address: &str) -> Result<String> {
    let is_plain = |url: url::Url| url.scheme().starts_with("http") && !url.authority().contains('@');
    match url::Url::parse(address).is_ok_and(is_plain) && !address.contains("${") {
        true => Ok(address.into()),
        false => Err(wrong(
            "The package's registry is not an http:// or https:// address, or needs a login.",
            "Install the server yourself, and add its program by its path.",
        )),
    }
}

/// The indexes that uv would use, as keys of `packages`. An option comes before a variable.
fn indexes(options: &Options<'_>, variables: &Variables) -> Result<Value> {
    let set = |names: [&str; 2]| Vec::from_iter(names.iter().filter_map(|name| variables.get(*name)));
    let address = |text: &str| plain_address(&pattern!(r"^[\w.-]+=").replace(text, ""));
    let usual = options.values(Meaning::Index).pop();
    let usual = usual.as_ref().or(set(["UV_DEFAULT_INDEX", "UV_INDEX_URL"]).first().copied());
    let named = options.values(Meaning::ExtraIndex);
    let extra = named.iter().chain(set(["UV_INDEX", "UV_EXTRA_INDEX_URL"])).flat_map(|text| text.split_whitespace());
    Ok(without_blanks(json!({
        "pypi_index": usual.map(|text| address(text)).transpose()?,
        "pypi_extra_indexes": extra.map(address).collect::<Result<Vec<_>>>()?,
    })))
}

fn refuse_variables(variables: &Variables, names: &[&str]) -> Result<()> {
    let Some(name) = variables.keys().find(|variable| names.iter().any(|name| variable.eq_ignore_ascii_case(name)))
    else {
        return Ok(());
    };
    let message = format!("The variable {name} says where packages come from, in a way that cannot be honoured.");
    Err(wrong(message, "Leave it out, and name the registry with --registry or --index."))
}

impl Launcher {
    fn packaged(
        &mut self,
        registry: &str,
        mut packages: Vec<String>,
        has_program: bool,
        words: &[String],
    ) -> Result<()> {
        let (first, rest) = words.split_first().ok_or_else(|| wrong("The command names no package.", "Name one."))?;
        if !has_program {
            packages.insert(0, first.clone());
        }
        let main = packages[0].clone();
        let unversioned = pattern!(r"^@?[^@=<>~\[]+").find(&main).map_or("", |name| name.as_str());
        self.names.extend(unversioned.rsplit('/').map(String::from));
        let exact =
            |spec: String| match pattern!("^([^@/: ]+)@([0-9a-z.]+)$").captures(&spec).map(|found| found.extract().1) {
                Some([name, "latest"]) if registry == "pypi" => name.to_owned(),
                Some([name, version]) if registry == "pypi" => format!("{name}=={version}"),
                _ => spec.clone(),
            };
        self.packages = json!({registry: packages.into_iter().map(exact).collect::<Vec<_>>()});
        (self.command, self.args) = (has_program.then(|| first.clone()), rest.into());
        Ok(())
    }

    /// `npm exec` takes every option before `--` for its own; `npx` only those before the package.
    pub(super) fn npx(&mut self, words: &[String], is_exec: bool, variables: &Variables, base: &Path) -> Result<()> {
        let (mut options, mut rest) = (Options::default(), Vec::new());
        let (mut own, passed) =
            words.split_at(words.iter().position(|word| is_exec && word == "--").unwrap_or(words.len()));
        while let Some((word, further)) = options.take(own, &[NPX])?.split_first() {
            rest.push(word.clone());
            own = if is_exec { further } else { &[] };
            rest.extend(further.iter().filter(|_| !is_exec).cloned());
        }
        rest.extend(passed.iter().skip(1).cloned());
        let packages = options.values(Meaning::From);

        // Like npx, prefer the project's own program to a published package that happens to have its name.
        let name = rest.first().filter(|name| packages.is_empty() && pattern!(r"^\w[\w.-]*$").is_match(name));
        let mut installed = base.ancestors().filter_map(|folder| Some(folder.join("node_modules/.bin").join(name?)));
        if let Some(program) = installed.find(|program| program.is_file()) {
            (self.command, self.args) = (Some(program.to_string_lossy().into()), rest[1..].into());
            return Ok(());
        }
        self.packaged("npm", packages.clone(), !packages.is_empty(), &rest)?;

        refuse_variables(variables, &["npm_config_userconfig", "npm_config_globalconfig"])?;
        let is_root = |folder: &&Path| ["package.json", "node_modules"].iter().any(|name| folder.join(name).exists());
        let npmrc = base.ancestors().find(is_root).unwrap_or(base).join(".npmrc");
        let mut settings = match std::fs::read(&npmrc) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
            read => String::from_utf8_lossy(&read.map_err(|error| Error::io("read", &npmrc, &error))?).into(),
        };
        for (name, value) in variables {
            settings.extend(name.to_lowercase().strip_prefix("npm_config_").map(|key| format!("\n{key}={value}")));
        }
        let key = |name: &str| if name.contains('@') { name[2..].to_owned() } else { "registry".into() };
        let named = options.named(Meaning::Registry).map(|(name, address)| (key(name), address.to_owned()));
        for (key, address) in BTreeMap::from_iter(lilux::npm_registries(&settings).chain(named)) {
            self.packages["npm_registries"][key] = plain_address(&address)?.into();
        }
        Ok(())
    }

    /// Adds what uv's options and variables say of where its packages come from.
    fn take_uv_settings(&mut self, options: &Options<'_>, variables: &Variables) -> Result<()> {
        refuse_variables(variables, &["UV_CONFIG_FILE", "UV_FIND_LINKS", "UV_NO_INDEX", "UV_OFFLINE"])?;
        options.values(Meaning::Python).pop().into_iter().for_each(|python| self.packages["python"] = python.into());
        for (key, value) in indexes(options, variables)?.as_object().into_iter().flatten() {
            match (&mut self.packages[key], value) {
                (Value::Array(declared), Value::Array(named)) => *declared = [&named[..], declared].concat(),
                (declared, _) => *declared = value.clone(),
            }
        }
        Ok(())
    }

    pub(super) fn uvx(&mut self, words: &[String], variables: &Variables) -> Result<()> {
        let mut options = Options::default();
        let (rest, from) = (options.take(words, &UVX)?, options.values(Meaning::From));
        self.packaged("pypi", [from.clone(), options.values(Meaning::With)].concat(), !from.is_empty(), rest)?;
        self.take_uv_settings(&options, variables)
    }

    /// uv itself would want the network and its cache at each start.
    pub(super) fn uv(
        &mut self,
        words: &[String],
        variables: &Variables,
        base: &mut PathBuf,
        importer: &Importer<'_>,
    ) -> Result<()> {
        let mut options = Options::default();
        let rest = options.take(words, &UV_RUN)?;
        let rest = match &Vec::from_iter(rest.iter().take(2).map(String::as_str))[..] {
            ["run", ..] => options.take(&rest[1..], &UV_RUN)?,
            ["tool", "run" | "uvx"] => {
                return self.uvx(&[&words[..words.len() - rest.len()], &rest[2..]].concat(), variables);
            }
            _ => return Err(wrong("Of uv's commands, only `run` and `tool run` start a server.", "Use one of them.")),
        };
        if let Some(folder) =
            [Meaning::Directory, Meaning::Project].iter().find_map(|meaning| options.values(*meaning).pop())
        {
            *base = importer.locate(&folder, base);
        }
        let first = rest.first().ok_or_else(|| wrong("The command names no program.", "Name one."))?;
        let (is_script, mut packages) = (first.ends_with(".py"), Value::Null);
        if is_script {
            let path = importer.locate(first, base);
            importer.admit(&path)?;
            packages = script::declared_packages(&String::from_utf8_lossy(&importer.read(&path)?))?;
        }
        let is_in_project = packages.is_null();
        let declared = packages["pypi"].as_array().into_iter().flatten().cloned();
        let wanted = Vec::from_iter(declared.chain(options.values(Meaning::With).into_iter().map(Value::from)));
        let (program, args) = match options.named(Meaning::Module).next() {
            Some(_) => ("python", [&["-m".to_owned()], rest].concat()),
            None if is_script => ("python", rest.into()),
            None => (first.as_str(), rest[1..].into()),
        };
        let in_venv = base.join(".venv/bin").join(program);
        (self.command, self.args) = (Some(program.into()), args);
        if !wanted.is_empty() {
            packages["pypi"] = wanted.into();
            self.packages = packages;
            self.take_uv_settings(&options, variables)?;
            let has_index = ["pypi_index", "pypi_extra_indexes"].iter().any(|key| self.packages.get(key).is_some());
            let names_one = |file: &&str| {
                let text = std::fs::read_to_string(base.join(file)).unwrap_or_default();
                pattern!(r"(?m)^\s*(\[\[(tool\.uv\.)?index\]\]|(extra-)?index-url\s*=)").is_match(&text)
            };
            if let Some(file) =
                ["uv.toml", "pyproject.toml"].into_iter().find(names_one).filter(|_| is_in_project && !has_index)
            {
                return Err(wrong(
                    format!("The project's {file} names an index."),
                    "Name it on the command line too, with --index.",
                ));
            }
        } else if in_venv.exists() {
            (self.command, self.cwd) = (Some(in_venv.to_string_lossy().into()), Some(base.clone()));
        } else if base.join("pyproject.toml").exists() || !is_script {
            let hint = format!("Run `uv sync` in {}, then add it again.", base.display());
            return Err(Error::new(Code::NotFound, "The server's virtual environment is missing.", hint));
        } else {
            self.command = Some("python3".into());
        }
        Ok(())
    }
}
