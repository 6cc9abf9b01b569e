//! An extension's own tests and linters. Each runs confined, in a throwaway project.

use std::{fmt, path::Path};

use lilux::{Call, Code, Draft, Error, Result, Space};
use rye::extension::{Bundle, Files, Manifest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{clip, document, lab::Lab};

/// The files that a test case finds in its project.
const FIXTURES: &str = "tests/project/";
/// Starts the id, within the extension, under which a script or a linter runs.
const RUNNER: &str = "_check";
const SECONDS: u32 = 120;

#[derive(Serialize)]
pub(crate) struct Failure {
    pub(crate) check: &'static str,
    pub(crate) file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) line: Option<usize>,
    pub(crate) problem: String,
    pub(crate) remedy: String,
}

impl Failure {
    pub(crate) fn new(check: &'static str, file: &str, problem: &str, remedy: String) -> Self {
        Self { check, file: file.into(), line: None, problem: problem.into(), remedy }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(formatter, "{}{line}: {}", self.file, clip(&self.problem, 600))
    }
}

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) failures: Vec<Failure>,
    pub(crate) tests: usize,
    pub(crate) linters: usize,
    pub(crate) replayed: usize,
}

/// One call, and what it must come to.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: Option<String>,
    tool: String,
    #[serde(default)]
    parameters: lilux::Object,
    /// A mapping need only be contained in the result.
    #[serde(default, deserialize_with = "present")]
    expect: Option<Value>,
    /// The code with which the call must fail.
    error: Option<String>,
    /// What the error must contain.
    message: Option<String>,
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

pub(crate) fn scratch() -> Result<TempDir> {
    tempfile::tempdir().map_err(|error| Error::io("use", &std::env::temp_dir(), &error))
}

/// A throwaway project with those of `files` that lie below `prefix` in it.
fn project(files: &Files, prefix: &str) -> Result<TempDir> {
    let project = scratch()?;
    for (path, bytes) in files.iter().filter_map(|(path, bytes)| Some((path.strip_prefix(prefix)?, bytes))) {
        let path = project.path().join(path);
        let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, bytes));
        written.map_err(|error| Error::io("write", &path, &error))?;
    }
    Ok(project)
}

fn preview(mut draft: Draft, project: TempDir, call: &Call) -> Result<(TempDir, Call)> {
    (draft.secrets, draft.scratch) = (Lab::secrets(&draft.folder), Some(project.path().into()));
    Ok((project, call.preview(draft)?))
}

/// A call that sees `draft`, in a throwaway project with the fixtures among `files`.
pub(crate) fn stage(draft: Draft, files: &Files, call: &Call) -> Result<(TempDir, Call)> {
    preview(draft, project(files, FIXTURES)?, call)
}

/// What a check may run. As a file of the runner, it is shown in a prompt and bound by an approval.
fn code_of(bundle: &Bundle) -> String {
    let is_code = |path: &str| ![".yaml", ".md"].iter().any(|ending| path.ends_with(ending));
    let code = bundle.files().iter().filter(|(path, _)| is_code(path));
    let texts = code.filter_map(|(path, bytes)| Some(format!("== {path}\n{}\n", std::str::from_utf8(bytes).ok()?)));
    format!("The draft {}\n{}", bundle.digest(), clip(&texts.collect::<String>(), 60_000))
}

/// A call that waits for a person, or was cancelled, has not failed its check.
pub(crate) fn outcome(result: Result<Value>, call: &Call) -> Result<Result<Value>> {
    call.check_cancelled()?;
    match result {
        Err(error) if error.code() == Code::NeedsApproval => Err(error),
        other => Ok(other),
    }
}

pub(crate) fn run(bundle: &Bundle, report: &mut Report, call: &Call) -> Result<()> {
    let linters = bundle.manifest().more.get("linters").cloned().unwrap_or_else(|| json!([]));
    let linters: Option<Vec<_>> =
        linters.as_array().and_then(|all| all.iter().map(|line| shlex::split(line.as_str()?)).collect());
    let Some(linters) = linters.filter(|all| all.iter().all(|words| !words.is_empty())) else {
        let remedy = "Write it as a list of commands, such as [ruff check .].".into();
        report.failures.push(Failure::new("manifest", Manifest::PATH, "`linters` is wrong", remedy));
        return Ok(());
    };
    for words in linters {
        let config = json!({"command": words[0], "args": words[1..]});
        let failure = command(bundle, report, "primitives/subprocess", config, call)?;
        let remedy = || {
            format!("Mend what `{}` reports.", shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
        };
        report.failures.extend(failure.map(|printed| Failure::new("linter", Manifest::PATH, &printed, remedy())));
        report.linters += 1;
    }
    for (path, bytes) in bundle.files() {
        let Some(file) = path.strip_prefix("tests/").filter(|_| !path.starts_with(FIXTURES)).map(Path::new) else {
            continue;
        };
        let is_test = file.file_stem().is_some_and(|stem| stem.to_string_lossy().to_lowercase().contains("test"));
        let (executor, args) = match file.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "yaml" | "yml" => {
                cases(bundle, path, bytes, report, call)?;
                continue;
            }
            "py" if is_test => ("runtimes/python_tests", json!(["{runtime_dir}/run_tests.py", path])),
            "js" | "mjs" | "cjs" if is_test => ("runtimes/node_script", json!([path])),
            "sh" | "bash" if is_test => ("runtimes/shell", json!(["-e", path])),
            _ => continue,
        };
        let failure = command(bundle, report, executor, json!({"args": args, "input_data": ""}), call)?;
        let remedy = || "Mend the code, or the test if that is what is wrong.".into();
        report.failures.extend(failure.map(|printed| Failure::new("test", path, &printed, remedy())));
        report.tests += 1;
    }
    Ok(())
}

