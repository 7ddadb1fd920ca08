use anyhow::{Result, bail};
use assent_client::{Error, Method};
use assent_document::{Report, block, flow, parse};
use assent_protocol::admin::Published;
use assent_protocol::{Diagnostic, Json, Limits, Object};

use crate::files;
use crate::output::Output;
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    List,
    Show {
        id: String,
    },
    /// Add a rule, given as JSON or YAML, or as @FILE
    Add {
        #[arg(value_parser = rule)]
        rule: Json,
    },
    /// Replace a rule with one given as JSON or YAML, or as @FILE
    Replace {
        id: String,
        #[arg(value_parser = rule)]
        rule: Json,
    },
    Delete {
        id: String,
    },
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    let change = match command {
        Command::Add { rule } => remote.post(&["rules"]).json(&rule),
        Command::Replace { id, rule } => remote.request(Method::PUT, &["rules", &id]).json(&rule),
        Command::Delete { id } => remote.request(Method::DELETE, &["rules", &id]),
        Command::Show { id } => {
            return out.show(&remote.get(&["rules", &id]).read().await?, |rule: &Object| {
                rule.iter().map(|(key, value)| block(key, value)).collect()
            });
        }
        Command::List => {
            let cell = |rule: &Object, key| {
                rule.get(key).map_or("-".into(), |value| {
                    value.as_str().map_or_else(|| flow(value), |text| text.trim().to_owned())
                })
            };
            let row = |rule: &Object| ["id", "effect", "action", "when"].map(|key| cell(rule, key));
            return out.list(&remote.get(&["rules"]).read().await?, ["ID", "EFFECT", "ACTION", "WHEN"], row);
        }
    };
    let published: Published = match change.read().await {
        Err(Error::Problem(problem)) if !problem.errors.is_empty() => {
            bail!("the rule was refused\n{}", describe(&problem.errors).join("\n"))
        }
        answer => answer?,
    };
    out.show(&published, |published| {
        [describe(&published.warnings), vec![format!("Version {} is live.", published.version)]].concat()
    })
}

fn rule(text: &str) -> Result<Json> {
    let source = text.strip_prefix('@').map_or_else(|| Ok(text.to_owned()), |path| files::read(path.as_ref()))?;
    let report = Report::new(&source);
    match parse(&report, &Limits::DEFAULT).filter(|_| report.error_count() == 0) {
        Some(node) if node.is_map() => Ok(node.json()),
        Some(_) => bail!("expected a rule, such as {{id: no-wipe, action: db.wipe, effect: deny}}"),
        None => bail!("{}", describe(&report.finish()).join("\n")),
    }
}

fn describe(found: &[Diagnostic]) -> Vec<String> {
    found.iter().map(|one| format!("{}: {} ({})", one.severity, one.message, one.suggestion)).collect()
}
