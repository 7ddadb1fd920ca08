use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use assent_client::Client;
use assent_gateway::config::{Config, with_pins};
use assent_gateway::mcp::Tool;
use assent_policy::Policy;
use assent_protocol::{Annotations, Glob, Impact, ImpactSource, Json, Offer, Prospect, Verb, printable, quoted};
use serde::Serialize;

use super::{prospect, risk_pack};
use crate::output::{self, Output};
use crate::proxy::{Credentials, Server, parse_config};
use crate::remote::{AGENT_KEY, TENANT, Variables};
use crate::{Reported, files, policy};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    credentials: Credentials,
    /// Judge by this file. By default it is the live policy if there is an agent's key, else the risk pack
    #[arg(long, value_name = "FILE", conflicts_with_all = ["env_file", "dev"])]
    policy: Option<PathBuf>,
    /// With --policy: a role of the agent's; may be repeated
    #[arg(long = "role", value_name = "ROLE", requires = "policy")]
    roles: Vec<String>,
    /// Write the definitions' digests to the config. A tool that changes is then refused
    #[arg(long, requires = "config")]
    pin: bool,
}

#[derive(Serialize)]
struct Audit {
    judged_by: String,
    tools: Vec<Row>,
    /// Names and globs in the config that match no tool.
    unmatched: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    action: String,
    /// A verdict, `depends` on the call, or `pass` for a tool that is not judged.
    verdict: String,
    impact: Impact,
    digest: String,
    findings: Vec<String>,
}

pub async fn run(args: Args, out: Output) -> Result<()> {
    let (server, pack) = (&args.server, risk_pack()?);
    let source = server
        .config
        .as_deref()
        .filter(|path| !args.pin || path.exists())
        .map(files::read)
        .transpose()?
        .unwrap_or_default();
    let config = parse_config(server.config.as_deref().unwrap_or(Path::new("")), &source)?;
    let tools = server.tools(&config).await?;
    let action = |tool: &Tool| config.mapping(&server.name, &tool.name).map(|mapping| mapping.action);
    let offer = |tool: &Tool| Offer {
        action: action(tool).unwrap_or_else(|| format!("{}.{}", server.name, tool.name)),
        annotations: tool.annotations,
    };
    let (judged_by, prospects) = judge(&args, tools.iter().map(offer).collect(), &pack).await?;
    let row = |(tool, prospect): (&Tool, Prospect)| Row {
        name: tool.name.clone(),
        verdict: match (action(tool), prospect.verdict) {
            (None, _) => "pass".into(),
            (_, verdict) => verdict.map_or("depends".into(), |verdict| verdict.to_string()),
        },
        action: prospect.action,
        impact: prospect.impact,
        digest: tool.digest.clone(),
        findings: findings(tool, &pack, Some(&config).filter(|_| !args.pin)),
    };
    let unmatched = config.patterns().filter(|pattern| !tools.iter().any(|tool| Glob(pattern).matches(&tool.name)));
    let audit = Audit {
        judged_by,
        tools: tools.iter().zip(prospects).map(row).collect(),
        unmatched: unmatched.map(str::to_owned).collect(),
    };
    out.show(&audit, describe)?;
    if let Some(path) = server.config.as_deref().filter(|_| args.pin) {
        pin(path, &source, &tools)?;
    }
    let is_clean = audit.unmatched.is_empty() && audit.tools.iter().all(|row| row.findings.is_empty());
    if is_clean { Ok(()) } else { Err(Reported.into()) }
}

async fn judge(args: &Args, offers: Vec<Offer>, pack: &Arc<Policy>) -> Result<(String, Vec<Prospect>)> {
    let of_environment = || Some(Variables::of_environment()).filter(|variables| variables.get(AGENT_KEY).is_ok());
    let (name, policy) = match (&args.policy, args.credentials.read()?.or_else(of_environment)) {
        (Some(path), _) => (path.display().to_string(), policy::load_for(path, &args.roles)?),
        (None, None) => ("the risk pack".into(), pack.clone()),
        (None, Some(variables)) => {
            let client = Client::new(variables.api(AGENT_KEY)?, variables.get(TENANT)?)?;
            return Ok(("the live policy".into(), client.prospects(offers).await?));
        }
    };
    Ok((name, offers.into_iter().map(|offer| prospect(&policy, offer, &args.roles)).collect()))
}