/// Runs a program among the extension's files. Returns what it printed, if it failed.
fn command(bundle: &Bundle, done: &Report, executor: &str, mut config: Value, call: &Call) -> Result<Option<String>> {
    config["timeout"] = SECONDS.into();
    let tool = json!({"description": "One check of a draft", "executor_id": executor, "permissions": {"write": ["."]}, "config": config});
    // Each check has its own id, or the approval of one would replace that of another.
    let id = format!("{RUNNER}_{}", done.linters + done.tests + 1);
    let (id, mut draft) = (format!("{}/{id}", bundle.manifest().name), bundle.draft(Space::User, call.library()));
    draft.files.insert(format!("tools/{id}/tool.yaml"), tool.to_string().into_bytes());
    draft.files.insert(format!("tools/{id}/draft.txt"), code_of(bundle).into_bytes());
    let (project, staged) = preview(draft, project(bundle.files(), "")?, call)?;
    let result = staged.execute("tool", &id, json!({}));
    Ok(outcome(result, call)?.err().map(|error| {
        let data = error.data();
        let printed = ["stdout", "stderr"].map(|stream| data[stream].as_str().unwrap_or_default().trim()).join("\n");
        let printed = printed.trim().replace(&format!("{}/", project.path().display()), "");
        let tail = &printed[printed.ceil_char_boundary(printed.len().saturating_sub(3000))..];
        if error.code() == Code::Failed && !tail.is_empty() { tail.into() } else { error.to_string() }
    }))
}

/// A traceback has its cause at the end, so that comes first.
fn last_words(error: &lilux::Error) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once('\n').filter(|_| text.contains("Traceback")).map(|(_, last)| format!("{last}\n"));
    clip(&(cause.unwrap_or_default() + &text), 2400)
}

fn cases(bundle: &Bundle, path: &str, bytes: &[u8], report: &mut Report, call: &Call) -> Result<()> {
    let parsed = document::yaml(&String::from_utf8_lossy(bytes));
    let cases = parsed.and_then(|cases| Vec::<Case>::deserialize(cases).map_err(|error| error.to_string()));
    let is_check = |case: &Case| case.expect.is_some() != case.error.is_some();
    let cases = match cases {
        Ok(cases) if cases.iter().all(is_check) => cases,
        other => {
            let cause = other.err().unwrap_or_else(|| "a case has `expect` or `error`, and not both".into());
            let remedy = "Write a list of cases such as {tool: count, parameters: {text: a b}, expect: {words: 2}}.";
            report.failures.push(Failure::new("test", path, &cause, remedy.into()));
            return Ok(());
        }
    };
    // The cases of one file share a project, in order.
    let (_project, staged) = stage(bundle.draft(Space::User, call.library()), bundle.files(), call)?;
    let folder = format!("{}/", bundle.manifest().name);
    let total = cases.len();
    for (index, case) in cases.into_iter().enumerate() {
        call.client().progress(path, index, total);
        let id = format!("{folder}{}", case.tool.strip_prefix(&folder).unwrap_or(&case.tool));
        let kind = staged.library().find(None, &id, Some(Space::User)).map_or("tool", |item| item.kind());
        let usual = || "Mend the tool, or the case if that is what is wrong.".to_owned();
        let fault = match (outcome(staged.execute(kind, &id, case.parameters.into()), call)?, case.expect, case.error) {
            (Ok(got), Some(expected), _) => difference("data", &expected, &got).map(|cause| (cause, usual())),
            (Ok(got), None, code) => {
                let code = code.unwrap_or_default();
                Some((format!("it should fail as {code:?}, but gave {}", clip(&got.to_string(), 300)), usual()))
            }
            (Err(error), _, Some(code)) if json!(error.code()) == code => {
                let lacking = case.message.filter(|words| !error.to_string().contains(words));
                lacking
                    .map(|words| (format!("its error should say {words:?}, but is: {}", last_words(&error)), usual()))
            }
            (Err(error), _, Some(code)) => {
                let (got, cause) = (json!(error.code()), last_words(&error));
                let remedy = usual() + " `error` is a code, and `message` is what its text must contain.";
                Some((format!("it should fail as {code:?}, but failed as {got}: {cause}"), remedy))
            }
            (Err(error), ..) => Some((
                format!("{}: {}", json!(error.code()), last_words(&error)),
                error.hint().replace(" and sign it again", ""),
            )),
        };
        let label = case.name.unwrap_or_else(|| format!("case {} ({id})", index + 1));
        report
            .failures
            .extend(fault.map(|(cause, remedy)| Failure::new("test", path, &format!("{label}: {cause}"), remedy)));
        report.tests += 1;
    }
    Ok(())
}

/// The first place at which `got` is not as `expected`.
fn difference(place: &str, expected: &Value, got: &Value) -> Option<String> {
    match (expected, got) {
        (Value::Object(fields), Value::Object(own)) => fields.iter().find_map(|(key, field)| match own.get(key) {
            Some(own) => difference(&format!("{place}.{key}"), field, own),
            None => Some(format!("{place} has no `{key}`: it is {}", clip(&got.to_string(), 300))),
        }),
        (Value::Array(members), Value::Array(own)) if members.len() == own.len() => {
            (members.iter().zip(own).enumerate())
                .find_map(|(at, (member, other))| difference(&format!("{place}[{at}]"), member, other))
        }
        _ if lilux::json::is_same(expected, got) => None,
        _ => Some(format!(
            "{place} should be {}, but is {}",
            clip(&expected.to_string(), 300),
            clip(&got.to_string(), 300)
        )),
    }
}
