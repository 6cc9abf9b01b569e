//! Scripts. Each tool is a folder with a copy of the script, or names its skill's files by their digest, so that its
//! signature covers the code.

mod javascript;
mod likely;
mod python;
mod shell;

use std::path::{Path, PathBuf};

use lilux::{Call, Canonical, Code, Draft, Error, Packages, Result, Space};
use rye::extension::Files;
use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use self::python::{declared_packages, requirements};
use super::{
    Import, Importer, Recipe, Skipped, mcp,
    server::Server,
    tool::{Tool, without_blanks},
};
use crate::pattern;

const MAX_BYTES: usize = 2 << 20;
const MAX_ENTRIES: usize = 200;
const MAX_MODULES: usize = 200;
const MAX_COPIED_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Language {
    Python,
    Javascript,
    Shell,
}

impl Language {
    /// By the extension, or else by the shebang.
    pub(super) fn of(path: &Path, text: &str) -> Option<Self> {
        let shebang =
            || pattern!(r"^#!.*?\b(python|uv|node|bash|sh)[0-9.]*\b").captures(text).map(|found| found[1].to_owned());
        match path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).or_else(shebang)?.as_str() {
            "py" | "python" | "uv" => Some(Self::Python),
            "js" | "mjs" | "cjs" | "node" => Some(Self::Javascript),
            "sh" | "bash" => Some(Self::Shell),
            _ => None,
        }
    }

    fn extension(self) -> &'static str {
        ["py", "js", "sh"][self as usize]
    }
}

pub(super) struct Script<'a> {
    language: Language,
    path: &'a Path,
    text: String,
    /// Whether the modules beside it can be read.
    is_local: bool,
}

/// What a script's tools have, besides their own parameters.
pub(super) struct Surroundings {
    /// The interpreter's arguments that start it.
    pub(super) start: Vec<String>,
    /// The description of a tool that has none.
    pub(super) summary: String,
    /// It ends each description.
    pub(super) remark: &'static str,
    pub(super) recipe: Recipe,
    pub(super) files: Files,
    pub(super) packages: Packages,
    pub(super) config: Value,
}

/// What reading a script shows.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Interface {
    pub(super) description: String,
    /// It is written as one of our tools already.
    pub(super) is_tool: bool,
    pub(super) is_server: bool,
    /// It does something when it is run.
    pub(super) is_program: bool,
    /// It reads a command line that no parser describes.
    pub(super) reads_arguments: bool,
    /// Each takes a command line, which its `call` spells as `args`.
    pub(super) commands: Vec<Entry>,
    /// Each one's `call` names its arguments.
    pub(super) functions: Vec<Entry>,
    pub(super) skipped: Vec<(String, String)>,
    pub(super) imports: Vec<String>,
    /// The modules among those that are not Python's own.
    pub(super) foreign: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    /// Empty for the script itself.
    name: String,
    description: String,
    schema: Value,
    call: Value,
}

