use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use assent_policy::{Failure, Policy, Suite, SuiteResult};
use assent_protocol::{Limits, Severity};
use serde::Serialize;

use super::{load, report};
use crate::output::{self, Output};
use crate::{Reported, files};

pub fn validate(path: &Path, strict: bool, out: Output) -> Result<()> {
    let source = files::read(path)?;
    let (rules, found) = Policy::load(&source, &Limits::DEFAULT)
        .map_or_else(|errors| (0, errors), |(policy, warnings)| (policy.rule_ids().len(), warnings));
    let (errors, warnings): (Vec<_>, Vec<_>) = found.iter().partition(|one| one.severity == Severity::Error);
    let valid = errors.is_empty() && (!strict || warnings.is_empty());
    if !out.json {
        report(&found, path, &source);
    }
    let summary = match valid {
        true => format!("{} is valid: {}, {}", path.display(), count(rules, "rule"), count(warnings.len(), "warning")),
        false => format!(
            "{} is not valid: {}, {}",
            path.display(),
            count(errors.len(), "error"),
            count(warnings.len(), "warning")
        ),
    };
    out.say(&serde_json::json!({"valid": valid, "errors": errors, "warnings": warnings}), summary)?;
    if valid { Ok(()) } else { Err(Reported.into()) }
}

#[derive(Serialize)]
struct Run {
    file: PathBuf,
    passed: usize,
    failures: Vec<Failure>,
    rules: usize,
    uncovered: Vec<String>,
}

pub fn test(paths: &[PathBuf], strict: bool, out: Output) -> Result<()> {
    let mut paths = paths.iter().map(|path| test_file(path)).collect::<Result<Vec<_>>>()?;
    paths.sort();
    paths.dedup();
    let runs = paths.into_iter().map(run).collect::<Result<Vec<_>>>()?;
    out.show(&runs, |runs| runs.iter().flat_map(describe).collect())?;
    let passed = runs.iter().all(|run| run.failures.is_empty() && (!strict || run.uncovered.is_empty()));
    if passed { Ok(()) } else { Err(Reported.into()) }
}

/// A policy stands for the test file beside it.
fn test_file(path: &Path) -> Result<PathBuf> {
    if !Policy::resembles(&files::read(path)?) {
        return Ok(path.to_owned());
    }
    let beside = path.with_extension(format!("test.{}", path.extension().unwrap_or("yaml".as_ref()).display()));
    beside
        .exists()
        .then_some(beside.clone())
        .with_context(|| format!("{} is a policy, and there is no {}", path.display(), beside.display()))
}

fn run(file: PathBuf) -> Result<Run> {
    let source = files::read(&file)?;
    let suite = Suite::load(&source).map_err(|errors| report(&errors, &file, &source))?;
    let by_name =
        || file.file_name()?.to_str()?.rsplit_once(".test.").map(|(name, extension)| format!("{name}.{extension}"));
    let name = suite
        .policy
        .clone()
        .or_else(by_name)
        .with_context(|| format!("{} needs `policy:`, or a name like NAME.test.yaml", file.display()))?;
    let policy = load(&file.parent().unwrap_or(&file).join(name))?;
    let SuiteResult { passed, failures, uncovered } = suite.run(&policy);
    Ok(Run { file, passed, failures, rules: policy.rule_ids().len(), uncovered })
}

fn describe(Run { file, passed, failures, rules, uncovered }: &Run) -> Vec<String> {
    let mut lines = Vec::new();
    for Failure { test, line, message, explanation } in failures {
        lines.extend([format!("FAILED {test}"), format!("  {}:{line}: {message}", file.display())]);
        lines.extend(
            explanation.iter().flat_map(output::explanation).map(|line| format!("    {line}")).chain([String::new()]),
        );
    }
    lines.push(format!(
        "{}: {passed} passed, {} failed; {} of {} covered",
        file.display(),
        failures.len(),
        rules - uncovered.len(),
        count(*rules, "rule")
    ));
    lines.extend((!uncovered.is_empty()).then(|| format!("  no test matches: {}", uncovered.join(", "))));
    lines
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
