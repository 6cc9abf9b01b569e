//! `smith/verify`.

use lilux::{Call, Code, Error, Invalid, Listed, Problem, Result};
use rye::extension::{Bundle, Manifest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::next;
use crate::{
    checks::{self, Failure, Report},
    clip,
    lab::Lab,
    manifest, reconstruct, rune,
};

const FAILURES_SHOWN: usize = 20;

/// Validate a draft extension's items, and run its tests and linters in the sandbox. Each failure has its file, cause
/// and remedy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Verify {
    extension: String,
}

#[derive(Serialize)]
pub(crate) struct Verified {
    extension: String,
    passed: bool,
    digest: String,
    items: usize,
    tests: usize,
    linters: usize,
    #[serde(flatten)]
    replay: Option<Replay>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    next: String,
}

/// How a rewrite compared with the recordings of its original.
#[derive(Serialize)]
struct Replay {
    replayed: usize,
    comparison: Vec<String>,
}

pub(super) fn run(parameters: &Verify, call: &Call) -> Result<Verified> {
    let lab = Lab::open(call.library())?;
    verify(&lab.bundle(&parameters.extension)?, &lab, call)
}

/// A failure is an error, with `failures`.
pub(crate) fn verify(bundle: &Bundle, lab: &Lab<'_>, call: &Call) -> Result<Verified> {
    let (manifest, digest) = (bundle.manifest(), bundle.digest());
    let (name, survey) = (&manifest.name, manifest::survey(bundle, call)?);
    lab.set_verified(name, None)?;
    let mut report = Report::default();
    report.failures.extend(survey.failures().iter().flat_map(|(item, error)| of_item(item, error, name, call)));
    let of_manifest = |problem: &str, remedy: String| Failure::new("manifest", Manifest::PATH, problem, remedy);
    let runes = rune::of_files(bundle.files(), call.library());
    report
        .failures
        .extend(runes.as_ref().err().map(|fault| Failure::new("rune", &fault.file, &fault.cause, rune::REMEDY.into())));
    if survey.labels().is_empty() && runes.is_ok_and(|runes| runes.is_empty()) {
        report
            .failures
            .push(of_manifest("the extension has no items", "Write one in tools/, directives/ or knowledge/.".into()));
    } else if report.failures.is_empty()
        && (survey.labels(), survey.permissions()) != (manifest.items.clone(), manifest.permissions.clone())
    {
        let remedy = format!("Write it afresh: {}", next("forge_registration", name, call));
        report.failures.push(of_manifest("it does not list the items and permissions that the files have", remedy));
    }
    if survey.failures().is_empty() {
        checks::run(bundle, &mut report, call)?;
        reconstruct::replay(bundle, &survey, lab, &mut report, call)?;
    }
    if let Some(first) = report.failures.first() {
        let message = format!("`{name}` failed {} check(s). The first: {first}", report.failures.len());
        let code = if ["item", "manifest", "rune"].contains(&first.check) { Code::InvalidItem } else { Code::Failed };
        let hint = format!("{} Mend what `failures` lists with `smith/edit`, then verify again.", first.remedy);
        report.failures.truncate(FAILURES_SHOWN);
        return Err(Error::new(code, message, hint).with("passed", false).with("failures", report.failures));
    }
    lab.set_verified(name, Some(&digest))?;
    let comparison = (report.replayed > 0).then(|| reconstruct::notes(bundle, lab, call)).transpose()?;
    let remarks = |chain: &lilux::Chain| {
        let head = chain.head();
        head.definition.warnings.iter().map(|remark| format!("{}: {remark}", head.item.id())).collect::<Vec<_>>()
    };
    Ok(Verified {
        extension: name.clone(),
        passed: true,
        digest,
        items: manifest.items.len(),
        tests: report.tests,
        linters: report.linters,
        replay: comparison.map(|comparison| Replay { replayed: report.replayed, comparison }),
        warnings: survey.chains().flat_map(remarks).take(FAILURES_SHOWN).collect(),
        next: next("promote", name, call),
    })
}

/// Each problem of an item, under the path that `smith/edit` knows.
fn of_item(item: &Listed, error: &Error, name: &str, call: &Call) -> Vec<Failure> {
    let relative = |path: &std::path::Path| {
        let inside = path.strip_prefix(&call.library().places().user).ok()?;
        Some(inside.to_string_lossy().replace('\\', "/").replacen(&format!("/{name}/"), "/", 1))
    };
    let own = relative(&item.path).unwrap_or_default();
    match error.cause() {
        Some(Invalid { path, problems }) => {
            let file = relative(path).unwrap_or(own);
            let failure = |Problem { line, cause, remedy, .. }: &Problem| Failure {
                line: Some(*line),
                ..Failure::new("item", &file, cause, remedy.clone())
            };
            problems.iter().map(failure).collect()
        }
        None => vec![Failure::new("item", &own, &clip(&error.to_string(), 1000), error.hint().into())],
    }
}
