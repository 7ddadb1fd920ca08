use anyhow::Result;
use assent_protocol::{Code, DecisionFilter, DecisionRecord, ImpactSource, Json, Verdict};
use jiff::Timestamp;

use super::PagingArgs;
use crate::args::{CallArgs, past, word};
use crate::output::{self, Output, facts, or_dash, time};
use crate::remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List decisions, newest first
    List {
        #[command(flatten)]
        filter: Box<FilterArgs>,
        #[command(flatten)]
        paging: PagingArgs,
    },
    Show {
        id: String,
    },
}

#[derive(clap::Args)]
pub struct FilterArgs {
    #[arg(long)]
    agent: Option<String>,
    /// The subject of the user that the call was for
    #[arg(long, value_name = "SUB")]
    user: Option<String>,
    #[arg(long)]
    session: Option<String>,
    #[arg(long)]
    action: Option<String>,
    #[arg(long)]
    resource: Option<String>,
    #[arg(long, value_parser = word::<Verdict>())]
    verdict: Option<Verdict>,
    #[arg(long, value_parser = word::<Code>())]
    code: Option<Code>,
    #[arg(long)]
    rule: Option<String>,
    /// In observe mode: the verdict that enforcing would have given
    #[arg(long, value_parser = word::<Verdict>())]
    observed: Option<Verdict>,
    /// Where the call's impact came from
    #[arg(long, value_parser = word::<ImpactSource>())]
    source: Option<ImpactSource>,
    /// A duration such as 24h, or a time
    #[arg(long, value_name = "WHEN", value_parser = past)]
    since: Option<Timestamp>,
    #[arg(long, value_name = "WHEN", value_parser = past)]
    until: Option<Timestamp>,
}

#[derive(clap::Args)]
#[command(mut_arg("action", |action| action.required(false).required_unless_present("decision_id")))]
pub struct ExplainArgs {
    /// A past decision
    #[arg(conflicts_with_all = ["agent", "CallArgs"])]
    decision_id: Option<String>,
    /// In place of a past decision: the agent whose call to judge now
    #[arg(long, required_unless_present = "decision_id")]
    agent: Option<String>,
    #[command(flatten)]
    call: Option<CallArgs>,
}

pub async fn run(command: Command, out: Output) -> Result<()> {
    let remote = Remote::admin()?;
    match command {
        Command::List { filter, paging } => {
            let filter =
                DecisionFilter { limit: Some(paging.limit), cursor: paging.cursor, ..DecisionFilter::from(*filter) };
            let page = remote.get(&["decisions"]).query(&filter).read().await?;
            out.page(&page, ["TIME", "ID", "AGENT", "ACTION", "RESOURCE", "VERDICT"], |one: &DecisionRecord| {
                [
                    time(one.time),
                    one.decision_id.to_string(),
                    one.agent.clone(),
                    one.action.clone(),
                    or_dash(one.resource.as_ref()),
                    verdict(one),
                ]
            })
        }
        Command::Show { id } => out.show(&remote.get(&["decisions", &id]).read().await?, describe),
    }
}

pub async fn explain(ExplainArgs { decision_id, agent, call }: ExplainArgs, out: Output) -> Result<()> {
    let mut body = Json::of(&call.map(CallArgs::call).transpose()?)?.as_object().cloned().unwrap_or_default();
    body.extend(
        [("agent", agent), ("decision_id", decision_id)]
            .into_iter()
            .filter_map(|(key, id)| Some((key.into(), Json::String(id?)))),
    );
    out.show(&Remote::admin()?.post(&["explain"]).json(&body).read().await?, output::explanation)
}

impl From<FilterArgs> for DecisionFilter {
    fn from(
        FilterArgs { agent, user, session, action, resource, verdict, code, rule, observed, source, since, until }: FilterArgs,
    ) -> Self {
        Self {
            agent,
            user,
            session,
            action,
            resource,
            verdict,
            code,
            rule,
            observed,
            source,
            since,
            until,
            shadow: None,
            limit: None,
            cursor: None,
        }
    }
}

pub fn verdict(record: &DecisionRecord) -> String {
    match &record.observed {
        Some(real) if real.verdict != Verdict::Allow => format!("would {} ({})", real.verdict, real.code),
        _ if record.code == Code::Allowed => record.verdict.to_string(),
        _ => format!("{} ({})", record.verdict, record.code),
    }
}

fn describe(record: &DecisionRecord) -> Vec<String> {
    let object = |object: &assent_protocol::Object| Json::Object(object.clone()).to_string();
    let charges: Vec<_> =
        record.charges.iter().map(|charge| format!("{} to {}", charge.amount, charge.meter)).collect();
    facts([
        ("decision", Some(record.decision_id.to_string())),
        ("time", Some(record.time.to_string())),
        ("agent", Some(record.agent.clone())),
        ("for", record.on_behalf_of.clone()),
        ("session", record.session.clone()),
        ("action", Some(record.action.clone())),
        ("resource", record.resource.clone()),
        ("arguments", Some(object(&record.parameters))),
        ("rewritten", record.rewritten.as_ref().map(object)),
        ("facts", Some(&record.facts).filter(|facts| !facts.is_empty()).map(object)),
        ("verdict", Some(verdict(record))),
        ("rule", record.rule.clone()),
        ("reason", Some(record.reason.clone())),
        ("policy", Some(format!("version {}", record.policy_version))),
        ("impact", Some(record.impact.to_string())),
        ("approval", record.approval.as_ref().map(|link| link.id.to_string())),
        ("charged", (!charges.is_empty()).then(|| charges.join(", "))),
        ("outcome", record.outcome.map(|outcome| outcome.describe().into())),
    ])
}