/// `pinned` is the config whose pins are to be compared.
fn findings(tool: &Tool, pack: &Arc<Policy>, pinned: Option<&Config>) -> Vec<String> {
    let by_name =
        prospect(pack, Offer { action: format!("server.{}", tool.name), annotations: Annotations::default() }, &[])
            .impact;
    let verb = (by_name.source == ImpactSource::Name).then_some(by_name.verb);
    let Annotations { read_only, destructive, .. } = tool.annotations;
    let contradiction = match (verb, read_only, destructive) {
        (Some(Verb::Read), Some(false), _) | (Some(Verb::Read), None, Some(true)) => {
            Some("its name says read, and its annotations say that it writes".into())
        }
        (Some(Verb::Read | Verb::Execute) | None, ..) => None,
        (Some(verb), Some(true), _) => Some(format!("its name says {verb}, and its annotations say read-only")),
        (Some(Verb::Delete), _, Some(false)) => {
            Some("its name says delete, and its annotations say not destructive".into())
        }
        _ => None,
    };
    let pin = pinned.filter(|config| !config.pins.is_empty()).and_then(|config| match config.pins.get(&tool.name) {
        None => Some("it is new since the tools were pinned".into()),
        Some(pin) => (*pin != tool.digest).then(|| "its definition has changed since it was pinned".into()),
    });
    let unreadable =
        (tool.definition == Json::Null).then(|| "its definition is JSON that readers take differently".into());
    let hidden =
        hidden(&tool.definition).map(|c| format!("its definition holds the hidden character U+{:04X}", u32::from(c)));
    [contradiction, hidden, unreadable, pin].into_iter().flatten().collect()
}

/// The first character that a model reads and a person does not see.
fn hidden(value: &Json) -> Option<char> {
    let within = |text: &str| {
        text.chars().find(|c| !c.is_ascii_whitespace() && !printable(c.encode_utf8(&mut [0; 4])).starts_with(*c))
    };
    match value {
        Json::String(text) => within(text),
        Json::Array(items) => items.iter().find_map(hidden),
        Json::Object(object) => object.iter().find_map(|(key, value)| within(key).or_else(|| hidden(value))),
        _ => None,
    }
}

fn describe(Audit { judged_by, tools, unmatched }: &Audit) -> Vec<String> {
    let rows = tools.iter().map(|row| [row.name.clone(), row.verdict.clone(), row.impact.to_string()]);
    let mut lines = output::table(["TOOL", "VERDICT", "IMPACT"], rows);
    lines.extend([String::new(), format!("Verdicts are those of {judged_by}, for a call on one thing.")]);
    lines.extend(
        tools
            .iter()
            .flat_map(|row| row.findings.iter().map(|finding| format!("warning: {}: {finding}", quoted(&row.name)))),
    );
    lines.extend(unmatched.iter().map(|pattern| format!("warning: {} in the config matches no tool", quoted(pattern))));
    lines
}

fn pin(path: &Path, source: &str, tools: &[Tool]) -> Result<()> {
    let pins = tools.iter().map(|tool| (tool.name.clone(), tool.digest.clone())).collect();
    let text = with_pins(source, &pins)
        .with_context(|| format!("could not place `pins` in {}: end it with a line `pins:`", path.display()))?;
    if path.exists() {
        files::replace(path, text.as_bytes())?;
    } else {
        files::write_private(path, text.as_bytes())?;
    }
    Ok(writeln!(std::io::stderr(), "Pinned {} tools in {}.", tools.len(), printable(&path.display().to_string()))?)
}