impl<'a> Script<'a> {
    pub(super) fn new(language: Language, path: &'a Path, text: &str, is_local: bool) -> Self {
        Self { language, path, text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), is_local }
    }

    fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// Its path within a tool's folder.
    fn place(&self) -> String {
        let name = super::ids::segment(&self.path.file_name().unwrap_or_default().to_string_lossy());
        let own = self.path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
        format!(
            "src/{}",
            Path::new(&name).with_extension(own.as_deref().unwrap_or(self.language.extension())).display()
        )
    }

    pub(super) fn read(&self, call: &Call) -> Result<Interface> {
        if self.text.len() > MAX_BYTES {
            return Err(Error::new(
                Code::TooLarge,
                format!("{} is larger than 2 MiB.", self.path.display()),
                "Split it.",
            ));
        }
        let interface = match self.language {
            Language::Python => python::read(&self.text, call)?,
            // TypeScript is taken only from a skill, as a program that takes plain arguments.
            Language::Javascript
                if self.path.extension().is_some_and(|extension| extension == "ts" || extension == "mts") =>
            {
                let is_program = self.text.starts_with("#!") || self.text.contains("process.argv");
                Ok(Interface { is_program, imports: javascript::imports(&self.text), ..Interface::default() })
            }
            Language::Javascript => javascript::read(&self.text),
            Language::Shell => Ok(shell::read(&self.text)),
        };
        let mut interface = interface.map_err(|(line, cause)| {
            Error::new(Code::InvalidItem, format!("{}:{line}: {cause}", self.path.display()), "Mend the script.")
        })?;
        interface.is_tool |=
            pattern!(r"(?m)^(#|//) *--- *\n((#|//).*\n)*?(#|//) *(description|input_schema|parameters|permissions):")
                .is_match(&self.text);
        Ok(interface)
    }

    /// The script, and the modules beside it that it imports, in turn.
    fn files(&self, imports: &[String], importer: &Importer<'_>) -> Result<Files> {
        let mut files = Files::from([(self.place(), self.text.clone().into_bytes())]);
        let Some(root) = self.path.parent().filter(|_| self.is_local) else { return Ok(files) };
        let mut pending: Vec<_> = imports.iter().map(|import| (root.to_owned(), import.clone())).collect();
        while let Some((folder, import)) = pending.pop() {
            for path in self.modules(&folder, root, &import) {
                let Ok(relative) = path.strip_prefix(root).map(|relative| format!("src/{}", relative.display())) else {
                    continue;
                };
                if files.contains_key(&relative)
                    || rye::extension::check_path(&relative).is_err()
                    || files.len() > MAX_MODULES
                    || importer.is_secret_file(&path)
                {
                    continue;
                }
                // Naming a script allows reading the files beside it, but not those that a link there leads to.
                let real = path.canonical().unwrap_or_default();
                let is_beside = root.canonical().is_ok_and(|root| real.starts_with(root));
                if is_beside { importer.admit(&path) } else { importer.unvouched().admit(&real) }?;
                let bytes = importer.read(&path)?;
                let module = Script::new(self.language, &path, &String::from_utf8_lossy(&bytes), true);
                let more = module.read(importer.call).map(|interface| interface.imports).unwrap_or_default();
                pending.extend(more.into_iter().map(|import| (path.with_file_name(""), import)));
                files.insert(relative, bytes);
            }
        }
        Ok(files)
    }

    /// The files that an import in `folder` may mean.
    fn modules(&self, folder: &Path, root: &Path, import: &str) -> Vec<PathBuf> {
        let mut candidates = Vec::new();
        if self.language == Language::Python {
            let name = import.trim_start_matches('.');
            let up = (import.len() - name.len()).checked_sub(1);
            let mut path = up.map_or(Some(root), |up| folder.ancestors().nth(up)).unwrap_or(root).to_owned();
            for part in name.split('.') {
                path.push(part);
                candidates.extend([path.with_extension("py"), path.join("__init__.py")]);
            }
        } else if import.starts_with('.') || self.language == Language::Shell {
            let step = |mut path: PathBuf, part| {
                _ = if part == ".." {
                    path.pop()
                } else {
                    part != "." && {
                        path.push(part);
                        true
                    }
                };
                path
            };
            let path = import.split('/').fold(folder.to_owned(), step).display().to_string();
            candidates.extend(["", ".js", ".json", "/index.js"].map(|ending| PathBuf::from(format!("{path}{ending}"))));
        }
        candidates.retain(|path| path.is_file());
        candidates
    }
}

pub(super) fn import(script: &Script<'_>, mut import: Import, importer: &Importer<'_>) -> Result<Import> {
    let folder = script.path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    importer.choose_name(&mut import, &[&script.stem(), &folder]);
    import.kind = "script";
    let interface = script.read(importer.call)?;
    if interface.is_server && script.is_local {
        let has_packages = script.language == Language::Python
            && (declared_packages(&script.text)?.is_some() || !import.recipe.packages.is_empty());
        let start: &[_] = if has_packages {
            &["uv", "run"]
        } else if script.language == Language::Python {
            &["python3"]
        } else {
            &["node"]
        };
        let added =
            import.recipe.packages(true).pypi.into_iter().filter(|_| has_packages).map(|spec| format!("--with={spec}"));
        let command =
            start.iter().map(|&word| word.into()).chain(added).chain([script.path.to_string_lossy().into()]).collect();
        import.kind = "mcp";
        import.tools = mcp::tools(Server { command, ..Default::default() }, &importer.base(), &mut import, importer)?;
        return Ok(import);
    }
    import.description.clone_from(&interface.description);
    let mut files = script.files(&interface.imports, importer)?;
    let mut packages = match script.language {
        Language::Python => declared_packages(&script.text)?.unwrap_or_default(),
        Language::Javascript => Packages {
            npm: javascript::package(script, &interface.imports, &mut files, importer)?,
            ..Packages::default()
        },
        Language::Shell => Packages::default(),
    };
    add_packages(&mut packages, &import.recipe.packages(script.language != Language::Javascript), script.language);
    if (interface.functions.len().max(interface.commands.len()) + 1) * files.values().map(Vec::len).sum::<usize>()
        > MAX_COPIED_BYTES
    {
        let message =
            format!("Each tool gets a copy of its files, and those would pass {} MiB.", MAX_COPIED_BYTES >> 20);
        return Err(Error::new(Code::TooLarge, message, "Take bulky data out, or split the source."));
    }
    likely::note_left_behind(script, &files, &mut import);
    let (start, summary) =
        (vec![format!("{{tool_dir}}/{}", script.place())], format!("Run the script {}", script.stem()));
    let surroundings =
        Surroundings { start, summary, remark: "", recipe: import.recipe.clone(), files, packages, config: json!({}) };
    add(script, interface, surroundings, &mut import, importer)?;
    Ok(import)
}

/// Adds those of `given` that a script of this language can use.
pub(super) fn add_packages(packages: &mut Packages, given: &Packages, language: Language) {
    packages.pypi.extend(given.pypi.iter().filter(|_| language != Language::Javascript).cloned());
    packages.npm.extend(given.npm.iter().filter(|_| language != Language::Python).cloned());
}

/// Adds the script's tools to an import that may have others.
pub(super) fn add(
    script: &Script<'_>,
    mut interface: Interface,
    surroundings: Surroundings,
    import: &mut Import,
    importer: &Importer<'_>,
) -> Result<()> {
    let Surroundings { start, summary, remark, recipe, files, packages, mut config } = surroundings;
    let (file, start) = (start[0].clone(), Vec::from_iter(start.into_iter().map(Value::from)));
    let target = config["files_of"]["id"].as_str().unwrap_or(&import.name).to_owned();
    likely::note(script, &interface.imports, (&target, &recipe), import);
    let packages = (!packages.npm.is_empty() || !packages.pypi.is_empty()).then_some(packages);
    packages.iter().for_each(|packages| unite(&mut import.packages, json!(packages)));
    merge(&mut config, without_blanks(json!({"packages": packages, "env": recipe.env})));
    let template = Tool {
        helpers: files,
        fields: json!({"permissions": recipe.permissions(), "config": config}),
        ..Tool::default()
    };
    let summary = if interface.description.is_empty() { summary } else { interface.description.clone() };
    let runner = ["runtimes/python_script", "runtimes/node_script", "runtimes/shell"][script.language as usize];
    let mut tool = |entry: Entry, executor: &str, more: Value| {
        let name = match entry.name.as_str() {
            "" | "default" => script.stem(),
            own => own.into(),
        };
        let description = if entry.description.is_empty() { summary.clone() } else { entry.description } + remark;
        let mut tool = Tool { name, description, schema: entry.schema, ..template.clone() };
        tool.fields["executor_id"] = executor.into();
        merge(&mut tool.fields, more);
        import.tools.push(tool);
    };

    if interface.functions.len().max(interface.commands.len()) > MAX_ENTRIES {
        return Err(Error::new(
            Code::TooLarge,
            format!("The script would give more than {MAX_ENTRIES} tools."),
            "Split it.",
        ));
    } else if interface.is_tool {
        let (entry, executor, fields) = as_written(script, &file, importer)?;
        tool(entry, &executor, fields);
    } else if !interface.commands.is_empty() {
        for mut entry in interface.commands {
            let args: Vec<_> =
                start.iter().cloned().chain(entry.call.take().as_array().cloned().unwrap_or_default()).collect();
            let input = if entry.schema["properties"].get("stdin").is_some() { "{stdin}" } else { "" };
            tool(entry, runner, json!({"config": {"args": args, "input_data": input}}));
        }
    } else {
        let has_functions = !interface.functions.is_empty();
        for entry in interface.functions {
            let env = json!({"RYE_MODULE": file, "RYE_FUNCTION": entry.name, "RYE_ARGUMENTS": entry.call.to_string()});
            let executor =
                if script.language == Language::Python { "runtimes/python_function" } else { "runtimes/node_function" };
            tool(entry, executor, json!({"config": {"env": env}}));
        }
        if interface.is_program && (interface.reads_arguments || !has_functions) {
            let args =
                json!({"type": "array", "items": {"type": "string"}, "description": "Its command-line arguments"});
            let stdin = json!({"type": "string", "description": "Its standard input"});
            let entry = Entry {
                schema: json!({"properties": {"args": args, "stdin": stdin}, "additionalProperties": false}),
                ..Entry::default()
            };
            tool(
                entry,
                runner,
                json!({"config": {"args": ([start, vec![json!({"parameter": "args"})]].concat()), "input_data": "{stdin}"}}),
            );
        } else if !has_functions && interface.skipped.is_empty() {
            let reason = "it defines no function, and does nothing when it is run";
            interface.skipped.push((script.path.display().to_string(), reason.into()));
        }
    }
    import.skipped.extend(interface.skipped.iter().map(|(name, reason)| Skipped::new(name, reason)));
    Ok(())
}

/// Mappings merge, lists join, and for the rest `more` wins.
fn merge(own: &mut Value, more: Value) {
    match (own, more) {
        (Value::Object(own), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(own.entry(key).or_insert(Value::Null), value))
        }
        (Value::Array(own), Value::Array(more)) => own.extend(more),
        (Value::Bool(true), _) => {}
        (own, more) => *own = more,
    }
}

/// Adds what one script needs to what the others of its import do, each thing once.
fn unite(all: &mut Value, more: Value) {
    merge(all, more);
    for list in all.as_object_mut().into_iter().flat_map(|all| all.values_mut()).filter_map(Value::as_array_mut) {
        let mut seen = std::collections::HashSet::new();
        list.retain(|entry| seen.insert(entry.to_string()));
    }
}

/// A script in our own format keeps its metadata and its way of being called.
fn as_written(script: &Script<'_>, file: &str, importer: &Importer<'_>) -> Result<(Entry, String, Value)> {
    let extension = Path::new(&script.place()).extension().unwrap_or_default().to_string_lossy().into_owned();
    let files = [(format!("tools/source/script.{extension}"), script.text.clone().into_bytes())];
    let call = importer.call.preview(Draft::new(Space::User, "source", files.into()))?;
    let define = |id: &str| call.library().define(&call.library().find(Some("tool"), id, None)?);
    let own = define("source/script")?;
    if let Some(problem) = own.problems.first() {
        let message = format!("{}:{}: {}", script.path.display(), problem.line, problem.cause);
        return Err(Error::new(Code::InvalidItem, message, &problem.remedy));
    }
    let (executor, mut config) = (own.executor.unwrap_or_default(), Value::from(own.config));
    let args = config.get("args").cloned().or(define(&executor)?.config.get("args").cloned()).unwrap_or_default();
    let in_place = |arg: &Value| if arg == "{tool_path}" { file.into() } else { arg.clone() };
    config["args"] = args.as_array().into_iter().flatten().map(in_place).collect();
    config.as_object_mut().into_iter().for_each(|config| drop(config.shift_remove("files")));
    let schema = own.input_schema.or_else(|| shell::named_parameters(&script.text)).unwrap_or_default();
    let fields = json!({"version": own.version, "effects": own.effects, "permissions": own.permissions, "config": config, "env_config": own.env_config});
    Ok((Entry { description: own.description, schema, ..Entry::default() }, executor, fields))
}
